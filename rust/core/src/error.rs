//! The errors that leave the crate, and safe printing of text that came from data.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use crate::wording::{OVERWRITE, SKIP};

/// The `errno` of a URL that names nothing.
pub const ENOENT: i32 = 2;
pub const EEXIST: i32 = 17;
/// Those of a request that a server denies (EACCES), or otherwise refuses (EINVAL).
pub const REFUSALS: [i32; 2] = [13, 22];

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Corrupt data. Only this kind can be skipped.
    #[error(transparent)]
    Data(Box<DataError>),
    /// The bytes could not be had: an outage or a failed command.
    #[error("{}: {}", Printable(url.as_bytes()), Printable(cause.as_bytes()))]
    Read { url: Arc<str>, cause: String, errno: Option<i32> },
    #[error("cannot write {}: {}", Printable(url.as_bytes()), Printable(cause.as_bytes()))]
    Write { url: Arc<str>, cause: String, errno: Option<i32> },
    #[error("{}", Printable(.0.as_bytes()))]
    NotFound(String),
    /// An argument has a wrong value.
    #[error("{0}")]
    Invalid(String),
    /// An argument has a wrong type.
    #[error("{0}")]
    Mistyped(String),
    /// Raised by the caller's own code, and handed back untouched.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
    #[error("{0}")]
    OutOfMemory(String),
    #[error("the work was cancelled")]
    Cancelled,
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub fn read(url: &Arc<str>, error: &std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => Error::NotFound(format!("{url}: no such file")),
            _ => Error::Read { url: url.clone(), cause: error.to_string(), errno: errno(error) },
        }
    }

    /// A failure to read for which the system has no code.
    pub fn cannot_read(url: &Arc<str>, cause: impl Into<String>) -> Self {
        Error::Read { url: url.clone(), cause: cause.into(), errno: None }
    }

    pub fn write(url: &Arc<str>, error: &std::io::Error) -> Self {
        if error.kind() == std::io::ErrorKind::AlreadyExists
            && std::path::Path::new(&**url).exists()
        {
            return Error::exists(url.clone());
        }
        Error::Write { url: url.clone(), cause: error.to_string(), errno: errno(error) }
    }

    pub fn exists(url: Arc<str>) -> Self {
        Error::Write {
            url,
            cause: format!("it exists already; {OVERWRITE} replaces it"),
            errno: Some(EEXIST),
        }
    }

    /// `reason` tells why it cannot be kept.
    pub fn exists_and(url: Arc<str>, reason: &str) -> Self {
        let cause = format!(
            "it exists already, and {reason}; {OVERWRITE} writes all anew, and may delete the other shards of its name"
        );
        Error::Write { url, cause, errno: Some(EEXIST) }
    }

    /// For a failure of something that reading and writing share.
    pub fn in_writing(self) -> Self {
        match self {
            Error::Read { url, cause, errno } => Error::Write { url, cause, errno },
            other => other,
        }
    }

    /// For a write that the work can do without. An interruption still counts.
    pub fn unless_write(self) -> Result<()> {
        if matches!(self, Error::Write { .. }) { Ok(()) } else { Err(self) }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Error::Invalid(message.into())
    }
}

/// Windows has codes of its own, which Python would take for other errors.
fn errno(error: &std::io::Error) -> Option<i32> {
    use std::io::ErrorKind::{AlreadyExists, BrokenPipe, NotFound, PermissionDenied, StorageFull};
    if cfg!(unix) {
        return error.raw_os_error();
    }
    [
        (NotFound, ENOENT),
        (PermissionDenied, 13),
        (AlreadyExists, EEXIST),
        (StorageFull, 28),
        (BrokenPipe, 32),
    ]
    .into_iter()
    .find_map(|(kind, code)| (kind == error.kind()).then_some(code))
}

/// An [`Error::Invalid`] unless `ok`.
pub(crate) fn require(ok: bool, message: &str) -> Result<()> {
    if ok { Ok(()) } else { Err(Error::invalid(message)) }
}

impl From<DataError> for Error {
    fn from(error: DataError) -> Self {
        Error::Data(Box::new(error))
    }
}

/// Where in the data something lies. Bytes that the caller passed in have no place.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub url: Option<Arc<str>>,
    /// In a compressed shard this counts decompressed bytes.
    pub offset: Option<u64>,
    pub key: Option<Vec<u8>>,
}

impl Place {
    pub fn at(url: &Arc<str>, offset: u64) -> Self {
        Place { url: Some(url.clone()), offset: Some(offset), key: None }
    }

    pub fn with_key(self, key: &[u8]) -> Self {
        Place { key: Some(key.to_vec()), ..self }
    }

    pub fn blame(self, cause: impl Display) -> DataError {
        DataError { place: self, cause: cause.to_string(), kind: Fault::Corruption }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct DataError {
    pub place: Place,
    /// What is wrong, and what to do about it.
    pub cause: String,
    pub kind: Fault,
}

/// Decides whether skipping is good advice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Corruption,
    /// A field cannot read a value. If it can read none, the field is wrong.
    Value,
    /// The data is sound, and the call does not suit it.
    Misfit,
}

impl DataError {
    pub fn of_kind(self, kind: Fault) -> DataError {
        DataError { kind, ..self }
    }

    /// As an error for a caller that could have had it skipped.
    pub fn skippable(self) -> Error {
        self.skippable_beside(false)
    }

    /// Likewise, where other samples may have been found good.
    pub fn skippable_beside(mut self, has_good: bool) -> Error {
        if self.kind == Fault::Corruption || self.kind == Fault::Value && has_good {
            self.cause += &format!(" ({SKIP} leaves out bad samples)");
        }
        self.into()
    }
}

impl Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { url, offset, key } = &self.place;
        let parts = [
            url.as_ref().map(|url| Printable(url.as_bytes()).to_string()),
            offset.map(|offset| format!("offset {offset}")),
            key.as_ref().map(|key| format!("sample {}", Quoted(key))),
        ];
        let place = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        if !place.is_empty() {
            write!(f, "{place}: ")?;
        }
        Printable(self.cause.as_bytes()).fmt(f)
    }
}

/// Something that the user should be warned of.
pub enum Notice {
    Loss(DataError),
    /// Corruption that has cost nothing yet, or may be none.
    Corruption(DataError),
    Usage(String),
}

/// Shows bytes as text, with control codes and invalid UTF-8 escaped.
pub struct Printable<'a>(pub &'a [u8]);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                let reorders_text = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
                if c.is_control() || reorders_text {
                    write!(f, "{}", c.escape_default())?;
                } else {
                    f.write_char(c)?;
                }
            }
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
        }
        Ok(())
    }
}

/// Like [`Printable`], in quotes and cut to a readable length.
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.0[..self.0.len().min(200)];
        let more = if shown.len() < self.0.len() { "..." } else { "" };
        write!(f, "'{}{more}'", Printable(shown))
    }
}

/// One message for several shards, from a few words on each.
pub fn missing_list(each: &[String]) -> String {
    const SHOWN: usize = 1000;
    let (count, more) = (each.len(), if each.len() > SHOWN { "; ..." } else { "" });
    format!("{count} shards are missing: {}{more}", each[..count.min(SHOWN)].join("; "))
}

/// Runs `work`, and turns a panic in it, or in a library under it, into an error.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Error::Internal(format!("internal error, please report it: {text}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_from_data_are_escaped() {
        let error = Place::at(&"a\n.tar".into(), 512).with_key(b"\x1b[2J\xff").blame("bad\x07");
        assert_eq!(error.to_string(), r"a\n.tar, offset 512, sample '\u{1b}[2J\xff': bad\u{7}");
    }
}
