//! The requests that act on a stored run: cancel, resume and discard.

use crate::reply::{Json, Reply, RunReply, declare_reply, json_reply};
use crate::request::{Fields, Path, Query, read_bytes};
use crate::runs::{Waiting, create_reply, get_served_version, refuse_broken_flow, wait_for};
use crate::{App, Caller, Problem};
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use retoma_flow::text_of;
use retoma_machine::{CancelMode, Corrections, ResumeRequest, Verdict};
use retoma_runtime::{Accepted, Actor, Error, RunResult, Version};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::sync::Arc;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeBody {
    /// The write in doubt did happen: go on after it, or after the step that failed.
    skip: bool,
    /// The write in doubt did not happen: send it again.
    repeat: bool,
    /// With `skip`, what the one write gave.
    output: Option<Value>,
    /// Lets `skip` or `repeat` answer for all the writes in doubt.
    all: bool,
    /// Each is a key, an index, `#BATCH.INDEX` or `row N`.
    items: Option<Vec<Value>>,
    /// Selects the items that fail for the cause with this `id`.
    cause: Option<String>,
    /// The ids of the writes that the answer is about.
    writes: Option<Vec<String>>,
    /// Corrected items, matched by key.
    rows: Option<Vec<Value>>,
    /// Retries items as they were read, although their source has changed.
    keep_items: bool,
    /// Compensates the open saga in place of going forward. The run ends CANCELLED.
    undo: bool,
    /// After a restore: none of the writes still ahead was made.
    send_rest: bool,
    /// Variables to change.
    vars: Map<String, Value>,
    /// Uses the flow's file as it is now.
    current_flow: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiscardBody {
    /// Each is a key, an index, `#BATCH.INDEX` or `row N`.
    items: Option<Vec<Value>>,
    /// Selects the items that fail for the cause with this `id`.
    cause: Option<String>,
    /// Lets later runs send their keys, even if they may have been written.
    release: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CancelBody {
    /// Skips or stops `finally` and `compensate`.
    force: bool,
}

/// An empty list is refused, since taking it for no selection would act on the whole run.
fn to_selectors<T: Into<Value>>(field: &str, list: Option<Vec<T>>) -> Result<Vec<String>, Problem> {
    match list {
        Some(list) if list.is_empty() => Err(Problem::bad_request(format!("`{field}` must not be empty"))),
        list => Ok(list.into_iter().flatten().map(|selector| text_of(&selector.into()).into()).collect()),
    }
}

async fn select_items(
    app: &App,
    run: &str,
    items: Option<Vec<Value>>,
    cause: Option<String>,
) -> Result<Vec<String>, Problem> {
    let mut selectors = to_selectors("items", items)?;
    if let Some(cause) = cause {
        let ids = app.engine.open_ledger(run).await?.list_cause_ids(run, &cause, None, u64::MAX).await?;
        if ids.is_empty() {
            return Err(Problem::new(StatusCode::CONFLICT, "no item fails for that `cause` any more"));
        }
        selectors.extend(ids.iter().map(|id| format!("#{}.{}", id.batch, id.index)));
    }
    Ok(selectors)
}

declare_reply!(CancelReply, |operation| {
    operation.add_json_reply::<RunResult>(200, "The run, once it has stopped");
    operation.add_json_reply::<RunResult>(202, "The run is still compensating its saga");
});

pub async fn cancel_run(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Path(id): Path<String>,
    Fields(body): Fields<CancelBody>,
) -> Reply<CancelReply> {
    let mode = if body.force { CancelMode::Forced } else { CancelMode::Graceful };
    let run = run_detached(async move { app.engine.cancel(&actor, &id, mode).await }).await?;
    Ok(CancelReply(json_reply(if run.status.is_live() { StatusCode::ACCEPTED } else { StatusCode::OK }, &run)))
}

pub async fn resume_run(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Path(id): Path<String>,
    Query(Waiting { wait }): Query<Waiting>,
    Fields(body): Fields<ResumeBody>,
) -> Reply<RunReply> {
    let request = ResumeRequest {
        verdict: match (body.skip, body.repeat) {
            (true, true) => return Err(Problem::bad_request("give `skip` or `repeat`, not both")),
            (true, false) => Some(Verdict::Applied),
            (false, repeat) => repeat.then_some(Verdict::NotApplied),
        },
        output: body.output.map(Into::into),
        answers_all: body.all,
        items: select_items(&app, &id, body.items, body.cause).await?,
        writes: to_selectors("writes", body.writes)?,
        corrections: body.rows.map(Corrections::Rows),
        keeps_items: body.keep_items,
        undoes: body.undo,
        sends_rest: body.send_rest,
        variables: body.vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        ..ResumeRequest::default()
    };
    let corrected = if body.current_flow { Some(get_current_flow(&app, &id).await?) } else { None };
    create_reply(&app, reopen(&app, actor, id, request, corrected).await?, wait).await
}

/// The body is a sheet of corrected rows.
pub async fn upload_corrections(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Path((id, format)): Path<(String, String)>,
    Query(Waiting { wait }): Query<Waiting>,
    body: Body,
) -> Reply<RunReply> {
    if !["xlsx", "csv", "tsv", "json", "jsonl"].contains(&format.as_str()) {
        return Err(Problem::not_found("the format must be `xlsx`, `csv`, `tsv`, `json` or `jsonl`"));
    }
    app.engine.repository.get_status(&id).await?;
    let (bytes, directory) = (read_bytes(body).await?, app.engine.repository.create_temporary_directory(&id)?);
    let path = directory.path().join("corrections").with_extension(format);
    tokio::fs::write(&path, bytes).await.map_err(|cause| Error::File(format!("cannot store the sheet: {cause}")))?;
    let corrections = Some(Corrections::File(path.to_string_lossy().into()));
    let accepted = reopen(&app, actor, id, ResumeRequest { corrections, ..ResumeRequest::default() }, None).await?;
    create_reply(&app, accepted, wait).await
}

pub async fn discard_items(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Path(id): Path<String>,
    Fields(DiscardBody { items, cause, release }): Fields<DiscardBody>,
) -> Reply<Json<RunResult>> {
    let items = to_selectors("items", Some(select_items(&app, &id, items, cause).await?))?;
    let request = ResumeRequest { items, discards: true, releases_keys: release, ..ResumeRequest::default() };
    let result = wait_for(&app, reopen(&app, actor, id, request, None).await?).await?;
    Ok(Json(app.engine.repository.complete_result(result).await?.into_inner()))
}

async fn reopen(
    app: &App,
    actor: Arc<Actor>,
    id: String,
    request: ResumeRequest,
    corrected: Option<Arc<Version>>,
) -> Result<Accepted, Problem> {
    let scheduler = app.scheduler.clone();
    Ok(run_detached(async move { scheduler.resume(&actor, &id, request, corrected).await }).await?)
}

/// The file as it is at this moment. Its last good version would not be the correction that was meant.
async fn get_current_flow(app: &App, run: &str) -> Result<Arc<Version>, Problem> {
    let name = app.engine.repository.get_stored_result(run).await?.into_inner().flow;
    app.flows.reload().await;
    match app.flows.get(&name).and_then(|file| file.problem.clone()) {
        Some(problem) => Err(refuse_broken_flow(&name, &problem)),
        None => get_served_version(app, &name),
    }
}

/// A client that hangs up drops its handler, which must not leave a run claimed and not driven.
async fn run_detached<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    tokio::spawn(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
