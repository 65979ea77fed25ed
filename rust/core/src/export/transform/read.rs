//! The samples at some positions of a plan, rewritten and in order.

use std::collections::HashMap;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::Job;
use super::plan::{Order, Plan};
use super::rewrite::{Outcome, Rewritten};
use crate::loader::{self, Config, Decoder, Ranks, StepIds};
use crate::runtime::process::lock;
use crate::source::{BlockLayout, Data, Ids};
use crate::storage::Location;
use crate::storage::sink::Target;
use crate::{Error, Interrupt, Result};

/// A step's bytes are still in the CPU's cache when they are written.
const STEP_BYTES: u64 = 512 << 10;
/// Each takes 48 bytes of memory while it waits in a temporary file.
const MAX_SPILLED_SAMPLES: u64 = 1 << 23;
const MIN_SPILL_BYTES: u64 = 1 << 30;

/// Takes a sample's outcome, the bytes that its range counts in, and its hash as it was read.
pub type Consume<'a> = &'a mut dyn FnMut(Outcome, &[u8], u64) -> Result<()>;

#[derive(Clone, Copy)]
pub enum Work<'a> {
    Rewrite,
    /// Once that is set, a sample that the function keeps may come as one byte, without its fields.
    RewriteUntil(&'a AtomicBool),
    /// Every sample comes as filtered.
    HashOnly,
}

impl Job {
    /// Gives the message of a name that no sample has had.
    pub(super) fn read(
        &self,
        plan: &Plan,
        positions: Range<u64>,
        work: Work,
        interrupt: &Interrupt,
        consume: Consume,
    ) -> Result<Option<String>> {
        if !self.options.shuffle || !matches!(plan.data.block_layout(), BlockLayout::Stored(_)) {
            return self.read_in_order(
                plan,
                plan.order.clone(),
                positions,
                work,
                interrupt,
                consume,
            );
        }
        // Each row of a shuffle would cost a whole block. So as many as the disk has room for are
        // read in their stored order, and wait in a temporary file.
        let (folder, mut typo) = (self.spill_folder(), None);
        let room =
            (free_bytes(&folder) / 4).max(MIN_SPILL_BYTES) / (plan.data.sample_bytes() + (2 << 10));
        let each = room.clamp(1, MAX_SPILLED_SAMPLES);
        for start in positions.clone().step_by(each as usize) {
            let own = start..positions.end.min(start + each);
            typo = self.read_through_file(plan, own, &folder, work, interrupt, consume)?;
        }
        Ok(typo)
    }

    fn read_in_order(
        &self,
        plan: &Plan,
        order: Order,
        positions: Range<u64>,
        work: Work,
        interrupt: &Interrupt,
        consume: Consume,
    ) -> Result<Option<String>> {
        let mut options = self.loader_options(1);
        let each =
            (STEP_BYTES / plan.data.sample_bytes().max(1)).clamp(1, options.batch_size as u64);
        options.batch_size = each as usize;
        let (data, ranks) =
            (vec![(Data::Indexed(plan.data.clone()), 1.0)], Ranks { rank: 0, world_size: 1 });
        let config = Arc::new(Config::new(
            data,
            self.rewriter.outputs(false)?,
            options,
            ranks,
            None,
            None,
            None,
        )?);
        let (end, spare) = (positions.end, Mutex::new(Vec::new()));
        let ids: StepIds = Box::new(
            positions.step_by(each as usize).map(move |at| order.ids(at..end.min(at + each))),
        );
        let encode = |samples: Vec<_>, mut decoder: Decoder| {
            let bytes = lock(&spare).pop().unwrap_or_default();
            let mut all = Rewritten::of(&samples, true, bytes);
            match work {
                Work::HashOnly => Ok(all),
                Work::RewriteUntil(skips_fields) if skips_fields.load(Relaxed) => {
                    let kept =
                        self.rewriter.edit_all(samples, &config.outputs, &mut decoder, &mut all)?;
                    all.bytes.push(0);
                    kept.0
                        .into_iter()
                        .for_each(|at| all.outcomes[at] = Outcome::Written(Vec::new(), 0..1));
                    Ok(all)
                }
                Work::Rewrite | Work::RewriteUntil(_) => self.rewriter.rewrite_all(
                    samples,
                    &config.outputs,
                    decoder,
                    Some(plan.outline.format),
                    all,
                ),
            }
        };
        loader::export(&config, Some(ids), interrupt, encode, |batch: Rewritten, _| {
            let mut samples = batch.outcomes.into_iter().zip(batch.hashes);
            samples.try_for_each(|(outcome, hash)| consume(outcome, &batch.bytes, hash))?;
            lock(&spare).push(batch.bytes);
            Ok(())
        })?;
        Ok(self.rewriter.typo(&config.outputs))
    }

    fn read_through_file(
        &self,
        plan: &Plan,
        positions: Range<u64>,
        folder: &Path,
        work: Work,
        interrupt: &Interrupt,
        consume: Consume,
    ) -> Result<Option<String>> {
        let failed = |error| {
            Error::write(&format!("a temporary file in {}", folder.display()).into(), &error)
        };
        let mut ids = plan.order.ids(positions);
        let mut places = Vec::from_iter(0..ids.len());
        places.sort_by_key(|&place| ids[place]);
        ids.sort_unstable();
        let mut file =
            BufWriter::with_capacity(1 << 20, tempfile::tempfile_in(folder).map_err(failed)?);
        // For each place: its offset, the lengths of its key and of its bytes, and its hash.
        let (mut entries, mut losses) = (vec![[0u64; 4]; ids.len()], HashMap::new());
        let (mut places, mut end, all) = (places.into_iter(), 0, 0..ids.len() as u64);
        let sorted =
            Order { chosen: Some(Ids::new(ids.iter().copied()).into()), ..Order::default() };
        let typo =
            self.read_in_order(plan, sorted, all, work, interrupt, &mut |outcome, bytes, hash| {
                let place = places.next().expect("each id has one");
                entries[place] = [end, 0, 0, hash];
                match outcome {
                    Outcome::Filtered => {}
                    Outcome::Lost(loss) => _ = losses.insert(place, loss),
                    Outcome::Written(key, range) => {
                        entries[place] = [end, key.len() as u64, range.len() as u64, hash];
                        end += (key.len() + range.len()) as u64;
                        file.write_all(&key)
                            .and_then(|()| file.write_all(&bytes[range]))
                            .map_err(failed)?;
                    }
                }
                Ok(())
            })?;
        let (mut file, mut bytes) =
            (file.into_inner().map_err(|error| failed(error.into_error()))?, Vec::new());
        for (place, [offset, key_bytes, length, hash]) in entries.into_iter().enumerate() {
            interrupt.check()?;
            let outcome = if length == 0 {
                losses.remove(&place).map_or(Outcome::Filtered, Outcome::Lost)
            } else {
                bytes.resize((key_bytes + length) as usize, 0);
                file.seek(SeekFrom::Start(offset))
                    .and_then(|_| file.read_exact(&mut bytes))
                    .map_err(failed)?;
                Outcome::Written(
                    bytes[..key_bytes as usize].into(),
                    key_bytes as usize..bytes.len(),
                )
            };
            consume(outcome, &bytes, hash)?;
        }
        Ok(typo)
    }

    /// That of local shards, which must have room for the same bytes anyway.
    fn spill_folder(&self) -> PathBuf {
        match self.destination.target(0) {
            Ok(Target::Location(Location::Local(path))) if !path.starts_with("/dev") => path
                .ancestors()
                .find(|folder| folder.is_dir())
                .map_or_else(std::env::temp_dir, Into::into),
            _ => std::env::temp_dir(),
        }
    }
}

#[cfg(unix)]
fn free_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &Path) -> u64 {
    0
}
