//! What the lossy codecs, which symphonia decodes, have in common.

use symphonia::core::audio::{Audio, GenericAudioBufferRef};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, Track};
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::core::packet::Packet;

use super::{AudioError, Decode, Info, Planes, Result, corrupt};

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

/// If it could seek, a reader would guess a length where no header gives one.
pub fn stream(file: &[u8]) -> MediaSourceStream<'_> {
    MediaSourceStream::new(Box::new(ReadOnlySource::new(file)), Default::default())
}

/// Delay and padding are left out by the frames' numbers, and not by the decoder.
pub fn decoder_options() -> AudioDecoderOptions {
    AudioDecoderOptions::default().gapless(false)
}

pub fn parameters(track: &Track) -> Result<&AudioCodecParameters> {
    let own = track.codec_params.as_ref().and_then(|own| own.audio());
    own.ok_or_else(|| corrupt("it has no audio"))
}

pub fn info(parameters: &AudioCodecParameters, frames: u64) -> Info {
    Info {
        rate: parameters.sample_rate.unwrap_or(0),
        channels: parameters.channels.as_ref().map_or(0, |own| own.count()),
        frames,
        is_deep: false,
    }
}

pub fn all(reader: &mut dyn FormatReader) -> impl Iterator<Item = Result<Packet>> {
    std::iter::from_fn(|| reader.next_packet().map_err(AudioError::from).transpose())
}

/// A lossy stream. It is small, and only its packets tell where in time each one lies.
pub struct Packets {
    decoder: Box<dyn AudioDecoder>,
    /// Each with the number of its first frame, which is negative within the encoder's delay.
    packets: Vec<(i64, Packet)>,
    /// How many of the last of these packets must be decoded for the next to come out right.
    run_up: RunUp,
    /// For each of the file's channels, its place among those that the decoder gives.
    pub order: Vec<usize>,
}

type RunUp = fn(&[(i64, Packet)]) -> usize;

impl Packets {
    pub fn new(
        decoder: Box<dyn AudioDecoder>,
        packets: Vec<Packet>,
        delay: u64,
        run_up: RunUp,
    ) -> Packets {
        let mut next = -(delay as i64);
        let placed = packets.into_iter().map(|packet| {
            let end = next + packet.block_dur().get() as i64;
            (std::mem::replace(&mut next, end), packet)
        });
        let order = (0..info(decoder.codec_params(), 0).channels).collect();
        Packets { decoder, packets: placed.collect(), run_up, order }
    }
}

impl Decode for Packets {
    fn decode(&mut self, out: &mut Planes) -> Result<()> {
        let (packets, wanted) = (&self.packets, out.wanted.clone());
        let first = packets.partition_point(|own| own.0 <= wanted.start).saturating_sub(1);
        self.decoder.reset();
        let start = first.saturating_sub((self.run_up)(&packets[..first]));
        for (first, packet) in packets[start..].iter().take_while(|own| own.0 < wanted.end) {
            let (decoded, length) = (self.decoder.decode(packet)?, packet.block_dur().get());
            if first + length as i64 <= wanted.start {
                continue;
            }
            let GenericAudioBufferRef::F32(decoded) = decoded else { unreachable!("it is lossy") };
            if (decoded.num_planes(), decoded.frames() as u64) != (self.order.len(), length) {
                return Err(corrupt("a frame is not of the size that its header gives"));
            }
            for (channel, &plane) in self.order.iter().enumerate() {
                out.put(channel, *first, &decoded[plane], |&sample| sample);
            }
        }
        Ok(())
    }
}
