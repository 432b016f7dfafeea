//! What `wrap` and `unwrap` did, or the files that they could change, for a person or as JSON.

use std::{env, fmt::Write, path::Path};

use mcp_tether::config::wrap::{Direction, Edit, EditedEntry, Outcome, user_files};
use mcp_tether::config::{Dialect, Loader};
use serde::Serialize;
use serde_json::json;

use crate::output::{BOLD, DIM, FAILURE, PLAIN, Printer, SUCCESS, WARNING, escape};
use crate::{arguments::Files, exit::Exit, table::TextTable};

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    pub dry_run: bool,
    pub files: Vec<FileReport>,
}

#[derive(Serialize)]
pub struct FileReport {
    host: Option<&'static str>,
    #[serde(skip)]
    title: Option<&'static str>,
    path: String,
    servers: Vec<ServerReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
struct ServerReport {
    server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<String>,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

impl FileReport {
    pub fn new(dialect: Option<Dialect>, path: &Path, saved: Result<Edit, String>) -> Self {
        Self {
            host: dialect.map(Dialect::as_str),
            title: dialect.map(title),
            path: path.display().to_string(),
            servers: saved.iter().flat_map(|edit| &edit.entries).map(ServerReport::new).collect(),
            error: saved.err(),
        }
    }

    fn render(&self, direction: Direction, dry_run: bool) -> String {
        let title = self.title.map(|title| format!("{BOLD}{title}{BOLD:#}  ")).unwrap_or_default();
        let mut text = format!("{title}{}\n", escape(&from_home(&self.path)));
        if let Some(error) = &self.error {
            let _ = writeln!(text, "  {FAILURE}not changed:{FAILURE:#} {}", escape(error));
        }
        let mut table = TextTable::default();
        for ServerReport { server, project, outcome, reason, diff } in &self.servers {
            let project = project.as_ref().map(|project| format!(" in {}", from_home(project)));
            let outcome = match (reason, diff) {
                (Some(reason), _) => (WARNING, format!("left: {reason}")),
                (_, Some(_)) if dry_run => (SUCCESS, format!("would be {outcome}")),
                (_, Some(_)) => (SUCCESS, outcome.to_string()),
                _ if direction == Direction::Wrap => (DIM, "already wrapped".into()),
                _ => (DIM, "not wrapped".into()),
            };
            table.row([(PLAIN, format!("  {server}{}", project.unwrap_or_default())), outcome]);
            for line in diff.iter().filter(|_| dry_run).flat_map(|diff| diff.lines()) {
                let style = match line.chars().next() {
                    Some('-') => FAILURE,
                    Some('+') => SUCCESS,
                    _ => PLAIN,
                };
                table.row([(style, format!("    {line}"))]);
            }
        }
        text + &table.render(None)
    }
}

impl ServerReport {
    fn new(entry: &EditedEntry) -> Self {
        let (outcome, reason) = match &entry.outcome {
            Outcome::Wrapped => ("wrapped", None),
            Outcome::Updated => ("updated", None),
            Outcome::Unwrapped => ("unwrapped", None),
            Outcome::Left(reason) => ("left", Some(reason.clone())),
            Outcome::Unchanged => ("unchanged", None),
        };
        let EditedEntry { name, project, diff, .. } = entry;
        Self { server: name.clone(), project: project.clone(), outcome, reason, diff: diff.clone() }
    }
}

impl Report {
    pub fn render(&self, direction: Direction, asked: &Files) -> String {
        let files: String =
            self.files.iter().map(|file| file.render(direction, self.dry_run)).collect();
        format!("{files}{}\n", escape(&self.conclusion(direction, asked)))
    }

    fn conclusion(&self, direction: Direction, asked: &Files) -> String {
        let changed = self.files.iter().filter(|it| it.servers.iter().any(|it| it.diff.is_some()));
        let mut hosts: Vec<_> = changed.map(|report| report.title.unwrap_or("the host")).collect();
        hosts.dedup();
        let hosts = match &hosts[..] {
            [] if self.files.is_empty() => {
                return "No known host's own file lists a server. Name a file with --config FILE."
                    .into();
            }
            [] => return "Nothing was changed.".into(),
            _ if self.dry_run => return "Nothing was changed, because of --dry-run.".into(),
            [host] => host.to_string(),
            [others @ .., last] => format!("{} and {last}", others.join(", ")),
        };
        let target = match &asked.config {
            _ if direction == Direction::Unwrap => return format!("Restart {hosts}."),
            Some(path) => {
                let words = [&[path.display().to_string()], &asked.names[..]].concat();
                let dialect = asked.dialect.map(|dialect| format!(" --dialect {dialect}"));
                format!("--config {}{}", join(&words), dialect.unwrap_or_default())
            }
            None => "--all".to_owned(),
        };
        format!("Restart {hosts}. To undo this: mcp-tether unwrap {target}")
    }
}

/// The hosts' files, for a command that is given no target.
pub async fn print_found(verb: &str, printer: Printer) -> Result<(), Exit> {
    let of_user = user_files();
    let (mut table, mut files) = (TextTable::with_header(&["HOST", "SCOPE", "FILE"]), Vec::new());
    for found in Loader::new().find_files() {
        let scope = if of_user.contains(&found) { "user" } else { "project" };
        let (dialect, path) = (found.0, found.1.display().to_string());
        table.row([(BOLD, title(dialect)), (PLAIN, scope), (PLAIN, &from_home(&path))]);
        files.push(json!({ "host": dialect.as_str(), "scope": scope, "path": path }));
    }
    let text = if files.is_empty() {
        "No known host has a config file here. Name one with --config FILE.\n".into()
    } else {
        let advice = format!("Add --all to {verb} the user's files, or --config FILE for any one");
        format!("{}Nothing was changed. {advice}.\n", table.render(None))
    };
    printer.print(&json!({ "files": files }), || text).await
}

/// With quotes around each word that a shell would split or expand.
fn join(words: &[String]) -> String {
    let is_plain = |it: char| {
        it.is_alphanumeric() || "-_./:@=+,".contains(it) || (cfg!(windows) && it == '\\')
    };
    let words = words.iter().map(|word| match word.chars().all(is_plain) {
        true => word.clone(),
        false if cfg!(windows) => format!("\"{word}\""),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    });
    words.collect::<Vec<_>>().join(" ")
}

fn from_home(path: &str) -> String {
    let home = env::home_dir().filter(|home| home.is_absolute());
    let rest = home.and_then(|home| Path::new(path).strip_prefix(home).ok());
    rest.map_or(path.to_owned(), |rest| Path::new("~").join(rest).display().to_string())
}

fn title(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::ClaudeDesktop => "Claude Desktop",
        Dialect::ClaudeCode => "Claude Code",
        Dialect::Cursor => "Cursor",
        Dialect::Windsurf => "Windsurf",
        Dialect::Cline => "Cline",
        Dialect::Gemini => "Gemini CLI",
        Dialect::VsCode => "VS Code",
        Dialect::Zed => "Zed",
        Dialect::Codex => "Codex",
        Dialect::Hermes => "Hermes",
        Dialect::Goose => "Goose",
        Dialect::Crush => "Crush",
        Dialect::Kiro => "Kiro",
        Dialect::Copilot => "Copilot CLI",
        _ => dialect.as_str(),
    }
}
