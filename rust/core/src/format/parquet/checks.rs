//! Bounds the counts in a page for which the `parquet` crate would allocate without a check.

use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::Parsed;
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
    let has_valid_lengths = || {
        let mut rest = values_of(page, column)?;
        (0..streams).try_for_each(|_| skip_deltas(&mut rest, count))
    };
    let limit = if page.is_data_page() { max_values } else { 8 * page.buffer().len() as u64 };
    match count <= limit && (streams == 0 || has_valid_lengths().is_some()) {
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

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?.iter().rev();
    Some(digits.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// Skips integers in the encoding DELTA_BINARY_PACKED, of which there may be `max_count`.
fn skip_deltas(bytes: &mut &[u8], max_count: u64) -> Option<()> {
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
    Some(())
}
