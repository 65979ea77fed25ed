//! Normalizes each resized row and lays it out in the slot.

use bytemuck::cast_slice_mut;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::kernels::Kernels;
use super::{CACHE_LINE, Rect, Size};
use crate::array::DType;
use crate::cpu::prefetch;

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

/// Pixels are converted this many at a time, on the stack.
const RUN: usize = 256;

/// A batch of slots this large outgrows the cache before anything reads it.
const LEAST_STREAMED: usize = 128 << 10;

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
        // A cache line that is streamed in parts costs more than it saves.
        let streams = (self.dtype, self.order, target)
            == (DType::Float32, Order::Planar, size.rect())
            && slot.len() >= LEAST_STREAMED
            && (slot.as_ptr().addr() | (4 * size.width)).is_multiple_of(CACHE_LINE);
        let streamed =
            if streams { cast_slice_mut(std::mem::take(&mut slot)) } else { &mut [][..] };
        let mut channels: Vec<_> = streamed
            .chunks_exact_mut(size.area())
            .map(|plane| plane.chunks_exact_mut(size.width))
            .collect();
        let mut stream = kernels.streamer();
        #[inline(always)]
        move |y, planes| {
            if !streams {
                return self.write(kernels, planes, (target.top + y, target.left), size, slot);
            }
            for ((rows, &moments), levels) in
                channels.iter_mut().zip(&self.moments).zip(planes.iter().cycle())
            {
                stream(levels, moments, rows.next().expect("the target has this row"));
            }
        }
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
        let plane = |channel: usize| &*planes[channel.min(planes.len() - 1)];
        let (at, width, element) = (top * size.width + left, planes[0].len(), self.dtype.size());
        if self.order == Order::Planar || self.moments.len() == 1 {
            for channel in 0..self.moments.len() {
                let out = &mut slot[(channel * size.area() + at) * element..];
                // The slot is far from the cache, and a row is too short for the CPU to notice.
                prefetch(
                    out.get(size.width * element..2 * size.width * element).unwrap_or_default(),
                );
                let out = &mut out[..width * element];
                self.convert(kernels, plane(channel), channel, out);
            }
            return;
        }
        let out = &mut slot[3 * at * element..][..3 * width * element];
        if self.dtype == DType::Uint8 {
            return interleave([plane(0), plane(1), plane(2)], out);
        }
        let mut runs = [[0u32; RUN]; 3];
        for (start, out) in (0..).step_by(RUN).zip(out.chunks_mut(3 * RUN * element)) {
            let length = RUN.min(width - start);
            for (channel, run) in runs.iter_mut().enumerate() {
                let run = &mut cast_slice_mut(run)[..length * element];
                self.convert(kernels, &plane(channel)[start..start + length], channel, run);
            }
            match element {
                2 => interleave::<u16>(
                    runs.each_ref().map(|run| bytemuck::cast_slice(run)),
                    cast_slice_mut(out),
                ),
                _ => interleave::<u32>(runs.each_ref().map(|run| &run[..]), cast_slice_mut(out)),
            }
        }
    }

    #[inline(always)]
    fn convert(&self, kernels: impl Kernels, levels: &[u8], channel: usize, out: &mut [u8]) {
        let moments = self.moments[channel];
        match self.dtype {
            DType::Uint8 => out.copy_from_slice(levels),
            DType::Float32 => kernels.normalize(levels, moments, cast_slice_mut(out)),
            dtype => {
                let mut floats = [0.0; RUN];
                for (levels, out) in levels.chunks(RUN).zip(out.chunks_mut(2 * RUN)) {
                    let floats = &mut floats[..levels.len()];
                    kernels.normalize(levels, moments, floats);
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

#[inline(always)]
fn interleave<T: Copy>([red, green, blue]: [&[T]; 3], out: &mut [T]) {
    for (out, ((&r, &g), &b)) in
        out.as_chunks_mut().0.iter_mut().zip(red.iter().zip(green).zip(blue))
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
        for (held, channels) in [(3, 3), (1, 3), (1, 1)] {
            let moments = [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)][..channels].to_vec();
            let output = Output { dtype: DType::Float32, order: Order::Planar, moments };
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
