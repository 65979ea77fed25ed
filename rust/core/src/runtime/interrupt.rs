//! How a long wait learns that it should end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{Error, Result};

/// Called now and then during a long wait; an error ends the wait.
#[derive(Clone)]
pub struct Interrupt(Arc<dyn Fn() -> Result<()> + Send + Sync>);

impl Interrupt {
    /// The longest that a wait goes without a check.
    pub const PERIOD: Duration = Duration::from_millis(40);

    pub fn new(check: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Interrupt(Arc::new(check))
    }

    pub fn never() -> Self {
        Interrupt::new(|| Ok(()))
    }

    /// Cancels once `flag` is set.
    pub fn from_flag(flag: Arc<AtomicBool>) -> Self {
        Interrupt::new(
            move || if flag.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) },
        )
    }

    pub fn check(&self) -> Result<()> {
        (self.0)()
    }
}
