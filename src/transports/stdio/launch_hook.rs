//! Lets the host refuse a launch, or put a sandbox around it.

use std::{
    ffi::{OsStr, OsString},
    fmt, io, mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::launch_plan::LaunchPlan;
use crate::{
    policy::{Failure, FailureKind},
    transports::{BoxFuture, Context},
    util::unwind::CatchPanic,
};

pub(crate) type LaunchHook =
    Arc<dyn Fn(Launch) -> BoxFuture<'static, io::Result<Launch>> + Send + Sync>;

/// A command that has not been looked up yet. See [`Host::on_launch`](crate::Host::on_launch).
#[must_use]
pub struct Launch {
    server: String,
    plan: LaunchPlan,
}

impl Launch {
    /// The host's name for the server.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The program as it was written, with `~` expanded.
    pub fn program(&self) -> &Path {
        &self.plan.program
    }

    /// The arguments. They may hold secrets.
    pub fn args(&self) -> &[OsString] {
        &self.plan.args
    }

    /// The variables of the entry's `env` and `env_vars`, without those that every child inherits.
    /// Their values may be secrets.
    pub fn env(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        let LaunchPlan { own_variables, environment, .. } = &self.plan;
        own_variables.iter().filter_map(|name| Some((name.as_str(), environment.get(name)?)))
    }

    /// The working directory, which has not been checked yet.
    pub fn cwd(&self) -> PathBuf {
        self.plan.directory()
    }

    /// Starts in another directory, as when the entry's exists only in a container.
    pub fn with_cwd(mut self, directory: impl AsRef<Path>) -> Self {
        self.plan.cwd = Some(self.cwd().join(directory));
        self
    }

    /// Runs `program` with `args`, followed by the command so far.
    ///
    /// `program` is looked up on the host's own `PATH`, and gets the server's variables.
    pub fn wrap(
        mut self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Self {
        let inner = mem::replace(&mut self.plan.program, program.as_ref().into());
        let args = args.into_iter().map(|arg| arg.as_ref().to_owned());
        self.plan.args.splice(..0, args.chain([inner.into()]));
        self.plan.is_wrapped = true;
        self
    }
}

/// Leaves out the arguments and the variables, which may hold secrets.
impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("server", &self.server)
            .field("program", &self.plan.program)
            .finish_non_exhaustive()
    }
}

/// Passes `plan` through each hook in turn.
pub(super) async fn run(
    hooks: &[LaunchHook],
    plan: LaunchPlan,
    context: &Context,
) -> Result<LaunchPlan, Failure> {
    let mut launch = Launch { server: context.settings.name.clone(), plan };
    for hook in hooks {
        let outcome = CatchPanic(async { hook(launch).await }).await;
        let outcome =
            outcome.map_err(|panic| context.panicked("running the launch hook", &panic))?;
        // The error is not kept as the source, because its text may hold a secret.
        launch = outcome.map_err(|error| {
            let (kind, what) = match error.kind() {
                io::ErrorKind::PermissionDenied => {
                    (FailureKind::CommandUnusable, "the host refused the launch")
                }
                _ => (FailureKind::Other, "the host's launch hook failed"),
            };
            Failure::new(kind, context.secrets.scrub(&format!("{what}: {error}")))
        })?;
    }
    match &context.settings.stdio.needs_wrapper {
        Some(key) if !launch.plan.is_wrapped => Err(Failure::new(
            FailureKind::InvalidSettings,
            format!(
                "`{key}` asks for a sandbox or another machine, which this host does not provide; \
                 remove the key to run the server here without a sandbox"
            ),
        )),
        _ => Ok(launch.plan),
    }
}
