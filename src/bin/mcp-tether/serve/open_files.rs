//! The limit on open files. The gateway raises its own, and its servers keep the one that it was given:
//! a program that uses `select` breaks above 1,024.

use std::{
    env,
    ffi::OsString,
    os::unix::process::CommandExt as _,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::output;

/// Enough for the most connections, and the most that macOS allows.
const FILES: u64 = 10_240;

pub fn limit() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

/// Raises the limit. If it was lower, this returns what gives a server's command the old one.
pub fn raise() -> Option<impl Fn(&mut Command)> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = maximum.map_or(FILES, |maximum| maximum.min(FILES));
    let given = current.filter(|current| *current < raised)?;
    // The link outlasts an upgrade that replaces the file.
    let this = Some(PathBuf::from("/proc/self/exe")).filter(|it| it.exists());
    let this = this.or_else(|| env::current_exe().ok())?;
    setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).ok()?;
    Some(move |command: &mut Command| *command = through(&this, given, command))
}

/// Safe Rust can set a child's limit only from within the child.
fn through(this: &Path, files: u64, server: &Command) -> Command {
    let mut command = Command::new(this);
    command
        .args(["exec", &files.to_string(), "--"])
        .arg(server.get_program())
        .args(server.get_args());
    command.env_clear().envs(server.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(directory) = server.get_current_dir() {
        command.current_dir(directory);
    }
    command
}

#[derive(Debug, Args)]
pub struct Exec {
    files: u64,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Exec {
    /// Returns only if the command cannot be run, with the status that a shell would give.
    pub fn run(&self) -> ExitCode {
        let maximum = getrlimit(Resource::Nofile).maximum;
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(self.files), maximum });
        let error = Command::new(&self.command[0]).args(&self.command[1..]).exec();
        output::error(&format!("cannot run {}: {error}", self.command[0].display()));
        ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
    }
}
