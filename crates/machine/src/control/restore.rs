//! Halting a fiber at the checkpoint of its stop, and continuing it as an operator says.

use super::fork::{abandon_children, fork};
use super::jump::take_jump;
use super::retry::create_attempts;
use super::stack::start_clock;
use crate::context::Context;
use crate::event::EventKind;
use crate::recording::compensations::record_passed_step;
use crate::recording::doubts::{get_own_doubt, resolve_write, select_outermost_doubts};
use crate::recording::items::record_pending_item;
use crate::recording::writes::{report_to_block, report_to_items, update_write};
use crate::state::{
    BlockProgress, Checkpoint, Construct, Fiber, FiberId, Frame, ItemEnd, OpenWrite, OperatorAnswer, Phase, StepError,
    Stop, SuspendedFiber, Topic, UnfinishedItem, Verdict, WriteStatus,
};
use crate::warning;
use retoma_flow::{Jump, Kind, Lane, Program};
use retoma_model::{Data, Effect};
use serde_json::json;
use std::sync::Arc;

/// Puts the fiber back where it stopped. The children that had stopped with it become halted fibers.
pub fn halt(cx: &mut Context, stop: Stop) -> Phase {
    let checkpoint = find_doubt_checkpoint(cx.program, cx.fiber, stop.get_checkpoint())
        .unwrap_or_else(|| stop.get_checkpoint().clone());
    cx.fiber.stack.truncate(cx.fiber.base_depth);
    cx.fiber.stack.extend(checkpoint.stack.iter().skip(cx.fiber.base_depth).cloned());
    cx.fiber.occurrences = checkpoint.occurrences.clone();
    cx.fiber.causes.clear();
    return_to_closed_saga(cx);
    // The batch has the item as it was when it stopped, which is later than the checkpoint.
    for frame in &mut cx.fiber.stack[cx.fiber.base_depth..] {
        let serial = frame.get_item().map(|active| active.serial);
        let batch = frame.get_batch_id().and_then(|id| cx.fiber.resources.get_batch_mut(id));
        let mut unfinished = batch
            .into_iter()
            .flat_map(|batch| batch.unfinished.extract_if(.., |item| Some(item.active.serial) == serial));
        if let Some(item) = unfinished.next() {
            frame.replace_item(Some(item.active));
        }
    }
    if cx.fiber.stack.len() > cx.fiber.base_depth {
        cx.frame_mut().detour = None;
        if fork_suspended_items(cx) {
            return Phase::NextIteration;
        } else if let Some(phase) = fork_suspended_children(cx) {
            return phase;
        }
    }
    Phase::Halted(Box::new(stop))
}

/// A saga that no longer has its compensations can only start again from its first step.
fn return_to_closed_saga(cx: &mut Context) {
    let fiber = &mut *cx.fiber;
    let is_closed =
        |frame: &Frame| matches!(frame.construct, Construct::Saga { .. }) && !fiber.resources.has_saga(frame.serial);
    let Some(offset) = fiber.stack[fiber.base_depth..].iter().position(is_closed) else { return };
    fiber.stack.truncate(fiber.base_depth + offset + 1);
    cx.fiber.occurrences = cx.frame().occurrences.clone();
    (cx.frame_mut().lane, cx.frame_mut().continuation) = (None, None);
}

/// Forks the stopped branches or compensation of the step on top of the stack. Returns the phase that joins them.
fn fork_suspended_children(cx: &mut Context) -> Option<Phase> {
    let serial = cx.frame().serial;
    if let Some(suspended) = cx.fiber.resources.get_saga_mut(serial).and_then(|saga| saga.suspended.take()) {
        fork_suspended(cx, suspended);
        return Some(Phase::Compensate);
    }
    let stopped: Vec<_> =
        cx.frame_mut().get_branches_mut()?.all.iter_mut().filter_map(|branch| branch.take_suspended()).collect();
    if stopped.is_empty() {
        return None;
    }
    start_clock(cx);
    cx.frame_mut().has_unknown_outcome = false;
    stopped.into_iter().for_each(|suspended| _ = fork_suspended(cx, suspended));
    Some(Phase::NextIteration)
}

/// Takes over the open writes of a branch or a compensation that has stopped.
pub fn suspend_child(cx: &mut Context, mut child: Fiber, mut stop: Stop) -> SuspendedFiber {
    if let Some(checkpoint) = find_doubt_checkpoint(cx.program, &child, stop.get_checkpoint()) {
        stop.set_checkpoint(checkpoint);
    }
    // By this serial the child takes them back.
    let serial = child.stack.last().map(|frame| frame.lane_serial);
    for mut write in child.resources.writes.drain(..) {
        write.iterations.extend(serial.filter(|serial| !write.iterations.contains(serial)));
        cx.fiber.resources.writes.push(write);
    }
    Box::new((child, stop))
}

fn fork_suspended(cx: &mut Context, suspended: SuspendedFiber) -> FiberId {
    let ((mut child, stop), top) = (*suspended, cx.fiber.stack.len() - 1);
    child.stack.splice(..top, cx.fiber.stack[..top].iter().map(Frame::copy_for_child));
    child.stack[top].deadline = cx.frame().deadline;
    child.resources.writes = cx.fiber.resources.take_writes(child.stack.last().map_or(0, |frame| frame.lane_serial));
    let id = fork(cx, Fiber { phase: Phase::Start, ..child });
    cx.shared.with_fiber(cx.program, id, |cx| cx.fiber.phase = halt(cx, stop));
    id
}

/// Runs a stopped branch again from the step where it stopped.
pub fn continue_child(cx: &mut Context, suspended: SuspendedFiber) {
    let (child, outer_depth) = (fork_suspended(cx, suspended), cx.fiber.stack.len());
    let descendants = cx.shared.with_fiber(cx.program, child, |cx| find_descendants(cx)).unwrap_or_default();
    for id in [child].into_iter().chain(descendants) {
        cx.shared.with_fiber(cx.program, id, |cx| {
            continue_halted(cx);
            renew_counts(cx, outer_depth);
        });
    }
}

/// If a container stopped because of a write in doubt inside it, the position of that write. Resuming from there
/// neither repeats the container's earlier writes nor skips its later ones.
fn find_doubt_checkpoint(program: &Program, fiber: &Fiber, checkpoint: &Checkpoint) -> Option<Arc<Checkpoint>> {
    let container = checkpoint.stack.last().filter(|frame| !frame.is_compensating_saga())?.serial;
    let held = fiber.resources.writes.iter().filter(|write| !write.is_behind && write.holders.contains(&container));
    let write = *select_outermost_doubts(held).last()?;
    let is_concurrent = |frame: &Frame| matches!(&program.steps[frame.step].kind, Kind::ForEach(config) if config.concurrency.is_some());
    let is_own = |checkpoint: &Arc<Checkpoint>| {
        checkpoint.stack.len() > fiber.base_depth && !checkpoint.stack[fiber.base_depth..].iter().any(is_concurrent)
    };
    write.checkpoint.clone().filter(|checkpoint| write.sender != container && is_own(checkpoint))
}

/// Returns false if the step on top of the stack has no items that stopped on fibers of their own.
fn fork_suspended_items(cx: &mut Context) -> bool {
    let batch = cx.frame().get_batch_id().and_then(|id| cx.fiber.resources.get_batch_mut(id));
    let items: Vec<_> =
        batch.into_iter().flat_map(|batch| batch.unfinished.extract_if(.., |item| item.suspended.is_some())).collect();
    if items.is_empty() {
        return false;
    }
    cx.frame_mut().lane = Some(Lane::Body);
    start_clock(cx);
    for UnfinishedItem { active, suspended } in items {
        let Some((mut child, stop)) = suspended.map(|suspended| *suspended) else { continue };
        let lane_serial = child.stack.last().map_or(0, |frame| frame.lane_serial);
        child.stack = cx.fiber.stack.iter().map(Frame::copy_for_child).collect();
        child.resources.writes = cx.fiber.resources.take_writes(active.serial);
        let id = fork(cx, Fiber { phase: Phase::StartItem, ..child });
        cx.shared.with_fiber(cx.program, id, |cx| {
            cx.frame_mut().lane_serial = lane_serial;
            cx.frame_mut().replace_item(Some(active));
            cx.fiber.phase = halt(cx, stop);
        });
    }
    true
}

/// The ids of the descendants of a fiber.
pub fn find_descendants(cx: &Context) -> Vec<FiberId> {
    let mut found = vec![cx.id];
    for (id, fiber) in cx.shared.fibers.iter().filter(|_| cx.fiber.child_count > 0) {
        // A child is younger than its parent, so it comes later.
        if fiber.parent.is_some_and(|parent| found.binary_search(&parent).is_ok()) {
            found.push(id);
        }
    }
    found.split_off(1)
}

/// Gives the fiber fresh counts and timeouts, and records that its items are in progress.
pub fn reopen(cx: &mut Context) {
    cx.fiber.interrupt_depth = cx.is_aborting().then_some(0);
    if cx.is_aborting() {
        // The operator has given a verdict on them.
        cx.fiber.stack.iter_mut().for_each(|frame| frame.has_unknown_outcome = false);
    }
    // Its question was withdrawn when the run ended.
    if matches!(&cx.fiber.phase, Phase::Await(wait) if matches!(wait.topic, Topic::Question(_))) {
        cx.fiber.phase = Phase::Start;
    }
    renew_counts(cx, 0);
}

/// The frames before `first_depth` keep their timeouts.
fn renew_counts(cx: &mut Context, first_depth: usize) {
    let (fiber, now) = (&mut *cx.fiber, cx.shared.now);
    (fiber.error_counts, fiber.burst_lengths, fiber.action_count, fiber.idle_jump_count) = Default::default();
    fiber.gate_errors = None;
    for frame in fiber.stack.iter_mut().skip(first_depth) {
        let step = &cx.program.steps[frame.step];
        frame.deadline = frame.deadline.and(step.timeout).map(|timeout| now + timeout);
        frame.get_action_count_mut().into_iter().for_each(|count| *count = 0);
        if let (Kind::Retry(config), Some(attempts)) = (&step.kind, frame.get_attempts_mut()) {
            let fresh = create_attempts(config, now);
            (attempts.number, attempts.deadline, attempts.has_evidence) =
                (1, attempts.deadline.and(fresh.deadline), false);
        }
    }
    for batch in &mut fiber.resources.batches {
        batch.consecutive_failures = 0;
        // They restart at their first step, and the operator has not asked for their writes to be sent twice.
        batch.unfinished.iter_mut().for_each(|item| item.active.replays_writes = true);
    }
    cx.fiber.get_item_depths().into_iter().for_each(|depth| record_pending_item(cx, depth));
}

/// The writes in doubt that keep a fiber from going on.
pub fn find_blocking_doubts(fiber: &Fiber) -> Vec<&OpenWrite> {
    let own = fiber.stack.last().and_then(Frame::get_write).and_then(|id| fiber.resources.get_write(id));
    match own.filter(|write| write.record.is_in_doubt()) {
        Some(own) => vec![own],
        None => select_outermost_doubts(fiber.resources.writes.iter().filter(|write| !write.is_behind)),
    }
}

/// Resolves `writes` as the operator says, and moves the fiber to the first of them that it is in.
pub fn apply_answer(cx: &mut Context, writes: &[OpenWrite], answer: &OperatorAnswer) {
    let is_sender =
        |frame: &Frame| writes.iter().any(|write| !write.is_behind && frame.get_write() == Some(write.record.id));
    let sender_depth = (cx.fiber.base_depth..cx.fiber.stack.len()).find(|depth| is_sender(&cx.fiber.stack[*depth]));
    let mut error = cx.fiber.get_stop().and_then(Stop::get_error).cloned();
    if let Some(depth) = sender_depth {
        abandon_children(cx);
        cx.fiber.stack.truncate(depth + 1);
        error = error.or_else(|| get_own_doubt(cx)?.record.error.clone());
    }
    writes.iter().for_each(|write| resolve_write(cx, write.record.id, answer.verdict, Some(&answer.operator)));
    // A saga may compensate the write before its step is reached again.
    for write in writes.iter().filter(|write| write.passed_step.is_some() && answer.output.is_some()) {
        update_write(cx, write.record.id, |write| write.record.output.clone_from(&answer.output));
    }
    if cx.fiber.stack.last().is_some_and(Frame::is_compensating_saga) {
        return;
    }
    let is_held = |write: &OpenWrite| !write.is_behind && write.holders.contains(&cx.frame().serial);
    let is_at_container = cx.fiber.get_stop().is_some() && (writes.is_empty() || writes.iter().any(is_held));
    if sender_depth.is_some() || is_at_container && cx.frame().get_batch_id().is_none_or(|_| writes.is_empty()) {
        // The container has more to do than the writes that the answer is about.
        let has_other_work = sender_depth.is_none() && writes.iter().any(|write| !write.has_unrecorded_siblings);
        replay_container(cx);
        cx.fiber.phase = match answer.verdict {
            Verdict::Applied if has_other_work => repeat_step(cx),
            Verdict::Applied => skip_step(cx, error, answer.output.clone()),
            Verdict::NotApplied => repeat_step(cx),
        };
    }
}

/// Runs the step of a halted fiber again. A page does not survive its process, so a block that has not written starts over,
/// and so does an idempotent one.
pub fn continue_halted(cx: &mut Context) {
    let Some(stop) = cx.fiber.get_stop() else { return };
    // The doubt may have been resolved inside a container, whose earlier writes must not be sent again.
    if stop.get_error().is_some_and(|error| error.is_in_doubt()) {
        cx.fiber.stack.iter_mut().filter_map(Frame::get_item_mut).for_each(|active| active.replays_writes = true);
        replay_container(cx);
    }
    let is_unwritten = |frame: &Frame| {
        let write =
            frame.get_write().filter(|_| frame.is_in_write_block()).and_then(|id| cx.fiber.resources.get_write(id));
        write.is_some_and(|write| write.record.get_status() == WriteStatus::Rejected)
    };
    // Its later steps would only judge again what an earlier one read from the old page.
    let is_repeatable = |frames: &[Frame]| {
        let step = &cx.program.steps[frames[0].step];
        matches!((&step.kind, step.effect, frames[0].lane), (Kind::Block, Some(Effect::Idempotent), Some(Lane::Body)))
            && cx.program.holds_page_steps(step)
            && frames.iter().all(|frame| !frame.keeps_position() && !frame.is_in_saga() && !frame.is_in_write_block())
    };
    let starts_over = |depth: &usize| is_unwritten(&cx.fiber.stack[*depth]) || is_repeatable(&cx.fiber.stack[*depth..]);
    if let Some(depth) = (cx.fiber.base_depth..cx.fiber.stack.len()).find(starts_over) {
        cx.fiber.stack.truncate(depth + 1);
    }
    cx.fiber.phase = repeat_step(cx);
}

/// A batch needs none of this, since it keeps its position.
fn replay_container(cx: &mut Context) {
    cx.frame_mut().replays_writes = !cx.step().is_work() && cx.frame().get_batch_id().is_none();
}

fn repeat_step(cx: &Context) -> Phase {
    // An item with a bad key stops before its first step.
    match cx.frame() {
        frame if frame.get_item().is_some() => Phase::StartItem,
        frame if frame.is_compensating_saga() => Phase::Compensate,
        _ => Phase::Repeat,
    }
}

fn skip_step(cx: &mut Context, error: Option<Arc<StepError>>, output: Option<Data>) -> Phase {
    if cx.frame().get_item().is_some() {
        return Phase::end_item(ItemEnd::Discarded);
    }
    if matches!(&cx.step().kind, Kind::Ask(ask) if ask.approvers.is_restricted()) {
        cx.emit_event(warning!("approval_not_skipped", "only its approvers can pass this step, so it asks again"));
        return Phase::Repeat;
    }
    cx.emit_event(EventKind::Skipped);
    if cx.fiber.stack.iter().any(|frame| frame.lane == Some(Lane::Compensate)) {
        cx.emit_event(warning!("compensation_skipped", "an operator says that this step of a compensation is done"));
    }
    let write = cx.frame().get_write().and_then(|id| cx.fiber.resources.get_write(id));
    let is_revisited = write.is_some_and(|write| write.is_revisited);
    let applied = write
        .map(|write| &write.record)
        .filter(|record| record.get_status() == WriteStatus::Applied)
        .map(|record| record.id);
    if applied.is_some() || output.is_some() || cx.frame().has_unknown_outcome {
        record_passed_step(cx, output.as_deref().unwrap_or(&json!({"success": true})));
    }
    let (kind, frame) = (&cx.step().kind, cx.frame_mut());
    (frame.lane, frame.detour, frame.continuation, frame.deadline) = (None, None, None, None);
    if !matches!(frame.construct, Construct::Decision { .. }) {
        frame.construct = Construct::new(kind);
    }
    cx.fiber.message = cx.frame().input.clone();
    if error.is_none() && output.is_none() {
        return take_jump(cx, Jump::Next, None);
    }
    let has_output = output.is_some();
    let success = Data::from(json!({"success": true}));
    let output = output.or_else(|| applied.map(|_| success)).or_else(|| Some(error.as_ref()?.to_data()));
    let output = output.unwrap_or_default();
    match &cx.step().save {
        // As when a policy jumps, `save` must not keep what an earlier execution of the step gave.
        Some(name) => {
            cx.set_variable(name.clone(), output.clone());
            if applied.is_some() && !has_output {
                cx.emit_event(warning!(
                    "reply_unknown",
                    "the reply to this write is unknown, so `{name}` holds only `success`",
                    name = name
                ));
            }
        }
        // A retry block would take any other message for a failed attempt, and send its writes again.
        None if has_output || applied.is_some() && cx.step().next.is_none() && cx.find_enclosing_retry().is_some() => {
            cx.fiber.message = output.clone().into()
        }
        None => {}
    }
    cx.set_error(error.filter(|_| !has_output));
    if !is_revisited {
        cx.fiber.occurrences.count_completed(cx.frame().step);
    }
    if let Some(id) = applied {
        report_to_block(cx, BlockProgress::Written);
        report_to_items(cx, id, None);
        update_write(cx, id, |write| write.record.output = Some(output));
    }
    Phase::Skip
}
