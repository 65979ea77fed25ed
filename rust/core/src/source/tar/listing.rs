//! All fields of a tar by their headers, in whatever order they lie.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::entries::{Entries, Entry, Step};
use super::sample::role;
use super::{Keep, Links, TarSample, read_one};
use crate::error::Place;
use crate::format::tar::{Role, padding};
use crate::source::FETCH_AGAIN;
use crate::storage::{Input, Seekable};
use crate::{Interrupt, Result};

/// Each key's members, with the keys in the order in which they first come. Any corruption is an error.
pub fn members_by_key(file: &Arc<dyn Seekable>, interrupt: &Interrupt) -> Result<Vec<Vec<Entry>>> {
    let mut entries = Entries::new(Input::for_scan(file.clone())?.interruptible(interrupt));
    let (mut numbers, mut groups, mut has_ended) =
        (HashMap::new(), Vec::<Vec<Entry>>::new(), false);
    let fail = |offset, cause: &str| {
        Err(Place::at(file.url(), offset).blame(format!("{cause}; {FETCH_AGAIN}")).into())
    };
    loop {
        match entries.next()? {
            Step::Entry(entry) => {
                has_ended = false;
                entries.skip(&entry)?;
                let Role::Field { key, .. } = role(&entry) else { continue };
                let number = *numbers.entry(key.to_vec()).or_insert(groups.len());
                groups.resize_with(groups.len().max(number + 1), Vec::new);
                groups[number].push(entry);
            }
            Step::Marker { whole } => has_ended = whole,
            Step::End if has_ended => return Ok(groups),
            Step::End => {
                return fail(
                    entries.input.offset(),
                    "the shard is truncated: it ends without tar's end marker",
                );
            }
            Step::Corruption(corruption) => return fail(corruption.offset, &corruption.cause),
        }
    }
}

/// The samples of a tar whose members need not be adjacent.
pub fn regrouped(
    file: Arc<dyn Seekable>,
    interrupt: &Interrupt,
) -> Result<impl Iterator<Item = Result<Box<TarSample>>> + use<>> {
    let (groups, table) = (members_by_key(&file, interrupt)?, OnceLock::new());
    Ok(groups.into_iter().map(move |members| {
        let links = || {
            let links = match table.get() {
                Some(links) => Arc::clone(links),
                None => Arc::new(Links::scan(Input::for_scan(file.clone())?)?),
            };
            Ok((table.get_or_init(|| links).clone(), Input::from_file(file.clone())))
        };
        let parts = members.iter().map(|member| {
            let mut input = Input::from_file(file.clone());
            input
                .skip(member.start)
                .map(|_| (input, member.data + member.size + padding(member.size)))
        });
        let sample = read_one(parts.collect::<Result<Vec<_>>>()?, &Keep::All, &links)?;
        file.verify(file.stamp(), members[0].start)?;
        sample.ok_or_else(|| {
            Place::at(file.url(), members[0].start).blame("the shard has changed").into()
        })
    }))
}
