//! Tells a shard's format and compression by its content.

use super::OnCorruption;
use crate::Result;
use crate::error::{Fault, Place};
use crate::format::foreign::{beginning, wrong_format};
use crate::format::{tar, tfrecord};
use crate::storage::Input;
use crate::storage::compression::Compression;

/// The numbers and names are stored in index files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Tar = 0,
    TfRecord = 1,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Format::Tar => "tar",
            Format::TfRecord => "TFRecord",
        }
    }
}

pub struct Shard {
    /// The decompressed bytes.
    pub input: Input,
    pub format: Format,
    pub compressed: bool,
}

/// Takes the compression off `input`, and checks that a shard of the `expected` format is left.
pub fn open_shard(
    mut input: Input,
    expected: Option<Format>,
    on_corruption: OnCorruption,
) -> Result<Shard> {
    // An HTTP server may gzip what was compressed already.
    const MAX_LAYERS: usize = 2;
    let mut layers = 0;
    let found = loop {
        let found = by_first_header(&mut input)?;
        match Compression::detect(input.peek(0)?) {
            Some(compression) if found.is_none() && layers < MAX_LAYERS => {
                (input, layers) = (compression.decode(input)?, layers + 1);
            }
            _ => break found,
        }
    };
    let place = Place::at(input.url(), 0);
    let format = match (found, expected) {
        (Some(found), Some(expected)) if found != expected => {
            let (found, expected) = (found.name(), expected.name());
            let reader = format!("read_{}", found.to_lowercase());
            let cause = format!("this is not a {expected} file but a {found} file; use {reader}");
            return Err(place.blame(cause).of_kind(Fault::Misfit).into());
        }
        (Some(found), _) => found,
        (None, _) => {
            let name = file_name(input.url()).to_ascii_lowercase();
            let is_named = |parts: [&str; 2]| parts.iter().any(|part| name.contains(part));
            let head = input.peek(if on_corruption == OnCorruption::Stop { 0 } else { 1 << 20 })?;
            let refuse = |cause| Err(place.blame(cause).of_kind(Fault::Misfit).into());
            let by_name = is_named([".tar", ".tgz"]).then_some(Format::Tar);
            // An Example begins with this tag.
            let has_record = head.len() <= tfrecord::HEADER || head[tfrecord::HEADER] == 0x0a;
            let by_name = by_name
                .or((is_named([".tfrec", ".rec"]) || name.contains("-of-") || has_record)
                    .then_some(Format::TfRecord));
            match (wrong_format(head), expected.or_else(|| by_later_header(head)).or(by_name)) {
                (Some(what), _) => return refuse(format!("this is not a shard but {what}")),
                (None, Some(format)) => format,
                (None, None) => {
                    return refuse(format!(
                        "this is not a tar or TFRecord file, or its start is corrupt: it {}; raw \
                         numbers are read with sl.Arrays(x=np.memmap(path, dtype))",
                        beginning(head)
                    ));
                }
            }
        }
    };
    Ok(Shard { input, format, compressed: layers > 0 })
}

fn file_name(url: &str) -> &str {
    url.rsplit(['/', '\\']).next().unwrap_or(url)
}

fn by_first_header(input: &mut Input) -> Result<Option<Format>> {
    // A short TFRecord stream must not wait for a tar block's worth of bytes.
    if tfrecord::is_header(input.peek(tfrecord::HEADER)?) {
        return Ok(Some(Format::TfRecord));
    }
    let head = input.peek(tar::BLOCK)?;
    Ok((has_shard_header(head) || head.starts_with(&[0; tar::BLOCK])).then_some(Format::Tar))
}

/// Whether `head` begins with a tar's header or a TFRecord's.
pub fn has_shard_header(head: &[u8]) -> bool {
    tfrecord::is_header(head)
        || tar::is_header(head)
        || tar::has_magic(head) && Compression::detect(head).is_none()
}

fn by_later_header(head: &[u8]) -> Option<Format> {
    let head = &head[..head.len().min(1 << 20)];
    if head.chunks(tar::BLOCK).any(tar::is_header) {
        return Some(Format::Tar);
    }
    tfrecord::find_header(head).map(|_| Format::TfRecord)
}
