//! Turning OAuth on or off, and logging in and out.

use super::{Server, TransportConfig};
use crate::{
    policy::{Failure, FailureKind},
    settings::oauth::{Flow, OAuth, OAuthMode, OAuthSettings},
    transports::{
        auth::{self, Account, Login},
        http::auth_inputs,
    },
};

impl Server {
    /// Turns OAuth on, with these settings.
    ///
    /// Without this call a 401 turns it on too, unless an `Authorization` header is configured.
    pub fn oauth(mut self, options: OAuth) -> Self {
        self.settings.oauth = OAuthSettings { mode: OAuthMode::On, options };
        self
    }

    /// Never uses OAuth, not even after a 401.
    pub fn no_oauth(mut self) -> Self {
        self.settings.oauth = OAuthSettings { mode: OAuthMode::Off, options: OAuth::new() };
        self
    }

    /// Logs in, through the host's [login handler](crate::Host::login_handler) or else by opening a
    /// browser, and stores the tokens. A running tether, parked or not, uses them from its next call:
    /// at once under the same [`Host`](crate::Host), and within 5 s in any other process.
    ///
    /// Cancel safety: dropping the future abandons the login, and keeps the tokens that there were.
    ///
    /// # Errors
    ///
    /// Those of [`begin_login`](Self::begin_login) and of [`Login::finish`].
    pub async fn login(&self) -> Result<(), Failure> {
        self.account()?.log_in().await
    }

    /// Begins a login, and hands back the page to show instead of opening it.
    ///
    /// ```no_run
    /// # async fn example(server: mcp_tether::Server) -> Result<(), mcp_tether::Failure> {
    /// let login = server.begin_login().await?;
    /// if let Some(prompt) = login.prompt() {
    ///     println!("log in at {}", prompt.url());
    /// }
    /// login.finish().await
    /// # }
    /// ```
    ///
    /// Cancel safety: dropping the future leaves at most a client registration behind.
    ///
    /// # Errors
    ///
    /// The server does not use OAuth, its metadata is missing or unsafe, or no client id can be had.
    pub async fn begin_login(&self) -> Result<Login, Failure> {
        self.account()?.begin_login(None).await
    }

    /// Like [`begin_login`](Self::begin_login), with `flow` in place of the configured one.
    ///
    /// Cancel safety: as for `begin_login`.
    ///
    /// # Errors
    ///
    /// As for `begin_login`, or the authorization server does not offer that flow.
    pub async fn begin_login_by(&self, flow: Flow) -> Result<Login, Failure> {
        self.account()?.begin_login(Some(flow)).await
    }

    /// Deletes the server's tokens and registrations, and asks their issuers to revoke the tokens.
    /// Returns whether there were any tokens. It works offline too. Running tethers stop using them
    /// as soon as they would see a [`login`](Self::login).
    ///
    /// Cancel safety: dropping the future may leave tokens stored, or deleted but not revoked.
    ///
    /// # Errors
    ///
    /// The server does not use OAuth, or the store cannot be changed.
    pub async fn logout(&self) -> Result<bool, Failure> {
        self.account()?.log_out().await
    }

    /// False for a server that cannot use OAuth.
    pub(crate) async fn is_logged_in(&self) -> Result<bool, Failure> {
        let Ok(account) = self.account() else { return Ok(false) };
        account.is_logged_in().await
    }

    fn account(&self) -> Result<Account, Failure> {
        let invalid = |why: &str| Failure::new(FailureKind::InvalidSettings, why);
        if self.transport != TransportConfig::Http {
            return Err(invalid("only a server with a `url` can use OAuth"));
        }
        if self.settings.oauth.mode == OAuthMode::Off {
            return Err(invalid("OAuth is turned off for this server"));
        }
        auth::validate(&self.settings.oauth.options)?;
        auth_inputs(self.context(), &self.host_or_default().parts().http).map(Account::new)
    }
}
