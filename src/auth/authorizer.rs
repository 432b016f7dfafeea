//! What the HTTP transports call: the token for a request, and the answer to a 401 or a 403.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};

use super::{
    challenge::Demand,
    keeper::Keeper,
    mend::{Desk, Mending},
    realm::{Inputs, Realm},
    token::Token,
    tries::Tries,
};
use crate::policy::Failure;

/// One for each server, kept across its attempts. Clones share everything.
#[derive(Clone)]
pub(crate) struct Authorizer {
    keeper: Arc<Keeper>,
    desk: Arc<Desk>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// There is another token: send the message again.
    Mended,
    /// The refusal has nothing to do with OAuth.
    NotOurs,
}

impl Authorizer {
    pub fn new(inputs: Inputs) -> Self {
        Self { keeper: Arc::new(Keeper::new(Realm::new(inputs))), desk: Arc::default() }
    }

    /// The token for the next request, renewed first if it is about to expire.
    pub async fn token(&self) -> Option<Token> {
        self.keeper.token().await
    }

    /// The token at hand, without any I/O.
    pub fn cached(&self) -> Option<Token> {
        self.keeper.cached()
    }

    /// Has the store read again, so that an attempt sees a login or logout made elsewhere.
    pub fn wake(&self) {
        self.keeper.forget();
    }

    /// Waits briefly for a renewal under way, which the end of the process would cut in half.
    pub async fn settle(&self) {
        self.keeper.settle().await;
    }

    /// Answers a 401, a 403 or a login page, given to a request that carried `used`. The host's login
    /// handler may run only if the request is `attended`.
    pub async fn challenged(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        used: Option<&Token>,
        attended: bool,
        tries: &mut Tries,
    ) -> Result<Verdict, Failure> {
        let speaks_oauth = self.keeper.realm.is_configured() || used.is_some();
        let Some(demand) = Demand::read(headers).or_else(|| speaks_oauth.then(Demand::default))
        else {
            return Ok(Verdict::NotOurs);
        };
        if status == StatusCode::FORBIDDEN && !demand.insufficient_scope {
            return Ok(Verdict::NotOurs);
        }
        let mending =
            Mending { keeper: &self.keeper, desk: &self.desk, demand, status, used, attended };
        // Boxed, to keep the future of every call small.
        Box::pin(mending.run(tries)).await.map(|()| Verdict::Mended)
    }
}
