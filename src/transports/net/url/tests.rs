use super::*;

fn url(text: &str) -> Url {
    Url::parse(text).unwrap()
}

#[test]
fn spellings_of_one_url_parse_to_the_same_text() {
    for (text, expected) in [
        (" HTTPS://Example.COM:443 ", "https://example.com/"),
        ("http://example.com:/a#part", "http://example.com/a"),
        ("http://example.com?q=a b", "http://example.com/?q=a%20b"),
        ("http://[0:0::1]:80/é/100%/%41", "http://[::1]/%C3%A9/100%/%41"),
        ("http://example.com/a/../b|c?d[]=^", "http://example.com/b|c?d[]=^"),
        ("http://Bücher.example", "http://xn--bcher-kva.example/"),
        ("http://0x7f.1", "http://127.0.0.1/"),
        ("http://me:p@ss@example.com:81/", "http://example.com:81/"),
    ] {
        assert_eq!(url(text).as_str(), expected);
    }
}

#[test]
fn a_malformed_url_is_refused_with_its_cause() {
    for (text, expected) in [
        ("example.com/mcp", UrlError::Scheme),
        ("ws://example.com", UrlError::Scheme),
        ("http://", UrlError::Host),
        ("http://exa mple.com", UrlError::Host),
        ("http://[::1", UrlError::Host),
        ("https:///mcp", UrlError::Host),
        ("https://\t/mcp", UrlError::Host),
        ("https://$HOST/mcp", UrlError::Host),
        ("http://192.0.2.256", UrlError::Host),
        ("http://example.com:99999", UrlError::Port),
        ("http://example.com:0", UrlError::Port),
        ("http://a.example\\@b.example", UrlError::Syntax),
    ] {
        assert_eq!(Url::parse(text), Err(expected), "{text}");
    }
}

#[test]
fn references_resolve_against_the_base() {
    let base = url("https://example.com/a/b?old");
    for (reference, expected) in [
        ("c?x=[1]", "https://example.com/a/c?x=[1]"),
        ("../c", "https://example.com/c"),
        ("../../../c/./d/..", "https://example.com/c/"),
        ("#part", "https://example.com/a/b?old"),
        ("?new", "https://example.com/a/b?new"),
        ("/to?u=http://x//y", "https://example.com/to?u=http://x//y"),
        ("//[::1]:8/c", "https://[::1]:8/c"),
        ("http://other.example", "http://other.example/"),
    ] {
        assert_eq!(base.join(reference).unwrap().as_str(), expected);
    }
    assert!(base.join("file:///etc").is_err());
}

#[test]
fn a_reference_does_not_inherit_the_user_and_password() {
    assert!(url("https://me:pw@example.com/a").join("b").unwrap().credentials().is_none());
}

#[test]
fn an_international_name_is_stored_as_its_punycode() {
    let stored = url("https://Bücher.example/mcp").v1_spelling().to_string();
    assert_eq!(stored, "https://xn--bcher-kva.example/mcp");
}

#[test]
fn an_origin_is_scheme_host_and_port() {
    let base = url("https://example.com/a");
    assert!(base.same_origin(&url("https://EXAMPLE.com:443/b")));
    for other in ["http://example.com", "https://example.com:444", "https://a.example.com"] {
        assert!(!base.same_origin(&url(other)), "{other}");
    }
}

#[test]
fn loopback_is_known_by_address_and_by_reserved_name() {
    for host in ["127.9.9.9", "[::1]", "[::ffff:127.0.0.1]", "LocalHost.", "app.localhost"] {
        assert!(url(&format!("http://{host}")).is_loopback(), "{host}");
    }
    for host in ["localhost.example", "127.0.0.1.example", "192.0.2.1", "notlocalhost"] {
        assert!(!url(&format!("http://{host}")).is_loopback(), "{host}");
    }
}

#[test]
fn display_and_debug_show_no_password_and_no_query() {
    let url = url("https://me:s%40cret@example.com/mcp?key=s3cret");
    assert_eq!(format!("{url} {url:?}"), "https://example.com/mcp?… https://example.com/mcp?…");
    assert_eq!(url.credentials().unwrap().password, "s@cret");
}
