//! Fork and join, for concurrent and retried items, branches and compensations.

use crate::context::{Context, Suspend, Transition};
use crate::recording::batches::note_first_batch;
use crate::state::{Fault, Fiber, FiberId, Frame, ItemEnd, Overlay, Phase, Reason, Stop, Waiting};
use std::ops::ControlFlow::Break;

/// A fiber that starts inside `stack`, with `overlay` for its own variables.
pub fn create_child(cx: &Context, stack: &[Frame], overlay: Overlay) -> Fiber {
    Fiber {
        phase: Phase::StartItem,
        stack: stack.iter().map(Frame::copy_for_child).collect(),
        base_depth: stack.len(),
        overlay: Some(overlay),
        error: cx.fiber.error.clone(),
        ..Fiber::default()
    }
}

pub fn fork(cx: &mut Context, child: Fiber) -> FiberId {
    let id = cx.shared.state.allocate_serial();
    cx.shared.fibers.insert(
        id,
        Box::new(Fiber {
            parent: Some(cx.id),
            is_retry: cx.fiber.is_retry,
            is_cleanup: cx.fiber.is_cleanup,
            interrupt_depth: cx.fiber.interrupt_depth,
            ..child
        }),
    );
    cx.fiber.child_count += 1;
    id
}

/// Ends a child, and wakes its parent.
pub fn finish_child(cx: &mut Context, parent: FiberId, end: Box<ItemEnd>) -> Phase {
    let id = cx.id;
    cx.shared.fibers.update(parent, |parent| {
        parent.finished_children.insert(parent.finished_children.partition_point(|other| *other > id), id);
        if parent.waiting == Waiting::Children {
            parent.waiting = Waiting::Nothing;
        }
    });
    Phase::Finished(end)
}

/// Takes the oldest child that has finished, and what it has found out about the frames that it shares with its parent.
pub fn join_next(cx: &mut Context) -> Option<(Box<Fiber>, ItemEnd)> {
    let mut child = cx.shared.fibers.remove(cx.fiber.finished_children.pop()?)?;
    cx.fiber.child_count -= 1;
    for (own, copy) in cx.fiber.stack.iter_mut().zip(&child.stack) {
        own.set_block_progress(own.get_block_progress().max(copy.get_block_progress()));
        own.has_past_doubt |= copy.has_past_doubt;
        note_first_batch(&mut own.first_batch, copy.first_batch);
        if let Some((own, copy)) = own.get_item_mut().zip(copy.get_item()) {
            own.needs_record |= copy.needs_record;
            own.has_past_doubt |= copy.has_past_doubt;
            own.restart_obstacle = own.restart_obstacle.take().or_else(|| copy.restart_obstacle.clone());
            note_first_batch(&mut own.first_batch, copy.first_batch);
        }
    }
    if let Phase::Finished(end) = std::mem::take(&mut child.phase) { Some((child, *end)) } else { None }
}

/// Ends the step on top of the stack as the child that stopped it has ended. A resume returns to this step.
pub fn propagate_halt(cx: &mut Context, halt: ItemEnd) -> Phase {
    let checkpoint = cx.create_checkpoint();
    let stop = match halt {
        ItemEnd::Failed(fault) => return Phase::Fail(Box::new(Fault { checkpoint, ..*fault })),
        ItemEnd::Terminated(ref stop) if let Stop::Error(fault) = &**stop => {
            Stop::Error(Fault { checkpoint, ..fault.clone() })
        }
        _ => Stop::Requested(checkpoint),
    };
    Phase::unwind(cx.fiber.base_depth, true, Phase::Stop(Reason::Terminate, Box::new(stop)))
}

pub fn wait_for_children<T>(cx: &mut Context) -> Transition<T> {
    cx.fiber.waiting = Waiting::Children;
    cx.scratch.replies.clear();
    Break(Suspend::Blocked)
}

/// Removes the fiber's descendants, whatever they were doing.
pub fn abandon_children(cx: &mut Context) {
    cx.shared.fibers.remove_descendants(cx.id);
    (cx.fiber.child_count, cx.fiber.finished_children) = (0, Vec::new());
}
