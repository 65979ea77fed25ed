//! The byte ranges of samples, in order, at little more than one number each.

use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans {
    /// Each sample's start, then the last one's end.
    bounds: Vec<u64>,
    /// The number and end of each sample that ends before the next one starts.
    gaps: Vec<(usize, u64)>,
    /// The number of each sample that has a list of members, and where in `members` that ends.
    listed: Vec<(usize, usize)>,
    members: Vec<u8>,
}

impl Spans {
    pub fn push(&mut self, span: Range<u64>) {
        if let Some(end) = self.bounds.pop().filter(|&end| end != span.start) {
            self.gaps.push((self.bounds.len() - 1, end));
        }
        self.bounds.extend([span.start, span.end]);
    }

    /// Gives `sample` its encoded list of members. Samples must come in order.
    pub fn set_members(&mut self, sample: usize, members: &[u8]) {
        if !members.is_empty() {
            self.members.extend_from_slice(members);
            self.listed.push((sample, self.members.len()));
        }
    }

    /// Empty if they are not listed.
    pub fn members(&self, sample: usize) -> &[u8] {
        let Ok(at) = self.listed.binary_search_by_key(&sample, |&(sample, _)| sample) else {
            return &[];
        };
        &self.members
            [at.checked_sub(1).map_or(0, |before| self.listed[before].1)..self.listed[at].1]
    }

    pub fn without_members(self) -> Spans {
        Spans { listed: Vec::new(), members: Vec::new(), ..self }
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
        let pairs = self.gaps.capacity() + self.listed.capacity();
        (8 * self.bounds.capacity() + 16 * pairs + self.members.capacity() + 192) as u64
    }
}
