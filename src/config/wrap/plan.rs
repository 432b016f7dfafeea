//! Decides how the words of an entry's command line change, or why they do not.

use std::path::Path;

use super::servers::Listed;
use super::{Direction, Editor, Outcome, UNSAFE_FORM};
use crate::config::document::Node;
use crate::config::{Dialect, entry};
use crate::util::host_env::expand_home;

/// Keys with which a host starts the command where our path may not exist, with their usual value.
const ELSEWHERE: &[(&str, &str)] = &[
    ("environment_id", "local"),
    ("experimental_environment", "local"),
    ("remote", "false"),
    ("sandboxEnabled", "false"),
];

/// An index counts the words as they were before any step, with the program as 0.
pub(super) enum Step {
    /// Puts a program and these arguments in front.
    Prepend(String, Vec<String>),
    /// Removes this many words from the front.
    Strip(usize),
    Replace(usize, String),
    InsertBefore(usize, Vec<String>),
}

pub(super) struct Plan<'a> {
    pub(super) outcome: Outcome,
    pub(super) steps: Vec<Step>,
    pub(super) before: Vec<&'a str>,
    /// How many words at the end are the server's own arguments.
    pub(super) arguments: usize,
}

impl<'a> Plan<'a> {
    /// `words` is `None` if the entry has no command line that can be edited. The error is what
    /// becomes of an entry that does not change.
    pub(super) fn new(
        editor: &Editor,
        server: &Listed<'_>,
        words: Option<Vec<&'a str>>,
    ) -> Result<Self, Outcome> {
        let is_wrapping = editor.direction == Direction::Wrap;
        let before = match words {
            _ if is_wrapping && !server.is_enabled => return left("it is disabled"),
            _ if is_wrapping && entry::is_remote(server.node) => {
                return left("it is remote, and the host holds its login");
            }
            Some(words) => words,
            None if is_wrapping && !entry::is_server(server.node) => {
                return left("it has no `command`");
            }
            None if is_wrapping || server.node.mentions("mcp-tether") => return left(UNSAFE_FORM),
            None => return Err(Outcome::Unchanged),
        };
        let dashes = end_of_wrapper(&before, &editor.program)?;
        let (outcome, steps) = match (editor.direction, dashes) {
            (Direction::Wrap, None) => (Outcome::Wrapped, wrap(editor, server, before[0])?),
            (Direction::Wrap, Some(dashes)) => {
                (Outcome::Updated, update(editor, &before[..dashes]))
            }
            (Direction::Unwrap, Some(dashes)) => (Outcome::Unwrapped, unwrap(&before[..dashes])?),
            (Direction::Unwrap, None) => return Err(Outcome::Unchanged),
        };
        if steps.is_empty() {
            return Err(Outcome::Unchanged);
        }
        // A settings file that cannot be read stops wrapping, but never unwrapping.
        if let Some(objection) = server.rules.objection(&server.name, &before, is_wrapping) {
            return Err(Outcome::Left(objection));
        }
        let arguments = before.len() - dashes.map_or(1, |dashes| dashes + 2);
        Ok(Self { outcome, steps, before, arguments })
    }

    /// The words that the entry must have afterwards.
    pub(super) fn after(&self) -> Vec<&str> {
        let mut words = self.before.clone();
        for step in &self.steps {
            match step {
                Step::Prepend(program, more) => {
                    words.splice(..0, [program].into_iter().chain(more).map(String::as_str));
                }
                Step::Strip(count) => _ = words.drain(..count),
                Step::Replace(index, word) => words[*index] = word,
                Step::InsertBefore(index, more) => {
                    words.splice(*index..*index, more.iter().map(String::as_str));
                }
            }
        }
        words
    }
}

fn left<T>(reason: &str) -> Result<T, Outcome> {
    Err(Outcome::Left(reason.to_owned()))
}

/// The index of the `--` in `mcp-tether serve … -- COMMAND`. `None` if the words do not run `serve`.
fn end_of_wrapper(words: &[&str], program: &str) -> Result<Option<usize>, Outcome> {
    let is_ours = |word: &str| {
        let name = word.trim_matches(['"', '\'']).rsplit(['/', '\\']).next().unwrap_or_default();
        let stem = name.split(['.', '@']).next().unwrap_or_default();
        word == program || stem.eq_ignore_ascii_case("mcp-tether")
    };
    let runs_serve = |words: &[&str]| {
        let subcommand = || words.iter().skip(1).find(|word| !word.starts_with('-'));
        is_ours(words[0]) && subcommand() == Some(&"serve")
    };
    if runs_serve(words) {
        let dashes = words[..words.len() - 1].iter().position(|word| *word == "--");
        let reason = "it runs `mcp-tether serve` for a config or a URL, and not for a command";
        return dashes.map_or_else(|| left(reason), |dashes| Ok(Some(dashes)));
    }
    // As behind `cmd /c`, or in a script for `sh -c`.
    let parts: Vec<_> = words.iter().flat_map(|word| word.split_whitespace()).collect();
    if (0..parts.len()).any(|start| runs_serve(&parts[start..])) {
        return left("it runs `mcp-tether serve` through another program or a shell");
    }
    Ok(None)
}

fn wrap(editor: &Editor, server: &Listed<'_>, command: &str) -> Result<Vec<Step>, Outcome> {
    for (key, usual) in ELSEWHERE {
        if server.node.get(key).and_then(Node::scalar).is_some_and(|value| value != *usual) {
            return left(&format!("with `{key}`, it runs in a sandbox or on another machine"));
        }
    }
    if needs_a_shell(server, command) {
        return left("its `command` is not just a program; move the arguments to `args`");
    }
    // The host would take `$` or `{` for a reference, and cannot pass a NUL.
    let name = server.name.replace(|it: char| "${".contains(it) || it.is_control(), "_");
    let mut words = vec!["serve".to_owned()];
    if name.starts_with('-') {
        words.push(format!("--name={name}"));
    } else if !name.is_empty() {
        words.extend(["--name".into(), name]);
    }
    words.extend(missing_flags(editor, &[]));
    words.push("--".into());
    Ok(vec![Step::Prepend(editor.program.clone(), words)])
}

/// Some hosts split a `command` at its spaces, and Zed gives it to a shell. `serve` does neither.
fn needs_a_shell(server: &Listed<'_>, written: &str) -> bool {
    let (command, directory) = match &server.expanded {
        Some((command, directory)) if written == written.trim() => (&**command, &**directory),
        _ => (written, Path::new("")),
    };
    // Windows finds `C:\Program Files\nodejs\node` without its ending.
    let endings = if cfg!(windows) { &["exe", "cmd", "bat"][..] } else { &[] };
    let exists = |program: &str| {
        let path = directory.join(expand_home(program));
        path.is_file() || endings.iter().any(|it| path.with_extension(it).is_file())
    };
    // An absolute path that leads to no program up to its first space is one path with a space.
    let has_arguments = (command.split_once(char::is_whitespace))
        .is_some_and(|(first, _)| !Path::new(first).is_absolute() || exists(first));
    let has_flags = command.contains(" -");
    let has_shell_syntax = command.starts_with(['"', '\''])
        || server.dialect == Some(Dialect::Zed) && command.contains('$');
    (has_arguments || has_flags || has_shell_syntax) && !exists(command)
}

/// Keeps all that the user chose, and another installation that still exists.
fn update(editor: &Editor, words: &[&str]) -> Vec<Step> {
    let mut steps = Vec::new();
    let old = Path::new(words[0]);
    let is_gone = old.is_absolute() && !words[0].contains(['$', '{', '%']) && !old.exists();
    if is_gone && words[0] != editor.program {
        steps.push(Step::Replace(0, editor.program.clone()));
    }
    if let (Some(idle), Some(flag)) = (&editor.idle, idle_flag(words)) {
        let (index, word) = match words[flag] {
            "--idle" => (flag + 1, idle.clone()),
            _ => (flag, format!("--idle={idle}")),
        };
        if words.get(index).is_some_and(|old| *old != word) {
            steps.push(Step::Replace(index, word));
        }
    }
    let flags = missing_flags(editor, words);
    if !flags.is_empty() {
        steps.push(Step::InsertBefore(words.len(), flags));
    }
    steps
}

fn missing_flags(editor: &Editor, words: &[&str]) -> Vec<String> {
    let lazy = (editor.lazy && !words.contains(&"--lazy")).then_some("--lazy");
    let idle = editor.idle.as_deref().filter(|_| idle_flag(words).is_none());
    lazy.into_iter().chain(idle.into_iter().flat_map(|it| ["--idle", it])).map(Into::into).collect()
}

fn idle_flag(words: &[&str]) -> Option<usize> {
    words.iter().position(|word| word.split('=').next() == Some("--idle"))
}

fn unwrap(words: &[&str]) -> Result<Vec<Step>, Outcome> {
    let variables = words.iter().enumerate().filter_map(|(index, word)| match *word {
        "--env" | "-e" => words.get(index + 1).copied(),
        _ => word.strip_prefix("--env=").or(word.strip_prefix("-e")),
    });
    if variables.into_iter().any(|variable| variable.contains('=')) {
        return left("the server would lose what `--env` sets; move that to the entry's `env`");
    }
    Ok(vec![Step::Strip(words.len() + 1)])
}
