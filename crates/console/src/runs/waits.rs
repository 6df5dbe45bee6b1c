//! What a run waits for from outside, with the forms that give it.

use crate::lang::{Lang, say};
use crate::questions;
use crate::web::{Answer, encoded};
use maud::{Markup, html};
use retoma_runtime::{RunRepository, RunResult, WaitLine};

const MAX_QUESTION_COUNT: usize = 20;

pub async fn render(repository: &RunRepository, run: &RunResult, actor: &retoma_runtime::Actor, t: Lang) -> Answer {
    if !run.status.is_live() {
        return Ok(html! {});
    }
    let open = repository.list_questions(Some(&run.id), ("", 0), MAX_QUESTION_COUNT as u64 + 1).await?;
    Ok(html! {
        @for question in open.iter().take(MAX_QUESTION_COUNT) { (questions::render_form(question, actor, t)) }
        @for wait in &run.waiting { @if let Some(name) = &wait.signal { (render_signal_form(&run.id, wait, name, t)) } }
        @if open.len() > MAX_QUESTION_COUNT {
            p.dim { (say!(t, "These are the first {MAX_QUESTION_COUNT} open questions.", "Estas são as primeiras {MAX_QUESTION_COUNT} perguntas abertas.")) }
        }
    })
}

fn render_signal_form(run: &str, wait: &WaitLine, name: &str, t: Lang) -> Markup {
    let query = wait.item.as_ref().map(|item| format!("?item={}", encoded(item))).unwrap_or_default();
    let url = format!("/api/runs/{run}/signals/{}{query}", encoded(name));
    let id = format!("signal-{:.16}", blake3::hash(format!("{url} {}", wait.step).as_bytes()).to_hex());
    html! {
        form.card id=(id) data-keyed data-api action=(url) autocomplete="off" {
            small { (wait.step) @if let Some(item) = &wait.item { " · item " (item) } }
            p { (t.say("Waits for the signal ", "Espera o sinal ")) code { (name) } }
            .field {
                label for={ (id) "-value" } { (t.say("Value, as JSON", "Valor, em JSON")) }
                textarea id={ (id) "-value" } name="body" rows="1" spellcheck="false" placeholder="{}" {}
            }
            .actions { button.primary { (t.say("Send the signal", "Enviar o sinal")) } }
        }
    }
}
