//! Dispatch: runs one fiber from phase to phase, and routes the outcomes of its tasks.

use crate::context::{Context, Suspend, Transition, request, require};
use crate::control::{block, cleanup, deadline, failure, for_each, gate, item, item_retry, jump, restore, retry};
use crate::control::{interrupt, parallel, pause, saga, signal};
use crate::control::{script, sequence, simple, source, stack, summary, verify, while_loop, work};
use crate::state::{Construct, ItemEnd, Phase, Reason, Status, StepError, Waiting};
use crate::task::{Outcome, Task, TaskId};
use retoma_flow::{Kind, Lane};
use retoma_model::ErrorKind;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

/// Makes up to `budget` transitions, and returns the task that the fiber then waits for.
pub fn advance(cx: &mut Context, budget: &mut u32) -> Option<(TaskId, Task)> {
    while *budget > 0 && cx.shared.state.outcome.is_none() && !matches!(cx.fiber.phase, Phase::Exit) {
        *budget -= 1;
        let redirection = cleanup::check_exit(cx).or_else(|| {
            cx.fiber
                .must_yield()
                .then(|| interrupt::stop_fiber(cx))
                .or_else(|| deadline::check_expiry(cx))
                .map(Continue)
        });
        let transition = redirection.unwrap_or_else(|| dispatch(cx));
        match apply(cx, transition) {
            None => {}
            Some(Suspend::Task(task)) => {
                cx.shared.cache.task_count += 1;
                let sequence = cx.shared.cache.task_count;
                (cx.fiber.waiting, cx.scratch.requested_at) = (Waiting::Task(sequence), cx.shared.now);
                cx.scratch.has_effect = task.has_effect();
                return Some((TaskId { fiber: cx.id, sequence }, *task));
            }
            Some(_) => break,
        }
    }
    None
}

/// Moves to the next phase, or returns what the fiber waits for.
pub fn apply(cx: &mut Context, transition: Transition) -> Option<Suspend> {
    let phase = match transition {
        Continue(phase) => phase,
        Break(Suspend::Raise(failure)) => failure::raise_failure(cx, *failure),
        Break(Suspend::Corrupt(description)) => end_corrupt_run(cx, description),
        Break(suspend) => return Some(suspend),
    };
    cx.set_phase(phase);
    None
}

/// A phase that may be suspended stays in place, so that it can be dispatched again.
fn dispatch(cx: &mut Context) -> Transition {
    if cx.fiber.phase.needs_frame() {
        require(cx.fiber.stack.last(), "the frame of a step")?;
    }
    match &cx.fiber.phase {
        Phase::Begin => sequence::begin(cx),
        Phase::Start => start_step(cx),
        Phase::EnterBlock(target) => block::start(cx, Some(*target)),
        Phase::Assign(index) => simple::assign(cx, *index),
        Phase::Perform => work::recover_from_crash(cx),
        Phase::Judge { response, failure } => work::judge(cx, response.clone(), failure.clone()),
        Phase::ReportToGate(failure) => work::report_to_gate(failure.as_deref()),
        Phase::RecoverPage { .. } => failure::start_page_action(cx),
        Phase::ListEnd => end_list(cx),
        Phase::NextIteration => start_iteration(cx),
        Phase::ClaimItem { depth, .. } => item::request_claim(cx, *depth),
        Phase::FinishBatch => summary::finish_batch(cx),
        Phase::Decide(fault) => failure::decide(cx, fault.clone()),
        Phase::Compensate => saga::compensate(cx, restore::suspend_child),
        Phase::RetryItems => item_retry::advance(cx),
        Phase::ClosePage(_) => request(Task::ClosePage),
        Phase::Sleep { until, .. } if *until > cx.shared.now => Break(Suspend::Blocked),
        Phase::Await(_) | Phase::Halted(_) | Phase::Finished(_) | Phase::Exit => Break(Suspend::Blocked),
        Phase::Corrupt => Break(Suspend::Corrupt("consistency")),
        _ => dispatch_owned(cx),
    }
}

/// Any other phase is consumed. A fault left in it would share lists, which could then not grow in place.
fn dispatch_owned(cx: &mut Context) -> Transition {
    Continue(match std::mem::replace(&mut cx.fiber.phase, Phase::Start) {
        Phase::Enter(step) => sequence::enter(cx, step),
        Phase::Arrive(step) => jump::arrive(cx, step),
        Phase::Sleep { then, .. } => *then,
        Phase::NextAttempt => retry::start_next_attempt(cx)?,
        Phase::Pass(chosen) => sequence::pass(cx, chosen),
        Phase::Skip => jump::follow_then(cx),
        Phase::Fail(fault) => failure::fail(cx, fault),
        Phase::Verify(pending) => verify::open(cx, *pending),
        Phase::Count(fault) => failure::count(cx, fault),
        Phase::Propagate(fault) => failure::propagate(cx, fault)?,
        Phase::Repeat => sequence::repeat(cx),
        Phase::Unwind { depth, is_failing, then } => jump::unwind(cx, depth, is_failing, *then),
        Phase::Detour(visit) => jump::open_detour(cx, visit),
        Phase::StartItem => item::start(cx)?,
        Phase::EndItem(_) if is_in_while(cx) => while_loop::end_iteration(cx)?,
        Phase::EndItem(end) => for_each::end_item(cx, end)?,
        Phase::Break(_) if is_in_while(cx) => while_loop::end_iteration(cx).map_continue(|_| Phase::Pass(None))?,
        Phase::Break(end) => for_each::break_loop(cx, end)?,
        Phase::Expire => deadline::expire(cx)?,
        Phase::Stop(_, stop) if cx.fiber.parent.is_some() => Phase::end_item(ItemEnd::Terminated(stop)),
        Phase::Stop(reason, stop) => {
            cx.conclude_run(Status::Failed, Some(reason), Some(&stop));
            restore::halt(cx, *stop)
        }
        suspendable => suspendable,
    })
}

fn is_in_while(cx: &Context) -> bool {
    matches!(cx.frame().construct, Construct::While { .. })
}

fn start_step(cx: &mut Context) -> Transition {
    match &cx.step().kind {
        Kind::Set(_) | Kind::Append(_) => Continue(Phase::Assign(0)),
        Kind::Message(template) => simple::set_message(cx, template),
        Kind::Log(template) => simple::log(cx, template),
        Kind::Wait(template) => simple::wait(cx, template),
        Kind::Signal(name) => signal::wait(cx, name),
        Kind::Ask(ask) => signal::start_question(cx, ask),
        Kind::Respond(template) => simple::respond(cx, template),
        Kind::Parallel(_) => parallel::start(cx),
        Kind::Saga => Continue(saga::start(cx)),
        Kind::Throw { unless, error } => simple::throw(cx, unless.as_deref(), error),
        Kind::Remember(template) => simple::remember(cx, template),
        Kind::Recall(template) => simple::start_recall(cx, template),
        Kind::Decision(routes) => simple::choose_route(cx, routes),
        Kind::Call { flow, input } => simple::call_flow(cx, *flow, input.as_ref()),
        Kind::Block => block::start(cx, None),
        Kind::Retry(config) => Continue(retry::start(cx, config)),
        Kind::ForEach(config) => for_each::start(cx, config),
        Kind::While { .. } => Continue(while_loop::start(cx)),
        Kind::Script(_) => script::start(cx),
        Kind::Work(config) => work::start(cx, config),
    }
}

fn start_iteration(cx: &mut Context) -> Transition {
    match &cx.step().kind {
        Kind::While { when, max } => while_loop::start_iteration(cx, when, *max),
        Kind::ForEach(config) => for_each::start_items(cx, config),
        Kind::Parallel(_) => parallel::advance(cx),
        _ => Break(Suspend::Corrupt("the loop of an iteration")),
    }
}

fn end_list(cx: &mut Context) -> Transition {
    let Some(frame) = cx.fiber.stack.last() else { return sequence::complete_run(cx) };
    match (frame.lane, &frame.construct) {
        (None, _) => Continue(jump::end_detour(cx)),
        (Some(Lane::Verify), _) => verify::evaluate_found(cx),
        (Some(Lane::Finally), _) => require(stack::close_continuation(cx), "the continuation of `finally`"),
        (Some(Lane::Body), Construct::Retry { .. }) => retry::end_attempt(cx),
        (Some(Lane::Handler), _) => retry::end_handler(cx),
        (Some(Lane::Branch(_) | Lane::Compensate), _) | (_, Construct::ForEach { .. } | Construct::While { .. }) => {
            Continue(Phase::end_item(ItemEnd::Passed))
        }
        _ => Continue(Phase::Pass(None)),
    }
}

/// Takes the outcome of the task that the fiber waits for.
pub fn complete(cx: &mut Context, outcome: Outcome) {
    cx.fiber.waiting = Waiting::Nothing;
    let transition = match outcome {
        // The phase is dispatched again with these.
        Outcome::Answers(answers) => return cx.scratch.answers.push((cx.scratch.pending_template, answers)),
        Outcome::Scripts(results) => return script::accept_results(cx, results),
        Outcome::Gate { closed_until: None } => return cx.scratch.has_permit = true,
        Outcome::Query(result) => {
            return cx.scratch.replies.extend(cx.scratch.pending_query.take().map(|query| (query, Arc::new(result))));
        }
        Outcome::Gate { closed_until: Some(until) } => {
            Continue(cx.sleep(until.saturating_sub(cx.shared.now), Phase::Start))
        }
        Outcome::GateLeft(closure) => gate::leave(cx, closure),
        Outcome::Work { result: Err(failure), .. } if failure.needs_write => return work::restart_as_write(cx),
        Outcome::Work { logs, result } => {
            cx.emit_logs(logs);
            work::complete(cx, result)
        }
        Outcome::PageAction { logs, result } => {
            cx.emit_logs(logs);
            Continue(failure::finish_page_action(cx, result))
        }
        Outcome::PauseEnded(action) => {
            let Some(phase) = pause::end_pause(cx, action) else { return };
            Continue(phase)
        }
        Outcome::Screenshot(result) => signal::accept_screenshot(cx, result),
        Outcome::Rows(rows) => for_each::accept_rows(cx, rows),
        Outcome::Acknowledged(Ok(())) => source::clear_receipts(cx),
        Outcome::Acknowledged(Err(failure)) => match cx.fiber.phase {
            Phase::RetryItems => item_retry::handle_source_failure(cx, failure),
            _ => for_each::handle_source_failure(cx, failure),
        },
        Outcome::Recalled(value) => simple::finish_recall(cx, value),
        Outcome::Claim(result) => match cx.fiber.phase.clone() {
            Phase::ClaimItem { depth, then } => Continue(item::apply_claim(cx, depth, result).unwrap_or(*then)),
            _ => Break(Suspend::Corrupt("the claim of an item")),
        },
        Outcome::Done(result) => match cx.fiber.phase.clone() {
            Phase::ClosePage(then) => Continue(*then),
            Phase::FinishBatch => summary::accept_report(cx, result),
            _ => return item_retry::accept_report(cx, result),
        },
    };
    apply(cx, transition);
}

/// No step is repeated on a guess: the run ends.
fn end_corrupt_run(cx: &mut Context, description: &str) -> Phase {
    let error = Arc::new(StepError {
        kind: ErrorKind::Internal,
        text: format!("the state of the run lacks {description}, which is a bug in Retoma"),
        code: 500.into(),
        body: Default::default(),
        step: cx.fiber.stack.last().map_or("run".into(), |frame| cx.program.steps[frame.step].name.clone()),
        attempt: 1,
        is_permanent: true,
        doubt: None,
        timestamp: cx.shared.now,
    });
    cx.fiber.error = Some(error);
    cx.end_run(Status::Failed, Some(Reason::Error), None);
    Phase::Corrupt
}
