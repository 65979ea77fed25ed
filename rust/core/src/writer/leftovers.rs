//! Shards of an earlier run under the same numbered name, which a glob would take for new ones.

use std::collections::BTreeSet;

use super::series::Series;
use crate::dataset::index::{Store, manifest};
use crate::io::sink::Destination;
use crate::process::in_parallel;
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
            Some(&number) if !overwrite => Err(Error::exists(series.site(number)?.shown())),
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
        let (store, numbers) = (Store::new(None), Vec::from_iter(self.0.range(count..)));
        in_parallel(numbers.len(), DELETES_AT_ONCE, interrupt, |n, interrupt| {
            let site = series.site(*numbers[n])?;
            site.delete(interrupt).map_err(|error| match error {
                Error::Write { url, cause, errno } => Error::Write {
                    url,
                    cause: format!(
                        "it is left from an earlier run, and must be deleted lest it be read with \
                         the new shards, but {cause}"
                    ),
                    errno,
                },
                error => error,
            })?;
            store.forget(&site, interrupt)
        })?;
        // Local shards may have been deleted by hand, and a look at the manifest costs no request.
        if numbers.is_empty() && series.first.is_remote() {
            return Ok(());
        }
        let is_gone = |name: &str| series.number_of(name).is_some_and(|number| number >= count);
        manifest::remove(&series.first.parent(), is_gone, interrupt)
    }
}
