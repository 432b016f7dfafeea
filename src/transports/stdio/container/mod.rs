//! Ends the container of a `docker run` or `podman run` with its session.
//!
//! A container is the engine's child, so ending the client's process tree does not end it. `run`
//! reads the command and gives each container a label that no other has. After the tree has ended,
//! the engine's `client` is asked to end whatever has that label, and nothing else. If the host
//! cannot ask, a `watchdog` does. If neither can, the `record` stays for the next launch.

mod client;
mod record;
mod run;
mod variables;
#[cfg(unix)]
mod watchdog;

use std::{io, path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use self::{client::Client, record::Record};
use super::launch_plan::LaunchPlan;
use crate::{
    transports::Context,
    util::{storage, unwind},
};

/// What is left of the time that a channel has to close, after the two graces of its tree.
const ENGINE_TIMEOUT: Duration = Duration::from_secs(4);
/// An engine that is removing a container by itself refuses to be asked, and still holds its name.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The client has passed on the tree's SIGTERM, unless it crashed, so a second more is enough.
const STOP: &str = "stop -t 1";

/// The container of one `run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Container {
    launch: u128,
    removal: Removal,
}

/// What becomes of a container once it has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Removal {
    /// The command asks for nothing else, so its logs and files stay.
    Kept,
    /// It holds a `--name`, which the next launch needs.
    WithoutVolumes,
    /// As `--rm` does.
    WithAnonymousVolumes,
}

/// The words of each request are ours alone, and mean nothing to any shell.
impl Container {
    fn label(self) -> String {
        format!("mcp-tether.launch={:032x}", self.launch)
    }

    /// Lists it for as long as there is something to do.
    fn list(self) -> String {
        let all = if self.removal == Removal::Kept { "" } else { " --all" };
        format!("ps{all} --quiet --no-trunc --filter label={}", self.label())
    }

    /// The requests that end it, each to be followed by its id.
    fn steps(self) -> &'static [&'static str] {
        match self.removal {
            Removal::Kept => &[STOP],
            Removal::WithoutVolumes => &[STOP, "rm --force"],
            Removal::WithAnonymousVolumes => &[STOP, "rm --force --volumes"],
        }
    }

    /// Only the list shows success: a step also fails if the container has just gone by itself.
    async fn end(self, client: &Client) -> io::Result<()> {
        let mut pause = Duration::ZERO;
        loop {
            let ids = client.ask(&self.list()).await?.join(" ");
            if ids.is_empty() {
                return Ok(());
            }
            sleep(pause).await;
            for step in self.steps() {
                let _ = client.ask(&format!("{step} {ids}")).await;
            }
            pause += POLL_INTERVAL;
        }
    }
}

/// The containers of one launch. Dropping it leaves them to their watchdogs and records.
pub(super) struct Containers(Vec<Supervised>);

struct Supervised {
    container: Container,
    client: Client,
    record: Option<Record>,
    #[cfg(unix)]
    watchdog: Option<watchdog::Watchdog>,
    engine_was_down: bool,
}

impl Containers {
    /// Labels the containers that `plan` will start, and ends those that earlier launches left.
    pub async fn prepare(plan: &mut LaunchPlan, context: &Context) -> Self {
        let state_dir = storage::state_dir(&context.host_env.state_dir);
        let mut supervised = Vec::new();
        for (container, client) in run::label_all(plan, &context.secrets) {
            supervised.push(Supervised::new(container, client, state_dir.as_deref()).await);
        }
        Self(supervised)
    }

    /// Call it after the tree has ended, when no client can start a container any more.
    pub async fn end(self) {
        let _ = timeout(ENGINE_TIMEOUT, async {
            for supervised in self.0 {
                supervised.end().await;
            }
        })
        .await
        .inspect_err(|_| tracing::warn!("the engine has not ended the server's container yet"));
    }
}

impl Supervised {
    async fn new(container: Container, client: Client, state_dir: Option<&Path>) -> Self {
        let (mut record, mut engine_was_down) = (None, false);
        if let Some(state_dir) = state_dir {
            let swept = timeout(ENGINE_TIMEOUT, end_leftovers(&client, state_dir)).await;
            engine_was_down = matches!(swept, Ok(Err(_)));
            let (state_dir, engine) = (state_dir.to_owned(), client.engine());
            let written =
                unwind::blocking(move || Record::write(&state_dir, engine, container)).await;
            let failed = |error: &_| tracing::debug!(%error, "cannot record the container");
            record = written.flatten().inspect_err(failed).ok();
        }
        #[cfg(unix)]
        let watchdog = watchdog::Watchdog::spawn(&client, container)
            .inspect_err(|error| tracing::warn!(%error, "the container has no watchdog"))
            .ok();
        Self {
            container,
            client,
            record,
            #[cfg(unix)]
            watchdog,
            engine_was_down,
        }
    }

    async fn end(self) {
        // An engine that was down before and after has started nothing. Were those attempts
        // remembered too, the records would pile up for as long as it stays down.
        if let Err(error) = self.container.end(&self.client).await
            && !self.engine_was_down
        {
            let label = self.container.label();
            return tracing::warn!(%error, label, "cannot ask the engine to end the container");
        }
        self.record.into_iter().for_each(Record::delete);
        #[cfg(unix)]
        if let Some(watchdog) = self.watchdog {
            watchdog.dismiss().await;
        }
    }
}

async fn end_leftovers(client: &Client, state_dir: &Path) -> io::Result<()> {
    // So that no server starts while another's launch is still freeing its name.
    static SWEEPING: Mutex<()> = Mutex::const_new(());
    let _alone = SWEEPING.lock().await;
    let (state_dir, engine) = (state_dir.to_owned(), client.engine());
    for (record, container) in
        unwind::blocking(move || record::abandoned(&state_dir, engine)).await?
    {
        container.end(client).await?;
        record.delete();
    }
    Ok(())
}
