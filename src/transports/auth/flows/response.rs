//! The query with which the browser comes back from a login (RFC 6749 §4.1.2).

use hmac_sha256::Hash;

pub(crate) struct AuthResponse(Vec<(String, String)>);

impl AuthResponse {
    /// Reads a whole address, a request's target, or a bare query.
    pub fn parse(address: &str) -> Self {
        let address = address.trim().trim_matches(['"', '\'']);
        let query = address.split_once('?').map_or(address, |(_, query)| query);
        let query = query.split_once('#').map_or(query, |(query, _)| query);
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn has_state(&self, state: &str) -> bool {
        // Digests are compared, so that timing says nothing about the value.
        self.all("state").any(|given| Hash::hash(given.as_bytes()) == Hash::hash(state.as_bytes()))
    }

    pub fn is_error(&self) -> bool {
        self.first("error").is_some()
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn first(&self, name: &'static str) -> Option<&str> {
        self.all(name).next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_address_may_be_quoted_padded_or_only_its_query() {
        for pasted in [" 'http://127.0.0.1:1/cb?code=a%2Bb&state=s#_=_'\n", "code=a%2Bb&state=s"] {
            let response = AuthResponse::parse(pasted);
            assert!(response.has_state("s") && !response.has_state(""));
            assert_eq!(response.first("code"), Some("a+b"));
        }
    }
}
