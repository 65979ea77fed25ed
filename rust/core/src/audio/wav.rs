//! WAV, whose samples are read where they lie.

use super::{AudioError, Clip, Decode, Info, Planes, Result, SOUNDFILE, corrupt};

const PCM: u16 = 1;
const FLOAT: u16 = 3;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
const EXTENSIBLE: u16 = 0xfffe;

struct Wav<'a> {
    data: &'a [u8],
    codec: u16,
    channels: usize,
    sample_bytes: usize,
}

pub(super) fn open(file: &[u8]) -> Result<Clip<'_>> {
    let (format, data) = chunks(file)?;
    let short = |at: usize| Some(u16::from_le_bytes(*format.get(at..)?.first_chunk()?));
    let fields = || {
        let codec = if short(0)? == EXTENSIBLE { short(24)? } else { short(0)? };
        let rate = u32::from_le_bytes(*format.get(4..)?.first_chunk()?);
        Some((codec, usize::from(short(2)?), rate, usize::from(short(12)?), short(14)?))
    };
    let (codec, channels, rate, frame_bytes, bits) =
        fields().ok_or_else(|| corrupt("it has no format"))?;
    let sample_bytes = usize::from(bits).div_ceil(8);
    let what = match (codec, sample_bytes) {
        // Writers get that size wrong, but 24 bits may also lie in 32, at either end.
        (PCM, _) if bits > 16 && sample_bytes * channels != frame_bytes => {
            return Err(corrupt(format!(
                "{channels} channels of {bits} bits are not {frame_bytes} bytes"
            )));
        }
        (PCM, 1..=4) | (FLOAT, 4 | 8) | (A_LAW | MU_LAW, 1) => {
            let frames = (data.len() / (sample_bytes * channels).max(1)) as u64;
            let info = Info { rate, channels, frames, is_deep: sample_bytes > 2 };
            return Ok(Clip { info, body: Box::new(Wav { data, codec, channels, sample_bytes }) });
        }
        (2 | 0x11, _) => "ADPCM".into(),
        (0x31, _) => "GSM".into(),
        _ => format!("the codec {codec:#x} at {bits} bits"),
    };
    Err(AudioError::Unsupported(format!("WAV with {what}"), SOUNDFILE))
}

/// Those of the format and of the samples.
fn chunks(file: &[u8]) -> Result<(&[u8], &[u8])> {
    let (mut rest, mut format, mut long_size) = (&file[12..], &[][..], None);
    loop {
        let (&[name @ .., a, b, c, d], body) =
            rest.split_first_chunk::<8>().ok_or(AudioError::Truncated)?;
        let size = u32::from_le_bytes([a, b, c, d]) as usize;
        if &name == b"data" {
            // What ffmpeg, sox, arecord and others leave if they cannot go back to give the size.
            let size = long_size.unwrap_or(size);
            let is_unknown = match size {
                0 => {
                    !body.first_chunk::<4>().is_some_and(|name| [b"LIST", b"id3 "].contains(&name))
                }
                _ => {
                    size > body.len()
                        && matches!(size, 0x7fff_0000..=0x8000_0000 | 0xffff_ff00..=0xffff_ffff)
                }
            };
            let size = if is_unknown { body.len() } else { size };
            return Ok((format, body.get(..size).ok_or(AudioError::Truncated)?));
        }
        let chunk = body.get(..size).ok_or(AudioError::Truncated)?;
        match &name {
            b"fmt " => format = chunk,
            b"ds64" => {
                long_size = chunk
                    .get(8..)
                    .and_then(<[u8]>::first_chunk)
                    .map(|&own| u64::from_le_bytes(own) as usize)
            }
            _ => {}
        }
        rest = body.get(size.next_multiple_of(2)..).unwrap_or_default();
    }
}

/// From the whole range of 32 bits to -1..1.
#[inline]
fn unit(sample: i32) -> f32 {
    sample as f32 * (1.0 / 2_147_483_648.0)
}

/// G.711, as 16 bits.
fn expanded(code: u8, is_a_law: bool) -> i32 {
    let bits = i32::from(code ^ if is_a_law { 0x55 } else { 0xff });
    let (step, exponent) = (bits & 15, bits >> 4 & 7);
    let size = match (is_a_law, exponent) {
        (true, 0) => 16 * step + 8,
        (true, _) => (16 * step + 264) << (exponent - 1),
        (false, _) => ((8 * step + 132) << exponent) - 132,
    };
    if code & 0x80 == 0 { -size } else { size }
}

impl Wav<'_> {
    fn put<const N: usize>(&self, out: &mut Planes, float: impl Fn(&[u8; N]) -> f32) {
        let (first, count) = (out.wanted.start, self.channels);
        let samples = self.data.as_chunks().0.get(first as usize * count..).unwrap_or_default();
        for channel in 0..count {
            match count {
                1 => out.put(0, first, samples, &float),
                2 if channel == 0 => {
                    out.put(0, first, samples.as_chunks().0, |[left, _]| float(left))
                }
                2 => out.put(1, first, samples.as_chunks().0, |[_, right]| float(right)),
                _ => out.put_each(
                    channel,
                    first,
                    samples.chunks_exact(count).map(|own| float(&own[channel])),
                ),
            }
        }
    }
}

impl Decode for Wav<'_> {
    fn decode(&mut self, out: &mut Planes) -> Result<()> {
        let int = |bytes| unit(i32::from_le_bytes(bytes));
        match (self.codec, self.sample_bytes) {
            (FLOAT, 4) => self.put(out, |&own| f32::from_le_bytes(own)),
            (FLOAT, _) => self.put(out, |&own| f64::from_le_bytes(own) as f32),
            (PCM, 1) => self.put(out, |&[a]| int([0, 0, 0, a ^ 0x80])),
            (PCM, 2) => self.put(out, |&[a, b]| int([0, 0, a, b])),
            (PCM, 3) => self.put(out, |&[a, b, c]| int([0, a, b, c])),
            (PCM, _) => self.put(out, |&own| int(own)),
            (law, _) => self.put(out, |&[code]| unit(expanded(code, law == A_LAW) << 16)),
        }
        Ok(())
    }
}

/// From a row for each channel. It has 16 bits, unless the samples are `deep` or would be clipped.
pub fn encode(samples: &[f32], channels: usize, rate: u32, deep: bool) -> Result<Vec<u8>> {
    let is_float = deep || !samples.iter().all(|sample| sample.abs() <= 1.0);
    let (codec, width) = if is_float { (FLOAT, 4) } else { (PCM, 2) };
    let too_large = |_| AudioError::Refused("it is too large for a WAV file".into());
    let size = u32::try_from(36 + samples.len() * width).map_err(too_large)?;
    let frame_bytes = u16::try_from(channels * width).map_err(too_large)?;
    let shorts = |a: u16, b: u16| (u32::from(b) << 16 | u32::from(a)).to_le_bytes();
    let mut file = [
        *b"RIFF",
        size.to_le_bytes(),
        *b"WAVE",
        *b"fmt ",
        16u32.to_le_bytes(),
        shorts(codec, channels as u16),
        rate.to_le_bytes(),
        rate.wrapping_mul(frame_bytes.into()).to_le_bytes(),
        shorts(frame_bytes, 8 * width as u16),
        *b"data",
        (size - 36).to_le_bytes(),
    ]
    .concat();
    crate::runtime::memory::reserve(&mut file, samples.len() * width)?;
    let frames = samples.len() / channels.max(1);
    for sample in
        (0..frames).flat_map(|at| (0..channels).map(move |row| samples[row * frames + at]))
    {
        match is_float {
            true => file.extend(sample.to_le_bytes()),
            false => file.extend(((sample * 32768.0).round_ties_even() as i16).to_le_bytes()),
        }
    }
    Ok(file)
}
