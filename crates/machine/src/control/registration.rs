//! Copies the source of a batch with `key` or `report` into item records, before any item starts.
//!
//! Such a batch then runs from its records. So its pending items can be listed and corrected, and its source may change.

use super::item::get_batch;
use crate::context::{Context, Transition};
use crate::ledger::{ItemFilter, ItemRecord, ItemStatus, Query};
use crate::recording::batches::record_batch;
use crate::state::{Item, ItemId, Stage};
use retoma_flow::ForEach;
use retoma_model::Data;
use std::collections::HashMap;
use std::ops::ControlFlow::Continue;

/// Ends the error of each item whose key is unusable, and so marks its row in an export.
pub const UNSENT_SUFFIX: &str = ", so this item is not sent";
const PAGE_SIZE: usize = 256;

/// Registers some items of the current page. Returns false if the page has none left.
pub fn register_items(cx: &mut Context, config: &ForEach) -> Transition<bool> {
    loop {
        let batch = get_batch(cx)?;
        let Some(mut item) = batch.peek_item(batch.queue.len()).filter(|_| batch.queue.len() < PAGE_SIZE) else {
            break;
        };
        if let Some(template) = &config.key {
            match cx.evaluate_key(template, &config.variable, &item)? {
                Ok(key) => item.key = Some(key),
                Err(text) => item.key_error = Some(format!("{text}{UNSENT_SUFFIX}").into()),
            }
        }
        get_batch(cx)?.queue.push_back(item);
    }
    let batch = get_batch(cx)?;
    let (id, is_first_page) = (batch.id, batch.next_index == 0);
    let keys: Vec<_> = batch.queue.iter().filter_map(|item| item.key.clone()).collect();
    let mut first_holders = HashMap::new();
    if !is_first_page && !keys.is_empty() {
        for ItemRecord { item, .. } in &cx.query(Query::ItemsByKey { batch: Some(id), keys })?.items {
            first_holders.extend(
                item.key.clone().filter(|_| item.key_error.is_none()).map(|key| (key, describe_position(item))),
            );
        }
    }
    let batch = get_batch(cx)?;
    let items = std::mem::take(&mut batch.queue);
    batch.advance(items.len());
    let has_items = !items.is_empty();
    for mut item in items {
        if let Some(key) = &item.key {
            match first_holders.get(key) {
                Some(first) => {
                    item.key_error = Some(format!("the key `{key}` repeats that of {first}{UNSENT_SUFFIX}").into())
                }
                None => _ = first_holders.insert(key.clone(), describe_position(&item)),
            }
        }
        cx.mark_variable(&config.variable, &item.value);
        cx.shared.ledger.put_item(ItemRecord::new(id, cx.step().name.clone(), item, ItemStatus::Pending));
    }
    Continue(has_items)
}

fn describe_position(item: &Item) -> String {
    Item { key: None, ..item.clone() }.get_label()
}

pub fn finish_registration(cx: &mut Context) -> Transition<()> {
    let batch = get_batch(cx)?;
    (batch.stage, batch.total, batch.next_index) = (Stage::Registered, Some(batch.next_index), 0);
    (batch.page, batch.row_numbers) = (Data::default(), Vec::new());
    record_batch(cx, cx.fiber.stack.len() - 1);
    Continue(())
}

/// The next pending item of a registered batch.
pub fn take_next_item(cx: &mut Context) -> Transition<Option<Item>> {
    loop {
        let batch = get_batch(cx)?;
        if let Some(item) = batch.queue.pop_front() {
            batch.next_index = item.index + 1;
            return Continue(Some(item));
        }
        let (id, total) = (batch.id, batch.total.unwrap_or(0));
        if batch.next_index >= total {
            return Continue(None);
        }
        let after = batch.next_index.checked_sub(1).map(|index| ItemId { batch: id, index });
        let (filter, limit) = (ItemFilter::Any, PAGE_SIZE as u64);
        let reply = cx.query(Query::Items { filter, batch: Some(id), after, limit, with_checkpoints: false })?;
        let batch = get_batch(cx)?;
        let pending = reply.items.iter().filter(|record| record.status == ItemStatus::Pending);
        batch.queue = pending.map(|record| record.item.clone()).collect();
        if batch.queue.is_empty() {
            batch.next_index = reply.items.last().map_or(total, |record| record.item.index + 1);
        }
    }
}
