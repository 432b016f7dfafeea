//! The least that a client can do: tokio alone, preformatted requests, and each reply parsed.
//!
//! It has no timeouts, limits or escaping, and relies on the echo server to answer in order.

mod http;
mod stdio;

use anyhow::{Context, Result};
use bench::{Client, Endpoint, run_load, serve_job};
use serde::{Deserialize, de::IgnoredAny};

const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"floor","version":"1"}}}"#;
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const LIST: &str = r#"{"jsonrpc":"2.0","id":2,"method":"tools/list"}"#;
const CALL: &str = r#"{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":""#;

/// What is read of any result.
#[derive(Deserialize)]
struct Outcome {
    #[serde(default)]
    tools: Vec<IgnoredAny>,
    #[serde(default)]
    content: Vec<Block>,
}

#[derive(Deserialize)]
struct Block {
    text: String,
}

fn parse(reply: &[u8]) -> Result<Outcome> {
    #[derive(Deserialize)]
    struct Reply {
        result: Outcome,
    }
    Ok(serde_json::from_slice::<Reply>(reply)?.result)
}

enum Floor {
    Stdio(stdio::Pipes),
    Http(http::Pool),
}

impl Floor {
    /// Sends the message that `parts` make up.
    async fn ask(&self, parts: &[&str]) -> Result<Outcome> {
        match self {
            Self::Stdio(pipes) => pipes.ask(parts).await,
            Self::Http(pool) => pool.post(parts, parse).await,
        }
    }
}

impl Client for Floor {
    async fn connect(endpoint: &Endpoint) -> Result<(Self, usize)> {
        let floor = match endpoint {
            Endpoint::Stdio { program, args } => Self::Stdio(stdio::Pipes::launch(program, args)?),
            Endpoint::Http { url } => Self::Http(http::Pool::new(url)?),
        };
        floor.ask(&[INITIALIZE]).await?;
        match &floor {
            Self::Stdio(pipes) => pipes.tell(&[INITIALIZED]),
            Self::Http(pool) => pool.post(&[INITIALIZED], |_| Ok(())).await?,
        }
        let tools = floor.ask(&[LIST]).await?.tools.len();
        Ok((floor, tools))
    }

    async fn call(&self, tool: &'static str, message: &str) -> Result<String> {
        let parts = [CALL, tool, r#"","arguments":{"message":""#, message, r#""}}}"#];
        Ok(self.ask(&parts).await?.content.pop().context("the result has no text")?.text)
    }

    async fn close(self) -> Result<()> {
        match self {
            Self::Stdio(pipes) => pipes.close().await,
            Self::Http(_) => Ok(()),
        }
    }
}

fn main() -> Result<()> {
    serve_job(run_load::<Floor>)
}
