//! The page behind a mailed link. It needs no session, and shows only its own question.

use super::form::{self, Entries};
use super::{describe_closed, send_answer};
use crate::Shared;
use crate::lang::say;
use crate::layout::{document, language_link};
use crate::web::{Answer, Refusal, Visit, encoded};
use axum::Form;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use retoma_model::Role;
use retoma_runtime::{Actor, OpenQuestion, Via};
use retoma_server::App;
use serde::Deserialize;

pub const MAX_FORM_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
pub struct Link {
    run: String,
    number: u32,
    address: String,
    signature: String,
}

impl Link {
    fn is_signed(&self, app: &App) -> bool {
        app.engine.links.is_question_link(&self.run, self.number.into(), &self.address, &self.signature)
    }

    async fn find_question(&self, app: &App) -> Answer<Option<OpenQuestion>> {
        let question = app.engine.repository.get_question(&self.run, self.number.into()).await?;
        Ok(question.map(|question| question.into_inner()))
    }
}

/// It changes nothing, since mail scanners follow links.
pub async fn show(State(console): Shared, visit: Visit, Path(link): Path<Link>) -> Answer<Response> {
    if !link.is_signed(&console.app) {
        return Ok(render_invalid(&visit));
    }
    let content = match link.find_question(&console.app).await? {
        Some(question) => render_form(&visit, &link, &question, &Entries::default()),
        None => render_notice("idle", describe_closed(visit.t)),
    };
    Ok(render_page(&visit, StatusCode::OK, content))
}

pub async fn post_answer(
    State(console): Shared,
    visit: Visit,
    Path(link): Path<Link>,
    Form(entries): Form<Entries>,
) -> Answer<Response> {
    let (app, t) = (&console.app, visit.t);
    if !link.is_signed(app) {
        return Ok(render_invalid(&visit));
    }
    let render_closed = || render_page(&visit, StatusCode::CONFLICT, render_notice("warn", describe_closed(t)));
    let Some(question) = link.find_question(app).await? else { return Ok(render_closed()) };
    let actor = Actor::new_person(&link.address, Role::Operator, Via::Link);
    let text = match send_answer(app, &actor, &question, &entries, t).await {
        Ok(true) => t.say("Your approval is recorded.", "Sua aprovação foi registrada."),
        Ok(false) => t.say("Your rejection is recorded.", "Sua rejeição foi registrada."),
        Err(Refusal(problem)) if problem.status() == StatusCode::CONFLICT => return Ok(render_closed()),
        Err(Refusal(problem)) => {
            let content =
                html! { (render_notice("bad", problem.detail())) (render_form(&visit, &link, &question, &entries)) };
            return Ok(render_page(&visit, problem.status(), content));
        }
    };
    Ok(render_page(&visit, StatusCode::OK, render_notice("good", text)))
}

pub async fn get_picture(State(console): Shared, Path(link): Path<Link>) -> Answer<Response> {
    let png = match link.is_signed(&console.app) {
        true => console.app.engine.get_question_screenshot(&link.run, link.number.into()).await?,
        false => None,
    };
    Ok(png.map(|png| ([(CONTENT_TYPE, "image/png")], png)).ok_or(StatusCode::NOT_FOUND).into_response())
}

fn render_form(visit: &Visit, link: &Link, question: &OpenQuestion, entries: &Entries) -> Markup {
    let (t, Link { run, number, address, signature }) = (visit.t, link);
    let picture_url = format!("/answers/{run}/{number}/{}/{signature}/picture", encoded(address));
    let identity = html! { small { (say!(t, "You answer as {address}.", "Você responde como {address}.")) } };
    html! { form.answer method="post" autocomplete="off" { (form::render(question, &picture_url, entries, identity, t)) } }
}

fn render_notice(tone: &str, text: &str) -> Markup {
    html! { p class={ "notice " (tone) } role="status" { (text) } }
}

fn render_invalid(visit: &Visit) -> Response {
    let text = visit.t.say(
        "This link is not valid. Check that it was copied whole.",
        "Este link não é válido. Confira se ele foi copiado por inteiro.",
    );
    render_page(visit, StatusCode::NOT_FOUND, render_notice("bad", text))
}

fn render_page(visit: &Visit, status: StatusCode, content: Markup) -> Response {
    let title = visit.t.say("Question", "Pergunta");
    let body = html! { main { .card.linked { header { h1 { (title) } (language_link(visit)) } (content) } } };
    (status, document(visit.t, title, body)).into_response()
}
