//! Gives a whole shard its name, its notes and its index file.

use std::sync::Arc;

use super::Writer;
use crate::export::notes::{Notes, file_beside};
use crate::source::Format;
use crate::source::index::Store;
use crate::storage::Location;
use crate::storage::sink::Pending;
use crate::{Error, Result};

/// A shard that does not have its name yet.
pub struct Whole {
    pub location: Location,
    pub pending: Pending,
    pub hash: u128,
    pub notes: Notes,
}

impl Writer {
    pub(super) fn commit(&mut self, Whole { location, pending, hash, notes }: Whole) -> Result<()> {
        // No shard may be without its origin. A mere checksum comes afterwards, so that a writer
        // which loses the name to another does not replace that one's.
        let needs_file = !notes.set_attributes(pending.local_path());
        if needs_file && notes.origin.is_some() {
            notes.write_file(&location, &self.interrupt)?;
        }
        let (file, store) = (pending.commit(&self.interrupt)?, Store::new(None));
        self.finished.names.push(location.shown());
        if needs_file && notes.origin.is_none() {
            self.write_checksum(&location, &notes)?;
        }
        // What described the name's former shard would take a shorter one for truncated.
        store.forget_cached(&location);
        if self.options.index {
            let summary = store.publish(&location, Arc::new(file), &self.interrupt)?;
            self.finished.add_indexed(&location, summary, Some(hash));
        } else {
            store.forget(&location, &self.interrupt)?;
            self.finished.replaced.push(location.clone());
        }
        if self.options.overwrite {
            match store.forget_foreign(&location, &self.interrupt) {
                // Credentials may not allow deleting, and our own index outranks the others.
                Err(Error::Write { errno: Some(_), .. }) if self.options.index => {}
                outcome => outcome?,
            }
        }
        self.latest = Some((location, notes));
        Ok(())
    }

    /// Notes on the latest shard of a series that no other follows.
    pub(super) fn mark_last(&mut self) -> Result<()> {
        let Some((location, mut notes)) = self.latest.take().filter(|_| self.is_series) else {
            return Ok(());
        };
        notes.checksum.iter_mut().for_each(|own| own.has_next = false);
        match notes.set_attributes(location.local_path()) {
            true => Ok(()),
            false => self.write_checksum(&location, &notes),
        }
    }

    /// Only a plain tar is worth a file for that, since the other formats have checksums of their
    /// own. A manifest has the hash too, and the URL of a web server may stand for one file alone.
    fn write_checksum(&self, shard: &Location, notes: &Notes) -> Result<()> {
        let has_hash = notes.checksum.as_ref().is_some_and(|own| own.xxh128.is_some());
        let outcome = match shard {
            Location::Remote(object) if !object.is_in_bucket() => Ok(()),
            _ if self.format == Format::Tar && has_hash && !self.options.index => {
                notes.write_file(shard, &self.interrupt)
            }
            _ if self.options.overwrite => file_beside(shard).delete(&self.interrupt),
            _ => Ok(()),
        };
        match outcome {
            // Credentials may allow only the shards' names. `verify` then says that there is no hash.
            Err(Error::Write { .. }) => Ok(()),
            outcome => outcome,
        }
    }
}
