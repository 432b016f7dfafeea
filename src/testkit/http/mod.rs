//! Serving a mock over Streamable HTTP, on loopback.
//!
//! This file owns the listener. `endpoint` finds each request's session and runs the mock's script,
//! and `response` turns the script's output into JSON or an event stream.

mod endpoint;
mod response;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, atomic::Ordering};

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use self::endpoint::Service;
use super::Mock;

/// Room for a test that opens all its connections at once.
const BACKLOG: u32 = 1024;

/// A [`Mock`] that listens on loopback, for HTTP/1.1 and HTTP/2 without TLS. Dropping it stops it.
///
/// A request that it refuses for an unknown session is not run, and so is not in the journal.
#[derive(Debug)]
pub struct HttpMock {
    endpoint: Arc<Service>,
    address: SocketAddr,
    /// The task that accepts connections, and the sender whose drop stops it.
    listening: Option<(JoinHandle<()>, oneshot::Sender<()>)>,
    /// Bound but not listening: connections are refused, and no other test is given the port.
    reservation: Option<TcpSocket>,
}

impl Mock {
    /// Listens on a port of 127.0.0.1, or on any free one for 0. It is cancel safe.
    ///
    /// # Errors
    ///
    /// If the port cannot be bound.
    pub async fn serve_http(&self, port: u16) -> io::Result<HttpMock> {
        let listener = bind((Ipv4Addr::LOCALHOST, port).into())?.listen(BACKLOG)?;
        let (address, endpoint) = (listener.local_addr()?, Arc::new(Service::new(self.clone())));
        let listening = Some(listen(listener, endpoint.clone()));
        Ok(HttpMock { endpoint, address, listening, reservation: None })
    }
}

impl HttpMock {
    /// The endpoint's URL. Any other path on its port is served alike.
    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// Whether every reply is an event stream. By default one is used only when a script sends
    /// something before its reply.
    pub fn event_streams(&self, always: bool) {
        self.endpoint.always_stream.store(always, Ordering::Relaxed);
    }

    /// Forgets every session, so that their requests get a 404. Open responses go on.
    pub fn expire_sessions(&self) {
        self.endpoint.sessions.lock().clear();
    }

    /// Cuts every connection, forgets every session, and refuses new connections.
    ///
    /// If it is cancelled, the server still stops.
    pub async fn stop(&mut self) {
        self.expire_sessions();
        if let Some((task, stop)) = self.listening.take() {
            drop(stop);
            let _ = task.await;
        }
        self.reservation = self.reservation.take().or_else(|| bind(self.address).ok());
    }

    /// Stops, and listens again on the same port. If it is cancelled, the server stays stopped.
    ///
    /// # Errors
    ///
    /// If the port cannot be bound again.
    pub async fn restart(&mut self) -> io::Result<()> {
        self.stop().await;
        let socket = self.reservation.take().map_or_else(|| bind(self.address), Ok)?;
        self.listening = Some(listen(socket.listen(BACKLOG)?, self.endpoint.clone()));
        Ok(())
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

fn listen(listener: TcpListener, endpoint: Arc<Service>) -> (JoinHandle<()>, oneshot::Sender<()>) {
    let (stop, mut stopped) = oneshot::channel();
    let task = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                _ = &mut stopped => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => if let Ok((stream, _)) = accepted {
                    connections.spawn(serve(stream, Arc::clone(&endpoint)));
                },
            }
        }
        drop(listener);
        connections.shutdown().await;
    });
    (task, stop)
}

async fn serve(stream: TcpStream, endpoint: Arc<Service>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| Arc::clone(&endpoint).respond(request));
    let builder = auto::Builder::new(TokioExecutor::new());
    // Tests cut connections on purpose, so an error here is expected.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}
