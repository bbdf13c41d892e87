//! Passwords and API tokens. The access file holds only their hashes.

use std::sync::{Arc, LazyLock};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use sha2::{Digest, Sha256};
use tarn_error::{Error, Result};
use tarn_store::{Cache, CacheShare};
use tokio::sync::Semaphore;

use crate::Signer;

/// Scanners for leaked secrets can recognize an API token by this prefix.
pub(crate) const TOKEN_PREFIX: &str = "tarn_";
const TOKEN_HASH_PREFIX: &str = "sha256:";
/// How many passwords are checked at once. Each check takes a core and 19 MiB. The limit also bounds how fast passwords
/// can be guessed.
const CHECKS_AT_ONCE: usize = 2;

/// The hash that is checked for a name without a password, so that the time of a refusal does not tell which users
/// exist.
static DUMMY_HASH: LazyLock<String> = LazyLock::new(|| hash_password(&new_token().token).unwrap_or_default());

/// The hash of a password, for the access file.
pub fn hash_password(password: &str) -> Result<String> {
    let hash = Argon2::default().hash_password(password.as_bytes());
    Ok(hash.map_err(|error| Error::internal(format!("cannot hash the password: {error}")))?.to_string())
}

/// An API token that has just been made.
pub struct ApiToken {
    /// The secret that the user keeps.
    pub token: String,
    /// The token's hash, for the access file.
    pub hash: String,
}

/// Makes a random API token.
pub fn new_token() -> ApiToken {
    let token = format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()));
    let hash = hash_token(&token);
    ApiToken { token, hash }
}

/// A token is random, so a fast hash is enough.
pub(crate) fn hash_token(token: &str) -> String {
    format!("{TOKEN_HASH_PREFIX}{}", hex::encode(Sha256::digest(token)))
}

pub(crate) fn is_token_hash(text: &str) -> bool {
    let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    text.strip_prefix(TOKEN_HASH_PREFIX).is_some_and(|digits| digits.len() == 64 && digits.bytes().all(is_digit))
}

pub(crate) fn is_password_hash(text: &str) -> bool {
    text.starts_with("$argon2") && PasswordHash::new(text).is_ok_and(|parsed| parsed.hash.is_some())
}

/// Checks passwords. Some clients send theirs with every call, so passwords that were right are cached, as keyed
/// digests.
pub(crate) struct Passwords {
    verified: Cache<[u8; 32], ()>,
    signer: Signer,
    permits: Arc<Semaphore>,
}

impl Passwords {
    pub(crate) fn new() -> Self {
        let (signer, permits) = (Signer::new(&rand::random::<[u8; 32]>()), Arc::new(Semaphore::new(CHECKS_AT_ONCE)));
        Self { verified: Cache::new(CacheShare::PASSWORDS, |()| 0), signer, permits }
    }

    pub(crate) async fn matches(&self, password: &str, hash: Option<&str>) -> bool {
        let digest = self.signer.digest(hash.unwrap_or_default(), password.as_bytes());
        if self.verified.get(&digest).is_some() {
            return true;
        }
        let permit = self.permits.clone().acquire_owned().await;
        // A client opens many connections at once, so another may have verified this password meanwhile.
        if self.verified.contains(&digest) {
            return true;
        }
        let (password, hash) = (password.to_owned(), hash.map(str::to_owned));
        let check = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let parsed = PasswordHash::new(hash.as_ref().unwrap_or_else(|| &DUMMY_HASH));
            parsed.is_ok_and(|parsed| Argon2::default().verify_password(password.as_bytes(), &parsed).is_ok())
        });
        let is_right = check.await.unwrap_or(false);
        if is_right {
            self.verified.insert(digest, ());
        }
        is_right
    }
}
