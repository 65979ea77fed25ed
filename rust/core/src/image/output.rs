//! Normalizes each resized row and lays it out in the slot.

use bytemuck::cast_slice_mut;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::Size;
use super::kernels::Kernels;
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

impl Output {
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
