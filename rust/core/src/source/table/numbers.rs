//! Single numbers straight from the records of many rows into a batch, with no sample in between.

use super::rows::Slot;
use crate::array::DType;
use crate::runtime::cpu::prefetch;
use crate::source::NumberColumn;

/// So many records stay in the CPU's cache while each column is taken from them.
const TILE_ROWS: usize = 64;

/// `slots` holds for all `records`. `false` if some number needs more than a copy or a widening.
pub fn copy(records: &[&[u8]], slots: &[Slot], columns: &mut [NumberColumn]) -> bool {
    records.chunks(TILE_ROWS).enumerate().all(|(tile, own)| {
        records.iter().skip((tile + 1) * TILE_ROWS).take(TILE_ROWS).for_each(|next| prefetch(next));
        columns.iter_mut().all(|NumberColumn { name, dtype, bytes }| {
            let Slot::Packed(stored, offset) = slots[*name] else { return false };
            let (offset, out) = (offset as usize, &mut bytes[tile * TILE_ROWS * dtype.size()..]);
            match (stored, *dtype) {
                (DType::Float64, DType::Float32) => gather(own, offset, out, |number| {
                    let wide = f64::from_le_bytes(number);
                    (wide.is_finite() == (wide as f32).is_finite())
                        .then(|| (wide as f32).to_le_bytes())
                }),
                (DType::Int32, DType::Int64) => gather(own, offset, out, |number| {
                    Some(i64::from(i32::from_le_bytes(number)).to_le_bytes())
                }),
                _ if stored != *dtype => false,
                _ => match dtype.size() {
                    1 => gather::<1, 1>(own, offset, out, Some),
                    2 => gather::<2, 2>(own, offset, out, Some),
                    4 => gather::<4, 4>(own, offset, out, Some),
                    _ => gather::<8, 8>(own, offset, out, Some),
                },
            }
        })
    })
}

fn gather<const FROM: usize, const TO: usize>(
    records: &[&[u8]],
    offset: usize,
    out: &mut [u8],
    convert: impl Fn([u8; FROM]) -> Option<[u8; TO]>,
) -> bool {
    out.as_chunks_mut().0.iter_mut().zip(records).all(|(out, record)| {
        let stored = record[offset..offset + FROM].try_into().expect("it has that length");
        convert(stored).map(|number| *out = number).is_some()
    })
}
