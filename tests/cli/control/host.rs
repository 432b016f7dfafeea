//! A host in front of `serve`, and a person beside it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::*;

pub const LIST_CHANGED: &str = "notifications/tools/list_changed";

pub struct Host {
    pub serve: RunningCommand,
    /// That of a stateless host's requests.
    pub meta: Option<Value>,
    last_id: u64,
}

/// A home whose script `build/server` runs the test server, and notes each start.
pub fn home() -> TestHome {
    let home = TestHome::with(json!({}));
    std::fs::create_dir(home.path("build")).unwrap();
    build(&home, "");
    home
}

/// Gives the next processes these flags.
pub fn build(home: &TestHome, flags: &str) {
    home.write(
        "build/server",
        &format!("echo >> starts; exec '{SERVER}' --journal journal {flags}"),
    );
}

pub fn starts(home: &TestHome) -> usize {
    std::fs::read(home.path("starts")).unwrap_or_default().len()
}

/// `serve` with these flags, in front of the home's script, which it calls `s`.
pub fn serve(home: &TestHome, flags: &str) -> Command {
    let line = format!("serve --name s {flags} -- sh build/server");
    home.command(&Vec::from_iter(line.split_whitespace()))
}

pub async fn status(home: &TestHome) -> Vec<Value> {
    home.run("status --json").await.json()["servers"].as_array().unwrap().clone()
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    with_timeout(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
}

pub async fn comes_to(home: &TestHome, state: &str) {
    eventually(async || status(home).await.iter().any(|row| row["state"] == state)).await;
}

pub fn stateless() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": { "name": "editor", "version": "1" },
    })
}

impl Host {
    pub fn silent(command: &mut Command) -> Self {
        Self { serve: RunningCommand::of(command), meta: None, last_id: 0 }
    }

    pub async fn of(command: &mut Command) -> Self {
        let mut host = Self::silent(command);
        host.initialize("editor", json!({})).await;
        host
    }

    pub async fn initialize(&mut self, name: &str, capabilities: Value) -> Value {
        let info = json!({ "name": name, "version": "1" });
        let params = json!({ "protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": info });
        let reply = self.ask("initialize", params).await;
        self.serve.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
        reply
    }

    pub async fn begin(&mut self, method: &str, mut params: Value) -> String {
        self.last_id += 1;
        self.meta.iter().for_each(|meta| params["_meta"] = meta.clone());
        let id = format!("h{}", self.last_id);
        self.serve
            .send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .await;
        id
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        self.serve.until("id", id).await
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({ "name": tool, "arguments": arguments })).await
    }

    pub async fn pid(&mut self) -> u32 {
        text(&self.call("pid", json!({})).await).parse().unwrap()
    }

    pub async fn lists(&mut self, tool: &str) -> bool {
        let reply = self.ask("tools/list", json!({})).await;
        reply["result"]["tools"].as_array().unwrap().iter().any(|it| it["name"] == tool)
    }

    pub fn has_heard(&self, method: &str) -> bool {
        self.serve.seen.iter().any(|it| it["method"] == method)
    }

    pub async fn hears(&mut self, method: &str) {
        if !self.has_heard(method) {
            self.serve.until("method", method).await;
        }
    }
}
