//! The store, its clock and its key, as the parts of the engine share them.

use crate::result::{HistoryEvent, RunResult};
use crate::{Error, Result};
use retoma_machine::Progress;
use retoma_mask::{Key, Masked, Sealed};
use retoma_model::Millis;
use retoma_model::limits::parse_trusted;
use retoma_store::Store;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::time::Instant;

/// How long a command waits for PostgreSQL to come back.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
pub struct RunName<'a> {
    pub id: &'a str,
    pub flow: &'a str,
}

/// Watches runs as they go. It sees nothing that is not masked.
pub trait Observer: Send + Sync {
    fn report_event(&self, run: RunName, event: &Masked<HistoryEvent>);
    fn report_progress(&self, _get_progress: &dyn Fn() -> Option<Progress>) {}
    /// One attempt of a work step other than a script has ended.
    fn report_step(&self, _flow: &str, _step: &str, _duration: Duration) {}
    fn report_commit(&self, _duration: Duration) {}
    /// The run's outcome is on disk.
    fn report_end(&self, _result: &Masked<RunResult>) {}
    /// Something is wrong outside any run, as with the store or the mail server.
    fn report_error(&self, text: &str);
}

pub(crate) struct StoreAccess {
    pub store: Arc<Store>,
    pub key: Key,
    pub observer: Arc<dyn Observer>,
    /// Holds this node's files: those of runs, and the deployed flows.
    pub directory: std::path::PathBuf,
    /// A server parks waiting runs, and waits for its store without a timeout.
    pub is_serving: bool,
    pub is_draining: AtomicBool,
}

impl StoreAccess {
    pub fn now(&self) -> Millis {
        self.store.now()
    }

    /// Converts a time on the store's clock to the clock that timers use.
    pub fn to_instant(&self, time: Millis) -> Instant {
        Instant::now() + Duration::from_millis(time.saturating_sub(self.now()))
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub fn decrypt(&self, run: &str, sealed: &Sealed) -> Result<Vec<u8>> {
        self.key.open(sealed).ok_or_else(|| Error::damaged(run, "it does not decrypt"))
    }

    pub fn decrypt_json<T: DeserializeOwned>(&self, run: &str, sealed: &Sealed) -> Result<T> {
        parse_trusted(&self.decrypt(run, sealed)?).map_err(|cause| Error::damaged(run, cause))
    }

    pub async fn retry_while_unavailable<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut failing_since = None;
        loop {
            let cause = match attempt().await {
                Err(Error::Store(cause @ retoma_store::Error::Unavailable(_))) => cause,
                other => return other,
            };
            let failing_for = failing_since.map_or(Duration::ZERO, |since: Instant| since.elapsed());
            let may_wait = self.is_serving || self.store.has_leases() && failing_for < COMMAND_TIMEOUT;
            if !may_wait || self.is_draining() && failing_since.is_some() {
                return Err(cause.into());
            }
            if failing_since.is_none() {
                self.observer.report_error(&format!("{cause}; progress waits for it"));
            }
            failing_since.get_or_insert_with(Instant::now);
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }
}
