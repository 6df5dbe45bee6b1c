//! Runs the first scripts of a loop for several items in one task.
//!
//! A script has no effect but its result, so one that ran early counts if nothing that it can read has changed since.

use crate::context::{Context, Pipeline};
use crate::state::{ItemId, Stage};
use crate::task::ScriptResult;
use retoma_flow::{Kind, Lane, Name, Reads};
use retoma_model::{Data, Lookahead, Scope, is_larger_than, json_text};
use std::collections::VecDeque;

const MAX_ITEM_COUNT: usize = 1024;
const MAX_ITEM_BYTES: usize = 16 << 10;
/// After results were in vain, this many items run by themselves.
const BACKOFF_COUNT: usize = 64;

/// The item and the variable of its loop, if the step is the first of that loop, and the fiber has the loop itself.
fn find_item<'a>(cx: &Context<'a>) -> Option<(ItemId, &'a Name)> {
    let [.., outer, own] = &cx.fiber.stack[cx.fiber.base_depth..] else { return None };
    let (step, item) = (&cx.program.steps[outer.step], &outer.get_item()?.item);
    let Kind::ForEach(config) = &step.kind else { return None };
    let is_item = |data: &Data| data.identity() == item.value.identity();
    let is_first = step.lane(Lane::Body)?.first() == Some(&own.step);
    let is_pristine = is_item(&cx.fiber.message.data) && cx.get_variable(&config.variable).is_some_and(is_item);
    outer.get_item_id().filter(|_| is_first && is_pristine).map(|id| (id, &config.variable))
}

/// Of all in scope but the item. The values themselves are not kept, or their lists could not grow in place.
fn list_versions(scope: &Scope, variable: &str) -> Vec<(u64, usize)> {
    let names = scope.names.iter().filter(|(name, _)| !matches!(*name, "message" | "index")).map(|(_, value)| value);
    let vars = scope.vars.iter().filter(|(name, _)| **name != *variable).map(|(_, value)| value);
    // `error` is a new null each time.
    let is_null = |value: &&Data| value.get_unparsed_json().is_none() && value.is_null();
    let get_version = |value: &Data| (value.identity(), value.count_changes());
    names.chain(vars).map(|value| if is_null(&value) { (u64::MAX, 0) } else { get_version(value) }).collect()
}

/// The results of the step's scripts, if they have run for this item and in this scope.
pub fn take_results(cx: &mut Context, scope: &Scope) -> Option<Vec<ScriptResult>> {
    let (id, variable) = find_item(cx)?;
    let pipeline = cx.scratch.pipelines.get_mut(&cx.fiber.stack.last()?.step)?;
    let (index, results) = pipeline.results.pop_front()?;
    if (pipeline.batch, index) == (id.batch, id.index) && pipeline.versions == list_versions(scope, variable) {
        return Some(results);
    }
    *pipeline = Pipeline { backoff_count: BACKOFF_COUNT, ..Pipeline::default() };
    None
}

pub fn plan_lookahead(cx: &mut Context, reads: &Reads, scope: &Scope) -> Option<Lookahead> {
    let is_allowed = !reads.clock && cx.shared.cache.breakpoints.is_none() && cx.shared.state.chosen_item.is_none();
    let (id, variable) = find_item(cx).filter(|_| is_allowed)?;
    let batch = cx.fiber.resources.get_batch(id.batch)?;
    let pipeline = cx.scratch.pipelines.entry(cx.fiber.stack.last()?.step).or_default();
    pipeline.backoff_count = pipeline.backoff_count.saturating_sub(1);
    let streamed = batch.page.as_array().filter(|_| batch.stage == Stage::Streaming).into_iter().flatten();
    let next_items = (batch.next_index..)
        .zip(streamed.skip(batch.page_index))
        .chain(batch.queue.iter().map(|item| (item.index, &*item.value)))
        .take(if pipeline.backoff_count > 0 { 0 } else { pipeline.item_count.max(1) })
        .take_while(|(_, item)| !is_larger_than(item, MAX_ITEM_BYTES));
    let items: Vec<_> = next_items.map(|(index, item)| (index, json_text(item))).collect();
    (pipeline.batch, pipeline.versions) = (id.batch, list_versions(scope, variable));
    pipeline.requested_indexes = items.iter().map(|(index, _)| *index).collect();
    Some(Lookahead { variable: variable.clone(), items })
}

/// The next lookahead is twice as long as what has come of this one.
pub fn store_results(cx: &mut Context, results: impl Iterator<Item = Vec<ScriptResult>>) {
    let step = cx.frame().step;
    let Some(pipeline) = cx.scratch.pipelines.get_mut(&step) else { return };
    let indexes = std::mem::take(&mut pipeline.requested_indexes);
    pipeline.results = VecDeque::from_iter(indexes.iter().copied().zip(results));
    let earlier_count = if pipeline.results.len() == indexes.len() { pipeline.item_count } else { 0 };
    pipeline.item_count = (2 * pipeline.results.len()).max(earlier_count).min(MAX_ITEM_COUNT);
}
