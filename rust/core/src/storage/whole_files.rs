//! Reads files of which each is one value, such as an image. Remote ones are read concurrently.

use std::path::Path;

use super::ranges::TAIL_BYTES;
use super::remote::{Contents, Unreadable};
use super::{LocalFile, Location, Seekable};
use crate::{Error, Interrupt, Result, limits};

/// The contents of each file. One of more than `max_bytes` may lose its middle.
pub fn read<'a>(
    files: impl Iterator<Item = &'a Location>,
    max_bytes: u64,
    interrupt: &Interrupt,
) -> Result<Vec<Contents>> {
    let begin = |file: &'a Location| -> Result<Box<dyn FnOnce() -> Result<Contents>>> {
        Ok(match file {
            Location::Local(path) => Box::new(move || read_local(path, max_bytes)),
            Location::Remote(object) => {
                let pending = object.begin_read(Some(max_bytes).filter(|&own| own < u64::MAX))?;
                Box::new(move || pending.wait(interrupt))
            }
        })
    };
    let begun = files.map(begin).collect::<Result<Vec<_>>>()?;
    begun.into_iter().map(|finish| interrupt.check().and_then(|()| finish())).collect()
}

fn read_local(path: &Path, max_bytes: u64) -> Result<Contents> {
    let file = match LocalFile::open(path, &path.to_string_lossy().into()) {
        Err(error @ Error::NotFound(_)) => return Ok(Err(Unreadable::Missing(error))),
        file => file?,
    };
    if limits::RECORD_BYTES.check(file.stamp.size).is_err() {
        return Ok(Err(Unreadable::TooLarge(file.stamp.size)));
    } else if file.stamp.size > max_bytes {
        let ends = [0..max_bytes - TAIL_BYTES, file.stamp.size - TAIL_BYTES..file.stamp.size];
        return Ok(Ok(file.read_joined(&ends)?.into()));
    }
    Ok(Ok(file.into_bytes()?.into()))
}

/// The sizes of those that exist, in no particular order. An outage is an error, since every rank
/// must get the same sizes.
pub fn sizes<'a>(
    files: impl Iterator<Item = &'a Location>,
    interrupt: &Interrupt,
) -> Result<Vec<u64>> {
    let (mut sizes, mut asked) = (Vec::new(), Vec::new());
    for file in files {
        match file {
            Location::Local(path) => sizes.extend(path.metadata().map(|found| found.len())),
            Location::Remote(object) => asked.push(object.begin_size()?),
        }
    }
    for pending in asked {
        sizes.extend(pending.wait(interrupt)?);
    }
    Ok(sizes)
}

/// Why a file of `size` bytes is not read.
pub fn too_large(size: u64) -> String {
    format!("a file of {size} bytes {}", limits::RECORD_BYTES.exceeded())
}
