//! One image's crop, for another image of the same scene at another scale.

use super::geometry::{Axis, Placement, View};
use super::{ImageError, Size};

impl Axis {
    /// So that an output which is `grid` times smaller begins and ends on whole pixels too.
    pub(super) fn on_grid(self, grid: usize, image: usize) -> Axis {
        let down = |length: usize| length / grid * grid;
        if grid == 1 || self.length.min(self.resized).min(self.count) < grid {
            return self;
        }
        let (start, length) = match self.length < image {
            true => (down(self.start), down(self.length)),
            false => (self.start, self.length),
        };
        let resized =
            if self.resized == self.length && length == image { image } else { down(self.resized) };
        let first = down(self.first);
        let count = self.count.min(resized.saturating_sub(first));
        if count == 0 {
            return self;
        }
        Axis { start, length, resized, first, count, target: down(self.target) }
    }

    /// Each pair has the leader's side and the follower's.
    fn scaled(self, image: [usize; 2], output: [usize; 2]) -> Axis {
        let by = |[from, to]: [usize; 2], length: usize| (length * to + from / 2) / from;
        let start = by(image, self.start).min(image[1] - 1);
        let length = by(image, self.start + self.length).max(start + 1) - start;
        // The smaller of a pair was often made by rounding, and is not to be resized for that.
        let error = (length * output[0]).abs_diff(self.resized * output[1]);
        let is_as_stored = self.resized == self.length && error < output[0].max(output[1]);
        let count = by(output, self.count).max(1);
        let resized = if is_as_stored && length >= count {
            length
        } else {
            by(output, self.resized).max(count)
        };
        let first = by(output, self.first).min(resized - count);
        let target = by(output, self.target).min(output[1] - count);
        Axis { start, length, resized, first, count, target }
    }
}

impl Placement {
    /// The same part of `image`, in an output of `size`. Without one, that is the size of this
    /// output, or of `image` where this one kept its own.
    pub fn for_follower(&self, image: Size, size: Option<Size>) -> Result<Placement, ImageError> {
        let (own, output) = (self.image, self.size);
        let is_turned = own.height * image.height == own.width * image.width;
        if is_turned && own.height != own.width {
            let cause = format!(
                "it has {} x {} pixels, and the image that it follows {} x {}; if only one has an \
                 EXIF orientation, pass exif_transpose=True",
                image.width, image.height, own.width, own.height
            );
            return Err(ImageError::Corrupt("image", cause));
        }
        let size = size.unwrap_or(if output == own { image } else { output });
        let View { rows, columns } = self.view;
        let rows = rows.scaled([own.height, image.height], [output.height, size.height]);
        let columns = columns.scaled([own.width, image.width], [output.width, size.width]);
        Ok(Placement { image, size, view: View { rows, columns }, ..*self })
    }
}
