//! A run's evidence: the error, the report and the picture of the page, and the PDF.

use crate::Shared;
use crate::lang::{Lang, say};
use crate::layout::{data, time};
use crate::messages::render_error;
use crate::web::{Answer, Refusal};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use maud::{Markup, html};
use retoma_browser::PageReport;
use retoma_model::ErrorKind;
use retoma_runtime::{EvidenceRecord, RunRepository, RunResult, ScreenshotNote};
use serde::Deserialize;

const PAGE: u64 = 6;

/// The number of the last record to show. Without it, the latest.
#[derive(Deserialize)]
pub struct Window {
    evidence: Option<u64>,
}

pub async fn picture(State(console): Shared, Path((run, number)): Path<(String, u64)>) -> Answer<impl IntoResponse> {
    let picture = console.app.engine.repository.get_evidence(&run, number).await?.and_then(|(_, picture)| picture);
    let picture = picture.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "there is no such picture"))?;
    Ok(([(CONTENT_TYPE, "image/jpeg")], picture))
}

pub async fn render(repository: &RunRepository, run: &RunResult, window: &Window, t: Lang) -> Answer {
    let last = window.evidence.unwrap_or(u64::MAX).min(run.evidence_count);
    let earlier = last.saturating_sub(PAGE);
    let records = read_records(repository, &run.id, (earlier + 1..=last).rev()).await?;
    Ok(html! { @if run.evidence_count > 0 {
        h2 { (t.say("Evidence", "Evidências")) " " span.chip { (run.evidence_count) } }
        @for (number, record) in &records { (render_record(&run.id, *number, record, t)) }
        .actions {
            @if last < run.evidence_count {
                a.button href={ "?evidence=" (last + PAGE) "#evidence" } { (t.say("Later", "Seguintes")) }
            }
            @if earlier > 0 {
                a.button href={ "?evidence=" (earlier) "#evidence" } { (t.say("Earlier", "Anteriores")) }
            }
        }
    } })
}

pub async fn read_records(
    repository: &RunRepository,
    run: &str,
    numbers: impl IntoIterator<Item = u64>,
) -> Answer<Vec<(u64, EvidenceRecord)>> {
    let mut records = Vec::new();
    for number in numbers {
        records.extend(repository.get_evidence(run, number).await?.map(|(record, _)| (number, record.into_inner())));
    }
    Ok(records)
}

/// The URL is a page's own text, so it is no link.
fn render_page_report(page: &PageReport, t: Lang) -> Markup {
    let lists = [
        (t.say("Last actions", "Últimas ações"), &page.actions),
        (t.say("Console errors", "Erros do console"), &page.console_errors),
        (t.say("Failed requests", "Requisições que falharam"), &page.failed_requests),
        (t.say("Outline", "Estrutura"), &page.outline),
    ];
    html! { details {
        summary { (t.say("The page", "A página")) }
        dl.variables.report {
            dt { "URL" } dd { code { (page.url) } }
            dt { (t.say("Title", "Título")) } dd { (page.title) }
            @for (name, lines) in lists.iter().filter(|(_, lines)| !lines.is_empty()) {
                dt { (name) } dd { @for line in *lines { div { (line) } } }
            }
        }
    } }
}

pub fn render_record(run: &str, number: u64, record: &EvidenceRecord, t: Lang) -> Markup {
    let (picture, error, attempt) = (format!("/runs/{run}/pictures/{number}"), &record.error, record.error.attempt);
    let body_title = match error.kind {
        ErrorKind::Element => t.say("Candidates", "Candidatos"),
        _ => t.say("Reply", "Resposta"),
    };
    html! { article.evidence {
        div {
            strong { (error.step) } " "
            @if let Some(label) = record.get_item_label() { span.dim { (t.item_label(&label)) } " " }
            span.chip { (say!(t, "attempt {attempt}", "tentativa {attempt}")) }
            p { (render_error(&error.error, error.kind, &error.code, t)) }
            @if !error.body.is_null() { details { summary { (body_title) } (data(&error.body)) } }
            @if let Some(page) = &record.page { (render_page_report(page, t)) }
            small {
                (time(record.at)) " · " a href={ "/api/runs/" (run) "/evidence/" (number) } { "PDF" }
                @match record.screenshot {
                    ScreenshotNote::Forbidden(_) => (t.say(
                        " · No picture: the run has sensitive data.",
                        " · Sem imagem: a execução tem dado sensível."
                    )),
                    ScreenshotNote::PageDidNotAnswer => (t.say(
                        " · No picture: the page did not answer.",
                        " · Sem imagem: a página não respondeu."
                    )),
                    ScreenshotNote::Taken | ScreenshotNote::NoPage => {}
                }
            }
        }
        @if record.screenshot == ScreenshotNote::Taken {
            a href=(picture) { img src=(picture) alt=(t.say("The page when the step failed", "A página quando a etapa falhou")); }
        }
    } }
}
