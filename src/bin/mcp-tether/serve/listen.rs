//! `serve --listen`: the socket, the token, and the limits on connections.

use std::{
    env,
    io::{Read as _, Write as _},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use anstream::eprintln;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use mcp_tether::{
    Host,
    gateway::{Access, Gateway, GatewayService},
};
use tokio::{
    io::AsyncWriteExt as _,
    net::{TcpListener, TcpSocket, TcpStream, lookup_host},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tracing::{debug, warn};

use crate::{
    arguments::Serve,
    exit::Exit,
    output::{self, escape},
};

/// Two for each of the most sessions that there can be.
const MAX_CONNECTIONS: usize = 8192;
/// For hosts that all connect at once, as after a restart.
const BACKLOG: u32 = 1024;
/// For a request's head, or a next request. Clients give up an idle connection sooner, so none is lost as it is reused.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// For a host to take any part of a response.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How long the rest of a refused request is read and dropped.
const LINGER: Duration = Duration::from_secs(5);
const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 2\r\nconnection: close\r\n\r\n\
    the gateway has too many connections\n";

pub struct Listener {
    socket: TcpListener,
    access: Access,
}

impl Listener {
    pub async fn bind(address: &str, serve: &Serve, host: &Host) -> Result<Self, Exit> {
        let unusable = |problem: &dyn std::fmt::Display| {
            Exit::usage(format!("`{address}` is no address such as 127.0.0.1:8808: {problem}"))
        };
        let mut found = lookup_host(address).await.map_err(|error| unusable(&error))?;
        let local = found.next().ok_or_else(|| unusable(&"its name has no address"))?;
        let is_loopback = local.ip().to_canonical().is_loopback();
        let access = access(serve, host, is_loopback)?.any_host(!is_loopback);
        let listen = || {
            let socket = if local.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // On Windows this would let another program take the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(local)?;
            socket.listen(BACKLOG)
        };
        let socket =
            listen().map_err(|error| Exit::failed(format!("cannot listen on {local}: {error}")))?;
        Ok(Self { socket, access })
    }

    /// Prints the URL, and serves for ever.
    pub async fn serve(self, gateway: &Gateway) -> Result<(), Exit> {
        let mut address = self.socket.local_addr().map_err(Exit::failed)?;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        output::ignore_broken_pipe(writeln!(std::io::stdout(), "http://{address}/mcp"))?;
        let (service, slots) =
            (gateway.service(self.access), Arc::new(Semaphore::new(connection_limit())));
        // Given up to accept a connection when the servers have used up the rest, so that it can be refused.
        let mut spare = TcpSocket::new_v4().ok();
        loop {
            let stream = match self.socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    warn!("cannot accept a connection: {error}");
                    if spare.take().is_none() {
                        sleep(ACCEPT_RETRY).await;
                    }
                    continue;
                }
            };
            spare = spare.or_else(|| TcpSocket::new_v4().ok());
            match slots.clone().try_acquire_owned().ok().filter(|_| spare.is_some()) {
                Some(slot) => {
                    let service = service.clone();
                    tokio::spawn(async move {
                        serve_connection(stream, service).await;
                        drop(slot);
                    });
                }
                None => refuse(stream),
            }
        }
    }
}

/// Closing with the request unread would reset the connection, so what has arrived of it is read.
fn refuse(stream: TcpStream) {
    let Ok(mut stream) = stream.into_std() else { return };
    _ = stream.write(TOO_MANY);
    _ = stream.read(&mut [0; 16 << 10]);
}

fn access(serve: &Serve, host: &Host, is_loopback: bool) -> Result<Access, Exit> {
    match (&serve.token_env, serve.no_auth) {
        (_, true) if is_loopback => Ok(Access::no_auth()),
        (_, true) => Err(Exit::usage("--no-auth needs a loopback address, such as 127.0.0.1")),
        (Some(name), false) => match env::var(name).as_deref().map(str::trim) {
            Ok(token)
                if !token.is_empty() && token.bytes().all(|byte| matches!(byte, b' '..=b'~')) =>
            {
                Ok(Access::token(token))
            }
            // The name is not repeated: it may be the token itself, given by mistake.
            _ => Err(Exit::usage(
                "the variable that --token-env names must be set, to printable ASCII",
            )),
        },
        (None, false) => {
            let (access, file) = Access::stored_token(host).map_err(|error| {
                Exit::failed(format!("cannot keep a token, so give --token-env: {error}"))
            })?;
            eprintln!(
                "Hosts must send the bearer token that is in {}",
                escape(&file.to_string_lossy())
            );
            Ok(access)
        }
    }
}

async fn serve_connection(stream: TcpStream, service: GatewayService) {
    _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_TIMEOUT));
    let mut stream = Box::pin(stream);
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(service))
        .await;
    _ = served.inspect_err(|error| debug!("a connection ended: {error}"));
    // Closing with a request unread would reset the connection, and the host would miss the refusal.
    _ = stream.shutdown().await;
    _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

/// Leaves a quarter of the open files for the servers.
fn connection_limit() -> usize {
    #[cfg(unix)]
    if let Some(files) = super::open_files::limit().and_then(|it| usize::try_from(it).ok()) {
        return MAX_CONNECTIONS.min(files / 4 * 3);
    }
    MAX_CONNECTIONS
}
