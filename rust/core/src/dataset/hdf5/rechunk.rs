//! Encodes a dataset's values as chunks of another shape.

use super::{Array, Reading};
use crate::Result;
use crate::format::hdf5::filters::Pipeline;
use crate::format::hdf5::optimize::tiling::{self, Shape, Tile, product};
use crate::format::hdf5::selection::Axis;
use crate::memory::zeroed;
use crate::process::in_parallel;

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
        let pipeline: &Pipeline = &self.grid.pipeline;
        in_parallel(positions.len(), how.threads, how.interrupt, |number, _| {
            let position = &positions[number];
            let tile = tiling::tile_at(position, sides, &self.grid.shape);
            let mut plain = zeroed(product(sides) as usize * element)?;
            let is_edge = tile.iter().zip(sides).any(|(axis, &side)| axis.end - axis.start < side);
            if is_edge && !self.grid.fill.is_empty() {
                plain
                    .chunks_exact_mut(element)
                    .for_each(|one| one.copy_from_slice(&self.grid.fill));
            }
            let (last, rows) = tile.split_last().expect("a chunk has an axis");
            let row_bytes = (last.end - last.start) as usize * element;
            for mut row in tiling::starts(rows, &vec![1; rows.len()]) {
                row.push(last.start);
                let from = &values[element * place(&row, &origin, &lengths)..][..row_bytes];
                plain[element * place(&row, position, sides)..][..row_bytes].copy_from_slice(from);
            }
            let (bytes, mask) = pipeline.encode(&plain, levels);
            Ok((position.clone(), bytes, mask))
        })
    }
}

/// How many elements come before `point` in a box of `sides` at `origin`.
fn place(point: &[u64], origin: &[u64], sides: &[u64]) -> usize {
    let axes = point.iter().zip(origin).zip(sides);
    axes.fold(0, |before, ((at, start), side)| before * side + at - start) as usize
}
