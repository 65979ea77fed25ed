//! Puts one sample's numbers into their shape: padded, cut, ragged or one-hot.

use super::{FieldError, Number, Slot, bad};
use crate::array::{DType, Layout};
use crate::runtime::memory::OutOfMemory;
use crate::{Error, Result};

pub const ROW_ADVICE: &str = "; give shape= an axis for them, and pad= if rows differ";

pub struct Arrangement {
    pub dtype: DType,
    /// A sample's, or if it is ragged a row's, before one-hot encoding.
    pub shape: Vec<usize>,
    pub is_ragged: bool,
    pub classes: Option<usize>,
    /// What one number of padding is stored as.
    pub pad: Option<Vec<u8>>,
}

impl Arrangement {
    pub fn new(
        layout: Layout,
        is_ragged: bool,
        classes: Option<usize>,
        pad: Option<Number>,
    ) -> Result<Arrangement> {
        let Layout { dtype, shape } = layout;
        let mut arrangement = Arrangement { dtype, shape, is_ragged, classes, pad: None };
        let Layout { shape, .. } = arrangement.layout();
        Err(Error::invalid(if Layout::new(dtype, shape.clone()).is_none() {
            "shape is too large"
        } else if classes.is_some_and(|classes| !(1..=1 << 24).contains(&classes)) {
            "one_hot is the number of classes, from 1 to 16,777,216"
        } else if is_ragged && shape.contains(&0) {
            "with ragged=True, shape is that of one row, which cannot be empty"
        } else {
            let mut stored = vec![0; arrangement.number_bytes()];
            match pad.map(|pad| arrangement.store(pad, &mut stored)) {
                // Padding that is no class has no one.
                Some(Err(_)) if classes.is_none() => "pad does not fit the dtype",
                given => {
                    arrangement.pad = given.map(|_| stored);
                    return Ok(arrangement);
                }
            }
        }))
    }

    pub fn layout(&self) -> Layout {
        Layout {
            dtype: self.dtype,
            shape: self.shape.iter().copied().chain(self.classes).collect(),
        }
    }

    /// What a step of a SequenceExample, or a list within a JSON list, stands for.
    pub fn row_shape(&self) -> &[usize] {
        if self.is_ragged { &self.shape } else { self.shape.get(1..).unwrap_or_default() }
    }

    fn number_bytes(&self) -> usize {
        self.dtype.size() * self.classes.unwrap_or(1)
    }

    #[inline]
    fn store(&self, number: Number, out: &mut [u8]) -> Result<(), FieldError> {
        let Some(classes) = self.classes else { return number.store(self.dtype, out) };
        let (class, element) = (number.float(), self.dtype.size());
        out.fill(0);
        if class.fract() != 0.0 || !(0.0..classes as f64).contains(&class) {
            return Err(bad(format!("{class} is not a class from 0 to {}", classes - 1)));
        }
        Number::Int(1).store(self.dtype, &mut out[class as usize * element..][..element])
    }
}

pub struct Writer<'a> {
    arrangement: &'a Arrangement,
    slot: Slot<'a>,
    /// The numbers so far. Those beyond the slot are only counted.
    count: usize,
    /// The count at which the present row is cut.
    row_end: usize,
    /// The most numbers that a padded row has had.
    widest: Option<usize>,
    fault: Option<FieldError>,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(arrangement: &'a Arrangement, slot: Slot<'a>) -> Writer<'a> {
        Writer { arrangement, slot, count: 0, row_end: usize::MAX, widest: None, fault: None }
    }

    #[inline]
    pub fn put(&mut self, number: Number) {
        let arrangement = self.arrangement;
        if self.count < self.row_end
            && let Some(Err(fault)) = self.next().map(|out| arrangement.store(number, out))
        {
            self.fault.get_or_insert(fault);
        }
    }

    /// `bytes` are numbers of the real type `dtype`.
    #[inline]
    pub fn put_array(&mut self, dtype: DType, bytes: &[u8]) {
        let own = self.arrangement.dtype;
        match (dtype, own) {
            _ if self.arrangement.classes.is_some() => self.put_each(dtype, bytes),
            _ if dtype == own => self.put_whole(bytes.len() / own.size(), |out| {
                out.copy_from_slice(&bytes[..out.len()])
            }),
            (DType::Int32, DType::Int64) => {
                self.widen(bytes, |x| i64::from(i32::from_le_bytes(x)).to_le_bytes())
            }
            (DType::Uint16, DType::Int64) => {
                self.widen(bytes, |x| i64::from(u16::from_le_bytes(x)).to_le_bytes())
            }
            (DType::Int8, DType::Int64) => {
                self.widen(bytes, |[x]| i64::from(x as i8).to_le_bytes())
            }
            _ => self.put_each(dtype, bytes),
        }
    }

    fn put_each(&mut self, dtype: DType, bytes: &[u8]) {
        bytes.chunks_exact(dtype.size()).for_each(|one| self.put(Number::load(dtype, one)));
    }

    fn widen<const N: usize>(&mut self, bytes: &[u8], convert: impl Fn([u8; N]) -> [u8; 8]) {
        self.put_whole(bytes.len() / N, |out| {
            let pairs = out.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0);
            pairs.for_each(|(out, &number)| *out = convert(number))
        })
    }

    /// `fill` is given the places of the first of `count` numbers, as far as they have any.
    #[inline]
    fn put_whole(&mut self, count: usize, fill: impl FnOnce(&mut [u8])) {
        let (size, start) = (self.arrangement.dtype.size(), self.count);
        let count = count.min(self.row_end.saturating_sub(start));
        self.count += count;
        let Some(rows) = &mut self.slot.rows else {
            let place = |number: usize| (number * size).min(self.slot.bytes.len());
            let places = place(start)..place(start + count);
            return fill(&mut self.slot.bytes[places]);
        };
        let end = rows.len();
        if rows.try_reserve(count * size).is_err() {
            self.fault = Some(OutOfMemory(Some(end + count * size)).into());
            return;
        }
        rows.resize(end + count * size, 0);
        fill(&mut rows[end..])
    }

    /// What `put_all` puts is row `number`.
    pub fn row(
        &mut self,
        number: usize,
        put_all: impl FnOnce(&mut Self) -> Result<(), FieldError>,
    ) -> Result<(), FieldError> {
        let (shape, start) = (self.arrangement.row_shape(), self.count);
        let wanted: usize = shape.iter().product();
        let pads = self.arrangement.pad.is_some() && !shape.is_empty();
        self.row_end = if pads { start + wanted } else { usize::MAX };
        put_all(self)?;
        if pads {
            self.widest = self.widest.max(Some(self.count - start));
            self.pad_to(start + wanted);
        }
        self.row_end = usize::MAX;
        match self.count - start {
            count if count == wanted => Ok(()),
            count => Err(FieldError::Misfit(format!(
                "its row {number} holds {count} numbers, but a row of shape {shape:?} needs \
                 {wanted}{ROW_ADVICE}"
            ))),
        }
    }

    /// Without the padding, and without what is cut.
    pub fn shape_so_far(&self) -> Vec<usize> {
        let Arrangement { shape, is_ragged, classes, .. } = self.arrangement;
        let row = self.arrangement.row_shape();
        let rows = self.count / row.iter().product::<usize>().max(1);
        let first = if *is_ragged { Some(rows) } else { shape.first().map(|&most| most.min(rows)) };
        let widest = self.widest.filter(|_| row.len() == 1).map(|own| vec![own]);
        first.into_iter().chain(widest.unwrap_or(row.into())).chain(*classes).collect()
    }

    #[inline]
    pub fn finish(mut self) -> Result<(), FieldError> {
        let Arrangement { shape, is_ragged, pad, .. } = self.arrangement;
        let (count, wanted) = (self.count, shape.iter().product());
        if !is_ragged && pad.is_none() {
            return match count {
                _ if count == wanted => self.fault.map_or(Ok(()), Err),
                0 => Err(FieldError::Missing("it holds no number".into())),
                _ if shape.is_empty() => Err(FieldError::Misfit(format!(
                    "it holds {count} numbers, not one; for a list pass shape=, and where the \
                     count varies, ragged=True or pad="
                ))),
                _ => Err(FieldError::Misfit(format!(
                    "it holds {count} numbers, but shape {shape:?} needs {wanted}; where the \
                     count varies, pass ragged=True or pad="
                ))),
            };
        }
        let row = self.arrangement.row_shape();
        if !row.is_empty() && !count.is_multiple_of(row.iter().product()) {
            return Err(bad(format!(
                "its {count} numbers do not make whole rows of shape {row:?}"
            )));
        }
        if !is_ragged {
            self.pad_to(wanted);
        }
        self.fault.map_or(Ok(()), Err)
    }

    fn pad_to(&mut self, count: usize) {
        let pad = self.arrangement.pad.as_deref().expect("it pads");
        while self.count < count {
            self.next().into_iter().for_each(|out| out.copy_from_slice(pad));
        }
    }

    /// The place of the next number, if it has one.
    #[inline]
    fn next(&mut self) -> Option<&mut [u8]> {
        let bytes = self.arrangement.number_bytes();
        self.count += 1;
        let Some(rows) = &mut self.slot.rows else {
            return self.slot.bytes.get_mut((self.count - 1) * bytes..self.count * bytes);
        };
        if rows.try_reserve(bytes).is_err() {
            self.fault = Some(OutOfMemory(Some(rows.len() + bytes)).into());
            return None;
        }
        let start = rows.len();
        rows.resize(start + bytes, 0);
        Some(&mut rows[start..])
    }
}
