//! The calls in flight, each of which ends in one reply.

use std::{io, sync::Arc};

use mcp_tether::{Delivery, Fleet, RpcError};
use serde_json::value::RawValue;
use tokio::{sync::Semaphore, task::JoinSet};

use super::request::Call;
use crate::json::{self, CallError, Line};

/// The most that unanswered calls may hold together. Each server also limits their number.
const MAX_PENDING_MIB: usize = 256;

pub struct Reply {
    pub id: Box<RawValue>,
    pub line: String,
}

pub struct Calls {
    fleet: Fleet,
    running: JoinSet<Reply>,
    bytes: Arc<Semaphore>,
}

impl Calls {
    pub fn new(fleet: Fleet) -> Self {
        let bytes = Arc::new(Semaphore::new(MAX_PENDING_MIB << 20));
        Self { fleet, running: JoinSet::new(), bytes }
    }

    /// Calls reach their server in the order in which they are started here.
    pub fn start(&mut self, call: Call) {
        let size = u32::try_from(call.size()).unwrap_or(u32::MAX);
        let room = Arc::clone(&self.bytes).try_acquire_many_owned(size);
        let fleet = self.fleet.clone();
        self.running.spawn(async move {
            let line = if let Ok(_held) = room {
                answer(&fleet, &call).await
            } else {
                let held = format!("unanswered calls already hold {MAX_PENDING_MIB} MiB");
                not_run_reply(&call.id, &format!("{held}; wait for some replies"))
            };
            Reply { id: call.id, line }
        });
    }

    /// Resolves once every call so far has been handed to its server.
    pub async fn started(&self) {
        // Tasks first run in the order of their spawning, so this one runs after all of those.
        let _ = tokio::spawn(async {}).await;
    }

    /// `None` while no call is in flight.
    pub async fn next_reply(&mut self) -> Option<Reply> {
        let ended = self.running.join_next().await?;
        Some(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }
}

async fn answer(fleet: &Fleet, call: &Call) -> String {
    let Call { id, server, tool, arguments } = call;
    let outcome = match server {
        Some(server) => fleet.call_server_tool(server, tool, arguments).await,
        None => fleet.call_tool(tool, arguments).await,
    };
    match outcome {
        Ok(result) => json::line(&Line::Result { id, result: result.json() }),
        Err(error) => failure(id, error.delivery(), &error.to_string(), error.rpc()),
    }
}

pub fn not_run_reply(id: &RawValue, message: &str) -> String {
    failure(id, Delivery::NotRun, message, None)
}

/// In place of a reply that could not be kept for the reader.
pub fn lost_reply(id: &RawValue, error: &io::Error) -> String {
    let message =
        format!("the reply is lost: stdout was not read, and the temporary file failed: {error}");
    failure(id, Delivery::Unknown, &message, None)
}

fn failure(id: &RawValue, delivery: Delivery, message: &str, rpc: Option<&RpcError>) -> String {
    let (code, data) = (rpc.map(RpcError::code), rpc.and_then(RpcError::raw_data));
    let error = CallError { delivery: delivery.as_str(), message, code, data };
    json::line(&Line::Failure { id, error })
}
