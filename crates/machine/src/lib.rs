//! The state of one run, and every decision about it.
//!
//! The machine does no I/O and reads no clock. A driver calls [`Machine::poll`] to learn what to do, does it, and gives
//! the outcome to [`Machine::complete`]. Between any two calls the machine can be saved, and later loaded elsewhere.
//!
//! Each module imports only those before it: `state`, `policy`, `ledger`, `mailbox`, `callback`, `response`, `task`,
//! `event`, `context`, `recording`, `control`, `interpreter`, `machine`, `cancellation`, `signals`, `sagas`, `pages`, `debugging`, `persistence`,
//! `resume`, `format_1`.

mod callback;
mod cancellation;
mod context;
mod control;
mod debugging;
mod event;
mod format_1;
mod interpreter;
mod ledger;
mod machine;
mod mailbox;
mod pages;
mod persistence;
mod policy;
mod recording;
mod response;
mod resume;
mod sagas;
mod signals;
mod state;
mod task;

pub use callback::{CallbackBase, derive_callback_key};
pub use cancellation::{CLEANUP_TIMEOUT, CancelMode};
pub use context::{Probe, RunContext, build_js_scope, create_empty_request, to_key};
pub use control::signal::may_render_as;
pub use event::{Event, EventKind, Evidence, Next, Output, Question};
pub use ledger::{
    BatchRecord, ClaimResult, ClaimState, ItemFilter, ItemRecord, ItemStatus, LedgerChange, LedgerChanges, Query,
    QueryResult,
};
pub use machine::{Machine, Progress};
pub use pages::PagePool;
pub use persistence::{Change, Record, STATE_FORMAT, StoredState};
pub use policy::gate::{Admission, Closure, GateReport, GateState};
pub use response::Response;
pub use resume::{Corrections, Refusal, ResumeRequest, TaskPerformer};
pub use sagas::{SagaFrames, SagaStatus};
pub use signals::OpenWait;
pub use state::{
    Answer, BatchId, Digest, FiberId, Item, ItemId, NoScreenshot, Reason, Resolution, RunOutcome, Send, SendOutcome,
    Signal, SignalPosition, Status, StepError, Topic, Verdict, Wait, WriteRecord, WriteStatus,
};
pub use task::{Job, Memory, Outcome, PauseAction, Poll, ScriptResult, Task, TaskId, WorkTask, WriteSend};
