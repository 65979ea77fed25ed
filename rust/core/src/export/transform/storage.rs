//! How an output, or a value of the caller's, is stored under its name.

use super::carry::{self, Values};
use super::edit::Named;
use crate::array::{DType, Layout};
use crate::error::Quoted;
use crate::field::Number;
use crate::format::tar::lower;
use crate::format::write::example::List;
use crate::format::write::{given, npy, suffix};
use crate::image::Encoder;
use crate::loader::Output;
use crate::source::{Format, Value};
use crate::storage::sink::{compress, is_compressed};

pub enum Storage {
    /// With its header.
    Npy(Vec<u8>),
    Image(Encoder),
    Numbers,
}

const NO_BFLOAT16: &str = "bfloat16 cannot be stored as .npy";
const NO_PIXELS: &str =
    "jpg takes uint8 HWC pixels, and png also uint16, alpha and masks; name it npy";

impl Storage {
    pub fn of_output(
        output: &Output,
        layout: &Layout,
        format: Format,
        quality: u8,
    ) -> Result<Storage, String> {
        let name = lower(output.name.as_bytes());
        let packing = if is_compressed(&output.name) { suffix(&name).len() + 1 } else { 0 };
        let name = &name[..name.len() - packing];
        let is_image = output.field.example_layout().is_some();
        let is_array = is_image || output.field.keeps_shape();
        let fits = |encoder: Encoder| {
            encoder.takes(layout)
                && output.field.example_layout().is_none_or(|least| {
                    encoder.takes(&least) && least.shape.len() == layout.shape.len()
                })
        };
        let jpeg = Encoder::Jpeg { quality };
        let npy = || npy::header(layout).map(Storage::Npy).ok_or(NO_BFLOAT16);
        let storage = match (suffix(name), Encoder::for_suffix(suffix(name), quality)) {
            (b"npy", _) => npy(),
            (_, Some(encoder)) if fits(encoder) => Ok(Storage::Image(encoder)),
            (_, Some(_)) => Err(NO_PIXELS),
            _ if !is_array => Ok(Storage::Numbers),
            (b"webp" | b"gif" | b"bmp" | b"tif" | b"tiff" | b"avif", _) => {
                Err("images can be encoded as jpg and png only")
            }
            _ if format == Format::Tar => {
                Err("in a tar, its name must end in npy, jpg, jpeg or png, or for audio in wav")
            }
            _ if is_image && fits(jpeg) => Ok(Storage::Image(jpeg)),
            _ => npy(),
        };
        storage.map_err(|cause| format!("output {}: {cause}", Quoted(output.name.as_bytes())))
    }

    /// For an array that no field has made. One number is text in a tar, and an Example takes a list.
    fn of_array(
        name: &[u8],
        layout: &Layout,
        format: Format,
        quality: u8,
    ) -> Result<Storage, &'static str> {
        let is_real = layout.dtype.is_float() || layout.dtype.range().is_some();
        let is_flat =
            layout.shape.len() <= 1 && (layout.count() <= 1 || format == Format::TfRecord);
        let name = lower(name);
        match Encoder::for_suffix(suffix(&name), quality) {
            Some(encoder) => {
                encoder.takes(layout).then_some(Storage::Image(encoder)).ok_or(NO_PIXELS)
            }
            None if is_real && is_flat && suffix(&name) != b"npy" => Ok(Storage::Numbers),
            None => npy::header(layout).map(Storage::Npy).ok_or(NO_BFLOAT16),
        }
    }

    pub fn encode<'a>(
        self,
        layout: &Layout,
        data: &[u8],
        format: Format,
    ) -> Result<List<'a>, String> {
        Ok(match self {
            Storage::Npy(header) => List::string([&header, data].concat()),
            Storage::Image(encoder) => List::string(encoder.encode(layout, data)?),
            Storage::Numbers => numbers(layout.dtype, data, format)?,
        })
    }
}

/// Compressed, if its name says so.
pub fn packed<'a>(name: &[u8], list: List<'a>) -> Result<List<'a>, String> {
    let name = String::from_utf8_lossy(name);
    if !is_compressed(&name) {
        return Ok(list);
    }
    let strings = match list {
        List::Strings(strings) => strings,
        List::Ints(ints) => [carry::text(&ints).into()].into(),
        List::Floats(floats) => [carry::text(&floats).into()].into(),
        List::Unset => return Ok(list),
    };
    let packed = strings.iter().map(|own| compress(&name, own).map(Into::into));
    packed.collect::<Result<_, _>>().map(List::Strings).map_err(|error| error.to_string())
}

pub fn lists(named: &Named, format: Format, quality: u8) -> Result<Values<'_>, String> {
    let mut all = Values::new();
    for (name, value) in named {
        let list = match value.value() {
            Value::Array(layout, _) if layout.shape == [0] && suffix(name) != b"npy" => {
                Ok(List::Unset)
            }
            Value::Array(layout, data) => Storage::of_array(name, layout, format, quality)
                .map_err(String::from)
                .and_then(|storage| storage.encode(layout, data, format)),
            Value::List(feature) => carry::list(feature).map_err(|fault| fault.to_string()),
            other => Ok(List::string(other.bytes())),
        };
        all.push((
            name[..].into(),
            list.map_err(|cause| format!("field {}: {cause}", Quoted(name)))?,
        ));
    }
    Ok(all)
}

fn numbers<'a>(dtype: DType, data: &[u8], format: Format) -> Result<List<'a>, String> {
    let all = data.chunks_exact(dtype.size()).map(|bytes| Number::load(dtype, bytes));
    if dtype == DType::Float64 && format == Format::Tar {
        return Ok(List::string(carry::text(&all.map(Number::float).collect::<Vec<_>>())));
    }
    if dtype.is_float() {
        let floats = all.map(Number::float).map(given::narrowed);
        return floats.collect::<Result<_, _>>().map(List::Floats);
    }
    let ints = all.map(|number| match number {
        Number::Int(int) => i64::try_from(int).ok(),
        Number::Float(_) => None,
    });
    ints.collect::<Option<_>>()
        .map(List::Ints)
        .ok_or("a number is out of the range of int64".into())
}
