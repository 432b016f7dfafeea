//! `wrap` and `unwrap`: put `serve` in front of the servers in hosts' files, and take it out.
//!
//! The library's `config::wrap` does the editing. This finds the path of the `program`, chooses
//! the files, and prints a `report`, or else lists the files that it has found.

mod program;
mod report;

use std::{env, path::Path};

use mcp_tether::config::wrap::{Direction, Edit, Editor, Outcome, user_files};
use mcp_tether::config::{ConfigErrorKind, Loader};

use self::report::{FileReport, Report};
use crate::{
    arguments::{Files, Wrap},
    exit::Exit,
    output::Printer,
    target::join_names,
};

pub async fn wrap(Wrap { files, lazy, idle }: Wrap, printer: Printer) -> Result<(), Exit> {
    if files.config.is_none() && !files.all {
        return report::print_found("wrap", printer).await;
    }
    let editor = editor(Direction::Wrap, &files, program::lasting_path()?);
    run(Editor { lazy, idle, ..editor }, &files, printer).await
}

pub async fn unwrap(files: Files, printer: Printer) -> Result<(), Exit> {
    if files.config.is_none() && !files.all {
        return report::print_found("unwrap", printer).await;
    }
    // Any copy may unwrap. Its path serves only to recognise a program that has been renamed.
    let program = env::current_exe().unwrap_or_default().display().to_string();
    run(editor(Direction::Unwrap, &files, program), &files, printer).await
}

fn editor(direction: Direction, files: &Files, program: String) -> Editor {
    let loader = files.dialect.into_iter().fold(Loader::new(), Loader::dialect);
    Editor { direction, loader, names: files.names.clone(), program, lazy: false, idle: None }
}

async fn run(editor: Editor, files: &Files, printer: Printer) -> Result<(), Exit> {
    let (mut reports, mut has_left_a_named_one) = (Vec::new(), false);
    if let Some(path) = &files.config {
        let edit = edit_named_file(&editor, path)?;
        has_left_a_named_one = !files.names.is_empty()
            && edit.entries.iter().any(|entry| matches!(entry.outcome, Outcome::Left(_)));
        reports.push(FileReport::new(edit.dialect, path, save(edit, files.dry_run)));
    } else {
        for (dialect, path) in user_files() {
            // The loader is not told the dialect, or it would look for servers among other settings.
            let saved = match editor.edit(&path) {
                Ok(edit) if edit.entries.is_empty() => continue,
                Ok(edit) => save(edit, files.dry_run),
                Err(error) if error.kind() == ConfigErrorKind::NoServers => continue,
                Err(error) => Err(error.to_string()),
            };
            reports.push(FileReport::new(Some(dialect), &path, saved));
        }
    }
    let ok = !has_left_a_named_one && reports.iter().all(|report| report.error.is_none());
    let report = Report { ok, dry_run: files.dry_run, files: reports };
    printer.print(&report, || report.render(editor.direction, files)).await?;
    if ok { Ok(()) } else { Err(Exit::REPORTED) }
}

fn edit_named_file(editor: &Editor, path: &Path) -> Result<Edit, Exit> {
    let edit = editor.edit(path).map_err(Exit::usage)?;
    let Some(name) = editor.names.iter().find(|name| !edit.listed.contains(name)) else {
        return Ok(edit);
    };
    let listed = join_names(edit.listed.iter().map(String::as_str));
    Err(Exit::usage(format!("{} has no server `{name}`; it has {listed}", path.display())))
}

fn save(edit: Edit, dry_run: bool) -> Result<Edit, String> {
    if !dry_run {
        edit.save().map_err(|error| format!("cannot write the file: {error}"))?;
    }
    Ok(edit)
}
