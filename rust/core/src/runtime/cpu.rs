//! Small uses of instructions that portable code does not reach.

#![allow(unsafe_code)]

/// Asks the CPU to start loading `bytes`. Pages that are not mapped yet are left alone.
#[inline]
pub fn prefetch(bytes: &[u8]) {
    prefetch_at(bytes.as_ptr().addr(), bytes.len());
}

/// Likewise, for memory that may be another thread's, or nobody's.
#[inline]
pub fn prefetch_at(address: usize, length: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..length.div_ceil(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        let line = std::ptr::without_provenance(address.wrapping_add(64 * line));
        // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (address, length);
}

/// Runs `work`, which must be inlined, with wider vectors and faster shifts if the CPU has them.
#[inline]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
    {
        #[target_feature(enable = "avx2,bmi2,lzcnt")]
        fn wide<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the CPU has all three.
        return unsafe { wide(work) };
    }
    work()
}

#[inline]
pub fn byte_sum(block: &[u8; 512]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE2.
    unsafe {
        use std::arch::x86_64::{_mm_add_epi64, _mm_sad_epu8, _mm_setzero_si128};
        let zero = _mm_setzero_si128();
        let parts = block.as_chunks::<16>().0.iter();
        let sums = parts.map(|&part| _mm_sad_epu8(bytemuck::cast(part), zero));
        let [low, high]: [u64; 2] = bytemuck::cast(sums.fold(zero, |a, b| _mm_add_epi64(a, b)));
        low + high
    }
    #[cfg(not(target_arch = "x86_64"))]
    block.iter().map(|&byte| u32::from(byte)).sum::<u32>().into()
}
