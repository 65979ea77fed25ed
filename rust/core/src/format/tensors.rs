//! Arrays as they are saved: .npy, .npz, safetensors, and TensorFlow's serialized tensors.

use std::borrow::Cow;
use std::io::{Cursor, Read};

use safetensors::{Dtype, SafeTensors};

use super::example::{Wire, next_field};
use super::npy::Npy;
use crate::array::{DType, Layout};
use crate::error::Quoted;
use crate::limits::DECOMPRESSED_BYTES;

/// In C order and little-endian.
pub type Tensor<'a> = (Layout, Cow<'a, [u8]>);

pub fn pickle_advice(file: &[u8]) -> String {
    let is_torch = file.starts_with(b"PK") || file.starts_with(&[0x80, 2, 0x8a]);
    let load = if is_torch { "torch.load(io.BytesIO(data))" } else { "pickle.loads(data)" };
    format!(
        "it is a pickle, which could run code, so no field loads it; if you trust it, use \
         sl.Bytes(name, apply=lambda data, rng: {load})"
    )
}

#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    Npy,
    Npz,
    Safetensors,
    TensorProto,
}

impl Container {
    /// Text is none of them.
    #[inline]
    pub fn of(file: &[u8]) -> Option<Container> {
        Some(match file {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Container::Npy,
            [b'P', b'K', 3, 4, ..] => Container::Npz,
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Container::Safetensors,
            [8, 1..=23, 0x12, ..] => Container::TensorProto,
            _ => return None,
        })
    }

    /// `name` chooses among several arrays.
    pub fn read<'a>(self, file: &'a [u8], name: Option<&str>) -> Result<Tensor<'a>, String> {
        match self {
            Container::Npy | Container::TensorProto if name.is_some() => {
                Err("it is one array, which has no name; leave out path=".into())
            }
            Container::Npy => Ok(Npy::parse(file).map_err(|fault| fault.to_string())?.plain()),
            Container::Npz => in_npz(file, name),
            Container::Safetensors => in_safetensors(file, name),
            Container::TensorProto => tensor_proto(file),
        }
    }

    /// The names of its arrays, if they have any.
    pub fn names(self, file: &[u8]) -> Vec<String> {
        let mut names: Vec<String> = match self {
            Container::Npz => {
                let archive = zip::ZipArchive::new(Cursor::new(file)).ok();
                let all = archive.iter().flat_map(|own| own.file_names().flatten());
                all.filter_map(|name| Some(name.strip_suffix(".npy")?.into())).collect()
            }
            Container::Safetensors => {
                let all = SafeTensors::deserialize(file).ok();
                all.iter().flat_map(|own| own.names()).map(Into::into).collect()
            }
            _ => Vec::new(),
        };
        names.sort_unstable();
        names
    }
}

/// Python's, or what `torch.save` writes.
pub fn is_pickle(file: &[u8]) -> bool {
    let first_name = file.get(30..file.len().min(300)).unwrap_or_default();
    matches!(file, [0x80, 2..=5, .., b'.'] | [0x80, 2, 0x8a, ..])
        || file.starts_with(b"PK\x03\x04")
            && memchr::memmem::find(first_name, b"data.pkl").is_some()
}

fn choose(wanted: Option<&str>, names: Vec<String>) -> Result<String, String> {
    let listed = || {
        let shown = names.iter().take(20).map(|name| Quoted(name.as_bytes()).to_string());
        Vec::from_iter(shown).join(", ")
    };
    match (wanted, &names[..]) {
        (_, []) => Err("it holds no array".into()),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(format!("it holds the arrays {}; choose one with path=", listed())),
        (Some(name), _) if names.iter().any(|own| own == name) => Ok(name.into()),
        (Some(name), _) => {
            Err(format!("it has no array {}, only {}", Quoted(name.as_bytes()), listed()))
        }
    }
}

fn in_npz(file: &[u8], name: Option<&str>) -> Result<Tensor<'static>, String> {
    if is_pickle(file) {
        return Err(pickle_advice(file));
    }
    let corrupt = |fault: &dyn std::fmt::Display| format!("the .npz file is corrupt: {fault}");
    let mut archive = zip::ZipArchive::new(Cursor::new(file)).map_err(|fault| corrupt(&fault))?;
    let name = choose(name, Container::Npz.names(file))? + ".npy";
    let member = archive.by_name(&name).map_err(|fault| corrupt(&fault))?;
    let (size, mut bytes) = (member.size(), Vec::new());
    DECOMPRESSED_BYTES.check(size).map_err(|why| format!("an array of {size} bytes {why}"))?;
    // The byte more lets it reach its end, where its CRC is checked.
    member.take(size + 1).read_to_end(&mut bytes).map_err(|fault| corrupt(&fault))?;
    let (layout, data) = Container::Npy.read(&bytes, None)?;
    Ok((layout, data.into_owned().into()))
}

fn in_safetensors<'a>(file: &'a [u8], name: Option<&str>) -> Result<Tensor<'a>, String> {
    let corrupt = |fault| format!("the safetensors file is corrupt: {fault}");
    let all = SafeTensors::deserialize(file).map_err(corrupt)?;
    let mut names = Vec::from_iter(all.names().into_iter().map(String::from));
    names.sort_unstable();
    let tensor = all.tensor(&choose(name, names)?).map_err(corrupt)?;
    let dtype = match tensor.dtype() {
        Dtype::BOOL => DType::Bool,
        Dtype::I8 => DType::Int8,
        Dtype::I16 => DType::Int16,
        Dtype::I32 => DType::Int32,
        Dtype::I64 => DType::Int64,
        Dtype::U8 => DType::Uint8,
        Dtype::U16 => DType::Uint16,
        Dtype::U32 => DType::Uint32,
        Dtype::U64 => DType::Uint64,
        Dtype::F16 => DType::Float16,
        Dtype::BF16 => DType::Bfloat16,
        Dtype::F32 => DType::Float32,
        Dtype::F64 => DType::Float64,
        Dtype::C64 => DType::Complex64,
        other => return Err(format!("its dtype {other} is one that NumPy lacks")),
    };
    checked(dtype, tensor.shape().into(), tensor.data())
}

/// A TensorProto, as `tf.io.serialize_tensor` writes it.
fn tensor_proto(mut message: &[u8]) -> Result<Tensor<'_>, String> {
    let corrupt = |_| "the serialized tensor is corrupt".to_string();
    let (mut code, mut shape, mut data) = (0, Vec::new(), &[][..]);
    while let Some(field) = next_field(&mut message).map_err(corrupt)? {
        match field {
            (1, Wire::Varint(own)) => code = own,
            (2, Wire::Nested(mut axes)) => {
                while let Some(axis) = next_field(&mut axes).map_err(corrupt)? {
                    let (2, Wire::Nested(mut axis)) = axis else { continue };
                    shape.push(match next_field(&mut axis).map_err(corrupt)? {
                        Some((1, Wire::Varint(length))) => length as usize,
                        _ => 0,
                    });
                }
            }
            (4, Wire::Nested(content)) => data = content,
            _ => {}
        }
    }
    let dtype = match code {
        1 => DType::Float32,
        2 => DType::Float64,
        3 => DType::Int32,
        4 => DType::Uint8,
        5 => DType::Int16,
        6 => DType::Int8,
        8 => DType::Complex64,
        9 => DType::Int64,
        10 => DType::Bool,
        14 => DType::Bfloat16,
        17 => DType::Uint16,
        18 => DType::Complex128,
        19 => DType::Float16,
        22 => DType::Uint32,
        23 => DType::Uint64,
        _ => return Err("it is a serialized tensor of strings or other objects; use Bytes".into()),
    };
    checked(dtype, shape, data)
}

fn checked(dtype: DType, shape: Vec<usize>, data: &[u8]) -> Result<Tensor<'_>, String> {
    const MAX_AXES: usize = 32;
    match Layout::new(dtype, shape).filter(|layout| layout.shape.len() < MAX_AXES) {
        Some(layout) if layout.bytes() == data.len() => Ok((layout, data.into())),
        Some(layout) => Err(format!("a tensor of {layout} has {} bytes of content", data.len())),
        None => Err("the tensor's shape is too large".into()),
    }
}
