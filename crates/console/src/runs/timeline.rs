//! A run's history: attempts, waits, jumps and log lines.

use super::counters::{LINES_KEPT, RunCounters};
use crate::lang::{Lang, say};
use crate::layout::{badge, tab, time, with_code};
use crate::messages::{render_error, translate_warning};
use crate::web::Answer;
use maud::{Markup, html};
use retoma_machine::{Event, EventKind, Next, Verdict};
use retoma_model::Millis;
use retoma_model::truncate_text;
use retoma_runtime::{Ledger, RunRepository, RunResult};
use serde::Deserialize;

const PAGE: u64 = 200;
const MAX_WARNING_COUNT: usize = 3;
const LONGEST_LINE: usize = 1000;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Show {
    #[default]
    All,
    Errors,
    Logs,
}

/// Which lines to show. Without `from`, the latest.
#[derive(Deserialize)]
pub struct Window {
    #[serde(default)]
    show: Show,
    from: Option<u64>,
}

pub async fn render(
    repository: &RunRepository,
    ledger: &Ledger,
    run: &RunResult,
    counters: &RunCounters,
    window: &Window,
    t: Lang,
) -> Answer {
    let latest = run.event_count.saturating_sub(PAGE);
    let from = window.from.unwrap_or(latest).min(latest);
    let mut events: Vec<Event> = match window.show {
        Show::All => repository
            .get_events(&run.id, from, PAGE as usize)
            .await?
            .events
            .into_iter()
            .map(|line| line.into_inner().0)
            .collect(),
        Show::Errors => counters.problems.iter().cloned().collect(),
        Show::Logs => counters.logs.iter().cloned().collect(),
    };
    // To stay small, routine events have only their item's index.
    let indexes = || events.iter().filter(|event| event.item_label.is_none()).filter_map(|event| event.item);
    if let Some((first, last)) = indexes().min().zip(indexes().max()) {
        let labels = ledger.get_item_labels(&run.id, first..last + 1).await?;
        for event in events.iter_mut().filter(|event| event.item_label.is_none()) {
            event.item_label = event.item.and_then(|index| labels.get(&index).cloned());
        }
    }
    let views = [
        (Show::All, "all", t.say("Everything", "Tudo")),
        (Show::Errors, "errors", t.say("Errors", "Erros")),
        (Show::Logs, "logs", "Logs"),
    ];
    let link = |from: u64, label: &str| html! { a.button href={ "?from=" (from) "#timeline" } { (label) } };
    Ok(html! {
        header {
            h2 { (t.say("Timeline", "Linha do tempo")) }
            nav.tabs {
                @for (show, name, label) in views {
                    (tab(&format!("?show={name}#timeline"), show == window.show, label))
                }
            }
        }
        @if events.is_empty() { p.dim { (t.say("Nothing here.", "Nada aqui.")) } }
        .scroll.latest[window.from.is_none()] tabindex="0" {
            ol.timeline { @for event in events.iter().filter(|event| event.kind != EventKind::Started) { (line(event, t)) } }
        }
        @if window.show == Show::All && latest > 0 {
            .actions {
                @if from > 0 {
                    (link(0, t.say("First", "Início")))
                    (link(from.saturating_sub(PAGE), t.say("Earlier", "Anteriores")))
                }
                @if from < latest { (link(from + PAGE, t.say("Later", "Seguintes"))) }
            }
        } @else if events.len() == LINES_KEPT {
            p.dim { (say!(t, "The latest {LINES_KEPT}.", "Os {LINES_KEPT} mais recentes.")) }
        }
    })
}

/// The latest warnings about the run as a whole, such as those about a corrected sheet.
pub fn render_run_warnings(counters: &RunCounters, t: Lang) -> Markup {
    let is_shown = |event: &&Event| event.step.is_none() && matches!(event.kind, EventKind::Warning { .. });
    let warnings: Vec<_> = counters.problems.iter().rev().filter(is_shown).take(MAX_WARNING_COUNT).collect();
    html! { @if !warnings.is_empty() { .notice.warn { ol.timeline { @for event in warnings { (line(event, t)) } } } } }
}

fn line(event: &Event, t: Lang) -> Markup {
    let again = |wait: Millis| match (wait, t.duration(wait)) {
        (0, _) => t.say("again at once", "de novo na hora").into(),
        (_, wait) => say!(t, "again in {wait}", "de novo em {wait}"),
    };
    let gives_up = || t.say("gives up", "desiste").to_owned();
    let (tone, text) = match &event.kind {
        EventKind::Started => ("idle", html! {}),
        EventKind::Skipped => ("idle", html! { (t.say("skipped", "pulada")) }),
        EventKind::Passed { label, .. } => {
            ("good", html! { (t.say("passed", "passou")) @if let Some(label) = label { ": " (label) } })
        }
        EventKind::Failed { error, kind, code, reason, raised, count, next, location } => (
            "bad",
            html! {
                @if *raised { (render_error(error, *kind, code, t)) @if let Some(reason) = reason { ": " q { (reason) } } } @else {
                    (t.say("a step inside it failed", "uma etapa interna falhou"))
                }
                span.chips {
                    @if let Some(location) = location { span.chip { (location) } }
                    @if let Some((count, limit)) = count {
                        span.chip.error {
                            (say!(t, "error {count}", "erro {count}"))
                            @if *limit > 0 { (say!(t, " of {limit}", " de {limit}")) }
                        }
                    }
                    span.chip { @match next {
                        Next::Repeat { wait } => (again(*wait)),
                        Next::Jump { to } => { "→ " (t.jump(to)) }
                        Next::Fail => (gives_up()),
                        Next::ExceptionLimit => (t.say("exception limiter", "Limitador de Exceções")),
                    } }
                }
            },
        ),
        EventKind::Attempt { number, of, wait } => (
            "warn",
            html! {
                (say!(t, "attempt {number} of {of} failed", "tentativa {number} de {of} falhou")) " " span.chip {
                    (wait.map_or_else(gives_up, again))
                }
            },
        ),
        EventKind::Waiting { until } => {
            ("busy", html! { (t.say("waits ", "espera ")) (t.duration(until.saturating_sub(event.at))) })
        }
        EventKind::AwaitingSignal { name } => {
            ("busy", html! { (t.say("waits for the signal ", "espera o sinal ")) code { (name) } })
        }
        EventKind::Asked { question, .. } => {
            ("busy", html! { (t.say("asks ", "pergunta ")) q { (truncate_text(question, LONGEST_LINE)) } })
        }
        EventKind::Answered { by, approved, comment } => (
            if *approved { "good" } else { "warn" },
            html! {
                @if *approved { (t.say("approved by ", "aprovada por ")) } @else { (t.say("rejected by ", "rejeitada por ")) }
                (by) @if let Some(comment) = comment { ": " q { (comment) } }
            },
        ),
        EventKind::Responded { status } => {
            ("good", html! { (say!(t, "responded with {status}", "respondeu com {status}")) })
        }
        EventKind::Compensating => ("warn", html! { (t.say("its compensation starts", "a compensação começa")) }),
        EventKind::Compensated => ("warn", html! { (t.say("the saga is compensated", "a saga foi compensada")) }),
        EventKind::Jumped { to } => ("busy", html! { "→ " (t.jump(to)) }),
        EventKind::Verified { found } => (
            "warn",
            html! { (match found {
                Some(true) => t.say("verified: the write did happen", "verificado: a escrita aconteceu"),
                Some(false) => t.say("verified: the write did not happen", "verificado: a escrita não aconteceu"),
                None => t.say(
                    "could not be verified, so the write stays in doubt",
                    "não foi possível verificar; a escrita segue em dúvida"
                ),
            }) },
        ),
        EventKind::Resolved { write, verdict: Verdict::Applied, operator } => (
            "warn",
            html! { (say!(t, "{operator} says that write {write} did happen", "{operator} diz que a escrita {write} aconteceu")) },
        ),
        EventKind::Resolved { write, verdict: Verdict::NotApplied, operator } => (
            "warn",
            html! { (say!(t, "{operator} says that write {write} did not happen", "{operator} diz que a escrita {write} não aconteceu")) },
        ),
        EventKind::SetAside => ("warn", html! { (t.say("set aside", "separado")) }),
        EventKind::Log { text } => ("idle", html! { code { (truncate_text(text, LONGEST_LINE)) } }),
        EventKind::Warning { text, code, parameters } => {
            ("warn", with_code(&truncate_text(&translate_warning(text, code, parameters, t), LONGEST_LINE)))
        }
        EventKind::Resumed => ("busy", html! { (t.say("resumed", "retomada")) }),
        EventKind::Ended { status, .. } => (crate::layout::tone(*status), badge(*status, t)),
    };
    html! {
        li class=(tone) {
            (time(event.at))
            div {
                @if let Some(step) = &event.step { strong { (step) } " " }
                @if let Some(label) = event.get_item_label() { span.dim { (t.item_label(&label)) } " " }
                (text)
            }
        }
    }
}
