//! The files that a run has made: those in its own directory, its reports, and what its steps first wrote.

use crate::Shared;
use crate::builder::real_inside;
use crate::lang::Lang;
use crate::web::{Answer, Refusal, Visit, encoded};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};
use retoma_flow::{Kind, Program, Step};
use retoma_runtime::RunSamples;
use retoma_server::{App, create_download};
use std::collections::BTreeMap;
use std::path::PathBuf;

const MAX_FILE_COUNT: usize = 200;

/// By name, with no path for one that is only in the store. A file outside the run's directory and the flows directory is left out.
pub async fn list_files(
    app: &App,
    run: &str,
    program: &Program,
    samples: &RunSamples,
) -> Answer<BTreeMap<String, Option<PathBuf>>> {
    let stored = app.engine.list_stored_files(run).await?;
    let own_directory = app.engine.repository.get_run_directory(run).canonicalize().ok().filter(|_| stored.is_none());
    let entries = own_directory.iter().filter_map(|directory| directory.read_dir().ok()).flatten().flatten();
    let find_output = |step: &Step| {
        let path = match &step.kind {
            Kind::ForEach(each) => each.report.as_ref()?.literal()?.as_str(),
            Kind::Work(work) => {
                (work.kind.get_output_file)(&samples.steps.iter().find(|exchange| exchange.step == step.name)?.reply)
            }
            _ => None,
        };
        Some(program.sources[step.span.file].get_directory().join(path?))
    };
    let to_entry = |path: PathBuf| {
        let name = path.file_name()?.to_str().filter(|name| !name.starts_with('.'))?.to_owned();
        let real = own_directory.iter().chain([&app.flows.path]).find_map(|directory| real_inside(directory, &path))?;
        real.is_file().then_some((name, Some(real)))
    };
    let paths = program.steps.iter().filter_map(find_output).chain(entries.map(|entry| entry.path()));
    Ok(paths
        .filter_map(to_entry)
        .chain(stored.into_iter().flatten().map(|name| (name, None)))
        .take(MAX_FILE_COUNT)
        .collect())
}

pub fn render(run: &str, files: &BTreeMap<String, Option<PathBuf>>, t: Lang) -> Markup {
    html! { @if !files.is_empty() {
        h2 { (t.say("Files, as they are now", "Arquivos, como estão agora")) }
        .tools { @for name in files.keys() { a.button href={ "/runs/" (run) "/files/" (encoded(name)) } { (name) } } }
    } }
}

pub async fn download(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Path((run, name)): Path<(String, String)>,
) -> Answer<Response> {
    let (version, samples) = (console.app.engine.get_version(&run).await?, console.app.engine.get_samples(&run).await?);
    let path = list_files(&console.app, &run, &version.program, &samples).await?.remove(&name);
    let missing =
        || Refusal::new(StatusCode::NOT_FOUND, t.say("The run has no such file.", "A execução não tem esse arquivo."));
    let (engine, directory) = (&console.app.engine, console.app.engine.repository.create_temporary_directory(&run)?);
    let path = match path.ok_or_else(missing)? {
        Some(path) => path,
        None => engine.fetch_stored_file(&run, &name, directory.path()).await.map(|()| directory.path().join(&name))?,
    };
    create_download(&path, &name, "application/octet-stream").await.map_err(Refusal::internal)
}
