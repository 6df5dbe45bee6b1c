//! A tab's latest console errors and failed requests, for evidence.

use crate::navigate::redact_url;
use crate::text;
use serde_json::Value;
use std::collections::VecDeque;

const MAX_LINE_COUNT: usize = 10;
const MAX_LINE_BYTES: usize = 300;
const MAX_REQUEST_COUNT: usize = 64;

#[derive(Default)]
pub struct Problems {
    pub console_errors: VecDeque<String>,
    pub failed_requests: VecDeque<String>,
    /// The id, method and URL of the latest requests, since the event of a failure has only the id.
    requests: VecDeque<[String; 3]>,
}

pub fn push_line(lines: &mut VecDeque<String>, mut line: String) {
    if line.len() > MAX_LINE_BYTES {
        // A sensitive number that was cut in two could not be masked.
        let kept = line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim_end_matches(|c: char| !c.is_alphabetic());
        line = format!("{kept}…");
    }
    lines.drain(..lines.len().saturating_sub(MAX_LINE_COUNT - 1));
    lines.push_back(line);
}

fn describe_object(object: &Value) -> &str {
    object["value"].as_str().or(object["description"].as_str()).and_then(|text| text.lines().next()).unwrap_or_default()
}

impl Problems {
    pub fn apply(&mut self, method: &str, params: &Value) {
        match method {
            "Network.requestWillBeSent" if !text(&params["request"]["url"]).starts_with("data:") => {
                self.requests.truncate(MAX_REQUEST_COUNT - 1);
                let fields = [&params["requestId"], &params["request"]["method"], &params["request"]["url"]];
                self.requests.push_front(fields.map(|field| text(field).into()));
            }
            "Network.responseReceived" if params["response"]["status"].as_u64() >= Some(400) => {
                self.add_failed_request(params, &params["response"]["status"].to_string())
            }
            "Network.loadingFailed" if params["canceled"] != true => {
                self.add_failed_request(params, text(&params["errorText"]))
            }
            "Runtime.consoleAPICalled" if params["type"] == "error" => {
                let arguments: Vec<_> = params["args"].as_array().into_iter().flatten().map(describe_object).collect();
                push_line(&mut self.console_errors, arguments.join(" "));
            }
            "Runtime.exceptionThrown" => {
                push_line(&mut self.console_errors, describe_object(&params["exceptionDetails"]["exception"]).into())
            }
            _ => {}
        }
    }

    fn add_failed_request(&mut self, params: &Value, outcome: &str) {
        let request = self.requests.iter().find(|[id, ..]| params["requestId"] == *id);
        if let Some([_, method, url]) = request.filter(|[.., url]| !url.ends_with("/favicon.ico")) {
            push_line(&mut self.failed_requests, format!("{outcome}: {method} {}", redact_url(url)));
        }
    }
}
