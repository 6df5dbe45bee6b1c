//! Jumps, detours, and the way back from a recovery route.

use super::saga;
use super::stack::{close_lane, move_on, owes_finally, pop_frame, push_frame, run_finally, start_clock};
use super::stack::{open_lane, start_over, suspend_item};
use crate::context::Context;
use crate::event::EventKind;
use crate::recording::doubts::{get_own_doubt, put_in_doubt};
use crate::recording::items::{EndedItem, close_item};
use crate::recording::writes::{close_write, end_while_iteration, finish_send, record_applied};
use crate::state::{
    BlockProgress, Cause, Construct, DetourVisit, Fault, Frame, ItemEnd, Phase, Reason, SendOutcome, Status, Stop,
};
use retoma_flow::{DEFAULT_ACTION_BUDGET, DetourId, Jump, Kind, Place, StepId, Target};
use retoma_model::{ErrorKind, Failure};

/// The lists that are running from `depth` on, outermost first. Each belongs to one frame.
fn get_open_places(cx: &Context, depth: usize) -> Vec<Place> {
    let get_place = |frame: &Frame| match &frame.detour {
        Some(visit) => Some(Place::Detour(visit.detour)),
        None => frame.lane.map(|lane| Place::In(frame.step, lane)),
    };
    cx.fiber.stack[depth..].iter().map_while(get_place).collect()
}

/// The depth of the origin of the detour that is running.
fn find_origin(cx: &Context) -> Option<usize> {
    (cx.fiber.get_file_depth()..cx.fiber.stack.len()).find(|depth| cx.fiber.stack[*depth].detour.is_some())
}

/// Why `jump` cannot be taken from here.
pub fn check_jump(cx: &Context, jump: Jump) -> Option<String> {
    // Only `terminate` reaches beyond its own flow file.
    let depth = if jump == Jump::Terminate { 0 } else { cx.fiber.get_file_depth() };
    cx.program.jump_problem(&get_open_places(cx, depth), jump)
}

pub fn get_jump_name(cx: &Context, jump: Jump) -> String {
    match jump {
        Jump::Goto(target) => cx.program.target_name(target).to_string(),
        other => serde_json::json!(other).as_str().unwrap_or_default().into(),
    }
}

/// Takes the step's own `then`, or that of the route which it ran.
pub fn follow_then(cx: &mut Context) -> Phase {
    move_on(cx);
    let step = cx.step();
    let of_route = match (&step.kind, &cx.frame().construct) {
        (Kind::Decision(routes), Construct::Decision { route: Some(index) }) => routes[*index].then,
        _ => None,
    };
    take_jump(cx, of_route.or(step.then).map_or(Jump::Next, |written| written.jump), None)
}

/// Takes a jump from the step on top of the stack. `fault` is the error whose policy chose it.
pub fn take_jump(cx: &mut Context, jump: Jump, fault: Option<Box<Fault>>) -> Phase {
    if matches!(jump, Jump::Next | Jump::Fail) {
        let next = cx.step().next;
        pop_frame(cx);
        return next.map_or(Phase::ListEnd, Phase::Enter);
    }
    let origin = find_origin(cx);
    // Written jumps were checked before the run, but not those of a detour that only a script goes to.
    if let Some(problem) = origin.and_then(|_| check_jump(cx, jump)) {
        return refuse_jump(cx, problem);
    }
    let depth = get_depth_after(cx, jump, origin);
    match &fault {
        None => cx.emit_event(EventKind::Jumped { to: get_jump_name(cx, jump) }),
        Some(fault) => {
            // A detour that no error led to has no cause that this error could hide.
            let left = origin.filter(|origin| depth <= origin + 1);
            if let Some(visit) = left.and_then(|origin| cx.fiber.stack[origin].detour.as_mut()) {
                visit.error.get_or_insert_with(|| fault.error.clone());
            }
        }
    }
    let (base_depth, cause) = (cx.fiber.base_depth, find_cause(cx, depth, fault.clone()));
    let is_failing = cause.is_some() || jump == Jump::Terminate;
    let end_item = |cause: Option<(usize, Box<Fault>)>| {
        Phase::end_item(cause.map_or(ItemEnd::Passed, |(_, fault)| ItemEnd::SetAside(fault)))
    };
    let then = match jump {
        Jump::Terminate | Jump::Next | Jump::Fail => Phase::Stop(Reason::Terminate, Box::new(create_stop(cx, fault))),
        // A retried item ends where it would leave its batch.
        _ if depth < base_depth => end_item(cause),
        Jump::NextItem => end_item(cause),
        Jump::Break if depth == base_depth => end_item(cause),
        Jump::Break => {
            Phase::Break(Box::new(cause.map_or(ItemEnd::Passed, |(_, fault)| ItemEnd::Abandoned(fault.error))))
        }
        Jump::Finish => Phase::ListEnd,
        Jump::Retry => Phase::Repeat,
        Jump::Goto(Target::Detour(detour)) => Phase::Detour(Box::new(create_visit(cx, detour, origin, fault))),
        Jump::Goto(Target::Step(target)) => {
            if let Some((owner_depth, fault)) = cause {
                add_cause(cx, owner_depth, fault);
            }
            Phase::Arrive(target)
        }
    };
    Phase::unwind(depth.max(base_depth), is_failing, then)
}

/// How many frames stay on the stack.
fn get_depth_after(cx: &Context, jump: Jump, origin: Option<usize>) -> usize {
    let file_depth = cx.fiber.get_file_depth();
    let open = get_open_places(cx, file_depth);
    let keep_through = |last: Option<usize>| file_depth + last.map_or(0, |last| last + 1);
    match jump {
        Jump::Goto(Target::Detour(_)) | Jump::Retry => origin.map_or(cx.fiber.stack.len(), |origin| origin + 1),
        Jump::Goto(Target::Step(target)) => {
            let around = cx.program.places_around(target);
            keep_through(open.iter().rposition(|place| around.contains(place)))
        }
        Jump::NextItem | Jump::Break => keep_through(open.iter().rposition(|place| cx.program.is_loop_body(*place))),
        Jump::Finish => file_depth,
        Jump::Terminate | Jump::Next | Jump::Fail => 0,
    }
}

/// Raises an error that the step's own policy does not see, since that could take the same jump again.
fn refuse_jump(cx: &mut Context, problem: String) -> Phase {
    leave_detour(cx);
    let mut fault = cx.create_fault(Failure::new(ErrorKind::Script, problem).permanent());
    cx.count_exception(&mut fault);
    Phase::Propagate(fault)
}

/// The error behind a jump that leaves `depth` frames, and the depth of the step that it was an error of.
fn find_cause(cx: &Context, depth: usize, fault: Option<Box<Fault>>) -> Option<(usize, Box<Fault>)> {
    let stack = &cx.fiber.stack;
    let of_origin =
        (depth..stack.len()).find_map(|origin| Some((origin, stack[origin].detour.as_ref()?.fault.clone()?)));
    of_origin.or(fault.map(|fault| (stack.len() - 1, fault)))
}

fn add_cause(cx: &mut Context, owner_depth: usize, fault: Box<Fault>) {
    let step = cx.fiber.stack[owner_depth].step;
    cx.fiber.causes.retain(|cause| cause.stack.last().is_none_or(|frame| frame.step != step));
    cx.fiber.causes.push(Cause { stack: cx.fiber.stack[..=owner_depth].to_vec(), fault });
}

/// A jump from one detour to another hands the origin over, with the error that it came with.
fn create_visit(cx: &Context, detour: DetourId, origin: Option<usize>, fault: Option<Box<Fault>>) -> DetourVisit {
    match origin.and_then(|origin| cx.fiber.stack[origin].detour.clone()) {
        Some(left) => DetourVisit { detour, fault: left.fault.or(fault), ..*left },
        None => DetourVisit { detour, error: cx.fiber.error.clone(), has_origin_failed: fault.is_some(), fault },
    }
}

fn create_stop(cx: &Context, fault: Option<Box<Fault>>) -> Stop {
    let get_latest = || cx.fiber.causes.last().map(|cause| cause.fault.clone());
    match find_cause(cx, 0, fault).map(|(_, fault)| fault).or_else(get_latest) {
        Some(fault) => Stop::Error(*fault),
        None => Stop::Requested(cx.create_checkpoint()),
    }
}

pub fn unwind(cx: &mut Context, depth: usize, is_failing: bool, then: Phase) -> Phase {
    while cx.fiber.stack.len() > depth {
        leave_detour(cx);
        let is_requested = matches!(&then, Phase::Stop(_, stop) if stop.get_fault().is_none());
        leave_write_block(cx, is_failing && !is_requested);
        if owes_finally(cx) {
            return run_finally(cx, Phase::unwind(depth, is_failing, then));
        }
        if is_failing && saga::is_open(cx) {
            return saga::leave(cx, find_fault(cx, &then), Phase::unwind(depth, is_failing, then));
        }
        saga::complete(cx);
        leave_iteration(cx, is_failing, &then);
        close_lane(cx);
        if !is_failing {
            move_on(cx);
        }
        pop_frame(cx);
    }
    if matches!(then, Phase::Repeat | Phase::Detour(_)) {
        leave_detour(cx);
    }
    then
}

/// The error that an unwinding towards `then` is about.
fn find_fault(cx: &Context, then: &Phase) -> Option<Fault> {
    match then {
        Phase::Stop(_, stop) => stop.get_fault().cloned(),
        Phase::EndItem(end) => end.get_fault().cloned(),
        Phase::Arrive(_) => cx.fiber.causes.last().map(|cause| Fault::clone(&cause.fault)),
        _ => None,
    }
}

/// A block that an error or a timeout leaves after its write is in doubt, as if the error had been its own.
fn leave_write_block(cx: &mut Context, is_failing: bool) {
    if !cx.frame().is_in_write_block() {
        return;
    }
    match cx.frame().get_block_progress() {
        BlockProgress::Written if is_failing && get_own_doubt(cx).is_none() => {
            let text = format!("an error or a timeout left `{}` after its write", cx.step().name);
            let kind = cx.fiber.error.as_ref().map_or(ErrorKind::Timeout, |error| error.kind);
            let mut fault = cx.create_fault(Failure::new(kind, text));
            put_in_doubt(cx, &mut fault);
        }
        BlockProgress::Written if is_failing => {}
        BlockProgress::Written => {
            record_applied(cx);
            close_write(cx);
        }
        _ => finish_send(cx, SendOutcome::Rejected, Some("the block was left before its first write")),
    }
}

/// An item that an error leaves stays with its batch. Any other has passed.
fn leave_iteration(cx: &mut Context, is_failing: bool, then: &Phase) {
    let serial = cx.frame().serial;
    let cause = cx.fiber.causes.iter().rfind(|cause| cause.stack.iter().any(|frame| frame.serial == serial));
    let error = match then {
        Phase::Stop(_, stop) => stop.get_error().cloned(),
        Phase::EndItem(end) if let ItemEnd::SetAside(fault) = &**end => Some(fault.error.clone()),
        _ => cause.map(|cause| cause.fault.error.clone()),
    };
    if is_failing || error.is_some() {
        return suspend_item(cx, error.as_ref());
    }
    if let Some(ended) = EndedItem::take(cx.fiber) {
        close_item(cx, ended, ItemEnd::Passed);
    } else if let Some(iteration) = cx.frame().get_iteration_serial() {
        end_while_iteration(cx, iteration);
    }
}

pub fn arrive(cx: &mut Context, target: StepId) -> Phase {
    // A cycle of steps that are all skipped spends no actions, and must end all the same.
    cx.fiber.idle_jump_count += 1;
    if cx.fiber.idle_jump_count > DEFAULT_ACTION_BUDGET {
        cx.fiber.idle_jump_count = 0;
        cx.abort_run(Status::Terminated, Some(Reason::ActionLimit));
        return Phase::Arrive(target);
    }
    let open = get_open_places(cx, cx.fiber.get_file_depth());
    for place in cx.program.places_around(target).into_iter().filter(|place| !open.contains(place)) {
        if let Place::In(container, lane) = place {
            push_frame(cx, container);
            start_clock(cx);
            if cx.step().is_writing_block() {
                return Phase::EnterBlock(target);
            }
            open_lane(cx, lane);
        }
    }
    Phase::Enter(target)
}

pub fn open_detour(cx: &mut Context, visit: Box<DetourVisit>) -> Phase {
    let (steps, serial) = (&cx.program.detours[visit.detour].steps, cx.shared.state.allocate_serial());
    if !visit.has_origin_failed {
        // The origin has passed, so running it again makes new writes.
        cx.frame_mut().occurrences = cx.fiber.occurrences.clone();
    }
    let frame = cx.frame_mut();
    (frame.detour, frame.lane_serial) = (Some(visit), serial);
    Phase::enter_first(steps)
}

/// Leaves the detour of the step on top, if it has one, with `error` as it was when that was entered.
fn leave_detour(cx: &mut Context) -> Option<Box<DetourVisit>> {
    let visit = cx.frame_mut().detour.take()?;
    let inside = &cx.program.detours[visit.detour].all;
    cx.fiber.burst_lengths.retain(|step, _| !inside.contains(step));
    cx.set_error(visit.error.clone());
    Some(visit)
}

pub fn end_detour(cx: &mut Context) -> Phase {
    let then = cx.frame().detour.as_ref().map_or(Jump::Next, |visit| cx.program.detours[visit.detour].then.jump);
    if then == Jump::Next && leave_detour(cx).is_some_and(|visit| visit.has_origin_failed) {
        return follow_then(cx);
    }
    take_jump(cx, then, None)
}

/// If a recovery route has led back to the step on top, or to a step around the one that failed, picks up from there.
pub fn return_to_cause(cx: &mut Context) {
    let (depth, step) = (cx.fiber.stack.len() - 1, cx.frame().step);
    let is_of_step = |cause: &Cause| cause.stack.get(depth).is_some_and(|frame| frame.step == step);
    let Some(index) = cx.fiber.causes.iter().rposition(is_of_step) else { return };
    let earlier = cx.fiber.causes[index].stack[depth].clone();
    let batch = earlier.get_batch_id().filter(|id| cx.fiber.resources.get_batch(*id).is_some());
    if cx.fiber.causes[index].stack.len() == depth + 1 {
        cx.fiber.causes.remove(index);
        let entered = std::mem::replace(cx.frame_mut(), earlier.clone());
        start_over(cx);
        *cx.frame_mut() = entered;
    } else if batch.is_some() {
        // The way out of the batch may have counted as completing it.
        cx.fiber.occurrences.roll_back(step..step + 1, &earlier.occurrences);
    }
    let occurrences = cx.fiber.occurrences.clone();
    let frame = cx.frame_mut();
    (frame.serial, frame.first_batch, frame.occurrences) = (earlier.serial, earlier.first_batch, occurrences);
    if batch.is_some() {
        frame.construct = Construct::ForEach { batch, item: None, action_count: 0 };
    } else if matches!(earlier.construct, Construct::Parallel(_)) {
        frame.construct = earlier.construct;
    }
    cx.shared.state.may_revisit_writes |= !cx.step().is_work() && cx.shared.state.write_count > 0;
}
