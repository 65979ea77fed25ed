//! Shards of an earlier run under the same numbered name, which a glob would take for new ones.

use std::collections::BTreeSet;

use super::series::Series;
use crate::export::notes;
use crate::runtime::scheduler::in_parallel;
use crate::source::index::{Store, manifest};
use crate::storage::Location;
use crate::storage::sink::Destination;
use crate::{Error, Interrupt, Result};

const DELETES_AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Leftovers(BTreeSet<u64>);

impl Leftovers {
    /// Those from number `first` on, which are an error unless `overwrite`.
    pub fn find(
        destination: &Destination,
        first: u64,
        overwrite: bool,
        interrupt: &Interrupt,
    ) -> Result<Leftovers> {
        let Some(series) = Series::of(destination)? else { return Ok(Leftovers::default()) };
        let numbers = series.existing(interrupt).map_err(Error::in_writing)?.split_off(&first);
        match numbers.first() {
            Some(&number) if !overwrite => Err(Error::exists(series.location(number)?.shown())),
            _ => Ok(Leftovers(numbers)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether replacing them now could take samples from a reader that has yet to come to them.
    pub fn may_be_read(&self, destination: &Destination) -> Result<bool> {
        Ok(!self.0.is_empty()
            && Series::of(destination)?.is_some_and(|series| series.may_be_read()))
    }

    /// Deletes those that `count` new shards have not replaced, and all that lists them.
    pub fn delete(
        &self,
        destination: &Destination,
        count: u64,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let Some(series) = Series::of(destination)? else { return Ok(()) };
        let shards = self.0.range(count..).map(|&number| series.location(number));
        let shards = shards.collect::<Result<Vec<_>>>()?;
        delete_shards(&shards, interrupt)?;
        // Local shards may have been deleted by hand, and a look at the manifest costs no request.
        if shards.is_empty() && series.first.is_remote() {
            return Ok(());
        }
        let is_gone = |name: &str| series.number_of(name).is_some_and(|number| number >= count);
        manifest::remove(&series.first, is_gone, interrupt)
    }
}

/// Deletes shards of an earlier run, and their notes and index files.
pub fn delete_shards(shards: &[Location], interrupt: &Interrupt) -> Result<()> {
    let explain = |error| match error {
        Error::Write { url, cause, errno } => {
            let why =
                "it is left from an earlier run or pass, and would be read with the new shards";
            Error::Write { url, cause: format!("{why}, so it must be deleted, but {cause}"), errno }
        }
        error => error,
    };
    let store = Store::new(None);
    let delete = |n: usize, interrupt: &Interrupt| {
        shards[n].delete(interrupt).map_err(explain)?;
        notes::delete_file(&shards[n], interrupt)?;
        store.forget(&shards[n], interrupt)?;
        store.forget_foreign(&shards[n], interrupt)
    };
    in_parallel(shards.len(), DELETES_AT_ONCE, interrupt, delete).map(drop)
}
