//! What reading one entry needs, and what it gathers on the way.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::client::server::Server;
use crate::config::Dialect;
use crate::config::document::Node;
use crate::config::error::{ConfigError, ConfigErrorKind, MAX_WARNINGS, Result, Warning, quoted};
use crate::config::rules::{BareVariables, Rules, UnsetVariable};
use crate::config::variables::{Syntax, Token, Variables, tokenize};
use crate::util::host_env::inherited::is_inherited;
use crate::util::redaction::names::is_plain;

pub(super) struct EntryContext<'a> {
    pub(super) dialect: Option<Dialect>,
    pub(super) rules: Rules,
    pub(super) variables: &'a Variables<'a>,
    pub(super) entry: &'a Node,
    warnings: RefCell<Vec<Warning>>,
    secrets: RefCell<BTreeSet<String>>,
    unset: RefCell<BTreeSet<UnsetReference>>,
}

/// A reference to a variable that is not set, which the file's host lets pass.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UnsetReference {
    /// That of the string which holds it.
    offset: usize,
    problem: String,
    becomes_empty: bool,
}

/// What a string is used for, which decides how its `${…}` references are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StringRole {
    Argument,
    Env,
    Header,
    /// The command. It is never a secret: errors must name it, and any process list shows it.
    Program,
    Other,
}

impl<'a> EntryContext<'a> {
    pub(super) fn new(
        entry: &'a Node,
        dialect: Option<Dialect>,
        variables: &'a Variables<'a>,
    ) -> Self {
        let (warnings, secrets, unset) = Default::default();
        Self { dialect, rules: Rules::of(dialect), variables, entry, warnings, secrets, unset }
    }

    pub(super) fn warn(&self, offset: usize, message: String) {
        self.warnings.borrow_mut().push(Warning::new(offset, message));
    }

    /// Marks `value` as a secret, to be redacted from the server's errors.
    fn secret(&self, value: String) -> String {
        self.secrets.borrow_mut().insert(value.clone());
        value
    }

    pub(super) fn with_secrets(&self, server: Server) -> Server {
        self.secrets.take().into_iter().fold(server, Server::secret)
    }

    pub(super) fn warn_of_unset_variables(&self) {
        for UnsetReference { offset, problem, becomes_empty } in self.unset.take() {
            let outcome = if becomes_empty { "becomes empty" } else { "stays as it is written" };
            self.warn(offset, format!("{problem}, so the reference {outcome}"));
        }
    }

    /// If a value cannot work because a variable in it is not set, that is the cause to report.
    pub(super) fn root_cause(&self, error: ConfigError) -> ConfigError {
        let unset = self.unset.borrow();
        let cause = unset.iter().find(|unset| Some(unset.offset) == error.diagnostic.offset);
        match cause.filter(|_| error.kind() == ConfigErrorKind::Invalid) {
            Some(cause) => {
                ConfigError::new(ConfigErrorKind::Variable, &cause.problem).at(cause.offset)
            }
            None => error,
        }
    }

    pub(super) fn into_warnings(self) -> Vec<Warning> {
        self.warnings.into_inner()
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.variable_in(name, StringRole::Other)
    }

    fn variable_in(&self, name: &str, role: StringRole) -> Option<String> {
        // Goose fills a remote server's URL and headers from the entry's own `envs`.
        let is_remote = self.entry.get("uri").is_some();
        let own = self.entry.find(&["envs", name]).filter(|_| is_remote).and_then(Node::scalar);
        let value = own.map(str::to_owned).or_else(|| self.variables.variable(name))?;
        let is_public =
            role == StringRole::Program || is_inherited(name, &value) || is_plain(name, &value);
        Some(if is_public { value } else { self.secret(value) })
    }

    /// Replaces each reference once. A value is never searched for further references.
    pub(super) fn expand(&self, text: &str, role: StringRole, offset: usize) -> Result<String> {
        let bare = match self.rules.bare_variables {
            BareVariables::Everywhere => true,
            BareVariables::Headers => role == StringRole::Header,
            BareVariables::EnvAndHeaders => matches!(role, StringRole::Env | StringRole::Header),
            BareVariables::Nowhere | BareVariables::WholeEnvValue => false,
        };
        let syntax = Syntax {
            bare,
            braces: self.rules.brace_references,
            shell: self.rules.shell_references,
        };
        let non_empty = |name| self.value_of(name, true, role).filter(|value| !value.is_empty());
        let mut expanded = String::new();
        for (token, spelling) in tokenize(text, syntax) {
            let value = match token {
                Token::Text(text) => {
                    expanded.push_str(text);
                    continue;
                }
                Token::Input(id) => self.secret(self.variables.input(id)?),
                Token::File(path) => self.secret(self.variables.file(path)?),
                Token::Required(name) => non_empty(name).ok_or_else(|| unset(name))?,
                Token::IfSet { name, text } => match non_empty(name) {
                    Some(_) => self.expand(text, role, offset)?,
                    None => continue,
                },
                // The argument may be a script, whose own shell runs the command.
                Token::Command if role == StringRole::Argument => {
                    self.warn(offset, "`$(…)` is not run, and stays as it is written".into());
                    spelling.to_owned()
                }
                Token::Command => {
                    let message =
                        "`$(…)` is not run; put its output in a variable, or use `${file:path}`";
                    return Err(ConfigError::new(ConfigErrorKind::Unsupported, message));
                }
                Token::Variable { name, default: Some(default) } => match non_empty(name) {
                    Some(value) => value,
                    None => self.expand(default, role, offset)?,
                },
                Token::Variable { name, default: None } => match self.value_of(name, false, role) {
                    Some(value) => value,
                    None => self.without_value(name, spelling, &expanded, role, offset)?.to_owned(),
                },
            };
            self.variables.count_bytes(value.len())?;
            expanded.push_str(&value);
        }
        Ok(expanded)
    }

    fn value_of(&self, name: &str, has_default: bool, role: StringRole) -> Option<String> {
        (self.variables.editor_variable(name))
            .or_else(|| self.variable_in(name, role))
            .or_else(|| self.variables.claude_directory(name, has_default))
    }

    /// What stands for a variable that is not set. `before` is the text in front of it.
    fn without_value<'t>(
        &self,
        name: &str,
        spelling: &'t str,
        before: &str,
        role: StringRole,
        offset: usize,
    ) -> Result<&'t str> {
        // Programs such as mcp-remote expand an argument themselves, from the entry's `env`.
        if role == StringRole::Argument && self.entry.find(&["env", name]).is_some() {
            return Ok(spelling);
        }
        let becomes_empty = match self.rules.unset_variable {
            UnsetVariable::FailsServer => return Err(unset(name)),
            // The editor would have had a value for `${command:…}` or `${config:…}`.
            _ if name.contains(':') => return Err(unset(name)),
            UnsetVariable::Stays => false,
            UnsetVariable::Empty => true,
            UnsetVariable::EmptyIfPrefixed => spelling.contains("env:"),
            UnsetVariable::EmptyInEnvAndHeaders => {
                matches!(role, StringRole::Env | StringRole::Header)
            }
        };
        // What follows the `$` in a password such as `pa$word` is no name to repeat.
        let may_be_secret = !spelling.ends_with('}')
            && (before.ends_with(char::is_alphanumeric) || name.contains(char::is_lowercase));
        let problem = match may_be_secret {
            true => "a `$` is followed by the name of no variable that is set".to_owned(),
            false => unset(name).message().to_owned(),
        };
        let mut noted = self.unset.borrow_mut();
        if noted.len() <= MAX_WARNINGS {
            noted.insert(UnsetReference { offset, problem, becomes_empty });
        }
        Ok(if becomes_empty { "" } else { spelling })
    }
}

pub(super) fn unset(name: &str) -> ConfigError {
    ConfigError::new(ConfigErrorKind::Variable, format!("the variable {} is not set", quoted(name)))
}
