//! Refuses the requests that would leave an effect of a saga standing unnoticed.

use super::{Plan, Planner, Refusal, TaskPerformer};
use crate::machine::Machine;
use crate::state::{OpenWrite, Verdict};
use retoma_flow::{Lane, StepId};

impl Machine {
    /// An idempotent step that has stopped the run, and that may or may not need its compensation.
    pub(super) fn find_unknown_outcome(&self) -> Option<StepId> {
        self.outcome()?;
        let stopped = self.shared.fibers.iter().filter(|(_, fiber)| fiber.get_stop().is_some());
        let mut frames = stopped.filter_map(|(_, fiber)| fiber.stack.last());
        frames.find(|frame| frame.has_unknown_outcome).map(|frame| frame.step)
    }
}

impl<P: TaskPerformer> Planner<'_, P> {
    pub(super) fn check_saga_answers(&self, plan: &Plan) -> Result<(), Refusal> {
        for (id, writes) in plan.answers.iter().filter(|_| self.request.verdict == Some(Verdict::Applied)) {
            self.check_output_is_given(writes)?;
            let stack = self.machine.shared.fibers.get(*id).map_or(&[][..], |fiber| &fiber.stack);
            let is_compensation = stack.iter().any(|frame| frame.lane == Some(Lane::Compensate));
            if let Some(frame) = stack.last().filter(|_| is_compensation && writes.is_empty() && self.request.undoes) {
                return Err(Refusal::SkipsCompensation(self.machine.program.steps[frame.step].name.clone()));
            }
        }
        Ok(())
    }

    /// Without the reply, a compensation that reads it could never run.
    pub(super) fn check_output_is_given(&self, writes: &[OpenWrite]) -> Result<(), Refusal> {
        let lacks_output = self.request.verdict == Some(Verdict::Applied) && self.request.output.is_none();
        for write in writes.iter().filter(|write| lacks_output && write.record.is_in_doubt()) {
            let step = &self.machine.program.steps[write.step];
            let mut names = step.save.as_deref().into_iter().chain(["message"]);
            if step.compensation.as_ref().is_some_and(|steps| names.any(|name| steps.may_read(name))) {
                return Err(Refusal::NeedsOutput(step.name.clone()));
            }
        }
        Ok(())
    }
}
