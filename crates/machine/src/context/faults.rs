//! Creating, counting and reporting errors.

use super::Context;
use crate::event::{EventKind, Evidence, Next, Output};
use crate::policy::limiters::has_reached_exception_limit;
use crate::policy::retry::compute_jitter;
use crate::state::{BlockProgress, Checkpoint, Fault, Reason, Serial, Status, StepError, Variables};
use retoma_flow::Place;
use retoma_model::{ErrorKind, Failure, get_server_reason};
use std::sync::Arc;

const MAX_REASON_BYTES: usize = 160;

impl Context<'_> {
    /// The depth of the innermost retry block that the top step runs in.
    pub fn find_enclosing_retry(&self) -> Option<usize> {
        let (_, below) = self.fiber.stack.split_last()?;
        below.iter().rposition(|frame| frame.get_attempts().is_some() && frame.lane.is_some())
    }

    pub fn create_error(&mut self, failure: Failure) -> Arc<StepError> {
        let step = self.step();
        let retry_depth = self.find_enclosing_retry().filter(|_| step.policy.is_none());
        let attempt = match retry_depth.and_then(|depth| self.fiber.stack[depth].get_attempts()) {
            Some(attempts) => attempts.number,
            None => self.fiber.burst_lengths.get(&self.frame().step).map_or(1, |length| length + 1),
        };
        self.mark_arrival(&failure.body);
        Arc::new(StepError {
            kind: failure.kind,
            text: failure.text,
            code: failure.code,
            body: failure.body.into(),
            step: step.name.clone(),
            attempt,
            is_permanent: failure.permanent,
            doubt: None,
            timestamp: self.shared.now,
        })
    }

    /// An error of the step on top of the stack, which nothing has handled yet.
    pub fn create_fault(&mut self, failure: Failure) -> Box<Fault> {
        Box::new(Fault {
            step: self.frame().step,
            line: failure.line,
            retry_after: failure.retry_after,
            error: self.create_error(failure),
            is_counted: false,
            is_propagated: false,
            has_evidence: false,
            checkpoint: self.create_checkpoint(),
            holds_saga: false,
            is_interruption: false,
        })
    }

    pub fn create_checkpoint(&self) -> Arc<Checkpoint> {
        let mut item_variables: Vec<(Serial, Variables)> = Vec::new();
        for depth in self.fiber.get_item_depths() {
            let (scope, started_at) = (self.get_scope_serial(depth), self.fiber.stack[depth].lane_serial);
            if item_variables.iter().all(|(other, _)| *other != scope) {
                let mut variables: Variables = self.get_variables(scope).cloned().collect();
                variables.retain(|variable| variable.set_at >= started_at && !variable.is_error_variable());
                item_variables.push((scope, variables));
            }
        }
        let (stack, occurrences) = (self.fiber.stack.clone(), self.fiber.occurrences.clone());
        Arc::new(Checkpoint { stack, occurrences, item_variables })
    }

    /// Makes an error the latest one and counts it once. Returns false if that has ended the run.
    pub fn count_exception(&mut self, fault: &mut Fault) -> bool {
        self.set_error(Some(fault.error.clone()));
        if std::mem::replace(&mut fault.is_counted, true) {
            return true;
        }
        self.shared.state.exceptions.increment();
        let spent_count = self.shared.state.exceptions.spent;
        if self.is_aborting() || !has_reached_exception_limit(&self.program.settings.limits, spent_count) {
            return true;
        }
        // The error goes on to its saga, and is reported on the way.
        let goes_on = self.delays_abort();
        if !goes_on {
            self.emit_failure(fault, None, Next::ExceptionLimit);
        }
        self.record_evidence(fault, true, Next::ExceptionLimit);
        self.abort_run(Status::Terminated, Some(Reason::ExceptionLimit));
        goes_on
    }

    /// Advice to add `verify` would mislead where one is about to run.
    pub fn describe_error(&self, error: &StepError) -> String {
        let will_verify = self.fiber.stack.iter().rev().skip(1).any(|frame| {
            frame.get_block_progress() == BlockProgress::Written && self.program.steps[frame.step].verify.is_some()
        });
        if will_verify { error.text.clone() } else { error.get_full_text() }
    }

    pub fn emit_failure(&mut self, fault: &Fault, count: Option<(u64, u64)>, next: Next) {
        let (StepError { kind, code, .. }, error) = (&*fault.error, self.describe_error(&fault.error));
        let (kind, code, raised) = (*kind, code.clone(), !fault.is_propagated);
        let body = (raised && kind == ErrorKind::Http).then_some(&fault.error.body);
        let reason = body.and_then(|body| get_server_reason(body, MAX_REASON_BYTES));
        let location = raised.then(|| self.program.get_location(fault.step));
        self.emit_event(EventKind::Failed { error, kind, code, reason, raised, count, next, location });
    }

    /// Leaves evidence of an error, unless it has some.
    pub fn record_evidence(&mut self, fault: &mut Fault, at_limit: bool, next: Next) {
        if !std::mem::replace(&mut fault.has_evidence, true) {
            let around = fault.checkpoint.stack.split_last().map_or(&[][..], |(_, around)| around);
            let places: Vec<_> = around.iter().filter_map(|frame| Some(Place::In(frame.step, frame.lane?))).collect();
            let worker = super::find_workers(self.program, self.get_lineage()).first().copied();
            self.shared.outputs.push(Output::Evidence(Evidence {
                at: self.shared.now,
                error: fault.error.to_report(),
                item: self.fiber.get_item().cloned(),
                worker,
                at_limit,
                next,
                handler: self.program.find_handler(&places),
                no_screenshot: self.shared.state.no_screenshot,
            }));
        }
    }

    pub fn compute_jitter(&self) -> f64 {
        compute_jitter(self.get_run_id(), self.shared.state.actions.total)
    }
}
