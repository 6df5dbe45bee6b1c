//! What a step's error costs while its gate is closed.

use crate::context::{Context, Transition, raise};
use crate::policy::gate::{Closure, is_part_of_outage};
use crate::recording::writes::get_own_write;
use crate::state::{Frame, GateErrors, Phase};
use crate::warning;
use retoma_model::{Rejection, duration};
use std::ops::ControlFlow::Continue;

/// An error that belongs to the outage of a closed gate costs no attempt.
pub fn leave(cx: &mut Context, closure: Option<Closure>) -> Transition {
    let earlier = cx.fiber.gate_errors.take();
    let Phase::ReportToGate(Some(failure)) = cx.fiber.phase.clone() else { return Continue(Phase::Pass(None)) };
    let (step, iteration) = (cx.step().name.clone(), cx.fiber.stack.iter().rev().find_map(Frame::get_iteration_serial));
    let earlier = earlier.filter(|errors| errors.step == step && errors.iteration == iteration);
    let count = earlier.map_or(0, |errors| errors.count) + u64::from(closure.is_some());
    cx.fiber.gate_errors = Some(GateErrors { step, iteration, count });

    let is_write = get_own_write(cx).is_some_and(|write| !write.record.is_idempotent);
    let is_free = |closure: &Closure| !(is_write && failure.maybe_done) && is_part_of_outage(&failure, count, closure);
    let Some(closure) = closure.filter(is_free) else { return raise(*failure) };
    let wait = closure.until.saturating_sub(cx.shared.now);
    cx.emit_event(warning!(
        "gate_closed",
        "{error} (the gate is closed, next in {wait})",
        error = failure.text,
        wait = duration::show(wait)
    ));
    Continue(match cx.step().verify.as_ref().filter(|_| is_write && failure.rejection == Rejection::Presumed) {
        Some(verify) => cx.sleep(wait.max(verify.after), Phase::Verify(Box::new(Phase::Start))),
        None => cx.sleep(wait, Phase::Start),
    })
}
