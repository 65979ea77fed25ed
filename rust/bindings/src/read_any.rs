//! An iterator over shards of either format that tells where each sample lies.

use std::sync::Arc;

use pyo3::prelude::*;
use shardline_core::Result;
use shardline_core::source::Walker;
use shardline_core::source::tar::Keep;
use shardline_core::source::{AnyWalker, Stored, open_shard};
use shardline_core::storage::Input;

use crate::reader::{Reader, reader_methods};
use crate::samples::Strings;
use crate::sources::Sources;
use crate::verify::Checksums;

struct Placed(AnyWalker);

impl Walker for Placed {
    /// The shard, the offset and the stored size, with the sample once it is checked.
    type Item = (Arc<str>, u64, u64, Stored);

    fn next(&mut self) -> Result<Option<Self::Item>> {
        let Some(sample) = self.0.next()? else { return Ok(None) };
        let (offset, bytes) = (sample.place().offset.unwrap_or(0), sample.stored_bytes());
        Ok(Some((self.input().url().clone(), offset, bytes, sample.stored()?)))
    }

    fn input(&self) -> &Input {
        self.0.input()
    }
}

type Item<'py> = (String, u64, u64, Bound<'py, PyAny>);

#[pyclass(frozen, module = "shardline._native")]
pub struct AnyReader {
    reader: Reader<Placed>,
}

reader_methods!(AnyReader {
    #[new]
    fn new(py: Python, sources: &Sources, on_error: &str, checksums: Option<&Checksums>) -> PyResult<Self> {
        let checksums = checksums.map(|own| own.0.clone());
        let open = move |input, on_corruption| {
            let input = if let Some(all) = &checksums { all.tap(input) } else { input };
            Ok(Placed(AnyWalker::new(open_shard(input, None, on_corruption)?, Keep::All, on_corruption)))
        };
        Ok(AnyReader { reader: Reader::opening(py, sources, on_error, "read", open)? })
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Item<'py>>> {
        let Some((url, offset, bytes, sample)) = self.reader.next(py)? else { return Ok(None) };
        Ok(Some((url.to_string(), offset, bytes, Strings::default().object(py, sample, false)?)))
    }
});
