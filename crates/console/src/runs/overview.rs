//! Where a run stands, and what a person can do about it.

use super::saga;
use crate::lang::Lang;
use crate::layout::{badge, close_button, data, time};
use crate::messages::render_error;
use crate::web::flow_url;
use maud::{Markup, html};
use retoma_flow::{Lane, Program};
use retoma_machine::{Progress, Reason, Status};
use retoma_model::{ErrorKind, Millis, get_server_reason};
use retoma_runtime::{RunResult, Version, WriteView};
use serde_json::json;

const MAX_REASON_BYTES: usize = 400;

/// A button that sends `body` to the API.
pub fn command(run: &RunResult, verb: &str, body: &str, class: &str, label: &str) -> Markup {
    html! {
        form data-api action={ "/api/runs/" (run.id) "/" (verb) } {
            button class=(class) name="body" value=(body) { (label) }
        }
    }
}

/// It is outside the parts of the page that refresh.
pub fn render_cancel_dialog(run: &RunResult, program: &Program, t: Lang) -> Markup {
    let has_saga = program.first_of_kind("saga").is_some();
    let has_cleanup = has_saga || program.steps.iter().any(|step| step.lane(Lane::Finally).is_some());
    let forced = t.say("Cancel without cleanup", "Cancelar sem a limpeza final");
    html! { dialog #cancel aria-labelledby="cancel-title" {
        h2 #cancel-title { (t.say("Cancel this run?", "Cancelar esta execução?")) }
        @if has_saga {
            p { (t.say("An unfinished saga is compensated first; without cleanup, its effects are left standing. \
                        All else that the run has done stays done.",
                       "Uma saga inacabada é compensada antes; sem a limpeza final, os efeitos dela permanecem. \
                        Todo o resto que a execução fez continua feito.")) }
        } @else {
            p { (t.say("What it has done stays done. A write that is under way may be left in doubt.",
                       "O que ela já fez continua feito. Uma escrita em andamento pode ficar em dúvida.")) }
        }
        .actions {
            (close_button(t))
            @if has_cleanup { (command(run, "cancel", r#"{"force":true}"#, "danger", forced)) }
            (command(run, "cancel", "{}", "danger", t.say("Yes, cancel it", "Sim, cancelar")))
        }
    } }
}

pub fn heading(run: &RunResult, t: Lang) -> Markup {
    let resume = |label| command(run, "resume", "{}", "primary", label);
    html! {
        h1 { a href=(flow_url(&run.flow)) { (run.flow) } " " (badge(run.status, t)) }
        @match run.status {
            // The span keeps it beside the title, away from where the button that resumes was.
            status if status.is_live() => {
                button.danger data-open="cancel" { (t.say("Cancel the run", "Cancelar a execução")) }
                span {}
            }
            Status::Partial if run.set_aside_count > run.in_doubt_count.unwrap_or(0) => {
                (resume(t.say("Run the failed items again", "Executar de novo os itens que falharam")))
            }
            Status::Partial => {}
            _ if run.can_reopen() && !run.is_error_in_doubt() => (resume(saga::get_resume_label(run, t))),
            _ => {}
        }
    }
}

pub fn facts(run: &RunResult, now: Millis, t: Lang) -> Markup {
    let took = run.ended_at.unwrap_or(now).saturating_sub(run.started_at);
    let fact = |name: &str, value: Markup| html! { div { dt { (name) } dd { (value) } } };
    html! {
        dl.facts {
            @for (name, value) in &run.labels { (fact(name, html! { strong { (value) } })) }
            (fact(t.say("Started", "Início"), time(run.started_at)))
            @if let Some(name) = &run.started_by { (fact(t.say("Started by", "Iniciada por"), html! { (name) })) }
            (fact(t.say("Took", "Duração"), html! { (t.duration(took)) }))
            @if let Some(wake) = run.wake_at { (fact(t.say("Waits until", "Espera até"), time(wake))) }
            (fact(t.say("Actions", "Ações"), html! { (run.actions) }))
            (fact(t.say("Exceptions", "Exceções"), html! { (run.exceptions) }))
            (fact(t.say("Run", "Execução"), html! { a href={ "/api/runs/" (run.id) } { code { (run.id) } } }))
        }
        @if let Some(Progress { step, done, total, failed }) = &run.progress {
            .batch {
                strong { (step) } " " (done) @if let Some(total) = total { " / " (total) }
                @if *failed > 0 { " " span.badge.warn { (t.set_aside(*failed)) } }
                progress max=[total] value=[total.map(|_| done)] aria-label=(step) {}
            }
        }
    }
}

/// Why it ended badly, and the question that a write in doubt leaves.
pub fn render_failure(run: &RunResult, doubts: &[WriteView], t: Lang) -> Markup {
    let reason = run.reason.map(|reason| match reason {
        Reason::Error => t.say("An error ended the run.", "Um erro encerrou a execução."),
        Reason::Terminate => t.say("The flow ended itself with an error.", "O próprio fluxo terminou com erro."),
        Reason::ActionLimit => t.say("The action limiter ended the run.", "O Limitador de Ações encerrou a execução."),
        Reason::ExceptionLimit => {
            t.say("The exception limiter ended the run.", "O Limitador de Exceções encerrou a execução.")
        }
        Reason::Timeout => t.say("The run reached its time limit.", "A execução atingiu o limite de tempo."),
    });
    html! {
        @if let Some(reason) = reason {
            .notice.bad {
                b { (reason) }
                @if let Some(error) = &run.error {
                    p { strong { (error.step) } ": " (render_error(&error.error, error.kind, &error.code, t))
                        @if let Some(reason) = get_server_reason(&error.body, MAX_REASON_BYTES).filter(|_| error.kind == ErrorKind::Http) { ": " q { (reason) } }
                    }
                    details { summary { (t.say("Details", "Detalhes")) } (data(&json!(error))) }
                }
            }
        }
        @if !doubts.is_empty() || run.can_reopen() && run.is_error_in_doubt() {
            .notice.warn.doubt {
                b { (t.say(
                    "A write was sent, and its outcome is unknown. Look in the other system: did it happen?",
                    "Uma escrita foi enviada, e o resultado é desconhecido. Confira no outro sistema: ela aconteceu?",
                )) }
                @for write in doubts.iter().filter(|write| doubts.iter().all(|block| Some(block.number) != write.part_of)) {
                    p { strong { (write.step) } " " @if let Some(item) = &write.item { (t.item_label(item)) " " } code { (write.request) } }
                    .tools { (verdict_buttons(run, Some(&write.id), t)) }
                }
                @if doubts.is_empty() { .tools { (verdict_buttons(run, None, t)) } }
            }
        }
    }
}

/// The answer names its write, so that one from a stale page is refused.
pub fn verdict_buttons(run: &RunResult, write: Option<&str>, t: Lang) -> Markup {
    let create_body = |verdict: &str| {
        write.map_or_else(|| json!({verdict: true}), |write| json!({verdict: true, "writes": [write]})).to_string()
    };
    html! {
        form.verdict data-api action={ "/api/runs/" (run.id) "/resume" } autocomplete="off" {
            button name="body" value=(create_body("skip")) { (t.say("It did happen: skip", "Aconteceu: pular")) }
            details {
                summary { (t.say("With its output", "Com a saída")) }
                textarea name="output" rows="3" spellcheck="false" placeholder=r#"{"body": {"id": 7}}"#
                    aria-label=(t.say("The write's output, as JSON", "A saída da escrita, em JSON")) {}
            }
        }
        (command(run, "resume", &create_body("repeat"), "", t.say("It did not: send again", "Não aconteceu: enviar de novo")))
    }
}

pub fn render_restore_notice(t: Lang) -> Markup {
    html! { .notice.warn {
        b { (t.say("This run was restored from a backup, so each write ahead of it is in doubt.",
                   "Esta execução foi restaurada de um backup, então cada escrita à frente fica em dúvida.")) }
        label.check {
            input #send-rest type="checkbox";
            (t.say("None of them was made: send them without asking", "Nenhuma foi feita: enviar sem perguntar"))
        }
    } }
}

/// A run is resumed with the flow that it had, unless the person asks for the file's `current` one.
pub fn correction(run: &RunResult, own: &Version, current: Option<&Version>, t: Lang) -> Markup {
    let current = current.filter(|current| run.can_reopen() && current.name != own.name);
    html! { @if let Some(current) = current {
        .notice.busy {
            b { (t.say("The flow has changed since this run.", "O fluxo mudou desde esta execução.")) }
            @if own.program.tree_difference(&current.program).is_none() {
                label.check {
                    input #current-flow type="checkbox";
                    (t.say("Go on with the flow as it is now", "Continuar com o fluxo como está agora"))
                }
            } @else {
                p { (t.say("Its steps are no longer the same, so this run can only go on with the old version.",
                           "As etapas já não são as mesmas, então esta execução só continua com a versão antiga.")) }
            }
        }
    } }
}

pub fn variables(run: &RunResult, t: Lang) -> Markup {
    let all = run.vars.as_object().filter(|all| !all.is_empty());
    html! {
        @if let Some(all) = all {
            h2 { (t.say("Variables", "Variáveis")) }
            dl.variables { @for (name, value) in all { dt { code { (name) } } dd { (data(value)) } } }
        }
        @if !run.output.is_null() { h2 { (t.say("Output", "Saída")) } (data(&run.output)) }
    }
}
