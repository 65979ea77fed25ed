//! Finds the bytes that a hard or symbolic link stands for, within its own shard.

use std::collections::HashMap;

use bytes::Bytes;

use super::entries::{Entries, Entry, Step};
use crate::error::Quoted;
use crate::format::tar::Kind;
use crate::storage::Input;
use crate::{Error, Result};

/// Every member by name. It takes a pass over the headers, so it is made at the first link.
pub struct Links {
    names: HashMap<Vec<u8>, Vec<Entry>>,
    /// Where each of several joined archives ends. A link stays within its own.
    ends: Vec<u64>,
}

impl Links {
    /// `shard` stands at the start.
    pub fn scan(shard: Input) -> Result<Links> {
        let (mut entries, mut names) = (Entries::new(shard), HashMap::<_, Vec<_>>::new());
        let mut ends = Vec::new();
        let mut step = || match entries.next()? {
            Step::Entry(entry) => {
                entries.skip(&entry)?;
                names.entry(normalize(&entry.name)).or_default().push(entry);
                Ok(true)
            }
            Step::Marker { .. } => {
                ends.push(entries.input.offset());
                Ok(true)
            }
            Step::Corruption(_) => entries.resynchronize(),
            Step::End => Ok(false),
        };
        loop {
            match step() {
                Ok(true) => {}
                // The corruption is reported when the samples get there.
                Ok(false) | Err(Error::Data(_)) => return Ok(Links { names, ends }),
                Err(error) => return Err(error),
            }
        }
    }

    /// The bytes that `link` stands for, read from `shard`, which stands at the start.
    pub(super) fn read(&self, link: &Entry, mut shard: Input) -> Result<Result<Bytes, String>> {
        let target = self.follow(link);
        if let Some(Err(exceeded)) = target.map(|target| shard.may_take(target.size)) {
            return Ok(Err(format!("is a link to a member that {exceeded}")));
        }
        let data = match target {
            Some(target) if shard.skip(target.data)? => shard.take(target.size)?,
            _ => None,
        };
        Ok(data.ok_or_else(|| {
            format!(
                "is a link to {}, which is no file in this shard; pack it with tar --dereference",
                Quoted(&link.link)
            )
        }))
    }

    fn follow<'a>(&'a self, mut entry: &'a Entry) -> Option<&'a Entry> {
        const MAX_HOPS: usize = 40;
        for _ in 0..MAX_HOPS {
            let name = match entry.kind {
                Kind::File => return Some(entry),
                Kind::HardLink => normalize(&entry.link),
                Kind::Symlink if entry.link.starts_with(b"/") => normalize(&entry.link),
                Kind::Symlink => normalize(&[&entry.name[..], b"/../", &entry.link].concat()),
                _ => return None,
            };
            // The nearest earlier member of that name; only a symlink can point ahead.
            let archive = |entry: &Entry| self.ends.partition_point(|&end| end <= entry.start);
            let namesakes = self.names.get(&name)?;
            let namesakes =
                &namesakes[namesakes.partition_point(|other| archive(other) < archive(entry))..];
            let namesakes =
                &namesakes[..namesakes.partition_point(|other| archive(other) == archive(entry))];
            let earlier = namesakes.partition_point(|other| other.start < entry.start);
            entry = match earlier.checked_sub(1) {
                Some(at) => &namesakes[at],
                None => namesakes.first().filter(|_| entry.kind == Kind::Symlink)?,
            };
        }
        None
    }
}

fn normalize(path: &[u8]) -> Vec<u8> {
    let mut parts: Vec<&[u8]> = Vec::new();
    for (at, part) in path.split(|&byte| byte == b'/').enumerate() {
        match part {
            b"." => {}
            b"" if at > 0 => {}
            b".." if parts.last().is_some_and(|last| *last != b"..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join(&b'/')
}
