//! MP3. It has no checksums, but its frames follow each other without a gap.

use symphonia::core::formats::FormatReader;
use symphonia::core::packet::Packet;
use symphonia::default::codecs::MpaDecoder;
use symphonia::default::formats::MpaReader;

use super::packets::{self, Packets};
use super::{AudioError, Clip, Result, corrupt};

const DECODER_DELAY: u32 = 529;
/// So much may follow the frames that a header has counted, as a tag that is not known here would.
const MAX_JUNK_BYTES: usize = 4 << 10;

pub fn open(file: &[u8]) -> Result<Clip<'_>> {
    let mut reader = MpaReader::try_new(packets::stream(file), Default::default())?;
    let track = reader.tracks()[0].clone();
    let (mut all, mut rest) = (Vec::new(), None::<&[u8]>);
    for packet in packets::all(&mut reader) {
        let packet = packet?;
        let start = || Some(&file[memchr::memmem::find(file, &packet.data)?..]);
        let Some(after) = rest.or_else(start).and_then(|own| own.strip_prefix(&*packet.data))
        else {
            break;
        };
        rest = Some(after);
        // The reader's own lengths count what it would trim twice.
        let length = if packet.data[1] & 8 == 0 { 576u32 } else { 1152 };
        all.push(Packet::new(0, packet.pts, length.into(), packet.data));
    }
    let total: u64 = all.iter().map(|packet| packet.block_dur().get()).sum();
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
    let parameters = packets::parameters(&track)?;
    let decoder = MpaDecoder::try_new(parameters, &packets::decoder_options())?;
    Ok(Clip {
        info: packets::info(parameters, total.saturating_sub(delay + u64::from(padding))),
        body: Box::new(Packets::new(Box::new(decoder), all, delay, run_up)),
    })
}

/// Two fill the filters, and the data of those may begin in the frames before.
fn run_up(before: &[(i64, Packet)]) -> usize {
    const MAX_RESERVOIR_BYTES: usize = 511;
    const MAX_HEADER_BYTES: usize = 38;
    let mut bytes = 0;
    let lends = |(_, packet): &&(i64, Packet)| {
        let is_short = bytes < MAX_RESERVOIR_BYTES;
        bytes += packet.data.len().saturating_sub(MAX_HEADER_BYTES).max(1);
        is_short
    };
    2 + before.iter().rev().skip(2).take_while(lends).count()
}
