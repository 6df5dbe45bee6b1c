//! What a fiber waits for from outside, and what answers that.

use super::Serial;
use retoma_flow::Name;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// Of two waits for one signal, the lower gets it.
    pub serial: Serial,
    pub topic: Topic,
    pub position: SignalPosition,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Signal(Name),
    /// The answer to the question with this number.
    Question(u64),
}

/// The items and the saga executions around a step, as in `i0-9f3a.s4-1`: each level has a name and a value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SignalPosition(pub String);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    /// Its name in the store.
    #[serde(skip)]
    pub id: String,
    pub topic: Topic,
    /// The key of the item that it is for, or the index of one without a key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    /// Where its callback URL was made.
    pub position: SignalPosition,
    /// For a question, an [`Answer`].
    pub value: Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    pub approved: bool,
    pub by: String,
    pub fields: serde_json::Map<String, Value>,
    pub comment: Option<String>,
}

impl Signal {
    pub fn new(topic: Topic, value: Value) -> Self {
        Self { id: String::new(), topic, item: None, position: SignalPosition::default(), value }
    }
}
