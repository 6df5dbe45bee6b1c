//! The loop of a run: the machine decides, the store commits, a step performs.

use super::Run;
use super::commit::CommitStatus;
use super::debugger::Pause;
use super::performer::{Performer, TaskContext, TaskResult};
use crate::gates::Permit;
use crate::{Result, RunResult};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::{FuturesUnordered, StreamExt};
use retoma_flow::StepId;
use retoma_machine::{EventKind, FiberId, Outcome, PagePool, PauseAction, Poll, Status, Task, TaskId};
use retoma_mask::Masked;
use retoma_model::Millis;
use retoma_steps::Session;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::time::Instant;

/// How long progress without an outside effect may stay uncommitted.
const MAX_COMMIT_DELAY: Duration = Duration::from_millis(50);
/// Past this many uncommitted ledger changes, the run waits for a commit, which bounds its memory.
const MAX_UNCOMMITTED_CHANGES: usize = 500;
/// A commit renews the lease. Past this age it proves nothing, so the run commits again before it starts a step.
const MAX_LEASE_AGE: Duration = retoma_store::LEASE.saturating_sub(Duration::from_secs(4));
/// A served run leaves memory for any longer wait. A batch costs more to load, so it stays for longer ones.
const PARK_AFTER: Millis = 2000;
const PARK_BATCH_AFTER: Millis = 30_000;

/// How this process's part in a run ended.
pub enum DriveOutcome {
    /// With the result as it is stored.
    Ended(Box<Masked<RunResult>>),
    /// It is stored, for a server or a resume to take up.
    Released,
    /// Another process has taken it over.
    Lost,
}

/// Breaks when the run is no longer this process's to drive, or its store has failed.
type Step<T = ()> = ControlFlow<Result<DriveOutcome>, T>;

struct CompletedTask {
    id: TaskId,
    has_effect: bool,
    uses_page: bool,
    result: Result<TaskResult>,
}

struct RunningTask {
    id: TaskId,
    future: BoxFuture<'static, CompletedTask>,
}

impl Future for RunningTask {
    type Output = CompletedTask;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context) -> std::task::Poll<CompletedTask> {
        self.future.poll_unpin(context)
    }
}

type Tasks = Vec<(TaskId, Task)>;

struct PendingCommit {
    future: BoxFuture<'static, Result<bool>>,
    started_at: Instant,
    /// True if it holds the outcome of a step that has changed the outside.
    is_owed: bool,
    /// These start once it is on disk.
    tasks: Tasks,
}

struct Driver<'a> {
    run: &'a mut Run,
    performer: Arc<Performer>,
    pages: PagePool<Arc<Session>>,
    in_flight: FuturesUnordered<RunningTask>,
    completed: Vec<CompletedTask>,
    /// The fibers whose task is a step's work, which a shutdown waits for.
    working_fibers: HashSet<FiberId>,
    permits: HashMap<FiberId, Permit>,
    pending_commit: Option<PendingCommit>,
    /// These wait for the next commit. The machine goes on meanwhile, so the store and the other fibers work at once.
    uncommitted_tasks: Tasks,
    /// Their commit is on disk.
    committed_tasks: Tasks,
    uncommitted_since: Option<Instant>,
    /// True if a step has changed the outside, and that is not on disk yet.
    owes_commit: bool,
    last_commit: Instant,
    was_aborting: bool,
    /// True once a batch has waited in memory for its next signal, and none has come.
    has_lingered: bool,
}

fn or_break<T>(result: Result<T>) -> Step<T> {
    result.map_or_else(|error| Break(Err(error)), Continue)
}

fn reads_store(task: &Task) -> bool {
    matches!(task, Task::Recall { .. } | Task::Query(_) | Task::Claim { .. } | Task::WriteReport { .. })
}

impl Run {
    pub async fn drive(&mut self) -> Result<DriveOutcome> {
        if let Some(guard) = self.guard.as_ref().filter(|_| self.epoch > 0 && self.version.awaits_outside) {
            guard.inbox.has_signals.store(true, Ordering::Relaxed);
        }
        let mut driver = Driver {
            last_commit: self.claimed_at.or(Instant::now().checked_sub(MAX_LEASE_AGE)).unwrap_or_else(Instant::now),
            was_aborting: false,
            has_lingered: false,
            performer: Arc::new(Performer::new(self)),
            pages: PagePool::default(),
            run: self,
            in_flight: FuturesUnordered::new(),
            completed: Vec::new(),
            working_fibers: HashSet::new(),
            permits: HashMap::new(),
            pending_commit: None,
            uncommitted_tasks: Vec::new(),
            committed_tasks: Vec::new(),
            uncommitted_since: None,
            owes_commit: false,
        };
        loop {
            if let Break(outcome) = driver.run_round().await {
                return outcome;
            }
        }
    }
}

impl Driver<'_> {
    async fn run_round(&mut self) -> Step {
        let engine = self.run.engine.clone();
        self.deliver_outcomes()?;
        if let Some(mode) = self.run.guard.as_ref().and_then(|guard| guard.inbox.get_cancel_mode())
            && self.run.machine.cancel(mode, engine.now())
        {
            self.drop_abandoned_tasks();
        }
        self.deliver_signals().await?;
        let is_draining = engine.is_draining() && self.run.machine.outcome().is_none();
        let (tasks, poll) = if is_draining { (Vec::new(), Poll::Idle { until: None }) } else { self.poll_machine() };
        if matches!(poll, Poll::Ended)
            || !std::mem::replace(&mut self.was_aborting, self.run.machine.is_aborting()) && self.was_aborting
        {
            self.drop_abandoned_tasks();
        }
        self.run.collect_outputs(&self.pages).await;
        // A caller or a person waits for these.
        self.owes_commit |= self.run.journal.response.is_some() || !self.run.journal.questions.is_empty();
        engine.access.observer.report_progress(&|| self.run.machine.get_progress());
        if !self.run.journal.events.is_empty() || self.run.machine.count_ledger_changes() > 0 {
            self.uncommitted_since.get_or_insert_with(Instant::now);
        }
        let until = match poll {
            Poll::Ended => {
                self.await_commit().await?;
                return Break(self.run.finish().await);
            }
            _ if is_draining && self.working_fibers.is_empty() => {
                return self.release(Status::Running, Some(engine.now())).await;
            }
            Poll::Idle { until } if tasks.is_empty() && !self.has_tasks() => return self.sleep(until).await,
            Poll::Idle { until } => until,
            Poll::Busy | Poll::Task(..) => Some(0),
        };
        self.start_tasks(tasks).await?;
        self.wait(until).await
    }

    fn has_tasks(&self) -> bool {
        let of_commit = self.pending_commit.as_ref().map_or(0, |commit| commit.tasks.len());
        self.in_flight.len()
            + self.completed.len()
            + self.uncommitted_tasks.len()
            + self.committed_tasks.len()
            + of_commit
            > 0
    }

    fn drop_abandoned_tasks(&mut self) {
        let machine = &self.run.machine;
        let (kept, dropped): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.in_flight).into_iter().partition(|task| machine.is_awaited(task.id));
        dropped.iter().for_each(|task| _ = self.working_fibers.remove(&task.id.fiber));
        self.in_flight.extend(kept);
        if !machine.is_aborting() {
            self.permits.clear();
        }
    }

    async fn deliver_signals(&mut self) -> Step {
        let inbox = self.run.guard.as_ref().map(|guard| &guard.inbox);
        let Some(inbox) = inbox.filter(|inbox| inbox.has_signals.swap(false, Ordering::Acquire)).cloned() else {
            return Continue(());
        };
        let (engine, seen_count) = (&self.run.engine, inbox.seen_signal_count.load(Ordering::Relaxed));
        let (count, signals) = or_break(engine.read_signals(&self.run.id, seen_count, &self.run.files).await)?;
        inbox.seen_signal_count.store(count, Ordering::Relaxed);
        self.run.machine.deliver(signals, engine.now());
        Continue(())
    }

    fn deliver_outcomes(&mut self) -> Step {
        for CompletedTask { id, has_effect, uses_page, result } in self.completed.drain(..) {
            let TaskResult { outcome, marks, logs, permit } = or_break(result)?;
            marks.iter().for_each(|value| self.run.machine.mark(value, uses_page));
            logs.into_iter().for_each(|text| self.run.add_run_event(EventKind::Log { text }));
            self.permits.extend(permit.map(|permit| (id.fiber, permit)));
            self.working_fibers.remove(&id.fiber);
            self.owes_commit |= has_effect;
            self.run.machine.complete(id, outcome, self.run.engine.now());
        }
        Continue(())
    }

    /// All the tasks that can start now, and the poll that followed them.
    fn poll_machine(&mut self) -> (Tasks, Poll) {
        let (mut tasks, now) = (Vec::new(), self.run.engine.now());
        loop {
            match self.run.machine.poll(now) {
                Poll::Task(id, task) => {
                    if let Task::Work(work) = &task {
                        self.run.sample_request(id.fiber, work);
                    }
                    tasks.push((id, task));
                }
                other => return (tasks, other),
            }
        }
    }

    async fn start_tasks(&mut self, tasks: Tasks) -> Step {
        let is_lease_stale = self.run.engine.access.store.has_leases() && self.last_commit.elapsed() > MAX_LEASE_AGE;
        let (change_count, has_new_tasks) = (self.run.machine.count_ledger_changes(), !tasks.is_empty());
        for (id, task) in std::mem::take(&mut self.committed_tasks) {
            match &mut self.pending_commit {
                _ if is_lease_stale && task.is_step() => self.uncommitted_tasks.push((id, task)),
                // A later commit may have taken from the journal what it would read there.
                Some(commit) if reads_store(&task) => commit.tasks.push((id, task)),
                _ => self.start_task(id, task).await?,
            }
        }
        for (id, task) in tasks {
            self.working_fibers.extend(matches!(task, Task::Work(_)).then_some(id.fiber));
            let needs_commit = task.has_effect()
                || task.is_step() && (self.owes_commit || is_lease_stale)
                || task.reads_ledger() && change_count > 0;
            match &mut self.pending_commit {
                _ if needs_commit => self.uncommitted_tasks.push((id, task)),
                Some(commit) if reads_store(&task) || commit.is_owed && task.is_step() => commit.tasks.push((id, task)),
                _ => self.start_task(id, task).await?,
            }
        }
        let is_overfull = change_count > MAX_UNCOMMITTED_CHANGES;
        if is_overfull {
            self.await_commit().await?;
        }
        if self.pending_commit.is_none()
            && (is_overfull || !self.uncommitted_tasks.is_empty() || self.owes_commit && !has_new_tasks)
        {
            self.begin_commit(CommitStatus::RUNNING);
        }
        Continue(())
    }

    async fn start_task(&mut self, id: TaskId, task: Task) -> Step {
        if !self.run.machine.is_awaited(id) {
            self.working_fibers.remove(&id.fiber);
            return Continue(());
        }
        let (has_effect, uses_page) = (task.has_effect(), matches!(&task, Task::Work(work) if work.uses_page));
        let complete = move |result| CompletedTask { id, has_effect, uses_page, result };
        let page = self.select_page(id.fiber, &task);
        let outcome = match &task {
            Task::Pause { step, error } if let Some(page) = page => {
                Outcome::PauseEnded(Box::pin(self.pause(id.fiber, *step, error.clone(), page)).await?)
            }
            Task::Recall { key } if let Some(value) = self.run.journal.remembered.get(key) => {
                Outcome::Recalled(Some(value.clone()))
            }
            _ => {
                let context = self.create_context(id.fiber, &task, page);
                let performing = self.performer.clone().perform(task, self.permits.remove(&id.fiber), context);
                self.in_flight.push(RunningTask { id, future: performing.map(complete).boxed() });
                return Continue(());
            }
        };
        self.completed.push(complete(Ok(outcome.into())));
        Continue(())
    }

    fn create_context(&mut self, fiber: FiberId, task: &Task, page: Option<Arc<Session>>) -> TaskContext {
        let may_use_files = self.run.version.pins_listed_files && matches!(task, Task::Work(_) | Task::Rows { .. });
        TaskContext {
            page,
            listed_files: if may_use_files { self.run.machine.list_inputs(fiber) } else { Vec::new() },
            traceparent: match task {
                Task::Work(work) => self.run.start_attempt(fiber, work.step),
                Task::Scripts { jobs, .. } => self.run.start_attempt(fiber, jobs[0].step),
                _ => None,
            },
        }
    }

    /// A request in a named session shares the cookies of its worker's page, but opens none.
    fn select_page(&mut self, fiber: FiberId, task: &Task) -> Option<Arc<Session>> {
        let Run { machine, engine, .. } = &*self.run;
        match task {
            _ if task.uses_page() => {
                Some(self.pages.assign(machine, fiber, || engine.services.session().into()).clone())
            }
            Task::Work(work) if work.config.get("session").is_some() => {
                self.pages.get(machine.find_worker(fiber)).or(self.pages.get(None)).cloned()
            }
            _ => None,
        }
    }

    /// The tasks in flight go on meanwhile. A cancel or a shutdown ends the pause.
    async fn pause(
        &mut self,
        fiber: FiberId,
        step: StepId,
        error: Option<String>,
        page: Arc<Session>,
    ) -> Step<PauseAction> {
        self.commit(CommitStatus::RUNNING).await?;
        let (inbox, engine) = (self.run.guard.as_ref().map(|guard| guard.inbox.clone()), self.run.engine.clone());
        let Some((debugger, inbox)) = self.run.debugger.clone().zip(inbox) else {
            return Continue(PauseAction::Continue);
        };
        let mut pausing = debugger.pause(Pause { run: self.run, performer: &self.performer, page, fiber, error, step });
        while inbox.get_cancel_mode().is_none() && !engine.is_draining() {
            tokio::select! {
                action = &mut pausing => return Continue(action),
                Some(task) = self.in_flight.next() => self.completed.push(task),
                () = inbox.wakeup.notified() => {}
            }
        }
        Continue(PauseAction::Continue)
    }

    /// Waits until a task completes, the run's inbox has something, or the time `until` has come.
    async fn wait(&mut self, until: Option<Millis>) -> Step {
        let inbox = self.run.guard.as_ref().map(|guard| guard.inbox.clone());
        loop {
            let commit_at =
                self.uncommitted_since.map(|since| since + MAX_COMMIT_DELAY).filter(|_| self.pending_commit.is_none());
            if commit_at.is_some_and(|time| time <= Instant::now()) {
                self.begin_commit(CommitStatus::RUNNING);
                continue;
            }
            let access = &self.run.engine.access;
            let is_due = !self.completed.is_empty()
                || !self.committed_tasks.is_empty()
                || until.is_some_and(|until| until <= access.now());
            let alarm = until.map(|until| access.to_instant(until)).into_iter().chain(commit_at).min();
            tokio::select! {
                biased;
                Some(is_accepted) = OptionFuture::from(self.pending_commit.as_mut().map(|commit| &mut commit.future)) => {
                    self.end_commit(is_accepted)?;
                    if self.committed_tasks.is_empty() && self.uncommitted_tasks.is_empty() && !self.owes_commit {
                        continue;
                    }
                }
                Some(task) = self.in_flight.next() => self.completed.push(task),
                () = tokio::task::yield_now(), if is_due => {}
                Some(()) = OptionFuture::from(inbox.as_ref().map(|inbox| inbox.wakeup.notified())) => {}
                Some(()) = OptionFuture::from(alarm.map(tokio::time::sleep_until)) => continue,
            }
            // Whatever else has completed shares the next commit.
            while let Some(Some(task)) = self.in_flight.next().now_or_never() {
                self.completed.push(task);
            }
            return Continue(());
        }
    }

    /// Nothing is in flight, and nothing happens before `until`. With `None`, only the inbox can wake the run.
    async fn sleep(&mut self, until: Option<Millis>) -> Step {
        let (engine, has_batch) = (&self.run.engine, self.run.machine.get_progress().is_some());
        let park_from = engine.now() + if has_batch { PARK_BATCH_AFTER } else { PARK_AFTER };
        let may_park = self.run.is_served
            && engine.access.is_serving
            && until.is_none_or(|until| until > park_from)
            && !self.pages.iter().any(|page| page.browser.has_page())
            && !self.run.machine.is_cancelling();
        // The signals of a batch tend to come together.
        let lingers = may_park && has_batch && !self.has_lingered && self.run.machine.list_waits().next().is_some();
        if may_park && !lingers {
            return self.release(Status::Waiting, until).await;
        }
        let alarm = if lingers { Some(engine.now() + PARK_AFTER) } else { until };
        self.commit(CommitStatus { status: Status::Waiting, wake_at: until, releases: false }).await?;
        self.wait(alarm).await?;
        self.has_lingered = lingers && alarm <= Some(self.run.engine.now());
        self.uncommitted_since.get_or_insert_with(Instant::now);
        Continue(())
    }

    /// No other commit may be pending.
    fn begin_commit(&mut self, status: CommitStatus) {
        let (is_owed, tasks) = (std::mem::take(&mut self.owes_commit), std::mem::take(&mut self.uncommitted_tasks));
        let (result, started_at) = (self.run.machine.masker().mask(self.run.create_result(status)), Instant::now());
        self.uncommitted_since = None;
        self.pending_commit =
            Some(PendingCommit { future: self.run.commit(status, &result, true), started_at, is_owed, tasks });
    }

    fn end_commit(&mut self, is_accepted: Result<bool>) -> Step {
        if let Some(PendingCommit { started_at, tasks, .. }) = self.pending_commit.take() {
            self.last_commit = started_at;
            self.committed_tasks.extend(tasks);
        }
        if or_break(is_accepted)? { Continue(()) } else { Break(Ok(DriveOutcome::Lost)) }
    }

    async fn commit(&mut self, status: CommitStatus) -> Step {
        self.await_commit().await?;
        self.begin_commit(status);
        self.await_commit().await
    }

    /// Waits for the pending commit, while the tasks in flight go on.
    async fn await_commit(&mut self) -> Step {
        while let Some(commit) = &mut self.pending_commit {
            tokio::select! {
                biased;
                is_accepted = &mut commit.future => self.end_commit(is_accepted)?,
                Some(task) = self.in_flight.next() => self.completed.push(task),
            }
        }
        Continue(())
    }

    async fn release(&mut self, status: Status, wake_at: Option<Millis>) -> Step {
        self.in_flight.clear();
        self.commit(CommitStatus { status, wake_at, releases: true }).await?;
        Break(Ok(DriveOutcome::Released))
    }
}
