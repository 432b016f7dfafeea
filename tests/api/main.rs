//! What `tests/public-api.txt` cannot show: that every future is `Send`, and what a host must write.

#![cfg(feature = "oauth")]

use mcp_tether::{
    AnyState, CallOptions, Cancellation, Endpoint, Fleet, LogLevel, Reference, Server, Tether,
    auth::{Answer, Flow, Login},
};

/// Compiles only if the result is `Send`.
async fn await_everything(server: Server, fleet: Fleet, login: Login, signal: Cancellation) {
    _ = server.login().await;
    _ = server.begin_login().await;
    _ = server.begin_login_by(Flow::Paste).await;
    _ = server.logout().await;
    _ = login.prompt().unwrap().open_browser().await;
    _ = login.finish_with(async { Ok(Answer::Shown) }).await;
    _ = server.begin_login().await.unwrap().finish().await;
    signal.cancelled().await;

    let tether = Tether::connect(server).await.unwrap();
    _ = tether.ready().await;
    _ = tether.call_tool("", ()).await;
    _ = tether.call_tool_with("", (), CallOptions::new()).await;
    _ = tether.request("", ()).await;
    _ = tether.request_with("", (), CallOptions::new()).await;
    _ = tether.notify("", ()).await;
    _ = tether.list_tools().await;
    _ = tether.list_prompts().await;
    _ = tether.list_resources().await;
    _ = tether.list_resource_templates().await;
    _ = tether.get_prompt("", ()).await;
    _ = tether.read_resource("").await;
    _ = tether.subscribe("").await;
    _ = tether.unsubscribe("").await;
    _ = tether.complete(Reference::Prompt(""), "", "", &[]).await;
    _ = tether.set_log_level(LogLevel::Info).await;
    let mut task = tether.start_tool("", (), CallOptions::new()).await.unwrap();
    _ = task.status().await;
    _ = tether.resume_task(task.handle().unwrap().clone(), CallOptions::new()).await;
    _ = task.wait().await;
    _ = task.cancel().await;
    tether.events().next().await;
    tether.shutdown().await;

    let endpoint = Endpoint::new(Server::http("")).unwrap();
    let mut connecting = endpoint.connecting();
    connecting.attempt(&endpoint).await;
    AnyState::from(connecting).due(&endpoint).await;
    let connected = match endpoint.connecting().connect(&endpoint).await {
        Ok(connected) => connected,
        Err(setback) => return drop(setback.wait().await),
    };
    _ = connected.call_tool("", ()).await;
    _ = connected.list_resources().await;
    _ = connected.handle().call_tool("", ()).await;
    connected.handle().proven().await;
    connected.handle().drain().await;
    let due = connected.supervise().await;
    _ = connected.leave(due).await;
    endpoint.shutdown().await;

    let member = fleet.member("").unwrap();
    _ = (member.login().await, member.logout().await, member.is_logged_in().await);
    fleet.settled().await;
    _ = fleet.call_tool("", ()).await;
    _ = fleet.call_tool_with("", (), CallOptions::new()).await;
    _ = fleet.call_server_tool("", "", ()).await;
    _ = fleet.call_server_tool_with("", "", (), CallOptions::new()).await;
    _ = (
        fleet.list_resources().await,
        fleet.list_resource_templates().await,
        fleet.list_prompts().await,
    );
    _ = (fleet.read_resource("").await, fleet.get_prompt("", ()).await);
    let task = fleet.start_tool("", (), CallOptions::new()).await.unwrap();
    _ = fleet.resume_task(task.detach().unwrap(), CallOptions::new()).await;
    fleet.events().next().await;
    #[cfg(feature = "gateway")]
    {
        let gateway = mcp_tether::gateway::Gateway::start(Default::default()).unwrap();
        _ = gateway.serve(tokio::io::empty(), tokio::io::sink()).await;
        gateway.shutdown().await;
    }
    fleet.shutdown().await;
}

#[test]
fn every_async_method_of_the_client_is_send() {
    fn is_send<F: Send>(_: fn(Server, Fleet, Login, Cancellation) -> F) {}
    is_send(await_everything);

    let checked = include_str!("main.rs");
    let api = include_str!("../public-api.txt");
    for line in api.lines().filter(|it| !it.contains("testkit::")) {
        if let Some(signature) = line.strip_prefix("pub async fn ") {
            let name = signature.split('(').next().unwrap().rsplit("::").next().unwrap();
            let is_awaited = [".", "::"].iter().any(|it| checked.contains(&format!("{it}{name}(")));
            assert!(is_awaited, "add `{name}` to `await_everything`");
        }
    }
}

/// A new variant or a new required method shows in the snapshot as an addition, yet breaks these.
mod released_shapes {
    use std::io;

    use mcp_tether::{Failure, Outgoing, Transport, auth::TokenStore, states::Setback};

    #[expect(dead_code, reason = "it only has to compile")]
    struct Minimal(Setback);

    impl Transport for Minimal {
        async fn send(&self, _: Outgoing) -> Result<(), Failure> {
            match &self.0 {
                Setback::Degraded(state) => Err(state.failure().clone()),
                Setback::Parked(state) => Err(state.failure().clone()),
            }
        }
    }

    impl TokenStore for Minimal {
        type Guard = ();

        async fn load(&self, _: &str) -> io::Result<Option<Vec<u8>>> {
            Ok(None)
        }

        async fn save(&self, _: &str, _: &[u8]) -> io::Result<()> {
            Ok(())
        }

        async fn remove(&self, _: &str) -> io::Result<()> {
            Ok(())
        }

        async fn lock(&self, _: &str) -> io::Result<()> {
            Ok(())
        }
    }
}
