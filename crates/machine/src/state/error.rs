//! Errors, and the positions that a resume returns to.

use super::{Frame, Occurrences, Serial, Variables, is_default, numbering};
use retoma_flow::{Name, StepId};
use retoma_model::{Data, ErrorKind, ErrorReport, Millis};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepError {
    pub kind: ErrorKind,
    pub text: String,
    pub code: Value,
    pub body: Data,
    pub step: Name,
    pub attempt: u64,
    pub is_permanent: bool,
    /// Set if a write may have taken effect. It holds the advice that follows the text.
    pub doubt: Option<String>,
    pub timestamp: Millis,
}

impl StepError {
    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    pub fn get_full_text(&self) -> String {
        format!("{}{}", self.text, self.doubt.as_deref().unwrap_or_default())
    }

    pub fn to_report(&self) -> ErrorReport {
        ErrorReport {
            success: false,
            error: self.get_full_text(),
            code: self.code.clone(),
            kind: self.kind,
            step: self.step.to_string(),
            attempt: self.attempt,
            permanent: self.is_permanent,
            in_doubt: self.is_in_doubt(),
            timestamp: self.timestamp,
            body: Value::clone(&self.body),
        }
    }

    /// The error as flows see it.
    pub fn to_data(&self) -> Data {
        Value::from(self.to_report()).into()
    }
}

/// An error that is being handled or propagated.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub error: Arc<StepError>,
    #[serde(with = "numbering::step")]
    pub step: StepId,
    pub line: Option<u32>,
    pub retry_after: Option<Millis>,
    /// True once the exception limiter has counted it.
    pub is_counted: bool,
    /// True once it has left the step that raised it.
    pub is_propagated: bool,
    pub has_evidence: bool,
    pub checkpoint: Arc<Checkpoint>,
    /// True if it has left a saga that could not be compensated. No policy may route it, since effects are standing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds_saga: bool,
    /// True if no step has failed: the fiber was stopped for another branch, a cancel or a limiter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_interruption: bool,
}

impl Fault {
    /// A fault that has been counted and reported before.
    pub fn restore(error: Arc<StepError>, step: StepId, checkpoint: Arc<Checkpoint>) -> Self {
        Self {
            error,
            step,
            line: None,
            retry_after: None,
            is_counted: true,
            is_propagated: true,
            has_evidence: true,
            checkpoint,
            holds_saga: false,
            is_interruption: false,
        }
    }

    pub fn set_doubt(&mut self, advice: Option<String>) {
        Arc::make_mut(&mut self.error).doubt = advice;
    }
}

/// The position of a fiber when a step failed. Its frames refer to the fiber's [`Resources`](super::Resources).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub stack: Vec<Frame>,
    pub occurrences: Occurrences,
    /// By scope, the variables that were set during the iterations in progress. Later items overwrite them.
    pub item_variables: Vec<(Serial, Variables)>,
}

/// Why a fiber has stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Error(Fault),
    /// A `terminate` that no error led to.
    Requested(Arc<Checkpoint>),
}

impl Stop {
    pub fn get_checkpoint(&self) -> &Arc<Checkpoint> {
        match self {
            Self::Error(Fault { checkpoint, .. }) | Self::Requested(checkpoint) => checkpoint,
        }
    }

    pub fn set_checkpoint(&mut self, new_checkpoint: Arc<Checkpoint>) {
        let (Self::Error(Fault { checkpoint, .. }) | Self::Requested(checkpoint)) = self;
        *checkpoint = new_checkpoint;
    }

    pub fn get_fault(&self) -> Option<&Fault> {
        if let Self::Error(fault) = self { Some(fault) } else { None }
    }

    pub fn is_interruption(&self) -> bool {
        self.get_fault().is_some_and(|fault| fault.is_interruption)
    }

    pub fn get_error(&self) -> Option<&Arc<StepError>> {
        self.get_fault().filter(|fault| !fault.is_interruption).map(|fault| &fault.error)
    }

    pub fn get_location(&self) -> Option<(StepId, Option<u32>)> {
        match self {
            Self::Error(fault) => Some((fault.step, fault.line)),
            Self::Requested(checkpoint) => checkpoint.stack.last().map(|frame| (frame.step, None)),
        }
    }
}
