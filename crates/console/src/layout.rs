//! The frame around every page, and the small parts that pages share.

use crate::lang::Lang;
use crate::web::{Visit, encoded};
use maud::{DOCTYPE, Markup, html};
use retoma_machine::Status;
use retoma_model::truncate_text;
use retoma_model::{Millis, Role};
use serde_json::Value;

/// Data longer than this is cut short on a page. The API has all of it.
const LONGEST_SHOWN: usize = 4000;

pub fn document(t: Lang, title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang=(t.tag()) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Retoma" }
                link rel="icon" href="/assets/icon.svg";
                @for name in ["base", "pages", "picture"] { link rel="stylesheet" href={ "/assets/" (name) ".css" }; }
                @for name in ["forms", "fields", "live", "canvas", "editor"] {
                    script type="module" src={ "/assets/" (name) ".js" } {}
                }
            }
            body { (body) }
        }
    }
}

pub fn page(visit: &Visit, title: &str, content: Markup) -> Markup {
    let (t, grant) = (visit.t, visit.actor.as_ref().map(|actor| &actor.grant));
    let is_in = |paths: &[&str]| paths.iter().any(|path| visit.here.starts_with(path));
    let body = html! {
        a.skip href="#main" { (t.say("Skip to the content", "Ir para o conteúdo")) }
        header.top {
            a.brand href="/" { img src="/assets/icon.svg" alt=""; span { "Retoma" } }
            nav.tabs {
                (tab("/", visit.here == "/" || is_in(&["/flows"]), t.say("Flows", "Fluxos")))
                (tab("/runs", is_in(&["/runs"]), t.say("Runs", "Execuções")))
                (tab("/attention", is_in(&["/attention"]), t.say("Attention", "Pendências")))
                @if visit.has_deployments && grant.is_some_and(|grant| grant.flows.is_empty()) {
                    (tab("/deployments", is_in(&["/deployments"]), t.say("Deployments", "Implantações")))
                }
                @if grant.is_some_and(|grant| grant.role == Role::Admin) {
                    (tab("/people", is_in(&["/people", "/secrets", "/audit"]), t.say("Admin", "Administração")))
                }
            }
            (language_link(visit))
            @if let Some(actor) = visit.actor.as_ref().filter(|actor| !actor.is_token) { a.button.quiet.account href="/account" { (actor.name) } }
            form method="post" action="/sign-out" { button.quiet { (t.say("Sign out", "Sair")) } }
        }
        p #offline.notice.warn hidden role="status" {
            (t.say("The server does not answer. Trying again…", "O servidor não responde. Tentando de novo…"))
        }
        main #main data-role=[grant.map(|grant| grant.role.as_str())] { (content) }
        dialog #review.wide aria-label=(t.say("Review the change", "Revise a alteração")) {}
        dialog #refusal role="alertdialog" aria-labelledby="refusal-title"
            data-offline=(t.say(
                "The server does not answer. What you typed is still here: try again in a moment.",
                "O servidor não responde. O que você digitou continua aqui: tente de novo em instantes.",
            ))
            data-expired=(t.say(
                "Your session has ended. Sign in again in another tab, and then try again here.",
                "Sua sessão terminou. Entre de novo em outra aba e depois tente novamente aqui.",
            ))
            data-forbidden=(t.say("Your role does not allow that.", "Seu papel não permite isso."))
            data-stale=(t.say(
                "This page is out of date, so nothing was done. Reload it.",
                "Esta página está desatualizada, então nada foi feito. Recarregue-a.",
            ))
            data-in_doubt=(t.say("Answer for the write in doubt first.", "Responda antes sobre a escrita em dúvida."))
            data-bad_rows=(t.say(
                "The correction was refused, and nothing was sent. Keep each row's key and columns.",
                "A correção foi recusada, e nada foi enviado. Mantenha a chave e as colunas de cada linha.",
            ))
            data-source_changed=(t.say(
                "The source table has changed. Upload it as a corrected sheet.",
                "A tabela de origem mudou. Envie-a como planilha corrigida.",
            ))
            data-needs_output=(t.say(
                "The step's compensation reads its reply. Give that under “With its output”, and answer again.",
                "A compensação da etapa lê a resposta dela. Informe-a em “Com a saída” e responda de novo.",
            ))
            data-skips_compensation=(t.say(
                "That would skip a step of a compensation and leave its effect standing, so nothing was done.",
                "Isso pularia uma etapa de uma compensação, e o efeito permaneceria, então nada foi feito.",
            ))
            data-invalid_output=(t.say("The output is not JSON, so nothing was done.", "A saída não é JSON, então nada foi feito."))
            data-unselected=(t.say("Select an item first.", "Selecione um item antes."))
            data-unsaved=(t.say(
                "The form has changes that are not saved. Save them first, or reload the page to drop them.",
                "O formulário tem alterações não salvas. Salve-as antes, ou recarregue a página para descartá-las.",
            )) {
            h2 #refusal-title { (t.say("That did not work", "Não deu certo")) }
            p {}
            .actions { (close_button(t)) }
        }
    };
    document(t, title, body)
}

pub fn language_link(visit: &Visit) -> Markup {
    let other = visit.t.say(Lang::Portuguese, Lang::English);
    html! {
        a.button.quiet lang=(other.tag()) href={ "/language?language=" (other.tag()) "&then=" (encoded(&visit.here)) } {
            (other.say("English", "Português"))
        }
    }
}

pub fn tab(url: &str, is_current: bool, label: &str) -> Markup {
    html! { a href=(url) aria-current=[is_current.then_some("page")] { (label) } }
}

pub fn close_button(t: Lang) -> Markup {
    html! { button type="button" data-close { (t.say("Close", "Fechar")) } }
}

/// Posts the chosen file to `url`, followed by the file's extension.
pub fn file_button(url: &str, label: &str, status: &str) -> Markup {
    html! { label.button.upload { (label) input type="file" data-upload=(url); } small role="status" { (status) } }
}

/// A required field. `id` is also its name, without anything before a dash.
pub fn render_input(id: &str, label: &str, kind: &str, autocomplete: &str, value: &str) -> Markup {
    let name = id.rsplit('-').next();
    html! { .field { label for=(id) { (label) } input id=(id) name=[name] type=(kind) value=(value) autocomplete=(autocomplete) required; } }
}

pub fn render_table(titles: &[&str], rows: Markup) -> Markup {
    html! { .card.table { table.stacking { thead { tr { @for title in titles { th { (title) } } } } tbody { (rows) } } } }
}

pub fn empty(title: &str, text: &str) -> Markup {
    html! { .empty { h2 { (title) } p { (text) } } }
}

/// The class that colours a status.
pub fn tone(status: Status) -> &'static str {
    match status {
        Status::Queued | Status::Running | Status::Waiting => "busy",
        Status::Succeeded => "good",
        Status::Partial => "warn",
        Status::Failed | Status::Terminated => "bad",
        Status::Cancelled => "idle",
    }
}

pub fn badge(status: Status, t: Lang) -> Markup {
    html! { span class={ "badge " (tone(status)) } data-status=(status.as_str()) { (t.status(status)) } }
}

/// In UTC, until a script puts it in the reader's zone.
pub fn time(at: Millis) -> Markup {
    let moment = jiff::Timestamp::from_millisecond(at as i64).unwrap_or_default();
    html! { time datetime=(moment) { (format!("{moment:.0}")) } }
}

/// Text whose `backticks` mark code. With one unpaired, they are just text.
pub fn with_code(text: &str) -> Markup {
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! { @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn data(value: &Value) -> Markup {
    html! {
        pre.data tabindex="0" {
            (truncate_text(&value.as_str().map_or_else(|| format!("{value:#}"), String::from), LONGEST_SHOWN))
        }
    }
}
