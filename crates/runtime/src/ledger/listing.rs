//! Pages and counts of items and writes. None of this loads a run's state.

use super::views::{FailureGroup, ItemCounts, ItemFields, ItemView, WriteView};
use super::{Ledger, to_bounds};
use crate::Result;
use retoma_machine::{BatchId, ItemFilter, ItemId, ItemRecord, ItemStatus, WriteStatus};
use retoma_mask::Masked;
use retoma_store::{BatchLine, ItemRange, Store, StoredItem};

const BATCHES_PER_READ: u64 = 100;
const MIN_ROWS_PER_READ: u64 = 256;

pub struct ItemPage {
    pub items: Masked<Vec<ItemView>>,
    /// Where the next page starts. `None` after the last one.
    pub next: Option<ItemId>,
}

pub(crate) async fn count_items(store: &Store, run: &str) -> Result<ItemCounts> {
    let mut counts = ItemCounts::default();
    for (status, count) in store.count_items(run).await? {
        *counts.get_mut(ItemStatus::parse(&status).unwrap_or(ItemStatus::Pending)) += count;
    }
    Ok(counts)
}

/// The number of items set aside, and how many of them are in doubt.
pub(crate) async fn count_set_aside(store: &Store, run: &str, batch: Option<BatchId>) -> Result<(u64, u64)> {
    let failed_count = store.count_set_aside(run, ItemStatus::Failed.as_str(), to_bounds(batch)).await?;
    let in_doubt_count = store.count_set_aside(run, ItemStatus::InDoubt.as_str(), to_bounds(batch)).await?;
    Ok((failed_count + in_doubt_count, in_doubt_count))
}

impl Ledger {
    pub(super) fn to_view(&self, run: &str, stored: &StoredItem) -> Result<ItemView> {
        let record: ItemRecord = self.access.decrypt_json(run, &stored.row.body)?;
        let fields = match &stored.row.masked {
            Some(masked) => self.access.decrypt_json(run, masked)?,
            None => ItemFields::new(&record),
        };
        Ok(ItemView::new(record, fields, stored.is_set_aside))
    }

    /// Up to `limit` items from `first` on, in the order of their batches and indexes.
    pub async fn list_items(
        &self,
        run: &str,
        status: Option<ItemStatus>,
        first: Option<ItemId>,
        limit: u64,
    ) -> Result<ItemPage> {
        self.list_batch_items(run, status, first.unwrap_or(ItemId { batch: 0, index: 0 }), u64::MAX, limit).await
    }

    pub(super) async fn list_batch_items(
        &self,
        run: &str,
        status: Option<ItemStatus>,
        first: ItemId,
        last_batch: BatchId,
        limit: u64,
    ) -> Result<ItemPage> {
        let (store, count, mut items) = (&self.access.store, limit as usize + 1, Vec::new());
        let has_row_for_each = match status {
            None | Some(ItemStatus::Succeeded) => false,
            Some(ItemStatus::Pending) => store.count_items(run).await?.contains(&(String::new(), 0)),
            Some(_) => true,
        };
        if let Some(status) = status.filter(|_| has_row_for_each) {
            let (status, first) = (Some(status.as_str()), (first.batch, first.index));
            let range = ItemRange {
                status,
                only_set_aside: false,
                first,
                last_batch,
                limit: limit + 1,
                with_checkpoints: false,
            };
            items = store
                .get_items(run, range)
                .await?
                .iter()
                .map(|stored| self.to_view(run, stored))
                .collect::<Result<_>>()?;
        } else {
            let mut next_batch = first.batch;
            while items.len() < count && next_batch <= last_batch {
                let batches = store
                    .get_batches(run, next_batch, BATCHES_PER_READ.min((last_batch - next_batch).saturating_add(1)))
                    .await?;
                let Some(last) = batches.last() else { break };
                next_batch = last.number + 1;
                for batch in batches.iter().take_while(|batch| batch.number <= last_batch) {
                    let first_index = if batch.number == first.batch { first.index } else { 0 };
                    self.scan_batch(run, batch, first_index, status, count, &mut items).await?;
                }
            }
        }
        let next = items.get(limit as usize).map(|item| ItemId { batch: item.batch, index: item.index });
        items.truncate(limit as usize);
        Ok(ItemPage { items: Masked::from_store(items), next })
    }

    /// Adds a batch's items from `index` on until there are `count`. It expands ranges, and fills gaps with pending items.
    async fn scan_batch(
        &self,
        run: &str,
        batch: &BatchLine,
        mut index: u64,
        status: Option<ItemStatus>,
        count: usize,
        items: &mut Vec<ItemView>,
    ) -> Result<()> {
        let (store, number) = (&self.access.store, batch.number);
        let is_selected = |candidate: ItemStatus| status.is_none_or(|status| status == candidate);
        let add_pending = |items: &mut Vec<ItemView>, indexes: std::ops::Range<u64>| {
            let indexes = indexes.filter(|_| batch.total.is_some() && is_selected(ItemStatus::Pending));
            let pending =
                indexes.map(|index| ItemView::without_record(number, &batch.step, index, None, ItemStatus::Pending));
            items.extend(pending.take(count.saturating_sub(items.len())));
        };
        let mut rows = Vec::from_iter(if index > 0 && items.len() < count {
            store.get_item_before(run, (number, index)).await?
        } else {
            None
        });
        while items.len() < count {
            let (first, limit) = ((number, index), MIN_ROWS_PER_READ.max((count - items.len()) as u64));
            let page = store.get_items(
                run,
                ItemRange {
                    // Any other selection needs all rows, to find the gaps between them.
                    status: status.filter(|status| *status == ItemStatus::Succeeded).map(ItemStatus::as_str),
                    only_set_aside: false,
                    first,
                    last_batch: number,
                    limit,
                    with_checkpoints: false,
                },
            );
            let page = page.await?;
            let is_last_page = (page.len() as u64) < limit;
            rows.extend(page);
            for stored in rows.drain(..) {
                let (start, end) = (stored.row.position.1, stored.row.position.1 + stored.span);
                add_pending(items, index..start);
                if end > index && items.len() < count && ItemStatus::parse(&stored.status).is_some_and(is_selected) {
                    let view = self.to_view(run, &stored)?;
                    let create_member = |member: u64| match stored.span {
                        1 => view.clone(),
                        _ => ItemView::without_record(
                            number,
                            &batch.step,
                            member,
                            view.row.map(|row| row + member - start),
                            view.status,
                        ),
                    };
                    items.extend((index.max(start)..end).map(create_member).take(count - items.len()));
                }
                index = index.max(end);
            }
            if is_last_page {
                add_pending(items, index..batch.total.unwrap_or(0));
                break;
            }
        }
        Ok(())
    }

    pub(crate) async fn list_set_aside(&self, run: &str, limit: u64) -> Result<Vec<ItemView>> {
        let stored = self.get_stored_items(run, ItemFilter::SetAside, None, None, limit, false).await?;
        stored.iter().map(|stored| self.to_view(run, stored)).collect()
    }

    /// The most frequent causes first.
    pub async fn group_failures(&self, run: &str, limit: u64) -> Result<Masked<Vec<FailureGroup>>> {
        let causes = self.access.store.get_failure_causes(run, limit).await?;
        let examples = self.access.store.get_items_at(run, causes.iter().map(|(_, _, first)| *first)).await?;
        let to_group = |((id, count, _), stored): (&(String, u64, _), &StoredItem)| {
            Ok(FailureGroup { id: id.clone(), count: *count, first: self.to_view(run, stored)? })
        };
        causes.iter().zip(&examples).map(to_group).collect::<Result<_>>().map(Masked::from_store)
    }

    /// Up to `limit` writes from the number `first` on.
    pub async fn list_writes(
        &self,
        run: &str,
        status: Option<WriteStatus>,
        first: u64,
        limit: u64,
    ) -> Result<Masked<Vec<WriteView>>> {
        Ok(Masked::from_store(self.get_writes(run, status, first, limit).await?.into_iter().map(Into::into).collect()))
    }
}
