//! A progress bar for reads that take long enough to wonder about.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::input::Progress;

const QUIET_TIME: Duration = Duration::from_millis(500);

/// Clears its line when dropped.
pub struct ReadingBar(ProgressBar);

impl ReadingBar {
    pub fn new(path: &Path) -> Self {
        let length = path
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file())
            .map(|metadata| metadata.len());
        let template = match length {
            Some(_) => "reading {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left",
            None => "reading {spinner} {decimal_bytes}, {decimal_bytes_per_sec}",
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden()).with_style(style))
    }

    pub fn listener(&self) -> Progress {
        if !std::io::stderr().is_terminal() {
            return Arc::new(|_| {});
        }
        let (bar, shown) = (self.0.clone(), AtomicBool::new(false));
        Arc::new(move |bytes| {
            if bar.elapsed() > QUIET_TIME && !shown.swap(true, Ordering::Relaxed) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.inc(bytes);
        })
    }
}

impl Drop for ReadingBar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
