//! Where a Parquet file's rows can be cut without reading much twice.

use crate::format::parquet::{Chunk, Footer, Group};
use crate::source::table::Span;

/// A file is cut into about so many spans, of a size within these bounds.
const SPANS_IN_FILE: u64 = 64;
const MIN_SPAN_BYTES: u64 = 128 << 10;
const MAX_SPAN_BYTES: u64 = 2 << 20;
/// A span is so many times what it has in common with its neighbour.
const MIN_OWN_TO_SHARED: u64 = 20;
/// Arrow's writers end a page only after a multiple of so many values.
const WRITE_BATCH: u64 = 1024;

fn stored(chunk: &Chunk) -> u64 {
    chunk.bytes.end - chunk.bytes.start
}

pub fn of_file(Footer { groups, leaves, .. }: &Footer) -> Vec<Span> {
    let bytes: u64 = groups.iter().flat_map(|group| &group.chunks).map(stored).sum();
    let (min_bytes, mut spans) =
        ((bytes / SPANS_IN_FILE).clamp(MIN_SPAN_BYTES, MAX_SPAN_BYTES), vec![]);
    for group in groups {
        let chunks = group.chunks.iter().zip(leaves);
        let (largest, leaf) =
            chunks.max_by_key(|(chunk, _)| stored(chunk)).expect("rows have columns");
        let dictionaries: u64 =
            group.chunks.iter().map(|chunk| chunk.shared_dictionary_bytes).sum();
        let bytes: u64 = group.chunks.iter().map(stored).sum();
        // In a column of lists, a page is found only by decoding all before it.
        let is_costly =
            leaf.descriptor.max_rep_level() > 0 || dictionaries > bytes / MIN_OWN_TO_SHARED;
        let rows = group.rows.end - group.rows.start;
        match largest.pages.is_empty() {
            true => spans.push(Span { rows, step: rows_in_page(largest, rows), is_costly }),
            false => at_pages(group, largest, min_bytes, &mut spans),
        }
    }
    spans
}

/// A guess, for a chunk without a page index.
fn rows_in_page(chunk: &Chunk, rows: u64) -> u64 {
    let pages = chunk.likely_pages();
    let rounded = rows.div_ceil(pages).next_multiple_of(WRITE_BATCH);
    if rows.div_ceil(rounded) == pages { rounded.min(rows) } else { rows.div_ceil(pages) }
}

/// Cuts where pages of the `largest` chunk begin. A span that shares much with its neighbours
/// wherever it is cut, such as a dictionary, is left to be cut only for a window that needs that.
fn at_pages(group: &Group, largest: &Chunk, min_bytes: u64, spans: &mut Vec<Span>) {
    let rows = group.rows.end - group.rows.start;
    let bytes: u64 = group.chunks.iter().map(stored).sum();
    let bytes_in = |count: u64| (u128::from(bytes) * u128::from(count) / u128::from(rows)) as u64;
    let (mut start, mut pages) = (0, 0);
    for cut in largest.pages.iter().map(|page| page.row).filter(|&cut| cut > 0) {
        pages += 1;
        let own = bytes_in((cut - start).min(rows - cut));
        let shared = || group.chunks.iter().map(|chunk| shared_at(chunk, cut)).sum::<u64>();
        if cut > start && (cut == rows || own >= min_bytes && own / MIN_OWN_TO_SHARED >= shared()) {
            spans.push(Span {
                rows: cut - start,
                step: (cut - start).div_ceil(pages),
                is_costly: true,
            });
            (start, pages) = (cut, 0);
        }
    }
}

/// What the rows before and after `cut` both need of `chunk`.
fn shared_at(chunk: &Chunk, cut: u64) -> u64 {
    if chunk.pages.is_empty() {
        return stored(chunk);
    }
    let next = chunk.pages.partition_point(|page| page.row < cut);
    let is_within = chunk.pages[next].row > cut;
    chunk.shared_dictionary_bytes
        + u64::from(is_within) * (chunk.pages[next].offset - chunk.pages[next - 1].offset)
}
