//! Items and writes as people and programs see them.

use crate::result::redact_error;
use retoma_machine::{Item, ItemId, ItemRecord, ItemStatus, Send, WriteRecord, WriteStatus};
use retoma_mask::{Masker, Redact};
use retoma_model::{ErrorKind, ErrorReport, get_server_reason};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_REASON_BYTES: usize = 300;

/// The parts of an item's record that can hold a run's data.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ItemFields {
    key: Option<String>,
    value: Value,
    error: Option<ErrorReport>,
    /// The error's text without any advice, or the record's note.
    text: Option<String>,
}

impl ItemFields {
    pub fn new(record: &ItemRecord) -> Self {
        Self {
            key: record.item.key.as_deref().map(String::from),
            value: Value::clone(&record.item.value),
            error: record.error.as_ref().map(|error| error.to_report()),
            text: record.note.clone().or_else(|| record.error.as_ref().map(|error| error.text.clone())),
        }
    }

    fn get_server_reason(&self) -> Option<String> {
        get_server_reason(&self.error.as_ref()?.body, MAX_REASON_BYTES)
    }

    /// Equal for failures that differ only in their numbers, their key or their URL.
    pub fn get_cause(&self, status: ItemStatus) -> String {
        let Some(error) = &self.error else { return String::new() };
        let own_text = self
            .text
            .clone()
            .filter(|_| !matches!(error.kind, ErrorKind::Http | ErrorKind::Network | ErrorKind::Timeout));
        let text = self.get_server_reason().or(own_text).unwrap_or_default();
        let text = self.key.as_deref().filter(|key| key.len() > 2).map_or(text.clone(), |key| text.replace(key, ""));
        let without_numbers: String = text.chars().filter(|c| c.is_alphabetic()).collect();
        format!("{status:?} {} {:?} {} {without_numbers}", error.step, error.kind, error.code)
    }
}

impl Redact for ItemFields {
    fn redact(&mut self, masker: &Masker) {
        self.key.redact(masker);
        self.value.redact(masker);
        self.text.redact(masker);
        self.error.iter_mut().for_each(|error| redact_error(error, masker));
    }
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct ItemView {
    pub index: u64,
    pub key: Option<String>,
    pub status: ItemStatus,
    /// Null for an item that has no record of its own.
    pub item: Value,
    pub error: Option<ErrorReport>,
    /// `key A-17`, `row 5` or `item 3`.
    pub label: String,
    pub row: Option<u64>,
    /// The error's text with the server's own reason, or why the item was skipped or discarded.
    pub reason: Option<String>,
    pub writes_in_doubt: Vec<String>,
    pub set_aside: bool,
    pub batch: u64,
    /// The name of the loop.
    pub step: String,
}

impl ItemView {
    /// `fields` are masked.
    pub(super) fn new(record: ItemRecord, fields: ItemFields, set_aside: bool) -> Self {
        let server_reason = fields
            .get_server_reason()
            .filter(|reason| record.note.is_none() && !fields.text.as_ref().is_some_and(|text| text.ends_with(reason)));
        let Item { index, row, .. } = record.item;
        let visible_key = fields.key.as_deref().filter(|key| *key != retoma_mask::MASK);
        Self {
            label: Item { index, row, key: visible_key.map(Into::into), ..Item::default() }.get_label(),
            reason: fields.text.map(|text| server_reason.map_or(text.clone(), |reason| format!("{text}: {reason}"))),
            key: fields.key,
            item: fields.value,
            error: fields.error,
            status: record.status,
            writes_in_doubt: record.writes_in_doubt,
            batch: record.batch,
            step: record.step.to_string(),
            index,
            row,
            set_aside,
        }
    }

    /// An item in a range, or a pending one that has no row.
    pub(super) fn without_record(batch: u64, step: &str, index: u64, row: Option<u64>, status: ItemStatus) -> Self {
        let record = ItemRecord::new(batch, step.into(), Item { index, row, ..Item::default() }, status);
        let fields = ItemFields::new(&record);
        Self::new(record, fields, false)
    }

    pub fn get_id(&self) -> ItemId {
        ItemId { batch: self.batch, index: self.index }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ItemCounts {
    pub pending: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub in_doubt: u64,
    pub skipped: u64,
    pub discarded: u64,
}

impl ItemCounts {
    pub fn get_mut(&mut self, status: ItemStatus) -> &mut u64 {
        match status {
            ItemStatus::Pending => &mut self.pending,
            ItemStatus::Succeeded => &mut self.succeeded,
            ItemStatus::Failed => &mut self.failed,
            ItemStatus::InDoubt => &mut self.in_doubt,
            ItemStatus::Skipped => &mut self.skipped,
            ItemStatus::Discarded => &mut self.discarded,
        }
    }

    /// The statuses that some item has.
    pub fn iter(mut self) -> impl Iterator<Item = (ItemStatus, u64)> {
        ItemStatus::ALL.into_iter().map(move |status| (status, *self.get_mut(status))).filter(|(_, count)| *count > 0)
    }
}

/// The items that failed for one cause.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct FailureGroup {
    /// Selects these items in a request.
    pub id: String,
    pub count: u64,
    pub first: ItemView,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct WriteView {
    /// Names the write and its last send. A resolution gives this.
    pub id: String,
    pub step: String,
    /// The label of its innermost item.
    pub item: Option<String>,
    /// The idempotency key.
    pub key: Option<String>,
    pub sends: u64,
    pub outcome: WriteStatus,
    /// `verify`, or an operator.
    pub resolved_by: Option<String>,
    pub request: String,
    /// The number of the write of the block around it.
    pub part_of: Option<u64>,
    pub batch: Option<u64>,
    pub index: Option<u64>,
    pub history: Vec<Send>,
    #[serde(skip)]
    pub number: u64,
}

impl From<WriteRecord> for WriteView {
    fn from(record: WriteRecord) -> Self {
        Self {
            id: record.get_reference(),
            outcome: record.get_status(),
            resolved_by: record
                .get_last_resolution()
                .map(|resolution| resolution.operator.clone().unwrap_or("verify".into())),
            step: record.step.to_string(),
            item: record.item_label,
            key: record.shown_key.or(record.key),
            sends: record.send_count,
            request: record.request,
            part_of: record.part_of,
            batch: record.items.last().map(|item| item.batch),
            index: record.items.last().map(|item| item.index),
            history: record.sends,
            number: record.number,
        }
    }
}
