//! AES, with Spark's layout: the initialization vector, then the encrypted bytes, and for GCM then the tag.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::{U12, U16};
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, BlockSizeUser, KeyInit, KeyIvInit,
};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::{Aead, Payload};
use tarn_error::{Error, Result};

use crate::Function;
use crate::function::Call;
use crate::value::{Value, ok};

const DECRYPTING: &str = "bytes BINARY, key BINARY, mode? STRING, padding? STRING, associated? BINARY -> BINARY";

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "aes_decrypt",
        DECRYPTING,
        "Undoes `aes_encrypt`.",
        "string(aes_decrypt(aes_encrypt('lake', 'sixteen byte key'), 'sixteen byte key'))",
        decrypt,
    ),
    Function::new(
        "aes_encrypt",
        "bytes BINARY, key BINARY, mode? STRING, padding? STRING, vector? BINARY, associated? BINARY -> BINARY",
        "Encrypts with a key of 16, 24 or 32 bytes, in the mode `GCM`, `CBC` or `ECB`. Unless a vector is given, it is random.",
        "hex(aes_encrypt('lake', 'sixteen byte key', 'ECB'))",
        encrypt,
    )
    .volatile(),
    Function::new(
        "try_aes_decrypt",
        DECRYPTING,
        "`aes_decrypt`, or NULL if that fails.",
        "try_aes_decrypt('not encrypted', 'sixteen byte key')",
        decrypt,
    )
    .forgiving(),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Ecb,
    Cbc,
    Gcm,
}

impl Mode {
    fn of_call(call: &Call) -> Result<Self> {
        let (mode, padding) = (call.text_or(2, "GCM").to_uppercase(), call.text_or(3, "DEFAULT").to_uppercase());
        match (mode.as_str(), padding.as_str()) {
            ("ECB", "DEFAULT" | "PKCS") => Ok(Self::Ecb),
            ("CBC", "DEFAULT" | "PKCS") => Ok(Self::Cbc),
            ("GCM", "DEFAULT" | "NONE") => Ok(Self::Gcm),
            _ => fail!("AES has no mode {mode} with the padding {padding}"),
        }
    }

    fn vector_length(self) -> usize {
        match self {
            Self::Ecb => 0,
            Self::Cbc => 16,
            Self::Gcm => 12,
        }
    }
}

/// One message to encrypt or decrypt.
struct CipherInput<'a> {
    mode: Mode,
    encrypts: bool,
    key: &'a [u8],
    vector: &'a [u8],
    payload: Payload<'a, 'a>,
}

impl CipherInput<'_> {
    fn run(self) -> Result<Vec<u8>> {
        if self.mode != Mode::Gcm && !self.payload.aad.is_empty() {
            fail!("only GCM takes associated data");
        }
        let result = match self.key.len() {
            16 => self.run_with::<Aes128>(),
            24 => self.run_with::<Aes192>(),
            32 => self.run_with::<Aes256>(),
            other => fail!("a key of AES has 16, 24 or 32 bytes, and not {other}"),
        };
        result.ok_or_else(|| Error::invalid("the bytes were not encrypted with this key and mode"))
    }

    fn run_with<Cipher>(self) -> Option<Vec<u8>>
    where
        Cipher: BlockCipherEncrypt + BlockCipherDecrypt + BlockSizeUser<BlockSize = U16> + KeyInit,
    {
        let Self { mode, encrypts, key, vector, payload } = self;
        let gcm = || AesGcm::<Cipher, U12>::new_from_slice(key).ok();
        match (mode, encrypts) {
            (Mode::Ecb, true) => {
                Some(ecb::Encryptor::<Cipher>::new_from_slice(key).ok()?.encrypt_padded_vec::<Pkcs7>(payload.msg))
            }
            (Mode::Ecb, false) => {
                ecb::Decryptor::<Cipher>::new_from_slice(key).ok()?.decrypt_padded_vec::<Pkcs7>(payload.msg).ok()
            }
            (Mode::Cbc, true) => Some(
                cbc::Encryptor::<Cipher>::new_from_slices(key, vector).ok()?.encrypt_padded_vec::<Pkcs7>(payload.msg),
            ),
            (Mode::Cbc, false) => cbc::Decryptor::<Cipher>::new_from_slices(key, vector)
                .ok()?
                .decrypt_padded_vec::<Pkcs7>(payload.msg)
                .ok(),
            (Mode::Gcm, true) => gcm()?.encrypt(vector.try_into().ok()?, payload).ok(),
            (Mode::Gcm, false) => gcm()?.decrypt(vector.try_into().ok()?, payload).ok(),
        }
    }
}

fn encrypt(call: &Call) -> Result<Value> {
    let (mode, drawn) = (Mode::of_call(call)?, rand::random::<[u8; 16]>());
    let vector = match call[4].bytes() {
        [] => &drawn[..mode.vector_length()],
        given if given.len() == mode.vector_length() => given,
        given => fail!("this mode takes a vector of {} bytes, and not {}", mode.vector_length(), given.len()),
    };
    let payload = Payload { msg: call[0].bytes(), aad: call[5].bytes() };
    ok([vector, &CipherInput { mode, encrypts: true, key: call[1].bytes(), vector, payload }.run()?].concat())
}

fn decrypt(call: &Call) -> Result<Value> {
    let (mode, bytes) = (Mode::of_call(call)?, call[0].bytes());
    let (vector, msg) = bytes.split_at(mode.vector_length().min(bytes.len()));
    ok(CipherInput {
        mode,
        encrypts: false,
        key: call[1].bytes(),
        vector,
        payload: Payload { msg, aad: call[4].bytes() },
    }
    .run()?)
}
