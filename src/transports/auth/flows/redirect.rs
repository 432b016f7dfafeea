//! Where the browser is sent at the end of a login, and the port that waits there.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use tokio::net::TcpListener;

use crate::{
    policy::Failure,
    settings::oauth::{Flow, OAuth},
    transports::{
        auth::{failures::refused, store::ClientRegistration, validate},
        net::Url,
    },
};

/// An address, and not `localhost`, which a resolver or a firewall may take elsewhere (RFC 8252 §8.3).
const DEFAULT_URI: &str = "http://127.0.0.1/callback";

pub(crate) struct Redirect {
    pub uri: String,
    /// Empty if the address has to be pasted.
    pub listeners: Vec<TcpListener>,
}

impl Redirect {
    /// Reuses the port of `registered` if it is free: many issuers accept only the registered port.
    pub async fn prepare(
        options: &OAuth,
        flow: Flow,
        registered: Option<&ClientRegistration>,
    ) -> Result<Self, Failure> {
        let written = options.redirect_uri.as_deref().unwrap_or(DEFAULT_URI);
        let url = validate::redirect_uri(written)?;
        let leaves_port_open = !url.is_https() && !names_a_port(written);
        let fixed_port = if url.is_https() || leaves_port_open {
            options.redirect_port
        } else {
            Some(url.port())
        };
        let mut listeners = match fixed_port {
            Some(port) if flow == Flow::Browser => listen(&url, port).await.map_err(|error| {
                refused(format!("cannot wait for the browser on port {port}: {error}; free it, or change `oauth.redirect_port`"))
                    .with_source(error)
            })?,
            None if leaves_port_open => listen_anywhere(&url, registered).await.map_err(|error| {
                refused(format!("cannot open a loopback port for the browser: {error}")).with_source(error)
            })?,
            _ => Vec::new(),
        };
        let port = fixed_port.or_else(|| Some(listeners.first()?.local_addr().ok()?.port()));
        let uri = match port {
            Some(port) if leaves_port_open => {
                format!("{}:{port}{}", url.v1_spelling().origin, url.v1_spelling().target)
            }
            _ => written.to_owned(),
        };
        if flow == Flow::Paste {
            listeners.clear();
        }
        Ok(Self { uri, listeners })
    }
}

fn names_a_port(uri: &str) -> bool {
    let authority = uri.split(['/', '?']).nth(2).unwrap_or_default();
    authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

async fn listen_anywhere(
    url: &Url,
    registered: Option<&ClientRegistration>,
) -> io::Result<Vec<TcpListener>> {
    let known = registered.and_then(|client| Url::parse(client.redirect_uri.as_deref()?).ok());
    if let Some(known) = known.filter(|known| !known.is_https())
        && let Ok(listeners) = listen(url, known.port()).await
    {
        return Ok(listeners);
    }
    listen(url, 0).await
}

async fn listen(url: &Url, port: u16) -> io::Result<Vec<TcpListener>> {
    if let Some(ip) = url.ip().filter(IpAddr::is_loopback) {
        return Ok(vec![TcpListener::bind((ip, port)).await?]);
    }
    // A browser may take `localhost` for either address.
    let v4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    match TcpListener::bind((Ipv6Addr::LOCALHOST, v4.local_addr()?.port())).await {
        Ok(v6) => Ok(vec![v4, v6]),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        Err(_) => Ok(vec![v4]),
    }
}
