//! An Arrow IPC file, in the file format (Feather) or in the stream format that `datasets` caches.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::{Buf, Bytes};
use xxhash_rust::xxh3::Xxh3;

use super::columns;
use crate::format::column::{Path, Schema};
use crate::format::foreign::wrong_format;
use crate::format::ipc::{self, Content, Dictionaries, PREFIX_BYTES, TRAILER_BYTES};
use crate::format::signature::Signature;
use crate::runtime::memory::zeroed;
use crate::source::has_shard_header;
use crate::source::table::{Part, Reader, Span, TableFile, overlapping};
use crate::{Error, Interrupt, Result, limits};

/// It is read with a header, which it mostly takes in, and is part of the file's hash.
const START_BYTES: u64 = 4 << 10;

pub struct IpcFile {
    stored_schema: SchemaRef,
    schema: Schema,
    /// None is empty.
    batches: Vec<Batch>,
    hash: u64,
    /// How many times larger its first record batch is once it is decompressed.
    expansion: f64,
}

struct Batch {
    /// In the file.
    number: usize,
    rows: Range<u64>,
    message: Message,
    /// As they stand when it comes.
    dictionaries: Arc<Dictionaries>,
}

struct Message {
    header: Bytes,
    body: Range<u64>,
}

fn corrupt(reader: &Reader, offset: u64, cause: impl std::fmt::Display) -> Error {
    reader.corrupt(offset, format!("the Arrow file is corrupt: {cause}")).into()
}

fn truncated(reader: &Reader) -> Error {
    reader.corrupt(reader.size(), "the file is truncated; fetch it again").into()
}

/// The message at `offset`, or `None` for the end marker.
fn message(
    reader: &mut Reader,
    offset: u64,
    hash: &mut Xxh3,
) -> Result<Option<(Content, Message)>> {
    let size = reader.size();
    let within = |reader: &Reader, start: u64, length| {
        let end = start.checked_add(length).filter(|&end| end <= size);
        end.map(|end| start..end).ok_or_else(|| truncated(reader))
    };
    let prefix = within(reader, offset, PREFIX_BYTES)?;
    let start = reader.get(offset..size.min(offset + START_BYTES), 0)?;
    hash.update(&start);
    let length = ipc::header_bytes(&start[..PREFIX_BYTES as usize]);
    let length = length.ok_or_else(|| corrupt(reader, offset, "no message begins here"))?;
    if length == 0 {
        return Ok(None);
    }
    let header = within(reader, prefix.end, length)?;
    let bytes = Bytes::copy_from_slice(&reader.get(header.clone(), 0)?);
    reader.release(0..offset);
    let (content, length) =
        ipc::describe(&bytes).map_err(|cause| corrupt(reader, offset, cause))?;
    Ok(Some((content, Message { header: bytes, body: within(reader, header.end, length)? })))
}

/// The schema and the offsets of the messages, from the footer of the file format.
fn footer(reader: &mut Reader) -> Result<(arrow_schema::Schema, Vec<u64>)> {
    let end = reader.size().checked_sub(TRAILER_BYTES).ok_or_else(|| truncated(reader))?;
    let trailer = reader.get(end..end + TRAILER_BYTES, 0)?;
    let length = trailer.strip_suffix(ipc::MAGIC).and_then(|rest| rest.first_chunk());
    let start = length.and_then(|&length| end.checked_sub(u32::from_le_bytes(length).into()));
    let start = start.ok_or_else(|| truncated(reader))?;
    ipc::footer(&reader.get(start..end, 0)?).map_err(|cause| corrupt(reader, start, cause))
}

fn expansion(Message { header, body }: &Message, reader: &mut Reader) -> Result<f64> {
    let mut buffers = ipc::compressed_buffers(header);
    buffers.retain(|own| own.end <= body.end - body.start && own.end - own.start >= 8);
    let prefixes = Vec::from_iter(
        buffers.iter().map(|own| body.start + own.start..body.start + own.start + 8),
    );
    reader.read_ahead(prefixes.clone())?;
    let mut bytes = 0.0;
    for (buffer, prefix) in buffers.into_iter().zip(prefixes) {
        // A negative one marks a buffer that is stored as it is.
        let length = u64::try_from(reader.get(prefix, 0)?.get_i64_le());
        bytes += length.unwrap_or(buffer.end - buffer.start).min(1 << 40) as f64;
    }
    Ok((bytes / (body.end - body.start).max(1) as f64).max(1.0))
}

impl IpcFile {
    /// For a file of another kind, the error says what that is.
    pub fn open(reader: &mut Reader, interrupt: &Interrupt) -> Result<IpcFile> {
        let (head, mut hash) = (reader.get(0..reader.size().min(START_BYTES), 0)?, Xxh3::new());
        let (schema, mut listed, mut next) = match Signature::of(&head) {
            _ if has_shard_header(&head) => {
                let cause = "this is a tar or TFRecord shard among Parquet or Arrow files; open \
                             each kind as a Dataset, and join those with +";
                return Err(Error::invalid(reader.corrupt(0, cause).to_string()));
            }
            Some(Signature::Arrow) if head.starts_with(ipc::MAGIC) => {
                let (schema, offsets) = footer(reader)?;
                (schema, Some(offsets.into_iter()), 0)
            }
            Some(Signature::Arrow) => match message(reader, 0, &mut hash)? {
                Some((Content::Schema(schema), message)) => (schema, None, message.body.end),
                _ => return Err(corrupt(reader, 0, "it does not begin with a schema")),
            },
            _ if head.starts_with(b"PAR1") || head.is_empty() => return Err(truncated(reader)),
            _ => {
                let what = wrong_format(&head).map(|what| format!(", but {what}"));
                let cause = format!("this is no Parquet or Arrow file{}", what.unwrap_or_default());
                return Err(reader.corrupt(0, cause).into());
            }
        };
        let (mut batches, mut dictionaries) = (Vec::new(), Arc::<Dictionaries>::default());
        let (mut number, mut count) = (0, 0);
        while let Some(offset) = listed.as_mut().map_or(Some(next), Iterator::next) {
            interrupt.check()?;
            let (content, message) = match (message(reader, offset, &mut hash)?, &listed) {
                (Some(found), _) => found,
                (None, None) if offset + PREFIX_BYTES == reader.size() => break,
                (None, _) => {
                    return Err(corrupt(reader, offset, "it goes on after its end marker"));
                }
            };
            next = message.body.end;
            match content {
                Content::Schema(_) => return Err(corrupt(reader, offset, "it has two schemas")),
                Content::Dictionary => {
                    let body = reader.get(message.body, 0)?.into();
                    ipc::add_dictionary(
                        &message.header,
                        &body,
                        &schema,
                        Arc::make_mut(&mut dictionaries),
                    )
                    .map_err(|cause| corrupt(reader, offset, cause))?
                }
                Content::Batch(rows) => {
                    let (rows, dictionaries) = (count..count + rows, dictionaries.clone());
                    count = rows.end;
                    batches.extend((!rows.is_empty()).then_some(Batch {
                        number,
                        rows,
                        message,
                        dictionaries,
                    }));
                    number += 1;
                }
            }
        }
        Ok(IpcFile {
            expansion: batches
                .first()
                .map_or(Ok(1.0), |first| expansion(&first.message, reader))?,
            schema: (&schema).into(),
            stored_schema: schema.into(),
            batches,
            hash: hash.digest(),
        })
    }

    /// The inner error is what is wrong with it.
    fn decode(
        &self,
        batch: &Batch,
        wanted: &[usize],
        reader: &mut Reader,
    ) -> Result<Result<RecordBatch, String>> {
        let Message { header, body } = &batch.message;
        let ranges = match ipc::ranges(header, body.end - body.start, &self.stored_schema, wanted) {
            Ok(ranges) => ranges,
            Err(cause) => return Ok(Err(cause)),
        };
        if let Err(limit) = limits::RECORD_BYTES.check(body.end - body.start) {
            return Ok(Err(format!("it {limit}")));
        }
        // The pages of other columns are never touched, and so take no memory.
        let mut bytes = zeroed((body.end - body.start) as usize)?;
        let in_file = |range: &Range<u64>| body.start + range.start..body.start + range.end;
        reader.read_ahead(ranges.iter().map(in_file).collect())?;
        for range in &ranges {
            reader.read_into(
                &mut bytes[range.start as usize..range.end as usize],
                in_file(range).start,
            )?;
        }
        reader.release(body.clone());
        Ok(ipc::batch(header, &bytes.into(), &self.stored_schema, &batch.dictionaries, wanted))
    }
}

impl TableFile for IpcFile {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn rows(&self) -> u64 {
        self.batches.last().map_or(0, |batch| batch.rows.end)
    }

    fn spans(&self) -> Vec<Span> {
        self.batches.iter().map(|batch| Span::whole(batch.rows.end - batch.rows.start)).collect()
    }

    fn decoded_bytes(&self) -> u64 {
        let bodies =
            self.batches.iter().map(|batch| batch.message.body.end - batch.message.body.start);
        (bodies.sum::<u64>() as f64 * self.expansion) as u64
    }

    fn hash(&self) -> u64 {
        self.hash
    }

    fn memory(&self) -> u64 {
        let batches =
            self.batches.iter().map(|batch| size_of_val(batch) + batch.message.header.len());
        let dictionaries =
            self.batches.last().into_iter().flat_map(|batch| batch.dictionaries.values());
        batches.chain(dictionaries.map(|values| values.get_array_memory_size())).sum::<usize>()
            as u64
    }

    fn read(
        &self,
        rows: Range<u64>,
        paths: &[Path],
        reader: &mut Reader,
        _: &Interrupt,
    ) -> Result<Vec<Part>> {
        let number = |path: &Path| self.stored_schema.index_of(&path[0]).expect("it is there");
        let wanted =
            Vec::from_iter(std::collections::BTreeSet::from_iter(paths.iter().map(number)));
        let parts =
            overlapping(&self.batches, |batch| batch.rows.clone(), rows).map(|(batch, rows)| {
                let own = rows.start - batch.rows.start..rows.end - batch.rows.start;
                let columns =
                    self.decode(batch, &wanted, reader)?.map(|all| columns(&all, own, paths));
                let columns = columns.map_err(|cause| {
                    let cause = format!("record batch {} is corrupt: {cause}", batch.number);
                    reader.corrupt(batch.message.body.start, cause)
                });
                Ok(Part { rows, columns })
            });
        parts.collect()
    }
}
