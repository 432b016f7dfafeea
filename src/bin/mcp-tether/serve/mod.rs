//! `serve`: the target as one MCP server.
//!
//! It starts a gateway, and gives it stdin and stdout, or the connections that `listen` accepts.

mod listen;

use std::{convert::Infallible, env};

use mcp_tether::{
    Config, Host,
    auth::Answer,
    gateway::{Gateway, GatewayOptions},
};
use tokio::time::{MissedTickBehavior, interval};
use tracing::warn;

use self::listen::Listener;
use crate::{
    arguments::{Serve, Target},
    exit::Exit,
    reloader::{Reloader, TICK},
    signals::Signals,
};

/// Lists, one a line, the configs that the gateways above this process serve.
const SERVING: &str = "MCP_TETHER_SERVING";

pub async fn run(serve: Serve, host: Host, signals: &mut Signals) -> Result<(), Exit> {
    let target = &serve.target;
    let reloader = Reloader::new(target);
    let config = target.load()?;
    let mut host = marking_children(host, target)?;
    let listener = match &serve.listen {
        Some(address) => Some(Listener::bind(address, &serve, &host).await?),
        None => {
            host = opening_logins(host);
            None
        }
    };
    // The one host on stdio has its servers to itself, so they can ask it anything at any time.
    let mut options = GatewayOptions::new().host(host).isolate(serve.isolate || listener.is_none());
    if let ([entry], true) =
        (config.entries(), target.source.config.is_none() || target.server.is_some())
    {
        options = options.only(entry.name());
    }
    report_invalid(&config);
    let gateway = Gateway::start_with(config, options)?;
    let serving = async {
        match listener {
            Some(listener) => listener.serve(&gateway).await,
            None => {
                let served = gateway.serve(tokio::io::stdin(), tokio::io::stdout()).await;
                served.map_err(|error| Exit::failed(format!("cannot serve on stdio: {error}")))
            }
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        _ = signals.next() => Ok(()),
        never = keep_reloading(reloader, &gateway), if target.source.config.is_some() => match never {},
    };
    // A second signal skips the servers' grace period: their processes end with ours.
    tokio::select! {
        () = gateway.shutdown() => {}
        _ = signals.next() => {}
    }
    outcome
}

/// Refuses to serve a config from within itself, and lets the servers' processes do the same.
///
/// The variable passes a wrapper that speaks MCP itself. One that clears the environment is caught
/// by the gateway, in the handshake.
fn marking_children(host: Host, target: &Target) -> Result<Host, Exit> {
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
    Ok(match serving.is_empty() {
        true => host,
        false => host.adjust_command(move |_, command| _ = command.env(SERVING, &serving)),
    })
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

async fn keep_reloading(mut reloader: Reloader<'_>, gateway: &Gateway) -> Infallible {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let apply = |config| {
            report_invalid(&config);
            gateway.reload(config);
        };
        match reloader.poll(apply) {
            Some(Ok(((), warnings))) => warnings.iter().for_each(|warning| warn!("{warning}")),
            Some(Err(problem)) => warn!("{problem}"),
            None => {}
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
