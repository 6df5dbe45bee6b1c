//! The latest requests for documents in a tab, and the failures that they stand for.

use crate::relay::is_write;
use crate::text;
use retoma_model::Failure;
use retoma_net::classify_status;
use serde_json::Value;
use std::collections::VecDeque;

const LOADS_KEPT: usize = 64;

/// The request for one document, with its redirects.
#[derive(Clone, Default)]
pub struct Load {
    loader: String,
    pub frame: String,
    url: String,
    /// Whether the last request of the chain was a write.
    pub is_write: bool,
    /// `Loads::write_count` after the last write of the chain, or 0 if it had none.
    write_number: u64,
    pub status: u16,
    headers: Value,
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Loads {
    /// Newest first.
    list: VecDeque<Load>,
    /// Counts the writes of forms and scripts.
    pub write_count: u64,
}

impl Loads {
    pub fn get(&self, loader: &str) -> Option<&Load> {
        self.list.iter().find(|load| load.loader == loader)
    }

    /// The latest form sent after `write_count` writes that `is_own` accepts.
    pub fn find_form(&self, write_count: u64, is_own: impl Fn(&Load) -> bool) -> Option<&Load> {
        self.list.iter().find(|load| load.write_number > write_count && is_own(load))
    }

    pub fn note_request(&mut self, params: &Value) {
        let is_write = is_write(&params["request"]) && params["type"] != "Ping";
        self.write_count += u64::from(is_write);
        if params["type"] != "Document" {
            return;
        }
        let loader = text(&params["loaderId"]);
        let write_number =
            if is_write { self.write_count } else { self.get(loader).map_or(0, |load| load.write_number) };
        let (frame, url) = (text(&params["frameId"]).into(), text(&params["request"]["url"]).into());
        self.list.retain(|load| load.loader != loader);
        self.list.push_front(Load { loader: loader.into(), frame, url, is_write, write_number, ..Load::default() });
        self.list.truncate(LOADS_KEPT);
    }

    pub fn note_response(&mut self, params: &Value) {
        let (Some(load), response) = (self.get_mut(params), &params["response"]) else { return };
        let headers = response["headers"].as_object().into_iter().flatten();
        load.headers = headers.map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect();
        load.status = response["status"].as_u64().and_then(|status| status.try_into().ok()).unwrap_or_default();
    }

    pub fn note_error(&mut self, params: &Value) {
        if let Some(load) = self.get_mut(params) {
            load.error = Some(text(&params["errorText"]).into());
        }
    }

    fn get_mut(&mut self, params: &Value) -> Option<&mut Load> {
        self.list.iter_mut().find(|load| load.loader == params["requestId"])
    }
}

impl Load {
    pub fn is_get(&self) -> bool {
        !self.loader.is_empty() && !self.is_write
    }

    pub fn is_pending(&self) -> bool {
        self.status == 0 && self.error.is_none()
    }

    pub fn has_host_of(&self, url: &str) -> bool {
        let get_host = |url| url::Url::parse(url).ok()?.host_str().map(String::from);
        get_host(&self.url).is_some_and(|host| Some(host) == get_host(url))
    }

    /// An aborted load, as for a download, has not failed.
    pub fn has_failed(&self) -> bool {
        self.error.as_deref().is_some_and(|error| error != "net::ERR_ABORTED")
    }

    pub fn with_url(self, url: &str) -> Self {
        Self { url: url.into(), ..self }
    }

    /// The URL without its credentials.
    pub fn get_url(&self) -> String {
        crate::navigate::remove_credentials(&self.url)
    }

    pub fn classify_status(&self) -> Option<Failure> {
        let classify = || classify_status(self.get_url(), self.status, self.headers.clone(), false);
        (self.status >= 400).then(|| Failure { reply: None, ..classify() })
    }
}
