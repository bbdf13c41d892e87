//! Passwords and API tokens. The access file holds only their hashes.

use std::sync::{Arc, LazyLock};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use moka::sync::Cache;
use sha2::{Digest, Sha256};
use tarn_error::{Error, Result};
use tokio::sync::Semaphore;

use crate::Signer;

/// Scanners for leaked secrets can know a token by it.
pub(crate) const TOKEN_PREFIX: &str = "tarn_";
const TOKEN_HASH_PREFIX: &str = "sha256:";
/// Each takes a core and 19 MiB. This also bounds how fast passwords can be guessed.
const CHECKS_AT_ONCE: usize = 2;
const MAX_REMEMBERED: u64 = 10_000;

/// Checked for a name that has no password, so that the time of a refusal does not tell which names do.
static STAND_IN: LazyLock<String> = LazyLock::new(|| hash_password(&new_token().0).unwrap_or_default());

/// The hash of a password, for the access file.
pub fn hash_password(password: &str) -> Result<String> {
    let hash = Argon2::default().hash_password(password.as_bytes());
    Ok(hash.map_err(|error| Error::internal(format!("cannot hash the password: {error}")))?.to_string())
}

/// A new API token, and its hash for the access file.
pub fn new_token() -> (String, String) {
    let token = format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()));
    let hash = hash_token(&token);
    (token, hash)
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

/// Checks passwords. Some clients send theirs with every call, so those that were right are remembered.
pub(crate) struct Passwords {
    right: Cache<[u8; 32], ()>,
    signer: Signer,
    turns: Arc<Semaphore>,
}

impl Passwords {
    pub(crate) fn new() -> Self {
        let (signer, turns) = (Signer::new(&rand::random::<[u8; 32]>()), Arc::new(Semaphore::new(CHECKS_AT_ONCE)));
        Self { right: Cache::new(MAX_REMEMBERED), signer, turns }
    }

    pub(crate) async fn matches(&self, password: &str, hash: Option<&str>) -> bool {
        let digest = self.signer.digest(hash.unwrap_or_default(), password.as_bytes());
        if self.right.get(&digest).is_some() {
            return true;
        }
        let turn = self.turns.clone().acquire_owned().await;
        // Many connections of one client come at once.
        if self.right.contains_key(&digest) {
            return true;
        }
        let (password, hash) = (password.to_owned(), hash.map(str::to_owned));
        let check = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let parsed = PasswordHash::new(hash.as_ref().unwrap_or_else(|| &STAND_IN));
            parsed.is_ok_and(|parsed| Argon2::default().verify_password(password.as_bytes(), &parsed).is_ok())
        });
        let is_right = check.await.unwrap_or(false);
        if is_right {
            self.right.insert(digest, ());
        }
        is_right
    }
}
