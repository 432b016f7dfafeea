//! The host's hooks into the transports.

#[cfg(feature = "stdio")]
mod stdio {
    use std::{io, path::PathBuf, process::Command, sync::Arc};

    use crate::client::host::Host;
    use crate::transports::stdio::Launch;

    impl Host {
        /// Asks `prepare` before each launch, which it may refuse or [wrap](Launch::wrap) in a sandbox.
        ///
        /// It runs before the command is looked up, and its time is not the attempt's. An error of kind
        /// `PermissionDenied` is a refusal, which parks the server. Any other error, or a panic, fails
        /// that attempt. Several hooks run in the order in which they were added.
        pub fn on_launch<F>(self, prepare: impl Fn(Launch) -> F + Send + Sync + 'static) -> Self
        where
            F: Future<Output = io::Result<Launch>> + Send + 'static,
        {
            self.with(|parts| parts.stdio.on_launch.push(Arc::new(move |it| Box::pin(prepare(it)))))
        }

        /// Calls `adjust` with the server's name and its command, just before each spawn.
        ///
        /// It may change anything. A command that it puts in this one's place inherits the server's
        /// variables, never the host's. The standard streams and the process group are set afterwards.
        /// It must not block.
        pub fn adjust_command(
            self,
            adjust: impl Fn(&str, &mut Command) + Send + Sync + 'static,
        ) -> Self {
            self.with(|parts| parts.stdio.adjust_command = Some(Arc::new(adjust)))
        }

        /// Calls `receive` with the server's name and each line of its stderr. It must not block.
        ///
        /// Configured secrets are scrubbed. Control characters are not: escape them for a terminal.
        pub fn on_stderr(self, receive: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
            self.with(|parts| parts.stdio.on_stderr = Some(Arc::new(receive)))
        }

        /// Appends the stderr of every server to one file, each line after its server's name.
        ///
        /// Configured secrets are scrubbed, and control characters escaped. The file is opened for each
        /// write, so it can be rotated. If it cannot be written, the server runs anyway.
        pub fn stderr_log(self, file: impl Into<PathBuf>) -> Self {
            self.with(|parts| parts.stdio.stderr_log = Some(file.into().into()))
        }
    }
}

#[cfg(feature = "http")]
mod http {
    use std::{io, sync::Arc};

    use http::{HeaderMap, Request, Response};

    use crate::client::host::Host;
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
            self.with(|parts| {
                parts.http.headers = Some(Arc::new(move |name| Box::pin(headers(name))))
            })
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
}

#[cfg(feature = "oauth")]
mod oauth {
    use std::{error::Error, sync::Arc};

    use crate::client::host::Host;
    use crate::transports::auth::{Answer, Prompt, TokenStore};

    impl Host {
        /// Keeps tokens in `store`, not in files under the state directory.
        pub fn token_store(self, store: impl TokenStore) -> Self {
            self.with(|parts| parts.http.oauth.store = Some(Arc::new(store)))
        }

        /// Lets a login start when a server asks for one. Without a handler, the server parks.
        ///
        /// It runs for a server's first attempt, a call and a reconnect, and never for a retry or a
        /// probe. One runs at a time, for at most [`OAuth::timeout`](crate::auth::OAuth::timeout), while
        /// that server's other deadlines are paused. Its future is dropped when the login ends; an
        /// error from it declines the login.
        ///
        /// ```
        /// use mcp_tether::{Host, auth::Answer};
        ///
        /// let host = Host::default().login_handler(|prompt| async move {
        ///     eprintln!("log in to {} at {}", prompt.server(), prompt.url());
        ///     prompt.open_browser().await?;
        ///     Ok(Answer::Shown)
        /// });
        /// ```
        pub fn login_handler<F>(self, handler: impl Fn(Prompt) -> F + Send + Sync + 'static) -> Self
        where
            F: Future<Output = Result<Answer, Box<dyn Error + Send + Sync>>> + Send + 'static,
        {
            self.with(|parts| {
                parts.http.oauth.handler = Some(Arc::new(move |prompt| Box::pin(handler(prompt))))
            })
        }
    }
}
