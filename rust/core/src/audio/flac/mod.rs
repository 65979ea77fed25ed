//! FLAC (RFC 9639). Only the frames that are wanted are read, and the last.
//!
//! Libraries restore one sample at a time. Here eight subframes are restored side by side.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod bits;
mod frames;
mod lanes;
mod subframe;

use std::cell::RefCell;

use super::{AudioError, Clip, Decode, Info, PYAV, Planes, Result, corrupt};
use crate::runtime::cpu::vectorized;
use bits::Bits;
use frames::{Frame, Stereo, Stream, crc16};
use lanes::{LANES, Lanes};

const STREAM_INFO_BYTES: u8 = 34;

thread_local!(static SCRATCH: RefCell<Lanes> = RefCell::default());

pub fn open(file: &[u8]) -> Result<Clip<'_>> {
    let (mut rest, mut stream_info) = (&file[4..], None);
    loop {
        let (&[kind, a, b, c], body) = rest.split_first_chunk().ok_or(AudioError::Truncated)?;
        let (block, after) = (body.split_at_checked(u32::from_be_bytes([0, a, b, c]) as usize))
            .ok_or(AudioError::Truncated)?;
        (rest, stream_info) = (after, stream_info.or(block.get(10..).filter(|_| kind & 0x7f == 0)));
        if kind & 0x80 != 0 {
            break;
        }
    }
    let fields =
        stream_info.and_then(<[u8]>::first_chunk).ok_or_else(|| corrupt("it has no STREAMINFO"))?;
    let fields = u64::from_be_bytes(*fields);
    let (rate, channels) = ((fields >> 44) as u32, (fields >> 41 & 7) as usize + 1);
    let (depth, count) = ((fields >> 36 & 31) as u32 + 1, fields & ((1 << 36) - 1));
    if depth > 24 {
        return Err(AudioError::Unsupported(format!("FLAC of {depth} bits"), PYAV));
    }
    let mut stream = Stream::new(rest, channels, depth);
    // An encoder that writes to a pipe cannot give the count.
    let is_whole = |last: &Frame| match count {
        0 => crc16(&rest[last.at..]) == 0,
        _ => {
            last.end() == count
                && SCRATCH.with_borrow_mut(|own| read(&stream, last, own, 0).is_ok())
        }
    };
    if count > 0 || !rest.is_empty() {
        let last = stream.last_frame(is_whole).ok_or(AudioError::Truncated)?;
        stream.count = last.end();
        if crc16(&rest[last.at..]) != 0 && stream.has_frame_after(&last) || has_header(rest) {
            return Err(corrupt("more frames follow its end, as where files were joined"));
        }
    }
    let info = Info { rate, channels, frames: stream.count, is_deep: depth > 16 };
    Ok(Clip { info, body: Box::new(stream) })
}

/// Whether another file begins in `frames`. Its frames could have the numbers of this one's.
fn has_header(frames: &[u8]) -> bool {
    memchr::memmem::find_iter(frames, b"fLaC")
        .any(|at| matches!(frames[at + 4..], [0 | 0x80, 0, 0, STREAM_INFO_BYTES, ..]))
}

/// Reads its subframes into the lanes from `first` on, and gives the place of its end.
fn read(stream: &Stream, frame: &Frame, lanes: &mut Lanes, first: usize) -> Result<usize> {
    let mut bits = Bits::new(stream.bytes, frame.body);
    let is_sound = vectorized(
        #[inline(always)]
        || {
            for channel in 0..stream.channels {
                let depth = stream.depth + u32::from(frame.stereo.is_side(channel));
                subframe::read(&mut bits, depth, frame.length, lanes, first + channel)?;
            }
            Some(())
        },
    );
    let end = bits.bytes_read() + 2;
    let bytes = is_sound.and(stream.bytes.get(frame.at..end));
    bytes.filter(|own| crc16(own) == 0).map(|_| end).ok_or_else(|| lost(frame.first))
}

fn lost(sample: u64) -> AudioError {
    corrupt(format!("the frame with sample {sample} fails its CRC"))
}

impl Decode for Stream<'_> {
    fn decode(&mut self, out: &mut Planes) -> Result<()> {
        if out.wanted.is_empty() {
            return Ok(());
        }
        let (start, end) = (out.wanted.start as u64, out.wanted.end as u64);
        let mut next = Some(self.frame_with(start).ok_or_else(|| lost(start))?);
        SCRATCH.with_borrow_mut(|lanes| {
            let mut group = Vec::with_capacity(LANES);
            while let Some(frame) = next.take() {
                let at = read(self, &frame, lanes, group.len() * self.channels)?;
                if frame.end() < end {
                    let after = self.frame_at(at).filter(|own| own.first == frame.end());
                    next = Some(after.ok_or_else(|| lost(frame.end()))?);
                }
                group.push(frame);
                if next.is_none() || (group.len() + 1) * self.channels > LANES {
                    lanes.restore(group.len() * self.channels);
                    for (number, frame) in group.drain(..).enumerate() {
                        self.put(&frame, lanes, number * self.channels, out);
                    }
                }
            }
            Ok(())
        })
    }
}

impl Stream<'_> {
    fn put(&self, frame: &Frame, lanes: &mut Lanes, lane: usize, out: &mut Planes) {
        let scale = 1.0 / (1u32 << (self.depth - 1)) as f32;
        let rows = lanes.rows(lane..lane + self.channels);
        if let [a, b] = rows {
            let pairs = a.iter_mut().zip(b);
            vectorized(
                #[inline(always)]
                || match frame.stereo {
                    Stereo::Apart => {}
                    Stereo::LeftSide => {
                        pairs.for_each(|(left, side)| *side = left.wrapping_sub(*side))
                    }
                    Stereo::SideRight => {
                        pairs.for_each(|(side, right)| *side = right.wrapping_add(*side))
                    }
                    Stereo::MidSide => pairs.for_each(|(mid, side)| {
                        let right = mid.wrapping_sub(*side >> 1);
                        (*mid, *side) = (right.wrapping_add(*side), right);
                    }),
                },
            )
        }
        for (channel, row) in rows.iter().enumerate() {
            out.put(channel, frame.first as i64, &row[..frame.length], |&own| own as f32 * scale);
        }
    }
}
