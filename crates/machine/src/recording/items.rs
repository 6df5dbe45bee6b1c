//! The record of an item, when it starts again, stops or ends.

use super::batches::{ensure_batch_record, serialize_pinned};
use super::doubts::select_outermost_doubts;
use super::writes::{evict_writes, tracks_doubts};
use crate::context::Context;
use crate::event::{EventKind, Output};
use crate::ledger::{ClaimState, ItemCheckpoint, ItemRecord, ItemStatus, LedgerChange};
use crate::state::{
    ActiveItem, BatchId, Fault, Fiber, Frame, Item, ItemEnd, OpenWrite, ROOT_SCOPE, Resources, Serial, StepError,
    WriteStatus,
};
use retoma_flow::{ForEach, Kind, StepId};
use retoma_model::Data;
use std::sync::Arc;

/// An item that has been taken off its fiber.
pub struct EndedItem {
    batch: BatchId,
    step: StepId,
    pub active: Box<ActiveItem>,
    /// The number of frames around the item.
    base_depth: usize,
    /// Variables that were set from this serial on are the item's own.
    started_at: Serial,
    resources: Resources,
    message: Data,
}

/// What a closed item counts as in its batch.
pub struct ClosedItem {
    pub status: ItemStatus,
    pub is_set_aside: bool,
    /// Its entry in `results`.
    pub result: Data,
}

impl EndedItem {
    /// Takes the item of the loop on top of the stack, with the resources that it has made.
    pub fn take(fiber: &mut Fiber) -> Option<Self> {
        let (base_depth, frame) = (fiber.stack.len(), fiber.stack.last_mut()?);
        let (batch, step, started_at) = (frame.get_batch_id()?, frame.step, frame.lane_serial);
        let active = frame.replace_item(None)?;
        let (all, stack) = (&mut fiber.resources, &fiber.stack);
        let resources = if base_depth == fiber.base_depth {
            std::mem::take(all)
        } else {
            let is_own_scope = |serial| serial > active.serial && stack.iter().all(|frame| frame.serial != serial);
            let is_on_stack = |id| stack.iter().any(|frame| frame.get_batch_id() == Some(id));
            Resources {
                writes: all.take_writes(active.serial),
                scopes: all.scopes.extract_if(.., |scope| is_own_scope(scope.serial)).collect(),
                sagas: all.sagas.extract_if(.., |saga| is_own_scope(saga.serial)).collect(),
                batches: all.batches.extract_if(.., |own| own.serial > active.serial && !is_on_stack(own.id)).collect(),
            }
        };
        Some(Self { batch, step, active, base_depth, started_at, resources, message: fiber.message.data.clone() })
    }
}

fn get_config<'a>(cx: &Context<'a>, step: StepId) -> Option<&'a ForEach> {
    if let Kind::ForEach(config) = &cx.program.steps[step].kind { Some(config) } else { None }
}

/// Records the end of an item. `cx` is the fiber of its loop, or of the item retry.
pub fn close_item(cx: &mut Context, mut ended: EndedItem, end: ItemEnd) -> ClosedItem {
    let (config, serial) = (get_config(cx, ended.step), ended.active.serial);
    let held_writes = ended.resources.writes.iter().filter(|write| write.holders.contains(&serial));
    let first_doubt = select_outermost_doubts(held_writes)
        .first()
        .map(|write| (write.step, write.record.error.clone(), write.checkpoint.clone()));
    let mut record = create_record(cx, ended.batch, ended.step, &ended.active.item, ItemStatus::Succeeded);
    let mut result = ended.message.clone();
    let doubt_fault = first_doubt.clone().filter(|_| tracks_doubts(cx));
    let doubt_fault = doubt_fault.and_then(|(step, error, checkpoint)| Some(Fault::restore(error?, step, checkpoint?)));
    let mut set_aside = None;
    match end {
        ItemEnd::Passed | ItemEnd::TimedOut | ItemEnd::Terminated(_) => {
            if let Some((_, error, _)) = first_doubt {
                (record.status, record.error) = (ItemStatus::InDoubt, error);
                set_aside = doubt_fault.map(|fault| (fault, true));
            } else {
                record.note = ended.active.note.clone();
            }
        }
        ItemEnd::Skipped(note) => {
            (record.status, record.note, result) = (ItemStatus::Skipped, Some(note), Data::default())
        }
        ItemEnd::Discarded => (record.status, result) = (ItemStatus::Discarded, Data::default()),
        ItemEnd::Abandoned(error) => {
            record.status = if first_doubt.is_some() { ItemStatus::InDoubt } else { ItemStatus::Failed };
            (record.error, set_aside) = (Some(error), doubt_fault.map(|fault| (fault, false)));
        }
        ItemEnd::Failed(fault) => {
            result = fault.error.to_data();
            set_aside = Some((*fault, false));
        }
        ItemEnd::SetAside(fault) => set_aside = Some((*fault, false)),
    }
    if cx.fiber.stack.is_empty() && config.is_some_and(|config| config.collect) {
        record.sensitive_values = cx.shared.sensitive.masker.find_marks(result.to_json().as_bytes());
        record.retry_result = Some(result.clone());
    }
    let writes = std::mem::take(&mut ended.resources.writes);
    let is_set_aside = set_aside.is_some();
    let active = ended.active.clone();
    if let Some((fault, is_complete)) = set_aside {
        set_item_aside(cx, &mut record, ended, &writes, fault, is_complete);
    }
    let status = record.status;
    record_claim(cx, &active, status, writes.iter());
    emit_item(cx, record, active.needs_record);
    evict_writes(cx, writes);
    ClosedItem { status, is_set_aside, result }
}

fn set_item_aside(
    cx: &mut Context,
    record: &mut ItemRecord,
    ended: EndedItem,
    writes: &[OpenWrite],
    mut fault: Fault,
    is_complete: bool,
) {
    let EndedItem { step, active, base_depth, started_at, mut resources, message, .. } = ended;
    let stack = &fault.checkpoint.stack;
    // A write in a detour belongs to the item only if it is what stopped it.
    let is_own = |write: &&OpenWrite| {
        write.holders.contains(&active.serial) || stack.iter().any(|frame| frame.serial == write.sender)
    };
    let is_unsettled = |write: &&OpenWrite| write.record.get_status() != WriteStatus::Rejected;
    resources.writes = writes.iter().filter(is_own).filter(is_unsettled).cloned().collect();
    let doubts = select_outermost_doubts(resources.writes.iter());
    record.writes_in_doubt = doubts.iter().map(|write| write.record.get_reference()).collect();
    if !doubts.is_empty() && !fault.error.is_in_doubt() {
        fault.set_doubt(Some("; a write of this item may have happened".into()));
    }
    record.status = if fault.error.is_in_doubt() { ItemStatus::InDoubt } else { ItemStatus::Failed };
    record.error = Some(fault.error.clone());

    let outer_frames = fault.checkpoint.stack.get(..base_depth).unwrap_or_default();
    let scope = outer_frames.iter().rfind(|frame| frame.is_in_call()).map_or(ROOT_SCOPE, |call| call.serial);
    // The values around the item are stored once for all items, and the item's own with its record.
    if let Some((loop_frame, around)) = outer_frames.split_last() {
        serialize_pinned(cx, &(around, &loop_frame.input));
    }
    let of_writes = resources.writes.iter_mut().filter_map(|write| write.checkpoint.as_mut());
    for checkpoint in of_writes.chain([&mut fault.checkpoint]).map(Arc::make_mut) {
        checkpoint.item_variables.retain(|(serial, _)| *serial == scope);
        checkpoint.item_variables.iter_mut().for_each(|(_, own)| own.retain(|variable| variable.set_at >= started_at));
    }
    let event = cx.create_event(Some(step), Some(&active.item), EventKind::SetAside);
    cx.shared.outputs.push(Output::Event(event));
    let restarts = fault.checkpoint.stack.len() <= base_depth;
    let last_message = is_complete.then_some(message);
    attach_checkpoint(
        cx,
        record,
        &ItemCheckpoint { active: *active, fault, base_depth, resources, restarts, last_message },
    );
    cx.shared.state.has_set_aside_items = true;
    for outer in cx.fiber.stack.iter_mut().filter_map(Frame::get_item_mut) {
        outer.restart_obstacle.get_or_insert_with(|| "items of its inner loop have been set aside".into());
    }
}

pub fn attach_checkpoint(cx: &mut Context, record: &mut ItemRecord, checkpoint: &ItemCheckpoint) {
    let shared = &mut *cx.shared;
    let json = shared.numbering.apply(|| shared.blobs.write_detached(checkpoint));
    record.sensitive_values.extend(shared.sensitive.masker.find_marks(&json));
    record.checkpoint = Some(json);
}

fn create_record(cx: &Context, batch: BatchId, step: StepId, item: &Item, status: ItemStatus) -> ItemRecord {
    ItemRecord::new(batch, cx.program.steps[step].name.clone(), item.clone(), status)
}

/// An item that succeeded and needs no record joins a range, or is left out if its batch is not listed.
fn emit_item(cx: &mut Context, mut record: ItemRecord, needs_record: bool) {
    if record.status == ItemStatus::Succeeded && !needs_record {
        if !cx.fiber.resources.get_batch(record.batch).is_some_and(|batch| batch.is_listed) {
            return;
        }
        (record.range_length, record.item.value) = (Some(1), Data::default());
    }
    if let Some(depth) = cx.fiber.stack.iter().rposition(|frame| frame.get_batch_id() == Some(record.batch)) {
        ensure_batch_record(cx, depth);
    }
    cx.shared.ledger.put_item(record);
}

fn record_claim<'a>(
    cx: &mut Context,
    active: &ActiveItem,
    status: ItemStatus,
    writes: impl Iterator<Item = &'a OpenWrite>,
) {
    let Some((key, owner)) = active.item.key.clone().zip(active.claim_owner) else { return };
    let held = writes.filter(|write| write.holders.contains(&active.serial) && write.record.send_count > 0);
    let (rejected, other): (Vec<_>, Vec<_>) =
        held.partition(|write| write.record.get_status() == WriteStatus::Rejected);
    let has_written = active.has_written() || active.has_past_doubt || !other.is_empty();
    let state = ClaimState::from_item(status, has_written, !rejected.is_empty());
    cx.shared.ledger.changes.push(LedgerChange::Claim { key, owner, state });
}

/// Records an item that has stopped and stays with its loop. `writes` are the open writes that may be the item's.
pub fn record_stopped_item(
    cx: &mut Context,
    (batch, step): (BatchId, StepId),
    active: &mut ActiveItem,
    error: Option<&Arc<StepError>>,
    writes: &[OpenWrite],
    has_crashed: bool,
) {
    let doubts = select_outermost_doubts(writes.iter().filter(|write| write.iterations.contains(&active.serial)));
    let status = match error {
        _ if !doubts.is_empty() => ItemStatus::InDoubt,
        Some(error) if error.is_in_doubt() => ItemStatus::InDoubt,
        Some(_) => ItemStatus::Failed,
        None => ItemStatus::Pending,
    };
    // An item of a run whose process has died goes on without a new claim, so it keeps the one that it has.
    if !has_crashed {
        record_claim(cx, active, status, writes.iter());
    }
    let is_listed = cx.fiber.resources.get_batch(batch).is_none_or(|batch| batch.is_listed);
    // The item around an unlisted one reports its error.
    if !is_listed && !active.needs_record {
        return;
    }
    let mut record = create_record(cx, batch, step, &active.item, status);
    record.error = error.or(doubts.first().and_then(|write| write.record.error.as_ref())).cloned();
    record.writes_in_doubt = doubts.iter().map(|write| write.record.get_reference()).collect();
    active.needs_record = true;
    emit_item(cx, record, true);
}

/// Records that the item of the frame at `depth` is in progress again.
pub fn record_pending_item(cx: &mut Context, depth: usize) {
    let frame = &cx.fiber.stack[depth];
    if let Some((batch, active)) = frame.get_batch_id().zip(frame.get_item()).filter(|(_, active)| active.needs_record)
    {
        emit_item(cx, create_record(cx, batch, frame.step, &active.item, ItemStatus::Pending), true);
    }
}
