//! The pages of an admin.

pub mod audit;
pub mod people;
pub mod secrets;

use crate::lang::Lang;
use crate::layout::{page, tab};
use crate::web::Visit;
use maud::{Markup, html};
use retoma_runtime::Grant;

fn render_page(visit: &Visit, path: &str, content: Markup) -> Markup {
    let t = visit.t;
    let views = [
        ("/people", t.say("People", "Pessoas")),
        ("/secrets", t.say("Secrets", "Segredos")),
        ("/audit", t.say("Audit log", "Auditoria")),
    ];
    let title = t.say("Admin", "Administração");
    let heading = html! { header.heading { h1 { (title) } nav.tabs { @for (own, label) in views { (tab(own, own == path, label)) } } } };
    page(visit, title, html! { (heading) (content) })
}

/// A button that asks first, and then sends `operation` for `name` to the page's own path.
fn render_removal(path: &str, [operation, name]: [&str; 2], label: &str, question: &str) -> Markup {
    html! { form data-send method="post" action=(path) {
        input type="hidden" name="name" value=(name);
        button.danger name="operation" value=(operation) data-question=(question) aria-label={ (label) " " (name) } { (label) }
    } }
}

pub fn describe_flows(grant: &Grant, t: Lang) -> String {
    if grant.flows.is_empty() { t.say("all flows", "todos os fluxos").into() } else { grant.flows.join(", ") }
}
