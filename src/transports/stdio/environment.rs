//! Which variables a child gets. The host's API keys are not inherited.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    process::Command,
};

use crate::util::host_env::inherited::{is_inherited, is_proxy, normalize_name};

#[derive(Clone, Default)]
pub(super) struct Environment(BTreeMap<String, (String, OsString)>);

impl Environment {
    /// The part of the host's environment that every program needs.
    pub fn inherited(host: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut environment = Self::default();
        for (name, value) in host {
            if let Some(name) = name.to_str().filter(|name| is_inherited(name, &value)) {
                environment.set(name, value);
            }
        }
        environment
    }

    /// Leaves out the proxy of this name in any case: most programs prefer `https_proxy`, which
    /// would let the host's proxy win over an entry's `HTTPS_PROXY`.
    pub fn remove_proxy(&mut self, name: &str) {
        self.0.retain(|other, _| !(is_proxy(name) && other.eq_ignore_ascii_case(name)));
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(normalize_name(name), (name.to_owned(), value.into()));
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(&normalize_name(name)).map(|(_, value)| value.as_os_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.values().map(|(name, value)| (name.as_str(), value.as_os_str()))
    }

    /// Makes a command that would inherit the host's variables inherit these. Its own changes stay.
    pub fn apply_to(&self, command: &mut Command) {
        // `Command` does not say whether it was cleared, but records a removal only if it was not.
        command.env_remove("MCP_TETHER_UNSET");
        if command.get_envs().all(|(_, value)| value.is_some()) {
            return;
        }
        let own =
            command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsStr::to_owned)));
        let own: Vec<_> = own.collect();
        command.env_clear().envs(self.iter());
        for (name, value) in own {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    /// Replaces each `%NAME%` as cmd does: one that is not set stays as it is.
    pub fn expand(&self, mut text: &str, fallback: impl Fn(&str) -> Option<String>) -> OsString {
        let mut expanded = OsString::new();
        while let Some((before, after)) = text.split_once('%') {
            expanded.push(before);
            let known = after.split_once('%').and_then(|(name, rest)| {
                let own = self.get(name).map(OsStr::to_owned);
                Some((own.or_else(|| Some(fallback(name)?.into()))?, rest))
            });
            let (value, rest) = known.unwrap_or(("%".into(), after));
            expanded.push(value);
            text = rest;
        }
        expanded.push(text);
        expanded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_every_program_needs_is_inherited() {
        let host =
            ["API_KEY", "HOME", "HOMEBREW_TOKEN", "LC_ALL", "LD_PRELOAD", "PATH", "XDG_DATA_HOME"];
        let environment = Environment::inherited(host.map(|name| (name.into(), "value".into())));
        let names: Vec<_> = environment.iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["HOME", "LC_ALL", "PATH", "XDG_DATA_HOME"]);
    }

    #[test]
    fn only_a_name_that_is_set_is_expanded() {
        let environment = Environment::inherited([("HOME".into(), "%HOME%h".into())]);
        let expand = |text| environment.expand(text, |name| (name == "HOSTS").then(|| "o".into()));
        assert_eq!(expand("5% %HOME%/%HOSTS%/%UNSET%%"), "5% %HOME%h/o/%UNSET%%");
    }
}
