//! TLS: whom we trust, and how we prove who we are.
//!
//! It builds rustls's configuration from the certificates and keys that `files` reads, and one of
//! the `verifiers`.

mod files;
mod verifiers;

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use tokio_rustls::TlsConnector;

use self::files::LoadedFiles;
use super::dial::Io;
use super::{Error, ErrorKind, Url};
use crate::settings::http::{Network, Trust};
use crate::util::lock::Lock;
use crate::util::unwind::blocking;

pub(super) struct Tls {
    network: Network,
    loaded: Lock<Option<LoadedFiles>>,
    /// Kept, because it remembers sessions to resume.
    for_servers: Lock<Option<Arc<ClientConfig>>>,
}

impl Tls {
    pub(super) fn new(network: Network) -> Self {
        Self { network, loaded: Lock::default(), for_servers: Lock::default() }
    }

    pub(super) fn network(&self) -> &Network {
        &self.network
    }

    /// Reads the files that the settings name, for all connections from now on.
    pub(super) async fn read_files(&self) -> Result<(), Error> {
        let Network { trust, client_cert, .. } = &self.network;
        if matches!(trust, Trust::Bundle(_)) || client_cert.is_some() {
            let network = self.network.clone();
            let reading = blocking(move || files::read(&network)).await;
            let interrupted =
                |error| Error::with_cause(ErrorKind::Files, "cannot read files", error);
            *self.loaded.lock() = Some(reading.map_err(interrupted)??);
            *self.for_servers.lock() = None;
        }
        Ok(())
    }

    /// Runs the handshake with a server. The flag says whether it chose HTTP/2.
    pub(super) async fn connect_to_server(&self, url: &Url, io: Io) -> Result<(Io, bool), Error> {
        let cached = self.for_servers.lock().clone();
        let config = match cached {
            Some(config) => config,
            None => {
                let config = self.config(&[b"h2", b"http/1.1"]).await?;
                self.for_servers.lock().insert(config).clone()
            }
        };
        handshake(config, url, io).await
    }

    pub(super) async fn connect_to_proxy(&self, url: &Url, io: Io) -> Result<Io, Error> {
        Ok(handshake(self.config(&[b"http/1.1"]).await?, url, io).await?.0)
    }

    async fn config(&self, protocols: &[&[u8]]) -> Result<Arc<ClientConfig>, Error> {
        if self.loaded.lock().is_none() {
            self.read_files().await?;
        }
        let LoadedFiles { bundle, identity } = self.loaded.lock().clone().unwrap_or_default();
        let unusable = |error| {
            let what = "cannot load the system's trust store (ssl_verify can name a CA bundle)";
            Error::with_cause(ErrorKind::Files, what, error)
        };
        let verifier = match (bundle, &self.network.trust) {
            (Some(bundle), _) => bundle,
            (None, Trust::Anyone) => verifiers::accept_any(),
            (None, _) => verifiers::system().await.map_err(unusable)?,
        };
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let mut config = match identity {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
        Ok(Arc::new(config))
    }
}

/// Chosen here, and not the process's default: a host may link two providers, and install none.
#[allow(deprecated, reason = "its successor, aws-lc-rs, is a large C build for every host")]
pub(crate) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

async fn handshake(config: Arc<ClientConfig>, url: &Url, io: Io) -> Result<(Io, bool), Error> {
    let what = || format!("no TLS connection to {}", url.address());
    let name = ServerName::try_from(url.host().to_owned())
        .map_err(|error| Error::with_cause(ErrorKind::Settings, what(), error))?;
    let stream = TlsConnector::from(config).connect(name, io).await.map_err(|error| {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        let hint = match cause {
            Some(rustls::Error::InvalidMessage(_)) => " (should the URL start with http://?)",
            _ => "",
        };
        Error::with_cause(ErrorKind::Unreachable, what() + hint, error)
    })?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok((Box::new(stream), is_http2))
}
