//! Turns a target on the command line (a config, a URL or a command) into servers.

use std::path::Path;

use mcp_tether::{
    Config, Server,
    config::{Entry, Loader},
};

use crate::{
    arguments::{Source, Target},
    exit::Exit,
    output,
};

/// More names than this would bury the message that lists them.
const NAMES_LISTED: usize = 20;
const NO_TARGET: &str = "no target; give `--config FILE`, a URL, or `-- COMMAND ARGS…`";

impl Target {
    /// The servers, with the file's warnings shown on stderr.
    pub fn load(&self) -> Result<Config, Exit> {
        if self.source.config.is_none() && self.server.is_none() && self.command.is_empty() {
            return Err(Exit::usage(NO_TARGET).with_hints(files_on_this_machine()));
        }
        let config = self.read().map_err(Exit::usage)?;
        for warning in config.warnings() {
            if warning.server().is_none_or(|name| config.entry(name).is_some()) {
                output::warning(&warning.to_string());
            }
        }
        Ok(config)
    }

    pub fn read(&self) -> Result<Config, String> {
        match (&self.source.config, self.server.as_deref(), self.command.split_first()) {
            (Some(path), name, None) => self.read_file(path, name),
            (None, Some(url), None) if is_url(url) => self.source.remote(url).map(single_server),
            (None, None, Some((program, arguments))) => {
                self.source.local(program, arguments).map(single_server)
            }
            (None, Some(word), None) if Path::new(word).is_file() => Err(format!(
                "`{word}` is a file; write `--config {word}` to read it, or `-- {word}` to run it"
            )),
            (None, Some(word), None) => Err(format!(
                "`{word}` is not an http or https URL; a server's name needs `--config FILE`, \
                 and a command goes after `--`"
            )),
            (None, None, None) => Err(NO_TARGET.into()),
            (_, _, Some(_)) => {
                Err("two targets; give only one of `--config FILE`, a URL and `-- COMMAND`".into())
            }
        }
    }

    fn read_file(&self, path: &Path, name: Option<&str>) -> Result<Config, String> {
        let loader = self.source.dialect.into_iter().fold(Loader::new(), Loader::dialect);
        let mut config = loader.load(path).map_err(|error| error.to_string())?;
        if let Some(name) = name {
            if config.entry(name).is_none() {
                let names = join_names(config.entries().iter().map(Entry::name));
                return Err(format!("{} has no server `{name}`; it has {names}", path.display()));
            }
            config.retain(|entry| entry.name() == name);
        }
        Ok(config)
    }
}

/// No error repeats a word of these options, since it may be a secret.
impl Source {
    fn remote(&self, url: &str) -> Result<Server, String> {
        if !self.env.is_empty() {
            return Err("--env is for a command; a URL takes --header".into());
        }
        if self.end_detached {
            return Err("--end-detached is for a command; a URL starts no program".into());
        }
        self.header.iter().try_fold(Server::http(url), |server, header| {
            let (name, value) =
                header.split_once(':').ok_or("write each --header as 'Name: value'")?;
            Ok(server.header(name.trim(), value.trim()))
        })
    }

    fn local(&self, program: &str, arguments: &[String]) -> Result<Server, String> {
        if !self.header.is_empty() {
            return Err("--header is for a URL; a command takes --env".into());
        }
        let add = |server: Server, variable: &String| match variable.split_once('=') {
            Some((name, value)) => Ok(server.env(name, value)),
            None => std::env::var(variable).map(|value| server.env(variable, value)),
        };
        let server = Server::stdio(program).args(arguments).end_detached(self.end_detached);
        self.env.iter().try_fold(server, add).map_err(|_| {
            "an --env names a variable that is not set; set it, or write NAME=VALUE".into()
        })
    }
}

/// They are only named: nothing in them is read or started.
fn files_on_this_machine() -> Vec<String> {
    let files = Loader::new().find_files();
    let lines =
        files.iter().map(|(dialect, path)| format!("  {}  ({})", path.display(), dialect.as_str()));
    let title =
        (!files.is_empty()).then(|| "These hosts' config files are on this machine:".to_owned());
    title.into_iter().chain(lines).collect()
}

/// Names it after its host or program, in characters that keep its catalog names free of a hash.
fn single_server(server: Server) -> Config {
    let name = server.name().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    Config::new().with_server(name, server)
}

pub fn is_url(word: &str) -> bool {
    let scheme = word.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

pub fn join_names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(NAMES_LISTED).map(|name| format!("`{name}`")).collect();
    match names.count() {
        _ if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
