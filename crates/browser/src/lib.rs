//! Drives Chromium over its debugging pipe.
//!
//! A [`Browser`] shares one Chromium among runs. Each run has a [`Session`], with cookies and pages of its own, that
//! performs `browser` steps. Below that, `connection` speaks the protocol, `tabs` mirrors what the browser reports,
//! and the scripts in `js/` look at elements from inside each frame. All traffic passes through the `relay`.

mod agent;
mod browser;
mod capture;
mod config;
mod connection;
mod download;
mod evaluate;
mod evidence;
mod fields;
mod find;
mod handlers;
mod input;
mod keys;
mod loads;
mod masks;
mod navigate;
mod options;
mod problems;
mod process;
mod profile;
mod read;
mod recorder;
mod relay;
mod selector;
mod session;
mod site_data;
mod step;
mod suggestions;
mod tab;
mod tabs;
mod widgets;
mod window;

pub use browser::{Browser, Settings};
pub use config::{Choices, Config, Dialog, Paths, Text, describe_action, kind};
pub use evidence::PageReport;
pub use options::{NamedSession, Options};
pub use recorder::Recording;
pub use session::{Context, Session};
pub use site_data::{Cookie, SiteData};
pub use suggestions::Candidate;

/// A text field of a protocol message; empty if it is absent.
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
