//! A spinner on stderr, which turns into a bar when the end is known.

use std::{
    io::{self, Write},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anstream::{AutoStream, ColorChoice, stream::RawStream};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, WeakProgressBar};

use crate::output::escape;

const FRAME: Duration = Duration::from_millis(100);
/// A server counts in fractions, and the bar in whole steps.
const STEPS: u64 = 1000;

static ON_SCREEN: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// Shows nothing off a terminal or under `NO_COLOR`, and leaves nothing behind when dropped.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn start(message: &str) -> Self {
        let bar = ProgressBar::hidden();
        let spinner = Self(bar.with_style(style("{spinner:.cyan} {elapsed:.dim} {wide_msg}")));
        spinner.set_message(message);
        if may_animate(&io::stderr()) {
            spinner.0.set_draw_target(ProgressDrawTarget::stderr());
            spinner.0.enable_steady_tick(FRAME);
            *ON_SCREEN.lock().unwrap_or_else(PoisonError::into_inner) = Some(spinner.0.downgrade());
        }
        spinner
    }

    pub fn set_message(&self, message: &str) {
        self.0.set_message(escape(message));
    }

    pub fn progress_callback(&self) -> impl Fn(mcp_tether::Progress) + Send + Sync + use<> {
        let bar = self.0.clone();
        move |progress| {
            let total = progress.total().filter(|total| *total > 0.0);
            if let Some(total) = total {
                if bar.length().is_none() {
                    bar.set_length(STEPS);
                    bar.set_style(style(
                        "{bar:30.cyan/dim} {percent:>3}% {elapsed:.dim} {wide_msg}",
                    ));
                }
                bar.set_position(((progress.progress() / total).min(1.0) * STEPS as f64) as u64);
            }
            match progress.message() {
                Some(message) => bar.set_message(escape(&message)),
                None if total.is_none() => bar.set_message(format!("{} done", progress.progress())),
                None => {}
            }
        }
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Keeps the spinner off the screen for as long as it exists.
pub struct Hidden(Option<ProgressBar>);

impl Hidden {
    pub fn new() -> Self {
        Self(on_screen().inspect(|bar| {
            bar.disable_steady_tick();
            bar.set_draw_target(ProgressDrawTarget::hidden());
            _ = console::Term::stderr().clear_line();
        }))
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        if let Some(bar) = self.0.take().filter(|bar| !bar.is_finished()) {
            bar.set_draw_target(ProgressDrawTarget::stderr());
            bar.enable_steady_tick(FRAME);
        }
    }
}

fn on_screen() -> Option<ProgressBar> {
    ON_SCREEN.lock().unwrap_or_else(PoisonError::into_inner).as_ref()?.upgrade()
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("our templates are valid")
}

pub fn may_animate(stream: &impl RawStream) -> bool {
    stream.is_terminal() && AutoStream::choice(stream) != ColorChoice::Never
}

/// Writes to stderr, and hides the spinner meanwhile.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let write = || anstream::stderr().write_all(text).map(|()| text.len());
        match on_screen() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
