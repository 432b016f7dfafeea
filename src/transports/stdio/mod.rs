//! A server that runs as a child process.
//!
//! An attempt shows a [`LaunchPlan`] to the host, resolves it, checks its packages for malware, and
//! starts a [`ProcessTree`]. One task then pumps the server's streams, and at the end stops the
//! tree and its [`Containers`].

mod container;
mod environment;
mod exit_reason;
mod launch_hook;
mod launch_plan;
mod lookup;
pub(crate) mod package;
mod process_tree;
mod stderr;
mod supervise;

use std::{fmt, path::Path, process::Command, sync::Arc};

pub use self::launch_hook::Launch;
pub(crate) use self::launch_plan::program_and_directory;
use self::{
    container::Containers,
    launch_hook::LaunchHook,
    launch_plan::LaunchPlan,
    package::{MalwareChecker, PackageLaunch},
    process_tree::ProcessTree,
    stderr::Stderr,
};
use super::{
    Attempt, Channel, Connector, Context, Inbox, Opening, TransportKind,
    lines::{LineChannel, Queue, Reader, Writer},
};
use crate::{
    policy::{Failure, FailureKind},
    settings::Identity,
    util::{
        clock::{Clock, Pause},
        storage, unwind,
    },
};

type AdjustCommand = Arc<dyn Fn(&str, &mut Command) + Send + Sync>;
type OnStderr = Arc<dyn Fn(&str, &str) + Send + Sync>;

/// What the host plugs into this transport.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub on_launch: Vec<LaunchHook>,
    pub adjust_command: Option<AdjustCommand>,
    pub on_stderr: Option<OnStderr>,
    pub stderr_log: Option<Arc<Path>>,
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").field("stderr_log", &self.stderr_log).finish_non_exhaustive()
    }
}

/// Refuses settings that can never work. It does no I/O, and needs no runtime.
pub(crate) fn connector(context: Context, hooks: &Hooks) -> Result<Box<dyn Connector>, Failure> {
    launch_plan::check(&context.settings.stdio)?;
    let malware = MalwareChecker::new(&context)?;
    Ok(Box::new(Arc::new(StdioConnector { context, hooks: hooks.clone(), malware })))
}

struct StdioConnector {
    context: Context,
    hooks: Hooks,
    malware: MalwareChecker,
}

impl Connector for Arc<StdioConnector> {
    fn open(&self, attempt: Attempt) -> Opening {
        let connector = self.clone();
        Box::pin(async move {
            let (plan, fetched) = connector.plan(&attempt.clock, attempt.attended).await?;
            for package in &fetched.public() {
                // It has a limit of its own, and a slow OSV is not the server's fault.
                let _paused = attempt.clock.pause(Pause::All);
                Box::pin(connector.malware.check(package)).await?;
            }
            connector.launch(plan, fetched.shortcut, attempt.inbox).await
        })
    }

    fn identity(&self) -> Option<Identity> {
        Some(LaunchPlan::unchecked(&self.context).identity)
    }

    fn may_download(&self) -> bool {
        let stdio = &self.context.settings.stdio;
        package::packages(&stdio.command, &stdio.args).is_some()
    }
}

impl StdioConnector {
    /// A retry, as after a crash, is not `attended`. It needs to be quick, and so updates nothing.
    async fn plan(
        self: &Arc<Self>,
        clock: &Clock,
        attended: bool,
    ) -> Result<(LaunchPlan, PackageLaunch), Failure> {
        let planned = self.blocking(|context| {
            if let Some(state_dir) = storage::state_dir(&context.host_env.state_dir) {
                process_tree::kill_orphans(&state_dir);
            }
            let plan = LaunchPlan::new(context);
            Ok((PackageLaunch::named_by(&plan), plan))
        });
        let (named, plan) = planned.await?;
        // A hook may ask a person, or pull an image.
        let paused = clock.pause(Pause::All);
        let plan = launch_hook::run(&self.hooks.on_launch, plan, &self.context).await?;
        drop(paused);
        let resolved = self.blocking(move |context| {
            let plan = plan.resolve(&context.secrets)?;
            let fetched = named.with_cache(&plan, attended);
            Ok((plan, fetched))
        });
        resolved.await
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Context) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let connector = self.clone();
        unwind::blocking(move || work(&connector.context)).await.map_err(|error| {
            let message = format!("cannot prepare the launch: {error}");
            Failure::new(FailureKind::Other, message).with_source(error)
        })?
    }

    async fn launch(
        self: Arc<Self>,
        mut plan: LaunchPlan,
        shortcut: Option<LaunchPlan>,
        inbox: Inbox,
    ) -> Result<Arc<dyn Channel>, Failure> {
        let Context { settings, host_env, secrets, .. } = &self.context;
        if let Some(state_dir) = storage::state_dir(&host_env.state_dir) {
            // After the malware check, which has marked this server's answers as used.
            drop(unwind::blocking(move || storage::remove_unused(&state_dir)));
        }
        let containers = Box::pin(Containers::prepare(&mut plan, &self.context)).await;
        let started = shortcut.and_then(|direct| self.spawn(&direct).ok());
        let (mut tree, pipes) = match started.map_or_else(|| self.spawn(&plan), Ok) {
            Ok(started) => started,
            Err(error) => {
                Box::pin(containers.end()).await;
                return Err(plan.spawn_failure(error, secrets));
            }
        };
        let pid = tree.id();
        tracing::debug!(pid, "started the server's process");
        tree.register(storage::state_dir(&host_env.state_dir)).await;
        let queue = Queue::new();
        let mut running = supervise::RunningProcess {
            tree,
            containers,
            stdin: Writer::new(pipes.stdin, queue.clone()),
            stdout: Reader::new(pipes.stdout, inbox.clone(), settings.max_message_bytes),
            stderr: Stderr::new(pipes.stderr, &self.context, &self.hooks),
            inbox: inbox.clone(),
        };
        let [written, read] = [(); 2].map(|()| running.stderr.last_output.clone());
        running.stdout.on_stray = Box::new(move |stray| written.lock().push_stdout(stray));
        let (identity, explain) =
            (Some(plan.identity), move |failure| read.lock().explain(failure));
        let task = inbox.lost_on_panic(Box::new(running).supervise());
        let mut channel = LineChannel::spawn(TransportKind::Stdio, identity, queue, explain, task);
        channel.pid = pid;
        Ok(Arc::new(channel))
    }

    fn spawn(&self, plan: &LaunchPlan) -> std::io::Result<(ProcessTree, process_tree::Pipes)> {
        let mut command = plan.command();
        if let Some(adjust) = &self.hooks.adjust_command {
            adjust(&self.context.settings.name, &mut command);
            plan.environment.apply_to(&mut command);
        }
        ProcessTree::spawn(command.into(), self.context.settings.stdio.end_detached)
    }
}
