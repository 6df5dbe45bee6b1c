//! A step in progress.

use super::{ActiveItem, BatchId, Branches, Digest, Fault, ItemId, Phase, Serial, StepError, is_default, numbering};
use retoma_flow::{DetourId, Kind, Lane, StepId};
use retoma_model::{Data, Millis};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Frame {
    #[serde(with = "numbering::step")]
    pub step: StepId,
    pub serial: Serial,
    pub input: Message,
    /// The fiber's occurrence counts when the step was entered.
    pub occurrences: Occurrences,
    pub construct: Construct,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Millis>,
    /// The list of this step that is running. A frame with a `detour` has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<Lane>,
    /// Identifies this execution of the lane, or this visit to the detour.
    pub lane_serial: Serial,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detour: Option<Box<DetourVisit>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continuation: Option<Box<Continuation>>,
    /// The first batch inside this step that has records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_batch: Option<BatchId>,
    /// True if a finished iteration inside this step left a write in doubt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_past_doubt: bool,
    /// True if a resume repeats this container after a doubt. The writes that had passed inside it are not sent again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replays_writes: bool,
    /// True if the step has `compensate`, and an attempt that put no write in doubt may have taken effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_unknown_outcome: bool,
}

/// The state that is particular to the step's kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Construct {
    Simple,
    Call,
    Work {
        write: Option<Digest>,
    },
    Block {
        owes_finally: bool,
        write: Option<Digest>,
        progress: BlockProgress,
    },
    Decision {
        route: Option<usize>,
    },
    Retry {
        attempts: Option<Box<Attempts>>,
    },
    ForEach {
        batch: Option<BatchId>,
        item: Option<Box<ActiveItem>>,
        action_count: u64,
    },
    /// `occurrences` are the counts of the fiber when the iteration started.
    While {
        iteration: u64,
        action_count: u64,
        occurrences: Occurrences,
    },
    Parallel(Box<Branches>),
    /// `id` is as that of a write. `generation` is how often the saga with that id had been compensated when this started.
    Saga {
        id: Option<Digest>,
        generation: u64,
    },
    /// The step has passed, and its `compensate` runs.
    Compensation {
        index: Option<u64>,
    },
}

impl Construct {
    pub fn new(kind: &Kind) -> Self {
        match kind {
            Kind::Call { .. } => Self::Call,
            Kind::Work(_) => Self::Work { write: None },
            Kind::Block => Self::Block { owes_finally: false, write: None, progress: BlockProgress::Unsent },
            Kind::Decision(_) => Self::Decision { route: None },
            Kind::Retry(_) => Self::Retry { attempts: None },
            Kind::ForEach(_) => Self::ForEach { batch: None, item: None, action_count: 0 },
            Kind::While { .. } => Self::While { iteration: 0, action_count: 0, occurrences: Occurrences::default() },
            Kind::Parallel(_) => Self::Parallel(Box::default()),
            Kind::Saga => Self::Saga { id: None, generation: 0 },
            _ => Self::Simple,
        }
    }
}

/// What the writes inside a block with `effect: write` have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockProgress {
    Unsent,
    /// A write was sent, and the reply said that it was not served.
    Unserved,
    /// A write may have taken effect.
    Written,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attempts {
    /// From 1.
    pub number: u64,
    pub deadline: Option<Millis>,
    /// True once the first error of the attempts has evidence.
    pub has_evidence: bool,
    /// The error and the result of the last attempt.
    pub last: Option<(Fault, Data)>,
}

/// A visit to a detour, kept on the frame of its origin.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DetourVisit {
    pub detour: DetourId,
    /// The latest error when the detour was entered.
    pub error: Option<Arc<StepError>>,
    /// The error whose policy led here.
    pub fault: Option<Box<Fault>>,
    /// False if the origin passed and took its `then`.
    pub has_origin_failed: bool,
}

/// What a fiber returns to after `verify` or `finally`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Continuation {
    pub phase: Phase,
    pub message: Message,
    pub error: Option<Arc<StepError>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub data: Data,
    /// True if a `message` or `script` step built it, so that a `success` in it is the author's statement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_authored: bool,
}

impl From<Data> for Message {
    fn from(data: Data) -> Self {
        Self { data, is_authored: false }
    }
}

/// For each write, batch, call and `while` within the current item or call: how often it was completed, and how often
/// the flow moved on from it with an unknown outcome. The identity of a write derives from these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Occurrences(#[serde(with = "numbering::step_map")] pub BTreeMap<StepId, (u64, u64)>);

impl Occurrences {
    pub fn get_completed(&self, step: StepId) -> u64 {
        self.0.get(&step).map_or(0, |counts| counts.0)
    }

    pub fn get_abandoned(&self, step: StepId) -> u64 {
        self.0.get(&step).map_or(0, |counts| counts.1)
    }

    pub fn count_completed(&mut self, step: StepId) {
        self.0.entry(step).or_default().0 += 1;
    }

    pub fn count_abandoned(&mut self, step: StepId) {
        self.0.entry(step).or_default().1 += 1;
    }

    /// Resets the counts of `steps` to those in `earlier`.
    pub fn roll_back(&mut self, steps: Range<StepId>, earlier: &Self) {
        self.0.retain(|step, _| !steps.contains(step));
        self.0.extend(earlier.0.range(steps));
    }
}

impl Frame {
    pub fn new(step: StepId, kind: &Kind, serial: Serial, input: Message, occurrences: Occurrences) -> Self {
        Self {
            step,
            serial,
            input,
            occurrences,
            construct: Construct::new(kind),
            deadline: None,
            lane: None,
            lane_serial: 0,
            detour: None,
            continuation: None,
            first_batch: None,
            has_past_doubt: false,
            replays_writes: false,
            has_unknown_outcome: false,
        }
    }

    /// A copy for a child fiber, which never returns to this step and so needs neither its input nor its continuation.
    pub fn copy_for_child(&self) -> Self {
        let mut copy = Self { input: Message::default(), continuation: None, ..self.clone() };
        copy.get_branches_mut().map(std::mem::take);
        copy
    }

    pub fn is_cleaning_up(&self) -> bool {
        matches!(self.lane, Some(Lane::Finally | Lane::Compensate))
    }

    pub fn is_in_saga(&self) -> bool {
        self.lane == Some(Lane::Body) && matches!(self.construct, Construct::Saga { .. })
    }

    pub fn is_compensating_saga(&self) -> bool {
        self.lane == Some(Lane::Compensate) && matches!(self.construct, Construct::Saga { .. })
    }

    pub fn is_in_branch(&self) -> bool {
        matches!(self.lane, Some(Lane::Branch(_)))
    }

    pub fn get_branches_mut(&mut self) -> Option<&mut Branches> {
        if let Construct::Parallel(branches) = &mut self.construct { Some(branches) } else { None }
    }

    /// Whether a repeat goes on from where the step stopped.
    pub fn keeps_position(&self) -> bool {
        self.get_batch_id().is_some()
            || matches!(&self.construct, Construct::Parallel(branches) if !branches.all.is_empty())
    }

    pub fn is_in_call(&self) -> bool {
        self.lane == Some(Lane::Body) && matches!(self.construct, Construct::Call)
    }

    pub fn is_in_iteration(&self) -> bool {
        self.lane == Some(Lane::Body) && matches!(self.construct, Construct::ForEach { .. } | Construct::While { .. })
    }

    pub fn is_in_write_block(&self) -> bool {
        self.lane == Some(Lane::Body) && matches!(self.construct, Construct::Block { write: Some(_), .. })
    }

    pub fn get_write(&self) -> Option<Digest> {
        if let Construct::Work { write } | Construct::Block { write, .. } = self.construct { write } else { None }
    }

    pub fn get_block_progress(&self) -> BlockProgress {
        if let Construct::Block { progress, .. } = self.construct { progress } else { BlockProgress::Unsent }
    }

    pub fn set_block_progress(&mut self, new_progress: BlockProgress) {
        if let Construct::Block { progress, .. } = &mut self.construct {
            *progress = new_progress;
        }
    }

    pub fn get_attempts(&self) -> Option<&Attempts> {
        if let Construct::Retry { attempts } = &self.construct { attempts.as_deref() } else { None }
    }

    pub fn get_attempts_mut(&mut self) -> Option<&mut Attempts> {
        if let Construct::Retry { attempts } = &mut self.construct { attempts.as_deref_mut() } else { None }
    }

    pub fn get_batch_id(&self) -> Option<BatchId> {
        if let Construct::ForEach { batch, .. } = self.construct { batch } else { None }
    }

    pub fn get_item(&self) -> Option<&ActiveItem> {
        if let Construct::ForEach { item, .. } = &self.construct { item.as_deref() } else { None }
    }

    pub fn get_item_mut(&mut self) -> Option<&mut ActiveItem> {
        if let Construct::ForEach { item, .. } = &mut self.construct { item.as_deref_mut() } else { None }
    }

    pub fn get_item_id(&self) -> Option<ItemId> {
        Some(ItemId { batch: self.get_batch_id()?, index: self.get_item()?.item.index })
    }

    /// Replaces the item of a `for_each` frame, and returns the previous one.
    pub fn replace_item(&mut self, new_item: Option<Box<ActiveItem>>) -> Option<Box<ActiveItem>> {
        let Construct::ForEach { item, .. } = &mut self.construct else { return None };
        std::mem::replace(item, new_item)
    }

    /// The number of actions in the current iteration, if this is a loop.
    pub fn get_action_count_mut(&mut self) -> Option<&mut u64> {
        match &mut self.construct {
            Construct::ForEach { action_count, .. } | Construct::While { action_count, .. } => Some(action_count),
            _ => None,
        }
    }

    /// Identifies the item, `while` iteration, branch or compensation in progress. An item keeps its serial when it restarts.
    pub fn get_iteration_serial(&self) -> Option<Serial> {
        let is_forked = self.is_in_branch() || matches!(self.construct, Construct::Compensation { .. });
        (self.is_in_iteration() || is_forked).then(|| self.get_item().map_or(self.lane_serial, |item| item.serial))
    }

    /// The serials of the frame and of its iteration.
    pub fn get_serials(&self) -> impl Iterator<Item = Serial> + use<> {
        [self.serial].into_iter().chain(self.get_iteration_serial())
    }
}
