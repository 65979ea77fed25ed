//! Guesses at the memory that samples and batches take.

use super::Outputs;
use crate::field::Shape;

/// A batch that takes less than this as it is stored may be held.
const BATCH_BYTES: u64 = 128 << 20;
const MIN_SAMPLE_BYTES: u64 = 256 << 10;
/// A smaller output is taken for a label, which leaves a large value as large as it was.
const MIN_OUTPUT_BYTES: usize = 256;

/// The stored size from which a sample is large.
pub fn min_large_bytes(fields: impl Iterator<Item = Shape>, batch_size: usize) -> u64 {
    let mut bytes = 0usize;
    for shape in fields {
        match shape {
            Shape::Fixed(layout) => bytes = bytes.saturating_add(layout.bytes()),
            // Its layout depends on the whole batch.
            Shape::Inferred => return u64::MAX,
            _ => {}
        }
    }
    let least = MIN_SAMPLE_BYTES.max(BATCH_BYTES / batch_size as u64);
    if bytes < MIN_OUTPUT_BYTES { u64::MAX } else { least.max((bytes as u64).saturating_mul(2)) }
}

/// A guess at one sample's part of a batch.
pub fn output_bytes(outputs: &Outputs, stored_bytes: Option<u64>) -> u64 {
    const PHOTO_BYTES: u64 = 128 << 10;
    let bytes = outputs.fields().map(|field| match field.shape() {
        Shape::Fixed(layout) => layout.bytes() as u64,
        _ => stored_bytes.unwrap_or(PHOTO_BYTES),
    });
    bytes.fold(0, u64::saturating_add)
}
