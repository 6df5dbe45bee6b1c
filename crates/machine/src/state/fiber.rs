//! One line of execution.

use super::{
    Batch, BatchId, BlockProgress, Construct, Digest, Fault, Frame, Message, Occurrences, OpenWrite, Overlay, Phase,
    Saga, Scope, Serial, StepError, is_default, numbering,
};
use retoma_flow::{Lane, Name, StepId};
use retoma_model::Millis;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub type FiberId = u64;

pub const MAIN_FIBER: FiberId = 0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fiber {
    pub phase: Phase,
    /// The steps in progress, outermost first.
    pub stack: Vec<Frame>,
    pub message: Message,
    pub occurrences: Occurrences,
    pub resources: Resources,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Arc<StepError>>,
    /// The error counters of steps that reset on success.
    #[serde(default, with = "numbering::step_map", skip_serializing_if = "BTreeMap::is_empty")]
    pub error_counts: BTreeMap<StepId, u64>,
    /// The number of errors in each open burst.
    #[serde(default, with = "numbering::step_map", skip_serializing_if = "BTreeMap::is_empty")]
    pub burst_lengths: BTreeMap<StepId, u64>,
    /// Errors whose recovery route has not come back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    /// The actions outside any loop.
    #[serde(default, skip_serializing_if = "is_default")]
    pub action_count: u64,
    /// The `goto`s taken since the last action.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_jump_count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate_errors: Option<GateErrors>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<FiberId>,
    /// A child starts with this many frames, copied from its parent, and never pops them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base_depth: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlay: Option<Overlay>,
    /// The children that have been forked and not joined.
    #[serde(default, skip_serializing_if = "is_default")]
    pub child_count: usize,
    /// Those of them that have finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finished_children: Vec<FiberId>,
    /// True for the fiber of an item retry, and for its descendants.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_retry: bool,
    /// True for a fiber that runs `finally` after a cancel, and for its descendants.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_cleanup: bool,
    /// If set, the fiber stops at its next step. The frames from this depth on may delay that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupt_depth: Option<usize>,
    #[serde(skip)]
    pub waiting: Waiting,
}

/// Only the fibers of one group run at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Main,
    Retry,
    Cleanup,
}

impl Group {
    pub fn new(is_cleanup: bool, is_retry: bool) -> Self {
        match (is_cleanup, is_retry) {
            (true, _) => Self::Cleanup,
            (_, true) => Self::Retry,
            _ => Self::Main,
        }
    }
}

/// How many errors in a row one step of one iteration has had while its gate was closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateErrors {
    pub step: Name,
    pub iteration: Option<Serial>,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Waiting {
    #[default]
    Nothing,
    /// For the task with this sequence number.
    Task(u64),
    Children,
}

/// What frames refer to. It outlives them for as long as a checkpoint can return to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// Of calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<Scope>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub batches: Vec<Batch>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<OpenWrite>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sagas: Vec<Saga>,
}

/// An error whose policy jumped to another step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cause {
    /// The steps that were in progress, down to the one whose policy jumped.
    pub stack: Vec<Frame>,
    pub fault: Box<Fault>,
}

impl Resources {
    pub fn get_batch(&self, id: BatchId) -> Option<&Batch> {
        self.batches.iter().find(|batch| batch.id == id)
    }

    pub fn get_batch_mut(&mut self, id: BatchId) -> Option<&mut Batch> {
        self.batches.iter_mut().find(|batch| batch.id == id)
    }

    /// By the serial of its frame.
    pub fn get_saga_mut(&mut self, serial: Serial) -> Option<&mut Saga> {
        self.sagas.iter_mut().find(|saga| saga.serial == serial)
    }

    pub fn has_saga(&self, serial: Serial) -> bool {
        self.sagas.iter().any(|saga| saga.serial == serial)
    }

    pub fn get_write(&self, id: Digest) -> Option<&OpenWrite> {
        self.writes.iter().find(|write| write.record.id == id)
    }

    pub fn get_write_mut(&mut self, id: Digest) -> Option<&mut OpenWrite> {
        self.writes.iter_mut().find(|write| write.record.id == id)
    }

    /// Removes and returns the writes of an iteration.
    pub fn take_writes(&mut self, iteration: Serial) -> Vec<OpenWrite> {
        self.writes.extract_if(.., |write| write.iterations.contains(&iteration)).collect()
    }
}

impl Fiber {
    pub fn get_group(&self) -> Group {
        Group::new(self.is_cleanup, self.is_retry)
    }

    /// The frames whose deadlines apply, with their depths. The frames around a `finally` or a `compensate` do not cut it short.
    pub fn get_deadlines(&self) -> impl Iterator<Item = (usize, Millis)> {
        let first = self.stack.iter().rposition(Frame::is_cleaning_up).unwrap_or(0);
        self.stack.iter().enumerate().skip(first).filter_map(|(depth, frame)| {
            let of_attempts = frame.get_attempts().and_then(|attempts| attempts.deadline);
            Some((depth, frame.deadline.into_iter().chain(of_attempts).min()?))
        })
    }

    pub fn get_deadline(&self) -> Option<Millis> {
        self.get_deadlines().map(|(_, deadline)| deadline).min()
    }

    /// Why it has halted, if it has.
    pub fn get_stop(&self) -> Option<&super::Stop> {
        if let Phase::Halted(stop) = &self.phase { Some(stop) } else { None }
    }

    /// Whether it has been interrupted, and nothing that it is in has to be finished first.
    pub fn is_interrupted(&self) -> bool {
        let Some(depth) = self.interrupt_depth else { return false };
        let is_awaiting = matches!(self.phase, Phase::Await(_));
        let must_finish = |frame: &Frame| {
            let has_written = frame.is_in_write_block() && frame.get_block_progress() != BlockProgress::Unsent;
            frame.is_cleaning_up() || frame.lane == Some(Lane::Verify) || has_written && !is_awaiting
        };
        !self.stack.iter().skip(depth).any(must_finish)
    }

    /// Whether it is interrupted, and at a point from which a resume repeats no work.
    pub fn must_yield(&self) -> bool {
        let Some(frame) = self.stack.last().filter(|_| self.is_interrupted()) else { return false };
        match &self.phase {
            Phase::Begin | Phase::Await(_) => true,
            Phase::Sleep { then, .. } => !matches!(**then, Phase::Verify(_)),
            Phase::NextIteration => matches!(frame.construct, Construct::Parallel(_)) && self.child_count == 0,
            // A saga whose last step was in flight is undone like any other.
            Phase::ListEnd => frame.is_in_saga(),
            _ => false,
        }
    }

    /// When it can next run. `None` while it waits for something other than time.
    pub fn get_wake_time(&self) -> Option<Millis> {
        match &self.phase {
            _ if self.waiting != Waiting::Nothing => None,
            Phase::Finished(_) | Phase::Halted(_) => None,
            _ if self.must_yield() => Some(0),
            Phase::Await(_) => self.get_deadline(),
            Phase::Sleep { until, .. } => Some(self.get_deadline().map_or(*until, |deadline| deadline.min(*until))),
            _ => Some(0),
        }
    }

    /// The depths of the `for_each` frames whose item this fiber runs, outermost first.
    pub fn get_item_depths(&self) -> Vec<usize> {
        let depths = self.base_depth.saturating_sub(1)..self.stack.len();
        depths.filter(|depth| self.stack[*depth].get_item().is_some()).collect()
    }

    /// The depth of the first frame that holds the top one. A detour is not inside its origin, nor `verify` inside its write.
    pub fn get_first_holder_depth(&self) -> usize {
        let is_boundary = |frame: &Frame| frame.detour.is_some() || frame.lane == Some(Lane::Verify);
        self.stack.iter().rposition(is_boundary).map_or(0, |depth| depth + 1)
    }

    /// The depth of the first frame of the current flow file: the one above the innermost call.
    pub fn get_file_depth(&self) -> usize {
        self.stack.iter().rposition(Frame::is_in_call).map_or(0, |depth| depth + 1)
    }

    /// The item of the innermost batch.
    pub fn get_item(&self) -> Option<&super::Item> {
        self.stack.iter().rev().find_map(|frame| Some(&frame.get_item()?.item))
    }
}
