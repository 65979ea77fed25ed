//! A sample in the memory cache: the values that are read of it, or the pixels made from them.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::error::{DataError, Place};
use crate::field::Pictures;
use crate::image::CachedCrop;
use crate::loader::Outputs;
use crate::runtime::process::lock;
use crate::source::{Names, OwnedValue, Sample, Value};

/// What an entry, and each of its values, costs beyond their bytes.
const ENTRY_BYTES: usize = 384;
const VALUE_BYTES: usize = 64;

pub struct CacheBudget {
    pub limit: u64,
    pub used: AtomicU64,
}

impl CacheBudget {
    /// Whether there is room for `to` bytes in place of `from`.
    fn exchange(&self, from: u64, to: u64) -> bool {
        let change = |used: u64| Some(used - from + to).filter(|&used| used <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, change).is_ok()
    }
}

pub struct Entry {
    room: Arc<CacheBudget>,
    place: Place,
    stored_bytes: u64,
    /// Which names the sample has, if it lacks one that is asked for.
    names: String,
    /// The same as a list, for the first few, in case the name that was asked for is mistyped.
    listed: Vec<Vec<u8>>,
    /// Why it fails its checks.
    flaw: Option<Box<DataError>>,
    /// Replaced at most once, after the first decode.
    contents: Mutex<Arc<Contents>>,
}

struct Contents {
    values: Vec<Option<OwnedValue>>,
    crops: Vec<Option<CachedCrop>>,
    was_decoded: bool,
}

/// Stands for a value that was there, but that no output reads any more.
fn dropped() -> OwnedValue {
    Value::Bytes(&[]).into()
}

impl Contents {
    fn cost(&self, entry_text: usize) -> u64 {
        let values = self.values.iter().flatten().map(OwnedValue::memory);
        let bytes: usize = values.chain(self.crops.iter().flatten().map(CachedCrop::memory)).sum();
        let parts = self.values.len() + self.crops.len();
        (ENTRY_BYTES + entry_text + VALUE_BYTES * parts + bytes) as u64
    }
}

impl Entry {
    /// `None` if there is no room.
    pub fn new(
        sample: &dyn Sample,
        outputs: &Outputs,
        room: &Arc<CacheBudget>,
    ) -> Option<Arc<Entry>> {
        let (checked, place) = (outputs.values(sample), sample.place());
        let flaw = checked.as_ref().err().map(|error| Box::new(error.clone()));
        let values = checked.unwrap_or_default();
        let least = values.iter().flatten().map(|value| value.bytes().len()).max().unwrap_or(0)
            + ENTRY_BYTES;
        if room.used.load(Relaxed) + least as u64 > room.limit {
            return None;
        }
        let names = if values.iter().all(Option::is_some) {
            String::new()
        } else {
            sample.describe_names()
        };
        let is_listed = !names.is_empty() && outputs.is_searching_names();
        let listed = if is_listed { sample.names() } else { Vec::new() };
        let own = |(index, value): (usize, &Option<Value>)| {
            value.map(|value| if outputs.needs(index, &[]) { value.into() } else { dropped() })
        };
        let values = values.iter().enumerate().map(own).collect();
        let contents = Contents { values, crops: Vec::new(), was_decoded: false };
        room.exchange(0, contents.cost(text_bytes(&place, &names))).then(|| {
            let (stored_bytes, contents) = (sample.stored_bytes(), Mutex::new(Arc::new(contents)));
            Arc::new(Entry {
                room: room.clone(),
                place,
                stored_bytes,
                names,
                listed,
                flaw,
                contents,
            })
        })
    }

    pub fn sample(self: &Arc<Self>) -> Box<dyn Sample> {
        Box::new(CachedSample { entry: self.clone(), contents: lock(&self.contents).clone() })
    }

    /// Keeps `crops` in place of the values that they were made from, if there is room.
    fn settle(&self, crops: Vec<Option<CachedCrop>>, outputs: &Outputs) {
        let (mut contents, text) = (lock(&self.contents), text_bytes(&self.place, &self.names));
        if contents.was_decoded {
            return;
        }
        let left = contents.values.iter().enumerate().map(|(index, value)| match value {
            Some(_) if !outputs.needs(index, &crops) => Some(dropped()),
            value => value.clone(),
        });
        let mut new = Contents { values: left.collect(), crops, was_decoded: true };
        if !self.room.exchange(contents.cost(text), new.cost(text)) {
            (new.values, new.crops) = (contents.values.clone(), Vec::new());
        }
        *contents = Arc::new(new);
    }
}

fn text_bytes(place: &Place, names: &str) -> usize {
    place.key.as_ref().map_or(0, Vec::len) + names.len()
}

impl Drop for Entry {
    fn drop(&mut self) {
        let cost = lock(&self.contents).cost(text_bytes(&self.place, &self.names));
        self.room.used.fetch_sub(cost, Relaxed);
    }
}

/// An entry as it was when it was asked for.
pub struct CachedSample {
    entry: Arc<Entry>,
    contents: Arc<Contents>,
}

impl CachedSample {
    pub fn of(sample: &dyn Sample) -> Option<&CachedSample> {
        (sample as &dyn Any).downcast_ref()
    }

    /// Runs `decode` with the crops that there are, or keeps those that it makes.
    pub fn with_crops(
        &self,
        outputs: &Outputs,
        decode: impl FnOnce(&mut Pictures) -> Result<()>,
    ) -> Result<()> {
        let Contents { crops, was_decoded, .. } = &*self.contents;
        let mut pictures = Pictures { crops, wants_crops: !was_decoded, ..Pictures::default() };
        decode(&mut pictures)?;
        if !was_decoded && pictures.rendered.iter().any(|(_, image)| image.cached.is_some()) {
            let mut crops: Vec<_> = outputs.fields().map(|_| None).collect();
            pictures.rendered.into_iter().for_each(|(number, image)| crops[number] = image.cached);
            self.entry.settle(crops, outputs);
        }
        Ok(())
    }
}

impl Sample for CachedSample {
    fn place(&self) -> Place {
        self.entry.place.clone()
    }

    fn key(&self) -> Vec<u8> {
        self.entry.place.key.clone().unwrap_or_default()
    }

    fn stored_bytes(&self) -> u64 {
        self.entry.stored_bytes
    }

    /// The names are those of the outputs that it was kept for.
    fn values<'a>(&'a self, _: &Names, values: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        OwnedValue::lend(&self.contents.values, values);
        self.entry.flaw.as_deref().cloned().map_or(Ok(()), Err)
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.entry.listed.clone()
    }

    fn describe_names(&self) -> String {
        self.entry.names.clone()
    }
}
