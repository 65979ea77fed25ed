//! Audio never panics or runs away, and a crop is a part of the whole clip.

#![no_main]

use shardline_core::audio::Clip;
use shardline_core::limits;

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(file: &[u8]) {
    limits::DECOMPRESSED_BYTES.set(1 << 22);
    limits::SAMPLE_RATE.set(50_000);
    let Ok(mut clip) = Clip::open(file) else { return };
    let rate = if file.len().is_multiple_of(2) { clip.info.rate } else { 8000 };
    let count = clip.frames_at(rate).min(1 << 16);
    let (mut whole, mut part) = (vec![0.0; count as usize], vec![0.0; count as usize / 3]);
    if clip.read(0..count, rate, &mut [&mut whole]).is_ok() {
        let start = count / 2;
        let is_read = clip.read(start..start + count / 3, rate, &mut [&mut part]).is_ok();
        // In the others, a crop may find another frame first, as FLAC's CRCs are off here.
        if is_read && file.starts_with(b"RIFF") {
            let mut pairs = part.iter().zip(&whole[start as usize..]);
            assert!(pairs.all(|(a, b)| a == b || a.is_nan() && b.is_nan()));
        }
    }
}
