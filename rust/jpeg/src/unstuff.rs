//! Strips scans of their stuffed zeros and restart markers, so that reading bits needs no checks.

use crate::bits::{Cursor, PADDING};
use crate::kernels::Kernels;
use crate::{Result, Unsupported, require};

/// That check begins after the word that a cursor has loaded ahead.
const ZEROS: usize = 8 + PADDING;
/// The bytes that are searched at once.
const CHUNK: usize = 64;

#[derive(Default)]
pub struct Unstuffed {
    /// It only grows.
    buffer: Vec<u8>,
    /// Where each restart interval ends, after a zero for the first one's start.
    bounds: Vec<usize>,
}

impl Unstuffed {
    /// For scans of at most `length` bytes together.
    pub fn reset(&mut self, length: usize) {
        if self.buffer.len() < length + CHUNK + ZEROS {
            // Fresh zeros cost nothing where they are never written.
            self.buffer = vec![0; length + CHUNK + ZEROS];
        }
        self.bounds.clear();
        self.bounds.push(0);
    }

    pub fn memory(&self) -> usize {
        self.buffer.len()
    }

    pub fn intervals(&self) -> usize {
        self.bounds.len() - 1
    }

    /// All intervals, followed by zeros.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.bounds[self.intervals()] + ZEROS]
    }

    #[inline(always)]
    pub fn start_of(&self, interval: usize) -> Cursor {
        Cursor::at_byte(&self.buffer, self.bounds[interval])
    }

    /// Fails if the blocks read so far ran past the end of their interval.
    #[inline(always)]
    pub fn check(&self, interval: usize, cursor: Cursor) -> Result<()> {
        require(cursor.bit() <= 8 * self.bounds[interval + 1])
    }

    /// Adds the intervals of the scan that `data` begins with, and gives what follows, from its marker
    /// on. An interval that is not wanted is only searched for its end, and stays empty.
    pub fn append<'a>(
        &mut self,
        kernels: impl Kernels,
        data: &'a [u8],
        mut is_wanted: impl FnMut(usize) -> bool,
    ) -> Result<&'a [u8]> {
        kernels.run(
            #[inline(always)]
            || {
                let (mut at, mut end) = (0, self.bounds[self.intervals()]);
                for number in 0.. {
                    at = match is_wanted(number) {
                        true => copy(kernels, data, at, &mut self.buffer, &mut end)?,
                        false => next_marker(kernels, data, at)?,
                    };
                    self.bounds.push(end);
                    match data[at + 1] {
                        marker @ 0xd0..=0xd7 => require(usize::from(marker) == 0xd0 + number % 8)?,
                        _ => break,
                    }
                    at += 2;
                }
                self.buffer[end..][..ZEROS].fill(0);
                Ok(&data[at..])
            },
        )
    }
}

/// A chunk and the byte after it, with zeros past the end of `data`.
#[inline(always)]
fn with_chunk<T>(
    data: &[u8],
    at: usize,
    read: impl FnOnce(&[u8; CHUNK], &[u8; CHUNK]) -> T,
) -> Result<T> {
    let (rest, mut padded) = (data.get(at..).ok_or(Unsupported)?, None);
    let bytes = rest.first_chunk::<{ CHUNK + 1 }>().unwrap_or_else(|| {
        let padded = padded.insert([0; CHUNK + 1]);
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    Ok(read(bytes.first_chunk().expect("it is longer"), bytes.last_chunk().expect("it is longer")))
}

/// Where the next marker begins, from `at` on.
#[inline(always)]
fn next_marker(kernels: impl Kernels, data: &[u8], mut at: usize) -> Result<usize> {
    loop {
        let markers = with_chunk(
            data,
            at,
            #[inline(always)]
            |chunk, next| kernels.find(chunk, 0xff) & !kernels.find(next, 0),
        )?;
        if markers != 0 {
            return Ok(at + markers.trailing_zeros() as usize);
        }
        at += CHUNK;
    }
}

/// Likewise, and unstuffs the bytes before it into `out` from `end` on.
#[inline(always)]
fn copy(
    kernels: impl Kernels,
    data: &[u8],
    mut at: usize,
    out: &mut [u8],
    end: &mut usize,
) -> Result<usize> {
    loop {
        let found = with_chunk(
            data,
            at,
            #[inline(always)]
            |chunk, _| {
                out[*end..][..CHUNK].copy_from_slice(chunk);
                kernels.find(chunk, 0xff)
            },
        )?;
        let plain = if found == 0 { CHUNK } else { found.trailing_zeros() as usize };
        (at, *end) = (at + plain, *end + plain);
        if found != 0 {
            if *data.get(at + 1).ok_or(Unsupported)? != 0 {
                return Ok(at);
            }
            (at, *end) = (at + 2, *end + 1);
        }
    }
}
