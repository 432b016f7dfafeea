//! Sampling and elicitation: a tool that asks the person, and then the host's model.

mod bundled;

use std::error::Error;

use mcp_tether::{Host, RpcError, Server, ServerRequest, Tether};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    bundled::serve_if_asked();
    let (program, argument) = bundled::command()?;
    let host = Host::new("handlers-example", "1.0")
        .on_elicitation(ask_the_person)
        .on_sampling(ask_the_model);
    let server = Server::stdio(program)
        .arg(argument)
        .named("toaster")
        .sampling_max_tokens_cap(200)
        .host(host);

    let tether = Tether::connect(server).await?;
    let toast = tether.call_tool("toast", json!({})).await?.text();
    println!("result: {toast}");
    // The form left `mood` out, so it took the default of the server's schema.
    assert_eq!(toast, "Here is a cheerful toast to the release!");
    tether.shutdown().await;
    Ok(())
}

/// A real host shows a form here. The call's timeout stands still meanwhile.
async fn ask_the_person(request: ServerRequest) -> Result<Value, RpcError> {
    println!("{} asks: {}", request.server(), request.params()["message"]);
    Ok(json!({ "action": "accept", "content": { "name": "the release" } }))
}

/// A real host calls its model here. `maxTokens` has already been capped.
async fn ask_the_model(request: ServerRequest) -> Result<Value, RpcError> {
    let params = request.params();
    let prompt = params["messages"][0]["content"]["text"].as_str();
    let prompt =
        prompt.ok_or_else(|| RpcError::new(RpcError::INVALID_PARAMS, "only text is supported"))?;
    println!(
        "{} samples, with at most {} tokens: {prompt:?}",
        request.server(),
        params["maxTokens"]
    );
    let content = json!({ "type": "text", "text": format!("Here is {prompt}!") });
    Ok(json!({ "role": "assistant", "model": "example", "content": content }))
}
