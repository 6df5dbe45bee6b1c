//! Who deals with an error that a step passes up.

use crate::{Kind, Lane, Place, Program, StepId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    /// Nobody, so the run fails.
    Run,
    /// This retry block, whose attempt ends.
    Attempt(StepId),
    /// This loop, which sets the item aside.
    Item(StepId),
    /// The `verify` of this step, which then has no answer.
    Verify(StepId),
    /// The policy or the `verify` of this container.
    Container(StepId),
    /// This saga, which compensates its passed steps.
    Saga(StepId),
    /// Nobody, so the `compensate` of this step waits for a resume.
    Compensation(StepId),
}

impl Program {
    /// `places` are the lists around the step, outermost first. Those of a detour follow those around its origin.
    pub fn find_handler(&self, places: &[Place]) -> Handler {
        let handle = |place: &Place| {
            let Place::In(id, lane) = *place else { return None };
            let owner = &self.steps[id];
            match (lane, &owner.kind) {
                (Lane::Verify, _) => Some(Handler::Verify(id)),
                (Lane::Compensate, _) => Some(Handler::Compensation(id)),
                (Lane::Body, Kind::Saga) => Some(Handler::Saga(id)),
                (Lane::Body, Kind::Retry(_)) => Some(Handler::Attempt(id)),
                (Lane::Body, Kind::ForEach(each)) if each.keep_going => Some(Handler::Item(id)),
                _ => (owner.policy.is_some() || owner.verify.is_some()).then_some(Handler::Container(id)),
            }
        };
        places.iter().rev().find_map(handle).unwrap_or(Handler::Run)
    }
}
