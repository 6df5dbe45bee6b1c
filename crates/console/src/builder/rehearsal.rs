//! The rehearsal of a flow: what each fault of each step would lead to.

use super::draft::{Draft, real_inside};
use super::frame;
use crate::Shared;
use crate::lang::{Lang, say};
use crate::layout::{badge, with_code};
use crate::picture::{Mark, Picture};
use crate::web::{Answer, Refusal, Visit, blocking, flow_url};
use axum::Form;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use retoma_flow::Step;
use retoma_machine::Status;
use retoma_model::limits::parse_json;
use retoma_rehearsal::{Fault, GoodPath, Rehearsal, Row, rehearse, test_file_of};
use retoma_runtime::RunFilter;
use serde::Deserialize;
use std::path::PathBuf;

const MAX_OFFERED_RUNS: u64 = 20;

/// What the good path starts from. Each may be empty.
#[derive(Deserialize)]
pub struct Start {
    input: String,
    run: String,
}

/// A long flow takes a while to rehearse, so the page comes first and then sends its own form.
pub async fn page(State(console): Shared, visit: Visit, Path(name): Path<String>) -> Answer<Response> {
    let (t, draft) = (visit.t, Draft::open(&console.app, &name, visit.t).await?);
    if draft.compiled.has_errors() {
        return Ok(Redirect::to(&(flow_url(&name) + "/text")).into_response());
    }
    let filter = RunFilter { flow: Some(&name), ..RunFilter::default() };
    let runs = console.app.engine.repository.list_runs(filter, MAX_OFFERED_RUNS).await?;
    let default = match find_test_file(&draft) {
        Some(path) => path.file_name().unwrap_or_default().display().to_string(),
        None => t
            .say("The tables' first rows, and empty replies", "As primeiras linhas das tabelas, e respostas vazias")
            .into(),
    };
    let content = html! {
        p.dim {
            (t.say("The flow is played once with no faults: the good path. Then each work step is made to fail in turn, \
                    in virtual time. Nothing reaches the outside.",
                   "O fluxo é ensaiado uma vez sem falhas: o caminho bom. Depois cada etapa de trabalho falha por vez, \
                    em tempo virtual. Nada chega ao mundo externo."))
        }
        form.filters data-swap="#rehearsal" data-autosend method="post" autocomplete="off" {
            .field {
                label for="run" { (t.say("Good path from", "Caminho bom a partir de")) }
                select #run name="run" {
                    option value="" { (default) }
                    @for run in &runs { option value=(run.id) { (t.say("Run ", "Execução ")) (run.id) " · " (t.status(Status::parse(&run.status).unwrap_or(Status::Running))) } }
                }
            }
            .field {
                label for="rehearsal-input" { (t.say("Input, as JSON", "Entrada, em JSON")) }
                textarea #rehearsal-input name="input" rows="1" spellcheck="false" {}
            }
            button { (t.say("Rehearse", "Ensaiar")) }
        }
        #rehearsal.split.workbench.rehearsal { (render_outcome(&draft, None, t)) }
    };
    Ok(frame(&visit, &draft, "/rehearsal", content).into_response())
}

pub async fn play(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Path(name): Path<String>,
    Form(start): Form<Start>,
) -> Answer {
    let (app, draft) = (console.app.clone(), Draft::open(&console.app, &name, t).await?);
    let input = (!start.input.trim().is_empty()).then(|| parse_json(start.input.as_bytes())).transpose();
    let input = input.map_err(|cause| {
        Refusal::invalid(say!(t, "The input is not JSON: {cause}", "A entrada não é JSON: {cause}"))
    })?;
    let history = if start.run.is_empty() { None } else { Some(app.engine.get_unmasked_samples(&start.run).await?) };
    // It computes for as long as it takes, which must not hold up a thread that serves.
    blocking(move || {
        let rehearsal = async {
            let mut good = match (history, find_test_file(&draft)) {
                (Some((events, input)), _) => GoodPath::from_history(events, input),
                (None, Some(path)) => GoodPath::from_test_file(&path, None)?,
                (None, None) => GoodPath::default(),
            };
            good.scenario.input = input.unwrap_or(good.scenario.input);
            let copy = draft.with_text(&draft.source().text).compiled;
            rehearse(copy.program.into(), good, &app.engine.scripts).await
        };
        let outcome = (!draft.compiled.has_errors()).then(|| tokio::runtime::Handle::current().block_on(rehearsal));
        Ok(render_outcome(&draft, outcome, t))
    })
    .await
}

fn find_test_file(draft: &Draft) -> Option<PathBuf> {
    test_file_of(&draft.source().path).filter(|path| real_inside(&draft.directory, path).is_some())
}

fn render_outcome(draft: &Draft, outcome: Option<Result<Rehearsal, String>>, t: Lang) -> Markup {
    let rows = outcome.iter().flatten().next().map_or(&[][..], |rehearsal| &rehearsal.rows);
    let text_url = flow_url(&draft.file.name) + "/text";
    html! {
        .drawing { .findings { (draft.findings(Some(&text_url), t)) } (picture(draft, rows, t)) }
        aside tabindex="0" { @match &outcome {
            Some(Ok(rehearsal)) => { (render_verdict(rehearsal, t)) (tables(rehearsal, t)) (render_terms(t)) }
            Some(Err(cause)) => .notice.warn {
                b { (t.say("Nothing was rehearsed, since the good path itself fails.", "Nada foi ensaiado, pois o próprio caminho bom falha.")) }
                p { (with_code(cause)) }
            },
            None => p.notice.busy { (t.say("Rehearsing…", "Ensaiando…")) },
        } }
    }
}

fn render_verdict(rehearsal: &Rehearsal, t: Lang) -> Markup {
    let count = rehearsal.rows.len();
    let (tone, text) = match (rehearsal.is_sound(), rehearsal.is_complete) {
        (false, _) if rehearsal.rows.iter().any(Row::abandons_effect) => (
            "bad",
            say!(
                t,
                "Not sound: a fault leaves an effect of a saga standing.",
                "Inseguro: uma falha deixa um efeito de uma saga sem desfazer."
            ),
        ),
        (false, _) => (
            "bad",
            say!(
                t,
                "Not sound: a fault doubles a write or starts an endless cycle.",
                "Inseguro: uma falha duplica uma escrita ou cria um ciclo sem saída."
            ),
        ),
        (_, false) => (
            "warn",
            say!(
                t,
                "Incomplete: the good path does not pass every step. Give it an input or a past run.",
                "Incompleto: o caminho bom não passa por todas as etapas. Informe uma entrada ou uma execução anterior."
            ),
        ),
        _ if count == 0 => {
            ("idle", say!(t, "The flow has no work step to fail.", "O fluxo não tem etapa de trabalho para falhar."))
        }
        _ => (
            "good",
            say!(
                t,
                "Sound in the {count} faults tried: none doubles a write or starts an endless cycle.",
                "Seguro nas {count} falhas ensaiadas: nenhuma duplica uma escrita nem cria um ciclo sem saída."
            ),
        ),
    };
    let guessed = Vec::from_iter(rehearsal.guessed.iter().cloned());
    let notes = [
        (&rehearsal.failed_anyway, t.say("Failed on the good path", "Falharam no caminho bom")),
        (&rehearsal.not_reached, t.say("Not reached, so not rehearsed", "Não alcançadas, e por isso não ensaiadas")),
        (&rehearsal.unread_tables, t.say("Tables without rows", "Tabelas sem linhas")),
        (&guessed, t.say("Played with an empty reply", "Ensaiadas com resposta vazia")),
    ];
    html! { div class={ "notice " (tone) } {
        b { (text) }
        @for (steps, label) in notes.iter().filter(|(steps, _)| !steps.is_empty()) { p { (label) ": " (steps.join(", ")) } }
    } }
}

fn render_terms(t: Lang) -> Markup {
    let terms = [
        t.say(
            ("loses its reply", "The write happens, but no answer comes."),
            ("perde a resposta", "A escrita acontece, mas a resposta não chega."),
        ),
        t.say(
            ("crash before, after", "Retoma itself stops just before or after the step, and is resumed."),
            ("queda antes, depois", "O próprio Retoma cai logo antes ou depois da etapa, e é retomado."),
        ),
        t.say(
            ("Calls", "How many requests the whole run makes."),
            ("Chamadas", "Quantas requisições a execução inteira faz."),
        ),
        t.say(
            ("Told", "Who gets an alert or a mail because of the fault."),
            ("Avisados", "Quem recebe alerta ou e-mail por causa da falha."),
        ),
        t.say(
            ("in doubt", "The run, or its item, waits for a person to check whether the write happened."),
            ("em dúvida", "A execução, ou o item, espera uma pessoa conferir se a escrita aconteceu."),
        ),
        t.say(("doubles", "That write takes effect twice."), ("duplica", "Essa escrita tem efeito duas vezes.")),
        t.say(
            ("leaves standing", "The saga ends unfinished, and no compensation undoes that step's effect."),
            ("não desfaz", "A saga termina inacabada, e nenhuma compensação desfaz o efeito dessa etapa."),
        ),
        t.say(
            ("holds", "That step's effect stands until a person answers for a write in doubt."),
            ("retém", "O efeito dessa etapa permanece até uma pessoa responder sobre uma escrita em dúvida."),
        ),
        t.say(("cycle", "Only a limiter would end the run."), ("ciclo", "Só um limitador encerraria a execução.")),
        t.say(
            ("unnoticed", "The run succeeds with work undone, and nobody is told."),
            ("despercebida", "A execução conclui com trabalho por fazer, e ninguém é avisado."),
        ),
    ];
    html! {
        h2 { (t.say("Terms", "Termos")) }
        dl.variables { @for (term, meaning) in terms { dt { strong { (term) } } dd { (meaning) } } }
    }
}

fn picture(draft: &Draft, rows: &[Row], t: Lang) -> Markup {
    let mark = |step: &Step| -> Option<Mark> {
        let has = |finding: fn(&Row) -> bool| rows.iter().any(|row| *row.step == *step.name && finding(row));
        let is_unsound = has(|row| !row.is_sound());
        let tone = is_unsound.then_some("bad").or(has(|row| row.unnoticed).then_some("warn"))?;
        Some((tone, html! { span { "⚠" } }))
    };
    html! { @if let Ok(document) = draft.document() {
        (Picture { program: draft.program(), document: &document, t, editing: None, mark: &mark }.render())
    } }
}

fn tables(rehearsal: &Rehearsal, t: Lang) -> Markup {
    if rehearsal.rows.is_empty() {
        return html! {};
    }
    let (step, calls, time) = (t.say("Step", "Etapa"), t.say("Calls", "Chamadas"), t.say("Time", "Tempo"));
    let titles = [
        t.say("Fault", "Falha"),
        t.say("Run ends", "A execução"),
        calls,
        time,
        t.say("Told", "Avisados"),
        t.say("Finding", "Problema"),
    ];
    html! {
        .card.table { table #faults {
            thead { tr { @for title in titles { th { (title) } } } }
            @for rows in rehearsal.rows.chunk_by(|a, b| a.step == b.step) { tbody {
                tr { th scope="rowgroup" colspan=(titles.len()) { (rows[0].step) } }
                @for row in rows { (fault_row(row, t)) }
            } }
        } }
        h2 { (t.say("Worst case of each step", "Pior caso de cada etapa")) }
        .card.table { table {
            thead { tr { th { (step) } th { (calls) } th { (time) } } }
            tbody { @for worst in &rehearsal.worst_cases { tr {
                td { (worst.step) }
                @if worst.unbounded { td colspan="2" { span.badge.bad { (t.say("unbounded", "sem limite")) } } }
                @else { td { (worst.calls) } td { (t.duration(worst.millis)) } }
            } } }
        } }
    }
}

fn fault_row(row: &Row, t: Lang) -> Markup {
    let fault = match row.fault {
        Fault::Once => t.say("fails once", "falha uma vez"),
        Fault::Always => t.say("always fails", "falha sempre"),
        Fault::Timeout => t.say("times out", "estoura o tempo"),
        Fault::LostReply => t.say("loses its reply", "perde a resposta"),
        Fault::ErrorAfter => t.say("takes effect, then 500", "tem efeito e responde 500"),
        Fault::CrashBefore => t.say("crash before", "queda antes"),
        Fault::CrashAfter => t.say("crash after", "queda depois"),
        Fault::Rejected => t.say("is rejected", "é rejeitada"),
    };
    html! { tr {
        td { (fault) }
        td {
            @if let Some(status) = row.status { (badge(status, t)) } @else {
                span.badge.bad { (t.say("never", "nunca termina")) }
            }
            @if row.in_doubt { " " span.chip { (t.say("in doubt", "em dúvida")) } }
        }
        td { (row.calls) }
        td { (t.duration(row.millis)) }
        td { @if row.told.is_empty() { span.dim { (t.say("nobody", "ninguém")) } } @else { (row.told.join(", ")) } }
        td {
            @for step in &row.doubled { span.badge.bad { (t.say("doubles ", "duplica ")) (step) } " " }
            @for step in &row.standing {
                @if row.held { span.badge.warn { (t.say("holds ", "retém ")) (step) } }
                @else { span.badge.bad { (t.say("leaves standing ", "não desfaz ")) (step) } }
                " "
            }
            @if row.cycle { span.badge.bad { (t.say("cycle", "ciclo")) } " " }
            @if row.unnoticed { span.badge.warn { (t.say("unnoticed", "despercebida")) } }
        }
    } }
}
