//! Pushing and popping frames, and opening and closing their lists.

use crate::context::Context;
use crate::recording::batches::{save_context, supersede_batches};
use crate::recording::items::record_stopped_item;
use crate::recording::writes::{report_to_block, set_behind};
use crate::state::{
    ActiveItem, BlockProgress, Construct, Continuation, Fiber, Frame, NoScreenshot, Phase, StepError, SuspendedFiber,
    UnfinishedItem,
};
use retoma_flow::{Kind, Lane, StepId};
use std::sync::Arc;

pub fn push_frame(cx: &mut Context, step: StepId) {
    let (serial, input, occurrences) =
        (cx.shared.state.allocate_serial(), cx.fiber.message.clone(), cx.fiber.occurrences.clone());
    cx.fiber.stack.push(Frame::new(step, &cx.program.steps[step].kind, serial, input, occurrences));
}

pub fn pop_frame(cx: &mut Context) {
    let progress = cx.frame().get_block_progress();
    if progress != BlockProgress::Unsent {
        report_to_block(cx, progress);
    }
    cx.fiber.stack.pop();
}

/// Starts the step's timeout, also when a `goto` enters it.
pub fn start_clock(cx: &mut Context) {
    let step = cx.step();
    cx.frame_mut().deadline = step.timeout.filter(|_| !step.is_work()).map(|timeout| cx.shared.now + timeout);
    if step.sensitive {
        cx.shared.state.no_screenshot.get_or_insert(NoScreenshot::SensitiveStep);
    }
}

pub fn open_lane(cx: &mut Context, lane: Lane) -> Phase {
    let (step, serial) = (cx.step(), cx.shared.state.allocate_serial());
    let frame = cx.frame_mut();
    (frame.lane, frame.lane_serial) = (Some(lane), serial);
    match (&mut frame.construct, lane) {
        (Construct::Decision { route }, Lane::Route(index)) => *route = Some(index),
        (Construct::Block { owes_finally, .. }, Lane::Body) => *owes_finally = step.lane(Lane::Finally).is_some(),
        _ => {}
    }
    Phase::enter_first(match step.kind {
        Kind::Call { flow, .. } => &cx.program.flows[flow].steps,
        _ => step.lane(lane).unwrap_or_default(),
    })
}

/// Ends the step's running list. The step stays on the stack, and a batch keeps its position.
pub fn close_lane(cx: &mut Context) {
    suspend_item(cx, None);
    let frame = cx.fiber.stack.last_mut().expect("the phase has a frame");
    frame.deadline = None;
    if frame.lane.take() == Some(Lane::Body) && matches!(frame.construct, Construct::ForEach { .. } | Construct::Call) {
        cx.fiber.occurrences.clone_from(&frame.occurrences);
        save_context(cx, cx.fiber.stack.len() - 1);
    }
}

/// Gives the item of the loop on top of the stack back to its batch, if it has one.
pub fn suspend_item(cx: &mut Context, error: Option<&Arc<StepError>>) {
    if let Some(active) = cx.frame_mut().replace_item(None) {
        return_item(cx, active, error, None);
    }
}

/// Adds an item to the unfinished ones of the batch on top of the stack.
pub fn return_item(
    cx: &mut Context,
    mut active: Box<ActiveItem>,
    error: Option<&Arc<StepError>>,
    suspended: Option<SuspendedFiber>,
) {
    let (Some(id), step) = (cx.frame().get_batch_id(), cx.frame().step) else { return };
    let writes = cx.fiber.resources.take_writes(active.serial);
    record_stopped_item(cx, (id, step), &mut active, error, &writes, false);
    cx.fiber.resources.writes.extend(writes);
    if let Some(batch) = cx.fiber.resources.get_batch_mut(id) {
        batch.unfinished.push(UnfinishedItem { active, suspended });
    }
}

/// A container's execution or iteration is over. So are the bursts of its steps, and nothing returns to their errors.
pub fn end_inner_errors(cx: &mut Context) {
    let (serial, step) = (cx.frame().serial, cx.step());
    cx.fiber.causes.retain(|cause| cause.stack.iter().all(|frame| frame.serial != serial));
    let inside = if let Kind::Call { flow, .. } = step.kind { &cx.program.flows[flow].all } else { &step.inside };
    cx.fiber.burst_lengths.retain(|step, _| !inside.contains(step));
}

/// The step's execution is over, so its lists and timeouts stop.
pub fn stop_step(cx: &mut Context) {
    close_lane(cx);
    end_inner_errors(cx);
    if let Construct::Retry { attempts } = &mut cx.frame_mut().construct {
        *attempts = None;
    }
}

/// The flow is done with this execution of the step: its burst is over, and a batch, a call or a saga would start anew.
pub fn move_on(cx: &mut Context) {
    let Frame { step, serial, .. } = *cx.frame();
    cx.fiber.burst_lengths.remove(&step);
    set_behind(cx, serial, true);
    if matches!(cx.frame().construct, Construct::ForEach { .. } | Construct::Call | Construct::Saga { .. }) {
        cx.fiber.occurrences.count_completed(step);
    }
}

/// Forgets what the steps inside have done, so that they reach the same writes again.
pub fn start_over(cx: &mut Context) {
    let (step, frame) = (cx.step(), cx.fiber.stack.last().expect("the phase has a frame"));
    cx.fiber.occurrences.roll_back(frame.step..step.inside.end, &frame.occurrences);
    let (serial, first_batch) = (frame.serial, frame.first_batch.filter(|_| !frame.keeps_position()));
    let has_steps = !step.inside.is_empty() || matches!(step.kind, Kind::Call { .. });
    cx.shared.state.may_revisit_writes |= has_steps && !step.is_work() && cx.shared.state.write_count > 0;
    set_behind(cx, serial, false);
    end_inner_errors(cx);
    supersede_batches(cx, first_batch, serial);
}

/// Runs `verify` or `finally`, and then goes on to `phase` as if they had not run.
pub fn open_continuation(cx: &mut Context, lane: Lane, phase: Phase) -> Phase {
    close_lane(cx);
    let continuation = Continuation { phase, message: cx.fiber.message.clone(), error: cx.fiber.error.clone() };
    cx.frame_mut().continuation = Some(Box::new(continuation));
    open_lane(cx, lane)
}

pub fn close_continuation(cx: &mut Context) -> Option<Phase> {
    close_lane(cx);
    let continuation = cx.frame_mut().continuation.take()?;
    cx.fiber.message = continuation.message;
    cx.set_error(continuation.error);
    Some(continuation.phase)
}

pub fn owes_finally(cx: &Context) -> bool {
    matches!(cx.frame().construct, Construct::Block { owes_finally: true, .. })
}

/// Goes to `phase`, after the block's `finally` if that is owed. There, `error` is null unless an error is the reason.
pub fn run_finally(cx: &mut Context, phase: Phase) -> Phase {
    let Construct::Block { owes_finally: owes @ true, .. } = &mut cx.frame_mut().construct else { return phase };
    *owes = false;
    let is_failing = phase.is_failing();
    let first = open_continuation(cx, Lane::Finally, phase);
    if !is_failing {
        cx.set_error(None);
    }
    first
}

/// With `save`, moves the message into its variable and restores the step's input.
pub fn deliver_output(cx: &mut Context) {
    if let Some(name) = &cx.step().save {
        let input = cx.frame().input.clone();
        let output = std::mem::replace(&mut cx.fiber.message, input);
        cx.update_variable(name.clone(), output.data);
    }
}

/// Drops the scopes, batches and sagas that nothing can return to. The fiber's phase must hold no fault.
pub fn collect_garbage(fiber: &mut Fiber) {
    let (stack, resources) = (&fiber.stack, &mut fiber.resources);
    let is_user = |frame: &&Frame| frame.is_in_call() || frame.is_in_saga() || frame.get_batch_id().is_some();
    if resources.scopes.len() + resources.batches.len() + resources.sagas.len()
        <= stack[fiber.base_depth..].iter().filter(is_user).count()
    {
        return;
    }
    // A detour or a continuation holds a fault, whose checkpoint may refer to anything older.
    let holds_fault = |frame: &&Frame| {
        frame.continuation.is_some() || frame.detour.as_ref().is_some_and(|visit| visit.fault.is_some())
    };
    let kept_until = stack.iter().rfind(holds_fault).map_or(0, |frame| frame.lane_serial);
    let of_causes = fiber.causes.iter().flat_map(|cause| cause.stack.iter().chain(&cause.fault.checkpoint.stack));
    let of_writes =
        resources.writes.iter().flat_map(|write| &write.checkpoint).flat_map(|checkpoint| &checkpoint.stack);
    let frames: Vec<_> = stack.iter().chain(of_causes).chain(of_writes).collect();
    let is_reachable = |serial| serial <= kept_until || frames.iter().any(|frame| frame.serial == serial);
    resources.scopes.retain(|scope| is_reachable(scope.serial));
    resources.sagas.retain(|saga| is_reachable(saga.serial));
    resources.batches.retain(|batch| {
        batch.serial <= kept_until || frames.iter().any(|frame| frame.get_batch_id() == Some(batch.id))
    });
}
