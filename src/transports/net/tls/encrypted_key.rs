//! Decrypts a PKCS #8 key under PBES2 with PBKDF2 (RFC 8018), which is what OpenSSL writes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pkcs8::der::asn1::{AnyRef, OctetStringRef};
use pkcs8::der::{self, Decode, Reader};
use pkcs8::pkcs5::pbes2::{self, PBES2_OID, PBKDF2_OID, Pbkdf2Params};
use pkcs8::spki::{self, AlgorithmIdentifierRef as Algorithm};

const BEGIN: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
const LEGACY_HEADER: &str = "Proc-Type: 4,ENCRYPTED";
const UNSUPPORTED: &str =
    "its encryption is not supported; convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";

/// Ten times what is advised for passwords; a damaged count must not keep a thread for hours.
const MAX_ROUNDS: u32 = 10_000_000;

pub(super) fn is_in(pem: &str) -> bool {
    pem.contains(BEGIN) || pem.contains(LEGACY_HEADER)
}

/// The key in plain PKCS #8, or why not.
pub(super) fn decrypt(pem: &str, passphrase: &str) -> Result<Vec<u8>, &'static str> {
    // The PEM reader of rustls skips this block, and that of `pkcs8` takes nothing beside it.
    let block = pem.split_once(BEGIN).and_then(|(_, rest)| rest.split('-').next());
    let digits: String = block.ok_or(UNSUPPORTED)?.split_whitespace().collect();
    let der = BASE64_STANDARD.decode(digits).map_err(|_| "it is damaged")?;
    let (scheme, ciphertext) = decode(&der).map_err(|_| UNSUPPORTED)?;
    if scheme.kdf.pbkdf2().is_none_or(|kdf| kdf.iteration_count > MAX_ROUNDS) {
        return Err(UNSUPPORTED);
    }
    let key = scheme.decrypt(passphrase, ciphertext).ok();
    // One wrong passphrase in 256 gives valid padding.
    key.filter(|key| AnyRef::from_der(key).is_ok()).ok_or("the passphrase is wrong")
}

/// Stands in for `EncryptedPrivateKeyInfo`, which refuses keys that are in use: in `pkcs8` 0.10,
/// PyCryptodome's, whose hash lacks a NULL parameter; in 0.11, those with over 32 bytes of salt.
fn decode(der: &[u8]) -> spki::Result<(pbes2::Parameters<'_>, &[u8])> {
    let (scheme, ciphertext): (Algorithm, OctetStringRef) = pair(AnyRef::from_der(der)?)?;
    scheme.assert_algorithm_oid(PBES2_OID)?;
    let (kdf, cipher): (Algorithm, Algorithm) = pair(scheme.parameters_any()?)?;
    kdf.assert_algorithm_oid(PBKDF2_OID)?;
    let with_null = |hash| Algorithm { parameters: Some(AnyRef::NULL), ..hash }.try_into();
    let kdf = kdf.parameters_any()?.sequence(|fields| {
        Ok(Pbkdf2Params {
            salt: OctetStringRef::decode(fields)?.as_bytes(),
            iteration_count: fields.decode()?,
            key_length: fields.decode()?,
            prf: Option::decode(fields)?.map(with_null).transpose()?.unwrap_or_default(),
        })
    })?;
    let scheme = pbes2::Parameters { kdf: kdf.into(), encryption: cipher.try_into()? };
    Ok((scheme, ciphertext.as_bytes()))
}

fn pair<'a, A: Decode<'a>, B: Decode<'a>>(sequence: AnyRef<'a>) -> der::Result<(A, B)> {
    sequence.sequence(|fields| Ok((fields.decode()?, fields.decode()?)))
}
