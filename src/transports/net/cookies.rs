//! Cookies, which a load balancer sets to keep a session on one replica.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

use super::Url;
use crate::util::{lock::Lock, redaction::Secrets};

/// What RFC 6265, 6.1, asks a client to keep for one site.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

pub(super) struct CookieJar {
    /// The oldest is first.
    cookies: Lock<VecDeque<Cookie>>,
    secrets: Secrets,
}

/// It goes back only to the origin that set it, whatever wider `Domain` it names.
struct Cookie {
    set_by: Url,
    name: String,
    value: String,
    path: String,
    expires: Option<SystemTime>,
}

impl CookieJar {
    pub(super) fn new(secrets: Secrets) -> Self {
        Self { cookies: Lock::default(), secrets }
    }

    /// Takes in the cookies of a response from `url`.
    pub(super) fn store(&self, url: &Url, headers: &HeaderMap) {
        let texts = headers.get_all(SET_COOKIE).into_iter().filter_map(|it| it.to_str().ok());
        for text in texts.filter(|text| text.len() <= MAX_COOKIE_BYTES) {
            let Some(new) = Cookie::parse(text, url) else { continue };
            self.secrets.learn_cookie(new.value.trim_matches('"'));
            let mut cookies = self.cookies.lock();
            cookies.retain(|old| {
                !(old.set_by.same_origin(url) && old.name == new.name && old.path == new.path)
            });
            cookies.push_back(new);
            cookies.retain(Cookie::is_fresh);
            if cookies.len() > MAX_COOKIES {
                cookies.pop_front();
            }
        }
    }

    /// The `Cookie` of a request with these `headers`, if the jar adds to it. Its own cookies win.
    pub(super) fn header(&self, url: &Url, headers: &HeaderMap) -> Option<HeaderValue> {
        let cookies = self.cookies.lock();
        let mut matching: Vec<_> = cookies.iter().filter(|cookie| cookie.goes_to(url)).collect();
        if matching.is_empty() {
            return None;
        }
        matching.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        let own = headers.get_all(COOKIE).into_iter().flat_map(|it| str::from_utf8(it.as_bytes()));
        let mut parts: Vec<String> = own.map(String::from).collect();
        for (name, _) in parts.iter().flat_map(|part| part.split(';')).filter_map(pair) {
            matching.retain(|cookie| cookie.name != name);
        }
        parts.extend(matching.iter().map(|it| format!("{}={}", it.name, it.value)));
        let mut header = HeaderValue::try_from(parts.join("; ")).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}

impl Cookie {
    /// RFC 6265, 5.2.
    fn parse(text: &str, url: &Url) -> Option<Self> {
        let mut parts = text.split(';');
        let (name, value) = parts.next().and_then(pair).filter(|(name, _)| !name.is_empty())?;
        let attribute = |wanted: &str| {
            let mut attributes = parts.clone().filter_map(pair);
            attributes.rfind(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
        };
        let folder = url.path().rsplit_once('/').map_or("", |(folder, _)| folder);
        let path = attribute("path").filter(|path| path.starts_with('/')).unwrap_or(folder);
        let expires = match attribute("max-age").and_then(|age| age.parse::<i64>().ok()) {
            Some(..=0) => Some(SystemTime::UNIX_EPOCH),
            Some(age) => SystemTime::now().checked_add(Duration::from_secs(age.unsigned_abs())),
            None => attribute("expires").and_then(parse_date),
        };
        let is_secure = parts.clone().any(|part| part.trim().eq_ignore_ascii_case("secure"));
        let is_foreign = attribute("domain").filter(|it| !it.is_empty()).is_some_and(|domain| {
            let domain = format!(".{}", domain.trim_start_matches('.').to_ascii_lowercase());
            !format!(".{}", url.host()).ends_with(&domain)
        });
        if is_foreign || (is_secure && !url.is_https() && !url.is_loopback()) {
            return None;
        }
        let path = if path.is_empty() { "/" } else { path }.into();
        Some(Self { set_by: url.clone(), name: name.into(), value: value.into(), path, expires })
    }

    fn goes_to(&self, url: &Url) -> bool {
        let is_below =
            |rest: &str| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/');
        self.set_by.same_origin(url)
            && url.path().strip_prefix(&self.path).is_some_and(is_below)
            && self.is_fresh()
    }

    fn is_fresh(&self) -> bool {
        self.expires.is_none_or(|expires| SystemTime::now() < expires)
    }
}

/// RFC 6265, 5.1.1, which takes far more than HTTP's forms: the first word that fits each field.
fn parse_date(text: &str) -> Option<SystemTime> {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let (mut time, mut day, mut month, mut year) = (None, None, None, None);
    for word in text.to_ascii_lowercase().split(|it: char| !it.is_alphanumeric() && it != ':') {
        let number = |word: &str, digits: std::ops::RangeInclusive<usize>| {
            let length = word.bytes().take_while(u8::is_ascii_digit).count();
            word[..length].parse::<u32>().ok().filter(|_| digits.contains(&length))
        };
        let fields: Option<Vec<_>> = word.split(':').map(|it| number(it, 1..=2)).collect();
        match fields.as_deref() {
            Some(&[hour, minute, second]) if time.is_none() => time = Some((hour, minute, second)),
            Some(&[number]) if day.is_none() => day = Some(number),
            _ => {
                month = month.or(MONTHS.iter().position(|name| word.starts_with(name)));
                year = year.or(number(word, 2..=4));
            }
        }
    }
    let ((hour, minute, second), day, month) = (time?, day?, month? + 1);
    let year = match year? {
        year @ ..70 => year + 2000,
        year @ ..100 => year + 1900,
        ..1970 => return Some(SystemTime::UNIX_EPOCH),
        year => year,
    };
    humantime::parse_rfc3339(&format!(
        "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z"
    ))
    .ok()
}

fn pair(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').map(|(name, value)| (name.trim(), value.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_read_in_each_form_that_servers_write() {
        let day = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(86_410));
        for date in [
            "Fri, 02 Jan 1970 00:00:10 GMT",
            "Mon, 02-Jan-70 00:00:10 UTC",
            "Fri January 2 0:0:10 1970",
        ] {
            assert_eq!(parse_date(date), day, "{date}");
        }
        assert_eq!(parse_date("1 Jan 1601 00:00:00"), Some(SystemTime::UNIX_EPOCH));
        assert_eq!(["soon", "31 Feb 2030 00:00:00", "1 Jan 2030"].map(parse_date), [None; 3]);
    }

    #[test]
    fn a_cookie_for_another_domain_or_only_for_https_is_not_kept() {
        let is_kept = |cookie, url| Cookie::parse(cookie, &Url::parse(url).unwrap()).is_some();
        assert!(is_kept("a=1; Domain=.Example.com; Secure", "https://mcp.example.com/"));
        assert!(!is_kept("a=1; Domain=ample.com", "https://mcp.example.com/"));
        assert!(!is_kept("a=1; secure", "http://mcp.example.com/"));
    }
}
