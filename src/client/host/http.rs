//! The host's hooks into the HTTP transports.

use std::{io, sync::Arc};

use http::{HeaderMap, Request, Response};

use super::Host;
use crate::transports::net::HttpBody;

impl Host {
    /// Supplies headers that change, such as a token that the host renews itself.
    ///
    /// `headers` gets the server's name, and runs before each request. What it returns counts as
    /// secret, and yields to the server's own `headers`. An error fails that request, unsent.
    pub fn http_headers<F>(self, headers: impl Fn(&str) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<HeaderMap>> + Send + 'static,
    {
        self.with(|parts| parts.http.headers = Some(Arc::new(move |name| Box::pin(headers(name)))))
    }

    /// Supplies the value of an `identity_header` that has `value_from`.
    ///
    /// `value` gets the server's name and the text of `value_from`, once for each attempt. `None`
    /// fails the attempt.
    pub fn identity_values(
        self,
        value: impl Fn(&str, &str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.with(|parts| parts.http.identity = Some(Arc::new(value)))
    }

    /// Sends the MCP and OAuth requests of remote servers through the host's own HTTP client.
    ///
    /// `send` makes one exchange, and follows no redirect. TLS and proxies are then its business;
    /// redirects and size limits stay ours. An error of kind `ConnectionRefused` promises that
    /// nothing was sent. After any other, the call may have run.
    pub fn http_service<F>(
        self,
        send: impl Fn(Request<Vec<u8>>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<Response<HttpBody>>> + Send + 'static,
    {
        self.with(|parts| parts.http.service = Some(Arc::new(move |it| Box::pin(send(it)))))
    }
}
