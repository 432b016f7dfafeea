//! The shell that ends a container when the host is no longer there to do it.
//!
//! It is not the watchdog of the process tree, which kills itself with its group.

use std::{
    io::{self, PipeWriter},
    iter,
    process::Stdio,
    time::Duration,
};

use tokio::process::Child;

use super::{Container, client::Client};
use crate::transports::stdio::process_tree::{GRACE, shell};

/// It has no comments, because `ps` shows it. It waits for the host's end of its stdin to close, and
/// then for the tree's graces. It takes each step on the ids that are listed, within a time limit.
const SCRIPT: &str = include_str!("watchdog.sh");
/// Nobody waits for the watchdog, so a slow engine gets more time than from the host.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Dropping it sets it off, as the host's death does.
pub(super) struct Watchdog {
    process: Child,
    _pipe: PipeWriter,
}

impl Watchdog {
    pub fn spawn(Client { plan, script }: &Client, container: Container) -> io::Result<Self> {
        // The client's words go in variables: there no shell reads them as code, and `ps` does not
        // show a secret among them.
        let words = iter::once(plan.program.as_os_str()).chain(plan.args.iter().map(AsRef::as_ref));
        let words: Vec<_> =
            words.enumerate().map(|(at, word)| (format!("MCP_TETHER_WORD_{at}"), word)).collect();
        let mut client = String::new();
        for (at, (name, _)) in words.iter().enumerate() {
            let request = if script.is_some_and(|index| index + 1 == at) { " $*" } else { "" };
            client += &format!("\"${name}{request}\" ");
        }
        let request = if script.is_none() { "\"$@\"" } else { "" };
        let (stdin, pipe) = io::pipe()?;
        let process = shell(&format!("client() {{ {client}{request}; }}\n{SCRIPT}"))
            .args([2 * GRACE, TIME_LIMIT].map(|time| time.as_secs().to_string()))
            .arg(container.list())
            .args(container.steps())
            .envs(plan.environment.iter())
            .envs(words)
            .current_dir(plan.directory())
            .stdin(stdin)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, _pipe: pipe })
    }

    pub async fn dismiss(mut self) {
        let _ = self.process.kill().await;
    }
}
