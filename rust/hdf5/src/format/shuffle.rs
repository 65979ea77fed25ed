//! The shuffle filter, which stores the first byte of every element, then the second, and so on.

/// Fills `out` with elements of `size` bytes from `planes`, which hold them shuffled: the one
/// numbered `first`, and those that follow at `step`.
#[inline]
pub fn gather(planes: &[u8], size: usize, first: usize, step: isize, out: &mut [u8]) {
    let length = planes.len() / size;
    match (size, step) {
        (2, 1) => neighbours::<2>(planes, first, out),
        (4, 1) => neighbours::<4>(planes, first, out),
        (8, 1) => neighbours::<8>(planes, first, out),
        _ => {
            for (n, element) in out.chunks_exact_mut(size).enumerate() {
                let at = first.wrapping_add_signed(n as isize * step);
                element.iter_mut().zip(0..).for_each(|(byte, p)| *byte = planes[p * length + at]);
            }
        }
    }
}

fn neighbours<const SIZE: usize>(planes: &[u8], first: usize, out: &mut [u8]) {
    shardline_core::runtime::cpu::vectorized(
        #[inline(always)]
        || {
            let out = out.as_chunks_mut::<SIZE>().0;
            let rows: [_; SIZE] =
                std::array::from_fn(|p| &planes[p * (planes.len() / SIZE) + first..][..out.len()]);
            for n in 0..out.len() {
                // As one number, which vectorizes better than single bytes do.
                let word = (0..SIZE).fold(0, |word, p| word | u64::from(rows[p][n]) << (8 * p));
                out[n].copy_from_slice(&word.to_le_bytes()[..SIZE]);
            }
        },
    );
}

/// Bytes after the last whole element, such as a checksum's, stay where they are.
pub fn undo(shuffled: &[u8], size: usize, out: &mut [u8]) {
    let whole = shuffled.len() / size * size;
    gather(&shuffled[..whole], size, 0, 1, &mut out[..whole]);
    out[whole..].copy_from_slice(&shuffled[whole..]);
}

pub fn apply(plain: &[u8], size: usize) -> Vec<u8> {
    let (mut shuffled, elements) = (Vec::with_capacity(plain.len()), plain.chunks_exact(size));
    (0..size).for_each(|plane| shuffled.extend(elements.clone().map(|element| element[plane])));
    shuffled.extend_from_slice(elements.remainder());
    shuffled
}
