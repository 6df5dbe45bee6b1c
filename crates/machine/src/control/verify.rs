//! `verify`: finding out whether a write has taken effect.

use super::stack::{close_continuation, open_continuation, start_clock, stop_step};
use crate::context::{Context, Transition, catch, get_item_indexes, require};
use crate::event::EventKind;
use crate::recording::doubts::{get_own_doubt, put_in_doubt, recreate_failure, resolve_write};
use crate::recording::writes::{record_applied, update_write};
use crate::state::{BlockProgress, Phase, Verdict};
use crate::warning;
use retoma_flow::Lane;
use std::ops::ControlFlow::Continue;

/// The step has reached its write in doubt. `send` is the phase that sends it, if `verify` does not find it.
pub fn handle_doubt(cx: &mut Context, send: Phase) -> Phase {
    stop_step(cx);
    let Some(verify) = &cx.step().verify else { return raise_doubt_again(cx, send) };
    let checked_at = get_own_doubt(cx).map_or(cx.shared.now, |write| write.checked_at);
    cx.sleep((checked_at + verify.after).saturating_sub(cx.shared.now), Phase::Verify(Box::new(send)))
}

fn raise_doubt_again(cx: &mut Context, send: Phase) -> Phase {
    let Some(failure) = get_own_doubt(cx).map(recreate_failure) else { return send };
    let mut fault = cx.create_fault(failure);
    put_in_doubt(cx, &mut fault);
    Phase::Count(fault)
}

pub fn open(cx: &mut Context, pending: Phase) -> Phase {
    let error = match &pending {
        Phase::Count(fault) => Some(fault.error.clone()),
        _ => get_own_doubt(cx).and_then(|write| write.record.error.clone()),
    };
    let first = open_continuation(cx, Lane::Verify, pending);
    cx.fiber.message = cx.frame().input.clone();
    cx.set_error(error);
    first
}

pub fn evaluate_found(cx: &mut Context) -> Transition {
    let (step, indexes) = (cx.frame().step, get_item_indexes(&cx.fiber.stack));
    if let Some(found) = cx.shared.probe.as_ref().and_then(|probe| probe.verdicts.get(&(step, indexes))) {
        return close(cx, Some(*found));
    }
    let verify = require(cx.step().verify.as_ref(), "the `verify` of a step")?;
    let found = catch(cx.evaluate(&verify.found))?
        .inspect_err(|failure| cx.emit_event(warning!("found_failed", "`found`: {error}", error = failure.text)));
    close(cx, found.ok().and_then(|found| found.as_bool()))
}

/// Goes on from `verify` with what it found.
pub fn close(cx: &mut Context, found: Option<bool>) -> Transition {
    cx.emit_event(EventKind::Verified { found });
    let last_message = cx.fiber.message.data.clone();
    let pending = require(close_continuation(cx), "the continuation of `verify`")?;
    let (id, now) = (require(cx.frame().get_write(), "the write of `verify`")?, cx.shared.now);
    match found {
        Some(found) => resolve_write(cx, id, if found { Verdict::Applied } else { Verdict::NotApplied }, None),
        None => _ = update_write(cx, id, |write| write.checked_at = now),
    }
    if found == Some(false) {
        cx.frame_mut().set_block_progress(BlockProgress::Unsent);
    }
    Continue(match (found, pending) {
        (Some(true), _) => {
            cx.fiber.message = last_message.into();
            record_applied(cx);
            if cx.step().is_work() {
                cx.emit_event(EventKind::Passed { label: None, output: None });
            }
            Phase::Pass(None)
        }
        (Some(false), Phase::Count(mut fault)) => {
            fault.set_doubt(None);
            Phase::Count(fault)
        }
        (None, pending @ Phase::Count(_)) => pending,
        (Some(false), send) => {
            start_clock(cx);
            send
        }
        (None, send) => raise_doubt_again(cx, send),
    })
}
