//! Hashes shards while they are read anyway, and compares them with their manifests.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::Xxh3;

use super::fault;
use crate::error::DataError;
use crate::runtime::process::lock;
use crate::source::index::manifest::{self, Entry};
use crate::storage::own_files::manifest_name;
use crate::storage::{Input, Source, look_up};
use crate::{Error, Interrupt, Result};

/// A reader may stop before a tar's last zeros.
const MAX_UNREAD_BYTES: u64 = 1 << 20;

pub struct Checksums {
    /// Each shard that a manifest lists, with its size now.
    listed: Vec<(Arc<str>, Option<u64>, Entry)>,
    /// For those that it has a hash of, theirs once they have been read to the end.
    found: Mutex<HashMap<Arc<str>, Option<u128>>>,
}

impl Checksums {
    pub fn new(sources: &[Source], interrupt: &Interrupt) -> Result<Checksums> {
        look_up(sources.iter(), interrupt)?;
        let (mut manifests, mut listed) = (HashMap::new(), Vec::new());
        for (source, shard) in
            sources.iter().filter_map(|source| Some((source, source.location()?)))
        {
            let entries =
                match manifests.entry((shard.parent().identity(), manifest_name(shard.name()))) {
                    Occupied(known) => known.into_mut(),
                    Vacant(new) => new.insert(match manifest::entries(&shard, interrupt) {
                        Err(Error::Data(_)) => None,
                        entries => entries?,
                    }),
                };
            let entry = entries.as_ref().and_then(|all| all.get(shard.name().to_str()?));
            listed.extend(entry.map(|entry| (source.url.clone(), source.size(), entry.clone())));
        }
        let hashed = listed.iter().filter(|(.., entry)| entry.xxh128.is_some());
        Ok(Checksums {
            found: Mutex::new(hashed.map(|(url, ..)| (url.clone(), None)).collect()),
            listed,
        })
    }

    /// How many shards a manifest has a hash of.
    pub fn count(&self) -> usize {
        lock(&self.found).len()
    }

    /// The same bytes, which are hashed on their way if there is a hash to compare with.
    pub fn tap(self: &Arc<Self>, input: Input) -> Input {
        if !lock(&self.found).contains_key(input.url()) {
            return input;
        }
        let (url, file, interrupt) =
            (input.url().clone(), input.file().cloned(), input.interrupt());
        let tap = Tap { input, hash: Xxh3::new(), all: self.clone() };
        Input::from_stream(url, Box::new(tap)).of_file(file).interruptible(&interrupt)
    }

    /// Once all have been read. With `is_strict`, an entry without a hash must fit too.
    pub fn changed(&self, is_strict: bool) -> Vec<DataError> {
        let found = lock(&self.found);
        let listed = self.listed.iter().filter(|(.., entry)| is_strict || entry.xxh128.is_some());
        let faults = listed.filter_map(|(url, size, entry)| {
            let hash = found.get(url).copied().flatten().map(|hash| format!("{hash:032x}"));
            let how = match size.filter(|&size| size != entry.size) {
                Some(size) => format!("it has {size} bytes, and the manifest lists {}", entry.size),
                None if hash != entry.xxh128 => "its hash is not that in the manifest".into(),
                None => return None,
            };
            Some(fault(url.clone(), format!("the shard has changed since it was written: {how}")))
        });
        faults.collect()
    }
}

struct Tap {
    input: Input,
    hash: Xxh3,
    all: Arc<Checksums>,
}

impl Read for Tap {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&count| self.hash.update(&buffer[..count]))
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        let rest = io::copy(&mut self.by_ref().take(MAX_UNREAD_BYTES), &mut io::sink());
        if rest.is_ok_and(|bytes| bytes < MAX_UNREAD_BYTES) {
            lock(&self.all.found).insert(self.input.url().clone(), Some(self.hash.digest128()));
        }
    }
}
