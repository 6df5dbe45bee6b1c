//! The list of flows with their health, and making a new one.

use crate::Shared;
use crate::lang::{Lang, say};
use crate::layout::{self, badge, close_button, empty, time, tone, with_code};
use crate::web::{Answer, Refusal, Visit, done, flow_url};
use axum::Form;
use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use retoma_flow::Gate;
use retoma_machine::Status;
use retoma_runtime::RunFilter;
use retoma_server::{App, Caller, FlowFile};
use serde::Deserialize;
use std::io::ErrorKind;

const CHARTED_RUNS: u64 = 20;
const LONGEST_NAME: usize = 80;

pub async fn page(State(console): Shared, visit: Visit, Caller(actor): Caller) -> Answer {
    let (t, mut rows) = (visit.t, Vec::new());
    for file in console.app.flows.list_covered(&actor.grant) {
        rows.push(row(&console.app, &file, t).await?);
    }
    let (title, new) = (t.say("Flows", "Fluxos"), t.say("New flow", "Novo fluxo"));
    let titles = [
        t.say("Flow", "Fluxo"),
        t.say("Health", "Saúde"),
        t.say("Recent runs", "Execuções recentes"),
        t.say("Next run", "Próxima execução"),
    ];
    let content = html! {
        header.heading { h1 { (title) } button.primary data-open="create" { (new) } }
        #flows data-live="5000" {
            @if rows.is_empty() {
                (empty(t.say("No flows yet", "Ainda não há fluxos"),
                       t.say(
                           "Make one here, or put a YAML file in the server's directory.",
                           "Crie um aqui, ou ponha um arquivo YAML na pasta do servidor."
                       )))
            } @else {
                .card.table {
                    table.stacking {
                        thead { tr { @for title in titles { th { (title) } } } } tbody { @for row in rows { (row) } }
                    }
                }
            }
        }
        dialog #create aria-labelledby="create-title" {
            form data-send method="post" action="/flows" {
                h2 #create-title { (new) }
                .field {
                    label for="name" { (t.say("Name", "Nome")) }
                    input #name name="name" required maxlength=(LONGEST_NAME) autocomplete="off"
                        placeholder=(t.say("post-invoices", "lancar-notas"));
                    small { (name_rule(t)) }
                }
                .actions { (close_button(t)) button.primary { (t.say("Create", "Criar")) } }
            }
        }
    };
    Ok(layout::page(&visit, title, content))
}

async fn row(app: &App, file: &FlowFile, t: Lang) -> Answer {
    let repository = &app.engine.repository;
    let runs = repository.list_runs(RunFilter { flow: Some(&file.name), ..RunFilter::default() }, CHARTED_RUNS).await?;
    let runs: Vec<_> = runs.iter().filter_map(|run| Some((run, Status::parse(&run.status)?))).collect();
    let settings = file.version.as_ref().map(|version| &version.program.settings);
    let cron = settings.and_then(|settings| settings.cron.as_ref());
    let gates = gates(app, settings.map_or(&[], |settings| &settings.gates), t).await?;
    Ok(html! { tr {
        td {
            a href=(flow_url(&file.name)) { strong { (file.name) } }
            @if let Some(about) = settings.and_then(|settings| settings.description.as_ref()) { small { (about) } }
        }
        td {
            @match runs.iter().find(|(_, status)| !status.is_live()).or(runs.first()) {
                _ if file.problem.is_some() => {
                    span.badge.bad { (t.say("File refused", "Arquivo recusado")) }
                    small.problem {
                        (with_code(file.problem.iter().flat_map(|text| text.lines()).next().unwrap_or_default()))
                    }
                }
                Some((run, status)) => {
                    a href={ "/runs/" (run.id) } { (badge(*status, t)) } small { (time(run.updated_at)) }
                }
                None => span.badge.idle { (t.say("Never run", "Nunca executado")) },
            }
            (gates)
        }
        td { .chart { @for _ in runs.len() as u64..CHARTED_RUNS { span {} } @for (run, status) in runs.iter().rev() {
            a class=(tone(*status)) href={ "/runs/" (run.id) } tabindex="-1"
                title=(t.status(*status)) aria-label=(t.status(*status)) {}
        } } }
        td {
            @if let Some(cron) = cron {
                @if let Some(next) = cron.schedule.next_after(repository.now()) { (time(next)) }
                small { code { (cron.schedule.text) } }
            }
            @for (kind, problem) in file.version.iter().flat_map(|version| app.watch_problems.list(version)) {
                small { (if kind == "mail" { t.say("At each new mail", "A cada novo e-mail") } else { t.say("At each new file", "A cada novo arquivo") }) }
                @if let Some(problem) = problem {
                    span.badge.bad { (t.say("Trigger held up", "Gatilho parado")) } small.problem { (with_code(&problem)) }
                }
            }
        }
    } })
}

/// Whether each gate lets steps through now.
pub async fn gates(app: &App, gates: &[Gate], t: Lang) -> Answer<Markup> {
    let mut states = Vec::new();
    for gate in gates {
        states.push((&gate.name, app.engine.gates.get_state(gate).await?));
    }
    Ok(html! { @for (name, state) in states {
        @let errors = state.errors_in_a_row;
        p.gate {
            @if let Some(until) = state.closed_until {
                span.badge.bad { (say!(t, "Gate {name} is closed", "Portão {name} fechado")) }
                " " (t.say("next probe ", "próxima sondagem ")) (time(until))
            } @else {
                span.badge.good { (say!(t, "Gate {name} is open", "Portão {name} aberto")) }
                @if errors > 0 { " " (say!(t, "errors in a row: {errors}", "erros seguidos: {errors}")) }
            }
        }
    } })
}

fn name_rule(t: Lang) -> &'static str {
    t.say(
        "A name has letters, digits, - and _. It also names the file.",
        "O nome tem letras, dígitos, - e _. Também dá nome ao arquivo.",
    )
}

#[derive(Deserialize)]
pub struct NewFlow {
    name: String,
}

pub async fn create(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Caller(actor): Caller,
    Form(NewFlow { name }): Form<NewFlow>,
) -> Answer<Response> {
    let (app, name) = (&console.app, name.trim());
    if !(1..=LONGEST_NAME).contains(&name.chars().count())
        || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    {
        return Err(Refusal::invalid(name_rule(t)));
    }
    let taken = || Refusal::invalid(t.say("Another flow has that name.", "Outro fluxo já tem esse nome."));
    if app.flows.get(name).is_some() {
        return Err(taken());
    }
    let (_saving, path) = (console.saving.lock().await, app.flows.path.join(format!("{name}.yaml")));
    let deployment = app.flows.get_deployment();
    match path.symlink_metadata().map_err(|cause| cause.kind()) {
        Ok(_) => return Err(taken()),
        Err(ErrorKind::InvalidFilename) => {
            return Err(Refusal::invalid(t.say("That name is too long.", "Esse nome é longo demais.")));
        }
        Err(_) => app.flows.save(&actor, name, &path, b"steps: []\n".into(), deployment).await?,
    }
    Ok(done(&format!("{}?add=%2Fsteps%2F0", flow_url(name))))
}
