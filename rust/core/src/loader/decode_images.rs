//! Decodes images that the caller holds, in parallel, into the caller's memory.

use std::sync::Mutex;

use crate::array::Layout;
use crate::error::Place;
use crate::image::{ImageError, OwnArray, Request, Scratch, Transform};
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
        let (image, name) = ((images[n], None), || n.to_string().into_bytes());
        let array = decode_image(
            image,
            transform,
            &name,
            &image_rng(seed, n),
            &mut scratch,
            &mut lock(&slots[n]),
        );
        lock(&idle).push(scratch);
        array.map_err(|error| match error {
            Error::Data(error) if images.len() > 1 => {
                Place::default().blame(format!("image {n}: {}", error.cause)).into()
            }
            error => error,
        })
    })?;
    Ok(arrays.into_iter().flatten().collect())
}

/// `data` is encoded, or pixels of the layout `raw`. Fills `slot`, or else gives a new array.
pub fn decode_image(
    (data, raw): (&[u8], Option<&Layout>),
    transform: &Transform,
    name: &dyn Fn() -> Vec<u8>,
    rng: &Rng,
    scratch: &mut Scratch,
    slot: &mut [u8],
) -> Result<Option<OwnArray>> {
    let request = Request {
        data,
        raw,
        is_upright: false,
        named_sides: &[],
        is_shared: false,
        cached: None,
        wants_cached: false,
        size: transform.frame().size,
        leader: None,
        name,
    };
    let array = transform.apply(&request, rng, scratch, slot);
    scratch.end_sample();
    array.map(|rendered| rendered.own).map_err(|fault| match fault {
        ImageError::Caller(error) => error,
        ImageError::OutOfMemory(error) => error.into(),
        fault => Place::default().blame(fault.to_string()).into(),
    })
}
