//! Finds the items and writes that an operator names.

use super::{Planner, Refusal, TaskPerformer};
use crate::ledger::{ItemFilter, ItemRecord, Query};
use crate::state::{BatchId, ItemId};

const PAGE_SIZE: u64 = 1000;

pub struct Target {
    /// For a write: the innermost item around it that is set aside, if any is.
    pub record: Option<ItemRecord>,
    pub write_number: Option<u64>,
}

impl<P: TaskPerformer> Planner<'_, P> {
    pub(super) async fn find_targets(&mut self) -> Result<Vec<Target>, Refusal> {
        let mut targets = Vec::new();
        for selector in self.request.items.clone() {
            targets.push(Target { record: Some(self.find_item(&selector).await?), write_number: None });
        }
        for reference in self.request.writes.clone() {
            targets.push(self.find_write(reference).await?);
        }
        if self.request.discards {
            for batch in targets
                .iter()
                .filter_map(|target| Some(target.record.as_ref()?.batch))
                .collect::<std::collections::BTreeSet<_>>()
            {
                let report = self.query(Query::Batch(batch)).await?.batch.and_then(|batch| batch.report);
                self.machine.shared.state.stale_reports.extend(report);
            }
        }
        Ok(targets)
    }

    async fn find_item(&mut self, selector: &str) -> Result<ItemRecord, Refusal> {
        let selector = selector.trim();
        let key = selector.strip_prefix("key ").unwrap_or(selector);
        let mut matches = self.query(Query::ItemsByKey { batch: None, keys: vec![key.into()] }).await?.items;
        if matches.is_empty() {
            matches = self.find_by_position(selector).await?;
        }
        // Of several, a person means the one that needs attention.
        if matches.iter().any(|record| !record.status.is_closed()) {
            matches.retain(|record| !record.status.is_closed());
        }
        let id = match &matches[..] {
            [] => return Err(Refusal::UnknownItem(selector.into())),
            [first, ..] if matches.len() == 1 || first.status.is_closed() => first.get_id(),
            _ => {
                let matches = matches.iter().take(10).map(|record| format!("#{}", record.get_id())).collect();
                return Err(Refusal::AmbiguousItem { selector: selector.into(), matches });
            }
        };
        let record = self
            .query(Query::ItemsById(vec![id]))
            .await?
            .items
            .pop()
            .ok_or_else(|| Refusal::UnknownItem(selector.into()))?;
        // The run may have forgotten the marks of an item that is over.
        self.machine.shared.sensitive.restore(&record.sensitive_values);
        self.machine.shared.sensitive.mark_named(&self.machine.program, "", &record.item.value, false);
        Ok(record)
    }

    async fn find_by_position(&mut self, selector: &str) -> Result<Vec<ItemRecord>, Refusal> {
        if let Some(row) = selector.strip_prefix("row").and_then(|row| row.trim_start_matches([' ', ':']).parse().ok())
        {
            let mut matches = Vec::new();
            self.scan_items(ItemFilter::Unresolved, None, |record| {
                matches.extend((record.item.row == Some(row)).then_some(record))
            })
            .await?;
            return Ok(matches);
        }
        let explicit = selector.strip_prefix('#').or(selector.strip_prefix("item "));
        if let Some(id) = explicit.and_then(|id| id.parse::<ItemId>().ok()) {
            return Ok(self.query(Query::ItemsById(vec![id])).await?.items);
        }
        let Ok(index) = explicit.unwrap_or(selector).parse() else { return Ok(Vec::new()) };
        let mut matches = self.query(Query::ItemsByIndex(index)).await?.items;
        // Where keys are numbers, a mistyped key must not select another item by its index.
        let has_numeric_key =
            |record: &ItemRecord| record.item.key.as_ref().is_some_and(|key| key.parse::<u64>().is_ok());
        matches.retain(|record| explicit.is_some() || !has_numeric_key(record));
        Ok(matches)
    }

    async fn find_write(&mut self, reference: String) -> Result<Target, Refusal> {
        let number = reference.split_once('.').and_then(|(number, _)| number.parse().ok());
        let writes = match number {
            Some(number) => self.query(Query::WriteByNumber(number)).await?.writes,
            None => Vec::new(),
        };
        let Some(write) = writes.first() else { return Err(Refusal::UnknownWrite(reference)) };
        if !write.is_in_doubt() || write.get_reference() != reference {
            let current = format!("{} as {}", write.get_reference(), write.get_status().as_str());
            return Err(Refusal::StaleWrite { reference, current });
        } else if self.request.verdict.is_none() {
            return Err(Refusal::NeedsVerdict(format!("write {reference}")));
        }
        if let Some(number) = write.part_of
            && let Some(block) =
                self.query(Query::WriteByNumber(number)).await?.writes.pop_if(|block| block.is_in_doubt())
        {
            return Err(Refusal::PartOfBlock { reference, block: block.get_reference() });
        }
        let mut around = self.query(Query::ItemsById(write.items.clone())).await?.items;
        around.retain(|record| record.checkpoint.is_some());
        Ok(Target { record: around.pop(), write_number: number })
    }

    /// Visits items a page at a time, without their checkpoints.
    pub(super) async fn scan_items(
        &mut self,
        filter: ItemFilter,
        batch: Option<BatchId>,
        mut visit: impl FnMut(ItemRecord),
    ) -> Result<(), Refusal> {
        let mut after = None;
        loop {
            let page = self
                .query(Query::Items { filter, batch, after, limit: PAGE_SIZE, with_checkpoints: false })
                .await?
                .items;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(last.get_id());
            page.into_iter().for_each(&mut visit);
        }
    }
}
