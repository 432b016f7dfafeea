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

mod account;
mod assertion;
mod attempts;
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
mod json_object;
mod jwt;
mod jwt_bearer;
mod login;
mod prompting;
mod reauthorize;
mod refresh;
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
    attempts::AuthAttempts,
    authorizer::{Authorizer, ChallengeOutcome},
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
