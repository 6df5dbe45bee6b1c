//! The retry block: attempts over a list of steps, with a handler after each failed one.

use super::stack::{open_lane, start_over, stop_step};
use crate::context::{Context, Transition, require};
use crate::event::{EventKind, Next};
use crate::policy::retry::{GiveUpReason, RetryDecision, RetryQuestion, decide_retry};
use crate::recording::doubts::{add_doubt, holds_doubt};
use crate::state::{Attempts, Construct, Fault, Phase};
use crate::warning;
use retoma_flow::{Kind, Lane, Retry};
use retoma_model::{Data, ErrorKind, Failure, Millis, counted, duration};
use serde_json::Value;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

pub fn create_attempts(config: &Retry, now: Millis) -> Attempts {
    Attempts { number: 1, deadline: config.timeout.map(|timeout| now + timeout), ..Attempts::default() }
}

fn get_config<'a>(cx: &Context<'a>) -> Transition<&'a Retry> {
    require(if let Kind::Retry(config) = &cx.step().kind { Some(config) } else { None }, "the config of a retry block")
}

fn get_attempts<'a>(cx: &'a mut Context) -> Transition<&'a mut Attempts> {
    require(cx.frame_mut().get_attempts_mut(), "the attempts of a retry block")
}

pub fn start(cx: &mut Context, config: &Retry) -> Phase {
    cx.frame_mut().construct = Construct::Retry { attempts: Some(Box::new(create_attempts(config, cx.shared.now))) };
    open_lane(cx, Lane::Body)
}

pub fn start_next_attempt(cx: &mut Context) -> Transition {
    start_over(cx);
    get_attempts(cx)?.number += 1;
    if get_config(cx)?.same_input {
        cx.fiber.message = cx.frame().input.clone();
    }
    Continue(open_lane(cx, Lane::Body))
}

fn pass_block(cx: &mut Context) -> Transition {
    cx.frame_mut().construct = Construct::Retry { attempts: None };
    Continue(Phase::Pass(None))
}

pub fn end_attempt(cx: &mut Context) -> Transition {
    let result = cx.fiber.message.data.clone();
    if result["success"] == true {
        return pass_block(cx);
    }
    let found = result.get("success").map_or("no `success`".into(), |success| format!("`success: {success}`"));
    let text = format!("the attempt's last message has {found}, not `success: true`");
    cx.emit_event(warning!("not_successful", "{error}", error = text));
    let fault =
        create_own_fault(cx, Failure { body: Value::clone(&result), ..Failure::new(ErrorKind::NotSuccessful, text) })?;
    fail_attempt(cx, *fault, result)
}

/// An error that the block itself makes of an attempt.
fn create_own_fault(cx: &mut Context, failure: Failure) -> Transition<Box<Fault>> {
    let mut fault = cx.create_fault(failure);
    Arc::make_mut(&mut fault.error).attempt = get_attempts(cx)?.number;
    Continue(fault)
}

pub fn fail_attempt(cx: &mut Context, fault: Fault, result: Data) -> Transition {
    cx.set_error(Some(fault.error.clone()));
    cx.fiber.message = result.clone().into();
    // Nothing resumes from an attempt's error, and its checkpoint holds that of the attempt before.
    get_attempts(cx)?.last = Some((Fault { checkpoint: Arc::default(), ..fault }, result));
    if cx.step().lane(Lane::Handler).is_some() { Continue(open_lane(cx, Lane::Handler)) } else { decide(cx) }
}

pub fn end_handler(cx: &mut Context) -> Transition {
    let message = &mut cx.fiber.message;
    if message.data["success"] == true {
        if message.is_authored {
            return pass_block(cx);
        }
        let mut value = Value::clone(&message.data);
        value["success"] = false.into();
        message.data = value.into();
    }
    decide(cx)
}

fn decide(cx: &mut Context) -> Transition {
    let (config, is_in_doubt) = (get_config(cx)?, holds_doubt(cx));
    let Attempts { number, deadline, .. } = *get_attempts(cx)?;
    let decision = decide_retry(RetryQuestion {
        failure_count: number,
        limit: config.max_attempts,
        burst_length: number,
        pause: config.pause,
        jitter: cx.compute_jitter(),
        retry_after: None,
        time_left: deadline.map(|deadline| deadline.saturating_sub(cx.shared.now)),
        is_fatal: false,
        holds_doubt: is_in_doubt,
    });
    let wait = if let RetryDecision::Repeat { wait } = decision { Some(wait) } else { None };
    cx.emit_event(EventKind::Attempt { number, of: config.max_attempts, wait });
    let reason = match decision {
        RetryDecision::Repeat { wait } => return Continue(cx.sleep(wait, Phase::NextAttempt)),
        RetryDecision::GiveUp(GiveUpReason::Doubt) => ", since a write is in doubt",
        RetryDecision::GiveUp(GiveUpReason::Timeout) => ", since the next wait would pass its timeout",
        RetryDecision::GiveUp(GiveUpReason::Limit | GiveUpReason::Fatal) => "",
    };
    let (mut last, result) = require(get_attempts(cx)?.last.take(), "the error of the last attempt")?;
    cx.record_evidence(&mut last, true, Next::Fail);
    let text = format!("gave up after {}{reason}: {}", counted(number, "attempt"), last.error.text);
    let failure = Failure { body: result.into_value(), ..Failure::new(ErrorKind::Exhausted, text) };
    give_up(cx, failure, is_in_doubt || last.error.is_in_doubt())
}

pub fn time_out(cx: &mut Context) -> Transition {
    let text = format!("the attempts did not succeed within {}", duration::show(get_config(cx)?.timeout.unwrap_or(0)));
    let body = get_attempts(cx)?.last.take().map_or(Value::Null, |(_, result)| result.into_value());
    let failure = Failure { body, ..Failure::new(ErrorKind::Timeout, text) };
    let (mut fault, is_in_doubt) = (create_own_fault(cx, failure.clone())?, holds_doubt(cx));
    if is_in_doubt {
        add_doubt(cx, &mut fault);
    }
    cx.record_evidence(&mut fault, true, Next::Fail);
    cx.fiber.message = fault.error.to_data().into();
    cx.set_error(Some(fault.error));
    give_up(cx, failure, is_in_doubt)
}

fn give_up(cx: &mut Context, failure: Failure, is_in_doubt: bool) -> Transition {
    stop_step(cx);
    if !get_config(cx)?.fail_on_error {
        cx.emit_event(warning!("retry_gave_up", "{error}", error = failure.text));
        return Continue(Phase::Pass(None));
    }
    let mut fault = cx.create_fault(failure);
    fault.has_evidence = true;
    if is_in_doubt {
        add_doubt(cx, &mut fault);
    }
    Continue(Phase::Fail(fault))
}
