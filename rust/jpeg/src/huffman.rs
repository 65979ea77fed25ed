//! A Huffman code as a file defines it, and the plain way to read one symbol.

use crate::{Result, require};

/// Sixteen counts, one for each code length, then the symbols.
#[derive(Clone, Copy)]
pub struct Code<'a>(pub &'a [u8]);

#[derive(Clone, Copy)]
pub struct Word {
    pub bits: u32,
    pub length: u32,
    pub symbol: u8,
}

impl Word {
    /// The bits of the value that follow the word.
    pub fn size(self) -> u32 {
        u32::from(self.symbol & 15)
    }

    /// How far an AC symbol moves along the block.
    pub fn advance(self) -> u8 {
        match (self.symbol >> 4, self.size()) {
            (15, _) | (_, 1..) => (self.symbol >> 4) + 1,
            _ => END,
        }
    }
}

/// The advance of an end of block: far enough to tell it from a run that overshoots.
pub const END: u8 = 128;

impl Code<'_> {
    /// From the shortest word to the longest. As in libjpeg, no word may be all ones.
    pub fn words(self) -> Result<Vec<Word>> {
        let (counts, mut symbols) = self.0.split_at(16);
        let (mut words, mut bits) = (Vec::with_capacity(symbols.len()), 0);
        for (length, &count) in (1..).zip(counts) {
            let own = symbols.split_off(..count.into()).unwrap_or_default();
            words.extend((bits..).zip(own).map(|(bits, &symbol)| Word { bits, length, symbol }));
            bits += u32::from(count);
            require(bits < 1 << length)?;
            bits <<= 1;
        }
        Ok(words)
    }
}

/// Finds a word by comparing with the last word of every length.
pub struct Canonical {
    /// For each length, the first 16 bits past its words.
    limits: [u16; 16],
    /// For each length, what takes a word to its place in `symbols`.
    offsets: [u8; 16],
    symbols: [u8; 256],
}

impl Canonical {
    pub fn new(words: &[Word]) -> Canonical {
        let mut code = Canonical { limits: [0; 16], offsets: [0; 16], symbols: [0; 256] };
        for (place, word) in words.iter().enumerate() {
            let length = word.length as usize;
            code.limits[length - 1..].fill(((word.bits + 1) << (16 - length)) as u16);
            code.offsets[length - 1] = (place as u8).wrapping_sub(word.bits as u8);
            code.symbols[place] = word.symbol;
        }
        code
    }

    /// The word at the top of `window`, and the value that follows it.
    #[inline(always)]
    pub fn read(&self, window: u64) -> Result<(Word, i16)> {
        let top = (window >> 48) as u16;
        let shorter =
            usize::from(self.limits.iter().map(|&limit| u16::from(limit <= top)).sum::<u16>());
        require(shorter < 16)?;
        let bits = u32::from(top) >> (15 - shorter);
        let symbol = self.symbols[usize::from(self.offsets[shorter].wrapping_add(bits as u8))];
        let word = Word { bits, length: shorter as u32 + 1, symbol };
        Ok((word, extend((window << word.length >> 1 >> (63 - word.size())) as u32, word.size())))
    }
}

/// The number that `size` raw bits stand for: those with a leading zero are negative.
#[inline(always)]
pub fn extend(raw: u32, size: u32) -> i16 {
    (if 2 * raw < 1 << size { raw + 1 } else { raw + (1 << size) } as i32 - (1 << size)) as i16
}
