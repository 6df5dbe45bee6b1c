//! The routes of the API.

use crate::openapi::{DescribeHandler, Entry, create_document};
use crate::reply::{Json, Reply, declare_reply};
use crate::{App, Problem, Routes, admin, control, events, hooks, ledger, runs, signals};
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::handler::Handler;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use std::sync::{Arc, OnceLock};

static ENTRIES: OnceLock<Vec<Entry>> = OnceLock::new();

struct Api {
    routes: Routes<Arc<App>>,
    entries: Vec<Entry>,
}

impl Api {
    fn add<H: Handler<T, Arc<App>> + DescribeHandler<A>, T: 'static, A>(
        mut self,
        route: &'static str,
        handler: H,
        summary: &'static str,
    ) -> Self {
        self.entries.push(Entry { route, summary, handler: std::any::type_name::<H>(), describe: H::describe });
        Self { routes: self.routes.add(route, handler), entries: self.entries }
    }
}

pub fn router(app: Arc<App>, console: Router) -> Router {
    let Api { routes, entries } = Api { routes: Routes::new(app.clone()), entries: Vec::new() }
        .add("GET /api/flows", runs::list_flows, "The flow files, with their problems")
        .add("POST /api/flows/{name}/runs", runs::start_run, "Starts a run. The body is its input")
        .add("GET /api/runs", runs::list_runs, "Runs, newest first")
        .add("GET /api/runs/{id}", runs::get_run, "One run")
        .add("GET /api/runs/{id}/events", events::get_events, "A run's history, in pages or live")
        .add("GET /api/runs/{id}/evidence/{number}", runs::get_evidence, "An evidence record")
        .add("GET /api/runs/{id}/samples", runs::get_samples, "The input, and each step's first exchange")
        .add("GET /api/runs/{id}/items", ledger::list_items, "A run's items, in order")
        .add("GET /api/runs/{id}/causes", ledger::list_causes, "Its failed items, by cause")
        .add("GET /api/runs/{id}/export/{format}", ledger::export_items, "Its items as `xlsx` or `csv`")
        .add("GET /api/runs/{id}/writes", ledger::list_writes, "Its writes, in order")
        .add("POST /api/runs/{id}/corrections/{format}", control::upload_corrections, "Resumes with corrected rows")
        .add("POST /api/runs/{id}/cancel", control::cancel_run, "Stops a run, and compensates its saga")
        .add("POST /api/runs/{id}/resume", control::resume_run, "Carries on a run that has not succeeded")
        .add("POST /api/runs/{id}/discard", control::discard_items, "Closes items without running them")
        .add("POST /api/runs/{id}/signals/{name}", signals::send_signal, "Sends a signal. The body is its value")
        .add("GET /api/runs/{id}/questions", signals::list_run_questions, "A run's open questions")
        .add("POST /api/runs/{id}/questions/{number}", signals::answer_question, "Answers an open question")
        .add("GET /api/runs/{id}/questions/{number}/picture", signals::get_question_picture, "Its picture")
        .add("GET /api/questions", signals::list_questions, "All open questions, oldest run first")
        .add("GET /api/deployments", admin::list_deployments, "The deployments, newest first")
        .add("POST /api/deployments/{number}/rollback", admin::roll_back, "Deploys its files again")
        .add("GET /api/me", admin::get_caller, "The caller's name, role and flows")
        .add("GET /api/users", admin::list_users, "The users")
        .add("POST /api/users", admin::add_user, "Adds a user")
        .add("PUT /api/users/{name}", admin::change_user, "Sets a user's role and flows")
        .add("PUT /api/users/{name}/password", admin::set_password, "Sets a password, and ends the sessions")
        .add("DELETE /api/users/{name}", admin::remove_user, "Removes a user")
        .add("GET /api/tokens", admin::list_tokens, "The API tokens")
        .add("POST /api/tokens", admin::create_token, "Creates a token, which only this reply shows")
        .add("DELETE /api/tokens/{name}", admin::revoke_token, "Revokes a token")
        .add("GET /api/secrets", admin::list_secrets, "The names of the stored secrets")
        .add("PUT /api/secrets/{name}", admin::set_secret, "Stores a secret, which no request can read")
        .add("DELETE /api/secrets/{name}", admin::remove_secret, "Removes a secret")
        .add("GET /api/audit", admin::list_audit, "The audit log, newest first")
        .add("GET /api/openapi.json", get_openapi, "This document")
        .add("GET /metrics", get_metrics, "This node's metrics")
        .add("GET /healthz", check_liveness, "Liveness, which does not depend on the store")
        .add("GET /readyz", check_readiness, "Readiness: the store takes writes, and the disk has room")
        .add("ANY /hooks/{*name}", hooks::call_webhook, "Starts a flow that has a webhook trigger")
        .add(
            "POST,PUT,PATCH /callbacks/{id}/{position}/{signature}/{*name}",
            hooks::deliver_callback,
            "Sends a signal through the URL that `run.callback` gave",
        );
    ENTRIES.get_or_init(|| entries);
    let refuse_unknown_path = async move |State(app): State<Arc<App>>, method: Method, headers: HeaderMap| {
        app.auth
            .identify(&method, &headers)
            .await
            .err()
            .unwrap_or_else(|| Problem::not_found("there is nothing at this path"))
    };
    routes
        .router
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "see the `Allow` header"))
        .fallback(refuse_unknown_path)
        .with_state(app)
        // The connection bounds every body.
        .merge(console.layer(DefaultBodyLimit::disable()))
        // This builds each route's service now, and not for each request.
        .with_state(())
}

async fn get_openapi() -> Json<Value> {
    Json(create_document(ENTRIES.get().map_or(&[], Vec::as_slice)))
}

declare_reply!(MetricsText, |operation| operation.add_reply(200, "Prometheus's text format", &["text/plain"]));

async fn get_metrics(State(app): State<Arc<App>>) -> MetricsText {
    MetricsText(
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], app.metrics.render(&app).await).into_response(),
    )
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
}

async fn check_liveness() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Anyone may ask, so the store's own words are left out.
async fn check_readiness(State(app): State<Arc<App>>) -> Reply<Json<Health>> {
    let detail = match app.engine.check_readiness().await {
        Ok(()) => return Ok(check_liveness().await),
        Err(retoma_runtime::Error::Store(_)) => "the store cannot be used".into(),
        Err(other) => other.to_string(),
    };
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail))
}
