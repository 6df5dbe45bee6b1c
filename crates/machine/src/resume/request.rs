//! What an operator can ask of a run, and why that can be refused.

use crate::ledger::ItemStatus;
use crate::state::{Status, Verdict};
use crate::task::{Outcome, Task};
use retoma_flow::{Name, StepId};
use retoma_model::{Data, Millis};
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct ResumeRequest {
    /// About the selected writes in doubt, or about the step that failed.
    pub verdict: Option<Verdict>,
    /// The output of the one step that the verdict says has taken effect.
    pub output: Option<Data>,
    /// Lets the verdict cover several writes.
    pub answers_all: bool,
    /// Each is a key, an index, `#INDEX`, `#BATCH.INDEX` or `row N`.
    pub items: Vec<String>,
    /// References to writes in doubt, such as `17.2`.
    pub writes: Vec<String>,
    /// Closes the selected items in place of running them.
    pub discards: bool,
    /// Lets other runs send the keys of the discarded items, although they may have been written.
    pub releases_keys: bool,
    pub corrections: Option<Corrections>,
    /// Runs items as they were recorded, even if their rows have changed in the source.
    pub keeps_items: bool,
    /// Compensates the open sagas in place of going forward, and ends the run `CANCELLED`.
    pub undoes: bool,
    /// Says that a restored run made none of the writes that it has not reached again.
    pub sends_rest: bool,
    pub variables: Vec<(Name, Data)>,
    /// Who is asking.
    pub operator: String,
}

impl ResumeRequest {
    /// Whether it says nothing about items or writes.
    pub fn is_plain(&self) -> bool {
        self.verdict.is_none()
            && self.items.is_empty()
            && self.writes.is_empty()
            && self.corrections.is_none()
            && !self.undoes
    }
}

/// Corrected rows, which are matched with items by key.
#[derive(Clone, Debug)]
pub enum Corrections {
    /// An absolute path.
    File(String),
    Rows(Vec<Value>),
}

/// Performs the tasks that planning a resume needs. An error is a failure of the store.
pub trait TaskPerformer {
    fn perform(&mut self, task: Task) -> impl Future<Output = Result<Outcome, String>> + Send;

    fn get_time(&self) -> Millis;

    /// The config of [`Task::Rows`] for a file. It keeps the options of the loop's `source` if that is the same file.
    fn create_table_config(&self, step: StepId, path: &str, source: Option<&Value>) -> Value;
}

/// An `item` is a masked label, such as `key A-17`.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NotResumable(Status),
    /// Items are discarded only from a run that has ended.
    NotEnded,
    LoopVariable(Name),
    /// Names the step or the item whose write is in doubt.
    NeedsVerdict(String),
    PassedAndTerminated(Name),
    NothingToAnswer,
    NothingToUndo,
    /// The step that failed is inside this saga, which has been compensated.
    SagaCompensated(Name),
    /// The compensation of this step reads an output that the request does not give.
    NeedsOutput(Name),
    /// The request would skip this step of a compensation, while it asks to undo.
    SkipsCompensation(Name),
    SeveralInDoubt(u64),
    /// An output was given, and the request does not say of exactly one step that it took effect.
    MisplacedOutput,
    SeveralInItem {
        item: String,
        writes: Vec<String>,
    },
    UnknownItem(String),
    /// `matches` holds a selector for each item that `selector` could mean.
    AmbiguousItem {
        selector: String,
        matches: Vec<String>,
    },
    WrongStatus {
        item: String,
        status: ItemStatus,
    },
    /// The item has not started, or the flow has left its batch.
    NotResumableAlone(String),
    UnknownWrite(String),
    /// The write is no longer in doubt after that send. `current` describes it.
    StaleWrite {
        reference: String,
        current: String,
    },
    /// The write is inside a block that is in doubt as a whole.
    PartOfBlock {
        reference: String,
        block: String,
    },
    /// The flow has moved past the write with this number, and no item waits for it.
    WriteIsPast(u64),
    /// Names the first item whose row differs in its source file.
    RowChanged {
        item: String,
        file: String,
        has_key: bool,
    },
    /// A table that the run is still reading has changed, or a file cannot be read.
    Table(String),
    /// The run has no batch with `key` and unresolved items.
    NoKey,
    /// Says what is wrong with a corrected row.
    BadRow(String),
    UnsafeCorrection {
        item: String,
        reason: String,
    },
    Unavailable(String),
}
