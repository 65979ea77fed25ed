//! Tar headers (v7, ustar, star, GNU, PAX), and webdataset's way of naming members.

use std::borrow::Cow;

pub const BLOCK: usize = 512;
/// Where a header has the name of its group.
pub const GROUP: usize = 297;

/// What a member's decimal text stands for in an Example. The name of its group says so.
#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    Ints,
    Floats,
}

impl Numbers {
    pub fn group(self) -> &'static [u8] {
        match self {
            Numbers::Ints => b"int64_list",
            Numbers::Floats => b"float_list",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TarError {
    #[error("a tar header fails its checksum")]
    Checksum,
    #[error("a tar header has an invalid size")]
    Size,
    #[error("a PAX header has a malformed record")]
    Pax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    HardLink,
    Symlink,
    Sparse,
    /// The rest of a file that began on another volume.
    Continuation,
    /// A directory, device or FIFO: it has no data, whatever its size says.
    Empty,
    /// Data about the archive, such as a global PAX header or a volume label.
    Metadata,
    Pax,
    LongName,
    LongLink,
}

/// A header block.
pub struct Header<'a>(&'a [u8; BLOCK]);

impl<'a> Header<'a> {
    #[inline]
    pub fn parse(block: &'a [u8; BLOCK]) -> Result<Self, TarError> {
        let unsigned = checksum(block);
        // Old Sun and BSD tars summed signed bytes.
        let signed =
            || unsigned.checked_sub(256 * block.iter().filter(|&&b| b >= 128).count() as u64);
        match octal(&block[148..156]) {
            Some(stored) if stored == unsigned || stored > 0 && Some(stored) == signed() => {
                Ok(Header(block))
            }
            _ => Err(TarError::Checksum),
        }
    }

    /// A block that failed its checksum: whatever it says is only a hint.
    pub fn unverified(block: &'a [u8; BLOCK]) -> Self {
        Header(block)
    }

    /// By how much the stored checksum exceeds the block's sum.
    pub fn checksum_excess(&self) -> Option<i64> {
        Some(octal(&self.0[148..156])? as i64 - checksum(self.0) as i64)
    }

    pub fn kind(&self) -> Kind {
        match self.0[156] {
            b'1' => Kind::HardLink,
            b'2' => Kind::Symlink,
            b'3'..=b'6' => Kind::Empty,
            b'x' | b'X' => Kind::Pax,
            b'L' => Kind::LongName,
            b'K' => Kind::LongLink,
            b'S' => Kind::Sparse,
            b'M' => Kind::Continuation,
            b'g' | b'A' | b'D' | b'E' | b'I' | b'N' | b'V' => Kind::Metadata,
            // POSIX has readers take every unknown type for a regular file.
            _ => Kind::File,
        }
    }

    #[inline]
    pub fn size(&self) -> Result<u64, TarError> {
        let field = &self.0[124..136];
        let size = if field[0] == 0x80 {
            field[1..].iter().try_fold(0u64, |n, &byte| Some(n.checked_mul(256)? | u64::from(byte)))
        } else {
            octal(field)
        };
        size.filter(|&size| size < 1 << 62).ok_or(TarError::Size)
    }

    /// The folder part that did not fit the name field, or nothing.
    pub fn prefix(&self) -> &'a [u8] {
        match (&self.0[257..263], &self.0[508..]) {
            (b"ustar\0", b"tar\0") => until_nul(&self.0[345..476]),
            (b"ustar\0", _) => until_nul(&self.0[345..500]),
            _ => &[],
        }
    }

    pub fn name(&self) -> &'a [u8] {
        until_nul(&self.0[..100])
    }

    pub fn link(&self) -> &'a [u8] {
        until_nul(&self.0[157..257])
    }

    #[inline]
    pub fn numbers(&self) -> Option<Numbers> {
        let group = (self.0[GROUP] != 0).then(|| until_nul(&self.0[GROUP..][..32]))?;
        [Numbers::Ints, Numbers::Floats].into_iter().find(|own| own.group() == group)
    }

    /// Whether blocks that extend an old GNU sparse map follow.
    pub fn has_sparse_extension(&self) -> bool {
        self.kind() == Kind::Sparse && self.0[482] != 0
    }
}

/// Whether `head` carries the ustar or GNU magic, whatever its checksum.
pub fn has_magic(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

pub fn is_header(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|block| Header::parse(block).is_ok())
}

/// Whether a writer could have ended an archive of `length` bytes with so many `zeros`: two blocks,
/// then as many as fill its last record.
pub fn is_end_padding(length: u64, zeros: u64, ends_file: bool) -> bool {
    const MARKER: u64 = 2 * BLOCK as u64;
    const USUAL: u64 = 20 * BLOCK as u64;
    let fills = |zeros: u64, record: u64| {
        (length + zeros).is_multiple_of(record) && zeros < record + MARKER
    };
    // An empty archive may be joined on.
    let mut own = [0, MARKER, USUAL]
        .into_iter()
        .filter_map(|empty| zeros.checked_sub(empty))
        .filter(|&zeros| zeros >= MARKER);
    let is_usual = own.any(|zeros| zeros <= MARKER + BLOCK as u64 || fills(zeros, USUAL));
    // Holes end on powers of two, so larger records are believed only at the end of the file.
    let mut large = [63, 126, 200].into_iter().chain((5..=13).map(|power| 1 << power));
    let is_large = length > 0 && large.any(|blocks| fills(zeros, blocks * BLOCK as u64));
    is_usual || ends_file && (is_large || zeros < USUAL + MARKER)
}

pub fn padding(size: u64) -> u64 {
    size.wrapping_neg() % BLOCK as u64
}

#[inline]
pub fn until_nul(field: &[u8]) -> &[u8] {
    &field[..field.iter().position(|&byte| byte == 0).unwrap_or(field.len())]
}

/// The sum of a header's bytes, with spaces in place of its checksum.
#[inline]
pub fn checksum(block: &[u8; BLOCK]) -> u64 {
    let field: u64 = block[148..156].iter().map(|&byte| u64::from(byte)).sum();
    crate::runtime::cpu::byte_sum(block) - field + 8 * u64::from(b' ')
}

/// Eight octal digits at once.
#[inline]
fn octal_word(digits: [u8; 8]) -> Option<u64> {
    let word = u64::from_be_bytes(digits) ^ u64::from_be_bytes([b'0'; 8]);
    let pairs = (word | word >> 5) & 0x003f_003f_003f_003f;
    let fours = (pairs | pairs >> 10) & 0x0000_0fff_0000_0fff;
    (word & !0x0707_0707_0707_0707 == 0).then_some((fours | fours >> 20) & 0xff_ffff)
}

#[inline(always)]
fn octal(field: &[u8]) -> Option<u64> {
    // A checksum, and a size below 16 MiB, as nearly every writer puts them.
    let usual = match *field {
        [a, b, c, d, e, f, 0, b' '] => octal_word([b'0', b'0', a, b, c, d, e, f]),
        [b'0', b'0', b'0', a, b, c, d, e, f, g, h, 0] => octal_word([a, b, c, d, e, f, g, h]),
        _ => None,
    };
    usual.or_else(|| any_octal(field))
}

fn any_octal(mut field: &[u8]) -> Option<u64> {
    while let [b' ', rest @ ..] = field {
        field = rest;
    }
    let mut value = 0;
    while let [digit @ b'0'..=b'7', rest @ ..] = field {
        (value, field) = (value * 8 + u64::from(digit - b'0'), rest);
    }
    field.iter().all(|byte| matches!(byte, 0 | b' ')).then_some(value)
}

fn decimal(digits: &[u8]) -> Option<u64> {
    let plain = (1..=18).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    plain.then(|| digits.iter().fold(0, |n, digit| n * 10 + u64::from(digit - b'0')))
}

/// What a PAX header says of the next member.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Pax<'a> {
    pub path: Option<&'a [u8]>,
    pub link: Option<&'a [u8]>,
    pub size: Option<u64>,
    pub sparse: bool,
}

impl<'a> Pax<'a> {
    #[inline]
    pub fn parse(mut records: &'a [u8]) -> Result<Self, TarError> {
        let (mut pax, mut sparse_name) = (Pax::default(), None);
        while records.first().is_some_and(|&byte| byte != 0) {
            let (key, value, rest) = Self::record(records).ok_or(TarError::Pax)?;
            match key {
                // An empty value means that the header's own stands.
                _ if value.is_empty() => {}
                b"path" => pax.path = Some(value),
                b"linkpath" => pax.link = Some(value),
                b"size" => pax.size = Some(decimal(value).ok_or(TarError::Size)?),
                b"GNU.sparse.name" => sparse_name = Some(value),
                _ => pax.sparse |= key.starts_with(b"GNU.sparse.") || key == b"SUN.holesdata",
            }
            records = rest;
        }
        Ok(Pax { path: sparse_name.or(pax.path), ..pax })
    }

    /// Splits `LENGTH key=value\n` off the front.
    fn record(records: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
        let space = records.iter().position(|&byte| byte == b' ')?;
        let length = usize::try_from(decimal(&records[..space])?).ok()?;
        let (record, rest) = records.split_at_checked(length)?;
        let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
        let equals = pair.iter().position(|&byte| byte == b'=')?;
        Some((&pair[..equals], &pair[equals + 1..], rest))
    }
}

/// What a member's name makes of it.
#[derive(Debug, PartialEq, Eq)]
pub enum Role<'a> {
    Field {
        key: &'a [u8],
        field: Cow<'a, [u8]>,
    },
    /// A hidden file, a macOS side file, or a folder.
    Hidden,
    NoDot,
}

#[inline]
pub fn role(name: &[u8]) -> Role<'_> {
    let base = base_of(name);
    let mut folders = name[..base].split(|&byte| byte == b'/');
    let is_in_meta = name.starts_with(b"__") && folders.clone().next().is_some_and(is_meta);
    if is_in_meta || base == name.len() || folders.any(|folder| folder == b"__MACOSX") {
        return Role::Hidden;
    }
    match name[base..].iter().position(|&byte| byte == b'.') {
        None => Role::NoDot,
        Some(0) => Role::Hidden,
        Some(dot) => {
            Role::Field { key: &name[..base + dot], field: lower(&name[base + dot + 1..]) }
        }
    }
}

/// Where the last part of a path begins.
#[inline]
pub fn base_of(name: &[u8]) -> usize {
    name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)
}

/// webdataset keeps metadata under names such as `__meta__`.
#[inline]
pub fn is_meta(name: &[u8]) -> bool {
    name.len() > 3 && name.starts_with(b"__") && name.ends_with(b"__")
}

#[inline]
pub fn lower(name: &[u8]) -> Cow<'_, [u8]> {
    if !name.iter().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
        return name.into();
    }
    match std::str::from_utf8(name) {
        Ok(text) => text.to_lowercase().into_bytes().into(),
        Err(_) => name.to_ascii_lowercase().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_runs_to_the_first_dot_of_the_last_component() {
        let field = Role::Field { key: b"v1.0/a", field: b"left.jpg".as_slice().into() };
        assert_eq!(role(b"v1.0/a.Left.JPG"), field);
        assert_eq!(role(b"v1.0/README"), Role::NoDot);
        assert_eq!(role(b"x/._a.jpg"), Role::Hidden);
        assert_eq!(role(b"__MACOSX/a.jpg"), Role::Hidden);
    }

    #[test]
    fn the_quick_way_to_read_a_number_agrees_with_the_plain_one() {
        for field in [&b"012345\0 "[..], b"00076543210\0"] {
            for (at, byte) in (0..field.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)))
            {
                let mut field = field.to_vec();
                field[at] = byte;
                assert_eq!(octal(&field), any_octal(&field), "{field:?}");
            }
        }
    }

    #[test]
    fn pax_lengths_are_checked() {
        let pax = Pax::parse(b"12 path=a=b\n11 size=42\n").unwrap();
        assert_eq!((pax.path, pax.size), (Some(&b"a=b"[..]), Some(42)));
        for bad in ["0 a=b\n", "99 path=a\n", "9 path=ab\n", "x path=a\n", "7 path\n"] {
            assert_eq!(Pax::parse(bad.as_bytes()), Err(TarError::Pax), "{bad}");
        }
    }
}
