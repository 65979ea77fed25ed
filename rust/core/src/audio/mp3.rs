//! MP3. It has no checksums, but its frames follow each other without a gap.

use symphonia::core::audio::{Audio, GenericAudioBufferRef};
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error;
use symphonia::core::formats::FormatReader;
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::core::packet::Packet;
use symphonia::default::codecs::MpaDecoder;
use symphonia::default::formats::MpaReader;

use super::{AudioError, Clip, Decode, Info, Planes, Result, corrupt};

const DECODER_DELAY: u32 = 529;
const MAX_RESERVOIR_BYTES: usize = 511;
/// So much may follow the frames that a header has counted, as a tag that is not known here would.
const MAX_JUNK_BYTES: usize = 4 << 10;

impl From<Error> for AudioError {
    fn from(error: Error) -> AudioError {
        match error {
            Error::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                AudioError::Truncated
            }
            Error::DecodeError(cause) | Error::Unsupported(cause) => corrupt(cause),
            error => corrupt(error),
        }
    }
}

struct Mp3 {
    decoder: MpaDecoder,
    channels: usize,
    /// Each with the number of its first frame, which is negative within the encoder's delay.
    packets: Vec<(i64, Packet)>,
}

pub fn open(file: &[u8]) -> Result<Clip<'_>> {
    // If it could seek, the reader would guess a length where no header gives one.
    let stream = MediaSourceStream::new(Box::new(ReadOnlySource::new(file)), Default::default());
    let mut reader = MpaReader::try_new(stream, Default::default())?;
    let track = reader.tracks()[0].clone();
    let (mut all, mut rest) = (Vec::new(), None::<&[u8]>);
    let mut total = 0;
    while let Some(packet) = reader.next_packet()? {
        let start = || Some(&file[memchr::memmem::find(file, &packet.data)?..]);
        let Some(after) = rest.or_else(start).and_then(|own| own.strip_prefix(&*packet.data))
        else {
            break;
        };
        rest = Some(after);
        // The reader's own lengths count what it would trim twice.
        let length = if packet.data[1] & 8 == 0 { 576u32 } else { 1152 };
        all.push((total as i64, Packet::new(0, packet.pts, length.into(), packet.data)));
        total += u64::from(length);
    }
    silence_headless(&mut all);
    let (delay, padding) = (track.delay.unwrap_or(0), track.padding.unwrap_or(0));
    let is_whole = track.num_frames.map(|frames| total >= frames + u64::from(delay + padding));
    let rest = rest.unwrap_or(file);
    let is_over = rest.iter().all(|&byte| byte == 0)
        || is_whole == Some(true) && rest.len() <= MAX_JUNK_BYTES;
    if !is_over && (rest[0] != 0xff || rest.len() > MAX_JUNK_BYTES) {
        let at = file.len() - rest.len();
        return Err(corrupt(format!(
            "its frames break off after {at} bytes, where junk or another file follows"
        )));
    } else if !is_over || is_whole == Some(false) {
        return Err(AudioError::Truncated);
    }
    let delay = u64::from(if is_whole.is_some() { delay.max(DECODER_DELAY) } else { 0 });
    all.iter_mut().for_each(|own| own.0 -= delay as i64);
    let parameters = track.codec_params.as_ref().and_then(|own| own.audio());
    let parameters = parameters.ok_or_else(|| corrupt("it has no audio"))?;
    // Delay and padding are left out by the frames' numbers, and not by the decoder.
    let decoder = MpaDecoder::try_new(parameters, &AudioDecoderOptions::default().gapless(false))?;
    let channels = parameters.channels.as_ref().map_or(0, |own| own.count());
    let frames = total.saturating_sub(delay + u64::from(padding));
    let info = Info { rate: parameters.sample_rate.unwrap_or(0), channels, frames, is_deep: false };
    Ok(Clip { info, body: Box::new(Mp3 { decoder, channels, packets: all }) })
}

impl Decode for Mp3 {
    fn decode(&mut self, out: &mut Planes) -> Result<()> {
        let (packets, wanted) = (&self.packets, out.wanted.clone());
        let first = packets.partition_point(|own| own.0 <= wanted.start).saturating_sub(1);
        self.decoder.reset();
        let start = first.saturating_sub(run_up(&packets[..first]));
        for (first, packet) in packets[start..].iter().take_while(|own| own.0 < wanted.end) {
            let (decoded, length) = (self.decoder.decode(packet)?, packet.block_dur().get());
            if first + length as i64 <= wanted.start {
                continue;
            }
            let GenericAudioBufferRef::F32(decoded) = decoded else { unreachable!("it is lossy") };
            if (decoded.num_planes(), decoded.frames() as u64) != (self.channels, length) {
                return Err(corrupt("a frame is not of the size that its header gives"));
            }
            for channel in 0..self.channels {
                out.put(channel, *first, &decoded[channel], |&sample| sample);
            }
        }
        Ok(())
    }
}

/// In a file that was cut from a longer one, the data of the first frames may begin before the
/// start. Those become silent, as in mpg123, and still lend their bytes to later frames.
fn silence_headless(packets: &mut [(i64, Packet)]) {
    let mut available = 0;
    for (_, Packet { data, .. }) in packets {
        let (is_mpeg1, is_mono, has_crc) = (data[1] & 8 != 0, data[3] >> 6 == 3, data[1] & 1 == 0);
        let side_bytes = [[17, 9], [32, 17]][usize::from(is_mpeg1)][usize::from(is_mono)];
        let is_layer3 = data[1] & 6 == 2;
        let split = data[4 + 2 * usize::from(has_crc)..].split_at_mut_checked(side_bytes);
        let Some((side, main)) = split.filter(|_| is_layer3 && available < MAX_RESERVOIR_BYTES)
        else {
            return;
        };
        // The side information begins with how many bytes the frame takes from those before it.
        let shift = if is_mpeg1 { 7 } else { 8 };
        if usize::from(u16::from_be_bytes([side[0], side[1]]) >> shift) > available {
            side.fill(0);
            side[..2].copy_from_slice(&((available as u16) << shift).to_be_bytes());
        }
        available += main.len();
    }
}

/// How many of the packets `before` one must be decoded for it to come out right.
/// Two fill the filters, and the data of those may begin in the frames before.
fn run_up(before: &[(i64, Packet)]) -> usize {
    const MAX_HEADER_BYTES: usize = 38;
    let mut bytes = 0;
    let lends = |(_, packet): &&(i64, Packet)| {
        let is_short = bytes < MAX_RESERVOIR_BYTES;
        bytes += packet.data.len().saturating_sub(MAX_HEADER_BYTES).max(1);
        is_short
    };
    2 + before.iter().rev().skip(2).take_while(lends).count()
}
