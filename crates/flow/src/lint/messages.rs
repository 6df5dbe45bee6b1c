//! What steps do with the message.

use super::script::{self, leading_word};
use super::tree;
use crate::{Jump, Kind, Step};
use serde_json::Value;

/// Whether the step hands on the message that it got.
pub fn keeps_message(step: &Step) -> bool {
    let may_hand_on_error = step.policy.as_ref().is_some_and(|policy| policy.jumps().any(|to| to.jump != Jump::Fail));
    step.save.is_some()
        || !may_hand_on_error
            && match step.kind {
                Kind::Set(_)
                | Kind::Append(_)
                | Kind::Log(_)
                | Kind::Wait(_)
                | Kind::Respond(_)
                | Kind::Remember(_)
                | Kind::Throw { .. } => true,
                Kind::Script(_) => !tree::script_may(step, "return"),
                _ => false,
            }
}

/// Whether the step builds a message that surely lacks `success: true`.
pub fn builds_no_success(step: &Step) -> bool {
    let may_be_true = |value: &Value| *value == true || value.as_str().is_some_and(|text| text.contains('{'));
    match &step.kind {
        Kind::Message(message) if message.written.is_object() => !may_be_true(&message.written["success"]),
        Kind::Message(message) => message.literal().is_some(),
        Kind::Parallel(names) => names.iter().all(|name| &**name != "success"),
        Kind::Script(script) => script::never_returns_success(&script.source),
        _ => false,
    }
}

/// The first thing that a step needs from the message, such as `message.id`, apart from the fields in `present`.
/// `None` too when the step may be ready for another message.
pub fn first_need(step: &Step, present: &[&str]) -> Option<String> {
    let expressions = expressions(step);
    let is_wary = |source: &&str| {
        ["?", "||", "&&"].iter().any(|operator| source.contains(operator))
            || ["attempt", "error", "if", "typeof", "undefined"].iter().any(|word| script::may_use(source, word))
    };
    if expressions.iter().any(is_wary) {
        return None;
    }
    if matches!(step.kind, Kind::Work(_)) && expressions.contains(&"message") {
        return Some("message".into());
    }
    let uses = expressions.iter().flat_map(|source| script::uses(source, "message"));
    let fields = uses
        .filter(|found| !found.before.ends_with('.'))
        .map(|found| Some(leading_word(found.after.strip_prefix('.')?).0).filter(|field| !present.contains(field)));
    fields.collect::<Option<Vec<_>>>()?.first().map(|field| format!("message.{field}"))
}

/// A script's source, or the inside of each `{{ … }}` in the step's fields.
pub fn expressions(step: &Step) -> Vec<&str> {
    if let Kind::Script(script) = &step.kind {
        return vec![&script.source];
    }
    let templates = step.templates().into_iter().filter(|template| template.literal().is_none());
    let (mut pending, mut found) = (Vec::from_iter(templates.map(|template| &template.written)), Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => {
                found.extend(text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0.trim())));
            }
            Value::Array(items) => pending.extend(items.iter().rev()),
            Value::Object(fields) => pending.extend(fields.values().rev()),
            _ => {}
        }
    }
    found
}
