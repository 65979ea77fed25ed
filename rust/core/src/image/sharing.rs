//! Decodes an image once for all the views and outputs of its sample.

use shardline_jpeg::{Decoder, Shrink};

use super::pixels::Alpha;
use super::source::Source;
use super::whole::Whole;
use super::{Counters, ImageError, MAX_KEPT_BYTES, Size};
use crate::runtime::memory::Lease;

#[derive(Default)]
pub struct Decoders {
    pub jpeg: Decoder,
    /// The output of any other codec.
    pub pixels: Vec<u8>,
    /// For the whole images of one sample.
    pub lease: Lease,
}

/// The encoded bytes are known by their address, which holds for one sample.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    bytes: (usize, usize),
    asked: Shrink,
    is_lenient: bool,
    alpha: Alpha,
}

#[derive(Default)]
pub struct Shared {
    /// Each with how many times smaller than the image it is.
    decoded: Vec<(Key, Whole, usize)>,
    spare: Vec<Whole>,
}

impl Shared {
    /// The image as it is stored, and how many times it was shrunk: by `shrink`, or not at all.
    pub fn get(
        &mut self,
        source: &mut Source,
        shrink: Shrink,
        decoders: &mut Decoders,
        counters: &mut Counters,
    ) -> Result<(&Whole, usize), ImageError> {
        let (bytes, is_lenient) =
            ((source.data.as_ptr().addr(), source.data.len()), source.reading.is_lenient);
        let alpha = if source.format.has_alpha() { source.reading.alpha } else { Alpha::Drop };
        let key = Key { bytes, asked: shrink, is_lenient, alpha };
        let at = match self.decoded.iter().position(|(other, ..)| *other == key) {
            Some(at) => at,
            None => {
                let mut whole = self.spare.pop().unwrap_or_default();
                let factor = decode(source, shrink, &mut whole, decoders, counters)?;
                self.decoded.push((key, whole, factor));
                self.decoded.len() - 1
            }
        };
        Ok((&self.decoded[at].1, self.decoded[at].2))
    }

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
    source: &mut Source,
    shrink: Shrink,
    whole: &mut Whole,
    Decoders { jpeg, pixels, lease }: &mut Decoders,
    counters: &mut Counters,
) -> Result<usize, ImageError> {
    let [height, width] =
        [source.size.height, source.size.width].map(|side| side.div_ceil(shrink as usize));
    let size = Size { height, width };
    // With a codec's share, since a lease that holds anything waits no more.
    lease.grow(size.area() * if source.own.is_some() { 3 } else { 12 });
    if let Some(own) = &source.own
        && own
            .rows(jpeg, shrink, size.rect())
            .and_then(|mut rows| whole.fill(size, &mut rows))
            .is_ok()
    {
        own.count(counters);
        return Ok(shrink as usize);
    }
    let (size, alpha) = (source.size, source.reading.alpha);
    whole.fill(
        size,
        &mut source.pixels(size.rect(), pixels, lease, counters)?.rows(size.rect(), alpha),
    )?;
    Ok(1)
}
