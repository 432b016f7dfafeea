//! Values that nobody may guess: PKCE verifiers, `state`, JWT ids, session ids and tokens.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// 256 bits from a cryptographic generator, as the 43 characters that RFC 7636 §4.1 recommends.
pub(crate) fn random_token() -> String {
    URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}
