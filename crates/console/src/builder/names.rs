//! The placeholders that a step can use, which its form offers to insert.

use super::draft::real_inside;
use super::subject::Subject;
use crate::lang::Lang;
use maud::{Markup, html};
use retoma_flow::{ForEach, Kind, Place, StepId};
use serde_json::{Value, json};

const MAX_COLUMNS: usize = 100;

pub fn render(subject: &Subject, id: StepId, t: Lang) -> Markup {
    html! { details.names open {
        summary { (t.say("Names to insert", "Nomes para inserir")) }
        .chips { @for name in list_placeholders(subject, id) { button.chip type="button" data-insert=(name) { (name) } } }
    } }
}

fn list_placeholders(subject: &Subject, id: StepId) -> Vec<String> {
    let (program, mut all) = (subject.program(), Vec::new());
    let places = program.places_around(id);
    let is_in_detour = matches!(places.first(), Some(Place::Detour(_)));
    for (other, step) in program.flows[0].all.clone().map(|other| (other, &program.steps[other])).rev() {
        if let (Kind::ForEach(each), true) = (&step.kind, is_in_detour || step.inside.contains(&id)) {
            all.push(format!("{{{}}}", each.variable));
            all.extend(list_columns(subject, each).iter().map(|column| format_column(&each.variable, column)));
        } else if other < id || is_in_detour && other != id {
            let set = if let Kind::Set(values) | Kind::Append(values) = &step.kind { &values[..] } else { &[] };
            all.extend(set.iter().map(|(name, _)| name).chain(&step.save).map(|name| format!("{{{name}}}")));
        }
    }
    let flow = subject.draft.document().ok().and_then(|document| document.value("")).unwrap_or_default();
    all.extend(flow["vars"].as_object().into_iter().flatten().map(|(name, _)| format!("{{{name}}}")));
    let secrets = flow["secrets"].as_array().into_iter().flatten().filter_map(Value::as_str);
    all.extend(secrets.map(|name| format!("{{{{ secrets.{name} }}}}")));
    all.extend(
        ["{{ message }}", "{{ input }}", "{processName}", "{errorStep}", "{errorDescription}"].map(String::from),
    );
    let mut seen = std::collections::HashSet::new();
    all.retain(|name| seen.insert(name.clone()));
    all
}

/// Those of a list or a file that the flow names literally.
fn list_columns(subject: &Subject, each: &ForEach) -> Vec<String> {
    let (config, directory) = (&each.source.written, subject.draft.source().get_directory());
    let is_readable = config["path"]
        .as_str()
        .is_some_and(|path| real_inside(&subject.draft.directory, &directory.join(path)).is_some());
    let rows =
        if is_readable { retoma_steps::read_first_rows(config, directory, 1).unwrap_or_default() } else { Vec::new() };
    let first = rows.first().unwrap_or(&config[0]);
    first.as_object().into_iter().flatten().take(MAX_COLUMNS).map(|(name, _)| name.clone()).collect()
}

fn format_column(variable: &str, column: &str) -> String {
    let is_word =
        |word: &str| word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    match column.split(' ').all(is_word) {
        true => format!("{{{variable}.{column}}}"),
        false => format!("{{{{ vars[{}][{}] }}}}", json!(variable), json!(column)),
    }
}
