//! The committed ledger of a virtual run.

use retoma_machine::{
    BatchId, BatchRecord, ClaimResult, ClaimState, Digest, Item, ItemFilter, ItemId, ItemRecord, ItemStatus,
    LedgerChange, LedgerChanges, Query, QueryResult, WriteRecord,
};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

#[derive(Default)]
pub struct MemoryLedger {
    batches: BTreeMap<BatchId, BatchRecord>,
    items: BTreeMap<ItemId, ItemRecord>,
    /// By number.
    pub writes: BTreeMap<u64, WriteRecord>,
    /// The numbers of the writes that have had a digest as their id, occurrence or content.
    write_index: HashMap<Digest, Vec<u64>>,
    /// The owner is `None` for the claim of an earlier run.
    claims: HashMap<Arc<str>, (Option<Digest>, ClaimState)>,
}

fn get_bounds(batch: Option<BatchId>) -> std::ops::RangeInclusive<ItemId> {
    ItemId { batch: batch.unwrap_or(0), index: 0 }..=ItemId { batch: batch.unwrap_or(u64::MAX), index: u64::MAX }
}

impl MemoryLedger {
    pub(super) fn new(delivered_keys: impl Iterator<Item = Arc<str>>) -> Self {
        Self { claims: delivered_keys.map(|key| (key, (None, ClaimState::Delivered))).collect(), ..Self::default() }
    }

    pub(super) fn apply(&mut self, LedgerChanges { changes, writes }: LedgerChanges) {
        for change in changes {
            match change {
                LedgerChange::Batch(batch) => _ = self.batches.insert(batch.id, batch),
                LedgerChange::Item(record) => _ = self.items.insert(record.get_id(), *record),
                LedgerChange::Claim { key, owner, state } => {
                    let own = self.claims.get_mut(&key).filter(|claim| claim.0 == Some(owner) && !claim.1.is_final());
                    own.into_iter().for_each(|claim| claim.1 = state);
                }
                LedgerChange::Supersede { first_batch, ancestor, except } => {
                    let is_superseded = |_: &_, batch: &mut BatchRecord| {
                        batch.ancestors.contains(&ancestor)
                            && except.is_none_or(|except| !batch.ancestors.contains(&except))
                    };
                    for (id, _) in self.batches.extract_if(first_batch.., is_superseded) {
                        self.items.extract_if(get_bounds(Some(id)), |_, _| true).for_each(drop);
                    }
                }
            }
        }
        for write in writes {
            for digest in [write.id, write.occurrence, write.content] {
                let numbers = self.write_index.entry(digest).or_default();
                numbers.extend((numbers.last() != Some(&write.number)).then_some(write.number));
            }
            self.writes.insert(write.number, write);
        }
    }

    pub(super) fn claim_key(&mut self, key: Arc<str>, owner: Digest) -> ClaimResult {
        match self.claims.get(&key).copied() {
            None | Some((_, ClaimState::Released)) => _ = self.claims.insert(key, (Some(owner), ClaimState::Active)),
            Some((holder, state)) if holder == Some(owner) && !state.is_final() => {}
            Some((holder, state)) => {
                return ClaimResult::Taken { run: holder.map_or("earlier", |_| "test").into(), state };
            }
        }
        ClaimResult::Granted
    }

    pub(super) fn answer(&self, query: &Query) -> QueryResult {
        let mut result = QueryResult::default();
        let get_items = |batch| self.items.range(get_bounds(batch)).map(|(_, record)| record);
        match *query {
            Query::Writes { id, occurrence, content } => {
                let find = |digest, is_match: &dyn Fn(&WriteRecord) -> bool| {
                    let candidates = self.write_index.get(&digest)?.iter().map(|number| &self.writes[number]);
                    candidates.filter(|write| is_match(write)).max_by_key(|write| write.number).cloned()
                };
                result.writes.extend(find(id, &|write| write.id == id));
                result.writes.extend(find(occurrence, &|write| write.occurrence == occurrence && write.is_in_doubt()));
                result.writes.extend(find(content, &|write| write.content == content && write.is_in_doubt()));
            }
            Query::WriteByNumber(number) => result.writes.extend(self.writes.get(&number).cloned()),
            Query::Batch(id) => result.batch = self.batches.get(&id).cloned(),
            Query::Items { filter, batch, after, limit, .. } => {
                let is_selected = |record: &&ItemRecord| match filter {
                    ItemFilter::Any => true,
                    ItemFilter::SetAside => record.checkpoint.is_some(),
                    ItemFilter::Unresolved => !record.status.is_closed(),
                };
                let (first, last) = get_bounds(batch).into_inner();
                let later = self.items.range(after.unwrap_or(first)..=last).filter(|(id, _)| Some(**id) != after);
                result.items =
                    later.map(|(_, record)| record).filter(is_selected).take(limit as usize).cloned().collect();
            }
            Query::ItemsById(ref ids) => {
                result.items = ids.iter().filter_map(|id| self.items.get(id)).cloned().collect()
            }
            Query::ItemsByKey { batch, ref keys } => {
                let has_key = |record: &&ItemRecord| record.item.key.as_ref().is_some_and(|key| keys.contains(key));
                result.items = get_items(batch).filter(has_key).cloned().collect();
            }
            Query::ItemsByIndex(index) => {
                result.items = get_items(None).filter(|record| record.item.index == index).cloned().collect()
            }
            Query::SetAsideCount(batch) => {
                for record in get_items(batch).filter(|record| record.checkpoint.is_some()) {
                    result.set_aside_count += 1;
                    result.in_doubt_count += u64::from(record.status == ItemStatus::InDoubt);
                }
            }
        }
        result
    }

    pub fn get_set_aside(&self) -> impl Iterator<Item = &ItemRecord> {
        self.items.values().filter(|record| record.checkpoint.is_some())
    }

    /// One record for each item, including those in ranges and those that have not started.
    pub fn list_items(&self) -> Vec<ItemRecord> {
        let mut items = BTreeMap::new();
        let mut add_plain = |batch: &BatchRecord, indexes: std::ops::Range<u64>, status| {
            let records = indexes
                .map(|index| ItemRecord::new(batch.id, batch.step.clone(), Item { index, ..Item::default() }, status));
            items.extend(records.map(|record| (record.get_id(), record)));
        };
        self.batches.values().for_each(|batch| add_plain(batch, 0..batch.total.unwrap_or(0), ItemStatus::Pending));
        for (id, record) in &self.items {
            add_plain(&self.batches[&id.batch], id.index..id.index + record.range_length.unwrap_or(0), record.status);
        }
        items.extend(self.items.clone().into_iter().filter(|(_, record)| record.range_length.is_none()));
        items.into_values().collect()
    }
}
