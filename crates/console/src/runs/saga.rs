//! The state of a saga that has not completed, and what a resume would do with it.

use super::overview::command;
use crate::lang::Lang;
use maud::{Markup, html};
use retoma_machine::SagaStatus;
use retoma_runtime::RunResult;

pub fn describe_status(status: SagaStatus, t: Lang) -> &'static str {
    match status {
        SagaStatus::Compensated => t.say("The saga is compensated.", "A saga foi compensada."),
        SagaStatus::Open => t.say(
            "The saga is neither finished nor compensated, so the effects of its passed steps are standing.",
            "A saga não foi concluída nem compensada, então os efeitos das etapas que passaram permanecem.",
        ),
        SagaStatus::Compensating => {
            t.say("The saga is not fully compensated yet.", "A saga ainda não foi toda compensada.")
        }
    }
}

pub fn get_resume_label(run: &RunResult, t: Lang) -> &'static str {
    match run.saga {
        Some(SagaStatus::Compensated) => t.say("Restart the saga", "Recomeçar a saga"),
        Some(SagaStatus::Compensating) => t.say("Go on compensating", "Continuar compensando"),
        Some(SagaStatus::Open) | None => t.say("Resume", "Retomar"),
    }
}

/// `has_doubt` is whether a write in doubt waits for an answer.
pub fn render_notice(run: &RunResult, has_doubt: bool, t: Lang) -> Markup {
    let Some(status) = run.saga else { return html! {} };
    let advice = match status {
        SagaStatus::Compensated => t.say(
            "A resume restarts it from its first step, with new idempotency keys.",
            "Uma retomada a recomeça da primeira etapa, com novas chaves de idempotência.",
        ),
        _ if has_doubt => t.say(
            "Nothing more is compensated until the write in doubt is answered.",
            "Nada mais é compensado até que se responda sobre a escrita em dúvida.",
        ),
        SagaStatus::Open => t.say(
            "A resume goes forward. Undoing runs the compensations and cancels the run.",
            "Uma retomada segue em frente. Desfazer executa as compensações e cancela a execução.",
        ),
        SagaStatus::Compensating => t.say(
            "A resume goes on with the compensations that have not passed.",
            "Uma retomada continua com as compensações que não passaram.",
        ),
    };
    html! { #saga.notice.warn {
        b { (describe_status(status, t)) }
        @if run.can_reopen() {
            p { (advice) }
            @if status == SagaStatus::Open { (render_undo(run, has_doubt, t)) }
        }
    } }
}

/// The answer about a write in doubt resumes the run, so the choice to undo has to go with it.
fn render_undo(run: &RunResult, has_doubt: bool, t: Lang) -> Markup {
    let question = t.say("Compensate the saga and cancel the run?", "Compensar a saga e cancelar a execução?");
    html! {
        @if has_doubt {
            label.check {
                input #undo-saga type="checkbox";
                (t.say("After the answer, undo the saga instead of going forward",
                       "Depois da resposta, desfazer a saga em vez de seguir em frente"))
            }
        } @else {
            .tools data-question=(question) {
                (command(run, "resume", r#"{"undo":true}"#, "danger", t.say("Undo the saga", "Desfazer a saga")))
            }
        }
    }
}
