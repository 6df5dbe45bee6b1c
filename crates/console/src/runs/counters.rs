//! What a run's history adds up to. A look reads some of the new events, and leaves the rest to a background task.

use crate::lang::Lang;
use crate::picture::Mark;
use maud::html;
use retoma_flow::Name;
use retoma_machine::{Event, EventKind};
use retoma_runtime::{Result, RunRepository};
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use tokio::sync::{Mutex, OwnedMutexGuard};

const EVENTS_PER_LOOK: usize = 2000;
const RUNS_KEPT: usize = 32;
pub const LINES_KEPT: usize = 200;

/// The counters of the runs that were looked at last, the latest first.
#[derive(Default)]
pub struct CounterCache(Mutex<VecDeque<(String, Arc<Mutex<RunCounters>>)>>);

impl CounterCache {
    pub async fn look(&self, repository: &Arc<RunRepository>, run: &str) -> Result<OwnedMutexGuard<RunCounters>> {
        let mut all = self.0.lock().await;
        let known = all.iter().position(|(id, _)| id == run).and_then(|at| all.remove(at));
        let counters = known.map(|(_, counters)| counters).unwrap_or_default();
        all.push_front((run.into(), counters.clone()));
        all.truncate(RUNS_KEPT);
        drop(all);
        let mut guard = counters.clone().lock_owned().await;
        if !guard.is_catching_up && guard.read_page(repository, run).await? {
            guard.is_catching_up = true;
            tokio::spawn(catch_up(counters, repository.clone(), run.into()));
        }
        Ok(guard)
    }
}

/// The lock is fair, so a look waits for one page at most.
async fn catch_up(counters: Arc<Mutex<RunCounters>>, repository: Arc<RunRepository>, run: String) {
    while counters.lock().await.read_page(&repository, &run).await.unwrap_or(false) {}
    counters.lock().await.is_catching_up = false;
}

#[derive(Default)]
pub struct RunCounters {
    /// How many events it has taken in.
    pub read: u64,
    is_catching_up: bool,
    steps: HashMap<Name, StepCounters>,
    /// The latest of each.
    pub problems: VecDeque<Event>,
    pub logs: VecDeque<Event>,
}

#[derive(Default)]
struct StepCounters {
    passes: u64,
    errors: u64,
    compensations: u64,
    /// Whether it has started, and has neither passed nor failed since.
    is_open: bool,
    failed_last: bool,
    has_set_aside: bool,
}

impl RunCounters {
    /// Returns whether more events may follow.
    async fn read_page(&mut self, repository: &RunRepository, run: &str) -> Result<bool> {
        let events = repository.get_events(run, self.read, EVENTS_PER_LOOK).await?.events;
        let is_full = events.len() == EVENTS_PER_LOOK;
        events.into_iter().for_each(|line| self.add(line.into_inner().0));
        Ok(is_full)
    }

    fn add(&mut self, event: Event) {
        self.read += 1;
        if let Some(name) = &event.step {
            let step = self.steps.entry(name.clone()).or_default();
            match event.kind {
                EventKind::Started
                | EventKind::Waiting { .. }
                | EventKind::AwaitingSignal { .. }
                | EventKind::Asked { .. } => step.is_open = true,
                EventKind::Compensating => step.compensations += 1,
                EventKind::Passed { .. } => {
                    (step.passes, step.is_open, step.failed_last) = (step.passes + 1, false, false)
                }
                EventKind::Failed { .. } => {
                    (step.errors, step.is_open, step.failed_last) = (step.errors + 1, false, true)
                }
                EventKind::SetAside => step.has_set_aside = true,
                _ => {}
            }
        }
        let lines = match event.kind {
            EventKind::Log { .. } => &mut self.logs,
            EventKind::Failed { .. }
            | EventKind::Attempt { .. }
            | EventKind::Verified { .. }
            | EventKind::Resolved { .. }
            | EventKind::SetAside
            | EventKind::Compensating
            | EventKind::Compensated
            | EventKind::Warning { .. } => &mut self.problems,
            _ => return,
        };
        lines.push_back(event);
        lines.drain(..lines.len().saturating_sub(LINES_KEPT));
    }

    pub fn mark(&self, step: &str, is_live: bool, t: Lang) -> Mark {
        let Some(step) = self.steps.get(step) else { return ("unreached", html! {}) };
        let tone = match step {
            StepCounters { is_open: true, .. } if is_live => "busy",
            StepCounters { failed_last: true, .. } => "bad",
            StepCounters { errors: 1.., .. }
            | StepCounters { compensations: 1.., .. }
            | StepCounters { has_set_aside: true, .. } => "warn",
            StepCounters { passes: 1.., .. } => "good",
            _ => "idle",
        };
        let counts = html! {
            @if step.passes > 0 { span.good title=(t.say("passes", "sucessos")) { "✓ " (step.passes) } }
            @if step.errors > 0 { span.bad title=(t.say("errors", "erros")) { "✕ " (step.errors) } }
            @if step.compensations > 0 {
                span.warn title=(t.say("compensations started", "compensações iniciadas")) { "↶ " (step.compensations) }
            }
        };
        (tone, counts)
    }
}
