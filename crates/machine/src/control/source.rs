//! Requests to the source of a loop's rows: acknowledging items, and repeating what has failed.

use crate::context::{Context, Transition, request, require};
use crate::ledger::ItemStatus;
use crate::policy::retry::{RetryDecision, RetryQuestion, decide_retry};
use crate::state::{Phase, Table};
use crate::task::Task;
use crate::warning;
use retoma_flow::{ForEach, Kind, Policy, Program, StepId};
use retoma_model::{Data, Failure};
use std::ops::ControlFlow::Continue;

/// The source that the fiber takes its items from, and the step of its loop.
fn get_source<'a>(cx: &'a mut Context) -> Option<(StepId, &'a mut Table)> {
    if cx.shared.state.item_retry.as_ref().is_some_and(|retry| retry.fiber == cx.id) {
        let source = cx.shared.state.item_retry.as_mut()?.source.as_mut()?;
        return Some((source.step, &mut source.table));
    }
    let (step, batch) = cx.fiber.stack.last().and_then(|frame| Some((frame.step, frame.get_batch_id()?)))?;
    Some((step, cx.fiber.resources.get_batch_mut(batch)?.table.as_mut()?))
}

fn get_loop(program: &Program, step: StepId) -> Option<&ForEach> {
    if let Kind::ForEach(config) = &program.steps[step].kind { Some(config) } else { None }
}

/// An item that another run has delivered counts too, since that run may have stopped before it told the source.
pub fn add_receipt(cx: &mut Context, row: &Data, status: ItemStatus) {
    let is_delivered = status == ItemStatus::Skipped && cx.shared.state.chosen_item.is_none();
    let program = cx.program;
    if let Some((step, table)) = get_source(cx).filter(|_| status == ItemStatus::Succeeded || is_delivered) {
        let kind = get_loop(program, step).and_then(|config| config.rows.as_ref());
        table.receipts.extend(kind.and_then(|kind| (kind.get_receipt)(&table.config, row)));
    }
}

/// Continues if there is no receipt to send.
pub fn send_receipts(cx: &mut Context) -> Transition<()> {
    let deadline = cx.fiber.get_deadline();
    match get_source(cx).filter(|(_, table)| !table.receipts.is_empty()) {
        Some((step, Table { config, receipts, .. })) => {
            request(Task::Acknowledge { step, config: config.clone(), receipts: receipts.clone(), deadline })
        }
        None => Continue(()),
    }
}

/// Returns the phase that had sent them.
pub fn clear_receipts(cx: &mut Context) -> Transition {
    let (_, table) = require(get_source(cx), "the source of a loop")?;
    (table.receipts, table.failure_count) = (Vec::new(), 0);
    Continue(cx.fiber.phase.clone())
}

/// The phase that waits and makes the request again. `None` if the policy gives up.
pub fn plan_repeat(cx: &mut Context, failure: &Failure) -> Option<Phase> {
    let (program, jitter, built_in) = (cx.program, cx.compute_jitter(), Policy::built_in());
    let time_left = cx.fiber.get_deadline().map(|deadline| deadline.saturating_sub(cx.shared.now));
    let (step, table) = get_source(cx)?;
    let config = get_loop(program, step)?;
    let is_remote = (config.rows.as_ref()?.is_remote)(&table.config);
    let &Policy { limit, pause, .. } = config.fetch_policy.as_deref().or(is_remote.then_some(&built_in))?;
    let failure_count = std::mem::take(&mut table.failure_count) + 1;
    let RetryDecision::Repeat { wait } = decide_retry(RetryQuestion {
        failure_count,
        limit,
        burst_length: failure_count,
        pause,
        jitter,
        retry_after: failure.retry_after,
        time_left,
        is_fatal: failure.permanent || time_left == Some(0),
        holds_doubt: false,
    }) else {
        return None;
    };
    table.failure_count = failure_count;
    cx.emit_event(warning!(
        "source_failed",
        "{error}; the request is repeated after error {count}",
        error = failure.text,
        count = failure_count
    ));
    Some(cx.sleep(wait, cx.fiber.phase.clone()))
}
