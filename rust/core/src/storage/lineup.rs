//! Shards that will be read in turn, of which the next remote ones are fetched ahead.

use std::collections::VecDeque;

use super::remote::Download;
use super::{Input, IoMode, Location, Source, lost};
use crate::Interrupt;
use crate::Result;

/// Shards are begun until they come to this many bytes, or this number.
/// That is one large request for each connection that a store gets.
const BYTES_AHEAD: u64 = 512 << 20;
const SHARDS_AHEAD: usize = 32;
const REQUESTS_FOR_EACH: usize = 8;

pub struct Lineup {
    sources: VecDeque<Source>,
    /// One for each of the first sources.
    downloads: VecDeque<Result<Download>>,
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
        let input = match self.downloads.pop_front() {
            Some(download) => download
                .and_then(Download::into_input)
                .and_then(|input| lost::checked(&source, input, &self.interrupt)),
            None => source.open(self.mode, &self.interrupt),
        };
        // Only now, so that nothing competes with the very first bytes.
        let mut bytes = 0;
        for (number, source) in self.sources.iter().take(SHARDS_AHEAD).enumerate() {
            let Location::Remote(object) = &source.location else { break };
            if bytes >= BYTES_AHEAD || input.is_err() {
                break;
            }
            bytes += object.known_size().unwrap_or(BYTES_AHEAD / 4).min(BYTES_AHEAD);
            if number == self.downloads.len() {
                self.downloads.push_back(Download::begin(
                    object,
                    &self.interrupt,
                    REQUESTS_FOR_EACH,
                ));
            }
        }
        Some(input)
    }
}
