//! The console that `retoma serve` serves: a flow builder, and the pages for watching runs.
//!
//! Pages are rendered here, and escape all that they are given. The scripts in `js/` send forms, draw arrows and keep
//! pages current. Starting, cancelling and resuming a run go to the server's own API.

mod account;
mod admin;
mod attention;
mod builder;
mod deployments;
mod flows;
mod lang;
mod layout;
mod messages;
mod picture;
mod questions;
mod runs;
mod session;
mod web;
mod yaml;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::middleware::from_fn;
use questions::link;
use retoma_model::limits::FLOW_SIZE;
use retoma_server::{App, Routes};
use std::sync::Arc;

/// A form may take this many bytes for each one of a flow file.
const FORM_GROWTH: usize = 8;

struct Console {
    app: Arc<App>,
    counter_cache: runs::CounterCache,
    /// Held from reading a flow file to replacing it, so that of two saves the second notices the first.
    saving: tokio::sync::Mutex<()>,
}

type Shared = axum::extract::State<Arc<Console>>;

pub fn router(app: Arc<App>) -> Router {
    let console =
        Arc::new(Console { app, counter_cache: runs::CounterCache::default(), saving: tokio::sync::Mutex::new(()) });
    let limited_answer = link::post_answer.layer(DefaultBodyLimit::max(link::MAX_FORM_BYTES));
    Routes::new(console.app.clone())
        .add("GET /", flows::page)
        .add("POST /flows", flows::create)
        .add("GET /flows/{name}", builder::page)
        .add("GET /flows/{name}/text", builder::text::page)
        .add("POST /flows/{name}/check", builder::text::check)
        .add("POST /flows/{name}/change", builder::change::change)
        .add("POST /flows/{name}/preview", builder::change::preview)
        .add("GET /flows/{name}/rehearsal", builder::rehearsal::page)
        .add("POST /flows/{name}/rehearsal", builder::rehearsal::play)
        .add("POST /flows/{name}/tables/{revision}/{step}/{extension}", builder::tables::upload)
        .add("GET /attention", attention::show)
        .add("GET /runs", runs::list::page)
        .add("GET /runs/{id}", runs::page)
        .add("GET /runs/{id}/items/{position}", runs::item::show)
        .add("GET /runs/{id}/files/{name}", runs::files::download)
        .add("POST /runs/{id}/selector", builder::selector::replace_selector)
        .add("GET /runs/{id}/variables", runs::variables)
        .add("GET /runs/{id}/pictures/{number}", runs::evidence::picture)
        .add("POST /runs/{id}/questions/{number}", questions::post_answer)
        .add("GET /deployments", deployments::show_list)
        .add("GET /deployments/{number}", deployments::show_changes)
        .add("POST /deployments/{number}/rollback", deployments::roll_back)
        .add("GET /people", admin::people::show_people)
        .add("POST /people", admin::people::change_people)
        .add("GET /secrets", admin::secrets::show_secrets)
        .add("POST /secrets", admin::secrets::change_secret)
        .add("GET /audit", admin::audit::show_audit)
        .add("GET /account", account::show_account)
        .add("POST /account", account::change_password)
        .add("POST /sign-out", session::sign_out)
        .add("GET /sign-in", session::show_form)
        .add("POST /sign-in", session::sign_in)
        .add("GET /sign-in/provider", session::start_single_sign_on)
        .add("GET /sign-in/callback", session::finish_single_sign_on)
        .add("GET /answers/{run}/{number}/{address}/{signature}", link::show)
        .add("POST /answers/{run}/{number}/{address}/{signature}", limited_answer)
        .add("GET /answers/{run}/{number}/{address}/{signature}/picture", link::get_picture)
        .add("GET /language", session::choose_language)
        .add("GET /assets/{name}", web::asset)
        .router
        .route_layer(from_fn(web::finish))
        .layer(DefaultBodyLimit::max(FLOW_SIZE.get().saturating_mul(FORM_GROWTH)))
        .with_state(console)
}
