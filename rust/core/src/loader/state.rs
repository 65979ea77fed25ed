//! A loader's saved state, and how it carries over to another world size or batch size.

use serde::{Deserialize, Serialize};

use super::planning::Planner;
use super::progress::{Division, MAX_COUNT, Origin, Position, Progress, Reached};
use super::{Config, Shuffling};
use crate::sampler::{Cursor, OrderVersion};
use crate::source::Data;
use crate::{Error, Interrupt, Result, options};

/// Version 1 has a fingerprint without content, and its cursors as a list.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct State {
    version: u32,
    order_version: OrderVersion,
    fingerprint: String,
    /// Signed, so that every store of integers can hold it.
    seed: i64,
    shuffle: Shuffling,
    shuffle_window: Option<u64>,
    #[serde(flatten)]
    division: Division,
    epoch: u64,
    step: u64,
    epochs_done: u64,
    origin: SavedOrigin,
}

#[derive(Serialize, Deserialize)]
struct SavedOrigin {
    at: Position,
    cursors: SavedCursors,
}

/// `torch.distributed.checkpoint` makes a key of each entry of a list, and loads only the keys of a
/// new loader's state. So whatever grows with a loader's history is saved as one string of JSON.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected the cursors that a loader has saved")]
enum SavedCursors {
    Json(String),
    List(Vec<Cursor>),
}

pub fn save(config: &Config, progress: &Progress, interrupt: &Interrupt) -> Result<String> {
    let state = describe(config, progress, config.fingerprint(interrupt)?);
    Ok(serde_json::to_string(&state).expect("it is plain data"))
}

/// A new loader's state, for ranks to compare. Each of them takes it at its start, so it covers no
/// more of a stream's content than the first shard.
pub fn identity(config: &Config, interrupt: &Interrupt) -> Result<String> {
    let state = describe(config, &Progress::default(), config.fingerprint_with(0, interrupt)?);
    Ok(serde_json::to_string(&state).expect("it is plain data"))
}

fn describe(config: &Config, progress: &Progress, fingerprint: u64) -> State {
    let cursors = serde_json::to_string(&progress.origin.cursors).expect("it is plain data");
    State {
        version: VERSION,
        order_version: progress.origin.order,
        fingerprint: format!("{fingerprint:016x}"),
        seed: config.options.seed as i64,
        shuffle: config.options.shuffle,
        shuffle_window: config
            .options
            .shuffle_window
            .filter(|_| config.options.shuffle == Shuffling::Window),
        division: config.division(),
        epoch: progress.at.epoch,
        step: progress.at.step,
        epochs_done: progress.epochs_done,
        origin: SavedOrigin { at: progress.origin.at, cursors: SavedCursors::Json(cursors) },
    }
}

pub fn load(config: &Config, json: &str, interrupt: &Interrupt) -> Result<Progress> {
    #[derive(Deserialize)]
    struct Versions {
        version: u32,
        order_version: OrderVersion,
    }
    let unreadable = |error| Error::invalid(format!("this is not a loader's state_dict: {error}"));
    let Versions { version, order_version } = options::parse(json).map_err(unreadable)?;
    if !(1..=VERSION).contains(&version) || !order_version.is_known() {
        return Err(Error::invalid(format!(
            "the state has version {version} and order version {}, but this shardline \
             knows {VERSION} and {}; upgrade it",
            order_version.0,
            OrderVersion::LATEST.0
        )));
    }
    let saved: State = options::parse(json).map_err(unreadable)?;
    let fingerprint =
        if version == 1 { config.layout_fingerprint() } else { config.fingerprint(interrupt)? };
    let own = describe(config, &Progress::default(), fingerprint);
    let is_streamed = config.sources.iter().any(|data| matches!(data, Data::Streamed(_)));
    let differences = [
        (
            saved.fingerprint != own.fingerprint,
            format!(
                "for other data, or for the same files in another order{}: the fingerprints differ",
                config
                    .grouping
                    .as_ref()
                    .map_or("", |_| ", or with other Buckets, batch_by= or weights=")
            ),
        ),
        (saved.seed != own.seed, format!("with seed={}", saved.seed)),
        (saved.shuffle != own.shuffle, "with another shuffle=".into()),
        (saved.shuffle_window != own.shuffle_window, "with another shuffle_window=".into()),
        (
            saved.division.steps_per_epoch.is_some() != own.division.steps_per_epoch.is_some(),
            "with another steps_per_epoch=".into(),
        ),
        (
            config.options.is_listed() && saved.division.world_size != own.division.world_size,
            format!(
                "with world_size={}, which batch_sampler= must keep",
                saved.division.world_size
            ),
        ),
        (
            config.grouping.is_some()
                && Planner::of(config).is_none()
                && saved.step > 0
                && saved.division != own.division,
            "with another batch_size, world_size, last= or steps_per_epoch=, which Buckets over a \
             stream or a Mix must keep within an epoch"
                .into(),
        ),
        (
            is_streamed && saved.division.world_size != own.division.world_size,
            format!("with world_size={}, which streamed data must keep", saved.division.world_size),
        ),
    ];
    if let Some((_, difference)) = differences.iter().find(|(differs, _)| *differs) {
        return Err(Error::invalid(format!("the state was saved {difference}")));
    }
    let State { division, epoch, step, epochs_done, origin, .. } = saved;
    let cursors = match origin.cursors {
        SavedCursors::Json(json) => options::parse(&json).map_err(unreadable)?,
        SavedCursors::List(cursors) => cursors,
    };
    let (mut at, mut origin) =
        (Position { epoch, step }, Origin { at: origin.at, cursors, order: order_version });
    if config.options.is_listed() && epochs_done <= epoch && epoch.max(step) < 1 << 40 {
        let origin = Origin { order: order_version, ..Origin::default() };
        return Ok(Progress { at, origin, epochs_done, reached: Reached::Loaded });
    }
    let unread = |source| if version == 1 { restored(config, source) } else { 0 };
    let counts = config
        .sources
        .iter()
        .enumerate()
        .map(|(source, data)| data.indexed().map_or(0, |data| data.count() - unread(source)));
    let cursors = cursors_at(config, &counts.collect::<Vec<_>>(), division, &origin, at);
    let mut cursors = cursors.filter(|_| epochs_done <= epoch).ok_or_else(|| {
        Error::invalid("the state is corrupt: its position does not lie in this data")
    })?;
    if let Some(planner) = Planner::of(config) {
        cursors = vec![planner.stop(division, &origin, at, interrupt)?];
    }
    // A pass that has begun without some samples ends without them, so that none comes twice.
    let has_grown = (0..cursors.len()).any(|source| unread(source) > 0);
    for (source, cursor) in cursors.iter_mut().enumerate().filter(|_| has_grown) {
        cursor.absent = if cursor.cuts.is_empty() { 0 } else { unread(source) };
    }
    if division != own.division || has_grown {
        if own.division.steps_per_epoch.is_some_and(|steps| step >= steps) {
            at = at.next(true);
        }
        if let (Data::Indexed(data), None, None) =
            (&config.sources[0], division.steps_per_epoch, &config.grouping)
        {
            own.division.steps(cursors[0].remaining(data.count()).unwrap_or(0))?;
        }
        origin = Origin { at, cursors, ..origin };
        if let Some(planner) = Planner::of(config) {
            planner.locate(own.division, &origin, at, &mut None, interrupt)?;
        }
    }
    Ok(Progress { at, origin, epochs_done, reached: Reached::Loaded })
}

fn restored(config: &Config, source: usize) -> u64 {
    config.sources[source].indexed().map_or(0, |data| data.restored().len() as u64)
}

/// Where each source, of so many samples, stands at `at`. `None` if no loader could have come there.
fn cursors_at(
    config: &Config,
    counts: &[u64],
    division: Division,
    origin: &Origin,
    at: Position,
) -> Option<Vec<Cursor>> {
    let Division { world_size, batch_size, steps_per_epoch, .. } = division;
    let is_size = |size: u64| (1..=1 << 31).contains(&size);
    let plausible = is_size(world_size)
        && is_size(batch_size)
        && origin.at <= at
        && at.epoch.max(at.step) < 1 << 40
        && [0, config.sources.len()].contains(&origin.cursors.len())
        && origin.cursors.iter().enumerate().all(|(source, cursor)| {
            cursor.pass.max(cursor.read) < MAX_COUNT
                && [0, restored(config, source)].contains(&cursor.absent)
                && cursor.remaining(counts[source]).is_some()
                && cursor
                    .stops
                    .iter()
                    .all(|own| is_size(own.slicing.lanes) && is_size(own.slicing.batch))
        })
        && steps_per_epoch.is_none_or(|steps| at.step.max(origin.at.step) < steps);
    if !plausible {
        return None;
    } else if Planner::of(config).is_some() {
        return Some(Vec::new());
    }
    if steps_per_epoch.is_none() {
        let (cursor, step) = origin.within_epoch(at);
        return Some(vec![match &config.sources[0] {
            Data::Streamed(_) => Cursor {
                read: step.checked_mul(batch_size).filter(|&n| n < MAX_COUNT)? + cursor.read,
                ..cursor
            },
            Data::Indexed(_) if step == 0 => cursor,
            Data::Indexed(_) => {
                let steps = division
                    .steps(cursor.remaining(counts[0])?)
                    .ok()
                    .filter(|steps| step < steps.count)?;
                cursor.cut(at.epoch, world_size, steps.taken(step))
            }
        }]);
    }
    let taken =
        config.rounds(origin.order).counts(&config.mixer, division.taken(origin.at, at).ok()?);
    let cursors =
        taken.into_iter().zip(&config.sources).enumerate().map(|(source, (taken, data))| {
            let cursor = origin.cursor(source);
            match data {
                _ if taken == 0 => cursor,
                Data::Streamed(_) => Cursor { read: cursor.read + taken, ..cursor },
                Data::Indexed(_) => {
                    let (pass, taken) = cursor.locate(counts[source], taken * world_size);
                    cursor.cut(pass, world_size, taken)
                }
            }
        });
    Some(cursors.collect())
}
