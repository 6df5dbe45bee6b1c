//! XML as JSON values, both ways. Files, requests and scripts share it.

mod reader;
mod writer;

pub use reader::{ParseOptions, find_declared_encoding, get_encoding, parse};
pub use writer::{write, write_content};
