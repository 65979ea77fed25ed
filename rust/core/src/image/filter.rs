//! The weights that resize one direction, computed as Pillow computes them.

use super::geometry::Axis;

/// Weights are fixed-point numbers with this many fraction bits.
pub const PRECISION: u32 = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interpolation {
    Bilinear,
    Bicubic,
    Lanczos,
    Nearest,
}

#[derive(Default)]
pub struct Filter {
    /// The source pixels that are read, in the image's own coordinates.
    pub source: std::ops::Range<usize>,
    /// For each output pixel, its first source pixel, counted from `source.start`, and how many.
    pub spans: Vec<(usize, usize)>,
    /// The most pixels in a span, made even.
    pub taps: usize,
    /// `taps` for each output pixel, ending in zeros.
    pub weights: Vec<i16>,
    /// Whether the output is the source.
    pub is_identity: bool,
    exact: Vec<f64>,
}

/// An [`Axis`] in the pixels that are decoded. After shrinking, it begins `offset` into the first.
struct Line {
    start: usize,
    length: usize,
    offset: f64,
    scale: f64,
    first: usize,
    count: usize,
}

impl Line {
    fn new(axis: &Axis, shrink: usize) -> Line {
        let start = axis.start / shrink;
        Line {
            start,
            length: (axis.start + axis.length).div_ceil(shrink) - start,
            offset: (axis.start % shrink) as f64 / shrink as f64,
            scale: axis.scale() / shrink as f64,
            first: axis.first,
            count: axis.count,
        }
    }
}

impl Filter {
    /// For an image that has been made `shrink` times smaller than `axis` has it. `mirrored` is the
    /// image's side if it is stored the other way round, and then the outputs are in reverse too.
    pub fn prepare(
        &mut self,
        axis: &Axis,
        interpolation: Interpolation,
        shrink: usize,
        mirrored: Option<usize>,
    ) {
        // A shrunk image ends in a part of a pixel, with which its mirror image begins.
        let start = axis.start + mirrored.map_or(0, |side| side.next_multiple_of(shrink) - side);
        let axis = &Line::new(&Axis { start, ..*axis }, shrink);
        self.spans.clear();
        self.weights.clear();
        self.is_identity = axis.scale == 1.0 && axis.offset == 0.0;
        match interpolation {
            _ if self.is_identity => self.pick(axis),
            Interpolation::Nearest => self.pick(axis),
            Interpolation::Bilinear => self.convolve(axis, 1.0, |x| 1.0 - x),
            Interpolation::Bicubic => self.convolve(axis, 2.0, catmull_rom),
            Interpolation::Lanczos => self.convolve(axis, 3.0, |x| sinc(x) * sinc(x / 3.0)),
        }
        let low = self.spans[0].0;
        let high = self.spans.iter().map(|(start, count)| start + count).max().unwrap_or(low);
        self.spans.iter_mut().for_each(|(start, _)| *start -= low);
        self.source = axis.start + low..axis.start + high;
        if let Some(side) = mirrored {
            self.mirror(side.div_ceil(shrink));
        }
    }

    fn mirror(&mut self, side: usize) {
        self.source = side - self.source.end..side - self.source.start;
        self.spans.reverse();
        self.weights.reverse();
        for ((start, count), weights) in
            self.spans.iter_mut().zip(self.weights.chunks_exact_mut(self.taps))
        {
            *start = self.source.len() - *start - *count;
            weights.rotate_right(*count);
        }
    }

    pub fn weights_of(&self, output: usize) -> &[i16] {
        &self.weights[output * self.taps..][..self.taps]
    }

    fn pick(&mut self, axis: &Line) {
        // Pillow adds the step up pixel by pixel, and its rounding decides the ties.
        let scale = axis.scale;
        let jumped = if axis.first < 1 << 16 { 0 } else { axis.first };
        let start = axis.offset + (jumped as f64 + 0.5) * scale;
        let centres = std::iter::successors(Some(start), |centre| Some(centre + scale));
        let centres = centres.skip(axis.first - jumped).take(axis.count);
        self.spans.extend(centres.map(|centre| ((centre as usize).min(axis.length - 1), 1)));
        self.taps = 2;
        self.weights.extend([1 << PRECISION, 0].repeat(axis.count));
    }

    /// `kernel` is asked only for distances from 0 up to `support`.
    fn convolve(&mut self, axis: &Line, support: f64, kernel: impl Fn(f64) -> f64) {
        let scale = axis.scale;
        let (radius, narrowing) = (support * scale.max(1.0), 1.0 / scale.max(1.0));
        // Signed numbers, since x86-64 has no single instruction between floats and unsigned ones.
        let (float, whole) = (|n: usize| n as i64 as f64, |x: f64| (x as i64).max(0) as usize);
        let centre = |output: usize| axis.offset + (float(axis.first + output) + 0.5) * scale;
        self.spans.extend((0..axis.count).map(|output| {
            let low = whole(centre(output) - radius + 0.5);
            (low, whole(centre(output) + radius + 0.5).min(axis.length) - low)
        }));
        self.taps = self.spans.iter().map(|span| span.1).max().unwrap_or(1).next_multiple_of(2);
        self.weights.resize(axis.count * self.taps, 0);
        let outputs = self.spans.iter().zip(self.weights.chunks_exact_mut(self.taps));
        for (output, (&(start, count), weights)) in outputs.enumerate() {
            let offset = float(start) + 0.5 - centre(output);
            let distances =
                (0..count as i32).map(|tap| ((offset + f64::from(tap)) * narrowing).abs());
            self.exact.clear();
            self.exact.extend(distances.map(|x| if x < support { kernel(x) } else { 0.0 }));
            let unit = f64::from(1 << PRECISION) / self.exact.iter().sum::<f64>();
            // Rounding the running sum makes the weights add up to exactly one, however many.
            const POSITIVE: i32 = 1 << 16;
            let (mut sum, mut given) = (f64::from(POSITIVE) + 0.5, POSITIVE);
            for (weight, exact) in weights.iter_mut().zip(&self.exact) {
                sum += exact * unit;
                *weight = (sum as i32 - given) as i16;
                given = sum as i32;
            }
        }
    }
}

fn catmull_rom(x: f64) -> f64 {
    if x < 1.0 { (1.5 * x - 2.5) * x * x + 1.0 } else { ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0 }
}

fn sinc(x: f64) -> f64 {
    let angle = x * std::f64::consts::PI;
    if x == 0.0 { 1.0 } else { angle.sin() / angle }
}
