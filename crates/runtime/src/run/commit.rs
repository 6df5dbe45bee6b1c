//! Turns what has happened since the last commit into the next one.

use super::alerts::AlertCounts;
use super::{DriveOutcome, RESPONSE, Run};
use crate::ledger::{count_items, count_set_aside};
use crate::outbox::Alert;
use crate::samples::SAMPLES;
use crate::{Engine, Error, FailureGroup, ItemCounts, Result, RunRepository, RunResult, SET_ASIDE_SHOWN, WaitLine};
use futures_util::future::BoxFuture;
use retoma_machine::{Change, LedgerChanges, OpenWait, Reason, Record, STATE_FORMAT, Status, Topic, warning};
use retoma_mask::Masked;
use retoma_model::{Data, ErrorKind, ErrorReport, Millis, json_text, to_json};
use retoma_store::{Commit, FILES_RECORD, LedgerUpdate, SavedRun, StoredRecord};
use serde_json::{Map, Value};
use std::sync::atomic::Ordering;

const MAX_MAILED_CAUSES: u64 = 10;
const MAX_LISTED_WAITS: usize = 20;
const MAX_NOTE_BYTES: usize = 200;
/// Readers fetch a list of events whole.
const EVENTS_PER_LIST: usize = 2000;

/// The status of a run after a commit.
#[derive(Clone, Copy)]
pub struct CommitStatus {
    pub status: Status,
    pub wake_at: Option<Millis>,
    /// If true, this process gives up its claim.
    pub releases: bool,
}

impl CommitStatus {
    pub const RUNNING: Self = Self { status: Status::Running, wake_at: None, releases: false };

    fn ended(status: Status) -> Self {
        Self { status, wake_at: None, releases: true }
    }
}

fn create_run_error(kind: ErrorKind, text: String, now: Millis) -> ErrorReport {
    ErrorReport {
        success: false,
        error: text,
        code: 500.into(),
        kind,
        step: "run".into(),
        attempt: 1,
        permanent: false,
        in_doubt: false,
        timestamp: now,
        body: Value::Null,
    }
}

/// Ends a run without reading its state, which stays as it is for a resume. `None` if another process has the run.
pub(crate) async fn end_stored_run(
    repository: &RunRepository,
    id: &str,
    epoch: u64,
    status: Status,
    (kind, text): (ErrorKind, String),
    create_alerts: impl FnOnce(&RunResult) -> Vec<Alert>,
) -> Result<Option<Masked<RunResult>>> {
    let (now, stored) = (repository.now(), repository.get_stored_result(id).await?.into_inner());
    let (reason, error) =
        ((status == Status::Failed).then_some(Reason::Error), Some(create_run_error(kind, text, now)));
    let result = Masked::from_store(RunResult { status, reason, error, ended_at: Some(now), wake_at: None, ..stored });
    // The state's counter of alerts is out of reach, and never comes near the time.
    let alerts = (now..).zip(create_alerts(&result).iter().map(|alert| result.derive(|_| json_text(alert)))).collect();
    let texts = [result.derive(create_note), result.derive(json_text)];
    Ok(repository.store.end_run(id, epoch, status.as_str(), texts, alerts).await?.then_some(result))
}

/// Ends a claimed run whose state cannot be used.
pub(crate) async fn end_without_state(
    engine: &Engine,
    id: &str,
    epoch: u64,
    status: Status,
    text: String,
) -> Result<()> {
    let version = engine.get_version(id).await.ok();
    let create_alerts = |result: &RunResult| {
        let settings = version.as_ref().map(|version| &version.program.settings);
        let alert = settings.and_then(|settings| {
            AlertCounts::default().create_end_alert(settings, result, &[]).zip(settings.alerts.as_ref())
        });
        alert.map(|(alert, receivers)| alert.fan_out(receivers)).unwrap_or_default()
    };
    let ended =
        end_stored_run(&engine.repository, id, epoch, status, (ErrorKind::Internal, text), create_alerts).await?;
    ended.inspect(|result| engine.access.observer.report_end(result));
    engine.outbox.wakeup.notify_one();
    Ok(())
}

impl Run {
    /// Puts a run on disk before it is driven. Returns `None` if its key has started a run before.
    pub async fn acknowledge(&mut self) -> Result<Option<Masked<RunResult>>> {
        self.commit_at_rest(CommitStatus::RUNNING).await
    }

    /// Stores a run for a server to take up when it has a slot.
    pub(crate) async fn enqueue(mut self) -> Result<Option<Masked<RunResult>>> {
        self.is_served = true;
        self.commit_at_rest(CommitStatus { status: Status::Queued, wake_at: Some(self.engine.now()), releases: true })
            .await
    }

    async fn commit_at_rest(&mut self, status: CommitStatus) -> Result<Option<Masked<RunResult>>> {
        self.collect_outputs(&Default::default()).await;
        let result = self.machine.masker().mask(self.create_result(status));
        Ok(self.commit(status, &result, false).await?.then_some(result))
    }

    /// Stores the run's records and releases it, with the status that it had.
    pub(crate) async fn commit_unchanged(mut self, saved: &SavedRun, records_interruption: bool) -> Result<()> {
        if records_interruption && self.machine.outcome().is_none() {
            self.machine.record_interruption();
        }
        self.collect_outputs(&Default::default()).await;
        let mut result = self.engine.repository.get_stored_result(&self.id).await?.into_inner();
        result.event_count = self.journal.metadata.event_count + self.journal.events.len() as u64;
        result.items = self.machine.has_batches().then(ItemCounts::default);
        let wake_at = result.status.is_live().then(|| saved.wake_at.unwrap_or(saved.updated_at));
        self.commit(CommitStatus { status: result.status, wake_at, releases: true }, &Masked::from_store(result), false)
            .await
            .map(drop)
    }

    /// Ends a run `FAILED` without changing its state, so that a person can still resume it.
    pub(crate) async fn give_up(mut self, text: String) -> Result<()> {
        self.add_run_event(warning!("crash_loop", "{error}", error = text));
        self.machine.record_interruption();
        self.collect_outputs(&Default::default()).await;
        let error = Some(create_run_error(ErrorKind::Interrupted, text, self.engine.now()));
        let result =
            RunResult { reason: Some(Reason::Error), error, ..self.create_result(CommitStatus::ended(Status::Failed)) };
        self.commit_end(result, &[]).await.map(drop)
    }

    /// Stores the outcome. The item records come first, since the reports and the result derive from them.
    pub(super) async fn finish(&mut self) -> Result<DriveOutcome> {
        let (engine, id, reports) = (self.engine.clone(), self.id.clone(), self.machine.get_stale_reports());
        let needs_records = self.machine.may_have_set_aside_items() || !reports.is_empty();
        if needs_records && self.machine.count_ledger_changes() > 0 {
            let result = self.machine.masker().mask(self.create_result(CommitStatus::RUNNING));
            if !self.commit(CommitStatus::RUNNING, &result, true).await? {
                return Ok(DriveOutcome::Lost);
            }
        }
        for path in reports {
            match engine.write_report(&id, &path, &self.files).await {
                Err(Error::File(cause)) => {
                    self.add_run_event(warning!("stale_report", "the report is out of date: {error}", error = cause))
                }
                written => written.map(|()| self.machine.set_report_written(&path))?,
            }
        }
        let mut result = self.create_result(CommitStatus::ended(
            self.machine.outcome().map_or(Status::Failed, |outcome| outcome.status),
        ));
        if self.machine.may_have_set_aside_items() {
            let read = || async {
                Ok((
                    count_set_aside(&engine.access.store, &id, None).await?,
                    engine.ledger.list_set_aside(&id, SET_ASIDE_SHOWN).await?,
                    count_items(&engine.access.store, &id).await?,
                ))
            };
            let ((count, in_doubt_count), first, item_counts) = engine.access.retry_while_unavailable(read).await?;
            result.items = Some(item_counts);
            (result.set_aside_count, result.in_doubt_count) = (count, (in_doubt_count > 0).then_some(in_doubt_count));
            result.set_aside = first.into_iter().map(Into::into).collect();
        }
        let read_causes = || engine.ledger.group_failures(&id, MAX_MAILED_CAUSES);
        let causes = match result.set_aside_count > 0 && self.version.program.settings.alerts.is_some() {
            true => engine.access.retry_while_unavailable(read_causes).await?.into_inner(),
            false => Vec::new(),
        };
        self.commit_end(result, &causes).await
    }

    async fn commit_end(&mut self, result: RunResult, causes: &[FailureGroup]) -> Result<DriveOutcome> {
        let result = self.machine.masker().mask(result);
        let alert = self.journal.metadata.alerts.create_end_alert(&self.version.program.settings, &result, causes);
        self.add_alert(alert);
        if let Some((trace, exporter)) = self.journal.metadata.trace.as_mut().zip(self.engine.exporter.as_ref()) {
            trace.end(exporter, &result);
        }
        if !self.commit(CommitStatus::ended(result.status), &result, true).await? {
            return Ok(DriveOutcome::Lost);
        }
        self.engine.access.observer.report_end(&result);
        Ok(DriveOutcome::Ended(Box::new(result)))
    }

    pub(super) fn create_result(&self, CommitStatus { status, wake_at, .. }: CommitStatus) -> RunResult {
        let (machine, metadata) = (&self.machine, &self.journal.metadata);
        let outcome = machine.outcome().filter(|_| !status.is_live());
        RunResult {
            id: self.id.to_string(),
            flow: self.version.program.name().to_string(),
            status,
            reason: outcome.and_then(|outcome| outcome.reason),
            labels: metadata.labels.clone().into_iter().chain(machine.get_labels()).collect(),
            output: outcome.and_then(|outcome| outcome.output.clone()).map(Data::into_value).unwrap_or_default(),
            vars: Value::Object(outcome.map_or_else(Map::new, |_| machine.get_variables())),
            error: outcome.and_then(|outcome| Some(outcome.error.as_ref()?.to_report())),
            actions: machine.action_count(),
            exceptions: machine.exception_count(),
            evidence: Vec::new(),
            evidence_count: metadata.evidence_count,
            event_count: metadata.event_count + self.journal.events.len() as u64,
            started_at: metadata.started_at,
            started_by: metadata.started_by.clone(),
            ended_at: (!status.is_live()).then(|| self.engine.now()),
            wake_at: wake_at.filter(|_| status == Status::Waiting),
            waiting: machine.list_waits().take(MAX_LISTED_WAITS).map(|open| self.describe_wait(open)).collect(),
            saga: machine.get_saga_status(),
            progress: machine.get_progress().filter(|_| status != Status::Failed),
            items: machine.has_batches().then(ItemCounts::default),
            set_aside_count: 0,
            in_doubt_count: None,
            set_aside: Vec::new(),
            resumable: matches!(status, Status::Cancelled | Status::Terminated) && machine.is_resumable(),
        }
    }

    fn describe_wait(&self, OpenWait { step, item, wait, .. }: OpenWait) -> WaitLine {
        let (signal, question) = match &wait.topic {
            Topic::Signal(name) => (Some(name.to_string()), None),
            Topic::Question(number) => (None, Some(*number)),
        };
        let item = item.map(|item| item.key.as_deref().map_or_else(|| item.index.to_string(), String::from));
        WaitLine { step: self.version.program.steps[step].name.to_string(), item, signal, question }
    }

    /// The future gives false if the run is no longer this process's. With `retries`, it waits for a store that is down.
    pub(super) fn commit(
        &mut self,
        status: CommitStatus,
        result: &Masked<RunResult>,
        retries: bool,
    ) -> BoxFuture<'static, Result<bool>> {
        let (mut commit, now) = (self.create_commit(status, result), self.engine.now());
        let response = self.journal.response.take().inspect(|response| {
            let body = self.engine.access.key.seal(&to_json(response));
            commit.records.push(StoredRecord { name: RESPONSE.into(), part: 0, body });
        });
        let reply = response.and_then(|response| Some((self.responder.take()?, response)));
        let sealed_version = self.engine.versions.seal_if_due(&self.version, now);
        let has_version = sealed_version.is_some();
        commit.values.extend(sealed_version);
        let (engine, version, has_alerts) = (self.engine.clone(), self.version.clone(), !commit.alerts.is_empty());
        let touched_files = self.files.take_touches(status.releases).map(|touches| (self.files.clone(), touches));
        Box::pin(async move {
            if let Some((files, touches)) = touched_files {
                commit.files = files.synchronize(touches, commit.epoch).await?;
            }
            let (prepared, started_at) = (engine.access.store.prepare(commit), std::time::Instant::now());
            let attempt = || async { Ok(engine.access.store.commit(prepared.clone()).await?) };
            let is_accepted =
                if retries { engine.access.retry_while_unavailable(attempt).await? } else { attempt().await? };
            engine.access.observer.report_commit(started_at.elapsed());
            if is_accepted && has_version {
                version.set_stored(now);
            }
            if let Some((responder, response)) = reply.filter(|_| is_accepted) {
                responder.send(response).ok();
            }
            if has_alerts {
                engine.outbox.wakeup.notify_one();
            }
            Ok(is_accepted)
        })
    }

    fn create_commit(
        &mut self,
        CommitStatus { status, wake_at, releases }: CommitStatus,
        result: &Masked<RunResult>,
    ) -> Commit {
        let (engine, journal, machine) = (&self.engine, &mut self.journal, &mut self.machine);
        let closed_questions = journal.take_closed_questions(machine);
        let remembered =
            journal.remembered.drain().map(|(key, memory)| engine.vault.seal_memory(&result.flow, &key, &memory));
        let LedgerChanges { changes, writes } = machine.take_ledger_changes();
        let mut ledger = engine.ledger.seal_changes(&result.flow, changes, machine.masker());
        ledger.extend(engine.ledger.seal_writes(&mut self.inline_writes, writes));
        let seen_signal_count = self.guard.as_ref().map(|guard| guard.inbox.seen_signal_count.load(Ordering::Relaxed));
        let is_running = status == Status::Running && !releases;
        let mut commit = Commit {
            stays_running: std::mem::replace(&mut self.is_stored_as_running, is_running) && is_running,
            seen_signal_count: seen_signal_count.filter(|_| releases && self.is_served && status == Status::Waiting),
            consumed_signals: std::mem::take(&mut journal.consumed_signals),
            questions: std::mem::take(&mut journal.questions),
            closed_questions,
            withdraws_cancel: !status.is_live() && result.saga.is_some(),
            audit_entry: journal.audit_entry.take(),
            run: self.id.to_string(),
            epoch: self.epoch,
            new: self.new.take(),
            status: status.as_str(),
            version: self.version.name.clone(),
            served: self.is_served,
            releases,
            wake_at: wake_at.filter(|_| releases && self.is_served),
            resets_crashes: machine.action_count() > self.action_count_at_claim || releases,
            note: result.derive(create_note),
            result: result.derive(json_text),
            state_format: STATE_FORMAT,
            evidence: std::mem::take(&mut journal.evidence),
            alerts: std::mem::take(&mut journal.alerts),
            values: remembered.collect(),
            inline_writes: self.inline_writes.as_ref().and_then(|inline| inline.sealed.clone()),
            ledger,
            ..Commit::default()
        };
        if !status.is_live()
            && machine.outcome().is_some()
            && machine.has_batches()
            && self.version.program.deduplicates()
        {
            commit.ledger.push(LedgerUpdate::ReleaseActiveClaims);
        }
        if result.labels != journal.metadata.labels {
            journal.metadata.labels = result.labels.clone();
            commit.labels = Some(result.derive(|result| result.labels.clone()));
        }
        let samples = journal.take_samples(machine.masker(), releases, engine.now());
        let samples = (!samples.is_empty()).then(|| {
            journal.metadata.sample_list_count += 1;
            let part = journal.metadata.event_count + journal.metadata.sample_list_count;
            Change::Put(Record { name: SAMPLES.into(), part, json: to_json(&samples) })
        });
        let mut events = std::mem::take(&mut journal.events).into_iter();
        while events.len() > 0 {
            let list: Masked<Vec<_>> = events.by_ref().take(EVENTS_PER_LIST).collect();
            commit.events.push((journal.metadata.event_count, list.derive(json_text)));
            journal.metadata.event_count += list.len() as u64;
        }
        let mut changes = Vec::new();
        if status.is_live() || machine.is_resumable() {
            journal.metadata.trace.iter_mut().filter(|_| releases).for_each(|trace| trace.park());
            let core;
            (core, changes) = machine.save();
            self.has_records |= !changes.is_empty();
            commit.state = Some(engine.access.key.seal(&[&to_json(&journal.metadata), &b"\n"[..], &core].concat()));
        } else {
            commit.keeps_only = self.has_records.then_some([SAMPLES, RESPONSE, FILES_RECORD]);
        }
        journal.mark_count = machine.masker().marks().len();
        for change in changes.into_iter().chain(samples) {
            match change {
                Change::Put(Record { name, part, json }) => {
                    commit.records.push(StoredRecord { name, part, body: engine.access.key.seal(&json) })
                }
                Change::Delete(name) => commit.deleted_records.push(name),
            }
        }
        commit
    }
}

/// A line for lists of runs.
fn create_note(result: &RunResult) -> String {
    let mut note = match (&result.error, &result.progress) {
        (Some(error), _) => format!("{}: {}", error.step, error.error),
        (None, Some(progress)) => {
            progress.total.map_or_else(|| progress.done.to_string(), |total| format!("{}/{total}", progress.done))
        }
        (None, None) if result.set_aside_count > 0 => format!("{} set aside", result.set_aside_count),
        (None, None) => match result.waiting.first() {
            Some(WaitLine { signal: Some(name), .. }) => format!("signal {name}"),
            Some(WaitLine { step, .. }) => format!("{step}?"),
            None => String::new(),
        },
    };
    note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
    note
}
