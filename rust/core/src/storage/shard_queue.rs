//! Shards that will be read in turn, of which the next remote ones are fetched ahead.

use std::collections::VecDeque;
use std::sync::Arc;

use super::remote::{Download, MAX_REQUESTS, Object};
use super::{Input, IoMode, Source, SourceKind, lost};
use crate::{Interrupt, Result};

/// Shards are begun until they come to this many bytes, or this number.
const BYTES_AHEAD: u64 = 512 << 20;
const SHARDS_AHEAD: usize = 32;
const REQUESTS_FOR_EACH: usize = 8;

pub struct ShardQueue {
    sources: VecDeque<Source>,
    /// One for each of the first sources.
    downloads: VecDeque<Result<Download>>,
    mode: IoMode,
    /// The part of the usual bytes and requests that it may have in flight.
    share: f64,
    interrupt: Interrupt,
}

impl ShardQueue {
    pub fn new(sources: Vec<Source>, mode: IoMode, interrupt: Interrupt) -> ShardQueue {
        ShardQueue {
            sources: sources.into(),
            downloads: VecDeque::new(),
            mode,
            share: 1.0,
            interrupt,
        }
    }

    pub fn with_share(self, share: f64) -> ShardQueue {
        ShardQueue { share, ..self }
    }

    /// Only `first_requests` are made until the shard is reached.
    fn download(&self, object: &Arc<Object>, first_requests: usize) -> Result<Download> {
        let requests = ((MAX_REQUESTS as f64 * self.share) as usize).max(2);
        Ok(Download::begin(object, &self.interrupt, first_requests.min(requests))?
            .at_most(requests))
    }

    pub fn upcoming(&self) -> Option<&Source> {
        self.sources.front()
    }
}

impl Iterator for ShardQueue {
    type Item = Result<Input>;

    fn next(&mut self) -> Option<Result<Input>> {
        let source = self.sources.pop_front()?;
        let download = self.downloads.pop_front().or_else(|| match &source.kind {
            SourceKind::Remote(object) => Some(self.download(object, 1)),
            _ => None,
        });
        let input = match download {
            Some(download) => download
                .and_then(Download::into_input)
                .and_then(|input| lost::checked(&source, input, &self.interrupt)),
            None => source.open(self.mode, &self.interrupt),
        };
        // Only now, so that nothing competes with the very first bytes.
        let mut bytes = 0;
        for (number, source) in self.sources.iter().take(SHARDS_AHEAD).enumerate() {
            let SourceKind::Remote(object) = &source.kind else { break };
            if bytes as f64 >= BYTES_AHEAD as f64 * self.share || input.is_err() {
                break;
            }
            bytes += object.known_size().unwrap_or(BYTES_AHEAD / 4).min(BYTES_AHEAD);
            if number == self.downloads.len() {
                self.downloads.push_back(self.download(object, REQUESTS_FOR_EACH));
            }
        }
        Some(input)
    }
}
