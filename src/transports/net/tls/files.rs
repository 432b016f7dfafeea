//! Reads the CA bundle, and the client's certificate and key.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::verifiers::{self, Verifier};
use super::{encrypted_key, provider};
use crate::settings::http::{Network, Trust};
use crate::transports::net::{Error, ErrorKind};
use crate::util::redaction::Secret;
use crate::util::storage::read_text;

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
        if encrypted_key::is_in(&self.text) {
            let missing = || self.unusable("it is encrypted, and no passphrase is given");
            let key = encrypted_key::decrypt(&self.text, passphrase.ok_or_else(missing)?.expose());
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
