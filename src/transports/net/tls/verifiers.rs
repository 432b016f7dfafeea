//! The three ways to verify a server's certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::sync::OnceCell;

use super::provider;
use crate::util::unwind::blocking;

pub(super) type Verifier = Arc<dyn ServerCertVerifier>;

/// The system's trust store. It takes milliseconds to load, so that happens once, on first use.
pub(super) async fn system() -> Result<Verifier, Error> {
    static SYSTEM: OnceCell<Verifier> = OnceCell::const_new();
    let load = async || {
        let loading = blocking(|| {
            rustls_platform_verifier::Verifier::new(provider()).map(|ok| Arc::new(ok) as Verifier)
        });
        loading.await.map_err(|error| Error::General(error.to_string()))?
    };
    SYSTEM.get_or_try_init(load).await.cloned()
}

/// Trusts the certificates of a bundle, and no others.
pub(super) fn bundle(certificates: Vec<CertificateDer<'static>>) -> Option<Verifier> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
    let bundle = Bundle { chains: chains.build().ok()?, certificates };
    Some(Arc::new(CustomVerifier(Some(bundle))))
}

/// Trusts anyone who holds the key of the certificate that they show.
pub(super) fn accept_any() -> Verifier {
    Arc::new(CustomVerifier(None))
}

#[derive(Debug)]
struct CustomVerifier(Option<Bundle>);

#[derive(Debug)]
struct Bundle {
    chains: Arc<WebPkiServerVerifier>,
    certificates: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for CustomVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(bundle) = &self.0 else { return Ok(ServerCertVerified::assertion()) };
        match bundle.chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as a CA, which webpki refuses as
            // a server's own, after it has checked the dates. The user named this very certificate.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if bundle.certificates.contains(leaf) =>
            {
                verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &provider().signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &provider().signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
