//! `parallel`: a fiber for each branch. When one fails, the others stop at their next step, and a repeat continues them.

use super::deadline::is_overdue;
use super::fork::{create_child, fork, join_next, propagate_halt, wait_for_children};
use super::restore::{continue_child, find_descendants, suspend_child};
use super::stack::open_lane;
use crate::context::{Context, Transition, require};
use crate::state::{Branch, BranchStage, Branches, Fiber, ItemEnd, Overlay, Phase, Variables};
use retoma_flow::Lane;
use retoma_model::Data;
use serde_json::Value;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

fn get_branches<'a>(cx: &'a mut Context) -> Transition<&'a mut Branches> {
    require(cx.frame_mut().get_branches_mut(), "the branches of a `parallel`")
}

pub fn start(cx: &mut Context) -> Transition {
    let branch_count = cx.step().get_branch_names().len();
    get_branches(cx)?.all.resize_with(branch_count, Branch::default);
    Continue(Phase::NextIteration)
}

pub fn advance(cx: &mut Context) -> Transition {
    while let Some((child, end)) = join_next(cx) {
        join_branch(cx, child, end)?;
    }
    let is_stopping = is_overdue(cx) || cx.fiber.is_interrupted();
    if get_branches(cx)?.halt.is_none() && !is_stopping && cx.fiber.child_count == 0 {
        start_branches(cx)?;
    }
    if cx.fiber.child_count > 0 {
        return wait_for_children(cx);
    }
    let messages = collect_results(cx)?;
    let halt = get_branches(cx)?.halt.take();
    move_write_checkpoints(cx);
    Continue(match (halt, messages) {
        (Some(halt), _) => propagate_halt(cx, halt),
        (None, Some(messages)) => {
            let names = cx.step().get_branch_names().iter().map(|name| name.to_string());
            cx.fiber.message = Data::from(Value::Object(names.zip(messages).collect())).into();
            Phase::Pass(None)
        }
        // The timeout or the interruption that has stopped the branches now reaches this fiber.
        (None, None) => Phase::NextIteration,
    })
}

fn start_branches(cx: &mut Context) -> Transition<()> {
    for index in 0..get_branches(cx)?.all.len() {
        let branch = &mut get_branches(cx)?.all[index];
        if let Some(suspended) = branch.take_suspended() {
            continue_child(cx, suspended);
        } else if matches!(branch.stage, BranchStage::Pending) {
            branch.stage = BranchStage::Running;
            fork_branch(cx, index);
        }
    }
    Continue(())
}

fn fork_branch(cx: &mut Context, index: usize) {
    let overlay = Overlay { scope: cx.get_current_scope_serial(), variables: Variables::default(), is_isolated: true };
    let mut child = create_child(cx, &cx.fiber.stack, overlay);
    (child.message, child.occurrences) = (cx.frame().input.clone(), cx.fiber.occurrences.clone());
    // What an earlier execution of the branch has left open.
    let steps = cx.program.get_lane_range(cx.step(), Lane::Branch(index));
    child.resources.writes = cx.fiber.resources.writes.extract_if(.., |write| steps.contains(&write.step)).collect();
    let id = fork(cx, child);
    cx.shared.with_fiber(cx.program, id, |cx| cx.fiber.phase = open_lane(cx, Lane::Branch(index)));
}

fn join_branch(cx: &mut Context, mut child: Box<Fiber>, end: ItemEnd) -> Transition<()> {
    let lane = child.stack.last().and_then(|frame| frame.lane);
    let index =
        require(if let Some(Lane::Branch(index)) = lane { Some(index) } else { None }, "the branch of a fiber")?;
    let (occurrences, error) = (Some(child.occurrences.clone()), child.error.clone());
    let stage = match end.to_stop() {
        Some(stop) => {
            cx.frame_mut().has_unknown_outcome |=
                stop.get_checkpoint().stack.last().is_some_and(|frame| frame.has_unknown_outcome);
            BranchStage::Stopped(suspend_child(cx, *child, stop))
        }
        None => {
            cx.fiber.resources.writes.append(&mut child.resources.writes);
            let variables = child.overlay.map(|overlay| overlay.variables).unwrap_or_default();
            BranchStage::Finished { message: child.message.data, variables }
        }
    };
    let has_failed = matches!(&stage, BranchStage::Stopped(suspended) if !suspended.1.is_interruption());
    let branches = get_branches(cx)?;
    branches.all[index] = Branch { stage, occurrences };
    if has_failed && branches.halt.as_ref().is_none_or(|halt| end.outranks(halt)) {
        branches.halt = Some(end);
        cx.set_error(error);
        let depth = cx.fiber.stack.len();
        find_descendants(cx).into_iter().for_each(|id| cx.interrupt_fiber(id, depth));
    }
    Continue(())
}

/// Takes over the branches' variables and counts, in the order written. Returns their messages if all have finished.
fn collect_results(cx: &mut Context) -> Transition<Option<Vec<Value>>> {
    let (mut all, mut messages) = (std::mem::take(&mut get_branches(cx)?.all), Vec::new());
    for (index, branch) in all.iter_mut().enumerate() {
        if let Some(occurrences) = &branch.occurrences {
            cx.fiber.occurrences.roll_back(cx.program.get_lane_range(cx.step(), Lane::Branch(index)), occurrences);
        }
        if let BranchStage::Finished { message, variables } = &mut branch.stage {
            cx.adopt_variables(&std::mem::take(variables));
            messages.push(Value::clone(message));
        }
    }
    let is_complete = messages.len() == all.len();
    get_branches(cx)?.all = all;
    Continue(is_complete.then_some(messages))
}

/// A resume returns to the write of a branch through this step. For a write that its branch has moved past, the
/// branches start over, and replay the writes that had passed.
fn move_write_checkpoints(cx: &mut Context) {
    let serial = cx.frame().serial;
    let is_of_branch = |write: &crate::state::OpenWrite| write.checkpoint.is_some() && write.sender > serial;
    if !cx.fiber.resources.writes.iter().any(is_of_branch) {
        return;
    }
    let (current, mut restarted) = (cx.create_checkpoint(), cx.create_checkpoint());
    let checkpoint = Arc::make_mut(&mut restarted);
    checkpoint.occurrences = cx.frame().occurrences.clone();
    checkpoint.stack.last_mut().and_then(|frame| frame.get_branches_mut()).map(std::mem::take);
    for write in cx.fiber.resources.writes.iter_mut().filter(|write| is_of_branch(write)) {
        write.checkpoint = Some(if write.is_behind { &restarted } else { &current }.clone());
    }
}
