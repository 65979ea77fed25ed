//! The byte ranges of samples, in order, at little more than one number each.

use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans {
    /// Each sample's start, then the last one's end.
    bounds: Vec<u64>,
    /// The number and end of each sample that ends before the next one starts.
    gaps: Vec<(usize, u64)>,
}

impl Spans {
    pub fn push(&mut self, span: Range<u64>) {
        if let Some(end) = self.bounds.pop().filter(|&end| end != span.start) {
            self.gaps.push((self.bounds.len() - 1, end));
        }
        self.bounds.extend([span.start, span.end]);
    }

    pub fn count(&self) -> usize {
        self.bounds.len().saturating_sub(1)
    }

    pub fn end(&self) -> u64 {
        self.bounds.last().copied().unwrap_or(0)
    }

    #[inline]
    pub fn get(&self, sample: usize) -> Range<u64> {
        let gap = self.gaps.binary_search_by_key(&sample, |&(sample, _)| sample);
        self.bounds[sample]..gap.map_or(self.bounds[sample + 1], |at| self.gaps[at].1)
    }

    pub fn is_proper_prefix_of(&self, other: &Spans) -> bool {
        self.count() < other.count() && (0..self.count()).all(|n| self.get(n) == other.get(n))
    }

    pub fn memory(&self) -> u64 {
        (8 * self.bounds.capacity() + 16 * self.gaps.capacity() + 128) as u64
    }
}
