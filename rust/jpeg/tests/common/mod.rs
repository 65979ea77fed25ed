//! Both decoders behind one kind of image, for the tests and the fuzz target.

// Each program that includes this uses a part of it.
#![allow(dead_code)]

pub mod content;
pub mod turbo;

use shardline_jpeg::{Cpu, Decoder, Header, Region, Result, SLACK, Shrink};

/// Row by row, with a pixel's channels together.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub samples: Vec<u8>,
}

impl Image {
    pub fn at(&self, y: usize, x: usize, channel: usize) -> u8 {
        self.samples[(y * self.width + x) * self.channels + channel]
    }

    pub fn crop(&self, Region { rows, columns }: &Region) -> Image {
        let mut samples = Vec::new();
        for row in self.samples.chunks(self.width * self.channels).take(rows.end).skip(rows.start) {
            samples.extend(&row[columns.start * self.channels..columns.end * self.channels]);
        }
        Image { width: columns.len(), height: rows.len(), channels: self.channels, samples }
    }

    /// Names the first sample that differs, where `assert_eq` would print them all.
    #[track_caller]
    pub fn assert_is(&self, expected: &Image, case: impl std::fmt::Debug) {
        let shape = |image: &Image| (image.height, image.width, image.channels);
        assert_eq!(shape(self), shape(expected), "{case:?}");
        if self != expected {
            let n = self.samples.iter().zip(&expected.samples).take_while(|(a, b)| a == b).count();
            let (pixel, channel) = (n / self.channels, n % self.channels);
            let (y, x) = (pixel / self.width, pixel % self.width);
            let (got, wanted) = (self.samples[n], expected.samples[n]);
            panic!("row {y}, column {x}, channel {channel} is {got}, not {wanted}: {case:?}");
        }
    }
}

pub fn cpus() -> [Cpu; 3] {
    [Cpu::Plain, Cpu::detect().narrowed(), Cpu::detect()]
}

pub fn whole(header: &Header, shrink: Shrink) -> Region {
    let by = shrink as usize;
    Region { rows: 0..header.height.div_ceil(by), columns: 0..header.width.div_ceil(by) }
}

/// Our decoder's pixels. Each row goes to a dirty buffer with no more room than is asked for.
pub fn decode(
    decoder: &mut Decoder,
    cpu: Cpu,
    header: &Header,
    shrink: Shrink,
    region: &Region,
) -> Result<Image> {
    let (width, height) = (region.columns.len(), region.rows.len());
    let mut rows = decoder.rows(cpu, header, shrink, region.clone())?;
    let (channels, pitch) = (rows.channels(), width + SLACK);
    let mut planes = vec![0; channels * pitch];
    let mut samples = vec![0; width * height * channels];
    for (y, row) in samples.chunks_mut(width * channels).enumerate() {
        planes.fill((y as u8).wrapping_mul(37) ^ 0xa5);
        rows.read(&mut planes, pitch)?;
        for (channel, plane) in planes.chunks(pitch).enumerate() {
            for (out, &sample) in row[channel..].iter_mut().step_by(channels).zip(plane) {
                *out = sample;
            }
        }
    }
    Ok(Image { width, height, channels, samples })
}
