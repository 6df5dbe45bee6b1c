//! Putting writes in doubt, and resolving them.

use super::compensations::describe_passed_step;
use super::writes::{finish_send, get_own_write, update_write};
use crate::context::Context;
use crate::event::EventKind;
use crate::state::{Digest, Fault, Fiber, OpenWrite, Resolution, SendOutcome, Serial, StepError, Verdict};
use retoma_flow::Kind;
use retoma_model::{ErrorKind, Failure};
use serde_json::Value;
use std::sync::Arc;

const ADVICE: &str = "; the write may have happened, so it is not sent again: add `verify` to look it up, or `effect: idempotent` if a repeat is harmless";

/// Marks an error as in doubt, with the advice for the step on top of the stack.
pub fn add_doubt(cx: &Context, fault: &mut Fault) {
    let of_kind = match &cx.step().kind {
        Kind::Work(work) if fault.error.kind == ErrorKind::Http => work.kind.rejection_advice,
        Kind::Block if fault.error.kind == ErrorKind::Thrown => "; if the site refused it, say `rejected: true`",
        _ => "",
    };
    if !fault.error.is_in_doubt() {
        fault.set_doubt(Some(format!("{ADVICE}{of_kind}")));
    }
}

pub fn get_own_doubt<'a>(cx: &'a Context) -> Option<&'a OpenWrite> {
    get_own_write(cx).filter(|write| write.record.is_in_doubt())
}

/// Puts the step's write in doubt because of `fault`.
pub fn put_in_doubt(cx: &mut Context, fault: &mut Fault) {
    add_doubt(cx, fault);
    let Some(id) = cx.frame().get_write() else { return };
    if get_own_doubt(cx).is_none() {
        finish_send(cx, SendOutcome::Unknown, Some(&fault.error.text));
    }
    let masker = &cx.shared.sensitive.masker;
    let error = StepError {
        text: cx.mask_text(fault.error.text.clone()),
        code: masker.mask(fault.error.code.clone()).into_inner(),
        body: masker.mask(Value::clone(&fault.error.body)).into_inner().into(),
        ..StepError::clone(&fault.error)
    };
    let (now, passed_step) = (cx.shared.now, describe_passed_step(cx).map(Box::new));
    update_write(cx, id, |write| {
        write.passed_step = passed_step;
        (write.record.error, write.checked_at) = (Some(Arc::new(error)), now);
        write.checkpoint = Some(fault.checkpoint.clone());
    });
    cx.shared.state.may_revisit_writes = true;
}

/// The error that put a write in doubt.
pub fn recreate_failure(write: &OpenWrite) -> Failure {
    match write.record.error.as_deref() {
        Some(StepError { kind, text, code, body, .. }) => {
            Failure { code: code.clone(), body: Value::clone(body), ..Failure::new(*kind, text) }
        }
        None => Failure::new(ErrorKind::Interrupted, "the run was interrupted while this step was writing"),
    }
}

pub fn get_doubts_within(fiber: &Fiber, holder: Serial) -> impl Iterator<Item = &OpenWrite> {
    fiber.resources.writes.iter().filter(move |write| write.holders.contains(&holder) && write.record.is_in_doubt())
}

/// Whether repeating the step would send a write that is in doubt. A batch repeats only its unfinished items.
pub fn holds_doubt(cx: &Context) -> bool {
    let has_doubt = |holder| get_doubts_within(cx.fiber, holder).next().is_some();
    match cx.frame().get_batch_id().and_then(|id| cx.fiber.resources.get_batch(id)) {
        Some(batch) => batch.unfinished.iter().any(|item| item.active.has_past_doubt || has_doubt(item.active.serial)),
        None => cx.frame().has_past_doubt || has_doubt(cx.frame().serial),
    }
}

/// Those of `writes` that are in doubt, and not part of a block that is. Each needs an answer of its own.
pub fn select_outermost_doubts<'a>(writes: impl Iterator<Item = &'a OpenWrite>) -> Vec<&'a OpenWrite> {
    let doubts: Vec<_> = writes.filter(|write| write.record.is_in_doubt()).collect();
    let is_inside =
        |inner: &OpenWrite, outer: &OpenWrite| inner.sender != outer.sender && inner.holders.contains(&outer.sender);
    doubts.iter().copied().filter(|inner| doubts.iter().all(|outer| !is_inside(inner, outer))).collect()
}

/// Resolves a write, and the writes in doubt inside it. With no `operator`, `verify` has given the verdict.
pub fn resolve_write(cx: &mut Context, id: Digest, verdict: Verdict, operator: Option<&str>) {
    let Some(write) = cx.fiber.resources.get_write(id) else { return };
    let (sender, reference) = (write.sender, write.record.get_reference());
    let resolution = Resolution { verdict, operator: operator.map(String::from), at: cx.shared.now };
    update_write(cx, id, |write| write.record.resolve(resolution.clone()));
    resolve_doubts_within(cx, sender, &resolution);
    if let Some(operator) = operator {
        cx.emit_event(EventKind::Resolved { write: reference, verdict, operator: operator.into() });
    }
}

pub fn resolve_doubts_within(cx: &mut Context, holder: Serial, resolution: &Resolution) {
    for id in get_doubts_within(cx.fiber, holder).map(|write| write.record.id).collect::<Vec<_>>() {
        update_write(cx, id, |write| write.record.resolve(resolution.clone()));
    }
}
