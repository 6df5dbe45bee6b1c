//! The progress of a `for_each`, and its items.

use super::{Digest, Fault, Serial, StepError, Stop, SuspendedFiber, is_default};
use retoma_model::{Data, Rows};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::Arc;

/// Identifies one execution of a `for_each` within a run. Later ones are larger.
pub type BatchId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ItemId {
    pub batch: BatchId,
    pub index: u64,
}

/// Reads as `BATCH.INDEX`.
impl std::fmt::Display for ItemId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}", self.batch, self.index)
    }
}

impl std::str::FromStr for ItemId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (batch, index) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self { batch: batch.parse()?, index: index.parse()? })
    }
}

/// An item as its source gave it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub index: u64,
    pub value: Data,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Arc<str>>,
    /// Its row in the source file, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    /// Why its key is unusable. Such an item fails without running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_error: Option<Arc<str>>,
}

impl Item {
    /// How people refer to it: `key A-17`, `row 5` or `item 3`.
    pub fn get_label(&self) -> String {
        match (&self.key, self.row) {
            (Some(key), _) => format!("key {key}"),
            (None, Some(row)) => format!("row {row}"),
            (None, None) => format!("item {}", self.index),
        }
    }
}

/// An item that has started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActiveItem {
    pub item: Item,
    pub serial: Serial,
    /// Identifies the batch in the claim on the item's key, if the loop deduplicates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim_owner: Option<Digest>,
    /// If true, it ends with a record of its own, and not as part of a range.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_record: bool,
    /// The writes that have passed for it, outside inner loops, detours and handlers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applied_writes: Vec<Digest>,
    /// Why it cannot safely restart with a corrected row. Set only once a write has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart_obstacle: Option<String>,
    /// If true, a write that had passed yields its recorded output and is not sent again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replays_writes: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_corrected: bool,
    /// What its record says if it succeeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The `applied_writes` that a restart has not reached yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreplayed_writes: Vec<Digest>,
    /// As in [`Frame`](super::Frame).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_batch: Option<BatchId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_past_doubt: bool,
}

impl ActiveItem {
    pub fn has_written(&self) -> bool {
        !self.applied_writes.is_empty() || self.restart_obstacle.is_some()
    }

    /// Replaces the item with a corrected one, which is to start at its first step.
    pub fn correct(&mut self, value: Data) {
        self.item.value = value;
        (self.replays_writes, self.is_corrected) = (true, true);
        self.unreplayed_writes.clone_from(&self.applied_writes);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemEnd {
    Passed,
    /// Another run has delivered its key. This holds the reason.
    Skipped(String),
    Discarded,
    SetAside(Box<Fault>),
    /// An error has reached the loop.
    Failed(Box<Fault>),
    /// A policy took `break` for this error.
    Abandoned(Arc<StepError>),
    Terminated(Box<Stop>),
    /// The timeout of an enclosing step has elapsed.
    TimedOut,
}

impl ItemEnd {
    pub fn get_fault(&self) -> Option<&Fault> {
        match self {
            Self::SetAside(fault) | Self::Failed(fault) => Some(fault),
            Self::Terminated(stop) => stop.get_fault(),
            _ => None,
        }
    }

    /// Where a resume continues a fiber that has ended like this.
    pub fn to_stop(&self) -> Option<Stop> {
        match self {
            Self::Failed(fault) => Some(Stop::Error(Fault::clone(fault))),
            Self::Terminated(stop) => Some(Stop::clone(stop)),
            _ => None,
        }
    }

    /// Whether this end, and not an earlier one, decides how concurrent fibers end together.
    pub fn outranks(&self, earlier: &Self) -> bool {
        let get_rank = |end: &Self| match (end.get_fault(), end) {
            (Some(Fault { is_interruption: true, .. }), _) => 0,
            (Some(Fault { holds_saga: true, .. }), _) => 3,
            (_, Self::Terminated(_)) => 2,
            _ => 1,
        };
        get_rank(self) > get_rank(earlier)
    }
}

/// An item that was started, and that the loop starts again if it goes on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnfinishedItem {
    pub active: Box<ActiveItem>,
    /// If it had a fiber of its own: that fiber, and where a resume continues it.
    pub suspended: Option<SuspendedFiber>,
}

/// Where the items of a batch come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// From the source, one page at a time.
    Streaming,
    /// The source is being copied into item records. No item has started.
    Registering,
    /// From the item records.
    Registered,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub config: Data,
    pub cursor: Option<Value>,
    pub is_exhausted: bool,
    /// For the items that have succeeded, what the source has not been told yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<Value>,
    /// How many requests to the source have failed in a row.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure_count: u64,
}

impl Table {
    pub fn new(config: Data) -> Self {
        Self { config, cursor: None, is_exhausted: false, receipts: Vec::new(), failure_count: 0 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    pub id: BatchId,
    pub serial: Serial,
    pub stage: Stage,
    pub table: Option<Table>,
    /// The whole list, or the rows fetched last.
    pub page: Data,
    /// Pairs of an index in `page` and its row in the file, wherever the rows stop being consecutive.
    pub row_numbers: Vec<(usize, u64)>,
    /// The index in `page` of the next item.
    pub page_index: usize,
    pub next_index: u64,
    pub total: Option<u64>,
    pub done_count: u64,
    pub failed_count: u64,
    pub skipped_count: u64,
    pub consecutive_failures: u64,
    /// Pairs of index and last message, in the order in which the items ended.
    pub results: Data,
    pub unfinished: Vec<UnfinishedItem>,
    /// Why no more items start. The batch ends this way once the running ones have ended.
    pub halt: Option<ItemEnd>,
    pub report: Option<String>,
    pub claim_owner: Option<Digest>,
    /// If true, every item appears in the ledger. If false, only those that wrote or were set aside.
    pub is_listed: bool,
    pub has_record: bool,
    /// Items that are on their way into the records, or out of them.
    #[serde(skip)]
    pub queue: VecDeque<Item>,
}

impl Batch {
    pub fn new(id: BatchId, serial: Serial, stage: Stage) -> Self {
        Self {
            id,
            serial,
            stage,
            table: None,
            page: Data::default(),
            row_numbers: Vec::new(),
            page_index: 0,
            next_index: 0,
            total: None,
            done_count: 0,
            failed_count: 0,
            skipped_count: 0,
            consecutive_failures: 0,
            results: json!([]).into(),
            unfinished: Vec::new(),
            halt: None,
            report: None,
            claim_owner: None,
            is_listed: false,
            has_record: false,
            queue: VecDeque::new(),
        }
    }

    pub fn set_page(&mut self, rows: Rows) {
        let numbers = &rows.row_numbers;
        let is_gap = |(index, row): &(usize, u64)| *index == 0 || numbers[index - 1] + 1 != *row;
        self.row_numbers = numbers.iter().copied().enumerate().filter(is_gap).collect();
        (self.page, self.page_index, self.total) = (rows.rows, 0, rows.total.or(self.total));
        if let Some(table) = &mut self.table {
            (table.is_exhausted, table.failure_count) = (rows.cursor.is_none(), 0);
            table.cursor = rows.cursor.or(table.cursor.take());
        }
    }

    /// The item of the current page that is `offset` after the next one.
    pub fn peek_item(&self, offset: usize) -> Option<Item> {
        let index = self.page_index + offset;
        let gaps_before = &self.row_numbers[..self.row_numbers.partition_point(|(start, _)| *start <= index)];
        Some(Item {
            value: self.page.get(index)?.clone().into(),
            index: self.next_index + offset as u64,
            row: gaps_before.last().map(|(start, row)| row + (index - start) as u64),
            key: None,
            key_error: None,
        })
    }

    pub fn advance(&mut self, item_count: usize) {
        self.page_index += item_count;
        self.next_index += item_count as u64;
    }
}
