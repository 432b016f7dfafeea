//! The official servers over HTTP, directly and through real intermediaries. Each part is restarted.

use std::{fs, time::Duration};

use mcp_tether::{Server, Tether, TransportKind};

use crate::{daemon::Daemon, official::*};

async fn survives_restarts_of(tether: &Tether, daemon: &mut Daemon) {
    exercise_everything(tether).await;
    daemon.restart().await;
    exercise_everything(tether).await;
}

fn behind(nginx: &Daemon) -> Server {
    Server::http(format!("https://localhost:{}/mcp", nginx.port)).ca_bundle(nginx.file("cert.pem"))
}

fn through(tinyproxy: &Daemon) -> String {
    format!("http://user:sesame@127.0.0.1:{}", tinyproxy.port)
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn everything_works_over_streamable_http() {
    let mut everything = Daemon::everything("streamableHttp").await;
    let tether = connect(Server::http(everything.url("/mcp"))).await;
    assert_eq!(tether.server_info().unwrap().transport(), TransportKind::Http);
    survives_restarts_of(&tether, &mut everything).await;
    interrupt_a_call(&tether, everything.restart()).await;
    exercise_everything(&tether).await;
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn everything_works_over_legacy_sse_by_choice_and_by_fallback() {
    let mut everything = Daemon::everything("sse").await;
    for server in [Server::sse(everything.url("/sse")), Server::http(everything.url("/sse"))] {
        let tether = connect(server).await;
        assert_eq!(tether.server_info().unwrap().transport(), TransportKind::Sse);
        survives_restarts_of(&tether, &mut everything).await;
        interrupt_a_call(&tether, everything.restart()).await;
        exercise_everything(&tether).await;
        tether.shutdown().await;
    }
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn the_python_sdk_works_over_http_in_both_eras() {
    for (sdk, mode, revision) in PYTHON_ERAS {
        let mut python = Daemon::python(sdk).await;
        let tether = connect(Server::http(python.url("/mcp")).protocol(mode)).await;
        exercise_python(&tether, revision).await;
        python.restart().await;
        exercise_python(&tether, revision).await;
    }
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn everything_works_behind_nginx_with_tls_and_http2() {
    let mut everything = Daemon::everything("streamableHttp").await;
    let mut nginx = Daemon::nginx(&everything).await;
    let tether = connect(behind(&nginx)).await;
    survives_restarts_of(&tether, &mut nginx).await;
    survives_restarts_of(&tether, &mut everything).await;
    tokio::time::timeout(Duration::from_secs(10), tether.shutdown()).await.unwrap();
    let log = fs::read_to_string(nginx.file("access.log")).unwrap();
    assert!(log.contains("HTTP/2.0 POST 200") && !log.contains("HTTP/1"), "{log}");
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn everything_works_through_tinyproxy_plainly_and_in_a_tunnel() {
    let mut everything = Daemon::everything("streamableHttp").await;
    let (nginx, mut tinyproxy) = (Daemon::nginx(&everything).await, Daemon::tinyproxy().await);
    let plain = (Server::http(everything.url("/mcp")), format!("POST {}", everything.url("/mcp")));
    let tunnelled = (behind(&nginx), format!("CONNECT localhost:{}", nginx.port));
    for (server, request) in [plain, tunnelled] {
        let tether = connect(server.proxy(through(&tinyproxy))).await;
        survives_restarts_of(&tether, &mut tinyproxy).await;
        survives_restarts_of(&tether, &mut everything).await;
        assert!(tinyproxy.output().contains(&request), "the proxy never saw `{request}`");
        tether.shutdown().await;
    }
}
