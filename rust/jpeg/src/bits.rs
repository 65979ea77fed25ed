//! Reads the bits of one block from unstuffed bytes.

use crate::huffman::{Canonical, Word};
use crate::tables::{DC_BITS, DcTable};
use crate::{Result, Unsupported};

/// More than the longest block, so that one check of the bounds serves a whole block.
pub const PADDING: usize = 264;

/// A place in the unstuffed bytes.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// The bits from there on, from the top.
    ahead: u64,
    /// How many of `ahead` are counted as loaded: at most 63, and before a DC symbol at least 12.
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

    /// Has `read` take the bits of one block, and moves past them.
    #[inline(always)]
    pub fn block<T>(
        &mut self,
        bytes: &[u8],
        read: impl FnOnce(&mut Bits) -> Result<T>,
    ) -> Result<T> {
        let bytes = bytes.get(self.next..).and_then(<[u8]>::first_chunk).ok_or(Unsupported)?;
        let mut bits = Bits { bytes, ahead: self.ahead, held: self.held, next: 0 };
        let result = read(&mut bits)?;
        *self =
            Cursor { ahead: bits.ahead, held: bits.held, next: self.next + usize::from(bits.next) };
        Ok(result)
    }
}

pub struct Bits<'a> {
    bytes: &'a [u8; PADDING],
    ahead: u64,
    held: u32,
    /// A block has at most 64 symbols of 31 bits, so a byte counts its bytes.
    next: u8,
}

impl Bits<'_> {
    #[inline(always)]
    pub fn index(&self, width: u32) -> usize {
        (self.ahead >> (64 - width)) as usize
    }

    /// Makes at least 56 bits valid. The load's address is known since the last refill, so it does
    /// not wait for the steps in between.
    #[inline(always)]
    pub fn refill(&mut self) {
        let word = self.bytes[self.next.into()..].first_chunk().expect("it is padded");
        self.ahead |= u64::from_be_bytes(*word).wrapping_shr(self.held);
        self.next = self.next.wrapping_add(((self.held ^ 56) / 8) as u8);
        self.held |= 56;
    }

    #[inline(always)]
    pub fn consume(&mut self, bits: u8) {
        self.ahead = self.ahead.wrapping_shl(bits.into());
        self.held -= u32::from(bits);
    }

    /// The next `count` bits, which must be valid, as a number.
    #[inline(always)]
    pub fn take(&mut self, count: u8) -> u64 {
        let number = (self.ahead >> 1).wrapping_shr(63 - u32::from(count));
        self.consume(count);
        number
    }

    #[inline(always)]
    pub fn value(&self, shift: u8, constant: i16) -> i16 {
        (self.ahead.wrapping_shr(shift.into()) as i16).wrapping_add(constant)
    }

    /// Leaves enough valid bits for one more step.
    #[inline(always)]
    pub fn dc(&mut self, table: &DcTable) -> Result<i16> {
        let step = &table.steps[self.index(DC_BITS)];
        self.refill();
        if step.bits == 0 {
            return self.plain(&table.plain).map(|(_, value)| value);
        }
        let value = self.value(step.shift, step.constant);
        self.consume(step.bits);
        Ok(value)
    }

    /// One symbol that no table has, and its value. Leaves at least 56 valid bits.
    #[inline(always)]
    pub fn plain(&mut self, code: &Canonical) -> Result<(Word, i16)> {
        cold();
        self.refill();
        let (word, value) = code.read(self.ahead)?;
        self.consume((word.length + word.size()) as u8);
        self.refill();
        Ok((word, value))
    }
}

#[cold]
pub fn cold() {}
