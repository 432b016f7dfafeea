//! Proofs that we hold the key to which a token is bound (DPoP, RFC 9449).

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair as _},
};
use serde_json::json;

use super::{failures::refused, jwt, store::Timestamp};
use crate::{
    policy::Failure,
    transports::net::Url,
    util::{lock::Lock, random::random_token},
};

pub(super) const ALGORITHM: &str = "ES256";
pub(super) const PROOF: HeaderName = HeaderName::from_static("dpop");
pub(super) const NONCE: HeaderName = HeaderName::from_static("dpop-nonce");
/// The error with which a server asks for the request again, with its nonce in the proof.
pub(super) const USE_NONCE: &str = "use_dpop_nonce";
pub(super) const INVALID: &str = "invalid_dpop_proof";

/// The key of one login. Its `Debug` shows the public half alone.
#[derive(Debug)]
pub(super) struct ProofKey(EcdsaKeyPair);

/// The latest nonce of one server.
#[derive(Default)]
pub(super) struct Nonce(Lock<Option<String>>);

impl Nonce {
    /// Any response may bring the next one (§8.2).
    pub fn update(&self, response: &HeaderMap) {
        if let Some(nonce) = response.get(NONCE).and_then(|value| value.to_str().ok()) {
            *self.0.lock() = Some(nonce.to_owned());
        }
    }
}

impl ProofKey {
    /// A new key, as it is stored: PKCS #8 in base64url.
    pub fn generate() -> Result<String, Failure> {
        let key = EcdsaKeyPair::generate_pkcs8(&P256, &SystemRandom::new());
        key.map(|key| URL_SAFE_NO_PAD.encode(key)).map_err(|_| refused("cannot make a DPoP key"))
    }

    pub fn parse(stored: &str) -> Option<Self> {
        let der = URL_SAFE_NO_PAD.decode(stored).ok()?;
        EcdsaKeyPair::from_pkcs8(&P256, &der, &SystemRandom::new()).ok().map(Self)
    }

    /// Binds an authorization code to this key (§10).
    pub fn thumbprint(&self) -> String {
        let [x, y] = self.coordinates();
        // RFC 7638 fixes the order of the members.
        jwt::s256(format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#))
    }

    /// The proof for one request. `token_digest` is that of the access token which it carries.
    pub fn proof(
        &self,
        method: &Method,
        url: &Url,
        token_digest: Option<&str>,
        nonce: &Nonce,
    ) -> Option<HeaderValue> {
        let [x, y] = self.coordinates();
        let jwk = json!({ "kty": "EC", "crv": "P-256", "x": x, "y": y });
        let header = json!({ "typ": "dpop+jwt", "alg": ALGORITHM, "jwk": jwk });
        let mut claims = json!({
            "jti": random_token(),
            "htm": method.as_str(),
            "htu": format!("{}{}", url.origin(), url.path()),
            "iat": Timestamp::now().seconds(),
        });
        if let Some(digest) = token_digest {
            claims["ath"] = digest.into();
        }
        if let Some(nonce) = nonce.0.lock().as_deref() {
            claims["nonce"] = nonce.into();
        }
        let sign = |message: &[u8]| {
            Some(self.0.sign(&SystemRandom::new(), message).ok()?.as_ref().to_vec())
        };
        let mut proof = HeaderValue::try_from(jwt::signed(&header, &claims, sign)?).ok()?;
        proof.set_sensitive(true);
        Some(proof)
    }

    fn coordinates(&self) -> [String; 2] {
        // An uncompressed point: one byte for its form, and then both numbers.
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        [x, y].map(|number| URL_SAFE_NO_PAD.encode(number))
    }
}
