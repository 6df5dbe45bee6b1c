//! Work steps: handing them to the driver, and judging what came of them.

use super::backup::{doubt_send, may_predate_restore};
use super::deadline::notice_expiry;
use super::verify::handle_doubt;
use crate::context::{Context, Transition, catch, raise, request, require};
use crate::event::EventKind;
use crate::policy::gate::GateReport;
use crate::recording::writes::{
    KeySource, WriteAction, begin_send, finish_send, get_own_write, open_write, record_applied,
};
use crate::state::{Digest, Phase, SendOutcome};
use crate::task::{Task, WorkTask, WriteSend};
use retoma_flow::{Kind, Template, Work, text_of};
use retoma_model::limits::MAX_SAMPLE_BYTES;
use retoma_model::{Data, Effect, ErrorKind, Failure, KeySlot, Rejection, WorkKind, duration};
use serde_json::{Value, json};
use std::ops::ControlFlow::Continue;

fn get_work<'a>(cx: &Context<'a>) -> Transition<&'a Work> {
    require(if let Kind::Work(work) = &cx.step().kind { Some(&**work) } else { None }, "the config of a work step")
}

/// The fields of a config that make two writes the same.
fn select_content<'a>(work: &Work, config: &'a Value) -> Vec<&'a Value> {
    if work.kind.content.is_empty() {
        vec![config]
    } else {
        let required = work.kind.content.iter().map(|field| &config[field]);
        required.chain(WorkKind::select_fields(config, work.kind.optional_content)).collect()
    }
}

pub fn start(cx: &mut Context, work: &Work) -> Transition {
    let step = cx.step();
    let mut config = cx.evaluate(&work.config)?.into_value();
    cx.mark_fields(&config, work.kind.select_input_data);
    (work.kind.credentials)(&config).into_iter().for_each(|credential| cx.mark_value(&credential.into()));
    let natural_effect = (work.kind.effect)(&config);
    let has_written = cx.shared.cache.writing_steps.contains(&cx.frame().step) || get_own_write(cx).is_some();
    let is_journaled = (work.kind.is_journaled)(&config);
    let effect = step.effect.unwrap_or(if has_written && !is_journaled { Effect::Write } else { natural_effect });
    let is_read_only = step.effect.is_none() && effect == Effect::Read;
    let is_recorded =
        effect == Effect::Write || effect == Effect::Idempotent && (natural_effect == Effect::Write || is_journaled);
    let mut content = None;
    if is_recorded {
        match open_write(cx, &select_content(work, &config), effect == Effect::Idempotent)? {
            WriteAction::Send(digest) if may_predate_restore(cx) => {
                prepare_send(cx, work, &mut config, digest)?;
                return Continue(doubt_send(cx, Phase::Start));
            }
            WriteAction::Send(digest) => content = Some(digest),
            WriteAction::InDoubt => return Continue(handle_doubt(cx, Phase::Start)),
            WriteAction::Replay(output) => {
                cx.scratch.label = None;
                cx.mark_fields(&output, work.kind.select_output_data);
                accept_output(cx, output);
                return Continue(Phase::Pass(None));
            }
        }
    }
    if let Some(gate) = step.gate.filter(|_| !cx.scratch.has_permit) {
        return request(Task::EnterGate { gate, timeout: step.timeout, deadline: cx.fiber.get_deadline() });
    }
    let write = match content {
        Some(content) => Some(prepare_send(cx, work, &mut config, content)?),
        None => None,
    };
    cx.set_phase(Phase::Perform);
    cx.scratch.label = work.kind.uses_page.then(|| (work.kind.describe)(&config));
    let outer_deadline = cx.fiber.get_deadline();
    let deadline = step.timeout.map(|timeout| cx.get_deadline_within(timeout)).or(outer_deadline);
    let (step, kind, uses_page) = (cx.frame().step, work.kind.name, work.kind.uses_page);
    request(Task::Work(WorkTask {
        step,
        kind,
        config,
        effect,
        is_read_only,
        uses_page,
        write,
        deadline,
        outer_deadline,
    }))
}

/// The step was taken for a read, and has stopped before its first change.
pub fn restart_as_write(cx: &mut Context) {
    cx.shared.cache.writing_steps.insert(cx.frame().step);
    cx.set_phase(Phase::Start);
    cx.scratch.has_permit = true;
}

fn prepare_send(cx: &mut Context, work: &Work, config: &mut Value, content: Digest) -> Transition<WriteSend> {
    let request = (work.kind.describe)(config);
    match (work.kind.get_key_slot)(config) {
        KeySlot::None => begin_send(cx, content, request, KeySource::None),
        KeySlot::Derived => begin_send(cx, content, request, KeySource::Derived(&select_content(work, config))),
        KeySlot::Author(slot) => {
            let send = begin_send(cx, content, request, KeySource::Author(text_of(slot).into()))?;
            *slot = send.key.clone().into();
            Continue(send)
        }
    }
}

/// The fiber was loaded while its work was in flight.
pub fn recover_from_crash(cx: &mut Context) -> Transition {
    let text = "the process stopped while this step was writing";
    match get_own_write(cx).map(|write| write.record.is_idempotent) {
        Some(false) => return raise(Failure::new(ErrorKind::Interrupted, text).maybe_done()),
        Some(true) => finish_send(cx, SendOutcome::Unknown, Some(text)),
        None => {}
    }
    Continue(Phase::Start)
}

pub fn complete(cx: &mut Context, result: Result<Data, Failure>) -> Transition {
    let work = get_work(cx)?;
    match result {
        Ok(output) => {
            if cx.may_mark() {
                cx.mark_fields(&output, work.kind.select_output_data);
            }
            if work.rules.fail_if.is_some() {
                return Continue(Phase::Judge { response: output, failure: None });
            }
            Continue(pass_work(cx, output))
        }
        Err(mut failure) => match failure.reply.take().filter(|_| work.rules.iter().next().is_some()) {
            Some(reply) => {
                let response =
                    json!({"success": false, "status": reply.status, "headers": reply.headers, "body": failure.body});
                failure.reply = Some(reply);
                Continue(Phase::Judge { response: response.into(), failure: Some(Box::new(failure)) })
            }
            None => fail_work(cx, failure),
        },
    }
}

fn accept_output(cx: &mut Context, output: Data) {
    let sample = take_sample(cx, &output);
    let label = cx.scratch.label.take().filter(|_| cx.step().uses_page());
    cx.emit_event(EventKind::Passed { label, output: sample });
    cx.fiber.message = output.into();
    record_applied(cx);
}

fn pass_work(cx: &mut Context, output: Data) -> Phase {
    accept_output(cx, output);
    if cx.step().gate.is_some() { Phase::ReportToGate(None) } else { Phase::Pass(None) }
}

/// The output for the history, the first time that the step has one. A rehearsal can start from these.
pub fn take_sample(cx: &mut Context, output: &Data) -> Option<Value> {
    let step = cx.frame().step;
    (cx.shared.cache.sampled_steps.insert(step) && !output.is_larger_than(MAX_SAMPLE_BYTES))
        .then(|| Value::clone(output))
}

pub fn judge(cx: &mut Context, response: Data, failure: Option<Box<Failure>>) -> Transition {
    let rules = &get_work(cx)?.rules;
    let mut failure = match (failure, &rules.fail_if) {
        (Some(failure), _) => *failure,
        (None, None) => return Continue(pass_work(cx, response)),
        (None, Some(rule)) => match catch(cx.evaluate_condition(rule))? {
            Ok(false) => return Continue(pass_work(cx, response)),
            Ok(true) => {
                let text =
                    format!("the reply has status {}, but `{}` holds", response["status"], text_of(&rule.written));
                Failure {
                    code: response["status"].clone(),
                    body: response["body"].clone(),
                    ..Failure::new(ErrorKind::Http, text)
                }
            }
            // The other side accepted the request, and nothing shows that it meant otherwise.
            Err(failure) => return fail_work(cx, failure.maybe_done()),
        },
    };
    // These rules only refine an error, so one that cannot be evaluated must not replace it.
    let mut evaluate_rule = |rule: &Option<Template>| match rule {
        Some(rule) => catch(cx.evaluate_condition(rule)),
        None => Continue(Ok(false)),
    };
    let is_permanent = evaluate_rule(&rules.permanent_if)? == Ok(true);
    let is_rejected = evaluate_rule(&rules.rejected_if)? == Ok(true) || is_permanent;
    let is_in_doubt = evaluate_rule(&rules.in_doubt_if)? == Ok(true);
    if let Some(rule) = &rules.retry_after {
        let wait = catch(cx.evaluate(rule))?.unwrap_or_default();
        let as_seconds = || duration::parse(&format!("{}s", text_of(&wait)));
        failure.retry_after = duration::parse(&text_of(&wait)).or_else(|_| as_seconds()).ok().or(failure.retry_after);
    }
    failure.permanent |= is_permanent;
    if is_in_doubt {
        (failure.maybe_done, failure.rejection) = (true, Rejection::None);
    } else if is_rejected && failure.reply.as_ref().is_none_or(|reply| reply.is_refusal) {
        (failure.maybe_done, failure.rejection) = (false, Rejection::Stated);
    }
    fail_work(cx, failure)
}

fn fail_work(cx: &mut Context, mut failure: Failure) -> Transition {
    notice_expiry(cx, &failure);
    let outcome = if failure.maybe_done { SendOutcome::Unknown } else { SendOutcome::Rejected };
    cx.mark_arrival(&failure.body);
    finish_send(cx, outcome, Some(&failure.text));
    failure.reply = None;
    if cx.step().gate.is_some() { Continue(Phase::ReportToGate(Some(Box::new(failure)))) } else { raise(failure) }
}

pub fn report_to_gate(failure: Option<&Failure>) -> Transition {
    request(Task::LeaveGate(GateReport::new(failure)))
}
