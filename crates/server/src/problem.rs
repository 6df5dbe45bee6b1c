//! Errors as `application/problem+json` (RFC 9457).

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use retoma_machine::Refusal;
use retoma_runtime::Error;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub(crate) struct ProblemBody {
    title: &'static str,
    status: u16,
    detail: String,
    /// The run that the request has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// Why it is refused: `forbidden`, or for a resume `stale`, `in_doubt`, `bad_rows`, `source_changed`, `needs_output` or `skips_compensation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    detail: String,
    run: Option<String>,
    /// Lets a client explain a refused resume in its own words.
    code: Option<&'static str>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), run: None, code: None }
    }

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    /// Names the run that the request has started.
    pub(crate) fn of_run(self, id: &str) -> Self {
        Self { run: Some(id.into()), ..self }
    }

    pub(crate) fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub(crate) fn reworded(self, detail: &str) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn detail(&self) -> &str {
        &self.detail
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Problem {}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NoSuchRun(_) | Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Refused(_) | Error::ResumeRefused(_) | Error::FilesElsewhere(_) => StatusCode::CONFLICT,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::QueueFull | Error::TooManyAttempts => StatusCode::TOO_MANY_REQUESTS,
            Error::Store(_) | Error::Draining => StatusCode::SERVICE_UNAVAILABLE,
            Error::Setup(_) | Error::File(_) | Error::Damaged { .. } => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let to_fields =
            |text: String| FIELDS_BY_FLAG.iter().fold(text, |text, (flag, field)| text.replace(flag, field));
        let detail = if status == StatusCode::CONFLICT { to_fields(error.to_string()) } else { error.to_string() };
        let code = if let Error::ResumeRefused(refusal) = &error { get_refusal_code(refusal) } else { None };
        Self { code, ..Self::new(status, detail) }
    }
}

fn get_refusal_code(refusal: &Refusal) -> Option<&'static str> {
    use Refusal::*;
    Some(match refusal {
        NotResumable(_)
        | NothingToAnswer
        | NothingToUndo
        | SagaCompensated(_)
        | WrongStatus { .. }
        | StaleWrite { .. }
        | WriteIsPast(_) => "stale",
        NeedsVerdict(_) | SeveralInDoubt(_) | SeveralInItem { .. } => "in_doubt",
        BadRow(_) | Table(_) | NoKey | UnsafeCorrection { .. } => "bad_rows",
        NeedsOutput(_) => "needs_output",
        SkipsCompensation(_) => "skips_compensation",
        RowChanged { .. } => "source_changed",
        _ => return None,
    })
}

/// A refusal names flags of the command line. A flag comes before any flag that is its prefix.
const FIELDS_BY_FLAG: [(&str, &str); 11] = [
    ("--items FILE", "`rows`"),
    ("--items", "`rows`"),
    ("--item", "`items`"),
    ("--keep-items", "`keep_items`"),
    ("--write", "`writes`"),
    ("--skip", "`skip`"),
    ("--repeat", "`repeat`"),
    ("--output", "`output`"),
    ("--undo", "`undo`"),
    ("--all", "`all`"),
    ("--var", "`vars`"),
];

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, detail, run, code } = self;
        let body = ProblemBody {
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail,
            id: run,
            code,
        };
        let mut response =
            (status, [(CONTENT_TYPE, "application/problem+json")], retoma_model::json_text(&body)).into_response();
        response.headers_mut().extend(match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, 1.into())),
            _ => None,
        });
        response
    }
}
