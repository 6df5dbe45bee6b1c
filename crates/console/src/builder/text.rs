//! The text view: the file itself, with `check`'s findings at their lines.

use super::draft::Draft;
use super::fields::Posted;
use super::frame;
use super::side::change_form;
use crate::Shared;
use crate::lang::Lang;
use crate::layout::with_code;
use crate::web::{Answer, Visit, blocking, flow_url};
use axum::Form;
use axum::extract::{Path, State};
use maud::{Markup, html};
use retoma_server::App;

pub async fn page(State(console): Shared, visit: Visit, Path(name): Path<String>) -> Answer {
    let t = visit.t;
    let draft = Draft::open(&console.app, &name, t).await?;
    let editor = html! {
        .split.workbench {
            .editor {
                #lines aria-hidden="true" {}
                textarea #text name="text" wrap="off" spellcheck="false" aria-label="YAML"
                    data-check={ (flow_url(&name)) "/check" } {
                    "\n" (draft.source().text)
                }
            }
            aside.card {
                h2 { (t.say("Findings", "Problemas")) }
                #findings aria-live="polite" { (findings(&console.app, &draft, t)) }
                .actions.sticky { button.primary { (t.say("Review and save", "Revisar e salvar")) } }
            }
        }
    };
    Ok(frame(&visit, &draft, "/text", change_form(&draft, "text", "", editor)))
}

pub async fn check(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Path(name): Path<String>,
    Form(form): Form<Posted>,
) -> Answer {
    let draft = Draft::open(&console.app, &name, t).await?;
    blocking(move || Ok(findings(&console.app, &draft.with_text(&form.text("text")), t))).await
}

fn findings(app: &App, draft: &Draft, t: Lang) -> Markup {
    let refusal = draft.find_refusal(app, t);
    html! {
        @if let Some(refusal) = &refusal { p.notice.bad { (with_code(refusal)) } }
        (draft.findings(Some(""), t))
        @if draft.compiled.diagnostics.is_empty() && refusal.is_none() {
            p.notice.good { (t.say("No errors or warnings.", "Nenhum erro ou aviso.")) }
        }
    }
}
