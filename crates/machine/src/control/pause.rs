//! Pauses for a debugger: before a chosen step, and at an error before its policy sees it.

use super::jump::{follow_then, take_jump};
use crate::context::{Context, Transition, request};
use crate::event::{EventKind, Next};
use crate::state::{Fault, Phase};
use crate::task::{PauseAction, Task};
use retoma_flow::Jump;
use retoma_model::ErrorKind;
use std::ops::ControlFlow::Continue;

pub fn pause_at_breakpoint(cx: &mut Context) -> Transition<()> {
    let step = cx.frame().step;
    match cx.shared.cache.breakpoints.as_ref().is_some_and(|steps| steps.contains(&step)) && !cx.scratch.has_paused {
        true => request(Task::Pause { step, error: None }),
        false => Continue(()),
    }
}

/// A page that is not open yet is how a detour learns that it must log in, so that is left to the policy.
pub fn pause_at_error(cx: &mut Context, fault: &Fault) -> Transition<()> {
    let is_new = !fault.is_propagated && !fault.holds_saga && fault.error.kind != ErrorKind::NoPage;
    match cx.shared.cache.breakpoints.is_some() && is_new && !cx.scratch.has_paused {
        true => request(Task::Pause { step: cx.frame().step, error: Some(cx.describe_error(&fault.error)) }),
        false => Continue(()),
    }
}

/// `None` if the fiber goes on from the phase that it paused in.
pub fn end_pause(cx: &mut Context, action: PauseAction) -> Option<Phase> {
    let fault = if let Phase::Decide(fault) = &cx.fiber.phase { Some(fault.clone()) } else { None };
    match (action, fault) {
        (PauseAction::Retry, Some(fault)) => {
            cx.emit_failure(&fault, None, Next::Repeat { wait: 0 });
            Some(Phase::Repeat)
        }
        (PauseAction::Skip, Some(fault)) => {
            cx.emit_failure(&fault, None, Next::Jump { to: "next".into() });
            cx.fiber.message = cx.frame().input.clone();
            Some(follow_then(cx))
        }
        (PauseAction::Skip, None) => {
            cx.emit_event(EventKind::Skipped);
            Some(take_jump(cx, Jump::Next, None))
        }
        _ => {
            cx.scratch.has_paused = true;
            None
        }
    }
}
