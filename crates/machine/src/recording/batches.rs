//! The record of a batch.

use crate::context::Context;
use crate::ledger::{BatchContext, BatchRecord, LedgerChange};
use crate::state::{Batch, BatchId, Frame, Scope, Serial, Variables};
use serde::Serialize;

/// Emits the record of the batch whose frame is at `depth`, without its context.
pub fn record_batch(cx: &mut Context, depth: usize) {
    emit_batch(cx, depth, None, Vec::new());
}

/// Emits the batch's record before its first item's.
pub fn ensure_batch_record(cx: &mut Context, depth: usize) {
    if get_batch(cx, depth).is_some_and(|batch| !batch.has_record) {
        record_batch(cx, depth);
    }
}

/// The batch has stopped. If it has unresolved items, records what they could see.
pub fn save_context(cx: &mut Context, depth: usize) {
    let has_unresolved =
        |batch: &&Batch| batch.failed_count > 0 || batch.is_listed && Some(batch.done_count) != batch.total;
    let Some(batch) = get_batch(cx, depth).filter(has_unresolved) else { return };
    let serial = cx.get_scope_serial(depth);
    let mut variables: Variables = cx.get_variables(serial).cloned().collect();
    variables.retain(|variable| !variable.is_error_variable());
    let scope = Scope { serial, input: cx.get_input(serial).unwrap_or_default(), variables };
    let context = BatchContext { step: cx.fiber.stack[depth].step, scope, table: batch.table.clone() };
    let json = serialize_pinned(cx, &context);
    let sensitive_values = cx.shared.sensitive.masker.find_marks(&json);
    emit_batch(cx, depth, String::from_utf8(json).ok(), sensitive_values);
}

/// Serializes a value for a record. Its large parts are stored once, and stay for as long as the run does.
pub fn serialize_pinned(cx: &mut Context, value: &impl Serialize) -> Vec<u8> {
    let shared = &mut *cx.shared;
    // An item retry may read the record back in this process.
    let keeps_loaded = shared.state.item_retry.is_some();
    let (json, pinned) = shared.numbering.apply(|| shared.blobs.write_pinned(value, keeps_loaded));
    let masker = &mut shared.sensitive.masker;
    if masker.marks().len() > 0 {
        let marks: Vec<_> = pinned.iter().flat_map(|data| masker.find_marks(data.to_json().as_bytes())).collect();
        marks.iter().for_each(|mark| masker.mark_text(mark, true));
    }
    json
}

fn get_batch<'a>(cx: &'a Context, depth: usize) -> Option<&'a Batch> {
    cx.fiber.resources.get_batch(cx.fiber.stack.get(depth)?.get_batch_id()?)
}

fn emit_batch(cx: &mut Context, depth: usize, context: Option<String>, sensitive_values: Vec<String>) {
    let (outer_frames, rest) = cx.fiber.stack.split_at_mut(depth);
    let Some((frame, id)) = rest.first_mut().and_then(|frame| frame.get_batch_id().map(|id| (frame, id))) else {
        return;
    };
    let Some(batch) = cx.fiber.resources.get_batch_mut(id) else { return };
    batch.has_record = true;
    cx.shared.ledger.changes.push(LedgerChange::Batch(BatchRecord {
        id,
        step: cx.program.steps[frame.step].name.clone(),
        ancestors: outer_frames.iter().flat_map(Frame::get_serials).chain([frame.serial]).collect(),
        total: batch.total.filter(|_| batch.is_listed),
        report: batch.report.clone(),
        context,
        sensitive_values,
    }));
    note_first_batch(&mut frame.first_batch, Some(id));
    for frame in outer_frames {
        note_first_batch(&mut frame.first_batch, Some(id));
        if let Some(active) = frame.get_item_mut() {
            note_first_batch(&mut active.first_batch, Some(id));
        }
    }
}

pub fn note_first_batch(first_batch: &mut Option<BatchId>, candidate: Option<BatchId>) {
    *first_batch = first_batch.iter().copied().chain(candidate).min();
}

/// A frame or an item starts over, which gives the items inside it another turn. Their records are deleted.
pub fn supersede_batches(cx: &mut Context, first_batch: Option<BatchId>, ancestor: Serial) {
    let Some(first_batch) = first_batch else { return };
    // A recovery route comes back to the failed item of its batch, so that batch goes on.
    let depth = cx.fiber.stack.len();
    let inner_frames = cx.fiber.causes.iter().flat_map(|cause| cause.stack.iter().skip(depth));
    let is_open = |frame: &&Frame| frame.get_batch_id().is_some_and(|id| cx.fiber.resources.get_batch(id).is_some());
    let except = inner_frames.into_iter().find(is_open).map(|frame| frame.serial);
    cx.shared.ledger.changes.push(LedgerChange::Supersede { first_batch, ancestor, except });
}
