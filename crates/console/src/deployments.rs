//! Who has changed the deployed flows, and the way back.

use crate::Shared;
use crate::builder::render_diff;
use crate::lang::{Lang, say};
use crate::layout::{empty, page, render_table, time};
use crate::web::{Answer, Refusal, Visit, done};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};
use retoma_model::Role;
use retoma_runtime::Deployment;
use retoma_server::Caller;
use serde::Deserialize;

const PAGE_SIZE: usize = 30;
const MAX_LISTED_CHANGES: usize = 10;
const MAX_DIFF_COUNT: usize = 50;

#[derive(Deserialize)]
pub struct Window {
    last: Option<u64>,
}

fn render_rollback(Deployment { number, .. }: &Deployment, t: Lang) -> Markup {
    let question = say!(
        t,
        "Put every file back as it was in deployment {number}?",
        "Voltar todos os arquivos a como estavam na implantação {number}?"
    );
    html! { form data-send method="post" action={ "/deployments/" (number) "/rollback" } {
        button data-question=(question) { (say!(t, "Roll back to {number}", "Voltar à {number}")) }
    } }
}

pub async fn show_list(
    State(console): Shared,
    visit: Visit,
    Caller(actor): Caller,
    Query(window): Query<Window>,
) -> Answer {
    let (t, may_edit) = (visit.t, actor.grant.role >= Role::Editor);
    let list = console.app.engine.deployments.list(window.last.unwrap_or(u64::MAX), PAGE_SIZE).await?;
    let rows = html! { @for [own, previous] in &list { tr {
        @let changes = own.list_changes(previous);
        td { @if may_edit { a href={ "/deployments/" (own.number) } { strong { (own.number) } } } @else { strong { (own.number) } } }
        td { (time(own.at)) }
        td { strong { (own.by) } small { (t.choice(&own.via)) } }
        td.note {
            (own.message)
            @for change in changes.iter().take(MAX_LISTED_CHANGES) { small { code { (change.path) } " " (t.choice(change.change)) } }
            @if changes.len() > MAX_LISTED_CHANGES { small { "+ " (changes.len() - MAX_LISTED_CHANGES) } }
        }
        td {
            @if console.app.flows.get_deployment() == Some(own.number) { span.badge.good { (t.say("Serving", "Em uso")) } }
            @else if may_edit { (render_rollback(own, t)) }
        }
    } } };
    let title = t.say("Deployments", "Implantações");
    let content = html! {
        header.heading { h1 { (title) } }
        @match list.last() {
            None => (empty(t.say("Nothing is deployed yet", "Nada foi implantado ainda"), "retoma deploy DIR")),
            Some([_, previous]) => {
                (render_table(&t.say(["Number", "When", "Who", "Changes", ""], ["Número", "Quando", "Quem", "Alterações", ""]), rows))
                @if previous.number > 0 { .actions { a.button href={ "/deployments?last=" (previous.number) } { (t.say("Older", "Mais antigas")) } } }
            }
        }
    };
    Ok(page(&visit, title, content))
}

/// Only YAML is shown, since other files may be keys or tables of personal data.
pub async fn show_changes(State(console): Shared, visit: Visit, Path(number): Path<u64>) -> Answer {
    let (t, deployments) = (visit.t, &console.app.engine.deployments);
    let missing =
        || Refusal::new(StatusCode::NOT_FOUND, t.say("There is no such deployment.", "Essa implantação não existe."));
    let [own, previous] =
        deployments.list(number, 1).await?.pop().filter(|[own, _]| own.number == number).ok_or_else(missing)?;
    let mut sections = Vec::new();
    for (index, change) in own.list_changes(&previous).into_iter().enumerate() {
        let mut texts = [String::new(), String::new()];
        if index < MAX_DIFF_COUNT && [".yaml", ".yml"].iter().any(|extension| change.path.ends_with(extension)) {
            for (text, deployment) in texts.iter_mut().zip([&previous, &own]) {
                *text = String::from_utf8_lossy(
                    &deployments.read_file(deployment, &change.path).await?.unwrap_or_default(),
                )
                .into();
            }
        }
        sections.push(html! { section.card { h2 { code { (change.path) } " " (t.choice(change.change)) } (render_diff(&texts[0], &texts[1])) } });
    }
    let title = say!(t, "Deployment {number}", "Implantação {number}");
    let content = html! {
        header.heading { h1 { (title) } (render_rollback(&own, t)) }
        p { strong { (own.by) } " · " (time(own.at)) " " (own.message) }
        @for section in sections { (section) }
    };
    Ok(page(&visit, &title, content))
}

pub async fn roll_back(State(console): Shared, Caller(actor): Caller, Path(number): Path<u64>) -> Answer<Response> {
    console.app.engine.deployments.roll_back(&actor, number).await?;
    console.app.flows.reload().await;
    Ok(done("/deployments"))
}
