//! A loader's saved state, and how it carries over to another world size or batch size.

use serde::{Deserialize, Serialize};

use super::progress::{Division, MOST, Origin, Position, Progress};
use super::{Setup, Shuffling};
use crate::dataset::Data;
use crate::plan::{Cursor, ORDER_VERSION};
use crate::{Error, Result, options};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct State {
    version: u32,
    order_version: u32,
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
    origin: Origin,
}

pub fn save(setup: &Setup, progress: &Progress) -> String {
    serde_json::to_string(&describe(setup, progress)).expect("it is plain data")
}

fn describe(setup: &Setup, progress: &Progress) -> State {
    State {
        version: VERSION,
        order_version: ORDER_VERSION,
        fingerprint: format!("{:016x}", setup.fingerprint()),
        seed: setup.options.seed as i64,
        shuffle: setup.options.shuffle,
        shuffle_window: setup
            .options
            .shuffle_window
            .filter(|_| setup.options.shuffle == Shuffling::Window),
        division: setup.division(),
        epoch: progress.at.epoch,
        step: progress.at.step,
        epochs_done: progress.epochs_done,
        origin: progress.origin.clone(),
    }
}

pub fn load(setup: &Setup, json: &str) -> Result<Progress> {
    #[derive(Deserialize)]
    struct Versions {
        version: u32,
        order_version: u32,
    }
    let unreadable = |error| Error::invalid(format!("this is not a loader's state: {error}"));
    let Versions { version, order_version } = options::parse(json).map_err(unreadable)?;
    if (version, order_version) != (VERSION, ORDER_VERSION) {
        return Err(Error::invalid(format!(
            "the state has version {version} and order version {order_version}, but this shardline \
             knows {VERSION} and {ORDER_VERSION}; upgrade it"
        )));
    }
    let (saved, own): (State, _) =
        (options::parse(json).map_err(unreadable)?, describe(setup, &Progress::default()));
    let is_streamed = setup.sources.iter().any(|data| matches!(data, Data::Streamed(_)));
    let differences = [
        (
            saved.fingerprint != own.fingerprint,
            "for other data: the fingerprints differ".to_owned(),
        ),
        (saved.seed != own.seed, format!("with seed={}", saved.seed)),
        (saved.shuffle != own.shuffle, "with another shuffle=".into()),
        (saved.shuffle_window != own.shuffle_window, "with another shuffle_window=".into()),
        (
            saved.division.steps_per_epoch.is_some() != own.division.steps_per_epoch.is_some(),
            "with another steps_per_epoch=".into(),
        ),
        (
            is_streamed && saved.division.world_size != own.division.world_size,
            format!("with world_size={}, which streamed data must keep", saved.division.world_size),
        ),
    ];
    if let Some((_, difference)) = differences.iter().find(|(differs, _)| *differs) {
        return Err(Error::invalid(format!("the state was saved {difference}")));
    }
    let State { division, epoch, step, epochs_done, mut origin, .. } = saved;
    let mut at = Position { epoch, step };
    let cursors =
        cursors_at(setup, division, &origin, at).filter(|_| epochs_done <= epoch).ok_or_else(
            || Error::invalid("the state is damaged: its position does not lie in this data"),
        )?;
    if division != own.division {
        if own.division.steps_per_epoch.is_some_and(|steps| step >= steps) {
            at = at.next(true);
        }
        if let (Data::Indexed(data), None) = (&setup.sources[0], division.steps_per_epoch) {
            own.division.steps(cursors[0].remaining(data.count()).unwrap_or(0))?;
        }
        origin = Origin { at, cursors };
    }
    Ok(Progress { at, origin, epochs_done, resuming: true })
}

/// Where each source stands at `at`. `None` if no loader could have come there.
fn cursors_at(
    setup: &Setup,
    division: Division,
    origin: &Origin,
    at: Position,
) -> Option<Vec<Cursor>> {
    let Division { world_size, batch_size, steps_per_epoch, .. } = division;
    let plausible = [world_size, batch_size].iter().all(|size| (1..=1 << 31).contains(size))
        && origin.at <= at
        && at.epoch.max(at.step) < 1 << 40
        && [0, setup.sources.len()].contains(&origin.cursors.len())
        && origin.cursors.iter().zip(&setup.sources).all(|(cursor, data)| {
            let count = data.indexed().map_or(0, |data| data.count());
            cursor.pass.max(cursor.read) < MOST && cursor.remaining(count).is_some()
        })
        && steps_per_epoch.is_none_or(|steps| at.step.max(origin.at.step) < steps);
    if !plausible {
        return None;
    }
    if steps_per_epoch.is_none() {
        let (cursor, step) = origin.within_epoch(at);
        return Some(vec![match &setup.sources[0] {
            Data::Streamed(_) => Cursor {
                read: step.checked_mul(batch_size).filter(|&n| n < MOST)? + cursor.read,
                ..cursor
            },
            Data::Indexed(_) if step == 0 => cursor,
            Data::Indexed(data) => {
                let steps = division
                    .steps(cursor.remaining(data.count())?)
                    .ok()
                    .filter(|steps| step < steps.count)?;
                cursor.cut(at.epoch, world_size, steps.taken(step))
            }
        }]);
    }
    let counts = setup.mixer.counts(division.taken(origin.at, at).ok()?);
    let cursors =
        counts.into_iter().zip(&setup.sources).enumerate().map(|(source, (taken, data))| {
            let cursor = origin.cursor(source);
            match data {
                _ if taken == 0 => cursor,
                Data::Streamed(_) => Cursor { read: cursor.read + taken, ..cursor },
                Data::Indexed(data) => {
                    let (pass, taken) = cursor.locate(data.count(), taken * world_size);
                    cursor.cut(pass, world_size, taken)
                }
            }
        });
    Some(cursors.collect())
}
