//! A client for each member of etcd. When a certificate is renewed on disk, the clients are made anew.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};
use tarn_error::{Error, Result, root_cause};
use tokio::sync::Mutex;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);

/// The TLS files for the members of etcd whose URLs start with `https`. All files are in PEM.
#[derive(Clone, Default)]
pub struct EtcdTls {
    /// The authorities to trust, in place of the system's.
    pub authorities: Option<PathBuf>,
    /// The certificate that this client shows.
    pub certificate: Option<PathBuf>,
    /// The private key of that certificate.
    pub key: Option<PathBuf>,
}

impl EtcdTls {
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.authorities, &self.certificate, &self.key].into_iter().flatten()
    }

    /// When each file was last modified.
    fn modified_times(&self) -> Vec<Option<SystemTime>> {
        self.files().map(|file| file.metadata().and_then(|found| found.modified()).ok()).collect()
    }

    fn options(&self) -> Result<TlsOptions> {
        let options = match &self.authorities {
            Some(file) => TlsOptions::new().ca_certificate(Certificate::from_pem(read_pem(file)?)),
            None => TlsOptions::new().with_native_roots(),
        };
        Ok(match self.certificate.as_ref().zip(self.key.as_ref()) {
            Some((certificate, key)) => options.identity(Identity::from_pem(read_pem(certificate)?, read_pem(key)?)),
            None => options,
        })
    }
}

fn read_pem(file: &Path) -> Result<String> {
    let unusable =
        |cause: &dyn std::fmt::Display| Error::invalid(format!("cannot use {} for etcd: {cause}", file.display()));
    let content = std::fs::read_to_string(file).map_err(|error| unusable(&error))?;
    if content.contains("-----BEGIN ") { Ok(content) } else { Err(unusable(&"it is not in PEM")) }
}

pub(crate) struct Clients {
    pub(crate) endpoints: Vec<String>,
    tls: EtcdTls,
    current: Mutex<ConnectedClients>,
}

struct ConnectedClients {
    /// The files' modification times when they were last read.
    modified_times: Vec<Option<SystemTime>>,
    /// One client for each endpoint.
    clients: Vec<Client>,
}

impl Clients {
    /// etcd is first contacted by the first call.
    pub(crate) async fn new(endpoints: &[String], tls: &EtcdTls) -> Result<Arc<Self>> {
        if endpoints.is_empty() {
            return Err(Error::invalid("etcd needs at least one address"));
        }
        let current =
            ConnectedClients { modified_times: tls.modified_times(), clients: connect(endpoints, tls).await? };
        Ok(Arc::new(Self { endpoints: endpoints.to_vec(), tls: tls.clone(), current: Mutex::new(current) }))
    }

    /// The client for the endpoint at this position.
    pub(crate) async fn get(&self, position: usize) -> Client {
        let (modified_times, mut current) = (self.tls.modified_times(), self.current.lock().await);
        if current.modified_times != modified_times {
            // A certificate and its key are not renewed in one step, and do not match in between.
            match connect(&self.endpoints, &self.tls).await {
                Ok(clients) => current.clients = clients,
                Err(error) => tracing::warn!(%error, "the earlier certificates for etcd stay in use"),
            }
            current.modified_times = modified_times;
        }
        current.clients[position].clone()
    }
}

async fn connect(endpoints: &[String], tls: &EtcdTls) -> Result<Vec<Client>> {
    let options = ConnectOptions::new().with_connect_timeout(TIMEOUT).with_keep_alive(TIMEOUT, TIMEOUT);
    let mut clients = Vec::new();
    for endpoint in endpoints {
        if endpoint.contains('@') {
            return Err(Error::invalid("etcd's address takes no user or password; use a client certificate"));
        }
        let options = match endpoint.starts_with("https://") {
            true => options.clone().with_tls(tls.options()?),
            false if tls.files().next().is_none() => options.clone(),
            false => {
                return Err(Error::invalid(format!("there are certificates for etcd, and {endpoint} is not https")));
            }
        };
        let invalid = |error| Error::invalid(format!("cannot use etcd at {endpoint}: {}", root_cause(&error)));
        clients.push(Client::connect([endpoint], Some(options)).await.map_err(invalid)?);
    }
    Ok(clients)
}
