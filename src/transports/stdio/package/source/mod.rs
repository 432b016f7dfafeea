//! Tells whether a launcher takes a package from the public registry, the only one that OSV knows.
//!
//! `layers` gathers the launcher's settings from its arguments, its variables and its config files,
//! which `file` reads. The decision is made here, from those settings alone.

mod file;
mod layers;

pub(super) use self::layers::gather;
use super::spec::{Ecosystem, Package};

const PUBLIC_HOSTS: [&str; 5] = [
    "registry.npmjs.org",
    "registry.npmjs.com",
    "registry.yarnpkg.com",
    "pypi.org",
    "pypi.python.org",
];
/// As npm, Bun and Yarn spell the registry of every package.
const REGISTRY: [&str; 3] = ["registry", "registry.url", "npmregistryserver"];
/// What takes PyPI's place.
const DEFAULT_INDEX: [&str; 2] = ["default-index", "index-url"];
/// What is searched as well. These add up, so none overrides another.
const FURTHER_INDEXES: [&str; 4] = ["index", "index.url", "extra-index-url", "find-links"];

/// A launcher's settings, those that win first. A value may hold a password.
#[derive(Default)]
pub(crate) struct Sources(Vec<(String, String)>);

impl Sources {
    pub fn are_public_for(&self, package: &Package) -> bool {
        match package.ecosystem {
            Ecosystem::Npm => {
                let scope = package.name.strip_prefix('@').and_then(|name| name.split_once('/'));
                let of_scope = scope.and_then(|(scope, _)| self.first(&scope_keys(scope)));
                of_scope.or_else(|| self.first(&REGISTRY)).is_none_or(is_public)
            }
            Ecosystem::PyPi => self
                .first(&DEFAULT_INDEX)
                .into_iter()
                .chain(self.all(&FURTHER_INDEXES))
                .all(is_public),
        }
    }

    /// Adds settings that lose to those so far. An empty value sets nothing.
    fn add(&mut self, settings: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) {
        for (key, value) in settings {
            let value = value.as_ref();
            if value.contains(|it: char| !it.is_whitespace() && !"\"'[]".contains(it)) {
                self.0.push((normalize(key.as_ref()), value.to_owned()));
            }
        }
    }

    fn first(&self, keys: &[impl AsRef<str>]) -> Option<&str> {
        self.all(keys).first().copied()
    }

    fn all(&self, keys: &[impl AsRef<str>]) -> Vec<&str> {
        let is_wanted = |key: &str| keys.iter().any(|wanted| wanted.as_ref() == key);
        self.0.iter().filter(|(key, _)| is_wanted(key)).map(|(_, value)| value.as_str()).collect()
    }
}

fn scope_keys(scope: &str) -> Vec<String> {
    let spellings =
        "@%:registry npmscopes.%.npmregistryserver scopes.% scopes.@% scopes.%.url scopes.@%.url";
    spellings.split(' ').map(|key| normalize(&key.replace('%', scope))).collect()
}

/// `--index-url`, `INDEX_URL` and `"index-url"` are one key.
fn normalize(key: &str) -> String {
    key.trim_start_matches('-').replace(['"', '\''], "").replace('_', "-").to_ascii_lowercase()
}

/// Whether a value names public registries, and nothing else. One without a URL is a folder, or a
/// reference that we cannot expand.
fn is_public(value: &str) -> bool {
    let is_public = |after_scheme: &str| {
        let authority = after_scheme.split(['/', '"', '\'', ' ', ',']).next().unwrap_or_default();
        let host = authority.rsplit('@').next().unwrap_or_default().trim_end_matches(":443");
        PUBLIC_HOSTS.iter().any(|public| public.eq_ignore_ascii_case(host))
    };
    value.contains("://") && value.split("://").skip(1).all(is_public)
}
