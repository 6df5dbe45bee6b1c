//! Ending a run: at once, or after its sagas have been compensated.

use super::{Context, Shared};
use crate::state::{Abort, Fiber, FiberId, Phase, Reason, RunOutcome, Signal, Status, Stop, Topic, Waiting};
use crate::warning;

const MAX_LISTED_SIGNALS: usize = 10;

impl Shared {
    pub fn has_open_saga(&self) -> bool {
        self.fibers.iter().any(|(_, fiber)| !fiber.resources.sagas.is_empty())
    }

    /// Their senders were told only that they are stored.
    fn report_unconsumed_signals(&mut self) {
        let describe = |signal: &Signal| match (&signal.topic, &signal.item) {
            (Topic::Signal(name), Some(item)) => Some(format!("`{name}` ({item})")),
            (Topic::Signal(name), None) => Some(format!("`{name}`")),
            (Topic::Question(_), _) => None,
        };
        let mut names: Vec<_> = self.mailbox.iter().filter_map(describe).collect();
        names.sort();
        if !names.is_empty() {
            let (count, names) = (names.len(), names[..names.len().min(MAX_LISTED_SIGNALS)].join(", "));
            self.emit_run_event(warning!(
                "signals_unconsumed",
                "no step has consumed {count} of the run's signals: {names}",
                count = count,
                names = names
            ));
        }
    }
}

impl Context<'_> {
    /// Ends the run. Fibers keep their phases, so that a resume can go on from them.
    pub fn end_run(&mut self, status: Status, reason: Option<Reason>, stop: Option<&Stop>) {
        // A limiter ends only the `finally` lists of a cancelled run.
        if let Some(cancellation) = &mut self.shared.state.cancellation {
            return cancellation.deadline = 0;
        }
        self.shared.report_unconsumed_signals();
        let is_complete = matches!(status, Status::Succeeded | Status::Partial);
        let current_location = self.fiber.stack.last().map(|frame| (frame.step, None));
        self.shared.set_outcome(RunOutcome {
            status,
            reason,
            output: is_complete.then(|| self.fiber.message.data.clone()),
            error: self.fiber.error.clone().filter(|_| matches!(status, Status::Failed | Status::Terminated)),
            location: stop.map_or(current_location, Stop::get_location).filter(|_| !is_complete),
        });
    }

    /// The fibers have nothing left to do. An abort decides the status, unless a saga could not be compensated.
    pub fn conclude_run(&mut self, status: Status, reason: Option<Reason>, stop: Option<&Stop>) {
        let holds_saga = stop.and_then(Stop::get_fault).is_some_and(|fault| fault.holds_saga);
        match self.shared.state.abort.take_if(|_| !holds_saga) {
            Some(Abort { status, reason }) => self.end_run(status, reason, stop),
            None => self.end_run(status, reason, stop),
        }
    }

    pub fn is_aborting(&self) -> bool {
        self.shared.state.abort.is_some()
    }

    /// Whether an abort would have to compensate a saga first.
    pub fn delays_abort(&self) -> bool {
        let has_open_saga = !self.fiber.resources.sagas.is_empty() || self.shared.has_open_saga();
        has_open_saga && !self.is_aborting() && self.shared.state.cancellation.is_none()
    }

    /// Ends the run for a cancel or a limiter. With an open saga, the fibers first unwind and compensate it.
    pub fn abort_run(&mut self, status: Status, reason: Option<Reason>) {
        if !self.delays_abort() {
            return self.end_run(status, reason, None);
        }
        (self.shared.state.abort, self.fiber.interrupt_depth) = (Some(Abort { status, reason }), Some(0));
        abandon_read(self.fiber, self.scratch.has_effect);
        for id in self.shared.fibers.get_ids() {
            let has_effect = self.shared.cache.scratch.get(&id).is_some_and(|scratch| scratch.has_effect);
            self.interrupt_fiber(id, 0);
            self.shared.fibers.update(id, |fiber| abandon_read(fiber, has_effect));
        }
    }

    pub fn interrupt_fiber(&mut self, id: FiberId, depth: usize) {
        self.shared.fibers.update(id, |fiber| {
            fiber.interrupt_depth = Some(fiber.interrupt_depth.map_or(depth, |earlier| earlier.min(depth)));
        });
    }
}

/// A write in flight is awaited, since cutting it short would put it in doubt.
fn abandon_read(fiber: &mut Fiber, has_effect: bool) {
    let is_working = matches!((fiber.waiting, &fiber.phase), (Waiting::Task(_), Phase::Start | Phase::Perform));
    if is_working && !has_effect && fiber.is_interrupted() {
        (fiber.waiting, fiber.phase) = (Waiting::Nothing, Phase::Begin);
    }
}
