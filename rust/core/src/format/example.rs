//! tf.train.Example and SequenceExample, read straight from the protobuf wire format.

use std::hint::select_unpredictable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record is not a valid tf.train.Example: {}", match self {
    ExampleError::Cut => "a field is truncated",
    ExampleError::Varint => "a number is longer than 10 bytes",
    ExampleError::Tag => "a field has an invalid tag",
    ExampleError::Floats => "a float list's length is no multiple of 4",
    ExampleError::Parts => "a feature comes in several parts",
})]
pub enum ExampleError {
    Cut,
    Varint,
    Tag,
    Floats,
    /// Protobuf would merge the parts, which a view cannot do. No writer makes them.
    Parts,
}

type Result<T, E = ExampleError> = std::result::Result<T, E>;

/// A whole word, since copying the padding of a smaller one in pieces stalls the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub enum Kind {
    /// Present, with no list set.
    Unset,
    Bytes,
    Float,
    Int,
}

/// One feature. Its values are parsed only when they are asked for.
#[derive(Clone, Copy, Debug)]
pub struct Feature<'a> {
    pub kind: Kind,
    /// The Feature message, from where `kind` was last set.
    message: &'a [u8],
}

/// Visits each feature of an Example, or of a SequenceExample's context, as name and message.
/// Where a name repeats, the last one counts.
#[inline]
pub fn features<'a>(
    record: &'a [u8],
    visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<()>,
) -> Result<()> {
    entries(record, 1, visit)
}

/// Visits each feature list of a SequenceExample, as name and message for [`steps`].
pub fn feature_lists<'a>(
    record: &'a [u8],
    visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<()>,
) -> Result<()> {
    entries(record, 2, visit)
}

/// Whether `record` is an Example or a SequenceExample, and not another message that parses as one.
pub fn is_example(record: &[u8]) -> bool {
    fn has_only(mut message: &[u8], most: u64, check: &dyn Fn(u64, &[u8]) -> bool) -> bool {
        loop {
            match next_field(&mut message) {
                Ok(None) => return true,
                Ok(Some((number, Wire::Nested(inner))))
                    if number <= most && check(number, inner) => {}
                _ => return false,
            }
        }
    }
    let is_part = |number, part: &[u8]| match number {
        1 => str::from_utf8(part).is_ok_and(|name| !name.contains(char::is_control)),
        _ => has_only(part, 3, &|_, _| true),
    };
    has_only(record, 2, &|_, map| has_only(map, 1, &|_, entry| has_only(entry, 2, &is_part)))
}

pub fn steps(feature_list: &[u8]) -> Result<Vec<Feature<'_>>> {
    let mut steps = Vec::new();
    nested(feature_list, 1, |message| Feature::parse(message).map(|step| steps.push(step)))?;
    Ok(steps)
}

#[inline]
fn entries<'a>(
    record: &'a [u8],
    number: u64,
    mut visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<()>,
) -> Result<()> {
    nested(record, number, |map| {
        nested(map, 1, |mut entry| {
            if let Some((name, rest)) = leading(entry, 1)
                && let Some((value, [])) = leading(rest, 2)
            {
                return visit(name, value);
            }
            let (mut name, mut value): (&[u8], &[u8]) = (&[], &[]);
            while let Some(field) = next_field(&mut entry)? {
                match field {
                    (1, Wire::Nested(bytes)) => name = bytes,
                    (2, Wire::Nested(bytes)) if value.is_empty() => value = bytes,
                    (2, Wire::Nested(_)) => return Err(ExampleError::Parts),
                    _ => {}
                }
            }
            visit(name, value)
        })
    })
}

impl<'a> Feature<'a> {
    #[inline(always)]
    pub fn parse(message: &'a [u8]) -> Result<Self> {
        // Nearly always it is one list. Which kind comes next cannot be predicted.
        let number = message.first().map_or(0, |tag| tag >> 3 & 3);
        let kind = [Kind::Unset, Kind::Bytes, Kind::Float, Kind::Int][usize::from(number)];
        let (kind, message) = match leading(message, number) {
            Some((_, [])) if number > 0 => (kind, message),
            _ => Feature::parse_any(message).map(|feature| (feature.kind, feature.message))?,
        };
        Ok(Feature { kind, message })
    }

    #[inline(never)]
    fn parse_any(message: &'a [u8]) -> Result<Self> {
        let (mut feature, mut rest) = (Feature { kind: Kind::Unset, message }, message);
        loop {
            let here = rest;
            let kind = match next_field(&mut rest)? {
                None => return Ok(feature),
                Some((1, Wire::Nested(_))) => Kind::Bytes,
                Some((2, Wire::Nested(_))) => Kind::Float,
                Some((3, Wire::Nested(_))) => Kind::Int,
                Some(_) => continue,
            };
            if kind != feature.kind {
                feature = Feature { kind, message: here };
            }
        }
    }

    /// Bytes from which `parse` gives this feature again.
    pub fn message(&self) -> &'a [u8] {
        self.message
    }

    /// Visits the values of a bytes list; any other kind has none.
    #[inline]
    pub fn bytes(&self, mut visit: impl FnMut(&'a [u8])) -> Result<()> {
        self.values(1, |value| {
            if let Wire::Nested(bytes) = value {
                visit(bytes);
            }
            Ok(())
        })
    }

    #[inline]
    pub fn floats(&self, mut visit: impl FnMut(f32)) -> Result<()> {
        self.values(2, |value| {
            if let Wire::Nested(bytes) | Wire::Fixed32(bytes) = value {
                let (floats, []) = bytes.as_chunks() else { return Err(ExampleError::Floats) };
                floats.iter().for_each(|&float| visit(f32::from_le_bytes(float)));
            }
            Ok(())
        })
    }

    #[inline]
    pub fn ints(&self, mut visit: impl FnMut(i64)) -> Result<()> {
        self.values(3, |value| {
            match value {
                Wire::Varint(int) => visit(int as i64),
                Wire::Nested(mut packed) => {
                    while !packed.is_empty() {
                        visit(varint(&mut packed)? as i64);
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }

    /// Appends its int64 or float32 values as little-endian bytes, if they are one packed run, as
    /// writers make them. Otherwise it gives `false`, and what it has appended means nothing.
    #[inline]
    pub fn append_packed(&self, out: &mut Vec<u8>) -> bool {
        let number = if self.kind == Kind::Int { 3 } else { 2 };
        let Some((list, [])) = leading(self.message, number) else { return false };
        match leading(list, 1) {
            Some((packed, [])) if self.kind == Kind::Int => append_varints(packed, out),
            Some((packed, [])) => {
                out.extend_from_slice(packed);
                packed.len().is_multiple_of(4)
            }
            _ => list.is_empty(),
        }
    }

    #[inline]
    fn values(&self, list: u64, mut visit: impl FnMut(Wire<'a>) -> Result<()>) -> Result<()> {
        nested(self.message, list, |mut list| {
            while let Some((number, value)) = next_field(&mut list)? {
                if number == 1 {
                    visit(value)?;
                }
            }
            Ok(())
        })
    }
}

/// Has no branch on the bytes, since the lengths of numbers and of lists cannot be predicted.
#[inline]
fn append_varints(packed: &[u8], out: &mut Vec<u8>) -> bool {
    const STEP: usize = 32;
    let (mut value, mut weight, mut is_too_long) = (0u64, 1u64, false);
    for part in packed.chunks(STEP) {
        let (start, mut count) = (out.len(), 0);
        out.extend_from_slice(&[0; 8 * STEP]);
        let room = &mut out[start..].as_chunks_mut::<8>().0[..STEP];
        for &byte in part {
            value |= u64::from(byte & 127).wrapping_mul(weight);
            room[count % STEP] = value.to_le_bytes();
            count += usize::from(byte < 128);
            is_too_long |= weight == 0;
            (value, weight) = select_unpredictable(byte < 128, (0, 1), (value, weight << 7));
        }
        out.truncate(start + 8 * count);
    }
    weight == 1 && !is_too_long
}

/// The length-delimited field `number`, if `message` begins with it, and what follows.
#[inline(always)]
fn leading(message: &[u8], number: u8) -> Option<(&[u8], &[u8])> {
    let mut rest = message.strip_prefix(&[number << 3 | 2])?;
    let length = usize::try_from(varint(&mut rest).ok()?).ok()?;
    rest.split_at_checked(length)
}

pub(super) enum Wire<'a> {
    Varint(u64),
    Nested(&'a [u8]),
    Fixed32(&'a [u8]),
    Other,
}

/// Visits each length-delimited field `number` of `message`.
#[inline]
fn nested<'a>(
    mut message: &'a [u8],
    number: u64,
    mut visit: impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    while let Some(field) = next_field(&mut message)? {
        match field {
            (found, Wire::Nested(bytes)) if found == number => visit(bytes)?,
            _ => {}
        }
    }
    Ok(())
}

#[inline(always)]
pub(super) fn next_field<'a>(message: &mut &'a [u8]) -> Result<Option<(u64, Wire<'a>)>> {
    if message.is_empty() {
        return Ok(None);
    }
    let tag = varint(message)?;
    if tag < 8 || tag > u64::from(u32::MAX) {
        return Err(ExampleError::Tag);
    }
    let value = match tag & 7 {
        3 => skip_group(message, tag >> 3).map(|()| Wire::Other),
        kind => plain_value(message, kind),
    };
    Ok(Some((tag >> 3, value?)))
}

#[inline(always)]
fn plain_value<'a>(message: &mut &'a [u8], kind: u64) -> Result<Wire<'a>> {
    let take = |message: &mut &'a [u8], count: u64| {
        message.split_off(..usize::try_from(count).unwrap_or(usize::MAX)).ok_or(ExampleError::Cut)
    };
    match kind {
        2 => varint(message).and_then(|length| take(message, length)).map(Wire::Nested),
        0 => varint(message).map(Wire::Varint),
        5 => take(message, 4).map(Wire::Fixed32),
        1 => take(message, 8).map(|_| Wire::Other),
        _ => Err(ExampleError::Tag),
    }
}

/// Groups are long deprecated, but they are valid as unknown fields.
#[cold]
fn skip_group(message: &mut &[u8], number: u64) -> Result<()> {
    let mut open = vec![number];
    while let Some(&innermost) = open.last() {
        let tag = varint(message)?;
        match tag & 7 {
            _ if tag < 8 || tag > u64::from(u32::MAX) || open.len() > 100 => {
                return Err(ExampleError::Tag);
            }
            3 => open.push(tag >> 3),
            4 if tag >> 3 == innermost => drop(open.pop()),
            kind => _ = plain_value(message, kind)?,
        }
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn varint(bytes: &mut &[u8]) -> Result<u64> {
    if let [byte @ 0..128, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok((*byte).into());
    }
    let mut value = 0;
    for (at, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 127) << (7 * at);
        if byte < 128 {
            *bytes = &bytes[at + 1..];
            return Ok(value);
        }
    }
    Err(if bytes.len() < 10 { ExampleError::Cut } else { ExampleError::Varint })
}
