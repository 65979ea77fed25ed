//! A Parquet file's footer and page index: where the pages of each column lie.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::basic::{Compression, Encoding, PageType};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::page_index::index_reader::decode_offset_index;

use super::checks::varint;
use super::schema::{self, Content, Leaf, MAX_DEPTH, Node};
use super::{Parsed, library};
use crate::format::column::{Schema, Type};
use crate::format::ipc;

/// The footer's length, and the magic number.
pub const TRAILER_BYTES: u64 = 8;
/// Offsets within a row group have 32 bits.
const MAX_ROWS_IN_GROUP: u64 = i32::MAX as u64;

pub struct Footer {
    pub root: Node,
    pub leaves: Vec<Leaf>,
    /// None is empty.
    pub groups: Vec<Group>,
    pub schema: Schema,
}

pub struct Group {
    /// In the file.
    pub number: usize,
    pub rows: Range<u64>,
    /// One for each leaf.
    pub chunks: Vec<Chunk>,
}

/// The pages of one leaf in one row group.
pub struct Chunk {
    pub bytes: Range<u64>,
    pub(super) codec: Compression,
    /// With nulls and empty lists.
    pub values: u64,
    /// About what it takes in memory.
    pub decoded_bytes: u64,
    /// If the writer has counted them.
    data_pages: Option<u64>,
    /// Those of its dictionary, unless just one page needs that.
    pub shared_dictionary_bytes: u64,
    pub index_bytes: Option<Range<u64>>,
    /// From the page index: each page, a dictionary first, and then the end. Without one it is empty.
    pub pages: Vec<PageStart>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct PageStart {
    pub offset: u64,
    /// How many rows of the group begin before it.
    pub row: u64,
}

/// The length of the footer that comes before the trailer with which `tail` ends.
pub fn footer_bytes(tail: &[u8]) -> Option<Parsed<u64>> {
    match *tail.last_chunk()? {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => Some(Ok(u32::from_le_bytes([a, b, c, d]).into())),
        [_, _, _, _, b'P', b'A', b'R', b'E'] => Some(Err("encryption is not supported".into())),
        _ => None,
    }
}

impl Footer {
    /// `start` is where `bytes` lie in the file.
    pub fn parse(bytes: &[u8], start: u64) -> Parsed<Footer> {
        const STACK_FOR_EACH_ELEMENT: usize = 4 << 10;
        // The library recurses into the schema, which can be as deep as it has elements.
        let elements = match bytes {
            [0x15, _, 0x19, 0xfc, count @ ..] => varint(&mut &count[..]).unwrap_or(0) as usize,
            [0x15, _, 0x19, ..] => 0,
            _ => bytes.len() / 4,
        };
        if elements <= 2 * MAX_DEPTH {
            return Footer::parse_here(bytes, start);
        }
        let stack = (1 << 20) + elements.min(bytes.len()) * STACK_FOR_EACH_ELEMENT;
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(stack);
            let thread = thread.spawn_scoped(scope, || Footer::parse_here(bytes, start));
            let thread = thread.map_err(|error| format!("its schema is too large: {error}"))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn parse_here(bytes: &[u8], start: u64) -> Parsed<Footer> {
        let options = ParquetMetaDataOptions::new()
            .with_encoding_stats_as_mask(false)
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let metadata =
            library(|| ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options)))?;
        let file = metadata.file_metadata();
        let (root, leaves) = schema::parse(file.schema_descr())?;
        let (mut groups, mut end) = (Vec::new(), 0);
        for (number, group) in metadata.row_groups().iter().enumerate() {
            let rows = group.num_rows() as u64;
            if rows > MAX_ROWS_IN_GROUP || group.num_columns() != leaves.len() {
                return Err(format!("row group {number} has an impossible size"));
            }
            if rows > 0 {
                let chunks = group.columns().iter().zip(&leaves);
                let chunks = chunks.map(|(chunk, leaf)| Chunk::new(chunk, leaf, rows, start));
                let chunks = chunks.collect::<Parsed<_>>();
                let chunks = chunks.map_err(|cause| format!("row group {number}: {cause}"))?;
                groups.push(Group { number, rows: end..end + rows, chunks });
                end += rows;
            }
        }
        if end != file.num_rows() as u64 || leaves.is_empty() && end > 0 {
            return Err(format!("it counts {} rows, but holds {end}", file.num_rows()));
        }
        let unsupported = |leaf: usize| {
            let codec = groups.iter().find_map(|group| match group.chunks[leaf].codec {
                Compression::BROTLI(_) => Some("brotli compression".into()),
                Compression::LZO => Some("LZO compression".into()),
                _ => None,
            });
            leaves[leaf].content.clone().err().or(codec)
        };
        let Type::Struct(columns) = root.to_type(&unsupported) else {
            return Err("its schema has no columns".into());
        };
        let entry = |key: &str| {
            let mut entries = file.key_value_metadata()?.iter().rev();
            entries.find(|entry| entry.key == key)?.value.as_deref()
        };
        let mut schema = Schema::new(columns, entry("huggingface"));
        let arrow = entry("ARROW:schema").and_then(|text| BASE64_STANDARD.decode(text).ok());
        if let Some(Ok((ipc::Content::Schema(arrow), _))) = arrow
            .as_ref()
            .and_then(|message| message.get(ipc::PREFIX_BYTES as usize..))
            .map(ipc::describe)
        {
            schema.refuse_permuted(&arrow);
        }
        Ok(Footer { root, leaves, groups, schema })
    }
}

impl Chunk {
    fn new(chunk: &ColumnChunkMetaData, leaf: &Leaf, rows: u64, limit: u64) -> Parsed<Chunk> {
        if chunk.file_path().is_some() {
            return Err("columns that lie in other files are not supported".into());
        }
        // Some writers give 0 for a dictionary that is not there.
        let data = chunk.data_page_offset();
        let start =
            chunk.dictionary_page_offset().filter(|&at| at > 0).map_or(data, |at| at.min(data));
        let (start, values) = (start as u64, chunk.num_values() as u64);
        let end = start.checked_add(chunk.compressed_size() as u64).filter(|&end| end <= limit);
        let is_counted = values == rows || values > rows && leaf.descriptor.max_rep_level() > 0;
        let end = end.filter(|_| is_counted && values < 1 << 48);
        let end = end.ok_or_else(|| format!("column {:?} has an impossible size", leaf.name))?;
        let content = leaf.content.clone().unwrap_or(Content::Bytes);
        let strings = match content {
            Content::Text | Content::Bytes => (chunk.uncompressed_size() as u64).min(1 << 48),
            _ => 0,
        };
        let pages = chunk.page_encoding_stats().map(|all| {
            all.iter()
                .filter(|pages| pages.page_type != PageType::DICTIONARY_PAGE && pages.count > 0)
        });
        let users = pages.clone().map(|all| {
            let encodings = [Encoding::PLAIN_DICTIONARY, Encoding::RLE_DICTIONARY];
            all.filter(|pages| encodings.contains(&pages.encoding))
                .map(|pages| pages.count as u64)
                .sum::<u64>()
        });
        let index = chunk.offset_index_offset().zip(chunk.offset_index_length());
        let index =
            index.and_then(|(at, bytes)| Some(at as u64..(at as u64).checked_add(bytes as u64)?));
        Ok(Chunk {
            bytes: start..end,
            codec: chunk.compression(),
            values,
            decoded_bytes: values * content.width() as u64 + strings,
            data_pages: pages.clone().map(|all| all.map(|pages| pages.count as u64).sum()),
            shared_dictionary_bytes: if users == Some(1) {
                0
            } else {
                (data as u64).min(end) - start
            },
            index_bytes: index.filter(|index| index.end <= limit),
            pages: Vec::new(),
        })
    }

    /// How many data pages it has, or else a guess.
    pub fn likely_pages(&self) -> u64 {
        const USUAL_PAGE_BYTES: u64 = 1 << 20;
        self.data_pages.unwrap_or((self.bytes.end - self.bytes.start) / USUAL_PAGE_BYTES).max(1)
    }

    pub fn is_compressed(&self) -> bool {
        self.codec != Compression::UNCOMPRESSED
    }

    /// `bytes` are those at `index_bytes`. An index that does not fit is not used.
    pub fn set_index(&mut self, bytes: &[u8], rows: u64) {
        let Ok(index) = library(|| decode_offset_index(bytes)) else { return };
        let first = PageStart { offset: self.bytes.start, row: 0 };
        let listed = index.page_locations().iter();
        let listed = listed
            .map(|page| PageStart { offset: page.offset as u64, row: page.first_row_index as u64 });
        let last = PageStart { offset: self.bytes.end, row: rows };
        let mut pages: Vec<_> = [first].into_iter().chain(listed).chain([last]).collect();
        let starts_at_zero = pages.len() > 2 && pages[1].row == 0;
        pages.dedup();
        if starts_at_zero && pages.is_sorted_by(|a, b| a.offset < b.offset && a.row <= b.row) {
            self.pages = pages;
        }
    }
}
