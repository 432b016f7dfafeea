//! [`Target`]: what a server would run or reach, for a host to show and to judge beforehand.

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use super::{Server, TransportConfig};

/// What a [`Server`] would run or reach, with its references expanded.
///
/// It prints as one line for a person, with secrets hidden and with nothing in it that acts on a
/// terminal. The getters are for an allow-list, so they are exact: compare them, and do not log them.
#[derive(Clone)]
pub struct Target {
    command: Option<Vec<OsString>>,
    cwd: Option<PathBuf>,
    url: Option<String>,
    overrides: Vec<String>,
    /// The line without the overrides.
    shown: String,
}

const NOWHERE: Target =
    Target { command: None, cwd: None, url: None, overrides: Vec::new(), shown: String::new() };

impl Server {
    /// What this would run or reach. It starts nothing, and reads no file.
    pub fn target(&self) -> Target {
        match self.transport {
            #[cfg(feature = "stdio")]
            TransportConfig::Stdio => local::target(&self.context()),
            #[cfg(feature = "http")]
            TransportConfig::Http => remote::target(&self.context()),
            TransportConfig::Custom(_) => Target { shown: "no command or URL".into(), ..NOWHERE },
        }
    }
}

impl Target {
    /// The program and then its arguments, which may hold secrets. `None` if it is no child process.
    ///
    /// The program is an absolute path, or a bare name to look up on the child's `PATH`.
    pub fn command(&self) -> Option<&[OsString]> {
        self.command.as_deref()
    }

    /// The name of the package that the command runs through a launcher such as `npx` or `uvx`.
    #[cfg(feature = "stdio")]
    #[doc(hidden)]
    pub fn package(&self) -> Option<String> {
        let (program, args) = self.command()?.split_first()?;
        let packages = crate::transports::stdio::package::packages(program, args)?;
        packages.into_iter().next().map(|package| package.name)
    }

    /// The directory in which the [`command`](Self::command) starts.
    pub fn cwd(&self) -> Option<&Path> {
        self.cwd.as_deref()
    }

    /// The URL as it is requested: normalised, without a user or password, and with its query.
    ///
    /// `None` if it is no remote server, or if an `endpoint_file` decides where to connect.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// The keys that can change what the command does, or where requests and credentials go.
    ///
    /// They are `cwd`, `env.NAME`, `malware_check`, `headers.name`, `proxy`, `ssl_verify`,
    /// `client_cert`, `strict_redirect_headers`, `endpoint_file` and `oauth`, however the file spells
    /// them. `env.PATH` or `env.NODE_OPTIONS` can make an allowed command run anything, so refuse any
    /// that you do not expect.
    pub fn overrides(&self) -> &[String] {
        &self.overrides
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)?;
        if self.overrides.is_empty() {
            return Ok(());
        }
        let overrides: Vec<_> = self.overrides.iter().map(|key| word(key)).collect();
        write!(f, " (sets {})", overrides.join(", "))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}

/// Quotes and escapes a text that could pass for several words, or that has unseen characters.
fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || r"-_=+.,:/\@%~[]".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) { text.into() } else { format!("{text:?}") }
}

#[cfg(any(feature = "stdio", feature = "http"))]
fn keys_set<const N: usize>(keys: [(&str, bool); N]) -> impl Iterator<Item = String> {
    keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key.to_owned())
}

#[cfg(feature = "stdio")]
mod local {
    use std::{collections::BTreeSet, iter};

    use super::{Target, keys_set, word};
    use crate::{
        settings::stdio::MalwareCheck,
        transports::{Context, stdio::program_and_directory},
        util::redaction::{PLACEHOLDER, arguments::secrets_in_args},
    };

    pub fn target(context: &Context) -> Target {
        let (stdio, secrets) = (&context.settings.stdio, &context.secrets);
        let (program, cwd) = program_and_directory(context);

        let mut args: Vec<_> =
            stdio.args.iter().map(|it| secrets.scrub(&it.to_string_lossy())).collect();
        // Each in its own argument alone, or `--token NAME` would hide the package `NAME` too.
        for (index, secret) in secrets_in_args(&stdio.args) {
            args[index] = args[index].replace(&secrets.scrub(secret), PLACEHOLDER);
        }
        let mut shown = word(&program.to_string_lossy());
        for arg in args {
            shown += &format!(" {}", word(&arg));
        }
        if stdio.cwd.is_some() {
            shown += &format!(" (in {})", word(&secrets.scrub(&cwd.to_string_lossy())));
        }

        let variables: BTreeSet<_> = stdio.env.keys().chain(&stdio.env_vars).collect();
        let overrides = keys_set([
            ("cwd", stdio.cwd.is_some()),
            ("malware_check", stdio.malware_check != MalwareCheck::default()),
        ]);
        Target {
            command: Some(iter::once(program.into()).chain(stdio.args.clone()).collect()),
            cwd: Some(cwd),
            url: None,
            overrides: overrides
                .chain(variables.iter().map(|name| format!("env.{name}")))
                .collect(),
            shown,
        }
    }
}

#[cfg(feature = "http")]
mod remote {
    use std::collections::BTreeSet;

    use super::{NOWHERE, Target, keys_set, word};
    use crate::{
        settings::{Settings, http::Trust},
        transports::{Context, net::Url},
        util::{
            printable::printable,
            redaction::{PLACEHOLDER, Secrets},
        },
    };

    pub fn target(Context { settings, secrets, .. }: &Context) -> Target {
        let (http, written) = (&settings.http, settings.http.url.expose());
        let url = Url::parse(written).ok().filter(|_| http.endpoint_file.is_none());
        let shown = match (&url, &http.endpoint_file) {
            (Some(url), _) => shown(url, written, secrets),
            (_, Some(file)) => {
                format!("the URL in {}", word(&secrets.scrub(&file.to_string_lossy())))
            }
            _ => "an invalid URL".into(),
        };
        let url = url.map(|url| url.as_str().to_owned());
        Target { url, overrides: overrides(settings), shown, ..NOWHERE }
    }

    /// The origin is never hidden. The path is, if a secret went into it.
    fn shown(url: &Url, written: &str, secrets: &Secrets) -> String {
        let scrubbed = secrets.scrub(written);
        let before_query = scrubbed.split(['?', '#']).next().unwrap_or_default();
        if scrubbed == written || url.path() == "/" || before_query.ends_with(url.path()) {
            return printable(url.to_string());
        }
        format!("{}/{PLACEHOLDER}", url.origin())
    }

    fn overrides(settings: &Settings) -> Vec<String> {
        let (http, network) = (&settings.http, &settings.http.network);
        let headers = (http.headers.iter().map(|(name, _)| name.as_str()))
            .chain(http.identity_header.iter().map(|header| header.name.as_str()))
            .chain(http.bearer_token_env_var.iter().map(|_| "authorization"));
        let headers: BTreeSet<_> = headers.map(str::to_ascii_lowercase).collect();
        let keys = keys_set([
            ("proxy", network.proxy.is_some()),
            ("ssl_verify", network.trust != Trust::System),
            ("client_cert", network.client_cert.is_some()),
            ("strict_redirect_headers", http.headers_follow_redirects),
            ("endpoint_file", http.endpoint_file.is_some()),
            #[cfg(feature = "oauth")]
            ("oauth", settings.oauth.options != Default::default()),
        ]);
        keys.chain(headers.iter().map(|name| format!("headers.{name}"))).collect()
    }
}
