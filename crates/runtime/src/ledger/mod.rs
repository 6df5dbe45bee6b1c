//! The ledger in the store: sealing the machine's changes, answering its queries, and showing the records to people.

mod export;
mod listing;
mod selection;
mod views;
mod writes;

pub use listing::ItemPage;
pub(crate) use listing::{count_items, count_set_aside};
pub use views::{FailureGroup, ItemCounts, ItemView, WriteView};
pub(crate) use writes::InlineWrites;

use crate::Result;
use crate::store_access::StoreAccess;
use retoma_machine::{
    BatchId, ClaimResult, ClaimState, Digest, ItemFilter, ItemId, ItemRecord, ItemStatus, LedgerChange, Query,
    QueryResult,
};
use retoma_mask::Masker;
use retoma_model::spelling::get_zero_paddings;
use retoma_model::to_json;
use retoma_store::{ItemRange, ItemRow, LedgerUpdate, StoredItem};
use std::sync::Arc;

/// Enough to tell that a key is ambiguous, and to list some of its items.
const MAX_ITEMS_PER_KEY: u64 = 1000;

pub struct Ledger {
    access: Arc<StoreAccess>,
}

fn to_bounds(batch: Option<BatchId>) -> (u64, u64) {
    batch.map_or((0, u64::MAX), |batch| (batch, batch))
}

impl Ledger {
    pub(crate) fn new(access: Arc<StoreAccess>) -> Self {
        Self { access }
    }

    /// Keys and contents are data too, so the store gets only keyed hashes of them.
    fn hash(&self, bytes: impl AsRef<[u8]>) -> String {
        self.access.key.name(bytes.as_ref())
    }

    fn hash_digest(&self, digest: Digest) -> String {
        self.hash(digest.0.to_le_bytes())
    }

    fn hash_claim(&self, flow: &str, key: &str) -> String {
        self.hash(to_json(&("claim", flow, key)))
    }

    pub(crate) fn seal_changes(&self, flow: &str, changes: Vec<LedgerChange>, masker: &Masker) -> Vec<LedgerUpdate> {
        let key = &self.access.key;
        let seal_change = |change| match change {
            LedgerChange::Batch(batch) => LedgerUpdate::Batch {
                body: key.seal(&to_json(&batch)),
                number: batch.id,
                step: batch.step.to_string(),
                ancestors: batch.ancestors,
                total: batch.total,
                report_hash: batch.report.map(|path| self.hash(path)),
            },
            LedgerChange::Item(record) => self.seal_item(&record, masker),
            LedgerChange::Claim { key, owner, state } => LedgerUpdate::Claim {
                name: self.hash_claim(flow, &key),
                owner: self.hash_digest(owner),
                state: state.as_str(),
            },
            LedgerChange::Supersede { first_batch, ancestor, except } => {
                LedgerUpdate::DeleteBatches { first_batch, ancestor, except }
            }
        };
        changes.into_iter().map(seal_change).collect()
    }

    fn seal_item(&self, record: &ItemRecord, masker: &Masker) -> LedgerUpdate {
        let (key, unmasked) = (&self.access.key, views::ItemFields::new(record));
        let masked = masker.mask(unmasked.clone());
        let cause_hash = record
            .error
            .as_ref()
            .filter(|_| matches!(record.status, ItemStatus::Failed | ItemStatus::InDoubt))
            .map(|_| self.hash(masked.get_cause(record.status)));
        LedgerUpdate::Item {
            row: ItemRow {
                position: (record.batch, record.item.index),
                body: key.seal(&to_json(record)),
                masked: (*masked != unmasked).then(|| key.seal(&to_json(&masked))),
                checkpoint: record.checkpoint.as_deref().map(|json| key.seal(json)),
            },
            span: record.range_length.unwrap_or(1),
            status: record.status.as_str(),
            key_hash: record.item.key.as_deref().map(|key| self.hash(key)),
            cause_hash,
        }
    }

    fn open_item(&self, run: &str, StoredItem { row, .. }: StoredItem) -> Result<ItemRecord> {
        let checkpoint = row.checkpoint.map(|sealed| self.access.decrypt(run, &sealed)).transpose()?;
        Ok(ItemRecord { checkpoint, ..self.access.decrypt_json(run, &row.body)? })
    }

    pub(crate) async fn answer(&self, run: &str, query: &Query) -> Result<QueryResult> {
        let (store, mut result) = (&self.access.store, QueryResult::default());
        let mut items = Vec::new();
        match *query {
            Query::Writes { id, occurrence, content } => {
                result.writes = self.find_writes(run, [id, occurrence, content]).await?
            }
            Query::WriteByNumber(number) => {
                result.writes = self.get_writes(run, None, number, u64::from(number > 0)).await?
            }
            Query::Batch(id) => {
                result.batch =
                    store.get_batch(run, id).await?.map(|body| self.access.decrypt_json(run, &body)).transpose()?;
            }
            Query::Items { filter, batch, after, limit, with_checkpoints } => {
                items = self.get_stored_items(run, filter, batch, after, limit, with_checkpoints).await?;
            }
            Query::ItemsById(ref ids) => {
                items = store.get_items_at(run, ids.iter().map(|id| (id.batch, id.index))).await?
            }
            Query::ItemsByKey { batch, ref keys } => {
                // Within one batch, only the first item with a key matters.
                let (hashes, limit) = (
                    keys.iter().map(|key| self.hash(&**key)).collect(),
                    if batch.is_some() { 1 } else { MAX_ITEMS_PER_KEY },
                );
                items = store.get_items_by_key(run, hashes, to_bounds(batch), limit).await?;
            }
            Query::ItemsByIndex(index) => items = store.get_items_by_index(run, index).await?,
            Query::SetAsideCount(batch) => {
                (result.set_aside_count, result.in_doubt_count) = count_set_aside(store, run, batch).await?
            }
        }
        result.items = items.into_iter().map(|item| self.open_item(run, item)).collect::<Result<_>>()?;
        Ok(result)
    }

    async fn get_stored_items(
        &self,
        run: &str,
        filter: ItemFilter,
        batch: Option<BatchId>,
        after: Option<ItemId>,
        limit: u64,
        with_checkpoints: bool,
    ) -> Result<Vec<StoredItem>> {
        let statuses: &[_] = match filter {
            ItemFilter::Any => &[None],
            ItemFilter::SetAside => &[Some(ItemStatus::Failed), Some(ItemStatus::InDoubt)],
            ItemFilter::Unresolved => &[Some(ItemStatus::Pending), Some(ItemStatus::Failed), Some(ItemStatus::InDoubt)],
        };
        let (first_batch, last_batch) = to_bounds(batch);
        let first = after.map_or((first_batch, 0), |after| (after.batch, after.index.saturating_add(1)));
        let mut items = Vec::new();
        for status in statuses.iter().map(|status| status.map(ItemStatus::as_str)) {
            let range = ItemRange {
                status,
                only_set_aside: filter == ItemFilter::SetAside,
                first,
                last_batch,
                limit,
                with_checkpoints,
            };
            items.extend(self.access.store.get_items(run, range).await?);
        }
        items.sort_by_key(|item| item.row.position);
        items.truncate(usize::try_from(limit).unwrap_or(usize::MAX));
        Ok(items)
    }

    pub(crate) async fn claim_key(&self, run: &str, flow: &str, key: &str, owner: Digest) -> Result<ClaimResult> {
        let (store, name) = (&self.access.store, self.hash_claim(flow, key));
        // A spreadsheet drops leading zeros, which must not make a delivered key look new.
        let mut names: Vec<_> = get_zero_paddings(key).iter().map(|key| self.hash_claim(flow, key)).collect();
        if !names.is_empty() {
            names.push(name.clone());
            let claims = store.find_key_claims(&names).await?;
            if claims.iter().all(|(other, _)| *other != name)
                && let Some((_, run)) = claims.into_iter().find(|(_, holder)| holder != run)
            {
                return Ok(ClaimResult::Respelled { run });
            }
        }
        let holder = store.claim_key(&name, run, &self.hash_digest(owner)).await?;
        Ok(holder.map_or(ClaimResult::Granted, |(run, state)| ClaimResult::Taken {
            run,
            state: ClaimState::parse(&state).unwrap_or(ClaimState::Held),
        }))
    }
}
