//! Where logins are kept: the trait that a host can implement, our two stores, and what goes in
//! them.
//!
//! The rest of OAuth uses a `server_store`, which keeps one server's records in the `format`. It
//! writes them to the host's own store, to a `file` for each, or to memory.

mod file;
mod format;
mod server_store;

use std::{collections::HashMap, io, sync::Arc};

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::util::lock::Lock;

pub(super) use file::{FileStore, LoginLock};
pub(super) use format::{
    ClientRegistration, FailedLogin, Grant, StoredLogin, Timestamp, TokenEndpoint, TokenParams,
    Tokens,
};
pub(super) use server_store::{LockedStore, ServerStore, warn_if_unsaved};

/// Keeps tokens and client registrations somewhere of the host's choice, such as a keyring.
///
/// Keys are short, and consist of `a-z`, `0-9`, `-` and `.`. Values are secret, opaque UTF-8 of a
/// few kilobytes. Every write happens under [`lock`](Self::lock); reads may happen at any time.
/// Any of the futures may be dropped. While calls are made, a server's values are read every 2 s, to
/// notice a login or logout elsewhere. A panic fails the one call or attempt that met it.
pub trait TokenStore: Send + Sync + 'static {
    /// Releases the lock when it is dropped.
    type Guard: Send + Sync + 'static;

    /// The value under `key`, if there is one.
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::InvalidData`] says that the value is damaged, and has it set aside. Any other
    /// error counts as temporary, and changes nothing.
    fn load(&self, key: &str) -> impl Future<Output = io::Result<Option<Vec<u8>>>> + Send;

    /// Replaces the value under `key`. A reader must see the old value or the new one, whole.
    ///
    /// # Errors
    ///
    /// The old value must still be there.
    fn save(&self, key: &str, value: &[u8]) -> impl Future<Output = io::Result<()>> + Send;

    /// Deletes the value under `key`.
    ///
    /// # Errors
    ///
    /// A missing value is no error.
    fn remove(&self, key: &str) -> impl Future<Output = io::Result<()>> + Send;

    /// Waits until no other task or process that shares this store holds the lock named `key`.
    ///
    /// The lock must end with its holder's process. Refresh tokens work once, so two holders at a
    /// time can log the user out.
    ///
    /// # Errors
    ///
    /// Without the lock, no stored refresh token is spent.
    fn lock(&self, key: &str) -> impl Future<Output = io::Result<Self::Guard>> + Send;

    /// Moves a value that cannot be read from `key` to the unused key `aside`.
    ///
    /// # Errors
    ///
    /// The value is then left as it is, and is not overwritten.
    fn set_aside(&self, key: &str, aside: &str) -> impl Future<Output = io::Result<()>> + Send {
        async move {
            if let Some(value) = self.load(key).await? {
                self.save(aside, &value).await?;
            }
            self.remove(key).await
        }
    }
}

type StoreFuture<'a, T> = BoxFuture<'a, io::Result<T>>;
type DynGuard = Box<dyn Send + Sync>;

/// [`TokenStore`], as a trait object.
pub(crate) trait DynStore: Send + Sync {
    fn get<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<Vec<u8>>>;
    fn put<'a>(&'a self, key: &'a str, value: &'a [u8]) -> StoreFuture<'a, ()>;
    fn delete<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()>;
    fn acquire<'a>(&'a self, key: &'a str) -> StoreFuture<'a, DynGuard>;
    fn rename<'a>(&'a self, key: &'a str, aside: &'a str) -> StoreFuture<'a, ()>;
}

impl<S: TokenStore> DynStore for S {
    fn get<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<Vec<u8>>> {
        Box::pin(self.load(key))
    }

    fn put<'a>(&'a self, key: &'a str, value: &'a [u8]) -> StoreFuture<'a, ()> {
        Box::pin(self.save(key, value))
    }

    fn delete<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(self.remove(key))
    }

    fn acquire<'a>(&'a self, key: &'a str) -> StoreFuture<'a, DynGuard> {
        Box::pin(async move { Ok(Box::new(self.lock(key).await?) as DynGuard) })
    }

    fn rename<'a>(&'a self, key: &'a str, aside: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(self.set_aside(key, aside))
    }
}

#[derive(Default)]
pub(crate) struct MemoryStore {
    values: Lock<HashMap<String, Vec<u8>>>,
    locks: Lock<HashMap<String, Arc<Mutex<()>>>>,
}

impl TokenStore for MemoryStore {
    type Guard = OwnedMutexGuard<()>;

    async fn load(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.values.lock().get(key).cloned())
    }

    async fn save(&self, key: &str, value: &[u8]) -> io::Result<()> {
        self.values.lock().insert(key.to_owned(), value.to_vec());
        Ok(())
    }

    async fn remove(&self, key: &str) -> io::Result<()> {
        self.values.lock().remove(key);
        Ok(())
    }

    async fn lock(&self, key: &str) -> io::Result<Self::Guard> {
        let mutex = Arc::clone(self.locks.lock().entry(key.to_owned()).or_default());
        Ok(mutex.lock_owned().await)
    }
}
