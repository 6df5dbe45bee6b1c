//! A server's share of the work: it starts runs, queues those that it has no slot for, and takes up those that are due.

mod limiter;
mod memory;
mod waiting;

pub use limiter::MAX_RUNS;
pub use memory::{MAX_MEMORY, MemoryBudget, Reservation};
pub use waiting::HookOutcome;

use crate::active::ActiveRunGuard;
use crate::run::{end_without_state, hash_start_key};
use crate::{
    Actor, DriveOutcome, Engine, Error, MAX_PAGES, Result, Run, RunResult, SignalRequest, StartRequest, Version,
};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use limiter::ConcurrencyLimiter;
use retoma_machine::{Response, ResumeRequest, Status};
use retoma_mask::Masked;
use retoma_model::limits::Limit;
use retoma_model::{Millis, lock};
use retoma_store::SavedRun;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;

pub static MAX_QUEUED: Limit = Limit::new("RETOMA_MAX_QUEUED", 100_000, 1);

/// How often a node looks for what other processes have made due, in case it has missed their announcement.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// A run whose process has died this often in a row may be what kills it.
const MAX_CRASH_COUNT: u64 = 8;
/// Past these, runs that died together come back apart, so that the limit spares those that were only near the cause.
const PROMPT_CRASH_COUNT: u64 = 2;
const LOAD_RETRY_DELAY: Millis = 10_000;
const MEMORY_RETRY_DELAY: Millis = 2000;
/// How long a due run waits for the node that has its files, and how soon that node can claim it again.
const FILES_TIMEOUT: Duration = Duration::from_secs(600);
const FILES_RETRY_DELAY: Millis = 500;

pub struct Scheduler {
    engine: Arc<Engine>,
    limiter: Mutex<ConcurrencyLimiter>,
    memory: MemoryBudget,
    memory_waiters: Semaphore,
    /// The length of the queue, as last counted, plus what this node has added.
    queued_count: AtomicU64,
    /// Notified when there may be a free slot, or a due run.
    wakeup: Notify,
    /// Since when this node has left each run to the one that has its files, by the run's id and last commit.
    refusals: Mutex<HashMap<(String, Millis), Instant>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub in_progress: usize,
    pub queued: u64,
}

/// Permit for one run in progress. Dropping it releases the slot.
struct RunPermit {
    scheduler: Arc<Scheduler>,
    flow: String,
    memory: Reservation,
}

impl Drop for RunPermit {
    fn drop(&mut self) {
        if lock(&self.scheduler.limiter).release(&self.flow) || self.scheduler.engine.is_draining() {
            self.scheduler.wakeup.notify_one();
        }
    }
}

type Driver = JoinHandle<Option<Box<Masked<RunResult>>>>;

/// A run that a node has taken on.
pub struct Accepted {
    pub id: Arc<str>,
    /// As it was when it became durable, unless the caller chose to wait for its end instead.
    pub result: Option<Masked<RunResult>>,
    driver: Option<Driver>,
    /// Set if this node drives it and its flow has `respond`.
    response: Option<oneshot::Receiver<Response>>,
}

impl Accepted {
    fn new(id: Arc<str>, result: Option<Masked<RunResult>>) -> Self {
        Self { id, result, driver: None, response: None }
    }
}

fn get_max_run_count(version: Option<&Version>) -> usize {
    if version.is_some_and(|version| version.program.uses_page()) { MAX_PAGES.get() } else { usize::MAX }
}

impl Scheduler {
    pub async fn new(engine: Arc<Engine>) -> Result<Arc<Self>> {
        let mut limiter = ConcurrencyLimiter::new(MAX_RUNS.get());
        if engine.access.store.count_runs(Status::Queued.as_str(), 1).await? == 0 {
            limiter.plan_claims(&[]);
        }
        Ok(Arc::new(Self {
            engine,
            limiter: limiter.into(),
            memory: MemoryBudget::default(),
            memory_waiters: Semaphore::new(MAX_RUNS.get().div_ceil(8)),
            queued_count: AtomicU64::new(0),
            wakeup: Notify::new(),
            refusals: Mutex::default(),
        }))
    }

    pub fn get_load(&self) -> Load {
        Load { in_progress: lock(&self.limiter).get_run_count(), queued: self.queued_count.load(Ordering::Relaxed) }
    }

    fn create_permit(self: &Arc<Self>, flow: &str) -> RunPermit {
        RunPermit { scheduler: self.clone(), flow: flow.into(), memory: None }
    }

    /// With `acknowledges`, the run is on disk when this returns. Without, the caller must wait for its end.
    pub async fn start(
        self: &Arc<Self>,
        version: Arc<Version>,
        request: StartRequest,
        acknowledges: bool,
    ) -> Result<Accepted> {
        if self.engine.is_draining() {
            return Err(Error::Draining);
        }
        let flow = version.program.name().clone();
        let start_name = request.key.as_ref().map(|key| hash_start_key(&self.engine, &flow, key));
        let memory = self.memory.try_reserve(request.input.measure_size());
        let memory = memory.filter(|_| lock(&self.limiter).acquire_for_new(&flow, get_max_run_count(Some(&version))));
        let permit = memory.map(|memory| RunPermit { scheduler: self.clone(), flow: flow.to_string(), memory });
        if permit.is_none() && self.queued_count.load(Ordering::Relaxed) >= MAX_QUEUED.get() as u64 {
            return self.find_started(start_name).await?.ok_or(Error::QueueFull);
        }
        let mut run = Run::new(&self.engine, version, request).await?;
        let (id, response) = (run.id().clone(), run.version().responds.then(|| run.subscribe_to_response()));
        let spawn = |run, permit| Some(tokio::spawn(Self::drive(Box::new(run), permit)));
        let accepted = match permit {
            Some(permit) if !acknowledges && start_name.is_none() => Some((None, spawn(run, permit))),
            Some(permit) => run.acknowledge().await?.map(|result| (Some(result), spawn(run, permit))),
            None => {
                self.queued_count.fetch_add(1, Ordering::Relaxed);
                self.enqueue(run).await?.map(|result| (Some(result), None))
            }
        };
        match accepted {
            Some((result, driver)) => Ok(Accepted { id, result, driver, response }),
            None => self.find_started(start_name).await?.ok_or(Error::NoSuchRun(id.to_string())),
        }
    }

    async fn enqueue(&self, run: Run) -> Result<Option<Masked<RunResult>>> {
        let flow = run.version().program.name().clone();
        let result = run.enqueue().await?;
        lock(&self.limiter).set_backlog(&flow, true);
        self.wakeup.notify_one();
        Ok(result)
    }

    async fn find_started(&self, start_name: Option<String>) -> Result<Option<Accepted>> {
        let Some(name) = start_name else { return Ok(None) };
        let Some(id) = self.engine.access.store.find_started_run(&name).await? else { return Ok(None) };
        Ok(Some(Accepted::new(id.as_str().into(), Some(self.engine.repository.get_result(&id).await?))))
    }

    /// Reopens a run and queues it, so that it outlives this node.
    pub async fn resume(
        &self,
        actor: &Actor,
        id: &str,
        request: ResumeRequest,
        corrected: Option<Arc<Version>>,
    ) -> Result<Accepted> {
        let result = self.enqueue(self.engine.resume(actor, id, request, corrected).await?).await?;
        Ok(Accepted::new(id.into(), result))
    }

    /// As [`Engine::send_signal`]. If this node has a slot, it takes a parked run up in the same transaction.
    pub async fn send_signal(self: &Arc<Self>, request: SignalRequest) -> Result<bool> {
        let (engine, (flow, version)) = (&self.engine, self.engine.check_signal(&request).await?);
        let has_slot =
            !engine.is_draining() && lock(&self.limiter).acquire_for_new(&flow, get_max_run_count(Some(&version)));
        let permit = has_slot.then(|| self.create_permit(&flow));
        let (_claiming, claimed_at) = (engine.active_runs.claim_lock.read().await, Instant::now());
        let (is_new, claimed) = engine.store_signal(&request, &flow, has_slot).await?;
        match claimed.zip(permit) {
            Some((saved, permit)) => {
                let guard = engine.active_runs.register(&saved.id);
                tokio::spawn(self.clone().take_up(*saved, guard, permit, claimed_at));
            }
            // The run may have been parked since the signal found it owned.
            None if is_new && !engine.active_runs.contains(&request.run) => self.wakeup.notify_one(),
            None => {}
        }
        Ok(is_new)
    }

    async fn drive(mut run: Box<Run>, permit: RunPermit) -> Option<Box<Masked<RunResult>>> {
        let (scheduler, id) = (&permit.scheduler, run.id().clone());
        match AssertUnwindSafe(run.drive()).catch_unwind().await {
            Ok(Ok(DriveOutcome::Ended(result))) => return Some(result),
            Ok(Ok(DriveOutcome::Released)) => {
                // A signal that came during the last commit has made the run due.
                if run.unregister().is_some_and(|inbox| inbox.has_signals.load(Ordering::Acquire)) {
                    scheduler.wakeup.notify_one();
                }
            }
            Ok(Ok(DriveOutcome::Lost)) => {
                scheduler.report_error(&format!("run {id} has been taken over by another process"))
            }
            Ok(Err(error @ Error::Store(retoma_store::Error::Unavailable(_)))) => {
                scheduler.report_error(&format!("run {id} has stopped on this node: {error}"));
            }
            // Taking the run up again would only fail in the same way.
            Ok(Err(error)) => scheduler.fail_run(&id, run.get_epoch(), error.to_string()).await,
            Err(_) => {
                scheduler
                    .fail_run(
                        &id,
                        run.get_epoch(),
                        "the task that drove this run panicked, which is a bug in Retoma".into(),
                    )
                    .await
            }
        }
        None
    }

    async fn fail_run(&self, id: &str, epoch: u64, text: String) {
        self.report_error(&format!("run {id} has failed: {text}"));
        if let Err(error) = end_without_state(&self.engine, id, epoch, Status::Failed, text).await {
            self.report_error(&format!("failed to end run {id}: {error}"));
        }
    }

    fn report_error(&self, text: &str) {
        self.engine.access.observer.report_error(text);
    }

    /// Takes up what is due until the engine drains, and returns when its last run has left.
    pub async fn run_until_drained(self: &Arc<Self>) {
        let (mut next_sweep, mut is_failing) = (Instant::now(), false);
        while !self.engine.is_draining() {
            let sweeps = Instant::now() >= next_sweep;
            next_sweep = if sweeps { Instant::now() + SWEEP_INTERVAL } else { next_sweep };
            let idle_time = self.claim_due_runs(sweeps).await;
            if let (Err(error), false) = (&idle_time, std::mem::replace(&mut is_failing, idle_time.is_err())) {
                self.report_error(&error.to_string());
            }
            tokio::select! {
                biased;
                () = self.wakeup.notified() => {}
                () = self.engine.access.store.wait_for_due_runs() => {}
                () = std::future::ready(()), if idle_time.as_ref().is_ok_and(Duration::is_zero) => {}
                () = tokio::time::sleep(*idle_time.as_ref().unwrap_or(&POLL_INTERVAL)) => {}
            }
        }
        while self.get_load().in_progress > 0 {
            tokio::time::timeout(POLL_INTERVAL, self.wakeup.notified()).await.ok();
        }
    }

    /// Returns how long nothing more is expected to become due.
    async fn claim_due_runs(self: &Arc<Self>, sweeps: bool) -> Result<Duration> {
        let store = &self.engine.access.store;
        if sweeps {
            store.release_runs_of_dead_nodes(PROMPT_CRASH_COUNT).await?;
            self.release_forgotten_runs().await?;
            self.queued_count
                .store(store.count_runs(Status::Queued.as_str(), MAX_QUEUED.get() as u64).await?, Ordering::Relaxed);
        }
        if lock(&self.limiter).is_full() {
            return Ok(POLL_INTERVAL);
        }
        let (mut wake_times, now) = (store.get_wake_times().await?, self.engine.now());
        wake_times.sort_by_key(|(_, time)| *time);
        let (due, later) = wake_times.split_at(wake_times.partition_point(|(_, time)| *time <= now));
        let plan = lock(&self.limiter).plan_claims(&Vec::from_iter(due.iter().map(|(flow, _)| &**flow)));
        let claims = try_join_all(plan.into_iter().map(|(flow, count)| self.claim_runs(flow, count))).await?;
        let wait =
            later.first().map_or(POLL_INTERVAL, |(_, time)| Duration::from_millis(time - now).min(POLL_INTERVAL));
        Ok(if claims.contains(&true) { Duration::ZERO } else { wait })
    }

    /// Takes up to `count` due runs of a flow. Returns whether there were any.
    async fn claim_runs(self: &Arc<Self>, flow: &str, count: usize) -> Result<bool> {
        let (store, claimed_at) = (&self.engine.access.store, Instant::now());
        let claimed = store.claim_due_runs(flow, count as u64).await?;
        let (has_any, has_more, mut surplus) = (!claimed.is_empty(), claimed.len() == count, Vec::new());
        lock(&self.limiter)
            .set_backlog(flow, has_more && claimed.iter().any(|saved| saved.status == Status::Queued.as_str()));
        for saved in claimed {
            let version = self.engine.versions.load(&saved.id, &saved.version).await;
            if lock(&self.limiter).acquire(flow, get_max_run_count(version.as_deref().ok())) {
                let (permit, guard) = (self.create_permit(flow), self.engine.active_runs.register(&saved.id));
                tokio::spawn(self.clone().take_up(saved, guard, permit, claimed_at));
            } else {
                lock(&self.limiter).set_backlog(flow, true);
                surplus.push(saved);
            }
        }
        // They keep their position in the queue.
        try_join_all(surplus.iter().map(|saved| store.release_run(&saved.id, saved.epoch, saved.updated_at))).await?;
        Ok(has_any)
    }

    async fn take_up(
        self: Arc<Self>,
        saved: SavedRun,
        guard: ActiveRunGuard,
        mut permit: RunPermit,
        claimed_at: Instant,
    ) {
        let (engine, id) = (&self.engine, &saved.id);
        let Some(memory) = self.wait_for_memory(&saved, &guard).await else {
            // The longer the queue, the more rarely each of its runs is claimed in vain.
            let delay = fastrand::u64(..MEMORY_RETRY_DELAY + 5 * self.queued_count.load(Ordering::Relaxed));
            return drop(engine.access.store.release_run(id, saved.epoch, engine.now() + delay).await);
        };
        permit.memory = memory;
        // The runs before it have left because of the drain.
        if permit.memory.is_some() && engine.is_draining() {
            return drop(engine.access.store.release_run(id, saved.epoch, saved.updated_at).await);
        }
        if saved.status == Status::Queued.as_str() {
            self.queued_count.try_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1)).ok();
        }
        let error = match Run::load_to_drive(engine, &saved).await {
            Ok(run) if saved.crashes >= MAX_CRASH_COUNT => {
                let text =
                    format!("the process that drove this run died {MAX_CRASH_COUNT} times in a row at the same step");
                let Err(error) = run.with_guard(guard, claimed_at).give_up(text).await else { return };
                error
            }
            Ok(run) => return drop(Self::drive(Box::new(run.with_guard(guard, claimed_at)), permit).await),
            Err(error @ Error::Damaged { .. }) => return self.fail_run(id, saved.epoch, error.to_string()).await,
            Err(error @ Error::FilesElsewhere(_)) => return self.leave_to_other_node(&saved, &error).await,
            Err(error) => error,
        };
        self.report_error(&format!("failed to load run {id}: {error}; retrying in {}s", LOAD_RETRY_DELAY / 1000));
        engine.access.store.release_run(id, saved.epoch, engine.now() + LOAD_RETRY_DELAY).await.ok();
    }

    /// `None` if too many runs wait already, each of which holds a slot. A cancelled run goes ahead without memory.
    async fn wait_for_memory(&self, saved: &SavedRun, guard: &ActiveRunGuard) -> Option<Reservation> {
        if let Some(memory) = self.memory.try_reserve(saved.record_bytes as usize) {
            return Some(memory);
        }
        let _waiter = self.memory_waiters.try_acquire().ok()?;
        let cancelled = async {
            while guard.inbox.get_cancel_mode().is_none() {
                guard.inbox.wakeup.notified().await;
            }
        };
        tokio::select! {
            memory = self.memory.reserve(saved.record_bytes as usize) => Some(memory),
            () = cancelled => Some(None),
        }
    }

    async fn leave_to_other_node(&self, saved: &SavedRun, error: &Error) {
        let (store, now) = (&self.engine.access.store, Instant::now());
        let since = {
            let mut refusals = lock(&self.refusals);
            refusals.retain(|_, since| since.elapsed() < 2 * FILES_TIMEOUT);
            *refusals.entry((saved.id.clone(), saved.updated_at)).or_insert(now)
        };
        if since.elapsed() > FILES_TIMEOUT {
            return self.fail_run(&saved.id, saved.epoch, error.to_string()).await;
        } else if since == now {
            self.report_error(&format!("run {} waits: {error}", saved.id));
        }
        store.release_run(&saved.id, saved.epoch, self.engine.now() + FILES_RETRY_DELAY).await.ok();
    }

    /// A claim or a first commit can take effect although its reply was lost.
    async fn release_forgotten_runs(&self) -> Result<()> {
        let (store, active_runs) = (&self.engine.access.store, &self.engine.active_runs);
        let _guard = active_runs.claim_lock.write().await;
        for (id, epoch) in store.get_own_runs().await? {
            if !active_runs.contains(&id) {
                store.release_run(&id, epoch, self.engine.now()).await?;
            }
        }
        Ok(())
    }
}
