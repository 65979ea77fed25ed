//! Reads or skips one block. Nearly all of the decoder's time is spent here.
//!
//! The pace is set by a chain: a look-up gives a step's length, which gives the next index. So the
//! index is always cut from bits already at hand, fresh ones are loaded beside the look-up, and the
//! lengths have small tables of their own.

use crate::header::ZIGZAG;
use crate::huffman::END;
use crate::kernels::PAIR_ROW;
use crate::tables::{AcTable, DC_BITS, DcTable, PAIR_BITS, SKIP_BITS, Skips};
use crate::unstuff::PADDING;
use crate::{Result, Unsupported, require};

/// A block's view of the coefficient buffer, large enough that no byte can index past it.
pub type Block = [i16; 256];

/// Where each coefficient goes in a [`Block`]. Whatever lies past the last goes to a spare place.
static PLACES: [u8; 256] = {
    let (mut places, mut n) = ([8 * PAIR_ROW as u8; 256], 0);
    while n < 64 {
        places[n] = ZIGZAG[n] / 8 * PAIR_ROW as u8 + ZIGZAG[n] % 8;
        n += 1;
    }
    places
};

#[derive(Clone, Copy)]
pub struct Coder<'a> {
    pub dc: &'a DcTable,
    pub ac: &'a AcTable,
    pub skips: &'a Skips,
}

/// A place in the unstuffed bytes.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// The bits from there on, from the top.
    ahead: u64,
    /// How many of `ahead` are counted as loaded: from 12 to 63.
    held: u32,
    /// The byte that follows those.
    next: usize,
}

impl Cursor {
    pub fn at_byte(bytes: &[u8], byte: usize) -> Cursor {
        let ahead = bytes[byte..].first_chunk().map_or(0, |&word| u64::from_be_bytes(word));
        Cursor { ahead, held: 56, next: byte + 7 }
    }

    pub fn bit(&self) -> usize {
        8 * self.next - self.held as usize
    }

    /// Writes the AC coefficients into `block`, which must be zero, and gives the DC difference.
    #[inline(always)]
    pub fn read(&mut self, bytes: &[u8], coder: &Coder, block: &mut Block) -> Result<i16> {
        let mut bits = Bits::new(bytes, *self)?;
        let difference = bits.dc(coder.dc)?;
        bits.pairs(coder.ac, 0, |place, value| {
            block[usize::from(PLACES[usize::from(place)])] = value
        })?;
        *self = bits.cursor(*self);
        Ok(difference)
    }

    /// Gives the DC difference alone.
    #[inline(always)]
    pub fn skip(&mut self, bytes: &[u8], coder: &Coder) -> Result<i16> {
        let mut bits = Bits::new(bytes, *self)?;
        let difference = bits.dc(coder.dc)?;
        bits.skip(coder)?;
        *self = bits.cursor(*self);
        Ok(difference)
    }
}

/// The bits of one block.
struct Bits<'a> {
    bytes: &'a [u8; PADDING],
    ahead: u64,
    held: u32,
    /// A block has at most 64 symbols of 31 bits, so a byte counts its bytes.
    next: u8,
}

impl<'a> Bits<'a> {
    #[inline(always)]
    fn new(bytes: &'a [u8], cursor: Cursor) -> Result<Self> {
        let bytes = bytes.get(cursor.next..).and_then(<[u8]>::first_chunk).ok_or(Unsupported)?;
        Ok(Bits { bytes, ahead: cursor.ahead, held: cursor.held, next: 0 })
    }

    #[inline(always)]
    fn cursor(&self, start: Cursor) -> Cursor {
        Cursor { ahead: self.ahead, held: self.held, next: start.next + usize::from(self.next) }
    }

    #[inline(always)]
    fn index(&self, width: u32) -> usize {
        (self.ahead >> (64 - width)) as usize
    }

    /// Makes at least 56 bits valid. The load's address is known since the last refill, so it does
    /// not wait for the steps in between.
    #[inline(always)]
    fn refill(&mut self) {
        let word = self.bytes[self.next.into()..].first_chunk().expect("it is padded");
        self.ahead |= u64::from_be_bytes(*word).wrapping_shr(self.held);
        self.next = self.next.wrapping_add(((self.held ^ 56) / 8) as u8);
        self.held |= 56;
    }

    #[inline(always)]
    fn consume(&mut self, bits: u8) {
        self.ahead = self.ahead.wrapping_shl(bits.into());
        self.held -= u32::from(bits);
    }

    #[inline(always)]
    fn value(&self, shift: u8, constant: i16) -> i16 {
        (self.ahead.wrapping_shr(shift.into()) as i16).wrapping_add(constant)
    }

    /// Leaves enough valid bits for one more step.
    #[inline(always)]
    fn dc(&mut self, table: &DcTable) -> Result<i16> {
        let step = &table.steps[self.index(DC_BITS)];
        self.refill();
        if step.bits == 0 {
            return self.plain(&table.plain).map(|(_, value)| value);
        }
        let value = self.value(step.shift, step.constant);
        self.consume(step.bits);
        Ok(value)
    }

    /// One symbol's advance and value. Leaves enough valid bits for one more step.
    #[inline(always)]
    fn plain(&mut self, code: &crate::huffman::Canonical) -> Result<(u8, i16)> {
        cold();
        self.refill();
        let (word, value) = code.read(self.ahead)?;
        self.consume((word.length + word.size()) as u8);
        self.refill();
        Ok((word.advance(), value))
    }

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
            let (advance, value) = self.plain(&table.plain)?;
            place = place - END + advance;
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

#[cold]
fn cold() {}
