//! Audio clips: WAV, FLAC, MP3 and Ogg Vorbis, as floats at any rate.

mod flac;
mod mp3;
mod ogg;
mod planes;
mod resample;
mod tags;
mod vorbis;
pub mod wav;

use std::ops::Range;

use planes::Planes;
pub use planes::silence;

use crate::format::foreign::beginning;
use crate::format::guarded::guarded;
use crate::format::signature::Signature;
use crate::limits::{AUDIO_SECONDS, SAMPLE_RATE};
use crate::runtime::memory::OutOfMemory;

#[derive(Debug, thiserror::Error)]
pub enum AudioError {
    #[error("the clip is truncated")]
    Truncated,
    #[error("the clip is corrupt: {0}")]
    Corrupt(String),
    /// The codec or layout, and how to read that.
    #[error(
        "it is {0}, and Audio decodes WAV, FLAC, MP3 and Ogg Vorbis; use sl.Bytes(name, apply={1})"
    )]
    Unsupported(String, &'static str),
    #[error("it is not audio, and {}", beginning(.0))]
    NoAudio(Vec<u8>),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

type Result<T> = std::result::Result<T, AudioError>;

const SOUNDFILE: &str = "lambda data, rng: soundfile.read(io.BytesIO(data), dtype=\"float32\", \
    always_2d=True)[0].T, pad=0";
const PYAV: &str = "lambda data, rng: np.concatenate([own.to_ndarray() for frame in \
    av.open(io.BytesIO(data)).decode(audio=0) for own in av.AudioResampler(\"fltp\").resample(frame)], 1), pad=0";

fn corrupt(cause: impl ToString) -> AudioError {
    AudioError::Corrupt(cause.to_string())
}

#[derive(Clone, Copy)]
pub struct Info {
    pub rate: u32,
    pub channels: usize,
    /// The samples of each channel.
    pub frames: u64,
    /// Whether it is lossless, with more than 16 bits.
    pub is_deep: bool,
}

trait Decode {
    /// Puts the frames of `out`'s range, which lies in the clip, into it.
    fn decode(&mut self, out: &mut Planes) -> Result<()>;
}

/// A file whose end has been found to be there.
pub struct Clip<'a> {
    pub info: Info,
    body: Box<dyn Decode + 'a>,
}

impl<'a> Clip<'a> {
    pub fn open(file: &'a [u8]) -> Result<Clip<'a>> {
        let open = || {
            let file = tags::without_leading(file)?;
            match Signature::of(file) {
                Some(Signature::Wav) => wav::open(file),
                Some(Signature::Flac) => flac::open(tags::without_trailing(file)),
                Some(Signature::Mp3) => mp3::open(tags::without_trailing(file)),
                Some(Signature::Ogg) => ogg::open(tags::without_trailing(file)),
                _ => Err(unsupported(file)),
            }
        };
        let clip = guarded(open).map_err(corrupt)??;
        let Info { rate, channels, frames, .. } = clip.info;
        if rate == 0 || channels == 0 {
            return Err(corrupt(format!("it has {channels} channels at {rate} Hz")));
        }
        let refused = |what: String| move |why| AudioError::Refused(format!("{what} {why}"));
        let seconds = frames.div_ceil(rate.into());
        SAMPLE_RATE.check(rate.into()).map_err(refused(format!("its rate of {rate} Hz")))?;
        AUDIO_SECONDS.check(seconds).map_err(refused(format!("its length of {seconds} s")))?;
        Ok(clip)
    }

    pub fn frames_at(&self, rate: u32) -> u64 {
        let (scaled, own) = (u128::from(self.info.frames) * u128::from(rate), self.info.rate);
        ((scaled + u128::from(own / 2)) / u128::from(own)) as u64
    }

    /// Writes `frames` of the clip at `rate` to the start of each row of `out`, which has a row for
    /// each channel, or one for their mean. They are the same as those of the whole clip.
    pub fn read(&mut self, frames: Range<u64>, rate: u32, out: &mut [&mut [f32]]) -> Result<()> {
        let Info { channels, rate: own, frames: length, .. } = self.info;
        let rows = out.len();
        let mut decode = |range: Range<i64>| {
            let mut planes = Planes::new(range, length, channels, rows)?;
            guarded(|| self.body.decode(&mut planes)).map_err(corrupt)?.map(|()| planes)
        };
        let count = (frames.end - frames.start) as usize;
        if own == rate || count == 0 {
            let planes = decode(frames.start as i64..frames.end as i64)?;
            out.iter_mut()
                .zip(planes.rows())
                .for_each(|(out, row)| out[..count].copy_from_slice(row));
            return Ok(());
        }
        resample::with_resampler(own, rate, |resampler| {
            let planes = decode(resampler.input_for(frames.clone()))?;
            for (out, row) in out.iter_mut().zip(planes.rows()) {
                resampler.run(row, frames.start, &mut out[..count]);
            }
            Ok(())
        })
    }

    /// Decodes all of it, a part at a time.
    pub fn check(&mut self) -> Result<()> {
        const PART: u64 = 1 << 22;
        let Info { frames, rate, .. } = self.info;
        let mut row = vec![0.0; frames.min(PART) as usize];
        let mut starts = (0..frames).step_by(PART as usize);
        starts.try_for_each(|at| self.read(at..frames.min(at + PART), rate, &mut [&mut row]))
    }
}

fn unsupported(file: &[u8]) -> AudioError {
    let (what, how) = match file {
        [b'F', b'O', b'R', b'M', _, _, _, _, b'A', b'I', b'F', ..] => ("AIFF", SOUNDFILE),
        [b'R', b'I', b'F', b'X', ..] => ("big-endian WAV", SOUNDFILE),
        [b'r', b'i', b'f', b'f', ..] => ("Wave64", SOUNDFILE),
        [b'c', b'a', b'f', b'f', ..] => ("CAF", SOUNDFILE),
        [b'.', b's', b'n', b'd', ..] => ("Sun AU", SOUNDFILE),
        [b'N', b'I', b'S', b'T', b'_', ..] => ("NIST SPHERE", SOUNDFILE),
        [0xff, 0xf4..=0xf7 | 0xfc | 0xfd, ..] => ("MPEG audio of layer 1 or 2", SOUNDFILE),
        [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..] => ("AAC", PYAV),
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => ("MP4 or M4A", PYAV),
        [0x1a, 0x45, 0xdf, 0xa3, ..] => ("WebM or Matroska", PYAV),
        [0x30, 0x26, 0xb2, 0x75, ..] => ("WMA", PYAV),
        [b'#', b'!', b'A', b'M', b'R', ..] => ("AMR", PYAV),
        [b'w', b'v', b'p', b'k', ..] => ("WavPack", PYAV),
        [] => return AudioError::Truncated,
        _ => return AudioError::NoAudio(file[..file.len().min(32)].into()),
    };
    AudioError::Unsupported(what.into(), how)
}
