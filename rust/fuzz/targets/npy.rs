//! Our .npy parser against `npyz`, which parses the header as the Python literal that it is.
//!
//! An input's last byte is no part of the file: it chooses whether its lengths are repaired.

#![no_main]

use npyz::{Endianness, NpyFile, Order, TypeChar};
use shardline_core::format::npy::{Npy, NpyError};

const MAX_BYTES: usize = 1 << 14;
/// `npyz` takes exponential time over nested brackets.
const MAX_BRACKETS: usize = 5;

libfuzzer_sys::fuzz_target!(|data: &[u8]| check(data));

fn check(data: &[u8]) {
    let Some((&choice, data)) = data.split_last() else { return };
    let mut file = data.to_vec();
    if choice & 1 == 1 {
        repair(&mut file);
    }
    let ours = match Npy::parse(&file) {
        Ok(ours) => ours,
        Err(fault) => return assert!(!is_as_numpy_writes(&file), "refused: {fault}"),
    };
    let mut array = vec![0; ours.layout.bytes()];
    ours.copy_to(&mut array);
    assert!(Npy::parse(&file[..file.len() - 1]).is_err(), "a cut passed in silence");

    let (header, data) = file.split_at(file.len() - array.len());
    if header.iter().filter(|byte| b"([{".contains(byte)).count() > MAX_BRACKETS {
        return;
    }
    // We read only the three entries, and so accept headers that are no valid Python.
    let Ok(theirs) = NpyFile::new(&file[..]) else { return };
    let npyz::DType::Plain(dtype) = theirs.dtype() else { panic!("{:?}", theirs.dtype()) };
    let size = dtype.size_field() as usize;
    let (name, part) = match dtype.type_char() {
        TypeChar::Bool => ("bool".into(), size),
        TypeChar::Int => (format!("int{}", 8 * size), size),
        TypeChar::Uint => (format!("uint{}", 8 * size), size),
        TypeChar::Float => (format!("float{}", 8 * size), size),
        TypeChar::Complex => (format!("complex{}", 8 * size), size / 2),
        other => panic!("accepted {other:?}"),
    };
    let shape: Vec<_> = theirs.shape().iter().map(|&length| length as usize).collect();
    assert_eq!((ours.layout.dtype.name(), &ours.layout.shape), (name, &shape));

    let mut expected = Vec::new();
    if !data.is_empty() {
        // The place of each element in C order, built up one axis at a time.
        let places =
            shape.iter().zip(theirs.strides()).fold(vec![0], |places, (&length, &step)| {
                places
                    .iter()
                    .flat_map(|at| (0..length).map(move |n| at + n * step as usize))
                    .collect()
            });
        expected.extend(places.iter().flat_map(|at| &data[at * size..][..size]));
    }
    if dtype.endianness() == Endianness::Big {
        expected.chunks_mut(part).for_each(<[u8]>::reverse);
    }
    assert_eq!(array, expected, "in Fortran order: {}", theirs.order() == Order::Fortran);
}

/// Ends a version 1 header at its newline, and gives the data the length that the header asks for.
fn repair(file: &mut Vec<u8>) {
    let newline = file.iter().skip(10).position(|&byte| byte == b'\n');
    if let Some(newline) = newline.filter(|_| file[6] == 1) {
        file[8..10].copy_from_slice(&(newline as u16).wrapping_add(1).to_le_bytes());
    }
    if let Err(NpyError::Length { found, needed: needed @ ..MAX_BYTES }) = Npy::parse(file) {
        file.truncate(file.len() - found);
        file.extend((0..needed).map(|n| (n % 251) as u8));
    }
}

/// Whether `file` is, to the letter, what `np.save` makes of a small array of numbers.
fn is_as_numpy_writes(file: &[u8]) -> bool {
    let valid = || {
        let (&length, rest) = file.strip_prefix(b"\x93NUMPY\x01\0")?.split_first_chunk()?;
        let (header, data) = rest.split_at_checked(u16::from_le_bytes(length).into())?;
        let header = str::from_utf8(header).ok()?.trim_end().strip_prefix("{'descr': '")?;
        let (descr, rest) = header.split_once("', 'fortran_order': ")?;
        let (order, shape) = rest.strip_suffix("), }")?.split_once(", 'shape': (")?;
        let lengths = shape.strip_suffix(',').unwrap_or(shape).split(", ");
        let shape: Vec<u8> = match shape {
            "" => Vec::new(),
            _ => lengths.map(|length| length.parse().ok()).collect::<Option<_>>()?,
        };
        let dtype = descr.strip_prefix(['<', '>', '|'])?;
        let mut dtypes = "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split(' ');
        let size: usize = dtypes.find(|&known| known == dtype)?[1..].parse().ok()?;
        Some(
            matches!(order, "True" | "False")
                && shape.len() <= 6
                && shape.iter().fold(size, |bytes, &n| bytes * usize::from(n)) == data.len(),
        )
    };
    valid() == Some(true)
}
