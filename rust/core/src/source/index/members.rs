//! Where the members of a large tar sample lie, so that unwanted ones need not be fetched.

use std::ops::Range;

use super::file::take_varint;
use crate::format::write::put_varint;

/// Skipping fewer bytes is not worth a request, so smaller samples have no list of members.
pub const WORTH_SKIPPING: u64 = 32 << 10;

/// `members` gives each one's field and end. Its headers are taken to start at the last one's end.
pub fn encode<'a>(span: &Range<u64>, members: impl Iterator<Item = (&'a [u8], u64)>) -> Vec<u8> {
    let (mut bytes, mut start) = (Vec::new(), span.start);
    for (field, end) in members.take_while(|_| span.end - span.start > WORTH_SKIPPING) {
        put_varint(&mut bytes, field.len() as u64);
        bytes.extend_from_slice(field);
        put_varint(&mut bytes, end - start);
        start = end;
    }
    bytes
}

/// `None` unless the members fill `span` exactly.
pub fn decode<'a>(span: &Range<u64>, mut bytes: &'a [u8]) -> Option<Vec<(&'a [u8], Range<u64>)>> {
    let (mut members, mut start) = (Vec::new(), span.start);
    while !bytes.is_empty() {
        let length = usize::try_from(take_varint(&mut bytes)?).ok()?;
        let field = bytes.split_off(..length)?;
        let end = start.checked_add(take_varint(&mut bytes)?).filter(|&end| end > start)?;
        members.push((field, start..end));
        start = end;
    }
    (start == span.end).then_some(members)
}
