//! Ten times the load that would take gigabytes if nothing bounded it.

use std::{sync::Arc, time::Duration};

use mcp_tether::ProtocolMode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};

use crate::{connect, memory_kib, start_gateway, wire::Session};

const UNREAD_REPLIES: usize = 2000;
const UPLOADS: usize = 600;
const ABANDONED_SESSIONS: usize = 2560;
const MESSAGE_BYTES: usize = 8 << 20;
const BUDGET_MIB: usize = 512;

#[tokio::test]
#[ignore = "moves 20 GB; `scripts/verify load` runs it"]
async fn memory_stays_within_the_budget_and_a_host_that_behaves_is_served() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let home = tempfile::tempdir().unwrap();
    let (gateway, url) = start_gateway(home.path(), json!({ "keepalive_timeout": 600 })).await;
    let good = connect(&url, "stateless", ProtocolMode::Legacy);
    let is_served = async |load: &str| {
        let result = good.call_tool("big", json!({ "bytes": 100_000 })).await.unwrap();
        let peak = memory_kib(&gateway, "VmHWM:") >> 10;
        println!("{load}: at most {peak} MiB");
        assert!(!result.is_error() && peak <= BUDGET_MIB, "{}", result.is_error());
    };

    let mut unread = Vec::new();
    for _ in 0..10 {
        let session = Session::open(&url, "a").await.unwrap();
        for id in 0..UNREAD_REPLIES / 10 {
            let mut response = session.call(id, "big", json!({ "bytes": MESSAGE_BYTES })).await;
            response.after("HTTP/1.1").await.unwrap();
            unread.push(response);
        }
        session.call(UNREAD_REPLIES, "echo", json!({})).await.rest().await;
    }
    is_served("unread replies").await;

    let frozen = Session::open(&url, "b").await.unwrap();
    unread.push(frozen.call(UPLOADS, "freeze", json!({})).await);
    let text = Arc::new("x".repeat(MESSAGE_BYTES));
    for host in 0..10 {
        let (session, mut uploads) = (Session::open(&url, "b").await.unwrap(), JoinSet::new());
        for id in 0..UPLOADS / 10 {
            let (session, text) = (session.clone(), text.clone());
            uploads.spawn(async move {
                let params =
                    format!(r#"{{"name":"echo","arguments":{{"host":{host},"text":"{text}"}}}}"#);
                let body = format!(
                    r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#
                );
                session.send("POST", "", &body).await
            });
        }
        unread.extend(uploads.join_all().await);
    }
    is_served("and uploads to a frozen server").await;

    for _ in 0..ABANDONED_SESSIONS {
        while Session::open(&url, "own").await.is_none() {
            sleep(Duration::from_millis(100)).await;
        }
    }
    is_served("and abandoned sessions with a process each").await;
}
