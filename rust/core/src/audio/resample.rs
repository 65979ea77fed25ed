//! Changes the rate in blocks that are counted from the clip's start, so a part equals the whole's.
//!
//! It is overlap-save, with two blocks as the real and imaginary part of one transform.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::{AudioError, Result};

/// At the lower rate: the filter's length, and the least length of a block.
const FILTER_FRAMES: usize = 192;
const BLOCK_FRAMES: usize = 1280;
const MAX_RATIO: u32 = 512;
/// Each thread keeps those that it has used last.
const KEPT: usize = 4;

pub struct Resampler {
    rates: (u32, u32),
    input: Side,
    output: Side,
    /// For each frequency that both rates have.
    gains: Vec<f32>,
    scratch: Vec<Complex32>,
}

struct Side {
    fft: Arc<dyn Fft<f32>>,
    block: Vec<Complex32>,
    /// The frames from one block's start to the next's.
    hop: usize,
}

pub fn with_resampler(
    from: u32,
    to: u32,
    work: impl FnOnce(&mut Resampler) -> Result<()>,
) -> Result<()> {
    thread_local!(static RECENT: RefCell<Vec<Resampler>> = const { RefCell::new(Vec::new()) });
    RECENT.with_borrow_mut(|recent| {
        let known = recent.iter().position(|own| own.rates == (from, to));
        let own = known.map_or_else(|| Resampler::new(from, to), |at| Ok(recent.remove(at)))?;
        recent.truncate(KEPT - 1);
        recent.insert(0, own);
        work(&mut recent[0])
    })
}

/// It falls from 1 to 0 between 90% of the band and its end, nearly as the error function does.
fn gain(part_of_band: f64) -> f64 {
    let x = (part_of_band - 0.95) / 0.0177;
    (1.0 - (1.128 * x + 0.103 * x.powi(3)).tanh()) / 2.0
}

impl Resampler {
    fn new(from: u32, to: u32) -> Result<Resampler> {
        if from.max(to) / from.min(to) > MAX_RATIO {
            return Err(AudioError::Refused(format!(
                "its rate of {from} Hz is too far from {to} Hz"
            )));
        }
        // Blocks begin where frames of both rates coincide, which they do once in a period.
        let period = |rate: u32| (rate / num_integer::gcd(from, to)) as usize;
        let (lower, mut planner) = (period(from.min(to)), FftPlanner::new());
        let overlap = FILTER_FRAMES.div_ceil(lower);
        let periods = BLOCK_FRAMES.div_ceil(lower).max(2 * overlap).next_power_of_two();
        let side = |fft: Arc<dyn Fft<f32>>| {
            let hop = fft.len() / periods * (periods - overlap);
            Side { block: vec![Complex32::ZERO; fft.len()], hop, fft }
        };
        let input = side(planner.plan_fft_forward(periods * period(from)));
        let output = side(planner.plan_fft_inverse(periods * period(to)));
        let (band, scale) = (periods * lower / 2, input.block.len() as f64);
        let gains = (0..band).map(|at| (gain(at as f64 / band as f64) / scale) as f32).collect();
        let room = input.fft.get_inplace_scratch_len().max(output.fft.get_inplace_scratch_len());
        let scratch = vec![Complex32::ZERO; room];
        Ok(Resampler { rates: (from, to), input, output, gains, scratch })
    }

    /// The frames at the start of an output block that the filter has wrapped around into.
    fn margin(&self) -> usize {
        (self.output.block.len() - self.output.hop) / 2
    }

    /// The pair of blocks that gives an output frame, and that frame's place in what it gives.
    fn locate(&self, frame: u64) -> (i64, usize) {
        let (at, both) = (frame as i64 - self.margin() as i64, 2 * self.output.hop as i64);
        (at.div_euclid(both), at.rem_euclid(both) as usize)
    }

    pub fn input_for(&self, frames: Range<u64>) -> Range<i64> {
        let (first, last) = (self.locate(frames.start).0, self.locate(frames.end - 1).0);
        let (hop, length) = (self.input.hop as i64, self.input.block.len() as i64);
        2 * first * hop..(2 * last + 1) * hop + length
    }

    /// `frames` are what [`Resampler::input_for`] asks for the output from `start` on.
    pub fn run(&mut self, frames: &[f32], start: u64, mut out: &mut [f32]) {
        let (mut skipped, margin) = (self.locate(start).1, self.margin());
        let Resampler { input, output, gains, scratch, .. } = self;
        for pair in frames.windows(input.hop + input.block.len()).step_by(2 * input.hop) {
            for (own, (&re, &im)) in input.block.iter_mut().zip(pair.iter().zip(&pair[input.hop..]))
            {
                *own = Complex32 { re, im };
            }
            input.fft.process_with_scratch(&mut input.block, scratch);
            output.block.fill(Complex32::ZERO);
            let (to, from) = (&mut output.block, &input.block);
            to.iter_mut().zip(from).zip(&*gains).for_each(|((to, from), gain)| *to = from * gain);
            let negative = to.iter_mut().rev().zip(from.iter().rev());
            negative.zip(&gains[1..]).for_each(|((to, from), gain)| *to = from * gain);
            output.fft.process_with_scratch(&mut output.block, scratch);
            for is_second in [false, true] {
                let part = &output.block[margin..][skipped.min(output.hop)..output.hop];
                let room = out.split_off_mut(..part.len().min(out.len())).expect("it fits");
                for (out, own) in room.iter_mut().zip(part) {
                    *out = if is_second { own.im } else { own.re };
                }
                skipped = skipped.saturating_sub(output.hop);
            }
        }
    }
}
