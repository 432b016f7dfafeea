//! A response, and the headers that every caller reads the same way.

use std::time::{Duration, SystemTime};

use http::header::{CONTENT_TYPE, DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, StatusCode};

use super::Url;
use super::body::Body;

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// Where the response came from, after any redirects.
    pub(crate) url: Url,
    /// A redirect turned the request into a `GET`, so the status is not about the `POST`.
    pub(crate) became_get: bool,
    pub(crate) body: Body,
}

impl Response {
    /// The content type without its parameters, in the server's own case.
    pub(crate) fn media_type(&self) -> Option<&str> {
        let media_type = text(&self.headers, CONTENT_TYPE)?.split([';', ',']).next()?.trim();
        (!media_type.is_empty()).then_some(media_type)
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        retry_after(&self.headers, SystemTime::now())
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let value = text(headers, RETRY_AFTER)?;
    if let Ok(seconds) = value.parse::<f64>() {
        // Capped so that adding it to a clock cannot overflow.
        return (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(u32::MAX.into())));
    }
    // A date is measured against the server's clock where it gave one: ours may be off.
    let sent = text(headers, DATE).and_then(|date| httpdate::parse_http_date(date).ok());
    let until = httpdate::parse_http_date(value).ok()?;
    Some(until.duration_since(sent.unwrap_or(now)).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(pairs: &[(HeaderName, &str)]) -> Option<Duration> {
        let headers = pairs.iter().map(|(name, value)| (name.clone(), value.parse().unwrap()));
        retry_after(&headers.collect(), SystemTime::UNIX_EPOCH)
    }

    #[test]
    fn retry_after_takes_seconds_and_dates() {
        let date = "Thu, 01 Jan 1970 00:01:00 GMT";
        assert_eq!(wait(&[(RETRY_AFTER, "1.5")]), Some(Duration::from_millis(1500)));
        assert_eq!(wait(&[(RETRY_AFTER, date)]), Some(Duration::from_secs(60)));
        let sent = (DATE, "Thu, 01 Jan 1970 00:00:50 GMT");
        assert_eq!(wait(&[(RETRY_AFTER, date), sent]), Some(Duration::from_secs(10)));
    }

    #[test]
    fn an_absurd_retry_after_is_ignored_or_capped() {
        for value in ["-1", "NaN", "soon", ""] {
            assert_eq!(wait(&[(RETRY_AFTER, value)]), None, "{value}");
        }
        assert_eq!(wait(&[(RETRY_AFTER, "1e300")]), Some(Duration::from_secs(u32::MAX.into())));
    }
}
