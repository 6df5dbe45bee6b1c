//! What a fiber does next.

use super::{DetourVisit, Fault, ItemEnd, Reason, Stop, Wait, numbering};
use retoma_flow::{Jump, StepId};
use retoma_model::{Data, Failure, Millis};
use serde::{Deserialize, Serialize};

/// Unless its comment says otherwise, a phase is about the step on top of the stack.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Phase {
    /// Pushes a step.
    Enter(#[serde(with = "numbering::step")] StepId),
    /// Opens the containers around the target of a `goto`, and enters it.
    Arrive(#[serde(with = "numbering::step")] StepId),
    /// Evaluates `if`, and counts the action.
    Begin,
    Start,
    /// Opens the write of a block that a `goto` is entering, and goes on towards the target.
    EnterBlock(#[serde(with = "numbering::step")] StepId),
    /// Assigns the variable at this index of a `set` or `append`.
    Assign(usize),
    /// The driver is performing the step's work.
    Perform,
    /// Applies `fail_if` and the other reply rules.
    Judge {
        response: Data,
        failure: Option<Box<Failure>>,
    },
    /// Reports the outcome of the work to the step's gate.
    ReportToGate(Option<Box<Failure>>),
    Sleep {
        until: Millis,
        then: Box<Phase>,
    },
    /// Waits for a signal or an answer.
    Await(Box<Wait>),
    /// Runs the saga's compensations, last first.
    Compensate,
    /// Performs the policy's page action, waits, and repeats the step.
    RecoverPage {
        wait: Millis,
    },
    /// The running list, or the flow, has no more steps.
    ListEnd,
    NextIteration,
    NextAttempt,
    /// The step has passed with the current message. A script may have chosen the jump.
    Pass(#[serde(with = "numbering::jump")] Option<Jump>),
    /// Goes on as if the step had passed, without running it.
    Skip,
    /// An error has reached the step.
    Fail(Box<Fault>),
    /// Runs `verify`, and then goes to this phase unless the write is found.
    Verify(Box<Phase>),
    /// Counts the error against the exception limiter, and runs `finally`.
    Count(Box<Fault>),
    /// Applies the step's policy.
    Decide(Box<Fault>),
    /// Hands the error to the enclosing step without applying the policy.
    Propagate(Box<Fault>),
    Repeat,
    /// Pops frames until `depth` are left. With `is_failing`, an error is the reason, and the flow may return to them.
    Unwind {
        depth: usize,
        is_failing: bool,
        then: Box<Phase>,
    },
    Detour(Box<DetourVisit>),
    /// Runs the loop's item from its first step.
    StartItem,
    /// Claims the key of the item at this depth of the stack.
    ClaimItem {
        depth: usize,
        then: Box<Phase>,
    },
    EndItem(Box<ItemEnd>),
    /// Ends the item, and then the loop.
    Break(Box<ItemEnd>),
    /// Writes the batch's report and builds its summary.
    FinishBatch,
    /// The step's `timeout`, or that of its attempts, has elapsed.
    Expire,
    /// Ends the run `FAILED`, or the item if the fiber has a parent.
    Stop(Reason, Box<Stop>),
    /// The fiber is back at the checkpoint of its stop, and waits for a resume.
    Halted(Box<Stop>),
    /// The fiber's item has ended, and the parent has not joined the fiber yet.
    Finished(Box<ItemEnd>),
    /// Forks and joins the items of an [`ItemRetry`](super::ItemRetry).
    RetryItems,
    /// Closes the page, so that what follows cannot see what an earlier item left on it.
    ClosePage(Box<Phase>),
    /// The fiber's state was inconsistent. It never runs again.
    Corrupt,
    /// The fiber is to be removed.
    #[default]
    Exit,
}

impl Phase {
    pub fn unwind(depth: usize, is_failing: bool, then: Phase) -> Self {
        Self::Unwind { depth, is_failing, then: Box::new(then) }
    }

    pub fn end_item(end: ItemEnd) -> Self {
        Self::EndItem(Box::new(end))
    }

    /// Enters the first step of a list, or ends an empty one.
    pub fn enter_first(steps: &[StepId]) -> Self {
        steps.first().map_or(Self::ListEnd, |first| Self::Enter(*first))
    }

    /// Whether an error is what leads here.
    pub fn is_failing(&self) -> bool {
        matches!(self, Self::Unwind { is_failing: true, .. } | Self::Decide(_))
    }

    pub fn needs_frame(&self) -> bool {
        !matches!(
            self,
            Self::Enter(_)
                | Self::Arrive(_)
                | Self::ListEnd
                | Self::Unwind { .. }
                | Self::Stop(..)
                | Self::RetryItems
                | Self::ClosePage(_)
                | Self::Corrupt
                | Self::Exit
        )
    }
}
