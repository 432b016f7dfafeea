//! The service on Streamable HTTP, called as hyper would call it.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt as _, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use mcp_tether::{
    Config, Host,
    gateway::{Access, Gateway, GatewayBody, GatewayService},
    testkit::{Mock, Script},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

use crate::host::*;

#[derive(Clone)]
struct Client {
    service: GatewayService,
    path: String,
    headers: http::HeaderMap,
}

impl Client {
    fn new(gateway: &Gateway) -> Self {
        Self::of(gateway.service(Access::token("sesame")))
    }

    fn of(service: GatewayService) -> Self {
        Self { service, path: "/mcp".into(), headers: Default::default() }
            .with("host", "127.0.0.1:80")
            .with("content-type", "application/json; charset=utf-8")
            .with("authorization", "Bearer sesame")
    }

    fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name, value.parse().unwrap());
        client
    }

    fn at(&self, path: &str) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    async fn send(&self, method: &str, body: impl Into<Bytes>) -> Response<GatewayBody> {
        let mut request =
            Request::builder().method(method).uri(&self.path).body(Full::new(body.into())).unwrap();
        *request.headers_mut() = self.headers.clone();
        self.service.clone().oneshot(request).await.unwrap()
    }

    async fn post(&self, mut message: Value) -> Response<GatewayBody> {
        message["jsonrpc"] = "2.0".into();
        self.send("POST", message.to_string()).await
    }

    async fn initialize(&self) -> Response<GatewayBody> {
        let params = json!({ "protocolVersion": HANDSHAKE, "capabilities": everything() });
        self.post(json!({ "id": 0, "method": "initialize", "params": params })).await
    }

    async fn session(&self) -> Self {
        let client = self.with(
            "mcp-session-id",
            self.initialize().await.headers()["mcp-session-id"].to_str().unwrap(),
        );
        assert_eq!(
            client.post(json!({ "method": "notifications/initialized" })).await.status(),
            202
        );
        client
    }

    async fn call(&self, id: u64, tool: &str) -> Response<GatewayBody> {
        let params = json!({ "name": tool, "arguments": { "message": "hi", "ms": 200_000 } });
        self.post(json!({ "id": id, "method": "tools/call", "params": params })).await
    }

    fn stateless(&self, method: &str, name: &str) -> Self {
        self.with("mcp-protocol-version", STATELESS)
            .with("mcp-method", method)
            .with("mcp-name", name)
    }

    async fn request(&self, method: &str, mut params: Value) -> (u16, Value) {
        add_stateless_meta(&mut params, &everything());
        let mut response = self.post(json!({ "id": 1, "method": method, "params": params })).await;
        (response.status().as_u16(), next(&mut response).await.unwrap())
    }
}

/// The body, or the next event of a stream.
async fn next(response: &mut Response<GatewayBody>) -> Option<Value> {
    loop {
        if let (_, Some(message)) = next_event(response).await? {
            return Some(message);
        }
    }
}

/// The id and the message of the next event. Either may be missing.
async fn next_event(
    response: &mut Response<GatewayBody>,
) -> Option<(Option<String>, Option<Value>)> {
    let frame = timeout(Duration::from_secs(7200), response.frame()).await.expect("it hangs");
    let data = frame?.unwrap().into_data().unwrap();
    let text = str::from_utf8(&data).unwrap();
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let message = field("data:").or(text.starts_with(['{', '[']).then_some(text));
    Some((
        field("id:").map(Into::into),
        message.filter(|it| !it.is_empty()).map(|it| it.parse().unwrap()),
    ))
}

#[tokio::test(start_paused = true)]
async fn no_stranger_gets_in() {
    let gateway = shared(&Mock::new());
    let local = Client::new(&gateway);
    let public = Client::of(gateway.service(Access::token("sesame").any_host(true)))
        .with("host", "gw.example");
    for (client, status) in [
        (local.with("authorization", "bearer sesame"), 200),
        (local.with("authorization", "Bearer sesam"), 401),
        (local.with("authorization", "Bearer sesame1"), 401),
        (local.with("authorization", "sesame"), 401),
        (local.with("authorization", "Basic  sesame"), 401),
        (local.with("host", "127.0.0.1.evil.example:80"), 403),
        (local.with("host", ""), 403),
        (local.with("host", "[::1]:80").with("origin", "http://localhost:6274"), 200),
        (local.with("host", "evil.example").with("origin", "http://evil.example"), 403),
        (local.with("host", "localhost.evil.example"), 403),
        (local.with("origin", "https://evil.example"), 403),
        (local.with("origin", "null"), 403),
        (local.with("content-type", "text/plain"), 415),
        (local.with("content-type", "application/json, text/plain"), 415),
        (local.at("/"), 404),
        (public.with("origin", "https://gw.example"), 200),
        (public.with("origin", "http://localhost"), 403),
        (public.with("authorization", "Bearer"), 401),
        (Client::of(gateway.service(Access::token(" "))).with("authorization", "Bearer "), 401),
    ] {
        assert_eq!(client.initialize().await.status(), status, "{:?}", client.headers);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_token_is_made_once_and_is_private() {
    let directory = tempfile::tempdir().unwrap();
    let host = Host::default().state_dir(directory.path().join("state"));
    let (_, file) = Access::stored_token(&host).unwrap();
    let token = std::fs::read_to_string(&file).unwrap();
    assert!(file.ends_with("gateway-token") && token.starts_with("tether1_"));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    let client = Client::of(shared(&Mock::new()).service(Access::stored_token(&host).unwrap().0));
    assert_eq!(client.initialize().await.status(), 401);
    assert_eq!(
        client
            .with("authorization", &format!("Bearer {}", token.trim()))
            .initialize()
            .await
            .status(),
        200
    );
    std::fs::write(&file, "").unwrap();
    assert!(Access::stored_token(&host).unwrap_err().to_string().contains("delete it"));
}

#[tokio::test(start_paused = true)]
async fn a_bad_body_or_session_is_refused_with_its_status() {
    let client = Client::new(&shared(&Mock::new()));
    assert_eq!(client.send("POST", "{").await.status(), 400);
    assert_eq!(client.send("POST", vec![b' '; (32 << 20) + 1]).await.status(), 413);
    assert_eq!(client.send("GET", "").await.status(), 405);
    assert_eq!(client.call(1, "echo").await.status(), 400);
    let mut unknown = client.with("mcp-session-id", "guess").call(7, "echo").await;
    assert_eq!(
        (unknown.status().as_u16(), &next(&mut unknown).await.unwrap()["id"]),
        (404, &json!(7))
    );
    let session = client.session().await;
    assert_eq!(session.with("mcp-protocol-version", "1").call(1, "echo").await.status(), 400);
    assert_eq!(session.call(1, "echo").await.headers()["content-type"], "application/json");
}

#[tokio::test(start_paused = true)]
async fn a_body_in_pieces_is_joined_up_to_its_limits_of_size_and_time() {
    let session = Client::new(&shared(&Mock::new())).session().await;
    let post = async |pieces: Vec<Result<String, &'static str>>, ends: bool| {
        let frames = pieces.into_iter().map(|it| it.map(|it| Frame::data(Bytes::from(it))));
        let rest = stream::pending().take(usize::from(!ends));
        let mut request =
            Request::post("/mcp").body(StreamBody::new(stream::iter(frames).chain(rest))).unwrap();
        *request.headers_mut() = session.headers.clone();
        session.service.clone().oneshot(request).await.unwrap()
    };
    let pretty = "{\r\n\"jsonrpc\": \"2.0\",\n\"id\": [\n1],\n\"method\": \"ping\"\n}\n";
    let mut pong = post(pretty.chars().map(|it| Ok(it.into())).collect(), true).await;
    let line = pong.frame().await.unwrap().unwrap().into_data().unwrap();
    assert_eq!(line, r#"{"jsonrpc":"2.0","id":[1],"result":{}}"#);
    assert_eq!(post(vec![Ok(" ".repeat(1 << 20)); 33], false).await.status(), 413);
    assert_eq!(post(vec![Ok("{".into())], false).await.status(), 408);
    assert_eq!(post(vec![Ok("{".into()), Err("reset")], false).await.status(), 400);
}

#[tokio::test(start_paused = true)]
async fn a_question_comes_on_the_stream_of_its_call() {
    let session = Client::new(&shared(&asking())).session().await;
    let mut call = session.call(1, "act").await;
    let question = next(&mut call).await.unwrap();
    assert_eq!(
        session.post(json!({ "id": question["id"], "result": accept("Ada") })).await.status(),
        202
    );
    assert_eq!(text(&next(&mut call).await.unwrap()["result"]), "done");
    assert_eq!(next(&mut call).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_cancelled_by_a_notification_and_by_the_end_of_its_session() {
    let mock = Mock::new();
    let session = Client::new(&shared(&mock)).session().await;
    let (mut second, mut third) = (session.call(2, "sleep").await, session.call(3, "sleep").await);
    session
        .post(json!({ "method": "notifications/cancelled", "params": { "requestId": 2 } }))
        .await;
    assert_eq!(next(&mut second).await, None);
    assert_eq!(session.send("DELETE", "").await.status(), 200);
    assert_eq!(next(&mut third).await, None);
    mock.wait_for("notifications/cancelled", 2).await;
    assert_eq!(session.call(4, "echo").await.status(), 404);
}

#[tokio::test(start_paused = true)]
async fn a_call_outlives_its_connection_and_only_its_own_session_can_resume_it() {
    let mock = Mock::new();
    let client = Client::new(&shared(&mock));
    let (session, other) = (client.session().await, client.session().await);
    let id = next_event(&mut session.call(1, "sleep").await).await.unwrap().0.unwrap();
    sleep(Duration::from_secs(250)).await;
    assert!(other.with("last-event-id", &id).send("GET", "").await.status().is_client_error());
    let mut resumed = session.with("last-event-id", &id).send("GET", "").await;
    assert_eq!(text(&next(&mut resumed).await.unwrap()["result"]), "slept");
    assert_eq!(next(&mut resumed).await, None);
    assert!(mock.received("notifications/cancelled").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stateless_call_is_cancelled_by_closing_its_stream() {
    let mock = Mock::new();
    let mut params = json!({ "name": "sleep", "arguments": { "ms": 200_000 } });
    add_stateless_meta(&mut params, &json!({}));
    let client = Client::new(&shared(&mock)).stateless("tools/call", "sleep");
    drop(client.post(json!({ "id": 1, "method": "tools/call", "params": params })).await);
    settle().await;
    assert_eq!(mock.received("notifications/cancelled").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_idle_session_expires_with_its_servers_unless_it_holds_a_stream() {
    let mock = Mock::new();
    let client = Client::new(&alone(mock.server(), options().isolate(true)));
    let (idle, listening) = (client.session().await, client.session().await);
    let mut stream = listening.send("GET", "").await;
    sleep(Duration::from_secs(3700)).await;
    assert_eq!((idle.call(1, "echo").await.status().as_u16(), mock.live_sessions()), (404, 1));
    mock.play(Script::new().notify("notifications/prompts/list_changed", json!({}))).await;
    while next(&mut stream).await.unwrap()["method"] != "notifications/prompts/list_changed" {}
    let _newer = listening.send("GET", "").await;
    while next(&mut stream).await.is_some() {}
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_sessions_is_refused_harms_no_session_and_soon_makes_room() {
    for (isolate, limit) in [(false, 4096), (true, 256)] {
        let client = Client::new(&alone(Mock::new().server(), options().isolate(isolate)));
        let session = client.session().await;
        let mut accepted = 1;
        while client.initialize().await.status() == 200 {
            accepted += 1;
        }
        assert_eq!((accepted, client.initialize().await.status().as_u16()), (limit, 503));
        sleep(Duration::from_secs(2)).await;
        client.session().await;
        assert_eq!(session.call(1, "echo").await.status(), 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_that_ends_unread_is_never_sent() {
    let mock = Mock::new();
    let session = Client::new(&alone(mock.server(), options().isolate(true))).session().await;
    let question =
        json!({ "jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": form() });
    let script = Script::new().raw(format!("{question}\n")).delay(Duration::from_secs(5));
    mock.play(script.notify("notifications/cancelled", json!({ "requestId": "q" }))).await;
    settle().await;
    let mut stream = session.send("GET", "").await;
    session.send("DELETE", "").await;
    assert_eq!(next(&mut stream).await, None);
}

#[tokio::test(start_paused = true)]
async fn one_session_cannot_take_all_of_a_servers_calls() {
    let client = Client::new(&shared(&Mock::new()));
    let (greedy, mut open) = (client.session().await, tokio::task::JoinSet::new());
    for id in 1..=512 {
        let greedy = greedy.clone();
        open.spawn(async move { greedy.call(id, "sleep").await });
    }
    settle().await;
    let refused = next(&mut greedy.call(600, "echo").await).await.unwrap();
    assert_eq!(refused["result"]["_meta"]["mcp-tether/delivery"], "not_run");
    assert_eq!(
        text(&next(&mut client.session().await.call(1, "echo").await).await.unwrap()["result"]),
        "hi"
    );
}

#[tokio::test(start_paused = true)]
async fn each_server_is_also_served_alone_with_sessions_of_its_own() {
    let config = Config::new().with_server("my files", Mock::new().server());
    let all = Client::new(&Gateway::start_with(config, options()).unwrap());
    let one = all.at("/servers/my%20files/mcp").session().await;
    assert_eq!(text(&next(&mut one.call(1, "echo").await).await.unwrap()["result"]), "hi");
    assert_eq!(one.at("/mcp").call(1, "echo").await.status(), 404);
    assert_eq!(all.at("/servers/other/mcp").initialize().await.status(), 404);
}

#[tokio::test(start_paused = true)]
async fn the_headers_of_a_stateless_request_must_say_what_its_body_says() {
    let schema = json!({ "properties": { "message": { "type": "string", "x-mcp-header": "M" } } });
    let mock = Mock::new().tools([json!({ "name": "echo", "inputSchema": schema })]);
    let client = Client::new(&shared(&mock));
    assert_eq!(client.stateless("ping", "").request("ping", json!({})).await.0, 404);
    settle().await;
    let right = client.stateless("tools/call", "echo").with("mcp-param-m", "=?base64?w6k=?=");
    let params = json!({ "name": "echo", "arguments": { "message": "é" } });
    for wrong in [
        right.with("mcp-protocol-version", HANDSHAKE),
        right.with("mcp-method", "tools/list"),
        right.with("mcp-name", "sleep"),
        right.with("mcp-param-m", "e"),
        client.stateless("tools/call", "echo"),
    ] {
        let (status, reply) = wrong.request("tools/call", params.clone()).await;
        assert_eq!((status, &reply["error"]["code"]), (400, &json!(-32020)), "{:?}", wrong.headers);
    }
    assert_eq!(text(&right.request("tools/call", params).await.1["result"]), "é");
    assert_eq!(mock.received("tools/call").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_takes_no_events_is_told_that_it_cannot_listen() {
    const LISTEN: &str = "subscriptions/listen";
    let client = Client::new(&shared(&Mock::new())).stateless(LISTEN, "");
    let params = json!({ "notifications": { "toolsListChanged": true } });
    let (_, first) = client.request(LISTEN, params.clone()).await;
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
    let client = client.with("accept", "application/json");
    let (_, reply) =
        timeout(Duration::from_secs(60), client.request(LISTEN, params)).await.unwrap();
    assert!(reply["error"]["message"].as_str().unwrap().contains("text/event-stream"), "{reply}");
}

#[tokio::test(start_paused = true)]
async fn a_stateless_host_is_told_that_isolation_needs_a_session_and_never_shares_the_server() {
    let mock = asking();
    let client = Client::new(&alone(mock.server(), options().isolate(true)));
    let (_, refusal) =
        client.stateless("server/discover", "").request("server/discover", json!({})).await;
    assert_eq!(
        (&refusal["error"]["data"]["supported"][0], mock.sessions()),
        (&json!(HANDSHAKE), 0)
    );
    let caller = client.stateless("tools/call", "act");
    for _ in 0..2 {
        let asked = caller.request("tools/call", json!({ "name": "act" })).await.1["result"].take();
        let params = json!({ "name": "act", "requestState": asked["requestState"], "inputResponses": { "tether1-1": accept("Ada") } });
        assert_eq!(text(&caller.request("tools/call", params).await.1["result"]), "done");
    }
    settle().await;
    assert_eq!((mock.sessions(), mock.live_sessions()), (2, 0));
}
