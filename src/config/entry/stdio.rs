//! Readers for the keys of a server that runs as a child process.

use std::env::split_paths;

use super::context::{EntryContext, StringRole, unset};
use super::section::Section;
use super::setting::{Setting, parse_flag};
use crate::client::server::Server;
use crate::config::env_file;
use crate::config::error::{ConfigError, ConfigErrorKind, Result, quoted};
use crate::config::rules::{BareVariables, Cwd};
use crate::config::variables::is_name;
use crate::util::host_env::{home_dir, inherited::normalize_name};

const PATH_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

/// opencode writes the program and its arguments as one list.
pub(super) fn server(command: &Setting) -> Result<Server> {
    let elements = command.elements()?;
    let no_program = || command.must_be("the name or path of a program");
    let (program, arguments) = elements.split_first().ok_or_else(no_program)?;
    warn_of_lost_backslashes(program);
    let name = program.text_as(StringRole::Program)?.trim().to_owned();
    if name.is_empty() {
        return Err(no_program());
    }
    let server = with_host_defaults(Server::stdio(name), command.context);
    arguments.iter().try_fold(server, |server, it| Ok(server.arg(argument(it)?)))
}

/// What the file's host gives a child without being asked.
fn with_host_defaults(mut server: Server, context: &EntryContext<'_>) -> Server {
    let variables = context.variables;
    for (name, directory) in variables.claude_code.iter().flat_map(|it| it.directories()) {
        let value = variables.variable(name).map_or_else(|| directory.into(), Into::into);
        server.settings.stdio.claude_directories.push((name, value));
    }
    if context.rules.cwd == Cwd::InWorkspace && variables.workspace.is_project {
        // Spelt as the system spells a working directory, because it is part of the identity.
        server.settings.stdio.cwd = Some(variables.workspace.path.components().collect());
    }
    server
}

pub(super) fn arguments(setting: &Setting) -> Result<Vec<String>> {
    if setting.node.scalar().is_some_and(|text| text.contains(char::is_whitespace)) {
        let expected = r#"a list with one string for each argument, as in ["-y", "name"]"#;
        return Err(setting.must_be(expected));
    }
    setting.elements()?.iter().map(argument).collect()
}

fn argument(setting: &Setting) -> Result<String> {
    if setting.node.scalar().is_none() {
        return Err(setting.must_be("a list of strings; put quotes around this one"));
    }
    warn_of_lost_backslashes(setting);
    let text = setting.text_as(StringRole::Argument)?;
    // Not `expand_home`: an argument need not be a path, so the rest of it must stay as it is.
    let after_home = text.strip_prefix('~').filter(|rest| {
        setting.context.rules.expands_home_in_args
            && (rest.is_empty() || rest.starts_with(['/', '\\']))
    });
    Ok(after_home.and_then(|rest| Some(format!("{}{rest}", home_dir()?.display()))).unwrap_or(text))
}

/// `"C:\temp\new"` is valid JSON, with a tab and a line break in it.
fn warn_of_lost_backslashes(setting: &Setting) {
    if let Some([drive, b':', rest @ ..]) = setting.node.scalar().map(str::as_bytes)
        && drive.is_ascii_alphabetic()
        && rest.iter().any(u8::is_ascii_control)
    {
        setting.warn(r"has a control character in a Windows path; write each backslash as \\");
    }
}

pub(super) fn cwd(server: Server, setting: &Setting) -> Result<Server> {
    warn_of_lost_backslashes(setting);
    let path = setting.path()?;
    Ok(match setting.context.rules.cwd {
        _ if path.is_empty() => server,
        Cwd::AsWritten => server.cwd(path),
        Cwd::RelativeToWorkspace | Cwd::InWorkspace => {
            server.cwd(setting.context.variables.workspace.path.join(path))
        }
    })
}

pub(super) fn malware_check(server: Server, setting: &Setting) -> Result<Server> {
    let text = setting.text()?;
    match parse_flag(&text) {
        Some(enabled) => Ok(server.malware_check(enabled)),
        None if text.contains("://") => Ok(server.malware_check_url(text)),
        None => Err(setting.must_be("true, false or the URL of a query endpoint")),
    }
}

pub(super) fn env(mut server: Server, setting: &Setting) -> Result<Server> {
    for variable in Section::of(setting)?.into_settings() {
        let (name, mut value) = (variable_name(&variable)?, variable_value(&variable)?);
        if setting.context.rules.appends_path && normalize_name(name) == "PATH" {
            value = appended_to_path(&server, value);
        }
        server = server.env(name, value);
    }
    Ok(server)
}

/// The `PATH` that the child would have had, from its env file or by inheritance, and then `more`.
fn appended_to_path(server: &Server, more: String) -> String {
    let own = server.settings.stdio.env.iter().find(|(name, _)| normalize_name(name) == "PATH");
    let path = own.map(|(_, path)| path.expose().to_owned()).or_else(|| std::env::var("PATH").ok());
    // `${env:PATH}:/more` finds the same programs as it is, and so keeps its identity.
    let starts_with =
        |path: &str| split_paths(&more).take(split_paths(path).count()).eq(split_paths(path));
    match path.filter(|path| !path.is_empty() && !starts_with(path)) {
        Some(path) => format!("{path}{PATH_SEPARATOR}{more}"),
        None => more,
    }
}

/// Goose's list of variables that must be set.
pub(super) fn env_keys(mut server: Server, setting: &Setting) -> Result<Server> {
    for name in setting.texts()? {
        let value = setting.context.variable(&name);
        server = server.env(&name, value.ok_or_else(|| unset(&name).at(setting.node.offset))?);
    }
    Ok(server)
}

pub(super) fn env_file(mut server: Server, setting: &Setting) -> Result<Server> {
    for (name, value) in read_env_file(setting).map_err(|error| error.at(setting.node.offset))? {
        server = server.env(name, value);
    }
    Ok(server)
}

fn read_env_file(setting: &Setting) -> Result<Vec<(String, String)>> {
    let variables = setting.context.variables;
    let shown = format!("the env file {}", quoted(setting.node.scalar().unwrap_or_default()));
    let text = variables.read(&variables.workspace.path, &setting.text()?, &shown)?;
    let file = env_file::parse(&text, setting.context.rules.lenient_env_file);
    match file.odd_lines[..] {
        [] => {}
        [line, ..] if !setting.context.rules.lenient_env_file => {
            let message =
                format!("line {line} of {shown} is not `NAME=value`, or its quote never closes");
            return Err(ConfigError::new(ConfigErrorKind::Syntax, message));
        }
        [line] => setting.warn(&format!("has a line that sets nothing, and is skipped: {line}")),
        [line, ref more @ ..] => setting.warn(&format!(
            "has lines that set nothing, and are skipped: {line} and {} more",
            more.len()
        )),
    }
    Ok(file.variables)
}

fn variable_name<'a>(variable: &Setting<'a>) -> Result<&'a str> {
    // The message leaves the name out: it may be a whole `NAME=secret`.
    if variable.key.is_empty() || variable.key.contains(['=', '\0']) {
        let message = "a variable's name is empty or holds `=`; write the name and the value apart";
        return Err(ConfigError::invalid(variable.node.offset, message));
    }
    Ok(variable.key)
}

fn variable_value(variable: &Setting) -> Result<String> {
    let context = variable.context;
    let guessing = context.rules.bare_variables == BareVariables::WholeEnvValue;
    let bare = variable.node.scalar().and_then(|text| text.strip_prefix('$'));
    if let Some(name) = bare.filter(|name| guessing && is_name(name)) {
        match context.variable(name) {
            Some(value) => return context.variables.count_bytes(value.len()).map(|()| value),
            None => variable.warn(
                "starts with `$` but names no variable that is set, so it is passed as it is",
            ),
        }
    }
    variable.text_as(StringRole::Env)
}

/// Codex also allows `{ name = "NAME", source = "local" }`.
pub(super) fn env_vars(mut server: Server, setting: &Setting) -> Result<Server> {
    for element in setting.elements()? {
        let name = element.with(element.node.get("name").unwrap_or(element.node)).text()?;
        server = match setting.context.variables.in_dotenv(&name) {
            Some(value) if !server.settings.stdio.env.contains_key(&name) => {
                server.env(name, value)
            }
            _ => server.env_vars([name]),
        };
    }
    Ok(server)
}
