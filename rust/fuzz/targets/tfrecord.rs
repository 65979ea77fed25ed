//! Our TFRecord reader against a plain one with its own CRC32C, through every kind of input.
//!
//! An input's last byte is no part of the shard: it chooses repairs and the pace of the stream.

#![no_main]

mod walk;

use shardline_core::source::OnCorruption;
use shardline_core::source::tfrecord::{Checked, Records};
use walk::Shard;

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(data: &[u8]) {
    let Some((&choice, data)) = data.split_last() else { return };
    let mut data = data.to_vec();
    if choice & 1 == 1 {
        repair(&mut data);
    }
    let shard = Shard::new(data);
    for on_corruption in [OnCorruption::Stop, OnCorruption::Resynchronize] {
        let walk =
            |input| shard.walk(Checked(Records::new(input, on_corruption)), |data| data.to_vec());
        let ours = walk(shard.memory());
        assert_eq!(ours, walk(shard.stream(1 + u64::from(choice >> 1))), "from a stream");
        assert_eq!(ours, walk(shard.read()), "from a file");
        assert_eq!(ours, walk(shard.mapped()), "from a map");

        let frames = frames(&shard.bytes, on_corruption);
        let theirs = frames.iter().map(|&frame| {
            let (start, end) = frame?;
            let (data, stored) = shard.bytes[start as usize + 12..end as usize]
                .split_last_chunk()
                .expect("a frame has a footer");
            if crc(data) == *stored { Ok(data.to_vec()) } else { Err(start) }
        });
        let ours = ours.into_iter().map(|event| event.map_err(|failure| failure.offset));
        assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>(), "{on_corruption:?}");

        let mut records = Records::new(shard.read(), on_corruption);
        let spans = std::iter::from_fn(|| records.next_span().transpose().map(Result::ok));
        let frames: Vec<_> = frames.into_iter().map(Result::ok).collect();
        assert_eq!(spans.take(frames.len() + 1).collect::<Vec<_>>(), frames, "spans");
    }
}

/// The start and end of each record, or the offset of corruption to the framing.
fn frames(shard: &[u8], on_corruption: OnCorruption) -> Vec<Result<(u64, u64), u64>> {
    let checked = |at: usize| {
        let header = shard.get(at..at + 12)?;
        length(header).filter(|_| crc(&header[..8]) == header[8..])
    };
    let (mut frames, mut at) = (Vec::new(), 0);
    while at < shard.len() {
        let stated = checked(at);
        let end = stated.and_then(|length| length.checked_add(at + 16));
        if let Some(end) = end.filter(|&end| end <= shard.len()) {
            frames.push(Ok((at as u64, end as u64)));
            at = end;
            continue;
        }
        frames.push(Err(at as u64));
        if stated.is_some() || on_corruption == OnCorruption::Stop {
            break;
        }
        let believable = |&at: &usize| {
            length(&shard[at..]).is_some_and(|length| length < 1 << 40) && checked(at).is_some()
        };
        at = (at..shard.len()).find(believable).unwrap_or(shard.len());
    }
    frames
}

/// Makes each CRC right unless it begins with a zero, so that some corruption can remain.
fn repair(shard: &mut [u8]) {
    let mend = |checked: &mut [u8]| {
        if let Some((data, stored)) = checked.split_last_chunk_mut().filter(|(_, crc)| crc[0] != 0)
        {
            *stored = crc(data);
        }
    };
    let mut rest = shard;
    while let Some(header) = rest.split_off_mut(..12) {
        mend(header);
        let size = length(header).and_then(|length| length.checked_add(4));
        let Some(body) = size.and_then(|size| rest.split_off_mut(..size)) else { return };
        mend(body);
    }
}

fn length(header: &[u8]) -> Option<usize> {
    usize::try_from(u64::from_le_bytes(*header.first_chunk()?)).ok()
}

/// The masked CRC32C, a bit at a time.
fn crc(data: &[u8]) -> [u8; 4] {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
    let crc = !data.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift));
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
