//! Items that an operator picks: by their cause, their position, their key or their row.

use super::{ItemPage, ItemView, Ledger, WriteView};
use crate::Result;
use retoma_machine::ItemId;
use retoma_mask::Masked;
use std::collections::HashMap;
use std::ops::Range;

const MAX_LABEL_COUNT: u64 = 300;
const MAX_ITEM_WRITES: u64 = 100;
/// Blank rows above an item put its row this much past its index, at most, for a search by row to find it.
const ROW_SEARCH_WINDOW: u64 = 500;

impl Ledger {
    /// Up to `limit` of the items that fail for a cause, from `first` on. `cause` is the id of a group of failures.
    pub async fn list_cause_ids(
        &self,
        run: &str,
        cause: &str,
        first: Option<ItemId>,
        limit: u64,
    ) -> Result<Vec<ItemId>> {
        let first = first.map_or((0, 0), |first| (first.batch, first.index));
        let positions = self.access.store.get_cause_positions(run, cause, first, limit).await?;
        Ok(positions.into_iter().map(|(batch, index)| ItemId { batch, index }).collect())
    }

    pub async fn list_cause_items(
        &self,
        run: &str,
        cause: &str,
        first: Option<ItemId>,
        limit: u64,
    ) -> Result<ItemPage> {
        let mut ids = self.list_cause_ids(run, cause, first, limit + 1).await?;
        let next = if ids.len() as u64 > limit { ids.pop() } else { None };
        Ok(ItemPage { items: self.get_items(run, &ids).await?, next })
    }

    /// Those of `ids` that have a record of their own.
    pub async fn get_items(&self, run: &str, ids: &[ItemId]) -> Result<Masked<Vec<ItemView>>> {
        let stored = self.access.store.get_items_at(run, ids.iter().map(|id| (id.batch, id.index))).await?;
        stored.iter().map(|stored| self.to_view(run, stored)).collect::<Result<_>>().map(Masked::from_store)
    }

    /// The items whose key or source row is `text`.
    pub async fn find_items(&self, run: &str, text: &str, limit: u64) -> Result<Masked<Vec<ItemView>>> {
        let stored = self.access.store.get_items_by_key(run, vec![self.hash(text)], (0, u64::MAX), limit).await?;
        let mut items = stored.iter().map(|stored| self.to_view(run, stored)).collect::<Result<Vec<_>>>()?;
        if let (Some(row), Some(first)) = (
            text.parse::<u64>().ok().filter(|_| !text.starts_with('0')),
            self.list_items(run, None, None, 1).await?.items.first(),
        ) {
            let start = ItemId { batch: first.batch, index: row.saturating_sub(ROW_SEARCH_WINDOW) };
            let window = self.list_items(run, None, Some(start), ROW_SEARCH_WINDOW).await?.items.into_inner();
            items.extend(window.into_iter().filter(|item| item.row == Some(row) && item.key.as_deref() != Some(text)));
        }
        Ok(Masked::from_store(items))
    }

    /// The label of each item in `indexes`. Empty if the run has several batches, since an index then names no one item.
    pub async fn get_item_labels(&self, run: &str, indexes: Range<u64>) -> Result<HashMap<u64, String>> {
        let [batch] = &self.access.store.get_batches(run, 0, 2).await?[..] else { return Ok(HashMap::new()) };
        let first = Some(ItemId { batch: batch.number, index: indexes.start });
        let page = self.list_items(run, None, first, (indexes.end - indexes.start).min(MAX_LABEL_COUNT)).await?;
        Ok(page.items.into_inner().into_iter().map(|item| (item.index, item.label)).collect())
    }

    pub async fn list_item_writes(&self, run: &str, item: ItemId) -> Result<Masked<Vec<WriteView>>> {
        Ok(Masked::from_store(
            self.get_item_writes(run, item, MAX_ITEM_WRITES).await?.into_iter().map(Into::into).collect(),
        ))
    }
}
