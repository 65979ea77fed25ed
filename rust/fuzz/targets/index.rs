//! Our index file, and the text indexes of DALI and the `tfrecord` package.
//!
//! An input's last byte chooses what the rest is: a recipe for an index, a file, or text.

#![no_main]

use std::io::{Cursor, Write};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use shardline_core::error::Place;
use shardline_core::format::tfrecord::masked_crc;
use shardline_core::source::Format;
use shardline_core::source::index::file::{IndexFile, encode};
use shardline_core::source::index::{PAGE, ShardIndex, Spans, Summary, foreign, members};
use shardline_core::storage::{LocalFile, Seekable, Stamp};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const HEADER: usize = 80;

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(data: &[u8]) {
    let Some((&choice, data)) = data.split_last() else { return };
    match choice % 4 {
        0 => check_recipe(data),
        1 => check_file(data),
        2 => {
            let mut file = data.to_vec();
            forge_header(&mut file);
            forge_pages(&mut file);
            check_file(&file);
        }
        _ => str::from_utf8(data).into_iter().for_each(check_text),
    }
}

fn decode(file: &[u8]) -> Option<ShardIndex> {
    IndexFile(Cursor::new(file)).whole(&"shard".into())
}

fn list(spans: &Spans) -> Vec<Range<u64>> {
    (0..spans.count()).map(|n| spans.get(n)).collect()
}

fn assert_same(one: &ShardIndex, other: &ShardIndex) {
    let [a, b] = [one, other].map(|index| format!("{:?} {}", index.summary, index.head));
    assert_eq!((a, &one.spans), (b, &other.spans));
}

fn assert_ordered(spans: &[Range<u64>], size: u64) {
    let bounds = spans.iter().flat_map(|span| [span.start, span.end]);
    assert!(bounds.chain([size]).is_sorted(), "{spans:?} in {size} bytes");
}

/// An index reads back as it was written, and after corruption as that or as nothing.
fn check_recipe(data: &[u8]) {
    let Some((&[flags, a, b, flip, moved], steps)) = data.split_first_chunk() else { return };
    let (steps, rest) = steps.as_chunks();
    let count = if flags < 0xfc { steps.len() } else { PAGE as usize - 1 + usize::from(flags & 3) };
    let (mut spans, mut pushed) = (Spans::default(), Vec::new());
    for &[gap, length, shift] in steps.iter().cycle().take(count) {
        let start = spans.end() + u64::from(gap);
        let span = start..start + (u64::from(length) << (shift % 42));
        spans.push(span.clone());
        let ends = [(rest, span.start.midpoint(span.end)), (&[shift][..], span.end)];
        spans.set_members(pushed.len(), &members::encode(&span, ends.into_iter()));
        pushed.push(span);
    }
    assert_eq!(list(&spans), pushed);
    let corruption = rest.iter().map(|&byte| {
        let place = Place::at(&"shard".into(), u64::MAX >> (byte % 64));
        let place = if byte < 128 { place.with_key(rest) } else { place };
        place.blame(char::from(byte))
    });
    let summary = Summary {
        format: if flags & 4 == 0 { Format::Tar } else { Format::TfRecord },
        stamp: Stamp { size: spans.end() + u64::from(flags & 8), modified: xxh3_64(rest) },
        count: pushed.len() as u64,
        probe: xxh3_64(data),
        corruption: corruption.collect(),
    };
    let index = ShardIndex { summary, spans, head: flags.into() };
    let file = encode(&index);
    assert_same(&decode(&file).expect("a valid index"), &index);

    let at = usize::from(u16::from_le_bytes([a, b])) % file.len();
    let mut flipped = file.clone();
    flipped[at] ^= flip;
    let gapped = [&file[..at], &file[file.len().min(at + usize::from(moved))..]].concat();
    let doubled = [&file[..at], &file[at.saturating_sub(moved.into())..]].concat();
    for corrupt in [&file[..at], &flipped, &gapped, &doubled].into_iter().filter_map(decode) {
        assert_same(&corrupt, &index);
    }
}

/// Whatever is accepted lies within its shard, in order, and can be written again.
fn check_file(file: &[u8]) {
    let mut reader = IndexFile(Cursor::new(file));
    if let Some((summary, _)) = reader.summary(&"shard".into()) {
        for page in 0..summary.count.div_ceil(PAGE) {
            let mut spans = Spans::default();
            if reader.page(&summary, page, &mut spans).is_some() {
                assert_ordered(&list(&spans), summary.stamp.size);
            }
        }
    }
    if let Some(index) = decode(file) {
        assert_eq!(index.spans.count() as u64, index.summary.count);
        assert_ordered(&list(&index.spans), index.summary.stamp.size);
        assert_same(&decode(&encode(&index)).expect("a valid index"), &index);
        for (n, span) in list(&index.spans).iter().enumerate() {
            let listed = members::decode(span, index.spans.members(n)).unwrap_or_default();
            let parts: Vec<_> = listed.into_iter().map(|(_, part)| part).collect();
            assert_ordered(&parts, span.end);
        }
    }
}

fn word(file: &[u8], number: usize) -> Option<usize> {
    usize::try_from(u64::from_le_bytes(*file.as_chunks().0.get(number)?)).ok()
}

fn forge_header(file: &mut [u8]) -> Option<()> {
    let corruption = &file[file.len().checked_sub(word(file, 8)?)?..];
    let hash = xxh3_64_with_seed(corruption, xxh3_64(file.get(..HEADER - 8)?));
    file.get_mut(HEADER - 8..HEADER)?.copy_from_slice(&hash.to_le_bytes());
    Some(())
}

fn forge_pages(file: &mut [u8]) -> Option<()> {
    let identity = [file.get(24..32)?, file.get(40..56)?].concat();
    for page in 0..word(file, 5)?.div_ceil(PAGE as usize) {
        let range = word(file, HEADER / 8 + page)?..word(file, HEADER / 8 + page + 1)?;
        let (spans, hash) = file.get_mut(range)?.split_last_chunk_mut()?;
        *hash = xxh3_64_with_seed(spans, xxh3_64_with_seed(&identity, page as u64)).to_le_bytes();
    }
    Some(())
}

/// Text gives spans without gaps, and fits a small shard only if they are its very spans.
fn check_text(text: &str) {
    static TAR: LazyLock<Known> = LazyLock::new(Known::tar);
    static RECORDS: LazyLock<Known> = LazyLock::new(Known::records);
    let Some((format, spans)) = foreign::parse(text) else { return };
    let listed = list(&spans);
    assert_ordered(&listed, spans.end());
    assert_eq!(listed.iter().map(|span| span.end - span.start).sum::<u64>(), spans.end());
    let (known, title) = if format == Format::Tar { (&TAR, 1) } else { (&RECORDS, 0) };
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    assert_eq!(listed.len() + title, lines.count());
    assert_eq!(
        foreign::fits(&known.file, format, &spans).unwrap(),
        listed == known.spans,
        "{listed:?}"
    );
}

/// A shard of three samples, which the seeds describe.
struct Known {
    file: Arc<dyn Seekable>,
    spans: Vec<Range<u64>>,
    _name: NamedTempFile,
}

impl Known {
    fn tar() -> Known {
        let mut builder = tar::Builder::new(Vec::new());
        for name in ["0.a", "0.b", "1.a", "1.b", "2.a", "2.b"] {
            let mut header = tar::Header::new_ustar();
            header.set_size(4);
            builder.append_data(&mut header, name, &b"data"[..]).unwrap();
        }
        Known::new(&builder.into_inner().unwrap(), 2048)
    }

    fn records() -> Known {
        let length = 4u64.to_le_bytes();
        let record = [&length[..], &masked_crc(&length), b"data", &masked_crc(b"data")].concat();
        Known::new(&record.repeat(3), 20)
    }

    fn new(shard: &[u8], sample: u64) -> Known {
        let mut name = NamedTempFile::new().unwrap();
        name.write_all(shard).unwrap();
        let file = Arc::new(LocalFile::open(name.path(), &"shard".into()).unwrap());
        Known { file, spans: (0..3).map(|n| n * sample..(n + 1) * sample).collect(), _name: name }
    }
}
