//! The records of items and writes: their state machines, and how the machine changes and reads them.
//!
//! The machine holds only the records of what is in progress. It emits every change for the run's next commit, and asks
//! the driver for any other record with a [`Query`].

pub mod identity;
mod item;
mod write;

pub use item::{BatchContext, BatchRecord, ClaimState, ItemCheckpoint, ItemRecord, ItemStatus};

use crate::state::{BatchId, Digest, ItemId, Serial, WriteRecord};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum LedgerChange {
    Batch(BatchRecord),
    Item(Box<ItemRecord>),
    /// Sets the state of this run's claim on a key.
    Claim {
        key: Arc<str>,
        owner: Digest,
        state: ClaimState,
    },
    /// Deletes the batches that a repeat supersedes, and their items: those from `first_batch` on that have `ancestor`
    /// among their ancestors and not `except`.
    Supersede {
        first_batch: BatchId,
        ancestor: Serial,
        except: Option<Serial>,
    },
}

/// The changes since the last save.
#[derive(Debug, Default)]
pub struct LedgerChanges {
    /// To be applied in order.
    pub changes: Vec<LedgerChange>,
    /// The latest version of each write.
    pub writes: Vec<WriteRecord>,
}

impl LedgerChanges {
    pub fn put_write(&mut self, record: WriteRecord) {
        match self.writes.iter_mut().rev().find(|other| other.id == record.id) {
            Some(existing) => *existing = record,
            None => self.writes.push(record),
        }
    }

    /// Adds an item, or extends the range before it.
    pub fn put_item(&mut self, record: ItemRecord) {
        if let Some(LedgerChange::Item(previous)) = self.changes.last_mut()
            && previous.try_extend(&record)
        {
            return;
        }
        self.changes.push(LedgerChange::Item(Box::new(record)));
    }
}

/// A driver answers from the run's committed records. Before any query but `Writes`, it commits those that are not.
#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    /// The write with this `id`, and the latest ones in doubt with this `occurrence` or `content`.
    Writes {
        id: Digest,
        occurrence: Digest,
        content: Digest,
    },
    WriteByNumber(u64),
    Batch(BatchId),
    /// In the order of their ids.
    Items {
        filter: ItemFilter,
        batch: Option<BatchId>,
        after: Option<ItemId>,
        limit: u64,
        with_checkpoints: bool,
    },
    /// With their checkpoints.
    ItemsById(Vec<ItemId>),
    ItemsByKey {
        batch: Option<BatchId>,
        keys: Vec<Arc<str>>,
    },
    /// The items of any batch that have a record of their own at this index.
    ItemsByIndex(u64),
    /// Counts the items that are set aside.
    SetAsideCount(Option<BatchId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemFilter {
    Any,
    SetAside,
    /// `pending`, `failed` or `in_doubt`.
    Unresolved,
}

/// A query fills the fields that it asks about.
#[derive(Debug, Default)]
pub struct QueryResult {
    pub writes: Vec<WriteRecord>,
    pub batch: Option<BatchRecord>,
    pub items: Vec<ItemRecord>,
    pub set_aside_count: u64,
    /// Of the items set aside.
    pub in_doubt_count: u64,
}

/// The answer to a claim on a key.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimResult {
    Granted,
    Taken {
        run: String,
        state: ClaimState,
    },
    /// The key is free, and this run has it with other leading zeros.
    Respelled {
        run: String,
    },
}
