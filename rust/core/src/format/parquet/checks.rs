//! Bounds the counts in a page for which the `parquet` crate would allocate without a check.

use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int32Type;
use parquet::schema::types::{ColumnDescriptor, Type};

use super::queue::Queue;
use super::{Parsed, library};
use crate::limits::DECOMPRESSED_BYTES;

/// `width` is what a decoded value takes, and `max_values` is how many the whole chunk has.
pub fn check(page: &Page, column: &ColumnDescriptor, width: usize, max_values: u64) -> Parsed<()> {
    let count = u64::from(page.num_values());
    DECOMPRESSED_BYTES.check(count * (width as u64 + 4)).map_err(|limit| format!("it {limit}"))?;
    let streams = match page.encoding() {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => 0,
    };
    let (mut rest, mut lengths) = (values_of(page, column), Vec::new());
    for _ in 0..streams {
        let all = rest;
        let found = rest.as_mut().and_then(|rest| skip_deltas(rest, count));
        lengths.push(all.zip(found).ok_or("its lengths are corrupt")?);
    }
    if let [(prefixes, count), _] = lengths[..] {
        let shared = sum_of(page.buffer().slice_ref(prefixes), count as u32)?;
        DECOMPRESSED_BYTES.check(shared).map_err(|limit| format!("it {limit}"))?;
    }
    let limit = if page.is_data_page() { max_values } else { 8 * page.buffer().len() as u64 };
    match count <= limit {
        true => Ok(()),
        false => Err("it counts more values than it can hold".into()),
    }
}

/// What follows the levels.
fn values_of<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<&'a [u8]> {
    match *page {
        Page::DataPageV2 { ref buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            buf.get(def_levels_byte_len as usize + rep_levels_byte_len as usize..)
        }
        Page::DataPage { ref buf, def_level_encoding, rep_level_encoding, .. } => {
            let levels = [
                (column.max_rep_level(), rep_level_encoding),
                (column.max_def_level(), def_level_encoding),
            ];
            levels.iter().filter(|(max, _)| *max > 0).try_fold(&buf[..], |rest, (_, encoding)| {
                let (length, rest) =
                    rest.split_first_chunk().filter(|_| *encoding == Encoding::RLE)?;
                rest.get(u32::from_le_bytes(*length) as usize..)
            })
        }
        Page::DictionaryPage { .. } => None,
    }
}

pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?.iter().rev();
    Some(digits.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// Skips integers in the encoding DELTA_BINARY_PACKED, and gives their count.
fn skip_deltas(bytes: &mut &[u8], max_count: u64) -> Option<u64> {
    let (in_block, miniblocks, count, _first) =
        (varint(bytes)?, varint(bytes)?, varint(bytes)?, varint(bytes)?);
    let in_miniblock = in_block.checked_div(miniblocks).filter(|n| (1..1 << 32).contains(n))?;
    let mut left = Some(count.saturating_sub(1)).filter(|_| count <= max_count)?;
    while left > 0 {
        let _least = varint(bytes)?;
        for &bits in bytes.split_off(..miniblocks as usize)? {
            let length = if left > 0 { (in_miniblock * u64::from(bits) / 8) as usize } else { 0 };
            *bytes = bytes.get(length..).unwrap_or_default();
            left = left.saturating_sub(in_miniblock);
        }
    }
    Some(count)
}

/// Of `count` integers in that encoding.
fn sum_of(buf: Bytes, count: u32) -> Parsed<u64> {
    library(|| {
        let lengths = Type::primitive_type_builder("", Physical::INT32).build()?;
        let column = ColumnDescriptor::new(lengths.into(), 0, 0, "".into());
        let (sender, queue) = Queue::new();
        _ = sender.send(Page::DataPage {
            buf,
            num_values: count,
            encoding: Encoding::DELTA_BINARY_PACKED,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        });
        let (mut reader, mut all) =
            (ColumnReaderImpl::<Int32Type>::new(column.into(), queue), vec![]);
        reader.read_records(usize::MAX, None, None, &mut all)?;
        Ok(all.into_iter().map(|length| u64::from(length as u32)).sum())
    })
}
