//! S3 clients, and what their failures mean.

use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::SpawnedReqwestConnector;
use object_store::{Certificate, ClientOptions, RetryConfig};
use tarn_error::{Error, ErrorKind, Result};
use tokio::runtime::Handle;

const DEFAULT_REGION: &str = "us-east-1";
const MAX_RETRIES: usize = 6;
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);

/// How to reach S3. What is not set here comes from the usual `AWS_*` variables.
#[derive(Clone, Debug, Default)]
pub struct S3Config {
    /// The URL of an S3-compatible server.
    pub endpoint: Option<String>,
    /// The region that requests are signed for.
    pub region: Option<String>,
    /// Whether the bucket goes in the path and not in the host name. True with an endpoint.
    pub path_style: Option<bool>,
    /// Authorities to trust beside the system's, in PEM.
    pub authorities: Option<Vec<u8>>,
}

impl S3Config {
    /// The same, with what the `AWS_*` variables and the defaults add.
    #[must_use]
    pub fn completed(&self) -> Self {
        let builder = AmazonS3Builder::from_env();
        let from_env = |keys: [Key; 2]| keys.iter().find_map(|key| builder.get_config_value(key));
        let endpoint = self.endpoint.clone().or_else(|| from_env([Key::S3Endpoint, Key::Endpoint]));
        let region = self.region.clone().or_else(|| from_env([Key::Region, Key::DefaultRegion]));
        Self {
            path_style: Some(self.path_style.unwrap_or(endpoint.is_some())),
            region: Some(region.unwrap_or_else(|| DEFAULT_REGION.to_owned())),
            endpoint,
            authorities: self.authorities.clone(),
        }
    }

    pub(crate) fn client(&self, bucket: &str, network: Option<Handle>) -> Result<AmazonS3> {
        let retry = RetryConfig { max_retries: MAX_RETRIES, retry_timeout: RETRY_TIMEOUT, ..Default::default() };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        if let Some(pem) = &self.authorities {
            builder = builder.with_client_options(trusting(pem)?);
        }
        if let Some(network) = network {
            builder = builder.with_http_connector(SpawnedReqwestConnector::new(network));
        }
        if let Some(region) = &self.region {
            builder = builder.with_region(region);
        }
        let Self { endpoint, path_style, .. } = self.completed();
        require_credentials(&builder, endpoint.is_some())?;
        let path_style = path_style.unwrap_or_default();
        if let Some(endpoint) = endpoint {
            if endpoint.contains('@') {
                let message = "the S3 endpoint takes no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            let Some((scheme @ ("http" | "https"), host)) = endpoint.split_once("://") else {
                let message = format!("the S3 endpoint {endpoint:?} must start with http:// or https://");
                return Err(Error::new(ErrorKind::Invalid, message));
            };
            // object_store expects a virtual-hosted endpoint to name the bucket already.
            let url = if path_style { endpoint.clone() } else { format!("{scheme}://{bucket}.{host}") };
            if url.parse::<http::Uri>().is_err() {
                return Err(Error::new(ErrorKind::Invalid, format!("the S3 endpoint {endpoint:?} is not a URL")));
            }
            builder = builder.with_config(Key::S3Endpoint, url).with_allow_http(scheme == "http");
        }
        builder
            .with_virtual_hosted_style_request(!path_style)
            .build()
            .map_err(|error| Error::new(ErrorKind::Invalid, format!("the S3 settings are not valid: {error}")))
    }
}

/// These replace the builder's options, so they start from the same variables.
fn trusting(pem: &[u8]) -> Result<ClientOptions> {
    let from_env = std::env::vars_os().filter_map(|(name, value)| {
        match name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase().parse() {
            Ok(Key::Client(key)) => Some((key, value.into_string().ok()?)),
            _ => None,
        }
    });
    let options = from_env.fold(ClientOptions::new(), |options, (key, value)| options.with_config(key, value));
    let roots = Certificate::from_pem_bundle(pem)
        .map_err(|error| Error::new(ErrorKind::Invalid, format!("the certificates for S3 are not valid: {error}")))?;
    Ok(roots.into_iter().fold(options, ClientOptions::with_root_certificate))
}

/// With no credentials, object_store asks EC2's metadata address. Away from AWS that ends in a slow
/// and puzzling time-out.
fn require_credentials(builder: &AmazonS3Builder, has_endpoint: bool) -> Result<()> {
    let sources = [
        Key::AccessKeyId,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
    ];
    let configured = sources.iter().any(|key| builder.get_config_value(key).is_some());
    let ask_ec2 = match std::env::var("AWS_EC2_METADATA_DISABLED") {
        Ok(disabled) => !disabled.eq_ignore_ascii_case("true"),
        Err(_) => !has_endpoint,
    };
    if configured || ask_ec2 {
        return Ok(());
    }
    let message = "there are no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    Err(Error::new(ErrorKind::Denied, message))
}
