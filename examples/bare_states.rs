//! The states alone, around a blocking client that knows nothing of them. No tokio is involved.
//!
//! `cargo run --example bare_states --no-default-features`

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use mcp_tether::{
    Failure, FailureKind, Policy,
    states::{Connected, Connecting, Setback},
};

/// Stands for the client of another SDK.
struct OtherClient(BufReader<TcpStream>);

impl OtherClient {
    fn connect(address: SocketAddr) -> io::Result<Self> {
        let mut client = Self(BufReader::new(TcpStream::connect(address)?));
        client.request("hello")?;
        Ok(client)
    }

    fn request(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.0.get_ref(), "{line}")?;
        match self.0.read_line(&mut String::new())? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = unreliable_server()?;
    let policy = Policy::new().initial_backoff(Duration::from_millis(50));
    let mut live = connect(Connecting::new(policy, Instant::now()), address)?;
    for call in 1..=4 {
        let outcome = live.session_mut().request("call");
        println!("call {call}, in session {}: {outcome:?}", live.number());
        live = match outcome {
            Ok(()) => live.prove(),
            Err(error) => {
                let (setback, _old_client) =
                    live.lost(failure(error), Instant::now(), &mut rand::rng());
                connect(wait(setback)?, address)?
            }
        };
    }
    assert_eq!(live.number(), 2);
    println!("{}", live.stop(Instant::now()).0.status());
    Ok(())
}

fn connect(mut state: Connecting, address: SocketAddr) -> Result<Connected<OtherClient>, Failure> {
    loop {
        println!("{}, attempt {}", state.status(), state.status().attempt());
        thread::sleep(state.starts_at().saturating_duration_since(Instant::now()));
        state = match OtherClient::connect(address) {
            Ok(client) => return Ok(state.established(client, Instant::now())),
            Err(error) => wait(state.failed(failure(error), Instant::now(), &mut rand::rng()))?,
        };
    }
}

/// A host that runs for long would keep a parked server, and `probe` it at `probe_at`.
fn wait(setback: Setback) -> Result<Connecting, Failure> {
    match setback {
        Setback::Degraded(state) => {
            println!("{}", state.status());
            thread::sleep(state.retry_at().saturating_duration_since(Instant::now()));
            Ok(state.retry(Instant::now()))
        }
        Setback::Parked(state) => Err(state.failure().clone()),
    }
}

fn failure(error: io::Error) -> Failure {
    Failure::new(FailureKind::Closed, format!("the connection failed: {error}")).with_source(error)
}

/// Hangs up on its first two connections at once, and on each later one after three lines.
fn unreliable_server() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten().skip(2) {
            for line in BufReader::new(&stream).lines().map_while(Result::ok).take(3) {
                _ = writeln!(&stream, "{line}");
            }
        }
    });
    Ok(address)
}
