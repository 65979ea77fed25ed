//! Finds frames by their headers, each of which has the number of its first sample.

use crc_fast::{CrcAlgorithm, checksum};

/// So many things that look like a header are tried in one search. A valid file has hardly any.
const MAX_CANDIDATES: usize = 16;

pub struct Stream<'a> {
    /// From the first frame on.
    pub bytes: &'a [u8],
    pub channels: usize,
    pub depth: u32,
    /// Of the samples of one channel.
    pub count: u64,
    /// Those of the first frame, where frames are numbered and not samples.
    origin: u64,
    block: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stereo {
    Apart,
    LeftSide,
    SideRight,
    MidSide,
}

impl Stereo {
    pub fn is_side(self, channel: usize) -> bool {
        self != Stereo::Apart && channel == usize::from(self != Stereo::SideRight)
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    /// The places of its header and of its first subframe.
    pub at: usize,
    pub body: usize,
    /// In samples.
    pub first: u64,
    pub length: usize,
    pub stereo: Stereo,
}

impl Frame {
    pub fn end(&self) -> u64 {
        self.first + self.length as u64
    }
}

/// It is 0 for a frame with its CRC.
pub fn crc16(bytes: &[u8]) -> u64 {
    // A fuzzer would never get past it.
    if cfg!(fuzzing) { 0 } else { checksum(CrcAlgorithm::Crc16Umts, bytes) }
}

fn crc8(bytes: &[u8]) -> u8 {
    let step = |crc: u8, _| (crc << 1) ^ ((crc >> 7) * 7);
    bytes.iter().fold(0, |crc, byte| (0..8).fold(crc ^ byte, step))
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], channels: usize, depth: u32) -> Stream<'a> {
        let mut stream = Stream { bytes, channels, depth, count: 0, origin: 0, block: None };
        stream.block = stream.frame_at(0).map(|first| first.length as u64);
        stream.origin = stream.frame_at(0).map_or(0, |first| first.first);
        stream
    }

    pub fn frame_at(&self, at: usize) -> Option<Frame> {
        let [0xff, sync @ (0xf8 | 0xf9), sizes, format, lead, ..] = *self.bytes.get(at..)? else {
            return None;
        };
        let stereo = match (usize::from(format >> 4), self.channels) {
            (8, 2) => Stereo::LeftSide,
            (9, 2) => Stereo::SideRight,
            (10, 2) => Stereo::MidSide,
            (code, channels) => (code + 1 == channels).then_some(Stereo::Apart)?,
        };
        let depth = [self.depth, 8, 12, 0, 16, 20, 24, 32][usize::from(format >> 1 & 7)];
        let ones = lead.leading_ones() as usize;
        if depth != self.depth || ones == 1 || ones > 7 {
            return None;
        }
        // The number is coded as UTF-8 is.
        let mut rest = &self.bytes[at + 5..];
        let mut take = |count: usize| rest.split_off(..count);
        let digits = take(ones.saturating_sub(1))?.iter();
        let number = digits
            .fold(u64::from(lead & 0x7f >> ones), |all, own| all << 6 | u64::from(own & 0x3f));
        let length = match sizes >> 4 {
            0 => return None,
            1 => 192,
            code @ 2..=5 => 144 << code,
            code @ (6 | 7) => {
                1 + take(usize::from(code) - 5)?
                    .iter()
                    .fold(0, |all, &own| all << 8 | usize::from(own))
            }
            code => 1 << code,
        };
        take(1 + [1, 2, 2].get(usize::from(sizes & 15).wrapping_sub(12)).unwrap_or(&0))?;
        let body = self.bytes.len() - rest.len();
        let first = if sync == 0xf8 { number * self.block.unwrap_or(1) } else { number };
        let frame = Frame { at, body, first: first.checked_sub(self.origin)?, length, stereo };
        (crc8(&self.bytes[at..body]) == 0).then_some(frame)
    }

    fn candidates(&self, from: usize, to: usize) -> impl DoubleEndedIterator<Item = Frame> {
        let places = memchr::memchr_iter(0xff, &self.bytes[from..to]);
        places.filter_map(move |at| self.frame_at(from + at))
    }

    pub fn last_frame(&self, is_whole: impl Fn(&Frame) -> bool) -> Option<Frame> {
        self.candidates(0, self.bytes.len()).rev().take(MAX_CANDIDATES).find(is_whole)
    }

    pub fn has_frame_after(&self, frame: &Frame) -> bool {
        self.candidates(frame.body, self.bytes.len()).next().is_some()
    }

    /// Other bytes can pass for one header, but not for two that follow each other.
    fn is_followed(&self, frame: &Frame) -> bool {
        let mut later = self.candidates(frame.body, self.bytes.len()).take(MAX_CANDIDATES);
        frame.end() == self.count || later.any(|next| next.first == frame.end())
    }

    pub fn frame_with(&self, sample: u64) -> Option<Frame> {
        let (mut low, mut high) = (self.frame_at(0)?, self.bytes.len());
        while low.end() <= sample {
            let middle = low.at.midpoint(high);
            if middle == low.at {
                return None;
            }
            let mut found = self.candidates(middle, high).take(MAX_CANDIDATES);
            match found.find(|own| self.is_followed(own)) {
                Some(frame) if frame.first <= sample => low = frame,
                _ => high = middle,
            }
        }
        Some(low)
    }
}
