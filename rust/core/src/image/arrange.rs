//! Which pixel of a resized crop goes where in the output, under padding, flips and a turn.

use super::exif::Orientation;
use super::geometry::{Axis, PaddingMode, Placement, View};

/// In place of an offset, where the output shows its fill. Two of them add up without overflow.
pub const FILL: usize = usize::MAX / 4;

pub struct Arrangement {
    /// The part of the resized image that is shown anywhere.
    pub view: View,
    /// An output pixel is the one at the sum of its row's and its column's offset.
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
}

impl Arrangement {
    /// For a crop that was resized as the image is stored, and that `orientation` makes upright.
    pub fn new(placement: &Placement, orientation: Orientation) -> Arrangement {
        let Placement { view, size, flip, vflip, padding_mode, .. } = *placement;
        let (rows_axis, mut rows) = spread(view.rows, size.height, padding_mode, vflip);
        let (columns_axis, mut columns) = spread(view.columns, size.width, padding_mode, flip);
        let Orientation { transposes, mirrors_rows, mirrors_columns } = orientation;
        let steps = if transposes { [1, rows_axis.count] } else { [columns_axis.count, 1] };
        for (offsets, count, mirrors, step) in [
            (&mut rows, rows_axis.count, mirrors_rows, steps[0]),
            (&mut columns, columns_axis.count, mirrors_columns, steps[1]),
        ] {
            for offset in offsets.iter_mut().filter(|offset| **offset != FILL) {
                *offset = step * if mirrors { count - 1 - *offset } else { *offset };
            }
        }
        Arrangement { view: View { rows: rows_axis, columns: columns_axis }, rows, columns }
    }

    /// Fills `out` with row `y` of the output.
    #[inline(always)]
    pub fn row<T: Copy>(&self, crop: &[T], y: usize, fill: T, out: &mut [T]) {
        let row = crop.get(self.rows[y]..).unwrap_or_default();
        for (out, &column) in out.iter_mut().zip(&self.columns) {
            *out = row.get(column).copied().unwrap_or(fill);
        }
    }
}

/// The resized pixels that an output of `side` shows, and for each of its own, which of those.
fn spread(axis: Axis, side: usize, mode: PaddingMode, flips: bool) -> (Axis, Vec<usize>) {
    let (first, length) = (axis.first as isize - axis.target as isize, axis.resized as isize);
    let shown = (first..first + side as isize).map(|at| match mode {
        _ if (0..length).contains(&at) => Some(at),
        PaddingMode::Constant => None,
        PaddingMode::Edge => Some(at.clamp(0, length - 1)),
        PaddingMode::Reflect => {
            let period = (2 * length - 2).max(1);
            Some(at.rem_euclid(period).min(period - at.rem_euclid(period)))
        }
        PaddingMode::Symmetric => {
            Some(at.rem_euclid(2 * length).min((-1 - at).rem_euclid(2 * length)))
        }
    });
    let (low, high) =
        shown.clone().flatten().fold((length, 0), |(low, high), at| (at.min(low), at.max(high)));
    let mut offsets = Vec::from_iter(shown.map(|at| at.map_or(FILL, |at| (at - low) as usize)));
    if flips {
        offsets.reverse();
    }
    (Axis { first: low as usize, count: (high - low + 1) as usize, target: 0, ..axis }, offsets)
}
