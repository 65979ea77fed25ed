//! Our own JPEG decoder as a source of rows, and when it is used.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use shardline_jpeg::{Cpu, Decoder, Header, Region, Shrink, Unsupported};

use super::codec::{check_size, turbo};
use super::geometry::View;
use super::pixels::{Depth, PixelFormat, Rows};
use super::{Counters, ImageError, Rect, Size};
use crate::limits;

/// `None` if every JPEG goes to libjpeg-turbo: on request, or because its SIMD beats our plain code.
fn cpu() -> Option<Cpu> {
    static CPU: LazyLock<Option<Cpu>> =
        LazyLock::new(|| match (std::env::var("SHARDLINE_JPEG").as_deref(), Cpu::detect()) {
            (Ok("libjpeg-turbo"), _) => None,
            (Ok("plain"), _) => Some(Cpu::Plain),
            (_, Cpu::Plain) if turbo::HAS_SIMD => None,
            (_, cpu) => Some(cpu),
        });
    *CPU
}

/// What decodes the usual JPEGs.
pub fn name() -> &'static str {
    cpu().map_or("libjpeg-turbo", Cpu::name)
}

pub struct OwnJpeg<'a> {
    header: Header<'a>,
    cpu: Cpu,
}

impl<'a> OwnJpeg<'a> {
    pub fn open(data: &'a [u8]) -> Option<Self> {
        let (cpu, mut header) = (cpu()?, Header::parse(data).ok()?);
        header.max_scans = limits::SCANS.get().try_into().unwrap_or(usize::MAX);
        Some(OwnJpeg { cpu, header })
    }

    pub fn format(&self) -> PixelFormat {
        PixelFormat { channels: self.header.channels, depth: Depth::Byte }
    }

    /// Once it has been decoded.
    pub fn count(&self, counters: &mut Counters) {
        counters.own_jpegs += 1;
        counters.unoptimized_jpegs += u64::from(!self.header.can_jump());
    }

    pub fn size(&self) -> Result<Size, ImageError> {
        check_size(Size { height: self.header.height, width: self.header.width })
    }

    /// `region` is in pixels after shrinking.
    pub fn rows<'d>(
        &self,
        decoder: &'d mut Decoder,
        shrink: Shrink,
        region: Rect,
    ) -> Result<TimedRows<'d>, ImageError> {
        let started = Instant::now();
        let region = Region {
            rows: region.top..region.top + region.height,
            columns: region.left..region.left + region.width,
        };
        let rows = decoder.rows(self.cpu, &self.header, shrink, region)?;
        Ok(TimedRows { rows, decoding: started.elapsed() })
    }
}

/// The most that an image can shrink while it keeps a pixel for each of the output's.
pub fn max_shrink(view: &View) -> Shrink {
    let scale = view.rows.scale().min(view.columns.scale());
    let fits = |&shrink: &Shrink| f64::from(shrink as u8) <= scale;
    [Shrink::Eighth, Shrink::Quarter, Shrink::Half].into_iter().find(fits).unwrap_or(Shrink::None)
}

pub struct TimedRows<'a> {
    rows: shardline_jpeg::Rows<'a>,
    /// Spent on entropy decoding and the inverse DCT.
    pub decoding: Duration,
}

impl Rows for TimedRows<'_> {
    fn channels(&self) -> usize {
        self.rows.channels()
    }

    fn read_row(&mut self, planes: &mut [u8], pitch: usize) -> Result<(), ImageError> {
        if self.rows.needs_strip() {
            let started = Instant::now();
            self.rows.decode_strips()?;
            self.decoding += started.elapsed();
        }
        Ok(self.rows.read(planes, pitch)?)
    }
}

impl From<Unsupported> for ImageError {
    fn from(_: Unsupported) -> ImageError {
        ImageError::Corrupt("JPEG", "our own decoder does not take it".into())
    }
}
