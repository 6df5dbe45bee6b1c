//! Runs items that were set aside again, each on a fiber of its own, from its record.

use super::fork::{create_child, fork, join_next, wait_for_children};
use super::restore::{apply_answer, continue_halted, find_descendants, halt, reopen};
use super::source::{add_receipt, clear_receipts, plan_repeat, send_receipts};
use super::summary::refresh_summary;
use crate::context::{Context, Shared, Transition, request, require};
use crate::ledger::{BatchContext, ItemCheckpoint, ItemFilter, ItemRecord, ItemStatus, Query};
use crate::recording::doubts::select_outermost_doubts;
use crate::recording::items::{EndedItem, close_item};
use crate::state::{
    BatchId, Fault, Frame, ItemEnd, ItemId, ItemRetry, MAIN_FIBER, OpenWrite, OperatorAnswer, Overlay, Phase,
    ROOT_SCOPE, Reason, Resources, RetrySource, Selection, Status, Stop, Table, Variable,
};
use crate::task::Task;
use crate::warning;
use retoma_flow::{ForEach, Kind, Program};
use retoma_model::{Effect, Failure};
use serde::de::DeserializeOwned;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

const PAGE_SIZE: usize = 256;

fn get_retry<'a>(cx: &'a mut Context) -> Transition<&'a mut ItemRetry> {
    require(cx.shared.state.item_retry.as_mut(), "the selection of an item retry")
}

/// Reads the checkpoint of an item, or the context of a batch.
pub fn deserialize_record<T: DeserializeOwned>(
    shared: &mut Shared,
    json: Option<&[u8]>,
    sensitive_values: &[String],
) -> Option<T> {
    shared.sensitive.restore(sensitive_values);
    shared.numbering.apply(|| shared.blobs.read_detached(json?).ok())
}

/// Whether each write in doubt among these can be looked up without an operator.
pub fn can_verify<'a>(program: &Program, writes: impl Iterator<Item = &'a OpenWrite>) -> bool {
    let doubts = select_outermost_doubts(writes);
    !doubts.is_empty()
        && doubts.iter().all(|write| program.steps[write.step].verify.is_some() && !write.has_unrecorded_siblings)
}

pub fn advance(cx: &mut Context) -> Transition {
    while let Some((mut child, end)) = join_next(cx) {
        let end = match end {
            ItemEnd::Terminated(stop) => {
                (get_retry(cx)?.is_terminated, cx.fiber.error) = (true, child.error.clone());
                if let Stop::Error(fault) = *stop { ItemEnd::SetAside(Box::new(fault)) } else { ItemEnd::Passed }
            }
            other => other,
        };
        let ended = require(EndedItem::take(&mut child), "the item of a fiber")?;
        let row = ended.active.item.value.clone();
        let closed = close_item(cx, ended, end);
        add_receipt(cx, &row, closed.status);
        let retry = get_retry(cx)?;
        retry.done_count += 1;
        retry.failed_count += u64::from(closed.is_set_aside);
    }
    send_receipts(cx)?;
    while !get_retry(cx)?.is_terminated
        && let Some(batch) = peek_batch(cx)?
    {
        let is_same_batch = get_retry(cx)?.cursor.is_some_and(|(current, _)| current == batch);
        if !is_same_batch {
            // A running item may supersede the items of the next batch.
            if cx.fiber.child_count > 0 {
                cx.shared.cache.retry_queue.clear();
                return wait_for_children(cx);
            }
            write_reports(cx)?;
        }
        let context = load_context(cx, batch, is_same_batch)?;
        let config = if let Kind::ForEach(config) = &cx.program.steps[context.step].kind { Some(config) } else { None };
        let config = require(config, "the config of a `for_each`")?;
        if cx.fiber.child_count >= config.concurrency.unwrap_or(1) {
            return wait_for_children(cx);
        }
        retry_next_item(cx, config, &context)?;
    }
    if cx.fiber.child_count > 0 {
        return wait_for_children(cx);
    }
    write_reports(cx)?;
    refresh_summaries(cx)?;
    finish(cx)
}

/// The batch of the next selected item.
fn peek_batch(cx: &mut Context) -> Transition<Option<BatchId>> {
    while cx.shared.cache.retry_queue.is_empty() {
        let retry = get_retry(cx)?;
        let (cursor, last_batch) = (retry.cursor.map(|(batch, index)| ItemId { batch, index }), retry.last_batch);
        let query = match &retry.selection {
            Selection::Listed(pairs) => {
                let to_id = |pair: &serde_json::Value| ItemId {
                    batch: pair[0].as_u64().unwrap_or(0),
                    index: pair[1].as_u64().unwrap_or(0),
                };
                let pairs = pairs.as_array().map_or(&[][..], Vec::as_slice);
                let rest = &pairs[pairs.partition_point(|pair| Some(to_id(pair)) <= cursor)..];
                if rest.is_empty() {
                    return Continue(None);
                }
                Query::ItemsById(rest.iter().take(PAGE_SIZE).map(to_id).collect())
            }
            Selection::All | Selection::InDoubt => {
                let (filter, limit) = (ItemFilter::SetAside, PAGE_SIZE as u64);
                Query::Items { filter, batch: None, after: cursor, limit, with_checkpoints: true }
            }
        };
        let reply = cx.query(query.clone())?;
        let mut set_aside =
            reply.items.iter().filter(|record| record.checkpoint.is_some() && record.batch <= last_batch).peekable();
        let batch = set_aside.peek().map(|record| record.batch);
        cx.shared.cache.retry_queue = set_aside.take_while(|record| Some(record.batch) == batch).cloned().collect();
        match query {
            _ if batch.is_some() => {}
            Query::ItemsById(ids) => get_retry(cx)?.cursor = ids.last().map(|id| (id.batch, id.index)),
            _ => return Continue(None),
        }
    }
    Continue(cx.shared.cache.retry_queue.front().map(|record| record.batch))
}

fn load_context(cx: &mut Context, batch: BatchId, is_same_batch: bool) -> Transition<Arc<BatchContext>> {
    if let Some((_, context, _)) = cx.shared.cache.retry_batch.as_ref().filter(|(cached, ..)| *cached == batch) {
        return Continue(context.clone());
    }
    let reply = cx.query(Query::Batch(batch))?;
    let record = require(reply.batch.as_ref(), "the record of a batch")?;
    let context = deserialize_record(cx.shared, record.context.as_deref().map(str::as_bytes), &record.sensitive_values);
    let context: Arc<BatchContext> = Arc::new(require(context, "the context of a batch")?);
    // The items of a called flow share its scope, as they did the first time.
    let has_scope = is_same_batch && cx.fiber.resources.scopes.iter().any(|scope| scope.serial == context.scope.serial);
    if !has_scope {
        cx.fiber.resources.scopes = Vec::from_iter((context.scope.serial != ROOT_SCOPE).then(|| context.scope.clone()));
    }
    get_retry(cx)?.step = record.step.clone();
    cx.shared.cache.retry_batch = Some((batch, context.clone(), record.report.clone()));
    Continue(context)
}

fn retry_next_item(cx: &mut Context, config: &ForEach, context: &BatchContext) -> Transition<()> {
    let ItemRecord { batch, item, status, checkpoint, sensitive_values, .. } =
        require(cx.shared.cache.retry_queue.front().cloned(), "the next item of a retry")?;
    let checkpoint = deserialize_record(cx.shared, checkpoint.as_deref(), &sensitive_values);
    let mut checkpoint: ItemCheckpoint = require(checkpoint, "the checkpoint of an item")?;
    // Another item may have reached the same write since, and resolved it.
    for write in &mut checkpoint.resources.writes {
        if let Some(current) = cx.query(Query::WriteByNumber(write.record.number))?.writes.first() {
            write.record = current.clone();
        }
    }
    cx.scratch.replies.clear();
    cx.shared.cache.retry_queue.pop_front();
    let program = cx.program;
    let retry = get_retry(cx)?;
    retry.cursor = Some((batch, item.index));
    retry.source =
        context.table.as_ref().map(|table| RetrySource { step: context.step, table: Table::new(table.config.clone()) });
    let (answer, writes) =
        (retry.answer.clone().filter(|_| status == ItemStatus::InDoubt), &checkpoint.resources.writes);
    let is_resolved = !writes.is_empty() && writes.iter().all(|write| !write.record.is_in_doubt());
    let is_runnable = match status {
        ItemStatus::InDoubt => answer.is_some() || is_resolved || can_verify(program, writes.iter()),
        _ => !matches!(retry.selection, Selection::InDoubt),
    };
    if !is_runnable {
        retry.total = retry.total.saturating_sub(1);
        return Continue(());
    }
    let report = cx.shared.cache.retry_batch.as_ref().and_then(|(.., report)| report.clone());
    cx.shared.state.stale_reports.extend(report);
    fork_item(cx, config, context, checkpoint, answer)
}

fn fork_item(
    cx: &mut Context,
    config: &ForEach,
    context: &BatchContext,
    mut checkpoint: ItemCheckpoint,
    answer: Option<OperatorAnswer>,
) -> Transition<()> {
    let is_answered = |write: &&OpenWrite| {
        answer.as_ref().is_some_and(|answer| {
            answer.write_numbers.is_empty() || answer.write_numbers.contains(&write.record.number)
        })
    };
    let doubts = select_outermost_doubts(checkpoint.resources.writes.iter());
    let answered: Vec<_> = doubts.iter().copied().filter(is_answered).map(|write| write.record.id).collect();
    // The item goes back to a write that it had moved past, since it may have left out the steps that follow a success.
    if let Some(position) = doubts.iter().filter(|write| write.is_behind).find_map(|write| write.checkpoint.clone()) {
        (checkpoint.fault.checkpoint, checkpoint.last_message, checkpoint.active.replays_writes) =
            (position, None, true);
        checkpoint
            .resources
            .writes
            .iter_mut()
            .for_each(|write| write.is_revisited |= std::mem::take(&mut write.is_behind));
    }
    let overlay = create_overlay(cx, config, context, &checkpoint)?;
    let ItemCheckpoint { mut active, fault, base_depth, resources, restarts, last_message } = checkpoint;
    let mut child =
        create_child(cx, require(fault.checkpoint.stack.get(..base_depth), "the frames around an item")?, overlay);
    for frame in &mut child.stack {
        frame.deadline = None;
        frame.get_attempts_mut().into_iter().for_each(|attempts| attempts.deadline = None);
    }
    active.needs_record = true;
    let has_claim = active.claim_owner.is_some();
    child.resources = if restarts { Resources { writes: resources.writes, ..Resources::default() } } else { resources };
    let id = fork(cx, child);
    cx.shared.with_fiber(cx.program, id, |cx| {
        cx.frame_mut().replace_item(Some(Box::new(active)));
        position_item(cx, fault, restarts, last_message);
        let descendants = find_descendants(cx);
        continue_item(cx, answer.as_ref(), Some(&answered));
        for id in descendants {
            cx.shared.with_fiber(cx.program, id, |cx| continue_item(cx, answer.as_ref(), None));
        }
        let mut phase = std::mem::take(&mut cx.fiber.phase);
        if has_claim && !restarts {
            phase = Phase::ClaimItem { depth: base_depth - 1, then: Box::new(phase) };
        }
        cx.fiber.phase = if cx.program.uses_page() { Phase::ClosePage(Box::new(phase)) } else { phase };
    });
    Continue(())
}

/// The item sees its own variables, and the others as they were when its batch ended, unless a resume has set them since.
fn create_overlay(
    cx: &mut Context,
    config: &ForEach,
    context: &BatchContext,
    checkpoint: &ItemCheckpoint,
) -> Transition<Overlay> {
    let (scope, changed) = (context.scope.serial, get_retry(cx)?.changed_variables.clone());
    let (root, is_root) = (&cx.shared.state.root_scope.variables, scope == ROOT_SCOPE);
    let is_overwritten = |earlier: &&Variable| {
        is_root && root.get(&earlier.name).is_none_or(|now| now.set_at != earlier.set_at && !now.is_from_resume)
    };
    let own = checkpoint
        .fault
        .checkpoint
        .item_variables
        .iter()
        .filter(|_| !checkpoint.restarts)
        .flat_map(|(_, own)| own.iter());
    let own = own.filter(|variable| !(is_root && changed.contains(&variable.name))).cloned();
    let of_loop = Variable::new(config.variable.clone(), checkpoint.active.item.value.clone(), 0);
    // `position_item` gives these a real serial.
    let own = own.chain([of_loop]).map(|variable| Variable { set_at: u64::MAX, ..variable });
    let variables = own.chain(context.scope.variables.iter().filter(is_overwritten).cloned()).collect();
    Continue(Overlay { scope, variables, is_isolated: config.concurrency.is_some() })
}

/// Puts the item's fiber where the item goes on.
fn position_item(cx: &mut Context, fault: Fault, restarts: bool, last_message: Option<retoma_model::Data>) {
    if let Some(message) = last_message.filter(|_| !restarts) {
        (cx.fiber.message, cx.fiber.phase) = (message.into(), Phase::end_item(ItemEnd::Passed));
    } else if !restarts {
        let (base_depth, mut fault) = (cx.fiber.base_depth, fault);
        // The page is gone, so a block with `effect: write` starts at its top.
        let block_offset = fault.checkpoint.stack[base_depth..].iter().position(Frame::is_in_write_block);
        if let Some(offset) = block_offset {
            Arc::make_mut(&mut fault.checkpoint).stack.truncate(base_depth + offset + 1);
        }
        cx.fiber.phase = halt(cx, Stop::Error(fault));
    }
    let serial = cx.shared.state.allocate_serial();
    cx.fiber.get_item_depths().into_iter().for_each(|depth| cx.fiber.stack[depth].lane_serial = serial);
    let own = cx.fiber.overlay.iter_mut().flat_map(|overlay| overlay.variables.iter_mut());
    own.for_each(|variable| variable.set_at = variable.set_at.min(serial));
}

/// `answered` holds the writes that the answer is about, if they have been selected already.
fn continue_item(cx: &mut Context, answer: Option<&OperatorAnswer>, answered: Option<&[crate::state::Digest]>) {
    reopen(cx);
    if let Some(answer) = answer {
        let doubts = select_outermost_doubts(cx.fiber.resources.writes.iter());
        let has_doubts = !doubts.is_empty();
        let is_answered = |write: &&OpenWrite| match answered {
            Some(ids) => ids.contains(&write.record.id),
            None => answer.write_numbers.is_empty() || answer.write_numbers.contains(&write.record.number),
        };
        let writes: Vec<_> = doubts.into_iter().filter(is_answered).cloned().collect();
        // A container can be in doubt because of an iteration that is over, whose writes are not open.
        let has_past_doubt = !has_doubts && cx.frame().has_past_doubt;
        if !writes.is_empty() || has_past_doubt {
            apply_answer(cx, &writes, answer);
        }
    }
    continue_halted(cx);
}

fn write_reports(cx: &Context) -> Transition<()> {
    cx.shared.state.stale_reports.first().map_or(Continue(()), |path| request(Task::WriteReport { path: path.clone() }))
}

pub fn accept_report(cx: &mut Context, result: Result<(), Failure>) {
    cx.shared.state.stale_reports.pop_first();
    if let Err(failure) = result {
        cx.emit_event(warning!("stale_report", "the report is out of date: {error}", error = failure.text));
    }
}

/// The loop is over, so no step is left to fail.
pub fn handle_source_failure(cx: &mut Context, failure: Failure) -> Transition {
    if let Some(repeat) = plan_repeat(cx, &failure) {
        return Continue(repeat);
    }
    cx.emit_event(warning!(
        "unacknowledged",
        "an item has succeeded, but its message is neither marked nor moved; do that by hand: {error}",
        error = failure.text
    ));
    clear_receipts(cx)
}

fn refresh_summaries(cx: &mut Context) -> Transition<()> {
    let mut variables = cx.shared.state.root_scope.variables.clone();
    for variable in variables.iter_mut() {
        if let Some(summary) = refresh_summary(cx, &variable.value)? {
            variable.value = summary;
        }
    }
    let output = cx.shared.fibers.get(MAIN_FIBER).map(|main| main.message.data.clone()).unwrap_or_default();
    if let Some(summary) = refresh_summary(cx, &output)? {
        cx.shared.fibers.update(MAIN_FIBER, |main| main.message.data = summary);
    }
    cx.shared.state.root_scope.variables = variables;
    Continue(())
}

/// A file of totals, or a mail, that follows the loop was made without the items that have now succeeded.
fn warn_of_stale_output(cx: &mut Context, loop_name: &str) {
    let (program, has_finished) =
        (cx.program, cx.shared.fibers.get(MAIN_FIBER).is_some_and(|main| main.stack.is_empty()));
    let each = program.steps.iter().find(|step| has_finished && *step.name == *loop_name);
    let first = each.and_then(|each| each.next);
    let following = std::iter::successors(first, |id| program.steps[*id].next);
    let mut steps =
        following.flat_map(|id| [id].into_iter().chain(program.steps[id].inside.clone())).map(|id| &program.steps[id]);
    if let Some(step) = steps.find(|step| step.get_effect() != Effect::Read) {
        cx.shared.emit_run_event(warning!(
            "stale_output",
            "the steps after the loop do not run again, so what `{step}` wrote or sent lacks the retried items",
            step = step.name
        ));
    }
}

fn finish(cx: &mut Context) -> Transition {
    let retry = require(cx.shared.state.item_retry.take(), "the selection of an item retry")?;
    if retry.done_count > retry.failed_count {
        warn_of_stale_output(cx, &retry.step);
    }
    (cx.shared.cache.retry_queue, cx.shared.cache.retry_batch) = Default::default();
    if cx.is_aborting() && retry.previous_outcome.is_none() {
        // The paused fibers have been interrupted too, and compensate their own sagas.
    } else if retry.is_terminated {
        cx.conclude_run(Status::Failed, Some(Reason::Terminate), None);
    } else if let Some(outcome) = retry.previous_outcome {
        cx.shared.state.abort = cx.shared.state.abort.filter(|_| cx.shared.has_open_saga());
        cx.shared.set_outcome(outcome);
    } else if retry.done_count > 0 && cx.program.uses_page() {
        cx.shared
            .fibers
            .update(MAIN_FIBER, |main| main.phase = Phase::ClosePage(Box::new(std::mem::take(&mut main.phase))));
    }
    Continue(Phase::Exit)
}
