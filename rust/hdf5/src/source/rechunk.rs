//! Encodes a dataset's values as chunks of another shape.

use super::{Array, Reading};
use crate::format::optimize::tiling::{self, Shape, Tile, product};
use crate::format::selection::Axis;
use shardline_core::Result;
use shardline_core::runtime::memory::zeroed;
use shardline_core::runtime::scheduler::in_parallel;

/// A chunk's position, its bytes as they are stored, and its mask.
pub type Encoded = (Shape, Vec<u8>, u32);

impl Array {
    /// The chunks of `sides` at `positions`, all of which lie in `block`. They get this array's
    /// filters, and `levels` has one for each of those.
    pub fn rechunk(
        &self,
        block: &Tile,
        (positions, sides): (&[Shape], &[u64]),
        levels: &[i32],
        how: &Reading,
    ) -> Result<Vec<Encoded>> {
        let element = self.grid.element_bytes;
        let origin: Shape = block.iter().map(|axis| axis.start).collect();
        let lengths: Shape = block.iter().map(|axis| axis.end - axis.start).collect();
        let axes = origin.iter().zip(&lengths);
        let axes: Vec<_> =
            axes.map(|(&start, &count)| Axis::Range { start, step: 1, count }).collect();
        let mut values = zeroed(product(&lengths) as usize * element)?;
        if let Some(loss) = self.read(&axes, &mut values, how)?.into_iter().next() {
            return Err(loss.error.into());
        }
        in_parallel(positions.len(), how.threads, how.interrupt, |number, _| {
            let position = &positions[number];
            let tile = tiling::tile_at(position, sides, &self.grid.shape);
            let mut plain = zeroed(product(sides) as usize * element)?;
            let counts: Shape = tile.iter().map(|axis| axis.end - axis.start).collect();
            if counts != sides && !self.grid.fill.is_empty() {
                plain
                    .chunks_exact_mut(element)
                    .for_each(|one| one.copy_from_slice(&self.grid.fill));
            }
            let starts = position.iter().zip(&origin).zip(&lengths);
            let first =
                starts.fold(0, |before, ((at, start), length)| before * length + at - start);
            let from = &values[first as usize * element..];
            copy_box((from, &lengths), (&mut plain, sides), &counts, element);
            let (bytes, mask) = self.grid.pipeline.encode(&plain, levels);
            Ok((position.clone(), bytes, mask))
        })
    }
}

/// Copies a box of `counts` elements between the starts of two arrays, each given with its shape.
fn copy_box(from: (&[u8], &[u64]), to: (&mut [u8], &[u64]), counts: &[u64], element: usize) {
    let (inner, from_inner, to_inner) = (&counts[1..], &from.1[1..], &to.1[1..]);
    let [from_stride, to_stride] =
        [from_inner, to_inner].map(|own| product(own) as usize * element);
    if inner == from_inner && inner == to_inner {
        let length = counts[0] as usize * to_stride;
        return to.0[..length].copy_from_slice(&from.0[..length]);
    }
    let rows = from.0.chunks(from_stride).zip(to.0.chunks_mut(to_stride)).take(counts[0] as usize);
    match inner {
        &[count] => {
            let length = count as usize * element;
            rows.for_each(|(from, to)| to[..length].copy_from_slice(&from[..length]));
        }
        _ => {
            rows.for_each(|(from, to)| copy_box((from, from_inner), (to, to_inner), inner, element))
        }
    }
}
