//! The start of an HDF5 file, which follows any user block.

/// Enough for any version.
pub const BYTES: u64 = 128;

/// Where it may lie in a file of `size` bytes.
pub fn places(size: u64) -> impl Iterator<Item = u64> {
    let next = |&at: &u64| at.max(256).checked_mul(2);
    std::iter::successors(Some(0), next).take_while(move |&at| at < size)
}

/// Where it lies in `head`, the first bytes of a file, if it does.
pub fn find(head: &[u8]) -> Option<u64> {
    places(head.len() as u64).find(|&at| length(&head[at as usize..]).is_some())
}

/// If `bytes` begin with a superblock: the sizes of the file's addresses and of its lengths.
pub fn widths(bytes: &[u8]) -> Option<(usize, usize)> {
    let at = if *bytes.strip_prefix(b"\x89HDF\r\n\x1a\n")?.first()? < 2 { 13 } else { 9 };
    Some((usize::from(*bytes.get(at)?), usize::from(*bytes.get(at + 1)?)))
}

/// Likewise, how long the file is from there on.
pub fn length(bytes: &[u8]) -> Option<u64> {
    let (width, _) = widths(bytes)?;
    let first = *[24, 28].get(usize::from(bytes[8])).unwrap_or(&12);
    let address = |number: usize| little_endian(bytes, first + number * width, width);
    // Tools that add a user block leave the base as it was.
    Some(address(2)?.saturating_sub(address(0)?))
}

pub fn little_endian(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let digits = bytes.get(at..)?.get(..width.min(8))?;
    Some(digits.iter().rev().fold(0, |sum, &digit| sum << 8 | u64::from(digit)))
}
