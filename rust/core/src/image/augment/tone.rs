//! Changes that map each level of a plane to another.

use super::{Canvas, truncated};
use crate::runtime::cpu::vectorized;

pub fn solarize(canvas: &mut Canvas, threshold: f32) {
    if let Ok(least) = u8::try_from(threshold.ceil() as u32) {
        each_level(&mut canvas.levels, move |level| if level >= least { !level } else { level });
    }
}

/// Adds at most 128 to the darker half of the levels.
pub fn lift_shadows(canvas: &mut Canvas, by: u8) {
    each_level(&mut canvas.levels, move |level| if level < 128 { level + by } else { level });
}

pub fn posterize(canvas: &mut Canvas, bits: u32) {
    each_level(&mut canvas.levels, move |level| level & (0xff00u32 >> bits) as u8);
}

pub fn autocontrast(canvas: &mut Canvas) {
    for plane in canvas.planes_mut() {
        let (least, most) = plane.iter().fold((255, 0), |(a, b), &x| (x.min(a), x.max(b)));
        let step = f32::from(most - least) * (1.0 / 255.0);
        if most > least {
            each_level(plane, move |level| truncated(f32::from(level - least) / step));
        }
    }
}

pub fn equalize(canvas: &mut Canvas) {
    for plane in canvas.planes_mut() {
        // Neighbours are often equal, and each would wait for the other's count.
        let (mut partial, (fours, rest)) = ([[0u32; 256]; 4], plane.as_chunks::<4>());
        for four in fours {
            partial.iter_mut().zip(four).for_each(|(counts, &x)| counts[usize::from(x)] += 1);
        }
        rest.iter().for_each(|&x| partial[0][usize::from(x)] += 1);
        let counts: [usize; 256] =
            std::array::from_fn(|x| partial.iter().map(|counts| counts[x] as usize).sum());
        let brightest = counts.iter().rfind(|&&count| count > 0).unwrap_or(&0);
        let step = (plane.len() - brightest) / 255;
        if step > 0 {
            let mut below = step / 2;
            let table = counts.map(|count| {
                below += count;
                ((below - count) / step).min(255) as u8
            });
            plane.iter_mut().for_each(|level| *level = table[usize::from(*level)]);
        }
    }
}

#[inline(always)]
fn each_level(levels: &mut [u8], change: impl Fn(u8) -> u8) {
    vectorized(
        #[inline(always)]
        move || {
            for level in levels {
                *level = change(*level);
            }
        },
    );
}
