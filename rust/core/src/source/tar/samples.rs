//! Groups neighbouring members into samples, and never lets a partial one out.

use std::collections::VecDeque;
use std::sync::Arc;

use super::entries::{Corruption, Entries, Entry, Step};
use super::gap::Gap;
use super::keys::Keys;
use super::sample::{Draft, with_key};
use super::{Keep, Links, TarSample};
use crate::Result;
use crate::error::{Place, Quoted};
use crate::format::tar::{self, BLOCK, Kind, Role};
use crate::source::{OnCorruption, Walker};
use crate::storage::Input;

pub struct TarSamples {
    entries: Entries,
    keep: Keep,
    on_corruption: OnCorruption,
    draft: Option<Draft>,
    ready: VecDeque<Result<Box<TarSample>>>,
    seen: Keys,
    links: Option<Links>,
    gap: Option<Box<Gap>>,
    ended: bool,
    has_samples: bool,
    /// The first file that is no field, to show if there turn out to be no others.
    stray: Option<Vec<u8>>,
}

impl TarSamples {
    pub fn new(input: Input, keep: Keep, on_corruption: OnCorruption) -> Self {
        TarSamples {
            entries: Entries::new(input),
            keep,
            on_corruption,
            draft: None,
            ready: VecDeque::new(),
            seen: Keys::default(),
            links: None,
            gap: None,
            ended: false,
            has_samples: false,
            stray: None,
        }
    }

    fn step(&mut self) -> Result<()> {
        match self.entries.next()? {
            Step::Entry(entry) => self.entry(&entry),
            Step::Corruption(corruption) => self.corruption(*corruption),
            Step::Marker { whole } => {
                self.close_draft();
                self.seen = Keys::default();
                if whole { Ok(()) } else { Err(self.entries.cut(self.offset(), "its end marker")) }
            }
            Step::End => {
                self.ended = true;
                let Some(name) = self.stray.take().filter(|_| !self.has_samples) else {
                    return Ok(());
                };
                let cause = format!(
                    "the archive has files but no sample: names such as {} need a dot and a \
                     suffix, as in 0001.jpg, and must not be hidden",
                    Quoted(&name)
                );
                Err(Place::at(self.entries.input.url(), 0).blame(cause).into())
            }
        }
    }

    fn entry(&mut self, entry: &Entry) -> Result<()> {
        let Role::Field { key, field } = entry.role() else {
            if entry.kind == Kind::File && !entry.name.ends_with(b"/") {
                self.stray.get_or_insert_with(|| entry.name.to_vec());
            }
            return self.entries.skip(entry);
        };
        if self.draft.as_ref().is_some_and(|draft| draft.sample.key[..] != *key) {
            self.close_draft();
        }
        let draft = self.draft.get_or_insert_with(|| {
            self.has_samples = true;
            let mut draft = Draft::new(self.entries.input.url(), key, entry.start);
            if !self.seen.insert(key) {
                let cause = "this key came before, but a sample's members must be adjacent; \
                             pack the shard in sorted order (tar --sort=name)";
                draft.spoil(entry.start, cause.into());
            }
            draft
        });
        let mut resolve = |link: &Entry, input: &Input| {
            let (Some(file), Some(shard)) = (input.file(), input.reopen()) else {
                return Ok(Err("is a link, which needs an uncompressed file that can seek; \
                               pack the shard with tar --dereference --hard-dereference"
                    .into()));
            };
            match &mut self.links {
                Some(links) => links.read(link, shard),
                none => none.insert(Links::scan(Input::for_scan(file.clone())?)?).read(link, shard),
            }
        };
        draft.add(&mut self.entries, entry, &field, &self.keep, self.on_corruption, &mut resolve)
    }

    #[inline]
    fn close_draft(&mut self) {
        let draft = self.draft.take();
        match self.gap.take() {
            None => self.ready.extend(draft.map(Draft::finish)),
            Some(gap) => self.ready.extend(gap.judge(draft)),
        }
    }

    #[cold]
    fn corruption(&mut self, Corruption { offset, cause, hint, excess }: Corruption) -> Result<()> {
        if self.on_corruption == OnCorruption::Stop {
            return Err(self.entries.corrupt(offset, cause));
        }
        if let Some(earlier) = self.gap.take() {
            // With corruption on both sides, the sample between is lost in any case.
            let between = self.draft.take();
            self.ready.extend(Gap { is_exact: false, ..*earlier }.judge(between));
        }
        hint.iter().try_for_each(|member| self.entries.skip_inner_archive(member))?;
        let found = self.entries.resynchronize()?;
        let hint = hint.filter(|hint| hint.end() == self.offset());
        let (lost, excess) = match &hint {
            Some(hint) if hint.kind == Kind::File => (Some(hint.name.to_vec()), excess),
            _ if found => (self.skip_orphan()?, None),
            _ => (None, None),
        };
        let goal = if found { "the next valid header" } else { "the end of the shard" };
        let cause = format!("{cause}; {} bytes lie before {goal}", self.offset() - offset);
        let error = Place::at(self.entries.input.url(), offset).blame(cause);
        let before = self.draft.take();
        self.gap = Some(Box::new(Gap { error, before, lost, is_exact: hint.is_some(), excess }));
        if !found {
            self.close_draft();
            self.ended = true;
        }
        Ok(())
    }

    /// Skips the next member if it may have lost the extension header that holds its real
    /// name, and gives its short name.
    fn skip_orphan(&mut self) -> Result<Option<Vec<u8>>> {
        let block = self.entries.input.peek(BLOCK)?.first_chunk().map(tar::Header::unverified);
        if block.is_none_or(|header| {
            matches!(header.kind(), Kind::Pax | Kind::LongName | Kind::LongLink)
        }) {
            return Ok(None);
        }
        let Step::Entry(entry) = self.entries.next()? else { return Ok(None) };
        self.entries.skip(&entry)?;
        Ok(Some(entry.name.to_vec()))
    }

    fn offset(&self) -> u64 {
        self.entries.input.offset()
    }
}

impl Walker for TarSamples {
    type Item = Box<TarSample>;

    fn next(&mut self) -> Result<Option<Box<TarSample>>> {
        while self.ready.is_empty() && !self.ended {
            if let Err(error) = self.step() {
                self.ended = true;
                if let Some(gap) = self.gap.take() {
                    self.ready.extend(gap.judge(None));
                }
                let key = self.draft.take().map(|draft| draft.sample.key);
                self.ready.push_back(Err(with_key(error, key.as_ref())));
            }
        }
        self.ready.pop_front().transpose()
    }

    fn input(&self) -> &Input {
        &self.entries.input
    }
}

/// The one sample that `parts` hold, each between its cursor and its end; `None` if something else
/// lies there. `shard` gives the table of links, and a cursor at the start of the shard.
pub fn read_one(
    parts: impl IntoIterator<Item = (Input, u64)>,
    keep: &Keep,
    shard: &dyn Fn() -> Result<(Arc<Links>, Input)>,
) -> Result<Option<Box<TarSample>>> {
    let mut draft = None;
    let mut resolve =
        |link: &Entry, _: &Input| shard().and_then(|(links, shard)| links.read(link, shard));
    for (input, end) in parts {
        let mut entries = Entries::new(input);
        while entries.input.offset() < end {
            let entry = match entries.next()? {
                Step::Entry(entry) => entry,
                Step::Corruption(found) => return Err(entries.corrupt(found.offset, found.cause)),
                Step::Marker { .. } | Step::End => return Ok(None),
            };
            let Role::Field { key, field } = entry.role() else {
                entries.skip(&entry)?;
                continue;
            };
            let draft =
                draft.get_or_insert_with(|| Draft::new(entries.input.url(), key, entry.start));
            if draft.sample.key[..] != *key {
                return Ok(None);
            }
            draft.add(&mut entries, &entry, &field, keep, OnCorruption::Stop, &mut resolve)?;
        }
        if entries.input.offset() != end {
            return Ok(None);
        }
    }
    draft.map(Draft::finish).transpose()
}
