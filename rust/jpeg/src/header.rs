//! The segments before and between the scans. Only what libjpeg is sure to read the same way is accepted.

use crate::huffman::Code;
use crate::{Result, Unsupported, require};

const LONGEST_SIDE: usize = 65500;

/// The place in a block, row by row, of each coefficient in the order of the stream.
pub(crate) const ZIGZAG: [u8; 64] = {
    let (mut order, mut n, mut diagonal) = ([0; 64], 0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                order[n] = row * 8 + diagonal - row;
                n += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    order
};

pub struct Header<'a> {
    pub width: usize,
    pub height: usize,
    /// 1 for grey, 3 for colour.
    pub channels: usize,
    /// Luma blocks across and down in an MCU. Chroma has one.
    pub(crate) sampling: (usize, usize),
    pub(crate) is_progressive: bool,
    /// An image with more is not taken.
    pub max_scans: usize,
    /// For each channel, row by row.
    pub(crate) quantization: Vec<[i16; 64]>,
    pub(crate) first_scan: ScanHeader<'a>,
    segments: Segments<'a>,
}

#[derive(Clone)]
pub(crate) struct ScanHeader<'a> {
    pub components: Vec<Component<'a>>,
    /// The first and the last place of the coefficients that it has.
    pub band: [u8; 2],
    /// Their lowest bit before it, or zero, and after it.
    pub bits: [u8; 2],
    restart_interval: usize,
    /// From the start of the entropy-coded data to the end of the file.
    pub data: &'a [u8],
}

#[derive(Clone)]
pub(crate) struct Component<'a> {
    pub channel: usize,
    pub dc: Option<Code<'a>>,
    pub ac: Option<Code<'a>>,
}

impl ScanHeader<'_> {
    /// How many of its `units` make a restart interval.
    pub fn interval_length(&self, units: usize) -> usize {
        if self.restart_interval == 0 { units } else { self.restart_interval }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Segments<'a> {
    /// Its marker and its body.
    frame: Option<(u8, &'a [u8])>,
    quantization: [Option<[i16; 64]>; 4],
    /// DC, then AC.
    codes: [[Option<Code<'a>>; 4]; 2],
    restart_interval: usize,
    is_jfif: bool,
    adobe_transform: Option<u8>,
    has_scan: bool,
}

impl<'a> Header<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let mut segments = Segments::default();
        let first_scan = segments.next(data.strip_prefix(&[0xff, 0xd8]).ok_or(Unsupported)?)?;
        segments.finish(first_scan.ok_or(Unsupported)?)
    }

    /// Whether what lies outside a region need not be decoded: it is sequential, with restart markers.
    pub fn can_jump(&self) -> bool {
        !self.is_progressive && self.first_scan.restart_interval > 0
    }

    /// Reads on where the first scan ends.
    pub(crate) fn later_scans(&self) -> Segments<'a> {
        self.segments.clone()
    }

    /// MCUs across and down.
    pub(crate) fn mcus(&self) -> (usize, usize) {
        (self.width.div_ceil(8 * self.sampling.0), self.height.div_ceil(8 * self.sampling.1))
    }
}

impl<'a> Segments<'a> {
    /// Reads the segments that `rest` begins with, up to a scan, or to the end of the image.
    pub fn next(&mut self, mut rest: &'a [u8]) -> Result<Option<ScanHeader<'a>>> {
        loop {
            while let [0xff, 0xff, ..] = rest {
                rest = &rest[1..];
            }
            if let [0xff, 0xd9, ..] = rest {
                return Ok(None);
            }
            let &[0xff, marker, high, low] = take(&mut rest, 4)? else { return Err(Unsupported) };
            let body = take(&mut rest, number(high, low).checked_sub(2).ok_or(Unsupported)?)?;
            match (marker, body) {
                (0xda, _) => return self.read_scan(body, rest).map(Some),
                (0xc0..=0xc2, _) => require(self.frame.replace((marker, body)).is_none())?,
                (0xc4, _) => self.read_codes(body)?,
                (0xdd, &[high, low]) => self.restart_interval = number(high, low),
                (0xe1..=0xed | 0xef | 0xfe, _) => {}
                _ if self.has_scan => return Err(Unsupported),
                (0xdb, _) => self.read_quantization(body)?,
                (0xe0, _) => self.is_jfif |= body.len() >= 14 && body.starts_with(b"JFIF\0"),
                (0xee, _) if body.len() >= 12 && body.starts_with(b"Adobe") => {
                    self.adobe_transform = Some(body[11])
                }
                (0xee, _) => {}
                _ => return Err(Unsupported),
            }
        }
    }

    fn read_scan(&mut self, body: &[u8], data: &'a [u8]) -> Result<ScanHeader<'a>> {
        let (
            Some((_, [_, _, _, _, _, _, frame @ ..])),
            &[count @ 1..=3, ref selectors @ .., first, last, bits],
        ) = (self.frame, body)
        else {
            return Err(Unsupported);
        };
        require(selectors.len() == 2 * usize::from(count))?;
        // In the frame's order, as the standard demands.
        let mut channels = frame.as_chunks::<3>().0.iter().enumerate();
        let components = selectors.as_chunks().0.iter().map(|&[id, codes]| {
            let (channel, _) = channels.find(|(_, [own, ..])| *own == id)?;
            let code = |class: usize, number: u8| *self.codes[class].get(usize::from(number))?;
            Some(Component { channel, dc: code(0, codes >> 4), ac: code(1, codes & 15) })
        });
        let components = components.collect::<Option<_>>().ok_or(Unsupported)?;
        let (band, bits, restart_interval) =
            ([first, last], [bits >> 4, bits & 15], self.restart_interval);
        self.has_scan = true;
        Ok(ScanHeader { components, band, bits, restart_interval, data })
    }

    fn read_codes(&mut self, mut body: &'a [u8]) -> Result<()> {
        while let [id, rest @ ..] = body {
            let symbols: usize = rest.iter().take(16).map(|&count| usize::from(count)).sum();
            require(id & !0x13 == 0 && symbols <= 256)?;
            body = rest;
            self.codes[usize::from(id >> 4)][usize::from(id & 3)] =
                Some(Code(take(&mut body, 16 + symbols)?));
        }
        Ok(())
    }

    fn read_quantization(&mut self, mut body: &[u8]) -> Result<()> {
        while let [id, rest @ ..] = body {
            require(id & !0x13 == 0)?;
            body = rest;
            let (width, mut table) = (1 + usize::from(id >> 4), [0; 64]);
            for (place, bytes) in ZIGZAG.iter().zip(take(&mut body, 64 * width)?.chunks(width)) {
                table[usize::from(*place)] =
                    bytes.iter().fold(0, |n, &byte| n << 8 | i16::from(byte));
            }
            self.quantization[usize::from(id & 3)] = Some(table);
        }
        Ok(())
    }

    fn finish(self, first_scan: ScanHeader<'a>) -> Result<Header<'a>> {
        let Some((marker, &[8, h1, h0, w1, w0, count, ref frame @ ..])) = self.frame else {
            return Err(Unsupported);
        };
        let (width, height, channels) = (number(w1, w0), number(h1, h0), usize::from(count));
        require([width, height].iter().all(|side| (1..=LONGEST_SIDE).contains(side)))?;
        let ScanHeader { components, band, bits, .. } = &first_scan;
        let has_all = (components.len(), *band, *bits) == (channels, [0, 63], [0, 0]);
        let is_progressive = marker == 0xc2;
        require(frame.len() == 3 * channels && (is_progressive || has_all))?;
        let sampling = match *frame {
            [_, factors, _] if [factors >> 4, factors & 15].iter().all(|n| (1..=4).contains(n)) => {
                (1, 1)
            }
            [y, factors @ (0x11 | 0x21 | 0x22), _, cb, 0x11, _, cr, 0x11, _] => {
                let is_ycbcr =
                    self.is_jfif || self.adobe_transform.map_or([y, cb, cr] != *b"RGB", |n| n == 1);
                // libjpeg does not interpolate chroma that is at most two samples wide.
                require(
                    is_ycbcr && y != cb && y != cr && cb != cr && (factors == 0x11 || width > 4),
                )?;
                (usize::from(factors >> 4), usize::from(factors & 15))
            }
            _ => return Err(Unsupported),
        };
        let tables = frame.as_chunks().0.iter();
        let tables = tables.map(|&[_, _, table]| *self.quantization.get(usize::from(table))?);
        Ok(Header {
            width,
            height,
            channels,
            sampling,
            is_progressive,
            max_scans: usize::MAX,
            quantization: tables.collect::<Option<_>>().ok_or(Unsupported)?,
            first_scan,
            segments: self,
        })
    }
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).ok_or(Unsupported)
}

fn number(high: u8, low: u8) -> usize {
    u16::from_be_bytes([high, low]).into()
}
