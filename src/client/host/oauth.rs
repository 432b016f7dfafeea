//! The OAuth methods of the builder.

use std::{error::Error, sync::Arc};

use super::Host;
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
