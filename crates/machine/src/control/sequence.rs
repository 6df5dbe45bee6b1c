//! The life of a step that goes well: entering, beginning and passing.

use super::jump::{follow_then, return_to_cause, take_jump};
use super::saga;
use super::stack::{close_lane, collect_garbage, deliver_output, end_inner_errors, move_on, owes_finally};
use super::stack::{push_frame, run_finally, start_clock, start_over};
use crate::context::{Context, Transition, catch, or_raise, raise};
use crate::event::EventKind;
use crate::ledger::Query;
use crate::policy::limiters::allows_action;
use crate::recording::compensations::record_passed_step;
use crate::recording::writes::{close_write, record_applied};
use crate::state::{Construct, Frame, Phase, Reason, Status};
use retoma_flow::{Jump, Kind, Limits, StepId};
use retoma_model::{ErrorKind, Failure};
use std::ops::ControlFlow::Continue;

pub fn enter(cx: &mut Context, step: StepId) -> Phase {
    collect_garbage(cx.fiber);
    push_frame(cx, step);
    return_to_cause(cx);
    Phase::Begin
}

pub fn begin(cx: &mut Context) -> Transition {
    let step = cx.step();
    let condition =
        catch(step.condition.as_ref().map_or(Continue(true), |condition| cx.evaluate_condition(condition)))?;
    if condition == Ok(false) {
        cx.emit_event(EventKind::Skipped);
        return Continue(take_jump(cx, Jump::Next, None));
    }
    super::pause::pause_at_breakpoint(cx)?;
    if !count_action(cx) {
        cx.abort_run(Status::Terminated, Some(Reason::ActionLimit));
        return Continue(Phase::Begin);
    }
    let id = cx.frame().step;
    if let Some(probe) = &mut cx.shared.probe {
        probe.starts.push(id);
        if probe.failing_steps.contains(&id) {
            return raise(Failure::new(ErrorKind::Thrown, "the step is given an error"));
        }
    }
    or_raise(condition)?;
    start_clock(cx);
    if !step.lanes.is_empty() || matches!(step.kind, Kind::Work(_) | Kind::Call { .. }) {
        cx.emit_event(EventKind::Started);
    }
    Continue(Phase::Start)
}

/// Returns false if the action limiter allows no more.
fn count_action(cx: &mut Context) -> bool {
    // An abort must be able to compensate, so only the budget against cycles applies to it.
    let limits = if cx.is_aborting() { Limits::default() } else { cx.program.settings.limits };
    let (fiber, actions) = (&mut *cx.fiber, &mut cx.shared.state.actions);
    let iteration = fiber.stack.iter_mut().rfind(|frame| frame.is_in_iteration());
    let local_count = iteration.and_then(Frame::get_action_count_mut).unwrap_or(&mut fiber.action_count);
    let is_allowed = allows_action(&limits, actions.spent, *local_count);
    if is_allowed {
        *local_count += 1;
        actions.increment();
        fiber.idle_jump_count = 0;
    }
    is_allowed
}

/// `chosen` is the jump that a script has asked for.
pub fn pass(cx: &mut Context, chosen: Option<Jump>) -> Phase {
    if owes_finally(cx) {
        return run_finally(cx, Phase::Pass(chosen));
    }
    let (step, id) = (cx.step(), cx.frame().step);
    close_lane(cx);
    end_inner_errors(cx);
    cx.fiber.error_counts.remove(&id);
    if step.is_writing_block() {
        record_applied(cx);
    }
    saga::complete(cx);
    if step.compensation.is_some() {
        record_passed_step(cx, &cx.fiber.message.data.clone());
    }
    close_write(cx);
    if !step.is_work() {
        let output = cx.shared.cache.pending_samples.remove(&id);
        cx.emit_event(EventKind::Passed { label: None, output });
    }
    deliver_output(cx);
    match chosen {
        Some(jump) => {
            move_on(cx);
            take_jump(cx, jump, None)
        }
        None => follow_then(cx),
    }
}

/// Readies the step to run again on its original input. A batch and a `parallel` keep their position.
pub fn repeat(cx: &mut Context) -> Phase {
    start_over(cx);
    let old = cx.frame();
    let mut frame = Frame::new(old.step, &cx.step().kind, old.serial, old.input.clone(), cx.fiber.occurrences.clone());
    if let batch @ Some(_) = old.get_batch_id() {
        (frame.construct, frame.first_batch) =
            (Construct::ForEach { batch, item: None, action_count: 0 }, old.first_batch);
    } else if old.keeps_position() {
        (frame.construct, frame.first_batch) = (old.construct.clone(), old.first_batch);
    }
    frame.replays_writes = old.replays_writes;
    frame.has_unknown_outcome = old.has_unknown_outcome && !old.keeps_position();
    cx.fiber.message = frame.input.clone();
    *cx.frame_mut() = frame;
    Phase::Begin
}

/// The main flow has no more steps.
pub fn complete_run(cx: &mut Context) -> Transition {
    let is_partial = cx.shared.state.has_set_aside_items && cx.query(Query::SetAsideCount(None))?.set_aside_count > 0;
    cx.conclude_run(if is_partial { Status::Partial } else { Status::Succeeded }, None, None);
    Continue(Phase::ListEnd)
}
