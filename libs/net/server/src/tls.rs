//! A server's TLS certificate. A certificate that is renewed on disk is used from the next connection on.

#![expect(deprecated, reason = "the other crates' TLS uses ring, and rustls has no default once it has two providers")]

use std::path::{Path, PathBuf};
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

#[derive(Debug)]
pub(crate) struct CertificateFiles {
    pub(crate) chain: PathBuf,
    pub(crate) key: PathBuf,
}

/// When each of the two files was last modified.
#[derive(Clone, Copy, Debug, PartialEq)]
struct ModifiedTimes {
    chain: Option<SystemTime>,
    key: Option<SystemTime>,
}

#[derive(Debug)]
pub(crate) struct Certificate {
    files: CertificateFiles,
    loaded: Mutex<LoadedCertificate>,
}

#[derive(Debug)]
struct LoadedCertificate {
    modified_times: ModifiedTimes,
    pair: Arc<CertifiedKey>,
    /// When the certificate expires, or `None` once its expiry has been logged.
    end: Option<SystemTime>,
}

impl LoadedCertificate {
    fn read(files: &CertificateFiles) -> anyhow::Result<Self> {
        let (modified_times, pair) = (modified_times(files), read(files)?);
        Ok(Self { modified_times, end: end_of(&pair), pair })
    }

    /// Logs once that the certificate has expired. The server goes on using it, since some clients may accept it.
    fn report_expiry(&mut self, CertificateFiles { chain, .. }: &CertificateFiles) {
        if let Some(end) = self.end.take_if(|end| *end < SystemTime::now()) {
            let since = humantime::format_rfc3339_seconds(end);
            tracing::error!(file = %chain.display(), %since, "the certificate has expired, so clients will refuse it");
        }
    }
}

impl Certificate {
    pub(crate) fn load(files: CertificateFiles) -> anyhow::Result<Arc<Self>> {
        let mut loaded = LoadedCertificate::read(&files)?;
        loaded.report_expiry(&files);
        Ok(Arc::new(Self { loaded: Mutex::new(loaded), files }))
    }

    /// An acceptor for one port. `protocol` is the ALPN name of what the port speaks.
    pub(crate) fn acceptor(self: Arc<Self>, protocol: &str) -> anyhow::Result<TlsAcceptor> {
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let mut config = builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_cert_resolver(self);
        config.alpn_protocols = vec![protocol.into()];
        Ok(Arc::new(config).into())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (now, mut loaded) =
            (modified_times(&self.files), self.loaded.lock().unwrap_or_else(PoisonError::into_inner));
        if std::mem::replace(&mut loaded.modified_times, now) != now {
            match LoadedCertificate::read(&self.files) {
                Ok(renewed) => *loaded = renewed,
                Err(error) => tracing::warn!(error = format!("{error:#}"), "the earlier certificate stays in use"),
            }
        }
        loaded.report_expiry(&self.files);
        Some(loaded.pair.clone())
    }
}

fn modified_times(files: &CertificateFiles) -> ModifiedTimes {
    let modified = |file: &Path| file.metadata().and_then(|found| found.modified()).ok();
    ModifiedTimes { chain: modified(&files.chain), key: modified(&files.key) }
}

fn read(CertificateFiles { chain, key }: &CertificateFiles) -> anyhow::Result<Arc<CertifiedKey>> {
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

/// When a certificate expires. rustls tells that only by refusing the certificate for a later time.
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

/// Makes the TLS handshake. Returns `None` if the client fails or stalls.
pub(crate) async fn handshake(acceptor: TlsAcceptor, socket: TcpStream) -> Option<TlsStream<TcpStream>> {
    let secured = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await.ok()?;
    secured.inspect_err(|error| tracing::debug!(%error, "a TLS handshake has failed")).ok()
}
