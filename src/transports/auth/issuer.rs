//! When two names are those of one authorization server.

/// Equal, or one has an empty path and the other adds a slash. Both then have their metadata at one
/// address. This is for discovery alone: a redirect's `iss` must match exactly (RFC 9207 §2.4).
pub(super) fn is_same(one: &str, other: &str) -> bool {
    without_root_slash(one) == without_root_slash(other)
}

fn without_root_slash(issuer: &str) -> &str {
    let is_origin = |rest: &&str| {
        rest.split_once("://").is_some_and(|(_, authority)| !authority.contains(['/', '?', '#']))
    };
    issuer.strip_suffix('/').filter(is_origin).unwrap_or(issuer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_slash_of_an_empty_path_may_differ() {
        assert!(is_same("https://a.test:8/", "https://a.test:8"));
        for (one, other) in [("/t/", "/t"), ("//", "/"), ("//", ""), ("?q/", "?q"), (":443", "")] {
            assert!(!is_same(&format!("https://a.test{one}"), &format!("https://a.test{other}")));
        }
        assert!(!is_same("https://A.test", "https://a.test"));
    }
}
