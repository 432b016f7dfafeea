//! Says why a server died or went silent, from its exit status and its last output.

use std::{collections::VecDeque, process::ExitStatus};

use crate::{
    policy::{Failure, FailureKind},
    transports::lines::Stray,
    util::{printable::shortened, redaction::Secrets},
};

/// Enough for a stack trace and the error above it.
const TAIL_BYTES: usize = 16 << 10;
/// How much of the tail goes into a reason, which a person has to read.
const QUOTED_LINES: usize = 12;
/// These four count characters.
const QUOTED_STDERR: usize = 2000;
const QUOTED_STDOUT: usize = 500;
const QUOTED_PROMPT: usize = 200;
/// Of a message that was cut short, only the start: the rest is the user's data.
const QUOTED_ENVELOPE: usize = 40;
/// Far more than is quoted, so that a secret which begins in the quote is whole when it is scrubbed.
const UNFINISHED_BYTES: usize = 4 << 10;
const NODE_ABI: &str = "NODE_MODULE_VERSION";

pub(super) fn from_status(status: ExitStatus) -> Failure {
    let how = match status.code() {
        Some(code) => format!("exited with status {code}"),
        None => format!("was killed by {}", status.to_string().replacen(':', "", 1)),
    };
    Failure::new(FailureKind::Exited, format!("the server {how}"))
}

/// The end of a server's stderr, and of what it wrote on stdout that was not a message.
pub(super) struct LastOutput {
    stderr: Tail,
    stdout: Tail,
    unfinished_line: Vec<u8>,
    secrets: Secrets,
}

impl LastOutput {
    pub fn new(secrets: Secrets) -> Self {
        let (stderr, stdout, unfinished_line) = Default::default();
        Self { stderr, stdout, unfinished_line, secrets }
    }

    pub fn push_stderr(&mut self, chunk: &[u8]) {
        self.stderr.push(chunk);
    }

    pub fn push_stdout(&mut self, stray: Stray<'_>) {
        match stray {
            Stray::Line(line) => [line, b"\n"].into_iter().for_each(|it| self.stdout.push(it)),
            Stray::Unfinished(line) => {
                self.unfinished_line = line[..line.len().min(UNFINISHED_BYTES)].to_vec();
            }
        }
    }

    /// Adds what the server has said to `failure`.
    pub fn explain(&self, failure: Failure) -> Failure {
        let stderr = self.stderr.text();
        if let Some((built_for, running)) = node_abi_mismatch(&stderr) {
            let message = format!(
                "a native module of the server was built for another Node ({NODE_ABI} {built_for}, but this Node \
                 needs {running}); rebuild the module with `npm rebuild`, or clear the npx cache (`_npx` in npm's \
                 cache directory)"
            );
            return Failure::new(FailureKind::NodeAbiMismatch, message).with_source(failure);
        }
        let quote = |text: &str, limit| last_lines(&self.secrets.scrub(text), limit);
        let quotes = [
            (
                "its stdout has lines that are not JSON-RPC",
                quote(&self.stdout.text(), QUOTED_STDOUT),
            ),
            ("its stdout stops in the middle of a line", self.quote_unfinished_line()),
            ("its stderr ends", quote(&stderr, QUOTED_STDERR)),
        ];
        quotes
            .iter()
            .filter(|(_, quoted)| !quoted.is_empty())
            .fold(failure, |failure, (what, quoted)| {
                failure.reworded(format!("{failure}; {what}: {quoted}"))
            })
    }

    fn quote_unfinished_line(&self) -> String {
        let line = self.secrets.scrub(&String::from_utf8_lossy(&self.unfinished_line));
        let limit = if line.starts_with('{') { QUOTED_ENVELOPE } else { QUOTED_PROMPT };
        shortened(line.trim(), limit)
    }
}

#[derive(Default)]
struct Tail(VecDeque<u8>);

impl Tail {
    fn push(&mut self, chunk: &[u8]) {
        let chunk = &chunk[chunk.len().saturating_sub(TAIL_BYTES)..];
        self.0.drain(..(self.0.len() + chunk.len()).saturating_sub(TAIL_BYTES));
        self.0.reserve_exact(chunk.len());
        self.0.extend(chunk);
    }

    fn text(&self) -> String {
        let (start, end) = self.0.as_slices();
        let text = String::from_utf8_lossy(&[start, end].concat()).into_owned();
        // A full tail may begin in the middle of a secret, which redaction would not recognise.
        match text.split_once(char::is_whitespace) {
            Some((_, rest)) if self.0.len() == TAIL_BYTES => rest.to_owned(),
            _ => text,
        }
    }
}

/// The two versions in Node's complaint about a native module: the module's, then its own.
fn node_abi_mismatch(stderr: &str) -> Option<(u32, u32)> {
    let mut versions = stderr.rmatch_indices(NODE_ABI).filter_map(|(at, _)| {
        let after = stderr[at + NODE_ABI.len()..].trim_start();
        after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    });
    let (running, built_for) = (versions.next()?, versions.next()?);
    (built_for != running).then_some((built_for, running))
}

fn last_lines(text: &str, characters: usize) -> String {
    let lines = text.rsplit(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    // The frames of a JavaScript or Java trace come after the error, and would crowd it out.
    let mut lines: Vec<_> = lines.filter(|line| !is_stack_frame(line)).take(QUOTED_LINES).collect();
    lines.reverse();
    let joined = lines.join(" | ");
    match joined.char_indices().nth_back(characters) {
        Some((start, _)) => format!("…{}", &joined[start..]),
        None => joined,
    }
}

fn is_stack_frame(line: &str) -> bool {
    let position = line.trim_end_matches(')').rsplit_once(':').map(|(_, position)| position);
    line.starts_with("at ") && position.is_some_and(|position| position.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explained(chunks: &[&str]) -> Failure {
        let secrets = Secrets::default();
        secrets.keep("hunter2-hunter2");
        let mut tail = LastOutput::new(secrets);
        chunks.iter().for_each(|chunk| tail.push_stderr(chunk.as_bytes()));
        assert!(tail.stderr.0.capacity() <= TAIL_BYTES);
        tail.explain(Failure::new(FailureKind::Exited, "died"))
    }

    #[test]
    fn a_silent_server_adds_nothing() {
        assert_eq!(explained(&["\n \r\n"]).to_string(), "died");
    }

    #[test]
    fn a_secret_is_scrubbed_though_it_came_in_two_reads() {
        let failure = explained(&["one\r\nbad key hunter2-", "hunter2\n"]);
        assert_eq!(failure.to_string(), "died; its stderr ends: one | bad key [redacted]");
    }

    #[test]
    fn half_a_secret_at_the_start_of_the_tail_is_not_shown() {
        let failure = explained(&["hunter2-hunter2", &"\n".repeat(TAIL_BYTES - 12), "end"]);
        assert_eq!(failure.to_string(), "died; its stderr ends: end");
    }

    #[test]
    fn of_a_message_that_was_cut_short_only_the_envelope_is_quoted() {
        let mut output = LastOutput::new(Secrets::default());
        let reply = br#"{"jsonrpc":"2.0","id":7,"result":{"content":[{"text":"a private letter"#;
        output.push_stdout(Stray::Unfinished(reply));
        let explained = |output: &LastOutput| {
            output.explain(Failure::new(FailureKind::Exited, "died")).to_string()
        };
        assert!(
            explained(&output).contains(r#""id":7"#) && !explained(&output).contains("private")
        );
        output.push_stdout(Stray::Unfinished(b""));
        assert_eq!(explained(&output), "died");
    }

    #[test]
    fn a_flood_leaves_its_end() {
        let message =
            explained(&[&"é".repeat(50_000), &"chatter ".repeat(9_000), "the cause"]).to_string();
        assert!(message.ends_with("chatter the cause") && message.len() < 2 * QUOTED_STDERR);
    }

    #[test]
    fn a_stack_trace_does_not_crowd_out_its_error() {
        let failure =
            explained(&["Error: no key\n", &"    at run (/a.js:1:2)\n".repeat(30), "at last\n"]);
        assert_eq!(failure.to_string(), "died; its stderr ends: Error: no key | at last");
    }

    #[test]
    fn only_two_different_node_versions_are_a_mismatch() {
        let failure =
            explained(&["using\nNODE_MODULE_VERSION 115. This requires\nNODE_MODULE_VERSION 127."]);
        assert_eq!(failure.kind(), FailureKind::NodeAbiMismatch);
        assert!(failure.to_string().contains("115, but this Node needs 127"));
        for harmless in [
            "NODE_MODULE_VERSION 127",
            "NODE_MODULE_VERSION 1 NODE_MODULE_VERSION 1",
            "NODE_MODULE_VERSION",
        ] {
            assert_eq!(explained(&[harmless]).kind(), FailureKind::Exited);
        }
    }
}
