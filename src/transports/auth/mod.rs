//! OAuth: logging in to a remote server, and staying logged in.
//!
//! A 401 turns it on, and [`OAuth`] holds what cannot be discovered. Only the host starts a login:
//! with [`Server::login`](crate::Server::login), with
//! [`Server::begin_login`](crate::Server::begin_login) to show the page itself, or by supplying a
//! [login handler](crate::Host::login_handler). Tokens go to files under the state directory, or to
//! the host's [`TokenStore`], and are refreshed once however many tasks and processes share them.
//!
//! ```no_run
//! use mcp_tether::{Server, Tether};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let server = Server::http("https://mcp.example.com/mcp");
//! server.login().await?;
//! let tether = Tether::connect(server).await?;
//! # Ok(()) }
//! ```

// The HTTP transport asks the `authorizer` for a token, which the `token_manager` caches from the
// `store`. After a 401, `reauthorize` tries a newer stored token, a refresh, and then a `login`.
// A login finds the authorization server by `discovery`, gets a client id by `registration`, runs
// one of the `flows`, and trades its grant for tokens through the `token_client`. Every request goes
// through `fetch`.

mod account;
mod assertion;
mod authorizer;
pub(crate) mod challenge;
mod context;
mod credentials;
mod discovery;
mod dpop;
mod failures;
mod fetch;
mod flows;
mod hooks;
mod issuer;
mod jwt;
mod jwt_bearer;
mod login;
mod prompting;
mod reauthorize;
mod registration;
mod scopes;
mod ssrf;
mod store;
mod token;
mod token_client;
mod token_manager;
mod validate;

pub(crate) use self::{
    account::Account,
    authorizer::{AuthAttempts, Authorizer, ChallengeOutcome},
    context::OAuthInputs,
    hooks::Hooks,
    token::Token,
    validate::validate,
};
pub use self::{
    hooks::{Answer, Prompt},
    login::Login,
    store::TokenStore,
};
pub use crate::settings::oauth::{Flow, OAuth, UnknownFlow};
