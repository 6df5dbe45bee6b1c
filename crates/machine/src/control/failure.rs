//! An error's way: raised, counted, judged by the step's policy, and propagated.

use super::deadline::notice_expiry;
use super::jump::{follow_then, get_jump_name, take_jump};
use super::stack::{close_continuation, deliver_output, pop_frame, run_finally, stop_step};
use super::{retry, saga, verify};
use crate::context::{Context, Transition, catch, request, require};
use crate::event::Next;
use crate::policy::retry::{GiveUpReason, RetryDecision, RetryQuestion, decide_retry};
use crate::recording::doubts::{add_doubt, holds_doubt, put_in_doubt, resolve_doubts_within};
use crate::recording::writes::{find_enclosing_block, finish_send, get_own_write, report_to_block};
use crate::state::{BlockProgress, Construct, Fault, ItemEnd, Phase, Reason, Resolution, SendOutcome, Stop, Verdict};
use crate::task::Task;
use crate::warning;
use retoma_flow::{Jump, Kind, Lane, Policy, Reaction, parse_page_action};
use retoma_model::{ErrorKind, Failure, Millis, Rejection};
use std::ops::ControlFlow::Continue;

const PAGE_ACTION_TIMEOUT: Millis = 10_000;

/// Turns a failure of the step on top of the stack into a fault.
pub fn raise_failure(cx: &mut Context, failure: Failure) -> Phase {
    notice_expiry(cx, &failure);
    cx.scratch.script_results.clear();
    let is_write = cx.step().is_work() && get_own_write(cx).is_some_and(|write| !write.record.is_idempotent);
    let is_in_doubt = is_write && failure.maybe_done;
    let is_unserved = is_write && failure.rejection == Rejection::Presumed;
    stop_step(cx);
    if cx.step().compensation.is_some() && matches!(cx.step().kind, Kind::Work(_)) {
        let is_unknown = failure.maybe_done && !is_write;
        cx.frame_mut().has_unknown_outcome = is_unknown || cx.frame().has_unknown_outcome && !failure.permanent;
    }
    // These come before the checkpoint, so that the block around the step still knows them after a resume.
    if is_in_doubt || is_unserved {
        report_to_block(cx, if is_in_doubt { BlockProgress::Written } else { BlockProgress::Unserved });
    } else if failure.kind == ErrorKind::Thrown && failure.rejection == Rejection::Stated {
        reject_block(cx);
    }
    let mut fault = cx.create_fault(failure);
    if is_in_doubt {
        put_in_doubt(cx, &mut fault);
    } else if fault.error.kind == ErrorKind::Timeout && holds_doubt(cx) {
        add_doubt(cx, &mut fault);
    }
    match is_unserved && cx.step().verify.is_some() {
        true => verify_first(cx, fault),
        false => Phase::Fail(fault),
    }
}

/// The flow says that the site has refused what the enclosing block sent.
fn reject_block(cx: &mut Context) {
    let Some(block) = find_enclosing_block(cx).map(|depth| &mut cx.fiber.stack[depth]) else { return };
    block.set_block_progress(BlockProgress::Unsent);
    let serial = block.serial;
    let resolution = Resolution { verdict: Verdict::NotApplied, operator: Some("the flow".into()), at: cx.shared.now };
    resolve_doubts_within(cx, serial, &resolution);
}

/// An error has reached the step on top of the stack.
pub fn fail(cx: &mut Context, mut fault: Box<Fault>) -> Phase {
    if saga::is_open(cx) && !fault.holds_saga {
        cx.set_error(Some(fault.error.clone()));
        return saga::leave(cx, Some(Fault::clone(&fault)), Phase::Fail(fault));
    }
    stop_step(cx);
    let progress = cx.frame().get_block_progress();
    if progress == BlockProgress::Written {
        fault.checkpoint = cx.create_checkpoint();
        put_in_doubt(cx, &mut fault);
    } else if cx.step().is_writing_block() && get_own_write(cx).is_some_and(|write| write.record.send_count > 0) {
        finish_send(cx, SendOutcome::Rejected, Some(&fault.error.text));
    }
    let is_in_doubt = get_own_write(cx).is_some_and(|write| write.record.is_in_doubt());
    match (is_in_doubt || progress == BlockProgress::Unserved) && cx.step().verify.is_some() {
        true => verify_first(cx, fault),
        false => Phase::Count(fault),
    }
}

fn verify_first(cx: &mut Context, fault: Box<Fault>) -> Phase {
    cx.emit_event(warning!(
        "verifying",
        "{error}; the write may have happened, so `verify` looks it up",
        error = fault.error.text
    ));
    let wait = cx.step().verify.as_ref().map_or(0, |verify| verify.after);
    cx.sleep(wait, Phase::Verify(Box::new(Phase::Count(fault))))
}

pub fn count(cx: &mut Context, mut fault: Box<Fault>) -> Phase {
    if cx.count_exception(&mut fault) { run_finally(cx, Phase::Decide(fault)) } else { Phase::Count(fault) }
}

pub fn decide(cx: &mut Context, mut fault: Box<Fault>) -> Transition {
    super::pause::pause_at_error(cx, &fault)?;
    let Some(policy) = cx.step().policy.as_ref().filter(|_| !fault.holds_saga) else {
        return Continue(Phase::Propagate(fault));
    };
    let (is_fatal, id) = (is_fatal(cx, policy, &fault)?, cx.frame().step);
    let counts = if policy.reset_on_success { &mut cx.fiber.error_counts } else { &mut cx.shared.state.error_counts };
    let failure_count = *counts.entry(id).and_modify(|count| *count += 1).or_insert(1);
    let burst_length = *cx.fiber.burst_lengths.entry(id).and_modify(|length| *length += 1).or_insert(1);
    let decision = decide_retry(RetryQuestion {
        failure_count,
        limit: policy.limit,
        burst_length,
        pause: policy.pause,
        jitter: cx.compute_jitter(),
        retry_after: fault.retry_after,
        time_left: None,
        is_fatal,
        holds_doubt: !matches!(policy.each, Reaction::Jump(_)) && holds_doubt(cx),
    });
    if decision == RetryDecision::GiveUp(GiveUpReason::Doubt) && !fault.error.is_in_doubt() {
        cx.emit_event(warning!(
            "holds_doubt",
            "it is not repeated, since a write inside it is in doubt; add `verify` or `effect: idempotent` to that write"
        ));
    }
    let (jump, wait) = match (decision, &policy.each) {
        (RetryDecision::GiveUp(_), _) => (Some(policy.at_limit.jump), 0),
        (_, Reaction::Jump(written)) => (Some(written.jump), 0),
        (RetryDecision::Repeat { wait }, _) => (None, wait),
    };
    let next = match jump {
        None => Next::Repeat { wait },
        Some(Jump::Fail) => Next::Fail,
        Some(jump) => Next::Jump { to: get_jump_name(cx, jump) },
    };
    cx.emit_failure(&fault, Some((failure_count, policy.limit)), next.clone());
    let is_at_limit = matches!(decision, RetryDecision::GiveUp(_));
    if !fault.is_propagated && (burst_length == 1 || is_at_limit) {
        cx.record_evidence(&mut fault, is_at_limit, next);
    }
    if is_at_limit {
        cx.fiber.burst_lengths.remove(&id);
    }
    Continue(match (jump, &policy.each) {
        (Some(Jump::Fail), _) => pass_up(cx, fault)?,
        (Some(jump), _) => {
            cx.fiber.message = fault.error.to_data().into();
            deliver_output(cx);
            if jump == Jump::Next { follow_then(cx) } else { take_jump(cx, jump, Some(fault)) }
        }
        (None, Reaction::Page(_)) => Phase::RecoverPage { wait },
        (None, _) => cx.sleep(wait, Phase::Repeat),
    })
}

/// A `fatal_if` that cannot be evaluated is false, so that it does not hide the error which it was asked about.
fn is_fatal(cx: &mut Context, policy: &Policy, fault: &Fault) -> Transition<bool> {
    let Some(condition) = &policy.fatal_if else {
        return Continue(policy.stops_at_permanent && fault.error.is_permanent);
    };
    let verdict = catch(cx.evaluate_condition(condition))?;
    Continue(
        verdict.inspect_err(|failure| {
            cx.emit_event(warning!("fatal_if_failed", "`fatal_if` is taken as false: {error}", error = failure.text))
        }) == Ok(true),
    )
}

/// Gives up on a step at its first error.
pub fn propagate(cx: &mut Context, mut fault: Box<Fault>) -> Transition {
    if !fault.is_propagated {
        cx.emit_failure(&fault, None, Next::Fail);
        record_evidence_without_policy(cx, &mut fault);
    }
    pass_up(cx, fault)
}

/// Steps without a policy share the burst of the retry block around them.
fn record_evidence_without_policy(cx: &mut Context, fault: &mut Fault) {
    let block = cx.find_enclosing_retry().map(|depth| &mut cx.fiber.stack[depth]);
    let in_attempt = block.filter(|block| block.lane == Some(Lane::Body));
    let Some((Kind::Retry(config), Some(attempts))) =
        in_attempt.map(|block| (&cx.program.steps[block.step].kind, block.get_attempts_mut()))
    else {
        return cx.record_evidence(fault, true, Next::Fail);
    };
    if !std::mem::replace(&mut attempts.has_evidence, true) {
        let is_last = attempts.number >= config.max_attempts;
        cx.record_evidence(fault, is_last, Next::Fail);
    }
}

/// Hands an error to the step around the one on top of the stack.
fn pass_up(cx: &mut Context, mut fault: Box<Fault>) -> Transition {
    fault.is_propagated = true;
    pop_frame(cx);
    if cx.fiber.stack.last().is_some_and(|frame| frame.detour.is_some()) {
        pop_frame(cx);
    }
    let Some(frame) = cx.fiber.stack.last() else {
        cx.set_error(Some(fault.error.clone()));
        return Continue(Phase::Stop(Reason::Error, Box::new(Stop::Error(*fault))));
    };
    let is_cleaning_up = frame.continuation.as_ref().is_some_and(|continuation| continuation.phase.is_failing());
    match (frame.lane, &frame.construct) {
        (Some(Lane::Body), Construct::ForEach { .. }) | (Some(Lane::Branch(_) | Lane::Compensate), _) => {
            Continue(Phase::end_item(ItemEnd::Failed(fault)))
        }
        _ if fault.holds_saga => Continue(Phase::Fail(fault)),
        (Some(Lane::Verify), _) => verify::close(cx, None),
        // A failed `finally` does not hide the error that it was cleaning up after.
        (Some(Lane::Finally), _) if is_cleaning_up => require(close_continuation(cx), "the continuation of `finally`"),
        (Some(Lane::Body), Construct::Retry { .. }) => {
            let result = fault.error.to_data();
            retry::fail_attempt(cx, *fault, result)
        }
        (Some(Lane::Handler), _) if fault.error.kind == ErrorKind::Thrown => {
            // Repeating the `throw` that stopped the block would only stop it again.
            stop_step(cx);
            fault.checkpoint = cx.create_checkpoint();
            Continue(Phase::Fail(fault))
        }
        _ => Continue(Phase::Fail(fault)),
    }
}

pub fn start_page_action(cx: &mut Context) -> Transition {
    // A corrected flow may no longer have the action.
    let Some(Reaction::Page(template)) = cx.step().policy.as_ref().map(|policy| &policy.each) else {
        return Continue(finish_page_action(cx, Ok(())));
    };
    match catch(cx.evaluate(template))? {
        Ok(written) => {
            let action = require(parse_page_action(written.into_value()), "the page action of a policy")?;
            request(Task::PageAction { action, deadline: cx.get_deadline_within(PAGE_ACTION_TIMEOUT) })
        }
        Err(failure) => Continue(finish_page_action(cx, Err(failure))),
    }
}

pub fn finish_page_action(cx: &mut Context, result: Result<(), Failure>) -> Phase {
    match result {
        Ok(()) => {}
        Err(failure) if failure.kind == ErrorKind::NoPage => {
            cx.emit_event(warning!("no_page", "no page is open, so the page action is skipped"))
        }
        Err(failure) => {
            cx.emit_event(warning!("page_action_failed", "the page action failed: {error}", error = failure.text))
        }
    }
    let wait = if let Phase::RecoverPage { wait } = cx.fiber.phase { wait } else { 0 };
    cx.sleep(wait, Phase::Repeat)
}
