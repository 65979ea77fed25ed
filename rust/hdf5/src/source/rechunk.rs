//! Encodes a dataset's values as chunks of another shape.

use super::{Array, Reading};
use crate::format::optimize::Plan;
use crate::format::optimize::tiling::{Shape, Tile, product};
use crate::format::selection::{Axis, Division};
use shardline_core::Result;
use shardline_core::runtime::memory::zeroed;
use shardline_core::runtime::scheduler::in_parallel;

/// A chunk's position, its bytes as they are stored, and its mask.
pub type Encoded = (Shape, Vec<u8>, u32);

impl Array {
    /// The new chunks that `plan` has in `block`. They get this array's filters, and `levels` has
    /// one for each of those.
    pub fn rechunk(
        &self,
        plan: &Plan,
        block: Tile,
        levels: &[i32],
        how: &Reading,
    ) -> Result<Vec<Encoded>> {
        let (grid, sides) = (&self.grid, plan.sides.as_deref().unwrap_or_default());
        let element = grid.element_bytes;
        let axes: Vec<_> = block.into_iter().map(Axis::from).collect();
        let mut values = zeroed(axes.iter().map(Axis::count).product::<usize>() * element)?;
        self.read_all(&axes, &mut values, how)?;
        // The runs that would read the block from its new chunks also tell how to fill those.
        let division = Division::new(&axes, sides);
        let chunks = (0..division.parts()).map(|number| division.part(number)).filter_map(|part| {
            let position = part.places().zip(sides).map(|(place, side)| place * side).collect();
            plan.has_chunk_at(&position).then_some((position, part))
        });
        let chunks: Vec<_> = chunks.collect();
        in_parallel(chunks.len(), how.threads, how.interrupt, |number, _| {
            let (position, part) = &chunks[number];
            let mut plain = zeroed(product(sides) as usize * element)?;
            if part.elements() * element < plain.len() && !grid.fill.is_empty() {
                plain.chunks_exact_mut(element).for_each(|one| one.copy_from_slice(&grid.fill));
            }
            part.each_run(|run| {
                let bytes = &values[run.to * element..][..run.count * element];
                plain[run.from * element..][..bytes.len()].copy_from_slice(bytes);
            });
            let (bytes, mask) = grid.pipeline.encode(&plain, levels);
            Ok((position.clone(), bytes, mask))
        })
    }
}
