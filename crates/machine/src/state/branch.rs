//! The progress of a `parallel`.

use super::{Fiber, ItemEnd, Occurrences, Stop, Variables};
use retoma_model::Data;
use serde::{Deserialize, Serialize};

/// A child fiber that has stopped, and where a resume continues it.
pub type SuspendedFiber = Box<(Fiber, Stop)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Branches {
    /// In the order written. Empty until the step starts.
    pub all: Vec<Branch>,
    /// The end of the branch that has stopped the others.
    pub halt: Option<ItemEnd>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub stage: BranchStage,
    /// The counts of its fiber when that was last joined.
    pub occurrences: Option<Occurrences>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum BranchStage {
    #[default]
    Pending,
    Running,
    Stopped(SuspendedFiber),
    /// `variables` are those that it has set, until its parent takes them.
    Finished {
        message: Data,
        variables: Variables,
    },
}

impl Branch {
    pub fn take_suspended(&mut self) -> Option<SuspendedFiber> {
        match std::mem::replace(&mut self.stage, BranchStage::Running) {
            BranchStage::Stopped(suspended) => return Some(suspended),
            other => self.stage = other,
        }
        None
    }
}
