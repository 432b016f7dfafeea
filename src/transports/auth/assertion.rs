//! The signed JWT with which a client proves who it is (RFC 7523 §2.2).

use std::{fs::File, time::Duration};

use pkcs8::der::{Decode as _, asn1::UintRef};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject as _};
use rustls::{SignatureScheme, sign::Signer};
use serde_json::json;

use super::failures::refused;
use super::jwt;
use super::store::Timestamp;
use crate::{
    policy::Failure,
    settings::oauth::OAuth,
    transports::net,
    util::{random::random_token, redaction::Secret, storage::read_to_limit, unwind::blocking},
};

/// Long enough for a clock that is a little off, and short enough for every provider's limit.
const LIFETIME: Duration = Duration::from_secs(120);
/// As for the files of TLS. A key with its whole chain takes a few kilobytes.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The algorithms by their names in a JWT. A key prefers the first that it can use.
const ALGORITHMS: [(&str, SignatureScheme); 7] = [
    ("ES256", SignatureScheme::ECDSA_NISTP256_SHA256),
    ("ES384", SignatureScheme::ECDSA_NISTP384_SHA384),
    ("EdDSA", SignatureScheme::ED25519),
    ("RS256", SignatureScheme::RSA_PKCS1_SHA256),
    ("PS256", SignatureScheme::RSA_PSS_SHA256),
    ("RS384", SignatureScheme::RSA_PKCS1_SHA384),
    ("RS512", SignatureScheme::RSA_PKCS1_SHA512),
];

pub(super) struct SigningKey {
    algorithm: &'static str,
    signer: Box<dyn Signer>,
    id: Option<String>,
    /// That of the key's certificate.
    thumbprint: Option<String>,
}

impl SigningKey {
    /// Loads `oauth.private_key`, which is `setting`, with what `options` name it by. `accepted`
    /// lists the algorithms that the authorization server takes.
    pub(super) async fn load(
        setting: &str,
        options: &OAuth,
        accepted: &[String],
    ) -> Result<Self, Failure> {
        let pem = read_pem("private_key", setting).await?;
        let thumbprint = match options.certificate.as_ref().map(Secret::expose) {
            // One file may hold both, and a pipe can be read only once.
            Some(same) if same == setting => Some(thumbprint(&pem)?),
            Some(other) => Some(thumbprint(&read_pem("certificate", other).await?)?),
            None => None,
        };
        // Entra lists no algorithms, and wants this one with a SHA-256 thumbprint.
        let for_entra = ["PS256".to_owned()];
        let accepted =
            if accepted.is_empty() && thumbprint.is_some() { &for_entra } else { accepted };
        let key = Self::from_pem(pem.as_bytes(), accepted).ok_or_else(|| {
            refused(
                "`oauth.private_key` is not an unencrypted P-256, P-384, Ed25519 or RSA \
                 (2048 to 4096 bits) private key in PEM form",
            )
        })?;
        Ok(Self { id: options.key_id.clone(), thumbprint, ..key })
    }

    fn from_pem(pem: &[u8], accepted: &[String]) -> Option<Self> {
        let der = PrivateKeyDer::from_pem_slice(pem).ok()?;
        let key = net::provider().key_provider.load_private_key(der).ok()?;
        let usable = ALGORITHMS.into_iter().filter_map(|(algorithm, scheme)| {
            Some(Self {
                algorithm,
                signer: key.choose_scheme(&[scheme])?,
                id: None,
                thumbprint: None,
            })
        });
        usable.min_by_key(|key| !accepted.iter().any(|name| name == key.algorithm))
    }

    /// A JWT for one request of `client_id` to `audience`.
    pub(super) fn assertion(&self, client_id: &str, audience: &str) -> Result<String, Failure> {
        let now = Timestamp::now();
        let mut header = json!({ "alg": self.algorithm, "typ": "JWT" });
        let mut claims = json!({
            "iss": client_id,
            "sub": client_id,
            "aud": audience,
            "jti": random_token(),
            "iat": now.seconds(),
            "exp": now.after(LIFETIME).seconds(),
        });
        if let Some(id) = &self.id {
            header["kid"] = json!(id);
        }
        if let Some(thumbprint) = &self.thumbprint {
            header["x5t#S256"] = json!(thumbprint);
            // Entra asks for it. Another issuer whose clock is behind ours would refuse it.
            claims["nbf"] = json!(now.seconds());
        }
        jwt::signed(&header, &claims, |message| self.sign(message))
            .ok_or_else(|| refused("signing with `oauth.private_key` failed"))
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let signature = self.signer.sign(message).ok()?;
        match self.algorithm {
            "ES256" => fixed_width(&signature, 32),
            "ES384" => fixed_width(&signature, 48),
            _ => Some(signature),
        }
    }
}

/// `setting` is PEM text, or the path of a PEM file.
async fn read_pem(key: &str, setting: &str) -> Result<String, Failure> {
    match setting.contains("-----BEGIN") {
        true => Ok(setting.to_owned()),
        false => read_secret_file(key, setting).await,
    }
}

/// Of the first certificate, which in a chain is the key's own (RFC 7515 §4.1.8).
fn thumbprint(pem: &str) -> Result<String, Failure> {
    let certificate = CertificateDer::from_pem_slice(pem.as_bytes());
    certificate
        .map(jwt::s256)
        .map_err(|_| refused("`oauth.certificate` holds no certificate in PEM form"))
}

/// The text of the file that the setting `oauth.{key}` names.
pub(super) async fn read_secret_file(key: &str, path: &str) -> Result<String, Failure> {
    // Not `read_text`: a secret may come through a pipe, such as `<(pass show key)`.
    let path = path.to_owned();
    let read = blocking(move || read_to_limit(File::open(path)?, MAX_FILE_BYTES));
    // The path stays out of the message: it may be the secret itself, damaged.
    let bytes = read.await.flatten().map_err(|error| {
        refused(format!("cannot read the file that `oauth.{key}` names: {error}"))
            .with_source(error)
    })?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// TLS writes the two numbers of an ECDSA signature in DER. A JWT pads each to `bytes`.
fn fixed_width(der: &[u8], bytes: usize) -> Option<Vec<u8>> {
    let numbers = <[UintRef; 2]>::from_der(der).ok()?.map(|number| number.as_bytes());
    Some(numbers.map(|number| [&vec![0; bytes - number.len()], number].concat()).concat())
}

#[cfg(test)]
mod tests {
    use base64::{
        Engine as _,
        engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD as BASE64URL},
    };
    use pkcs8::PrivateKeyInfo;
    use ring::signature::{self, RsaKeyPair, UnparsedPublicKey, VerificationAlgorithm};
    use serde_json::Value;

    use super::*;

    fn verified(
        pem: &str,
        public: &[u8],
        algorithm: &'static dyn VerificationAlgorithm,
    ) -> [Value; 2] {
        let key = SigningKey::from_pem(pem.as_bytes(), &[]).unwrap();
        let jwt = key.assertion("me", "https://issuer.test/").unwrap();
        let (signed, signature) = jwt.rsplit_once('.').unwrap();
        let signature = BASE64URL.decode(signature).unwrap();
        UnparsedPublicKey::new(algorithm, public).verify(signed.as_bytes(), &signature).unwrap();
        <[&str; 2]>::from(signed.split_once('.').unwrap())
            .map(|part| serde_json::from_slice(&BASE64URL.decode(part).unwrap()).unwrap())
    }

    #[test]
    fn each_kind_of_key_signs_an_assertion_that_verifies() {
        let kinds: [(_, _, &dyn VerificationAlgorithm); 3] = [
            ("ES256", &rcgen::PKCS_ECDSA_P256_SHA256, &signature::ECDSA_P256_SHA256_FIXED),
            ("ES384", &rcgen::PKCS_ECDSA_P384_SHA384, &signature::ECDSA_P384_SHA384_FIXED),
            ("EdDSA", &rcgen::PKCS_ED25519, &signature::ED25519),
        ];
        for (name, kind, algorithm) in kinds {
            let key = rcgen::KeyPair::generate_for(kind).unwrap();
            let sec1 = name.starts_with("ES").then(|| sec1_pem(&key));
            for pem in sec1.into_iter().chain([key.serialize_pem()]) {
                let [header, claims] = verified(&pem, key.public_key_raw(), algorithm);
                assert_eq!(header["alg"], name);
                assert_eq!([&claims["iss"], &claims["sub"]], ["me", "me"]);
                assert_eq!(claims["aud"], "https://issuer.test/");
            }
        }
    }

    #[test]
    fn the_numbers_of_a_signature_are_padded_and_lose_their_sign_byte() {
        assert_eq!(fixed_width(&[0x30, 8, 2, 1, 7, 2, 3, 0, 0x80, 1], 2).unwrap(), [0, 7, 0x80, 1]);
    }

    /// Made for this test, and used nowhere: ring cannot generate RSA keys.
    const RSA_KEY: &str = "\
        MIIEowIBAAKCAQEAnvyclcwtNmnkRdOd2uQPVrwOIhDddJEI/2SKIr5GTovbFfDfY9j770anV7ZO+GOxB8LKeISM\
        8qzFuqPyuGUqa1klbB9wb+oMDeEheIOAcZM9q6JFUP0m8PJNytVVGPAsJErhp7kQDMUtCpgqfV3N2kS77+A4OpAN\
        RYVvlzJLPmB3lTZ5DSPkDT2jLkc6tlB90fYcDBPp5SbNK9taF9YepGYi2c8u9s5803RzQUuXzwp+AetjiCZ7ROKp\
        qLORqf88wxklPCSfhfjvVMa9OgJPww/2Rds1yn/KdFG2hDlmk7WEiJejar1EHOVFg96qyO1RMUPFpWr9mffn9Bwo\
        PdVF/wIDAQABAoIBABxInma70xNKFVUix4NobR4mCHGhBHS3VJ1yumxh40oX8Vre5i7yLCeuLxkYksX3nkfeLHzy\
        P8zwVaDVh9msDbbZPiIVGcCfJ5PUiErTQidyZVdCYAh/cM0Oni5Gc4QjPgca1zgqYSOUdGXdGjoBVRzOe4y6G+a3\
        N9U1XtvME7y9zt/LO2oWFZG3+NTZu4FPgSdXKXtrN4ybCJuoJSUiZMKF3rIbBZjUD2SeZcnSnhjKSXT8Xuf+yLmS\
        oc/SXfcHFtZsy9XcMQfns9INiOtk8t4tWerHKmEr5tKazR40kVWQsSE9FMbpYmukyLvnmbVoubdZdKfNYRfxHDVW\
        91U0YtkCgYEAy0Uuiq6F+7JInPuwVi3jBOpntpqJaNRwiB1Ply9p2h7ivFIpREYtTWSKn/GHAZziLA4HqiWEQl3c\
        2qOXgbSTtkAbIfOjA0wofjbGOQBEiFLosYee5QaQ1onhIdgrjC7us7LjX6rfOClCtKaHC6GlIO+3/BqQQzgvQjuv\
        bRTuolMCgYEAyDqkaofzkhFHTtuxKvLxNK/HHacDfVCBzyGLXteoXfjMEwbf9NZnWE2FXKZK7FNN+LC52p7ei4q0\
        1/2TCBbcGnh19bL/oCHSHdxMSq1TzrQEv+YQdpzBZDz2qHSYzxUuTqEtfZAsL3S9R5P5w0Xhg3NXZacttPkyXk4x\
        CVLu8CUCgYA47IHRIniw+Mdu9uj16VnG+aHbuEE80ylEZPjx/Lwm8jlKxbN6xDBRmRNdITVOlVGdRryMwH7eWwzL\
        Sb7W+uvWwPMYOfNvq/c3CT3PnqyShK1XcgRkXMdY3Tnn0XK4ijgcqL8V/nMOdjeRAYWWE0l8BMXAWuwFdwl9Advp\
        r0/4swKBgQCBGD4VaV4DGRzOnRqXRFd7zrEkTyAS1as77ra7CXRGUjjRM6eFZg7vgduwJo8722H0K41IhRGbCm0a\
        rST1HDgA4RW8uhHSHrwoAHc31pSoOqytRRnsP5j4lc26QqKbMV7P119LC39RgYTf92obGp0RcXYx1h3EBr8Qyn0X\
        M99V+QKBgH35Yhif5n0vXo4l0JsSuvNMPuen/6x/vMU6sEWhhWncZ9rg7lLGGYZYtLPdJatAVFnBwMPGrqeXIgM2\
        5vJOH1+8WeBnl7Nnbjzydk62zkQ5+ADbib0F8zK1vJpAa2ieNA78U9dEJPnUrD891AswuqVAdlQaFbQbVNsiuYcw\
        qeVJ";

    #[tokio::test]
    async fn an_rsa_key_signs_with_rs256_unless_the_issuer_takes_only_another_or_it_has_a_certificate()
     {
        let pem = ["BEGIN", "END"]
            .map(|edge| format!("\n-----{edge} RSA PRIVATE KEY-----\n"))
            .join(RSA_KEY);
        let key = RsaKeyPair::from_der(&STANDARD.decode(RSA_KEY).unwrap()).unwrap();
        let [header, _] =
            verified(&pem, key.public().as_ref(), &signature::RSA_PKCS1_2048_8192_SHA256);
        assert_eq!(header["alg"], "RS256");
        assert_eq!(
            SigningKey::from_pem(pem.as_bytes(), &["PS256".into()]).unwrap().algorithm,
            "PS256"
        );
        let options =
            OAuth::new().certificate(rcgen::generate_simple_self_signed([]).unwrap().cert.pem());
        for (accepted, chosen) in [(&[][..], "PS256"), (&["RS256".into()], "RS256")] {
            assert_eq!(SigningKey::load(&pem, &options, accepted).await.unwrap().algorithm, chosen);
        }
    }

    fn sec1_pem(key: &rcgen::KeyPair) -> String {
        let der = PrivateKeyInfo::try_from(key.serialized_der()).unwrap().private_key;
        format!(
            "-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----\n",
            STANDARD.encode(der)
        )
    }

    #[tokio::test]
    async fn a_key_file_may_have_a_byte_order_mark_but_not_any_size() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let pem = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap().serialize_pem();
        std::fs::write(&file, format!("\u{feff}{pem}")).unwrap();
        let options = OAuth::new();
        let load = || SigningKey::load(file.path().to_str().unwrap(), &options, &[]);
        assert_eq!(load().await.unwrap().algorithm, "EdDSA");
        file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
        assert!(load().await.err().unwrap().to_string().contains("too large"));
    }

    #[tokio::test]
    async fn a_bad_key_is_refused_without_being_shown() {
        for setting in
            ["-----BEGIN PRIVATE KEY-----\nhunter22\n-----END PRIVATE KEY-----", "hunter22"]
        {
            let message =
                SigningKey::load(setting, &OAuth::new(), &[]).await.err().unwrap().to_string();
            assert!(
                message.contains("oauth.private_key") && !message.contains("hunter22"),
                "{message}"
            );
        }
    }
}
