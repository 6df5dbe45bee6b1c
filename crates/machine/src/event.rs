//! What the machine reports about a run. None of it is masked yet.

use crate::response::Response;
use crate::state::{Item, NoScreenshot, Reason, Status, Verdict};
use retoma_flow::{Approvers, Field, Handler, Name};
use retoma_model::{ErrorKind, ErrorReport, Millis, duration};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt;

/// An [`EventKind::Warning`], from its code, its format string and the named arguments of that.
#[macro_export]
macro_rules! warning {
    ($code:literal, $text:literal $(, $name:ident = $value:expr)* $(,)?) => {
        $crate::EventKind::Warning {
            text: format!($text $(, $name = $value)*),
            code: $code.into(),
            parameters: [$((stringify!($name).to_owned(), $value.to_string())),*].into(),
        }
    };
}

#[derive(Debug)]
pub enum Output {
    Event(Event),
    Evidence(Evidence),
    /// To be committed together with the run's state.
    Remember {
        key: String,
        memory: crate::task::Memory,
    },
    /// The signal with this id has been consumed. To be committed together with the run's state.
    Consumed(String),
    /// To be sent once it is committed.
    Response(Response),
    Question {
        question: Question,
        to: Vec<String>,
        screenshot: Option<Vec<u8>>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Question {
    /// From 1, within its run.
    pub number: u64,
    pub flow: Name,
    pub step: Name,
    /// The label of its item.
    pub item: Option<String>,
    pub question: String,
    pub fields: Vec<Field>,
    pub has_picture: bool,
    pub asked_at: Millis,
    pub expires_at: Option<Millis>,
    #[serde(flatten)]
    pub approvers: Approvers,
}

#[derive(Debug)]
pub struct Evidence {
    pub at: Millis,
    pub error: ErrorReport,
    pub item: Option<Item>,
    /// The concurrent item whose page the step acted on.
    pub worker: Option<crate::state::FiberId>,
    /// Whether this error used the budget up, and is not just the first of its burst.
    pub at_limit: bool,
    pub no_screenshot: Option<NoScreenshot>,
    pub next: Next,
    /// Who gets the error if `next` is `Fail`.
    pub handler: Handler,
}

/// One line of a run's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Event {
    pub at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Name>,
    /// The index of the innermost batch's item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<u64>,
    /// How people refer to that item, on a notable event, if it has a key or a row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item_label: Option<String>,
    #[serde(flatten)]
    pub kind: EventKind,
    /// The serials of the step's frame and of the one around it, which tell executions of a step apart.
    #[serde(skip)]
    pub frames: [Option<u64>; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventKind {
    /// Only steps that can take a while say that they start.
    Started,
    Skipped,
    Passed {
        /// From `bm.done`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        label: Option<String>,
        /// Kept the first time that a work step passes, as a sample. For a batch over a table, its first `rows`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<Value>,
    },
    Failed {
        error: String,
        kind: ErrorKind,
        code: Value,
        /// The start of the reason that the server gave.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// False where the error has passed up from a step inside this one.
        raised: bool,
        /// The step's counter against its limit, if it has a policy.
        count: Option<(u64, u64)>,
        next: Next,
        /// The file and the line of the step that raised it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        location: Option<String>,
    },
    /// An attempt of a retry block has failed. With no wait, it was the last.
    Attempt {
        number: u64,
        of: u64,
        wait: Option<Millis>,
    },
    Waiting {
        until: Millis,
    },
    AwaitingSignal {
        name: String,
    },
    Asked {
        number: u64,
        question: String,
    },
    Answered {
        by: String,
        approved: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        comment: Option<String>,
    },
    Responded {
        status: u16,
    },
    /// The step's `compensate` starts.
    Compensating,
    /// All the compensations of the saga have passed.
    Compensated,
    Jumped {
        to: String,
    },
    /// What `verify` found, if it could tell.
    Verified {
        found: Option<bool>,
    },
    /// An operator has answered for the write with this reference.
    Resolved {
        write: String,
        verdict: Verdict,
        operator: String,
    },
    SetAside,
    Log {
        text: String,
    },
    /// `text` is the English for `code` with its `parameters`.
    Warning {
        text: String,
        #[serde(default)]
        code: String,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        parameters: BTreeMap<String, String>,
    },
    Resumed,
    Ended {
        status: Status,
        reason: Option<Reason>,
    },
}

/// What follows an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Repeat {
        wait: Millis,
    },
    Jump {
        to: String,
    },
    /// The error goes to the enclosing step.
    Fail,
    ExceptionLimit,
}

impl Event {
    /// An event about the run as a whole.
    pub fn new(at: Millis, kind: EventKind) -> Self {
        Self { at, step: None, item: None, item_label: None, kind, frames: [None; 2] }
    }

    pub fn get_item_label(&self) -> Option<String> {
        self.item_label.clone().or_else(|| self.item.map(|index| format!("item {index}")))
    }
}

impl EventKind {
    /// Whether it says more than that the run is going as planned.
    pub fn is_notable(&self) -> bool {
        use EventKind::*;
        !matches!(
            self,
            Started
                | Skipped
                | Passed { .. }
                | Waiting { .. }
                | AwaitingSignal { .. }
                | Responded { .. }
                | Jumped { .. }
                | Ended { .. }
        )
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Started => write!(f, "started"),
            Self::Skipped => write!(f, "skipped"),
            Self::Passed { label: None, .. } => write!(f, "passed"),
            Self::Passed { label: Some(label), .. } => write!(f, "passed: {label}"),
            Self::Failed { error, reason, raised, count, next, .. } => {
                let count =
                    count.map(
                        |(count, limit)| {
                            if limit == 0 { format!("error {count}") } else { format!("{count} of {limit}") }
                        },
                    );
                let next = match next {
                    Next::Repeat { wait } => Some(describe_wait(*wait)),
                    Next::Jump { to } => Some(format!("goes to {to}")),
                    Next::Fail => count.as_ref().map(|_| "giving up".into()),
                    Next::ExceptionLimit => Some("the exception limit is reached".into()),
                };
                let notes: Vec<_> = count.into_iter().chain(next).collect();
                f.write_str(if *raised { error } else { "a step inside it failed" })?;
                if !notes.is_empty() {
                    write!(f, " ({})", notes.join(", "))?;
                }
                reason.as_ref().map_or(Ok(()), |reason| write!(f, ": {reason}"))
            }
            Self::Attempt { number, of, wait } => {
                write!(f, "attempt failed ({number} of {of}, {})", wait.map_or("giving up".into(), describe_wait))
            }
            Self::Waiting { .. } => write!(f, "waiting"),
            Self::AwaitingSignal { name } => write!(f, "waits for the signal `{name}`"),
            Self::Asked { number, question } => write!(f, "question {number}: {question}"),
            Self::Answered { by, approved, comment } => {
                write!(f, "{} by {by}", if *approved { "approved" } else { "rejected" })?;
                comment.as_ref().map_or(Ok(()), |comment| write!(f, ": {comment}"))
            }
            Self::Responded { status } => write!(f, "responded with {status}"),
            Self::Compensating => write!(f, "compensating"),
            Self::Compensated => write!(f, "the saga is compensated"),
            Self::Jumped { to } => write!(f, "goes to {to}"),
            Self::Verified { found: Some(true) } => write!(f, "verified: the write did happen"),
            Self::Verified { found: Some(false) } => write!(f, "verified: the write did not happen"),
            Self::Verified { found: None } => write!(f, "`verify` could not tell whether the write happened"),
            Self::Resolved { write, verdict, operator } => {
                let verb = if *verdict == Verdict::Applied { "did" } else { "did not" };
                write!(f, "{operator} says that write {write} {verb} happen")
            }
            Self::SetAside => write!(f, "item set aside"),
            Self::Log { text } | Self::Warning { text, .. } => f.write_str(text),
            Self::Resumed => write!(f, "resumed"),
            Self::Ended { status, .. } => write!(f, "ended {}", status.as_str()),
        }
    }
}

fn describe_wait(wait: Millis) -> String {
    if wait == 0 { "next at once".into() } else { format!("next in {}", duration::show(wait)) }
}
