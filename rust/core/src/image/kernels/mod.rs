//! The inner loops of resizing and output, chosen once for the CPU. All give the same bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;

use super::filter::Filter;

/// Rows and lines have this many spare bytes at their ends, so that vectors need no tail loop.
pub const SLACK: usize = 64;

/// Holding a value proves that the CPU can run its kernels.
pub trait Kernels: Copy {
    /// What `across` needs of a filter, laid out for it.
    type Across: Default;

    /// Runs `work` compiled for this CPU, so that the plain loops inlined in it vectorize.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;

    /// Sets `out[..width]` to the weighted sum of the rows that begin at `starts` in `rows`.
    /// There is an even number of them.
    fn down(self, rows: &[u8], starts: &[usize], weights: &[i16], width: usize, out: &mut [u8]);

    fn prepare(self, filter: &Filter, across: &mut Self::Across);

    /// Resizes `line`, which has room for the filter's source, its taps and the slack.
    fn across(self, filter: &Filter, across: &Self::Across, line: &[u8], out: &mut [u8]);

    /// Sets each of `out` to `(level / 255 - mean) / std`.
    #[inline(always)]
    fn normalize(self, levels: &[u8], (mean, std): (f32, f32), out: &mut [f32]) {
        for (out, &level) in out.iter_mut().zip(levels) {
            *out = (unit(level) - mean) / std;
        }
    }

    /// Like `normalize`, with the three `moments` taking turns from level to level.
    #[inline(always)]
    fn normalize_in_turn(self, levels: &[u8], moments: Moments, out: &mut [f32]) {
        // Three vectors bring the turns round.
        let means: [_; 24] = std::array::from_fn(|n| moments[n % 3].0);
        let stds: [_; 24] = std::array::from_fn(|n| moments[n % 3].1);
        let (levels, last_levels) = levels[..out.len()].as_chunks::<24>();
        let (out, last_out) = out.as_chunks_mut::<24>();
        for (out, levels) in out.iter_mut().zip(levels) {
            for n in 0..24 {
                out[n] = (unit(levels[n]) - means[n]) / stds[n];
            }
        }
        for (n, (out, &level)) in last_out.iter_mut().zip(last_levels).enumerate() {
            *out = (unit(level) - means[n]) / stds[n];
        }
    }

    /// Gives a `normalize_in_turn` for rows that will not be read soon, which may write past the
    /// cache. It must be dropped, not forgotten, and the rows stay borrowed until then.
    #[inline(always)]
    fn streamer<'a>(self) -> impl FnMut(&[u8], Moments, &'a mut [f32]) {
        #[inline(always)]
        move |levels, moments, out| self.normalize_in_turn(levels, moments, out)
    }
}

/// A mean and a standard deviation for each of red, green and blue.
pub type Moments = [(f32, f32); 3];

/// 1 / 255 in two parts, of which the first times a level is exact.
const UNIT: [f32; 2] = [257.0 / 65536.0, (1.0f64 / 255.0 - 257.0 / 65536.0) as f32];

/// `level / 255` to the last bit, without a division.
#[inline(always)]
fn unit(level: u8) -> f32 {
    f32::from(level) * UNIT[0] + f32::from(level) * UNIT[1]
}

pub use plain::Plain;

#[cfg(target_arch = "x86_64")]
pub use avx2::Avx2 as Best;
#[cfg(target_arch = "aarch64")]
pub use neon::Neon as Best;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use plain::Plain as Best;

/// The name of the kernels in use.
pub fn name() -> &'static str {
    if Best::detect().is_some() { Best::NAME } else { Plain::NAME }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::Interpolation::*;
    use crate::image::geometry::Axis;
    use crate::sampler::{Purpose, Rng};

    #[test]
    fn unit_equals_the_division() {
        for level in 0..=255 {
            assert_eq!(unit(level), f32::from(level) / 255.0);
        }
    }

    #[test]
    fn the_best_kernels_equal_the_plain_ones() {
        let Some(best) = Best::detect() else { return };
        equal_the_plain_ones(best);
        #[cfg(target_arch = "x86_64")]
        equal_the_plain_ones(best.without_avx512());
    }

    fn equal_the_plain_ones(best: Best) {
        for seed in 0..3000 {
            let mut rng = Rng::new(seed, Purpose::Sample);
            let (length, count) = (1 + rng.below(400) as usize, 1 + rng.below(90) as usize);
            let axis = Axis { start: 0, length, resized: count, first: 0, count, target: 0 };
            let (mut filter, mut across) = (Filter::default(), Default::default());
            filter.prepare(
                &axis,
                [Bilinear, Bicubic, Lanczos, Nearest][seed as usize % 4],
                1,
                None,
            );
            best.prepare(&filter, &mut across);
            // Extremes make the sharper filters overshoot.
            let level = |_| [0, 255, rng.bits() as u8][rng.below(3) as usize];
            let line: Vec<_> = (0..length + filter.taps + SLACK + count).map(level).collect();
            let (mut got, mut want) = (vec![0; count + SLACK], vec![0; count + SLACK]);

            best.across(&filter, &across, &line, &mut got);
            Plain.across(&filter, &(), &line, &mut want);
            assert_eq!(got[..count], want[..count], "across, seed {seed}");

            let starts: Vec<_> = (0..filter.taps).map(|tap| tap * 7 % length).collect();
            best.down(&line, &starts, filter.weights_of(count / 2), count, &mut got);
            Plain.down(&line, &starts, filter.weights_of(count / 2), count, &mut want);
            assert_eq!(got[..count], want[..count], "down, seed {seed}");

            let [mut got, mut streamed, mut want] = [(); 3].map(|()| vec![0.0; count + 8]);
            let part = seed as usize % 8..seed as usize % 8 + count;
            best.normalize(&line, (0.485, 0.229), &mut got[part.clone()]);
            Plain.normalize(&line, (0.485, 0.229), &mut want[part.clone()]);
            assert_eq!(got, want, "normalize, seed {seed}");

            let moments = [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)];
            best.normalize_in_turn(&line, moments, &mut got[part.clone()]);
            best.streamer()(&line, moments, &mut streamed[part.clone()]);
            for (n, want) in want[part].chunks_mut(1).enumerate() {
                Plain.normalize(&line[n..], moments[n % 3], want);
            }
            assert_eq!(got, want, "normalize_in_turn, seed {seed}");
            assert_eq!(streamed, want, "streamer, seed {seed}");
        }
    }
}
