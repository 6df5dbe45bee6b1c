//! What the machine asks of its driver, and what it gets back.

use crate::ledger::{ClaimResult, Query, QueryResult};
use crate::policy::gate::{Closure, GateReport};
use crate::state::{Digest, FiberId};
use retoma_flow::{Answer, PageAction, StepId};
use retoma_model::{Data, Effect, Failure, Js, Lookahead, Millis, Rows, Scope, ScriptOutput};
use serde_json::Value;
use std::sync::Arc;

#[derive(Debug)]
pub enum Poll {
    /// Perform this, and poll again meanwhile: other fibers may have tasks too.
    Task(TaskId, Task),
    /// There is more to do at once.
    Busy,
    /// Nothing happens until a task completes, or until this time.
    Idle { until: Option<Millis> },
    /// Stop any task that is still in flight.
    Ended,
}

/// A fiber has one task at a time. The outcome of any earlier one is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskId {
    pub fiber: FiberId,
    pub(crate) sequence: u64,
}

/// A driver completes each task by its deadline, with the work really stopped.
#[derive(Debug)]
pub enum Task {
    /// Completed by [`Outcome::Answers`].
    Evaluate { expressions: Vec<Js>, as_conditions: bool, scope: Scope, deadline: Millis },
    /// A script and those that follow it. Completed by [`Outcome::Scripts`], for as many as were run, at least one.
    Scripts { jobs: Vec<Job>, scope: Scope, lookahead: Lookahead, deadline: Option<Millis> },
    /// Completed by [`Outcome::Work`]. Unless its effect is `read`, commit before it and after it.
    Work(WorkTask),
    /// Completed by [`Outcome::Rows`].
    Rows { step: StepId, config: Data, cursor: Option<Value>, deadline: Option<Millis> },
    /// Tells a source of rows which items have succeeded. Commit before it. Completed by [`Outcome::Acknowledged`].
    Acknowledge { step: StepId, config: Data, receipts: Vec<Value>, deadline: Option<Millis> },
    /// Checks that a table is as it was when `cursor` was taken. Completed by [`Outcome::Done`].
    CheckTable { step: StepId, config: Data, cursor: Value },
    /// A policy's action on the page. Completed by [`Outcome::PageAction`].
    PageAction { action: PageAction, deadline: Millis },
    /// Captures one element of the page. Completed by [`Outcome::Screenshot`].
    Screenshot { selector: String, deadline: Millis },
    /// Completed by [`Outcome::Done`].
    ClosePage,
    /// For a debugger. Completed by [`Outcome::PauseEnded`].
    Pause { step: StepId, error: Option<String> },
    /// Completed by [`Outcome::Recalled`].
    Recall { key: String },
    /// Asks for a permit of the gate at this index. Completed by [`Outcome::Gate`].
    EnterGate { gate: usize, timeout: Option<Millis>, deadline: Option<Millis> },
    /// Returns the fiber's permit. Completed by [`Outcome::GateLeft`].
    LeaveGate(GateReport),
    /// Completed by [`Outcome::Query`].
    Query(Query),
    /// Claims a key across the runs of the flow, durably. Completed by [`Outcome::Claim`].
    Claim { key: Arc<str>, owner: Digest },
    /// Commits, and then writes the items of all batches that have this report. Completed by [`Outcome::Done`].
    WriteReport { path: String },
}

impl Task {
    pub fn has_effect(&self) -> bool {
        matches!(self, Self::Work(work) if work.effect != Effect::Read) || matches!(self, Self::Acknowledge { .. })
    }

    pub fn uses_page(&self) -> bool {
        matches!(self, Self::PageAction { .. } | Self::Screenshot { .. } | Self::ClosePage | Self::Pause { .. })
            || matches!(self, Self::Work(work) if work.uses_page)
    }

    /// Whether it does a step's work, as against preparing for it.
    pub fn is_step(&self) -> bool {
        !matches!(self, Self::Evaluate { .. } | Self::Query(_) | Self::Claim { .. })
    }

    /// Whether it must see the changes that are not committed yet. The machine checks those itself for writes.
    pub fn reads_ledger(&self) -> bool {
        matches!(self, Self::Query(_) | Self::WriteReport { .. }) && !matches!(self, Self::Query(Query::Writes { .. }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PauseAction {
    /// As if there had been no pause, so that an error meets its policy.
    Continue,
    /// Runs the step, again if it has failed.
    Retry,
    Skip,
}

#[derive(Debug)]
pub struct Job {
    pub step: StepId,
    pub source: Js,
    pub timeout: Option<Millis>,
}

#[derive(Debug)]
pub struct WorkTask {
    pub step: StepId,
    pub kind: &'static str,
    pub config: Value,
    pub effect: Effect,
    /// True if the effect `read` is only assumed. The step then fails with `needs_write` in place of any change.
    pub is_read_only: bool,
    pub uses_page: bool,
    /// Set for a write that the ledger records.
    pub write: Option<WriteSend>,
    pub deadline: Option<Millis>,
    /// That of the enclosing steps. A wait for a pooled connection may move `deadline` up to it.
    pub outer_deadline: Option<Millis>,
}

#[derive(Clone, Debug)]
pub struct WriteSend {
    pub number: u64,
    pub key: Option<String>,
    /// True if an earlier send had the same key.
    pub is_repeat: bool,
}

/// What `remember` has kept.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub value: Value,
    /// The sensitive values in it.
    pub marks: Vec<String>,
    pub expires_at: Option<Millis>,
}

#[derive(Debug)]
pub struct ScriptResult {
    pub logs: Vec<String>,
    pub result: Result<ScriptOutput, Failure>,
}

#[derive(Debug)]
pub enum Outcome {
    Answers(Vec<Answer>),
    /// In the task's scope, and then for each of as many of its next items as were run.
    Scripts(Vec<Vec<ScriptResult>>),
    Work {
        logs: Vec<String>,
        result: Result<Data, Failure>,
    },
    Rows(Result<Rows, Failure>),
    Acknowledged(Result<(), Failure>),
    PageAction {
        logs: Vec<String>,
        result: Result<(), Failure>,
    },
    /// A PNG.
    Screenshot(Result<Vec<u8>, Failure>),
    PauseEnded(PauseAction),
    Recalled(Option<Memory>),
    /// If the gate is closed, when to ask again.
    Gate {
        closed_until: Option<Millis>,
    },
    /// Set if the gate is closed, so that the step's error may belong to the outage.
    GateLeft(Option<Closure>),
    Query(QueryResult),
    Claim(ClaimResult),
    Done(Result<(), Failure>),
}
