//! The requests about users, tokens, secrets, deployments and the audit log.

use crate::reply::{Done, Json, Reply};
use crate::request::{Fields, Paging, Path, Query, page_size};
use crate::{App, Caller, Problem};
use axum::extract::State;
use retoma_model::{Millis, Role};
use retoma_runtime::{AuditFilter, AuditLine, Deployment, FileChange, Grant, Principal, PrincipalKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

type Shared = State<Arc<App>>;

#[derive(Serialize, JsonSchema)]
pub struct Identity {
    name: String,
    #[serde(flatten)]
    grant: Grant,
}

pub async fn get_caller(Caller(actor): Caller) -> Json<Identity> {
    Json(Identity { name: actor.name.clone(), grant: actor.grant.clone() })
}

async fn list_principals(app: &App, lists_tokens: bool) -> Reply<Vec<Principal>> {
    let all = app.engine.repository.get_people().list().await?;
    Ok(all.into_iter().filter(|principal| (principal.kind == PrincipalKind::Token) == lists_tokens).collect())
}

/// For a change that alters what a credential may do.
fn finish_change(app: &App, result: retoma_runtime::Result<()>) -> Reply<Done> {
    app.auth.clear_cache();
    Ok(result?.into())
}

#[derive(Serialize, JsonSchema)]
pub struct UserList {
    users: Vec<Principal>,
}

pub async fn list_users(State(app): Shared) -> Reply<Json<UserList>> {
    Ok(Json(UserList { users: list_principals(&app, false).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    name: String,
    role: Role,
    /// The only flows that the role applies to. Empty means all.
    #[serde(default)]
    flows: Vec<String>,
    password: String,
}

pub async fn add_user(State(app): Shared, Caller(actor): Caller, Fields(user): Fields<NewUser>) -> Reply<Done> {
    let grant = Grant { role: user.role, flows: user.flows };
    Ok(app.engine.repository.get_people().add_user(&actor, &user.name, &grant, &user.password).await?.into())
}

pub async fn change_user(
    State(app): Shared,
    Caller(actor): Caller,
    Path(name): Path<String>,
    Fields(grant): Fields<Grant>,
) -> Reply<Done> {
    finish_change(&app, app.engine.repository.get_people().set_grant(&actor, &name, &grant).await)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Password {
    password: String,
}

pub async fn set_password(
    State(app): Shared,
    Caller(actor): Caller,
    Path(name): Path<String>,
    Fields(body): Fields<Password>,
) -> Reply<Done> {
    finish_change(&app, app.engine.repository.get_people().set_password(&actor, &name, &body.password).await)
}

pub async fn remove_user(State(app): Shared, Caller(actor): Caller, Path(name): Path<String>) -> Reply<Done> {
    finish_change(&app, app.engine.repository.get_people().remove(&actor, &name, false).await)
}

#[derive(Serialize, JsonSchema)]
pub struct TokenList {
    tokens: Vec<Principal>,
}

pub async fn list_tokens(State(app): Shared) -> Reply<Json<TokenList>> {
    Ok(Json(TokenList { tokens: list_principals(&app, true).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    name: String,
    role: Role,
    /// The only flows that the role applies to. Empty means all.
    #[serde(default)]
    flows: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct CreatedToken {
    token: String,
}

pub async fn create_token(
    State(app): Shared,
    Caller(actor): Caller,
    Fields(new): Fields<NewToken>,
) -> Reply<Json<CreatedToken>> {
    let grant = Grant { role: new.role, flows: new.flows };
    Ok(Json(CreatedToken { token: app.engine.repository.get_people().create_token(&actor, &new.name, &grant).await? }))
}

pub async fn revoke_token(State(app): Shared, Caller(actor): Caller, Path(name): Path<String>) -> Reply<Done> {
    finish_change(&app, app.engine.repository.get_people().remove(&actor, &name, true).await)
}

#[derive(Serialize, JsonSchema)]
pub struct SecretList {
    secrets: Vec<String>,
}

pub async fn list_secrets(State(app): Shared) -> Reply<Json<SecretList>> {
    Ok(Json(SecretList { secrets: app.engine.vault.get_secret_names().await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    value: String,
}

pub async fn set_secret(
    State(app): Shared,
    Caller(actor): Caller,
    Path(name): Path<String>,
    Fields(body): Fields<SecretValue>,
) -> Reply<Done> {
    Ok(app.engine.vault.set_secret(&actor, &name, &body.value).await?.into())
}

pub async fn remove_secret(State(app): Shared, Caller(actor): Caller, Path(name): Path<String>) -> Reply<Done> {
    Ok(app.engine.vault.remove_secret(&actor, &name).await?.into())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    actor: Option<String>,
    action: Option<String>,
    flow: Option<String>,
    run: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct AuditPage {
    entries: Vec<AuditLine>,
    next: Option<String>,
}

pub async fn list_audit(State(app): Shared, Query(query): Query<AuditQuery>) -> Reply<Json<AuditPage>> {
    let [actor, action, flow, run, before] = [&query.actor, &query.action, &query.flow, &query.run, &query.cursor]
        .map(|text| text.as_deref().filter(|text| !text.is_empty()));
    let (filter, size) = (AuditFilter { actor, action, flow, run, before }, page_size(query.limit)?);
    let mut entries = app.engine.repository.list_audit(filter, size as u64 + 1).await?;
    let next = (entries.len() > size).then(|| entries[size - 1].id.clone());
    entries.truncate(size);
    Ok(Json(AuditPage { entries, next }))
}

#[derive(Serialize, JsonSchema)]
pub struct DeploymentLine {
    number: u64,
    at: Millis,
    by: String,
    via: String,
    message: String,
    changes: Vec<FileChange>,
}

impl From<[Deployment; 2]> for DeploymentLine {
    fn from([own, previous]: [Deployment; 2]) -> Self {
        Self {
            changes: own.list_changes(&previous),
            number: own.number,
            at: own.at,
            by: own.by,
            via: own.via,
            message: own.message,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct DeploymentPage {
    deployments: Vec<DeploymentLine>,
    next: Option<String>,
}

pub async fn list_deployments(State(app): Shared, Query(paging): Query<Paging>) -> Reply<Json<DeploymentPage>> {
    let last = paging.cursor.filter(|cursor| !cursor.is_empty()).map_or(Ok(u64::MAX), |cursor| cursor.parse());
    let last = last.map_err(|_| Problem::bad_request("`cursor` must be the `next` of a page"))?;
    let page = app.engine.deployments.list(last, page_size(paging.limit)?).await?;
    let next = page.last().map(|[_, previous]| previous.number).filter(|number| *number > 0);
    Ok(Json(DeploymentPage {
        deployments: page.into_iter().map(Into::into).collect(),
        next: next.map(|number| number.to_string()),
    }))
}

pub async fn roll_back(
    State(app): Shared,
    Caller(actor): Caller,
    Path(number): Path<u64>,
) -> Reply<Json<DeploymentLine>> {
    let deployed = app.engine.deployments.roll_back(&actor, number).await?;
    app.flows.reload().await;
    Ok(Json(deployed.into()))
}
