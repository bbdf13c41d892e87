//! A server's certificate. One that is renewed on disk is taken up at the next connection.

#![expect(deprecated, reason = "the other crates' TLS uses ring, and rustls has no default once it has two providers")]

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::ring::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use tokio_rustls::rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{CertificateError, Error, RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// When each of the two files was written.
type Stamps = [Option<SystemTime>; 2];

#[derive(Debug)]
pub(crate) struct Certificate {
    /// The chain and the key.
    files: [PathBuf; 2],
    held: Mutex<Held>,
}

#[derive(Debug)]
struct Held {
    stamps: Stamps,
    pair: Arc<CertifiedKey>,
    /// When it expires, until that has been logged.
    end: Option<SystemTime>,
}

impl Held {
    fn read(files: &[PathBuf; 2]) -> anyhow::Result<Self> {
        let (stamps, pair) = (stamps(files), read(files)?);
        Ok(Self { stamps, end: end_of(&pair), pair })
    }

    /// It is served all the same: only clients know how strict they are.
    fn report_expiry(&mut self, [chain, _]: &[PathBuf; 2]) {
        if let Some(end) = self.end.take_if(|end| *end < SystemTime::now()) {
            let since = humantime::format_rfc3339_seconds(end);
            tracing::error!(file = %chain.display(), %since, "the certificate has expired, so clients will refuse it");
        }
    }
}

impl Certificate {
    pub(crate) fn load(files: [PathBuf; 2]) -> anyhow::Result<Arc<Self>> {
        let mut held = Held::read(&files)?;
        held.report_expiry(&files);
        Ok(Arc::new(Self { held: Mutex::new(held), files }))
    }

    /// `protocol` is the one that the port speaks, by its name in ALPN.
    pub(crate) fn acceptor(self: Arc<Self>, protocol: &str) -> anyhow::Result<TlsAcceptor> {
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let mut config = builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_cert_resolver(self);
        config.alpn_protocols = vec![protocol.into()];
        Ok(Arc::new(config).into())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (now, mut held) = (stamps(&self.files), self.held.lock().unwrap_or_else(PoisonError::into_inner));
        if std::mem::replace(&mut held.stamps, now) != now {
            match Held::read(&self.files) {
                Ok(renewed) => *held = renewed,
                Err(error) => tracing::warn!(error = format!("{error:#}"), "the earlier certificate stays in use"),
            }
        }
        held.report_expiry(&self.files);
        Some(held.pair.clone())
    }
}

fn stamps(files: &[PathBuf; 2]) -> Stamps {
    files.each_ref().map(|file| file.metadata().and_then(|found| found.modified()).ok())
}

fn read([chain, key]: &[PathBuf; 2]) -> anyhow::Result<Arc<CertifiedKey>> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.with_context(|| format!("cannot read the certificate {}", chain.display()))?;
    // The parser's own error may quote a line of the key.
    let pem = std::fs::read(key).with_context(|| format!("cannot read the key {}", key.display()))?;
    let private =
        PrivateKeyDer::from_pem_slice(&pem).ok().with_context(|| format!("{} holds no key in PEM", key.display()))?;
    let pair = CertifiedKey::from_der(certificates, private, &default_provider());
    Ok(pair
        .with_context(|| format!("{} and {} are not a certificate and its key", chain.display(), key.display()))?
        .into())
}

/// rustls tells a certificate's end only by refusing it for a later time.
fn end_of(pair: &CertifiedKey) -> Option<SystemTime> {
    let parsed = ParsedCertificate::try_from(pair.end_entity_cert().ok()?).ok()?;
    let never = UnixTime::since_unix_epoch(Duration::MAX);
    match verify_server_cert_signed_by_trust_anchor(&parsed, &RootCertStore::empty(), &[], never, &[]) {
        Err(Error::InvalidCertificate(CertificateError::ExpiredContext { not_after, .. })) => {
            SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(not_after.as_secs()))
        }
        _ => None,
    }
}

/// `None` if the client fails or stalls.
pub(crate) async fn handshake(acceptor: TlsAcceptor, socket: TcpStream) -> Option<TlsStream<TcpStream>> {
    let secured = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await.ok()?;
    secured.inspect_err(|error| tracing::debug!(%error, "a TLS handshake has failed")).ok()
}
