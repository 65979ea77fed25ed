//! Walks a JPEG's markers without decoding it: to see whether it reaches its end, and to mend
//! harmless faults in its header.

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    /// With the length up to the end of its end marker.
    Whole(usize),
    /// No end marker, but the one scan may be complete.
    Unmarked,
    Cut,
}

pub fn ending(data: &[u8]) -> Ending {
    let (mut at, mut scans, mut progressive) = (2, 0, false);
    while let Some(found) = data.get(at..).and_then(|rest| memchr::memchr(0xff, rest)) {
        at += found + 1;
        match data[at..] {
            [0xd9, ..] => return Ending::Whole(at + 1),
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

/// Each segment of the header, from its marker on, and all that follows it.
fn segments(data: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = &data[2..];
    std::iter::from_fn(move || {
        let at = rest
            .windows(2)
            .position(|pair| pair[0] == 0xff && !matches!(pair[1], 0 | 1 | 0xd0..=0xd7 | 0xff))?;
        let &[_, _, high, low] = rest[at..].first_chunk()?;
        let length = 2 + usize::from(u16::from_be_bytes([high, low])).max(2);
        rest[at..].split_at_checked(length).inspect(|(_, after)| rest = after)
    })
}

/// The width of a sequential image's MCU. A progressive one may be smoothed across its blocks.
pub fn sequential_mcu_width(data: &[u8]) -> Option<usize> {
    let (frame, _) = segments(data).find(|(own, _)| matches!(own[1], 0xc0 | 0xc1 | 0xc9))?;
    frame.get(11..)?.iter().step_by(3).map(|sampling| 8 * usize::from(sampling >> 4)).max()
}

/// A copy without the faults before the first scan that the library only warns of. It reports just
/// an image's first warning, so these would hide a later one that matters.
pub fn mended(data: &[u8]) -> Option<Vec<u8>> {
    let (mut copy, mut is_sequential) = (data[..2].to_vec(), false);
    for (segment, after) in segments(data) {
        let marker = segment[1];
        let start = copy.len() + 4;
        copy.extend(segment);
        is_sequential |= matches!(marker, 0xc0 | 0xc1 | 0xc9);
        match (marker, &mut copy[start..]) {
            (0xe0, [b'J', b'F', b'I', b'F', 0, major, ..]) => *major = 1,
            (0xda, [_, .., first, last, precision]) if is_sequential => {
                [*first, *last, *precision] = [0, 63, 0]
            }
            _ => {}
        }
        if marker == 0xda {
            return (!data.starts_with(&copy)).then(|| [&copy[..], after].concat());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mcu_width_follows_the_widest_sampling_of_a_sequential_frame() {
        let jpeg = |kind| {
            [&[255, 0xd8, 255, kind, 0, 17, 8, 0, 9, 0, 9, 3][..], &[1, 0x21, 0].repeat(3)].concat()
        };
        assert_eq!(sequential_mcu_width(&jpeg(0xc0)), Some(16));
        assert_eq!(sequential_mcu_width(&jpeg(0xc2)), None);
    }
}
