//! Where the records of writes are stored.
//!
//! A run with few writes keeps them in its own row, which each commit rewrites anyway. Past a limit, all move to their table.

use super::Ledger;
use crate::Result;
use retoma_machine::{Digest, ItemId, WriteRecord, WriteStatus};
use retoma_mask::Sealed;
use retoma_model::to_json;
use retoma_store::LedgerUpdate;

const MAX_INLINE_BYTES: usize = 3000;

/// All the writes of a run, in the order of their numbers, for as long as they are in its row.
#[derive(Default)]
pub(crate) struct InlineWrites {
    records: Vec<WriteRecord>,
    pub sealed: Option<Sealed>,
}

impl Ledger {
    pub(crate) fn open_inline_writes(&self, run: &str, sealed: Sealed) -> Result<InlineWrites> {
        Ok(InlineWrites { records: self.access.decrypt_json(run, &sealed)?, sealed: Some(sealed) })
    }

    /// Applies `changed` to `inline`, or else returns it as updates of the table.
    pub(crate) fn seal_writes(
        &self,
        inline: &mut Option<InlineWrites>,
        mut changed: Vec<WriteRecord>,
    ) -> Vec<LedgerUpdate> {
        if let Some(InlineWrites { records, sealed }) = inline.as_mut().filter(|_| !changed.is_empty()) {
            for write in changed.drain(..) {
                match records.binary_search_by_key(&write.number, |record| record.number) {
                    Ok(index) => records[index] = write,
                    Err(index) => records.insert(index, write),
                }
            }
            match to_json(records) {
                json if json.len() <= MAX_INLINE_BYTES => *sealed = Some(self.access.key.seal(&json)),
                _ => (changed, *inline) = (std::mem::take(records), None),
            }
        }
        let to_update = |write: WriteRecord| LedgerUpdate::Write {
            number: write.number,
            id_hash: self.hash_digest(write.id),
            status: write.get_status().as_str(),
            doubt: write.is_in_doubt().then(|| (self.hash_digest(write.occurrence), self.hash_digest(write.content))),
            item: write.items.last().map(|item| (item.batch, item.index)),
            body: self.access.key.seal(&to_json(&write)),
        };
        changed.into_iter().map(to_update).collect()
    }

    async fn get_inline_writes(&self, run: &str) -> Result<Option<Vec<WriteRecord>>> {
        let sealed = self.access.store.get_inline_writes(run).await?;
        sealed.map(|sealed| self.access.decrypt_json(run, &sealed)).transpose()
    }

    fn open_writes(&self, run: &str, bodies: &[Sealed]) -> Result<Vec<WriteRecord>> {
        bodies.iter().map(|body| self.access.decrypt_json(run, body)).collect()
    }

    /// Up to `limit` writes from the number `first` on.
    pub(super) async fn get_writes(
        &self,
        run: &str,
        status: Option<WriteStatus>,
        first: u64,
        limit: u64,
    ) -> Result<Vec<WriteRecord>> {
        let Some(inline) = self.get_inline_writes(run).await? else {
            return self.open_writes(
                run,
                &self.access.store.get_writes(run, status.map(WriteStatus::as_str), first, limit).await?,
            );
        };
        let is_selected =
            |write: &WriteRecord| write.number >= first && status.is_none_or(|status| status == write.get_status());
        Ok(inline.into_iter().filter(is_selected).take(limit as usize).collect())
    }

    pub(super) async fn get_item_writes(&self, run: &str, item: ItemId, limit: u64) -> Result<Vec<WriteRecord>> {
        let stored = self.access.store.get_item_writes(run, (item.batch, item.index), limit).await?;
        if !stored.is_empty() {
            return self.open_writes(run, &stored);
        }
        let inline = self.get_inline_writes(run).await?.into_iter().flatten();
        Ok(inline.filter(|write| write.items.last() == Some(&item)).collect())
    }

    /// The write with this id, and those in doubt with this occurrence or content, latest first.
    pub(super) async fn find_writes(
        &self,
        run: &str,
        digests @ [id, occurrence, content]: [Digest; 3],
    ) -> Result<Vec<WriteRecord>> {
        let stored = self.access.store.find_writes(run, digests.map(|digest| self.hash_digest(digest))).await?;
        if !stored.is_empty() {
            return self.open_writes(run, &stored);
        }
        let is_match = |write: &WriteRecord| {
            write.id == id || write.is_in_doubt() && (write.occurrence == occurrence || write.content == content)
        };
        Ok(self.get_inline_writes(run).await?.into_iter().flatten().rev().filter(is_match).collect())
    }
}
