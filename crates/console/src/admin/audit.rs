//! The audit log, newest first.

use super::render_page;
use crate::Shared;
use crate::layout::{render_table, time};
use crate::web::{Answer, Visit, encoded};
use axum::extract::{Query, State};
use maud::html;
use retoma_model::truncate_text;
use retoma_runtime::AuditFilter;
use serde::Deserialize;

const PAGE_SIZE: usize = 100;
const MAX_DETAIL_BYTES: usize = 500;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    actor: String,
    action: String,
    flow: String,
    run: String,
    before: String,
}

pub async fn show_audit(State(console): Shared, visit: Visit, Query(asked): Query<Filter>) -> Answer {
    let t = visit.t;
    let [actor, action, flow, run, before] = [&asked.actor, &asked.action, &asked.flow, &asked.run, &asked.before]
        .map(|text| Some(text.trim()).filter(|text| !text.is_empty()));
    let filter = AuditFilter { actor, action, flow, run, before };
    let entries = console.app.engine.repository.list_audit(filter, PAGE_SIZE as u64 + 1).await?;
    let titles = t.say(
        ["When", "Who", "Action", "Flow", "Run", "Details"],
        ["Quando", "Quem", "Ação", "Fluxo", "Execução", "Detalhes"],
    );
    let fields = [("actor", &asked.actor), ("action", &asked.action), ("flow", &asked.flow), ("run", &asked.run)];
    let rows = html! { @for entry in entries.iter().take(PAGE_SIZE) { tr {
        td { (time(entry.at)) }
        td { strong { (entry.actor) } small { (t.choice(&entry.via)) } }
        td { code { (entry.action) } }
        td { (entry.flow.as_deref().unwrap_or_default()) }
        td { @if let Some(run) = &entry.run { a href={ "/runs/" (run) } { code { (run) } } } }
        td.note { @if !entry.detail.is_null() { code { (truncate_text(&entry.detail.to_string(), MAX_DETAIL_BYTES)) } } }
    } } };
    let content = html! {
        form.filters method="get" action="/audit" {
            @for ((name, value), label) in fields.iter().zip(&titles[1..]) {
                .field { label for=(name) { (label) } input id=(name) name=(name) type="search" value=(value); }
            }
            button { (t.say("Filter", "Filtrar")) }
        }
        (render_table(&titles, rows))
        @if entries.len() > PAGE_SIZE { .actions {
            @let query: String = fields.iter().map(|(name, value)| format!("{name}={}&", encoded(value))).collect();
            a.button href={ "/audit?" (query) "before=" (entries[PAGE_SIZE - 1].id) } { (t.say("Older", "Mais antigas")) }
        } }
    };
    Ok(render_page(&visit, "/audit", content))
}
