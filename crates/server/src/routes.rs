//! Builds a router in which each route is guarded as its permission says.

use crate::permissions::{Permission, get_permission};
use crate::{App, Problem};
use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::handler::Handler;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, any, on};
use axum::{Extension, Router};
use retoma_runtime::{Actor, Error};
use std::sync::Arc;

pub struct Routes<S> {
    app: Arc<App>,
    pub router: Router<S>,
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    pub fn new(app: Arc<App>) -> Self {
        Self { app, router: Router::new() }
    }

    /// `route` is as [`PERMISSIONS`](crate::PERMISSIONS) has it.
    pub fn add<T: 'static>(self, route: &'static str, handler: impl Handler<T, S>) -> Self {
        let (methods, path) = route.split_once(' ').expect("a route has methods and a path");
        let filters =
            methods.split(',').filter_map(|method| MethodFilter::try_from(method.parse::<Method>().ok()?).ok());
        let service = match filters.reduce(MethodFilter::or) {
            Some(filter) => on(filter, handler),
            None => any(handler),
        };
        let service = match get_permission(route) {
            Permission::Public => service,
            permission => service.route_layer(from_fn_with_state((self.app.clone(), permission), guard)),
        };
        Self { router: self.router.route(path, service), app: self.app }
    }
}

/// A refusal carries its problem, from which the console makes a page.
async fn guard(State((app, permission)): State<(Arc<App>, Permission)>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    match authorize(&app, permission, &mut parts).await {
        Ok(actor) => {
            parts.extensions.insert(actor);
            next.run(Request::from_parts(parts, body)).await
        }
        Err(problem) => (Extension(problem.clone()), problem).into_response(),
    }
}

async fn authorize(app: &App, permission: Permission, parts: &mut Parts) -> Result<Arc<Actor>, Problem> {
    let actor = app.auth.identify(&parts.method, &parts.headers).await?;
    let (name, grant) = (&actor.name, &actor.grant);
    let refuse = |detail| Err(Problem::new(StatusCode::FORBIDDEN, detail).with_code("forbidden"));
    if let Some(role) = permission.get_role().filter(|role| grant.role < *role) {
        return refuse(format!("this needs the role {role}, and {name} has the role {}", grant.role));
    } else if grant.flows.is_empty() {
        return Ok(actor);
    }
    let parameters = RawPathParams::from_request_parts(parts, &()).await.ok();
    let subject = parameters.iter().flatten().next().map(|(_, value)| value).unwrap_or_default();
    match permission {
        Permission::All(_) => refuse(format!("this needs all flows, and {name} is limited to some")),
        Permission::Flow(_) if !grant.covers(subject) => refuse(format!("{name} is limited to other flows")),
        // That the run exists is not theirs to know either.
        Permission::Run(_) if !grant.covers(&app.engine.repository.get_flow(subject).await?) => {
            Err(Error::NoSuchRun(subject.into()).into())
        }
        _ => Ok(actor),
    }
}

/// Who has made the request, on a route that is not public.
pub struct Caller(pub Arc<Actor>);

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().map(Self).ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "sign in first"))
    }
}
