//! A progress bar on stderr that shows only on a terminal, and only once the work is long.

use std::time::Duration;

use indicatif::{ProgressDrawTarget, ProgressFinish, ProgressStyle};

const QUIET: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    pub fn new(what: &str, total: Option<u64>) -> ProgressBar {
        ProgressBar::showing(what, total, ["{human_pos}", "{human_len}", "{per_sec:1}"])
    }

    pub fn of_bytes(what: &str, total: Option<u64>) -> ProgressBar {
        ProgressBar::showing(what, total, ["{bytes}", "{total_bytes}", "{bytes_per_sec}"])
    }

    fn showing(what: &str, total: Option<u64>, [done, all, rate]: [&str; 3]) -> ProgressBar {
        let style = ProgressStyle::with_template(&match total {
            Some(_) => format!("{{msg}} {{wide_bar}} {done}/{all}, {rate}, {{eta}} left"),
            None => format!("{{msg}} {done}, {rate}"),
        });
        let bar = indicatif::ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style.expect("it is valid")).with_message(what.to_owned());
        ProgressBar(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn advance(&self, count: u64) {
        if self.0.is_hidden() && !self.0.is_finished() && self.0.elapsed() > QUIET {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.inc(count);
    }

    /// Runs `print` with the bar, if there is one, out of the way.
    pub fn above<T>(bar: Option<&ProgressBar>, print: impl FnOnce() -> T) -> T {
        match bar {
            Some(bar) => bar.0.suspend(print),
            None => print(),
        }
    }

    pub fn close(&self) {
        self.0.finish_and_clear();
    }
}
