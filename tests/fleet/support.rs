use std::{fs, path::PathBuf};

use mcp_tether::{
    Config, Error, Event, Events, Fleet, FleetEvent, Host, Server, State,
    testkit::{Mock, Script},
};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const SERVER: &str = env!("CARGO_BIN_EXE_testkit-server");

pub fn config(servers: impl IntoIterator<Item = (impl Into<String>, Server)>) -> Config {
    servers.into_iter().collect()
}

pub async fn settled(servers: impl IntoIterator<Item = (impl Into<String>, Server)>) -> Fleet {
    let fleet = Fleet::start(config(servers));
    fleet.settled().await;
    fleet
}

pub fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

/// A server whose tools each answer with their own name.
pub fn offering(names: &[&str]) -> Mock {
    Mock::new()
        .tools(names.iter().copied().map(tool))
        .on("tools/call", |call| Script::new().text(call.params()["name"].as_str().unwrap()))
}

pub fn hanging() -> Mock {
    Mock::new().on("initialize", |_| Script::new())
}

pub fn list_changed() -> Script {
    Script::new().notify("notifications/tools/list_changed", json!({}))
}

pub fn names(fleet: &Fleet) -> Vec<String> {
    fleet.tools().iter().map(|entry| entry.name().to_owned()).collect()
}

pub fn state(fleet: &Fleet, server: &str) -> State {
    fleet.member(server).unwrap().status().state()
}

pub async fn call(fleet: &Fleet, name: &str) -> Result<String, Error> {
    Ok(fleet.call_tool(name, json!({ "message": "hi" })).await?.text())
}

/// An event in a few words, such as `a connected` or `a [echo, sleep]`.
fn describe(event: FleetEvent) -> Option<String> {
    Some(match event {
        FleetEvent::Server { name, event, .. } => match event {
            Event::State(status) => format!("{name} {}", status.state()),
            Event::Tools(tools) => {
                let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
                format!("{name} [{}]", names.join(", "))
            }
            Event::Notice(_) => format!("{name} notice"),
            _ => return None,
        },
        FleetEvent::Removed { name, .. } => format!("{name} removed"),
        FleetEvent::Missed(_) => "missed".into(),
        _ => return None,
    })
}

pub fn heard(events: &mut Events<FleetEvent>) -> Vec<String> {
    std::iter::from_fn(|| events.try_next()).filter_map(describe).collect()
}

pub async fn hear(events: &mut Events<FleetEvent>, wanted: &str) {
    while describe(events.next().await.expect(wanted)).as_deref() != Some(wanted) {}
}

/// A state directory, and a journal that child servers write to.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn host(&self) -> Host {
        Host::default().state_dir(self.path("state"))
    }

    pub fn child(&self) -> Server {
        Server::stdio(SERVER).arg("--journal").arg(self.path("journal")).host(self.host())
    }

    pub fn handshakes(&self) -> usize {
        let journal = fs::read_to_string(self.path("journal")).unwrap_or_default();
        let entries = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries.filter(|entry| entry["method"] == "initialize").count()
    }

    pub fn cache_files(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path("state/tools")).into_iter().flatten();
        files.map(|file| file.unwrap().path()).collect()
    }
}
