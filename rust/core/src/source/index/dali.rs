//! Writes the text indexes that DALI and the `tfrecord` package read.

use std::io::Write;
use std::sync::Arc;

use super::{ShardIndex, scan};
use crate::error::{Place, Quoted};
use crate::format::tar::{Kind, Role, role};
use crate::source::Format;
use crate::source::tar::members_by_key;
use crate::storage::Seekable;
use crate::{Error, Interrupt, Result};

/// `None` if the shard is compressed. The format cannot tell of corruption, so that is an error.
pub fn encode(file: &Arc<dyn Seekable>, interrupt: &Interrupt) -> Result<Option<Vec<u8>>> {
    let Some(ShardIndex { mut summary, spans, .. }) = scan::scan(file, interrupt)? else {
        return Ok(None);
    };
    if !summary.corruption.is_empty() {
        return Err(Error::from(summary.corruption.remove(0)));
    }
    let mut text = Vec::new();
    if summary.format == Format::TfRecord {
        for span in (0..spans.count()).map(|n| spans.get(n)) {
            _ = writeln!(text, "{} {}", span.start, span.end - span.start);
        }
        return Ok(Some(text));
    }
    let samples = members_by_key(file, interrupt)?;
    if samples.len() != spans.count() {
        return Err(Place::at(file.url(), 0)
            .blame("joined archives repeat a key, which DALI cannot read")
            .into());
    }
    _ = writeln!(text, "v1.2 {}", samples.len());
    for members in samples {
        for member in members {
            let is_plain =
                member.kind == Kind::File && !member.name.iter().any(u8::is_ascii_whitespace);
            let (Role::Field { key, .. }, true) = (role(&member.name), is_plain) else {
                let cause = format!(
                    "DALI's index cannot list {}, a link or a name with white space",
                    Quoted(&member.name)
                );
                return Err(Place::at(file.url(), member.start).blame(cause).into());
            };
            let numbers = format!(" {} {} ", member.data, member.size);
            text.extend(
                [&member.name[key.len() + 1..], numbers.as_bytes(), &member.name, b" "].concat(),
            );
        }
        text.pop();
        text.push(b'\n');
    }
    Ok(Some(text))
}
