//! Decodes an image once for all the views and outputs of its sample.

use shardline_jpeg::{Decoder, Shrink};

use super::baseline::Baseline;
use super::codec::Encoded;
use super::exif::Orientation;
use super::whole::Whole;
use super::{Counters, ImageError, MAX_KEPT_BYTES, Size};
use crate::runtime::memory::ensure_room;

#[derive(Default)]
pub struct Decoders {
    pub jpeg: Decoder,
    /// The output of any other codec.
    pub pixels: Vec<u8>,
}

/// The encoded bytes are known by their address, which holds for one sample.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    bytes: (usize, usize),
    asked: u8,
    orientation: Orientation,
}

#[derive(Default)]
pub struct Shared {
    /// Each with how many times smaller than the image it is.
    decoded: Vec<(Key, Whole, usize)>,
    spare: Vec<Whole>,
}

impl Shared {
    /// The image in `data`, and how many times it was shrunk: by `shrink`, or not at all.
    pub fn get(
        &mut self,
        data: &[u8],
        shrink: Shrink,
        orientation: Orientation,
        decoders: &mut Decoders,
        counters: &mut Counters,
    ) -> Result<(&Whole, usize), ImageError> {
        let key =
            Key { bytes: (data.as_ptr().addr(), data.len()), asked: shrink as u8, orientation };
        let at = match self.decoded.iter().position(|(other, ..)| *other == key) {
            Some(at) => at,
            None => {
                let (whole, factor) = if orientation == Orientation::default() {
                    let mut whole = self.spare.pop().unwrap_or_default();
                    decode(data, shrink, &mut whole, decoders, counters)
                        .map(|factor| (whole, factor))?
                } else {
                    // A shrunk image ends in a part of a pixel, which mirroring would move.
                    let upright = Orientation::default();
                    let (stored, _) = self.get(data, Shrink::None, upright, decoders, counters)?;
                    (stored.turned(orientation)?, 1)
                };
                self.decoded.push((key, whole, factor));
                self.decoded.len() - 1
            }
        };
        Ok((&self.decoded[at].1, self.decoded[at].2))
    }

    /// Must be called before the bytes that were decoded can be freed.
    #[inline]
    pub fn forget(&mut self) {
        for (_, whole, _) in self.decoded.drain(..) {
            if self.spare.len() < 2 && whole.memory() <= MAX_KEPT_BYTES {
                self.spare.push(whole);
            }
        }
    }
}

fn decode(
    data: &[u8],
    shrink: Shrink,
    whole: &mut Whole,
    decoders: &mut Decoders,
    counters: &mut Counters,
) -> Result<usize, ImageError> {
    let own = |jpeg: Baseline| {
        let Size { height, width } = jpeg.size()?;
        let [height, width] = [height, width].map(|side| side.div_ceil(shrink as usize));
        let size = Size { height, width };
        whole.fill(size, &mut jpeg.rows(&mut decoders.jpeg, shrink, size.rect())?)
    };
    if let Some(Ok(())) = Baseline::open(data).map(own) {
        counters.own_jpegs += 1;
        return Ok(shrink as usize);
    }
    let encoded = Encoded::open(data)?;
    let (size, is_jpeg) = (encoded.size(), matches!(encoded, Encoded::Jpeg(_)));
    ensure_room(size.filter_bytes())?;
    whole.fill(size, &mut encoded.decode(size.rect(), &mut decoders.pixels)?.rows(size.rect()))?;
    counters.turbo_jpegs += u64::from(is_jpeg);
    Ok(1)
}
