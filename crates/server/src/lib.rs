//! `retoma serve`: the API and the triggers of one node. Nodes know of each other only through their store.

mod admin;
mod api;
mod auth;
mod connections;
mod control;
mod cron;
mod events;
mod flows;
mod hooks;
mod ledger;
mod log;
mod metrics;
mod oidc;
mod openapi;
mod permissions;
mod problem;
mod reply;
mod request;
mod routes;
mod runs;
mod serve;
mod signals;
mod supervisor;
mod watches;

pub use admin::DeploymentLine;
pub use auth::{Auth, check_origin};
pub use flows::{FlowFile, Flows, list_flow_files};
pub use permissions::{PERMISSIONS, Permission};
pub use problem::Problem;
pub use reply::create_download;
pub use request::read_bytes;
pub use routes::{Caller, Routes};
pub use serve::{Config, serve};

use retoma_runtime::{Engine, Scheduler};
use std::sync::Arc;

/// What every request handler can reach.
pub struct App {
    pub watch_problems: watches::WatchProblems,
    pub engine: Arc<Engine>,
    /// For the inputs that are being read, as the scheduler has one for those of the runs in progress.
    input_memory: retoma_runtime::MemoryBudget,
    pub scheduler: Arc<Scheduler>,
    pub flows: Flows,
    pub auth: Auth,
    /// Set if single sign-on is.
    pub provider: Option<oidc::Provider>,
    metrics: Arc<metrics::Metrics>,
}

fn get_setting(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}
