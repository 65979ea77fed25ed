//! The names that a numbered destination stands for, and what earlier runs have left under them.

use std::collections::BTreeSet;

use crate::storage::Location;
use crate::storage::marker::Shards;
use crate::storage::numbering::Numbering;
use crate::storage::remote::in_use;
use crate::storage::sink::{Destination, Target};
use crate::{Interrupt, Result};

pub struct Series<'a> {
    destination: &'a Destination,
    pub(super) first: Location,
    numbering: Numbering,
}

impl<'a> Series<'a> {
    /// `None` unless it numbers files or objects.
    pub fn of(destination: &'a Destination) -> Result<Option<Series<'a>>> {
        let Destination::Numbered { width, .. } = destination else { return Ok(None) };
        let (Target::Location(first), second) = (destination.target(0)?, destination.target(1)?)
        else {
            return Ok(None);
        };
        let name = first.name().to_string_lossy().into_owned();
        let last_digit = name.bytes().zip(second.name().bytes()).position(|(a, b)| a != b);
        Ok(last_digit.map(|last| {
            let width = *width.max(&1);
            let (before, after) = (name[..last + 1 - width].into(), name[last + 1..].into());
            Series {
                destination,
                first,
                numbering: Numbering { before, width: width as u8, after },
            }
        }))
    }

    pub fn location(&self, number: u64) -> Result<Location> {
        match self.destination.target(number)? {
            Target::Location(location) => Ok(location),
            _ => unreachable!("the first is one"),
        }
    }

    pub fn name(&self, number: u64) -> String {
        self.numbering.name(number)
    }

    pub fn number_of(&self, name: &str) -> Option<u64> {
        self.numbering.number_of(name)
    }

    pub fn shards(&self) -> Shards {
        Shards::Series(self.numbering.clone())
    }

    /// The numbers that are taken. Where there is no listing, those that follow on from 0.
    pub fn existing(&self, interrupt: &Interrupt) -> Result<BTreeSet<u64>> {
        if let Some(names) = self.first.names_beside(&self.numbering.before, interrupt)? {
            let mut numbers: BTreeSet<_> =
                names.iter().filter_map(|name| self.number_of(name)).collect();
            let names = BTreeSet::from_iter(names);
            let mut next = (0..).find(|number| !numbers.contains(number)).unwrap_or(0);
            while next > 0 && names.contains(&self.name(next)) {
                numbers.insert(next);
                next += 1;
            }
            return Ok(numbers);
        }
        // A server may answer every name with a page.
        if self.location(u32::MAX.into())?.is_taken(interrupt)? {
            return Ok(BTreeSet::new());
        }
        let mut count = 0;
        while self.location(count)?.is_taken(interrupt)? {
            count += 1;
        }
        Ok((0..count).collect())
    }

    /// Its shards, and those whose numbers have another width.
    pub fn of_any_width(&self, interrupt: &Interrupt) -> Result<Vec<Location>> {
        let Some(mut names) = self.first.names_beside(&self.numbering.before, interrupt)? else {
            return self.existing(interrupt)?.into_iter().map(|own| self.location(own)).collect();
        };
        names.retain(|name| self.numbering.number_at_any_width(name).is_some());
        names.sort();
        Ok(names.into_iter().map(|name| self.first.parent().join(name)).collect())
    }

    /// Whether this process may be reading some of them. Of local files that cannot be ruled out.
    pub fn may_be_read(&self) -> bool {
        let is_ours = |source: Location| {
            let own = self
                .number_of(&source.name().to_string_lossy())
                .map(|number| self.location(number));
            own.is_some_and(|own| own.is_ok_and(|own| own.identity() == source.identity()))
        };
        !self.first.is_remote() || in_use::sources().into_iter().map(Location::Remote).any(is_ours)
    }
}
