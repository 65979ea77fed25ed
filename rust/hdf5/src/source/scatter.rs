//! One result that several threads fill, each with the elements of its own chunks.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::format::selection::{Division, Run};
use shardline_core::runtime::cpu::prefetch_at;

/// A chunk's elements lie between those of others, so the result cannot be split into slices.
pub struct Scatter<'a> {
    division: &'a Division,
    element_bytes: usize,
    address: usize,
    length: usize,
    /// For each part, whether it has been begun.
    is_taken: Vec<AtomicBool>,
    out: PhantomData<&'a mut [u8]>,
}

impl<'a> Scatter<'a> {
    pub fn new(division: &'a Division, element_bytes: usize, out: &'a mut [u8]) -> Self {
        Scatter {
            division,
            element_bytes,
            address: out.as_mut_ptr().expose_provenance(),
            length: out.len(),
            is_taken: (0..division.parts()).map(|_| false.into()).collect(),
            out: PhantomData,
        }
    }

    /// Gives `write` each run of part `number`, with its place in the result. Panics the second time.
    #[inline]
    pub fn fill(&self, number: usize, mut write: impl FnMut(Run, &mut [u8])) {
        assert!(!self.is_taken[number].swap(true, Relaxed));
        let mut previous = 0;
        self.division.part(number).each_run(|run| {
            let (start, length) = (run.to * self.element_bytes, run.count * self.element_bytes);
            assert!(start <= self.length && length <= self.length - start);
            // Short runs lie too far apart for the CPU to foresee them.
            if length <= 512 {
                let stride = start.wrapping_sub(std::mem::replace(&mut previous, start));
                prefetch_at((self.address + start).wrapping_add(stride.wrapping_mul(8)), length);
            }
            let start = std::ptr::with_exposed_provenance_mut(self.address + start);
            // SAFETY: the bytes lie within the result, which `self` borrows mutably. Parts of a
            // division share no element, each is filled once, and the slice ends with this call.
            write(run, unsafe { std::slice::from_raw_parts_mut(start, length) });
        });
    }
}
