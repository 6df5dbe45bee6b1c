//! The candidates of a selector that failed, each offered as a correction of the flow.

use super::overview::command;
use super::saga::get_resume_label;
use crate::builder::selector::find_selector;
use crate::lang::{Lang, say};
use crate::web::Answer;
use maud::{Markup, html};
use retoma_flow::Program;
use retoma_model::{ErrorKind, ErrorReport};
use retoma_runtime::{Ledger, RunResult};
use serde::Deserialize;

const MAX_CAUSE_COUNT: u64 = 10;

/// The body of an `element` error, with its step.
#[derive(Deserialize)]
struct SelectorError {
    #[serde(skip)]
    step: String,
    selector: String,
    candidates: Vec<Candidate>,
}

#[derive(Deserialize)]
struct Candidate {
    role: String,
    caption: String,
    selector: String,
}

fn parse_error(error: &ErrorReport) -> Option<SelectorError> {
    let body = SelectorError::deserialize(&error.body).ok().filter(|_| error.kind == ErrorKind::Element)?;
    Some(SelectorError { step: error.step.clone(), ..body })
}

/// Only for the errors that still stand. One that the run recovered from may have seen another page, such as a login.
pub async fn render(ledger: &Ledger, run: &RunResult, own: &Program, current: Option<&Program>, t: Lang) -> Answer {
    let Some(current) = current.filter(|_| run.can_reopen() && own.uses_page()) else { return Ok(html! {}) };
    let causes = ledger.group_failures(&run.id, MAX_CAUSE_COUNT).await?;
    let standing = run.error.iter().chain(causes.iter().filter_map(|cause| cause.first.error.as_ref()));
    let mut errors: Vec<_> = standing.filter_map(parse_error).collect();
    errors.sort_by(|a, b| (&a.step, &a.selector).cmp(&(&b.step, &b.selector)));
    errors.dedup_by(|a, b| (&a.step, &a.selector) == (&b.step, &b.selector));
    let is_written = |program, error: &SelectorError| find_selector(program, &error.step, &error.selector).is_ok();
    let (corrected, open): (Vec<_>, Vec<_>) =
        errors.iter().partition(|error| is_written(own, error) && !is_written(current, error));
    let label = get_resume_label(run, t);
    Ok(html! {
        @for error in open { (render_candidates(run, error, current, t)) }
        @if !corrected.is_empty() && own.tree_difference(current).is_none() {
            .notice.good {
                @for SelectorError { step, selector, .. } in corrected {
                    p { strong { (step) } ": " code { (selector) } (t.say(" has been replaced in the file.", " foi substituído no arquivo.")) }
                }
                .tools { (command(run, "resume", r#"{"current_flow":true}"#, "primary",
                    &say!(t, "{label} with the corrected flow", "{label} com o fluxo corrigido"))) }
            }
        }
    })
}

fn render_candidates(run: &RunResult, error: &SelectorError, current: &Program, t: Lang) -> Markup {
    let used = find_selector(current, &error.step, &error.selector);
    html! { form.notice.warn.candidates data-send method="post" action={ "/runs/" (run.id) "/selector" } {
        input type="hidden" name="step" value=(error.step);
        input type="hidden" name="selector" value=(error.selector);
        b { (t.say("Which element did the step mean?", "Qual elemento a etapa procurava?")) }
        p { strong { (error.step) } ": " code { (error.selector) } }
        @if let Err(obstacle) = &used { p { (obstacle.describe(t)) } }
        @for Candidate { role, caption, selector } in &error.candidates { .tools {
            @match used.as_ref().map(|used| used.replace_with(selector)) {
                Ok(Ok(_)) => button name="candidate" value=(selector) { (t.say("Use this selector", "Usar este seletor")) },
                Ok(Err(obstacle)) => small { (obstacle.describe(t)) },
                Err(_) => {},
            }
            span.chip { (role) } strong { (caption) } code { (selector) }
        } }
    } }
}
