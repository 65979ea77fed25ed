//! How messages name an option: as Python's keyword, or as the command line's flag.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_COMMAND_LINE: AtomicBool = AtomicBool::new(false);

/// For the whole process.
pub fn set_command_line(is_on: bool) {
    IS_COMMAND_LINE.store(is_on, Relaxed);
}

/// What is said in Python, and on the command line.
pub struct Term<'a>(pub &'a str, pub &'a str);

impl fmt::Display for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if IS_COMMAND_LINE.load(Relaxed) { self.1 } else { self.0 })
    }
}

pub const APPEND: Term = Term("append=True", "--append");
pub const INDEX: Term = Term("index=True", "--index");
pub const MAX_BYTES: Term = Term("max_bytes", "--max-bytes");
pub const MAX_ERRORS: Term = Term("max_errors", "--max-errors");
pub const MAX_SAMPLES: Term = Term("max_samples", "--max-samples");
pub const OVERWRITE: Term = Term("overwrite=True", "--force");
pub const REGROUP: Term = Term("regroup=True", "--regroup");
pub const SHARDS: Term = Term("shards=", "--shards");
pub const SHUFFLE: Term = Term("shuffle=True", "--shuffle");
pub const SKIP: Term = Term("on_error=\"skip\"", "--on-error skip");
