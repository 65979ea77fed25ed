//! Parquet and Arrow files: whatever the bytes, each row is read or is an error, and the two ways of
//! reading agree.

#![no_main]

use std::io::Write;

use shardline_core::Error;
use shardline_core::format::column::Element;
use shardline_core::source::index::Store;
use shardline_core::source::{Indexed, Names, Stored, table};
use shardline_core::storage::Source;
use shardline_core::{Interrupt, limits};

/// A few bytes can stand for any number of rows.
const MAX_ROWS: u64 = 4096;

libfuzzer_sys::fuzz_target!(init: set_up(), |data: &[u8]| check(data));

#[expect(unsafe_code)]
fn set_up() {
    limits::DECOMPRESSED_BYTES.set(1 << 20);
    // SAFETY: No other thread has started yet. Nothing can be cached under this name.
    unsafe { std::env::set_var("SHARDLINE_CACHE_DIR", "/dev/null") };
}

fn check(data: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(data).unwrap();
    let (source, interrupt) = (Source::local(file.path()).unwrap(), Interrupt::never());
    let rows = |data: &dyn Indexed, ids: &[u64]| {
        let samples = match data.fetch(ids, &Names::stored(None), &interrupt) {
            Err(Error::Invalid(_) | Error::OutOfMemory(_)) => return Vec::new(),
            fetched => fetched.unwrap(),
        };
        assert_eq!(samples.len(), ids.len());
        let row = |stored| {
            let Stored::Row(row) = stored else { panic!("it is a row") };
            let columns = row.columns.iter().map(|(_, column)| Element::to_json(column.get(0)));
            format!("{:?}", columns.collect::<Vec<_>>())
        };
        samples
            .into_iter()
            .map(|sample| sample.ok().map(|own| row(own.stored().unwrap())))
            .collect()
    };
    let table = match table::open(&[source], 1, &Store::new(None), &interrupt) {
        Err(Error::Invalid(_) | Error::OutOfMemory(_)) => return,
        opened => opened.unwrap(),
    };
    if table.count() <= MAX_ROWS {
        let ids = Vec::from_iter(0..table.count());
        let (windowed, _) = table.with_block_cache(Some(1)).unwrap();
        for pair in rows(&table, &ids).into_iter().zip(rows(&*windowed, &ids)) {
            if let (Some(whole), Some(in_window)) = pair {
                assert_eq!(whole, in_window);
            }
        }
    }
}
