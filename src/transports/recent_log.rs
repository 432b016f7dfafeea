//! The last lines of a server's stderr, and its last transitions, across its restarts.

use std::{collections::VecDeque, sync::Arc, time::SystemTime};

use serde::Serialize;

use crate::util::{
    clock::unix_millis,
    lock::Lock,
    printable::{printable, shortened},
};

/// Several screens: a long stack trace, and what led up to it.
const MAX_STDERR_LINES: usize = 500;
/// They are counted apart, so that a flood of stderr does not push them out.
const MAX_TRANSITIONS: usize = 100;
const MAX_LINE_CHARACTERS: usize = 1000;

/// One line of [`Tether::recent_log`](crate::Tether::recent_log).
///
/// It serialises as `{"at_ms", "source", "text"}`, with the time in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LogLine {
    #[serde(rename = "at_ms", serialize_with = "unix_millis")]
    at: SystemTime,
    source: LogSource,
    text: String,
}

/// Where a [`LogLine`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LogSource {
    /// The server wrote it to stderr.
    Stderr,
    /// The server entered this state.
    State,
}

impl LogLine {
    /// When it came.
    pub fn at(&self) -> SystemTime {
        self.at
    }

    /// Where it comes from.
    pub fn source(&self) -> LogSource {
        self.source
    }

    /// The line, with secrets hidden and control characters escaped.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// Clones are the same log.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecentLog(Arc<Lock<Lines>>);

#[derive(Debug, Default)]
struct Lines {
    /// Each line has its number, by which the two queues are merged.
    by_source: [VecDeque<(u64, LogLine)>; 2],
    count: u64,
}

impl RecentLog {
    /// Adds each line of `text`, which must have no secret left in it.
    pub fn push(&self, source: LogSource, text: &str) {
        let room = if source == LogSource::Stderr { MAX_STDERR_LINES } else { MAX_TRANSITIONS };
        let last_lines: Vec<_> = text.lines().rev().take(room).collect();
        let (Lines { by_source, count }, at) = (&mut *self.0.lock(), SystemTime::now());
        let queue = &mut by_source[source as usize];
        queue.drain(..(queue.len() + last_lines.len()).saturating_sub(room));
        for line in last_lines.into_iter().rev() {
            let text = printable(shortened(line, MAX_LINE_CHARACTERS).replace('\t', "    "));
            *count += 1;
            queue.push_back((*count, LogLine { at, source, text }));
        }
    }

    pub fn lines(&self) -> Vec<LogLine> {
        let mut lines: Vec<_> = self.0.lock().by_source.iter().flatten().cloned().collect();
        lines.sort_by_key(|(number, _)| *number);
        lines.into_iter().map(|(_, line)| line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_stderr_keeps_its_last_lines_and_the_transitions_before_it() {
        let log = RecentLog::default();
        log.push(LogSource::State, "connected");
        for start in [0, 600] {
            let flood: String = (start..start + 600).map(|it| format!("{it}\n")).collect();
            log.push(LogSource::Stderr, &flood);
        }
        log.push(LogSource::Stderr, &format!("\u{1b}{}", "x".repeat(5000)));
        let lines = log.lines();
        assert_eq!((lines.len(), lines[0].text(), lines[1].text()), (501, "connected", "701"));
        assert_eq!(lines[500].text(), format!("\\u{{1b}}{}…", "x".repeat(999)));
    }
}
