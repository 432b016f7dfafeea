//! OAuth's HTTP requests, and the JSON objects that they bring. Each URL is checked, and each reply
//! is limited in time and size.

use std::time::Duration;

use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
};
use serde_json::{Map, Value};

use super::{context::OAuthContext, failures::refused, ssrf};
use crate::{
    policy::{Failure, FailureKind},
    transports::net::{self, Redirects, Request, Response, Scope, Url},
    util::clock::timeout,
};

/// Discovery asks several addresses in a row, inside an attempt's deadline.
const GET_TIMEOUT: Duration = Duration::from_secs(10);
/// Giving up on a refresh can lose its new token, so it gets longer.
const POST_TIMEOUT: Duration = Duration::from_secs(30);
/// Metadata and tokens take a few kilobytes.
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 10;

pub(super) const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(super) struct Reply {
    /// Who answered, for messages.
    pub from: String,
    /// After any redirects.
    pub url: Url,
    pub status: StatusCode,
    /// The body, if it is a JSON object. Any other body is never shown: it may hold a token.
    pub document: Option<JsonObject>,
    pub headers: HeaderMap,
    retry_after: Option<Duration>,
}

impl Reply {
    pub fn is_outage(&self) -> bool {
        self.status.is_server_error() || matches!(self.status.as_u16(), 408 | 429)
    }

    /// For a reply that brought neither what we asked for nor an OAuth error.
    pub fn failure(&self) -> Failure {
        let Self { from, status, .. } = self;
        let failure = match status.as_u16() {
            200..300 => Failure::new(FailureKind::Malformed, format!("{from} sent no JSON object")),
            400 | 401 => refused(format!("{from} answered HTTP {status}")),
            _ => Failure::new(FailureKind::Other, format!("{from} answered HTTP {status}")),
        };
        self.retry_after.into_iter().fold(failure, Failure::with_retry_after)
    }
}

/// The headers and the body of a `POST`. A request without them is a `GET`.
pub(super) type Post = (HeaderMap, String);

impl OAuthContext {
    pub fn check_url(&self, role: &str, address: &str) -> Result<Url, Failure> {
        let url =
            Url::parse(address).map_err(|error| refused(format!("refused {role}: {error}")))?;
        match ssrf::refusal_reason(&url, &self.url) {
            Some(why) => Err(refused(format!("refused {}: {why}", self.describe(role, &url)))),
            None => Ok(url),
        }
    }

    /// The headers of the server's 401 to a request without a token, if it gives one.
    ///
    /// The request is a list, which changes nothing and which every protected server protects.
    /// A legacy server takes only a `GET` at its URL.
    pub async fn probe_for_challenge(&self) -> Result<Option<HeaderMap>, Failure> {
        const LIST: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;
        let accept = HeaderValue::from_static("application/json, text/event-stream");
        for request in [Request::post(&self.url, LIST), Request::get(&self.url)] {
            let request = request
                .headers(&self.headers)
                .header(ACCEPT, accept.clone())
                .header(CONTENT_TYPE, JSON);
            let Some(response) = timeout(GET_TIMEOUT, self.client.send(request)).await else {
                continue;
            };
            let response = response.map_err(|error| self.network_failure("the server", error))?;
            if response.status == StatusCode::UNAUTHORIZED && response.url.same_origin(&self.url) {
                return Ok(Some(response.headers));
            }
        }
        Ok(None)
    }

    pub async fn request(
        &self,
        role: &str,
        address: &str,
        post: Option<&Post>,
    ) -> Result<Reply, Failure> {
        let limit = if post.is_some() { POST_TIMEOUT } else { GET_TIMEOUT };
        let url = self.check_url(role, address)?;
        let from = self.describe(role, &url);
        let timed_out = format!("{from} did not answer within {} s", limit.as_secs());
        let exchange = async {
            let response = self.follow_redirects(role, url, post).await?;
            let (status, retry_after) = (response.status, response.retry_after());
            let (url, headers) = (response.url.clone(), response.headers.clone());
            let document =
                read(response).await.map_err(|error| self.network_failure(role, error))?;
            Ok(Reply { from, url, status, document, headers, retry_after })
        };
        timeout(limit, exchange)
            .await
            .unwrap_or_else(|| Err(Failure::new(FailureKind::Timeout, timed_out)))
    }

    /// A `POST` carries secrets in its body, so it follows only a 307 or 308 within its origin.
    async fn follow_redirects(
        &self,
        role: &str,
        mut url: Url,
        post: Option<&Post>,
    ) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            // Boxed, or the futures of a login outgrow the stack of a main thread on Windows.
            let response = Box::pin(self.send(&url, post)).await;
            let response = response.map_err(|error| self.network_failure(role, error))?;
            let location = response.headers.get(LOCATION).and_then(|value| value.to_str().ok());
            let next = location
                .filter(|_| response.status.is_redirection())
                .and_then(|to| url.join(to).ok());
            let keeps_body = matches!(response.status.as_u16(), 307 | 308);
            match next {
                Some(next) if post.is_none() || (keeps_body && next.same_origin(&url)) => {
                    url = self.check_url(&format!("a redirect of {role}"), next.as_str())?;
                }
                _ => return Ok(response),
            }
        }
        Err(refused(format!(
            "{} redirects more than {MAX_REDIRECTS} times",
            self.describe(role, &url)
        )))
    }

    async fn send(&self, url: &Url, post: Option<&Post>) -> Result<Response, net::Error> {
        let is_own = url.same_origin(&self.url);
        let mut headers = if is_own { self.headers.clone() } else { HeaderMap::new() };
        headers.insert(ACCEPT, JSON);
        headers.extend(post.map(|(own, _)| own.clone()).unwrap_or_default());
        let request = post.map_or(Request::get(url), |(_, body)| Request::post(url, body.clone()));
        let request = request.headers(&headers).redirects(Redirects::Never);
        // Each request gets a new connection. One that failed on a stale pooled connection could
        // not be retried, since it may have used up its code or refresh token.
        if is_own {
            return self.client.with_own_pool().send(request).await;
        }
        let client = || self.client.for_other_sites(self.nearest_allowed(url));
        match client().send(request.clone()).await {
            // A refresh or a logout can come before any connection has shown where the server is.
            Err(error)
                if error.kind() == net::ErrorKind::PrivateAddress
                    && self.client.farthest().is_none() =>
            {
                _ = Box::pin(self.probe_for_challenge()).await;
                client().send(request).await
            }
            sent => sent,
        }
    }

    /// A server may send us no nearer to this machine than it is itself.
    fn nearest_allowed(&self, url: &Url) -> Scope {
        match self.client.farthest() {
            _ if self.url.is_loopback() => Scope::Local,
            Some(Scope::Public) | None if !ssrf::is_configured(url, self.options()) => {
                Scope::Public
            }
            _ => Scope::Private,
        }
    }

    fn describe(&self, role: &str, url: &Url) -> String {
        format!("{role} at {}", self.quote(url))
    }

    fn network_failure(&self, role: &str, error: net::Error) -> Failure {
        let message = format!("asking {role} failed: {}", self.quote(&error));
        match error.kind() {
            net::ErrorKind::LocalAddress => refused(message),
            net::ErrorKind::PrivateAddress => refused(format!(
                "{message}, and the server's is not; if you trust the issuer there, set `oauth.issuer` to it"
            )),
            // A kind such as `Unreachable` would be read as a failure of the MCP server itself.
            _ => Failure::new(FailureKind::Other, message),
        }
        .with_source(error)
    }
}

async fn read(response: Response) -> Result<Option<JsonObject>, net::Error> {
    // A server that answers every `GET` with its event stream would keep us waiting.
    if response.media_type().is_some_and(|kind| kind.eq_ignore_ascii_case("text/event-stream")) {
        return Ok(None);
    }
    let is_expected = response.status.is_success()
        && response.media_type().is_some_and(|kind| kind.ends_with("json"));
    match response.body.bytes(MAX_REPLY_BYTES).await {
        Ok(body) => Ok(JsonObject::parse(&body)),
        Err(error) if error.kind() == net::ErrorKind::TooLarge && !is_expected => Ok(None),
        Err(error) => Err(error),
    }
}

/// A field that is null, empty or of the wrong type counts as missing. The others still count.
#[derive(Clone)]
pub(super) struct JsonObject(Map<String, Value>);

impl JsonObject {
    pub fn parse(body: &[u8]) -> Option<Self> {
        serde_json::from_str(&encoding_rs::UTF_8.decode(body).0).ok().map(Self)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.0.get(name).and_then(Value::as_array).into_iter().flatten();
        items.filter_map(Value::as_str).map(str::to_owned).collect()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
    }

    /// Seconds until something ends. Zero stands for "never", and gives `None`.
    pub fn expiry(&self, name: &str) -> Option<Duration> {
        self.seconds(name).filter(|span| !span.is_zero())
    }

    /// A number of seconds, also in quotes.
    pub fn seconds(&self, name: &str) -> Option<Duration> {
        let value = self.0.get(name)?;
        let seconds = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
        Duration::try_from_secs_f64(seconds).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_may_be_quoted_and_a_senseless_one_is_missing() {
        let seconds =
            |json: &str| JsonObject::parse(format!(r#"{{"n":{json}}}"#).as_bytes())?.expiry("n");
        assert_eq!(seconds(r#""90""#), Some(Duration::from_secs(90)));
        assert_eq!(seconds("1.5"), Some(Duration::from_millis(1500)));
        for senseless in ["0", "-1", "1e300", "null", r#""NaN""#] {
            assert_eq!(seconds(senseless), None, "{senseless}");
        }
    }
}
