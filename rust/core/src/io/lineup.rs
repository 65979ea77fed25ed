//! Shards that will be read in turn, of which the next remote ones are fetched ahead.

use std::collections::VecDeque;

use super::remote::Download;
use super::{Input, Interrupt, IoMode, Location, Source};
use crate::Result;

const SHARDS_AHEAD: usize = 4;
const REQUESTS_FOR_EACH: usize = 4;

pub struct Lineup {
    sources: VecDeque<Source>,
    /// One for each of the first sources.
    downloads: VecDeque<Option<Download>>,
    mode: IoMode,
    interrupt: Interrupt,
}

impl Lineup {
    pub fn new(sources: Vec<Source>, mode: IoMode, interrupt: Interrupt) -> Lineup {
        Lineup { sources: sources.into(), downloads: VecDeque::new(), mode, interrupt }
    }

    pub fn upcoming(&self) -> Option<&Source> {
        self.sources.front()
    }
}

impl Iterator for Lineup {
    type Item = Result<Input>;

    fn next(&mut self) -> Option<Result<Input>> {
        let source = self.sources.pop_front()?;
        let input = match self.downloads.pop_front().flatten() {
            Some(download) => download.into_input(),
            None => source.open(self.mode, &self.interrupt),
        };
        // Only now, so that nothing competes with the very first bytes.
        let waiting = self.sources.iter().take(SHARDS_AHEAD).skip(self.downloads.len());
        let begun = waiting.filter(|_| input.is_ok()).map(|source| match &source.location {
            Location::Remote(object) => {
                Download::begin(object, &self.interrupt, REQUESTS_FOR_EACH).ok()
            }
            _ => None,
        });
        self.downloads.extend(begun);
        Some(input)
    }
}
