//! An access token, ready for a request.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, header::AUTHORIZATION};

use super::{
    dpop::{self, Nonce, ProofKey},
    jwt,
    store::{Timestamp, Tokens},
};
use crate::{policy::Failure, transports::net::Request};

/// A token is refreshed this long before it expires, or in the last fifth of a shorter lifetime.
const REFRESH_MARGIN: Duration = Duration::from_secs(60);
/// After an early refresh has failed, calls use the token that they have for this long.
const REFRESH_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct Token {
    header: HeaderValue,
    /// For DPoP: the key that the token is bound to, and the token's digest.
    binding: Option<Arc<(ProofKey, String)>>,
    obtained_at: Timestamp,
    expires_at: Option<Timestamp>,
    refresh_at: Option<Timestamp>,
    /// Why an expired token was not refreshed. It is sent anyway, as the server's clock may differ.
    pub(super) refresh_failure: Option<Failure>,
}

impl Token {
    /// `None` for text that cannot be a header, or a key that is none.
    pub(super) fn new(tokens: &Tokens) -> Option<Self> {
        let Tokens { obtained_at, expires_at, .. } = *tokens;
        let (scheme, binding) = if tokens.is_bound {
            let key = ProofKey::parse(tokens.params.dpop_key.as_deref()?)?;
            ("DPoP", Some(Arc::new((key, jwt::s256(&tokens.access_token)))))
        } else {
            ("Bearer", None)
        };
        let mut header = HeaderValue::try_from(format!("{scheme} {}", tokens.access_token)).ok()?;
        header.set_sensitive(true);
        let refresh_at = expires_at.filter(|_| tokens.can_be_refreshed()).map(|end| {
            let life = end.since(obtained_at);
            obtained_at.after(life - REFRESH_MARGIN.min(life / 5))
        });
        Some(Self { header, binding, obtained_at, expires_at, refresh_at, refresh_failure: None })
    }

    pub(super) fn add_to<'a>(&self, request: Request<'a>, nonce: &Nonce) -> Request<'a> {
        let request = request.header(AUTHORIZATION, self.header.clone());
        let proof = self.binding.as_deref().and_then(|(key, digest)| {
            key.proof(request.method(), request.url(), Some(digest), nonce)
        });
        proof.into_iter().fold(request, |request, proof| request.header(dpop::PROOF, proof))
    }

    /// Whether it comes with a DPoP proof, which holds for one URL alone.
    pub fn is_bound(&self) -> bool {
        self.binding.is_some()
    }

    pub(super) fn needs_refresh(&self) -> bool {
        self.refresh_at.is_some_and(Timestamp::has_passed)
    }

    pub(super) fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(Timestamp::has_passed)
    }

    pub(super) fn postpone_refresh(&mut self) {
        if self.needs_refresh() {
            self.refresh_at = self.expires_at.min(Some(Timestamp::now().after(REFRESH_PAUSE)));
        }
    }
}

/// Some issuers answer a refresh with the same token and a new expiry.
impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.header == other.header && self.obtained_at == other.obtained_at
    }
}
