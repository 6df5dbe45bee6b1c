//! Runs, newest first. Pages follow an id and nothing is counted, so a long history costs no more than a short one.

use crate::Shared;
use crate::lang::Lang;
use crate::layout::{self, badge, empty, time};
use crate::web::{Answer, Refusal, Visit, encoded};
use axum::extract::{Query, State};
use maud::{Markup, html};
use retoma_machine::Status;
use retoma_runtime::{Labels, RunFilter, get_labels, parse_period};
use retoma_server::Caller;
use serde::Deserialize;

const PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    flow: String,
    status: String,
    label: String,
    key: String,
    since: String,
    until: String,
    before: String,
}

fn given(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

fn note(stored: &str, t: Lang) -> String {
    let count = stored.strip_suffix(" set aside").and_then(|count| count.parse().ok());
    count.map_or_else(|| stored.into(), |count| t.set_aside(count))
}

pub fn render_labels(labels: &Labels) -> Markup {
    html! { .chips { @for (name, value) in labels { span.chip { (name) "=" (value) } } } }
}

pub async fn page(State(console): Shared, visit: Visit, Caller(actor): Caller, Query(asked): Query<Filter>) -> Answer {
    let (t, repository) = (visit.t, &console.app.engine.repository);
    let filter = RunFilter {
        flow: given(&asked.flow),
        allowed_flows: &actor.grant.flows,
        status: given(&asked.status),
        before: given(&asked.before),
        label: given(&asked.label),
        ..RunFilter::default()
    };
    let period = parse_period(given(&asked.since), given(&asked.until)).map_err(Refusal::invalid)?;
    let runs =
        repository.search_runs(filter, given(super::items::remove_noun(&asked.key)), period, PAGE as u64 + 1).await?;
    let fields = [
        ("label", "search", &asked.label, t.say("Label", "Rótulo")),
        ("key", "search", &asked.key, t.say("Item key", "Chave do item")),
        ("since", "date", &asked.since, t.say("From", "De")),
        ("until", "date", &asked.until, t.say("To", "Até")),
    ];
    let search: String = fields.iter().map(|(name, _, value, _)| format!("&{name}={}", encoded(value))).collect();
    let first_page = format!("/runs?flow={}&status={}{search}", encoded(&asked.flow), encoded(&asked.status));
    let mut flows: Vec<_> = console.app.flows.list_covered(&actor.grant).iter().map(|file| file.name.clone()).collect();
    flows.extend(filter.flow.filter(|_| !flows.contains(&asked.flow)).map(String::from));
    let title = t.say("Runs", "Execuções");
    let titles = [
        "Status",
        t.say("Flow", "Fluxo"),
        t.say("Started", "Início"),
        t.say("Took", "Duração"),
        t.say("Note", "Observação"),
    ];
    let shown = runs.iter().take(PAGE).filter_map(|run| Some((run, Status::parse(&run.status)?)));
    let content = html! {
        header.heading { h1 { (title) } }
        form.filters action="/runs" {
            .field {
                label for="flow" { (titles[1]) }
                select #flow name="flow" {
                    option value="" { (t.say("All flows", "Todos os fluxos")) }
                    @for name in &flows { option value=(name) selected[*name == asked.flow] { (name) } }
                }
            }
            .field {
                label for="status" { "Status" }
                select #status name="status" {
                    option value="" { (t.say("Any status", "Qualquer status")) }
                    @for status in Status::ALL {
                        option value=(status.as_str()) selected[status.as_str() == asked.status] { (t.status(status)) }
                    }
                }
            }
            @for (name, kind, value, label) in fields { .field { label for=(name) { (label) } input id=(name) name=(name) type=(kind) value=(value); } }
            button { (t.say("Filter", "Filtrar")) }
        }
        #runs data-live="3000" {
            @if runs.is_empty() {
                (empty(t.say("No runs here", "Nenhuma execução aqui"),
                       t.say(
                           "Run a flow from its page, or choose another filter.",
                           "Execute um fluxo pela página dele, ou escolha outro filtro."
                       )))
            } @else {
                .card.table { table.stacking {
                    thead { tr { @for title in titles { th { (title) } } }
                    tbody { @for (run, status) in shown { tr {
                        td { (badge(status, t)) }
                        td { a href={ "/runs/" (run.id) } { strong { (run.flow) } } small.nowrap { code { (run.id) } } (render_labels(&get_labels(run))) }
                        td { (time(run.created_at)) }
                        td.nowrap {
                            @if !status.is_live() { (t.duration(run.updated_at.saturating_sub(run.created_at))) }
                        }
                        td.note { (note(&run.note, t)) }
                    } } } }
                } }
            }
            .actions {
                @if filter.before.is_some() { a.button href=(first_page) { (t.say("Newest", "Mais recentes")) } }
                @if runs.len() > PAGE {
                    a.button href={ (first_page) "&before=" (runs[PAGE - 1].id) } { (t.say("Older", "Mais antigas")) }
                }
            }
        }
    };
    Ok(layout::page(&visit, title, content))
}
