//! The collate stage: one step's work, divided into tasks, and put together by whichever thread ends the last.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Config;
use super::batch::{Batch, Column};
use super::bound_field::BoundField;
use super::buffers::{Divided, Piece};
use super::decode::{copy_numbers, fetch, fill, for_writer, sample};
use super::grouping::Rule;
use super::progress::Position;
use super::replace::repair;
use super::samplers::{Item, Step};
use super::sink::Sink;
use crate::array::{DType, Layout};
use crate::error::{DataError, Fault, Place, guard};
use crate::field::Shape;
use crate::image::Scratch;
use crate::runtime::process::lock;
use crate::source::Sample;
use crate::{Interrupt, Result};

/// About this many stored bytes make a task: they stay in the cache from reading to decoding, and
/// the task's fixed costs vanish beside them.
const TASK_BYTES: u64 = 192 << 10;

/// Less work than this is not split further, since waking a thread for it would cost more.
const TASK_TIME: Duration = Duration::from_micros(200);

/// What the consumer gets for one step.
pub struct StepResult {
    pub batch: Option<Batch>,
    pub ends_epoch: bool,
    /// Whether there was nothing to make a batch of.
    pub is_void: bool,
    /// The real samples that were decoded.
    pub good: usize,
    pub losses: Vec<DataError>,
    /// How many of them, at the front, indexing found.
    pub known: usize,
}

struct Job {
    at: Position,
    step: Step,
    /// `None` for a column that is not one array.
    layouts: Vec<Option<Layout>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    buffers: Vec<Option<Divided>>,
    parts: Vec<Option<Result<Part>>>,
    pending: usize,
}

struct Part {
    /// Those that are not one array.
    columns: Vec<Option<Column>>,
    failures: Vec<(usize, DataError)>,
    /// See [`Batch::samples`]. A writer judges their failures itself, in order.
    samples: Vec<(Arc<dyn Sample>, Option<DataError>)>,
}

pub struct Task {
    job: Arc<Job>,
    number: usize,
    range: Range<usize>,
    pieces: Vec<Option<Piece>>,
}

/// At least one task.
pub fn divide(config: &Config, at: Position, step: Step) -> Result<Vec<Task>> {
    let count = step.refs.len();
    // A short last batch takes a whole buffer, so that the next epoch can use it.
    let is_budget = config.grouping.as_ref().is_some_and(|own| matches!(own.rule, Rule::Budget(_)));
    let capacity =
        if at.step > 0 && !is_budget { config.options.batch_size.max(count) } else { count };
    let mut layouts = Vec::new();
    let mut buffers = Vec::new();
    for (number, (shape, pool)) in config.outputs.shapes().zip(&config.pools).enumerate() {
        let layout = match shape {
            _ if count == 0 => None,
            Shape::Fixed(layout) => Some(layout),
            Shape::Inferred => {
                let own =
                    step.size.and_then(|size| config.outputs.field(number).layout_in_bucket(size));
                Some(own.map_or_else(|| infer_layout(config, &step, number), Ok)?)
            }
            Shape::Ragged(_) | Shape::List | Shape::RaggedList => None,
        };
        let bytes = layout.as_ref().map(|layout| layout.bytes().saturating_mul(capacity));
        buffers.push(bytes.map(|bytes| pool.take(bytes)).transpose()?.map(Divided::new));
        layouts.push(layout);
    }
    let sample_bytes = step.refs.first().map_or(1, |sample_ref| match &sample_ref.item {
        Item::Fetched { source, sample } if config.sample_bytes[*source] == 0 => {
            sample.stored_bytes()
        }
        item => config.sample_bytes[item.source()],
    });
    let worth_waking = TASK_TIME.as_nanos() as u64 / config.work.sample_time.nanoseconds();
    let even = count.div_ceil(config.threads).max(worth_waking as usize);
    let size = ((TASK_BYTES / sample_bytes.max(1)) as usize).min(even).max(1);
    let tasks = count.div_ceil(size).max(1);
    let job = Arc::new(Job { at, step, layouts, progress: Mutex::default() });
    let task = |number: usize| {
        let range = number * count / tasks..(number + 1) * count / tasks;
        let pieces = buffers.iter_mut().zip(&job.layouts);
        let pieces = pieces.map(|(buffer, layout)| {
            Some(buffer.as_mut()?.piece(layout.as_ref()?.bytes() * range.len()))
        });
        Task { job: job.clone(), number, pieces: pieces.collect(), range }
    };
    let all = (0..tasks).map(task).collect();
    *lock(&job.progress) =
        Progress { buffers, parts: (0..tasks).map(|_| None).collect(), pending: tasks };
    Ok(all)
}

/// The first layout that two of the step's samples share, so that one odd sample is the bad one.
fn infer_layout(config: &Config, step: &Step, output: usize) -> Result<Layout> {
    let mut seen = Vec::new();
    for refs in step.refs.chunks(2) {
        for (sample_ref, fetched) in refs.iter().zip(&fetch(config, refs)?) {
            match sample(sample_ref, fetched)
                .ok()
                .and_then(|sample| config.outputs.layout_in(output, sample))
            {
                Some(layout) if seen.contains(&layout) => return Ok(layout),
                layout => seen.extend(layout),
            }
        }
    }
    // With no layout, every sample will fail for a reason of its own.
    Ok(seen.into_iter().next().unwrap_or(Layout { dtype: DType::Uint8, shape: vec![0] }))
}

impl Task {
    /// Gives the step's position and outcome if this was its last task.
    pub fn run(
        self,
        config: &Config,
        scratch: &mut Scratch,
        interrupt: &Interrupt,
    ) -> Option<(Position, Result<StepResult>)> {
        let Task { job, number, range, mut pieces } = self;
        let started = Instant::now();
        let part = guard(|| {
            let own = config.outputs.shapes().zip(&job.layouts).map(|(shape, layout)| {
                layout.is_none().then(|| Column::growing(shape, range.len()))
            });
            let mut columns: Vec<_> = own.collect();
            let sinks = job.layouts.iter().zip(&mut pieces).zip(&mut columns);
            let sinks = sinks.map(|((layout, piece), column)| match (layout, piece) {
                (Some(layout), Some(piece)) => Sink::array(layout, piece),
                _ => column.as_mut().expect("it was made").sink(),
            });
            let (refs, mut sinks) = (&job.step.refs[range.clone()], sinks.collect::<Vec<_>>());
            if copy_numbers(config, refs, &mut sinks)? {
                return Ok(Part { columns, failures: Vec::new(), samples: Vec::new() });
            }
            let fetched = fetch(config, refs)?;
            let mut failures = fill(config, refs, &fetched, scratch, &mut sinks, 0, interrupt)?;
            let samples = match config.options.exports {
                true => for_writer(refs, fetched, std::mem::take(&mut failures)),
                false => Vec::new(),
            };
            failures.iter_mut().for_each(|(at, _)| *at += range.start);
            Ok(Part { columns, failures, samples })
        });
        config.work.sample_time.record(started.elapsed(), range.len());
        drop(pieces);
        let mut progress = lock(&job.progress);
        progress.parts[number] = Some(part);
        progress.pending -= 1;
        (progress.pending == 0).then(|| {
            (
                job.at,
                guard(|| job.assemble(std::mem::take(&mut progress), config, scratch, interrupt)),
            )
        })
    }
}

fn join_uneven(config: &Config, batch: &mut Batch) -> Result<()> {
    for (number, BoundField { output, empty, .. }, joining) in config.outputs.joined() {
        let Column::List(items) = &batch.columns[number] else { continue };
        if let Some((_, cause)) = joining.misfits(items).first() {
            let cause = format!("output {:?}, of a bad sample's replacement: {cause}", output.name);
            return Err(Place::default().blame(cause).into());
        }
        batch.columns[number] =
            joining.join(items, &*output.field, empty, &config.pools[number])?;
    }
    Ok(())
}

impl Job {
    /// The samples whose arrays cannot be joined with the others. They and the `failures` lose theirs.
    fn misfits(
        &self,
        config: &Config,
        batch: &mut Batch,
        failures: &[(usize, DataError)],
    ) -> Result<BTreeMap<usize, DataError>> {
        let mut found = BTreeMap::new();
        for (number, BoundField { output, .. }, joining) in config.outputs.joined() {
            let Column::List(items) = &mut batch.columns[number] else { continue };
            failures.iter().for_each(|&(at, _)| items[at] = None);
            found.keys().for_each(|&at| items[at] = None);
            for (at, cause) in joining.misfits(items) {
                let refs = &self.step.refs[at..=at];
                let place = sample(&refs[0], &fetch(config, refs)?[0])?.place();
                let error = place.blame(format!("output {:?}: {cause}", output.name));
                found.insert(at, error.of_kind(Fault::Misfit));
                items[at] = None;
            }
        }
        Ok(found)
    }

    fn assemble(
        &self,
        progress: Progress,
        config: &Config,
        scratch: &mut Scratch,
        interrupt: &Interrupt,
    ) -> Result<StepResult> {
        let Step { refs, real, ends_epoch, losses, known, .. } = &self.step;
        let mut parts = progress.parts.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        let columns = progress.buffers.into_iter().zip(&self.layouts).zip(config.outputs.shapes());
        let columns = columns.enumerate().map(|(number, (column, shape))| match column {
            (Some(buffer), Some(layout)) => {
                Column::Array { layout: layout.clone(), buffer: buffer.join() }
            }
            _ => {
                let own = parts.iter_mut().filter_map(|part| part.columns[number].take());
                Column::joined(shape, own)
            }
        });
        let mask = (0..refs.len()).map(|at| at < *real).collect();
        let mut batch =
            Batch { size: refs.len(), columns: columns.collect(), mask, ..Batch::default() };
        batch.samples =
            parts.iter_mut().flat_map(|part| std::mem::take(&mut part.samples)).collect();
        let mut failures: Vec<_> = parts.into_iter().flat_map(|part| part.failures).collect();
        failures.extend(self.misfits(config, &mut batch, &failures)?);
        failures.sort_by_key(|(at, _)| *at);
        if config.options.masks_failures {
            failures.iter().for_each(|&(at, _)| batch.mask[at] = false);
            failures.retain(|_| config.options.on_error != super::OnError::Raise);
        } else if let Some((_, error)) = failures.first() {
            if config.options.on_error == super::OnError::Raise {
                return Err(error
                    .clone()
                    .skippable_beside(self.at.step > 0 || failures.len() < refs.len()));
            }
            repair(config, self.at, &self.step, &failures, &mut batch, scratch, interrupt)?;
        }
        join_uneven(config, &mut batch)?;
        // Padding repeats samples, and a repeat is no new loss.
        failures.retain(|(at, _)| at < real);
        Ok(StepResult {
            batch: (batch.size > 0).then_some(batch),
            ends_epoch: *ends_epoch,
            is_void: refs.is_empty() && !self.step.is_others,
            good: real - failures.len(),
            known: known.len(),
            losses: known
                .iter()
                .chain(losses)
                .cloned()
                .chain(failures.into_iter().map(|(_, error)| error))
                .collect(),
        })
    }
}
