//! The requests that list flows, and start and read runs.

use crate::reply::{Json, Reply, RunReply, declare_reply};
use crate::request::{Input, Origin, Path, Query, page_size};
use crate::{App, Caller, Problem};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use retoma_machine::Status;
use retoma_mask::Masked;
use retoma_model::Millis;
use retoma_runtime::{
    Accepted, Actor, Labels, RunFilter, RunResult, RunSamples, StartRequest, Version, get_labels, parse_period,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Serialize, JsonSchema)]
pub struct FlowList {
    flows: Vec<Flow>,
}

#[derive(Serialize, JsonSchema)]
struct Flow {
    name: String,
    file: String,
    /// Of the last good file.
    version: Option<String>,
    /// Why the file as it is now is not serving.
    problem: Option<String>,
    webhook: bool,
    watches: Vec<Watch>,
    cron: Option<String>,
}

/// A file or mail trigger.
#[derive(Serialize, JsonSchema)]
struct Watch {
    trigger: &'static str,
    problem: Option<String>,
}

pub async fn list_flows(State(app): State<Arc<App>>, Caller(actor): Caller) -> Json<FlowList> {
    let flows = app.flows.list_covered(&actor.grant).into_iter().map(|file| {
        let settings = file.version.as_ref().map(|version| &version.program.settings);
        let watches = file.version.iter().flat_map(|version| app.watch_problems.list(version));
        Flow {
            name: file.name.clone(),
            file: file.path.file_name().unwrap_or_default().to_string_lossy().into(),
            version: file.version.as_ref().map(|version| version.name.clone()),
            problem: file.problem.clone(),
            webhook: settings.is_some_and(|settings| settings.webhook.is_some()),
            watches: watches.map(|(trigger, problem)| Watch { trigger, problem }).collect(),
            cron: settings.and_then(|settings| settings.cron.as_ref()).map(|cron| cron.schedule.text.clone()),
        }
    });
    Json(FlowList { flows: flows.collect() })
}

pub fn get_served_version(app: &App, name: &str) -> Reply<Arc<Version>> {
    let file = app.flows.get(name).ok_or_else(|| Problem::not_found(format!("there is no flow `{name}`")))?;
    file.version.clone().ok_or_else(|| refuse_broken_flow(name, file.problem.as_deref().unwrap_or_default()))
}

pub fn refuse_broken_flow(name: &str, problem: &str) -> Problem {
    Problem::new(StatusCode::CONFLICT, format!("the file of `{name}` is refused: {problem}"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    /// Answer when the run has ended.
    #[serde(default)]
    pub wait: bool,
}

pub async fn start_run(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Path(name): Path<String>,
    Query(Waiting { wait }): Query<Waiting>,
    origin: Origin,
    Input(input, reservation): Input,
) -> Reply<RunReply> {
    let (version, key, actor) = (get_served_version(&app, &name)?, origin.get_key("api"), Some(Actor::clone(&actor)));
    let request = StartRequest { input, key, actor, traceparent: origin.traceparent, ..StartRequest::default() };
    let accepted = app.scheduler.start(version, request, !wait).await?;
    drop(reservation);
    create_reply(&app, accepted, wait).await
}

pub async fn create_reply(app: &App, accepted: Accepted, wait: bool) -> Reply<RunReply> {
    if !wait && let Some(run) = &accepted.result {
        return Ok(RunReply::from_accepted(run));
    }
    Ok(RunReply::from_ended(&*app.engine.repository.complete_result(wait_for(app, accepted).await?).await?))
}

/// If this node stops first, the problem names the run, which goes on.
pub async fn wait_for(app: &App, accepted: Accepted) -> Reply<Masked<RunResult>> {
    let id = accepted.id.clone();
    app.scheduler.wait_for(accepted).await.map_err(|error| Problem::from(error).of_run(&id))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    flow: Option<String>,
    #[schemars(with = "Option<Status>")]
    status: Option<String>,
    /// A label's value, or `name=value`, in any letter case.
    label: Option<String>,
    /// The key of one of its items.
    key: Option<String>,
    /// The first day, or an RFC 3339 moment.
    since: Option<String>,
    /// The last day, or an RFC 3339 moment.
    until: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct RunPage {
    runs: Vec<RunLine>,
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct RunLine {
    id: String,
    flow: String,
    #[schemars(with = "Status")]
    status: String,
    /// Its error or its progress.
    note: String,
    labels: Labels,
    started_at: Millis,
    updated_at: Millis,
}

pub async fn list_runs(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Query(listing): Query<Listing>,
) -> Reply<Json<RunPage>> {
    let [flow, status, label, key, since, until, before] =
        [&listing.flow, &listing.status, &listing.label, &listing.key, &listing.since, &listing.until, &listing.cursor]
            .map(|text| text.as_deref().filter(|text| !text.is_empty()));
    let parse_status = |text| {
        let all = Status::ALL.map(Status::as_str).join(", ");
        Status::parse(text).map(Status::as_str).ok_or_else(|| Problem::bad_request(format!("`status` is one of {all}")))
    };
    let (status, size) = (status.map(parse_status).transpose()?, page_size(listing.limit)?);
    let filter = RunFilter { flow, allowed_flows: &actor.grant.flows, status, before, label, ..RunFilter::default() };
    let period = parse_period(since, until).map_err(Problem::bad_request)?;
    let runs = app.engine.repository.search_runs(filter, key, period, size as u64 + 1).await?;
    let next = (runs.len() > size).then(|| runs[size - 1].id.clone());
    let to_line = |run: retoma_runtime::RunLine| RunLine {
        labels: get_labels(&run),
        id: run.id,
        flow: run.flow,
        status: run.status,
        note: run.note.into_inner(),
        started_at: run.created_at,
        updated_at: run.updated_at,
    };
    Ok(Json(RunPage { runs: runs.into_iter().take(size).map(to_line).collect(), next }))
}

pub async fn get_run(State(app): State<Arc<App>>, Path(id): Path<String>) -> Reply<Json<RunResult>> {
    Ok(Json(app.engine.get_result(&id).await?.into_inner()))
}

pub async fn get_samples(State(app): State<Arc<App>>, Path(id): Path<String>) -> Reply<Json<RunSamples>> {
    Ok(Json(app.engine.get_samples(&id).await?.into_inner()))
}

declare_reply!(Pdf, |operation| operation.add_reply(200, "Its PDF", &["application/pdf"]));

pub async fn get_evidence(State(app): State<Arc<App>>, Path((id, number)): Path<(String, u32)>) -> Reply<Pdf> {
    let pdf = app.engine.repository.render_evidence(&id, number.into()).await?;
    let pdf = pdf.ok_or_else(|| Problem::not_found(format!("run `{id}` has no evidence record {number}")))?;
    let name = format!("inline; filename=\"{id}-{number}.pdf\"");
    Ok(Pdf(([(CONTENT_TYPE, "application/pdf"), (CONTENT_DISPOSITION, &name)], pdf).into_response()))
}
