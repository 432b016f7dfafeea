//! `wrap` and `unwrap`.

mod command;
mod entries;
mod round_trip;
#[cfg(unix)]
mod saving;

use std::fs;
use std::path::{Path, PathBuf};

use mcp_tether::config::Loader;
use mcp_tether::config::wrap::{Direction, Editor, Outcome};
use serde_json::json;

use crate::support::TestHome;

const PROGRAM: &str = "/opt/mcp-tether";

fn editor(direction: Direction) -> Editor {
    // The settings of whoever runs the tests must not switch a server off.
    let host = mcp_tether::Host::default().variables(|name| {
        let is_home = ["CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME", "COPILOT_HOME"].contains(&name);
        is_home.then(|| "/no/such/home".to_owned())
    });
    let loader = Loader::new().host(host);
    Editor { direction, loader, names: vec![], program: PROGRAM.into(), lazy: false, idle: None }
}

fn edit(path: &Path, editor: &Editor) -> Vec<Outcome> {
    let edit = editor.edit(path).unwrap();
    edit.save().unwrap();
    edit.entries.into_iter().map(|entry| entry.outcome).collect()
}

/// A file in a home of its own.
struct File {
    home: TestHome,
    path: PathBuf,
}

impl File {
    fn new(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let home = TestHome::with(json!({}));
        Self { path: save(&home, name, contents), home }
    }

    fn edit(&self, editor: &Editor) -> Vec<Outcome> {
        edit(&self.path, editor)
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }
}

fn save(home: &TestHome, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = home.path(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}
