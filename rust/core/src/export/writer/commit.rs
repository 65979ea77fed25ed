//! Gives a whole shard its name, its notes and its index file.

use std::sync::Arc;

use super::Writer;
use crate::export::notes::{self, Notes};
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
        // A series' only new shard appears at once, and needs no marker.
        let is_only = self.is_closed() && self.finished.names.is_empty();
        if !(self.is_series && is_only && self.leftovers.is_empty()) {
            self.marking.mark(&self.interrupt)?;
        }
        self.note_latest(true)?;
        let mut later = None;
        let has_attributes = notes.set_attributes(pending.local_path());
        if has_attributes {
            later = Some(notes).filter(|_| self.is_series);
        } else if self.note_before(&location, &notes)? {
            later = Some(notes);
        }
        let (file, store) = (pending.commit(&self.interrupt)?, Store::new(None));
        self.finished.names.push(location.shown());
        if has_attributes {
            // That of the name's former shard would go along with a copy of the folder.
            notes::delete_file(&location, &self.interrupt)?;
        }
        self.link_previous()?;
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
        self.latest = later.map(|notes| (location, notes));
        if self.is_series { Ok(()) } else { self.note_latest(false) }
    }

    /// Writes or deletes the hidden file before a shard gets its name. Returns whether its checksum
    /// must be written afterwards.
    ///
    /// An origin is written first, since a shard without one could not be kept by a later run. A
    /// checksum comes after the shard, so that a failed commit does not leave it beside another.
    fn note_before(&self, shard: &Location, notes: &Notes) -> Result<bool> {
        // The URL of a web server may stand for one file alone.
        let is_on_web = shard.is_on_web();
        // Other formats have checksums of their own, and a manifest has the hash too.
        let has_hash = notes.checksum.as_ref().is_some_and(|own| own.xxh128.is_some());
        let is_wanted = self.format == Format::Tar && has_hash && !is_on_web;
        match (notes.origin, self.options.overwrite) {
            (Some(_), false) if is_wanted => {
                return notes.write_file(shard, false, &self.interrupt).map(|()| false);
            }
            (Some(_), overwrite) => {
                notes.without_checksum().write_file(shard, overwrite, &self.interrupt)?
            }
            (None, true) if !is_on_web => notes::delete_file(shard, &self.interrupt)?,
            (None, _) => {}
        }
        Ok(is_wanted && !self.options.index)
    }

    /// Completes the notes of the latest shard, now that it is known whether another follows. A file
    /// is written only then, since credentials may allow creating objects and not replacing them.
    pub(super) fn note_latest(&mut self, has_next: bool) -> Result<()> {
        let Some((shard, mut notes)) = self.latest.take() else { return Ok(()) };
        notes.set_has_next(has_next);
        self.renew(&shard, &notes)
    }

    pub(super) fn renew(&self, shard: &Location, notes: &Notes) -> Result<()> {
        // The caller may have moved a finished shard away.
        match notes.set_attributes(shard.local_path())
            || shard.local_path().is_some_and(|own| !own.exists())
        {
            true => Ok(()),
            false => notes.try_write_file(shard, &self.interrupt),
        }
    }
}
