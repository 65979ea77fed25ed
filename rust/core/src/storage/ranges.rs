//! Puts neighbouring byte ranges together, so that they take one read or request.

use std::ops::Range;

/// Reading through fewer unwanted bytes is quicker than another request.
pub const WORTH_A_REQUEST: u64 = 128 << 10;
/// What is kept of the end of a value whose middle is left out. It covers an image's upright mark.
pub const TAIL_BYTES: u64 = 32;

/// Splits `items` into groups. `joins` is given a group so far, and the item after it.
pub fn coalesce<T>(
    mut items: &[T],
    joins: impl Fn(&[T], &T) -> bool,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let count =
            (1..=items.len()).find(|&n| items.get(n).is_none_or(|next| !joins(&items[..n], next)));
        items.split_off(..count?)
    })
}

/// Joins the ranges that follow each other directly, in their order.
pub fn join_adjacent(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let ranges: Vec<_> = ranges.collect();
    let groups = coalesce(&ranges, |group, next| group[group.len() - 1].end == next.start);
    groups.map(|group| group[0].start..group[group.len() - 1].end).collect()
}

/// Sorts them. A range joins those before if it starts no later than the `reach` of their end.
pub fn cover(mut ranges: Vec<Range<u64>>, reach: impl Fn(u64) -> u64) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    (1..ranges.len()).for_each(|n| ranges[n].end = ranges[n].end.max(ranges[n - 1].end));
    let groups = coalesce(&ranges, |group, next| next.start <= reach(group[group.len() - 1].end));
    groups.map(|group| group[0].start..group[group.len() - 1].end).collect()
}
