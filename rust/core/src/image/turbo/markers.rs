//! Walks a JPEG's markers to see whether it reaches its end, without decoding it.

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// No end marker, but the one scan may be complete.
    Unmarked,
    Cut,
}

pub fn ending(data: &[u8]) -> Ending {
    let (mut at, mut scans, mut progressive) = (2, 0, false);
    while let Some(found) = data.get(at..).and_then(|rest| memchr::memchr(0xff, rest)) {
        at += found + 1;
        match data[at..] {
            [0xd9, ..] => return Ending::Whole,
            [] | [0 | 1 | 0xd0..=0xd8 | 0xff, ..] => {}
            [marker, high, low, ..] => {
                scans += usize::from(marker == 0xda);
                progressive |= matches!(marker, 0xc2 | 0xc9..=0xcb);
                at += 1 + usize::from(u16::from_be_bytes([high, low]));
            }
            _ => return Ending::Cut,
        }
    }
    if scans == 1 && !progressive && at <= data.len() { Ending::Unmarked } else { Ending::Cut }
}
