//! Stored samples as Python objects.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use shardline_core::source::Stored;
use shardline_core::source::tar::TarSample;

use crate::buffers::share;
use crate::strings::text;
use crate::values::{element, value};

/// The strings that repeat from sample to sample, made and hashed once.
#[derive(Default)]
pub struct Strings {
    url: Option<(Arc<str>, Py<PyString>)>,
    fields: Vec<(Vec<u8>, Py<PyString>)>,
}

impl Strings {
    /// A tar sample or a table's row as a dict, or a record's bytes.
    pub fn object<'py>(
        &mut self,
        py: Python<'py>,
        sample: Stored,
        copy: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        match sample {
            Stored::Members(mut sample) => self.dict(py, &mut sample, copy).map(Bound::into_any),
            Stored::Record(record) => share(py, record, copy),
            Stored::Values(values) => {
                let dict = PyDict::new(py);
                for (name, own) in &values {
                    dict.set_item(self.field(py, name)?, value(py, own.value())?)?;
                }
                Ok(dict.into_any())
            }
            Stored::Row(row) => {
                let (dict, [key_name, url_name]) = (PyDict::new(py), reserved_keys(py));
                dict.set_item(key_name, text(py, &row.key)?)?;
                row.url.iter().try_for_each(|url| dict.set_item(url_name, &**url))?;
                for (name, column) in &row.columns {
                    dict.set_item(self.field(py, name.as_bytes())?, element(py, column.get(0))?)?;
                }
                Ok(dict.into_any())
            }
        }
    }

    pub fn dict<'py>(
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
