//! The steps that wait for the outside: `wait` for a signal, and `ask`.

use super::work::take_sample;
use crate::context::{Context, Transition, or_raise, raise, request, require};
use crate::event::{EventKind, Output, Question};
use crate::state::{Answer, Phase, Signal, Topic, Wait};
use crate::task::Task;
use crate::warning;
use retoma_flow::{Ask, Kind, Template, text_of};
use retoma_model::{Data, ErrorKind, Failure, Millis};
use serde::Deserialize;
use serde_json::{Value, json};
use std::ops::ControlFlow::Continue;

const MAX_NAME_BYTES: usize = 200;
const MAX_QUESTION_BYTES: usize = 8 << 10;
const SCREENSHOT_TIMEOUT: Millis = 10_000;

pub fn wait(cx: &mut Context, template: &Template) -> Transition {
    let rendered = cx.evaluate(template)?;
    let name = text_of(&rendered);
    if !(rendered.is_string() || rendered.is_number()) || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return raise(Failure::expression(format!("`signal` must be a text of 1 to {MAX_NAME_BYTES} bytes")));
    }
    let wait = create_wait(cx, Topic::Signal(name.as_ref().into()));
    let run = cx.get_run_id().to_owned();
    match cx.shared.mailbox.take(&wait, &run) {
        Some(signal) => accept(cx, signal),
        None => {
            cx.emit_event(EventKind::AwaitingSignal { name: name.into() });
            Continue(Phase::Await(wait))
        }
    }
}

fn create_wait(cx: &mut Context, topic: Topic) -> Box<Wait> {
    Box::new(Wait { serial: cx.shared.state.allocate_serial(), topic, position: cx.get_signal_position() })
}

pub fn start_question(cx: &mut Context, ask: &Ask) -> Transition {
    match cx.evaluate(&ask.config)?.get("picture") {
        Some(selector) => request(Task::Screenshot {
            selector: text_of(selector).into(),
            deadline: cx.get_deadline_within(SCREENSHOT_TIMEOUT),
        }),
        None => open_question(cx, None),
    }
}

pub fn accept_screenshot(cx: &mut Context, screenshot: Result<Vec<u8>, Failure>) -> Transition {
    open_question(cx, Some(or_raise(screenshot)?))
}

fn open_question(cx: &mut Context, screenshot: Option<Vec<u8>>) -> Transition {
    let ask = require(if let Kind::Ask(ask) = &cx.step().kind { Some(ask) } else { None }, "the config of an `ask`")?;
    let config = cx.evaluate(&ask.config)?;
    let text = text_of(&config["question"]).into_owned();
    if text.len() > MAX_QUESTION_BYTES {
        return raise(Failure::expression(format!("`question` is longer than {MAX_QUESTION_BYTES} bytes")));
    }
    let addresses = config["to"].as_array().map_or(std::slice::from_ref(&config["to"]), Vec::as_slice);
    let to: Vec<String> =
        addresses.iter().filter(|address| !address.is_null()).map(|address| text_of(address).into()).collect();
    if !to.is_empty() && cx.shared.run_context.callbacks.is_none() {
        return raise(Failure::expression("`to` mails a link, which needs the address of a server; set RETOMA_URL"));
    } else if let Some(address) = to.iter().find(|address| !address.contains('@')) {
        return raise(Failure::expression(format!("`to` takes mail addresses, not `{address}`")));
    }
    cx.shared.state.question_count += 1;
    let number = cx.shared.state.question_count;
    cx.emit_event(EventKind::Asked { number, question: text.clone() });
    let question = Question {
        number,
        flow: cx.program.name().clone(),
        step: cx.step().name.clone(),
        item: cx.fiber.get_item().map(|item| item.get_label()),
        question: text,
        fields: ask.fields.clone(),
        approvers: ask.approvers,
        has_picture: screenshot.is_some(),
        asked_at: cx.shared.now,
        expires_at: cx.fiber.get_deadline(),
    };
    cx.shared.outputs.push(Output::Question { question, to, screenshot });
    Continue(Phase::Await(create_wait(cx, Topic::Question(number))))
}

pub fn accept(cx: &mut Context, Signal { id, topic, value, .. }: Signal) -> Transition {
    cx.shared.outputs.push(Output::Consumed(id));
    let output = match topic {
        Topic::Signal(_) => json!({"success": true, "value": value}),
        Topic::Question(_) => read_answer(cx, &value)?,
    };
    cx.mark_fields(&output, |output| vec![&output["value"]]);
    let (step, output) = (cx.frame().step, Data::from(output));
    let sample = take_sample(cx, &output);
    cx.shared.cache.pending_samples.extend(sample.map(|sample| (step, sample)));
    cx.fiber.message = output.into();
    Continue(Phase::Pass(None))
}

/// A rejection is an error, so that a flow which does not look at the answer cannot go on as if it were approved.
fn read_answer(cx: &mut Context, value: &Value) -> Transition<Value> {
    let Answer { approved, by, fields, comment } =
        require(Answer::deserialize(value).ok(), "the answer to a question")?;
    cx.emit_event(EventKind::Answered { by: by.clone(), approved, comment: comment.clone() });
    if approved {
        return Continue(json!({"success": true, "value": fields, "by": by, "comment": comment}));
    }
    let text =
        format!("rejected by {by}{}", comment.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default());
    raise(
        Failure {
            code: 403.into(),
            body: json!({"by": by, "comment": comment}),
            ..Failure::new(ErrorKind::Rejected, text)
        }
        .permanent(),
    )
}

/// The saga on top of the stack restarts. A signal that came before is about the attempt that was undone.
pub fn discard_stale_signals(cx: &mut Context) {
    let steps = cx.program.steps[cx.step().inside.clone()].iter();
    let names: Vec<_> = steps
        .filter_map(|step| if let Kind::Signal(name) = &step.kind { Some(text_of(&name.written)) } else { None })
        .collect();
    let (position, run, is_in_item) =
        (cx.get_signal_position(), cx.get_run_id().to_owned(), cx.fiber.get_item().is_some());
    let stale = cx.shared.mailbox.extract(|signal| {
        let wait = Wait { serial: 0, topic: signal.topic.clone(), position: position.clone() };
        // In a batch, a signal without an address may be for another item.
        matches!(&signal.topic, Topic::Signal(name) if names.iter().any(|written| may_render_as(written, name)))
            && wait.accepts(signal, &run)
            && (!is_in_item || signal.item.is_some())
    });
    for Signal { id, topic, .. } in stale {
        cx.shared.outputs.push(Output::Consumed(id));
        if let Topic::Signal(name) = topic {
            cx.emit_event(warning!(
                "signal_discarded",
                "the signal `{name}` came before the saga restarted, so it is discarded",
                name = name
            ));
        }
    }
}

/// Whether a signal's name as written, placeholders and all, may give `name`.
pub fn may_render_as(written: &str, name: &str) -> bool {
    written.split_once('{').map_or(written == name, |(prefix, _)| name.starts_with(prefix))
}
