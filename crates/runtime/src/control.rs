//! What an operator does to a stored run: reading it, resuming it and cancelling it.

use crate::run::end_without_state;
use crate::{Actor, DriveOutcome, Engine, Error, Ledger, Result, Run, RunResult, Version};
use retoma_machine::{CLEANUP_TIMEOUT, CancelMode, ResumeRequest, STATE_FORMAT, SagaStatus, Status};
use retoma_mask::Masked;
use retoma_store::SavedRun;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const INBOX_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Longer than a lease, after which a frozen owner no longer counts, and the time for `finally` together.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(15_000 + CLEANUP_TIMEOUT);
const COMPENSATION_WAIT: Duration = Duration::from_secs(5);

fn is_live(saved: &SavedRun) -> bool {
    Status::parse(&saved.status).is_some_and(Status::is_live)
}

impl Engine {
    async fn get_saved_run(&self, id: &str) -> Result<SavedRun> {
        self.access.store.get_saved_run(id).await?.ok_or_else(|| Error::NoSuchRun(id.into()))
    }

    async fn is_driven(&self, saved: &SavedRun) -> Result<bool> {
        let Some(owner) = &saved.owner else { return Ok(false) };
        Ok(self.access.store.is_alive(owner).await?)
    }

    /// The flow as a run has it.
    pub async fn get_version(&self, id: &str) -> Result<Arc<Version>> {
        self.versions.load(id, &self.get_saved_run(id).await?.version).await
    }

    /// A run's result. While it is live, its variables are read from its encrypted state.
    pub async fn get_result(self: &Arc<Self>, id: &str) -> Result<Masked<RunResult>> {
        let result = self.repository.get_result(id).await?;
        if !result.status.is_live() {
            return Ok(result);
        }
        // A commit between two reads can delete a record that the state refers to.
        let run = Run::load(self, &self.get_saved_run(id).await?, None, false).await;
        Ok(run.map_or_else(|_| result.clone(), |run| run.add_variables(result.clone())))
    }

    /// The ledger, once it is up to date for this run.
    pub async fn open_ledger(self: &Arc<Self>, id: &str) -> Result<&Ledger> {
        let saved = self.get_saved_run(id).await?;
        match self.reconcile(&saved, saved.owner.is_some()).await {
            // The records that it has are still worth reading.
            Ok(_) | Err(Error::Damaged { .. }) => Ok(&self.ledger),
            Err(error) => Err(error),
        }
    }

    /// Converts a run that nothing drives to the current format. With `records_interruption`, also records what its
    /// process left in progress. Returns whether the run has changed.
    async fn reconcile(self: &Arc<Self>, saved: &SavedRun, records_interruption: bool) -> Result<bool> {
        let records_interruption = records_interruption && is_live(saved);
        let is_stale = saved.state.is_some() && (saved.state_format < STATE_FORMAT || records_interruption);
        if !is_stale || self.is_driven(saved).await? {
            return Ok(false);
        }
        if let Some(run) = Run::load(self, saved, None, false).await?.claim(saved).await? {
            run.commit_unchanged(saved, records_interruption).await?;
        }
        Ok(true)
    }

    /// Claims a run and readies it as the request says. A refusal leaves it as it was.
    pub async fn resume(
        self: &Arc<Self>,
        actor: &Actor,
        id: &str,
        request: ResumeRequest,
        corrected: Option<Arc<Version>>,
    ) -> Result<Run> {
        let mut saved = self.get_saved_run(id).await?;
        let taken = || Error::Refused(format!("run {id} is being driven by another process"));
        if self.is_driven(&saved).await? {
            return Err(taken());
        }
        if let (None, Some(status)) = (&saved.state, Status::parse(&saved.status)) {
            return Err(Error::ResumeRefused(retoma_machine::Refusal::NotResumable(status).into()));
        }
        let loading = async {
            if self.reconcile(&saved, !request.is_plain()).await? {
                saved = self.get_saved_run(id).await?;
            }
            Run::load(self, &saved, corrected, true).await
        };
        let mut run = match loading.await {
            Err(error @ Error::Damaged { .. }) if is_live(&saved) => {
                self.end_unloadable(&saved, Status::Failed, &error).await?;
                return Err(error);
            }
            loaded => loaded?,
        };
        if self.is_driven(&saved).await? {
            return Err(taken());
        }
        run.reopen(actor, request, is_live(&saved)).await?;
        self.access.store.withdraw_cancel(id).await?;
        run.claim(&saved).await?.ok_or_else(taken)
    }

    /// Returns false if another process has touched the run since it was read.
    async fn end_unloadable(&self, saved: &SavedRun, status: Status, error: &Error) -> Result<bool> {
        let _guard = self.active_runs.register(&saved.id);
        let Some(epoch) = self.access.store.claim_run(saved).await? else { return Ok(false) };
        end_without_state(self, &saved.id, epoch, status, error.to_string()).await.map(|()| true)
    }

    /// Cancels a run that this process drives. Returns false if it does not.
    pub fn cancel_here(&self, id: &str, mode: CancelMode) -> bool {
        self.active_runs.cancel(id, mode)
    }

    /// Cancels a run, and returns once it has stopped, or while it is still compensating a saga.
    pub async fn cancel(self: &Arc<Self>, actor: &Actor, id: &str, mode: CancelMode) -> Result<Masked<RunResult>> {
        let status = self.repository.get_status(id).await?;
        if !status.is_live() && status != Status::Cancelled {
            return Err(Error::Refused(format!("run {id} has already ended {}", status.as_str())));
        }
        let (flow, is_forced) = (self.repository.get_flow(id).await?, mode == CancelMode::Forced);
        let entry = actor.create_run_entry(&self.access.store, "run.cancel", [&flow, id], json!({"force": is_forced}));
        self.access.store.request_cancel(id, is_forced, status.is_live().then_some(entry)).await?;
        let started_at = Instant::now();
        while self.repository.get_status(id).await?.is_live() {
            if mode == CancelMode::Graceful && started_at.elapsed() > COMPENSATION_WAIT {
                let result = self.repository.get_result(id).await?;
                if result.saga == Some(SagaStatus::Compensating) {
                    return Ok(result);
                }
            }
            if started_at.elapsed() > CANCEL_TIMEOUT {
                return Err(Error::Refused(format!(
                    "the process that drives run {id} does not answer; it will stop the run when it does"
                )));
            }
            if self.cancel_here(id, mode) || !self.cancel_undriven(id, mode).await? {
                tokio::time::sleep(INBOX_POLL_INTERVAL / 10).await;
            }
        }
        self.access.store.withdraw_cancel(id).await?;
        self.repository.get_result(id).await
    }

    async fn cancel_undriven(self: &Arc<Self>, id: &str, mode: CancelMode) -> Result<bool> {
        let saved = self.get_saved_run(id).await?;
        if self.is_driven(&saved).await? || !is_live(&saved) {
            return Ok(false);
        }
        let run = match Run::load(self, &saved, None, false).await {
            Err(error @ Error::Damaged { .. }) => return self.end_unloadable(&saved, Status::Cancelled, &error).await,
            loaded => loaded?,
        };
        // It is parked between two attempts of a compensation, and a server takes it up when it is due.
        if mode == CancelMode::Graceful
            && run.is_aborting()
            && saved.served
            && saved.owner.is_none()
            && self.access.is_serving
        {
            return Ok(false);
        }
        let run = match mode == CancelMode::Graceful && run.owes_cleanup() {
            true => Run::load_to_drive(self, &saved).await.map_err(|error| match error {
                Error::Setup(cause) | Error::FilesElsewhere(cause) => Error::Refused(format!(
                    "`finally` and `compensate` cannot run, since {cause}; a forced cancel skips them"
                )),
                other => other,
            })?,
            false => run,
        };
        let Some(mut run) = run.claim(&saved).await? else { return Ok(false) };
        self.cancel_here(id, mode);
        Ok(matches!(run.drive().await?, DriveOutcome::Ended(_)))
    }

    /// Acts on the cancels and signals that other processes send. It never returns.
    pub async fn watch_inbox(&self) {
        let (store, notified) = (&self.access.store, tokio::sync::Notify::new());
        let listening = async {
            loop {
                self.active_runs.announce_signals(&store.wait_for_notification().await, u64::MAX);
                notified.notify_one();
            }
        };
        let polling = async {
            loop {
                tokio::time::timeout(INBOX_POLL_INTERVAL, notified.notified()).await.ok();
                if self.active_runs.is_empty() {
                    continue;
                }
                for (id, is_forced) in store.get_cancel_requests().await.unwrap_or_default() {
                    self.cancel_here(&id, if is_forced { CancelMode::Forced } else { CancelMode::Graceful });
                }
                for (id, count) in store.get_own_signal_counts().await.unwrap_or_default() {
                    self.active_runs.announce_signals(&id, count);
                }
            }
        };
        tokio::join!(listening, polling);
    }
}
