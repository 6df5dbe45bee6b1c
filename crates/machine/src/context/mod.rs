//! What the code of a construct works with: one fiber, and the services of its run.

mod ending;
mod evaluate;
mod faults;
mod scope_names;
mod sensitive;
mod variables;

pub use evaluate::{KeyNames, build_js_scope, create_empty_request, to_key};
pub use scope_names::ScopeNames;
pub use sensitive::SensitiveValues;

use crate::callback::CallbackBase;
use crate::event::{Event, EventKind, Output};
use crate::ledger::{BatchContext, ItemRecord, LedgerChanges, Query, QueryResult};
use crate::mailbox::Mailbox;
use crate::state::numbering::Numbering;
use crate::state::{BatchId, Digest, Fiber, FiberId, Fibers, Frame, Phase, RunOutcome, RunState, Serial};
use crate::task::{ScriptResult, Task};
use retoma_flow::{Answer, Program, Span, Step, StepId};
use retoma_model::blobs::BlobStore;
use retoma_model::{Data, Failure, Millis};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

const MAX_LOG_BYTES: usize = 8 << 10;

/// The result of one step of the interpreter. Code evaluates first and changes state last, so a transition that was
/// suspended for a task is simply made again with the answer.
pub type Transition<T = Phase> = ControlFlow<Suspend, T>;

pub enum Suspend {
    Task(Box<Task>),
    /// The step on top of the stack has failed.
    Raise(Box<Failure>),
    /// The fiber waits for a time or for its children.
    Blocked,
    /// The state lacks this.
    Corrupt(&'static str),
}

pub fn request<T>(task: Task) -> Transition<T> {
    Break(Suspend::Task(Box::new(task)))
}

pub fn raise<T>(failure: Failure) -> Transition<T> {
    Break(Suspend::Raise(Box::new(failure)))
}

pub fn or_raise<T>(result: Result<T, Failure>) -> Transition<T> {
    result.map_or_else(raise, Continue)
}

pub fn catch<T>(transition: Transition<T>) -> Transition<Result<T, Failure>> {
    match transition {
        Break(Suspend::Raise(failure)) => Continue(Err(*failure)),
        other => other.map_continue(Ok),
    }
}

pub fn require<T>(value: Option<T>, description: &'static str) -> Transition<T> {
    value.map_or(Break(Suspend::Corrupt(description)), Continue)
}

/// What a run sees that is not part of its state.
#[derive(Clone, Debug, Default)]
pub struct RunContext {
    /// `run` in expressions. Its `id` also seeds jitter and idempotency keys.
    pub run: Data,
    pub secrets: Data,
    /// `None` if no server's address is known.
    pub callbacks: Option<CallbackBase>,
    /// When its state was restored from a backup, if the run may have gone further than that state shows.
    pub restored_at: Option<retoma_model::Millis>,
}

/// Everything that the fibers of a run share.
pub struct Shared {
    pub state: RunState,
    pub fibers: Fibers,
    pub run_context: RunContext,
    pub now: Millis,
    pub outputs: Vec<Output>,
    pub ledger: LedgerChanges,
    pub sensitive: SensitiveValues,
    pub blobs: BlobStore,
    pub numbering: Numbering,
    pub mailbox: Mailbox,
    pub cache: Cache,
    pub probe: Option<Probe>,
}

/// State that is not saved. Losing it costs only another task.
#[derive(Default)]
pub struct Cache {
    pub task_count: u64,
    pub scratch: HashMap<FiberId, Scratch>,
    /// The steps whose output is already in the history once.
    pub sampled_steps: HashSet<StepId>,
    /// The steps that were taken for reads and have turned out to write.
    pub writing_steps: HashSet<StepId>,
    /// The first rows of tables and the first signals, which go into the history when their steps pass.
    pub pending_samples: HashMap<StepId, Value>,
    /// How often each id is in `compensated_sagas`.
    pub saga_generations: Option<HashMap<Digest, u64>>,
    /// Set under a debugger.
    pub breakpoints: Option<HashSet<StepId>>,
    /// The next items of an item retry.
    pub retry_queue: VecDeque<ItemRecord>,
    /// The batch that they belong to, with its report.
    pub retry_batch: Option<(BatchId, Arc<BatchContext>, Option<String>)>,
}

/// The outcomes that a fiber's current phase has been given.
#[derive(Debug, Default)]
pub struct Scratch {
    pub pending_template: Span,
    pub pending_query: Option<Query>,
    /// When the latest task was handed out.
    pub requested_at: Millis,
    /// Whether that task changes the outside.
    pub has_effect: bool,
    pub answers: Vec<(Span, Vec<Answer>)>,
    pub replies: Vec<(Query, Arc<QueryResult>)>,
    pub has_permit: bool,
    pub has_paused: bool,
    /// What the history says of the work in flight, once it has passed.
    pub label: Option<String>,
    /// The results of scripts that were run ahead, in order.
    pub script_results: VecDeque<(StepId, ScriptResult)>,
    /// By the first step of a loop.
    pub pipelines: BTreeMap<StepId, Pipeline>,
}

/// The results of a loop's first scripts for its next items.
#[derive(Debug, Default)]
pub struct Pipeline {
    pub batch: BatchId,
    /// Of the values that were in scope.
    pub versions: Vec<(u64, usize)>,
    pub requested_indexes: Vec<u64>,
    /// By the index of the item.
    pub results: VecDeque<(u64, Vec<ScriptResult>)>,
    /// How many items the next task may take.
    pub item_count: usize,
    pub backoff_count: usize,
}

/// What a test or a rehearsal needs beyond a real run's driver. It is not saved.
#[derive(Debug, Default)]
pub struct Probe {
    /// Each start of a step, in order.
    pub starts: Vec<StepId>,
    /// The steps that fail in place of starting.
    pub failing_steps: HashSet<StepId>,
    /// The saga executions that have completed.
    pub completed_sagas: HashSet<Serial>,
    /// The frames whose compensation has passed.
    pub compensated_frames: HashSet<Serial>,
    /// By step and the indexes of the items around it, what its `verify` concludes in place of `found`.
    pub(crate) verdicts: HashMap<(StepId, Vec<u64>), bool>,
}

pub fn get_item_indexes(stack: &[Frame]) -> Vec<u64> {
    stack.iter().filter_map(|frame| Some(frame.get_item()?.item.index)).collect()
}

impl Shared {
    /// Runs `work` on a fiber, which is out of the table meanwhile.
    pub fn with_fiber<T>(&mut self, program: &Program, id: FiberId, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
        let mut fiber = self.fibers.remove(id)?;
        let mut scratch = self.cache.scratch.remove(&id).unwrap_or_default();
        let result = work(&mut Context { program, shared: self, id, fiber: &mut fiber, scratch: &mut scratch });
        if !matches!(fiber.phase, Phase::Exit | Phase::Finished(_)) {
            self.cache.scratch.insert(id, scratch);
        }
        if !matches!(fiber.phase, Phase::Exit) {
            self.fibers.insert(id, fiber);
        }
        Some(result)
    }

    pub fn get_run_id(&self) -> &str {
        self.run_context.run["id"].as_str().unwrap_or_default()
    }

    /// How often the saga with this id has been compensated.
    pub fn get_saga_generation(&mut self, id: Digest) -> u64 {
        let ids = self.state.compensated_sagas.iter().flat_map(|list| list.as_array()).flatten();
        let generations = self.cache.saga_generations.get_or_insert_with(|| {
            let mut counts = HashMap::new();
            ids.filter_map(|id| Digest::deserialize(id).ok()).for_each(|id| *counts.entry(id).or_default() += 1);
            counts
        });
        generations.get(&id).copied().unwrap_or(0)
    }

    pub fn count_compensation(&mut self, id: Digest) {
        let generation = self.get_saga_generation(id) + 1;
        self.cache.saga_generations.get_or_insert_default().insert(id, generation);
        self.state.compensated_sagas.get_or_insert_with(|| json!([]).into()).extend([json!(id)]);
    }

    pub fn emit_run_event(&mut self, kind: EventKind) {
        self.outputs.push(Output::Event(Event::new(self.now, kind)));
    }

    pub fn set_outcome(&mut self, outcome: RunOutcome) {
        self.emit_run_event(EventKind::Ended { status: outcome.status, reason: outcome.reason });
        self.state.outcome = Some(outcome);
    }
}

pub struct Context<'a> {
    pub program: &'a Program,
    pub shared: &'a mut Shared,
    pub id: FiberId,
    pub fiber: &'a mut Fiber,
    pub scratch: &'a mut Scratch,
}

impl<'a> Context<'a> {
    /// The frame on top of the stack. The interpreter checks that a phase which needs one has one.
    pub fn frame(&self) -> &Frame {
        self.fiber.stack.last().expect("the phase has a frame")
    }

    pub fn frame_mut(&mut self) -> &mut Frame {
        self.fiber.stack.last_mut().expect("the phase has a frame")
    }

    /// The step on top of the stack.
    pub fn step(&self) -> &'a Step {
        &self.program.steps[self.frame().step]
    }

    pub fn get_run_id(&self) -> &str {
        self.shared.get_run_id()
    }

    pub fn set_phase(&mut self, phase: Phase) {
        self.fiber.phase = phase;
        self.scratch.answers.clear();
        self.scratch.replies.clear();
        (self.scratch.has_permit, self.scratch.has_paused) = (false, false);
    }

    pub fn query(&mut self, query: Query) -> Transition<Arc<QueryResult>> {
        if let Some((_, reply)) = self.scratch.replies.iter().find(|(answered, _)| *answered == query) {
            return Continue(reply.clone());
        }
        self.scratch.pending_query = Some(query.clone());
        request(Task::Query(query))
    }

    /// The earlier of `timeout` from now and the deadlines of the enclosing steps.
    pub fn get_deadline_within(&self, timeout: Millis) -> Millis {
        (self.shared.now + timeout).min(self.fiber.get_deadline().unwrap_or(Millis::MAX))
    }

    pub fn sleep(&mut self, wait: Millis, then: Phase) -> Phase {
        if wait == 0 {
            return then;
        }
        let until = self.shared.now + wait;
        self.emit_event(EventKind::Waiting { until });
        Phase::Sleep { until, then: Box::new(then) }
    }

    pub fn emit_event(&mut self, kind: EventKind) {
        let step = self.fiber.stack.last().map(|frame| frame.step);
        let event = self.create_event(step, self.fiber.get_item(), kind);
        self.shared.outputs.push(Output::Event(event));
    }

    pub fn create_event(&self, step: Option<StepId>, item: Option<&crate::state::Item>, kind: EventKind) -> Event {
        let labelled = item.filter(|item| kind.is_notable() && (item.key.is_some() || item.row.is_some()));
        let mut serials = self.fiber.stack.iter().rev().map(|frame| frame.serial);
        Event {
            frames: [serials.next(), serials.next()],
            at: self.shared.now,
            step: step.map(|step| self.program.steps[step].name.clone()),
            item: item.map(|item| item.index),
            item_label: labelled.map(|item| item.get_label()),
            kind,
        }
    }

    pub fn emit_logs(&mut self, logs: Vec<String>) {
        logs.iter().for_each(|text| self.emit_log(text));
    }

    pub fn emit_log(&mut self, text: &str) {
        self.emit_event(EventKind::Log { text: retoma_model::truncate_text(text, MAX_LOG_BYTES) });
    }
}

/// The fibers of the concurrent items among `lineage`, innermost first.
pub fn find_workers<'a>(program: &Program, lineage: impl Iterator<Item = (FiberId, &'a Fiber)>) -> Vec<FiberId> {
    let is_worker = |fiber: &Fiber| {
        let base = fiber.base_depth.checked_sub(1).and_then(|depth| fiber.stack.get(depth));
        base.is_some_and(|frame| {
            frame.lane == Some(retoma_flow::Lane::Body) && program.steps[frame.step].is_concurrent()
        })
    };
    lineage.filter(|(_, fiber)| is_worker(fiber)).map(|(id, _)| id).collect()
}
