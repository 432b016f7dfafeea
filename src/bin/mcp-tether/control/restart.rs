//! Restarts a server, and waits to see what comes of it.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use mcp_tether::{Event, Events, Member, State, Status, gateway::Gateway};
use tokio::time::timeout;
use tracing::warn;

use crate::changes::Changes;

/// For an attempt to end by itself, since one that is given up costs a retry.
const ATTEMPT_WAIT: Duration = Duration::from_secs(3);
/// After the first failure, retries that begin within this time are waited for.
const RETRIES_WITHIN: Duration = Duration::from_secs(3);

/// Gives the reason if the server is not back. Calls in flight may end first, unless it is for `now`.
pub async fn restart(member: &Member, now: bool) -> Result<(), String> {
    let Some(tether) = member.tether() else { return Err(reason(&member.status())) };
    let mut events = tether.events();
    let mut status = next_status(&mut events).await?;
    // An attempt that is under way may have read the old files.
    while status.state() == State::Connecting {
        match timeout(ATTEMPT_WAIT, next_status(&mut events)).await {
            Ok(next) => status = next?,
            Err(_) => tether.give_up_attempt(),
        }
    }
    if now {
        tether.reconnect()
    } else {
        tether.reconnect_gracefully()
    }
    let (mut give_up_at, mut limit) = (None, Duration::MAX);
    loop {
        let status = timeout(limit, next_status(&mut events))
            .await
            .map_err(|_| "it is still starting")??;
        limit = if give_up_at.is_some() { RETRIES_WITHIN + ATTEMPT_WAIT } else { Duration::MAX };
        match status.state() {
            State::Connected => return Ok(()),
            State::Connecting => {}
            // It has idled out just before the request, which has not reached it.
            State::Recycled => tether.reconnect(),
            State::Degraded
                if status.next_try()
                    < Some(*give_up_at.get_or_insert(Instant::now() + RETRIES_WITHIN)) => {}
            _ => return Err(reason(&status)),
        }
    }
}

async fn next_status(events: &mut Events) -> Result<Status, String> {
    loop {
        if let Event::State(status) = events.next().await.ok_or("the server has been stopped")? {
            return Ok(status);
        }
    }
}

fn reason(status: &Status) -> String {
    status.reason().map_or_else(|| format!("the server is {}", status.state()), Into::into)
}

/// `--watch`. A change during a restart leads to another.
pub async fn restart_at_changes(changes: &Changes, gateway: &Gateway) -> Infallible {
    changes.next().await;
    loop {
        let members = gateway.members();
        let running = members.iter().map(|(member, _)| member).filter(|it| it.tether().is_some());
        let restarts = join_all(running.map(async |member| {
            if let Err(reason) = restart(member, false).await {
                warn!("{} is not back after the change: {reason}", member.name());
            }
        }));
        tokio::select! {
            _ = restarts => changes.next().await,
            () = changes.next() => {}
        }
    }
}
