//! What a `Content-Type` says.

use crate::Format;
use serde_json::Value;

/// Both parts are in lower case.
pub struct MediaType {
    pub essence: String,
    pub charset: Option<String>,
}

impl MediaType {
    pub fn parse(header: &str) -> Self {
        let header = header.to_ascii_lowercase();
        let mut parts = header.split(';').map(str::trim);
        let essence = parts.next().unwrap_or_default().into();
        let charset = parts.find_map(|part| part.strip_prefix("charset=")).map(|label| label.trim_matches('"').into());
        Self { essence, charset }
    }

    /// That of the `headers` map in a config.
    pub fn from_config(config: &Value) -> Self {
        let mut headers = config["headers"].as_object().into_iter().flatten();
        let declared = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-type")).map(|(_, value)| value);
        Self::parse(declared.and_then(|value| value.get(0).unwrap_or(value).as_str()).unwrap_or_default())
    }

    pub fn get_format(&self) -> Format {
        match self.essence.rsplit(['/', '+']).next().unwrap_or_default() {
            "json" | "x-ndjson" | "jsonl" => Format::Json,
            "xml" => Format::Xml,
            "html" => Format::Html,
            "x-www-form-urlencoded" => Format::Form,
            _ => Format::Text,
        }
    }

    pub fn has_byte_order(&self) -> bool {
        matches!(self.charset.as_deref(), Some("utf-16le" | "utf-16be"))
    }
}
