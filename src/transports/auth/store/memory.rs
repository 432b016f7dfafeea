//! The store of a host without a state directory.

use std::{collections::HashMap, io, sync::Arc};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::TokenStore;
use crate::util::lock::Lock;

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
