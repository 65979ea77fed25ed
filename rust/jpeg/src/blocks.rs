//! Reads or skips one block of a sequential scan. Nearly all of the decoder's time is spent here.
//!
//! The pace is set by a chain: a look-up gives a step's length, which gives the next index. So the
//! index is always cut from bits already at hand, fresh ones are loaded beside the look-up, and the
//! lengths have small tables of their own.

use crate::bits::{Bits, Cursor};
use crate::header::ZIGZAG;
use crate::huffman::END;
use crate::kernels::{PAIR, PAIR_ROW, Pair};
use crate::tables::{AcTable, DcTable, PAIR_BITS, SKIP_BITS, Skips};
use crate::{Result, Unsupported, require};

/// A block's view of the coefficient buffer, large enough that no byte can index past it.
pub type Block = [i16; 256];

/// Where each coefficient goes in a [`Block`]. Whatever lies past the last goes to a spare place.
pub static PLACES: [u8; 256] = {
    let (mut places, mut n) = ([8 * PAIR_ROW as u8; 256], 0);
    while n < 64 {
        places[n] = ZIGZAG[n] / 8 * PAIR_ROW as u8 + ZIGZAG[n] % 8;
        n += 1;
    }
    places
};

/// The view of block `number`. It reaches into the pair after the block's own.
#[inline(always)]
pub fn block_at(pairs: &mut [Pair], number: usize) -> Result<&mut Block> {
    let start = number / 2 * PAIR + number % 2 * PAIR_ROW / 2;
    let coefficients = bytemuck::cast_slice_mut(pairs).get_mut(start..);
    coefficients.and_then(<[i16]>::first_chunk_mut).ok_or(Unsupported)
}

#[derive(Clone, Copy)]
pub struct Coder<'a> {
    pub dc: &'a DcTable,
    pub ac: &'a AcTable,
    pub skips: &'a Skips,
}

impl Cursor {
    /// Writes the AC coefficients into `block`, which must be zero, and gives the DC difference.
    #[inline(always)]
    pub fn read(&mut self, bytes: &[u8], coder: &Coder, block: &mut Block) -> Result<i16> {
        self.block(
            bytes,
            #[inline(always)]
            |bits| {
                let difference = bits.dc(coder.dc)?;
                let write = |place, value| block[usize::from(PLACES[usize::from(place)])] = value;
                bits.pairs(coder.ac, 0, write).map(|()| difference)
            },
        )
    }

    /// Gives the DC difference alone.
    #[inline(always)]
    pub fn skip(&mut self, bytes: &[u8], coder: &Coder) -> Result<i16> {
        self.block(
            bytes,
            #[inline(always)]
            |bits| {
                let difference = bits.dc(coder.dc)?;
                bits.skip(coder).map(|()| difference)
            },
        )
    }
}

impl Bits<'_> {
    /// Gives each coefficient after the one at `place` to `write`, and some junk past place 63.
    /// Needs enough valid bits for one step.
    #[inline(always)]
    fn pairs(
        &mut self,
        table: &AcTable,
        mut place: u8,
        mut write: impl FnMut(u8, i16),
    ) -> Result<()> {
        loop {
            let mut first;
            let (bits, step) = 'steps: loop {
                for refills in [false, true] {
                    let index = self.index(PAIR_BITS);
                    let (bits, step) = (table.lengths[index], &table.pairs[index]);
                    if refills {
                        self.refill();
                    }
                    first = place.wrapping_add(step.first_advance);
                    place = place.wrapping_add(step.advance);
                    write(first, step.first_value.into());
                    write(place, self.value(step.shift, step.constant));
                    if place >= 63 {
                        break 'steps (bits, step);
                    }
                    self.consume(bits);
                }
            };
            if bits != 0 {
                // If the first symbol filled the block, the second was the next block's bits.
                let (last, bits) = std::hint::select_unpredictable(
                    first >= 63,
                    (first, step.first_bits),
                    (place, bits),
                );
                self.consume(bits);
                return require(!(64..END).contains(&last));
            }
            let (word, value) = self.plain(&table.plain)?;
            place = place - END + word.advance();
            write(place, value);
            if place >= 63 {
                return require(!(64..END).contains(&place));
            }
        }
    }

    /// Needs enough valid bits for one step.
    #[inline(always)]
    fn skip(&mut self, coder: &Coder) -> Result<()> {
        let mut place = 0u32;
        let (bits, advance) = 'steps: loop {
            for refills in [false, true] {
                let index = self.index(SKIP_BITS);
                let (bits, advance) = (coder.skips.lengths[index], coder.skips.advances[index]);
                if refills {
                    self.refill();
                }
                place += u32::from(advance);
                if place >= 63 {
                    break 'steps (bits, advance);
                }
                self.consume(bits);
            }
        };
        // The step ends with the block if it lands on the last place, or reaches its own end of block.
        if bits != 0 && (place == 63 || place.wrapping_sub(END.into()) < 63 && advance >= END) {
            self.consume(bits);
            return Ok(());
        }
        self.pairs(coder.ac, (place - u32::from(advance)) as u8, |_, _| {})
    }
}
