//! Walks through many shards in turn, opening each when it is reached, and skips corruption or not.

use std::collections::VecDeque;

use super::OnCorruption;
use crate::error::DataError;
use crate::storage::{Input, IoMode, ShardQueue, Source, SourceKind};
use crate::{Error, Interrupt, Result};

/// The samples of one shard.
pub trait Walker: Send + 'static {
    type Item: Send + 'static;

    fn next(&mut self) -> Result<Option<Self::Item>>;

    fn input(&self) -> &Input;
}

pub enum Next<T> {
    Item(T),
    /// It was skipped.
    Loss(DataError),
    End,
}

pub struct Sequence<W: Walker> {
    /// `None` once it is closed, or has ended.
    shards: Option<ShardQueue>,
    open: Box<dyn Fn(Input) -> Result<W> + Send>,
    current: Option<W>,
    /// Whether the current shard is all there, so that reading ahead cannot wait for a writer.
    steady: bool,
    ready: VecDeque<Result<W::Item>>,
    on_corruption: OnCorruption,
}

impl<W: Walker> Sequence<W> {
    pub fn new(
        sources: Vec<Source>,
        mode: IoMode,
        on_corruption: OnCorruption,
        interrupt: Interrupt,
        open: impl Fn(Input) -> Result<W> + Send + 'static,
    ) -> Self {
        let shards = Some(ShardQueue::new(sources, mode, interrupt));
        let (open, ready) = (Box::new(open), VecDeque::new());
        Sequence { shards, open, current: None, steady: false, ready, on_corruption }
    }

    /// Whether [`Self::refill`], which may wait, must come before the next [`Self::pop`].
    #[inline]
    pub fn needs_refill(&self) -> bool {
        self.ready.is_empty() && self.shards.is_some()
    }

    /// Reads the next sample or error, and a few more if they come without a wait. At the end it
    /// reads nothing.
    pub fn refill(&mut self) {
        const MAX_SAMPLES: usize = 128;
        let Some(shards) = &mut self.shards else { return };
        while self.ready.is_empty() {
            let Some(walker) = &mut self.current else {
                self.steady = shards.upcoming().is_some_and(|source| {
                    matches!(source.kind, SourceKind::File(_) | SourceKind::Remote(_))
                });
                let Some(input) = shards.next() else { return };
                match input.map(Input::with_read_ahead).and_then(&self.open) {
                    Ok(walker) => self.current = Some(walker),
                    Err(error) => self.ready.push_back(Err(error)),
                }
                continue;
            };
            // Views of a map hold no memory. Buffers must still be in the CPU's cache when they are used.
            let max_bytes = if walker.input().is_mapped() { 16 << 20 } else { 256 << 10 };
            let start = walker.input().offset();
            loop {
                let Some(item) = walker.next().transpose() else {
                    self.current = None;
                    break;
                };
                let failed = matches!(item, Err(ref error) if !matches!(error, Error::Data(_)));
                self.ready.push_back(item);
                let enough =
                    self.ready.len() >= MAX_SAMPLES || walker.input().offset() - start >= max_bytes;
                if failed || enough || !self.steady {
                    break;
                }
            }
        }
    }

    /// The short way, where a sample is next and ready.
    #[inline(always)]
    pub fn pop_ready(&mut self) -> Option<W::Item> {
        self.ready.front()?.as_ref().ok()?;
        self.ready.pop_front()?.ok()
    }

    /// An error closes it.
    pub fn pop(&mut self) -> Result<Next<W::Item>> {
        match self.ready.pop_front() {
            Some(Ok(item)) => Ok(Next::Item(item)),
            Some(Err(Error::Data(loss))) if self.on_corruption == OnCorruption::Resynchronize => {
                Ok(Next::Loss(*loss))
            }
            end => {
                self.close();
                end.transpose().map(|_| Next::End)
            }
        }
    }

    pub fn close(&mut self) {
        self.shards = None;
        self.current = None;
        self.ready.clear();
    }
}
