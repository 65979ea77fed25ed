//! Bounds on what corrupt or hostile data can make us allocate or compute, for the whole process.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Limit {
    pub name: &'static str,
    value: AtomicU64,
}

/// In one image.
pub static PIXELS: Limit = Limit::new("pixels", 1 << 28);
/// In one progressive JPEG.
pub static SCANS: Limit = Limit::new("scans", 500);
/// In a tar member's name.
pub static NAME_BYTES: Limit = Limit::new("name_bytes", 64 << 10);
/// In one PAX header or GNU long name.
pub static HEADER_BYTES: Limit = Limit::new("header_bytes", 16 << 20);
/// In one record or member that has to be held in memory.
pub static RECORD_BYTES: Limit = Limit::new("record_bytes", 16 << 30);
/// Likewise, within a compressed shard, where a small file can claim much.
pub static DECOMPRESSED_BYTES: Limit = Limit::new("decompressed_bytes", 2 << 30);

/// In one line of text, or one row of a CSV file.
pub static LINE_BYTES: Limit = Limit::new("line_bytes", 64 << 20);
/// In one audio clip.
pub static AUDIO_SECONDS: Limit = Limit::new("audio_seconds", 6 * 3600);
pub static SAMPLE_RATE: Limit = Limit::new("sample_rate", 768_000);

pub static ALL: [&Limit; 9] = [
    &PIXELS,
    &SCANS,
    &NAME_BYTES,
    &HEADER_BYTES,
    &RECORD_BYTES,
    &DECOMPRESSED_BYTES,
    &LINE_BYTES,
    &AUDIO_SECONDS,
    &SAMPLE_RATE,
];

impl Limit {
    const fn new(name: &'static str, value: u64) -> Limit {
        Limit { name, value: AtomicU64::new(value) }
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.value.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.value.store(value, Relaxed);
    }

    #[inline]
    pub fn check(&self, amount: u64) -> Result<(), Exceeded> {
        if amount <= self.get() { Ok(()) } else { Err(self.exceeded()) }
    }

    pub fn exceeded(&self) -> Exceeded {
        Exceeded { name: self.name, limit: self.get() }
    }
}

/// Reads on from a phrase such as "the image".
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("exceeds the limit of {limit}; if it is valid, raise that with sl.set_limits({name}=...)")]
pub struct Exceeded {
    name: &'static str,
    limit: u64,
}
