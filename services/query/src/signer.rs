//! Signs what clients hand back, so that they cannot alter it or bring it to another lake.

use hmac::{Hmac, KeyInit, Mac};
use prost::Message;
use sha2::Sha256;

const TAG_BYTES: usize = 32;

#[derive(Clone)]
pub(crate) struct Signer {
    key: std::sync::Arc<[u8]>,
}

impl Signer {
    pub(crate) fn new(key: &[u8]) -> Self {
        Self { key: key.into() }
    }

    /// The message followed by its tag. `purpose` keeps one kind of message from passing for another.
    pub(crate) fn seal(&self, purpose: &str, message: &impl Message) -> Vec<u8> {
        let mut sealed = message.encode_to_vec();
        sealed.extend(self.mac(purpose, &sealed).finalize().into_bytes());
        sealed
    }

    pub(crate) fn open<M: Message + Default>(&self, purpose: &str, sealed: &[u8]) -> Option<M> {
        let (payload, tag) = sealed.split_last_chunk::<TAG_BYTES>()?;
        self.mac(purpose, payload).verify_slice(tag).ok()?;
        M::decode(payload).ok()
    }

    fn mac(&self, purpose: &str, payload: &[u8]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.key).expect("HMAC takes a key of any length");
        mac.chain_update(purpose).chain_update([0]).chain_update(payload)
    }
}
