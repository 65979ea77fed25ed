//! A DMR++ table, a zero byte, and the bytes of its chunks: they never panic, and any selection gives
//! what the whole dataset has there.

#![no_main]

use std::io::Write;
use std::sync::Arc;

use shardline_core::storage::Source;
use shardline_core::storage::remote::{Client, ClientOptions};
use shardline_core::{Interrupt, limits};
use shardline_hdf5::format::selection::Axis;
use shardline_hdf5::format::table::Kind;
use shardline_hdf5::source::{Array, File, Hdf5Options, Reading, TableMode};

const MAX_BYTES: u64 = 1 << 16;

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(data: &[u8]) {
    limits::DECOMPRESSED_BYTES.set(MAX_BYTES);
    let Some(end) = data.iter().position(|&byte| byte == 0) else { return };
    let [(_table, table), (_file, file)] = [&data[..end], &data[end + 1..]].map(|bytes| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        let source = Source::local(file.path()).unwrap();
        (file, source)
    });
    let (table, client, interrupt) = (TableMode::At(table), client(), Interrupt::never());
    let options = Hdf5Options { table, allowed: Vec::new(), client, cache_bytes: MAX_BYTES };
    let Ok(file) = File::open(&file, options, &interrupt) else { return };
    _ = file.read_checked(512..1024, &interrupt);
    let how = Reading { cache: &file.cache, threads: 1, keeps_all: false, interrupt: &interrupt };
    for node in &file.nodes {
        if let Kind::Dataset(variable) = &node.kind
            && variable.obstacle.is_none()
            && let Ok(array) = file.array(&node.path, variable, &interrupt)
            && (1..=MAX_BYTES).contains(&array.grid.bytes())
        {
            _ = array.corrupt_chunks(&how);
            compare(&array, xxhash_rust::xxh3::xxh3_64(data), &how);
        }
    }
}

fn client() -> Arc<Client> {
    let (storage_options, cache_dir, cache_size) = Default::default();
    let options =
        ClientOptions { storage_options, timeout: 1.0, retries: 0, cache_dir, cache_size };
    Client::new(options, Default::default(), Arc::new(|_, _| Ok(None))).unwrap().into()
}

fn compare(array: &Array, mut choices: u64, how: &Reading) {
    let (shape, size) = (&array.grid.shape, array.grid.element_bytes);
    let mut whole = vec![0; array.grid.bytes() as usize];
    if array
        .read_all(&Vec::from_iter(shape.iter().map(|&n| Axis::from(0..n))), &mut whole, how)
        .is_err()
    {
        return;
    }
    let (mut axes, mut places) = (Vec::new(), vec![0]);
    for &length in shape {
        choices = choices.rotate_right(11);
        let (start, step) = (choices % length, [1, 2, -1, -3][(choices >> 20) as usize % 4]);
        let all = std::iter::successors(Some(start), |at| at.checked_add_signed(step));
        let indices = Vec::from_iter(all.take_while(|&at| at < length));
        places = places
            .iter()
            .flat_map(|outer| indices.iter().map(move |at| outer * length + at))
            .collect();
        axes.push(match choices >> 30 & 1 {
            0 => Axis::Range { start, step, count: indices.len() as u64 },
            _ => Axis::List(indices),
        });
    }
    let mut part = vec![0; places.len() * size];
    array.read_all(&axes, &mut part, how).unwrap();
    assert!(part.chunks(size).eq(places.iter().map(|&at| &whole[at as usize * size..][..size])));
}
