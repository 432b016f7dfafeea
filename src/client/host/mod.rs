//! What a host says about itself, once for all of its servers.
//!
//! `handlers` has the methods that answer a server's requests, and `hooks` those that reach into
//! the transports.

mod handlers;
mod hooks;

use std::{fmt, path::PathBuf, sync::Arc};

use crate::{
    client::handlers::Client,
    util::host_env::{HostEnv, StateDir},
};

/// The program that uses the servers: its name, its handlers, and its hooks into the transports.
///
/// Clones are cheap, and one value serves any number of servers.
#[derive(Clone, Default)]
#[must_use]
pub struct Host(Arc<Parts>);

#[derive(Clone, Default)]
pub(crate) struct Parts {
    pub client: Arc<Client>,
    pub host_env: HostEnv,
    #[cfg(feature = "stdio")]
    pub stdio: crate::transports::stdio::Hooks,
    #[cfg(feature = "http")]
    pub http: crate::transports::http::Hooks,
}

impl Host {
    /// A host that gives servers this name and version. The default gives this library's.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let (name, host) = (name.into(), Self::default());
        #[cfg(feature = "oauth")]
        let host = host.with(|parts| parts.http.oauth.host_name = Some(name.clone()));
        host.with_client(|client| (client.name, client.version) = (name, version.into()))
    }

    /// Keeps pid files, tokens and the tool cache here, not in the user's state directory.
    pub fn state_dir(self, directory: impl Into<PathBuf>) -> Self {
        self.with(|parts| parts.host_env.state_dir = StateDir::At(directory.into()))
    }

    /// Writes nothing to disk: no pid files, no tool cache, and tokens in memory only.
    pub fn without_state_dir(self) -> Self {
        self.with(|parts| parts.host_env.state_dir = StateDir::Off)
    }

    /// The working directory of stdio servers that name none.
    pub fn default_cwd(self, directory: impl Into<PathBuf>) -> Self {
        self.with(|parts| parts.host_env.default_cwd = Some(directory.into()))
    }

    /// Resolves the variables that settings name, in place of the process's environment.
    pub fn variables(
        self,
        resolve: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.with(|parts| parts.host_env.resolver = Some(Arc::new(resolve)))
    }

    pub(crate) fn parts(&self) -> &Parts {
        &self.0
    }

    /// This host as a gateway's: `ask` answers every request, and it declares only `capabilities`.
    #[cfg(feature = "gateway")]
    pub(crate) fn relaying(
        self,
        ask: super::handlers::Handler,
        capabilities: serde_json::Map<String, serde_json::Value>,
        name_and_version: Option<(String, String)>,
    ) -> Self {
        self.with_client(|client| {
            let Client { sampling, form, url, roots, fallback, .. } = client;
            for handler in [sampling, form, url, roots, fallback] {
                *handler = Some(ask.clone());
            }
            client.capabilities.extend(capabilities);
            client.is_relay = true;
            if let Some(introduction) = name_and_version {
                (client.name, client.version) = introduction;
            }
        })
    }

    /// This host, held to the approval and launch hooks of `other` too.
    pub(crate) fn approved_by(self, other: &Self) -> Self {
        self.with(|parts| {
            add_missing(&mut Arc::make_mut(&mut parts.client).approvers, &other.0.client.approvers);
            #[cfg(feature = "stdio")]
            add_missing(&mut parts.stdio.on_launch, &other.0.stdio.on_launch);
        })
    }

    fn with(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

fn add_missing<T: ?Sized>(hooks: &mut Vec<Arc<T>>, others: &[Arc<T>]) {
    for other in others {
        if !hooks.iter().any(|own| Arc::ptr_eq(own, other)) {
            hooks.push(other.clone());
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("name", &self.0.client.name)
            .field("host_env", &self.0.host_env)
            .finish_non_exhaustive()
    }
}
