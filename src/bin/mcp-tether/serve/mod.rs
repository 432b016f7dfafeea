//! `serve`: the target as one MCP server.
//!
//! It starts a gateway, and gives it stdin and stdout, or the connections that `listen` accepts.

mod listen;
#[cfg(unix)]
pub mod open_files;
mod standard_streams;

use std::{convert::Infallible, env, time::Duration};

use futures_util::future::{FusedFuture as _, FutureExt as _};
use mcp_tether::{
    Config, Host, Server,
    auth::Answer,
    gateway::{Gateway, GatewayOptions},
};
use tokio::time::timeout;
use tracing::warn;

use self::listen::Listener;
use crate::{
    arguments::{Serve, Target},
    changes::Changes,
    control,
    exit::Exit,
    logging::Logger,
    reloader::Reloader,
    signals::Signals,
};

/// Lists, one a line, the configs that the gateways above this process serve.
const SERVING: &str = "MCP_TETHER_SERVING";
/// After the servers have stopped, for the last replies to be written.
const LAST_WRITES: Duration = Duration::from_secs(1);

pub async fn run(
    serve: Serve,
    host: Host,
    logger: &Logger,
    signals: &mut Signals,
) -> Result<(), Exit> {
    let target = &serve.target;
    let reloader = Reloader::new(target);
    let config = load(&serve)?;
    let changes = watched(&serve)?;
    let only = match config.entries() {
        [entry] if target.source.config.is_none() || target.server.is_some() => Some(entry.name()),
        _ => None,
    };
    let mut host = logger.passing_stderr(adjusting_commands(host, &serve)?, only.is_none());
    let listener = match &serve.listen {
        Some(address) => Some(Listener::bind(address, &serve, &host).await?),
        None => {
            host = opening_logins(host);
            None
        }
    };
    // The one host on stdio has its servers to itself, so they can ask it anything at any time.
    let options = GatewayOptions::new().host(host).isolate(serve.isolate || listener.is_none());
    let options = only.into_iter().fold(options, GatewayOptions::only);
    let options = serve.timeout.into_iter().fold(options, GatewayOptions::timeout);
    let options =
        serve.idle.into_iter().fold(options.lazy(serve.lazy), GatewayOptions::idle_timeout);
    let options = options.expect_restarts(!serve.watch.is_empty());
    report_invalid(&config);
    let gateway = Gateway::start_with(config, options)?;
    // In a task, since the runtime asks the kernel for events once more before it polls its main future.
    let serving = tokio::spawn(serve_hosts(listener, gateway.clone()));
    let mut serving = serving.map(|it| it.unwrap_or_else(|error| Err(Exit::failed(error)))).fuse();
    let answering = tokio::spawn(control::keep_answering(gateway.clone()));
    let outcome = tokio::select! {
        outcome = &mut serving => outcome,
        _ = signals.next() => Ok(()),
        never = keep_reloading(reloader, &gateway), if target.source.config.is_some() => match never {},
        never = control::restart_at_changes(&changes, &gateway), if !serve.watch.is_empty() => match never {},
    };
    answering.abort();
    _ = answering.await;
    // The hosts are served meanwhile, so that each open request gets its reply.
    let stopping = async {
        gateway.shutdown().await;
        if !serving.is_terminated() {
            _ = timeout(LAST_WRITES, serving).await;
        }
    };
    // A second signal skips the servers' grace period: their processes end with ours.
    tokio::select! {
        () = stopping => {}
        _ = signals.next() => {}
    }
    outcome
}

async fn serve_hosts(listener: Option<Listener>, gateway: Gateway) -> Result<(), Exit> {
    if let Some(listener) = listener {
        return listener.serve(&gateway).await;
    }
    let (input, output, _restore) = standard_streams::open();
    let served = gateway.serve(input, output).await;
    served.map_err(|error| Exit::failed(format!("cannot serve on stdio: {error}")))
}

/// A command inherits the whole environment: the host has chosen it for this one server.
fn load(serve: &Serve) -> Result<Config, Exit> {
    let config = serve.target.load()?;
    let typed = config.entries().first().filter(|_| serve.target.source.config.is_none());
    let Some((name, Ok(server))) = typed.map(|it| (it.name(), it.server())) else {
        return Ok(config);
    };
    let server = server.clone().inherit_env(!serve.target.command.is_empty());
    let name = serve.name.clone().or_else(|| name_of_package(&server)).unwrap_or(name.into());
    Ok(Config::new().with_server(name, server))
}

/// The last part that says something: `server-memory` of `@scope/server-memory`, and `playwright`
/// of `@playwright/mcp`.
fn name_of_package(server: &Server) -> Option<String> {
    let package = server.target().package()?;
    let mut parts = package.trim_start_matches('@').rsplit('/');
    parts.find(|part| !["mcp", "server", "mcp-server"].contains(part)).map(Into::into)
}

fn watched(serve: &Serve) -> Result<Changes, Exit> {
    for path in &serve.watch {
        let unusable = |error| Exit::usage(format!("cannot watch {}: {error}", path.display()));
        path.metadata().map_err(unusable)?;
    }
    Ok(Changes::under(serve.watch.clone()))
}

fn adjusting_commands(host: Host, serve: &Serve) -> Result<Host, Exit> {
    let serving = serving(&serve.target)?;
    let is_passed_on = |name: &&String| {
        serve.target.source.env.iter().any(|it| it.split('=').next() == Some(name))
    };
    let token = serve
        .token_env
        .as_ref()
        .filter(|it| !serve.target.command.is_empty() && !is_passed_on(it))
        .cloned();
    // One server on stdio needs few files.
    #[cfg(unix)]
    let with_given_limit = (serve.listen.is_some() || serve.target.source.config.is_some())
        .then(open_files::raise)
        .flatten();
    Ok(host.adjust_command(move |_, command| {
        command.envs(Some((SERVING, &serving)).filter(|_| !serving.is_empty()));
        token.iter().for_each(|name| _ = command.env_remove(name));
        #[cfg(unix)]
        with_given_limit.iter().for_each(|restore| restore(command));
    }))
}

/// Refuses to serve a config from within itself, and gives the value of [`SERVING`] that lets the
/// servers' processes do the same.
///
/// The variable passes a wrapper that speaks MCP itself. One that clears the environment is caught
/// by the gateway, in the handshake.
fn serving(target: &Target) -> Result<String, Exit> {
    let mut serving = env::var(SERVING).unwrap_or_default();
    if let Some(path) = target.source.config.as_ref().and_then(|path| path.canonicalize().ok()) {
        let mark = format!("{path:?} {:?}", target.server);
        if serving.lines().any(|line| line == mark) {
            return Err(Exit::usage(format!(
                "this entry leads back to the gateway that serves {}; remove it",
                path.display()
            )));
        }
        serving.extend([&mark, "\n"]);
    }
    Ok(serving)
}

/// A host on stdio runs on the person's own desktop.
fn opening_logins(host: Host) -> Host {
    host.login_handler(|prompt| async move {
        match prompt.user_code() {
            Some(code) => {
                warn!("log in to {} at {} with the code {code}", prompt.server(), prompt.url())
            }
            None => warn!("log in to {} at {}", prompt.server(), prompt.url()),
        }
        if let Err(error) = prompt.open_browser().await {
            warn!("no browser could be started ({error}); open the address yourself");
        }
        Ok(Answer::Shown)
    })
}

async fn keep_reloading(reloader: Reloader<'_>, gateway: &Gateway) -> Infallible {
    loop {
        let apply = |config| {
            report_invalid(&config);
            gateway.reload(config);
        };
        match reloader.next(apply).await {
            Ok(((), warnings)) => warnings.iter().for_each(|warning| warn!("{warning}")),
            Err(problem) => warn!("{problem}"),
        }
    }
}

fn report_invalid(config: &Config) {
    config
        .entries()
        .iter()
        .filter_map(|entry| entry.server().err())
        .for_each(|error| warn!("{error}"));
}
