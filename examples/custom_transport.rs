//! A transport of the host's own: messages travel over a queue to a server in this process.
//!
//! For a socket or a pipe that carries one message a line, `Server::stream` is enough.

use std::error::Error;

use mcp_tether::{Failure, FailureKind, Inbox, Outgoing, Server, Tether, Transport};
use serde_json::{Value, json};
use tokio::sync::mpsc;

struct Queue(mpsc::Sender<Vec<u8>>);

impl Transport for Queue {
    async fn send(&self, message: Outgoing) -> Result<(), Failure> {
        let closed = |_| Failure::new(FailureKind::Closed, "the server's queue is closed");
        // Waiting comes before the claim: a call that ends here is known not to have run.
        let place = self.0.reserve().await.map_err(closed)?;
        if message.claim() {
            place.send(message.as_bytes().to_vec());
        }
        Ok(())
    }
}

/// Runs once for each attempt.
async fn open(inbox: Inbox) -> Result<Queue, Failure> {
    let (queue, messages) = mpsc::channel(16);
    tokio::spawn(async move {
        serve(messages, &inbox).await;
        inbox.lost(Failure::new(FailureKind::Closed, "the server hung up"));
    });
    Ok(Queue(queue))
}

/// Offers `add`, and hangs up on a call to anything else.
async fn serve(mut messages: mpsc::Receiver<Vec<u8>>, inbox: &Inbox) {
    while let Some(message) = messages.recv().await {
        let Ok(request) = serde_json::from_slice::<Value>(&message) else { return };
        let params = &request["params"];
        let result = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => {
                json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } })
            }
            Some("tools/list") => {
                json!({ "tools": [{ "name": "add", "inputSchema": { "type": "object" } }] })
            }
            Some("tools/call") if params["name"] == "add" => {
                let sum: i64 =
                    ["a", "b"].iter().filter_map(|key| params["arguments"][key].as_i64()).sum();
                json!({ "content": [{ "type": "text", "text": sum.to_string() }] })
            }
            Some("tools/call") => return,
            _ => json!({}),
        };
        inbox.deliver(
            json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
                .to_string()
                .as_bytes(),
        );
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let tether = Tether::connect(Server::custom(open)).await?;

    let error = tether.call_tool("hang-up", json!({})).await.err().ok_or("the call should fail")?;
    println!("failed, delivery {}: {error}", error.delivery());

    let sum = tether.call_tool("add", json!({ "a": 2, "b": 3 })).await?.text();
    println!("on the next session, 2 + 3 = {sum}");
    assert_eq!(sum, "5");
    Ok(())
}
