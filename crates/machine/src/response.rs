//! What `respond` sends to a webhook's caller.

use retoma_flow::text_of;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The server sets these from the body and the connection.
const FRAMING_HEADERS: [&str; 3] = ["content-length", "transfer-encoding", "connection"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Value,
}

impl Response {
    /// `config` is a rendered map of `status`, `headers` and `body`.
    pub fn new(config: &Value) -> Result<Self, String> {
        let status = config.get("status").map_or("200".into(), text_of);
        let parsed = status.parse().ok().filter(|status| (200..600).contains(status));
        let status = parsed.ok_or_else(|| format!("`respond.status` must be from 200 to 599, not `{status}`"))?;
        let headers = config["headers"].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let headers = headers.map(|(name, value)| read_header(name, &text_of(value))).collect::<Result<_, _>>()?;
        Ok(Self { status, headers, body: config["body"].clone() })
    }
}

fn read_header(name: &str, value: &str) -> Result<(String, String), String> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    let name = name.to_ascii_lowercase();
    if name.is_empty() || !name.chars().all(is_token) || FRAMING_HEADERS.contains(&name.as_str()) {
        Err(format!("`respond.headers` cannot have the name `{name}`"))
    } else if value.contains(char::is_control) {
        Err(format!("the header `{name}` of `respond` holds a line break or another control character"))
    } else {
        Ok((name, value.into()))
    }
}
