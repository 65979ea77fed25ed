//! The iterator that `read_tar` gives.

use std::sync::{Arc, Mutex};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use shardline_core::dataset::Stored;
use shardline_core::reader::tar::{Keep, TarSample, TarSamples};
use shardline_core::reader::{Format, Opened};

use crate::buffers::share;
use crate::reader::{Reader, reader_methods};
use crate::sources::Sources;
use crate::values::text;

/// An iterator over the samples of tar shards.
#[pyclass(frozen, module = "shardline._native")]
pub struct TarReader {
    reader: Reader<TarSamples>,
    copy: bool,
    strings: Mutex<Strings>,
}

reader_methods!(TarReader {
    #[new]
    fn new(py: Python, sources: &Sources, fields: Option<Vec<Vec<u8>>>, copy: bool, on_error: &str, io: &str) -> PyResult<Self> {
        let keep = fields.map_or(Keep::All, |fields| Keep::only(fields.iter().map(Vec::as_slice)));
        let walk = move |opened: Opened, on_damage| TarSamples::new(opened.input, keep.clone(), on_damage);
        let reader = Reader::new(py, sources, Some(Format::Tar), on_error, io, walk)?;
        Ok(TarReader { reader, copy, strings: Mutex::default() })
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(mut sample) = self.reader.next(py)? else { return Ok(None) };
        // Making objects can run the garbage collector, and so another thread.
        match self.strings.try_lock() {
            Ok(mut strings) => strings.dict(py, &mut sample, self.copy).map(Some),
            Err(_) => Strings::default().dict(py, &mut sample, self.copy).map(Some),
        }
    }
});

/// The strings that repeat from sample to sample, made and hashed once.
#[derive(Default)]
pub struct Strings {
    url: Option<(Arc<str>, Py<PyString>)>,
    fields: Vec<(Vec<u8>, Py<PyString>)>,
}

impl Strings {
    /// A tar sample as a dict, or a record's bytes.
    pub fn object<'py>(
        &mut self,
        py: Python<'py>,
        sample: Stored,
        copy: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        match sample {
            Stored::Members(mut sample) => self.dict(py, &mut sample, copy).map(Bound::into_any),
            Stored::Record(record) => share(py, record, copy),
        }
    }

    fn dict<'py>(
        &mut self,
        py: Python<'py>,
        sample: &mut TarSample,
        copy: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (dict, [key_name, url_name]) = (PyDict::new(py), reserved_keys(py));
        dict.set_item(key_name, text(py, &sample.key)?)?;
        self.url.take_if(|(url, _)| !Arc::ptr_eq(url, &sample.url));
        let (_, url) = self
            .url
            .get_or_insert_with(|| (sample.url.clone(), PyString::new(py, &sample.url).unbind()));
        dict.set_item(url_name, &*url)?;
        for member in &mut sample.members {
            if let Some(data) = member.data.take() {
                dict.set_item(self.field(py, &member.field)?, share(py, data, copy)?)?;
            }
        }
        Ok(dict)
    }

    pub fn field<'py>(&mut self, py: Python<'py>, field: &[u8]) -> PyResult<Bound<'py, PyString>> {
        const MOST: usize = 32;
        if let Some((_, string)) = self.fields.iter().find(|(known, _)| known == field) {
            return Ok(string.bind(py).clone());
        }
        let string = text(py, field)?;
        if self.fields.len() < MOST {
            self.fields.push((field.into(), string.clone().unbind()));
        }
        Ok(string)
    }
}

pub fn reserved_keys(py: Python<'_>) -> [&Bound<'_, PyString>; 2] {
    [intern!(py, "__key__"), intern!(py, "__url__")]
}
