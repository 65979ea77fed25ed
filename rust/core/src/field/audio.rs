//! `Audio`: a clip mixed, resampled, cropped and padded.

use std::sync::OnceLock;

use super::extent::pad_of;
use super::{Context, Field, FieldError, Item, Shape, Slot, advice, bad, one_string};
use crate::array::{DType, Layout};
use crate::audio::{AudioError, Clip, silence, wav};
use crate::error::require;
use crate::limits::{AUDIO_SECONDS, SAMPLE_RATE};
use crate::runtime::memory::copied;
use crate::source::Value;
use crate::{Error, Result};

const MAX_CHANNELS: usize = 1024;

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Crop {
    Random,
    Start,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AudioOptions {
    rate: Option<u32>,
    channels: usize,
    seconds: Option<f64>,
    crop: Crop,
    pad: String,
    /// Whether it gives a WAV file, for a writer.
    #[serde(default)]
    as_wav: bool,
}

pub struct Audio {
    options: AudioOptions,
    pad: f32,
    /// Without `rate`, all clips must have that of the first.
    first_rate: OnceLock<u32>,
}

impl From<AudioError> for FieldError {
    fn from(fault: AudioError) -> FieldError {
        match fault {
            AudioError::OutOfMemory(error) => error.into(),
            AudioError::NoAudio(ref head) => bad(format!("{fault}{}", advice(head))),
            fault => bad(fault),
        }
    }
}

impl Audio {
    pub fn new(options: AudioOptions) -> Result<Audio> {
        let AudioOptions { rate, channels, seconds, .. } = options;
        let (most_rate, most_seconds) = (SAMPLE_RATE.get(), AUDIO_SECONDS.get() as f64);
        let is_rate = |rate: u32| (1..=most_rate).contains(&rate.into());
        require(rate.is_none_or(is_rate), &format!("rate must be from 1 to {most_rate}"))?;
        require((1..=MAX_CHANNELS).contains(&channels), "channels must be from 1 to 1024")?;
        require(
            seconds.is_none_or(|own| own > 0.0 && own <= most_seconds),
            &format!("seconds must be above 0, and at most {most_seconds}"),
        )?;
        let pad = pad_of(Some(options.pad.clone()))?.expect("it was given").float() as f32;
        Ok(Audio { options, pad, first_rate: OnceLock::new() })
    }

    fn width_at(&self, rate: u32) -> Option<u64> {
        self.options.seconds.map(|seconds| (seconds * f64::from(rate)).round().max(1.0) as u64)
    }

    fn layout(&self, width: u64) -> Layout {
        Layout { dtype: DType::Float32, shape: vec![self.options.channels, width as usize] }
    }

    fn rate_for(&self, own: u32, context: &Context) -> Result<u32, FieldError> {
        match self.options.rate {
            Some(rate) => Ok(rate),
            None if self.options.as_wav || *self.first_rate.get_or_init(|| own) == own => Ok(own),
            // Which clip came first is chance, so this must not be skipped.
            None => {
                let other = self.first_rate.wait();
                let cause =
                    format!("this clip has {own} Hz and another {other} Hz; pass rate= to Audio");
                Err(FieldError::Other(
                    Error::invalid(context.sample.place().blame(cause).to_string()).into(),
                ))
            }
        }
    }
}

impl Field for Audio {
    fn shape(&self) -> Shape {
        let width = self.options.rate.and_then(|rate| self.width_at(rate));
        width
            .filter(|_| !self.options.as_wav)
            .map_or(Shape::List, |own| Shape::Fixed(self.layout(own)))
    }

    fn keeps_shape(&self) -> bool {
        true
    }

    fn expands(&self) -> bool {
        true
    }

    fn decode(
        &self,
        value: Value,
        context: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let AudioOptions { channels, crop, as_wav, .. } = self.options;
        let mut clip = Clip::open(one_string(value)?)?;
        let rate = self.rate_for(clip.info.rate, context)?;
        let length = clip.frames_at(rate);
        let width = self.width_at(rate).unwrap_or(length);
        let count = width.min(length);
        let start = if crop == Crop::Random { context.rng.below(length - count + 1) } else { 0 };
        context.note_shape(|| vec![channels, count as usize]);
        let mut fill = |samples: &mut [f32]| {
            let mut rows = Vec::from_iter(samples.chunks_exact_mut(width.max(1) as usize));
            rows.iter_mut().for_each(|row| row[count as usize..].fill(self.pad));
            if count == 0 { Ok(()) } else { clip.read(start..start + count, rate, &mut rows) }
        };
        if slot.layout.is_some() {
            fill(bytemuck::cast_slice_mut(slot.bytes))?;
            return Ok(None);
        }
        let mut samples = silence(width as usize, channels)?;
        fill(&mut samples)?;
        Ok(Some(match as_wav {
            true => Item::Bytes(wav::encode(&samples, channels, rate, clip.info.is_deep)?),
            false => Item::Array(self.layout(width), copied(bytemuck::cast_slice(&samples))?),
        }))
    }
}

/// A clip's seconds, from its header.
pub struct Duration;

impl Field for Duration {
    fn shape(&self) -> Shape {
        Shape::Fixed(DType::Float64.scalar().clone())
    }

    fn decode(
        &self,
        value: Value,
        _: &mut Context,
        slot: Slot,
    ) -> Result<Option<Item>, FieldError> {
        let info = Clip::open(one_string(value)?)?.info;
        let seconds = info.frames as f64 / f64::from(info.rate);
        slot.bytes.copy_from_slice(&seconds.to_le_bytes());
        Ok(None)
    }
}
