//! The levels and values of one leaf: of a page, or of parts of pages end to end.
//!
//! A leaf has a pair of levels for each value, null and empty list. The definition level tells how
//! far down the schema anything is there, and the repetition level which list it continues.

use std::ops::Range;

use arrow_buffer::Buffer;
use parquet::data_type::ByteArray;
use parquet::schema::types::ColumnDescriptor;

use super::Parsed;
use crate::runtime::memory::{OutOfMemory, Zeros};

/// Those that are not null.
pub enum Values {
    /// With the size of one.
    Numbers(Buffer, usize),
    Strings(Vec<ByteArray>),
}

pub struct Levels {
    pub(super) count: usize,
    /// Each place whose repetition level is below `max_rep`, with that. Lists are mostly long.
    pub(super) breaks: Vec<(u32, i16)>,
    pub(super) max_rep: i16,
    /// Empty if each is `max_def`.
    pub(super) def: Vec<i16>,
    max_def: i16,
    pub(super) values: Values,
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Values::Numbers(bytes, size) => bytes.len() / size,
            Values::Strings(strings) => strings.len(),
        }
    }
}

fn greatest(levels: &[i16]) -> u16 {
    levels.iter().fold(0, |most, &level| most.max(level as u16))
}

impl Levels {
    pub(super) fn new(
        count: usize,
        rep: &[i16],
        def: &[i16],
        values: Values,
        column: &ColumnDescriptor,
    ) -> Parsed<Levels> {
        const STRIDE: usize = 32;
        let (max_rep, max_def) = (column.max_rep_level(), column.max_def_level());
        if rep.len().max(def.len()).max(values.len()) != count {
            return Err("it holds another number of values than its header says".into());
        }
        let def = if values.len() == count { &[] } else { def };
        if greatest(def) > max_def as u16 || greatest(rep) > max_rep as u16 {
            return Err("it has a level that the schema does not".into());
        }
        let mut breaks = Vec::new();
        for (part, first) in rep.chunks(STRIDE).zip((0..).step_by(STRIDE)) {
            if part.iter().fold(max_rep, |least, &level| least.min(level)) < max_rep {
                breaks.extend((first..).zip(part.iter().copied()).filter(|own| own.1 < max_rep));
            }
        }
        Ok(Levels { count, breaks, max_rep, def: def.into(), max_def, values })
    }

    /// The places at which a row begins, within lists.
    fn starts(&self) -> impl Iterator<Item = usize> {
        self.breaks.iter().filter(|(_, rep)| *rep == 0).map(|&(place, _)| place as usize)
    }

    /// How many begin in it.
    pub fn rows(&self) -> u64 {
        if self.max_rep == 0 { self.count as u64 } else { self.starts().count() as u64 }
    }

    /// Whether it begins with the rest of a row.
    pub fn continues_row(&self) -> bool {
        self.max_rep > 0 && self.count > 0 && self.breaks.first() != Some(&(0, 0))
    }

    pub(super) fn memory(&self) -> u64 {
        let values = match &self.values {
            Values::Numbers(bytes, _) => bytes.len(),
            Values::Strings(all) => all.iter().map(|one| one.len() + size_of_val(one)).sum(),
        };
        (values + size_of_val(&self.breaks[..]) + size_of_val(&self.def[..])) as u64
    }

    /// The place at which its `row`th row begins, or else its end.
    pub fn place_of(&self, row: u64) -> usize {
        match self.max_rep {
            0 => self.count.min(row as usize),
            _ => self.starts().nth(row as usize).unwrap_or(self.count),
        }
    }

    fn values_before(&self, place: usize) -> usize {
        match self.def.is_empty() {
            true => place,
            false => self.def[..place].iter().filter(|&&level| level == self.max_def).count(),
        }
    }

    /// The repetition and definition level at each place.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (i16, i16)> {
        let mut breaks = self.breaks.iter().peekable();
        (0..self.count).map(move |place| {
            let rep =
                breaks.next_if(|own| own.0 as usize == place).map_or(self.max_rep, |own| own.1);
            (rep, self.def.get(place).copied().unwrap_or(self.max_def))
        })
    }
}

/// Puts parts of pages end to end, so that each page can be freed while it is in the CPU's cache.
pub struct Joiner {
    /// Its numbers are in `numbers` until the end.
    joined: Option<Levels>,
    numbers: Zeros,
    length: usize,
    expected: usize,
}

impl Joiner {
    /// For about so many values.
    pub fn new(expected: u64) -> Joiner {
        Joiner {
            joined: None,
            numbers: Zeros::Heap(Vec::new()),
            length: 0,
            expected: expected as usize,
        }
    }

    pub fn add(&mut self, page: &Levels, places: Range<usize>) -> Result<(), OutOfMemory> {
        let Levels { max_rep, max_def, .. } = *page;
        let joined = self.joined.get_or_insert_with(|| {
            let values = match page.values {
                Values::Numbers(_, size) => Values::Numbers(Buffer::default(), size),
                Values::Strings(_) => Values::Strings(Vec::new()),
            };
            Levels { count: 0, breaks: Vec::new(), max_rep, def: Vec::new(), max_def, values }
        });
        let breaks = page.breaks.iter().filter(|own| places.contains(&(own.0 as usize)));
        let moved = |place: u32| (joined.count + place as usize - places.start) as u32;
        joined.breaks.extend(breaks.map(|&(place, rep)| (moved(place), rep)));
        if !page.def.is_empty() {
            joined.def.resize(joined.count, max_def);
            joined.def.extend_from_slice(&page.def[places.clone()]);
        }
        joined.count += places.len();
        let own = page.values_before(places.start)..page.values_before(places.end);
        match (&page.values, &mut joined.values) {
            (Values::Strings(all), Values::Strings(strings)) => {
                strings.extend_from_slice(&all[own])
            }
            (Values::Numbers(all, size), _) => {
                self.append(&all[own.start * size..own.end * size], *size)?
            }
            _ => unreachable!("a leaf has one type"),
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8], size: usize) -> Result<(), OutOfMemory> {
        /// The footer's count is taken on trust only so far.
        const MAX_FIRST_BYTES: usize = 256 << 20;
        let end = self.length + bytes.len();
        if end > self.numbers.bytes_mut().len() {
            let wanted = (self.expected * size).min(MAX_FIRST_BYTES).max(end + self.length / 2);
            let mut larger = Zeros::new(wanted)?;
            larger.bytes_mut()[..self.length]
                .copy_from_slice(&self.numbers.bytes_mut()[..self.length]);
            self.numbers = larger;
        }
        self.numbers.bytes_mut()[self.length..end].copy_from_slice(bytes);
        self.length = end;
        Ok(())
    }

    pub fn finish(self) -> Parsed<Levels> {
        let mut joined = self.joined.ok_or("it has no pages")?;
        if let Values::Numbers(bytes, _) = &mut joined.values {
            *bytes = self.numbers.into_bytes(self.length).into();
        }
        if !joined.def.is_empty() {
            joined.def.resize(joined.count, joined.max_def);
        }
        match joined.count <= i32::MAX as usize {
            true => Ok(joined),
            false => Err("its rows hold too many values".into()),
        }
    }
}
