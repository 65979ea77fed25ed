//! Tar samples: ustar headers, with PAX only for what they cannot hold.

use std::borrow::Cow;

use crate::error::Quoted;
use crate::format::tar::{
    BLOCK, GROUP, Header, Numbers, Pax, Role, checksum, lower, padding, role,
};

/// GNU tar's default.
const RECORD: u64 = 20 * BLOCK as u64;
const LARGEST_OCTAL_SIZE: u64 = (1 << 33) - 1;

pub type Member<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

/// Appends a sample's members, sorted by field, or says why they would not read back as given.
pub fn sample(out: &mut Vec<u8>, key: &[u8], members: &mut [Member]) -> Result<(), String> {
    sample_with(out, key, members, &[])
}

/// Likewise, with the fields that hold numbers, sorted and in lower case.
pub fn sample_with(
    out: &mut Vec<u8>,
    key: &[u8],
    members: &mut [Member],
    numbers: &[(Vec<u8>, Numbers)],
) -> Result<(), String> {
    for (field, _) in members.iter_mut() {
        if let Cow::Owned(lowered) = lower(field) {
            *field = lowered.into();
        }
    }
    members.sort_by(|a, b| a.0.cmp(&b.0));
    if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!(
            "field {} occurs twice, as fields are in lower case",
            Quoted(&pair[0].0)
        ));
    }
    if members.is_empty() {
        return Err("a tar cannot hold a sample without fields".into());
    }
    if key.starts_with(b"/") || key.split(|&byte| byte == b'/').any(|part| part == b"..") {
        return Err(format!(
            "key {} would lead outside the folder that the tar is unpacked in",
            Quoted(key)
        ));
    }
    let mut name = smallvec::SmallVec::<[u8; 128]>::from_slice(key);
    for (field, data) in members.iter() {
        name.truncate(key.len());
        name.push(b'.');
        name.extend_from_slice(field);
        let reads_back = matches!(role(&name), Role::Field { key: own, .. } if own == key);
        if !reads_back || name.contains(&0) || matches!(&field[..], b"__key__" | b"__url__") {
            return Err(format!(
                "{} would not read back as key {} and field {}: a key must not be hidden or have a dot \
                 in its last part, and a field must not have a slash",
                Quoted(&name),
                Quoted(key),
                Quoted(field)
            ));
        }
        crate::limits::NAME_BYTES
            .check(name.len() as u64)
            .map_err(|exceeded| format!("the name {} {exceeded}", Quoted(&name)))?;
        let kind =
            numbers.binary_search_by(|own| own.0[..].cmp(field)).ok().map(|at| numbers[at].1);
        headers(out, &name, data.len() as u64, kind);
        padded(out, data);
    }
    Ok(())
}

/// What [`sample`] has appended for `old`, under another key.
pub fn with_key(mut bytes: &[u8], old: &[u8], key: &[u8]) -> Vec<u8> {
    let (mut out, mut pax) = (Vec::with_capacity(bytes.len()), Pax::default());
    while let Some((block, rest)) = bytes.split_first_chunk() {
        let own = Header::unverified(block);
        let size = pax.size.or(own.size().ok()).expect("it was written here");
        let data = &rest[..size as usize];
        bytes = &rest[(size + padding(size)) as usize..];
        if block[156] == b'x' {
            pax = Pax::parse(data).expect("it was written here");
            continue;
        }
        let slash = &b"/"[..own.prefix().len().min(1)];
        let name = std::mem::take(&mut pax)
            .path
            .map_or_else(|| [own.prefix(), slash, own.name()].concat(), Vec::from);
        headers(&mut out, &[key, &name[old.len()..]].concat(), size, own.numbers());
        padded(&mut out, data);
    }
    out
}

/// About how many bytes `sample` appends.
pub fn room_for(members: &[Member]) -> usize {
    members.iter().map(|(_, data)| data.len() + 4 * BLOCK).sum()
}

/// How many zeros end an archive of `length` bytes.
pub fn end_bytes(length: u64) -> u64 {
    (length + 2 * BLOCK as u64).next_multiple_of(RECORD) - length
}

fn headers(out: &mut Vec<u8>, name: &[u8], size: u64, numbers: Option<Numbers>) {
    let (parts, mut records) = (split(name), Vec::new());
    if parts.is_none() {
        if std::str::from_utf8(name).is_err() {
            pax_record(&mut records, "hdrcharset", b"BINARY");
        }
        pax_record(&mut records, "path", name);
    }
    if size > LARGEST_OCTAL_SIZE {
        pax_record(&mut records, "size", size.to_string().as_bytes());
    }
    if !records.is_empty() {
        header(out, (b"", b"././@PaxHeader"), records.len() as u64, b'x', None);
        padded(out, &records);
    }
    let size = if size > LARGEST_OCTAL_SIZE { 0 } else { size };
    header(out, parts.unwrap_or_else(|| (b"", &name[..100])), size, b'0', numbers);
}

/// As ustar's prefix and name.
fn split(name: &[u8]) -> Option<(&[u8], &[u8])> {
    if name.len() <= 100 {
        return Some((&[], name));
    }
    let slash = (name.len() - 101..name.len()).find(|&at| at > 0 && name[at] == b'/')?;
    (slash <= 155).then(|| (&name[..slash], &name[slash + 1..]))
}

fn header(
    out: &mut Vec<u8>,
    (prefix, name): (&[u8], &[u8]),
    size: u64,
    kind: u8,
    numbers: Option<Numbers>,
) {
    let mut block = [0; BLOCK];
    block[..name.len()].copy_from_slice(name);
    block[100..124].copy_from_slice(b"0000644\x000000000\x000000000\x00");
    octal(&mut block[124..135], size);
    octal(&mut block[136..147], 0);
    block[156] = kind;
    block[257..265].copy_from_slice(b"ustar\x0000");
    let group = numbers.map_or(&[][..], Numbers::group);
    block[GROUP..][..group.len()].copy_from_slice(group);
    block[345..][..prefix.len()].copy_from_slice(prefix);
    let sum = checksum(&block);
    octal(&mut block[148..154], sum);
    block[155] = b' ';
    out.extend_from_slice(&block);
}

fn octal(field: &mut [u8], value: u64) {
    for (place, digit) in field.iter_mut().rev().enumerate() {
        *digit = b'0' + (value >> (3 * place) & 7) as u8;
    }
}

fn padded(out: &mut Vec<u8>, data: &[u8]) {
    out.reserve(data.len() + 2 * BLOCK);
    out.extend_from_slice(data);
    out.resize(out.len() + padding(data.len() as u64) as usize, 0);
}

/// A record's length counts its own digits.
fn pax_record(records: &mut Vec<u8>, key: &str, value: &[u8]) {
    let rest = key.len() + value.len() + 3;
    let length =
        (rest..).find(|length| length - length.to_string().len() == rest).expect("one fits");
    records.extend(format!("{length} {key}=").bytes());
    records.extend_from_slice(value);
    records.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_of_8_gib_goes_into_a_pax_record() {
        let (mut fitting, mut larger) = (Vec::new(), Vec::new());
        headers(&mut fitting, b"a.b", (8 << 30) - 1, None);
        headers(&mut larger, b"a.b", 8 << 30, None);
        assert_eq!(
            Header::parse(fitting[..].try_into().unwrap()).unwrap().size(),
            Ok((8 << 30) - 1)
        );
        assert_eq!(Pax::parse(&larger[BLOCK..2 * BLOCK]).unwrap().size, Some(8 << 30));
    }

    #[test]
    fn another_key_gives_what_that_key_would_have() {
        let written = |key: &[u8]| {
            let mut members =
                [(b"a", &[7; 513][..]), (b"b", &[])].map(|(a, b)| (a.into(), b.into()));
            let mut out = Vec::new();
            sample(&mut out, key, &mut members).map(|()| out).unwrap()
        };
        for key in (90..110).flat_map(|n| ["k".repeat(n), format!("{}/k", "d".repeat(n))]) {
            let (old, new) = (key.as_bytes(), format!("{key}~2"));
            assert_eq!(with_key(&written(old), old, new.as_bytes()), written(new.as_bytes()));
        }
    }

    #[test]
    fn pax_records_of_every_length_read_back() {
        for length in 1..1100 {
            let (mut records, path) = (Vec::new(), vec![b'a'; length]);
            pax_record(&mut records, "path", &path);
            assert_eq!(Pax::parse(&records).unwrap().path, Some(&path[..]));
        }
    }
}
