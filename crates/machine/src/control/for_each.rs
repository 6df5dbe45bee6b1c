//! `for_each`: starting items, and accounting for their ends.

use super::deadline::is_overdue;
use super::fork::{create_child, finish_child, fork, join_next, propagate_halt, wait_for_children};
use super::item::{get_batch, get_config};
use super::registration::{finish_registration, register_items, take_next_item};
use super::source::{add_receipt, plan_repeat, send_receipts};
use super::stack::{close_lane, end_inner_errors, return_item, suspend_item};
use super::work::take_sample;
use crate::context::{Context, Transition, or_raise, raise, request, require};
use crate::ledger::ItemStatus;
use crate::ledger::identity::Position;
use crate::recording::batches::record_batch;
use crate::recording::items::{EndedItem, close_item, record_pending_item};
use crate::state::{
    ActiveItem, Batch, Construct, Fault, Fiber, Frame, Item, ItemEnd, Overlay, Phase, Stage, StepError, Stop, Table,
    Variables,
};
use crate::task::Task;
use retoma_flow::{ForEach, Lane, text_of};
use retoma_model::{ErrorKind, Failure, Rows, check_path, describe_type};
use serde_json::{Value, json};
use std::ops::ControlFlow::Continue;

/// How many rows of a table the history keeps.
const SAMPLE_ROW_COUNT: usize = 3;

pub fn start(cx: &mut Context, config: &ForEach) -> Transition {
    if cx.frame().get_batch_id().is_none() {
        create_batch(cx, config)?;
    }
    cx.frame_mut().lane = Some(Lane::Body);
    Continue(Phase::NextIteration)
}

fn create_batch(cx: &mut Context, config: &ForEach) -> Transition<()> {
    let source = cx.evaluate(&config.source)?;
    let directory = cx.program.sources[cx.step().span.file].get_directory();
    let report = match &config.report {
        Some(template) => {
            let path = text_of(&*cx.evaluate(template)?).into_owned();
            or_raise(check_path(&path).map_err(|cause| Failure::expression(format!("`report`: {cause}"))))?;
            Some(directory.join(path))
        }
        None => None,
    };
    if config.rows.is_none() && !source.is_array() {
        return raise(Failure::expression(format!("`items` must be a list, not {}", describe_type(&source))));
    }
    let source_file = config.rows.as_ref().and_then(|rows| (rows.get_file)(&source).map(|path| directory.join(path)));
    if report.is_some() && report == source_file {
        return raise(Failure::expression("`report` is the file of `rows`, which it would overwrite"));
    }
    let is_registered = config.key.is_some() || report.is_some();
    let state = &mut cx.shared.state;
    state.batch_count += 1;
    let stage = if is_registered { Stage::Registering } else { Stage::Streaming };
    let mut batch = Batch::new(state.batch_count, state.allocate_serial(), stage);
    batch.report = report.map(|path| path.to_string_lossy().into());
    state.stale_reports.extend(batch.report.clone());
    batch.is_listed = is_registered || cx.fiber.get_item().is_none();
    let position = Position { fiber: cx.fiber, numbering: &cx.shared.numbering };
    batch.claim_owner = config.deduplicate.then(|| position.compute_id(position.compute_occurrence()));
    cx.frame_mut().construct = Construct::ForEach { batch: Some(batch.id), item: None, action_count: 0 };
    match &config.rows {
        Some(rows) => {
            (rows.credentials)(&source).into_iter().for_each(|credential| cx.mark_value(&credential.into()));
            batch.table = Some(Table::new(source));
        }
        None => (batch.total, batch.page) = (source.as_array().map(|items| items.len() as u64), source),
    }
    let has_total = batch.is_listed && batch.total.is_some();
    cx.fiber.resources.batches.push(batch);
    if has_total {
        record_batch(cx, cx.fiber.stack.len() - 1);
    }
    Continue(())
}

/// Asks for the next page of the table. Continues if the source has no more.
fn fetch_rows(cx: &mut Context) -> Transition<()> {
    let Some(Table { config, cursor, is_exhausted: false, .. }) = get_batch(cx)?.table.clone() else {
        return Continue(());
    };
    request(Task::Rows { step: cx.frame().step, config, cursor, deadline: cx.fiber.get_deadline() })
}

pub fn accept_rows(cx: &mut Context, rows: Result<Rows, Failure>) -> Transition {
    let rows = match rows {
        Ok(rows) => rows,
        Err(failure) => return handle_source_failure(cx, failure),
    };
    let first_rows: Vec<_> = rows.rows.as_array().into_iter().flatten().take(SAMPLE_ROW_COUNT).collect();
    if let Some(sample) = take_sample(cx, &json!({"rows": first_rows}).into()) {
        cx.mark_arrival(&sample);
        cx.shared.cache.pending_samples.insert(cx.frame().step, sample);
    }
    let batch = get_batch(cx)?;
    let previous_total = batch.total;
    batch.set_page(rows);
    if batch.is_listed && (batch.total != previous_total || !batch.has_record) {
        record_batch(cx, cx.fiber.stack.len() - 1);
    }
    Continue(Phase::NextIteration)
}

/// Repeats the request, or fails the loop once its running items have ended.
pub fn handle_source_failure(cx: &mut Context, failure: Failure) -> Transition {
    if let Some(repeat) = plan_repeat(cx, &failure) {
        return Continue(repeat);
    }
    if cx.fiber.child_count > 0 {
        let fault = cx.create_fault(failure);
        get_batch(cx)?.halt.get_or_insert(ItemEnd::Failed(fault));
        return Continue(Phase::NextIteration);
    }
    let config = get_config(cx)?;
    match get_batch(cx)?.halt.take_if(|halt| !matches!(halt, ItemEnd::Passed)) {
        Some(earlier) => Continue(halt_batch(cx, config, earlier)),
        None => raise(failure),
    }
}

pub fn start_items(cx: &mut Context, config: &ForEach) -> Transition {
    if get_batch(cx)?.stage == Stage::Registering {
        if !register_items(cx, config)? {
            fetch_rows(cx)?;
            finish_registration(cx)?;
        }
        return Continue(Phase::NextIteration);
    }
    while let Some((child, end)) = join_next(cx) {
        join_item(cx, config, child, end)?;
    }
    // A batch that has halted because its source fails does not ask again for each item that ends.
    if (get_batch(cx)?.halt.is_none() || cx.fiber.child_count == 0) && !is_overdue(cx) {
        send_receipts(cx)?;
    }
    while get_batch(cx)?.halt.is_none() && cx.fiber.child_count < config.concurrency.unwrap_or(1) && !is_overdue(cx) {
        let Some((active, is_new)) = take_item(cx, config)? else { break };
        let (serial, value) = (active.serial, active.item.value.clone());
        cx.frame_mut().replace_item(Some(active));
        if !is_new {
            record_pending_item(cx, cx.fiber.stack.len() - 1);
        }
        if config.concurrency.is_none() {
            if is_new && config.keep_going {
                reset_error_counts(cx);
            }
            return Continue(Phase::StartItem);
        }
        cx.set_variable(config.variable.clone(), value);
        let overlay =
            Overlay { scope: cx.get_current_scope_serial(), variables: Variables::default(), is_isolated: true };
        let mut child = create_child(cx, &cx.fiber.stack, overlay);
        child.resources.writes = cx.fiber.resources.take_writes(serial);
        cx.frame_mut().replace_item(None);
        fork(cx, child);
    }
    if cx.fiber.child_count > 0 {
        return wait_for_children(cx);
    }
    let is_overdue = is_overdue(cx);
    let batch = get_batch(cx)?;
    // `break` halts the batch with `Passed`, which stays in case its report has to be written again.
    Continue(match batch.halt.take_if(|halt| !matches!(halt, ItemEnd::Passed)) {
        Some(halt) => halt_batch(cx, config, halt),
        None if is_overdue => Phase::NextIteration,
        None => finish_items(cx)?,
    })
}

fn finish_items(cx: &mut Context) -> Transition {
    let report = get_batch(cx)?.report.clone();
    cx.shared.state.stale_reports.extend(report);
    close_lane(cx);
    Continue(Phase::FinishBatch)
}

/// The next item, and whether it starts for the first time.
fn take_item(cx: &mut Context, config: &ForEach) -> Transition<Option<(Box<ActiveItem>, bool)>> {
    let batch = get_batch(cx)?;
    if !batch.unfinished.is_empty() {
        let active = batch.unfinished.remove(0).active;
        cx.shared.state.may_revisit_writes |= cx.shared.state.write_count > 0;
        return Continue(Some((active, false)));
    }
    let (needs_record, claim_owner) = (batch.stage == Stage::Registered, batch.claim_owner);
    let Some(item) = (if needs_record { take_next_item(cx)? } else { take_streamed_item(cx)? }) else {
        return Continue(None);
    };
    let (serial, claim_owner) =
        (cx.shared.state.allocate_serial(), claim_owner.filter(|_| config.deduplicate && item.key_error.is_none()));
    Continue(Some((Box::new(ActiveItem { item, serial, claim_owner, needs_record, ..ActiveItem::default() }), true)))
}

fn take_streamed_item(cx: &mut Context) -> Transition<Option<Item>> {
    let batch = get_batch(cx)?;
    let item = batch.peek_item(0);
    match item {
        Some(_) => batch.advance(1),
        None => fetch_rows(cx)?,
    }
    Continue(item)
}

/// The item stands alone: only the counters of steps outside the loop go on.
fn reset_error_counts(cx: &mut Context) {
    let (program, inside, stack) = (cx.program, &cx.step().inside, &cx.fiber.stack);
    let get_file = |step: usize| program.steps[step].span.file;
    cx.fiber.error_counts.retain(|step, _| {
        let is_in_detour = program.detours.iter().any(|detour| detour.all.contains(step));
        !inside.contains(step) && !is_in_detour && stack.iter().any(|frame| get_file(frame.step) == get_file(*step))
    });
}

/// The item of the loop on top of the stack is over.
pub fn end_item(cx: &mut Context, end: Box<ItemEnd>) -> Transition {
    end_inner_errors(cx);
    if let Some(parent) = cx.fiber.parent.filter(|_| cx.fiber.stack.len() == cx.fiber.base_depth) {
        return Continue(finish_child(cx, parent, end));
    }
    let config = get_config(cx)?;
    let has_key_error = require(cx.frame().get_item(), "the item of a `for_each`")?.item.key_error.is_some();
    if stops_batch(cx, config, &end, has_key_error)?
        && let ItemEnd::Failed(fault) = *end
    {
        suspend_item(cx, Some(&fault.error));
        return Continue(Phase::Fail(explain_stop(cx, config, fault)));
    }
    let ended = require(EndedItem::take(cx.fiber), "the item of a `for_each`")?;
    account_for_item(cx, config, ended, *end)?;
    Continue(Phase::NextIteration)
}

pub fn break_loop(cx: &mut Context, end: Box<ItemEnd>) -> Transition {
    end_item(cx, end)?;
    get_batch(cx)?.halt = Some(ItemEnd::Passed);
    finish_items(cx)
}

/// Whether an item that ends like this stops its batch. Counts consecutive failures.
fn stops_batch(cx: &mut Context, config: &ForEach, end: &ItemEnd, has_key_error: bool) -> Transition<bool> {
    let is_undoable = cx.is_aborting() || cx.fiber.stack.iter().any(Frame::is_in_saga);
    let batch = get_batch(cx)?;
    Continue(match end {
        // The saga around the loop, or the abort, must not finish while this item's saga is held.
        ItemEnd::Failed(fault) if fault.holds_saga && is_undoable => true,
        ItemEnd::Passed => {
            batch.consecutive_failures = 0;
            false
        }
        // Neither a bad key nor a crash of this process is a sign of an outage.
        ItemEnd::Failed(fault)
            if config.keep_going && (has_key_error || fault.error.kind == ErrorKind::Interrupted) =>
        {
            false
        }
        ItemEnd::Failed(_) if config.keep_going => {
            batch.consecutive_failures += 1;
            config.max_failed_in_a_row != 0 && batch.consecutive_failures >= config.max_failed_in_a_row
        }
        ItemEnd::Failed(_) | ItemEnd::Terminated(_) | ItemEnd::TimedOut => true,
        ItemEnd::Skipped(_) | ItemEnd::Discarded | ItemEnd::SetAside(_) | ItemEnd::Abandoned(_) => false,
    })
}

/// With `keep_going`, only `max_failed_in_a_row` makes the error of an item fail the loop.
fn explain_stop(cx: &Context, config: &ForEach, mut fault: Box<Fault>) -> Box<Fault> {
    // The loop's own error is that of its table.
    if config.keep_going && fault.step != cx.frame().step && !fault.holds_saga {
        let (text, count) = (&fault.error.text, config.max_failed_in_a_row);
        let text = format!("{text} (the loop stopped, since {count} items in a row failed; see `max_failed_in_a_row`)");
        fault.error = StepError { text, ..StepError::clone(&fault.error) }.into();
    }
    fault
}

fn account_for_item(cx: &mut Context, config: &ForEach, ended: EndedItem, end: ItemEnd) -> Transition<()> {
    let (index, row) = (ended.active.item.index, ended.active.item.value.clone());
    let closed = close_item(cx, ended, end);
    add_receipt(cx, &row, closed.status);
    let batch = get_batch(cx)?;
    batch.done_count += 1;
    batch.failed_count += u64::from(closed.is_set_aside);
    batch.skipped_count += u64::from(closed.status == ItemStatus::Skipped);
    if config.collect {
        batch.results.extend([Value::Array(vec![index.into(), closed.result.into_value()])]);
    }
    Continue(())
}

fn join_item(cx: &mut Context, config: &ForEach, mut child: Box<Fiber>, end: ItemEnd) -> Transition<()> {
    let has_key_error = child.get_item().is_some_and(|item| item.key_error.is_some());
    if !stops_batch(cx, config, &end, has_key_error)? {
        let ended = require(EndedItem::take(&mut child), "the item of a fiber")?;
        return account_for_item(cx, config, ended, end);
    }
    let active = require(child.stack.last_mut().and_then(|frame| frame.replace_item(None)), "the item of a fiber")?;
    cx.fiber.resources.writes.append(&mut child.resources.writes);
    let stop = end.to_stop();
    let (error, latest_error) = (stop.as_ref().and_then(Stop::get_error).cloned(), child.error.clone());
    return_item(cx, active, error.as_ref(), stop.map(|stop| Box::new((*child, stop))));
    let batch = get_batch(cx)?;
    if !matches!(end, ItemEnd::TimedOut) && batch.halt.as_ref().is_none_or(|halt| end.outranks(halt)) {
        // The item that stops the batch goes first, since a plain `skip` is about that one.
        batch.unfinished.rotate_right(1);
        batch.halt = Some(end);
        cx.set_error(latest_error);
    }
    Continue(())
}

/// Ends a concurrent batch as the first item to stop it did.
fn halt_batch(cx: &mut Context, config: &ForEach, halt: ItemEnd) -> Phase {
    close_lane(cx);
    let halt = if let ItemEnd::Failed(fault) = halt { ItemEnd::Failed(explain_stop(cx, config, fault)) } else { halt };
    propagate_halt(cx, halt)
}
