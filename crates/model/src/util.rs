//! Small tools that several crates share.

use serde::Serialize;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so it is only for locks that guard no invariant that a panic could break halfway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// JSON of a value whose maps all have text or number keys, which cannot fail.
pub fn json_text<T: Serialize + ?Sized>(value: &T) -> String {
    serde_json::to_string(value).expect("every key is text or a number")
}

/// `1 run`, `2 runs`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// [`json_text`] as bytes.
pub fn to_json<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    json_text(value).into_bytes()
}

pub fn describe_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// Refuses a URL where a path is expected, which would otherwise name a directory such as `s3:`.
pub fn check_path(path: &str) -> Result<(), String> {
    let is_scheme = |text: &str| text.len() > 1 && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    match path.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
        Some((scheme, _)) => Err(format!("a `{scheme}://` URL is not supported here; give the path of a file")),
        None => Ok(()),
    }
}

/// The start of a path on an SFTP server.
pub const SFTP_SCHEME: &str = "sftp://";

/// Ends what it cuts with `…`, by which the masker recognizes the start of a marked value.
pub fn truncate_text(text: &str, max_bytes: usize) -> String {
    if text.len() > max_bytes { format!("{}…", &text[..text.floor_char_boundary(max_bytes)]) } else { text.into() }
}
