//! How Retoma connects to other systems, and what their failures mean. The steps, the browser and the store share it.

mod certificate;
mod error;
pub mod http;
pub mod postgres;
mod route;
mod status;
mod tls;

pub use error::describe_error;
pub use route::{Proxy, Route, is_loopback};
pub use status::classify_status;
pub use tls::{TlsFiles, Trust};

/// Decodes a part of a URL that a person wrote.
pub fn decode_percent(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
