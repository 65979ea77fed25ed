//! Our tar reader against the `tar` crate, and against itself through every kind of input.
//!
//! An input's last byte is no part of the shard: it chooses repairs and the pace of the stream.

#![no_main]

mod walk;

use std::collections::HashSet;
use std::sync::Arc;

use shardline_core::limits;
use shardline_core::source::OnCorruption;
use shardline_core::source::tar::{Keep, Links, TarSample, TarSamples, read_one};
use shardline_core::storage::Input;
use walk::{Events, Shard};

const BLOCK: usize = 512;

#[derive(Clone, Debug, PartialEq)]
struct Sample {
    key: Vec<u8>,
    /// No data stands for a link, or for a field that was not wanted.
    members: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

type Placed = (u64, u64, Sample);

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(data: &[u8]) {
    let Some((&choice, data)) = data.split_last() else { return };
    // Within reach of small inputs.
    limits::NAME_BYTES.set(600);
    limits::HEADER_BYTES.set(2000);
    if choice == 0 {
        return check_written(data);
    }
    let mut data = data.to_vec();
    if choice & 1 == 1 {
        // A checksum that begins otherwise stays as it is, so that some corruption can remain.
        for block in data.chunks_exact_mut(BLOCK).filter(|block| block[148] == b'0') {
            let sum = format!("{:06o}\0 ", checksum(block));
            block[148..156].copy_from_slice(sum.as_bytes());
        }
    }
    let shard = Shard::new(data);
    let [stopped, resynchronized] = [OnCorruption::Stop, OnCorruption::Resynchronize]
        .map(|on_corruption| check_inputs(&shard, on_corruption, 1 + u64::from(choice >> 1)));
    let valid: Vec<_> = stopped.iter().map_while(|event| event.as_ref().ok()).collect();
    let is_clean = valid.len() == stopped.len();
    assert!(resynchronized.starts_with(&stopped[..valid.len()]), "skipping lost a valid sample");
    assert_eq!(is_clean, resynchronized.iter().all(Result::is_ok), "corruption in one mode only");
    if is_clean {
        let bounds = |events: Events<Placed>| -> Vec<_> {
            events.into_iter().map(|event| event.map(|(start, end, _)| (start, end))).collect()
        };
        let scanned = samples(&shard, shard.read(), Keep::only([]), OnCorruption::Stop);
        assert_eq!(bounds(scanned), bounds(resynchronized), "from the headers alone");
    }
    if !dialects_differ(&shard.bytes) {
        check_against_crate(&shard.bytes, &valid, is_clean);
    }
}

fn samples(shard: &Shard, input: Input, keep: Keep, on_corruption: OnCorruption) -> Events<Placed> {
    shard.walk(TarSamples::new(input, keep, on_corruption), |sample| placed(&sample))
}

fn placed(sample: &TarSample) -> Placed {
    let members = sample.members.iter();
    let members = members.map(|one| (one.field.to_vec(), one.data.as_deref().map(<[u8]>::to_vec)));
    (sample.start, sample.end, Sample { key: sample.key.to_vec(), members: members.collect() })
}

/// Gives what a file gives.
fn check_inputs(shard: &Shard, on_corruption: OnCorruption, step: u64) -> Events<Placed> {
    let walk = |input| samples(shard, input, Keep::All, on_corruption);
    let (memory, file) = (walk(shard.memory()), walk(shard.read()));
    assert_eq!(memory, walk(shard.stream(step)), "from a stream");
    assert_eq!(file, walk(shard.mapped()), "from a map");
    // Only a file can follow links.
    assert_eq!(memory.len(), file.len(), "from a file");
    for (memory, file) in memory.iter().zip(&file) {
        if !memory.as_ref().is_err_and(|failure| failure.message.contains("is a link")) {
            assert_eq!(memory, file, "from a file");
        }
    }
    let mut before = 0;
    for sample @ &(start, end, _) in file.iter().flatten() {
        assert!(before <= start && start < end, "{start}..{end} after {before}");
        before = end;
        let bytes = shard.bytes.slice(start as usize..end as usize);
        let input = Input::from_memory(shard.file.url.clone(), bytes, start);
        let links = || Ok((Arc::new(Links::scan(shard.read())?), shard.read()));
        let alone = read_one([(input, end)], &Keep::All, &links).unwrap();
        assert_eq!(alone.as_deref().map(placed).as_ref(), Some(sample), "by its span");
    }
    file
}

/// Compares the first archive in `shard`, as far as both readers get.
fn check_against_crate(shard: &[u8], ours: &[&Placed], is_clean: bool) {
    let mut archive = tar::Archive::new(shard);
    let mut theirs: Vec<Sample> = Vec::new();
    let read = archive.entries().unwrap().try_for_each(|entry| {
        let (mut entry, mut data) = (entry?, Vec::new());
        std::io::Read::read_to_end(&mut entry, &mut data)?;
        let kind = entry.header().as_bytes()[156];
        let name = entry.path_bytes();
        if let Some((key, field)) = split(&name).filter(|_| !b"3456gADEINV".contains(&kind)) {
            if theirs.last().is_none_or(|last| last.key != key) {
                theirs.push(Sample { key: key.to_vec(), members: Vec::new() });
            }
            let data = Some(data).filter(|_| !b"12".contains(&kind));
            theirs.last_mut().unwrap().members.push((field, data));
        }
        std::io::Result::Ok(())
    });
    let end = (shard.len() - archive.into_inner().len()) as u64;
    let ours: Vec<_> =
        ours.iter().filter(|placed| placed.0 < end).map(|placed| &placed.2).collect();
    match read {
        Err(_) => drop(theirs.pop()),
        Ok(()) if is_clean => assert_eq!(ours.len(), theirs.len(), "{ours:?} {theirs:?}"),
        Ok(()) => assert!(ours.len() <= theirs.len(), "{ours:?} {theirs:?}"),
    }
    for (ours, theirs) in ours.into_iter().zip(theirs) {
        let mut ours = ours.clone();
        for (ours, theirs) in ours.members.iter_mut().zip(&theirs.members) {
            ours.1.take_if(|_| theirs.1.is_none());
        }
        assert_eq!(ours, theirs, "against the tar crate");
    }
}

/// A member's key and field.
fn split(name: &[u8]) -> Option<(&[u8], Vec<u8>)> {
    let mut parts = name.split(|&byte| byte == b'/');
    let base = parts.next_back()?;
    let top = parts.clone().next().unwrap_or_default();
    if top.strip_prefix(b"__").is_some_and(|rest| rest.ends_with(b"__")) {
        return None;
    }
    let dot = base.iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    let field = &base[dot + 1..];
    let field = str::from_utf8(field)
        .map_or_else(|_| field.to_ascii_lowercase(), |field| field.to_lowercase().into_bytes());
    parts.all(|part| part != b"__MACOSX").then(|| (&name[..name.len() - base.len() + dot], field))
}

/// Whether a header uses something that tars disagree on, or that the crate does not know.
fn dialects_differ(shard: &[u8]) -> bool {
    let (mut kinds, mut has_pax_size) = (HashSet::new(), false);
    for (number, block) in shard.chunks_exact(BLOCK).enumerate() {
        let header = tar::Header::from_byte_slice(block);
        let Ok(size) = header.entry_size() else { continue };
        if header.cksum().ok() != Some(checksum(block)) {
            continue;
        }
        let body = &shard[(number + 1) * BLOCK..];
        let body = body.get(..size as usize).unwrap_or(body);
        let is_ustar = header.as_ustar().is_some();
        kinds.insert(block[156]);
        let differs = match block[156] {
            // Solaris, sparse and multi-volume members.
            b'X' | b'S' | b'M' => true,
            // The crate skips data after these.
            b'1'..=b'6' => size != 0,
            b'L' | b'K' | b'x' if !is_ustar && header.as_gnu().is_none() => true,
            // The crate ends a name at its last byte, and we at its first NUL.
            b'L' => body.split_last().is_some_and(|(_, name)| name.contains(&0)),
            // The crate splits records at newlines, takes the first of a key, keeps empty values, and
            // does not know the name of a sparse file.
            b'x' => {
                let mut keys = HashSet::new();
                !tar::PaxExtensions::new(body).all(|record| {
                    record.is_ok_and(|record| {
                        has_pax_size |= record.key_bytes() == b"size";
                        keys.insert(record.key_bytes())
                            && !record.value_bytes().is_empty()
                            && record.key_bytes() != b"GNU.sparse.name"
                    })
                })
            }
            _ => false,
        };
        // The crate knows a prefix only in version 00, and not star's shorter one.
        let prefix_differs =
            &block[257..263] == b"ustar\0" && (!is_ustar || block.ends_with(b"tar\0"));
        if differs || prefix_differs {
            return true;
        }
    }
    let any = |among: &[u8]| among.iter().any(|kind| kinds.contains(kind));
    any(b"x") && any(b"LK") || has_pax_size && any(b"123456g")
}

/// What the crate writes reads in full, and a cut of it gives whole samples and then an error.
fn check_written(data: &[u8]) {
    let Some((&cut, data)) = data.split_first_chunk() else { return };
    let (mut builder, mut written) = (tar::Builder::new(Vec::new()), Vec::new());
    for (number, data) in data.split(|&byte| byte == 0xff).take(8).enumerate() {
        let key = format!("{}{number}", "k".repeat(data.first().map_or(0, |&n| n.into())));
        let members = [("a", data), ("b.c", &data[data.len() / 2..])].map(|(field, data)| {
            let mut header = tar::Header::new_gnu();
            header.set_size(data.len() as u64);
            builder.append_data(&mut header, format!("{key}.{field}"), data).unwrap();
            (field.into(), Some(data.to_vec()))
        });
        written.push(Sample { key: key.into_bytes(), members: members.into() });
    }
    let whole = builder.into_inner().unwrap();
    let read = |bytes: &[u8], on_corruption| -> Vec<_> {
        let events = check_inputs(&Shard::new(bytes.to_vec()), on_corruption, 97);
        events.into_iter().map(|event| event.ok().map(|placed| placed.2)).collect()
    };
    let written: Vec<_> = written.into_iter().map(Some).collect();
    for on_corruption in [OnCorruption::Stop, OnCorruption::Resynchronize] {
        assert_eq!(read(&whole, on_corruption), written);
        let mut events =
            read(&whole[..usize::from(u16::from_le_bytes(cut)) % whole.len()], on_corruption);
        assert_eq!(events.pop(), Some(None), "a cut passed in silence");
        assert!(written.starts_with(&events), "a cut gave a partial sample");
    }
}

fn checksum(block: &[u8]) -> u32 {
    [&block[..148], b"        ", &block[156..]].into_iter().flatten().map(|&b| u32::from(b)).sum()
}
