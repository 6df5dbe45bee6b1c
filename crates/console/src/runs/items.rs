//! A batch's account: its counts, its causes of failure, and its items, a page at a time.

use super::item::{render_doubt, render_reason};
use super::overview::command;
use crate::lang::{Lang, say};
use crate::layout::file_button;
use crate::web::{Answer, encoded};
use maud::{Markup, html};
use retoma_flow::text_of;
use retoma_machine::ItemStatus;
use retoma_model::result_sheet::get_source_cells;
use retoma_model::truncate_text;
use retoma_runtime::{FailureGroup, ItemView, Ledger, RunResult, WriteView};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const PAGE_SIZE: u64 = 100;
const MAX_CAUSE_COUNT: u64 = 10;
const MAX_COLUMN_COUNT: usize = 8;
const MAX_CELL_BYTES: usize = 80;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Window {
    /// A status. By default, the one that needs attention most.
    items: String,
    cause: String,
    /// A key or a source row.
    find: String,
    /// The first item of the page.
    item: String,
}

pub async fn render(ledger: &Ledger, run: &RunResult, window: &Window, t: Lang) -> Answer {
    let Some(mut counts) = run.items else { return Ok(html! {}) };
    let mut preferred = ItemStatus::parse(&window.items)
        .into_iter()
        .chain([ItemStatus::InDoubt, ItemStatus::Failed])
        .chain(ItemStatus::ALL);
    let Some(status) = preferred.find(|status| *counts.get_mut(*status) > 0) else { return Ok(html! {}) };
    let first = window.item.parse().ok().filter(|_| window.items == status.as_str());
    let (items, next) = match (window.find.trim(), window.cause.as_str()) {
        ("", "") => {
            ledger.list_items(&run.id, Some(status), first, PAGE_SIZE).await.map(|page| (page.items, page.next))?
        }
        ("", cause) => {
            ledger.list_cause_items(&run.id, cause, first, PAGE_SIZE).await.map(|page| (page.items, page.next))?
        }
        (text, _) => (ledger.find_items(&run.id, remove_noun(text), PAGE_SIZE).await?, None),
    };
    let mut doubts = Vec::new();
    for item in items.iter().filter(|item| item.status == ItemStatus::InDoubt) {
        let writes = ledger.list_item_writes(&run.id, item.get_id()).await?.into_inner();
        doubts.extend(writes.into_iter().filter(|write| item.writes_in_doubt.contains(&write.id)));
    }
    let causes = match counts.failed {
        0 => Vec::new(),
        _ => ledger.group_failures(&run.id, MAX_CAUSE_COUNT).await?.into_inner(),
    };
    let get_url =
        |first: &str| format!("?items={}&cause={}&item={first}#items", status.as_str(), encoded(&window.cause));
    let (find, is_filtered) =
        (t.say("Key or row", "Chave ou linha"), !window.find.is_empty() || !window.cause.is_empty());
    Ok(html! {
        nav.account aria-label=(t.say("Items", "Itens")) { @for other in ItemStatus::ALL {
            @let count = *counts.get_mut(other);
            @let url = (count > 0).then(|| format!("?items={}#items", other.as_str()));
            a class=(if count > 0 { get_tone(other) } else { "idle" }) href=[url] data-status=(other.as_str())
                aria-current=[(other == status && !is_filtered).then_some("page")] { b { (count) } (t.item_status(other)) }
        } }
        @for group in causes.iter().filter(|group| group.first.status == ItemStatus::Failed) {
            (render_cause(run, group, group.id == window.cause, t))
        }
        .tools {
            form.tools action="#items" {
                input type="search" name="find" value=(window.find) placeholder=(find) aria-label=(find);
                button { (t.say("Find", "Buscar")) }
            }
            @for format in ["xlsx", "csv"].into_iter().filter(|_| !is_filtered) {
                a.button href={ "/api/runs/" (run.id) "/export/" (format) "?status=" (status.as_str()) } {
                    (say!(t, "Export .{format}", "Exportar .{format}"))
                }
            }
            @if run.can_reopen() && counts.failed > 0 {
                div data-question=(t.say(
                    "Retry every failed item? Those in the sheet go as corrected, and the others as they were.",
                    "Tentar de novo todos os itens que falharam? Os da planilha vão corrigidos, e os demais como estavam.",
                )) {
                    (file_button(&format!("/api/runs/{}/corrections/", run.id), t.say("Upload a corrected sheet", "Enviar planilha corrigida"), ""))
                }
            }
        }
        (render_table(run, &items, &doubts, t))
        .actions {
            @if first.is_some() { a.button href=(get_url("")) { (t.say("First", "Início")) } }
            @if let Some(next) = next { a.button href=(get_url(&next.to_string())) { (t.say("Next", "Seguintes")) } }
        }
    })
}

/// People paste a label such as `key A-17`.
pub fn remove_noun(text: &str) -> &str {
    ["key ", "chave ", "row ", "linha "].iter().find_map(|noun| text.strip_prefix(noun)).unwrap_or(text)
}

pub fn get_tone(status: ItemStatus) -> &'static str {
    match status {
        ItemStatus::Succeeded => "good",
        ItemStatus::Failed => "bad",
        ItemStatus::InDoubt => "warn",
        ItemStatus::Pending => "busy",
        ItemStatus::Skipped | ItemStatus::Discarded => "idle",
    }
}

pub fn get_discard_question(t: Lang) -> &'static str {
    t.say(
        "Discard? This run will never send what is discarded.",
        "Descartar? Esta execução nunca enviará o que for descartado.",
    )
}

fn render_cause(run: &RunResult, FailureGroup { id, count, first }: &FailureGroup, is_shown: bool, t: Lang) -> Markup {
    let body = json!({"cause": id}).to_string();
    html! { .cause aria-current=[is_shown.then_some("true")] {
        a.badge.bad href={ "?items=failed&cause=" (id) "#items" } { (count) }
        p { @if *count > 1 { span.dim { (t.say("Such as ", "Como ")) (t.item_label(&first.label)) " · " } } (render_reason(first, t)) }
        .tools {
            @if run.can_reopen() {
                (command(run, "resume", &body, "", t.say("Retry these", "Tentar estes de novo")))
                div data-question=(get_discard_question(t)) { (command(run, "discard", &body, "danger", t.say("Discard these", "Descartar estes"))) }
            }
            a.button href={ "/api/runs/" (run.id) "/export/xlsx?cause=" (id) } { (t.say("Export these", "Exportar estes")) }
        }
    } }
}

fn render_table(run: &RunResult, items: &[ItemView], doubts: &[WriteView], t: Lang) -> Markup {
    let get_cells =
        |item: &ItemView| if item.item.is_null() { Map::new() } else { get_source_cells(item.item.clone()) };
    let rows: Vec<_> = items.iter().map(get_cells).collect();
    let names: Map<_, _> = rows.iter().flat_map(Map::keys).map(|name| (name.clone(), Value::Null)).collect();
    let columns: Vec<_> = names.keys().take(MAX_COLUMN_COUNT).collect();
    let is_selectable = |item: &ItemView| run.can_reopen() && item.status == ItemStatus::Failed;
    let (api, has_selection) = (format!("/api/runs/{}", run.id), items.iter().any(is_selectable));
    html! {
        @if items.is_empty() { p.dim { (t.say("No item matches.", "Nenhum item encontrado.")) } } @else {
            .scroll.table tabindex="0" { table.stacking.items {
                thead { tr {
                    th { label.check {
                        @if has_selection { input type="checkbox" data-select-all aria-label=(t.say("Select this page", "Selecionar esta página")); }
                        "Item"
                    } }
                    @for name in &columns { th { (name) } }
                    th { (t.say("Result", "Resultado")) }
                } }
                tbody { @for (item, cells) in items.iter().zip(&rows) { tr {
                    @let label = t.item_label(&item.label);
                    td.nowrap { .check {
                        @if is_selectable(item) { input type="checkbox" form="selection" name="item" value=(item.get_id()) aria-label=(label); }
                        a href={ "/runs/" (run.id) "/items/" (item.get_id()) } { strong { (label) } }
                    } }
                    @for name in &columns {
                        td data-label=(name) { (cells.get(*name).map(|cell| truncate_text(&text_of(cell), MAX_CELL_BYTES)).unwrap_or_default()) }
                    }
                    td.note {
                        (render_reason(item, t))
                        @for id in &item.writes_in_doubt { (render_doubt(run, id, doubts, t)) }
                    }
                } } }
            } }
        }
        @if has_selection {
            form #selection.tools data-api {
                span.dim { (t.say("Selected:", "Selecionados:")) }
                button formaction={ (api) "/resume" } { (t.say("Retry", "Tentar de novo")) }
                button.danger formaction={ (api) "/discard" } data-question=(get_discard_question(t)) { (t.say("Discard", "Descartar")) }
                button formaction={ (api) "/export/xlsx" } formmethod="get" { (t.say("Export", "Exportar")) }
            }
        }
    }
}
