//! A host with no recovery of its own, on a byte stream.

use std::{io, time::Duration};

use mcp_tether::{
    Config, Host, Server,
    gateway::{Gateway, GatewayOptions},
    testkit::{Mock, Script},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines},
    task::JoinHandle,
    time::{sleep, timeout},
};

pub const HANDSHAKE: &str = "2025-11-25";
pub const STATELESS: &str = "2026-07-28";
pub const KEY: &str = "io.modelcontextprotocol/";

pub fn options() -> GatewayOptions {
    GatewayOptions::new().host(Host::default().without_state_dir())
}

pub fn alone(server: Server, options: GatewayOptions) -> Gateway {
    Gateway::start_with(Config::new().with_server("s", server), options.only("s")).unwrap()
}

/// One server as itself, shared among hosts.
pub fn shared(mock: &Mock) -> Gateway {
    alone(mock.server(), options())
}

pub fn form() -> Value {
    json!({ "message": "Who?", "requestedSchema": { "type": "object", "properties": {} } })
}

pub fn accept(name: &str) -> Value {
    json!({ "action": "accept", "content": { "name": name } })
}

/// A handshake server whose tool `act` asks for a form first.
pub fn asking() -> Mock {
    Mock::new().tool("act", |_| Script::new().ask("elicitation/create", form()).text("done"))
}

/// What the server got in answer to its requests.
pub fn answers(mock: &Mock) -> Vec<Value> {
    let journal = mock.journal().into_iter().map(|it| it.json().clone());
    journal.filter(|it| it.get("method").is_none() && it.get("id").is_some()).collect()
}

pub fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"))
}

/// Lets everything happen that needs no more than a moment.
pub async fn settle() {
    sleep(Duration::from_secs(1)).await;
}

pub fn everything() -> Value {
    json!({ "elicitation": {}, "sampling": {}, "roots": {} })
}

pub fn add_stateless_meta(params: &mut Value, capabilities: &Value) {
    params["_meta"][format!("{KEY}protocolVersion")] = STATELESS.into();
    params["_meta"][format!("{KEY}clientCapabilities")] = capabilities.clone();
}

pub struct PlainHost {
    pub input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    pub served: JoinHandle<io::Result<()>>,
    /// What has come and has not been asked for.
    inbox: Vec<Value>,
    /// Those of a stateless host.
    capabilities: Option<Value>,
    last_id: u64,
    pub greeting: Value,
}

impl PlainHost {
    pub fn silent(gateway: &Gateway) -> Self {
        let ((input, theirs), (ours, output)) =
            (tokio::io::duplex(64 << 10), tokio::io::duplex(64 << 10));
        let gateway = gateway.clone();
        let served = tokio::spawn(async move { gateway.serve(theirs, ours).await });
        let output = BufReader::new(output).lines();
        Self {
            input,
            output,
            served,
            inbox: Vec::new(),
            capabilities: None,
            last_id: 0,
            greeting: Value::Null,
        }
    }

    pub async fn greet(gateway: &Gateway, revision: &str) -> Self {
        Self::declaring(gateway, revision, everything()).await
    }

    pub async fn declaring(gateway: &Gateway, revision: &str, capabilities: Value) -> Self {
        let mut host = Self::stateless(gateway, capabilities.clone());
        match revision {
            STATELESS => host.greeting = host.ask("server/discover", json!({})).await,
            _ => host.initialize(revision, capabilities).await,
        }
        host
    }

    /// One that has not asked for `server/discover`.
    pub fn stateless(gateway: &Gateway, capabilities: Value) -> Self {
        Self { capabilities: Some(capabilities), ..Self::silent(gateway) }
    }

    pub async fn initialize(&mut self, revision: &str, capabilities: Value) {
        self.capabilities = None;
        let params = json!({ "protocolVersion": revision, "capabilities": capabilities });
        self.greeting = self.ask("initialize", params).await;
        self.send(json!({ "method": "notifications/initialized" })).await;
    }

    pub async fn write(&mut self, line: impl AsRef<[u8]>) {
        self.input.write_all(&[line.as_ref(), b"\n"].concat()).await.unwrap();
    }

    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(message.to_string()).await;
    }

    pub async fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        self.capabilities.as_ref().inspect(|it| add_stateless_meta(&mut params, it));
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params })).await;
        self.last_id
    }

    pub async fn line(&mut self) -> Option<String> {
        timeout(Duration::from_secs(3600), self.output.next_line())
            .await
            .expect("it hangs")
            .unwrap()
    }

    pub async fn next(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.inbox.iter().position(&is_wanted) {
                return self.inbox.remove(index);
            }
            let line =
                self.line().await.unwrap_or_else(|| panic!("it ended after {:?}", self.inbox));
            self.inbox.push(serde_json::from_str(&line).unwrap());
        }
    }

    pub async fn reply(&mut self, id: u64) -> Value {
        self.next(|it| it["id"] == id && it.get("method").is_none()).await
    }

    pub async fn heard(&mut self, method: &str) -> Value {
        self.next(|it| it["method"] == method).await
    }

    /// The methods of all that has come unasked, once things have settled.
    pub async fn unasked(&mut self) -> Vec<String> {
        while let Ok(Ok(Some(line))) =
            timeout(Duration::from_secs(1), self.output.next_line()).await
        {
            self.inbox.push(serde_json::from_str(&line).unwrap());
        }
        self.inbox
            .drain(..)
            .map(|it| it["method"].as_str().unwrap_or("a reply").to_owned())
            .collect()
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        let reply = self.reply(id).await;
        reply.get("result").unwrap_or_else(|| panic!("{method}: {reply}")).clone()
    }

    pub async fn refusal(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        let reply = self.reply(id).await;
        reply.get("error").unwrap_or_else(|| panic!("{method}: {reply}")).clone()
    }

    pub async fn call(&mut self, tool: &str) -> Value {
        self.ask("tools/call", json!({ "name": tool, "arguments": { "message": "hi" } })).await
    }

    pub async fn start_call(&mut self, tool: &str) -> u64 {
        self.begin("tools/call", json!({ "name": tool, "arguments": { "ms": 20_000 } })).await
    }

    pub async fn names(&mut self, list: &str) -> Vec<String> {
        let result = self.ask(&format!("{list}/list"), json!({})).await;
        result[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned())
            .collect()
    }

    pub async fn answer(&mut self, method: &str, result: Value) {
        let request = self.heard(method).await;
        self.send(json!({ "id": request["id"], "result": result })).await;
    }

    pub async fn leave(mut self) {
        self.input.shutdown().await.unwrap();
        self.served.await.unwrap().unwrap();
    }
}
