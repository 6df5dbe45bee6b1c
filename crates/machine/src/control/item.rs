//! The start of an item: its key, its claim and its first step.

use super::fork::abandon_children;
use super::stack::open_lane;
use crate::context::{Context, Transition, request, require};
use crate::event::Next;
use crate::ledger::{ClaimResult, ClaimState, LedgerChange};
use crate::recording::batches::supersede_batches;
use crate::state::{Batch, Item, ItemEnd, Occurrences, Phase};
use crate::task::Task;
use crate::warning;
use retoma_flow::{ForEach, Kind, Lane};
use retoma_model::result_sheet::find_masked_column;
use retoma_model::{ErrorKind, Failure};
use std::ops::ControlFlow::Continue;

pub fn get_config<'a>(cx: &Context<'a>) -> Transition<&'a ForEach> {
    require(
        if let Kind::ForEach(config) = &cx.step().kind { Some(&**config) } else { None },
        "the config of a `for_each`",
    )
}

pub fn get_batch<'a>(cx: &'a mut Context) -> Transition<&'a mut Batch> {
    let id = cx.frame().get_batch_id();
    require(id.and_then(|id| cx.fiber.resources.get_batch_mut(id)), "the batch of a `for_each`")
}

pub fn start(cx: &mut Context) -> Transition {
    let config = get_config(cx)?;
    let active = require(cx.frame().get_item(), "the item of a `for_each`")?;
    let (item, has_claim) = (active.item.clone(), active.claim_owner.is_some());
    supersede_batches(cx, active.first_batch, active.serial);
    (cx.fiber.message, cx.fiber.occurrences) = (item.value.clone().into(), Occurrences::default());
    let first = open_lane(cx, Lane::Body);
    if !is_chosen(cx, &item) {
        return Continue(Phase::end_item(ItemEnd::Skipped("not chosen by --item".into())));
    }
    let describe_mask = |column| {
        format!("the row is from an export, and its `{column}` is masked; give that file to `retoma resume --items`")
            .into()
    };
    let error_text = item.key_error.or_else(|| find_masked_column(&item.value).map(describe_mask));
    cx.set_variable(config.variable.clone(), item.value);
    cx.frame_mut().get_action_count_mut().into_iter().for_each(|count| *count = 0);
    if let Some(text) = error_text {
        let mut fault = cx.create_fault(Failure::new(ErrorKind::Key, &*text).permanent());
        if cx.count_exception(&mut fault) {
            cx.emit_failure(&fault, None, Next::Fail);
            cx.record_evidence(&mut fault, true, Next::Fail);
        }
        fault.is_propagated = true;
        return Continue(Phase::end_item(ItemEnd::Failed(fault)));
    }
    Continue(if has_claim {
        Phase::ClaimItem { depth: cx.fiber.stack.len() - 1, then: Box::new(first) }
    } else {
        first
    })
}

fn is_chosen(cx: &mut Context, item: &Item) -> bool {
    let Some(selector) = &cx.shared.state.chosen_item else { return true };
    let is_chosen = cx.fiber.stack.iter().filter(|frame| frame.get_item().is_some()).count() > 1
        || item.key.as_deref().map_or_else(|| item.index.to_string(), String::from) == *selector
        || item.row.is_some_and(|row| format!("row {row}") == *selector);
    cx.shared.state.has_found_chosen_item |= is_chosen;
    is_chosen
}

pub fn request_claim(cx: &mut Context, depth: usize) -> Transition {
    let active = cx.fiber.stack.get(depth).and_then(|frame| frame.get_item());
    let claim = active.and_then(|active| active.item.key.clone().zip(active.claim_owner));
    let (key, owner) = require(claim, "the key of an item")?;
    // A release that is not committed yet would undo the claim.
    cx.shared
        .ledger
        .changes
        .retain(|change| !matches!(change, LedgerChange::Claim { key: other, .. } if *other == key));
    request(Task::Claim { key, owner })
}

/// `None` if the item at `depth` may go on. Otherwise the fiber leaves the item's steps, and this is its next phase.
pub fn apply_claim(cx: &mut Context, depth: usize, result: ClaimResult) -> Option<Phase> {
    if result != ClaimResult::Granted {
        leave_steps(cx, depth);
    }
    let skip = |note| Some(Phase::end_item(ItemEnd::Skipped(note)));
    let warning = match result {
        ClaimResult::Granted => return None,
        ClaimResult::Taken { run, state: ClaimState::Delivered } => return skip(format!("delivered by run {run}")),
        ClaimResult::Taken { run, state: ClaimState::Discarded } => {
            return skip(format!("discarded in run {run}, after a write that took effect or may have"));
        }
        ClaimResult::Taken { run, state: ClaimState::Held } => warning!(
            "key_held",
            "run {run} has a write for this key that took effect or is in doubt, so the item is not sent; \
             finish it in that run, or discard it there with --release",
            run = run
        ),
        ClaimResult::Taken { run, .. } => warning!(
            "key_active",
            "run {run} is working on this key, or was interrupted in it, so the item is not sent; \
             finish it in that run, or discard it there with --release",
            run = run
        ),
        ClaimResult::Respelled { run } => warning!(
            "key_respelled",
            "run {run} has this key with other leading zeros, so the item is not sent; restore the zeros that a spreadsheet has dropped",
            run = run
        ),
    };
    let text = warning.to_string();
    cx.emit_event(warning);
    Some(Phase::end_item(ItemEnd::SetAside(cx.create_fault(Failure::new(ErrorKind::Key, text)))))
}

/// Drops everything that is in progress inside the item at `depth`.
pub fn leave_steps(cx: &mut Context, depth: usize) {
    abandon_children(cx);
    cx.fiber.stack.truncate(depth + 1);
}
