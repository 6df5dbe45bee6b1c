//! What flows, rehearsals and the browser must agree on about pages.

use crate::{ErrorKind, Failure};
use serde::{Deserialize, Serialize};

/// The selector engines whose argument is text.
pub const TEXT_ENGINES: [&str; 8] = ["text", "label", "placeholder", "alt", "title", "id", "data-testid", "has-text"];

/// What an error policy does to the page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PageAction {
    Reload,
    Back,
    Forward,
    Hover(String),
    Focus(String),
    Press(String),
}

impl Failure {
    pub fn no_page() -> Self {
        let text = "no page is open; a `browser: {open: …}` step must come first, and again after a resume";
        Self::new(ErrorKind::NoPage, text)
    }
}
