//! Reads bits, the highest of each byte first. Past the end they are zeros.

/// So many of [`Bits::peek`]'s are always valid.
const PEEKED: u32 = 57;

pub struct Bits<'a> {
    bytes: &'a [u8],
    place: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Bits<'a> {
        Bits { bytes, place: 8 * at }
    }

    pub fn bytes_read(&self) -> usize {
        self.place.div_ceil(8)
    }

    #[inline(always)]
    fn peek(&self) -> u64 {
        #[cold]
        fn padded(rest: &[u8]) -> [u8; 8] {
            std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
        }
        let at = self.place / 8;
        let word = match self.bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
            Some(&word) => word,
            None => padded(self.bytes.get(at..).unwrap_or_default()),
        };
        u64::from_be_bytes(word) << (self.place % 8)
    }

    /// Up to 32 bits.
    #[inline(always)]
    pub fn unsigned(&mut self, count: u32) -> u32 {
        let number = self.peek() >> 1 >> (63 - count);
        self.place += count as usize;
        number as u32
    }

    #[inline(always)]
    pub fn signed(&mut self, count: u32) -> i32 {
        let spare = 32 - count;
        (self.unsigned(count).wrapping_shl(spare) as i32).wrapping_shr(spare)
    }

    /// The zeros before the next one.
    #[inline(always)]
    pub fn unary(&mut self) -> Option<u32> {
        let start = self.place;
        while self.peek() == 0 {
            self.place += PEEKED as usize;
            self.bytes.get(self.place / 8)?;
        }
        self.place += self.peek().leading_zeros() as usize + 1;
        (self.place - start - 1).try_into().ok()
    }

    /// Rice codes with `low` plain bits each, to place `lane` of each of `rows`.
    #[inline(always)]
    pub fn rice<const L: usize>(
        &mut self,
        low: u32,
        rows: &mut [[i32; L]],
        lane: usize,
    ) -> Option<()> {
        // A code usually takes a few bits more than those.
        match low {
            0..=5 => self.rice_by::<6, L>(low, rows, lane % L),
            6..=10 => self.rice_by::<4, L>(low, rows, lane % L),
            _ => self.rice_by::<2, L>(low, rows, lane % L),
        }
    }

    /// Takes `N` codes from one peek, and only then looks whether that had them all.
    #[inline(always)]
    fn rice_by<const N: usize, const L: usize>(
        &mut self,
        low: u32,
        rows: &mut [[i32; L]],
        lane: usize,
    ) -> Option<()> {
        let (groups, rest) = rows.as_chunks_mut::<N>();
        for group in groups {
            let (mut word, mut used) = (self.peek(), 0);
            for row in group.iter_mut() {
                let zeros = word.leading_zeros();
                let length = zeros + low + 1;
                // The one that ends the zeros counts as one of them.
                let bits = word.wrapping_shr(length.wrapping_neg()) as u32;
                row[lane] = unfolded(bits.wrapping_add(zeros.wrapping_sub(1).wrapping_shl(low)));
                (word, used) = (word.wrapping_shl(length), used + length);
            }
            match used <= PEEKED {
                true => self.place += used as usize,
                false => self.rice_singly(low, group, lane)?,
            }
        }
        self.rice_singly(low, rest, lane)
    }

    #[inline(always)]
    fn rice_singly<const L: usize>(
        &mut self,
        low: u32,
        rows: &mut [[i32; L]],
        lane: usize,
    ) -> Option<()> {
        for row in rows {
            row[lane] = unfolded(self.unary()?.wrapping_shl(low) | self.unsigned(low));
        }
        Some(())
    }
}

#[inline(always)]
fn unfolded(code: u32) -> i32 {
    (code >> 1) as i32 ^ -((code & 1) as i32)
}
