//! One server's part of a token store: an index, a record for each issuer, and one lock over them.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use sha2::{Digest as _, Sha256};
use tracing::warn;

use super::{
    DynGuard, DynStore, StoredLogin, Timestamp,
    format::{IssuerIndex, Stored, Unreadable, decode, encode},
};
use crate::{
    policy::{Failure, FailureKind},
    util::lock::Lock,
};

/// Longer than the one token request that a holder of the lock makes.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);
/// A server that names ever new issuers must not fill the store.
const MAX_ISSUERS: usize = 8;

pub(crate) struct ServerStore {
    backend: Arc<dyn DynStore>,
    key: String,
    /// A record that the store refused. Its refresh token may be the only one that still works.
    unsaved: Lock<Option<StoredLogin>>,
    /// The index was there when it was last read. If it is gone now, that was a logout.
    had_index: AtomicBool,
    damage: Lock<Option<String>>,
}

/// The store after a wait for its lock. If the lock was not acquired, writes stay in memory.
pub(crate) struct LockedStore<'a> {
    store: &'a ServerStore,
    guard: Result<DynGuard, Failure>,
}

impl ServerStore {
    /// `owner` is everything that tells this login from another.
    pub fn new(backend: Arc<dyn DynStore>, owner: &[Option<&str>]) -> Self {
        let key = short_hash(&serde_json::json!(owner).to_string());
        Self {
            backend,
            key,
            unsaved: Lock::default(),
            had_index: false.into(),
            damage: Lock::default(),
        }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    /// The record of the current issuer.
    pub async fn current(&self) -> Result<Option<StoredLogin>, Failure> {
        let stored = self.index().await?.issuers.pop();
        let unsaved = self.unsaved.lock().as_ref().map(|record| record.issuer.clone());
        match unsaved.or(stored) {
            Some(issuer) => self.record(&issuer).await.map(Some),
            None => Ok(None),
        }
    }

    /// An empty record, if there is none.
    pub async fn record(&self, issuer: &str) -> Result<StoredLogin, Failure> {
        match self.read(&self.record_key(issuer)).await? {
            Err(Unreadable::Damaged) => self.lock().await.record(issuer).await,
            stored => Ok(self.newest(issuer, stored.ok().flatten())),
        }
    }

    pub async fn index(&self) -> Result<IssuerIndex, Failure> {
        match self.read(&self.key).await? {
            Err(Unreadable::Damaged) => self.lock().await.index().await,
            Err(Unreadable::Version(_)) => Ok(IssuerIndex::default()),
            Ok(index) => {
                if self.had_index.swap(index.is_some(), SeqCst) && index.is_none() {
                    *self.unsaved.lock() = None;
                }
                Ok(index.unwrap_or_default())
            }
        }
    }

    /// What was last found unreadable, to explain why a login is needed.
    pub fn damage(&self) -> Option<String> {
        self.damage.lock().clone()
    }

    pub fn has_unsaved(&self) -> bool {
        self.unsaved.lock().is_some()
    }

    /// Tries again to store a record that the store refused, unless a logout has come since.
    pub async fn flush(&self) -> Result<(), Failure> {
        if self.has_unsaved() {
            self.index().await?;
        }
        let Some(StoredLogin { issuer, .. }) = self.unsaved.lock().clone() else { return Ok(()) };
        let locked = self.lock().await;
        locked.save(locked.record(&issuer).await?).await
    }

    /// Changes a record under the lock, at best effort. `change` says whether it changed anything.
    pub async fn update(&self, issuer: &str, change: impl Fn(&mut StoredLogin) -> bool) {
        if !self.record(issuer).await.is_ok_and(|mut record| change(&mut record)) {
            return;
        }
        let locked = self.lock().await;
        if locked.is_held().is_ok()
            && let Ok(mut record) = locked.record(issuer).await
            && change(&mut record)
        {
            locked.save_or_warn(record).await;
        }
    }

    pub async fn lock(&self) -> LockedStore<'_> {
        let waited = tokio::time::timeout(LOCK_TIMEOUT, self.backend.acquire(&self.key)).await;
        let guard = waited.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        LockedStore { store: self, guard: guard.map_err(|error| cannot("lock", error)) }
    }

    fn newest(&self, issuer: &str, stored: Option<StoredLogin>) -> StoredLogin {
        let unsaved = self.unsaved.lock().clone().filter(|record| record.issuer == issuer);
        let newest = stored.into_iter().chain(unsaved).max_by_key(|record| record.saved_at);
        newest
            .unwrap_or_else(|| StoredLogin { issuer: issuer.to_owned(), ..StoredLogin::default() })
    }

    async fn read<T: Stored>(&self, key: &str) -> Result<Result<Option<T>, Unreadable>, Failure> {
        let value = match self.backend.get(key).await {
            Ok(bytes) => bytes.as_deref().map(decode).transpose(),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(Unreadable::Damaged),
            Err(error) => return Err(cannot("read", error)),
        };
        if let Err(Unreadable::Version(version)) = value {
            let damage =
                format!("the stored login has format {version}, which this release cannot read");
            *self.damage.lock() = Some(damage);
        }
        Ok(value)
    }

    fn record_key(&self, issuer: &str) -> String {
        format!("{}-{}", self.key, short_hash(issuer))
    }
}

impl LockedStore<'_> {
    pub fn is_held(&self) -> Result<(), Failure> {
        self.guard.as_ref().map(|_| ()).map_err(Failure::clone)
    }

    pub async fn record(&self, issuer: &str) -> Result<StoredLogin, Failure> {
        let stored = self.read_or_set_aside(&self.store.record_key(issuer)).await?;
        Ok(self.store.newest(issuer, stored))
    }

    pub async fn index(&self) -> Result<IssuerIndex, Failure> {
        Ok(self.read_or_set_aside(&self.store.key).await?.unwrap_or_default())
    }

    /// Stores the record, and makes its issuer the current one. If that fails, the record is
    /// kept in memory.
    pub async fn save(&self, mut record: StoredLogin) -> Result<(), Failure> {
        record.saved_at = Timestamp::now().max(record.saved_at.after(Duration::from_millis(1)));
        *self.store.unsaved.lock() = Some(record.clone());
        self.write(&self.store.record_key(&record.issuer), &record).await?;
        self.make_current(&record.issuer).await?;
        *self.store.unsaved.lock() = None;
        *self.store.damage.lock() = None;
        Ok(())
    }

    pub async fn save_or_warn(&self, record: StoredLogin) {
        warn_if_unsaved(self.save(record).await);
    }

    async fn make_current(&self, issuer: &str) -> Result<(), Failure> {
        let mut index = self.index().await?;
        if index.issuers.last().is_some_and(|current| current == issuer) {
            return Ok(());
        }
        index.issuers.retain(|other| other != issuer);
        index.issuers.push(issuer.to_owned());
        if index.issuers.len() > MAX_ISSUERS {
            self.delete(&self.store.record_key(&index.issuers.remove(0))).await?;
        }
        self.write(&self.store.key, &index).await
    }

    pub async fn bind_client(&self, issuer: &str) -> Result<(), Failure> {
        let index = IssuerIndex { client_bound_to: Some(issuer.to_owned()), ..self.index().await? };
        self.write(&self.store.key, &index).await
    }

    /// Deletes everything, and returns the records that there were.
    pub async fn clear(&self) -> Result<Vec<StoredLogin>, Failure> {
        if let Err(Unreadable::Version(_)) = self.store.read::<IssuerIndex>(&self.store.key).await?
        {
            return Err(Failure::new(FailureKind::Other, self.store.damage().unwrap_or_default()));
        }
        let mut records = Vec::new();
        for issuer in self.index().await?.issuers {
            records.push(self.record(&issuer).await?);
            self.delete(&self.store.record_key(&issuer)).await?;
        }
        self.delete(&self.store.key).await?;
        Ok(records)
    }

    /// A value in another format version stays until we overwrite it: another release may use it.
    async fn read_or_set_aside<T: Stored>(&self, key: &str) -> Result<Option<T>, Failure> {
        let stored = self.store.read(key).await?;
        if matches!(stored, Err(Unreadable::Damaged)) {
            self.set_aside(key).await?;
        }
        Ok(stored.ok().flatten())
    }

    async fn write<T: Stored>(&self, key: &str, value: &T) -> Result<(), Failure> {
        self.is_held()?;
        if self.store.read::<T>(key).await?.is_err() {
            self.set_aside(key).await?;
        }
        let bytes = encode(value).map_err(|error| cannot("write", error.into()))?;
        self.store.backend.put(key, &bytes).await.map_err(|error| cannot("write", error))
    }

    async fn delete(&self, key: &str) -> Result<(), Failure> {
        self.is_held()?;
        self.store.backend.delete(key).await.map_err(|error| cannot("delete from", error))
    }

    async fn set_aside(&self, key: &str) -> Result<(), Failure> {
        self.is_held()?;
        let aside = format!("{key}.unreadable-{:08x}", rand::random::<u32>());
        self.store.backend.rename(key, &aside).await.map_err(|error| cannot("repair", error))?;
        let damage = format!("a stored login could not be read, and was set aside as {aside}");
        warn!("{damage}");
        self.store.had_index.store(false, SeqCst);
        *self.store.damage.lock() = Some(damage);
        Ok(())
    }
}

/// For a caller that can go on with the copy in memory.
pub(crate) fn warn_if_unsaved(saved: Result<(), Failure>) {
    if let Err(failure) = saved {
        warn!(%failure, "the login will last only as long as this process");
    }
}

fn cannot(verb: &str, error: io::Error) -> Failure {
    Failure::new(FailureKind::Other, format!("cannot {verb} the token store: {error}"))
        .with_source(error)
}

/// 128 bits: no server can pick a URL whose key is another's.
fn short_hash(text: &str) -> String {
    Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
