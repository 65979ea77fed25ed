//! Hashes shards while they are read anyway, and compares them with what their writers noted.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::Xxh3;

use super::fault;
use crate::error::DataError;
use crate::export::notes::Notes;
use crate::runtime::process::lock;
use crate::runtime::scheduler::in_parallel;
use crate::source::index::manifest;
use crate::storage::own_files::manifest_name;
use crate::storage::sink::is_compressed;
use crate::storage::{Input, Source, look_up};
use crate::{Error, Interrupt, Result};

/// A reader may stop before a tar's last zeros.
const MAX_UNREAD_BYTES: u64 = 1 << 20;

pub struct Checksums {
    listed: Vec<Listed>,
    /// For those that have a hash, theirs once they have been read to the end.
    found: Mutex<HashMap<Arc<str>, Option<u128>>>,
}

struct Listed {
    url: Arc<str>,
    /// Its size now and when it was written, if they differ.
    sizes: Option<(u64, u64)>,
    xxh128: Option<String>,
}

impl Checksums {
    pub fn new(sources: &[Source], interrupt: &Interrupt) -> Result<Checksums> {
        look_up(sources.iter(), interrupt)?;
        let (mut manifests, mut shards) = (HashMap::new(), Vec::new());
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
            shards.push((source, shard, entry.map(|own| (own.size, own.xxh128.clone()))));
        }
        let listed = in_parallel(shards.len(), 32, interrupt, |n, interrupt| {
            let (source, shard, entry) = &shards[n];
            let (now, (mut then, mut xxh128)) = (source.size(), entry.clone().unzip());
            if xxh128.as_ref().is_none_or(Option::is_none)
                && let Some(noted) = Notes::read(shard, interrupt)?.checksum
            {
                then = then.or(Some(noted.size));
                // A file that another tool has written over keeps its notes.
                xxh128 = (now == Some(noted.size)).then_some(noted.xxh128);
            }
            let sizes = now.zip(then).filter(|(now, then)| now != then);
            Ok(Listed { url: source.url.clone(), sizes, xxh128: xxh128.flatten() })
        })?;
        let hashed = listed.iter().filter(|own| own.xxh128.is_some());
        Ok(Checksums {
            found: Mutex::new(hashed.map(|own| (own.url.clone(), None)).collect()),
            listed,
        })
    }

    /// How many shards have a hash.
    pub fn count(&self) -> usize {
        lock(&self.found).len()
    }

    /// How many have none, and no checksum of a compression either.
    pub fn unchecked(&self) -> usize {
        self.listed.iter().filter(|own| own.xxh128.is_none() && !is_compressed(&own.url)).count()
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
        let listed = self.listed.iter().filter(|own| is_strict || own.xxh128.is_some());
        let faults = listed.filter_map(|Listed { url, sizes, xxh128, .. }| {
            let hash = found.get(url).copied().flatten().map(|hash| format!("{hash:032x}"));
            let how = match sizes {
                Some((now, then)) => format!("it has {now} bytes, and had {then}"),
                None if hash != *xxh128 => "its hash is not the one that its writer noted".into(),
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
