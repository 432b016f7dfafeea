//! A local program that publishes its address in a file.

use std::{fs, path::Path};

use mcp_tether::FailureKind;
use serde_json::json;

use crate::{assert_says, assert_works, connect, eventually, refusal, server, site::Site};

fn publish(path: &Path, url: &str, token: &str, pid: u32) {
    fs::write(path, json!({ "http": url, "token": token, "pid": pid }).to_string()).unwrap();
}

#[tokio::test]
async fn each_attempt_takes_its_url_and_token_from_the_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("endpoint.json");
    let (first, second) = (Site::healthy().await, Site::healthy().await);
    publish(&path, &first.url(), "one", std::process::id());
    let tether = connect(server("").endpoint_file(&path).header("authorization", "own")).await;

    publish(&path, &second.url(), "two", std::process::id());
    assert_works(&tether).await;
    assert_eq!(first.seen("echo")[0].header("authorization"), Some("Bearer one"));

    tether.reconnect();
    eventually("the second program", || second.count("initialize") == 1).await;
    assert_eq!(second.journal()[0].header("authorization"), Some("Bearer two"));
}

#[tokio::test]
async fn a_file_that_cannot_be_used_says_why_and_sends_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("endpoint.json");
    let site = Site::healthy().await;
    // If the check failed, the request would go to this proxy, and nowhere else.
    let refuses = async |words| {
        let failure = refusal(server(site.url()).proxy(site.origin()).endpoint_file(&path)).await;
        assert_says(&failure, FailureKind::EndpointFile, words);
        assert!(!format!("{failure:?}").contains("s3cret"));
    };
    refuses("cannot be read").await;
    fs::write(&path, r#"{"http": "http://localhost", "pid": "s3cret"}"#).unwrap();
    refuses("is not {").await;
    publish(&path, "http://remote.example/mcp", "s3cret", std::process::id());
    refuses("not a loopback address").await;
    if cfg!(unix) {
        let mut ended = std::process::Command::new("true").spawn().unwrap();
        ended.wait().unwrap();
        publish(&path, &site.url(), "s3cret", ended.id());
        refuses("not running").await;
    }
    assert!(site.journal().is_empty());
}
