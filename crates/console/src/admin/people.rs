//! Users and API tokens.

use super::{describe_flows, render_page, render_removal};
use crate::Shared;
use crate::lang::{Lang, say};
use crate::layout::{close_button, render_input, render_table, time};
use crate::web::{Answer, Refusal, Visit, done};
use axum::Form;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use retoma_model::Role;
use retoma_runtime::{Grant, Principal, PrincipalKind};
use retoma_server::Caller;
use serde::Deserialize;

pub async fn show_people(State(console): Shared, visit: Visit) -> Answer {
    let (t, all) = (visit.t, console.app.engine.repository.get_people().list().await?);
    let (tokens, users): (Vec<_>, Vec<_>) = all.iter().partition(|principal| principal.kind == PrincipalKind::Token);
    let titles = t.say(["Name", "Role", "Flows", "Created", ""], ["Nome", "Papel", "Fluxos", "Criado", ""]);
    let render_rows = |list: &[&Principal]| html! { @for (index, principal) in list.iter().enumerate() { (render_row(principal, index, t)) } };
    let content = html! {
        header.heading { h2 { (t.say("Users", "Usuários")) } button.primary data-open="user" { (t.say("New user", "Novo usuário")) } }
        #users { (render_table(&titles, render_rows(&users))) }
        header.heading { h2 { (t.say("API tokens", "Tokens de API")) } button data-open="token" { (t.say("New token", "Novo token")) } }
        #tokens data-live="2000" { (render_table(&titles, render_rows(&tokens))) }
        (render_dialog("user", t.say("New user", "Novo usuário"), None, t))
        (render_dialog("token", t.say("New token", "Novo token"), None, t))
        @for (index, user) in users.iter().enumerate().filter(|(_, user)| user.kind == PrincipalKind::User) {
            (render_dialog(&format!("user{index}"), &user.name, Some(user), t))
        }
    };
    Ok(render_page(&visit, "/people", content))
}

fn render_row(principal: &Principal, index: usize, t: Lang) -> Markup {
    let (name, kind) = (&principal.name, principal.kind);
    let question = say!(t, "End all access of {name}?", "Encerrar todo o acesso de {name}?");
    let (operation, label) = if kind == PrincipalKind::Token {
        ("revoke", t.say("Revoke", "Revogar"))
    } else {
        ("remove", t.say("Remove", "Remover"))
    };
    html! { tr {
        td { strong { (name) } @if kind == PrincipalKind::Sso { small { (t.say("single sign-on", "login único")) } } }
        td { (t.choice(principal.grant.role.as_str())) }
        td { (describe_flows(&principal.grant, t)) }
        td { (time(principal.created_at)) }
        td { .tools {
            @if kind == PrincipalKind::User {
                button data-open={ "user" (index) } aria-label={ (t.say("Change", "Alterar")) " " (name) } { (t.say("Change", "Alterar")) }
            }
            (render_removal("/people", [operation, name], label, &question))
        } }
    } }
}

/// Without `user`, it creates what `id` names.
fn render_dialog(id: &str, title: &str, user: Option<&Principal>, t: Lang) -> Markup {
    let get_id = |field| format!("{id}-{field}");
    html! { dialog id=(id) aria-label=(title) { form data-send method="post" action="/people" autocomplete="off" {
        h2 { (title) }
        input type="hidden" name="operation" value=(if user.is_some() { "change" } else { id });
        @if let Some(user) = user { input type="hidden" name="name" value=(user.name); }
        @else { (render_input(&get_id("name"), t.say("Name", "Nome"), "text", "off", "")) }
        .field {
            label for=(get_id("role")) { (t.say("Role", "Papel")) }
            select id=(get_id("role")) name="role" { @for role in Role::ALL {
                option value=(role) selected[user.is_some_and(|user| user.grant.role == role)] { (t.choice(role.as_str())) }
            } }
        }
        .field {
            label for=(get_id("flows")) { (t.say("Only these flows", "Somente estes fluxos")) }
            input id=(get_id("flows")) name="flows" value=[user.map(|user| user.grant.flows.join(", "))];
            small { (t.say("Names with commas between them. Empty: all flows.", "Nomes separados por vírgula. Vazio: todos os fluxos.")) }
        }
        @if id != "token" { .field {
            label for=(get_id("password")) { (t.say("Password", "Senha")) }
            input id=(get_id("password")) name="password" type="password" minlength="12" autocomplete="new-password" required[user.is_none()];
            @if user.is_some() { small { (t.say("Empty: it stays as it is.", "Vazia: continua como está.")) } }
        } }
        .actions { (close_button(t)) button.primary { (t.say("Save", "Salvar")) } }
    } } }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Change {
    operation: String,
    name: String,
    role: String,
    flows: String,
    password: String,
}

pub async fn change_people(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Caller(actor): Caller,
    Form(form): Form<Change>,
) -> Answer<Response> {
    let (people, name) = (console.app.engine.repository.get_people(), &form.name);
    let flows = form.flows.split(',').map(str::trim).filter(|flow| !flow.is_empty()).map(String::from).collect();
    let grant = form.role.parse().map(|role| Grant { role, flows }).map_err(Refusal::invalid);
    match &*form.operation {
        "token" => return Ok(render_token(&people.create_token(&actor, name, &grant?).await?, t).into_response()),
        "user" => people.add_user(&actor, name, &grant?, &form.password).await?,
        "remove" | "revoke" => people.remove(&actor, name, form.operation == "revoke").await?,
        _ => {
            let grant = grant?;
            if people.get_user(name).await?.grant != grant {
                people.set_grant(&actor, name, &grant).await?;
            }
            if !form.password.is_empty() {
                people.set_password(&actor, name, &form.password).await?;
            }
        }
    }
    console.app.auth.clear_cache();
    Ok(done("/people"))
}

fn render_token(token: &str, t: Lang) -> Markup {
    html! {
        h2 { (t.say("Copy the token now", "Copie o token agora")) }
        p { (t.say("It is not shown again.", "Ele não será mostrado de novo.")) }
        pre.data #new-token tabindex="0" { (token) }
        .actions { a.button href="/people" { (t.say("Done", "Pronto")) } }
    }
}
