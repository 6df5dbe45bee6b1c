//! The panel's question about a write whose outcome is unknown.

use crate::lang::Lang;
use retoma_flow::{Kind, Step};
use retoma_model::Effect;
use serde_json::{Value, json};

pub const STOP: &str = "stop";
pub const VERIFY: &str = "verify";
pub const REPEAT: &str = "repeat";
pub const HARMLESS: &str = "harmless";

/// Whether the step is a write, or would be one if the flow did not say that a repeat is harmless.
pub fn applies_to(step: &Step) -> bool {
    let is_write_by_nature =
        matches!(&step.kind, Kind::Work(work) if (work.kind.effect)(&work.config.written) == Effect::Write);
    step.is_write() || step.verify.is_some() || is_write_by_nature && step.effect != Some(Effect::Read)
}

pub fn get_answer(step: &Step) -> &'static str {
    match step.effect {
        _ if step.verify.is_some() => VERIFY,
        _ if step.accepts_duplicates => REPEAT,
        Some(Effect::Idempotent) => HARMLESS,
        _ => STOP,
    }
}

pub fn list_choices(step: &Step, t: Lang) -> Vec<(&'static str, &'static str)> {
    let mut choices = vec![
        (STOP, t.say("Stop, for a person to check", "Parar, para uma pessoa conferir")),
        (
            VERIFY,
            t.say(
                "Look it up first, and repeat only if it is not there",
                "Consultar antes, e só repetir se não constar",
            ),
        ),
        (REPEAT, t.say("Repeat anyway, even if that doubles it", "Repetir assim mesmo, ainda que duplique")),
        (HARMLESS, t.say("Repeat: the receiver ignores duplicates", "Repetir: o destino ignora duplicatas")),
    ];
    choices.truncate(if step.is_writing_block() { 2 } else { choices.len() });
    choices
}

/// Changes the keys of a step that give it another `answer`. What it inherits is overruled.
pub fn apply_answer(answer: &str, step: &Step, value: &mut Value) {
    let Some(keys) = value.as_object_mut().filter(|_| answer != get_answer(step)) else { return };
    let is_stated = keys.shift_remove("repeat_on").is_some() || keys.get("effect") == Some(&json!("idempotent"));
    if answer != VERIFY {
        keys.shift_remove("verify");
    }
    if answer == REPEAT || keys.get("effect") == Some(&json!("idempotent")) {
        keys.shift_remove("effect");
    }
    let stated = match (answer, get_answer(step)) {
        (REPEAT, _) => Some(("repeat_on", "any_error")),
        (HARMLESS, _) => Some(("effect", "idempotent")),
        (_, REPEAT | HARMLESS) if !is_stated => Some(("effect", "write")),
        _ => None,
    };
    keys.extend(stated.map(|(key, word)| (key.into(), word.into())));
}
