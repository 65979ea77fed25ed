//! Vorbis in Ogg.

use symphonia::core::checksum::Crc32;
use symphonia::core::formats::FormatReader;
use symphonia::core::io::Monitor;
use symphonia::default::codecs::VorbisDecoder;
use symphonia::default::formats::OggReader;

use super::packets::{self, Packets};
use super::{AudioError, Clip, PYAV, Result, SOUNDFILE, corrupt};

const HEADER_BYTES: usize = 27;

pub fn open(file: &[u8]) -> Result<Clip<'_>> {
    let (what, how) = match page(file)?.1 {
        [1, b'v', b'o', b'r', b'b', b'i', b's', ..] => return open_vorbis(file),
        [b'O', b'p', b'u', b's', ..] => ("Opus", SOUNDFILE),
        [0x7f, b'F', b'L', b'A', b'C', ..] => ("FLAC in Ogg", PYAV),
        [b'S', b'p', b'e', b'e', b'x', ..] => ("Speex", PYAV),
        _ => ("Ogg with video or an unknown codec", PYAV),
    };
    Err(AudioError::Unsupported(what.into(), how))
}

fn open_vorbis(file: &[u8]) -> Result<Clip<'_>> {
    let mut reader = OggReader::try_new(packets::stream(checked(file)?), Default::default())?;
    let track = reader.tracks().first().ok_or_else(|| corrupt("it has no stream"))?.clone();
    let all = packets::all(&mut reader).collect::<Result<Vec<_>>>()?;
    let parameters = packets::parameters(&track)?;
    let decoder = VorbisDecoder::try_new(parameters, &packets::decoder_options())?;
    let delay = all.iter().map(|packet| packet.trim_start.get()).sum();
    let info = packets::info(parameters, all.iter().map(|packet| packet.dur.get()).sum());
    let mut body = Packets::new(Box::new(decoder), all, delay, |_| 1);
    // The decoder puts surround channels in the order of WAV.
    match info.channels {
        3 => body.order = vec![0, 2, 1],
        5 => body.order = vec![0, 2, 1, 3, 4],
        6 => body.order = vec![0, 2, 1, 4, 5, 3],
        7 => body.order = vec![0, 2, 1, 5, 6, 4, 3],
        8 => body.order = vec![0, 2, 1, 6, 7, 4, 5, 3],
        _ => {}
    }
    Ok(Clip { info, body: Box::new(body) })
}

/// The first page's header with its table of lengths, its content, and what follows.
fn page(bytes: &[u8]) -> Result<(&[u8], &[u8], &[u8])> {
    let split = || {
        let (header, rest) =
            bytes.split_at_checked(HEADER_BYTES + usize::from(*bytes.get(HEADER_BYTES - 1)?))?;
        let length = header[HEADER_BYTES..].iter().map(|&own| usize::from(own)).sum();
        rest.split_at_checked(length).map(|(content, rest)| (header, content, rest))
    };
    split().ok_or(AudioError::Truncated)
}

/// All its pages. The library would skip one that is corrupt or missing.
fn checked(file: &[u8]) -> Result<&[u8]> {
    const IS_LAST: u8 = 4;
    let (mut rest, mut expected) = (file, None);
    let several = || AudioError::Unsupported("Ogg with several streams".into(), PYAV);
    loop {
        let (at, (header, content, after)) = (file.len() - rest.len(), page(rest)?);
        let word =
            |at: usize| u32::from_le_bytes(*header[at..].first_chunk().expect("it is whole"));
        let (serial, number, mut crc) = (word(14), word(18), Crc32::new(0));
        [&header[..22], &[0; 4], &header[26..], content]
            .iter()
            .for_each(|own| crc.process_buf_bytes(own));
        match expected.replace((serial, number.wrapping_add(1))) {
            _ if crc.crc() != word(22) => {
                return Err(corrupt(format!("the page at byte {at} fails its CRC")));
            }
            Some((own, _)) if own != serial => return Err(several()),
            Some((_, own)) if own != number => {
                return Err(corrupt(format!("a page is missing at byte {at}")));
            }
            _ if header[5] & IS_LAST == 0 => rest = after,
            _ if after.starts_with(b"OggS") => return Err(several()),
            _ => return Ok(&file[..file.len() - after.len()]),
        }
    }
}
