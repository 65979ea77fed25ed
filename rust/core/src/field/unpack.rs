//! Values that are compressed one by one, as `json.gz` is.

use std::io::Read;

use super::stored::as_string;
use super::{FieldError, Unpacking, bad};
use crate::format::signature::Signature;
use crate::limits::DECOMPRESSED_BYTES;
use crate::runtime::memory::{OutOfMemory, copied};
use crate::source::Value;
use crate::storage::Input;
use crate::storage::compression::Compression;
use crate::storage::sink::is_compressed;

impl Unpacking {
    /// The same for values of these names, at less cost for each.
    pub fn for_names(self, names: &[Vec<u8>]) -> Unpacking {
        let is_plain = |name: &Vec<u8>| !is_compressed(&String::from_utf8_lossy(name));
        if self == Unpacking::ByName && names.iter().all(is_plain) {
            Unpacking::Never
        } else {
            self
        }
    }
}

/// The content of the value `name`, if that is compressed.
#[inline]
pub fn unpacked(name: &[u8], value: Value, when: Unpacking) -> Result<Option<Vec<u8>>, FieldError> {
    match (when != Unpacking::Never).then(|| as_string(value)).flatten() {
        Some(data @ [0x1f | 0x28 | 0x78 | 0xfd | b'B', _, _, _, _, ..]) => unpack(name, data, when),
        _ => Ok(None),
    }
}

fn unpack(name: &[u8], data: &[u8], when: Unpacking) -> Result<Option<Vec<u8>>, FieldError> {
    // Text can begin as bzip2 and zlib do.
    let is_sure = when == Unpacking::ByContent
        && matches!(Signature::of(data), Some(Signature::Gzip | Signature::Zstd | Signature::Xz));
    let is_packed = is_sure || is_compressed(&String::from_utf8_lossy(name));
    let Some(compression) = is_packed.then(|| Compression::detect(data)).flatten() else {
        return Ok(None);
    };
    let input = Input::from_memory("".into(), copied(data)?.into(), 0);
    let (mut bytes, most) = (Vec::new(), DECOMPRESSED_BYTES.get());
    let read = compression
        .reader(input)
        .and_then(|own| own.take(most.saturating_add(1)).read_to_end(&mut bytes));
    match read {
        Ok(count) if count as u64 > most => {
            Err(bad(format!("decompressed, it {}", DECOMPRESSED_BYTES.exceeded())))
        }
        Ok(_) => Ok(Some(bytes)),
        Err(error) if error.kind() == std::io::ErrorKind::OutOfMemory => {
            Err(OutOfMemory(None).into())
        }
        Err(error) => Err(bad(format!("its compression is corrupt or truncated: {error}"))),
    }
}
