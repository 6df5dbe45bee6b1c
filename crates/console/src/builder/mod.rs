//! The flow builder. The file is the source of truth: each page reads it anew, and each save edits it in place.

pub mod change;
mod doubt;
mod draft;
mod fields;
mod forms;
mod jumps;
mod names;
mod panel;
mod policy;
mod portuguese;
mod quantities;
pub mod rehearsal;
mod review;
pub mod selector;
mod sentence;
mod side;
mod subject;
pub mod tables;
pub mod text;
mod values;

pub use draft::real_inside;
pub use review::render_diff;

use crate::layout::{self, close_button, tab};
use crate::picture::{Mark, Picture};
use crate::web::{Answer, Visit, blocking, encoded, flow_url};
use crate::{Shared, flows};
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use draft::Draft;
use maud::{Markup, html};
use retoma_flow::Step;
use serde::Deserialize;
use subject::{Subject, uneditable};

/// The part to edit, or the place and kind of one to add.
#[derive(Deserialize)]
pub struct Open {
    #[serde(default)]
    at: String,
    add: Option<String>,
    kind: Option<String>,
}

pub async fn page(
    State(console): Shared,
    visit: Visit,
    Path(name): Path<String>,
    Query(open): Query<Open>,
) -> Answer<Response> {
    let (t, text_url) = (visit.t, flow_url(&name) + "/text");
    let draft = Draft::open(&console.app, &name, t).await?;
    if draft.compiled.has_errors() {
        return Ok(Redirect::to(&text_url).into_response());
    }
    let gates = flows::gates(&console.app, &draft.program().settings.gates, t).await?;
    let has_gates = !draft.program().settings.gates.is_empty();
    blocking(move || {
        let form = |pointer, kind| Subject::find(&draft, pointer, kind).map(|subject| side::form(&subject, t));
        let (side, query) = match (&open.add, open.kind.as_deref()) {
            (Some(place), None) => (Ok(side::kinds(place, t)), format!("add={}", encoded(place))),
            (Some(place), kind) => (form(place, kind), format!("add={}", encoded(place))),
            (None, _) => (form(&open.at, None), format!("at={}", encoded(&open.at))),
        };
        let (document, mark) = (draft.document().map_err(uneditable(t))?, |step: &Step| warning_mark(&draft, step));
        let picture = Picture { program: draft.program(), document: &document, t, editing: Some(&query), mark: &mark };
        let content = html! {
            .split.workbench {
                .drawing {
                    .findings { (draft.findings(Some(&text_url), t)) }
                    #gates data-live=[has_gates.then_some(3000)] { (gates) }
                    (picture.render())
                }
                aside #side.card tabindex="-1" { (side.map_err(uneditable(t))?) }
            }
        };
        Ok(frame(&visit, &draft, "", content).into_response())
    })
    .await
}

/// Marks the innermost step around each warning.
fn warning_mark(draft: &Draft, step: &Step) -> Option<Mark> {
    let holds = |step: &Step, at| step.span.start <= at && at < step.span.end;
    let is_inside = |at| step.inside.clone().any(|inner| holds(&draft.program().steps[inner], at));
    let mut own =
        draft.compiled.diagnostics.iter().filter(|found| found.span.file == 0 && holds(step, found.span.start));
    own.find(|found| !is_inside(found.span.start)).map(|found| ("warn", html! { span title=(found.text) { "⚠" } }))
}

/// A flow's heading and tabs around one of its views.
fn frame(visit: &Visit, draft: &Draft, view: &str, content: Markup) -> Markup {
    let (t, name, file) = (visit.t, &draft.file.name, &draft.file);
    let views = [
        ("", t.say("Builder", "Construtor")),
        ("/text", t.say("Text", "Texto")),
        ("/rehearsal", t.say("Rehearsal", "Ensaio")),
    ];
    let body = html! {
        header.heading {
            h1 { (name) }
            nav.tabs {
                @let may_edit = visit.actor.as_ref().is_some_and(|actor| actor.grant.role >= retoma_model::Role::Editor);
                @for (path, label) in views.into_iter().filter(|(path, _)| may_edit || *path != "/rehearsal") { (tab(&(flow_url(name) + path), path == view, label)) }
                (tab(&format!("/runs?flow={}", encoded(name)), false, t.say("Runs", "Execuções")))
            }
            button.primary data-open="start" disabled[file.version.is_none()] { (t.say("Run…", "Executar…")) }
        }
        @if let Some(problem) = &file.problem {
            p.notice.bad {
                @if file.version.is_some() {
                    (t.say(
                        "Runs use the last good version of this file. ",
                        "As execuções usam a última versão válida deste arquivo. "
                    ))
                }
                @else { (t.say("This flow cannot run. ", "Este fluxo não pode ser executado. ")) }
                @if !draft.compiled.has_errors() { (layout::with_code(problem)) }
            }
        }
        input #base type="hidden" value=(draft.source().text) autocomplete="off";
        (content)
        dialog #start aria-labelledby="start-title" {
            form data-api action={ "/api" (flow_url(name)) "/runs" } {
                h2 #start-title { (t.say("Run ", "Executar ")) (name) }
                .field {
                    label for="input" { (t.say("Input, as JSON", "Entrada, em JSON")) }
                    textarea #input name="body" rows="6" spellcheck="false" { "{}" }
                }
                (tables::render_uploads(draft, 0..draft.program().steps.len(), t))
                .actions { (close_button(t)) button.primary { (t.say("Run", "Executar")) } }
            }
        }
    };
    layout::page(visit, name, body)
}
