//! Our CSV reader against the `csv` crate, and its skipping against its raising.
//!
//! An input's last byte is no part of the file: it chooses the options.

#![no_main]

use std::io::Write;

use shardline_core::source::text::TextRows;
use shardline_core::source::{Indexed, Names, Stored};
use shardline_core::storage::Source;
use shardline_core::{Error, Interrupt, limits, options};

type Rows = Vec<Vec<Vec<u8>>>;

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(data: &[u8]) {
    let Some((&choice, text)) = data.split_last() else { return };
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text).unwrap();
    limits::LINE_BYTES.set(if choice & 1 == 0 { 1 << 20 } else { 40 });
    let delimiter = if choice & 2 == 0 { "\",\"" } else { "null" };
    let read = |on_error: &str| {
        let table = format!(
            r#"{{"delimiter": {delimiter}, "quotes": true, "missing": [], "on_error": "{on_error}"}}"#
        );
        let options = format!(r#"{{"skip": 0, "keep_empty": false, "table": {table}}}"#);
        let sources = [Source::local(file.path()).unwrap()];
        match TextRows::open(&sources, options::parse(&options).unwrap(), &Interrupt::never()) {
            Ok(table) => Some((table.names().to_vec(), rows(&table), table.corruption().len())),
            Err(Error::Data(_)) => None,
            Err(error) => panic!("{error}"),
        }
    };
    let (strict, lenient) = (read("raise"), read("skip"));
    let Some((names, ours, _)) = &strict else {
        return assert!(lenient.is_none_or(|(.., losses)| losses > 0), "a fault passed in silence");
    };
    assert_eq!(strict, lenient);

    // We trim spaces, mend line breaks, decode other encodings, and know Excel's first line.
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && *byte != b'=' || *byte == b'\n';
    if choice & 2 == 0 && text.iter().all(is_plain) && names.iter().all(|name| !name.is_empty()) {
        let mut reader =
            csv::ReaderBuilder::new().flexible(true).has_headers(false).from_reader(text);
        let theirs = reader
            .byte_records()
            .map(|row| Vec::from_iter(row.unwrap().iter().take(names.len()).map(Vec::from)));
        // Empty rows and repeats of the header are no data.
        let is_data = |row: &Vec<Vec<u8>>| {
            let cells = || row.iter().map(|cell| cell.trim_ascii());
            let is_name = |(cell, name): (&[u8], &Vec<u8>)| {
                cell.is_empty() || cell.contains(&b'"') || cell == name
            };
            !cells().zip(names).all(is_name)
        };
        let trimmed = |rows: Rows| -> Rows {
            let cells =
                |row: Vec<Vec<u8>>| row.iter().map(|cell| cell.trim_ascii().into()).collect();
            rows.into_iter().filter(is_data).map(cells).collect()
        };
        assert_eq!(trimmed(ours.clone()), trimmed(theirs.collect()));
    }
}

fn rows(table: &TextRows) -> Rows {
    let ids = Vec::from_iter(0..table.count());
    let samples = table.fetch(&ids, &Names::stored(None), &Interrupt::never()).unwrap();
    let cells = samples.into_iter().map(|sample| match sample.unwrap().stored().unwrap() {
        Stored::Members(row) => {
            row.members.iter().map(|own| own.data.clone().unwrap().into()).collect()
        }
        _ => panic!("a row is stored as members"),
    });
    cells.collect()
}
