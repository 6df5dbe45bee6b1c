//! A user's own page.

use crate::Shared;
use crate::admin::describe_flows;
use crate::layout::{page, render_input};
use crate::web::{Answer, Refusal, Visit, done};
use axum::Form;
use axum::extract::State;
use axum::response::Response;
use maud::html;
use retoma_runtime::PrincipalKind;
use retoma_server::Caller;
use serde::Deserialize;

pub async fn show_account(State(console): Shared, visit: Visit, Caller(actor): Caller) -> Answer {
    let (t, user) = (visit.t, console.app.engine.repository.get_people().get_user(&actor.name).await.ok());
    let content = html! {
        header.heading { h1 { (actor.name) } }
        p { (t.choice(actor.grant.role.as_str())) " · " (describe_flows(&actor.grant, t)) }
        @if user.is_some_and(|user| user.kind == PrincipalKind::User) {
            form.card.own data-send method="post" action="/account" {
                (render_input("current", t.say("Current password", "Senha atual"), "password", "current-password", ""))
                (render_input("new", t.say("New password", "Nova senha"), "password", "new-password", ""))
                small { (t.say("At least 12 characters. All your sessions end.", "Pelo menos 12 caracteres. Todas as suas sessões terminam.")) }
                .actions { button.primary { (t.say("Change the password", "Trocar a senha")) } }
            }
        }
    };
    Ok(page(&visit, &actor.name, content))
}

#[derive(Deserialize)]
pub struct Passwords {
    current: String,
    new: String,
}

pub async fn change_password(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Caller(actor): Caller,
    Form(form): Form<Passwords>,
) -> Answer<Response> {
    if !console.app.engine.repository.get_people().change_own_password(&actor, &form.current, &form.new).await? {
        return Err(Refusal::invalid(t.say("The current password is wrong.", "A senha atual está errada.")));
    }
    console.app.auth.clear_cache();
    Ok(done("/sign-in"))
}
