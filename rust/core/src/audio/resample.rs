//! Changes the rate in blocks that are counted from the clip's start, so a part equals the whole's.

use std::cell::RefCell;
use std::ops::Range;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

use super::{AudioError, Result};

/// At the lower rate. With fewer, the filter would begin to fall below 90% of that rate's band.
const MIN_BLOCK_FRAMES: usize = 512;
const MAX_RATIO: u32 = 512;
/// Each thread keeps those that it has used last.
const KEPT: usize = 4;

pub struct Resampler {
    rates: (u32, u32),
    fft: Fft<f32>,
    block: Vec<f32>,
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

impl Resampler {
    fn new(from: u32, to: u32) -> Result<Resampler> {
        let refused =
            || AudioError::Refused(format!("its rate of {from} Hz is too far from {to} Hz"));
        if from.max(to) / from.min(to) > MAX_RATIO {
            return Err(refused());
        }
        let gcd = num_integer::gcd(from, to) as usize;
        // An even count makes the filter's delay, of half a block, a whole number of frames.
        let periods =
            MIN_BLOCK_FRAMES.div_ceil(from.min(to) as usize / gcd).next_power_of_two().max(2);
        let (frames, window) = (periods * from as usize / gcd, WindowFunction::BlackmanHarris2);
        let fft =
            Fft::new_custom(from as usize, to as usize, frames, 1, 1, window, FixedSync::Both);
        let fft = fft.map_err(|_| refused())?;
        Ok(Resampler { rates: (from, to), block: vec![0.0; fft.fft_size_out()], fft })
    }

    /// The first block that must be run for an output frame, and that frame's place in what follows.
    fn start_for(&self, frame: u64) -> (i64, usize) {
        let size = self.block.len() as u64;
        let delayed = frame + size / 2;
        ((delayed / size) as i64 - 1, (delayed % size + size) as usize)
    }

    pub fn input_for(&self, frames: Range<u64>) -> Range<i64> {
        let (first, last) = (self.start_for(frames.start).0, self.start_for(frames.end - 1).0);
        let size = self.fft.fft_size_in() as i64;
        first * size..(last + 2) * size
    }

    /// `input` is what [`Resampler::input_for`] asks for the frames from `start` on.
    pub fn run(&mut self, input: &[f32], start: u64, mut out: &mut [f32]) {
        let (mut skipped, size) = (self.start_for(start).1, self.block.len());
        for own in input.chunks_exact(self.fft.fft_size_in()) {
            let from = InterleavedSlice::new(own, 1, own.len()).expect("it has one channel");
            let mut to = InterleavedSlice::new_mut(&mut self.block, 1, size).expect("likewise");
            self.fft.process_into_buffer(&from, &mut to, None).expect("it is one block");
            let part = &self.block[skipped.min(size)..];
            let count = part.len().min(out.len());
            out.split_off_mut(..count).expect("it fits").copy_from_slice(&part[..count]);
            skipped = skipped.saturating_sub(size);
        }
    }
}
