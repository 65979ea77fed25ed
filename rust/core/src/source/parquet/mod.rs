//! A Parquet file as a table.

mod chunk;
mod headers;
mod spans;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_64;

use super::table::{Part, Reader, Span, TableFile, overlapping};
use crate::error::DataError;
use crate::format::column::{Column, Path, Schema};
use crate::format::parquet::{Footer, Group, Node, PageStart, TRAILER_BYTES, footer_bytes};
use crate::runtime::scheduler::in_parallel;
use crate::storage::ranges::cover;
use crate::{Error, Interrupt, Result, limits};
use chunk::ChunkReader;
pub use chunk::PageCache;

/// Most footers lie within so much of a file's end, which is also what its hash covers.
const TAIL_BYTES: u64 = 16 << 10;
const REMOTE_LEAVES_AT_ONCE: usize = 16;

pub struct ParquetFile {
    footer: Footer,
    hash: u64,
    /// By group and leaf, for chunks without a page index: the pages that reading has found.
    found_pages: Vec<Mutex<Vec<PageStart>>>,
    pages: Arc<PageCache>,
    /// Tells its pages from those of other files there.
    key: u64,
}

impl ParquetFile {
    /// `None` if it does not end as a Parquet file does.
    pub fn open(reader: &mut Reader, pages: &Arc<PageCache>, key: u64) -> Result<Option<Self>> {
        let size = reader.size();
        let tail = reader.get(size.saturating_sub(TAIL_BYTES)..size, 0)?;
        let Some(length) = footer_bytes(&tail) else { return Ok(None) };
        let end = size - TRAILER_BYTES;
        let length =
            length.map_err(|cause| Error::invalid(reader.corrupt(end, cause).to_string()))?;
        let corrupt = |reader: &Reader, at, cause: &dyn std::fmt::Display| {
            reader.corrupt(at, format!("the Parquet footer is corrupt: {cause}"))
        };
        let start = end.checked_sub(length);
        let start = start.ok_or_else(|| corrupt(reader, end, &"it is longer than the file"))?;
        let fits = limits::DECOMPRESSED_BYTES.check(length);
        fits.map_err(|limit| reader.corrupt(start, format!("the Parquet footer {limit}")))?;
        let bytes = reader.get(start..end, 0)?;
        let mut footer =
            Footer::parse(&bytes, start).map_err(|cause| corrupt(reader, start, &cause))?;
        let chunks = footer.groups.iter().flat_map(|group| &group.chunks);
        let indexes = chunks.filter_map(|chunk| chunk.index_bytes.clone()).collect();
        reader.read_ahead(cover(indexes, |end| end + TAIL_BYTES))?;
        for Group { rows, chunks, .. } in &mut footer.groups {
            for chunk in chunks {
                if let Some(range) = chunk.index_bytes.clone().filter(|range| !range.is_empty()) {
                    chunk.set_index(&reader.get(range, start)?, rows.end - rows.start);
                }
            }
        }
        let found_pages =
            footer.groups.iter().flat_map(|group| &group.chunks).map(|_| Mutex::default());
        let (found_pages, pages) = (found_pages.collect(), pages.clone());
        let hash = xxh3_64(if bytes.len() > tail.len() { &bytes } else { &tail });
        Ok(Some(ParquetFile { footer, hash, found_pages, pages, key }))
    }

    fn chunk<'a>(&'a self, group: &'a Group, leaf: usize, rows: &Range<u64>) -> ChunkReader<'a> {
        let number = self.footer.groups.partition_point(|other| other.number < group.number);
        ChunkReader {
            group,
            leaf: &self.footer.leaves[leaf],
            chunk: &group.chunks[leaf],
            rows: rows.start - group.rows.start..rows.end - group.rows.start,
            found_pages: &self.found_pages[number * self.footer.leaves.len() + leaf],
            cache: &self.pages,
            file_key: self.key,
        }
    }

    /// `rows` count within the file, and are all of `group`.
    fn columns(
        &self,
        group: &Group,
        rows: &Range<u64>,
        nodes: &[Node],
        reader: &Reader,
        interrupt: &Interrupt,
    ) -> Result<Vec<Column>> {
        let waits = reader.is_remote() && *rows != group.rows;
        let threads = if waits { REMOTE_LEAVES_AT_ONCE } else { 1 };
        in_parallel(nodes.len(), threads, interrupt, |number, interrupt| {
            let chunks =
                nodes[number].leaves().into_iter().map(|leaf| self.chunk(group, leaf, rows));
            let chunks: Vec<_> = chunks.collect();
            let levels = chunks.iter().map(|chunk| chunk.read(reader.clone(), interrupt));
            let (levels, count) = (levels.collect::<Result<Vec<_>>>()?, rows.end - rows.start);
            let column = nodes[number].assemble(&self.footer.leaves, &levels, count as usize);
            column.map_err(|cause| chunks[0].corrupt(reader, chunks[0].chunk.bytes.start, &cause))
        })
    }

    /// Where the page index shows which rows a corrupt page holds, the others are not lost with it.
    fn salvage(
        &self,
        group: &Group,
        rows: Range<u64>,
        loss: DataError,
        nodes: &[Node],
        reader: &Reader,
        interrupt: &Interrupt,
    ) -> Result<Vec<Part>> {
        let pages = group.chunks.iter().flat_map(|chunk| chunk.pages.windows(2));
        let page = pages.into_iter().find(|page| Some(page[0].offset) == loss.place.offset);
        let cuts = page.into_iter().flatten().map(|page| group.rows.start + page.row);
        let cuts = cuts.filter(|cut| rows.contains(cut)).chain([rows.start, rows.end]);
        let cuts = Vec::from_iter(BTreeSet::from_iter(cuts));
        if cuts.len() == 2 {
            return Ok(vec![Part { rows, columns: Err(loss) }]);
        }
        let parts = cuts
            .windows(2)
            .map(|ends| self.parts(group, ends[0]..ends[1], nodes, reader, interrupt));
        Ok(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn parts(
        &self,
        group: &Group,
        rows: Range<u64>,
        nodes: &[Node],
        reader: &Reader,
        interrupt: &Interrupt,
    ) -> Result<Vec<Part>> {
        match self.columns(group, &rows, nodes, reader, interrupt) {
            Err(Error::Data(loss)) => self.salvage(group, rows, *loss, nodes, reader, interrupt),
            columns => Ok(vec![Part { rows, columns: Ok(columns?) }]),
        }
    }
}

impl TableFile for ParquetFile {
    fn schema(&self) -> &Schema {
        &self.footer.schema
    }

    fn rows(&self) -> u64 {
        self.footer.groups.last().map_or(0, |group| group.rows.end)
    }

    fn spans(&self) -> Vec<Span> {
        spans::of_file(&self.footer)
    }

    fn decoded_bytes(&self) -> u64 {
        let chunks = self.footer.groups.iter().flat_map(|group| &group.chunks);
        chunks.fold(0, |sum, chunk| sum.saturating_add(chunk.decoded_bytes))
    }

    fn hash(&self) -> u64 {
        self.hash
    }

    fn memory(&self) -> u64 {
        let chunks = self.footer.groups.iter().flat_map(|group| &group.chunks);
        let bytes: usize =
            chunks.map(|chunk| 2 * size_of_val(chunk) + size_of_val(&chunk.pages[..])).sum();
        let classes = self.footer.schema.classes.iter().flat_map(|(_, names)| names);
        (bytes
            + 1024 * self.footer.leaves.len()
            + classes.map(|name| 2 * (name.len() + 32)).sum::<usize>()) as u64
    }

    fn read(
        &self,
        rows: Range<u64>,
        paths: &[Path],
        reader: &mut Reader,
        interrupt: &Interrupt,
    ) -> Result<Vec<Part>> {
        let nodes: Vec<_> = paths.iter().map(|path| self.footer.root.within(path)).collect();
        let leaves: Vec<_> = nodes.iter().flat_map(Node::leaves).collect();
        let groups =
            Vec::from_iter(overlapping(&self.footer.groups, |group| group.rows.clone(), rows));
        let ranges = groups.iter().flat_map(|(group, rows)| {
            leaves.iter().filter_map(move |&leaf| self.chunk(group, leaf, rows).own_bytes())
        });
        reader.read_ahead(ranges.collect())?;
        let parts = groups
            .into_iter()
            .map(|(group, rows)| self.parts(group, rows, &nodes, reader, interrupt));
        Ok(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}
