//! Vorbis, which lewton decodes. Symphonia 0.6 gives wrong samples for uncoupled channels and for 5.1.

use std::borrow::Cow;

use lewton::audio::{PreviousWindowRight, get_decoded_sample_count, read_audio_packet_generic};
use lewton::header::{IdentHeader, SetupHeader, read_header_ident, read_header_setup};

use super::{AudioError, Clip, Decode, Info, Planes, Result, corrupt};

pub struct Packet<'a> {
    pub data: Cow<'a, [u8]>,
    /// The last one that ends on an Ogg page has that page's granule position.
    pub position: Option<i64>,
}

struct Vorbis<'a> {
    ident: IdentHeader,
    setup: SetupHeader,
    packets: Vec<Packet<'a>>,
    /// The frame at which each packet's output ends.
    ends: Vec<i64>,
}

pub fn open(mut packets: Vec<Packet<'_>>) -> Result<Clip<'_>> {
    let [ident, _comments, setup, ..] = &packets[..] else { return Err(AudioError::Truncated) };
    let ident = read_header_ident(&ident.data).map_err(corrupt)?;
    let sizes = (ident.blocksize_0, ident.blocksize_1);
    let setup = read_header_setup(&setup.data, ident.audio_channels, sizes).map_err(corrupt)?;
    packets.drain(..3);
    let (short, long) = (1i64 << sizes.0, 1i64 << sizes.1);
    let block = |packet: &Packet| {
        let count = get_decoded_sample_count(&ident, &setup, &packet.data).map_err(corrupt)?;
        Ok(if count as i64 > short / 2 { long } else { short })
    };
    let blocks = packets.iter().map(block).collect::<Result<Vec<_>>>()?;
    // Positions count from the middle of one block to that of the next.
    let (mut middle, mut ends, mut first_position) = (0, Vec::new(), None);
    for (at, packet) in packets.iter().enumerate() {
        middle += if at == 0 { 0 } else { (blocks[at - 1] + blocks[at]) / 4 };
        // The decoder also gives what a shorter block after this one does not overlap.
        ends.push(middle + blocks.get(at + 1).map_or(0, |next| (blocks[at] - next).max(0) / 4));
        if at + 1 < packets.len() {
            first_position = first_position.or(packet.position.map(|own| own - middle));
        }
    }
    // A stream that was cut out of a longer one begins later, and one with a delay earlier.
    let (start, last) = (first_position.unwrap_or(0), packets.last().and_then(|own| own.position));
    ends.iter_mut().for_each(|end| *end += start.min(0));
    let frames = last.unwrap_or(i64::MAX).min(start + middle).saturating_sub(start.max(0));
    let (rate, channels) = (ident.audio_sample_rate, ident.audio_channels.into());
    let info = Info { rate, channels, frames: frames.max(0) as u64, is_deep: false };
    Ok(Clip { info, body: Box::new(Vorbis { ident, setup, packets, ends }) })
}

impl Decode for Vorbis<'_> {
    fn decode(&mut self, out: &mut Planes) -> Result<()> {
        let (wanted, mut overlap) = (out.wanted.clone(), PreviousWindowRight::new());
        let first = self.ends.partition_point(|&end| end <= wanted.start);
        let mut decode = |at: usize| -> Result<Vec<Vec<f32>>> {
            let data = &self.packets[at].data;
            read_audio_packet_generic(&self.ident, &self.setup, data, &mut overlap).map_err(corrupt)
        };
        if wanted.is_empty() {
            return Ok(());
        }
        // The decoder's first packet gives nothing. Of the stream's first, only the right half counts.
        decode(first.saturating_sub(1))?;
        for (at, &end) in self.ends.iter().enumerate().skip(first) {
            for (channel, samples) in decode(at)?.iter().enumerate() {
                out.put(channel, end - samples.len() as i64, samples, |&sample| sample);
            }
            if end >= wanted.end {
                break;
            }
        }
        Ok(())
    }
}
