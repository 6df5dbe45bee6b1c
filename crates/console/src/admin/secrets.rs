//! Secrets, which can be set and never read.

use super::{render_page, render_removal};
use crate::Shared;
use crate::lang::say;
use crate::layout::{render_input, render_table};
use crate::web::{Answer, Visit, done};
use axum::Form;
use axum::extract::State;
use axum::response::Response;
use maud::html;
use retoma_server::Caller;
use serde::Deserialize;
use std::collections::BTreeMap;

pub async fn show_secrets(State(console): Shared, visit: Visit) -> Answer {
    let (t, stored) = (visit.t, console.app.engine.vault.get_secret_names().await?);
    let mut flows_by_secret: BTreeMap<_, Vec<_>> = stored.iter().map(|name| (name.clone(), Vec::new())).collect();
    for file in console.app.flows.all() {
        let names = file.version.iter().flat_map(|version| &version.program.settings.secrets);
        names.for_each(|name| flows_by_secret.entry(name.clone()).or_default().push(file.name.clone()));
    }
    let rows = html! { @for (name, flows) in &flows_by_secret { tr {
        td { code { (name) } }
        td {
            @if std::env::var_os(name).is_some_and(|value| !value.is_empty()) {
                span.badge.warn[stored.contains(name)] { (t.say("From this node's environment", "Do ambiente deste nó")) }
            } @else if stored.contains(name) { span.badge.good { (t.say("Stored", "Guardado")) } }
            @else { span.badge.bad { (t.say("Not set", "Não definido")) } }
        }
        td { (flows.join(", ")) }
        td { @if stored.contains(name) {
            (render_removal("/secrets", ["remove", name], t.say("Remove", "Remover"), &say!(t, "Remove {name}?", "Remover {name}?")))
        } }
    } } };
    let content = html! {
        (render_table(&t.say(["Name", "Value", "Used by", ""], ["Nome", "Valor", "Usado por", ""]), rows))
        form.card data-send method="post" action="/secrets" autocomplete="off" {
            (render_input("name", t.say("Name", "Nome"), "text", "off", ""))
            .field {
                label for="value" { (t.say("Value", "Valor")) }
                textarea #value name="value" rows="2" spellcheck="false" required {}
                small { (t.say(
                    "No page shows it again. An environment variable of the same name comes first.",
                    "Nenhuma página o mostra de novo. Uma variável de ambiente de mesmo nome tem prioridade.",
                )) }
            }
            .actions { button.primary { (t.say("Set the secret", "Definir o segredo")) } }
        }
    };
    Ok(render_page(&visit, "/secrets", content))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Change {
    operation: String,
    name: String,
    value: String,
}

pub async fn change_secret(
    State(console): Shared,
    Caller(actor): Caller,
    Form(form): Form<Change>,
) -> Answer<Response> {
    let vault = &console.app.engine.vault;
    match &*form.operation {
        "remove" => vault.remove_secret(&actor, &form.name).await?,
        _ => {
            vault.set_secret(&actor, form.name.trim(), form.value.replace("\r\n", "\n").trim_end_matches('\n')).await?
        }
    }
    Ok(done("/secrets"))
}
