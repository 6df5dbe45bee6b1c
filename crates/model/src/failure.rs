//! How a step says what went wrong. Steps only classify; the machine decides what follows.

use crate::Millis;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Http,
    Network,
    Timeout,
    Script,
    Expression,
    Thrown,
    Element,
    NoPage,
    /// The browser is missing, crashed, or could not do what was asked.
    Browser,
    File,
    Mail,
    Sql,
    /// A program could not be started, or ended with an error.
    Exec,
    Interrupted,
    NotSuccessful,
    Exhausted,
    /// The ledger has refused an item: its key is empty, repeats, or is held by another run, or it could be sent twice.
    Key,
    /// A person has rejected an `ask`.
    Rejected,
    /// A fault of the engine or of the stored state.
    Internal,
}

/// What shows that a write did not take effect, beyond the kind of its error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    #[default]
    None,
    /// The reply says that the request was not served. A `verify` still checks that.
    Presumed,
    /// The flow says so, or the protocol guarantees it.
    Stated,
}

/// The reply behind a failure, for the step's rules to judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpReply {
    pub status: u16,
    pub headers: Value,
    /// False if the server had accepted the request, so that no rule can call the write rejected.
    pub is_refusal: bool,
}

/// An error as flows and programs see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ErrorReport {
    pub success: bool,
    pub error: String,
    pub code: Value,
    pub kind: ErrorKind,
    pub step: String,
    pub attempt: u64,
    pub permanent: bool,
    #[serde(rename = "inDoubt")]
    pub in_doubt: bool,
    pub timestamp: Millis,
    pub body: Value,
}

impl From<ErrorReport> for Value {
    fn from(report: ErrorReport) -> Self {
        serde_json::json!(report)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: ErrorKind,
    /// One line that names the cause and the place.
    pub text: String,
    /// 500 unless the cause has a code of its own.
    pub code: Value,
    pub body: Value,
    /// Trying again unchanged cannot help.
    pub permanent: bool,
    /// The work may have taken effect. This puts a step in doubt if its effect is `write`.
    pub maybe_done: bool,
    /// How long the other side asked to be left alone.
    pub retry_after: Option<Millis>,
    /// The line of a script that threw, from 1.
    pub line: Option<u32>,
    #[serde(default)]
    pub rejection: Rejection,
    pub reply: Option<Box<HttpReply>>,
    /// A step that was taken for a read has found that it must write. It has changed nothing.
    #[serde(skip)]
    pub needs_write: bool,
}

impl Failure {
    pub fn new(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            code: 500.into(),
            body: Value::Null,
            permanent: kind == ErrorKind::Expression,
            maybe_done: false,
            retry_after: None,
            line: None,
            rejection: Rejection::None,
            reply: None,
            needs_write: false,
        }
    }

    pub fn expression(text: impl Into<String>) -> Self {
        Self::new(ErrorKind::Expression, text)
    }

    pub fn permanent(self) -> Self {
        Self { permanent: true, ..self }
    }

    pub fn maybe_done(self) -> Self {
        Self { maybe_done: true, ..self }
    }
}
