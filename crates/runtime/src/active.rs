//! The runs that this process is driving, and how others reach them.

use retoma_machine::CancelMode;
use retoma_model::lock;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use tokio::sync::{Notify, RwLock};

#[derive(Default)]
pub(crate) struct ActiveRuns {
    by_id: Mutex<HashMap<Arc<str>, Arc<Inbox>>>,
    /// Shared from a claim until its run is registered, so that the run is not taken for a forgotten one.
    pub claim_lock: RwLock<()>,
}

#[derive(Default)]
pub(crate) struct Inbox {
    cancel: Mutex<Option<CancelMode>>,
    pub wakeup: Notify,
    /// How many of the run's signals its driver has read.
    pub seen_signal_count: AtomicU64,
    /// True if the store may have more.
    pub has_signals: AtomicBool,
}

impl Inbox {
    pub fn get_cancel_mode(&self) -> Option<CancelMode> {
        *lock(&self.cancel)
    }
}

/// Keeps a run registered until it is dropped.
pub(crate) struct ActiveRunGuard {
    runs: Arc<ActiveRuns>,
    id: Arc<str>,
    pub inbox: Arc<Inbox>,
}

impl ActiveRuns {
    pub fn register(self: &Arc<Self>, id: &str) -> ActiveRunGuard {
        let guard = ActiveRunGuard { runs: self.clone(), id: id.into(), inbox: Arc::default() };
        lock(&self.by_id).insert(guard.id.clone(), guard.inbox.clone());
        guard
    }

    pub fn contains(&self, id: &str) -> bool {
        lock(&self.by_id).contains_key(id)
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.by_id).is_empty()
    }

    /// Returns false if this process is not driving the run.
    pub fn cancel(&self, id: &str, mode: CancelMode) -> bool {
        let Some(inbox) = lock(&self.by_id).get(id).cloned() else { return false };
        let mut requested = lock(&inbox.cancel);
        if *requested < Some(mode) {
            *requested = Some(mode);
            inbox.wakeup.notify_one();
        }
        true
    }

    /// Tells a run that it has been sent up to `count` signals, if this process drives it.
    pub fn announce_signals(&self, id: &str, count: u64) {
        if let Some(inbox) =
            lock(&self.by_id).get(id).filter(|inbox| inbox.seen_signal_count.load(Ordering::Relaxed) < count)
        {
            inbox.has_signals.store(true, Ordering::Release);
            inbox.wakeup.notify_one();
        }
    }

    pub fn wake_all(&self) {
        lock(&self.by_id).values().for_each(|inbox| inbox.wakeup.notify_one());
    }
}

impl Drop for ActiveRunGuard {
    fn drop(&mut self) {
        let mut by_id = lock(&self.runs.by_id);
        if by_id.get(&self.id).is_some_and(|inbox| Arc::ptr_eq(inbox, &self.inbox)) {
            by_id.remove(&self.id);
        }
    }
}
