//! Ogg's pages. Libraries skip one that is corrupt or missing.

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;

use super::vorbis::{self, Packet};
use super::{AudioError, Clip, PYAV, Result, SOUNDFILE, corrupt};

const HEADER_BYTES: usize = 27;

pub fn open(file: &[u8]) -> Result<Clip<'_>> {
    let (what, how) = match page(file)?.1 {
        [1, b'v', b'o', b'r', b'b', b'i', b's', ..] => return vorbis::open(packets(file)?),
        [b'O', b'p', b'u', b's', ..] => ("Opus", SOUNDFILE),
        [0x7f, b'F', b'L', b'A', b'C', ..] => ("FLAC in Ogg", PYAV),
        [b'S', b'p', b'e', b'e', b'x', ..] => ("Speex", PYAV),
        _ => ("Ogg with video or an unknown codec", PYAV),
    };
    Err(AudioError::Unsupported(what.into(), how))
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

/// Those that are not empty.
fn packets(file: &[u8]) -> Result<Vec<Packet<'_>>> {
    const IS_LAST: u8 = 4;
    let (mut rest, mut expected) = (file, None);
    let (mut packets, mut begun) = (Vec::new(), Vec::new());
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
            _ => rest = after,
        }
        let (before, mut content) = (packets.len(), content);
        for lengths in header[HEADER_BYTES..].split_inclusive(|&length| length < 255) {
            let length = lengths.iter().map(|&own| usize::from(own)).sum();
            let part = content.split_off(..length).expect("the lengths make up the page");
            if lengths.ends_with(&[255]) {
                begun.extend_from_slice(part);
            } else if !begun.is_empty() {
                let data = [&std::mem::take(&mut begun), part].concat().into();
                packets.push(Packet { data, position: None });
            } else if !part.is_empty() {
                packets.push(Packet { data: part.into(), position: None });
            }
        }
        if let Some(last) = packets[before..].last_mut() {
            let position = u64::from(word(6)) | u64::from(word(10)) << 32;
            last.position = (position < 1 << 62).then_some(position as i64);
        }
        if header[5] & IS_LAST != 0 {
            return if after.starts_with(b"OggS") { Err(several()) } else { Ok(packets) };
        }
    }
}
