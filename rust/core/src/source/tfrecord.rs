//! The records of a TFRecord shard.

use std::sync::Arc;

use bytes::Bytes;

use super::{OnCorruption, Walker, corrupt_at, scan_for};
use crate::error::{DataError, Place};
use crate::format::foreign::{SHOWN_BYTES, beginning};
use crate::format::tfrecord::{self, FOOTER, HEADER};
use crate::storage::Input;
use crate::{Error, Result};

/// A record whose length has been checked. Its data has not, so that workers can share that.
pub struct Record {
    pub url: Arc<str>,
    pub offset: u64,
    /// The data and its CRC.
    pub body: Bytes,
}

impl Record {
    /// The record that fills `bytes` exactly, if one does.
    pub fn exactly(url: Arc<str>, offset: u64, mut bytes: Bytes) -> Option<Record> {
        let length = tfrecord::length(bytes.first_chunk()?).ok()?;
        bytes::Buf::advance(&mut bytes, HEADER);
        let whole = bytes.len().checked_sub(FOOTER)? as u64 == length;
        whole.then_some(Record { url, offset, body: bytes })
    }

    /// The data, once its CRC is found right.
    pub fn data(&self) -> Result<&[u8], DataError> {
        tfrecord::data(&self.body).map_err(|fault| corrupt_at(&self.url, self.offset, fault))
    }
}

pub struct Records {
    input: Input,
    on_corruption: OnCorruption,
    ended: bool,
    end_check: Option<EndCheck>,
}

/// Fails if an input that has ended between two records should have gone on.
pub type EndCheck = fn(&Input) -> Result<()>;

impl Records {
    pub fn new(input: Input, on_corruption: OnCorruption) -> Self {
        Records { input, on_corruption, ended: false, end_check: None }
    }

    pub fn with_end_check(self, check: EndCheck) -> Self {
        Records { end_check: Some(check), ..self }
    }

    /// Skips the next record, and gives its start and end.
    pub fn next_span(&mut self) -> Result<Option<(u64, u64)>> {
        let Some((offset, size)) = self.header()? else { return Ok(None) };
        if !self.input.skip(size)? {
            return Err(self.cut_in_body(offset, size));
        }
        Ok(Some((offset, self.input.offset())))
    }

    /// Consumes a header, and gives its offset and the size of the body.
    fn header(&mut self) -> Result<Option<(u64, u64)>> {
        let offset = self.input.offset();
        if self.ended || self.input.peek(HEADER).inspect_err(|_| self.ended = true)?.is_empty() {
            let check = self.end_check.take().filter(|_| !self.ended);
            return check.map_or(Ok(()), |check| check(&self.input)).map(|()| None);
        }
        match self.input.peek(0)?.first_chunk().map(tfrecord::length) {
            Some(Ok(length)) => {
                self.input.advance(HEADER);
                Ok(Some((offset, length.saturating_add(FOOTER as u64))))
            }
            Some(Err(fault)) => {
                let cause = match offset {
                    0 => {
                        let start = beginning(self.input.peek(SHOWN_BYTES)?);
                        format!("{fault}, or this is not a TFRecord file: it {start}")
                    }
                    _ => fault.to_string(),
                };
                if self.on_corruption == OnCorruption::Stop {
                    return Err(self.end_with(offset, &cause));
                }
                let found = scan_for(&mut self.input, HEADER - 1, tfrecord::find_header)?;
                let goal = if found { "the next valid record" } else { "the end of the shard" };
                let skipped = self.input.offset() - offset;
                let cause = format!("{cause}; {skipped} bytes lie before {goal}");
                Err(Place::at(self.input.url(), offset).blame(cause).into())
            }
            None => Err(self.end_with(offset, "the shard is truncated in a record's header")),
        }
    }

    fn cut_in_body(&mut self, offset: u64, size: u64) -> Error {
        let length = size - FOOTER as u64;
        self.end_with(offset, &format!("the shard is truncated in a record of {length} bytes"))
    }

    fn end_with(&mut self, offset: u64, cause: &str) -> Error {
        self.ended = true;
        corrupt_at(self.input.url(), offset, cause).into()
    }
}

impl Walker for Records {
    type Item = Record;

    fn next(&mut self) -> Result<Option<Record>> {
        let Some((offset, size)) = self.header()? else { return Ok(None) };
        let length = size - FOOTER as u64;
        if let Err(exceeded) = self.input.may_take(length) {
            self.ended = self.on_corruption == OnCorruption::Stop || !self.input.skip(size)?;
            return Err(Place::at(self.input.url(), offset)
                .blame(format!("a record of {length} bytes {exceeded}"))
                .into());
        }
        match self.input.take(size)? {
            Some(body) => Ok(Some(Record { url: self.input.url().clone(), offset, body })),
            None => Err(self.cut_in_body(offset, size)),
        }
    }

    fn input(&self) -> &Input {
        &self.input
    }
}

/// The data of each record, with both CRCs checked.
pub struct Checked(pub Records);

impl Walker for Checked {
    type Item = Bytes;

    fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(mut record) = self.0.next()? else { return Ok(None) };
        record.body.truncate(record.data()?.len());
        Ok(Some(record.body))
    }

    fn input(&self) -> &Input {
        self.0.input()
    }
}
