//! The rows of a run of samples that each have their own number of them.

use std::ops::Range;

#[derive(Default)]
pub struct Ragged {
    /// Only ever appended to, so it can also hold what a bad sample left.
    pub values: Vec<u8>,
    /// Where in `values` each sample's rows lie.
    pub spans: Vec<Range<usize>>,
}

impl Ragged {
    pub fn new(samples: usize) -> Ragged {
        const LIKELY_BYTES: usize = 64;
        Ragged { values: Vec::with_capacity(samples * LIKELY_BYTES), spans: vec![0..0; samples] }
    }

    pub fn joined(parts: Vec<Ragged>) -> Ragged {
        let mut all = Ragged {
            values: Vec::with_capacity(parts.iter().map(|part| part.values.len()).sum()),
            spans: Vec::with_capacity(parts.iter().map(|part| part.spans.len()).sum()),
        };
        for Ragged { values, spans } in parts {
            let base = all.values.len();
            all.values.extend_from_slice(&values);
            all.spans.extend(spans.into_iter().map(|span| base + span.start..base + span.end));
        }
        all
    }

    /// All rows in order, and how many come before each sample and before the end.
    pub fn finish(self, row_bytes: usize) -> (Vec<u8>, Vec<i64>) {
        let Ragged { mut values, spans } = self;
        let (mut offsets, mut end, mut is_in_order) =
            (Vec::with_capacity(spans.len() + 1), 0, true);
        offsets.push(0);
        for span in &spans {
            is_in_order &= span.start == end;
            end += span.len();
            offsets.push((end / row_bytes.max(1)) as i64);
        }
        if !is_in_order {
            values = spans.into_iter().map(|span| &values[span]).collect::<Vec<_>>().concat();
        }
        values.truncate(end);
        (values, offsets)
    }
}
