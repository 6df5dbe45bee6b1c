//! The records of items and batches, and the state of the claim on an item's key.

use crate::state::{ActiveItem, BatchId, Fault, Item, ItemId, Resources, Scope, Serial, StepError, Table, numbering};
use retoma_flow::{Name, StepId};
use retoma_model::Data;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ItemStatus {
    /// Not started, or in progress.
    Pending,
    Succeeded,
    Failed,
    InDoubt,
    /// Another run has delivered its key.
    Skipped,
    Discarded,
}

impl ItemStatus {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Succeeded, Self::Failed, Self::InDoubt, Self::Skipped, Self::Discarded];

    pub fn as_str(self) -> &'static str {
        ["pending", "succeeded", "failed", "in_doubt", "skipped", "discarded"][self as usize]
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(&text.replace('-', "_")))
    }

    /// Whether nothing more can happen to the item.
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Succeeded | Self::Skipped | Self::Discarded)
    }
}

/// One item, or a range of items that succeeded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ItemRecord {
    pub batch: BatchId,
    /// The name of the loop.
    pub step: Name,
    /// For a range: the index and row of its first item, and no value.
    pub item: Item,
    /// The number of items, if this is a range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range_length: Option<u64>,
    pub status: ItemStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Arc<StepError>>,
    /// Why it was skipped or discarded, or what its success leaves out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The references of the writes that wait for an answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes_in_doubt: Vec<String>,
    /// The last message of its retry, if the loop collects results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_result: Option<Data>,
    /// The sensitive values in this record and its checkpoint, which the run may have forgotten when it reads them back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sensitive_values: Vec<String>,
    /// A serialized [`ItemCheckpoint`]. Only an item that is set aside has one. It is stored apart from the rest.
    #[serde(skip)]
    pub checkpoint: Option<Vec<u8>>,
}

impl ItemRecord {
    pub fn new(batch: BatchId, step: Name, item: Item, status: ItemStatus) -> Self {
        Self {
            batch,
            step,
            item,
            range_length: None,
            status,
            error: None,
            note: None,
            writes_in_doubt: Vec::new(),
            retry_result: None,
            sensitive_values: Vec::new(),
            checkpoint: None,
        }
    }

    pub fn get_id(&self) -> ItemId {
        ItemId { batch: self.batch, index: self.item.index }
    }

    /// Appends the range `next` to this one, if its indexes and rows follow on.
    pub fn try_extend(&mut self, next: &Self) -> bool {
        let (Some(length), Some(next_length)) = (self.range_length, next.range_length) else { return false };
        let follows = (self.batch, self.item.index + length, self.item.row.map(|row| row + length))
            == (next.batch, next.item.index, next.item.row);
        self.range_length = Some(if follows { length + next_length } else { length });
        follows
    }
}

/// Everything that running one item again needs, apart from its [`BatchContext`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ItemCheckpoint {
    pub active: ActiveItem,
    /// Its checkpoint's `item_variables` are those that the item itself set.
    pub fault: Fault,
    /// The number of frames around the item, including its loop.
    pub base_depth: usize,
    pub resources: Resources,
    /// If true, the item starts at its first step.
    pub restarts: bool,
    /// Set if the item reached its end, and only a write in doubt keeps it open.
    pub last_message: Option<Data>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchRecord {
    pub id: BatchId,
    /// The name of the loop.
    pub step: Name,
    /// The serials of its frame, and of the frames and iterations around it.
    pub ancestors: Vec<Serial>,
    /// Set if every item is listed. An index below it that has no record is pending.
    pub total: Option<u64>,
    pub report: Option<String>,
    /// A serialized [`BatchContext`], once the batch has stopped with unresolved items.
    pub context: Option<String>,
    /// As in [`ItemRecord`].
    pub sensitive_values: Vec<String>,
}

/// What the items of a batch could see when it stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchContext {
    #[serde(with = "numbering::step")]
    pub step: StepId,
    pub scope: Scope,
    pub table: Option<Table>,
}

/// The state of a key that `deduplicate` guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimState {
    /// Its item is in progress.
    Active,
    /// Its item has stopped with a write that took effect or may have. Only that item can go on.
    Held,
    /// Any run may claim it.
    Released,
    Delivered,
    /// Its item was discarded after a write that took effect or may have.
    Discarded,
}

impl ClaimState {
    const ALL: [Self; 5] = [Self::Active, Self::Held, Self::Released, Self::Delivered, Self::Discarded];

    pub fn as_str(self) -> &'static str {
        ["active", "held", "released", "delivered", "discarded"][self as usize]
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == text)
    }

    /// Whether no item can have the key again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Delivered | Self::Discarded)
    }

    /// The state after an item has stopped with `status`. `has_written` includes writes with an unknown outcome, and
    /// `has_rejection` is true if the flow went on after a write that was rejected.
    pub fn from_item(status: ItemStatus, has_written: bool, has_rejection: bool) -> Self {
        match status {
            ItemStatus::Succeeded if has_rejection && !has_written => Self::Released,
            ItemStatus::Succeeded | ItemStatus::Skipped => Self::Delivered,
            ItemStatus::Discarded if has_written => Self::Discarded,
            ItemStatus::InDoubt => Self::Held,
            ItemStatus::Pending | ItemStatus::Failed if has_written => Self::Held,
            ItemStatus::Pending | ItemStatus::Failed | ItemStatus::Discarded => Self::Released,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ItemStatus::*;
    use super::*;

    fn create_range(index: u64, row: u64) -> ItemRecord {
        let item = Item { index, row: Some(row), ..Item::default() };
        ItemRecord { range_length: Some(1), ..ItemRecord::new(1, "loop".into(), item, Succeeded) }
    }

    #[test]
    fn a_range_grows_only_by_the_next_index_and_row() {
        let mut range = create_range(0, 2);
        let candidates = [create_range(1, 3), create_range(3, 4), create_range(2, 5), create_range(2, 4)];
        assert_eq!(candidates.map(|next| range.try_extend(&next)), [true, false, false, true]);
        assert_eq!(range.range_length, Some(3));
    }

    #[test]
    fn a_key_is_released_only_if_nothing_was_written_for_it() {
        for status in ItemStatus::ALL {
            assert_ne!(ClaimState::from_item(status, true, true), ClaimState::Released, "{status:?}");
        }
        for status in [Pending, Succeeded, Failed, Discarded] {
            assert_eq!(ClaimState::from_item(status, false, true), ClaimState::Released, "{status:?}");
        }
        assert_eq!(ClaimState::from_item(Succeeded, false, false), ClaimState::Delivered);
        assert_eq!(ClaimState::from_item(InDoubt, false, false), ClaimState::Held);
    }
}
