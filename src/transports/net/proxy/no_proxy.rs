//! The `NO_PROXY` grammar.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::transports::net::Url;

/// The hosts that are reached without a proxy.
#[derive(Debug, Default)]
pub(crate) struct NoProxy(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug)]
enum Hosts {
    All,
    /// Names without a dot, which Windows writes as `<local>`.
    Undotted,
    /// A domain, and every name under it.
    Domain(String),
    /// The names that end like this, from a dot on.
    Under(String),
    Range(IpNet),
}

impl NoProxy {
    /// Reads a list that is separated by commas or spaces. An entry that makes no sense is skipped.
    pub(crate) fn parse(list: &str) -> Self {
        let entries = list.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
        Self(entries.filter_map(Rule::parse).collect())
    }

    pub(crate) fn covers(&self, url: &Url) -> bool {
        self.0
            .iter()
            .any(|rule| rule.port.is_none_or(|port| port == url.port()) && rule.hosts.include(url))
    }
}

impl Rule {
    fn parse(entry: &str) -> Option<Self> {
        // The colons of a bare IPv6 address or range are not a port's.
        if let Some(range) = range(entry) {
            return Some(Self { hosts: Hosts::Range(range), port: None });
        }
        let (hosts, port) = match entry.rsplit_once(':') {
            Some((hosts, port)) => (hosts, Some(port.parse().ok()?)),
            None => (entry, None),
        };
        Some(Self { hosts: Hosts::parse(hosts)?, port })
    }
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        match (text, range(text)) {
            (_, Some(range)) => Some(Self::Range(range)),
            ("*", _) => Some(Self::All),
            ("<local>", _) => Some(Self::Undotted),
            _ => {
                let domain = text.trim_start_matches('*').trim_matches('.');
                let domain = match domain.is_ascii() {
                    true => domain.to_ascii_lowercase(),
                    false => url::Host::parse(domain).ok()?.to_string(),
                };
                let is_glob = text.starts_with("*.");
                (!domain.is_empty()).then(|| {
                    if is_glob { Self::Under(format!(".{domain}")) } else { Self::Domain(domain) }
                })
            }
        }
    }

    fn include(&self, url: &Url) -> bool {
        let name = url.host().trim_end_matches('.');
        match (self, url.ip()) {
            (Self::All, _) => true,
            (Self::Range(range), Some(ip)) => range.contains(&ip),
            (Self::Undotted, None) => !name.contains('.'),
            (Self::Under(suffix), None) => name.ends_with(suffix),
            (Self::Domain(domain), None) => {
                name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            _ => false,
        }
    }
}

fn range(text: &str) -> Option<IpNet> {
    if text.contains("]:") {
        return None;
    }
    let text = text.replace(['[', ']'], "");
    let address = text.parse::<IpAddr>().ok().map(|ip| ip.to_canonical().into());
    address.or_else(|| text.parse().ok()).or_else(|| abbreviated_range(&text))
}

/// Reads `169.254/16` and `10.*`, as the system settings of macOS and Windows write a range.
fn abbreviated_range(text: &str) -> Option<IpNet> {
    let (start, prefix) = match text.split_once('/') {
        Some(parts) => (parts.0, Some(parts.1.parse().ok()?)),
        None => (text.strip_suffix(".*")?.trim_end_matches(".*"), None),
    };
    let mut octets = [0; 4];
    let mut bits = 0;
    for (index, octet) in start.split('.').enumerate() {
        *octets.get_mut(index)? = octet.parse().ok()?;
        bits += 8;
    }
    IpNet::new(IpAddr::from(octets), prefix.unwrap_or(bits)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_covers_its_hosts_and_no_others() {
        for (list, covered, other) in [
            ("a.example", "A.example.", "ba.example"),
            ("a.example", "x.a.example", "a.example.test"),
            (".a.example", "x.y.a.example", "xa.example"),
            ("*.A.example", "x.a.example", "xa.example"),
            ("*.a.example", "x.y.a.example", "a.example"),
            ("a.example:80", "a.example", "a.example:81"),
            ("*.a.example:81", "x.a.example:81", "x.a.example"),
            ("*:81", "any.example:81", "any.example"),
            ("192.0.2.1", "192.0.2.1:9", "192.0.2.11"),
            ("2.1, a.example", "a.example", "192.0.2.1"),
            ("Bücher.example", "x.bücher.example", "bucher.example"),
            ("192.0.2.1:81", "192.0.2.1:81", "192.0.2.1"),
            ("192.0.2.0/25", "192.0.2.127", "192.0.2.128"),
            ("192.0.2.0/24:81", "192.0.2.7:81", "192.0.2.7"),
            ("2001:db8::1", "[2001:db8:0::1]:9", "[2001:db8::2]"),
            ("[2001:db8::1]", "[2001:db8::1]", "[2001:db8::2]"),
            ("[2001:db8::1]:81", "[2001:db8::1]:81", "[2001:db8::1]"),
            ("2001:db8::/32:81", "[2001:db8::5]:81", "[2001:db8::5]"),
            ("192.0/16", "192.0.2.1", "198.51.100.1"),
            ("192.0.*;<local>", "192.0.2.1", "198.51.100.1"),
            ("<local>", "wiki", "wiki.example"),
            (" , junk:port,, b.example\ta.example ,.", "a.example", "junk"),
        ] {
            let rules = NoProxy::parse(list);
            let covers = |host| rules.covers(&Url::parse(&format!("http://{host}")).unwrap());
            assert!(covers(covered), "{list} should cover {covered}");
            assert!(!covers(other), "{list} should not cover {other}");
        }
    }
}
