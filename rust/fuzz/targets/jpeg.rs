//! Our JPEG decoder against libjpeg-turbo, and against itself with other kernels and another past.
//!
//! The last 9 bytes of an input also choose a region and a shrink factor. Decoders ignore what
//! follows a JPEG, so a failing input opens in any viewer.

#![no_main]

#[path = "../../jpeg/tests/common/mod.rs"]
mod common;

use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use common::turbo::{self, Failure};
use common::{decode, whole};
use shardline_jpeg::{Cpu, Decoder, Header, Region, Shrink};

/// A few bytes can ask for billions of pixels.
const MAX_PIXELS: usize = 1 << 16;

/// It has decoded every earlier input, and failed midway through many.
static USED: LazyLock<Mutex<Decoder>> = LazyLock::new(Mutex::default);

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(data: &[u8]) {
    let (Ok(header), Some(&[shrink, ref bounds @ ..])) =
        (Header::parse(data), data.last_chunk::<9>())
    else {
        return;
    };
    if header.width * header.height > MAX_PIXELS {
        return;
    }
    let (mut used, mut new) = (USED.lock().unwrap(), Decoder::default());
    let region = |shrink| {
        let Region { rows, columns } = whole(&header, shrink);
        Region { rows: span(&bounds[..4], rows.end), columns: span(&bounds[4..], columns.end) }
    };
    let mut both_ways = |shrink, region: &Region| {
        let best = decode(&mut used, Cpu::detect(), &header, shrink, region);
        match (&best, decode(&mut new, Cpu::Plain, &header, shrink, region)) {
            (Ok(best), Ok(plain)) => best.assert_is(&plain, ("against plain", shrink, region)),
            (best, plain) => assert_eq!(best.is_ok(), plain.is_ok(), "{shrink:?} {region:?}"),
        }
        best.ok()
    };

    let part = region(Shrink::None);
    let ours = both_ways(Shrink::None, &part);
    let shrinks = [Shrink::Half, Shrink::Quarter, Shrink::Eighth];
    if let Some(&shrink) = shrinks.get(usize::from(shrink % 8)) {
        both_ways(shrink, &region(shrink));
    }
    let all =
        decode(&mut used, Cpu::detect(), &header, Shrink::None, &whole(&header, Shrink::None));
    if let Ok(all) = &all {
        let ours = ours.as_ref().expect("a part of an accepted image is accepted");
        ours.assert_is(&all.crop(&part), ("against our whole image", &part));
    }
    let Some(ours) = ours else { return };
    match turbo::decode(data) {
        Ok(theirs) => {
            ours.assert_is(&theirs.crop(&part), ("against libjpeg-turbo", &part));
            if let Ok(all) = all {
                all.assert_is(&theirs, "whole, against libjpeg-turbo");
            }
        }
        Err(Failure::Fatal(message)) => assert!(all.is_err(), "accepted in spite of: {message}"),
        Err(Failure::Corrupt(_)) => {}
    }
}

/// A part of `0..length` that is not empty, from four bytes.
fn span(bytes: &[u8], length: usize) -> Range<usize> {
    let [a, b] = [0, 2].map(|n| usize::from(u16::from_le_bytes([bytes[n], bytes[n + 1]])) % length);
    a.min(b)..a.max(b) + 1
}
