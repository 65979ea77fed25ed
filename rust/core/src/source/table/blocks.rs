//! Which rows are read together: a file's spans, joined or cut to suit a shuffle window.

use super::file::Span;
use crate::source::StoredBlocks;

/// Small spans are joined up to this size, unless the data or the window would then hold few blocks.
const JOINED_BYTES: u64 = 2 << 20;
const MIN_BLOCKS: u64 = 128;
/// A span that can be cut is, into sixteenths of the window or the data, but no smaller than this.
const MIN_PIECE_BYTES: u64 = 2 << 20;
const PIECES_IN_WINDOW: u64 = 16;
const PIECE_BYTES_IN_ORDER: u64 = 8 << 20;

/// No block has rows of two `files`.
pub fn blocks<'a>(
    files: impl Iterator<Item = &'a [Span]> + Clone,
    row_bytes: u64,
    window: Option<u64>,
) -> StoredBlocks {
    let count: u64 = files.clone().flatten().map(|span| span.rows).sum();
    let shuffled = window.unwrap_or(u64::MAX).min(count.saturating_mul(row_bytes));
    let joined = JOINED_BYTES.min(shuffled / MIN_BLOCKS) / row_bytes;
    let piece =
        window.map_or(PIECE_BYTES_IN_ORDER, |_| MIN_PIECE_BYTES.max(shuffled / PIECES_IN_WINDOW));
    let (mut bounds, mut chains, mut end) = (vec![0], Vec::new(), 0);
    for spans in files {
        for (number, &Span { rows, step, is_costly }) in spans.iter().enumerate() {
            let piece = match window.filter(|_| is_costly) {
                Some(bytes) if rows.saturating_mul(row_bytes) <= bytes / 8 => u64::MAX,
                Some(bytes) => piece.max(bytes / PIECES_IN_WINDOW),
                None => piece,
            };
            let pieces = rows.div_ceil((piece / row_bytes / step).max(1) * step);
            let each = rows.div_ceil(pieces).next_multiple_of(step);
            if number > 0 && pieces == 1 && end + rows - chains[chains.len() - 1] <= joined {
                bounds.pop();
            } else {
                chains.push(end);
            }
            bounds.extend((1..=rows.div_ceil(each)).map(|n| end + rows.min(n * each)));
            end += rows;
        }
    }
    let mean_bytes = count.saturating_mul(row_bytes) / (bounds.len() as u64 - 1).max(1);
    StoredBlocks { bounds: bounds.into(), mean_bytes, chains: Some(chains.into()), is_whole: true }
}

/// As a manifest has them: `ROWS`, `ROWS/STEP` or if costly `ROWS:STEP`, with `xN` for N equal ones.
pub fn to_text(spans: &[Span]) -> String {
    let words = spans.chunk_by(|a, b| a == b).map(|same| {
        let Span { rows, step, is_costly } = same[0];
        let mark = if is_costly { ':' } else { '/' };
        let step = if step == rows { String::new() } else { format!("{mark}{step}") };
        let times = if same.len() == 1 { String::new() } else { format!("x{}", same.len()) };
        format!("{rows}{step}{times}")
    });
    words.collect::<Vec<_>>().join(" ")
}

/// `None` unless they have `count` rows, and are at most `max_spans`.
pub fn from_text(text: &str, count: u64, max_spans: u64) -> Option<Vec<Span>> {
    let (mut spans, mut left) = (Vec::new(), count);
    for word in text.split_whitespace() {
        let (span, times) = word.split_once('x').unwrap_or((word, "1"));
        let (is_costly, (rows, step)) =
            (span.contains(':'), span.split_once(['/', ':']).unwrap_or((span, span)));
        let [rows, step, times] = [rows, step, times].map(|number| number.parse::<u32>().ok());
        let (span, times) =
            (Span { rows: rows?.into(), step: step?.into(), is_costly }, u64::from(times?));
        left = left.checked_sub(span.rows * times)?;
        if !(1..=span.rows).contains(&span.step) || spans.len() as u64 + times > max_spans {
            return None;
        }
        spans.extend(std::iter::repeat_n(span, times as usize));
    }
    (left == 0).then_some(spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_spans_are_joined_within_a_file_and_large_ones_cut_at_their_steps() {
        let small = [Span::whole(1); 5];
        let large = [Span { rows: 1000, step: 30, is_costly: false }, Span::whole(9000)];
        let found = blocks([&small[..], &small, &large].into_iter(), 512 << 10, Some(4 << 30));
        assert_eq!(*found.bounds, [0, 4, 5, 9, 10, 520, 1010, 10010]);
        assert_eq!(*found.chains.unwrap(), [0, 4, 5, 9, 10, 1010]);
    }

    #[test]
    fn spans_come_back_from_their_text() {
        let spans =
            [Span::whole(100), Span::whole(100), Span { rows: 9, step: 2, is_costly: true }];
        assert_eq!(to_text(&spans), "100x2 9:2");
        assert_eq!(from_text("100x2 9:2", 209, 3).unwrap(), spans);
        for (text, count) in [("100x2", 201), ("0", 0), ("1/0", 1), ("1x4", 4), ("a", 1)] {
            assert!(from_text(text, count, 3).is_none());
        }
    }
}
