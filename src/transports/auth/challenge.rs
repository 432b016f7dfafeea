//! The `WWW-Authenticate` header (RFC 9110 §11.6.1), and what a bearer challenge asks of us.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

use super::{dpop, scopes::Scopes};

/// One challenge. The scheme and the parameters' names are in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Challenge {
    pub(crate) scheme: String,
    pub(crate) params: Vec<(String, String)>,
}

impl Challenge {
    fn param(&self, name: &str) -> Option<&str> {
        let (_, value) = self.params.iter().find(|(key, _)| key == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }
}

/// Reads every challenge in one header value, and skips what it cannot read.
///
/// It also takes two common mistakes: URLs without quotes, and parameters without commas.
pub(crate) fn parse(header: &str) -> Vec<Challenge> {
    let mut challenges: Vec<Challenge> = Vec::new();
    let mut rest = header;
    let mut scheme_may_start = true;
    while let Some(first) = rest.chars().next() {
        let (word, after) = rest.split_at(rest.find(|c| !is_token(c)).unwrap_or(rest.len()));
        if word.is_empty() {
            scheme_may_start |= first == ',';
            rest = if first == '"' { value(rest).1 } else { &rest[first.len_utf8()..] };
            continue;
        }
        rest = after;
        if let Some(after) = after.trim_start().strip_prefix('=') {
            let (text, after) = value(after.trim_start());
            rest = after;
            if let Some(challenge) = challenges.last_mut() {
                challenge.params.push((word.to_ascii_lowercase(), text));
            }
        } else if scheme_may_start {
            challenges.push(Challenge { scheme: word.to_ascii_lowercase(), params: Vec::new() });
        }
        scheme_may_start = false;
    }
    challenges
}

fn is_token(c: char) -> bool {
    c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c)
}

/// Splits a value, quoted or bare, from what follows it.
fn value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (bare, rest) = text.split_at(text.find([',', ' ', '\t']).unwrap_or(text.len()));
        return (bare.to_owned(), rest);
    };
    let mut unescaped = String::new();
    let mut chars = quoted.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => break,
            '\\' => unescaped.extend(chars.next()),
            _ => unescaped.push(c),
        }
    }
    (unescaped, chars.as_str())
}

/// What a server said about the token that it wants (RFC 6750 §3, RFC 9728 §5.1, RFC 9449 §7.1).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct BearerChallenge {
    pub(super) resource_metadata: Option<String>,
    pub(super) scopes: Scopes,
    pub(super) insufficient_scope: bool,
    /// It offers the scheme `DPoP`, and not `Bearer`.
    pub(super) requires_dpop: bool,
    /// It has sent a nonce, and wants the request again with that in its proof.
    pub(super) wants_nonce: bool,
    /// The fault is in the proof, so another token would not help.
    pub(super) refuses_proof: bool,
}

impl BearerChallenge {
    /// `None` if the server offers other schemes only. Servers of 2025-03-26 send no challenge at all.
    pub(super) fn read(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        let challenges: Vec<_> =
            values.flat_map(|value| parse(&String::from_utf8_lossy(value.as_bytes()))).collect();
        if challenges.is_empty() {
            return Some(Self::default());
        }
        let of_scheme = |scheme| challenges.iter().find(|challenge| challenge.scheme == scheme);
        let (bearer, dpop) = (of_scheme("bearer"), of_scheme("dpop"));
        bearer.or(dpop)?;
        // Where both are offered, only the one that we used need carry the error.
        let params = |name| bearer.into_iter().chain(dpop).filter_map(move |it| it.param(name));
        let has_error = |code| params("error").any(|error| error == code);
        Some(Self {
            resource_metadata: params("resource_metadata").next().map(str::to_owned),
            scopes: Scopes::parse(params("scope").next().unwrap_or_default()),
            insufficient_scope: has_error("insufficient_scope"),
            requires_dpop: bearer.is_none(),
            wants_nonce: has_error(dpop::USE_NONCE) && headers.contains_key(dpop::NONCE),
            refuses_proof: has_error(dpop::INVALID),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bearer(values: &[&str]) -> Option<BearerChallenge> {
        let mut headers = HeaderMap::new();
        for value in values {
            headers.append(WWW_AUTHENTICATE, value.parse().unwrap());
        }
        BearerChallenge::read(&headers)
    }

    #[test]
    fn the_bearer_challenge_is_found_among_others() {
        for values in [
            &[r#"Basic realm="a, Bearer scope=\"no\"", BEARER Scope = "a b", DPoP scope="c""#][..],
            &["Negotiate YWJj/ZA==, Bearer scope=\"a b\""],
            &["Basic realm=x", "Bearer scope=\"a b\""],
        ] {
            assert_eq!(bearer(values).unwrap().scopes, Scopes::parse("a b"), "{values:?}");
        }
    }

    #[test]
    fn a_parameter_inside_a_quoted_string_is_only_text() {
        let found = bearer(&[r#"Bearer error_description="error=insufficient_scope, scope=x""#]);
        assert_eq!(found, Some(BearerChallenge::default()));
    }

    #[test]
    fn missing_quotes_and_commas_are_forgiven() {
        let found =
            bearer(&["Bearer error=insufficient_scope resource_metadata=https://a.test/m?x=1"]);
        let found = found.unwrap();
        assert!(found.insufficient_scope);
        assert_eq!(found.resource_metadata.as_deref(), Some("https://a.test/m?x=1"));
    }

    #[test]
    fn no_challenge_may_be_oauth_but_another_scheme_is_not() {
        assert_eq!(bearer(&[]), Some(BearerChallenge::default()));
        assert_eq!(bearer(&["Basic realm=\"x\""]), None);
    }

    #[test]
    fn an_unfinished_string_ends_with_the_header() {
        assert_eq!(parse("Bearer a=\"é\\")[0].params, [("a".to_owned(), "é".to_owned())]);
    }
}
