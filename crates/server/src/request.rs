//! Reading requests, with every refusal as a [`Problem`].

use crate::openapi::{Describe, Operation};
use crate::{App, Problem};
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use retoma_model::Data;
use retoma_model::limits::parse_json;
use retoma_runtime::Reservation;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::error::Error;
use std::sync::Arc;

const DEFAULT_PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        refuse_nul(parts.uri.path())?;
        Ok(Self(axum::extract::Path::from_request_parts(parts, state).await?.0))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        refuse_nul(parts.uri.query().unwrap_or_default())?;
        Ok(Self(axum::extract::Query::try_from_uri(&parts.uri)?.0))
    }
}

/// PostgreSQL cannot take one in text.
fn refuse_nul(encoded: &str) -> Result<(), Problem> {
    if encoded.contains("%00") { Err(Problem::bad_request("the URL holds a NUL character")) } else { Ok(()) }
}

pub fn page_size(limit: Option<u32>) -> Result<usize, Problem> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        size @ 1..=LARGEST_PAGE => Ok(size as usize),
        _ => Err(Problem::bad_request(format!("`limit` must be from 1 to {LARGEST_PAGE}"))),
    }
}

/// The connection bounds its size.
pub async fn read_bytes(body: Body) -> Result<Bytes, Problem> {
    axum::body::to_bytes(body, usize::MAX).await.map_err(|error| {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        causes
            .find_map(|cause| cause.downcast_ref().cloned())
            .unwrap_or_else(|| Problem::bad_request(error.to_string()))
    })
}

/// A body that is the input of a run. An empty one is `{}`. Drop the reservation once the run is accepted.
pub struct Input(pub Data, pub Reservation);

impl FromRequest<Arc<App>> for Input {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        let bytes = read_bytes(request.into_body()).await?;
        let reservation = app.input_memory.reserve(bytes.len()).await;
        let text = String::from_utf8(if bytes.is_empty() { b"{}".into() } else { bytes.into() });
        let input = text.map_err(|cause| cause.to_string()).and_then(Data::parse);
        Ok(Self(input.map_err(refuse_json)?, reservation))
    }
}

impl Describe for Input {
    fn describe(operation: &mut Operation) {
        AnyJson::describe(operation);
    }
}

fn refuse_json(cause: String) -> Problem {
    Problem::bad_request(format!("the body cannot be read as JSON: {cause}"))
}

/// An empty body is `{}`, as is the input of `retoma run`.
async fn read_json(body: Body) -> Result<Value, Problem> {
    let bytes = read_bytes(body).await?;
    if bytes.is_empty() {
        return Ok(Value::Object(Map::new()));
    }
    parse_json(&bytes).map_err(refuse_json)
}

impl<T: JsonSchema> Describe for Query<T> {
    fn describe(operation: &mut Operation) {
        operation.add_query::<T>();
    }
}

/// A body that is any JSON value.
pub struct AnyJson(pub Value);

impl<S: Sync> FromRequest<S> for AnyJson {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        read_json(request.into_body()).await.map(Self)
    }
}

impl Describe for AnyJson {
    fn describe(operation: &mut Operation) {
        operation.add_body::<Value>("application/json");
    }
}

/// A body that is a JSON object. An empty one, or null, has no fields.
pub struct Fields<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Fields<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let fields = match read_json(request.into_body()).await? {
            Value::Null => Map::new(),
            Value::Object(fields) => fields,
            _ => return Err(Problem::bad_request("the body must be an object")),
        };
        T::deserialize(Value::Object(fields)).map(Self).map_err(|cause| Problem::bad_request(cause.to_string()))
    }
}

impl<T: JsonSchema> Describe for Fields<T> {
    fn describe(operation: &mut Operation) {
        operation.add_body::<T>("application/json");
    }
}

impl Describe for Body {
    fn describe(operation: &mut Operation) {
        operation.add_body::<String>("application/octet-stream");
    }
}

/// The headers of a request that starts a run or sends a signal.
pub struct Origin {
    /// Each source of requests puts its own name before it.
    idempotency_key: Option<String>,
    pub traceparent: Option<String>,
}

impl Origin {
    pub fn read(headers: &HeaderMap) -> Self {
        let get_header = |name| {
            headers.get(name).filter(|value| !value.is_empty()).map(|value| value.as_bytes().escape_ascii().to_string())
        };
        Self { idempotency_key: get_header("idempotency-key"), traceparent: get_header("traceparent") }
    }

    /// Each `source` has keys of its own, so that a hook's caller cannot fetch a run that the API started.
    pub fn get_key(&self, source: &str) -> Option<String> {
        self.idempotency_key.as_ref().map(|key| format!("{source} {key}"))
    }
}

impl<S: Sync> FromRequestParts<S> for Origin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self::read(&parts.headers))
    }
}

impl Describe for Origin {
    fn describe(operation: &mut Operation) {
        let description = "Of the requests with one key, only the first counts, and the others get its result";
        operation.add_parameter("Idempotency-Key", "header", json!({"type": "string", "description": description}));
    }
}

/// The parameters of a list.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// 100 unless given.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<u32>,
}
