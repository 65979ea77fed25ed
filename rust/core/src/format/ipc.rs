//! The messages of Arrow's IPC format, through the `arrow-ipc` crate.

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_ipc::{Message, convert, reader};
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};

use super::guarded::guarded;
use crate::limits::DECOMPRESSED_BYTES;

/// At both ends of the file format. The stream format has neither.
pub const MAGIC: &[u8] = b"ARROW1";
/// A marker, and the length of the message's header.
pub const PREFIX_BYTES: u64 = 8;
/// The footer's length, and the magic number.
pub const TRAILER_BYTES: u64 = 10;

type Parsed<T> = Result<T, String>;

pub type Dictionaries = HashMap<i64, ArrayRef>;

pub enum Content {
    Schema(Schema),
    Dictionary,
    /// With its rows.
    Batch(u64),
}

fn library<T>(work: impl FnOnce() -> Result<T, ArrowError>) -> Parsed<T> {
    guarded(work)?.map_err(|error| error.to_string())
}

fn message(header: &[u8]) -> Parsed<Message<'_>> {
    arrow_ipc::root_as_message(header).or(Err("a message's header is invalid".into()))
}

/// That of the header which follows `prefix`. Zero ends a stream.
pub fn header_bytes(prefix: &[u8]) -> Option<u64> {
    match *prefix {
        [0xff, 0xff, 0xff, 0xff, a, b, c, d] => i32::from_le_bytes([a, b, c, d]).try_into().ok(),
        _ => None,
    }
}

/// What the message holds, and the length of its body.
pub fn describe(header: &[u8]) -> Parsed<(Content, u64)> {
    let message = message(header)?;
    let content = match (message.header_as_schema(), message.header_as_record_batch()) {
        (Some(schema), _) => Content::Schema(self::schema(schema)?),
        (_, Some(batch)) => {
            let rows = i32::try_from(batch.length()).ok().and_then(|rows| rows.try_into().ok());
            Content::Batch(rows.ok_or("a record batch has an impossible length")?)
        }
        _ if message.header_as_dictionary_batch().is_some() => Content::Dictionary,
        _ => return Err("it holds a message that is not part of a table".into()),
    };
    Ok((content, message.bodyLength() as u64))
}

fn schema(schema: arrow_ipc::Schema) -> Parsed<Schema> {
    match schema.endianness().equals_to_target_endianness() {
        true => library(|| convert::try_fb_to_schema(schema)),
        false => Err("big-endian data is not supported".into()),
    }
}

/// The schema, and the offsets of all dictionaries and then of all record batches.
pub fn footer(bytes: &[u8]) -> Parsed<(Schema, Vec<u64>)> {
    let footer = arrow_ipc::root_as_footer(bytes).or(Err("its footer is invalid"))?;
    let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    let schema = schema(footer.schema().ok_or("its footer has no schema")?)?;
    Ok((schema, blocks.map(|block| block.offset() as u64).collect()))
}

/// `variadic` has the number of data buffers of each view array from this one on.
fn buffers_of(kind: &DataType, variadic: &mut dyn Iterator<Item = i64>) -> usize {
    let layout = arrow_data::layout(kind);
    let own = layout.buffers.len() + usize::from(layout.can_contain_null_mask);
    let own = own + if layout.variadic { variadic.next().unwrap_or(0) as usize } else { 0 };
    if matches!(kind, DataType::Dictionary(..)) {
        return own;
    }
    let empty = ArrayData::new_empty(kind);
    own + empty
        .child_data()
        .iter()
        .map(|child| buffers_of(child.data_type(), variadic))
        .sum::<usize>()
}

/// The parts of a record batch's body, of `body_bytes`, that these of its columns take.
pub fn ranges(
    header: &[u8],
    body_bytes: u64,
    schema: &Schema,
    columns: &[usize],
) -> Parsed<Vec<Range<u64>>> {
    let batch = message(header)?.header_as_record_batch().ok_or("it is no record batch")?;
    let ranges = guarded(|| {
        let mut buffers = batch.buffers().into_iter().flatten();
        let (mut variadic, mut ranges) =
            (batch.variadicBufferCounts().into_iter().flatten(), vec![]);
        for (number, field) in schema.fields().iter().enumerate() {
            let own = buffers.by_ref().take(buffers_of(field.data_type(), &mut variadic));
            let own = own.filter(|buffer| columns.contains(&number) && buffer.length() != 0);
            ranges.extend(own.map(|buffer| (buffer.offset() as u64, buffer.length() as u64)));
        }
        ranges
    })?;
    let within = |(start, length): (u64, u64)| {
        Some(start..start.checked_add(length).filter(|&end| end <= body_bytes)?)
    };
    ranges.into_iter().map(within).collect::<Option<_>>().ok_or("a buffer lies outside it".into())
}

/// Where the buffers of a compressed record batch lie in its body. Each begins with its full length.
pub fn compressed_buffers(header: &[u8]) -> Vec<Range<u64>> {
    let batch = message(header).ok().and_then(|message| message.header_as_record_batch());
    let buffers =
        batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
    let range = |own: &arrow_ipc::Buffer| {
        own.offset() as u64..(own.offset() as u64).saturating_add(own.length() as u64)
    };
    buffers.into_iter().flatten().map(range).collect()
}

/// A compressed buffer begins with the length that the library will allocate.
fn check_sizes(batch: arrow_ipc::RecordBatch, body: &[u8]) -> Parsed<()> {
    let buffers = batch.buffers().into_iter().flatten().filter(|_| batch.compression().is_some());
    let sizes = buffers.filter(|buffer| buffer.length() != 0).filter_map(|buffer| {
        let size = i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?);
        u64::try_from(size).ok()
    });
    DECOMPRESSED_BYTES.check(sizes.max().unwrap_or(0)).map_err(|limit| format!("a buffer {limit}"))
}

/// `body` needs only the [`ranges`] of these columns.
pub fn batch(
    header: &[u8],
    body: &Buffer,
    schema: &SchemaRef,
    dictionaries: &Dictionaries,
    columns: &[usize],
) -> Parsed<RecordBatch> {
    let message = message(header)?;
    let batch = message.header_as_record_batch().ok_or("it is no record batch")?;
    check_sizes(batch, body)?;
    let (schema, version) = (schema.clone(), message.version());
    library(|| {
        reader::read_record_batch(body, batch, schema, dictionaries, Some(columns), &version)
    })
}

pub fn add_dictionary(
    header: &[u8],
    body: &Buffer,
    schema: &Schema,
    all: &mut Dictionaries,
) -> Parsed<()> {
    let message = message(header)?;
    let batch = message.header_as_dictionary_batch().ok_or("it is no dictionary")?;
    check_sizes(batch.data().ok_or("a dictionary has no data")?, body)?;
    library(|| reader::read_dictionary(body, batch, schema, all, &message.version()))
}
