//! Waiting for a run, whichever node drives it.

use super::{Accepted, POLL_INTERVAL, Scheduler};
use crate::run::RESPONSE;
use crate::{Error, Result, RunResult};
use retoma_machine::Response;
use retoma_mask::Masked;

pub enum HookOutcome {
    Responded(Response),
    /// It has ended without `respond`.
    Ended(Box<Masked<RunResult>>),
}

impl Scheduler {
    /// The ended run, as it is stored.
    pub async fn wait_for(&self, accepted: Accepted) -> Result<Masked<RunResult>> {
        if let Some(driver) = accepted.driver
            && let Ok(Some(result)) = driver.await
        {
            return Ok(*result);
        }
        let (repository, id) = (&self.engine.repository, &*accepted.id);
        self.poll_store(|| async { Ok((!repository.get_status(id).await?.is_live()).then_some(())) }).await?;
        repository.get_stored_result(id).await
    }

    pub async fn wait_for_response(&self, mut accepted: Accepted) -> Result<HookOutcome> {
        if let Some(receiver) = accepted.response.take()
            && let Ok(response) = receiver.await
        {
            return Ok(HookOutcome::Responded(response));
        }
        let (engine, id) = (&self.engine, &*accepted.id);
        self.poll_store(|| async {
            // The status comes first: a run that has ended has stored any response.
            let is_live = engine.repository.get_status(id).await?.is_live();
            Ok(match engine.access.store.get_record_parts(id, RESPONSE).await?.pop() {
                Some(sealed) => Some(HookOutcome::Responded(engine.access.decrypt_json(id, &sealed)?)),
                None if is_live => None,
                None => Some(HookOutcome::Ended(Box::new(engine.repository.get_stored_result(id).await?))),
            })
        })
        .await
    }

    async fn poll_store<T, F: Future<Output = Result<Option<T>>>>(&self, read: impl Fn() -> F) -> Result<T> {
        let mut interval = POLL_INTERVAL / 20;
        loop {
            match self.engine.access.retry_while_unavailable(&read).await? {
                Some(found) => return Ok(found),
                None if self.engine.is_draining() => return Err(Error::Draining),
                None => tokio::time::sleep(interval).await,
            }
            interval = POLL_INTERVAL.min(interval * 2);
        }
    }
}
