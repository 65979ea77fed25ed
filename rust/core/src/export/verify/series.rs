//! Numbered shards, and what their numbers and notes show to be missing or extra.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::export::notes::Notes;
use crate::export::transform::format_in;
use crate::storage::lost::without_digits;

const BEFORE: &str = "the shards before this one are missing";
const AFTER: &str = "the shards after this one are missing, or its writer was stopped";
const PLAN_BEFORE: &str = "the shards before this one are missing; run its transform again";
const PLAN_AFTER: &str = "the shards after this one are missing; run its transform again";
const NO_NOTE: &str = "it lacks the hidden note that the shard before it has; if all shards are \
    there, run `shardline index`. The note was deleted, or its writer was stopped";
pub const EXTRA: &str = "the shard is extra: the writer of the others ended before it; if it belongs \
    here, run `shardline index`";

type AllNotes<'a> = BTreeMap<&'a String, Notes>;
/// The name of a shard, and the cause.
type Fault<'a> = (&'a String, &'static str);

/// A name, with where its number lies in it and that number.
pub type Numbered<'a> = (&'a String, std::ops::Range<usize>, u64);

/// The names that differ only in one number, in the order of that.
///
/// Of several numbers in a name it is the last, unless the notes join more neighbours by another.
pub fn find<'a>(notes: &AllNotes<'a>) -> Vec<Vec<Numbered<'a>>> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    notes.keys().for_each(|&name| alike.entry(without_digits(name)).or_default().push(name));
    let joins = |names: &Vec<Numbered>| {
        names.windows(2).filter(|pair| are_joined(&notes[pair[0].0], &notes[pair[1].0])).count()
    };
    let best = |names: &Vec<&'a String>| {
        let ways = (0..).map(|skipped| by_number(names, skipped)).take_while(|all| !all.is_empty());
        ways.min_by_key(|all| Reverse(all.iter().map(joins).sum::<usize>()))
    };
    alike.values().filter_map(best).flatten().collect()
}

fn are_joined(first: &Notes, second: &Notes) -> bool {
    let parts = first.origin.and_then(|own| own.part).zip(second.origin.and_then(|own| own.part));
    let checksums = first.checksum.as_ref().zip(second.checksum.as_ref());
    parts.is_some_and(|([_, end, _], [start, ..])| end == start)
        || checksums.is_some_and(|(first, second)| first.has_next && second.has_previous)
}

/// The series if each name's number is the one before its last `skipped`.
fn by_number<'a>(names: &[&'a String], skipped: usize) -> Vec<Vec<Numbered<'a>>> {
    let mut all = BTreeMap::<_, Vec<Numbered>>::new();
    for &name in names {
        let stem = name.rfind("-of-").or(format_in(name).map(|own| own.0)).unwrap_or(name.len());
        let number_before = |limit: usize| {
            let end = name[..limit].rfind(|c: char| c.is_ascii_digit())? + 1;
            Some(name[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len()..end)
        };
        let mut places = std::iter::successors(number_before(stem), |own| number_before(own.start));
        let Some(place) = places.nth(skipped) else { continue };
        let Ok(number) = name[place.clone()].parse() else { continue };
        let around = (&name[..place.start], &name[place.end..]);
        all.entry(around).or_default().push((name, place, number));
    }
    all.values_mut().for_each(|names| names.sort_by_key(|own| own.2));
    all.into_values().collect()
}

/// None if the numbers are too sparse to count shards, as dates are.
pub fn gaps(names: &[Numbered]) -> Vec<String> {
    let ((name, digits, first), last) = (&names[0], names[names.len() - 1].2);
    let total = name[digits.end..]
        .strip_prefix("-of-")
        .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    // Some tools count from 1.
    let all = match total {
        Some(total) if last < total => 0..total,
        Some(total) => 1..last.max(total).saturating_add(1),
        None => *first..last,
    };
    if all.end - all.start > if total.is_some() { 1 << 20 } else { 2 * names.len() as u64 } {
        return Vec::new();
    }
    let is_absent = |number: &u64| names.binary_search_by_key(number, |own| own.2).is_err();
    let named = |number| {
        format!(
            "{}{number:0width$}{}",
            &name[..digits.start],
            &name[digits.end..],
            width = digits.len()
        )
    };
    all.filter(is_absent).map(named).collect()
}

/// What a plan lacks. With `has_gaps`, the shards between others are known.
pub fn by_plans<'a>(names: &[Numbered<'a>], notes: &AllNotes, has_gaps: bool) -> Vec<Fault<'a>> {
    let (mut faults, mut end, mut last) = (Vec::new(), Some(0), None);
    let owes = |(_, [_, end, count]): &(&String, [u64; 3])| end < count;
    for &(name, ..) in names {
        let part = notes[name].origin.and_then(|own| own.part);
        let is_known = end != Some(0) && has_gaps;
        if end.zip(part).is_some_and(|(end, [start, ..])| start > end) && !is_known {
            faults.push((name, PLAN_BEFORE));
        }
        if part.is_some_and(|[start, ..]| start == 0) {
            faults.extend(last.filter(owes).map(|(name, _)| (name, PLAN_AFTER)));
        }
        end = part.map(|[_, end, _]| end);
        last = part.map(|own| (name, own)).or(last);
    }
    faults.extend(last.filter(owes).map(|(name, _)| (name, PLAN_AFTER)));
    faults
}

/// A writer's notes tell whether each shard had neighbours. With `has_gaps`, those are known.
pub fn by_writers<'a>(names: &[Numbered<'a>], notes: &AllNotes, has_gaps: bool) -> Vec<Fault<'a>> {
    let noted = |own: &Numbered| notes[own.0].checksum.as_ref();
    let has_previous = |own: &Numbered| noted(own).is_some_and(|own| own.has_previous);
    let has_next = |own: &Numbered| noted(own).is_some_and(|own| own.has_next);
    let ends_series = |own: &Numbered| {
        let part = notes[own.0].origin.and_then(|own| own.part);
        let ends_plan = part.is_some_and(|[_, end, count]| end == count);
        noted(own).is_some_and(|own| !own.has_next && (own.has_previous || ends_plan))
    };
    let (first, last) = (&names[0], &names[names.len() - 1]);
    let mut faults = Vec::from_iter(has_previous(first).then_some((first.0, BEFORE)));
    for (before, own) in names.iter().zip(&names[1..]) {
        if own.2 - before.2 > 1 {
            let is_short = !has_gaps && (has_next(before) || has_previous(own));
            faults.extend(is_short.then_some((own.0, BEFORE)));
        } else if has_next(before) && noted(own).is_some() && !has_previous(own) {
            faults.push((before.0, AFTER));
        } else if noted(own).is_none() && ends_series(before) {
            faults.push((own.0, EXTRA));
        } else if noted(own).is_none()
            && own == last
            && notes[before.0].is_in_file
            && has_next(before)
        {
            // A hidden file is written only once the writer goes on or closes.
            faults.push((own.0, NO_NOTE));
        }
    }
    faults.extend(has_next(last).then_some((last.0, AFTER)));
    faults
}
