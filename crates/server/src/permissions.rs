//! What each route of the API and the console needs. A route that is not here cannot be served.

use retoma_model::Role::{self, Admin, Editor, Operator, Viewer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permission {
    /// It needs no account. Any proof is the route's own, such as a signature.
    Public,
    /// The role, for any flows. A list shows only those flows.
    Any(Role),
    /// The role, for the flow that the path names.
    Flow(Role),
    /// The role, for the flow of the run that the path names.
    Run(Role),
    /// The role, for all flows.
    All(Role),
}

use Permission::{All, Any, Flow, Public, Run};

impl Permission {
    pub fn get_role(self) -> Option<Role> {
        match self {
            Public => None,
            Any(role) | Flow(role) | Run(role) | All(role) => Some(role),
        }
    }
}

/// What is not masked, such as a run's files, needs an operator.
pub const PERMISSIONS: &[(&str, Permission)] = &[
    ("GET /api/flows", Any(Viewer)),
    ("POST /api/flows/{name}/runs", Flow(Operator)),
    ("GET /api/runs", Any(Viewer)),
    ("GET /api/runs/{id}", Run(Viewer)),
    ("GET /api/runs/{id}/events", Run(Viewer)),
    ("GET /api/runs/{id}/evidence/{number}", Run(Viewer)),
    ("GET /api/runs/{id}/samples", Run(Viewer)),
    ("GET /api/runs/{id}/items", Run(Viewer)),
    ("GET /api/runs/{id}/causes", Run(Viewer)),
    ("GET /api/runs/{id}/export/{format}", Run(Viewer)),
    ("GET /api/runs/{id}/writes", Run(Viewer)),
    ("GET /api/runs/{id}/questions", Run(Viewer)),
    ("GET /api/runs/{id}/questions/{number}/picture", Run(Operator)),
    ("POST /api/runs/{id}/questions/{number}", Run(Operator)),
    ("POST /api/runs/{id}/corrections/{format}", Run(Operator)),
    ("POST /api/runs/{id}/cancel", Run(Operator)),
    ("POST /api/runs/{id}/resume", Run(Operator)),
    ("POST /api/runs/{id}/discard", Run(Operator)),
    ("POST /api/runs/{id}/signals/{name}", Run(Operator)),
    ("GET /api/questions", Any(Viewer)),
    ("GET /api/deployments", All(Viewer)),
    ("POST /api/deployments/{number}/rollback", All(Editor)),
    ("GET /api/me", Any(Viewer)),
    ("GET /api/users", All(Admin)),
    ("POST /api/users", All(Admin)),
    ("PUT /api/users/{name}", All(Admin)),
    ("PUT /api/users/{name}/password", All(Admin)),
    ("DELETE /api/users/{name}", All(Admin)),
    ("GET /api/tokens", All(Admin)),
    ("POST /api/tokens", All(Admin)),
    ("DELETE /api/tokens/{name}", All(Admin)),
    ("GET /api/secrets", All(Admin)),
    ("PUT /api/secrets/{name}", All(Admin)),
    ("DELETE /api/secrets/{name}", All(Admin)),
    ("GET /api/audit", All(Admin)),
    ("GET /api/openapi.json", Any(Viewer)),
    ("GET /metrics", All(Viewer)),
    ("GET /healthz", Public),
    ("GET /readyz", Public),
    ("ANY /hooks/{*name}", Public),
    ("POST,PUT,PATCH /callbacks/{id}/{position}/{signature}/{*name}", Public),
    // The console.
    ("GET /", Any(Viewer)),
    ("POST /flows", All(Editor)),
    ("GET /flows/{name}", Flow(Viewer)),
    ("GET /flows/{name}/text", Flow(Viewer)),
    ("POST /flows/{name}/check", Flow(Editor)),
    ("POST /flows/{name}/change", Flow(Editor)),
    ("POST /flows/{name}/preview", Flow(Editor)),
    ("GET /flows/{name}/rehearsal", Flow(Editor)),
    ("POST /flows/{name}/rehearsal", Flow(Editor)),
    ("POST /flows/{name}/tables/{revision}/{step}/{extension}", Flow(Operator)),
    ("GET /attention", Any(Viewer)),
    ("GET /runs", Any(Viewer)),
    ("GET /runs/{id}", Run(Viewer)),
    ("GET /runs/{id}/items/{position}", Run(Viewer)),
    ("GET /runs/{id}/variables", Run(Viewer)),
    ("GET /runs/{id}/pictures/{number}", Run(Viewer)),
    ("GET /runs/{id}/files/{name}", Run(Operator)),
    ("POST /runs/{id}/questions/{number}", Run(Operator)),
    ("POST /runs/{id}/selector", Run(Editor)),
    ("GET /deployments", All(Viewer)),
    ("GET /deployments/{number}", All(Editor)),
    ("POST /deployments/{number}/rollback", All(Editor)),
    ("GET /people", All(Admin)),
    ("POST /people", All(Admin)),
    ("GET /secrets", All(Admin)),
    ("POST /secrets", All(Admin)),
    ("GET /audit", All(Admin)),
    ("GET /account", Any(Viewer)),
    ("POST /account", Any(Viewer)),
    ("POST /sign-out", Any(Viewer)),
    ("GET /sign-in", Public),
    ("POST /sign-in", Public),
    ("GET /sign-in/provider", Public),
    ("GET /sign-in/callback", Public),
    ("GET /answers/{run}/{number}/{address}/{signature}", Public),
    ("POST /answers/{run}/{number}/{address}/{signature}", Public),
    ("GET /answers/{run}/{number}/{address}/{signature}/picture", Public),
    ("GET /language", Public),
    ("GET /assets/{name}", Public),
];

pub fn get_permission(route: &str) -> Permission {
    let found = PERMISSIONS.iter().find(|(listed, _)| *listed == route);
    found.unwrap_or_else(|| panic!("the route `{route}` has no permission")).1
}
