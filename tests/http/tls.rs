//! TLS, with certificates that are made for each test.

use std::{
    fs,
    net::SocketAddr,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use mcp_tether::{FailureKind, Server};
use pkcs8::{PrivateKeyInfo, der::pem::LineEnding, pkcs5::pbes2};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};
use tempfile::TempDir;
use tokio::{io::copy_bidirectional, net::TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::{
    assert_says, assert_works, connect, refusal, server,
    site::{Answer, Listener, Site},
};

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: TempDir,
}

pub struct Identity(Certificate, KeyPair);

fn named(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

fn as_authority(name: &str) -> CertificateParams {
    let mut parameters = named(name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let issuer = CertifiedIssuer::self_signed(as_authority(name), KeyPair::generate().unwrap());
        Self { issuer: issuer.unwrap(), directory: tempfile::tempdir().unwrap() }
    }

    pub fn issue(&self, name: &str) -> Identity {
        self.sign(&named(name))
    }

    pub fn trusted_by(&self, server: Server) -> Server {
        server.ca_bundle(self.file("ca.pem", &self.issuer.pem()))
    }

    fn sign(&self, parameters: &CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        Identity(parameters.signed_by(&key, &self.issuer).unwrap(), key)
    }

    fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }
}

/// Ends TLS in front of a plain server.
pub struct Front {
    pub listener: Listener,
    pub connections: Arc<AtomicUsize>,
}

#[allow(deprecated, reason = "ring is the only provider that is linked")]
pub fn acceptor(identity: &Identity, clients: Option<&Authority>, protocol: &str) -> TlsAcceptor {
    let builder = match clients {
        None => ServerConfig::builder().with_no_client_auth(),
        Some(authority) => {
            let mut roots = RootCertStore::empty();
            roots.add(authority.issuer.der().clone()).unwrap();
            let verifier = WebPkiClientVerifier::builder(roots.into()).build().unwrap();
            ServerConfig::builder().with_client_cert_verifier(verifier)
        }
    };
    let key = identity.1.serialize_der().try_into().unwrap();
    let mut config = builder.with_single_cert(vec![identity.0.der().clone()], key).unwrap();
    config.alpn_protocols = vec![protocol.into()];
    TlsAcceptor::from(Arc::new(config))
}

impl Front {
    pub async fn new(identity: &Identity, behind: SocketAddr) -> Self {
        Self::with(acceptor(identity, None, "http/1.1"), behind).await
    }

    pub async fn with(acceptor: TlsAcceptor, behind: SocketAddr) -> Self {
        let connections = Arc::new(AtomicUsize::new(0));
        let counted = connections.clone();
        let listener = Listener::start(move |stream, number| {
            counted.store(number, SeqCst);
            let accepting = acceptor.accept(stream).into_fallible();
            async move {
                match accepting.await {
                    Ok(mut stream) => {
                        copy_bidirectional(&mut stream, &mut TcpStream::connect(behind).await?)
                            .await
                            .map(drop)
                    }
                    // Closing on unread bytes would reset the connection, and the alert with it.
                    Err((_, mut stream)) => {
                        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
                    }
                }
            }
        });
        Self { listener: listener.await, connections }
    }

    pub fn url(&self) -> String {
        format!("https://localhost:{}/mcp", self.listener.address.port())
    }
}

#[tokio::test]
async fn a_private_ca_is_trusted_only_through_its_bundle_or_without_verification() {
    let (ca, site) = (Authority::new("ca"), Site::healthy().await);
    let front = Front::new(&ca.issue("localhost"), site.address()).await;
    let failure = refusal(Authority::new("other").trusted_by(server(front.url()))).await;
    assert_says(&failure, FailureKind::CertificateRejected, "ssl_verify");
    assert!(refusal(server(front.url())).await.to_string().contains("ssl_verify"));
    assert!(site.journal().is_empty());

    assert_works(&connect(ca.trusted_by(server(front.url()))).await).await;
    assert_works(&connect(server(front.url()).ssl_verify(false)).await).await;
}

#[tokio::test]
async fn an_expired_certificate_or_one_for_another_name_is_rejected_with_that_cause() {
    let (ca, site) = (Authority::new("ca"), Site::healthy().await);
    let mut expired = named("localhost");
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    for (identity, words) in
        [(ca.sign(&expired), "expired"), (ca.issue("other.example"), "other.example")]
    {
        let front = Front::new(&identity, site.address()).await;
        let failure = refusal(ca.trusted_by(server(front.url()))).await;
        assert_says(&failure, FailureKind::CertificateRejected, words);
    }
}

#[tokio::test]
async fn a_self_signed_ca_certificate_can_be_its_own_bundle_if_its_name_and_dates_hold() {
    let (files, site) = (Authority::new("files"), Site::healthy().await);
    for (name, last_year, is_good) in
        [("localhost", 4000, true), ("localhost", 2001, false), ("other", 4000, false)]
    {
        let (mut parameters, key) = (as_authority(name), KeyPair::generate().unwrap());
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let identity = Identity(parameters.self_signed(&key).unwrap(), key);
        let front = Front::new(&identity, site.address()).await;
        let server = server(front.url()).ca_bundle(files.file("own.pem", &identity.0.pem()));
        assert_eq!(
            mcp_tether::Tether::connect(server).await.is_ok(),
            is_good,
            "{name} {last_year}"
        );
    }
}

fn encrypted(key: &KeyPair, passphrase: &str) -> String {
    let der = key.serialize_der();
    let scheme = pbes2::Parameters::pbkdf2_sha256_aes256cbc(2048, b"saltsalt", &[7; 16]).unwrap();
    let sealed =
        PrivateKeyInfo::try_from(&der[..]).unwrap().encrypt_with_params(scheme, passphrase);
    sealed.unwrap().to_pem("ENCRYPTED PRIVATE KEY", LineEnding::CRLF).unwrap().to_string()
}

#[tokio::test]
async fn a_client_certificate_works_in_each_of_its_three_forms_and_is_missed_without() {
    let (ca, site) = (Authority::new("ca"), Site::healthy().await);
    let front =
        Front::with(acceptor(&ca.issue("localhost"), Some(&ca), "http/1.1"), site.address()).await;
    let base = || ca.trusted_by(server(front.url()));
    let Identity(certificate, key) = ca.issue("client");
    let with_certificate = || base().client_cert(ca.file("cert.pem", &certificate.pem()));
    for server in [
        base().client_cert(ca.file("both.pem", &(key.serialize_pem() + &certificate.pem()))),
        with_certificate().client_key(ca.file("key.pem", &key.serialize_pem())),
        with_certificate()
            .client_key(ca.file("sealed.pem", &encrypted(&key, "s3cret")))
            .client_key_passphrase("s3cret"),
    ] {
        assert_works(&connect(server).await).await;
    }
    assert_says(&refusal(base()).await, FailureKind::CertificateRejected, "client_cert");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named_with_the_cause_before_any_connection() {
    let (ca, site) = (Authority::new("ca"), Site::healthy().await);
    let Identity(certificate, key) = ca.issue("client");
    let base = || server(site.url());
    let with_key = |name, text: &str| {
        base().client_cert(ca.file("cert.pem", &certificate.pem())).client_key(ca.file(name, text))
    };
    let sealed = encrypted(&key, "right");
    for (server, words) in [
        (base().ca_bundle(ca.directory.path().join("missing.pem")), "missing.pem"),
        (base().ca_bundle(ca.directory.path()), "not a regular file"),
        (base().ca_bundle(ca.file("junk.pem", "junk")), "junk.pem: it holds no certificate"),
        (with_key("a", "junk"), "no private key"),
        (with_key("b", &ca.issue("other").1.serialize_pem()), "not the key of"),
        (with_key("c", &sealed), "no passphrase"),
        (with_key("d", &sealed).client_key_passphrase("other"), "passphrase is wrong"),
        (with_key("e", "Proc-Type: 4,ENCRYPTED").client_key_passphrase("other"), "openssl pkcs8"),
    ] {
        assert_says(&refusal(server).await, FailureKind::CertificateFiles, words);
    }
    assert!(site.journal().is_empty());
}

#[tokio::test]
async fn a_redirect_from_https_to_http_is_refused() {
    let (ca, plain) = (Authority::new("ca"), Site::healthy().await);
    let url = plain.url();
    let site = Site::start(move |_| Answer::redirect(307, &url)).await;
    let front = Front::new(&ca.issue("localhost"), site.address()).await;
    let failure = refusal(ca.trusted_by(server(front.url()))).await;
    assert_says(&failure, FailureKind::RedirectRefused, "from https to http");
    assert!(plain.journal().is_empty());
}
