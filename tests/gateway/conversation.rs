//! Plays a conversation twice, directly and through a gateway, and compares what each side has read.
//!
//! A script has three bytes for each message: its kind, its method, and how it is written.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use mcp_tether::{
    Config, Host, Server,
    gateway::{Gateway, GatewayOptions},
};
use serde_json::value::RawValue;
use tokio::{
    io::{
        AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, ReadHalf, WriteHalf,
        duplex, split,
    },
    time::{Instant, sleep_until},
};

pub const REVISIONS: [&str; 5] =
    ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];
const KEY: &str = "io.modelcontextprotocol/";
/// Every message of the script has this member, and the gateway's probes do not.
const MARK: &str = "x-step";
const MOMENT: Duration = Duration::from_millis(10);
/// Longer than the interval of the probes, and than any default timeout of the library's.
const LONG: Duration = Duration::from_secs(400);

/// A method, and members of its `params`.
type Methods = &'static [(&'static str, &'static str)];

const HOST_REQUESTS: Methods = &[
    ("tools/call", r#""name":"a","arguments":{"z":1.10,"a":"\u00e9"}"#),
    ("tools/call", r#""task":{"ttl":1},"name":"unlisted""#),
    ("tools/list", r#""x":null"#),
    ("prompts/list", r#""cursor":"2""#),
    ("resources/read", r#""uri":"a://b""#),
    ("resources/subscribe", r#""uri":"a://b""#),
    ("logging/setLevel", r#""level":"error""#),
    ("subscriptions/listen", r#""notifications":{"toolsListChanged":true}"#),
    ("tasks/get", r#""taskId":"t""#),
    ("ping", r#""x":[]"#),
    ("vendor/do", r#""n":123456789012345678901234567890"#),
];
const HOST_NOTIFICATIONS: Methods =
    &[("notifications/roots/list_changed", r#""x":0"#), ("vendor/note", r#""id":1"#)];
const SERVER_REQUESTS: Methods = &[
    ("roots/list", r#""x":0"#),
    ("sampling/createMessage", r#""messages":[],"maxTokens":999999999"#),
    ("elicitation/create", r#""mode":"url","elicitationId":"e","url":"https://a.example""#),
    ("ping", r#""x":[]"#),
    ("vendor/ask", r#""id":1"#),
];
const SERVER_NOTIFICATIONS: Methods = &[
    ("notifications/message", r#""level":"debug","data":"\ud83d\ude00""#),
    ("notifications/tools/list_changed", r#""x":0"#),
    ("notifications/resources/updated", r#""uri":"never://subscribed""#),
    ("notifications/elicitation/complete", r#""elicitationId":"other""#),
    ("notifications/tasks/status", r#""taskId":"t","status":"working""#),
    ("vendor/note", r#""id":1"#),
];
const OUTCOMES: &[&str] = &[
    r#""result":{}"#,
    r#""result":{"tools":[{"name":"a","inputSchema":7}], "x":1e999}"#,
    r#""result":{"resultType":"input_required","requestState":"r"}"#,
    r#""result":{"task":{"taskId":"t","status":"working"}}"#,
    r#""error":{"code":-32002,"message":"no","data":[1.0],"x":1}"#,
    r#""error":{"message":"no","code":-32021}"#,
];

/// # Panics
///
/// If either side can tell that the gateway is there.
pub fn check(revision: &str, script: &[u8]) {
    let [direct, relayed] = [false, true].map(|is_relayed| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(play(revision, script, is_relayed))
    });
    for (side, (direct, relayed)) in ["host", "server"].iter().zip(direct.iter().zip(&relayed)) {
        let first =
            (0..direct.len().max(relayed.len())).find(|at| direct.get(*at) != relayed.get(*at));
        let [direct, relayed] = [direct, relayed].map(|lines| lines.get(first?));
        assert_eq!(direct, relayed, "the {side} has read another message");
    }
}

async fn play(revision: &str, script: &[u8], is_relayed: bool) -> [Vec<String>; 2] {
    let (host, mut server) = duplex(1 << 20);
    if is_relayed {
        server = relay(server);
    }
    let is_stateless = revision == REVISIONS[4];
    let mut sides = [Side::new(host), Side::new(server)];
    let (capabilities, info) =
        (r#"{"roots":{},"x":{"y":1}}"#, r#"{"name":"n","version":"1","x":1}"#);
    let (method, hello, greeting);
    if is_stateless {
        sides[0].meta = format!(
            r#""{KEY}protocolVersion":"{revision}","{KEY}clientCapabilities":{capabilities},"#
        );
        (method, hello) = ("server/discover", r#""x":0"#.to_owned());
        greeting = format!(r#""supportedVersions":["{revision}"],"capabilities":{{"tools":{{}}}}"#);
    } else {
        let version = format!(r#""protocolVersion":"{revision}","capabilities":{capabilities}"#);
        (method, hello) = ("initialize", format!(r#"{version},"clientInfo":{info}"#));
        greeting = format!(r#"{version},"serverInfo":{info}"#);
    }
    sides[0].request((method, &hello), 0).await;
    listen(&mut sides, MOMENT).await;
    sides[1].respond(0, &format!(r#""result":{{{greeting}}}"#), 0).await;
    listen(&mut sides, MOMENT).await;
    if !is_stateless {
        sides[0].notify("notifications/initialized", "", 0).await;
    }
    for &[kind, choice, style] in script.as_chunks().0 {
        let (at, kind) = (usize::from(kind % 2), kind / 2 % 16);
        let pick = |from: [Methods; 2]| from[at][usize::from(choice) % from[at].len()];
        // A cancellation that crosses a response may rightly hide it.
        let may_cross = kind == 12;
        if may_cross {
            listen(&mut sides, MOMENT).await;
        }
        let side = &mut sides[at];
        match kind {
            0..4 if at == 1 && is_stateless => side.notify_listener(choice, style).await,
            0..4 => side.request(pick([HOST_REQUESTS, SERVER_REQUESTS]), style).await,
            4..6 => {
                let (method, params) = pick([HOST_NOTIFICATIONS, SERVER_NOTIFICATIONS]);
                side.notify(method, params, style).await;
            }
            6..10 => {
                side.respond(choice, OUTCOMES[usize::from(choice / 8) % OUTCOMES.len()], style)
                    .await
            }
            10..12 => side.report_progress(choice, style).await,
            12 => side.cancel(choice, style).await,
            13 => listen(&mut sides, LONG).await,
            _ => {}
        }
        if may_cross || style % 4 != 3 {
            listen(&mut sides, MOMENT).await;
        }
    }
    listen(&mut sides, LONG).await;
    sides.map(|side| side.read)
}

/// Puts a gateway behind the host's pipe, and gives the server's.
fn relay(of_host: DuplexStream) -> DuplexStream {
    let (ours, theirs) = duplex(1 << 20);
    let ours = Mutex::new(Some(ours));
    let server = Server::stream(move || {
        std::future::ready(Ok(ours.lock().unwrap().take().expect("the server was started again")))
    });
    let options = GatewayOptions::new().host(Host::default().without_state_dir());
    let config = Config::new().with_server("s", server);
    let gateway = Gateway::start_with(config, options.only("s").isolate(true)).unwrap();
    let (input, output) = split(of_host);
    tokio::spawn(async move { gateway.serve(input, output).await });
    theirs
}

async fn listen([host, server]: &mut [Side; 2], time: Duration) {
    let end = Instant::now() + time;
    loop {
        tokio::select! {
            biased;
            line = host.input.next_line() => host.take(&line.unwrap().expect("the host's pipe has ended")).await,
            line = server.input.next_line() => server.take(&line.unwrap().expect("the server's pipe has ended")).await,
            () = sleep_until(end) => return,
        }
    }
}

/// A request of the other side's. Ids and tokens are kept as JSON.
struct Asked {
    id: String,
    token: Option<String>,
    is_listen: bool,
    is_acknowledged: bool,
}

struct Side {
    input: Lines<BufReader<ReadHalf<DuplexStream>>>,
    output: WriteHalf<DuplexStream>,
    /// What each of its requests has in `_meta`.
    meta: String,
    sent: usize,
    awaited: Vec<String>,
    asked: Vec<Asked>,
    /// The ids of all the other side's requests. Their places here stand for them in `read`.
    ids: Vec<String>,
    read: Vec<String>,
}

impl Side {
    fn new(pipe: DuplexStream) -> Self {
        let (input, output) = split(pipe);
        let (meta, sent, awaited, asked, ids, read) = Default::default();
        Self { input: BufReader::new(input).lines(), output, meta, sent, awaited, asked, ids, read }
    }

    async fn write(&mut self, members: &[&str], style: u8) {
        self.sent += 1;
        let mark = format!(r#""{MARK}":{}"#, self.sent);
        let mut members = [&[r#""jsonrpc":"2.0""#], members, &[&mark]].concat();
        members.retain(|member| !member.is_empty());
        let first = usize::from(style / 4) % members.len();
        members.rotate_left(first);
        let line = format!("{{{}}}\n", members.join(if style < 192 { "," } else { " , " }));
        self.output.write_all(line.as_bytes()).await.unwrap();
    }

    async fn request(&mut self, (method, params): (&str, &str), style: u8) {
        let number = self.sent;
        let id =
            if style.is_multiple_of(3) { number.to_string() } else { format!(r#""{number}""#) };
        let token = if style % 5 < 3 {
            format!(r#""progressToken":{},"#, number + 1)
        } else {
            String::new()
        };
        let params = format!(r#""params":{{"_meta":{{{}{token}"x":1}},{params}}}"#, self.meta);
        self.write(&[&format!(r#""id":{id}"#), &format!(r#""method":"{method}""#), &params], style)
            .await;
        self.awaited.push(id);
    }

    async fn notify(&mut self, method: &str, params: &str, style: u8) {
        let params =
            if params.is_empty() { String::new() } else { format!(r#""params":{{{params}}}"#) };
        self.write(&[&format!(r#""method":"{method}""#), &params], style).await;
    }

    async fn respond(&mut self, choice: u8, outcome: &str, style: u8) {
        if let Some(at) = usize::from(choice).checked_rem(self.asked.len()) {
            let id = self.asked.remove(at).id;
            self.write(&[&format!(r#""id":{id}"#), outcome], style).await;
        }
    }

    async fn report_progress(&mut self, choice: u8, style: u8) {
        let tokens = Vec::from_iter(self.asked.iter().filter_map(|it| it.token.clone()));
        if let Some(at) = usize::from(choice).checked_rem(tokens.len()) {
            let params = format!(r#""progress":{style}.50,"progressToken":{},"x":1"#, tokens[at]);
            self.notify("notifications/progress", &params, style).await;
        }
    }

    async fn notify_listener(&mut self, choice: u8, style: u8) {
        let mut listens = Vec::from_iter(self.asked.iter_mut().filter(|it| it.is_listen));
        let Some(at) = usize::from(choice).checked_rem(listens.len()) else { return };
        let params = format!(r#""_meta":{{"{KEY}subscriptionId":{}}}"#, listens[at].id);
        let method = match std::mem::replace(&mut listens[at].is_acknowledged, true) {
            true => "notifications/tools/list_changed",
            false => "notifications/subscriptions/acknowledged",
        };
        self.notify(method, &params, style).await;
    }

    async fn cancel(&mut self, choice: u8, style: u8) {
        if let Some(at) = usize::from(choice).checked_rem(self.awaited.len()) {
            let params = format!(r#""reason":"mine","requestId":{}"#, self.awaited.remove(at));
            self.notify("notifications/cancelled", &params, style).await;
        }
    }

    async fn take(&mut self, line: &str) {
        let at = |path: &[&str]| member(line, path);
        let (id, method) = (at(&["id"]), at(&["method"]));
        if let (Some(id), Some(r#""ping""# | r#""server/discover""#), None) =
            (id, method, at(&[MARK]))
        {
            let pong = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{{}}}}\n");
            return self.output.write_all(pong.as_bytes()).await.unwrap();
        }
        let mut theirs = Vec::new();
        match (id, method) {
            (Some(id), Some(method)) => {
                let token = at(&["params", "_meta", "progressToken"]);
                let is_listen = method == r#""subscriptions/listen""#;
                self.asked.push(Asked {
                    id: id.into(),
                    token: token.map(Into::into),
                    is_listen,
                    is_acknowledged: false,
                });
                self.ids.push(id.into());
                theirs.extend(token.into_iter().chain([id]).map(|it| (it, self.ids.len() - 1)));
            }
            (Some(id), None) => self.awaited.retain(|it| it != id),
            (None, _) => {
                if let Some(id) = at(&["params", "requestId"]) {
                    self.asked.retain(|it| it.id != id);
                    theirs.extend(self.ids.iter().position(|it| it == id).map(|place| (id, place)));
                }
            }
        }
        theirs.sort_by_key(|(old, _)| std::cmp::Reverse(old.as_ptr()));
        let mut read = line.to_owned();
        for (old, place) in theirs {
            let start = old.as_ptr().addr() - line.as_ptr().addr();
            read.replace_range(start..start + old.len(), &format!("#{place}"));
        }
        self.read.push(read);
    }
}

/// The slice of `json` that is at `path`.
fn member<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json, |object, key| {
        Some(serde_json::from_str::<BTreeMap<&str, &RawValue>>(object).ok()?.remove(key)?.get())
    })
}
