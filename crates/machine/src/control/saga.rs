//! `saga`: when it is left unfinished, the compensations of its passed steps run in reverse order.
//!
//! Each runs on a child fiber, which has the variables that its step had. If compensation cannot go on, the saga is
//! *held*: its error reaches the end of the run or of the item past every policy, and a resume returns to it.

use super::fork::{create_child, fork, join_next, wait_for_children};
use super::stack::{close_continuation, open_continuation, open_lane};
use crate::context::{Context, Transition, require};
use crate::event::EventKind;
use crate::ledger::Query;
use crate::ledger::identity::Position;
use crate::recording::batches::supersede_batches;
use crate::recording::compensations::{find_saga_depths, hand_to_saga};
use crate::recording::doubts::{add_doubt, select_outermost_doubts};
use crate::state::{
    ActiveItem, Construct, Fault, Fiber, Frame, ItemEnd, Message, Occurrences, OpenWrite, Overlay, PassedStep, Phase,
    Saga, Scope, StepError, Stop, SuspendedFiber, Variable, Variables, WriteStatus,
};
use crate::warning;
use retoma_flow::Lane;
use retoma_model::Data;
use serde::Deserialize;
use serde_json::json;
use std::collections::HashSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

fn get_saga<'a>(cx: &'a mut Context) -> Transition<&'a mut Saga> {
    let serial = cx.frame().serial;
    require(cx.fiber.resources.get_saga_mut(serial), "the compensations of a saga")
}

fn take_saga(cx: &mut Context) -> Option<Saga> {
    let serial = cx.frame().serial;
    cx.fiber.resources.sagas.extract_if(.., |saga| saga.serial == serial).next()
}

fn get_item<'a>(cx: &'a mut Context) -> Option<&'a mut ActiveItem> {
    cx.fiber.stack.iter_mut().rev().find_map(Frame::get_item_mut)
}

/// Whether the step on top of the stack is a saga that has neither completed nor been compensated.
pub fn is_open(cx: &Context) -> bool {
    cx.fiber.resources.has_saga(cx.frame().serial)
}

pub fn start(cx: &mut Context) -> Phase {
    let position = Position { fiber: cx.fiber, numbering: &cx.shared.numbering };
    let id = position.compute_id(position.compute_occurrence());
    let generation = cx.shared.get_saga_generation(id);
    if generation > 0 {
        cx.emit_event(warning!(
            "saga_restarted",
            "the saga was compensated, so it starts again from its first step, with new idempotency keys"
        ));
        super::signal::discard_stale_signals(cx);
    }
    cx.frame_mut().construct = Construct::Saga { id: Some(id), generation };
    let saga = Saga {
        serial: cx.frame().serial,
        passed_steps: json!([]).into(),
        remaining_count: None,
        suspended: None,
        item_before: get_item(cx).map(|active| (active.applied_writes.len(), active.restart_obstacle.clone())),
        digests: Default::default(),
    };
    cx.fiber.resources.sagas.push(saga);
    open_lane(cx, Lane::Body)
}

/// If the step on top of the stack is a saga, it has completed. A saga around it takes over its compensations.
pub fn complete(cx: &mut Context) {
    let Some(saga) = take_saga(cx) else { return };
    let execution = cx.frame().lane_serial;
    cx.shared.probe.iter_mut().for_each(|probe| _ = probe.completed_sagas.insert(execution));
    if find_saga_depths(cx.fiber).next().is_some() {
        hand_to_saga(cx, saga.get_passed_steps().collect());
    }
}

/// The writes in doubt that the saga on top of the stack has made.
fn find_doubts<'a>(cx: &'a Context) -> Vec<&'a OpenWrite> {
    select_outermost_doubts(cx.fiber.resources.writes.iter().filter(|write| write.sender > cx.frame().serial))
}

/// The open saga on top of the stack is left unfinished, on the way to `then`. `cause` is the error behind that.
pub fn leave(cx: &mut Context, cause: Option<Fault>, then: Phase) -> Phase {
    let (depth, doubts) = (cx.fiber.stack.len(), find_doubts(cx));
    let is_at_doubt = !doubts.is_empty() && doubts.iter().all(|write| !write.is_behind);
    let doubt = doubts.iter().find_map(|write| Some((write.record.error.clone()?, write.step)));
    // Once the outcome is known, the saga may well go forward.
    let can_go_forward = |fault: &Fault| {
        fault
            .checkpoint
            .stack
            .get(depth..)
            .and_then(<[_]>::last)
            .is_some_and(|frame| is_at_doubt || frame.has_unknown_outcome)
    };
    if let Some(mut fault) = cause.filter(can_go_forward) {
        if is_at_doubt && !fault.error.is_in_doubt() {
            // The error may be of another branch or item, and the operator must look up the right write.
            (fault.error, fault.step) = doubt.unwrap_or((fault.error, fault.step));
            add_doubt(cx, &mut fault);
            cx.set_error(Some(fault.error.clone()));
        }
        return hold_for_outcome(cx, fault);
    }
    let (serial, first_batch) = (cx.frame().serial, cx.frame().first_batch);
    cx.fiber
        .causes
        .iter_mut()
        .filter(|cause| cause.stack.iter().any(|frame| frame.serial == serial))
        .for_each(|cause| cause.stack.truncate(depth));
    // Its items are being undone, so none may be retried.
    supersede_batches(cx, first_batch, serial);
    if let Some(active) = get_item(cx) {
        active.restart_obstacle = Some("its saga is partly compensated".into());
    }
    open_continuation(cx, Lane::Compensate, then);
    cx.frame_mut().first_batch = None;
    Phase::Compensate
}

fn hold_for_outcome(cx: &mut Context, fault: Fault) -> Phase {
    cx.emit_event(warning!(
        "saga_held",
        "nothing is compensated while the outcome of step `{step}` is unknown",
        step = fault.error.step
    ));
    hold(fault)
}

fn hold(fault: Fault) -> Phase {
    Phase::Fail(Box::new(Fault { holds_saga: true, is_interruption: false, is_counted: true, ..fault }))
}

/// `suspend` turns a child that has stopped into one that a resume can continue.
pub fn compensate(cx: &mut Context, suspend: fn(&mut Context, Fiber, Stop) -> SuspendedFiber) -> Transition {
    if let Some((child, end)) = join_next(cx) {
        match end.to_stop() {
            Some(Stop::Error(fault)) => {
                let suspended = suspend(cx, *child, Stop::Error(fault.clone()));
                get_saga(cx)?.suspended = Some(suspended);
                return Continue(give_up(cx, fault));
            }
            _ => finish_compensation(cx, child)?,
        }
    }
    if cx.fiber.child_count > 0 {
        return wait_for_children(cx);
    }
    if let Some(fault) = find_unresolved_doubt(cx)? {
        return Continue(hold_for_outcome(cx, fault));
    }
    add_resolved_steps(cx)?;
    let saga = get_saga(cx)?;
    match saga.remaining_count.get_or_insert(saga.passed_steps.as_array().map_or(0, Vec::len)).checked_sub(1) {
        Some(index) => {
            let passed = require(PassedStep::deserialize(&saga.passed_steps[index]).ok(), "a passed step of a saga")?;
            fork_compensation(cx, passed)?;
            wait_for_children(cx)
        }
        None => finish_saga(cx),
    }
}

fn give_up(cx: &mut Context, fault: Fault) -> Phase {
    let text = format!("{} (a compensation gave up; a resume goes on compensating)", fault.error.text);
    let error = if fault.holds_saga {
        fault.error.clone()
    } else {
        Arc::new(StepError { text, ..StepError::clone(&fault.error) })
    };
    hold(Fault { error, checkpoint: cx.create_checkpoint(), ..fault })
}

fn find_unresolved_doubt(cx: &mut Context) -> Transition<Option<Fault>> {
    // A retry of its item may have resolved a write since.
    let past =
        find_doubts(cx).into_iter().filter(|write| write.is_behind).map(|write| (write.record.id, write.record.number));
    for (id, number) in past.collect::<Vec<_>>() {
        let current = cx.query(Query::WriteByNumber(number))?.writes.first().cloned();
        if let Some((write, current)) = cx.fiber.resources.get_write_mut(id).zip(current) {
            (write.record, write.is_behind) = (current, false);
        }
    }
    let first = find_doubts(cx).into_iter().find_map(|write| Some((write.record.error.clone()?, write.step)));
    // A resume must return to this saga, and not to the step of the write.
    let serial = cx.frame().serial;
    cx.fiber
        .resources
        .writes
        .iter_mut()
        .filter(|write| write.sender > serial)
        .for_each(|write| write.checkpoint = None);
    Continue(first.map(|(error, step)| Fault::restore(error, step, cx.create_checkpoint())))
}

fn fork_compensation(cx: &mut Context, passed: PassedStep) -> Transition<()> {
    let create_frame = |cx: &mut Context, ordinal| {
        let step = require(cx.shared.numbering.to_step(ordinal), "the step of a compensation")?;
        let serial = cx.shared.state.allocate_serial();
        Continue(Frame::new(step, &cx.program.steps[step].kind, serial, Message::default(), Occurrences::default()))
    };
    let (mut stack, mut scopes, output) = (cx.fiber.stack.clone(), Vec::new(), Data::from(passed.output));
    if let Some((ordinal, input)) = passed.call {
        let call = Frame { lane: Some(Lane::Body), ..create_frame(cx, ordinal)? };
        scopes.push(Scope { serial: call.serial, input: input.into(), variables: Variables::default() });
        stack.push(call);
    }
    let owner = Frame { construct: Construct::Compensation { index: passed.index }, ..create_frame(cx, passed.step)? };
    let saved = cx.program.steps[owner.step].save.iter().map(|name| Variable::new(name.clone(), output.clone(), 0));
    let private = passed.variables.into_iter().map(|(name, value)| Variable::new(name.into(), value.into(), 0));
    let scope = scopes.first().map_or_else(|| cx.get_current_scope_serial(), |scope| scope.serial);
    let overlay = Overlay { scope, variables: saved.chain(private).collect(), is_isolated: true };
    stack.push(owner);
    let mut child = create_child(cx, &stack, overlay);
    (child.message, child.resources.scopes) = (output.into(), scopes);
    let id = fork(cx, child);
    cx.shared.with_fiber(cx.program, id, |cx| {
        cx.emit_event(EventKind::Compensating);
        cx.fiber.phase = open_lane(cx, Lane::Compensate);
    });
    Continue(())
}

fn finish_compensation(cx: &mut Context, mut child: Box<Fiber>) -> Transition<()> {
    cx.fiber.resources.writes.append(&mut child.resources.writes);
    if let Some(mut overlay) = child.overlay.filter(|overlay| overlay.scope == cx.get_current_scope_serial()) {
        overlay.variables.retain(|variable| variable.set_at > 0);
        cx.adopt_variables(&overlay.variables);
    }
    let saga = get_saga(cx)?;
    let index = saga.remaining_count.unwrap_or(0).saturating_sub(1);
    saga.remaining_count = Some(index);
    let frame = saga.passed_steps[index]["frame"].as_u64();
    cx.shared.probe.iter_mut().for_each(|probe| probe.compensated_frames.extend(frame));
    Continue(())
}

/// From here on, nothing can continue this execution of the saga or replay its writes.
fn finish_saga(cx: &mut Context) -> Transition {
    let saga = require(take_saga(cx), "the compensations of a saga")?;
    if let Construct::Saga { id: Some(id), .. } = cx.frame().construct {
        cx.shared.count_compensation(id);
    }
    cx.fiber.resources.writes.retain(|write| write.sender <= saga.serial);
    if let Some((active, (applied_count, obstacle))) = get_item(cx).zip(saga.item_before) {
        active.applied_writes.truncate(applied_count);
        active.restart_obstacle = obstacle;
    }
    cx.emit_event(EventKind::Compensated);
    let (then, base_depth) = (require(close_continuation(cx), "the continuation of a saga")?, cx.fiber.base_depth);
    Continue(match then {
        // The saga was left on its loop's fiber, and goes on in a retried item, which cannot leave the loop.
        Phase::Unwind { depth, then, .. }
            if cx.fiber.is_retry && (depth < base_depth || depth == base_depth && matches!(*then, Phase::Break(_))) =>
        {
            let error = require(cx.fiber.error.clone(), "the error that left a saga")?;
            let fault = Fault::restore(error, cx.frame().step, cx.create_checkpoint());
            Phase::unwind(base_depth, true, Phase::end_item(ItemEnd::SetAside(Box::new(fault))))
        }
        other => other,
    })
}

/// Adds the steps that never passed, although an operator or `verify` has said that their write took effect.
fn add_resolved_steps(cx: &mut Context) -> Transition<()> {
    let serial = cx.frame().serial;
    let is_applied = |write: &&OpenWrite| write.sender > serial && write.record.get_status() == WriteStatus::Applied;
    let to_passed_step = |write: &OpenWrite| {
        let output = write.record.output.as_deref().cloned().unwrap_or_else(|| json!({"success": true}));
        Some(PassedStep { output, ..*write.passed_step.clone()? })
    };
    let mut resolved: Vec<_> = cx.fiber.resources.writes.iter().filter(is_applied).filter_map(to_passed_step).collect();
    let saga = get_saga(cx)?;
    if saga.remaining_count.is_none() && !resolved.is_empty() {
        let known: HashSet<_> = saga.get_passed_steps().map(|passed| passed.id).collect();
        resolved.retain(|passed| !known.contains(&passed.id));
        saga.add(resolved);
    }
    Continue(())
}
