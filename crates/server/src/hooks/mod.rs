//! What callers without the server's token can do: start a flow by its webhook, and deliver a callback.

mod payload;
mod signature;

use crate::openapi::{Describe, Operation};
use crate::reply::{Json, declare_reply, has_passed, json_reply};
use crate::request::{Origin, Path, read_bytes};
use crate::runs::wait_for;
use crate::signals::{Receipt, deliver};
use crate::{App, Problem, auth};
use axum::extract::{Request, State};
use axum::http::header::{ALLOW, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::IntoResponse;
use payload::Payload;
use retoma_flow::{Reply as ReplyMode, Template, Webhook};
use retoma_machine::{Response, Signal, SignalPosition, Topic, to_key};
use retoma_model::json_text;
use retoma_runtime::{Accepted, HookOutcome, RunResult, SignalRequest, StartRequest, TriggerScope, Version};
use serde_json::{Value, json};
use std::sync::Arc;

const MAX_NAME_SEGMENTS: usize = 16;

type Reply<T = axum::response::Response> = Result<T, Problem>;

impl Describe for Request {
    fn describe(operation: &mut Operation) {
        Origin::describe(operation);
        let media_types = [
            "application/json",
            "application/x-www-form-urlencoded",
            "application/xml",
            "multipart/form-data",
            "text/plain",
        ];
        media_types.into_iter().for_each(|media_type| operation.add_body::<Value>(media_type));
    }
}

declare_reply!(HookReply, |operation| {
    operation.add_reply(200, "With `reply: output`, the run's output; or what `respond` gives", &["*/*"]);
    operation.add_reply(202, "With `reply: accepted`, the run's `id` and `status`", &["application/json"]);
});

pub async fn call_webhook(State(app): State<Arc<App>>, Path(path): Path<String>, request: Request) -> Reply<HookReply> {
    let (name, subpath) = path.split_at(path.find('/').unwrap_or(path.len()));
    start_run(&app, name, subpath, request).await.map(HookReply).map_err(|problem| hide_server_error(name, problem))
}

async fn start_run(app: &App, name: &str, subpath: &str, request: Request) -> Reply {
    let unknown = || Problem::not_found(format!("there is no webhook `{name}`"));
    let file = app.flows.get(name).ok_or_else(unknown)?;
    let version =
        file.version.clone().ok_or_else(|| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "its file is refused"))?;
    let (hook, (head, body)) = (version.program.settings.webhook.as_ref().ok_or_else(unknown)?, request.into_parts());
    if hook.methods.iter().all(|method| head.method != **method) {
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, "see the `Allow` header");
        return Ok(([(ALLOW, hook.methods.join(", "))], problem).into_response());
    }
    if let Some(secret) = &hook.secret {
        check_bearer(&app.engine.vault.get_secret(secret).await?, &head.headers)?;
    }
    let bytes = read_bytes(body).await?;
    if let Some(config) =
        hook.signature.as_ref().filter(|config| config.methods.iter().any(|method| head.method == **method))
    {
        signature::verify(
            config,
            &app.engine.vault.get_secret(&config.secret).await?,
            &head,
            &bytes,
            app.engine.now(),
        )?;
    }
    let reservation = app.input_memory.reserve(bytes.len()).await;
    let id = app.engine.create_run_id();
    let Payload { value, files } =
        Payload::read(&head, &bytes, || app.engine.repository.get_run_directory(&id)).await?;
    let request = version.reads_request.then(|| payload::describe_request(&head, subpath, &bytes).into());
    let scope = TriggerScope { program: &version.program, input: value.into(), request, run_id: None };
    let key = find_key(app, hook, &scope, &head).await?;
    let files = files.save().await?;
    let (input, request, waits) = (scope.input.clone(), scope.request.clone(), matches!(hook.reply, ReplyMode::Output));
    let traceparent = Origin::read(&head.headers).traceparent;
    let start = StartRequest { input, request, key, traceparent, id: Some(id.clone()), ..StartRequest::default() };
    let accepted = app.scheduler.start(version.clone(), start, !waits).await?;
    if *accepted.id == id {
        files.keep();
    }
    match &hook.reply {
        ReplyMode::Output => {
            drop((scope, bytes, reservation));
            wait_for_reply(app, &version, accepted).await
        }
        ReplyMode::Custom(template) => {
            render_reply(app, template, &TriggerScope { run_id: Some(&accepted.id), ..scope }).await
        }
        ReplyMode::Accepted => {
            let status = accepted.result.as_ref().map(|run| run.status);
            Ok(json_reply(StatusCode::ACCEPTED, &json!({"id": accepted.id, "status": status})))
        }
    }
}

fn check_bearer(secret: &str, headers: &HeaderMap) -> Result<(), Problem> {
    match auth::bearer(headers) {
        Some(given) if auth::matches(given, blake3::hash(secret.as_bytes())) => Ok(()),
        _ => Err(Problem::new(StatusCode::UNAUTHORIZED, "send this webhook's secret as `Authorization: Bearer …`")),
    }
}

/// A delivery without its key is refused, since a repeat of it could not be recognised. A challenge needs none.
async fn find_key(
    app: &App,
    hook: &Webhook,
    scope: &TriggerScope<'_>,
    head: &Parts,
) -> Result<Option<String>, Problem> {
    // An unsigned caller could take the key of a real delivery, or get the response to one.
    if hook.signature.as_ref().is_some_and(|config| config.methods.iter().all(|method| head.method != **method)) {
        return Ok(None);
    }
    let Some(template) = &hook.key else { return Ok(Origin::read(&head.headers).get_key("hook")) };
    match to_key(app.engine.render_trigger_field(template, scope).await?) {
        Ok(key) => Ok(Some(format!("key {key}"))),
        Err(_) if head.method.is_safe() => Ok(None),
        Err(_) => Err(Problem::bad_request(format!(
            "the request gives no usable value for the webhook's `key`, {}",
            template.written
        ))),
    }
}

async fn render_reply(app: &App, template: &Template, scope: &TriggerScope<'_>) -> Reply {
    let config = app.engine.render_trigger_field(template, scope).await?.map_err(|failure| failure.text);
    // The cause may quote the request, which no run's masker has seen.
    let problem = || Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "`respond` cannot be rendered for this request");
    config
        .and_then(|config| Response::new(&config))
        .map(to_http)
        .map_err(|_| problem().of_run(scope.run_id.unwrap_or_default()))
}

async fn wait_for_reply(app: &App, version: &Version, accepted: Accepted) -> Reply {
    if !version.responds {
        return reply_with_output(&*wait_for(app, accepted).await?);
    }
    let id = accepted.id.clone();
    match app.scheduler.wait_for_response(accepted).await.map_err(|error| Problem::from(error).of_run(&id))? {
        HookOutcome::Responded(response) => Ok(to_http(response)),
        HookOutcome::Ended(run) => reply_with_output(&run),
    }
}

fn reply_with_output(run: &RunResult) -> Reply {
    if has_passed(run.status) {
        return Ok(json_reply(StatusCode::OK, &run.output));
    }
    let problem = Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the run ended {}", run.status.as_str()));
    Ok(problem.of_run(&run.id).into_response())
}

fn to_http(Response { status, headers, body }: Response) -> axum::response::Response {
    let mut response = match body {
        Value::Null => ().into_response(),
        Value::String(text) => text.into_response(),
        other => ([(CONTENT_TYPE, "application/json")], json_text(&other)).into_response(),
    };
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    let headers = headers
        .into_iter()
        .filter_map(|(name, value)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()));
    headers.for_each(|(name, value)| _ = response.headers_mut().insert(name, value));
    // It has the console's origin, so a browser must run nothing in it.
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub async fn deliver_callback(
    State(app): State<Arc<App>>,
    Path((run, position, signature, path)): Path<(String, String, String, String)>,
    request: Request,
) -> Reply<Json<Receipt>> {
    // The name may hold slashes, and the caller may have appended a path.
    let mut prefixes =
        [&*path].into_iter().chain(path.match_indices('/').take(MAX_NAME_SEGMENTS).map(|(end, _)| &path[..end]));
    let name = prefixes.find(|name| app.engine.links.is_callback(&run, &position, name, &signature));
    let name = name.ok_or_else(|| Problem::not_found("there is no such callback"))?;
    let delivery = async {
        let (head, body) = request.into_parts();
        let get_directory = || app.engine.repository.get_run_directory(&run);
        let Payload { value, files } = Payload::read(&head, &read_bytes(body).await?, get_directory).await?;
        let signal =
            Signal { position: SignalPosition(position.clone()), ..Signal::new(Topic::Signal(name.into()), value) };
        let key = Origin::read(&head.headers).get_key("signal");
        deliver(&app, SignalRequest { run: run.clone(), signal, key, actor: None, uploads: files.into_contents() })
            .await
    };
    delivery.await.map_err(|problem| hide_server_error("callback", problem))
}

/// What is wrong with the server goes to its log, and not to the caller.
fn hide_server_error(flow: &str, problem: Problem) -> Problem {
    if !problem.status().is_server_error() {
        return problem;
    }
    tracing::error!(flow, problem = problem.detail(), "webhook refused");
    problem.reworded("this cannot be served now; the server's log says why")
}
