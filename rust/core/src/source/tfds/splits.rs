//! The samples that a string such as `train[:90%]+test` selects, by the rules of TFDS.

use std::ops::Range;

use super::info::Split;
use crate::error::Quoted;
use crate::source::samples::list;
use crate::suggest::hint;

/// A split's place among all, and some of its samples.
pub type Slice = (usize, Range<u64>);

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Samples,
    Percent,
    Shards,
}

const SYNTAX: &str = "write it as in \"train\", \"train+test\", \"train[:90%]\", \
                      \"train[100:-5]\" or \"train[:4shard]\"";

pub fn select(given: Option<&str>, splits: &[Split]) -> Result<Vec<Slice>, String> {
    let names = Vec::from_iter(splits.iter().map(|split| &split.name[..]));
    let given = match given {
        None if splits.len() > 1 => {
            return Err(format!("pass split= with one of {}, or \"all\"", list(&names)));
        }
        given => given.unwrap_or("all"),
    };
    let wrong = |cause: &str| format!("split={}: {cause}", Quoted(given.as_bytes()));
    let mut slices = Vec::new();
    for term in given.split('+').map(str::trim) {
        let (name, selector) = match term.split_once('[') {
            Some((name, rest)) => {
                (name, Some(rest.strip_suffix(']').ok_or_else(|| wrong(SYNTAX))?))
            }
            None => (term, None),
        };
        match (name, names.iter().position(|&own| own == name), selector) {
            ("all", _, None) => {
                slices.extend(splits.iter().map(|split| 0..split.count()).enumerate())
            }
            ("all", _, Some(_)) => {
                return Err(wrong(
                    "\"all\" takes no slice; slice each split, and join them with +",
                ));
            }
            (_, Some(at), None) => slices.push((at, 0..splits[at].count())),
            (_, Some(at), Some(selector)) => {
                slices.push((at, slice(selector, &splits[at]).map_err(|cause| wrong(&cause))?));
            }
            (_, None, _) => {
                let advice = hint(name, names.iter().copied()).unwrap_or_default();
                let (name, names) = (Quoted(name.as_bytes()), list(&names));
                return Err(wrong(&format!("there is no split {name}, only {names}{advice}")));
            }
        }
    }
    slices.retain(|(_, samples)| !samples.is_empty());
    if slices.is_empty() { Err(wrong("it selects no samples")) } else { Ok(slices) }
}

/// `selector` is what stands between the brackets.
fn slice(selector: &str, split: &Split) -> Result<Range<u64>, String> {
    let bounds = selector.split(':').map(bound).collect::<Option<Vec<_>>>().ok_or(SYNTAX)?;
    let (from, to, unit) = match bounds[..] {
        [(Some(shard), Some(Unit::Shards))] => (Some(shard), Some(shard + 1.0), Unit::Shards),
        [(Some(_), _)] => return Err("only a shard can be named alone; give a range".into()),
        // One unit holds for both ends, so `[10:20%]` begins at 10%.
        [(from, first), (to, second)] if from.or(to).is_some() => {
            (from, to, first.or(second).unwrap_or(Unit::Samples))
        }
        _ => return Err(SYNTAX.into()),
    };
    if unit != Unit::Percent && selector.contains('.') {
        return Err("only a percentage can have a fraction".into());
    }
    let (count, shards) = (split.count(), split.bounds.len() as f64 - 1.0);
    let position = |number: f64| {
        let samples = match unit {
            Unit::Samples => number,
            Unit::Percent if number.abs() > 100.0 => {
                return Err("a percentage must be from -100 to 100".into());
            }
            Unit::Percent => (number * count as f64 / 100.0).round_ties_even(),
            Unit::Shards => {
                let shard = if number < 0.0 { number + shards } else { number };
                return Ok(split.bounds[shard.clamp(0.0, shards) as usize]);
            }
        };
        match samples.abs() as u64 {
            distance if distance > count => Err(format!("the split has only {count} samples")),
            distance => Ok(if samples < 0.0 { count - distance } else { distance }),
        }
    };
    // An end of 0 shards counts from the back too, which makes `[-1shard]` the last one.
    let to = to.map(|to| if unit == Unit::Shards && to <= 0.0 { to + shards } else { to });
    match (from.map_or(Ok(0), position)?, to.map_or(Ok(count), position)?) {
        (from, to) if from > to => {
            Err(format!("it starts at sample {from}, after its end at {to}"))
        }
        (from, to) => Ok(from..to),
    }
}

/// One end of a slice, which may be left out. `None` if it is malformed.
fn bound(text: &str) -> Option<(Option<f64>, Option<Unit>)> {
    let (number, unit) = match (text.strip_suffix('%'), text.strip_suffix("shard")) {
        _ if text.is_empty() => return Some((None, None)),
        (Some(number), _) => (number, Some(Unit::Percent)),
        (_, Some(number)) => (number, Some(Unit::Shards)),
        _ => (text, None),
    };
    let digits = number.strip_prefix('-').unwrap_or(number);
    let is_digits =
        |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    // As in Python, an underscore may stand between two digits.
    let is_valid = digits.split('.').all(|part| part.is_empty() || part.split('_').all(is_digits));
    let number = number.replace('_', "").parse().ok().filter(|_| is_valid)?;
    Some((Some(number), unit))
}
