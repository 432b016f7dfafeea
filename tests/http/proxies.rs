//! Proxies on loopback. The server's name exists only for the proxy, so no request can bypass it.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use mcp_tether::FailureKind;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::TcpStream,
};

use crate::{
    assert_says, assert_works, connect, refusal, server,
    site::{Answer, Listener, Seen, Site},
    tls::{Authority, Front},
};

const NAME: &str = "mcp.invalid";
/// `me:p@ssword`, for a URL and for a header.
const IN_URL: &str = "me:p%40ssword";
const BASIC: &str = "Basic bWU6cEBzc3dvcmQ=";

type Targets = Arc<Mutex<Vec<String>>>;

/// A proxy that leads every tunnel to `behind`, after `greet` has agreed to it and named its target.
async fn tunnelling<F>(behind: SocketAddr, greet: fn(TcpStream) -> F) -> (Listener, Targets)
where
    F: Future<Output = io::Result<(TcpStream, String)>> + Send + 'static,
{
    let targets = Targets::default();
    let noted = targets.clone();
    let listener = Listener::start(move |stream, _| {
        let noted = noted.clone();
        async move {
            let (mut stream, target) = greet(stream).await?;
            noted.lock().unwrap().push(target);
            copy_bidirectional(&mut stream, &mut TcpStream::connect(behind).await?).await.map(drop)
        }
    });
    (listener.await, targets)
}

async fn greet_connect(mut stream: TcpStream) -> io::Result<(TcpStream, String)> {
    let seen = Seen::read(&mut BufReader::new(&mut stream)).await?;
    if seen.header("proxy-authorization") != Some(BASIC) {
        stream.write_all(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n").await?;
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.write_all(b"HTTP/1.0 200 Connection established\r\n\r\n").await?;
    Ok((stream, format!("{} {}", seen.verb, seen.target)))
}

async fn greet_socks(mut stream: TcpStream) -> io::Result<(TcpStream, String)> {
    async fn counted(stream: &mut TcpStream, skip: usize) -> io::Result<String> {
        stream.read_exact(&mut vec![0; skip]).await?;
        let mut field = vec![0; stream.read_u8().await?.into()];
        stream.read_exact(&mut field).await?;
        Ok(String::from_utf8_lossy(&field).into_owned())
    }
    counted(&mut stream, 1).await?;
    stream.write_all(&[5, 2]).await?;
    let login = (counted(&mut stream, 1).await?, counted(&mut stream, 0).await?);
    stream.write_all(&[1, u8::from(login != ("me".into(), "p@ssword".into()))]).await?;
    let target = format!("{}:{}", counted(&mut stream, 4).await?, stream.read_u16().await?);
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok((stream, target))
}

#[tokio::test]
async fn plain_http_goes_to_the_proxy_in_absolute_form_with_its_credentials() {
    let (ca, proxy) = (Authority::new("ca"), Site::healthy().await);
    let secure = Front::new(&ca.issue("localhost"), proxy.address()).await;
    for proxy_url in [
        format!("{IN_URL}@{}", proxy.address()),
        format!("https://{IN_URL}@localhost:{}", secure.listener.address.port()),
    ] {
        let server = ca.trusted_by(server(format!("http://{NAME}/mcp"))).proxy(proxy_url);
        assert_works(&connect(server).await).await;
    }
    for seen in proxy.journal() {
        assert_eq!(seen.target, format!("http://{NAME}/mcp"));
        assert_eq!(
            (seen.header("host"), seen.header("proxy-authorization")),
            (Some(NAME), Some(BASIC))
        );
    }
}

#[tokio::test]
async fn https_goes_through_a_tunnel_and_the_server_never_sees_the_proxys_credentials() {
    let (ca, site) = (Authority::new("ca"), Site::healthy().await);
    let front = Front::new(&ca.issue(NAME), site.address()).await;
    let (proxy, targets) = tunnelling(front.listener.address, greet_connect).await;
    let through = |login| {
        ca.trusted_by(server(format!("https://{NAME}/mcp")))
            .proxy(format!("http://{login}@{}", proxy.address))
    };
    assert_works(&connect(through(IN_URL)).await).await;
    assert_eq!(targets.lock().unwrap()[0], format!("CONNECT {NAME}:443"));
    assert!(site.journal().iter().all(|seen| seen.header("proxy-authorization").is_none()));

    assert_says(&refusal(through("me:wrong")).await, FailureKind::Unreachable, "HTTP 407");
}

#[tokio::test]
async fn socks5_resolves_the_name_at_the_proxy() {
    let site = Site::healthy().await;
    let (proxy, targets) = tunnelling(site.address(), greet_socks).await;
    let through = |start: &str| {
        server(format!("http://{NAME}:81/mcp")).proxy(format!("{start}@{}", proxy.address))
    };
    for scheme in ["socks", "socks5", "SOCKS5H"] {
        assert_works(&connect(through(&format!("{scheme}://{IN_URL}"))).await).await;
    }
    assert!(targets.lock().unwrap().iter().all(|target| *target == format!("{NAME}:81")));
    assert_eq!(site.journal()[0].target, "/mcp");

    assert_says(&refusal(through("socks://me:wrong")).await, FailureKind::Unreachable, "SOCKS");
}

#[tokio::test]
async fn a_proxy_that_fails_is_never_bypassed_and_its_password_is_never_shown() {
    let site = Site::healthy().await;
    let proxy = Site::start(|seen| {
        Answer::body(
            502,
            "text/plain",
            &format!("{:?} p@ssword", seen.header("proxy-authorization")),
        )
    })
    .await;
    let failure = refusal(server(site.url()).proxy(format!("{IN_URL}@{}", proxy.address()))).await;
    assert_says(&failure, FailureKind::Status(502), r#"Some("[redacted]") [redacted]"#);
    assert!(site.journal().is_empty());
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn the_environment_names_the_proxy_of_every_host_but_loopback() {
    let (proxy, site, home) =
        (Site::healthy().await, Site::healthy().await, tempfile::tempdir().unwrap());
    for url in [format!("http://{NAME}/mcp"), site.url()] {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_mcp-tether"));
        command.env_clear().env("XDG_STATE_HOME", home.path()).env("HTTP_PROXY", proxy.origin());
        let output = command.args(["check", &url]).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!((proxy.count("initialize"), site.count("initialize")), (1, 1));
}
