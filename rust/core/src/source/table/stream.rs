//! One file's rows in turn, for whoever copies or checks them all.

use super::open::open;
use crate::runtime::process::cores;
use crate::runtime::scheduler::in_parallel;
use crate::source::index::Store;
use crate::source::{Indexed, Names, SampleStream, not_skippable};
use crate::storage::Source;
use crate::{Error, Interrupt, Result};

/// What is decoded at once, in as many blocks as that takes.
const ROUND_BYTES: u64 = 64 << 20;
const MAX_ROUND_ROWS: u64 = 1 << 18;

/// A corrupt footer is an [`Error::Data`], and so is each row of a corrupt page.
pub fn stream(
    source: &Source,
    key_parts: usize,
    names: Names,
    interrupt: &Interrupt,
) -> Result<SampleStream> {
    let table = open(std::slice::from_ref(source), key_parts, &Store::new(None), interrupt)?;
    if let Some(loss) = table.corruption().first() {
        return Err(loss.clone().into());
    }
    table.decoded.set_budget(0);
    let (interrupt, mut next) = (interrupt.clone(), 0);
    let rounds = std::iter::from_fn(move || {
        let bounds = &table.blocks.bounds[next..];
        let end = bounds[0] + MAX_ROUND_ROWS.min(ROUND_BYTES / table.sample_bytes()).max(1);
        let blocks = bounds.partition_point(|&bound| bound < end).min(bounds.len() - 1);
        let threads = if table.files.is_remote { 16 } else { cores() };
        let fetch = |n: usize, interrupt: &Interrupt| {
            table.fetch(&Vec::from_iter(bounds[n]..bounds[n + 1]), &names, interrupt)
        };
        let fetched = (blocks > 0).then(|| in_parallel(blocks, threads, &interrupt, fetch))?;
        next += blocks;
        Some(match fetched {
            Ok(blocks) => {
                blocks.into_iter().flatten().map(|row| row.map_err(Error::Data)).collect()
            }
            Err(error) => vec![Err(not_skippable(error))],
        })
    });
    Ok(Box::new(rounds.flatten()))
}
