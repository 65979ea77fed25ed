//! Allocations whose size comes from data, and which must fail without ending the process.

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("out of memory{}", .0.map_or(String::new(), |bytes| format!(": cannot allocate {bytes} bytes")))]
pub struct OutOfMemory(pub Option<usize>);

impl From<OutOfMemory> for crate::Error {
    fn from(error: OutOfMemory) -> Self {
        crate::Error::OutOfMemory(error.to_string())
    }
}

/// Fresh zero pages cost nothing until they are touched.
pub fn zeroed(bytes: usize) -> Result<Vec<u8>, OutOfMemory> {
    bytemuck::allocation::try_zeroed_vec(bytes).map_err(|()| OutOfMemory(Some(bytes)))
}

/// Tries out a large allocation that code which would abort on failure is about to make.
#[inline]
pub fn ensure_room(bytes: usize) -> Result<(), OutOfMemory> {
    if bytes < 16 << 20 {
        Ok(())
    } else {
        zeroed(bytes).map(|trial| drop(std::hint::black_box(trial)))
    }
}

pub fn reserve(bytes: &mut Vec<u8>, more: usize) -> Result<(), OutOfMemory> {
    bytes.try_reserve(more).map_err(|_| OutOfMemory(Some(more)))
}

pub fn copied(bytes: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
    ensure_room(bytes.len()).map(|()| bytes.to_vec())
}

/// Zeros on huge pages, which are several times faster to write first, and spare the TLB ever after.
pub fn huge(bytes: usize) -> Result<memmap2::MmapMut, OutOfMemory> {
    let memory = memmap2::MmapMut::map_anon(bytes).map_err(|_| OutOfMemory(Some(bytes)))?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}
