//! The error panel. Its style sheet shows each field only for the choices that use it.

use super::policy::{Action, Origin, PAGE_ACTIONS};
use super::subject::Subject;
use super::{doubt, forms};
use crate::lang::Lang;
use maud::{Markup, html};
use retoma_flow::{Handler, Step};

type Choice = (&'static str, &'static str);

fn each_choices(t: Lang) -> [Choice; 9] {
    [
        ("next", t.say("Go on to the next step", "Seguir para a próxima etapa")),
        ("goto", t.say("Go to a given step", "Ir para determinada Etapa")),
        ("reload", t.say("Reload and retry - For browsers", "Recarregar e retentar - Para navegadores")),
        ("back", t.say("Go back and retry - For browsers", "Voltar e retentar - Para navegadores")),
        ("forward", t.say("Go forward and retry - For browsers", "Avançar e retentar - Para navegadores")),
        ("hover", t.say("Hover and retry - For browsers", "Passar o mouse e retentar - Para navegadores")),
        ("focus", t.say("Focus and retry - For browsers", "Focar e retentar - Para navegadores")),
        ("press", t.say("Press a key and retry - For browsers", "Pressionar tecla e retentar - Para navegadores")),
        ("terminate", t.say("End the process", "Terminar o processo")),
    ]
}

/// Where nothing would handle the error, passing it up is ending the process, so only one of the two is offered.
fn at_limit_choices(is_handled: bool, chosen: &str, t: Lang) -> Vec<Choice> {
    let ending = if is_handled || chosen == "terminate" { "terminate" } else { "fail" };
    let mut choices = vec![
        (ending, t.say("End the process", "Terminar o processo")),
        ("goto", t.say("Go to a given step", "Ir para determinada Etapa")),
        ("next", t.say("Go on to the next step", "Seguir para a próxima etapa")),
    ];
    choices.extend(
        is_handled
            .then_some(("fail", t.say("Pass the error to the step around it", "Passar o erro para a etapa externa"))),
    );
    choices
}

fn advanced_choices(t: Lang) -> [Choice; 2] {
    [
        ("next_item", t.say("Set the item aside and go on", "Separar o item e seguir")),
        ("break", t.say("Leave the loop", "Sair do loop")),
    ]
}

fn notice(subject: &Subject, origin: Origin, t: Lang) -> Option<&'static str> {
    Some(match origin {
        Origin::Written => return None,
        Origin::Nowhere if subject.kind == "block" => t.say(
            "This block has no error handling of its own. \
             If you give it some, the steps inside it that have none will fail at once.",
            "Este bloco não tem tratamento próprio. \
             Se você lhe der um, as etapas internas sem tratamento passam a falhar na hora.",
        ),
        Origin::Nowhere => t.say(
            "This step has no error handling of its own, and fails at its first error. The fields show the equivalent.",
            "Esta etapa não tem tratamento próprio e falha no primeiro erro. Os campos mostram o equivalente.",
        ),
        _ if subject.is_new() => return None,
        Origin::FlowDefault | Origin::BuiltIn => t.say(
            "This step uses the default error handling. \
             The fields show what it does today; changing one gives the step its own.",
            "Esta etapa usa o tratamento padrão. Os campos mostram o que ela faz hoje; alterar um deles lhe dá um próprio.",
        ),
    })
}

fn field(name: &str, label: &str, control: Markup, help: &str) -> Markup {
    html! {
        .field data-field=(name) { label for=(name) { (label) } (control) @if !help.is_empty() { small { (help) } } }
    }
}

fn input(name: &str, value: &str, example: &str) -> Markup {
    html! { input id=(name) name=(name) value=(value) placeholder=(example) autocomplete="off" spellcheck="false"; }
}

fn options(choices: impl IntoIterator<Item = Choice>, chosen: &str) -> Markup {
    let repeats = |value| value == "sequential" || PAGE_ACTIONS.contains(&value);
    html! {
        @for (value, label) in choices {
            option value=(value) selected[value == chosen] data-repeats[repeats(value)] { (label) }
        }
    }
}

/// A menu of what to do, and the menu of steps for when that is a jump to one.
fn action(subject: &Subject, name: &str, label: &str, choices: &[Choice], action: &Action, t: Lang) -> Markup {
    let (jumps, target) = (subject.jumps(), format!("{name}_target"));
    let is_valid = |(word, _): &Choice| *word == action.word || jumps.allows_word(word);
    let advanced: Vec<_> = advanced_choices(t).into_iter().filter(is_valid).collect();
    let menu = html! {
        select id=(name) name=(name) {
            (options(choices.iter().copied().filter(is_valid), &action.word))
            @if !advanced.is_empty() {
                optgroup label=(t.say("Advanced", "Avançado")) { (options(advanced, &action.word)) }
            }
        }
    };
    let targets = html! {
        select id=(target) name=(target) {
            option value="" { "—" }
            @for name in jumps.targets() {
                option value=(name) selected[action.word == "goto" && name == action.argument] { (name) }
            }
        }
    };
    let help = t.say(
        "The named steps and the detours that this step can reach.",
        "As etapas com nome e os desvios que esta etapa alcança.",
    );
    html! { (field(name, label, menu, "")) (field(&target, t.say("Step to go to", "Etapa de destino"), targets, help)) }
}

/// It is hidden until the step is a write, which a field above it may decide.
fn render_doubt(subject: &Subject, step: &Step, t: Lang) -> Markup {
    let menu =
        html! { select #doubt name="doubt" { (options(doubt::list_choices(step, t), doubt::get_answer(step))) } };
    let (value, jumps) = (subject.spelled_out(), subject.jumps());
    let help = t.say(
        "After a timeout, a lost reply or a 500, the write may have happened.",
        "Depois de um tempo esgotado, de uma resposta perdida ou de um 500, a escrita pode ter acontecido.",
    );
    html! { #doubt-question hidden[!doubt::applies_to(step)] {
        (field("doubt", t.say("If it is unknown whether the write happened", "Se não der para saber se a escrita aconteceu"), menu, help))
        div data-field="verify" { @for field in forms::verify(t) { (field.render(&value, &jumps, t)) } }
    } }
}

pub fn render(subject: &Subject, step: &Step, t: Lang) -> Markup {
    let (panel, origin) = subject.get_panel(step);
    let is_handled = subject.jumps().find_handler() != Some(Handler::Run);
    let each = panel.each.clone().unwrap_or_default();
    let argument = |words: &[&str]| if words.contains(&each.word.as_str()) { each.argument.as_str() } else { "" };
    let modes = [("sequential", t.say("Sequential", "Sequencial")), ("total", "Total")];
    let mode = html! {
        select #mode name="mode" { (options(modes, if panel.each.is_some() { "total" } else { "sequential" })) }
    };
    let limit = html! { input #limit name="limit" type="number" min="0" required value=(panel.limit); };
    let fatal_if = html! {
        textarea #fatal_if name="fatal_if" rows="1" spellcheck="false" placeholder="error.code == 401" {
            (panel.fatal_if)
        }
    };
    let seconds = panel.interval.unwrap_or(retoma_flow::Policy::INTERVAL) as f64 / 1000.0;
    let interval = html! {
        .unit { input #interval name="interval" value=(seconds.to_string().replace('.', t.say(".", ","))); (t.say("seconds", "segundos")) }
    };
    html! {
        fieldset.panel {
            legend { (t.say("Error and Exception Management", "Gestão de Erros e Exceções")) }
            @if let Some(notice) = notice(subject, origin, t) { p.notice.busy role="note" { (notice) } }
            (field("mode", t.say("Error Handling Mode for this Step", "Modo de Tratamento de Erros nesta Etapa"),
                mode, ""))
            label.check {
                input #reset_on_success type="checkbox" name="reset_on_success" value="true"
                    checked[panel.reset_on_success];
                (t.say("Reset the count when the step passes", "Zerar a contagem quando a etapa passar"))
            }
            (action(subject, "each", t.say("On each error", "A cada erro"), &each_choices(t), &each, t))
            (field("selector", t.say("Selector", "Seletor"),
                input("selector", argument(&["hover", "focus"]), "#menu"), ""))
            (field("key", t.say("Key", "Tecla"), input("key", argument(&["press"]), "Escape"), ""))
            .pair {
                (field("limit", t.say("Error Limit", "Limite de Erros"),
                    limit, t.say("Zero is no limit.", "Zero é sem limite.")))
                (field("interval", t.say("Interval between Attempts", "Intervalo entre Tentativas"), interval, ""))
            }
            (action(subject, "at_limit", t.say("On reaching the limit", "Ao estourar o limite"),
                &at_limit_choices(is_handled, &panel.at_limit.word, t), &panel.at_limit, t))
            label.check {
                input #stops_at_permanent type="checkbox" name="stops_at_permanent" value="true"
                    checked[panel.stops_at_permanent];
                (t.say("Reach the limit at once on a permanent error, such as 404 or 422",
                    "Estourar o limite na hora em erro permanente, como 404 ou 422"))
            }
            (render_doubt(subject, step, t))
            details open[!panel.fatal_if.is_empty() || !panel.backoff.is_empty()] {
                summary { (t.say("Advanced", "Avançado")) }
                (field("fatal_if", t.say("Reach the limit at once if", "Estourar na hora se"), fatal_if, ""))
                (field("backoff", t.say("Growing interval", "Intervalo crescente"),
                    input("backoff", &panel.backoff, "{ factor: 2, max: 5m, jitter: true }"), ""))
            }
        }
    }
}
