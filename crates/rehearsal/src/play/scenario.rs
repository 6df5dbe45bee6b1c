//! What a virtual run starts with, and how the outside answers it.

use super::given::Outcomes;
use retoma_flow::{Program, Step, StepId, text_of};
use retoma_model::{Millis, duration};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// The key in `given` for the work steps that have none of their own.
pub const ANY_STEP: &str = "*";

/// The fields of a test that are not about its flow or its expectations.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Scenario {
    pub input: Value,
    /// The fields of a webhook's `request`.
    pub request: Map<String, Value>,
    pub vars: Map<String, Value>,
    pub secrets: Map<String, Value>,
    /// What earlier runs kept with `remember`.
    pub remembered: Map<String, Value>,
    /// The keys that earlier runs have delivered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delivered: Vec<Value>,
    /// By the step's [`label`].
    pub(crate) given: BTreeMap<String, Outcomes>,
    pub(crate) page_actions: Option<Outcomes>,
    /// How long each gate stays closed, from the start.
    pub(crate) closed_gates: BTreeMap<String, Length>,
    /// Whether `verify` finds a write exactly when it took effect, whatever `found` says.
    pub honest_verify: bool,
    pub(crate) cancel_after: Option<Length>,
    /// If true, a table that has no outcome of its own stops the run with `Stuck::NeedsRows`.
    #[serde(skip)]
    pub(crate) asks_for_rows: bool,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            input: json!({}),
            request: Map::new(),
            vars: Map::new(),
            secrets: Map::new(),
            remembered: Map::new(),
            delivered: Vec::new(),
            given: BTreeMap::new(),
            page_actions: None,
            closed_gates: BTreeMap::new(),
            honest_verify: false,
            cancel_after: None,
            asks_for_rows: false,
        }
    }
}

impl Scenario {
    pub(crate) fn has_crash(&self) -> bool {
        self.given.values().any(Outcomes::has_crash)
    }

    pub(super) fn create_request(&self) -> Option<Value> {
        if self.request.is_empty() {
            return None;
        }
        let mut request = retoma_machine::create_empty_request();
        request["method"] = "POST".into();
        self.request.iter().for_each(|(key, value)| request[key] = value.clone());
        let headers = request["headers"].as_object().into_iter().flatten();
        request["headers"] = headers.map(|(name, value)| (name.to_ascii_lowercase(), text_of(value))).collect();
        Some(request)
    }

    pub(super) fn find_failing_asserts(&self, program: &Program) -> impl Iterator<Item = StepId> {
        let has_error = |step| self.given.get(&label(program, step)).is_some_and(|given| !given.nth(0).is_ok());
        (0..program.steps.len()).filter(move |step| is_assert(&program.steps[*step]) && has_error(*step))
    }
}

pub fn is_assert(step: &Step) -> bool {
    &*step.kind_name == "assert"
}

/// What tests call a step: its name, after that of its flow if that is a called one.
pub fn label(program: &Program, step: StepId) -> String {
    let step = &program.steps[step];
    match step.span.file {
        0 => step.name.to_string(),
        file => format!("{}/{}", program.flows[file].name, step.name),
    }
}

/// A duration as flows write it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Length(pub Millis);

impl TryFrom<Value> for Length {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        duration::parse(&text_of(&written)).map(Self)
    }
}

impl From<Length> for String {
    /// Short where that loses nothing.
    fn from(Length(millis): Length) -> Self {
        let short = duration::show(millis);
        if duration::parse(&short) == Ok(millis) { short } else { format!("{millis}ms") }
    }
}
