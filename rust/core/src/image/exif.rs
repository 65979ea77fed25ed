//! An image's EXIF orientation.
//!
//! Only that one entry is looked at. A general reader would copy every entry's value, which a
//! corrupt directory can make far larger than the file.

use super::Size;
use crate::format::signature::Signature;

/// How the stored pixels become the upright image: first transposed, then mirrored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    pub transposes: bool,
    pub mirrors_rows: bool,
    pub mirrors_columns: bool,
}

impl Orientation {
    /// None unless it `is_wanted`, or the image is a TIFF, which Pillow always turns. EXIF data that
    /// is absent or corrupt means upright, as it does to image viewers.
    pub fn to_apply(image: &[u8], from_codec: Option<Orientation>, is_wanted: bool) -> Orientation {
        let is_tiff = Signature::of(image) == Some(Signature::Tiff);
        if !is_wanted && !is_tiff {
            return Orientation::default();
        }
        let stored = || {
            Orientation::numbered(
                tiff_in(image).and_then(|tiff| tag_in(tiff, ORIENTATION)).unwrap_or(1),
            )
        };
        from_codec.unwrap_or_else(stored)
    }

    /// What an image of the `stored` size becomes.
    pub fn upright(self, stored: Size) -> Size {
        if self.transposes { Size { height: stored.width, width: stored.height } } else { stored }
    }

    pub fn numbered(number: usize) -> Orientation {
        Orientation {
            transposes: (5..=8).contains(&number),
            mirrors_rows: matches!(number, 3 | 4 | 7 | 8),
            mirrors_columns: matches!(number, 2 | 3 | 6 | 7),
        }
    }
}

/// After an image's end, it says that the orientation is to be applied by default. Decoders ignore
/// it, and for AVIF it is a valid `free` box.
pub const UPRIGHT_MARK: &[u8] = b"\0\0\0\x1bfreeshardline upright 1";

const ORIENTATION: usize = 0x112;
const PREFIX: &[u8] = b"Exif\0\0";

fn tiff_in(image: &[u8]) -> Option<&[u8]> {
    let found = match Signature::of(image)? {
        Signature::Jpeg => return in_jpeg(&image[2..]),
        Signature::Tiff => return Some(image),
        Signature::Png => in_chunks(image.get(8..)?, b"eXIf", |head| {
            let length = u32::from_be_bytes(*head.first_chunk()?) as usize;
            Some((*head.last_chunk()?, length, 4))
        }),
        Signature::Webp => in_chunks(image.get(12..)?, b"EXIF", |head| {
            let length = u32::from_le_bytes(*head.last_chunk()?) as usize;
            Some((*head.first_chunk()?, length, length % 2))
        }),
        _ => None,
    };
    found.map(|found| found.strip_prefix(PREFIX).unwrap_or(found))
}

fn in_jpeg(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        rest = match *rest {
            [0xff, 0xda, ..] | [] => return None,
            [0xff, marker @ (0xc0..=0xcf | 0xdb..=0xfe), high, low, ref after @ ..] => {
                let length = usize::from(u16::from_be_bytes([high, low])).checked_sub(2)?;
                let (body, after) = after.split_at_checked(length)?;
                if let (0xe1, Some(tiff)) = (marker, body.strip_prefix(PREFIX)) {
                    return Some(tiff);
                }
                after
            }
            [_, ref after @ ..] => after,
        };
    }
}

/// `describe` gives a chunk's name, its length, and how many bytes trail it.
fn in_chunks<'a>(
    mut rest: &'a [u8],
    wanted: &[u8; 4],
    describe: impl Fn(&[u8; 8]) -> Option<([u8; 4], usize, usize)>,
) -> Option<&'a [u8]> {
    loop {
        let (head, after) = rest.split_first_chunk()?;
        let (name, length, trailer) = describe(head)?;
        let (body, after) = after.split_at_checked(length)?;
        if name == *wanted {
            return Some(body);
        }
        rest = after.get(trailer..)?;
    }
}

/// The value of an entry with one number, in the first directory of a TIFF.
pub fn tag_in(tiff: &[u8], tag: usize) -> Option<usize> {
    const LONG: usize = 4;
    let is_big_endian = tiff.starts_with(b"MM");
    let read = |at: usize, bytes: usize| {
        let digits = tiff.get(at..)?.get(..bytes)?.iter();
        let add = |sum: usize, &digit: &u8| sum << 8 | usize::from(digit);
        Some(if is_big_endian { digits.fold(0, add) } else { digits.rfold(0, add) })
    };
    let directory = read(4, 4)?;
    let mut entries = (0..read(directory, 2)?).map(|number| directory + 2 + 12 * number);
    let entry = entries.find(|&entry| read(entry, 2) == Some(tag))?;
    read(entry + 8, if read(entry + 2, 2)? == LONG { 4 } else { 2 })
}
