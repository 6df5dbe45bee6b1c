//! What bounds and reuses the connections of steps.

use retoma_model::lock;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Firewalls forget a quiet connection without a word, and a request on it would hang.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
pub const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// A queue of steps for each server.
#[derive(Default)]
pub struct Slots(Mutex<HashMap<String, Weak<Semaphore>>>);

impl Slots {
    pub fn get(&self, name: &str, size: usize) -> Arc<Semaphore> {
        let mut queues = lock(&self.0);
        queues.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::new(Semaphore::new(size));
            queues.retain(|_, other| other.strong_count() > 0);
            queues.insert(name.into(), Arc::downgrade(&queue));
            queue
        })
    }
}

struct IdleList<T> {
    connections: Vec<(String, Instant, T)>,
    has_sweeper: bool,
}

/// Connections that no step is using, by a key that names their server and login.
pub struct IdlePool<T>(Arc<Mutex<IdleList<T>>>);

impl<T> Default for IdlePool<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(IdleList { connections: Vec::new(), has_sweeper: false })))
    }
}

impl<T> Clone for IdlePool<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> IdlePool<T> {
    pub fn take(&self, key: &str) -> Option<T> {
        let connections = &mut lock(&self.0).connections;
        let index = connections.iter().rposition(|(own, since, _)| own == key && since.elapsed() < IDLE_TIMEOUT)?;
        Some(connections.remove(index).2)
    }

    pub fn take_all(&self) -> Vec<T> {
        lock(&self.0).connections.drain(..).map(|(.., connection)| connection).collect()
    }

    pub fn put(&self, key: String, connection: T) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let mut list = lock(&self.0);
        list.connections.push((key, Instant::now(), connection));
        if !std::mem::replace(&mut list.has_sweeper, true) {
            runtime.spawn(close_when_idle(Arc::downgrade(&self.0)));
        }
    }
}

async fn close_when_idle<T>(list: Weak<Mutex<IdleList<T>>>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(list) = list.upgrade() else { return };
        let mut list = lock(&list);
        list.connections.retain(|(_, since, _)| since.elapsed() < IDLE_TIMEOUT);
        list.has_sweeper = !list.connections.is_empty();
        if !list.has_sweeper {
            return;
        }
    }
}
