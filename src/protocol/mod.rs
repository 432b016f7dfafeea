//! JSON-RPC and MCP messages.

mod revision;
mod rpc_error;

pub use revision::Revision;
pub use rpc_error::RpcError;
