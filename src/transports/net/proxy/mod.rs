//! Which proxy, if any, a URL is reached through.
//!
//! The setting comes first, then the environment, and then the `system`'s choice. `no_proxy`
//! exempts hosts from those two, and `tunnel` connects through the proxy.

mod no_proxy;
mod system;
pub(super) mod tunnel;

use std::sync::OnceLock;

pub(crate) use self::no_proxy::NoProxy;
use super::{Error, ErrorKind, Url};

/// The port of a SOCKS proxy whose URL names none (RFC 1928).
const SOCKS_PORT: u16 = 1080;

#[derive(Debug, Clone)]
pub(crate) struct Proxy {
    /// Its address and credentials. The scheme is `https` if the proxy itself speaks TLS.
    pub(super) url: Url,
    pub(super) is_socks: bool,
}

impl Proxy {
    /// Reads a proxy's URL; a bare `host:port` is an HTTP proxy. The error never quotes `text`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let parse = |scheme: &str, rest: &str| {
            Url::parse(&format!("{scheme}://{rest}")).map_err(|error| error.to_string())
        };
        match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => Ok(Self { url: parse(scheme, rest)?, is_socks: false }),
            "socks" | "socks5" | "socks5h" => {
                let with_port = format!("{}:{SOCKS_PORT}", rest.trim_end_matches('/'));
                let url = parse("http", rest)?;
                // Appending a port only parses where there was none.
                Ok(Self { url: parse("http", &with_port).unwrap_or(url), is_socks: true })
            }
            _ => Err("its scheme is not http, https or socks5".into()),
        }
    }
}

/// A proxy's URL as it was written, and where. It is parsed on use, so that a malformed variable
/// fails only the requests that it applies to.
struct ProxySetting {
    source: &'static str,
    text: String,
}

/// The proxy settings, as they were when an attempt began.
pub(super) struct Proxies {
    configured: Option<ProxySetting>,
    environment: ProxySet,
    /// Read at the first connection, since asking the system can block.
    system: OnceLock<ProxySet>,
}

#[derive(Default)]
struct ProxySet {
    http: Option<ProxySetting>,
    https: Option<ProxySetting>,
    all: Option<ProxySetting>,
    exceptions: NoProxy,
}

impl Proxies {
    pub(super) fn new(configured: Option<&str>, variable: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |names: [&'static str; 2]| {
            names.into_iter().find_map(|source| {
                let text = variable(source).filter(|text| !text.trim().is_empty())?;
                Some(ProxySetting { source, text })
            })
        };
        let exceptions = either_case(["no_proxy", "NO_PROXY"]);
        let environment = ProxySet {
            http: either_case(["http_proxy", "HTTP_PROXY"]),
            https: either_case(["https_proxy", "HTTPS_PROXY"]),
            all: either_case(["all_proxy", "ALL_PROXY"]),
            exceptions: exceptions.map(|list| NoProxy::parse(&list.text)).unwrap_or_default(),
        };
        let configured =
            configured.map(|text| ProxySetting { source: "`proxy`", text: text.into() });
        Self { configured, environment, system: OnceLock::new() }
    }

    fn system(&self) -> &ProxySet {
        self.system.get_or_init(|| system::read().map(ProxySet::from).unwrap_or_default())
    }

    pub(super) fn route(&self, url: &Url) -> Result<Option<Proxy>, Error> {
        let Some(ProxySetting { source, text }) = self.setting(url) else { return Ok(None) };
        Proxy::parse(text).map(Some).map_err(|why| {
            let message = format!("{source} is not the URL of a proxy: {why}; correct or unset it");
            Error::new(ErrorKind::Settings, message)
        })
    }

    /// The passwords of all the proxies, plain and as they go into a header.
    pub(super) fn secrets(&self) -> Vec<String> {
        let sets = [&self.environment, self.system()];
        let settings = sets.into_iter().flat_map(|set| [&set.http, &set.https, &set.all]);
        let mut secrets = Vec::new();
        for setting in settings.chain([&self.configured]).flatten() {
            let proxy = Proxy::parse(&setting.text).ok();
            if let Some(credentials) = proxy.as_ref().and_then(|proxy| proxy.url.credentials()) {
                let header = String::from_utf8_lossy(credentials.basic().as_bytes()).into_owned();
                secrets.extend([credentials.password.clone(), header]);
            }
        }
        secrets
    }

    fn setting(&self, url: &Url) -> Option<&ProxySetting> {
        if self.configured.is_some() {
            return self.configured.as_ref();
        }
        if url.is_loopback() || self.environment.exceptions.covers(url) {
            return None;
        }
        self.environment.setting(url).or_else(|| self.system().setting(url))
    }
}

impl ProxySet {
    fn setting(&self, url: &Url) -> Option<&ProxySetting> {
        let for_scheme = if url.is_https() { &self.https } else { &self.http };
        for_scheme.as_ref().or(self.all.as_ref()).filter(|_| !self.exceptions.covers(url))
    }
}

impl From<system::SystemProxies> for ProxySet {
    fn from(system: system::SystemProxies) -> Self {
        let setting = |text| ProxySetting { source: "the system's proxy setting", text };
        Self {
            http: system.http.map(setting),
            https: system.https.map(setting),
            all: system.all.map(setting),
            exceptions: NoProxy::parse(&system.exceptions),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(
        configured: Option<&str>,
        variables: &[(&str, &str)],
        url: &str,
    ) -> Result<String, String> {
        let lookup = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
        let proxies =
            Proxies { system: ProxySet::default().into(), ..Proxies::new(configured, lookup) };
        let proxy = proxies.route(&Url::parse(url).unwrap()).map_err(|error| error.to_string())?;
        Ok(proxy.map_or("direct".into(), |proxy| proxy.url.address()))
    }

    #[test]
    fn the_entry_wins_then_the_scheme_then_all_proxy() {
        let variables = [("HTTPS_PROXY", "s:1"), ("http_proxy", ""), ("all_proxy", "socks://a")];
        assert_eq!(route(Some("own:3"), &variables, "https://x.example").unwrap(), "own:3");
        assert_eq!(route(None, &variables, "https://x.example").unwrap(), "s:1");
        assert_eq!(route(None, &variables, "http://x.example").unwrap(), "a:1080");
    }

    #[test]
    fn loopback_and_exceptions_use_no_proxy_but_the_entrys_own() {
        let variables = [("ALL_PROXY", "socks5://me:pw@a:80"), ("no_proxy", "x.example")];
        for url in ["http://localhost", "http://x.example"] {
            assert_eq!(route(None, &variables, url).unwrap(), "direct");
            assert_eq!(route(Some("own:3"), &variables, url).unwrap(), "own:3");
        }
        assert_eq!(route(None, &variables, "http://y.example").unwrap(), "a:80");
    }

    #[test]
    fn a_malformed_proxy_is_an_error_that_shows_no_password() {
        for text in ["http://me:s3cret@", "ftp://me:s3cret@a", "me:s3cret@a:port", "s3cret x"] {
            let error = route(None, &[("HTTP_PROXY", text)], "http://x.example").unwrap_err();
            assert!(error.starts_with("HTTP_PROXY is not") && !error.contains("s3cret"), "{error}");
        }
    }
}
