//! An image of class ids, and its crops by the nearest pixel.

use super::arrange::{Arrangement, FILL};
use super::codec::Encoded;
use super::codec::png::Png;
use super::exif::Orientation;
use super::filter::Filter;
use super::{Counters, Depth, ImageError, Interpolation, Placement, Size};
use crate::format::signature::Signature;
use crate::runtime::memory::ensure_room;

pub struct Labels {
    pub size: Size,
    samples: Vec<u8>,
    /// The bits of a sample, how many samples a pixel has, and how many of them are colours.
    depth: usize,
    channels: usize,
    colours: usize,
}

impl Labels {
    /// A PNG gives its palette indices or grey values as they are stored, at any depth.
    pub fn decode(data: &[u8], turns_upright: bool) -> Result<Labels, ImageError> {
        let encoded = Encoded::open(data, false).map_err(ImageError::without_advice)?;
        let (size, orientation) = (
            encoded.codec.size(),
            Orientation::to_apply(data, encoded.codec.orientation(), turns_upright),
        );
        let (samples, depth, channels) = if Signature::of(data) == Some(Signature::Png) {
            Png::open_raw(data)?.labels()?
        } else if !encoded.codec.has_stored_values() {
            let cause = "its format does not give class ids as they are stored; store it as PNG";
            return Err(ImageError::Corrupt("mask", cause.into()));
        } else {
            let mut samples = Vec::new();
            let decoded = encoded.decode(size.rect(), &mut samples, &mut Counters::default());
            let format = decoded.map_err(ImageError::without_advice)?.format;
            if format.depth == Depth::LittleEndian {
                samples.as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse());
            }
            (samples, 8 * format.bytes() / format.channels, format.channels)
        };
        let labels =
            Labels { size, samples, depth, channels, colours: if channels < 3 { 1 } else { 3 } };
        ensure_room(labels.size.filter_bytes())?;
        let Size { height, width } = labels.size;
        let is_grey = |row, x| (1..3).all(|c| labels.get(row, x, c) == labels.get(row, x, 0));
        if labels.colours == 3
            && !(0..height).all(|y| (0..width).all(|x| is_grey(labels.row(y), x)))
        {
            let cause = "it has colours, not class ids; store it as a palette or grey PNG";
            return Err(ImageError::Corrupt("mask", cause.into()));
        }
        if orientation == Orientation::default() { Ok(labels) } else { labels.turned(orientation) }
    }

    fn turned(&self, orientation: Orientation) -> Result<Labels, ImageError> {
        let Orientation { transposes, mirrors_rows, mirrors_columns } = orientation;
        let size = orientation.upright(self.size);
        ensure_room(2 * size.area())?;
        let ids = (0..size.area()).map(|at| {
            let (y, x) = (at / size.width, at % size.width);
            let y = if mirrors_rows { size.height - 1 - y } else { y };
            let x = if mirrors_columns { size.width - 1 - x } else { x };
            let (y, x) = if transposes { (x, y) } else { (y, x) };
            self.get(self.row(y), x, 0)
        });
        Ok(Labels::from_ids(size, ids))
    }

    pub fn from_ids(size: Size, ids: impl Iterator<Item = u16>) -> Labels {
        let samples = ids.flat_map(u16::to_be_bytes).collect();
        Labels { size, samples, depth: 16, channels: 1, colours: 1 }
    }

    /// Gives each row of the output that shows the image to `emit`, with its number and the column at
    /// which the image begins.
    pub fn crop<E>(
        &self,
        placement: &Placement,
        mut emit: impl FnMut(usize, usize, &[u16]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Arrangement { view, rows, columns } =
            Arrangement::new(placement, Orientation::default());
        let [source_rows, source_columns] = [&view.rows, &view.columns].map(|axis| {
            let mut filter = Filter::default();
            filter.prepare(axis, Interpolation::Nearest, 1, None);
            filter.spans.iter().map(|span| filter.source.start + span.0).collect::<Vec<_>>()
        });
        let left = columns.iter().take_while(|&&column| column == FILL).count();
        let columns =
            Vec::from_iter(columns.iter().filter_map(|&column| source_columns.get(column)));
        let mut ids = Vec::new();
        rows.into_iter().enumerate().filter(|&(_, offset)| offset != FILL).try_for_each(
            |(y, offset)| {
                let row = self.row(source_rows[offset / view.columns.count]);
                ids.clear();
                ids.extend(columns.iter().map(|&&x| self.get(row, x, 0)));
                emit(y, left, &ids)
            },
        )
    }

    fn row(&self, y: usize) -> &[u8] {
        &self.samples[y * (self.size.width * self.channels * self.depth).div_ceil(8)..]
    }

    #[inline]
    fn get(&self, row: &[u8], x: usize, channel: usize) -> u16 {
        let at = x * self.channels + channel;
        match self.depth {
            8 => row[at].into(),
            16 => u16::from_be_bytes([row[2 * at], row[2 * at + 1]]),
            bits => u16::from(row[at * bits / 8] << (at * bits % 8) >> (8 - bits)),
        }
    }
}
