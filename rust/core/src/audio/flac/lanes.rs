//! Subframes side by side, so that one vector instruction advances all their predictions.

use std::ops::Range;

use crate::runtime::cpu::vectorized;

/// As many as a frame can have channels.
pub const LANES: usize = 8;
const MAX_ORDER: usize = 32;

type Row = [i32; LANES];

#[derive(Clone, Copy, Default)]
pub struct Predictor {
    /// From the latest sample backwards.
    pub weights: [i32; MAX_ORDER],
    pub order: usize,
    pub shift: u32,
    /// The bits of a sample, and the zeros that follow them.
    pub depth: u32,
    pub wasted: u32,
    pub length: usize,
}

impl Predictor {
    fn needs_64_bits(&self) -> bool {
        let weight: u64 = self.weights.iter().map(|own| u64::from(own.unsigned_abs())).sum();
        weight << (self.depth - 1) > i32::MAX as u64
    }
}

#[derive(Default)]
pub struct Lanes {
    /// Residuals, which become samples. The first `MAX_ORDER` stand before every subframe's start.
    rows: Vec<Row>,
    predictors: [Predictor; LANES],
    apart: [Vec<i32>; LANES],
}

impl Lanes {
    #[inline(always)]
    pub fn begin(&mut self, lane: usize, length: usize) -> (&mut [Row], &mut Predictor) {
        self.rows.resize(self.rows.len().max(MAX_ORDER + length), Row::default());
        (&mut self.rows[MAX_ORDER..][..length], &mut self.predictors[lane])
    }

    /// Makes samples of the first `count` lanes.
    pub fn restore(&mut self, count: usize) {
        let used = &self.predictors[..count];
        let order = used.iter().map(|own| own.order).max().unwrap_or(0);
        let length = used.iter().map(|own| own.length).max().unwrap_or(0);
        let (all, rows) = (&self.predictors, &mut self.rows[..MAX_ORDER + length]);
        match (order, used.iter().any(Predictor::needs_64_bits)) {
            (..=8, false) => restore::<8, false>(all, rows),
            (..=12, false) => restore::<12, false>(all, rows),
            (..=8, true) => restore::<8, true>(all, rows),
            (..=12, true) => restore::<12, true>(all, rows),
            _ => restore::<MAX_ORDER, true>(all, rows),
        }
        let wasted = all.map(|own| own.wasted % 32);
        self.apart.iter_mut().for_each(|own| own.resize(length, 0));
        let (rows, apart) = (&rows[MAX_ORDER..], &mut self.apart);
        vectorized(
            #[inline(always)]
            || {
                let [a, b, c, d, e, f, g, h] = apart.each_mut().map(|own| &mut own[..rows.len()]);
                transpose(rows, wasted, (a, b, c, d), (e, f, g, h))
            },
        )
    }

    /// Each is as long as the longest.
    pub fn rows(&mut self, lanes: Range<usize>) -> &mut [Vec<i32>] {
        &mut self.apart[lanes]
    }
}

type Four<'a> = (&'a mut [i32], &'a mut [i32], &'a mut [i32], &'a mut [i32]);

#[inline(always)]
fn transpose(rows: &[Row], wasted: [u32; LANES], (a, b, c, d): Four, (e, f, g, h): Four) {
    for (at, row) in rows.iter().enumerate() {
        [a[at], b[at], c[at], d[at], e[at], f[at], g[at], h[at]] =
            std::array::from_fn(|lane| row[lane] << wasted[lane]);
    }
}

fn restore<const ORDER: usize, const IS_WIDE: bool>(
    predictors: &[Predictor; LANES],
    rows: &mut [Row],
) {
    // The oldest sample comes first, so that only one product waits for the latest.
    let weights: [Row; ORDER] =
        std::array::from_fn(|at| predictors.map(|own| own.weights[ORDER - 1 - at]));
    let (shifts, orders) =
        (predictors.map(|own| own.shift % 32), predictors.map(|own| own.order as i32));
    vectorized(
        #[inline(always)]
        || {
            for at in MAX_ORDER..rows.len() {
                let (before, rest) = rows.split_at_mut(at);
                let before: &[Row; ORDER] = before.last_chunk().expect("there is room before all");
                let (mut narrow, mut wide) = ([0i32; LANES], [0i64; LANES]);
                for (weights, samples) in weights.iter().zip(before) {
                    for lane in 0..LANES {
                        narrow[lane] =
                            narrow[lane].wrapping_add(weights[lane].wrapping_mul(samples[lane]));
                        wide[lane] += i64::from(weights[lane]) * i64::from(samples[lane]);
                    }
                }
                rest[0] = std::array::from_fn(|lane| {
                    let predicted = match IS_WIDE {
                        true => (wide[lane] as u64 >> shifts[lane]) as i32,
                        false => narrow[lane] >> shifts[lane],
                    };
                    // The first samples are stored as they are.
                    let is_predicted = -i32::from((at - MAX_ORDER) as i32 >= orders[lane]);
                    rest[0][lane].wrapping_add(predicted & is_predicted)
                });
            }
        },
    )
}
