//! Files of arrays never panic, and what they give has the bytes that its shape needs.

#![no_main]

use shardline_core::format::tensors::Container;
use shardline_core::limits;

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(file: &[u8]) {
    limits::DECOMPRESSED_BYTES.set(1 << 20);
    let Some(container) = Container::of(file) else { return };
    let names = container.names(file);
    for name in names.iter().map(|name| Some(&name[..])).chain([None]) {
        if let Ok((layout, bytes)) = container.read(file, name) {
            assert_eq!(layout.bytes(), bytes.len());
        }
    }
}
