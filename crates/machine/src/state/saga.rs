//! The progress of a `saga`.

use super::{Digest, Serial, SuspendedFiber};
use retoma_model::Data;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::HashSet;

/// A saga that has neither completed nor been compensated.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Saga {
    /// That of its frame.
    pub serial: Serial,
    /// A [`PassedStep`] for each compensation that it owes. As one list, it is stored by its new items only.
    pub passed_steps: Data,
    /// How many of those are left, once the first compensation has started.
    pub remaining_count: Option<usize>,
    /// The compensation that has given up.
    pub suspended: Option<SuspendedFiber>,
    /// The `applied_writes` count and the `restart_obstacle` of the enclosing item when the saga started.
    pub item_before: Option<(usize, Option<String>)>,
    /// The digests in `passed_steps`, once they have been needed.
    #[serde(skip)]
    pub digests: HashSet<Digest>,
}

/// All that the compensation of a step needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PassedStep {
    /// The step's ordinal.
    pub step: usize,
    /// As the id of a write.
    pub id: Digest,
    /// The serial of its frame.
    pub frame: Serial,
    pub output: Value,
    /// The `index` that it saw, if its loop is inside the saga.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u64>,
    /// The ordinal and the input of its `call`, if that is inside the saga.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<(usize, Value)>,
    /// The variables of its iteration, branch or call that the compensation may read.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub variables: Map<String, Value>,
}
