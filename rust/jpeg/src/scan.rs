//! Moves through a sequential scan MCU by MCU, across restart intervals.

use crate::Result;
use crate::bits::Cursor;
use crate::blocks::{Coder, block_at};
use crate::kernels::Pair;
use crate::unstuff::Unstuffed;

/// The coefficient buffer has this many pairs of blocks for each row of blocks in an MCU.
pub const PAIRS_IN_RUN: usize = 4;

/// An MCU has `A` luma blocks across, `D` down, and `C` channels. The methods take these as
/// constants, so that the loops over its blocks unroll.
pub struct Scan<'a> {
    data: &'a Unstuffed,
    coders: [Coder<'a>; 3],
    /// MCUs in a restart interval.
    interval: usize,
    /// The interval that the cursor is in, and the next MCU.
    segment: usize,
    mcu: usize,
    cursor: Cursor,
    predictions: [i16; 3],
}

impl<'a> Scan<'a> {
    pub fn new(data: &'a Unstuffed, coders: [Coder<'a>; 3], interval: usize) -> Self {
        let cursor = data.start_of(0);
        Scan { data, coders, interval, segment: 0, mcu: 0, cursor, predictions: [0; 3] }
    }

    /// Fails if the blocks read so far ran past the end of their interval.
    pub fn check(&self) -> Result<()> {
        self.data.check(self.segment, self.cursor)
    }

    /// Jumps to the interval that holds `mcu`, unless the cursor is in it.
    #[inline(always)]
    fn enter(&mut self, mcu: usize) -> Result<()> {
        if mcu >= (self.segment + 1) * self.interval {
            self.check()?;
            self.segment = mcu / self.interval;
            self.mcu = self.segment * self.interval;
            self.cursor = self.data.start_of(self.segment);
            self.predictions = [0; 3];
        }
        Ok(())
    }

    /// Moves on to `mcu`, keeping only the DC sums.
    #[inline(always)]
    pub fn skip_to<const A: usize, const D: usize, const C: usize>(
        &mut self,
        mcu: usize,
    ) -> Result<()> {
        self.enter(mcu)?;
        let (mut cursor, bytes) = (self.cursor, self.data.bytes());
        for _ in self.mcu..mcu {
            each_channel::<C>(
                #[inline(always)]
                |channel| {
                    for _ in 0..if channel == 0 { A * D } else { 1 } {
                        let difference = cursor.skip(bytes, &self.coders[channel])?;
                        self.predictions[channel] =
                            self.predictions[channel].wrapping_add(difference);
                    }
                    Ok(())
                },
            )?;
        }
        (self.cursor, self.mcu) = (cursor, mcu);
        Ok(())
    }

    /// Reads `count` MCUs into `buffer`, which must be zero: a run of pairs for each luma row of
    /// blocks, then for each chroma. Without `AC`, only the DC coefficients are set.
    #[inline(always)]
    pub fn read<const A: usize, const D: usize, const C: usize, const AC: bool>(
        &mut self,
        count: usize,
        buffer: &mut [Pair],
    ) -> Result<()> {
        let bytes = self.data.bytes();
        for n in 0..count {
            self.enter(self.mcu)?;
            let mut cursor = self.cursor;
            each_channel::<C>(
                #[inline(always)]
                |channel| {
                    let (coder, prediction) =
                        (&self.coders[channel], &mut self.predictions[channel]);
                    for number in 0..if channel == 0 { A * D } else { 1 } {
                        let (run, column) = if channel == 0 {
                            (number / A, n * A + number % A)
                        } else {
                            (D + channel - 1, n)
                        };
                        let block = block_at(buffer, 2 * run * PAIRS_IN_RUN + column)?;
                        let difference = if AC {
                            cursor.read(bytes, coder, block)?
                        } else {
                            cursor.skip(bytes, coder)?
                        };
                        *prediction = prediction.wrapping_add(difference);
                        block[0] = *prediction;
                    }
                    Ok(())
                },
            )?;
            (self.cursor, self.mcu) = (cursor, self.mcu + 1);
        }
        Ok(())
    }
}

/// A loop written out, so that each channel has branches of its own for the CPU to predict.
#[inline(always)]
fn each_channel<const C: usize>(mut visit: impl FnMut(usize) -> Result<()>) -> Result<()> {
    visit(0)?;
    if C == 3 {
        visit(1)?;
        visit(2)?;
    }
    Ok(())
}
