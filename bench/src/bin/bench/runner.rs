//! Starts the servers and the clients, each on its core.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use bench::{Endpoint, Job, Load, Sample};
use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    thread::{CpuSet, sched_getaffinity},
};
use tempfile::TempDir;

use crate::rounds::Rounds;

#[derive(Clone, Copy)]
pub enum Transport {
    Stdio,
    Http,
    /// HTTP, with each reply in an event stream.
    Events,
}

#[derive(Clone, Copy)]
pub enum Cores {
    /// Client and server take turns on one core, so that no wake-up crosses to another.
    Shared,
    Apart,
    Any,
    /// As `Any`, and the client has tokio's threaded runtime.
    Threaded,
}

pub struct Runner {
    programs: PathBuf,
    /// The first and the last core that we may use.
    cores: [usize; 2],
}

/// A job, and the HTTP server that it needs.
pub struct Stage {
    job: Job,
    _server: Option<Process>,
}

/// A client at work.
pub struct Running {
    process: Process,
    _state: TempDir,
}

/// Killed when it is dropped.
pub struct Process(Child);

impl Runner {
    pub fn new() -> Result<Self> {
        // A thousand servers need five thousand descriptors.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let allowed = sched_getaffinity(None)?;
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).collect();
        ensure!(cores.len() >= 2, "the benchmark needs two cores");
        let programs = std::env::current_exe()?.with_file_name("");
        Ok(Self { programs, cores: [cores[0], cores[cores.len() - 1]] })
    }

    /// A program that was built beside this one.
    pub fn program(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    pub fn stage(&self, load: Load, transport: Transport, cores: Cores) -> Result<Stage> {
        let (client_core, server_core) = match cores {
            Cores::Shared => (Some(self.cores[1]), Some(self.cores[1])),
            Cores::Apart => (Some(self.cores[1]), Some(self.cores[0])),
            Cores::Any | Cores::Threaded => (None, None),
        };
        let (program, mut args) = (self.program("echo"), Vec::new());
        if let Some(core) = server_core {
            args.extend(["--core".to_owned(), core.to_string()]);
        }
        if let Load::Fleet { tools_each, .. } = load {
            args.extend(["--tools".to_owned(), tools_each.to_string()]);
        }
        let (endpoint, server) = match transport {
            Transport::Stdio => (Endpoint::Stdio { program, args }, None),
            Transport::Http | Transport::Events => {
                args.extend(matches!(transport, Transport::Events).then(|| "--events".to_owned()));
                let mut server = Process::start(Command::new(program).arg("--http").args(args))?;
                (Endpoint::Http { url: server.first_line()? }, Some(server))
            }
        };
        let is_threaded = matches!(cores, Cores::Threaded);
        Ok(Stage { job: Job { load, endpoint, core: client_core, is_threaded }, _server: server })
    }

    pub fn start(&self, client: &str, stage: &Stage) -> Result<Running> {
        let state = tempfile::tempdir()?;
        let mut command = Command::new(self.program(&format!("client-{client}")));
        command.arg(serde_json::to_string(&stage.job)?).stdin(Stdio::piped());
        // No proxy, certificate or allocator setting of the user's reaches a client.
        command.env_clear().env("PATH", "/usr/bin:/bin").env("XDG_STATE_HOME", state.path());
        if let Load::GiveBack { .. } = stage.job.load {
            // Otherwise glibc may keep what was freed, and that would count as held.
            command.env("MALLOC_MMAP_THRESHOLD_", "65536").env("MALLOC_TRIM_THRESHOLD_", "65536");
        }
        Ok(Running { process: Process::start(&mut command)?, _state: state })
    }

    /// Runs each client on its stage in turn, `rounds` times.
    pub fn interleave<const N: usize>(
        &self,
        rounds: usize,
        runs: [(&str, &Stage); N],
    ) -> Result<Rounds<N>> {
        Rounds::interleave(rounds, runs, |(client, stage)| {
            self.start(client, stage)?
                .finish()
                .with_context(|| format!("{client}: {:?}", stage.job))
        })
    }
}

impl Running {
    pub fn finish(mut self) -> Result<Sample> {
        let status = self.process.0.wait()?;
        ensure!(status.success(), "the client failed ({status})");
        Ok(serde_json::from_str(&self.process.first_line()?)?)
    }
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdout(Stdio::piped()).spawn();
        child.map(Self).with_context(|| format!("cannot start {:?}", command.get_program()))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    fn first_line(&mut self) -> Result<String> {
        let output = self.0.stdout.take().context("the output has been read")?;
        Ok(BufReader::new(output).lines().next().context("the program printed nothing")??)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
