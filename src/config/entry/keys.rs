//! The keys of an entry and the reader of each, but for those in `transport.rs` that choose its
//! transport.

#[cfg(feature = "http")]
use super::http;
#[cfg(feature = "oauth")]
use super::oauth;
use super::schema::Action::{Each, First, Ignore, Unapplied};
use super::schema::{Key, keys, set};
#[cfg(feature = "stdio")]
use super::stdio;
use super::{common, setting::Setting, tools};
#[cfg(feature = "oauth")]
use crate::settings::oauth::OAuth;
use crate::{client::server::Server, policy::Policy};

pub(super) const STDIO: &[Key<Server>] = keys! { if "stdio":
    ["args"] => set!(stdio::arguments, Server::args),
    // A later source of a variable wins.
    ["envFile", "env_file"] => First(stdio::env_file),
    ["env_keys"] => First(stdio::env_keys),
    ["environment", "envs", "env"] => Each(stdio::env),
    ["env_vars"] => First(stdio::env_vars),
    ["cwd"] => First(stdio::cwd),
    ["end_detached"] => set!(Setting::flag, Server::end_detached),
    ["malware_check"] => First(stdio::malware_check),
    ["idle_timeout_seconds"] => set!(Setting::seconds, common::idle_timeout),
    ["max_lifetime_seconds"] => set!(Setting::seconds, common::policy(Policy::max_lifetime)),
};

pub(super) const HTTP: &[Key<Server>] = keys! { if "http":
    // A later source of a header wins, as in Codex.
    ["bearer_token"] => First(http::bearer_token),
    ["http_headers", "headers"] => Each(http::headers),
    ["env_http_headers"] => Each(http::env_headers),
    ["bearer_token_env_var"] => First(http::bearer_token_env_var),
    ["identity_header"] => First(http::identity_header),
    ["ssl_verify"] => First(http::ssl_verify),
    ["client_cert"] => First(http::client_cert),
    ["client_key"] => set!(Setting::path, Server::client_key),
    ["proxy"] => First(http::proxy),
    ["strict_redirect_headers"] => set!(Setting::flag, Server::strict_redirect_headers),
    ["skip_preflight"] => set!(Setting::flag, Server::skip_preflight),
};

pub(super) const OAUTH: &[Key<Server>] = keys! { if "oauth":
    ["auth"] => Each(oauth::auth),
    ["oauthClient", "oauth"] => Each(oauth::oauth),
    ["oauth_client_id", "oauthClientId"] => set!(Setting::text, oauth::option(OAuth::client_id)),
    ["oauth_client_secret"] => set!(Setting::text, oauth::option(OAuth::client_secret)),
    ["oauth_callback_port"] => set!(Setting::count, oauth::option(OAuth::redirect_port)),
    ["oauthGrantType"] => set!(oauth::flow, oauth::option(OAuth::flow)),
    ["scopes", "oauthScopes"] => set!(oauth::scope, oauth::option(OAuth::scope)),
    ["oauth_resource"] => set!(Setting::text, oauth::option(OAuth::resource)),
};

pub(super) const COMMON: &[Key<Server>] = keys! {
    ["connect_timeout", "startup_timeout_sec", "startup_timeout_ms"] =>
        set!(common::timeout, Server::connect_timeout),
    ["keepalive_timeout"] => set!(common::timeout, Server::keepalive_timeout),
    ["timeout", "tool_timeout_sec"] => First(common::call_timeout),
    ["keepalive_interval"] => set!(Setting::seconds, common::policy(Policy::keepalive_interval)),
    ["retry"] => First(common::retry),
    ["protocol"] => set!(common::protocol, Server::protocol),
    ["lazy"] => set!(Setting::flag, Server::lazy),
    ["isolate"] => set!(Setting::flag, Server::isolate),
    ["max_message_bytes"] => set!(common::positive, Server::max_message_bytes),
    ["max_concurrent_calls"] => set!(common::positive, Server::max_concurrent_calls),
    ["sampling"] => First(common::sampling),
    ["elicitation"] => First(common::elicitation),
    ["tools"] => Each(tools::tools),
    ["includeTools", "enabled_tools", "available_tools", "enabledTools", "include_tools"] =>
        Each(tools::include),
    ["excludeTools", "disabled_tools", "disabledTools", "exclude_tools"] => Each(tools::exclude),
};

/// Other hosts' keys that have no counterpart here.
pub(super) const OTHER_HOSTS: &[Key<Server>] = keys! {
    // Labels, settings of a host's own interface, and keys that only turn off its confirmations.
    [
        "name", "description", "display_name", "title", "icon", "version", "gallery", "dev",
        "source", "settings", "remote", "bundled", "required", "autoApprove", "alwaysAllow",
        "alwaysLoad", "watchPaths", "metadata", "remoteConfigured", "extension", "extensionName",
        "codemode", "supports_parallel_tool_calls", "startup_readiness",
        "tool_input_schema_max_bytes", "oauth_token", "oauthPublicClient", "deferTools",
        "disableToolCache", "slowConnectionThresholdMs", "filterMapping",
    ] => Ignore,
    // These supply credentials or set limits, so the user must hear that they have no effect.
    ["headersHelper", "http_headers_helper"] =>
        Unapplied("no command is run for headers; use `headers` or `bearer_token_env_var`"),
    ["authProviderType", "targetAudience", "targetServiceAccount"] =>
        Unapplied("Google credentials are not fetched; use `oauth` or `bearer_token_env_var`"),
    ["oidc"] => Unapplied("no token is fetched from GitHub; use `oauth` or a variable"),
    ["sandbox"] => Unapplied("only a host's launch hook can give a server a sandbox"),
    ["sandboxEnabled", "environment_id", "experimental_environment"] => Each(common::needs_wrapper),
    ["trust"] => First(common::trust),
    ["default_tools_approval_mode"] => Unapplied("approving calls is up to the host"),
    ["omit_tools_from", "allowedTools"] => Unapplied("use `tools.include` or `tools.exclude`"),
    ["socket", "tcp"] => Unapplied("the connection goes to the entry's `url` or `command`"),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Format};

    fn spellings(tables: &[&[Key<Server>]]) -> Vec<&'static str> {
        tables.iter().copied().flatten().flat_map(|key| key.spellings).copied().collect()
    }

    /// The warnings and the error of an entry that has these keys.
    fn messages(keys: &str) -> String {
        let text = format!(r#"{{"mcpServers": {{"s": {{{keys}}}}}}}"#);
        let config = Config::parse(&text, Format::Json).unwrap();
        let error = config.entries()[0].server().err().map(|error| error.message());
        config.warnings().iter().map(|warning| warning.message()).chain(error).collect()
    }

    #[test]
    fn no_spelling_is_declared_twice() {
        let all = spellings(&[STDIO, HTTP, OAUTH, COMMON, OTHER_HOSTS]);
        assert!(all.iter().enumerate().all(|(index, key)| !all[..index].contains(key)));
    }

    #[test]
    fn each_key_of_one_transport_is_pointed_out_on_the_other() {
        for key in spellings(&[HTTP, OAUTH]) {
            let said = messages(&format!(r#""command": "run", "{key}": 1"#));
            assert!(said.contains("applies only to a server with a `url`"), "{key}: {said}");
        }
        for key in spellings(&[STDIO]) {
            let said = messages(&format!(r#""url": "http://localhost", "{key}": 1"#));
            let is_gooses = matches!(key, "envs" | "env_keys");
            assert_eq!(said.contains("only to a server with a `command`"), !is_gooses, "{key}");
        }
    }

    #[cfg(all(feature = "http", not(feature = "oauth")))]
    #[test]
    fn a_key_whose_feature_is_missing_is_an_error_unless_it_is_off() {
        let said =
            |key, value| messages(&format!(r#""url": "http://localhost", "{key}": {value}"#));
        for key in spellings(&[OAUTH]) {
            assert!(said(key, "true").contains("needs the `oauth` feature"), "{key}");
            assert_eq!(said(key, "false"), "");
        }
    }
}
