//! The rows of an array, wherever in its memory they lie, as NumPy's views have them.

use std::ops::Deref;
use std::sync::Arc;

use crate::array::Layout;

pub type Memory = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

#[derive(Clone)]
pub struct Strided {
    pub row: Layout,
    pub count: u64,
    memory: Memory,
    /// That of the first element.
    offset: usize,
    /// In bytes: from row to row, and then for each axis of a row.
    strides: Vec<isize>,
    /// From this axis of a row on, elements follow each other, in runs of so many bytes.
    run: (usize, usize),
}

impl Strided {
    /// `None` if an element would lie outside `memory`.
    pub fn new(
        layout: Layout,
        strides: Vec<isize>,
        memory: Memory,
        offset: usize,
    ) -> Option<Strided> {
        let spans = layout.shape.iter().zip(&strides).map(|(&n, &by)| (n as i128 - 1) * by as i128);
        let low = offset as i128 + spans.clone().map(|span| span.min(0)).sum::<i128>();
        let high =
            (offset + layout.dtype.size()) as i128 + spans.map(|span| span.max(0)).sum::<i128>();
        let is_within = layout.count() == 0 || low >= 0 && high <= memory.len() as i128;
        let (&count, shape) = layout.shape.split_first().filter(|_| is_within)?;
        let mut run = (shape.len(), layout.dtype.size());
        while run.0 > 0 && (shape[run.0 - 1] == 1 || *strides.get(run.0)? == run.1 as isize) {
            run = (run.0 - 1, run.1 * shape[run.0 - 1]);
        }
        let row = Layout { dtype: layout.dtype, shape: shape.into() };
        (strides.len() == layout.shape.len()).then_some(Strided {
            row,
            count: count as u64,
            memory,
            offset,
            strides,
            run,
        })
    }

    pub fn contiguous(row: Layout, count: u64, bytes: Vec<u8>) -> Strided {
        let (strides, run) = (vec![row.bytes() as isize], (0, row.bytes()));
        Strided { row, count, memory: Arc::new(bytes), offset: 0, strides, run }
    }

    /// `count` of its rows, which must be there.
    pub fn slice(mut self, first: u64, step: i64, count: u64) -> Strided {
        (self.offset, self.count) = (self.start_of(first), count);
        self.strides[0] *= step as isize;
        self
    }

    fn start_of(&self, row: u64) -> usize {
        self.offset.wrapping_add_signed(row as isize * self.strides[0])
    }

    /// `count` rows `step` apart, if their elements lie in C order without a gap.
    #[inline]
    pub fn as_slice(&self, first: u64, step: i64, count: usize) -> Option<&[u8]> {
        let (axis, bytes) = self.run;
        let is_joined =
            axis == 0 && (count == 1 || self.strides[0] * step as isize == bytes as isize);
        match self.row.count() * count {
            0 => Some(&[]),
            _ => is_joined.then(|| &self.memory[self.start_of(first)..][..count * bytes]),
        }
    }

    /// The same rows in any case, for which `copy` is used if it must.
    #[inline]
    pub fn get<'a>(
        &'a self,
        first: u64,
        step: i64,
        count: usize,
        copy: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        self.as_slice(first, step, count).unwrap_or_else(|| {
            copy.resize(count * self.row.bytes(), 0);
            self.gather(self.start_of(first), (count, self.strides[0] * step as isize), 0, copy);
            copy
        })
    }

    /// Fills `out` with `count` things that are `stride` apart, and have a row's axes from `axis` on.
    fn gather(&self, start: usize, (count, stride): (usize, isize), axis: usize, out: &mut [u8]) {
        let (memory, starts) =
            (&**self.memory, (0..).map(|n| start.wrapping_add_signed(n * stride)));
        let mut copy = |size: usize| {
            out.chunks_exact_mut(size)
                .zip(starts.clone())
                .for_each(|(out, at)| out.copy_from_slice(&memory[at..][..size]))
        };
        match self.run {
            (own, _) if axis < own => {
                let inner = (self.row.shape[axis], self.strides[axis + 1]);
                let parts = out.chunks_exact_mut(out.len() / count).zip(starts);
                parts.for_each(|(out, at)| self.gather(at, inner, axis + 1, out))
            }
            // A known size makes each copy one instruction.
            (_, 4) => copy(4),
            (_, 8) => copy(8),
            (_, size) => copy(size),
        }
    }
}
