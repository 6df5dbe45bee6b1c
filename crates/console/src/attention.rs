//! All that needs a person, across flows.

use crate::Shared;
use crate::lang::{Lang, say};
use crate::layout::{badge, empty, page, time, with_code};
use crate::messages::render_error;
use crate::runs::list::render_labels;
use crate::runs::saga;
use crate::web::{Answer, Visit, flow_url};
use axum::extract::State;
use maud::{Markup, html};
use retoma_machine::{SagaStatus, Status};
use retoma_model::truncate_text;
use retoma_runtime::{OpenQuestion, RunFilter, RunResult};
use retoma_server::Caller;
use std::cmp::Reverse;

/// For each status.
const MAX_RUN_COUNT: usize = 50;
const MAX_QUESTION_COUNT: usize = 50;
const MAX_QUESTION_BYTES: usize = 300;

fn count_doubts(run: &RunResult) -> u64 {
    run.in_doubt_count.unwrap_or(0).max(run.is_error_in_doubt().into())
}

pub async fn show(State(console): Shared, visit: Visit, Caller(actor): Caller) -> Answer {
    let (t, engine, mut runs, mut cut_statuses) = (visit.t, &console.app.engine, Vec::new(), Vec::new());
    for status in [Status::Failed, Status::Partial, Status::Terminated, Status::Cancelled, Status::Running] {
        let filter =
            RunFilter { status: Some(status.as_str()), allowed_flows: &actor.grant.flows, ..RunFilter::default() };
        let lines = engine.repository.list_runs(filter, MAX_RUN_COUNT as u64 + 1).await?;
        cut_statuses.extend((lines.len() > MAX_RUN_COUNT && !status.is_live()).then_some(status));
        for line in lines.iter().take(MAX_RUN_COUNT) {
            if !status.is_live() || !line.served && engine.repository.is_interrupted(line).await? {
                let run = engine.repository.get_stored_result(&line.id).await?.into_inner();
                let has_standing_effects = run.saga.is_some_and(|saga| saga != SagaStatus::Compensated);
                runs.extend(
                    (status != Status::Cancelled || run.set_aside_count > 0 || has_standing_effects).then_some(run),
                );
            }
        }
    }
    runs.sort_by_key(|run| Reverse((count_doubts(run) > 0, run.started_at)));
    let (flows, alert_count) = (console.app.flows.list_covered(&actor.grant), engine.outbox.count_undelivered().await?);
    let problems: Vec<_> = flows.iter().filter_map(|file| Some((&file.name, file.problem.as_ref()?))).collect();
    let questions =
        engine.repository.list_covered_questions(&actor.grant, ("", 0), MAX_QUESTION_COUNT as u64 + 1).await?;
    let title = t.say("Attention", "Pendências");
    let content = html! {
        header.heading { h1 { (title) } }
        #attention data-live="10000" {
            @for (name, problem) in &problems { p.notice.bad { a href={ (flow_url(name)) "/text" } { (name) } " " (with_code(problem)) } }
            @if alert_count > 0 {
                p.notice.warn { (say!(t, "Alerts not yet sent: {alert_count}", "Alertas ainda não enviados: {alert_count}")) }
            }
            @if !questions.is_empty() {
                .card.table #questions { table.stacking {
                    thead { tr { @for title in t.say(["Flow", "Step", "Asked", "Question"], ["Fluxo", "Etapa", "Feita em", "Pergunta"]) { th { (title) } } } }
                    tbody { @for question in questions.iter().take(MAX_QUESTION_COUNT) { (render_question(question, t)) } }
                } }
            }
            @if questions.len() > MAX_QUESTION_COUNT {
                p.notice.busy { (say!(t, "These are the first {MAX_QUESTION_COUNT} open questions.", "Estas são as primeiras {MAX_QUESTION_COUNT} perguntas abertas.")) }
            }
            @if !runs.is_empty() {
                .card.table { table.stacking {
                    thead { tr { @for title in t.say(["Status", "Flow", "Started", "Needs"], ["Status", "Fluxo", "Início", "Pendência"]) { th { (title) } } } }
                    tbody { @for run in &runs { (render_row(run, t)) } }
                } }
            } @else if problems.is_empty() && questions.is_empty() && alert_count == 0 {
                (empty(t.say("Nothing needs a person", "Nada precisa de atenção"),
                       t.say("Questions, failed runs, failed items and writes in doubt appear here.", "Perguntas, execuções com falha, itens com falha e escritas em dúvida aparecem aqui.")))
            }
            .actions { @for status in cut_statuses {
                a.button href={ "/runs?status=" (status.as_str()) } { (t.say("Older: ", "Mais antigas: ")) (t.status(status)) }
            } }
        }
    };
    Ok(page(&visit, title, content))
}

fn render_question(open: &OpenQuestion, t: Lang) -> Markup {
    html! { tr {
        td { strong { (open.flow) } }
        td { (open.step) @if let Some(item) = &open.item { " " span.dim { (t.item_label(item)) } } }
        td { (time(open.asked_at)) }
        td.note {
            a href={ "/runs/" (open.run) "#question-" (open.number) } { (truncate_text(&open.question.question, MAX_QUESTION_BYTES)) }
        }
    } }
}

fn render_row(run: &RunResult, t: Lang) -> Markup {
    let (doubt_count, failed_count) =
        (count_doubts(run), run.set_aside_count.saturating_sub(run.in_doubt_count.unwrap_or(0)));
    html! { tr {
        td { (badge(run.status, t)) }
        td { a href={ "/runs/" (run.id) } { strong { (run.flow) } } (render_labels(&run.labels)) }
        td { (time(run.started_at)) }
        td.note {
            @if doubt_count > 0 { span.badge.warn { (say!(t, "In doubt: {doubt_count}", "Em dúvida: {doubt_count}")) } " " }
            @if failed_count > 0 { span.badge.bad { (say!(t, "Failed items: {failed_count}", "Itens com falha: {failed_count}")) } " " }
            @if let Some(error) = &run.error { strong { (error.step) } ": " (render_error(&error.error, error.kind, &error.code, t)) }
            @if let Some(status) = run.saga { small { (saga::describe_status(status, t)) } }
            @if run.status.is_live() { (t.say("Its process has stopped, so it needs a resume.", "O processo dela parou, então precisa ser retomada.")) }
        }
    } }
}
