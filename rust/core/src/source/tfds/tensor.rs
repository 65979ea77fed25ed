//! A Tensor feature's array, from the list that an Example holds for it.

use std::borrow::Cow;
use std::io::{Cursor, Read};

use flate2::bufread::ZlibDecoder;
use half::{bf16, f16};

use crate::array::{DType, Layout};
use crate::format::example::{Feature, Kind};
use crate::limits::DECOMPRESSED_BYTES;

/// That of an axis. `None` if it differs between samples.
pub type Length = Option<usize>;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// A list of int64 or float32, whatever the dtype.
    None,
    /// One string for each tensor, with its elements in C order.
    Bytes,
    Zlib,
    /// An image of float32, with each number's bytes as one RGBA pixel.
    Png,
}

pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<Length>,
    pub encoding: Encoding,
    /// The length of the Sequence that it is in, which becomes a first axis.
    pub sequence: Option<Length>,
    /// The feature that holds its shape, where several axes have no fixed length.
    pub shape_feature: Option<String>,
}

impl Tensor {
    /// `shapes` is the value of its `shape_feature`.
    pub fn decode(
        &self,
        list: Feature,
        shapes: Option<Feature>,
    ) -> Result<(Layout, Vec<u8>), String> {
        if self.encoding != Encoding::None {
            return self.decode_strings(list, shapes);
        }
        let bytes = numbers(list, self.dtype)?;
        let shape = Vec::from_iter(self.sequence.into_iter().chain(self.shape.iter().copied()));
        Ok((layout(self.dtype, &shape, bytes.len())?, bytes))
    }

    fn decode_strings(
        &self,
        list: Feature,
        shapes: Option<Feature>,
    ) -> Result<(Layout, Vec<u8>), String> {
        expect(list, Kind::Bytes)?;
        let mut strings = Vec::new();
        list.bytes(|string| strings.push(string)).map_err(|fault| fault.to_string())?;
        let count = strings.len();
        if let Some(wanted) = self.sequence.unwrap_or(Some(1)).filter(|&wanted| wanted != count) {
            return Err(format!("it holds {count} encoded tensors, not {wanted}"));
        }
        let stored_shapes = self.stored_shapes(shapes, count)?;
        let (mut bytes, mut common) = (Vec::new(), None::<Layout>);
        for (at, string) in strings.into_iter().enumerate() {
            let (mut shape, start) =
                (Cow::from(stored_shapes.get(at).unwrap_or(&self.shape)), bytes.len());
            match self.encoding {
                Encoding::Png => shape = png_pixels(string, &mut bytes)?.into(),
                Encoding::Zlib => inflate(string, self.dtype, &shape, &mut bytes)?,
                _ => bytes.extend_from_slice(string),
            }
            let own = layout(self.dtype, &shape, bytes.len() - start)?;
            if let Some(first) = common.as_ref().filter(|&first| *first != own) {
                return Err(format!(
                    "its tensors cannot be stacked: one is {first}, another {own}"
                ));
            }
            common = Some(own);
        }
        let of_no_tensor = || self.shape.iter().map(|length| length.unwrap_or(0)).collect();
        let each = common.map_or_else(of_no_tensor, |layout| layout.shape);
        let shape = self.sequence.map(|_| count).into_iter().chain(each).collect();
        Ok((Layout::new(self.dtype, shape).ok_or("its shape is too large")?, bytes))
    }

    /// One for each of `count` tensors, or none if it has no `shape_feature`.
    fn stored_shapes(
        &self,
        list: Option<Feature>,
        count: usize,
    ) -> Result<Vec<Vec<Length>>, String> {
        if self.shape_feature.is_none() {
            return Ok(Vec::new());
        }
        let (list, mut lengths) = (list.ok_or("its shape is missing")?, Vec::new());
        list.ints(|length| lengths.push(length)).map_err(|fault| fault.to_string())?;
        let fits = |(&length, declared): (&i64, &Length)| {
            usize::try_from(length).is_ok_and(|length| declared.is_none_or(|own| own == length))
        };
        if lengths.len() != count * self.shape.len()
            || !lengths.iter().zip(self.shape.iter().cycle()).all(fits)
        {
            let (found, declared) = (&lengths[..lengths.len().min(16)], shown(&self.shape));
            return Err(format!("its stored shape {found:?} does not fit {declared}"));
        }
        let shape = |lengths: &[i64]| lengths.iter().map(|&length| Some(length as usize)).collect();
        Ok(lengths.chunks(self.shape.len()).map(shape).collect())
    }
}

fn expect(list: Feature, wanted: Kind) -> Result<(), String> {
    let name = |kind| match kind {
        Kind::Int => "integers",
        Kind::Float => "floats",
        _ => "strings",
    };
    match list.kind {
        kind if kind == wanted || kind == Kind::Unset => Ok(()),
        kind => Err(format!("it holds {}, but features.json implies {}", name(kind), name(wanted))),
    }
}

/// The elements of a tensor without an encoding.
fn numbers(list: Feature, dtype: DType) -> Result<Vec<u8>, String> {
    let (range, mut bytes) = (dtype.range(), Vec::new());
    expect(list, if range.is_some() { Kind::Int } else { Kind::Float })?;
    // A uint64 is stored as the int64 with the same bits.
    let is_verbatim = matches!(dtype, DType::Int64 | DType::Uint64 | DType::Float32);
    if is_verbatim && list.append_packed(&mut bytes) {
        return Ok(bytes);
    }
    bytes.clear();
    let mut outlier = None;
    let parsed = match (range, dtype) {
        (Some((min, max)), _) => list.ints(|int| {
            if !is_verbatim && !(min..=max).contains(&int.into()) {
                outlier = Some(int);
            }
            bytes.extend_from_slice(&int.to_le_bytes()[..dtype.size()]);
        }),
        (_, DType::Float16) => list.floats(|x| bytes.extend(f16::from_f32(x).to_le_bytes())),
        (_, DType::Bfloat16) => list.floats(|x| bytes.extend(bf16::from_f32(x).to_le_bytes())),
        (_, DType::Float32) => list.floats(|x| bytes.extend(x.to_le_bytes())),
        (_, DType::Float64) => list.floats(|x| bytes.extend(f64::from(x).to_le_bytes())),
        _ => return Err(format!("an Example cannot hold {} without an encoding", dtype.name())),
    };
    parsed.map_err(|fault| fault.to_string())?;
    outlier.map_or(Ok(bytes), |int| Err(format!("{int} is out of the range of {}", dtype.name())))
}

/// Appends to `out`, all of which counts towards the limit.
fn inflate(string: &[u8], dtype: DType, shape: &[Length], out: &mut Vec<u8>) -> Result<(), String> {
    let exceeded = |exceeded| format!("once decompressed, it {exceeded}");
    let size = shape
        .iter()
        .try_fold(dtype.size() as u64, |size, &length| Some(size.saturating_mul(length? as u64)));
    let start = out.len() as u64;
    DECOMPRESSED_BYTES.check(start.saturating_add(size.unwrap_or(0))).map_err(exceeded)?;
    let max = size.unwrap_or(DECOMPRESSED_BYTES.get().saturating_sub(start));
    // One more byte shows an excess, and takes the decoder to the checksum.
    let read = ZlibDecoder::new(string).take(max.saturating_add(1)).read_to_end(out);
    let count = read.map_err(|error| format!("its zlib data cannot be decompressed ({error})"))?;
    if size.is_some_and(|size| count as u64 > size) {
        return Err(format!("it has more bytes than {} of shape {}", dtype.name(), shown(shape)));
    }
    DECOMPRESSED_BYTES.check(out.len() as u64).map_err(exceeded)
}

/// Appends to `out` likewise, and gives the image's shape.
fn png_pixels(string: &[u8], out: &mut Vec<u8>) -> Result<Vec<Length>, String> {
    let corrupt = |error| format!("its PNG is corrupt: {error}");
    let mut reader = png::Decoder::new(Cursor::new(string)).read_info().map_err(corrupt)?;
    if reader.output_color_type() != (png::ColorType::Rgba, png::BitDepth::Eight) {
        return Err("its PNG is not RGBA of 8 bits, as one of float32 must be".into());
    }
    let (start, (width, height)) = (out.len(), reader.info().size());
    let end = (u64::from(width) * u64::from(height)).saturating_mul(4).saturating_add(start as u64);
    DECOMPRESSED_BYTES
        .check(end)
        .map_err(|exceeded| format!("once decompressed, it {exceeded}"))?;
    out.resize(end as usize, 0);
    reader.next_frame(&mut out[start..]).map_err(corrupt)?;
    Ok(vec![Some(height as usize), Some(width as usize), Some(1)])
}

/// That of `bytes` bytes in `shape`, of which at most one length is unknown.
fn layout(dtype: DType, shape: &[Length], bytes: usize) -> Result<Layout, String> {
    let step =
        shape.iter().flatten().fold(dtype.size(), |step, &length| step.saturating_mul(length));
    let unknown = bytes.checked_div(step).unwrap_or(0);
    let layout = Layout::new(dtype, shape.iter().map(|length| length.unwrap_or(unknown)).collect());
    layout.filter(|layout| layout.bytes() == bytes).ok_or_else(|| {
        let count = bytes as f64 / dtype.size() as f64;
        format!("its {count} numbers of {} do not fit shape {}", dtype.name(), shown(shape))
    })
}

fn shown(shape: &[Length]) -> String {
    let lengths = shape.iter().map(|length| length.map_or("None".into(), |n| n.to_string()));
    format!("[{}]", Vec::from_iter(lengths).join(", "))
}
