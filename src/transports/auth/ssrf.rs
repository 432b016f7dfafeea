//! Guards against request forgery (SSRF): where a server's metadata may send us, or a browser.

use crate::{
    settings::oauth::OAuth,
    transports::net::{Scope, Url},
};

/// Why `endpoint` must not be used on behalf of `server`, if it must not.
pub(super) fn refusal_reason(endpoint: &Url, server: &Url) -> Option<&'static str> {
    if endpoint.credentials().is_some() {
        return Some("it contains a user name");
    }
    if endpoint.is_loopback() {
        return (!server.is_loopback())
            .then_some("a remote server may not point at a loopback address");
    }
    if !endpoint.is_https() {
        return Some("it is plain http, and OAuth needs https");
    }
    let is_local = endpoint.ip().is_some_and(|ip| Scope::of(ip) == Scope::Local);
    (is_local && !endpoint.same_origin(server)).then_some("it is a loopback or link-local address")
}

/// Whether the settings have chosen `url`'s origin, so that it may be on a private network.
pub(super) fn is_configured(url: &Url, options: &OAuth) -> bool {
    let mut issuers = options.issuer.iter().chain(&options.idp_issuer);
    issuers.any(|issuer| Url::parse(issuer).is_ok_and(|issuer| issuer.same_origin(url)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REMOTE: &str = "https://mcp.example/mcp";
    const LOCAL: &str = "http://127.0.0.1:8000/mcp";

    fn allows(endpoint: &str, server: &str) -> bool {
        refusal_reason(&Url::parse(endpoint).unwrap(), &Url::parse(server).unwrap()).is_none()
    }

    #[test]
    fn a_remote_server_cannot_name_a_loopback_or_link_local_address_in_any_spelling() {
        let hosts = "localhost LOCALHOST. a.localhost 127.0.0.1 127.9.9.9 127.1 127.0.0.1. 2130706433 \
            0x7f000001 0177.0.0.1 0.0.0.0 [::1] [::] [::ffff:127.0.0.1] [::127.0.0.1] 169.254.7.7 \
            [::ffff:169.254.7.7] [64:ff9b::169.254.7.7] [fe80::1]";
        for host in hosts.split_whitespace() {
            assert!(!allows(&format!("https://{host}/token"), REMOTE), "{host}");
        }
    }

    #[test]
    fn plain_http_is_for_loopback_on_behalf_of_loopback_alone() {
        assert!(allows("http://localhost:9/token", LOCAL) && allows("http://[::1]:9/token", LOCAL));
        assert!(!allows("http://auth.example/token", LOCAL));
        assert!(!allows("http://auth.example/token", REMOTE));
        assert!(!allows("http://mcp.example/token", "http://mcp.example/mcp"));
        assert!(!allows("https://169.254.7.7/token", LOCAL));
    }

    #[test]
    fn the_spelling_of_any_other_https_url_is_no_reason() {
        for host in ["auth.example", "1password.example", "10.0.0.5", "[2001:db8::1]"] {
            assert!(allows(&format!("https://{host}/token"), REMOTE), "{host}");
        }
        assert!(!allows("https://auth.example@other.example/", REMOTE));
    }
}
