//! Inputs that the fuzz targets' oracles read one way. We must agree with them, or refuse.

use shardline_core::format::example::{self, Feature};
use shardline_core::format::npy::Npy;
use shardline_core::format::tar::Pax;

#[test]
fn a_feature_whose_value_comes_in_two_parts_loses_neither() {
    // features { feature { key: "a" value { int64_list: [1] } value { int64_list: [2] } } }
    let record = b"\x0a\x11\x0a\x0f\x0a\x01a\x12\x04\x1a\x02\x08\x01\x12\x04\x1a\x02\x08\x02";
    let mut ints = Vec::new();
    let read =
        example::features(record, |_, message| Feature::parse(message)?.ints(|int| ints.push(int)));
    assert!(read.is_err() || ints == [1, 2], "read as {ints:?}");
}

#[test]
fn a_repeated_npy_key_is_not_read_by_its_first_value() {
    let header = b"{'descr': '<i2', 'fortran_order': False, 'shape': (1,), 'descr': '>i2'}\n";
    let file = [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header, b"\x01\0"].concat();
    let value = Npy::parse(&file).map(|npy| {
        let mut element = [0; 2];
        npy.copy_to(&mut element);
        i16::from_le_bytes(element)
    });
    assert!(matches!(value, Ok(256) | Err(_)), "read as {value:?}");
}

#[test]
fn a_sparse_name_alone_renames_its_member_as_in_gnu_tar_and_tarfile() {
    let pax = Pax::parse(b"23 GNU.sparse.name=2.a\n").unwrap();
    assert_eq!((pax.path, pax.sparse), (Some(&b"2.a"[..]), false));
}
