//! A write, and what is known of each time that it was sent.

use super::{Checkpoint, ItemId, PassedStep, Serial, StepError, is_default, numbering};
use retoma_flow::{Name, StepId};
use retoma_model::{Data, Millis};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// A 128-bit hash, stored as hexadecimal text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(pub u128);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

/// `item_label`, `request`, `shown_key`, `error` and each send's `detail` are masked. `key` and `output` are not.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteRecord {
    /// Of the step, the items around it and the occurrence.
    pub id: Digest,
    /// As `id`, without the indexes of the items. It finds the write again in a list that was reordered.
    pub occurrence: Digest,
    /// Of the step, the items around it and the content of the last send.
    pub content: Digest,
    /// From 1, in the order of first sends.
    pub number: u64,
    pub step: Name,
    /// Outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<ItemId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item_label: Option<String>,
    /// The number of the write of the block around it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<u64>,
    pub request: String,
    /// The idempotency key of the last send.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Set if the author chose the key, and masking changes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_key: Option<String>,
    /// If true, an unknown outcome does not prevent another send.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_idempotent: bool,
    pub send_count: u64,
    /// A long list loses the sends that a later one repeats.
    pub sends: Vec<Send>,
    /// The error that put it in doubt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Arc<StepError>>,
    /// Recorded only inside an item, a retry block or a saga.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Data>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Send {
    pub at: Millis,
    pub outcome: SendOutcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SendOutcome {
    Sending,
    Applied,
    Rejected,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolution {
    pub verdict: Verdict,
    /// `None` stands for the step's `verify`.
    pub operator: Option<String>,
    pub at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The write took effect, or does not matter: go on after it.
    Applied,
    /// The write did not take effect: send it again.
    NotApplied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteStatus {
    Sending,
    Applied,
    Rejected,
    /// It may have taken effect, and is not sent again until that is resolved.
    InDoubt,
    /// It may have taken effect, and is idempotent.
    Unknown,
}

/// A write of a step in progress, or one that has not passed. Any other write is only in the store.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenWrite {
    pub record: WriteRecord,
    #[serde(with = "numbering::step")]
    pub step: StepId,
    /// The frame that last reached it.
    pub sender: Serial,
    /// The frames and iterations whose repeat would send it again.
    pub holders: Vec<Serial>,
    /// All the iterations around it. It closes when one of them ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub iterations: Vec<Serial>,
    /// True once the flow has moved on without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_behind: bool,
    /// True if a resume has gone back to it. Its pass is then not counted, so that the later writes keep their identities.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_revisited: bool,
    /// True if the ledger lacks the earlier writes of its container, so that only an operator may repeat that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_unrecorded_siblings: bool,
    /// When it was put in doubt, or `verify` last failed to resolve it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked_at: Millis,
    /// Where it was put in doubt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Arc<Checkpoint>>,
    /// What its saga owes if it is found to have taken effect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_step: Option<Box<PassedStep>>,
}
