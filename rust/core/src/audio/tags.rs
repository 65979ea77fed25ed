//! The titles and cover art that taggers put around a stream.

use super::{AudioError, Result};

/// ID3v2, with any zeros after it.
pub fn without_leading(mut file: &[u8]) -> Result<&[u8]> {
    while let [b'I', b'D', b'3', 2..=4, _, flags, a, b, c, d, rest @ ..] = file {
        let size = [a, b, c, d].iter().fold(0, |size, &&bits| size << 7 | usize::from(bits & 0x7f));
        let footer = if flags & 0x10 == 0 { 0 } else { 10 };
        file = rest.get(size + footer..).ok_or(AudioError::Truncated)?;
        file = &file[file.iter().take_while(|&&byte| byte == 0).count()..];
    }
    Ok(file)
}

/// ID3v1, Lyrics3 and APE.
pub fn without_trailing(file: &[u8]) -> &[u8] {
    std::iter::successors(Some(file), |file| without_last(file)).last().unwrap_or(file)
}

fn without_last(file: &[u8]) -> Option<&[u8]> {
    let last = |count: usize| Some(&file[file.len().checked_sub(count)?..]);
    let id3 = || last(128)?.starts_with(b"TAG").then_some(128);
    let lyrics = || {
        let digits = last(15)?.strip_suffix(b"LYRICS200")?;
        Some(str::from_utf8(digits).ok()?.parse::<usize>().ok()? + 15)
    };
    let ape = || {
        let footer = last(32)?.strip_prefix(b"APETAGEX")?;
        let header = if footer[15] & 0x80 == 0 { 0 } else { 32 };
        Some(u32::from_le_bytes(*footer[4..].first_chunk()?).max(32) as usize + header)
    };
    Some(&file[..file.len().checked_sub(id3().or_else(lyrics).or_else(ape)?)?])
}
