//! The timeouts of containers. The driver keeps a work step's own timeout.

use super::{interrupt, retry};
use crate::context::{Context, Transition, raise};
use crate::state::{ItemEnd, Phase};
use retoma_flow::{Kind, text_of};
use retoma_model::{ErrorKind, Failure, Millis, duration};

/// A task may give up this long before its deadline, to be sure of what it did.
const EARLY_MARGIN: Millis = 250;

/// A task that ran out of an enclosing step's time has not failed by itself, even if the clock is a little behind.
pub fn notice_expiry(cx: &mut Context, failure: &Failure) {
    let step = cx.step();
    let own_end = step.timeout.filter(|_| step.is_work()).map(|timeout| cx.scratch.requested_at + timeout);
    let latest = own_end.unwrap_or(Millis::MAX).min(cx.shared.now + EARLY_MARGIN);
    let deadline = cx.fiber.get_deadline().filter(|deadline| *deadline <= latest);
    if let Some(deadline) = deadline.filter(|_| matches!(failure.kind, ErrorKind::Timeout | ErrorKind::Element)) {
        cx.shared.now = cx.shared.now.max(deadline);
    }
}

/// Leaves for the outermost step whose time is up, unless work that is already done has yet to be recorded.
pub fn check_expiry(cx: &mut Context) -> Option<Phase> {
    let (depth, _) = cx.fiber.get_deadlines().find(|(_, deadline)| *deadline <= cx.shared.now)?;
    let is_interruptible = match &cx.fiber.phase {
        Phase::Start => cx.scratch.script_results.is_empty(),
        Phase::Begin
        | Phase::Assign(_)
        | Phase::Await(_)
        | Phase::Sleep { .. }
        | Phase::RecoverPage { .. }
        | Phase::NextAttempt => true,
        Phase::NextIteration => cx.fiber.child_count == 0,
        Phase::Fail(fault) => !fault.is_counted,
        _ => false,
    };
    if !is_interruptible {
        return None;
    }
    cx.scratch.script_results.clear();
    Some(match cx.fiber.base_depth {
        base_depth if depth < base_depth && cx.fiber.stack[base_depth - 1].is_in_branch() => interrupt::stop_fiber(cx),
        base_depth if depth < base_depth => Phase::unwind(base_depth, true, Phase::end_item(ItemEnd::TimedOut)),
        _ => Phase::unwind(depth + 1, true, Phase::Expire),
    })
}

pub fn is_overdue(cx: &Context) -> bool {
    cx.fiber.get_deadline().is_some_and(|deadline| deadline <= cx.shared.now)
}

pub fn expire(cx: &mut Context) -> Transition {
    if cx.frame().deadline.is_none_or(|deadline| deadline > cx.shared.now) {
        return retry::time_out(cx);
    }
    let step = cx.step();
    let timeout = duration::show(step.timeout.unwrap_or(0));
    let text = match &step.kind {
        Kind::Signal(name) => {
            format!("the signal `{}` did not arrive within `timeout` ({timeout})", text_of(&name.written))
        }
        Kind::Ask(_) => format!("nobody answered within `timeout` ({timeout})"),
        _ => format!("step `{}` exceeded `timeout` ({timeout})", step.name),
    };
    raise(Failure::new(ErrorKind::Timeout, text))
}
