//! Decrypts a PKCS #8 key under PBES2 with PBKDF2 (RFC 8018), which is what OpenSSL writes.
//!
//! The `pkcs8` crate does this too, at the price of a second set of hashes, and twenty crates.

use std::num::NonZeroU32;

use aes::{Aes128, Aes192, Aes256};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipher, BlockDecryptMut, KeyInit, KeyIvInit};
use des::TdesEde3;
use ring::pbkdf2;

const BEGIN: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
const OLD_FORM: &str = "Proc-Type: 4,ENCRYPTED";
const UNSUPPORTED: &str =
    "its encryption is not supported; convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";
const WRONG_PASSPHRASE: &str = "the passphrase is wrong";

/// Ten times what is advised for passwords; a damaged count must not keep a thread for hours.
const MAX_ROUNDS: u32 = 10_000_000;

const INTEGER: u8 = 0x02;
const OCTETS: u8 = 0x04;
const OBJECT_ID: u8 = 0x06;
const SEQUENCE: u8 = 0x30;

const PBES2: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d";
const PBKDF2: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0c";
const HMAC_SHA1: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x02\x07";
const HMAC_SHA256: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x02\x09";
const HMAC_SHA384: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x02\x0a";
const HMAC_SHA512: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x02\x0b";
const DES_EDE3_CBC: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x03\x07";
const AES_128_CBC: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x01\x02";
const AES_192_CBC: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x01\x16";
const AES_256_CBC: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x01\x2a";

pub(super) fn is_in(pem: &str) -> bool {
    pem.contains(BEGIN) || pem.contains(OLD_FORM)
}

/// The key in plain PKCS #8, or why not.
pub(super) fn decrypt(pem: &str, passphrase: &str) -> Result<Vec<u8>, &'static str> {
    let block = pem.split_once(BEGIN).and_then(|(_, rest)| rest.split('-').next());
    let digits: String = block.ok_or(UNSUPPORTED)?.split_whitespace().collect();
    let der = BASE64_STANDARD.decode(digits).map_err(|_| "it is damaged")?;
    let sealed = Sealed::parse(&der).ok_or(UNSUPPORTED)?;
    let key = match sealed.cipher {
        AES_128_CBC => sealed.open::<Aes128>(passphrase),
        AES_192_CBC => sealed.open::<Aes192>(passphrase),
        AES_256_CBC => sealed.open::<Aes256>(passphrase),
        DES_EDE3_CBC => sealed.open::<TdesEde3>(passphrase),
        _ => return Err(UNSUPPORTED),
    };
    // One wrong passphrase in 256 gives valid padding.
    key.filter(|key| Der(key).take(SEQUENCE).is_some()).ok_or(WRONG_PASSPHRASE)
}

struct Sealed<'a> {
    hash: pbkdf2::Algorithm,
    salt: &'a [u8],
    rounds: NonZeroU32,
    cipher: &'a [u8],
    iv: &'a [u8],
    ciphertext: &'a [u8],
}

impl<'a> Sealed<'a> {
    fn parse(der: &'a [u8]) -> Option<Self> {
        let mut info = Der(der).sequence()?;
        let mut scheme = info.parameters_of(PBES2)?;
        let mut derivation = scheme.parameters_of(PBKDF2)?;
        let salt = derivation.take(OCTETS)?;
        let rounds = number(derivation.take(INTEGER)?).filter(|rounds| *rounds <= MAX_ROUNDS)?;
        let _key_length = derivation.take(INTEGER);
        let hash = match derivation.sequence().and_then(|mut hash| hash.take(OBJECT_ID)) {
            None | Some(HMAC_SHA1) => pbkdf2::PBKDF2_HMAC_SHA1,
            Some(HMAC_SHA256) => pbkdf2::PBKDF2_HMAC_SHA256,
            Some(HMAC_SHA384) => pbkdf2::PBKDF2_HMAC_SHA384,
            Some(HMAC_SHA512) => pbkdf2::PBKDF2_HMAC_SHA512,
            Some(_) => return None,
        };
        let mut encryption = scheme.sequence()?;
        let (cipher, iv) = (encryption.take(OBJECT_ID)?, encryption.take(OCTETS)?);
        let (rounds, ciphertext) = (NonZeroU32::new(rounds)?, info.take(OCTETS)?);
        Some(Self { hash, salt, rounds, cipher, iv, ciphertext })
    }

    fn open<C: BlockCipher + BlockDecryptMut + KeyInit>(&self, pass: &str) -> Option<Vec<u8>> {
        let mut key = vec![0; C::key_size()];
        pbkdf2::derive(self.hash, self.rounds, self.salt, pass.as_bytes(), &mut key);
        let decryptor = cbc::Decryptor::<C>::new_from_slices(&key, self.iv).ok()?;
        let mut text = self.ciphertext.to_vec();
        Some(decryptor.decrypt_padded_mut::<Pkcs7>(&mut text).ok()?.to_vec())
    }
}

/// The unread values of a DER sequence.
struct Der<'a>(&'a [u8]);

impl<'a> Der<'a> {
    /// The content of the next value, if it has this tag.
    fn take(&mut self, tag: u8) -> Option<&'a [u8]> {
        let (&first, rest) = self.0.strip_prefix(&[tag])?.split_first()?;
        let (length, rest) = match first.checked_sub(0x80) {
            None => (first.into(), rest),
            Some(count) => {
                let (digits, rest) = rest.split_at_checked(count.into())?;
                (number(digits)?, rest)
            }
        };
        let (content, rest) = rest.split_at_checked(length.try_into().ok()?)?;
        self.0 = rest;
        Some(content)
    }

    fn sequence(&mut self) -> Option<Self> {
        self.take(SEQUENCE).map(Der)
    }

    fn parameters_of(&mut self, algorithm: &[u8]) -> Option<Self> {
        let mut identifier = self.sequence()?;
        (identifier.take(OBJECT_ID)? == algorithm).then(|| identifier.sequence())?
    }
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0_u32, |sum, &digit| Some(sum.checked_mul(256)? | u32::from(digit)))
}
