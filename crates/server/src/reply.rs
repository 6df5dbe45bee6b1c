//! The replies of the API. Each type also describes itself for the OpenAPI document.

use crate::openapi::{Describe, Operation};
use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, LOCATION};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use retoma_machine::Status;
use retoma_model::json_text;
use retoma_runtime::RunResult;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::io::AsyncReadExt;

const CHUNK_BYTES: usize = 64 << 10;

pub type Reply<T> = Result<T, crate::Problem>;

pub fn json_reply(status: StatusCode, value: &impl Serialize) -> Response {
    let mut response = Response::new(json_text(value).into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        json_reply(StatusCode::OK, &self.0)
    }
}

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.add_json_reply::<T>(200, "OK");
    }
}

/// Declares a reply that wraps a finished response, with what the document says of it.
macro_rules! declare_reply {
    ($name:ident, |$operation:ident| $description:expr) => {
        pub struct $name(pub axum::response::Response);

        impl axum::response::IntoResponse for $name {
            fn into_response(self) -> axum::response::Response {
                self.0
            }
        }

        impl $crate::openapi::Describe for $name {
            fn describe($operation: &mut $crate::openapi::Operation) {
                $description;
            }
        }
    };
}
pub(crate) use declare_reply;

declare_reply!(Done, |operation| operation.add_reply(204, "It is on disk", &[]));

impl From<()> for Done {
    fn from((): ()) -> Self {
        Self(StatusCode::NO_CONTENT.into_response())
    }
}

declare_reply!(RunReply, |operation| {
    operation.add_json_reply::<RunResult>(200, "With `wait`, the run has ended SUCCEEDED or PARTIAL");
    operation.add_json_reply::<RunResult>(202, "The run is on disk, and goes on");
    operation.add_json_reply::<RunResult>(500, "With `wait`, the run has ended in any other way");
});

impl RunReply {
    pub fn from_accepted(run: &RunResult) -> Self {
        Self(([(LOCATION, format!("/api/runs/{}", run.id))], json_reply(StatusCode::ACCEPTED, run)).into_response())
    }

    pub fn from_ended(run: &RunResult) -> Self {
        Self(json_reply(if has_passed(run.status) { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR }, run))
    }
}

pub fn has_passed(status: Status) -> bool {
    matches!(status, Status::Succeeded | Status::Partial)
}

/// Streams a file, which a browser saves as `name`.
pub async fn create_download(path: &std::path::Path, name: &str, content_type: &str) -> std::io::Result<Response> {
    let chunks = stream::try_unfold(tokio::fs::File::open(path).await?, async |mut file| {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        file.read_buf(&mut chunk).await.map(|length| (length > 0).then_some((chunk, file)))
    });
    let disposition =
        format!("attachment; filename=\"{}\"", name.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_"));
    Ok(([(CONTENT_TYPE, content_type), (CONTENT_DISPOSITION, &disposition)], Body::from_stream(chunks)).into_response())
}
