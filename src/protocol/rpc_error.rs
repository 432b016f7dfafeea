use std::{error::Error, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    LazyValue,
    json::{self, Text},
};
use crate::util::{
    printable::{printable, shortened},
    redaction::Secrets,
};

/// As much of a server's message as a person will read. [`RpcError::message`] has all of it.
const MAX_SHOWN_CHARACTERS: usize = 2000;
/// Room for any list of revisions or capabilities, which is what the data of a refusal holds.
const MAX_ABRIDGED_DATA_BYTES: usize = 8 << 10;

/// A JSON-RPC error: a server's answer to a call, or a handler's answer to the server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RpcError {
    code: i64,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<LazyValue>>,
}

impl RpcError {
    /// The method does not exist.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// Of the handshake revisions.
    pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;
    pub(crate) const HEADER_MISMATCH: i64 = -32020;
    pub(crate) const MISSING_CAPABILITY: i64 = -32021;
    pub(crate) const URL_ELICITATION_REQUIRED: i64 = -32042;
    pub(crate) const UNSUPPORTED_REVISION: i64 = -32022;

    /// An error without data.
    #[cold]
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Adds the `data` member.
    #[must_use]
    pub fn with_data(self, data: Value) -> Self {
        Self { data: Some(Box::new(data.into())), ..self }
    }

    #[cfg(feature = "gateway")]
    pub(crate) fn with_code(self, code: i64) -> Self {
        Self { code, ..self }
    }

    /// The error's code.
    pub fn code(&self) -> i64 {
        self.code
    }

    /// The sender's own words. Unlike `Display`, this does not escape control characters.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The `data` member. Its tree is built on first use, and can take far more memory than
    /// [`raw_data`](Self::raw_data).
    pub fn data(&self) -> Option<&Value> {
        self.data.as_deref().map(LazyValue::tree)
    }

    /// The `data` member as JSON on one line.
    pub fn raw_data(&self) -> Option<&RawValue> {
        self.data.as_deref().map(LazyValue::raw)
    }

    /// Reads an `error` member of any shape, losing nothing of it but its secrets.
    pub(crate) fn read(error: &RawValue, secrets: &Secrets) -> Option<Self> {
        let (mut code, mut message, mut data) = (None, error, None);
        json::for_each_member(error.get(), |key, value| match key {
            "code" => code = value.get().trim_matches('"').parse().ok(),
            "message" if value.get().starts_with('"') => message = value,
            "data" => data = Some(value),
            _ => {}
        });
        let message = json::parse(message).map_or(message.get().into(), |Text(text)| text);
        let data = match data {
            Some(data) => Some(Box::new(LazyValue::new(scrubbed(data, secrets)?)?)),
            None => None,
        };
        let code = code.unwrap_or(Self::INTERNAL_ERROR);
        Some(Self { code, message: secrets.scrub(&message), data })
    }

    /// The error in a JSON-RPC reply, whatever its id. For the body of an HTTP refusal.
    #[cfg(feature = "http")]
    pub(crate) fn in_body(body: &[u8], secrets: &Secrets) -> Option<Self> {
        let error = json::member(serde_json::from_slice(body).ok()?, "error")?;
        json::field::<i64>(error, "code").and_then(|_| Self::read(error, secrets))
    }

    /// A small copy, for the source of a failure: every unread event keeps its failure.
    pub(crate) fn abridged(&self) -> Self {
        let data = self.data.as_ref().filter(|it| it.raw().get().len() <= MAX_ABRIDGED_DATA_BYTES);
        let message = shortened(&self.message, MAX_SHOWN_CHARACTERS);
        Self { code: self.code, message, data: data.cloned() }
    }

    /// Whether only a server of the stateless revision uses this code.
    pub(crate) fn marks_stateless_server(&self) -> bool {
        matches!(
            self.code,
            Self::HEADER_MISMATCH | Self::MISSING_CAPABILITY | Self::UNSUPPORTED_REVISION
        )
    }
}

/// A copy on one line with no secret in any string, key or number.
pub(crate) fn scrubbed(data: &RawValue, secrets: &Secrets) -> Option<Box<RawValue>> {
    // Without escapes, one search of the whole tells whether any token has to be scrubbed.
    if !data.get().contains('\\') && secrets.without_secrets(data.get()).is_none() {
        return Some(json::owned_line(data));
    }
    let scrubbed = json::replace_tokens(data.get(), |token| {
        let text = match token {
            "true" | "false" | "null" => return None,
            _ if token.starts_with('"') => serde_json::from_str::<Text>(token).ok()?.0,
            number => number.into(),
        };
        secrets.without_secrets(&text).map(|text| Value::from(text).to_string())
    });
    serde_json::from_str(&scrubbed).ok().map(json::owned_line)
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = printable(shortened(&self.message, MAX_SHOWN_CHARACTERS));
        write!(f, "{message} (code {})", self.code)
    }
}

impl Error for RpcError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_leaves_the_keys_strings_and_numbers_of_the_data_and_all_else_stays_as_written() {
        let secrets = Secrets::default();
        ["s3cr\"et", "987654"].into_iter().for_each(|secret| secrets.keep(secret));
        let error = r#"{"data":{"key s3cr\u0022et":
["\"s3cr\\\"et\"", 987654, 1.10, null]}}"#;
        let error = RpcError::read(serde_json::from_str(error).unwrap(), &secrets).unwrap();
        let expected = r#"{"key [redacted]":["\"[redacted]\"", "[redacted]", 1.10, null]}"#;
        assert_eq!(error.raw_data().unwrap().get(), expected);
    }
}
