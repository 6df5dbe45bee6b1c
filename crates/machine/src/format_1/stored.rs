//! The types of format 1, under the names that it stored.

use crate::state::{Counter, ItemId, NoScreenshot, Reason, Scope, Serial, Status, Variables};
use retoma_flow::{DetourId, Jump, Lane, Name, StepId};
use retoma_model::{Data, Failure, Millis};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

pub type Counts = BTreeMap<StepId, u64>;

#[derive(Deserialize)]
pub struct State {
    #[serde(rename = "strands")]
    pub fibers: BTreeMap<u64, Fiber>,
    pub scopes: BTreeMap<Serial, VarScope>,
    pub serial: Serial,
    pub actions: Counter,
    pub exceptions: Counter,
    pub deadline: Option<Millis>,
    pub errors: Counts,
    pub no_picture: Option<NoScreenshot>,
    pub redo: Option<Redo>,
    pub first_end: Option<Serial>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Deserialize)]
pub struct VarScope {
    input: Data,
    vars: Variables,
}

impl VarScope {
    pub fn convert(self, serial: Serial) -> Scope {
        Scope { serial, input: self.input, variables: self.vars }
    }
}

#[derive(Deserialize)]
pub struct Redo {
    pub current: String,
    pub last: String,
    pub doubtful: Option<Doubtful>,
    pub changed: Vec<Name>,
    pub output: Data,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubtful {
    Repeat,
    Skip,
}

#[derive(Deserialize)]
pub struct Ending {
    pub status: Status,
    pub reason: Option<Reason>,
    pub output: Option<Data>,
    pub error: Option<Data>,
    pub stop: Option<Box<Stop>>,
}

#[derive(Deserialize)]
pub struct Fiber {
    pub phase: Phase,
    pub stack: Vec<Frame>,
    pub floor: usize,
    pub parent: Option<u64>,
    pub private: Option<Private>,
    pub message: Message,
    pub error: Option<Data>,
    pub errors: Counts,
    pub bursts: Counts,
    pub passes: Counts,
    pub causes: Vec<Cause>,
    pub actions: u64,
    #[serde(default)]
    pub idle_jumps: u64,
}

#[derive(Deserialize)]
pub struct Private {
    pub scope: Serial,
    pub vars: Variables,
    pub takes_all: bool,
}

#[derive(Default, Deserialize)]
pub struct Message {
    pub data: Data,
    #[serde(default)]
    pub stated: bool,
}

#[derive(Deserialize)]
pub struct Cause {
    pub stack: Vec<Frame>,
    pub fault: Fault,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Frame {
    pub step: StepId,
    pub serial: Serial,
    pub input: Message,
    pub passes_before: Counts,
    pub deadline: Option<Millis>,
    pub lane: Option<Lane>,
    pub lane_serial: Serial,
    pub visit: Option<Visit>,
    pub interlude: Option<Box<Interlude>>,
    pub owes_finally: bool,
    pub wrote: bool,
    pub keyed: bool,
    pub has_asides: bool,
    pub write: Option<String>,
    pub route: Option<usize>,
    pub attempts: Option<Attempts>,
    pub batch: Option<Batch>,
    pub item: Option<Item>,
    pub lap: u64,
    pub lap_actions: u64,
}

#[derive(Deserialize)]
pub struct Visit {
    pub detour: DetourId,
    pub error: Option<Data>,
    pub fault: Option<Box<Fault>>,
    #[serde(default)]
    pub origin_failed: bool,
}

#[derive(Deserialize)]
pub struct Interlude {
    pub then: Phase,
    pub message: Message,
    pub error: Option<Data>,
}

#[derive(Deserialize)]
pub struct Attempts {
    pub number: u64,
    pub deadline: Option<Millis>,
    pub has_evidence: bool,
    pub last: Option<(Box<Fault>, Data)>,
}

#[derive(Deserialize)]
pub struct Item {
    pub index: u64,
    pub value: Data,
}

#[derive(Deserialize)]
pub struct Batch {
    pub buffer: Data,
    pub position: usize,
    pub table: Option<Table>,
    pub started: u64,
    pub done: u64,
    pub total: Option<u64>,
    pub failures: Data,
    pub failed_in_a_row: u64,
    pub results: Data,
    pub unfinished: Vec<Unfinished>,
    pub running: Vec<u64>,
    pub halt: Option<ItemEnd>,
}

#[derive(Deserialize)]
pub struct Table {
    pub config: Data,
    pub cursor: Option<Value>,
    pub ended: bool,
}

#[derive(Deserialize)]
pub struct Unfinished {
    pub item: Item,
    pub lap: Serial,
    pub stop: Option<Box<Stop>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemEnd {
    Passed,
    SetAside(Box<Fault>),
    Failed(Box<Fault>),
    Terminated(Box<Stop>),
    Stopped,
}

#[derive(Deserialize)]
pub struct Fault {
    pub error: Data,
    pub step: StepId,
    pub line: Option<u32>,
    pub retry_after: Option<Millis>,
    pub counted: bool,
    pub passed_up: bool,
    pub recorded: bool,
    pub checkpoint: Checkpoint,
    pub scopes: Vec<(Serial, VarScope)>,
}

#[derive(Deserialize)]
pub struct Checkpoint {
    pub stack: Vec<Frame>,
    pub passes: Counts,
    pub item_vars: Vec<(Serial, Variables)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Error(Fault),
    Asked { checkpoint: Checkpoint, scopes: Vec<(Serial, VarScope)> },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Enter(StepId),
    Begin,
    Start,
    Assign(usize),
    Perform,
    Judge { response: Data, failure: Option<Box<Failure>> },
    Report(Option<Box<Failure>>),
    Sleep { until: Millis, then: Box<Phase> },
    Recover { wait: Millis },
    ListEnd,
    NextLap,
    NextAttempt,
    Pass(Option<Jump>),
    Skip,
    Fail(Box<Fault>),
    Verify(Box<Phase>),
    Count(Box<Fault>),
    Decide(Box<Fault>),
    Repeat,
    Unwind { depth: usize, failing: bool, then: Box<Phase> },
    Arrive(StepId),
    Detour(Box<Visit>),
    EndItem(Box<ItemEnd>),
    Break,
    Expire,
    Terminate(Box<Stop>),
    ItemDone(Box<ItemEnd>),
    Ended,
}

/// Stored under the key `IDENTITY.SENDER`.
#[derive(Deserialize)]
pub struct Doubt {
    pub sender: Serial,
    pub items: Vec<(Serial, u64)>,
    pub within: Vec<Serial>,
    pub error: Value,
}

#[derive(Deserialize)]
pub struct Aside {
    pub batch: StepId,
    pub item: Item,
    pub floor: usize,
    pub fault: Fault,
    pub context: Option<Variables>,
    pub listed: Data,
    pub mended: Option<Data>,
}

impl Aside {
    /// A batch takes the serial of its frame as its id.
    pub fn get_id(&self) -> Option<ItemId> {
        let frame = self.fault.checkpoint.stack.get(self.floor.checked_sub(1)?)?;
        Some(ItemId { batch: frame.serial, index: self.item.index })
    }
}
