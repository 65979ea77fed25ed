//! The filters that a chunk passes on its way to the file and back.

use libdeflater::{CompressionLvl, Compressor, DecompressionError, Decompressor};

use super::shuffle;
use shardline_core::runtime::memory::{OutOfMemory, zeroed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Deflate,
    Shuffle,
    Fletcher32,
    Lzf,
    Zstd,
}

impl Filter {
    pub fn named(name: &str) -> Option<Filter> {
        use Filter::*;
        [Deflate, Shuffle, Fletcher32, Lzf, Zstd].into_iter().find(|filter| filter.name() == name)
    }

    pub fn name(self) -> &'static str {
        ["deflate", "shuffle", "fletcher32", "lzf", "zstd"][self as usize]
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error("its {} data is corrupt", .0.name())]
    Undecodable(Filter),
    #[error("its fletcher32 checksum does not match")]
    Checksum,
    #[error("it holds {0} bytes, not {1}")]
    Length(usize, usize),
    #[error("it holds more than its shape allows")]
    TooLong,
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

#[derive(Clone)]
pub struct Pipeline {
    /// In the order in which they were applied.
    pub filters: Vec<Filter>,
    /// Whether a checksum that is listed last may really have come first.
    pub may_check_first: bool,
    pub element_bytes: usize,
}

/// One thread's working memory.
#[derive(Default)]
pub struct Scratch {
    /// The latest result, and room for the next.
    front: Vec<u8>,
    back: Vec<u8>,
    inflater: Option<Decompressor>,
}

impl Scratch {
    /// The latest result, which is `length` long.
    pub fn take(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.front);
        bytes.truncate(length);
        bytes.shrink_to_fit();
        bytes
    }
}

/// A chunk's elements. They are left shuffled, so that they move only once, and only if wanted.
pub struct Decoded<Bytes> {
    pub bytes: Bytes,
    pub is_shuffled: bool,
}

impl Pipeline {
    pub fn applied(&self, mask: u32) -> impl Iterator<Item = Filter> {
        self.filters.iter().zip(0..).filter(move |(_, bit)| mask >> bit & 1 == 0).map(|(&f, _)| f)
    }

    /// `size` is that of the result.
    pub fn decode<'a>(
        &self,
        stored: &'a [u8],
        mask: u32,
        size: usize,
        scratch: &'a mut Scratch,
    ) -> Result<Decoded<&'a [u8]>, FilterError> {
        let mut filters: Vec<_> = self.applied(mask).collect();
        let mut outcome = self.undo(&filters, stored, size, scratch);
        if outcome.is_err() && self.may_check_first && filters.last() == Some(&Filter::Fletcher32) {
            filters.rotate_right(1);
            outcome = self.undo(&filters, stored, size, scratch).or(outcome);
        }
        let Decoded { bytes: is_in_front, is_shuffled } = outcome?;
        Ok(Decoded {
            bytes: &if is_in_front { &scratch.front } else { stored }[..size],
            is_shuffled,
        })
    }

    /// The result lies in the scratch's front buffer, or else still in `stored`.
    fn undo(
        &self,
        filters: &[Filter],
        stored: &[u8],
        size: usize,
        Scratch { front, back, inflater }: &mut Scratch,
    ) -> Result<Decoded<bool>, FilterError> {
        let (mut length, mut is_in_front) = (stored.len(), false);
        // A checksum that was shuffled along moves the planes.
        let is_shuffled = filters.first() == Some(&Filter::Shuffle);
        for (number, &filter) in filters.iter().enumerate().skip(is_shuffled.into()).rev() {
            let input = &if is_in_front { &front[..] } else { stored }[..length];
            if filter == Filter::Fletcher32 {
                length = checked(input).ok_or(FilterError::Checksum)?.len();
                continue;
            }
            let room =
                if filter == Filter::Shuffle { length } else { most(&filters[..number], size) };
            if back.len() < room {
                *back = zeroed(room)?;
            }
            let (out, corrupt) = (&mut back[..room], FilterError::Undecodable(filter));
            length = match filter {
                Filter::Deflate => {
                    match inflater.get_or_insert_default().zlib_decompress(input, out) {
                        Err(DecompressionError::InsufficientSpace) => {
                            return Err(FilterError::TooLong);
                        }
                        outcome => outcome.map_err(|_| corrupt)?,
                    }
                }
                Filter::Zstd => {
                    zstd::bulk::decompress_to_buffer(input, out).map_err(|_| corrupt)?
                }
                Filter::Lzf => {
                    *back = lzf::decompress(input, room).map_err(|_| corrupt)?;
                    back.len()
                }
                _ => {
                    shuffle::undo(input, self.element_bytes, out);
                    length
                }
            };
            std::mem::swap(front, back);
            is_in_front = true;
        }
        if length != size {
            return Err(FilterError::Length(length, size));
        }
        Ok(Decoded { bytes: is_in_front, is_shuffled: is_shuffled && self.element_bytes > 1 })
    }

    /// A chunk as it is stored, and its mask. `levels` has one for each filter.
    pub fn encode(&self, plain: &[u8], levels: &[i32]) -> (Vec<u8>, u32) {
        let (mut bytes, mut mask) = (plain.to_vec(), 0);
        for (bit, (filter, &level)) in self.filters.iter().zip(levels).enumerate() {
            let filtered = match filter {
                Filter::Shuffle => Some(shuffle::apply(&bytes, self.element_bytes)),
                Filter::Fletcher32 => {
                    Some([&bytes[..], &fletcher32(&bytes).to_le_bytes()].concat())
                }
                Filter::Deflate => deflate(&bytes, level),
                Filter::Lzf => lzf::compress(&bytes).ok(),
                Filter::Zstd => zstd::bulk::compress(&bytes, level).ok(),
            };
            match filtered {
                Some(filtered) => bytes = filtered,
                None => mask |= 1 << bit,
            }
        }
        (bytes, mask)
    }
}

/// The most that `size` bytes can have become under `filters`.
fn most(filters: &[Filter], size: usize) -> usize {
    filters.iter().fold(size, |size, filter| match filter {
        Filter::Shuffle => size,
        Filter::Fletcher32 => size + 4,
        _ => size + size / 16 + 1024,
    })
}

fn deflate(bytes: &[u8], level: i32) -> Option<Vec<u8>> {
    let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap_or_default());
    let mut out = vec![0; compressor.zlib_compress_bound(bytes.len())];
    let length = compressor.zlib_compress(bytes, &mut out).ok()?;
    out.truncate(length);
    Some(out)
}

/// What stands before the checksum, if that matches.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (data, &[a, b, c, d]) = bytes.split_last_chunk()?;
    // Before version 1.6.3, libhdf5 swapped the bytes of each half.
    [[a, b, c, d], [b, a, d, c]].contains(&fletcher32(data).to_le_bytes()).then_some(data)
}

/// Over big-endian words, with an odd byte as the high half of one more.
fn fletcher32(data: &[u8]) -> u32 {
    const LANES: usize = 16;
    /// So many rows keep a lane's second sum within 32 bits.
    const ROWS: usize = 256;
    // A sum is 0 only while all words are, and otherwise 1 to 65535.
    let fold = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65535 + 1 };
    let (mut low, mut high) = (0u64, 0u64);
    let (rows, rest) = data.as_chunks::<{ 2 * LANES }>();
    shardline_core::runtime::cpu::vectorized(
        #[inline(always)]
        || {
            for rows in rows.chunks(ROWS) {
                let (mut sums, mut totals) = ([0u32; LANES], [0u32; LANES]);
                for row in rows {
                    for (lane, &word) in row.as_chunks().0.iter().enumerate() {
                        sums[lane] += u32::from(u16::from_be_bytes(word));
                        totals[lane] += sums[lane];
                    }
                }
                high += low * (LANES * rows.len()) as u64;
                for (lane, (sum, total)) in (0..).zip(sums.into_iter().zip(totals)) {
                    high += LANES as u64 * u64::from(total) - lane * u64::from(sum);
                    low += u64::from(sum);
                }
                (low, high) = (fold(low), fold(high));
            }
        },
    );
    for word in rest.chunks(2) {
        low += u64::from(word[0]) << 8 | u64::from(*word.get(1).unwrap_or(&0));
        high += low;
    }
    (fold(high) << 16 | fold(low)) as u32
}
