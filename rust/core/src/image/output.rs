//! Normalizes each resized row and lays it out in the slot.

use bytemuck::cast_slice_mut;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::kernels::{Kernels, Moments};
use super::{CACHE_LINE, Rect, Size};
use crate::array::DType;
use crate::runtime::cpu::prefetch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Order {
    #[serde(rename = "HWC")]
    Interleaved,
    #[serde(rename = "CHW")]
    Planar,
}

pub struct Output {
    pub dtype: DType,
    pub order: Order,
    /// Each channel's mean and standard deviation.
    pub moments: Vec<(f32, f32)>,
}

/// Levels are converted this many at a time, on the stack. They make whole pixels of 3 or 4.
const RUN: usize = 3 * 128;

/// A batch of slots this large outgrows the cache before anything reads it.
const MIN_STREAMED: usize = 128 << 10;

impl Output {
    /// Gives what writes the rows of `target` into `slot`, an image of `size`. They must come in
    /// order, each with its number.
    #[inline(always)]
    pub fn writer(
        &self,
        kernels: impl Kernels,
        target: Rect,
        size: Size,
        mut slot: &mut [u8],
    ) -> impl FnMut(usize, &[&mut [u8]]) {
        let is_planar = self.is_planar();
        let row_length = if is_planar { size.width } else { 3 * size.width };
        // A cache line that is streamed in parts costs more than it saves.
        let streams = (self.dtype, target) == (DType::Float32, size.rect())
            && slot.len() >= MIN_STREAMED
            && (is_planar || self.moments.len() == 3)
            && (slot.as_ptr().addr() | (4 * row_length)).is_multiple_of(CACHE_LINE);
        let streamed =
            if streams { cast_slice_mut(std::mem::take(&mut slot)) } else { &mut [][..] };
        let mut parts: Vec<_> = streamed
            .chunks_exact_mut(size.height * row_length)
            .map(|part| part.chunks_exact_mut(row_length))
            .collect();
        let mut pixels = vec![0; if streams && !is_planar { row_length } else { 0 }];
        let mut stream = kernels.streamer();
        #[inline(always)]
        move |y, planes| {
            if !streams {
                return self.write(kernels, planes, (target.top + y, target.left), size, slot);
            }
            let rows = parts.iter_mut().map(|rows| rows.next().expect("the target has this row"));
            for ((row, &moments), levels) in rows.zip(&self.moments).zip(planes.iter().cycle()) {
                if is_planar {
                    stream(levels, [moments; 3], row);
                } else {
                    interleave(planes, 0, &mut pixels);
                    stream(&pixels, self.in_turn(), row);
                }
            }
        }
    }

    /// The same channels as uint8 planes, which is what a canvas holds.
    pub fn as_planes(&self) -> Output {
        Output { dtype: DType::Uint8, order: Order::Planar, moments: self.moments.clone() }
    }

    /// Writes row `y` of an image of `size` from samples of 16 bits.
    pub fn write_deep(&self, row: &[[u16; 4]], y: usize, size: Size, slot: &mut [u8]) {
        let ((channel_step, pixel_step), element) = (self.steps(size), self.dtype.size());
        for (channel, &(mean, std)) in self.moments.iter().enumerate() {
            let first = (channel * channel_step + y * size.width * pixel_step) * element;
            for (out, pixel) in slot[first..].chunks_mut(pixel_step * element).zip(row) {
                let sample = f32::from(pixel[channel]);
                self.store(
                    if self.dtype.is_float() { (sample / 65535.0 - mean) / std } else { sample },
                    out,
                );
            }
        }
    }

    /// The elements from one channel to the next, and from one pixel to the next.
    pub fn steps(&self, size: Size) -> (usize, usize) {
        if self.is_planar() { (size.area(), 1) } else { (1, self.moments.len()) }
    }

    /// Writes one element to the start of `out`.
    #[inline]
    pub fn store(&self, value: f32, out: &mut [u8]) {
        match self.dtype {
            DType::Uint8 => out[0] = value as u8,
            DType::Uint16 => out[..2].copy_from_slice(&(value as u16).to_le_bytes()),
            DType::Float16 => out[..2].copy_from_slice(&f16::from_f32(value).to_le_bytes()),
            DType::Bfloat16 => out[..2].copy_from_slice(&bf16::from_f32(value).to_le_bytes()),
            _ => out[..4].copy_from_slice(&value.to_le_bytes()),
        }
    }

    fn is_planar(&self) -> bool {
        self.order == Order::Planar || self.moments.len() == 1
    }

    fn in_turn(&self) -> Moments {
        self.moments[..].try_into().expect("interleaved output has three channels")
    }

    /// Writes a row's `planes` at (`top`, `left`) of `slot`, an image of `size`. One plane serves
    /// for all channels.
    #[inline(always)]
    pub fn write(
        &self,
        kernels: impl Kernels,
        planes: &[&mut [u8]],
        (top, left): (usize, usize),
        size: Size,
        slot: &mut [u8],
    ) {
        let (at, width, element) = (top * size.width + left, planes[0].len(), self.dtype.size());
        if self.is_planar() {
            for (channel, (&moments, levels)) in
                self.moments.iter().zip(planes.iter().cycle()).enumerate()
            {
                let out = &mut slot[(channel * size.area() + at) * element..];
                // The slot is far from the cache, and a row is too short for the CPU to notice.
                prefetch(
                    out.get(size.width * element..2 * size.width * element).unwrap_or_default(),
                );
                self.convert(
                    levels,
                    &mut out[..width * element],
                    #[inline(always)]
                    |levels, floats| kernels.normalize(levels, moments, floats),
                );
            }
            return;
        }
        if let (Ok(moments), [red, green, blue, alpha]) =
            (<[_; 4]>::try_from(&self.moments[..]), planes)
        {
            let pixels = Vec::from_iter((0..width).map(|x| [red[x], green[x], blue[x], alpha[x]]));
            let out = &mut slot[4 * at * element..][..4 * width * element];
            return self.convert(pixels.as_flattened(), out, |levels, floats| {
                for ((out, &level), (mean, std)) in
                    floats.iter_mut().zip(levels).zip(moments.iter().cycle())
                {
                    *out = (f32::from(level) / 255.0 - mean) / std;
                }
            });
        }
        let out = &mut slot[3 * at * element..][..3 * width * element];
        if self.dtype == DType::Uint8 {
            return interleave(planes, 0, out);
        }
        let mut pixels = [0; RUN];
        for (start, out) in (0..).step_by(RUN / 3).zip(out.chunks_mut(RUN * element)) {
            let pixels = &mut pixels[..out.len() / element];
            interleave(planes, start, pixels);
            self.convert(
                pixels,
                out,
                #[inline(always)]
                |levels, floats| kernels.normalize_in_turn(levels, self.in_turn(), floats),
            );
        }
    }

    #[inline(always)]
    fn convert(&self, levels: &[u8], out: &mut [u8], normalize: impl Fn(&[u8], &mut [f32])) {
        match self.dtype {
            DType::Uint8 => out.copy_from_slice(levels),
            DType::Uint16 => out
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(levels)
                .for_each(|(out, &level)| *out = [level; 2]),
            DType::Float32 => normalize(levels, cast_slice_mut(out)),
            dtype => {
                let mut floats = [0.0; RUN];
                for (levels, out) in levels.chunks(RUN).zip(out.chunks_mut(2 * RUN)) {
                    let floats = &mut floats[..levels.len()];
                    normalize(levels, floats);
                    match dtype {
                        DType::Float16 => {
                            cast_slice_mut::<_, f16>(out).convert_from_f32_slice(floats)
                        }
                        _ => cast_slice_mut::<_, bf16>(out).convert_from_f32_slice(floats),
                    }
                }
            }
        }
    }
}

/// Fills `out` with the pixels from `start` on. One plane serves for all channels.
#[inline(always)]
fn interleave(planes: &[&mut [u8]], start: usize, out: &mut [u8]) {
    let plane = |channel: usize| &planes[channel.min(planes.len() - 1)][start..];
    for (out, ((&r, &g), &b)) in
        out.as_chunks_mut().0.iter_mut().zip(plane(0).iter().zip(plane(1)).zip(plane(2)))
    {
        *out = [r, g, b];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::kernels::{Best, Plain};

    #[test]
    fn streamed_rows_equal_written_ones() {
        let Some(best) = Best::detect() else { return };
        let size = Size { height: 200, width: 176 };
        let cases = [(3, 3), (1, 3), (1, 1)].into_iter();
        for ((held, channels), order) in
            cases.flat_map(|case| [(case, Order::Planar), (case, Order::Interleaved)])
        {
            let moments = [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)][..channels].to_vec();
            let output = Output { dtype: DType::Float32, order, moments };
            let length = channels * size.area();
            // One of these starts begins a cache line.
            for start in 0..CACHE_LINE / 4 {
                let (mut got, mut want) = (vec![0f32; start + length], vec![0f32; length]);
                let mut write =
                    output.writer(best, size.rect(), size, cast_slice_mut(&mut got[start..]));
                for y in 0..size.height {
                    let mut levels: Vec<_> =
                        (0..held * size.width).map(|x| (x + 7 * y) as u8).collect();
                    let planes: Vec<_> = levels.chunks_mut(size.width).collect();
                    write(y, &planes);
                    output.write(Plain, &planes, (y, 0), size, cast_slice_mut(&mut want));
                }
                drop(write);
                assert!(got[start..] == want, "{held} planes, {channels} channels, from {start}");
            }
        }
    }
}
