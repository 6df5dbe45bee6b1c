//! The outcomes that a test gives a step, and what the real step would have made of them.

use super::scenario::Length;
use retoma_flow::text_of;
use retoma_model::{ErrorKind, Failure, SimulatedReply, WorkKind, create_output};
use retoma_net::classify_status;
use retoma_steps::find_kind;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A step's outcomes in order. The last one repeats.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Outcomes {
    written: Vec<Value>,
    list: Vec<Given>,
}

impl Outcomes {
    pub fn written(&self) -> &[Value] {
        &self.written
    }

    pub fn has_crash(&self) -> bool {
        self.list.iter().any(|given| matches!(given.is, Is::CrashBefore | Is::CrashAfter))
    }

    /// The outcome of a step's run, counted from 0.
    pub fn nth(&self, mut run: u64) -> &Given {
        let covers = |given: &&Given| run.checked_sub(given.times.unwrap_or(1)).map(|rest| run = rest).is_none();
        self.list.iter().find(covers).or(self.list.last()).expect("a step has at least one outcome")
    }
}

impl TryFrom<Value> for Outcomes {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let written = if let Value::Array(list) = written { list } else { vec![written] };
        if written.is_empty() {
            return Err("a list of outcomes needs at least one".into());
        }
        let read = |outcome: &Value| match outcome {
            Value::Number(_) => Given::deserialize(json!({"status": outcome})),
            Value::String(_) => Given::deserialize(json!({"is": outcome})),
            _ => Given::deserialize(outcome),
        };
        let list = written.iter().map(read).collect::<Result<_, _>>().map_err(|cause| cause.to_string())?;
        Ok(Self { written, list })
    }
}

impl From<Outcomes> for Value {
    fn from(mut outcomes: Outcomes) -> Self {
        if outcomes.written.len() == 1 { outcomes.written.remove(0) } else { outcomes.written.into() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Is {
    #[default]
    Ok,
    /// It is turned away, and may work later.
    Error,
    /// No connection is made.
    Refused,
    /// It takes effect, and no answer comes in time.
    Timeout,
    /// It takes effect, and the connection breaks.
    Lost,
    /// It takes effect, and then answers 500.
    ErrorAfter,
    CrashBefore,
    CrashAfter,
    /// A person rejects the question. For any other step, it is an `Error`.
    Rejected,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Given {
    pub is: Is,
    pub takes: Length,
    times: Option<u64>,
    status: Option<u16>,
    error: Option<String>,
    kind: Option<ErrorKind>,
    code: Option<Value>,
    permanent: Option<bool>,
    retry_after: Option<Length>,
    headers: Option<Value>,
    body: Value,
    value: Value,
    pub rows: Vec<Value>,
    pub comment: Option<String>,
    /// Fields that replace those of the output.
    output: Map<String, Value>,
}

impl Given {
    /// Whether it is a plain pass, which for a script means really running it.
    pub fn is_ok(&self) -> bool {
        self.is == Is::Ok && self.error.is_none() && self.status.is_none_or(|status| status < 400)
    }

    /// The value of a signal, or the fields of an answer.
    pub fn get_value(&self) -> &Value {
        self.output.get("value").unwrap_or(&self.value)
    }

    /// Whether the other side did the work, given what the step made of its reply.
    pub fn takes_effect(&self, result: &Result<Value, Failure>) -> bool {
        match (self.is, result) {
            (Is::CrashBefore, _) => false,
            (Is::ErrorAfter, _) | (_, Ok(_)) => true,
            // A gateway gives these when the server behind it is slow.
            (Is::Ok | Is::Error, _) => matches!(self.status, Some(502 | 504)),
            (_, Err(failure)) => failure.maybe_done,
        }
    }

    /// What a step of this kind and config gives back. `what` names the work in errors.
    pub fn get_result(&self, kind: &str, config: &Value, what: &str, is_repeat: bool) -> Result<Value, Failure> {
        let classify = |status| classify_status(what, status, self.get_headers(), is_repeat);
        let kind = find_kind(kind);
        let error_kind = kind.map_or(ErrorKind::Script, |kind| kind.error_kind);
        let is_error_status = |status| kind.map_or(status >= 400, |kind| (kind.is_error_status)(config, status));
        let failure = match (self.is, &self.error, self.status) {
            (Is::Timeout, ..) => timed_out(what),
            (Is::Refused, ..) => Failure::new(ErrorKind::Network, format!("{what} could not connect")),
            (Is::Lost, ..) => Failure::new(ErrorKind::Network, format!("{what} got no answer")).maybe_done(),
            (.., Some(status)) if is_error_status(status) => classify(status),
            (Is::Error, None, _) if error_kind == ErrorKind::Http => classify(503),
            (Is::ErrorAfter, ..) if error_kind == ErrorKind::Http => classify(500),
            (Is::ErrorAfter, ..) => Failure::new(error_kind, format!("{what} failed")).maybe_done(),
            (Is::Error | Is::Rejected, ..) | (_, Some(_), _) => Failure::new(error_kind, format!("{what} failed")),
            _ => return Ok(self.output(kind, config)),
        };
        let kind = self.kind.unwrap_or(failure.kind);
        Err(Failure {
            kind,
            text: self.error.clone().unwrap_or(failure.text),
            code: self.code.clone().unwrap_or(failure.code),
            body: self.body.clone(),
            permanent: self.permanent.unwrap_or(failure.permanent || Failure::new(kind, "").permanent),
            retry_after: self.retry_after.map(|wait| wait.0).or(failure.retry_after),
            ..failure
        })
    }

    fn get_headers(&self) -> Value {
        let headers = self.headers.iter().flat_map(Value::as_object).flatten();
        Value::Object(headers.map(|(name, value)| (name.to_ascii_lowercase(), text_of(value).into())).collect())
    }

    fn output(&self, kind: Option<&WorkKind>, config: &Value) -> Value {
        let (status, headers) = (self.status.unwrap_or(200), self.get_headers());
        let reply = SimulatedReply { status, headers, body: &self.body, value: &self.value, rows: &self.rows };
        let mut output = kind.map_or_else(|| create_output([]), |kind| (kind.simulate)(config, reply));
        self.output.iter().for_each(|(key, value)| output[key] = value.clone());
        output
    }
}

pub fn timed_out(what: &str) -> Failure {
    Failure::new(ErrorKind::Timeout, format!("{what} timed out")).maybe_done()
}
