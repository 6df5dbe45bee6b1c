//! The `finally` lists that a cancel owes. Each runs on a fiber of its own, so the cancelled fibers stay as a resume needs them.

use super::stack::open_continuation;
use crate::context::{Context, Shared, Suspend, Transition};
use crate::state::{Construct, Fiber, FiberId, Frame, Group, Overlay, Phase, Variables};
use retoma_flow::{Lane, Program};
use std::ops::ControlFlow::{Break, Continue};

/// The depth and the fiber of each block whose `finally` has not run to its end, outermost first.
pub fn find_owed_blocks(shared: &Shared) -> Vec<(usize, FiberId)> {
    // A run that had ended before this retry of items has run its own lists.
    let has_main_ended = shared.state.item_retry.as_ref().is_some_and(|retry| retry.previous_outcome.is_some());
    let is_owed = |frame: &Frame| {
        matches!(frame.construct, Construct::Block { owes_finally: true, .. }) || frame.lane == Some(Lane::Finally)
    };
    let fibers =
        shared.fibers.iter().filter(|(_, fiber)| fiber.get_stop().is_none() && (fiber.is_retry || !has_main_ended));
    let mut owed: Vec<_> = fibers
        .flat_map(|(id, fiber)| {
            (fiber.base_depth..fiber.stack.len())
                .filter(move |depth| is_owed(&fiber.stack[*depth]))
                .map(move |depth| (depth, id))
        })
        .collect();
    owed.sort();
    owed
}

/// Starts the innermost lists that are left, unless others are still running. Returns false if all are done.
pub fn start_next_lists(program: &Program, shared: &mut Shared) -> bool {
    if shared.fibers.iter().any(|(_, fiber)| fiber.get_group() == Group::Cleanup) {
        return true;
    }
    let Some(owed) = shared.state.cancellation.as_mut().map(|cancellation| &mut cancellation.owed) else {
        return false;
    };
    let Some(&(depth, _)) = owed.last() else { return false };
    for (_, parent) in owed.split_off(owed.partition_point(|(other, _)| *other < depth)) {
        let Some(fiber) = shared.with_fiber(program, parent, |cx| create_fiber(cx, depth)) else { continue };
        let id = shared.state.allocate_serial();
        shared.fibers.insert(id, Box::new(fiber));
        shared.with_fiber(program, id, |cx| {
            cx.fiber.phase = open_continuation(cx, Lane::Finally, Phase::unwind(depth + 1, true, Phase::Exit));
        });
    }
    true
}

fn create_fiber(cx: &mut Context, depth: usize) -> Fiber {
    let mut stack: Vec<_> = cx.fiber.stack[..=depth].iter().map(Frame::copy_for_child).collect();
    // A list that the cancel has interrupted starts over, without the writes that it has made.
    stack[depth].replays_writes = stack[depth].lane == Some(Lane::Finally);
    cx.shared.state.may_revisit_writes |= stack[depth].replays_writes;
    Fiber {
        phase: Phase::Start,
        message: cx.fiber.message.clone(),
        occurrences: stack[depth].occurrences.clone(),
        parent: Some(cx.id),
        base_depth: stack.len(),
        overlay: Some(Overlay {
            scope: cx.get_scope_serial(depth),
            variables: Variables::default(),
            is_isolated: true,
        }),
        is_cleanup: true,
        stack,
        ..Fiber::default()
    }
}

/// Ends a cleanup fiber whose next phase would leave its list.
pub fn check_exit(cx: &Context) -> Option<Transition> {
    let cancellation = cx.shared.state.cancellation.as_ref()?;
    let base_depth = cx.fiber.base_depth;
    let is_root = matches!(cx.fiber.stack.get(base_depth.checked_sub(1)?)?.construct, Construct::Block { .. });
    match cx.fiber.phase {
        _ if cancellation.deadline <= cx.shared.now => Some(Break(Suspend::Blocked)),
        Phase::Unwind { depth, is_failing, .. } if is_root && depth < base_depth => {
            Some(Continue(Phase::unwind(base_depth, is_failing, Phase::Exit)))
        }
        Phase::Stop(..) if is_root => Some(Continue(Phase::Exit)),
        _ => None,
    }
}
