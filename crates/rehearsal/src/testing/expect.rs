//! The facts about an ended run that a test can expect.

use super::compare::{compare, shown};
use super::file::entries_at;
use crate::play::{Call, Length, Player, label};
use retoma_flow::yaml::{Entry, Node};
use retoma_flow::{Diagnostic, StepId};
use retoma_machine::{EventKind, Evidence, ItemRecord, Response, Status};
use retoma_model::Effect;
use serde_json::{Value, json};

/// How the run differs from the `expect` of a test or a resume. With no `status`, it must have succeeded.
pub fn differences(node: &Node, player: &Player) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    let ending = player.machine.outcome().expect("the run has ended");
    let cause = ending.error.as_ref().map(|error| format!("step \"{}\" failed: {}", error.step, error.get_full_text()));
    let stated = node.get("expect").and_then(|expect| expect.get("status"));
    let status = stated.and_then(Node::text).and_then(Status::parse).unwrap_or(Status::Succeeded);
    if ending.status != status {
        let text = format!("the run ended {}, not {}", ending.status.as_str(), status.as_str());
        found.push(Diagnostic::error(stated.unwrap_or(node).span, text).help(cause));
    }
    for Entry { key, value, .. } in entries_at(node, "expect") {
        match key.as_str() {
            "status" => {}
            "logs" => found.extend(missing_log(value, player)),
            "masked" => found.extend(value.items().iter().filter_map(|text| unmasked(text, player))),
            "elapsed" => compare(key, &with_plain_durations(value), &json!(Length(player.get_elapsed())), &mut found),
            _ => match run_fact(key, player) {
                Some(fact) => compare(key, value, &fact, &mut found),
                None => value.entries().iter().for_each(|entry| compare_step(key, entry, player, &mut found)),
            },
        }
    }
    found
}

fn run_fact(name: &str, player: &Player) -> Option<Value> {
    let (machine, trace) = (&player.machine, &player.trace);
    let (program, ending) = (machine.program(), machine.outcome()?);
    let has_id = |step: &&StepId| {
        let step = &program.steps[**step];
        program.flows[step.span.file].targets.contains_key(&*step.name)
    };
    Some(match name {
        "reason" => json!(ending.reason),
        "output" => json!(ending.output.as_deref()),
        "error" => json!(ending.error.as_ref().map(|error| error.to_report())),
        "labels" => json!(machine.get_labels()),
        "vars" => machine.get_variables().into(),
        "actions" => machine.action_count().into(),
        "exceptions" => machine.exception_count().into(),
        "path" => trace.starts.iter().filter(has_id).map(|step| label(program, *step)).collect(),
        "calls" => trace.calls.iter().map(|call| label(program, call.step)).collect(),
        "mails" => trace.mails(program).map(|call| call.config.clone()).collect(),
        "response" => json!(trace.response.as_ref().map(describe_response)),
        "questions" => json!(trace.questions),
        "saga" => json!(machine.get_saga_status()),
        "alerts" => json!(trace.alerts),
        "evidence" => trace.evidence.iter().map(|record| describe_evidence(record, player.machine.program())).collect(),
        "set_aside" => player.ledger.get_set_aside().map(|record| Value::clone(&record.item.value)).collect(),
        "items" => player.ledger.list_items().iter().map(describe_item).collect(),
        "page_actions" => json!(trace.page_actions),
        "remembered" => {
            Value::Object(trace.remembered.iter().map(|(key, memory)| (key.clone(), memory.value.clone())).collect())
        }
        _ => return None,
    })
}

fn describe_response(Response { status, headers, body }: &Response) -> Value {
    json!({"status": status, "headers": headers.iter().cloned().collect::<Value>(), "body": body})
}

fn describe_item(ItemRecord { item, status, error, .. }: &ItemRecord) -> Value {
    let error = error.as_ref().map(|error| error.to_report());
    json!({"index": item.index, "key": item.key, "status": status, "item": *item.value, "error": error})
}

/// The error, with the record's own fields.
fn describe_evidence(record: &Evidence, program: &retoma_flow::Program) -> Value {
    let covers_pictures =
        program.settings.browser.as_ref().is_some_and(|section| !section.written["pictures"].is_null());
    let mut fields = json!(record.error);
    fields["item"] = json!(record.item.as_ref().map(|item| &*item.value));
    fields["picture_allowed"] = (record.no_screenshot.is_none() || covers_pictures).into();
    fields
}

fn compare_step(name: &str, expected: &Entry, player: &Player, found: &mut Vec<Diagnostic>) {
    let (program, trace) = (player.machine.program(), &player.trace);
    let Some(step) = (0..program.steps.len()).find(|step| label(program, *step) == expected.key) else { return };
    let (path, calls) = (format!("{name}.{}", expected.key), trace.calls_of(step));
    let fact = match name {
        "runs" => trace.starts.iter().filter(|started| **started == step).count().into(),
        "writes" => calls.filter(|call| call.took_effect && call.effect != Effect::Read).count().into(),
        "sent" => calls.map(|call| call.config.clone()).collect(),
        "keys" => key_letters(calls).into(),
        _ => {
            let times = calls.map(|call| json!(Length(call.began))).collect();
            return compare(&path, &with_plain_durations(&expected.value), &times, found);
        }
    };
    compare(&path, &expected.value, &fact, found);
}

/// One letter for each call: equal letters are equal idempotency keys, and `-` is none.
fn key_letters<'a>(calls: impl Iterator<Item = &'a Call>) -> String {
    let mut known = Vec::new();
    let mut letter = |key| {
        let number = known.iter().position(|known| *known == key).unwrap_or_else(|| {
            known.push(key);
            known.len() - 1
        });
        ('A'..='Z').chain('a'..='z').nth(number).unwrap_or('?')
    };
    calls.map(|call| call.key.as_ref().map_or('-', &mut letter)).collect()
}

/// A duration, or a list of them, in the one spelling that facts use.
fn with_plain_durations(node: &Node) -> Node {
    use retoma_flow::yaml::Shape;
    let shape = match (&node.shape, Length::try_from(node.to_json())) {
        (Shape::List(items), _) => Shape::List(items.iter().map(with_plain_durations).collect()),
        (_, Ok(length)) => Shape::Text(length.into()),
        (other, Err(_)) => other.clone(),
    };
    Node { shape, ..*node }
}

/// Each text must be in a log line, a warning or an error, in the order given.
fn missing_log(expected: &Node, player: &Player) -> Option<Diagnostic> {
    let is_line = |what: &&EventKind| {
        matches!(what, EventKind::Log { .. } | EventKind::Warning { .. } | EventKind::Failed { .. })
    };
    let lines: Vec<_> =
        player.trace.events.iter().map(|event| &event.kind).filter(is_line).map(EventKind::to_string).collect();
    let mut rest = lines.iter();
    let missing =
        expected.items().iter().find(|text| !rest.any(|line| line.contains(text.text().unwrap_or_default())))?;
    let text = format!("no log line has {} at this point", missing.to_json());
    Some(Diagnostic::error(missing.span, text).help(format!("the log is {}", shown(&lines.into()))))
}

fn unmasked(expected: &Node, player: &Player) -> Option<Diagnostic> {
    let (masker, text) = (player.machine.masker(), expected.text().unwrap_or_default());
    let is_marked = masker.marks().any(|(value, _)| value == text) || *masker.mask(text.to_owned()) == "•••";
    (!is_marked).then(|| Diagnostic::error(expected.span, format!("{} is not masked", expected.to_json())))
}
