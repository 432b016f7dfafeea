//! Reads the CA bundle, and the client's certificate and key. A key may be encrypted as OpenSSL
//! does it, under PBES2 with PBKDF2 (RFC 8018).

use std::{path::Path, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use pkcs8::{
    der::{
        self, Decode, Reader,
        asn1::{AnyRef, OctetStringRef},
    },
    pkcs5::pbes2::{self, PBES2_OID, PBKDF2_OID, Pbkdf2Params},
    spki::{self, AlgorithmIdentifierRef as Algorithm},
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::{
    provider,
    verifiers::{self, Verifier},
};
use crate::{
    settings::http::{Network, Trust},
    transports::net::{Error, ErrorKind},
    util::{redaction::Secret, storage::read_text},
};

/// Twenty times the bundle of all public CAs.
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Default)]
pub(super) struct LoadedFiles {
    pub(super) bundle: Option<Verifier>,
    pub(super) identity: Option<Arc<CertifiedKey>>,
}

/// Blocks.
pub(super) fn read(network: &Network) -> Result<LoadedFiles, Error> {
    let bundle = match &network.trust {
        Trust::Bundle(path) => Some(bundle(&PemFile::read("CA bundle", path)?)?),
        Trust::System | Trust::Anyone => None,
    };
    let identity = network.client_cert.as_deref().map(|path| identity(path, network));
    Ok(LoadedFiles { bundle, identity: identity.transpose()? })
}

fn bundle(file: &PemFile<'_>) -> Result<Verifier, Error> {
    verifiers::bundle(file.certificates()?)
        .ok_or_else(|| file.unusable("none of its certificates is valid"))
}

fn identity(path: &Path, network: &Network) -> Result<Arc<CertifiedKey>, Error> {
    let chain = PemFile::read("client certificate", path)?.certificates()?;
    let key_file = PemFile::read("client key", network.client_key.as_deref().unwrap_or(path))?;
    let key = key_file.key(network.client_key_passphrase.as_ref())?;
    match CertifiedKey::from_der(chain, key, &provider()) {
        Ok(identity) => Ok(Arc::new(identity)),
        Err(rustls::Error::InconsistentKeys(_)) => {
            Err(key_file.unusable("it is not the key of the client certificate"))
        }
        Err(error) => Err(key_file.unusable(&error.to_string())),
    }
}

struct PemFile<'a> {
    role: &'static str,
    path: &'a Path,
    text: String,
}

impl<'a> PemFile<'a> {
    fn read(role: &'static str, path: &'a Path) -> Result<Self, Error> {
        let text = read_text(path, MAX_FILE_BYTES).map_err(|error| {
            let what = format!("cannot read the {role} {}", path.display());
            Error::with_cause(ErrorKind::Files, what, error)
        })?;
        Ok(Self { role, path, text })
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        // A block that does not parse may be a key in an old encrypted form, which `key` explains.
        let found: Vec<_> =
            CertificateDer::pem_slice_iter(self.text.as_bytes()).filter_map(Result::ok).collect();
        if found.is_empty() {
            return Err(self.unusable("it holds no certificate in PEM form"));
        }
        Ok(found)
    }

    fn key(&self, passphrase: Option<&Secret>) -> Result<PrivateKeyDer<'static>, Error> {
        if is_in(&self.text) {
            let missing = || self.unusable("it is encrypted, and no passphrase is given");
            let key = decrypt(&self.text, passphrase.ok_or_else(missing)?.expose());
            return Ok(PrivateKeyDer::Pkcs8(key.map_err(|why| self.unusable(why))?.into()));
        }
        // The parser's error is left out: it may quote a line of the key.
        PrivateKeyDer::from_pem_slice(self.text.as_bytes()).map_err(|_| {
            self.unusable("it holds no private key in PEM form; client_key names the key's file")
        })
    }

    fn unusable(&self, why: &str) -> Error {
        let message = format!("cannot use the {} {}: {why}", self.role, self.path.display());
        Error::new(ErrorKind::Files, message)
    }
}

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
