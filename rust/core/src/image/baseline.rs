//! Our own JPEG decoder as a source of rows, and when it is used.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use shardline_jpeg::{Cpu, Decoder, Header, Region, Shrink, Unsupported};

use super::codec::check_size;
use super::geometry::View;
use super::{ImageError, Rect, Rows, Size, turbo};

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

/// What decodes baseline JPEGs.
pub fn name() -> &'static str {
    cpu().map_or("libjpeg-turbo", Cpu::name)
}

pub struct Baseline<'a> {
    header: Header<'a>,
    cpu: Cpu,
}

impl<'a> Baseline<'a> {
    pub fn open(data: &'a [u8]) -> Option<Self> {
        Some(Baseline { cpu: cpu()?, header: Header::parse(data).ok()? })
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
        ImageError::Corrupt("JPEG", "it is not plain baseline".into())
    }
}
