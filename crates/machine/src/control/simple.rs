//! The steps that keep no state of their own while they run, with `decision` and `call`.

use super::stack::open_lane;
use crate::context::{Context, Transition, or_raise, raise, request, require};
use crate::event::{EventKind, Output};
use crate::response::Response;
use crate::state::{Message, Occurrences, Phase, Scope};
use crate::task::{Memory, Task};
use crate::warning;
use retoma_flow::{Kind, Lane, Route, Template, text_of};
use retoma_model::{Data, ErrorKind, Failure, Rejection, duration, to_json};
use serde_json::{Value, json};
use std::ops::ControlFlow::Continue;

const PASS: Transition = Continue(Phase::Pass(None));

pub fn assign(cx: &mut Context, index: usize) -> Transition {
    let kind = &cx.step().kind;
    let assignments = if let Kind::Set(all) | Kind::Append(all) = kind { Some(all) } else { None };
    let Some((name, template)) = require(assignments, "the assignments of a step")?.get(index) else { return PASS };
    let value = cx.evaluate(template)?;
    match kind {
        Kind::Set(_) => cx.update_variable(name.clone(), value),
        _ => or_raise(cx.append_to_variable(name, value))?,
    }
    Continue(Phase::Assign(index + 1))
}

pub fn set_message(cx: &mut Context, template: &Template) -> Transition {
    let data = cx.evaluate(template)?;
    cx.mark_data(&data);
    cx.fiber.message = Message { data, is_authored: true };
    PASS
}

pub fn log(cx: &mut Context, template: &Template) -> Transition {
    let text = cx.evaluate(template)?;
    cx.mark_arrival(&text);
    cx.emit_log(&text_of(&text));
    PASS
}

pub fn wait(cx: &mut Context, template: &Template) -> Transition {
    let length = duration::parse(&text_of(&*cx.evaluate(template)?));
    let length = or_raise(length.map_err(|cause| Failure::expression(format!("`wait`: {cause}"))))?;
    Continue(cx.sleep(length, Phase::Pass(None)))
}

pub fn respond(cx: &mut Context, template: &Template) -> Transition {
    let response = or_raise(Response::new(&*cx.evaluate(template)?).map_err(Failure::expression))?;
    if std::mem::replace(&mut cx.shared.state.has_responded, true) {
        cx.emit_event(warning!("already_responded", "the run has responded before, so this response is not sent"));
    } else {
        cx.emit_event(EventKind::Responded { status: response.status });
        cx.shared.outputs.push(Output::Response(response));
    }
    PASS
}

/// `throw`, or `assert` if it has `unless`.
pub fn throw(cx: &mut Context, unless: Option<&Template>, error: &Template) -> Transition {
    if unless.map_or(Continue(false), |condition| cx.evaluate_condition(condition))? {
        return PASS;
    }
    let fields = cx.evaluate(error)?;
    let text = match (fields.get("error"), unless) {
        (Some(text), _) => text_of(text).into(),
        (None, Some(condition)) => format!("`{}` does not hold", text_of(&condition.written)),
        (None, None) => "the flow threw an error".into(),
    };
    let mut failure = Failure { body: fields["body"].clone(), ..Failure::new(ErrorKind::Thrown, text) };
    failure.code = fields.get("code").cloned().unwrap_or(failure.code);
    if fields["rejected"] == true {
        failure.rejection = Rejection::Stated;
    }
    raise(failure)
}

pub fn remember(cx: &mut Context, template: &Template) -> Transition {
    let fields = cx.evaluate(template)?;
    let value = fields.get("value").cloned().unwrap_or(Value::Bool(true));
    let ttl = fields.get("ttl").map(|ttl| duration::parse(&text_of(ttl))).transpose();
    let ttl = or_raise(ttl.map_err(|cause| Failure::expression(format!("`remember.ttl`: {cause}"))))?;
    cx.mark_arrival(&value);
    let marks = cx.shared.sensitive.masker.find_all_marks(&to_json(&value)).map(|(mark, _)| mark.into()).collect();
    let memory = Memory { value, marks, expires_at: ttl.map(|ttl| cx.shared.now + ttl) };
    cx.shared.outputs.push(Output::Remember { key: text_of(&fields["key"]).into(), memory });
    PASS
}

pub fn start_recall(cx: &mut Context, template: &Template) -> Transition {
    request(Task::Recall { key: text_of(&cx.evaluate(template)?["key"]).into() })
}

pub fn finish_recall(cx: &mut Context, memory: Option<Memory>) -> Transition {
    let template = if let Kind::Recall(template) = &cx.step().kind { Some(template) } else { None };
    let default = cx.evaluate(require(template, "the fields of a `recall`")?)?["default"].clone();
    let memory = memory.filter(|memory| memory.expires_at.is_none_or(|time| time > cx.shared.now));
    memory.iter().flat_map(|memory| &memory.marks).for_each(|mark| cx.mark_value(&mark.as_str().into()));
    let stored = memory.map(|memory| memory.value);
    let output = json!({"success": true, "found": stored.is_some(), "value": stored.unwrap_or(default)});
    cx.mark_fields(&output, |output| vec![&output["value"]]);
    cx.fiber.message = Data::from(output).into();
    PASS
}

pub fn choose_route(cx: &mut Context, routes: &[Route]) -> Transition {
    for (index, route) in routes.iter().enumerate() {
        if route.when.as_ref().map_or(Continue(true), |when| cx.evaluate_condition(when))? {
            return Continue(open_lane(cx, Lane::Route(index)));
        }
    }
    PASS
}

pub fn call_flow(cx: &mut Context, flow: usize, input: Option<&Template>) -> Transition {
    let input = match input {
        Some(template) => cx.evaluate(template)?,
        None => cx.fiber.message.data.clone(),
    };
    let (scope, is_lasting) =
        (Scope::new(cx.frame().serial, &cx.program.flows[flow], input.clone()), cx.are_marks_lasting());
    cx.shared.sensitive.mark_scope(cx.program, &scope, is_lasting);
    cx.fiber.resources.scopes.retain(|earlier| earlier.serial != scope.serial);
    cx.fiber.resources.scopes.push(scope);
    (cx.fiber.message, cx.fiber.occurrences) = (input.into(), Occurrences::default());
    Continue(open_lane(cx, Lane::Body))
}
