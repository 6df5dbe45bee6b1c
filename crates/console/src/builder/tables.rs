//! Uploads of the tables that a flow reads.

use super::draft::{Draft, real_inside};
use crate::Shared;
use crate::lang::{Lang, say};
use crate::layout::file_button;
use crate::web::{Answer, Refusal, Visit, blocking, flow_url};
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use maud::{Markup, html};
use retoma_flow::{Kind, StepId};
use retoma_server::{Caller, read_bytes};
use serde_json::Value;
use std::io;
use std::path::PathBuf;

const EXTENSIONS: [&str; 9] = ["csv", "tsv", "xlsx", "xls", "ods", "ofx", "json", "jsonl", "txt"];

/// The config of a step that reads a table, and its file, if the flow names one in the flows directory literally.
fn find_table(draft: &Draft, id: StepId) -> Option<(&Value, PathBuf)> {
    let step = draft.program().steps.get(id)?;
    let config = match &step.kind {
        Kind::ForEach(each) if each.rows.is_some() => &each.source.written,
        Kind::Work(work) if (work.kind.get_file)(&work.config.written).is_some() => &work.config.written,
        _ => return None,
    };
    let path = config["path"].as_str().filter(|path| !path.contains('{'))?;
    let path = draft.program().sources[step.span.file].get_directory().join(path);
    let is_table = EXTENSIONS.iter().any(|known| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(known)));
    is_table.then_some((config, real_inside(&draft.directory, path.parent()?)?.join(path.file_name()?)))
}

pub fn render_uploads(draft: &Draft, steps: impl Iterator<Item = StepId>, t: Lang) -> Markup {
    html! { @for (id, path) in steps.filter_map(|id| Some((id, find_table(draft, id)?.1))) {
        @let (url, name) = (format!("{}/tables/{}/{id}/", flow_url(&draft.file.name), draft.revision()), path.file_name().unwrap_or_default().display());
        @let state = if path.exists() { t.say("It replaces the file, for later runs too.", "Substitui o arquivo, também nas próximas execuções.") } else { t.say("The file is missing.", "O arquivo não existe.") };
        .field { (file_button(&url, &say!(t, "Upload {name}", "Enviar {name}"), state)) }
    } }
}

/// Nothing is replaced unless the step can read the upload. In a served directory, the previous file stays beside it as `NAME.bak`.
pub async fn upload(
    State(console): Shared,
    Visit { t, .. }: Visit,
    Caller(actor): Caller,
    Path((name, revision, id, extension)): Path<(String, String, StepId, String)>,
    body: Body,
) -> Answer<String> {
    let (draft, bytes) = (Draft::open(&console.app, &name, t).await?, read_bytes(body).await.map_err(Refusal)?);
    let (flow, deployment, content) = (draft.file.name.clone(), draft.deployment, bytes.to_vec());
    let path = blocking(move || {
        let changed = || {
            Refusal::new(
                StatusCode::CONFLICT,
                t.say("The flow has changed. Reload the page.", "O fluxo mudou. Recarregue a página."),
            )
        };
        let (config, path) = find_table(&draft, id).filter(|_| draft.revision() == revision).ok_or_else(changed)?;
        let expected = path.extension().unwrap_or_default().to_ascii_lowercase().display().to_string();
        if extension != expected {
            return Err(Refusal::invalid(say!(
                t,
                "The flow reads a .{expected} file.",
                "O fluxo lê um arquivo .{expected}."
            )));
        }
        let (directory, name) = (path.parent().unwrap_or(&path), path.file_name().unwrap_or_default());
        let staging = tempfile::tempdir_in(directory).map_err(Refusal::internal)?;
        std::fs::write(staging.path().join(name), bytes).map_err(Refusal::internal)?;
        let mut config = config.clone();
        config["path"] = name.to_string_lossy().into();
        if retoma_steps::gives_rows(&config) {
            retoma_steps::read_first_rows(&config, staging.path(), 1)
                .map_err(|failure| Refusal::invalid(failure.text))?;
        }
        if deployment.is_none() && path.exists() {
            keep_previous(&path, staging.path()).map_err(Refusal::internal)?;
        }
        Ok(path)
    });
    console.app.flows.save(&actor, &flow, &path.await?, content, deployment).await?;
    Ok(t.say("Uploaded.", "Enviado.").into())
}

fn keep_previous(path: &std::path::Path, staging: &std::path::Path) -> io::Result<()> {
    let link = staging.join(".previous");
    std::fs::hard_link(path, &link)?;
    std::fs::rename(link, path.with_added_extension("bak"))
}
