//! The host's variables that an engine's client inherits, and no other child.

use std::ffi::OsString;

use crate::{
    transports::stdio::environment::Environment,
    util::{
        host_env::inherited::normalize_name,
        redaction::{Secrets, password_in_url},
    },
};

/// Each of these names an engine.
const ENGINE: [&str; 4] =
    ["DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST", "CONTAINER_CONNECTION"];
/// How to reach that one engine.
const ACCESS: &str =
    "DOCKER_TLS DOCKER_TLS_VERIFY DOCKER_CERT_PATH DOCKER_API_VERSION CONTAINER_SSHKEY";
/// Where the client keeps its settings and its containers, and the agent for an `ssh://` engine.
const SETTINGS: &str = "DOCKER_CONFIG DOCKER_DEFAULT_PLATFORM CONTAINERS_CONF CONTAINERS_REGISTRIES_CONF \
    CONTAINERS_STORAGE_CONF PODMAN_CONNECTIONS_CONF STORAGE_DRIVER STORAGE_OPTS SSH_AUTH_SOCK";

pub(super) fn chooses_engine(name: &str) -> bool {
    ENGINE.contains(&&*normalize_name(name))
}

pub(super) fn is_clients(name: &str) -> bool {
    chooses_engine(name) || is_in(ACCESS, name) || is_in(SETTINGS, name)
}

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == normalize_name(name))
}

/// An entry that names its own engine gets nothing of the host's, which could override it.
pub(super) fn inherit(
    environment: &mut Environment,
    host: impl IntoIterator<Item = (OsString, OsString)>,
    secrets: &Secrets,
) {
    let has_own_engine = ENGINE.iter().any(|name| environment.get(name).is_some());
    for (name, value) in host {
        let Some(name) = name.to_str() else { continue };
        let is_wanted = if has_own_engine { is_in(SETTINGS, name) } else { is_clients(name) };
        if is_wanted && environment.get(name).is_none() {
            password_in_url(&value.to_string_lossy()).inspect(|password| secrets.keep(password));
            environment.set(name, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_with_its_own_engine_gets_only_the_settings_of_the_hosts_client() {
        let names = |own: &str| {
            let host = ["API_KEY", "DOCKER_CONFIG", "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY"];
            let mut environment = Environment::default();
            environment.set(own, "own");
            inherit(&mut environment, host.map(|it| (it.into(), "1".into())), &Secrets::default());
            Vec::from_iter(environment.iter().map(|(name, _)| name)).join(" ")
        };
        assert_eq!(names("A"), "A DOCKER_CONFIG DOCKER_CONTEXT DOCKER_TLS_VERIFY");
        assert_eq!(names("DOCKER_HOST"), "DOCKER_CONFIG DOCKER_HOST");
    }

    #[test]
    fn the_password_of_an_engine_is_a_secret() {
        let secrets = Secrets::default();
        let host = [("CONTAINER_HOST".into(), "ssh://me:hunter2-hunter2@box/run".into())];
        inherit(&mut Environment::default(), host, &secrets);
        assert_eq!(secrets.scrub("bad hunter2-hunter2"), "bad [redacted]");
    }
}
