//! The stored state of a run. These types hold data only, and are the stored format: see `persistence`.

mod batch;
mod branch;
mod error;
mod fiber;
mod fibers;
mod frame;
pub mod numbering;
mod phase;
mod run;
mod saga;
mod variables;
mod wait;
mod write;

pub use batch::{ActiveItem, Batch, BatchId, Item, ItemEnd, ItemId, Stage, Table, UnfinishedItem};
pub use branch::{Branch, BranchStage, Branches, SuspendedFiber};
pub use error::{Checkpoint, Fault, StepError, Stop};
pub use fiber::{Cause, Fiber, FiberId, GateErrors, Group, MAIN_FIBER, Resources, Waiting};
pub use fibers::Fibers;
pub use frame::{Attempts, BlockProgress, Construct, Continuation, DetourVisit, Frame, Message, Occurrences};
pub use phase::Phase;
pub use run::{
    Abort, Cancellation, Counter, ItemRetry, NoScreenshot, OperatorAnswer, Reason, RetrySource, RunOutcome, RunState,
    Selection, Status,
};
pub use saga::{PassedStep, Saga};
pub use variables::{Overlay, ROOT_SCOPE, Scope, Variable, Variables};
pub use wait::{Answer, Signal, SignalPosition, Topic, Wait};
pub use write::{Digest, OpenWrite, Resolution, Send, SendOutcome, Verdict, WriteRecord, WriteStatus};

/// Identifies a frame, an execution of a list, or an item within a run. Later ones are larger.
pub type Serial = u64;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
