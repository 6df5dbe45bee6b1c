//! The API's signals and questions.

use crate::reply::{Json, Reply, declare_reply};
use crate::request::{AnyJson, Fields, Origin, Paging, Path, Query, page_size};
use crate::{App, Caller, Problem};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use retoma_machine::{Signal, Topic};
use retoma_mask::Masked;
use retoma_runtime::{Actor, AnswerRequest, OpenQuestion, SignalRequest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::sync::Arc;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Addressee {
    /// The key of the item that it is for, or its index in a loop without keys. Without it, the item that has waited longest.
    item: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    /// The run.
    id: String,
    /// True if an earlier signal had its `Idempotency-Key`.
    duplicate: bool,
}

pub async fn send_signal(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Path((run, name)): Path<(String, String)>,
    Query(Addressee { item }): Query<Addressee>,
    origin: Origin,
    AnyJson(value): AnyJson,
) -> Reply<Json<Receipt>> {
    let (signal, actor) =
        (Signal { item, ..Signal::new(Topic::Signal(name.into()), value) }, Some(Actor::clone(&actor)));
    deliver(&app, SignalRequest { run, signal, key: origin.get_key("signal"), actor, uploads: Vec::new() }).await
}

pub async fn deliver(app: &App, request: SignalRequest) -> Reply<Json<Receipt>> {
    Ok(Json(Receipt { id: request.run.clone(), duplicate: !app.scheduler.send_signal(request).await? }))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AnswerBody {
    /// True unless given, if `fields` has any.
    approve: Option<bool>,
    /// The value of each field. A rejection needs none.
    fields: Map<String, Value>,
    /// At most 2,000 bytes.
    comment: Option<String>,
    /// Who answers with this token. The history has it as `NAME (TOKEN)`.
    by: Option<String>,
}

pub async fn answer_question(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Path((run, number)): Path<(String, u32)>,
    Fields(AnswerBody { approve, fields, comment, by }): Fields<AnswerBody>,
) -> Reply<Json<Receipt>> {
    let approved = approve.or((!fields.is_empty()).then_some(true));
    let approved = approved.ok_or_else(|| Problem::bad_request("give `approve` as true or false, or `fields`"))?;
    let request = AnswerRequest { approved, fields, comment, by };
    deliver(&app, app.engine.prepare_answer(&actor, &run, number.into(), request).await?).await
}

#[derive(Serialize, JsonSchema)]
pub struct QuestionPage {
    questions: Vec<OpenQuestion>,
    next: Option<String>,
}

fn parse_cursor(paging: &Paging) -> Reply<((&str, u64), usize)> {
    let after = match paging.cursor.as_deref().filter(|cursor| !cursor.is_empty()) {
        Some(cursor) => cursor.split_once('.').and_then(|(run, number)| Some((run, number.parse().ok()?))),
        None => Some(("", 0)),
    };
    Ok((after.ok_or_else(|| Problem::bad_request("`cursor` must be the `next` of a page"))?, page_size(paging.limit)?))
}

fn create_page(questions: Vec<Masked<OpenQuestion>>, size: usize) -> Json<QuestionPage> {
    let next = (questions.len() > size).then(|| format!("{}.{}", questions[size - 1].run, questions[size - 1].number));
    Json(QuestionPage { questions: questions.into_iter().take(size).map(Masked::into_inner).collect(), next })
}

pub async fn list_questions(
    State(app): State<Arc<App>>,
    Caller(actor): Caller,
    Query(paging): Query<Paging>,
) -> Reply<Json<QuestionPage>> {
    let (after, size) = parse_cursor(&paging)?;
    Ok(create_page(app.engine.repository.list_covered_questions(&actor.grant, after, size as u64 + 1).await?, size))
}

pub async fn list_run_questions(
    State(app): State<Arc<App>>,
    Path(run): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Json<QuestionPage>> {
    app.engine.repository.get_status(&run).await?;
    let (after, size) = parse_cursor(&paging)?;
    Ok(create_page(app.engine.repository.list_questions(Some(&run), after, size as u64 + 1).await?, size))
}

declare_reply!(Png, |operation| operation.add_reply(200, "It is not masked", &["image/png"]));

pub async fn get_question_picture(State(app): State<Arc<App>>, Path((run, number)): Path<(String, u32)>) -> Reply<Png> {
    let png = app.engine.get_question_screenshot(&run, number.into()).await?;
    let png =
        png.ok_or_else(|| Problem::not_found(format!("run `{run}` has no open question {number} with a picture")))?;
    Ok(Png(([(CONTENT_TYPE, "image/png")], png).into_response()))
}
