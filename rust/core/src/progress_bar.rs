//! A progress bar on stderr that shows only on a terminal, and only once the work is long.

use std::time::Duration;

use indicatif::{ProgressDrawTarget, ProgressFinish, ProgressStyle};

const QUIET: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    pub fn new(what: &'static str, total: u64) -> ProgressBar {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
        let bar =
            indicatif::ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden());
        ProgressBar(
            bar.with_style(style.expect("it is valid"))
                .with_message(what)
                .with_finish(ProgressFinish::AndClear),
        )
    }

    pub fn advance(&self, count: u64) {
        if self.0.is_hidden() && self.0.elapsed() > QUIET {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.inc(count);
    }
}
