//! Look-up tables that take one or more symbols, with their values, in a single step.
//!
//! A table knows all the bits of its index. So a value that reaches past them is still just the
//! step's bits as a number, plus a constant that cancels the known bits and applies the sign.

use std::sync::{Arc, OnceLock};

use crate::huffman::{Canonical, Code, END, Word, extend};
use crate::{Result, require};

pub const DC_BITS: u32 = 9;
pub const PAIR_BITS: u32 = 10;
pub const SKIP_BITS: u32 = 12;
/// Larger values take the plain way, so that two steps and the next index fit in 56 bits.
const MAX_SIZE: u32 = 10;

/// One DC symbol. `bits` is zero if the word is too long for the table.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub struct DcStep {
    pub bits: u8,
    /// 64 - `bits`.
    pub shift: u8,
    pub constant: i16,
}

/// One or two AC symbols. With one, it is both the first and the last.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct PairStep {
    /// Zero if the word is too long for the table.
    pub bits: u8,
    pub shift: u8,
    pub constant: i16,
    pub advance: u8,
    pub first_advance: u8,
    pub first_bits: u8,
    pub first_value: i8,
}

/// Steps over as many AC symbols as fit, without their values.
pub struct Skips {
    pub lengths: [u8; 1 << SKIP_BITS],
    pub advances: [u8; 1 << SKIP_BITS],
}

impl Skips {
    pub const NONE: Skips = Skips { lengths: [0; _], advances: [0; _] };
}

pub struct DcTable {
    pub steps: [DcStep; 1 << DC_BITS],
    pub plain: Canonical,
}

pub struct AcTable {
    pub pairs: [PairStep; 1 << PAIR_BITS],
    /// Each pair's `bits` again. The next index waits for these alone, and they stay in the cache.
    pub lengths: [u8; 1 << PAIR_BITS],
    pub plain: Canonical,
    words: Vec<Word>,
    skips: OnceLock<Box<Skips>>,
}

/// Calls `fill` with the indices that begin with each word that fits `width` bits along with its
/// sign, and with the constant for them.
#[inline(always)]
pub fn each_word(
    words: &[Word],
    width: u32,
    mut fill: impl FnMut(std::ops::Range<usize>, Word, i16),
) {
    for &word in words.iter().take_while(|word| word.length <= width) {
        let (size, signs) = (word.size(), word.size().min(1));
        let Some(spare) = width.checked_sub(word.length + signs).filter(|_| size <= MAX_SIZE)
        else {
            continue;
        };
        for sign in 0..1 << signs {
            let start = ((word.bits << signs | sign) << spare) as usize;
            let bias = if sign == 0 { 1 - (1 << size) } else { 0 };
            fill(start..start + (1 << spare), word, (bias - (word.bits << size) as i32) as i16);
        }
    }
}

impl DcTable {
    pub fn new(code: Code) -> Result<DcTable> {
        let (words, mut steps) = (code.words()?, [DcStep::default(); 1 << DC_BITS]);
        require(words.iter().all(|word| word.symbol < 16))?;
        each_word(&words, DC_BITS, |indices, word, constant| {
            let bits = (word.length + word.size()) as u8;
            steps[indices].fill(DcStep { bits, shift: 64 - bits, constant });
        });
        Ok(DcTable { steps, plain: Canonical::new(&words) })
    }
}

impl AcTable {
    fn new(code: Code) -> Result<AcTable> {
        const LONG: PairStep = PairStep {
            bits: 0,
            shift: 0,
            constant: 0,
            advance: END,
            first_advance: END,
            first_bits: 0,
            first_value: 0,
        };
        let (words, mut pairs) = (code.words()?, [LONG; 1 << PAIR_BITS]);
        each_word(&words, PAIR_BITS, |indices, word, constant| {
            let (bits, advance) = ((word.length + word.size()) as u8, word.advance());
            pairs[indices].fill(PairStep {
                bits,
                shift: 64 - bits,
                constant,
                advance,
                first_advance: advance,
                first_bits: bits,
                first_value: 0,
            });
        });
        let fits = |word: &&Word| {
            word.length + word.size() < PAIR_BITS && word.size() < 8 && word.advance() != END
        };
        for &first in words.iter().filter(fits) {
            let (first_bits, first_advance) = (first.length + first.size(), first.advance());
            let width = PAIR_BITS - first_bits;
            for raw in 0..1 << first.size() {
                let (known, first_value) =
                    (first.bits << first.size() | raw, extend(raw, first.size()) as i8);
                let own = &mut pairs[(known << width) as usize..][..1 << width];
                each_word(&words, width, |indices, word, constant| {
                    let own_bits = word.length + word.size();
                    let bits = (first_bits + own_bits) as u8;
                    own[indices].fill(PairStep {
                        bits,
                        shift: 64 - bits,
                        constant: constant.wrapping_sub((known << own_bits) as i16),
                        advance: first_advance + word.advance(),
                        first_advance,
                        first_bits: first_bits as u8,
                        first_value,
                    });
                });
            }
        }
        let lengths = std::array::from_fn(|index| pairs[index].bits);
        Ok(AcTable { pairs, lengths, plain: Canonical::new(&words), words, skips: OnceLock::new() })
    }

    /// Made when first needed, since a whole image has nothing to skip.
    pub fn skips(&self) -> &Skips {
        self.skips.get_or_init(|| {
            // A step has its bits in the low byte and its advance in the high one, so that joining
            // two is one addition.
            // The table for each width is made from those for fewer bits, and stands at 2^width.
            let mut all = vec![0; 2 << SKIP_BITS];
            // A step too long for the table ends the block without taking a bit.
            all[1 << SKIP_BITS..].fill(u16::from(END) << 8);
            for width in 1..=SKIP_BITS {
                let (narrower, table) = all.split_at_mut(1 << width);
                let words = self.words.iter().take_while(|word| word.length <= width);
                for word in words.filter(|word| word.size() <= MAX_SIZE) {
                    let (bits, spare) = (word.length + word.size(), width - word.length);
                    let step = bits as u16 | u16::from(word.advance()) << 8;
                    let own = &mut table[(word.bits << spare) as usize..][..1 << spare];
                    if bits >= width || word.advance() == END {
                        own.fill(step);
                        continue;
                    }
                    let rest = &narrower[1 << (width - bits)..][..1 << (width - bits)];
                    // Eight runs of sixteen would read as an end of block, so such steps stay short.
                    let joined = |rest: u16| if rest >> 8 & 127 < 64 { step + rest } else { step };
                    own.iter_mut().zip(rest).for_each(|(own, &rest)| *own = joined(rest));
                    for doubling in 0..word.size() {
                        own.copy_within(..rest.len() << doubling, rest.len() << doubling);
                    }
                }
            }
            let steps = &all[1 << SKIP_BITS..];
            let mut skips = Box::new(Skips::NONE);
            for ((bits, advance), step) in
                skips.lengths.iter_mut().zip(&mut skips.advances).zip(steps)
            {
                [*bits, *advance] = step.to_le_bytes();
            }
            skips
        })
    }
}

/// The latest tables, by their definitions: most encoders use the same four for every image.
#[derive(Default)]
pub struct Tables {
    dc: Vec<(Vec<u8>, Arc<DcTable>)>,
    ac: Vec<(Vec<u8>, Arc<AcTable>)>,
}

impl Tables {
    pub fn get(&mut self, dc: Code, ac: Code) -> Result<(Arc<DcTable>, Arc<AcTable>)> {
        Ok((recall(&mut self.dc, dc, DcTable::new)?, recall(&mut self.ac, ac, AcTable::new)?))
    }
}

fn recall<T>(
    known: &mut Vec<(Vec<u8>, Arc<T>)>,
    code: Code,
    make: fn(Code) -> Result<T>,
) -> Result<Arc<T>> {
    const MAX_KNOWN: usize = 8;
    let entry = match known.iter().position(|(definition, _)| definition == code.0) {
        Some(at) => known.remove(at),
        None => (code.0.to_vec(), Arc::new(make(code)?)),
    };
    known.truncate(MAX_KNOWN - 1);
    known.insert(0, entry);
    Ok(known[0].1.clone())
}
