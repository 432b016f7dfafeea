//! The `mcp-tether` command. It uses the library's public API, and a few items hidden from it.
//!
//! `arguments` parses the command line, and `target` turns it into servers. Each subcommand has a
//! file or a folder of its name, but for those in `control`. They write through `output` for a person and `json` for a program,
//! and fail with an `exit`.

mod arguments;
mod background_writer;
mod call;
mod changes;
mod check;
mod content;
mod control;
mod dialog;
mod exit;
mod json;
mod logging;
mod login;
mod offers;
mod output;
mod pipe;
mod progress;
mod reloader;
mod schema;
mod serve;
mod signals;
mod table;
mod target;
mod tools;
mod watch;
mod wrap;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use mcp_tether::{Fleet, Host};

use crate::{
    arguments::{Action, Cli},
    exit::Exit,
    logging::Logger,
    output::Printer,
    signals::Signals,
};

fn main() -> ExitCode {
    let cli = Cli::parse();
    #[cfg(unix)]
    if let Action::Exec(exec) = &cli.action {
        return exec.run();
    }
    let printer = Printer { is_json: cli.json };
    let logger = Logger::install(&cli);
    let host = if cli.trace { logger.tracing(Host::default()) } else { Host::default() };
    // One thread, so that tasks first run in the order of their spawning: `pipe` relies on it.
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(async {
                // Boxed, since the main thread has only 1 MiB of stack on Windows.
                let outcome = Box::pin(run(cli.action, host, printer, &logger)).await;
                logger.flush().await;
                outcome
            });
            // A stuck name lookup or read of stdin must not hold up the exit.
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(Exit::failed(format!("cannot start the runtime: {error}"))),
    };
    outcome.map_or_else(|exit| exit.report(cli.json), |()| ExitCode::SUCCESS)
}

/// Runs the subcommand, and then stops every server that it started, however it ended.
async fn run(action: Action, host: Host, printer: Printer, logger: &Logger) -> Result<(), Exit> {
    let mut signals = Signals::listen()?;
    // A server may list other things to a host that can be asked, so the lists declare what `call` does.
    let may_ask = matches!(
        action,
        Action::Call(_) | Action::Tools(_) | Action::Resources(_) | Action::Prompts(_)
    );
    let fleet = Fleet::with_host(if may_ask { dialog::asking(host.clone()) } else { host.clone() });
    let outcome = match action {
        Action::Check(target) => signals.race(check::run(&fleet, target, printer)).await,
        Action::Tools(tools) => signals.race(tools::run(&fleet, tools, printer)).await,
        Action::Resources(it) => signals.race(offers::resources(&fleet, it, printer)).await,
        Action::Prompts(it) => signals.race(offers::prompts(&fleet, it, printer)).await,
        Action::Call(call) => signals.race(call::run(&fleet, call, printer)).await,
        Action::Watch(target) => watch::run(&fleet, target, printer, &mut signals).await,
        Action::Pipe(target) => pipe::run(&fleet, target, &mut signals).await,
        Action::Serve(serve) => serve::run(serve, host, logger, &mut signals).await,
        Action::Wrap(arguments) => wrap::wrap(arguments, printer).await,
        Action::Unwrap(arguments) => wrap::unwrap(arguments, printer).await,
        Action::Status => signals.race(control::status(printer)).await,
        Action::Logs { name, follow } => signals.race(control::logs(&name, follow, printer)).await,
        Action::Restart { name, now } => signals.race(control::restart(&name, now, printer)).await,
        Action::Login { remote, options } => {
            signals.race(login::login(remote, options, printer)).await
        }
        Action::Logout(remote) => signals.race(login::logout(remote, printer)).await,
        #[cfg(unix)]
        Action::Exec(_) => Ok(()),
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mcp-tether", &mut script);
            output::print_text(String::from_utf8_lossy(&script).into()).await
        }
    };
    // A second signal skips the servers' grace period: their processes end with ours.
    tokio::select! {
        () = fleet.shutdown() => {}
        _ = signals.next() => {}
    }
    outcome
}
