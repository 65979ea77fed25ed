//! Which part of an image goes where in the output. The arithmetic is torchvision's.

use serde::Deserialize;

use crate::sampler::Rng;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Size {
    pub height: usize,
    pub width: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub top: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
}

impl Size {
    pub fn rect(self) -> Rect {
        Rect { top: 0, left: 0, height: self.height, width: self.width }
    }

    pub fn area(self) -> usize {
        self.height * self.width
    }

    /// A bound on the resize filters, which grow with the sides. Those of a PNG have no limit.
    pub(super) fn filter_bytes(self) -> usize {
        64 * self.height.max(self.width)
    }
}

impl Rect {
    pub fn size(self) -> Size {
        Size { height: self.height, width: self.width }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Crop {
    RandomResizedCrop {
        scale: [f64; 2],
        ratio: [f64; 2],
    },
    CenterCrop {
        resize: Option<Resizing>,
        /// Whether the image is resized at all.
        resizes: bool,
        /// Whether half a pixel of offset is rounded down, and not to even.
        floor: bool,
    },
    RandomCrop {
        /// The least and most of the shorter side. Without it, the image just covers the output.
        resize: Option<[u32; 2]>,
        /// Whether the image is resized at all.
        resizes: bool,
        /// Left, top, right and bottom.
        padding: [u32; 4],
        padding_mode: PaddingMode,
        pad_if_needed: bool,
        fill: Colour,
    },
    Letterbox {
        fill: Colour,
    },
    Stretch,
    /// The whole image, with this shorter side, or smaller if the longer would exceed `max_size`.
    Resize {
        side: Option<u32>,
        max_size: Option<u32>,
        upscale: bool,
    },
}

pub type Colour = [u8; 3];

/// What padding shows, as in NumPy's `pad`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PaddingMode {
    Constant,
    Edge,
    Reflect,
    Symmetric,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, expecting = "resize must be a positive integer or (height, width)")]
pub enum Resizing {
    ShorterSide(u32),
    Exactly([u32; 2]),
}

/// One direction of a view. The source pixels `start..start + length` are resized to `resized`
/// pixels, of which `count` are kept from `first` on, and put at `target` in the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub start: usize,
    pub length: usize,
    pub resized: usize,
    pub first: usize,
    pub count: usize,
    pub target: usize,
}

impl Axis {
    fn stretch(start: usize, length: usize, count: usize) -> Axis {
        Axis { start, length, resized: count, first: 0, count, target: 0 }
    }

    /// The middle `wanted` of `resized` pixels. If there are fewer, the output has a border.
    fn middle(length: usize, resized: usize, wanted: usize, floor: bool) -> Axis {
        let half = resized.saturating_sub(wanted) as f64 / 2.0;
        let first = if floor { half } else { half.round_ties_even() } as usize;
        let target = wanted.saturating_sub(resized) / 2;
        Axis { start: 0, length, resized, first, count: wanted.min(resized), target }
    }

    /// `wanted` pixels at a random place among `resized` and their padding, which grows on both
    /// sides if that is too few.
    fn random(length: usize, resized: usize, pad: [u32; 2], wanted: usize, rng: &mut Rng) -> Axis {
        let [before, after] = pad.map(|pad| pad as usize);
        let lack = wanted.saturating_sub(before + resized + after);
        let at = rng.below((before + resized + after + 2 * lack - wanted + 1) as u64) as usize;
        // A window that lies wholly in the padding moves until it has one pixel.
        let before = before + lack;
        let at = at.clamp((before + 1).saturating_sub(wanted), before + resized - 1);
        let (first, target) = (at.saturating_sub(before), before.saturating_sub(at));
        let count = (resized - first).min(wanted - target);
        Axis { start: 0, length, resized, first, count, target }
    }

    /// Where an output of `side` pixels begins in the source, and how much of the source it spans.
    pub fn extent(&self, side: usize) -> (f64, f64) {
        let offset = self.first as f64 - self.target as f64;
        (self.start as f64 + offset * self.scale(), side as f64 * self.scale())
    }

    /// Where two rising coordinates of the source lie in an output of `side` pixels, clipped to the
    /// part that shows the image.
    pub fn place(&self, ends: [f64; 2], side: usize, flips: bool) -> [f64; 2] {
        let [low, high] = ends.map(|own| {
            let resized = (own - self.start as f64) / self.scale() - self.first as f64;
            resized.clamp(0.0, self.count as f64) + self.target as f64
        });
        if flips { [side as f64 - high, side as f64 - low] } else { [low, high] }
    }

    pub fn scale(&self) -> f64 {
        self.length as f64 / self.resized as f64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub rows: Axis,
    pub columns: Axis,
}

impl View {
    pub fn stretch(rect: Rect, output: Size) -> View {
        View {
            rows: Axis::stretch(rect.top, rect.height, output.height),
            columns: Axis::stretch(rect.left, rect.width, output.width),
        }
    }

    /// The part of the output that the image covers.
    pub fn target(&self) -> Rect {
        let View { rows, columns } = self;
        Rect { top: rows.target, left: columns.target, height: rows.count, width: columns.count }
    }
}

/// What was drawn for one view of an image.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub image: Size,
    pub view: View,
    /// The output's.
    pub size: Size,
    /// Left to right, and top to bottom.
    pub flip: bool,
    pub vflip: bool,
    pub padding_mode: PaddingMode,
}

impl Placement {
    /// An image as it is.
    pub fn whole(size: Size) -> Placement {
        let (view, padding_mode) = (View::stretch(size.rect(), size), PaddingMode::Constant);
        Placement { image: size, view, size, flip: false, vflip: false, padding_mode }
    }

    /// The part of the output that the image covers, after the flip from left to right.
    pub fn target(&self) -> Rect {
        let target = self.view.target();
        let mirrored = self.size.width - target.left - target.width;
        Rect { left: if self.flip { mirrored } else { target.left }, ..target }
    }
}

impl Crop {
    pub fn is_random(&self) -> bool {
        matches!(self, Crop::RandomResizedCrop { .. } | Crop::RandomCrop { .. })
    }

    /// The colour of the output where the image does not reach.
    pub fn fill(&self) -> Colour {
        match *self {
            Crop::RandomCrop { fill, .. } | Crop::Letterbox { fill } => fill,
            _ => [0; 3],
        }
    }

    /// Whether `view` has more padding than was allowed.
    pub fn is_too_small(&self, view: &View, output: Size) -> bool {
        let Crop::RandomCrop { pad_if_needed: false, padding, .. } = *self else { return false };
        let [left, top, right, bottom] = padding.map(|pad| pad as usize);
        top + view.rows.resized + bottom < output.height
            || left + view.columns.resized + right < output.width
    }

    pub fn padding_mode(&self) -> PaddingMode {
        if let Crop::RandomCrop { padding_mode, .. } = *self {
            padding_mode
        } else {
            PaddingMode::Constant
        }
    }

    pub fn validate(&self) -> Result<()> {
        let ordered = |[low, high]: [f64; 2]| low <= high && high > 0.0 && high.is_finite();
        match *self {
            Crop::RandomResizedCrop { scale, .. } if !(ordered(scale) && scale[0] >= 0.0) => Err(
                Error::invalid("scale must be (least, most), with 0 <= least <= most and most > 0"),
            ),
            Crop::RandomResizedCrop { ratio, .. } if !(ordered(ratio) && ratio[0] > 0.0) => {
                Err(Error::invalid("ratio must be (least, most), with 0 < least <= most"))
            }
            Crop::CenterCrop {
                resize: Some(Resizing::ShorterSide(0) | Resizing::Exactly([0, _] | [_, 0])),
                ..
            }
            | Crop::RandomCrop { resize: Some([0, _]), .. } => {
                Err(Error::invalid("resize must be at least 1"))
            }
            Crop::RandomCrop { resize: Some([least, most]), .. } if least > most => {
                Err(Error::invalid("resize must be one side or (least, most), with least <= most"))
            }
            Crop::Resize { side: Some(0 | 32769..), .. } => {
                Err(Error::invalid("side must be from 1 to 32768"))
            }
            Crop::Resize { max_size: Some(0 | 32769..), .. } => {
                Err(Error::invalid("max_size must be from 1 to 32768"))
            }
            Crop::Resize { side: None, max_size: None, .. } => {
                Err(Error::invalid("Resize needs a side or a max_size"))
            }
            Crop::Resize { side: Some(side), max_size: Some(max), .. } if max < side => {
                Err(Error::invalid("max_size limits the longer side, so it must be at least side"))
            }
            _ => Ok(()),
        }
    }

    /// The output's size for a transform that has none of its own.
    pub fn size_for(&self, image: Size) -> Size {
        let Crop::Resize { side, max_size, upscale } = *self else { return image };
        let size = side.map_or(image, |side| with_shorter_side(image, side as usize));
        let longer = size.height.max(size.width);
        let size = match max_size.map(|max| max as usize) {
            Some(max) if longer > max || side.is_none() => {
                let [height, width] =
                    [size.height, size.width].map(|own| (max * own / longer).max(1));
                Size { height, width }
            }
            _ => size,
        };
        if upscale || size.area() < image.area() { size } else { image }
    }

    pub fn view(&self, image: Size, output: Size, rng: &mut Rng) -> View {
        let floor = matches!(self, Crop::CenterCrop { floor: true, .. });
        let centred = |resized: Size| View {
            rows: Axis::middle(image.height, resized.height, output.height, floor),
            columns: Axis::middle(image.width, resized.width, output.width, floor),
        };
        match *self {
            Crop::Stretch | Crop::Resize { .. } => View::stretch(image.rect(), output),
            Crop::RandomResizedCrop { scale, ratio } => {
                View::stretch(random_box(image, scale, ratio, rng), output)
            }
            Crop::CenterCrop { resize, resizes, .. } => centred(match resize {
                _ if !resizes => image,
                None => with_shorter_side(image, covering_side(image, output)),
                Some(Resizing::ShorterSide(side)) => with_shorter_side(image, side as usize),
                Some(Resizing::Exactly([height, width])) => {
                    Size { height: height as usize, width: width as usize }
                }
            }),
            Crop::Letterbox { .. } => centred(fitted(image, output)),
            Crop::RandomCrop { resize, resizes, padding: [left, top, right, bottom], .. } => {
                let side = match resize {
                    _ if !resizes => image.height.min(image.width),
                    None => covering_side(image, output),
                    Some([least, most]) => {
                        least as usize + rng.below(u64::from(most - least) + 1) as usize
                    }
                };
                let Size { height, width } = with_shorter_side(image, side);
                View {
                    rows: Axis::random(image.height, height, [top, bottom], output.height, rng),
                    columns: Axis::random(image.width, width, [left, right], output.width, rng),
                }
            }
        }
    }
}

/// The largest size in the proportions of `image` that lies within `output`.
fn fitted(image: Size, output: Size) -> Size {
    let scale =
        (output.height as f64 / image.height as f64).min(output.width as f64 / image.width as f64);
    let side = |length: usize| ((length as f64 * scale).round_ties_even() as usize).max(1);
    Size { height: side(image.height), width: side(image.width) }
}

fn with_shorter_side(Size { height, width }: Size, side: usize) -> Size {
    if width <= height {
        Size { height: side * height / width, width: side }
    } else {
        Size { height: side, width: side * width / height }
    }
}

/// The least shorter side at which `image` covers `output`.
fn covering_side(image: Size, output: Size) -> usize {
    let shorter = image.height.min(image.width);
    (output.height * shorter)
        .div_ceil(image.height)
        .max((output.width * shorter).div_ceil(image.width))
}

fn random_box(image: Size, scale: [f64; 2], ratio: [f64; 2], rng: &mut Rng) -> Rect {
    let round = |x: f64| x.round_ties_even() as usize;
    for _ in 0..10 {
        let area = image.area() as f64 * rng.between(scale[0], scale[1]);
        let aspect = rng.between(ratio[0].ln(), ratio[1].ln()).exp();
        let (width, height) = (round((area * aspect).sqrt()), round((area / aspect).sqrt()));
        if (1..=image.width).contains(&width) && (1..=image.height).contains(&height) {
            let top = rng.below((image.height - height + 1) as u64) as usize;
            let left = rng.below((image.width - width + 1) as u64) as usize;
            return Rect { top, left, height, width };
        }
    }
    let Size { mut height, mut width } = image;
    let aspect = width as f64 / height as f64;
    if aspect < ratio[0] {
        height = round(width as f64 / ratio[0]).clamp(1, height);
    } else if aspect > ratio[1] {
        width = round(height as f64 * ratio[1]).clamp(1, width);
    }
    Rect { top: (image.height - height) / 2, left: (image.width - width) / 2, height, width }
}
