//! Decodes images that the caller holds, in parallel, into the caller's memory.

use std::sync::Mutex;

use crate::array::Layout;
use crate::error::Place;
use crate::image::{ImageError, Request, Scratch, Transform};
use crate::runtime::process::lock;
use crate::runtime::scheduler::in_parallel;
use crate::sampler::{Purpose, Rng};
use crate::{Error, Interrupt, Result};

/// The random numbers for the `index`th image of a call.
pub fn image_rng(seed: u64, index: usize) -> Rng {
    Rng::new(seed, Purpose::Sample).with(index as u64)
}

/// Fills `out`, which has the transform's layout once for each image. If the transform has no
/// size, `out` is empty and each image gets an array of its own.
pub fn decode_images(
    images: &[&[u8]],
    transform: &Transform,
    out: &mut [u8],
    seed: u64,
    threads: usize,
    interrupt: &Interrupt,
) -> Result<Vec<(Layout, Vec<u8>)>> {
    let size = transform.layout().map_or(0, |layout| layout.bytes());
    if size.checked_mul(images.len()) != Some(out.len())
        || !out.is_empty() && !out.as_ptr().addr().is_multiple_of(transform.element_bytes())
    {
        return Err(Error::invalid("out has the wrong size, or is not aligned"));
    }
    let mut slots = out.chunks_exact_mut(size.max(1));
    let slots: Vec<_> =
        images.iter().map(|_| Mutex::new(slots.next().unwrap_or_default())).collect();
    let idle = Mutex::new(Vec::<Scratch>::new());
    let arrays = in_parallel(images.len(), threads, interrupt, |n, _| {
        let mut scratch = lock(&idle).pop().unwrap_or_default();
        let name = &|| n.to_string().into_bytes();
        let request = Request {
            data: images[n],
            raw: None,
            named_sides: &[],
            is_shared: false,
            cached: None,
            wants_cached: false,
            name,
        };
        let array =
            transform.apply(&request, &image_rng(seed, n), &mut scratch, &mut lock(&slots[n]));
        scratch.end_sample();
        lock(&idle).push(scratch);
        let number = if images.len() > 1 { format!("image {n}: ") } else { String::new() };
        array.map(|rendered| rendered.own).map_err(|fault| match fault {
            ImageError::Caller(error) => error,
            ImageError::OutOfMemory(error) => error.into(),
            fault => Place::default().blame(format!("{number}{fault}")).into(),
        })
    })?;
    Ok(arrays.into_iter().flatten().collect())
}
