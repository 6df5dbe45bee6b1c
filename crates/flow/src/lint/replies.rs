//! A webhook whose default reply, the run's output, would not serve its caller.

use super::{Warnings, messages, warning};
use crate::reads::is_word;
use crate::{Kind, Program, Reply, Step};

pub fn check(program: &Program, warnings: &mut Warnings) {
    let replies_with_output = program.settings.webhook.as_ref().is_some_and(|hook| matches!(hook.reply, Reply::Output));
    if !replies_with_output || program.first_of_kind("respond").is_some() {
        return;
    }
    if let Some(id) = program.steps.iter().position(Step::awaits_outside) {
        let (text, help) = (
            "the webhook's caller gets no answer while this step waits",
            "add `respond` before it, or `reply: accepted` to the webhook",
        );
        warnings.add(&[id], warning("late_reply", program.steps[id].head, text, help));
    }
    let top = &program.flows[0].steps;
    let source = top.iter().rfind(|id| !messages::keeps_message(&program.steps[**id]));
    if let Some(id) = source.filter(|id| gives_sensitive_output(program, &program.steps[**id])) {
        let text = "this output is the webhook's reply, and its sensitive values are masked there";
        let help = "to send them to the caller, add `respond: {body: \"{{ message }}\"}`";
        warnings.add(&[*id], warning("masked_reply", program.steps[*id].head, text, help));
    }
}

fn gives_sensitive_output(program: &Program, step: &Step) -> bool {
    let settings = &program.settings;
    let names_sensitive = |source: &str| source.split(|c| !is_word(c)).any(|word| settings.is_sensitive(word));
    // A sensitive name that is no variable can only be a key of some data.
    let is_variable = |name: &String| {
        program.flows[0].vars.iter().any(|(own, _)| **own == **name)
            || program.steps.iter().any(|step| {
                step.save.as_deref() == Some(name)
                    || matches!(&step.kind, Kind::Set(values) if values.iter().any(|(own, _)| **own == **name))
            })
    };
    step.sensitive
        || match &step.kind {
            Kind::Message(message) => {
                names_sensitive(&message.written.to_string())
                    || messages::expressions(step).iter().any(|source| source.starts_with("secrets."))
            }
            Kind::Script(script) => script.source.split("return").skip(1).any(names_sensitive),
            Kind::Work(_) => !settings.sensitive.iter().all(is_variable),
            _ => false,
        }
}
