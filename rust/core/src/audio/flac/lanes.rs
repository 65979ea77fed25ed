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
        let own = |lane: usize| row[lane] << wasted[lane];
        (a[at], b[at], c[at], d[at]) = (own(0), own(1), own(2), own(3));
        (e[at], f[at], g[at], h[at]) = (own(4), own(5), own(6), own(7));
    }
}

fn restore<const ORDER: usize, const IS_WIDE: bool>(
    predictors: &[Predictor; LANES],
    rows: &mut [Row],
) {
    // The oldest sample comes first, so that only one product waits for the latest.
    let weights: [Row; ORDER] =
        std::array::from_fn(|at| predictors.map(|own| own.weights[ORDER - 1 - at]));
    let shifts = predictors.map(|own| own.shift % 32);
    for at in MAX_ORDER..rows.len() {
        // From here on, every lane is predicted.
        #[cfg(target_arch = "x86_64")]
        if at == MAX_ORDER + ORDER
            && super::avx2::restore::<ORDER, IS_WIDE>(&weights, shifts, &mut rows[MAX_ORDER..])
        {
            return;
        }
        // The first samples are stored as they are.
        for lane in (0..LANES).filter(|&lane| at - MAX_ORDER >= predictors[lane].order) {
            let pairs = weights.iter().zip(&rows[at - ORDER..at]);
            let sum: i64 = pairs.map(|(a, b)| i64::from(a[lane]) * i64::from(b[lane])).sum();
            rows[at][lane] = rows[at][lane].wrapping_add((sum >> shifts[lane]) as i32);
        }
    }
}
