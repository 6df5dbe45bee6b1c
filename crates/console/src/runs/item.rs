//! One item: its fields, which can be corrected, its writes and its evidence.

use super::evidence::{read_records, render_record};
use super::items::{get_discard_question, get_tone};
use super::overview::{command, verdict_buttons};
use crate::Shared;
use crate::lang::{Lang, say};
use crate::layout::{data, page, time};
use crate::messages::render_error;
use crate::web::{Answer, Refusal, Visit};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use maud::{Markup, html};
use retoma_flow::text_of;
use retoma_machine::{ItemId, ItemStatus, SendOutcome, Verdict};
use retoma_model::result_sheet::get_source_cells;
use retoma_model::truncate_text;
use retoma_runtime::{ItemView, RunResult, WriteView};
use serde_json::json;

const MAX_RECORD_COUNT: u64 = 20;
const MAX_NOTE_BYTES: usize = 400;

pub async fn show(State(console): Shared, visit: Visit, Path((id, position)): Path<(String, String)>) -> Answer {
    let (t, engine) = (visit.t, &console.app.engine);
    let missing = || Refusal::new(StatusCode::NOT_FOUND, t.say("There is no such item.", "Esse item não existe."));
    let position: ItemId = position.parse().map_err(|_| missing())?;
    let (run, ledger) = (engine.repository.get_stored_result(&id).await?, engine.open_ledger(&id).await?);
    let items = ledger.list_items(&id, None, Some(position), 1).await?.items;
    let item = items.first().filter(|item| item.get_id() == position).ok_or_else(missing)?;
    let writes = ledger.list_item_writes(&id, position).await?;
    let numbers = engine.repository.find_item_evidence(&id, position.index, MAX_RECORD_COUNT).await?;
    let mut records = read_records(&engine.repository, &id, numbers).await?;
    records
        .retain(|(_, record)| record.get_item_label().is_some_and(|label| label == item.label || label.contains('•')));
    let is_open = run.can_reopen() && matches!(item.status, ItemStatus::Failed | ItemStatus::InDoubt);
    let selection = json!({"items": [format!("#{position}")]}).to_string();
    let content = html! {
        header.heading {
            h1 {
                a href={ "/runs/" (id) } { (run.flow) } " · " (t.item_label(&item.label)) " "
                span class={ "badge " (get_tone(item.status)) } { (t.item_status(item.status)) }
            }
            .tools { @if is_open {
                @if item.status == ItemStatus::Failed { (command(&run, "resume", &selection, "", t.say("Retry", "Tentar de novo"))) }
                div data-question=(get_discard_question(t)) { (command(&run, "discard", &selection, "danger", t.say("Discard", "Descartar"))) }
            } }
        }
        div class={ "notice " (get_tone(item.status)) } {
            (render_reason(item, t))
            @if let Some(attempt) = item.error.as_ref().map(|error| error.attempt) {
                " " span.chip { (say!(t, "attempt {attempt}", "tentativa {attempt}")) }
            }
            @for id in &item.writes_in_doubt { (render_doubt(&run, id, &writes, t)) }
        }
        .split.run {
            section.card { (render_fields(&run, item, &selection, t)) }
            div {
                section #writes.card { @if !writes.is_empty() {
                    h2 { (t.say("Writes", "Escritas")) } @for write in writes.iter() { (render_write(write, t)) }
                } }
                section.card { @if !records.is_empty() {
                    h2 { (t.say("Evidence", "Evidências")) }
                    @for (number, record) in &records { (render_record(&id, *number, record, t)) }
                } }
            }
        }
    };
    Ok(page(&visit, &run.flow, content))
}

pub fn render_reason(item: &ItemView, t: Lang) -> Markup {
    let reason = item.reason.as_deref().unwrap_or(t.item_status(item.status));
    match item.error.as_ref().filter(|_| !item.status.is_closed()) {
        Some(error) => html! { strong { (error.step) } ": " (render_error(reason, error.kind, &error.code, t)) },
        None => html! { (truncate_text(reason, MAX_NOTE_BYTES)) },
    }
}

/// The request of the write with this `id`, and the two answers to it.
pub fn render_doubt(run: &RunResult, id: &str, writes: &[WriteView], t: Lang) -> Markup {
    html! {
        @if let Some(write) = writes.iter().find(|write| write.id == id) { p { code { (write.request) } } }
        @if run.can_reopen() { .tools { (verdict_buttons(run, Some(id), t)) } }
    }
}

fn render_fields(run: &RunResult, item: &ItemView, selection: &str, t: Lang) -> Markup {
    let (cells, is_failed) =
        (get_source_cells(item.item.clone()), run.can_reopen() && item.status == ItemStatus::Failed);
    html! { @if !item.item.is_null() {
        h2 { (t.say("Fields", "Campos")) }
        @if is_failed && item.key.is_some() && item.item.is_object() {
            form data-api data-row=(item.item) action={ "/api/runs/" (run.id) "/resume" } autocomplete="off" {
                @for (index, (name, cell)) in cells.iter().enumerate() { .field {
                    label for={ "cell-" (index) } { (name) }
                    // A text area drops its first line break, so it is given one to drop.
                    textarea id={ "cell-" (index) } name="cell" data-column=(name) rows="1" spellcheck="false" { "\n" (text_of(cell)) }
                } }
                .actions { button.primary name="body" value=(selection) { (t.say("Correct and retry", "Corrigir e tentar de novo")) } }
            }
        } @else {
            dl.variables { @for (name, cell) in &cells { dt { (name) } dd { (data(cell)) } } }
            @if is_failed && item.key.is_none() { small { (t.say(
                "Only the items of a loop that has a key can be corrected here.",
                "Só os itens de um loop que tem chave podem ser corrigidos aqui.",
            )) } }
        }
    } }
}

fn render_write(write: &WriteView, t: Lang) -> Markup {
    html! {
        p { strong { (write.step) } " " code { (write.request) } }
        @if let Some(key) = &write.key { small { (t.say("Idempotency key: ", "Chave de idempotência: ")) code { (key) } } }
        ol.timeline { @for send in &write.history {
            @let (tone, outcome) = match send.outcome {
                SendOutcome::Sending => ("busy", t.say("being sent", "sendo enviada")),
                SendOutcome::Applied => ("good", t.say("accepted", "aceita")),
                SendOutcome::Rejected => ("bad", t.say("refused", "recusada")),
                SendOutcome::Unknown => ("warn", t.say("outcome unknown", "resultado desconhecido")),
            };
            li class=(tone) { (time(send.at)) div {
                (outcome) @if let Some(detail) = &send.detail { ": " span.dim { (detail) } }
                @if let Some(resolution) = &send.resolution { " " span.chip {
                    (resolution.operator.as_deref().unwrap_or("verify")) ": "
                    @if resolution.verdict == Verdict::Applied { (t.say("it happened", "aconteceu")) }
                    @else { (t.say("it did not happen", "não aconteceu")) }
                } }
            } }
        } }
    }
}
