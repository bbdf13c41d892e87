//! The credentials for S3, from the same sources and in the same order as in any program of the AWS SDK.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use tarn_error::{Error, ErrorKind, Result, root_cause};
use tokio::sync::Mutex;

use super::S3Config;
use super::config::variable;

/// Credentials that expire are renewed this long before.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// The sources are asked at most this often while the credentials still hold.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(10);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);

/// If the first variable of a row is set, one of the others must be too.
const COMPANIONS: [(&str, &[&str]); 6] = [
    ("AWS_ACCESS_KEY_ID", &["AWS_SECRET_ACCESS_KEY"]),
    ("AWS_SECRET_ACCESS_KEY", &["AWS_ACCESS_KEY_ID"]),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", &["AWS_ROLE_ARN"]),
    ("AWS_ROLE_ARN", &["AWS_WEB_IDENTITY_TOKEN_FILE"]),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN", &CONTAINER_ADDRESSES),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &CONTAINER_ADDRESSES),
];
const CONTAINER_ADDRESSES: [&str; 2] = ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"];

/// Finds credentials, and keeps them until they are about to expire. Clones share them.
#[derive(Clone, Debug)]
pub(crate) struct Keys {
    sources: Arc<CredentialsProviderChain>,
    known: Arc<Mutex<Option<CachedCredentials>>>,
}

#[derive(Debug)]
struct CachedCredentials {
    credentials: Credentials,
    /// `None` if they never expire.
    renew_at: Option<SystemTime>,
}

impl Keys {
    /// `config` must be [completed](S3Config::completed).
    pub(crate) fn new(config: &S3Config) -> Result<Self> {
        let sdk =
            ProviderConfig::without_region().with_region(config.sdk_region()).with_http_client(config.http_client()?);
        let mut sources =
            CredentialsProviderChain::first_try("variables", EnvironmentVariableCredentialsProvider::new())
                .or_else("profile", ProfileFileCredentialsProvider::builder().configure(&sdk).build())
                .or_else("web identity", WebIdentityTokenCredentialsProvider::builder().configure(&sdk).build())
                .or_else("container", EcsCredentialsProvider::builder().configure(&sdk).build());
        // Away from AWS, asking EC2 ends in a slow and puzzling time-out. And a role that was set up by half must not be
        // replaced by that of the machine.
        let asks_ec2 = variable("AWS_EC2_METADATA_DISABLED")
            .map_or(config.endpoint.is_none(), |disabled| !disabled.eq_ignore_ascii_case("true"));
        if asks_ec2 && incomplete_setting().is_none() {
            sources = sources.or_else("instance", ImdsCredentialsProvider::builder().configure(&sdk).build());
        }
        Ok(Self { sources: Arc::new(sources), known: Arc::default() })
    }

    pub(crate) async fn get(&self) -> Result<Credentials> {
        let (mut known, now) = (self.known.lock().await, SystemTime::now());
        if let Some(known) = known.as_ref().filter(|known| known.renew_at.is_none_or(|time| now < time)) {
            return Ok(known.credentials.clone());
        }
        let found = tokio::time::timeout(SEARCH_TIMEOUT, self.sources.provide_credentials()).await;
        let credentials = match found.unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(SEARCH_TIMEOUT))) {
            Ok(credentials) => credentials,
            // A source that is down for a moment does no harm while the old credentials hold.
            Err(error) => match known.take().filter(|known| known.credentials.expiry().is_some_and(|end| now < end)) {
                Some(known) => known.credentials,
                None => return Err(explain(error)),
            },
        };
        let renew_at = credentials.expiry().map(|end| (end - RENEWAL_MARGIN).max(end.min(now + MIN_RENEWAL_INTERVAL)));
        Ok(known.insert(CachedCredentials { credentials, renew_at }).credentials.clone())
    }
}

impl ProvideCredentials for Keys {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.get().await.map_err(CredentialsError::provider_error) })
    }
}

/// Says which variable is set without another that it needs, if one is.
fn incomplete_setting() -> Option<String> {
    let is_set = |name: &&str| variable(name).is_some();
    let (set, needed) = COMPANIONS.iter().find(|(name, needed)| is_set(name) && !needed.iter().any(is_set))?;
    Some(format!("{set} is set, and {} is not", needed.join(" or ")))
}

fn explain(error: CredentialsError) -> Error {
    let (kind, message) = match (&error, incomplete_setting()) {
        (_, Some(setting)) => (ErrorKind::Denied, format!("there are no S3 credentials: {setting}")),
        (CredentialsError::CredentialsNotLoaded(_), None) if let Some(profile) = variable("AWS_PROFILE") => {
            (ErrorKind::Denied, format!("there are no S3 credentials: the profile {profile} in AWS_PROFILE has none"))
        }
        (CredentialsError::CredentialsNotLoaded(_), None) => {
            let remedy =
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile that has some in AWS_PROFILE";
            (ErrorKind::Denied, format!("there are no S3 credentials: {remedy}"))
        }
        (CredentialsError::InvalidConfiguration(_), _) => {
            (ErrorKind::Denied, format!("the settings for S3 credentials are not valid: {}", root_cause(&error)))
        }
        _ => (ErrorKind::Unavailable, format!("cannot get S3 credentials: {}", root_cause(&error))),
    };
    Error::new(kind, message).with_source(error)
}
