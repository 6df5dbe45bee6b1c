//! Answering the questions that runs put to people.

mod form;
pub mod link;

use crate::Shared;
use crate::lang::{Lang, say};
use crate::web::{Answer, Refusal, Visit, done};
use axum::Form;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use form::Entries;
use maud::{Markup, html};
use retoma_runtime::{Actor, OpenQuestion};
use retoma_server::{App, Caller};

/// The form on a run's page.
pub fn render_form(question: &OpenQuestion, actor: &Actor, t: Lang) -> Markup {
    let (number, url) = (question.number, format!("/runs/{}/questions/{}", question.run, question.number));
    let identity = html! {
        @if let Some(role) = question.approvers.role.map(|role| t.choice(role.as_str())) {
            small { (say!(t, "It needs the role {role}.", "Exige o papel {role}.")) }
        }
        @if let Some(starter) = question.started_by.as_ref().filter(|_| question.approvers.exclude_starter) {
            small { (say!(t, "{starter} started the run, and may not answer.", "{starter} iniciou a execução, e não pode responder.")) }
        }
        @if actor.is_token { .field {
            label for={ "by-" (number) } { (t.say("Your name", "Seu nome")) }
            input id={ "by-" (number) } name="by" autocomplete="name";
        } }
    };
    html! {
        form.card.answer id={ "question-" (number) } data-keyed data-send method="post" action=(url) autocomplete="off" {
            (form::render(question, &format!("/api{url}/picture"), &Entries::default(), identity, t))
        }
    }
}

pub async fn post_answer(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Caller(actor): Caller,
    Path((run, number)): Path<(String, u32)>,
    Form(entries): Form<Entries>,
) -> Answer<Response> {
    let question = console.app.engine.repository.get_question(&run, number.into()).await?;
    let question = question.ok_or_else(|| Refusal::new(StatusCode::CONFLICT, describe_closed(t)))?;
    send_answer(&console.app, &actor, &question, &entries, t).await?;
    Ok(done(&format!("/runs/{run}")))
}

/// Returns whether the answer approves.
async fn send_answer(app: &App, actor: &Actor, question: &OpenQuestion, entries: &Entries, t: Lang) -> Answer<bool> {
    let request = entries.create_request(question, t)?;
    let approved = request.approved;
    app.scheduler.send_signal(app.engine.prepare_answer(actor, &question.run, question.number, request).await?).await?;
    Ok(approved)
}

fn describe_closed(t: Lang) -> &'static str {
    t.say(
        "This question is no longer open. It has been answered, or the run has stopped waiting for it.",
        "Esta pergunta não está mais aberta. Ela já foi respondida, ou a execução deixou de esperar por ela.",
    )
}
