//! Nothing that a server writes changes the kind of its failure, on any real way in.
#![cfg(all(feature = "testkit", feature = "stdio", feature = "http"))]

use mcp_tether::{
    FailureKind, Host, Policy, Server, Tether,
    testkit::{Mock, Script},
};

/// Each is the usual wording of a failure of some class.
const TEXTS: [&str; 8] = [
    "nothing in particular",
    "401 Unauthorized: invalid_token, please log in",
    "HTTP 403 Forbidden",
    "spawn npx ENOENT: command not found, permission denied",
    "invalid peer certificate: UnknownIssuer",
    "connection refused: timed out, try again later",
    "session expired: unsupported protocol version, MAL-2026-1",
    "<!doctype html><html>NODE_MODULE_VERSION 115</html>",
];

async fn kind_of_failure(server: Server) -> FailureKind {
    let server = server.host(Host::default().without_state_dir());
    let outcome = Tether::connect(server.policy(Policy::new().max_initial_retries(0))).await;
    outcome.unwrap_err().failure().expect("the server's reason").kind()
}

fn dying_with(stderr: &str) -> Server {
    Server::stdio(env!("CARGO_BIN_EXE_testkit-server")).args(["--stderr", stderr, "--exit", "1"])
}

#[tokio::test]
async fn stderr_changes_no_kind() {
    for text in TEXTS {
        assert_eq!(kind_of_failure(dying_with(text)).await, FailureKind::Exited, "{text}");
    }
}

#[tokio::test]
async fn the_one_exception_is_a_report_of_two_node_versions() {
    let report =
        "compiled using NODE_MODULE_VERSION 115. This one requires NODE_MODULE_VERSION 127.";
    assert_eq!(kind_of_failure(dying_with(report)).await, FailureKind::NodeAbiMismatch);
}

#[tokio::test]
async fn the_message_of_a_refused_handshake_changes_no_kind() {
    for text in TEXTS {
        let mock = Mock::new().on("*", move |_| Script::new().error(-32603, text));
        assert_eq!(kind_of_failure(mock.server()).await, FailureKind::Rejected, "{text}");
    }
}

#[tokio::test]
async fn the_body_of_an_http_refusal_changes_no_kind() {
    for status in [400, 401, 403, 404, 429, 500] {
        let mut kinds = Vec::new();
        for text in TEXTS {
            let refuse = move |_: &_| Script::new().http(status, &[], text);
            let http = Mock::new().on("*", refuse).on("GET", refuse).serve_http(0).await.unwrap();
            kinds.push(kind_of_failure(Server::http(http.url())).await);
        }
        assert_eq!(kinds, [kinds[0]; TEXTS.len()], "HTTP {status}");
    }
}
