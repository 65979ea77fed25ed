//! A stored sample's values, and how they carry over between tar and Example.

use std::borrow::Cow;
use std::fmt::Debug;

use crate::array::Number;
use crate::error::DataError;
use crate::format::example::{self, Feature};
use crate::format::tar::{Numbers, lower};
use crate::format::write::example::{self as examples, List};
use crate::format::write::{suffix, tar};
use crate::image::{UPRIGHT_MARK, is_turned};
use crate::source::{ListKind, Sample, Stored};

pub type Values<'a> = Vec<examples::Feature<'a>>;

pub const KEY: &[u8] = b"__key__";

/// What a sample was in its source, which decides about its key and the case of its names.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Members,
    Record,
    Row,
}

impl Kind {
    pub fn of(stored: &Stored) -> Kind {
        match stored {
            Stored::Members(_) => Kind::Members,
            Stored::Record(_) => Kind::Record,
            Stored::Row(_) | Stored::Values(_) => Kind::Row,
        }
    }
}

/// For an image in Hugging Face's struct, which a copy must give upright too.
pub fn marked_upright(image: &mut Cow<[u8]>) {
    if !image.ends_with(UPRIGHT_MARK) && is_turned(image) {
        image.to_mut().extend(UPRIGHT_MARK);
    }
}

/// A CSV row's numbers lose their decimal commas and groups, which only its options explain.
pub fn stored(sample: &dyn Sample) -> Result<Stored, DataError> {
    const MAX_NUMBER_BYTES: usize = 64;
    let mut stored = sample.stored()?;
    if let (Stored::Members(row), Some(numerals)) = (&mut stored, sample.numerals())
        && (numerals.decimal.is_some() || numerals.thousands.is_some())
    {
        let cells = row.members.iter_mut().filter_map(|member| member.data.as_mut());
        for cell in cells.filter(|cell| cell.len() < MAX_NUMBER_BYTES) {
            let plain = numerals.plain(cell, false).ok().map(Cow::into_owned);
            let is_number =
                |own: &Vec<u8>| str::from_utf8(own).ok().and_then(Number::parse).is_some();
            plain.filter(is_number).into_iter().for_each(|plain| *cell = plain.into());
        }
    }
    Ok(stored)
}

/// They stand for missing values, unless the row has nothing else.
pub fn drop_empty_cells(values: &mut Values) {
    let has_text = |(_, list): &examples::Feature| !matches!(list, List::Strings(own) if own.iter().all(|own| own.is_empty()));
    if values.iter().any(has_text) {
        values.retain(has_text);
    }
}

pub fn owned<'a>((name, list): examples::Feature) -> examples::Feature<'a> {
    let list = match list {
        List::Strings(strings) => {
            List::Strings(strings.into_iter().map(|own| own.into_owned().into()).collect())
        }
        List::Unset => List::Unset,
        List::Floats(floats) => List::Floats(floats),
        List::Ints(ints) => List::Ints(ints),
    };
    (name.into_owned().into(), list)
}

pub fn values(stored: &Stored) -> Result<Values<'_>, String> {
    let record = match stored {
        Stored::Members(sample) => {
            let members = sample.members.iter();
            return Ok(members
                .filter_map(|member| {
                    let data = member.data.as_deref()?;
                    let numbers = member.numbers.and_then(|kind| parsed(kind, data));
                    Some((member.field[..].into(), numbers.unwrap_or(List::string(data))))
                })
                .collect());
        }
        Stored::Record(record) => record,
        Stored::Row(_) | Stored::Values(_) => {
            unreachable!("its values depend on the format that it goes to")
        }
    };
    let (mut values, mut has_lists) = (Values::new(), false);
    let parsed = example::features(record, |name, message| {
        list(Feature::parse(message)?).map(|list| values.push((name.into(), list)))
    });
    let lists = example::feature_lists(record, |_, _| {
        has_lists = true;
        Ok(())
    });
    parsed.and(lists).map_err(|fault| fault.to_string())?;
    if has_lists || values.is_empty() && record.len() > 2 {
        return Err("the record is no plain Example, so it can only be copied whole".into());
    }
    // Of features with one name, the last counts.
    values.reverse();
    values.sort_by(|a, b| a.0.cmp(&b.0));
    values.dedup_by(|a, b| a.0 == b.0);
    Ok(values)
}

/// `None` unless [`text`] would give the same bytes.
fn parsed<'a>(kind: Numbers, data: &[u8]) -> Option<List<'a>> {
    let words = str::from_utf8(data).ok()?.split_ascii_whitespace();
    let list = match kind {
        Numbers::Ints => List::Ints(words.map(|word| word.parse().ok()).collect::<Option<_>>()?),
        Numbers::Floats => {
            List::Floats(words.map(|word| word.parse().ok()).collect::<Option<_>>()?)
        }
    };
    match &list {
        List::Ints(ints) => text(ints) == data,
        List::Floats(floats) => text(floats) == data,
        _ => false,
    }
    .then_some(list)
}

pub fn list(feature: Feature<'_>) -> Result<List<'_>, example::ExampleError> {
    let (mut strings, mut floats, mut ints) = Default::default();
    Ok(match feature.kind {
        ListKind::Unset => List::Unset,
        ListKind::Bytes => feature
            .bytes(|bytes| smallvec::SmallVec::push(&mut strings, bytes.into()))
            .map(|()| List::Strings(strings))?,
        ListKind::Float => {
            feature.floats(|float| Vec::push(&mut floats, float)).map(|()| List::Floats(floats))?
        }
        ListKind::Int => feature
            .ints(|int| smallvec::SmallVec::push(&mut ints, int))
            .map(|()| List::Ints(ints))?,
    })
}

/// Makes a tar's `values` an Example's.
pub fn from_tar(values: &mut Values, key: &[u8]) {
    for (_, list) in values.iter_mut().filter(|(name, _)| is_label(name)) {
        let List::Strings(strings) = list else { continue };
        let [string] = &strings[..] else { continue };
        let int =
            std::str::from_utf8(string).ok().and_then(|text| text.trim_ascii().parse::<i64>().ok());
        if let Some(int) = int {
            *list = List::Ints([int].into_iter().collect());
        }
    }
    values.push((KEY.into(), List::string(key.to_vec())));
}

/// Takes a sample's own key out of `values`.
pub fn take_key(values: &mut Values) -> Result<Option<Vec<u8>>, String> {
    let own = values.iter().position(|(name, _)| **name == *KEY).map(|at| values.remove(at).1);
    match own {
        Some(List::Strings(strings)) if strings.len() == 1 => Ok(Some(strings[0].to_vec())),
        Some(List::Ints(ints)) if ints.len() == 1 => Ok(Some(text(&ints))),
        Some(_) => Err("its __key__ is not one string or integer".into()),
        None => Ok(None),
    }
}

/// That of a tar's sample, or the `__key__` of an Example.
pub fn stored_key(sample: &dyn Sample) -> Option<Vec<u8>> {
    match sample.stored() {
        Ok(record @ Stored::Record(_)) => take_key(&mut values(&record).ok()?).ok()?,
        _ => Some(sample.key()),
    }
}

/// For a sample that has only its file, and its offset or row.
pub fn key_of_place(place: &[u8]) -> Vec<u8> {
    place.iter().map(|&byte| if b".:/".contains(&byte) { b'_' } else { byte }).collect()
}

/// With `marks_numbers`, a copy back into an Example can tell which members were numbers.
pub fn write_members(
    out: &mut Vec<u8>,
    key: &[u8],
    values: Values,
    marks_numbers: bool,
) -> Result<(), String> {
    let (mut members, mut numbers) = (Vec::<tar::Member>::with_capacity(values.len()), Vec::new());
    for (mut name, list) in values {
        if name.contains(&b'/') {
            name = name.iter().map(|&byte| if byte == b'/' { b'_' } else { byte }).collect();
        }
        let kind = match &list {
            _ if !marks_numbers => None,
            // Its name says so.
            List::Ints(ints) if ints.len() == 1 && is_label(&name) => None,
            List::Ints(_) => Some(Numbers::Ints),
            List::Floats(_) => Some(Numbers::Floats),
            _ => None,
        };
        numbers.extend(kind.map(|kind| (lower(&name).into_owned(), kind)));
        let data = match list {
            List::Strings(strings) if strings.len() > 1 => {
                let numbered =
                    |number: usize| [number.to_string().as_bytes(), b".", &name].concat().into();
                members
                    .extend(strings.into_iter().enumerate().map(|(n, data)| (numbered(n), data)));
                continue;
            }
            List::Strings(mut strings) => strings.pop().unwrap_or_default(),
            List::Unset => Cow::default(),
            List::Floats(floats) => text(&floats).into(),
            List::Ints(ints) => text(&ints).into(),
        };
        members.push((name, data));
    }
    numbers.sort_by(|a, b| a.0.cmp(&b.0));
    tar::sample_with(out, key, &mut members, &numbers)
}

fn is_label(name: &[u8]) -> bool {
    matches!(suffix(name), b"cls" | b"cls2" | b"class")
}

/// The shortest decimals that read back the same.
pub fn text(numbers: &[impl Debug]) -> Vec<u8> {
    numbers.iter().map(|number| format!("{number:?}")).collect::<Vec<_>>().join(" ").into()
}
