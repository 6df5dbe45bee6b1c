//! The requests other than GET that await a reply. Chromium pauses each before it is sent, so none is missed.

use super::get_server;
use crate::connection::Message;
use crate::text;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;

/// How long a write counts as pending if its end is not reported: a worker's, or one that outlives its page.
const UNTRACKED_LIFETIME: Duration = Duration::from_mins(5);

/// The parameters of `Fetch.enable` that pause every kind of request that can be a write.
pub fn get_interception_params() -> Value {
    let patterns = ["Document", "XHR", "Fetch", "Ping", "Other"].map(|kind| json!({"resourceType": kind}));
    json!({"patterns": patterns, "handleAuthRequests": true})
}

pub fn is_write(request: &Value) -> bool {
    !matches!(text(&request["method"]), "GET" | "HEAD" | "OPTIONS")
}

#[derive(Default)]
pub struct PendingWrites(Vec<Write>);

struct Write {
    network_id: Option<String>,
    server: String,
    started_at: Instant,
}

impl PendingWrites {
    /// When the latest write that awaits a reply from `server` started.
    pub fn get_latest_start(&self, server: &str) -> Option<Instant> {
        self.0.iter().rfind(|write| write.server == server && write.is_pending()).map(|write| write.started_at)
    }

    pub fn apply(&mut self, Message { method, params, .. }: &Message) {
        match method.as_str() {
            "Fetch.requestPaused" => {
                let network_id = params["networkId"].as_str();
                // A redirect has the id of the request that it answers.
                self.remove(network_id);
                if is_write(&params["request"])
                    && let Some(server) = get_server(text(&params["request"]["url"]))
                {
                    self.0.push(Write { network_id: network_id.map(Into::into), server, started_at: Instant::now() });
                }
            }
            "Network.loadingFailed" if params["canceled"] == true => {
                let cancelled =
                    self.0.iter_mut().find(|write| write.network_id.as_deref() == params["requestId"].as_str());
                cancelled.into_iter().for_each(|write| write.network_id = None);
            }
            "Network.responseReceived" | "Network.loadingFailed" => self.remove(params["requestId"].as_str()),
            _ => {}
        }
    }

    fn remove(&mut self, network_id: Option<&str>) {
        self.0
            .retain(|write| write.is_pending() && (network_id.is_none() || write.network_id.as_deref() != network_id));
    }
}

impl Write {
    fn is_pending(&self) -> bool {
        self.network_id.is_some() || self.started_at.elapsed() < UNTRACKED_LIFETIME
    }
}
