//! The URLs of `run.callback`.
//!
//! A URL is `SERVER/callbacks/RUN/POSITION/SIGNATURE/NAME`. JavaScript signs the name with a key that is good for one
//! position of one run, so a script cannot sign for any other.

use crate::state::SignalPosition;
use retoma_mask::Key;
use serde_json::{Value, json};

/// Stands for an empty position, which would leave two slashes in a row.
const TOP_LEVEL: &str = "top";

#[derive(Clone, Debug)]
pub struct CallbackBase {
    /// The server's address, without a final slash.
    pub server_url: String,
    /// A secret of this run.
    pub run_key: String,
}

impl CallbackBase {
    pub(crate) fn to_js(&self, run: &str, position: &SignalPosition) -> Value {
        let position = if position.0.is_empty() { TOP_LEVEL } else { &position.0 };
        json!({"url": format!("{}/callbacks/{run}/{position}", self.server_url), "key": derive_callback_key(&self.run_key, position)})
    }
}

/// `position` is as the URL has it.
pub fn derive_callback_key(run_key: &str, position: &str) -> String {
    Key::new(run_key).name(position.as_bytes())
}
