//! The segments up to the scan. Only what libjpeg is sure to read the same way is accepted.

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
    pub(crate) components: Vec<Component<'a>>,
    /// In MCUs; zero for none.
    pub(crate) restart_interval: usize,
    /// From the start of the entropy-coded data to the end of the file.
    pub(crate) scan: &'a [u8],
}

pub(crate) struct Component<'a> {
    /// Row by row.
    pub quantization: [i16; 64],
    pub dc: Code<'a>,
    pub ac: Code<'a>,
}

#[derive(Default)]
struct Segments<'a> {
    frame: Option<&'a [u8]>,
    quantization: [Option<[i16; 64]>; 4],
    /// DC, then AC.
    codes: [[Option<Code<'a>>; 4]; 2],
    restart_interval: usize,
    is_jfif: bool,
    adobe_transform: Option<u8>,
}

impl<'a> Header<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let mut rest = data.strip_prefix(&[0xff, 0xd8]).ok_or(Unsupported)?;
        let mut segments = Segments::default();
        loop {
            while let [0xff, 0xff, ..] = rest {
                rest = &rest[1..];
            }
            let &[0xff, marker, high, low] = take(&mut rest, 4)? else { return Err(Unsupported) };
            let body = take(&mut rest, number(high, low).checked_sub(2).ok_or(Unsupported)?)?;
            match (marker, body) {
                (0xda, _) => return segments.finish(body, rest),
                (0xc0 | 0xc1, _) => require(segments.frame.replace(body).is_none())?,
                (0xc4, _) => segments.read_codes(body)?,
                (0xdb, _) => segments.read_quantization(body)?,
                (0xdd, &[high, low]) => segments.restart_interval = number(high, low),
                (0xe0, _) => segments.is_jfif |= body.len() >= 14 && body.starts_with(b"JFIF\0"),
                (0xee, _) if body.len() >= 12 && body.starts_with(b"Adobe") => {
                    segments.adobe_transform = Some(body[11])
                }
                (0xe1..=0xef | 0xfe, _) => {}
                _ => return Err(Unsupported),
            }
        }
    }

    /// MCUs across and down.
    pub(crate) fn mcus(&self) -> (usize, usize) {
        (self.width.div_ceil(8 * self.sampling.0), self.height.div_ceil(8 * self.sampling.1))
    }
}

impl<'a> Segments<'a> {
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

    fn finish(self, scan_header: &[u8], scan: &'a [u8]) -> Result<Header<'a>> {
        let (
            Some(&[8, h1, h0, w1, w0, count, ref frame @ ..]),
            &[scanned, ref selectors @ .., 0, 63, 0],
        ) = (self.frame, scan_header)
        else {
            return Err(Unsupported);
        };
        let (width, height, channels) = (number(w1, w0), number(h1, h0), usize::from(count));
        require([width, height].iter().all(|side| (1..=LONGEST_SIDE).contains(side)))?;
        require(
            scanned == count && frame.len() == 3 * channels && selectors.len() == 2 * channels,
        )?;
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
        let components = frame.as_chunks().0.iter().zip(selectors.as_chunks().0).map(
            |(&[id, _, table], &[scanned, codes])| {
                let code =
                    |class: usize, number: u8| *self.codes[class].get(usize::from(number))?;
                let quantization =
                    (*self.quantization.get(usize::from(table))?).filter(|_| id == scanned)?;
                Some(Component { quantization, dc: code(0, codes >> 4)?, ac: code(1, codes & 15)? })
            },
        );
        let components = components.collect::<Option<_>>().ok_or(Unsupported)?;
        Ok(Header {
            width,
            height,
            channels,
            sampling,
            components,
            restart_interval: self.restart_interval,
            scan,
        })
    }
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).ok_or(Unsupported)
}

fn number(high: u8, low: u8) -> usize {
    u16::from_be_bytes([high, low]).into()
}
