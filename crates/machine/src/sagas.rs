//! The state of a run's sagas, as a driver sees it.

use crate::machine::Machine;
use crate::recording::compensations::find_saga_depths;
use crate::state::{Construct, Fiber, FiberId, Frame, Serial};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SagaStatus {
    /// A resume restarts it from its first step.
    Compensated,
    /// The run has ended with its effects standing. A resume goes forward, or undoes it.
    Open,
    /// A resume goes on compensating.
    Compensating,
}

/// The sagas and the frames around a step, which a [`Probe`](crate::Probe) reports on.
#[derive(Clone, Debug, Default)]
pub struct SagaFrames {
    pub sagas: Vec<Serial>,
    pub frames: Vec<Serial>,
}

impl Machine {
    /// `None` while no saga has gone wrong. Of several, the one that needs most attention.
    pub fn get_saga_status(&self) -> Option<SagaStatus> {
        let has_ended = self.outcome().is_some();
        let get_status = |fiber: &Fiber| match fiber.resources.sagas.is_empty() {
            true => (has_ended && self.is_at_compensated_saga(fiber)).then_some(SagaStatus::Compensated),
            false if self.is_aborting() || fiber.stack.iter().any(Frame::is_compensating_saga) => {
                Some(SagaStatus::Compensating)
            }
            false => has_ended.then_some(SagaStatus::Open),
        };
        self.shared.fibers.iter().filter_map(|(_, fiber)| get_status(fiber)).max()
    }

    pub(crate) fn is_at_compensated_saga(&self, fiber: &Fiber) -> bool {
        let Some(Frame { construct: Construct::Saga { id: Some(id), generation }, .. }) = fiber.stack.last() else {
            return false;
        };
        let (id, all) =
            (id.to_string(), self.shared.state.compensated_sagas.iter().flat_map(|list| list.as_array()).flatten());
        all.filter(|other| **other == id).count() as u64 > *generation
    }

    pub fn get_saga_frames(&self, fiber: FiberId) -> SagaFrames {
        let Some(fiber) = self.shared.fibers.get(fiber) else { return SagaFrames::default() };
        let sagas: Vec<_> = find_saga_depths(fiber).map(|depth| fiber.stack[depth].lane_serial).collect();
        SagaFrames {
            frames: fiber.stack.iter().filter(|_| !sagas.is_empty()).map(|frame| frame.serial).collect(),
            sagas,
        }
    }
}
