//! What is shown of a run, and which parts of that can hold its data.

use crate::ledger::{ItemCounts, ItemView};
use retoma_machine::{Event, EventKind, Progress, Reason, SagaStatus, Status};
use retoma_mask::{Masker, Redact};
use retoma_model::{ErrorReport, Millis};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::Deref;

pub const SET_ASIDE_SHOWN: u64 = 100;

pub type Labels = BTreeMap<String, String>;

/// The run object of `--json` and of the API.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RunResult {
    pub id: String,
    pub flow: String,
    pub status: Status,
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    pub output: Value,
    /// Empty in the store while the run is live: a value may yet turn out to be sensitive.
    pub vars: Value,
    pub error: Option<ErrorReport>,
    pub actions: u64,
    pub exceptions: u64,
    pub evidence: Vec<EvidenceLine>,
    pub evidence_count: u64,
    pub event_count: u64,
    pub started_at: Millis,
    /// The user or the token that started it, unless a trigger did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    pub ended_at: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake_at: Option<Millis>,
    /// The first signals and questions that it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<WaitLine>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saga: Option<SagaStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// Set if the run has a batch. The counts are filled in from the item records when the result is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<ItemCounts>,
    pub set_aside_count: u64,
    /// How many of those have a write in doubt, once the run has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_doubt_count: Option<u64>,
    /// The first hundred, once the run has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<SetAsideLine>,
    /// Set on a `CANCELLED` or `TERMINATED` run that can be resumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resumable: bool,
}

impl RunResult {
    /// Whether the run has ended, and a resume can take it further.
    pub fn can_reopen(&self) -> bool {
        self.resumable || matches!(self.status, Status::Failed | Status::Partial)
    }

    pub fn is_error_in_doubt(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.in_doubt)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WaitLine {
    pub step: String,
    /// The key of its item, or the index of one without a key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct EvidenceLine {
    pub step: String,
    pub attempt: u64,
    pub image: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SetAsideLine {
    /// The name of the loop.
    pub batch: String,
    pub index: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub item: Value,
    pub error: Option<ErrorReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl SetAsideLine {
    pub fn get_label(&self) -> String {
        self.label.clone().unwrap_or_else(|| format!("item {}", self.index))
    }
}

impl From<ItemView> for SetAsideLine {
    fn from(ItemView { step, index, label, item, error, reason, .. }: ItemView) -> Self {
        Self { batch: step, index, label: Some(label), item, error, reason }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HistoryEvent(pub Event);

impl Deref for HistoryEvent {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.0
    }
}

impl HistoryEvent {
    /// Its step and item, as in `post [key A-17]`.
    pub fn get_location(&self) -> String {
        let step = self.step.as_deref().unwrap_or("run");
        self.get_item_label().map_or_else(|| step.into(), |label| format!("{step} [{label}]"))
    }
}

impl Redact for HistoryEvent {
    fn redact(&mut self, masker: &Masker) {
        use EventKind::*;
        self.0.item_label.redact(masker);
        match &mut self.0.kind {
            Passed { label, output } => {
                label.redact(masker);
                output.redact(masker);
            }
            Failed { error, code, reason, .. } => {
                reason.redact(masker);
                error.redact(masker);
                code.redact(masker);
            }
            Log { text } | AwaitingSignal { name: text } | Asked { question: text, .. } => text.redact(masker),
            Answered { by, comment, .. } => comment.iter_mut().chain([by]).for_each(|text| text.redact(masker)),
            Responded { .. } | Compensating | Compensated => {}
            Warning { text, parameters, .. } => {
                parameters.values_mut().chain([text]).for_each(|text| text.redact(masker))
            }
            Started | Skipped | Attempt { .. } | Waiting { .. } | Jumped { .. } => {}
            Verified { .. } | Resolved { .. } | SetAside | Resumed | Ended { .. } => {}
        }
    }
}

/// `set_aside` comes from item records, which are masked already.
impl Redact for RunResult {
    fn redact(&mut self, masker: &Masker) {
        self.output.redact(masker);
        self.vars.redact(masker);
        self.waiting
            .iter_mut()
            .flat_map(|line| [&mut line.signal, &mut line.item])
            .for_each(|text| text.redact(masker));
        self.labels.values_mut().for_each(|value| value.redact(masker));
        self.error.iter_mut().for_each(|error| redact_error(error, masker));
    }
}

/// The other fields of an error are the engine's own.
pub(crate) fn redact_error(error: &mut ErrorReport, masker: &Masker) {
    error.error.redact(masker);
    error.code.redact(masker);
    error.body.redact(masker);
}
