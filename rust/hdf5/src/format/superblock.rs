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

/// If `bytes` begin with a superblock: how long the file is from there on.
pub fn length(bytes: &[u8]) -> Option<u64> {
    let (width_at, addresses_at) = match bytes.strip_prefix(b"\x89HDF\r\n\x1a\n")?.first()? {
        0 => (13, 24),
        1 => (13, 28),
        _ => (9, 12),
    };
    let width = usize::from(*bytes.get(width_at)?);
    let address = |number: usize| {
        let digits = bytes.get(addresses_at + number * width..)?.get(..width.min(8))?;
        Some(digits.iter().rev().fold(0, |sum, &digit| sum << 8 | u64::from(digit)))
    };
    // Tools that add a user block leave the base as it was.
    Some(address(2)?.saturating_sub(address(0)?))
}
