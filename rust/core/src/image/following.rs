//! One image's crop, for another image of the same scene at another scale.

use super::geometry::{Axis, Placement, View};
use super::{ImageError, Size};

impl Axis {
    /// Moves the crop a little, so that an output which is `grid` times smaller than this one of `side`
    /// begins on a whole pixel too. Nothing is stretched for that.
    pub(super) fn on_grid(self, grid: usize, image: usize, side: usize) -> Axis {
        /// A box that is resized anyway is moved by fewer pixels than this.
        const MAX_BOX_GRID: usize = 4;
        let down = |length: usize| length / grid * grid;
        if grid > 1 && self.length == image && self.resized == image {
            let (first, target) = (down(self.first), down(self.target));
            Axis { first, target, count: (image - first).min(side - target), ..self }
        } else if self.length < image && self.length >= 16 * grid && grid <= MAX_BOX_GRID {
            Axis { start: down(self.start), length: down(self.length), ..self }
        } else {
            self
        }
    }

    /// Each pair has the leader's side and the follower's.
    fn scaled(self, image: [usize; 2], output: [usize; 2]) -> Axis {
        let by = |[from, to]: [usize; 2], length: usize| (length * to + from / 2) / from;
        let start = by(image, self.start).min(image[1] - 1);
        let length = by(image, self.start + self.length).max(start + 1) - start;
        // The smaller of a pair was often made by rounding, and is not to be resized for that.
        let error = (length * output[0]).abs_diff(self.resized * output[1]);
        let is_as_stored = self.resized == self.length && error < output[0].max(output[1]);
        let resized = if is_as_stored { length } else { by(output, self.resized).max(1) };
        let count = by(output, self.count).clamp(1, resized);
        let first = by(output, self.first).min(resized - 1);
        let (first, count) = match is_as_stored && first + count > resized && count < output[1] {
            true => (first, resized - first),
            false => (first.min(resized - count), count),
        };
        let target = by(output, self.target).min(output[1] - count);
        Axis { start, length, resized, first, count, target }
    }
}

impl Placement {
    /// The same part of `image`, in an output of `size`.
    pub fn for_follower(&self, image: Size, size: Size) -> Result<Placement, ImageError> {
        let (own, output) = (self.image, self.size);
        let is_turned = own.height * image.height == own.width * image.width;
        if is_turned && own.height != own.width {
            let cause = format!(
                "it has {} x {} pixels, and the image that it follows {} x {}; if only one has an \
                 EXIF orientation, pass exif_transpose=True",
                image.width, image.height, own.width, own.height
            );
            return Err(ImageError::Mismatch(cause));
        }
        let View { rows, columns } = self.view;
        let rows = rows.scaled([own.height, image.height], [output.height, size.height]);
        let columns = columns.scaled([own.width, image.width], [output.width, size.width]);
        Ok(Placement { image, size, view: View { rows, columns }, ..*self })
    }
}
