//! Where a file's metadata lies: its pages, its byte ranges, and the user block before it.

use std::ops::Range;

use shardline_core::storage::ranges::cover;

use super::{Plan, Route};

const MIN_PAGE_BYTES: u64 = 4 << 10;
const MAX_PAGE_BYTES: u64 = 16 << 20;
const MAX_WASTE: f64 = 0.1;
/// libhdf5 reads so much of a header whose size it does not know yet.
const GUESSED_BYTES: u64 = 512;
/// The longest that a chunk's line in the table can be, without its position.
const CHUNK_LINE_BYTES: u64 = 104;

/// The least that holds all metadata, unless that would waste too much of the file.
/// `metadata_bytes` leaves out the chunk indexes.
pub fn page_bytes(metadata_bytes: u64, plans: &[&Plan]) -> u64 {
    let needed = metadata_bytes + index_bytes(plans);
    let stored: f64 = plans.iter().map(|plan| plan.facts.stored_bytes as f64).sum();
    let waste = |page: u64| -> f64 {
        let pieces = plans.iter().map(|plan| (plan.chunks() as f64, plan.facts.stored_bytes));
        (pieces.filter(|&(count, _)| count > 0.0))
            .map(|(count, bytes)| count * left_over(bytes as f64 / count, page as f64))
            .sum()
    };
    let mut page = needed.clamp(MIN_PAGE_BYTES, MAX_PAGE_BYTES).next_power_of_two();
    while page > MIN_PAGE_BYTES && waste(page) > MAX_WASTE * stored + needed as f64 {
        page /= 2;
    }
    page
}

/// What is larger than a page takes whole pages. Compressed sizes vary, so on average half a piece
/// or half a page is left over.
fn left_over(piece: f64, page: f64) -> f64 {
    if piece >= page { page / 2.0 } else { piece * piece / (2.0 * page - piece) }
}

fn index_bytes(plans: &[&Plan]) -> u64 {
    let of_one = |plan: &&Plan| match (&plan.sides, plan.chunks()) {
        (None, _) | (_, 0) => 0,
        // It may keep an old B-tree, whose nodes have room for 64.
        (Some(sides), chunks) if plan.route == Route::Object => {
            (64 + 2 * chunks) * (24 + 8 * sides.len() as u64)
        }
        (_, chunks) => 512 + 20 * plan.slots().min(1024 * chunks),
    };
    plans.iter().map(of_one).sum()
}

/// Both sizes leave out the chunks. It is a power of two, and whole pages.
pub fn user_block_bytes(table_bytes: u64, metadata_bytes: u64, plans: &[&Plan], page: u64) -> u64 {
    // Each page of metadata may take a line, and may be half empty.
    let pages = 2 * (metadata_bytes + index_bytes(plans)) / page + 4;
    let lines = (plans.iter().filter(|plan| plan.facts.variable.obstacle.is_none())).map(|plan| {
        plan.chunks() * (CHUNK_LINE_BYTES + format!("{:?}", plan.shape()).len() as u64)
    });
    let most = table_bytes + pages * CHUNK_LINE_BYTES + lines.sum::<u64>() + 256;
    (most + 1).next_power_of_two().max(page)
}

/// Where the metadata lies, from libhdf5's reads of it. Reads within one page make one range.
pub fn metadata_ranges(mut reads: Vec<Range<u64>>, page: u64) -> Vec<Range<u64>> {
    for read in reads.iter_mut().filter(|read| read.end <= read.start + GUESSED_BYTES) {
        read.end = read.end.min((read.start + 1).next_multiple_of(page));
    }
    cover(reads, |end| end.max(end.saturating_sub(1) | (page - 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guessed_read_ends_with_its_page_and_reads_of_one_page_join() {
        let reads = vec![9000..9100, 4000..4512, 100..200, 8192..8200, 20000..30000];
        assert_eq!(metadata_ranges(reads, 4096), [100..4096, 8192..9100, 20000..30000]);
    }
}
