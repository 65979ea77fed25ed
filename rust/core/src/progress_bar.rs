//! Progress on stderr: a bar on a terminal, and elsewhere plain lines if they are asked for. Either
//! shows only once the work is long.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const QUIET: Duration = Duration::from_secs(1);
const SECONDS_BETWEEN_LINES: u64 = 10;

static WANTS_LINES: AtomicBool = AtomicBool::new(false);

/// For a command: all work in this process prints lines, and one at its end however short it is.
pub fn set_lines(wanted: bool) {
    WANTS_LINES.store(wanted, Relaxed);
}

#[derive(Clone)]
pub struct ProgressBar {
    bar: indicatif::ProgressBar,
    in_bytes: bool,
    lines: Option<Arc<Lines>>,
}

struct Lines {
    bar: indicatif::ProgressBar,
    in_bytes: bool,
    /// The second in which the next is due.
    due: AtomicU64,
}

impl Lines {
    fn print(&self) {
        let shown = |count| match self.in_bytes {
            true => HumanBytes(count).to_string(),
            false => HumanCount(count).to_string(),
        };
        let (done, seconds) = (self.bar.position(), self.bar.elapsed().as_secs());
        let share = |total: u64| {
            format!(" of {} ({}%)", shown(total), (100 * done / total.max(1)).min(100))
        };
        let share = self.bar.length().map(share).unwrap_or_default();
        _ = writeln!(
            std::io::stderr(),
            "{}: {}{share} after {seconds} s",
            self.bar.message(),
            shown(done)
        );
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        if WANTS_LINES.load(Relaxed) && self.bar.length() != Some(0)
            || *self.due.get_mut() > QUIET.as_secs()
        {
            self.print();
        }
    }
}

impl ProgressBar {
    pub fn new(what: &str, total: Option<u64>) -> ProgressBar {
        ProgressBar::showing(what, total, false)
    }

    pub fn of_bytes(what: &str, total: Option<u64>) -> ProgressBar {
        ProgressBar::showing(what, total, true)
    }

    fn showing(what: &str, total: Option<u64>, in_bytes: bool) -> ProgressBar {
        let [done, all, rate] = match in_bytes {
            true => ["{bytes}", "{total_bytes}", "{bytes_per_sec}"],
            false => ["{human_pos}", "{human_len}", "{per_sec:1}"],
        };
        let style = ProgressStyle::with_template(&match total {
            Some(_) => format!("{{msg}} {{wide_bar}} {done}/{all}, {rate}, {{eta}} left"),
            None => format!("{{msg}} {done}, {rate}"),
        });
        let bar = indicatif::ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style.expect("it is valid")).with_message(what.to_owned());
        let own =
            ProgressBar { bar: bar.with_finish(ProgressFinish::AndClear), in_bytes, lines: None };
        if WANTS_LINES.load(Relaxed) { own.or_lines() } else { own }
    }

    /// The same, with lines where there is no terminal.
    pub fn or_lines(mut self) -> ProgressBar {
        if self.lines.is_none() && !std::io::stderr().is_terminal() {
            let (bar, in_bytes, due) = (self.bar.clone(), self.in_bytes, QUIET.as_secs().into());
            self.lines = Some(Arc::new(Lines { bar, in_bytes, due }));
        }
        self
    }

    pub fn advance(&self, count: u64) {
        self.bar.inc(count);
        if let Some(lines) = &self.lines {
            let now = self.bar.elapsed().as_secs();
            let next = |due| (now >= due).then_some(now + SECONDS_BETWEEN_LINES);
            if lines.due.fetch_update(Relaxed, Relaxed, next).is_ok() {
                lines.print();
            }
        } else if self.bar.is_hidden() && !self.bar.is_finished() && self.bar.elapsed() > QUIET {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }

    /// Runs `print` with the bar, if there is one, out of the way.
    pub fn above<T>(bar: Option<&ProgressBar>, print: impl FnOnce() -> T) -> T {
        match bar {
            Some(own) => own.bar.suspend(print),
            None => print(),
        }
    }

    pub fn close(&self) {
        self.bar.finish_and_clear();
    }
}
