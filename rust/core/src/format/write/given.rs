//! A caller's sample of names and values, stored as webdataset and TensorFlow would store it.

use std::borrow::Cow;

use super::example::{self, List};
use super::keys::{stem_and_suffix, writable};
use super::{suffix, tar};
use crate::error::Quoted;
use crate::format::signature::IMAGE_SUFFIXES;
use crate::format::tar::{is_meta, lower};
use crate::{Error, Result, runtime::memory};

/// The suffixes under which webdataset keeps an integer as decimal text.
const INTEGER_SUFFIXES: [&[u8]; 7] = [b"cls", b"cls2", b"class", b"count", b"index", b"inx", b"id"];
/// More than a record's frame, or the tags and lengths of a feature, can take.
const FRAME_BYTES: usize = 64;

pub enum Plain<'a> {
    Bytes(Cow<'a, [u8]>),
    Text(Cow<'a, [u8]>),
    Int(i64),
    Other,
}

/// One of a sample's values, in the caller's own form.
pub trait Given {
    fn name(&self) -> Result<Cow<'_, [u8]>>;

    fn plain(&self) -> Result<Plain<'_>>;

    /// The tar member for a value that is not stored as it is, by the suffix of its name.
    fn encoded(&self) -> Result<Vec<u8>>;

    /// A value that is no string, as a flat list. `None` if it is of mixed kinds.
    fn flattened(&self) -> Result<Option<List<'_>>>;
}

/// A float as an Example holds it. It may lose digits after the point, but none before.
pub fn narrowed(wide: f64) -> Result<f32, String> {
    const MAX_EXACT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;
    let narrow = wide as f32;
    if wide.abs() > MAX_EXACT && f64::from(narrow) != wide.trunc() {
        return Err(format!(
            "an Example holds floats as float32, which would change {wide:?} to {:?}; store it as \
             an int or as text, or convert it to float32 yourself",
            f64::from(narrow)
        ));
    }
    Ok(narrow)
}

/// Appends a tar's sample. Gives its key, and whether that had to be changed.
pub fn tar_sample(out: &mut Vec<u8>, values: &[impl Given]) -> Result<(Vec<u8>, bool)> {
    let (mut key, mut members) = (None, Vec::with_capacity(values.len()));
    for value in values {
        let field = value.name()?;
        if *field == *b"__key__" {
            let (Plain::Bytes(own) | Plain::Text(own)) = value.plain()? else {
                return Err(Error::Mistyped("__key__ must be a string".into()));
            };
            key = Some(own);
        } else if !is_meta(&field) {
            let data = match value.plain()? {
                Plain::Bytes(data) => data,
                Plain::Text(data) if !field.ends_with(b".gz") => data,
                Plain::Int(int) if INTEGER_SUFFIXES.contains(&suffix(&field)) => {
                    int.to_string().into_bytes().into()
                }
                _ => value.encoded()?.into(),
            };
            members.push((field, data));
        }
    }
    let given = key.ok_or_else(|| Error::invalid("a tar sample needs a __key__"))?;
    let key = key_to_write(&given, &members);
    memory::reserve(out, tar::room_for(&members))?;
    tar::sample(out, &key, &mut members).map_err(Error::Invalid)?;
    Ok((key.to_vec(), key != given))
}

/// The key of a `Folder`'s sample is its file's name, and that of a row or record ends in `:NUMBER`.
/// These are changed as `pack` would change them. Any other that has a dot is a mistake.
fn key_to_write<'a>(key: &'a [u8], members: &[tar::Member]) -> Cow<'a, [u8]> {
    const OTHER_SUFFIXES: [&str; 9] =
        ["txt", "json", "npy", "npz", "wav", "flac", "mp3", "ogg", "mp4"];
    let Some((stem, suffix)) = stem_and_suffix(key) else { return key.into() };
    let (suffix, mut known) = (lower(suffix), IMAGE_SUFFIXES.iter().chain(&OTHER_SUFFIXES));
    let number = suffix.rsplit(|&byte| byte == b':').next().filter(|own| own.len() < suffix.len());
    if known.any(|own| *own.as_bytes() == *suffix)
        || members.iter().any(|(field, _)| lower(field) == suffix)
    {
        writable(stem)
    } else if number
        .is_some_and(|digits| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
    {
        writable(key)
    } else {
        key.into()
    }
}

/// Appends a framed Example.
pub fn example(out: &mut Vec<u8>, values: &[impl Given]) -> Result<()> {
    let (mut features, mut room) = (Vec::with_capacity(values.len()), 0);
    for value in values {
        let name = value.name()?;
        if *name == *b"__url__" {
            continue;
        }
        let list = match value.plain()? {
            Plain::Bytes(string) | Plain::Text(string) => List::string(string),
            Plain::Int(int) => List::Ints([int].into_iter().collect()),
            Plain::Other => value.flattened()?.ok_or_else(|| {
                Error::Mistyped(format!(
                    "feature {} must be bytes, text, int64 numbers or floats, not a mixture",
                    Quoted(&name)
                ))
            })?,
        };
        room += name.len() + list.payload() + FRAME_BYTES;
        features.push((name, list));
    }
    memory::reserve(out, room)?;
    example::sample(out, &mut features).map_err(Error::Invalid)
}

/// Appends a framed record of `data` as it is.
pub fn record(out: &mut Vec<u8>, data: &[u8]) -> Result<()> {
    memory::reserve(out, data.len() + FRAME_BYTES)?;
    example::record(out, data);
    Ok(())
}
