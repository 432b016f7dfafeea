//! Subscriptions to resources: one at the server for as long as any host has one.

use std::{collections::HashMap, sync::Arc};

use tokio::{runtime::Handle, sync::Mutex};
use tracing::debug;

use crate::{
    client::{
        error::{Error, ErrorKind},
        tether::Tether,
    },
    fleet::Fleet,
    states::State,
    util::lock::Lock,
};

/// A server's name, and a URI.
type Key = Arc<(String, String)>;

pub(super) struct Subscriptions {
    fleet: Fleet,
    runtime: Handle,
    watched: Lock<HashMap<Key, Watched>>,
}

#[derive(Default)]
struct Watched {
    holders: usize,
    /// The connection that has the subscription. Its lock keeps the server's requests in order.
    at_server: Arc<Mutex<Option<Tether>>>,
}

/// One host's share of a subscription.
pub(super) struct Subscription {
    all: Arc<Subscriptions>,
    key: Key,
}

impl Subscriptions {
    pub fn new(fleet: Fleet, runtime: Handle) -> Self {
        Self { fleet, runtime, watched: Lock::default() }
    }

    pub async fn add(self: &Arc<Self>, server: &str, uri: &str) -> Result<Subscription, Error> {
        let key = Arc::new((server.to_owned(), uri.to_owned()));
        self.watched.lock().entry(key.clone()).or_default().holders += 1;
        let subscription = Subscription { all: self.clone(), key };
        // In a task of its own, so that a host which leaves cannot leave it half done.
        let updated = self.runtime.spawn(self.clone().update(subscription.key.clone())).await;
        updated.unwrap_or_else(|_| Err(Error::stopped())).map(|()| subscription)
    }

    /// A tether restores its own subscriptions, but one that a reload has replaced knows of none.
    pub fn restore(self: &Arc<Self>, server: &str) {
        for key in self.watched.lock().keys().filter(|key| key.0 == server) {
            self.update_in_background(key.clone());
        }
    }

    fn update_in_background(self: &Arc<Self>, key: Key) {
        let update = self.clone().update(key);
        self.runtime.spawn(async move {
            _ = update.await.inspect_err(|error| debug!("a subscription was not updated: {error}"));
        });
    }

    /// Makes the server match what the hosts want now.
    async fn update(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let (server, uri) = &*key;
        let Some(slot) = self.watched.lock().get(&key).map(|it| it.at_server.clone()) else {
            return Ok(());
        };
        let mut at_server = slot.lock().await;
        at_server.take_if(|tether| tether.status().state() == State::Stopped);
        // An earlier update may have removed this entry, and a new one has updates of its own.
        let holders = |all: &HashMap<Key, Watched>| {
            all.get(&key).filter(|it| Arc::ptr_eq(&it.at_server, &slot)).map(|it| it.holders)
        };
        let wanted_by = holders(&self.watched.lock());
        match (wanted_by, at_server.clone()) {
            (None, _) | (Some(1..), Some(_)) => Ok(()),
            (Some(1..), None) => {
                let tether = self.fleet.member(server).and_then(|it| it.tether().cloned());
                let gone = || Error::new(ErrorKind::UnknownServer, "the server is not running");
                let tether = tether.ok_or_else(gone)?;
                tether.subscribe(uri).await?;
                *at_server = Some(tether);
                Ok(())
            }
            (Some(0), tether) => {
                *at_server = None;
                let outcome = match tether {
                    Some(tether) => tether.unsubscribe(uri).await,
                    None => Ok(()),
                };
                let mut all = self.watched.lock();
                if holders(&all) == Some(0) {
                    all.remove(&key);
                }
                outcome
            }
        }
    }
}

impl Subscription {
    /// A server may report a change of something inside the resource.
    pub fn covers(&self, server: &str, uri: &str) -> bool {
        let is_inside = |rest: &str| {
            rest.is_empty() || self.key.1.ends_with('/') || rest.starts_with(['/', '#', '?'])
        };
        self.key.0 == server && uri.strip_prefix(&self.key.1).is_some_and(is_inside)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let is_last = self.all.watched.lock().get_mut(&self.key).is_some_and(|watched| {
            watched.holders -= 1;
            watched.holders == 0
        });
        if is_last {
            self.all.update_in_background(self.key.clone());
        }
    }
}
