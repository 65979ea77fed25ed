//! One file whose footer has been read: its summary, and which of its columns some names mean.

use std::sync::Arc;

use super::file::{Span, TableFile};
use super::rows::{Origin, Projection};
use crate::error::{Place, Quoted};
use crate::format::column::Path;
use crate::source::Names;
use crate::storage::Stamp;
use crate::{Error, Result};

/// All that start-up needs to know of a file.
pub struct Summary {
    pub format: String,
    pub stamp: Stamp,
    pub hash: u64,
    pub spans: Vec<Span>,
    pub decoded_bytes: u64,
    /// A hash of its class names, or 0 without any.
    pub classes: u64,
}

pub struct Opened {
    pub file: Arc<dyn TableFile>,
    format: &'static str,
    pub origin: Arc<Origin>,
}

impl Summary {
    pub fn count(&self) -> u64 {
        self.spans.iter().map(|span| span.rows).sum()
    }

    /// That of a file whose footer is lost.
    pub fn empty() -> Summary {
        let stamp = Stamp { size: 0, modified: 0 };
        Summary {
            format: String::new(),
            stamp,
            hash: 0,
            spans: vec![],
            decoded_bytes: 0,
            classes: 0,
        }
    }
}

impl Opened {
    pub fn new(
        file: Arc<dyn TableFile>,
        format: &'static str,
        url: Option<Arc<str>>,
        name: Vec<u8>,
    ) -> Opened {
        Opened {
            origin: Arc::new(Origin { url, name, schema: file.schema().clone() }),
            file,
            format,
        }
    }

    pub fn summary(&self, stamp: Stamp) -> Summary {
        let (file, classes) = (&self.file, &self.origin.schema.classes);
        let text = || serde_json::to_vec(classes).expect("it is plain data");
        Summary {
            format: self.format.into(),
            stamp,
            hash: file.hash(),
            spans: file.spans(),
            decoded_bytes: file.decoded_bytes(),
            classes: if classes.is_empty() { 0 } else { xxhash_rust::xxh3::xxh3_64(&text()) },
        }
    }

    /// The path of a column that can be read.
    pub fn find(&self, name: &[u8]) -> Result<Option<Path>> {
        let Some((path, kind)) = self.origin.schema.find(name) else { return Ok(None) };
        let Some(what) = kind.unsupported() else { return Ok(Some(path)) };
        let cause = format!(
            "column {} has {what}, which shardline does not read; leave the column out, or write it anew",
            Quoted(name)
        );
        Err(Error::invalid(self.place().blame(cause).to_string()))
    }

    pub fn place(&self) -> Place {
        Place { url: self.origin.url.clone(), ..Place::default() }
    }

    pub fn project(&self, names: &Names) -> Result<(Projection, Vec<Path>)> {
        let mut paths = Vec::<Path>::new();
        let mut number = |name: &[u8]| -> Result<_> {
            Ok(self.find(name)?.map(|path| {
                paths.iter().position(|known| *known == path).unwrap_or_else(|| {
                    paths.push(path);
                    paths.len() - 1
                })
            }))
        };
        let exact = names.exact();
        let each = exact.iter().map(|name| if name.is_empty() { Ok(None) } else { number(name) });
        let (wanted, mut stored) = (each.collect::<Result<_>>()?, Vec::new());
        let all = self.origin.schema.columns.iter().map(|(name, _)| name.as_bytes());
        for name in if names.wants_all() { all.collect() } else { exact } {
            stored.extend(number(name)?.map(|at| (String::from_utf8_lossy(name).into(), at)));
        }
        Ok((Projection { origin: self.origin.clone(), wanted, stored }, paths))
    }
}
