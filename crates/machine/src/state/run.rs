//! The state that all fibers of a run share.

use super::{BatchId, FiberId, Group, Scope, Serial, StepError, Verdict, is_default, numbering};
use retoma_flow::{Name, StepId};
use retoma_model::{Data, Millis};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunState {
    pub root_scope: Scope,
    pub serial: Serial,
    #[serde(default, skip_serializing_if = "is_default")]
    pub batch_count: BatchId,
    /// The key, the index or the `row N` of the only item that the outermost loops run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen_item: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_found_chosen_item: bool,
    pub write_count: u64,
    pub actions: Counter,
    pub exceptions: Counter,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Millis>,
    /// The error counters of steps that do not reset on success.
    #[serde(default, with = "numbering::step_map", skip_serializing_if = "BTreeMap::is_empty")]
    pub error_counts: BTreeMap<StepId, u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_screenshot: Option<NoScreenshot>,
    /// True once a step can reach a write that only the store knows. Until then, writes need no lookup.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_revisit_writes: bool,
    /// True once an item has been set aside. The item records say whether any still is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_set_aside_items: bool,
    /// The paths of the reports whose items have changed since the file was written.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub stale_reports: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item_retry: Option<ItemRetry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancellation: Option<Cancellation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abort: Option<Abort>,
    /// The webhook's request, if the flow can read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Data>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_responded: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub question_count: u64,
    /// A list with a saga's id for each time that it was compensated. No repeat and no resume rolls it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compensated_sagas: Option<Data>,
    /// The time of the restore for which an operator has said that the remaining writes were not made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleared_restore: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<RunOutcome>,
}

/// How a cancel or a limiter ends the run, once its sagas are compensated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Abort {
    pub status: Status,
    pub reason: Option<Reason>,
}

/// A cancel whose `finally` lists are running. All other fibers have stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cancellation {
    pub deadline: Millis,
    /// The depth and the fiber of each block whose list has not started, outermost first.
    pub owed: Vec<(usize, FiberId)>,
}

impl RunState {
    pub fn get_active_group(&self) -> Group {
        Group::new(self.cancellation.is_some(), self.item_retry.is_some())
    }

    pub fn allocate_serial(&mut self) -> Serial {
        self.serial += 1;
        self.serial
    }
}

/// A limiter's count. A resume resets `spent`, and `total` goes on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Counter {
    pub total: u64,
    pub spent: u64,
}

impl Counter {
    pub fn increment(&mut self) {
        self.total += 1;
        self.spent += 1;
    }
}

/// Why evidence may have no screenshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoScreenshot {
    SensitiveFlow,
    SensitiveStep,
}

/// A resume that is running items that were set aside. All other fibers are paused meanwhile.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ItemRetry {
    /// The fiber that forks one child for each item.
    pub fiber: FiberId,
    pub selection: Selection,
    /// The batch and index of the last item that was started or passed over.
    pub cursor: Option<(BatchId, u64)>,
    /// Batches that start during the retry have larger ids, and are not retried.
    pub last_batch: BatchId,
    pub answer: Option<OperatorAnswer>,
    /// The variables that the operator has set. They replace the items' own.
    pub changed_variables: Vec<Name>,
    /// The name of the current batch's step.
    pub step: Name,
    /// The source of the current batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<RetrySource>,
    pub total: u64,
    pub done_count: u64,
    pub failed_count: u64,
    /// Set when an item has terminated the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_terminated: bool,
    /// The outcome to return to afterwards. With `None`, the paused fibers go on.
    pub previous_outcome: Option<RunOutcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetrySource {
    #[serde(with = "super::numbering::step")]
    pub step: retoma_flow::StepId,
    pub table: super::Table,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    All,
    InDoubt,
    /// A sorted list of `[batch, index]` pairs.
    Listed(Data),
}

/// An operator's verdict on writes in doubt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OperatorAnswer {
    pub verdict: Verdict,
    pub operator: String,
    /// The numbers of the writes that it answers. If empty, it answers every write that blocks a selected item.
    pub write_numbers: Vec<u64>,
    /// What the write that took effect gave.
    pub output: Option<Data>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Queued,
    Running,
    Waiting,
    Succeeded,
    Failed,
    Terminated,
    Partial,
    Cancelled,
}

impl Status {
    pub const ALL: [Self; 8] = [
        Self::Queued,
        Self::Running,
        Self::Waiting,
        Self::Succeeded,
        Self::Failed,
        Self::Terminated,
        Self::Partial,
        Self::Cancelled,
    ];

    /// The occasion of the alert about a run that ends so.
    pub fn to_occasion(self) -> Option<retoma_flow::Occasion> {
        use retoma_flow::Occasion;
        match self {
            Self::Succeeded => Some(Occasion::Succeeded),
            Self::Partial => Some(Occasion::Partial),
            Self::Failed => Some(Occasion::Failed),
            Self::Terminated => Some(Occasion::Terminated),
            Self::Cancelled => Some(Occasion::Cancelled),
            Self::Queued | Self::Running | Self::Waiting => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        ["QUEUED", "RUNNING", "WAITING", "SUCCEEDED", "FAILED", "TERMINATED", "PARTIAL", "CANCELLED"][self as usize]
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(text))
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Error,
    Terminate,
    ActionLimit,
    ExceptionLimit,
    Timeout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunOutcome {
    pub status: Status,
    pub reason: Option<Reason>,
    pub output: Option<Data>,
    pub error: Option<Arc<StepError>>,
    /// The step where the run went wrong, and the line if that is a script. Only the process that ended the run has it.
    #[serde(skip)]
    pub location: Option<(StepId, Option<u32>)>,
}
