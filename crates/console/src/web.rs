//! What all requests and responses have in common.

use crate::lang::Lang;
use crate::{Console, layout};
use axum::extract::{FromRequestParts, Path, Request};
use axum::http::header::{self, ACCEPT, ACCEPT_LANGUAGE, CONTENT_TYPE, COOKIE, LOCATION};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use retoma_runtime::Actor;
use retoma_server::Problem;
use std::convert::Infallible;
use std::sync::Arc;

pub const LANGUAGE_COOKIE: &str = "retoma_language";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Who is reading, and what they asked for.
pub struct Visit {
    pub t: Lang,
    /// The path and query.
    pub here: String,
    /// `None` on a page that needs no account.
    pub actor: Option<Arc<Actor>>,
    /// Whether the server serves deployments.
    pub has_deployments: bool,
}

impl Visit {
    fn new(uri: &Uri, headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let chosen =
            header(COOKIE).split(';').find_map(|cookie| cookie.trim().strip_prefix(LANGUAGE_COOKIE)?.strip_prefix('='));
        let t = chosen.and_then(Lang::first_in).or_else(|| Lang::first_in(header(ACCEPT_LANGUAGE)));
        Self {
            t: t.unwrap_or(Lang::English),
            here: uri.path_and_query().map_or("/", |path| path.as_str()).into(),
            actor: None,
            has_deployments: false,
        }
    }
}

impl FromRequestParts<Arc<Console>> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Infallible> {
        let (actor, has_deployments) = (parts.extensions.get().cloned(), console.app.flows.get_deployment().is_some());
        Ok(Self { actor, has_deployments, ..Self::new(&parts.uri, &parts.headers) })
    }
}

/// A problem, which [`finish`] turns into a page if a page was asked for.
#[derive(Clone, Debug)]
pub struct Refusal(pub Problem);

pub type Answer<T = maud::Markup> = Result<T, Refusal>;

impl Refusal {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self(Problem::new(status, detail))
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())
    }
}

impl From<retoma_runtime::Error> for Refusal {
    fn from(error: retoma_runtime::Error) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (axum::Extension(self.0.clone()), self.0).into_response()
    }
}

/// Runs work that reads files or compiles, off the threads that serve.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Answer<T> + Send + 'static) -> Answer<T> {
    tokio::task::spawn_blocking(work).await.map_err(Refusal::internal)?
}

/// Tells the script that sent a form where to go now.
pub fn done(then: &str) -> Response {
    (StatusCode::NO_CONTENT, [(LOCATION, then)]).into_response()
}

pub fn wants_page(headers: &HeaderMap) -> bool {
    headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).is_some_and(|accept| accept.contains("text/html"))
}

pub async fn finish(request: Request, next: Next) -> Response {
    let visit = wants_page(request.headers()).then(|| Visit::new(request.uri(), request.headers()));
    // These URLs hold a credential.
    let is_secret = ["/answers/", "/sign-in/callback"].iter().any(|path| request.uri().path().starts_with(path));
    let referrer_policy = if is_secret { "no-referrer" } else { "same-origin" };
    let is_safe = request.method().is_safe();
    let mut response = next.run(request).await;
    if let Some((visit, problem)) = visit.zip(response.extensions_mut().remove::<Problem>()) {
        let title = visit.t.say("This cannot be shown", "Não é possível mostrar isto");
        let body = html! {
            .empty { h1 { (title) } p { (problem.detail()) } a.button href="/" { (visit.t.say("Flows", "Fluxos")) } }
        };
        response = match problem.status() {
            StatusCode::UNAUTHORIZED => {
                Redirect::to(&format!("/sign-in?then={}", encoded(if is_safe { &visit.here } else { "/" })))
                    .into_response()
            }
            status => (status, layout::page(&visit, title, body)).into_response(),
        };
    }
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, referrer_policy),
            (header::CACHE_CONTROL, "no-store"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}

pub async fn asset(Path(name): Path<String>) -> Response {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    const STYLE: &str = "text/css; charset=utf-8";
    let (kind, text) = match name.as_str() {
        "base.css" => (STYLE, include_str!("../assets/base.css")),
        "pages.css" => (STYLE, include_str!("../assets/pages.css")),
        "picture.css" => (STYLE, include_str!("../assets/picture.css")),
        "icon.svg" => ("image/svg+xml", include_str!("../assets/icon.svg")),
        "arrows.js" => (SCRIPT, include_str!("../js/arrows.js")),
        "canvas.js" => (SCRIPT, include_str!("../js/canvas.js")),
        "editor.js" => (SCRIPT, include_str!("../js/editor.js")),
        "fields.js" => (SCRIPT, include_str!("../js/fields.js")),
        "forms.js" => (SCRIPT, include_str!("../js/forms.js")),
        "items.js" => (SCRIPT, include_str!("../js/items.js")),
        "live.js" => (SCRIPT, include_str!("../js/live.js")),
        "page.js" => (SCRIPT, include_str!("../js/page.js")),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(CONTENT_TYPE, kind)], text).into_response()
}

/// Text as one part of a URL.
pub fn encoded(text: &str) -> String {
    let part = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(part).collect()
}

pub fn flow_url(name: &str) -> String {
    format!("/flows/{}", encoded(name))
}
