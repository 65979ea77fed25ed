//! Keeps a marker beside a run's shards, from its first change to their folder until its end.

use std::sync::{Arc, OnceLock};

use super::Series;
use crate::storage::Location;
use crate::storage::marker::{self, Marker, Run};
use crate::storage::own_files::{TEMPORARY_PREFIX, abandoned_for};
use crate::storage::sink::Destination;
use crate::{Error, Interrupt, Result};

/// The writers of one run share it. The default does nothing.
#[derive(Clone, Default)]
pub struct Marking(Option<Arc<State>>);

struct State {
    marker: Marker,
    folder: Location,
    overwrite: bool,
    /// Set once the store was asked to take the marker.
    file: OnceLock<Option<Location>>,
}

impl State {
    /// A run that was killed while it held its shards back has left them all under hidden names.
    /// They may be the only copy of some samples until the whole series is replaced.
    fn delete_abandoned(&self, interrupt: &Interrupt) -> Result<()> {
        let names = self.folder.join("_").names_beside(TEMPORARY_PREFIX, interrupt)?;
        let is_ours =
            |name: &String| abandoned_for(name).is_some_and(|own| self.marker.shards.includes(own));
        let mut names = names.into_iter().flatten().filter(is_ours);
        names.try_for_each(|name| {
            self.folder.join(name).delete(interrupt).or_else(Error::unless_write)
        })
    }
}

impl Marking {
    /// No glob finds shards on a web server, so they need no marker.
    pub fn new(marker: Marker, folder: Location, overwrite: bool) -> Marking {
        let is_on_web = folder.is_on_web();
        let state = State { marker, folder, overwrite, file: OnceLock::new() };
        Marking((!is_on_web).then(|| state.into()))
    }

    /// It does nothing unless `destination` numbers files or objects.
    pub fn of_series(
        run: Run,
        replaces: bool,
        destination: &Destination,
        overwrite: bool,
    ) -> Result<Marking> {
        let series = Series::of(destination)?;
        let new = |own: Series| {
            Marking::new(Marker::new(run, replaces, own.shards()), own.first.parent(), overwrite)
        };
        Ok(series.map(new).unwrap_or_default())
    }

    /// Comes before each change.
    pub fn mark(&self, interrupt: &Interrupt) -> Result<()> {
        if let Some(own) = self.0.as_ref().filter(|own| own.file.get().is_none()) {
            _ = own.file.set(own.marker.write(&own.folder, own.overwrite, interrupt)?);
        }
        Ok(())
    }

    /// Comes after all else. It also removes what stopped runs have left for these shards.
    pub fn finish(&self, interrupt: &Interrupt) -> Result<()> {
        let Some(own) = &self.0 else { return Ok(()) };
        if own.marker.replaces && !own.folder.is_remote() {
            own.delete_abandoned(interrupt)?;
        }
        let written = own.file.get().and_then(Option::as_ref);
        marker::remove_for(&own.marker.shards, &own.folder, written, interrupt)
            .map_err(Error::in_writing)
    }
}
