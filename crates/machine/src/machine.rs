//! The machine as its drivers see it.

use crate::context::{Cache, Probe, RunContext, ScopeNames, SensitiveValues, Shared, get_item_indexes};
use crate::event::Output;
use crate::interpreter;
use crate::ledger::LedgerChanges;
use crate::mailbox::Mailbox;
use crate::recording::interruption::record_interruption;
use crate::state::numbering::Numbering;
use crate::state::{
    Fiber, FiberId, Fibers, MAIN_FIBER, NoScreenshot, Phase, ROOT_SCOPE, Reason, RunOutcome, RunState, Scope, Status,
    Variable, Waiting,
};
use crate::task::{Outcome, Poll, TaskId};
use retoma_flow::{Name, Program, StepId, Template, text_of};
use retoma_mask::Masker;
use retoma_model::blobs::BlobStore;
use retoma_model::{Data, Millis};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// How many transitions one poll makes before it lets the driver commit or cancel.
const TRANSITIONS_PER_POLL: u32 = 2000;

const MAX_LABEL_BYTES: usize = 200;

pub struct Machine {
    pub(crate) program: Arc<Program>,
    pub(crate) shared: Shared,
    /// The number of the record that holds each saved child fiber.
    pub(crate) fiber_slots: BTreeMap<FiberId, u64>,
    pub(crate) free_slots: BTreeSet<u64>,
    /// The records that the next save deletes.
    pub(crate) obsolete_records: Vec<String>,
}

/// How far the outermost batch, or a retry of items, has come.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Progress {
    pub step: Name,
    pub done: u64,
    pub total: Option<u64>,
    pub failed: u64,
}

impl Machine {
    pub fn start(
        program: Arc<Program>,
        context: RunContext,
        input: Data,
        variables: Vec<(Name, Data)>,
        now: Millis,
    ) -> Self {
        let mut machine = Self::new(program, context, BlobStore::default(), Vec::new(), now);
        let (program, shared) = (&machine.program, &mut machine.shared);
        let mut scope = Scope::new(ROOT_SCOPE, &program.flows[0], input.clone());
        variables.into_iter().for_each(|(name, value)| scope.variables.insert(Variable::new(name, value, 0)));
        shared.sensitive.mark_scope(program, &scope, true);
        shared.state.root_scope = scope;
        let phase = Phase::enter_first(&program.flows[0].steps);
        shared.fibers.insert(MAIN_FIBER, Box::new(Fiber { phase, message: input.into(), ..Fiber::default() }));
        machine.apply_settings();
        machine
    }

    /// Makes a webhook's request readable as `request`. Call it before the first poll.
    pub fn set_request(&mut self, request: Data) {
        let sensitive = &mut self.shared.sensitive;
        sensitive.mark_named(&self.program, "", &request, true);
        let authorization = request["headers"]["authorization"].as_str().unwrap_or_default();
        sensitive.masker.mark_text(authorization.rsplit(' ').next().unwrap_or_default(), true);
        self.shared.state.request = Some(request);
    }

    /// A machine with no state.
    pub(crate) fn new(
        program: Arc<Program>,
        context: RunContext,
        blobs: BlobStore,
        marks: Vec<(String, bool)>,
        now: Millis,
    ) -> Self {
        let mut sensitive = SensitiveValues::new(&program, marks);
        sensitive.masker.mark(&context.secrets, true);
        let shared = Shared {
            state: RunState::default(),
            fibers: Fibers::default(),
            run_context: context,
            now,
            outputs: Vec::new(),
            ledger: LedgerChanges::default(),
            sensitive,
            blobs,
            numbering: Numbering::new(program.steps.len(), Vec::new()),
            mailbox: Mailbox::default(),
            cache: Cache::default(),
            probe: None,
        };
        Self {
            program,
            shared,
            fiber_slots: BTreeMap::new(),
            free_slots: BTreeSet::new(),
            obsolete_records: Vec::new(),
        }
    }

    /// Starts the run's timeout, and forbids screenshots if the flow has sensitive data.
    pub(crate) fn apply_settings(&mut self) {
        let (settings, state) = (&self.program.settings, &mut self.shared.state);
        state.deadline = settings.limits.timeout.map(|timeout| self.shared.now + timeout);
        if !settings.secrets.is_empty() || !settings.sensitive.is_empty() {
            state.no_screenshot.get_or_insert(NoScreenshot::SensitiveFlow);
        }
    }

    /// Runs until something needs the driver.
    pub fn poll(&mut self, now: Millis) -> Poll {
        self.shared.now = self.shared.now.max(now);
        let is_overdue = self.shared.state.deadline.is_some_and(|deadline| deadline <= self.shared.now);
        if is_overdue && self.outcome().is_none() && !self.is_cancelling() {
            self.shared.state.deadline = None;
            if !self.is_aborting() {
                self.abort_run(Status::Terminated, Some(Reason::Timeout));
            }
        }
        let mut budget = TRANSITIONS_PER_POLL;
        loop {
            self.advance_cancellation();
            let shared = &mut self.shared;
            if shared.state.outcome.is_some() {
                return Poll::Ended;
            }
            let group = shared.state.get_active_group();
            let Some(id) = shared.fibers.find_runnable(group, shared.now) else {
                let deadline = shared.state.cancellation.as_ref().map(|cancellation| cancellation.deadline);
                let deadline = deadline.or(shared.state.deadline);
                return Poll::Idle { until: shared.fibers.get_next_wake_time(group).into_iter().chain(deadline).min() };
            };
            let task = shared.with_fiber(&self.program, id, |cx| interpreter::advance(cx, &mut budget)).flatten();
            match (task, &shared.state.outcome) {
                (Some((id, task)), _) => return Poll::Task(id, task),
                (None, Some(outcome)) if outcome.status == Status::Terminated => {
                    record_interruption(&self.program, shared, false)
                }
                (None, None) if budget == 0 => return Poll::Busy,
                (None, _) => {}
            }
        }
    }

    pub fn complete(&mut self, task: TaskId, outcome: Outcome, now: Millis) {
        self.shared.now = self.shared.now.max(now);
        if self.is_awaited(task) {
            self.shared.with_fiber(&self.program, task.fiber, |cx| interpreter::complete(cx, outcome));
        }
    }

    /// A driver may stop a task that is not.
    pub fn is_awaited(&self, task: TaskId) -> bool {
        let fiber = self.shared.fibers.get(task.fiber);
        self.outcome().is_none() && fiber.is_some_and(|fiber| fiber.waiting == Waiting::Task(task.sequence))
    }

    pub(crate) fn abort_run(&mut self, status: Status, reason: Option<Reason>) {
        if !self.shared.has_open_saga() {
            self.record_stop();
        }
        self.shared.with_fiber(&self.program, MAIN_FIBER, |cx| cx.abort_run(status, reason));
    }

    pub(crate) fn end_run(&mut self, status: Status, reason: Option<Reason>) {
        self.shared.with_fiber(&self.program, MAIN_FIBER, |cx| cx.end_run(status, reason, None));
    }

    /// Records the writes and items in progress as cut short by a cancel or a limiter.
    pub(crate) fn record_stop(&mut self) {
        record_interruption(&self.program, &mut self.shared, false);
    }

    /// The same for a run whose process has died.
    pub fn record_interruption(&mut self) {
        let has_crashed = self.outcome().is_none();
        record_interruption(&self.program, &mut self.shared, has_crashed);
    }

    /// Marks a value that a step came across by itself. One on the page may stay there, so it also forbids screenshots.
    pub fn mark(&mut self, value: &str, is_on_page: bool) {
        self.shared.sensitive.masker.mark_text(value, is_on_page);
        if is_on_page {
            self.shared.state.no_screenshot.get_or_insert(NoScreenshot::SensitiveStep);
        }
    }

    /// Knows the values that have been marked so far.
    pub fn masker(&self) -> &Masker {
        &self.shared.sensitive.masker
    }

    /// What has happened since the last call.
    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.shared.outputs)
    }

    /// These belong to the same commit as the next [`save`](Self::save). Mask them before it, since it may drop marks.
    pub fn take_ledger_changes(&mut self) -> LedgerChanges {
        std::mem::take(&mut self.shared.ledger)
    }

    pub fn count_ledger_changes(&self) -> usize {
        self.shared.ledger.changes.len() + self.shared.ledger.writes.len()
    }

    /// The reports to write once the run has ended and its records are committed.
    pub fn get_stale_reports(&self) -> BTreeSet<String> {
        let batches = self.shared.fibers.iter().flat_map(|(_, fiber)| &fiber.resources.batches);
        batches
            .filter_map(|batch| batch.report.clone())
            .chain(self.shared.state.stale_reports.iter().cloned())
            .collect()
    }

    pub fn set_report_written(&mut self, path: &str) {
        self.shared.state.stale_reports.remove(path);
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn outcome(&self) -> Option<&RunOutcome> {
        self.shared.state.outcome.as_ref()
    }

    /// Whether a resume can take the run further. Otherwise its state need not be kept.
    pub fn is_resumable(&self) -> bool {
        match self.outcome().map(|outcome| outcome.status) {
            Some(Status::Succeeded) => false,
            Some(Status::Cancelled | Status::Terminated) => {
                self.may_have_set_aside_items()
                    || self.shared.has_open_saga()
                    || self
                        .shared
                        .fibers
                        .iter()
                        .any(|(_, fiber)| fiber.stack.iter().any(|frame| frame.get_batch_id().is_some()))
            }
            _ => true,
        }
    }

    pub fn has_writes(&self) -> bool {
        self.shared.state.write_count > 0
    }

    pub fn has_batches(&self) -> bool {
        self.shared.state.batch_count > 0
    }

    pub fn may_have_set_aside_items(&self) -> bool {
        self.shared.state.has_set_aside_items
    }

    pub fn action_count(&self) -> u64 {
        self.shared.state.actions.total
    }

    pub fn exception_count(&self) -> u64 {
        self.shared.state.exceptions.total
    }

    pub fn get_input(&self) -> &Data {
        &self.shared.state.root_scope.input
    }

    pub fn get_variables(&self) -> Map<String, Value> {
        let variables = self.shared.state.root_scope.variables.iter();
        variables.map(|variable| (variable.name.to_string(), Value::clone(&variable.value))).collect()
    }

    /// The flow's labels that have a value by now.
    pub fn get_labels(&self) -> BTreeMap<String, String> {
        let names = ScopeNames(&self.shared.state.root_scope, &self.shared.run_context);
        let render = |(name, template): &(String, Template)| {
            let value = template
                .render(&names, &[])
                .ok()
                .filter(|value| !value.is_null() && !value.is_larger_than(MAX_LABEL_BYTES))?;
            let text = text_of(&value);
            let is_unset = template.shorts.iter().any(|(variable, _)| text.contains(&format!("{{{variable}")));
            (!is_unset && !text.trim().is_empty()).then(|| (name.clone(), text.trim().to_owned()))
        };
        self.program.settings.labels.iter().filter_map(render).collect()
    }

    pub fn get_progress(&self) -> Option<Progress> {
        if let Some(retry) = &self.shared.state.item_retry {
            let total = Some(retry.total.max(retry.done_count));
            return Some(Progress {
                step: retry.step.clone(),
                done: retry.done_count,
                total,
                failed: retry.failed_count,
            });
        }
        let main = self.shared.fibers.get(MAIN_FIBER)?;
        let (frame, batch) =
            main.stack.iter().find_map(|frame| Some((frame, main.resources.get_batch(frame.get_batch_id()?)?)))?;
        let step = self.program.steps[frame.step].name.clone();
        Some(Progress { step, done: batch.done_count, total: batch.total, failed: batch.failed_count })
    }

    /// The first call attaches the probe.
    pub fn probe(&mut self) -> &mut Probe {
        self.shared.probe.get_or_insert_default()
    }

    /// The index of the item of each batch that a fiber is in, outermost first.
    pub fn get_item_indexes(&self, fiber: FiberId) -> Vec<u64> {
        self.shared.fibers.get(fiber).map_or_else(Vec::new, |fiber| get_item_indexes(&fiber.stack))
    }

    /// The serials of the frame on top of a fiber and of the one around it, as in [`Event::frames`](crate::Event).
    pub fn get_top_frames(&self, fiber: FiberId) -> [Option<u64>; 2] {
        let frames = self.shared.fibers.get(fiber).into_iter().flat_map(|fiber| fiber.stack.iter().rev());
        let mut serials = frames.map(|frame| frame.serial);
        [serials.next(), serials.next()]
    }

    /// The run's input, and the item of each batch that a fiber is in.
    pub fn list_inputs(&self, fiber: FiberId) -> Vec<Data> {
        let frames = self.shared.fibers.get(fiber).into_iter().flat_map(|fiber| fiber.stack.iter().rev());
        frames
            .filter_map(|frame| Some(frame.get_item()?.item.value.clone()))
            .chain([self.get_input().clone()])
            .collect()
    }

    /// The serials of all frames. One may come several times.
    pub fn list_frames(&self) -> impl Iterator<Item = u64> {
        self.shared.fibers.iter().flat_map(|(_, fiber)| &fiber.stack).map(|frame| frame.serial)
    }

    /// Decides what `verify` will find, for the step that a fiber is performing and for the blocks that it is part of.
    pub fn assume_found(&mut self, fiber: FiberId, is_found: impl Fn(StepId) -> bool) {
        let Some(fiber) = self.shared.fibers.get(fiber) else { return };
        let frames = fiber.stack.iter().enumerate().skip(fiber.get_first_holder_depth());
        let verified =
            frames.filter(|(_, frame)| !frame.is_cleaning_up() && self.program.steps[frame.step].verify.is_some());
        let verdicts = verified
            .map(|(depth, frame)| ((frame.step, get_item_indexes(&fiber.stack[..depth])), is_found(frame.step)));
        self.shared.probe.get_or_insert_default().verdicts.extend(verdicts);
    }
}
