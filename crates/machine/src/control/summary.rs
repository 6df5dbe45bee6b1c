//! The end of a batch: its report, and the summary that derives from its item records.

use super::item::{get_batch, get_config};
use super::source::send_receipts;
use crate::context::{Context, Transition, or_raise, request};
use crate::ledger::{ItemFilter, Query};
use crate::state::{BatchId, Construct, Phase};
use crate::task::Task;
use retoma_model::{Data, Failure};
use serde_json::{Value, json};
use std::ops::ControlFlow::Continue;

/// The length of `failures` in a summary whose failures no step reads.
const MAX_UNREAD_FAILURES: u64 = 1000;

pub fn finish_batch(cx: &mut Context) -> Transition {
    if let Some(selector) = cx.shared.state.chosen_item.as_ref().filter(|_| !cx.shared.state.has_found_chosen_item) {
        let text = format!("--item is `{selector}`, and this loop has no such key, index or row");
        return crate::context::raise(retoma_model::Failure::expression(text));
    }
    send_receipts(cx)?;
    let config = get_config(cx)?;
    let batch = get_batch(cx)?;
    let (id, has_failures, report) = (batch.id, batch.failed_count > 0, batch.report.clone());
    if let Some(path) = report.filter(|path| cx.shared.state.stale_reports.contains(path)) {
        return request(Task::WriteReport { path });
    }
    // Only a resume retries items, and each one sets `may_revisit_writes`.
    let with_results = config.collect && cx.shared.state.may_revisit_writes;
    let limit = if config.are_failures_read { u64::MAX } else { MAX_UNREAD_FAILURES };
    let failures = if has_failures { Some(load_failures(cx, id, limit, with_results)?) } else { None };

    let batch = get_batch(cx)?;
    let mut summary = json!({"success": true, "total": batch.next_index, "failed": 0, "failures": []});
    if config.deduplicate {
        summary["skipped"] = batch.skipped_count.into();
    }
    if config.collect {
        let mut results = vec![Value::Null; batch.next_index as usize];
        if let Value::Array(pairs) = std::mem::take(&mut batch.results).into_value() {
            for mut pair in pairs {
                let slot = pair[0].as_u64().and_then(|index| results.get_mut(index as usize));
                slot.into_iter().for_each(|slot| *slot = pair[1].take());
            }
        }
        summary["results"] = results.into();
    }
    cx.fiber.resources.batches.retain(|batch| batch.id != id);
    cx.frame_mut().construct = Construct::ForEach { batch: None, item: None, action_count: 0 };
    cx.fiber.message = match failures {
        Some(failures) => failures.apply(summary, id),
        None => summary.into(),
    }
    .into();
    Continue(Phase::Pass(None))
}

pub fn accept_report(cx: &mut Context, result: Result<(), Failure>) -> Transition {
    or_raise(result)?;
    if let Some(path) = get_batch(cx)?.report.clone() {
        cx.shared.state.stale_reports.remove(&path);
    }
    Continue(Phase::FinishBatch)
}

/// If `value` is the summary of a batch, that summary as the item records now give it.
pub fn refresh_summary(cx: &mut Context, value: &Data) -> Transition<Option<Data>> {
    let Some(batch) = value.get_tag() else { return Continue(None) };
    let limit = if value.get("failures_omitted").is_some() { MAX_UNREAD_FAILURES } else { u64::MAX };
    let failures = load_failures(cx, batch, limit, value.get("results").is_some())?;
    Continue(Some(failures.apply(Value::clone(value), batch)))
}

/// The part of a summary that a retry can change.
struct Failures {
    count: u64,
    entries: Vec<Value>,
    retry_results: Vec<(usize, Data)>,
}

fn load_failures(cx: &mut Context, batch: BatchId, limit: u64, with_results: bool) -> Transition<Failures> {
    let create_query =
        |filter, limit| Query::Items { filter, batch: Some(batch), after: None, limit, with_checkpoints: false };
    let count = cx.query(Query::SetAsideCount(Some(batch)))?.set_aside_count;
    let set_aside = cx.query(create_query(ItemFilter::SetAside, limit))?;
    let all = if with_results { Some(cx.query(create_query(ItemFilter::Any, u64::MAX))?) } else { None };
    let retried = all.iter().flat_map(|all| &all.items).filter(|record| record.retry_result.is_some());
    set_aside
        .items
        .iter()
        .chain(retried.clone())
        .for_each(|record| cx.shared.sensitive.restore(&record.sensitive_values));
    let entries = set_aside.items.iter().map(|record| {
        let mut entry = json!({"index": record.item.index, "item": *record.item.value, "error": record.error.as_ref().map(|error| error.to_report())});
        record.item.key.iter().for_each(|key| entry["key"] = Value::from(&**key));
        entry
    });
    let retry_results = retried.filter_map(|record| Some((record.item.index as usize, record.retry_result.clone()?)));
    Continue(Failures { count, entries: entries.collect(), retry_results: retry_results.collect() })
}

impl Failures {
    /// The result is tagged with its batch, by which a later retry finds it wherever the flow has saved it.
    fn apply(self, mut summary: Value, batch: BatchId) -> Data {
        let omitted_count = self.count.saturating_sub(self.entries.len() as u64);
        (summary["success"], summary["failed"]) = ((self.count == 0).into(), self.count.into());
        summary["failures"] = self.entries.into();
        if omitted_count > 0 {
            summary["failures_omitted"] = omitted_count.into();
        } else if let Some(fields) = summary.as_object_mut() {
            fields.shift_remove("failures_omitted");
        }
        for (index, result) in self.retry_results {
            let slot = summary.get_mut("results").and_then(|results| results.get_mut(index));
            slot.into_iter().for_each(|slot| *slot = Value::clone(&result));
        }
        Data::with_tag(summary, batch)
    }
}
