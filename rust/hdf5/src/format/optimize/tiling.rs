//! Grids of boxes over a shape. Products saturate, since a sparse dataset can have any shape.

use std::collections::BTreeSet;
use std::ops::Range;

const MAX_BLOCK_BYTES: u64 = 256 << 20;

pub type Shape = Vec<u64>;
pub type Tile = Vec<Range<u64>>;

pub fn product(sides: &[u64]) -> u64 {
    sides.iter().fold(1, |product, &side| product.saturating_mul(side))
}

/// The tiles along each axis.
pub fn counts(shape: &[u64], sides: &[u64]) -> Shape {
    shape.iter().zip(sides).map(|(length, &side)| length.div_ceil(side.max(1))).collect()
}

/// Halves or doubles the sides in turn, to at most so many elements. Proportions are kept.
pub fn scaled(sides: &[u64], shape: &[u64], elements: u64) -> Shape {
    let mut own: Shape = sides.iter().zip(shape).map(|(&a, &b)| a.min(b).max(1)).collect();
    for axis in (0..own.len()).cycle() {
        if product(&own) <= elements.max(1) {
            break;
        }
        own[axis] = own[axis].div_ceil(2);
    }
    loop {
        let before = own.clone();
        for axis in (0..own.len()).rev() {
            let side = own[axis].saturating_mul(2).min(shape[axis]).max(1);
            if (product(&own) / own[axis]).saturating_mul(side) <= elements {
                own[axis] = side;
            }
        }
        if own == before {
            return own;
        }
    }
}

/// Whole `new` chunks, of about `least` bytes or more. If memory allows they cover an `old` one,
/// which saves decoding it often.
pub fn block_sides(
    shape: &[u64],
    old: &[u64],
    new: &[u64],
    element_bytes: u64,
    least: u64,
) -> Shape {
    let (all, chunk_bytes) = (counts(shape, new), product(new).saturating_mul(element_bytes));
    let cover: Shape = counts(old, new).iter().zip(&all).map(|(&a, &b)| a.min(b)).collect();
    let bytes = product(&cover).saturating_mul(chunk_bytes).clamp(least, MAX_BLOCK_BYTES);
    let chunks = scaled(&cover, &all, bytes / chunk_bytes.max(1));
    chunks.iter().zip(new).map(|(count, side)| count * side).collect()
}

/// The tile at `start`, cut off at the end of `shape`.
pub fn tile_at(start: &[u64], sides: &[u64], shape: &[u64]) -> Tile {
    let axes = start.iter().zip(sides).zip(shape);
    axes.map(|((&start, &side), &length)| start..start.saturating_add(side).min(length)).collect()
}

/// Where the tiles that touch `within` start, in C order. A scalar has one.
pub fn starts(within: &[Range<u64>], sides: &[u64]) -> impl Iterator<Item = Shape> + use<> {
    let mut all = if within.iter().any(Range::is_empty) { vec![] } else { vec![Shape::new()] };
    for (range, &side) in within.iter().zip(sides) {
        let along = (range.start - range.start % side..range.end).step_by(side as usize);
        let longer =
            all.iter().flat_map(|start| along.clone().map(|at| [start, &[at][..]].concat()));
        all = longer.collect();
    }
    all.into_iter()
}

/// Where the tiles start that touch a chunk at one of the positions `written`.
pub fn touching(shape: &[u64], sides: &[u64], chunk: &[u64], written: &[Shape]) -> BTreeSet<Shape> {
    written.iter().flat_map(|position| starts(&tile_at(position, chunk, shape), sides)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_cover_a_box_from_the_grid_line_before_it() {
        let found: Vec<_> = starts(&[3..5, 0..7], &[2, 4]).collect();
        assert_eq!(found, [[2, 0], [2, 4], [4, 0], [4, 4]]);
        assert_eq!(tile_at(&found[3], &[2, 4], &[5, 7]), [4..5, 4..7]);
        assert_eq!((starts(&[], &[]).count(), starts(&[0..3, 0..0], &[1, 1]).count()), (1, 0));
    }

    #[test]
    fn scaled_sides_fit_and_none_could_be_doubled() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..2000 {
            let (axes, elements) = (rng.usize(1..5), rng.u64(1..1 << 20));
            let mut any = || (0..axes).map(|_| 1 + (rng.u64(..) >> rng.u32(1..64))).collect();
            let (sides, shape): (Shape, Shape) = (any(), any());
            let own = scaled(&sides, &shape, elements);
            assert!(product(&own) <= elements);
            for (&side, &length) in own.iter().zip(&shape) {
                let doubled = product(&own) / side * (2 * side).min(length);
                assert!(side == length || side < length && doubled > elements);
            }
        }
    }
}
