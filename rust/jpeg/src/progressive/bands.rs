//! Reads one block's part of a progressive AC scan: a band's first bits, or one more bit of it.
//!
//! To find its way, a refining scan needs to know only which coefficients are not zero. So every
//! block has a mask of those, and only the blocks in the region have the coefficients themselves.

use crate::bits::{Bits, cold};
use crate::blocks::{Block, PLACES};
use crate::huffman::{Canonical, Code, END, Word};
use crate::tables::each_word;
use crate::{Result, require};

const INDEX_BITS: u32 = 10;

/// One symbol with its value. `bits` is zero if the word is too long for the table.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
struct Step {
    bits: u8,
    /// From [`END`] on it ends the band, and the excess is how many bits count the blocks that end too.
    advance: u8,
    constant: i16,
}

/// What one AC scan reads, and how.
pub struct Band {
    /// The first and the last place, in the order of the stream.
    first: u8,
    last: u8,
    /// The same as a mask.
    places: u64,
    /// The lowest bit of the coefficients that it gives.
    shift: u8,
    max_size: u32,
    steps: [Step; 1 << INDEX_BITS],
    plain: Canonical,
}

fn advance(word: Word) -> u8 {
    if word.advance() == END { END + (word.symbol >> 4) } else { word.advance() }
}

impl Band {
    pub fn new(code: Code, [first, last]: [u8; 2], shift: u8, refines: bool) -> Result<Band> {
        // A value that overflowed to zero would be none to libjpeg.
        let max_size = if refines { 1 } else { 15 - u32::from(shift) };
        let (words, mut steps) = (code.words()?, [Step::default(); 1 << INDEX_BITS]);
        each_word(&words, INDEX_BITS, |indices, word, constant| {
            if word.size() <= max_size {
                let bits = (word.length + word.size()) as u8;
                steps[indices].fill(Step { bits, advance: advance(word), constant });
            }
        });
        let places = (u64::MAX << first) & (u64::MAX >> (63 - last));
        Ok(Band { first, last, places, shift, max_size, steps, plain: Canonical::new(&words) })
    }

    /// One symbol's advance and value. Needs the valid bits of an index, and leaves at least 36.
    #[inline(always)]
    fn symbol(&self, bits: &mut Bits) -> Result<(u8, i16)> {
        let step = self.steps[bits.index(INDEX_BITS)];
        bits.refill();
        if step.bits == 0 {
            let (word, value) = bits.plain(&self.plain)?;
            return require(word.size() <= self.max_size).map(|()| (advance(word), value));
        }
        let value = bits.value(step.bits.wrapping_neg(), step.constant);
        bits.consume(step.bits);
        Ok((step.advance, value))
    }

    /// Gives how many of the next blocks are empty. With `KEEP`, the coefficients go into `block`.
    #[inline(always)]
    pub fn read<const KEEP: bool>(
        &self,
        bits: &mut Bits,
        mask: &mut u64,
        block: &mut Block,
    ) -> Result<u32> {
        let (mut place, mut found) = (self.first - 1, 0);
        let advance = loop {
            let (advance, value) = self.symbol(bits)?;
            place += advance;
            found |= u64::from(value != 0).wrapping_shl(place.into());
            if KEEP {
                block[usize::from(PLACES[usize::from(place)])] = value << self.shift;
            }
            if place >= self.last {
                break advance;
            }
        };
        *mask |= found;
        require(advance >= END || place == self.last)?;
        Ok(empty_blocks(bits, advance.saturating_sub(END)))
    }

    /// Likewise, for a refining scan. A symbol counts zeros, and is followed by a correction bit for
    /// each of the other coefficients that it passes.
    #[inline(always)]
    pub fn refine<const KEEP: bool>(
        &self,
        bits: &mut Bits,
        mask: &mut u64,
        block: &mut Block,
    ) -> Result<u32> {
        let (known, free) = (*mask & self.places, !*mask & self.places);
        let (zeros, count) = (places_in(free), free.count_ones() as u8);
        let (mut place, mut passed, mut found, mut corrections) = (self.first - 1, 0, 0, 0);
        let empty = loop {
            let (advance, value) = self.symbol(bits)?;
            passed += advance;
            if passed > count {
                require(advance >= END)?;
                break empty_blocks(bits, advance - END);
            }
            let before = std::mem::replace(&mut place, zeros[usize::from(passed)]);
            append(bits, place - before - advance, &mut corrections);
            found |= u64::from(value != 0).wrapping_shl(place.into());
            if KEEP {
                block[usize::from(PLACES[usize::from(place)])] = value << self.shift;
            }
            if place == self.last {
                break 0;
            }
        };
        bits.refill();
        append(bits, (known >> place >> 1).count_ones() as u8, &mut corrections);
        *mask |= found;
        if KEEP {
            self.correct(known, corrections, block);
        }
        Ok(empty)
    }

    /// For a block to which a refining scan adds no coefficient.
    #[inline(always)]
    pub fn refine_known<const KEEP: bool>(&self, bits: &mut Bits, mask: u64, block: &mut Block) {
        let (known, mut corrections) = (mask & self.places, 0);
        bits.refill();
        append(bits, known.count_ones() as u8, &mut corrections);
        if KEEP {
            self.correct(known, corrections, block);
        }
    }

    /// The lowest bit of `corrections` is that of the last of `known`.
    #[inline(always)]
    fn correct(&self, known: u64, mut corrections: u64, block: &mut Block) {
        let mut from_last = known.reverse_bits();
        while corrections != 0 {
            let place = PLACES[63usize.wrapping_sub(from_last.trailing_zeros() as usize) & 63];
            let (coefficient, bit) =
                (&mut block[usize::from(place)], (corrections as i16 & 1) << self.shift);
            let sign = *coefficient >> 15;
            *coefficient = coefficient.wrapping_add((bit ^ sign) - sign);
            (from_last, corrections) = (from_last & from_last.wrapping_sub(1), corrections >> 1);
        }
    }
}

/// How many blocks after this one end at once, from so many bits.
#[inline(always)]
fn empty_blocks(bits: &mut Bits, size: u8) -> u32 {
    (1 << size) - 1 + bits.take(size) as u32
}

/// Shifts up to 63 bits into `corrections`. Needs 36 valid bits, and leaves those of an index.
#[inline(always)]
fn append(bits: &mut Bits, mut count: u8, corrections: &mut u64) {
    const MAX_AT_ONCE: u8 = 36 - INDEX_BITS as u8;
    while count > MAX_AT_ONCE {
        cold();
        *corrections = *corrections << MAX_AT_ONCE | bits.take(MAX_AT_ONCE);
        bits.refill();
        count -= MAX_AT_ONCE;
    }
    *corrections = *corrections << count | bits.take(count);
}

/// The places of the set bits of a byte, from the lowest.
static SET_BITS: [u64; 256] = {
    let (mut all, mut byte) = ([0; 256], 1usize);
    while byte < 256 {
        all[byte] = all[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
        byte += 1;
    }
    all
};

/// The place of the nth set bit at n, counted from 1. A list spares each symbol a search of the mask.
#[inline(always)]
fn places_in(mask: u64) -> [u8; 80] {
    let (mut places, mut end) = ([0; 80], 1);
    for (number, byte) in (0..).zip(mask.to_le_bytes()) {
        let own = SET_BITS[usize::from(byte)] + number * 0x0808_0808_0808_0808;
        places[end..end + 8].copy_from_slice(&own.to_le_bytes());
        end += byte.count_ones() as usize;
    }
    places
}
