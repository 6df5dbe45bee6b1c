//! The life of a write: finding it, sending it, and closing it.

use crate::context::{Context, Transition, raise, require};
use crate::ledger::Query;
use crate::ledger::identity::Position;
use crate::state::{ActiveItem, BlockProgress, Construct, Digest, Frame, OpenWrite, SendOutcome, Serial, WriteRecord};
use crate::task::WriteSend;
use crate::warning;
use retoma_flow::{Kind, Lane};
use retoma_model::{Data, ErrorKind, Failure};
use serde_json::{Value, json};
use std::ops::ControlFlow::Continue;

const MAX_OUTPUT_BYTES: usize = 256 << 10;
const MAX_DETAIL_BYTES: usize = 300;
const MAX_WRITES_PER_ITEM: usize = 100;

/// What to do about the write that a step has reached.
pub enum WriteAction {
    /// Holds the digest of the content.
    Send(Digest),
    /// It has taken effect before, with this output.
    Replay(Data),
    InDoubt,
}

fn get_position<'a>(cx: &'a Context) -> Position<'a> {
    Position { fiber: cx.fiber, numbering: &cx.shared.numbering }
}

/// The write of the step on top of the stack.
pub fn get_own_write<'a>(cx: &'a Context) -> Option<&'a OpenWrite> {
    cx.fiber.resources.get_write(cx.frame().get_write()?)
}

/// Changes an open write, and emits its record.
pub fn update_write<T>(cx: &mut Context, id: Digest, change: impl FnOnce(&mut OpenWrite) -> T) -> Option<T> {
    let write = cx.fiber.resources.get_write_mut(id)?;
    let result = change(write);
    if write.record.send_count > 0 {
        cx.shared.ledger.put_write(write.record.clone());
    }
    Some(result)
}

/// Finds or creates the write that the step on top of the stack has reached, and makes it the step's own.
pub fn open_write(cx: &mut Context, content: &[&Value], is_idempotent: bool) -> Transition<WriteAction> {
    let (step, sender, content) = (cx.frame().step, cx.frame().serial, get_position(cx).compute_content(content));
    let (occurrence, id) = loop {
        let occurrence = get_position(cx).compute_occurrence();
        let id = get_position(cx).compute_id(occurrence);
        // Once the flow has moved past a write, other content is another write, which must not get its key.
        let is_superseded =
            |old: &OpenWrite| old.is_behind && old.record.is_key_pinned() && old.record.content != content;
        let is_awaited = |active: &ActiveItem| active.unreplayed_writes.contains(&id);
        if !cx.fiber.resources.get_write(id).is_some_and(is_superseded)
            || cx.fiber.stack.iter().filter_map(Frame::get_item).any(is_awaited)
        {
            break (occurrence, id);
        }
        cx.fiber.occurrences.count_abandoned(step);
    };
    let items: Vec<_> = cx.fiber.stack.iter().filter_map(Frame::get_item_id).collect();
    let is_same_doubt = |record: &WriteRecord| {
        let is_alike = record.content == content || record.occurrence == occurrence;
        !is_idempotent && is_alike && record.is_in_doubt() && !record.is_of_sibling(&items)
    };
    // A doubt outranks a settled record with the same id.
    let select = |records: Vec<&WriteRecord>| {
        let own = records.iter().find(|record| record.id == id);
        let doubt = own.filter(|own| own.is_in_doubt()).or_else(|| records.iter().find(|record| is_same_doubt(record)));
        doubt.or(own).map(|record| WriteRecord::clone(record))
    };
    let open = &cx.fiber.resources.writes;
    let of_frame = open.iter().find(|write| write.sender == sender && !write.is_behind);
    let open_record =
        of_frame.map(|write| write.record.clone()).or_else(|| select(open.iter().map(|write| &write.record).collect()));
    let was_open = open_record.is_some();
    let known = match open_record {
        None if cx.shared.state.may_revisit_writes => match select(cx.shared.ledger.writes.iter().collect()) {
            None => select(cx.query(Query::Writes { id, occurrence, content })?.writes.iter().collect()),
            uncommitted => uncommitted,
        },
        other => other,
    };
    if known.as_ref().is_none_or(|record| record.send_count == 0) {
        refuse_changed_path(cx)?;
    }
    let record = known.unwrap_or_else(|| WriteRecord {
        id,
        occurrence,
        content,
        number: 0,
        step: cx.step().name.clone(),
        items: Vec::new(),
        item_label: None,
        part_of: None,
        request: String::new(),
        key: None,
        shown_key: None,
        is_idempotent,
        send_count: 0,
        sends: Vec::new(),
        error: None,
        output: None,
    });
    // A container may repeat a whole loop, and an item with a key is still the same item then.
    let is_keyed_repeat = record.send_count > 0
        && cx.fiber.stack.iter().filter(|frame| frame.get_item().is_some()).zip(&record.items).any(
            |(frame, earlier)| {
                frame.get_batch_id() != Some(earlier.batch)
                    && frame.get_item().is_some_and(|active| active.item.key.is_some())
            },
        );
    attach_write(cx, WriteRecord { items, is_idempotent, ..record });
    choose_action(cx, content, was_open || is_keyed_repeat && !is_idempotent)
}

fn attach_write(cx: &mut Context, record: WriteRecord) {
    let (id, stack) = (record.id, &cx.fiber.stack);
    // What is found out about a block says nothing about the writes of its `finally`.
    let holders = stack[cx.fiber.get_first_holder_depth()..].iter().filter(|frame| frame.lane != Some(Lane::Finally));
    let last_send = record.sends.last().map_or(0, |send| send.at);
    let write = OpenWrite {
        step: cx.frame().step,
        sender: cx.frame().serial,
        holders: holders.flat_map(Frame::get_serials).collect(),
        iterations: stack.iter().filter_map(Frame::get_iteration_serial).collect(),
        is_behind: false,
        is_revisited: cx.fiber.resources.get_write(id).is_some_and(|old| old.is_revisited),
        has_unrecorded_siblings: false,
        checked_at: cx.fiber.resources.get_write(id).map_or(last_send, |old| old.checked_at),
        checkpoint: None,
        passed_step: None,
        record,
    };
    let writes = &mut cx.fiber.resources.writes;
    // A block that is entered anew still holds the writes of its earlier frame.
    let old = writes.extract_if(.., |old| old.record.id == id).next();
    if let Some(old) = old.filter(|old| old.sender != write.sender) {
        let inner = writes.iter_mut().filter(|inner| inner.holders.contains(&old.sender));
        inner.for_each(|inner| inner.holders.push(write.sender));
    }
    cx.fiber.resources.writes.push(write);
    if let Construct::Work { write } | Construct::Block { write, .. } = &mut cx.frame_mut().construct {
        *write = Some(id);
    }
}

fn choose_action(cx: &mut Context, content: Digest, is_known: bool) -> Transition<WriteAction> {
    let record = &require(get_own_write(cx), "the write of a step")?.record;
    if record.is_in_doubt() {
        return Continue(WriteAction::InDoubt);
    }
    let is_answered = record.get_last_resolution().is_some_and(|resolution| resolution.operator.is_some());
    let replays = |frame: &Frame| frame.replays_writes || frame.get_item().is_some_and(|active| active.replays_writes);
    let is_replaying = cx.fiber.stack.iter().any(replays);
    if record.get_last_outcome() != Some(SendOutcome::Applied)
        || !(is_known || is_answered || is_replaying)
        || is_part_of_block(cx)
    {
        return Continue(WriteAction::Send(content));
    }
    let output = record.output.clone().unwrap_or_else(|| json!({"success": true}).into());
    let (number, is_changed, step) = (record.number, record.content != content, &cx.step().name);
    cx.emit_event(match is_changed {
        true => warning!(
            "changed_write_not_resent",
            "write {number} has already taken effect, so it is not sent again, although its content is different now",
            number = number
        ),
        false => warning!(
            "write_not_resent",
            "write {number} has already taken effect, so it is not sent again",
            number = number
        ),
    });
    let corrected = cx.fiber.stack.iter_mut().filter_map(Frame::get_item_mut);
    for active in corrected.filter(|active| is_changed && active.is_corrected) {
        active.note.get_or_insert_with(|| {
            format!("step `{step}` had written before the correction, and the receiver has that earlier content")
        });
    }
    Continue(WriteAction::Replay(output))
}

/// Whether a block with `effect: write` is between the top step and its item.
fn is_part_of_block(cx: &Context) -> bool {
    let inside_item = cx.fiber.stack.iter().rev().skip(1).take_while(|frame| frame.get_item().is_none());
    inside_item.into_iter().any(Frame::is_in_write_block)
}

/// Whether the steps above this frame are outside the normal order: in a detour, a handler, `verify` or `compensate`.
fn is_off_main_path(frame: &Frame) -> bool {
    frame.detour.is_some() || matches!(frame.lane, Some(Lane::Handler | Lane::Verify | Lane::Compensate))
}

/// A corrected item that reaches a new write before those that had passed could pay twice, once on each branch.
fn refuse_changed_path(cx: &Context) -> Transition<()> {
    let frames = cx.fiber.stack.iter().rev().take_while(|frame| !is_off_main_path(frame));
    if frames.filter_map(Frame::get_item).all(|active| active.unreplayed_writes.is_empty()) {
        return Continue(());
    }
    let text = "the corrected item has bypassed a write that had passed for it, so this new write is not sent";
    raise(Failure::new(ErrorKind::Key, text).permanent())
}

/// Where the idempotency key of a send comes from.
pub enum KeySource<'a> {
    None,
    Derived(&'a [&'a Value]),
    Author(String),
}

pub fn begin_send(cx: &mut Context, content: Digest, request: String, key_source: KeySource) -> Transition<WriteSend> {
    let record = &require(get_own_write(cx), "the write of a step")?.record;
    let pinned_key = record.key.clone().filter(|_| record.is_key_pinned());
    let (key, may_be_sensitive) = match key_source {
        KeySource::None => (None, false),
        KeySource::Author(key) => (pinned_key.or_else(|| Some(get_position(cx).renew_author_key(key))), true),
        KeySource::Derived(fields) => {
            let unchanged_key = pinned_key.or_else(|| record.key.clone().filter(|_| record.content == content));
            (unchanged_key.or_else(|| Some(get_position(cx).derive_idempotency_key(cx.get_run_id(), fields))), false)
        }
    };
    let (id, is_repeat, mut number) = (record.id, record.send_count > 0 && record.key == key, record.number);
    if number == 0 {
        cx.shared.state.write_count += 1;
        number = cx.shared.state.write_count;
    }
    let shown_key = key.as_ref().filter(|_| may_be_sensitive).map(|key| cx.mask_text(key.clone()));
    let item_label = cx.fiber.get_item().map(|item| cx.mask_text(item.get_label()));
    let block = find_enclosing_block(cx).and_then(|depth| cx.fiber.stack[depth].get_write());
    let part_of = block.and_then(|id| cx.fiber.resources.get_write(id)).map(|block| block.record.number);
    let (request, now) = (shorten(cx.mask_text(request)), cx.shared.now);
    update_write(cx, id, |OpenWrite { record, .. }| {
        (record.number, record.content, record.request, record.item_label) = (number, content, request, item_label);
        (record.key, record.shown_key) = (key.clone(), shown_key.filter(|shown| Some(shown) != key.as_ref()));
        record.part_of = part_of;
        record.begin_send(now);
    });
    cx.fiber.stack.iter_mut().filter_map(Frame::get_item_mut).for_each(|active| active.needs_record = true);
    Continue(WriteSend { number, key, is_repeat })
}

fn shorten(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_DETAIL_BYTES));
    text
}

/// Sets the outcome of the last send of the step's write, if it has one.
pub fn finish_send(cx: &mut Context, outcome: SendOutcome, detail: Option<&str>) {
    let Some(id) = cx.frame().get_write() else { return };
    let detail = detail.map(|detail| shorten(cx.mask_text(detail.into())));
    update_write(cx, id, |write| write.record.finish_send(outcome, detail));
}

/// Records that the step's write has taken effect, with the current message as its output.
pub fn record_applied(cx: &mut Context) {
    let Some(write) = get_own_write(cx) else { return };
    let (id, is_idempotent, message) = (write.record.id, write.record.is_idempotent, &cx.fiber.message.data);
    let may_replay = cx.fiber.get_item().is_some()
        || cx.find_enclosing_retry().is_some()
        || cx.fiber.stack.iter().any(Frame::is_in_saga);
    let is_too_large = message.is_larger_than(MAX_OUTPUT_BYTES);
    let output = (may_replay && !is_too_large).then(|| message.clone());
    update_write(cx, id, |OpenWrite { record, .. }| {
        if record.get_last_outcome() != Some(SendOutcome::Applied) {
            record.finish_send(SendOutcome::Applied, None);
        }
        record.output = output;
    });
    cx.frame_mut().set_block_progress(BlockProgress::Written);
    if !is_idempotent {
        report_to_block(cx, BlockProgress::Written);
    }
    report_to_items(cx, id, is_too_large.then_some("its output was too large to record"));
}

/// Tells the items around the step that its write has taken effect.
pub fn report_to_items(cx: &mut Context, id: Digest, mut obstacle: Option<&str>) {
    let step = cx.step();
    if matches!(&step.kind, Kind::Work(work) if work.kind.uses_page) {
        obstacle = Some("it acted on a page outside a `block` with `effect: write`");
    }
    let enclosing = cx.fiber.stack.iter_mut().rev().skip(1);
    for frame in enclosing.take_while(|frame| !is_off_main_path(frame) && !frame.is_in_write_block()) {
        if let Some(active) = frame.get_item_mut() {
            active.unreplayed_writes.retain(|other| *other != id);
            let is_full = active.applied_writes.len() >= MAX_WRITES_PER_ITEM;
            match obstacle.or(is_full.then_some("the item has made too many writes")) {
                Some(obstacle) => {
                    let describe = || format!("the write of step `{}` has passed, and {obstacle}", step.name);
                    active.restart_obstacle.get_or_insert_with(describe);
                }
                None if active.applied_writes.contains(&id) => {}
                None => active.applied_writes.push(id),
            }
        }
        if frame.is_in_iteration() {
            obstacle = Some("it is in an inner loop, whose iterations a correction could change");
        } else if frame.is_in_branch() {
            obstacle = Some("it is in a branch of `parallel`");
        }
    }
}

/// Tells the innermost block with `effect: write` around the top step what a write has done.
pub fn report_to_block(cx: &mut Context, progress: BlockProgress) {
    if let Some(block) = find_enclosing_block(cx).map(|depth| &mut cx.fiber.stack[depth]) {
        block.set_block_progress(block.get_block_progress().max(progress));
    }
}

pub fn find_enclosing_block(cx: &Context) -> Option<usize> {
    let depths = cx.fiber.get_first_holder_depth()..cx.fiber.stack.len().saturating_sub(1);
    depths.rev().find(|depth| cx.fiber.stack[*depth].is_in_write_block())
}

/// The step has passed, so the next write of that step is a new one.
pub fn close_write(cx: &mut Context) {
    if let Some(id) = cx.frame().get_write().filter(|_| get_own_write(cx).is_none_or(|write| !write.is_revisited)) {
        cx.fiber.resources.writes.retain(|write| write.record.id != id);
        cx.fiber.occurrences.count_completed(cx.frame().step);
    }
}

/// Sets whether the flow has moved past the open writes that a frame holds.
pub fn set_behind(cx: &mut Context, holder: Serial, is_behind: bool) {
    let held = cx.fiber.resources.writes.iter_mut().filter(|write| write.holders.contains(&holder));
    held.for_each(|write| write.is_behind = is_behind);
}

/// Whether a loop on the stack sets an item aside if it leaves a write in doubt.
pub fn tracks_doubts(cx: &Context) -> bool {
    let is_tracking = |frame: &Frame| matches!(&cx.program.steps[frame.step].kind, Kind::ForEach(config) if config.keep_going || config.key.is_some());
    cx.fiber.is_retry || cx.fiber.stack.iter().any(is_tracking)
}

/// Closes the writes of an iteration of a `while`. One in doubt stays open for the item around it.
pub fn end_while_iteration(cx: &mut Context, iteration: Serial) {
    let (mut writes, is_tracked) = (cx.fiber.resources.take_writes(iteration), tracks_doubts(cx));
    let kept = writes.extract_if(.., |write| is_tracked && write.record.is_in_doubt());
    cx.fiber.resources.writes.extend(kept.map(|write| OpenWrite { is_behind: true, ..write }));
    evict_writes(cx, writes);
}

/// Drops the writes of an iteration that has ended. The store keeps their records.
pub fn evict_writes(cx: &mut Context, writes: Vec<OpenWrite>) {
    for write in writes.into_iter().filter(|write| write.record.is_in_doubt()) {
        // A block's `verify` resolves the writes inside it, and a saga waits for them, so they stay open.
        if cx.fiber.stack.iter().any(|frame| frame.is_in_write_block() || frame.is_in_saga()) {
            cx.fiber.resources.writes.push(OpenWrite { is_behind: true, checkpoint: None, ..write });
            continue;
        }
        for frame in &mut cx.fiber.stack {
            frame.has_past_doubt |= write.holders.contains(&frame.serial);
            if let Some(active) = frame.get_item_mut() {
                active.has_past_doubt |= write.holders.contains(&active.serial);
            }
        }
    }
}
