//! What happened in a virtual run.

use retoma_flow::Occasion;
use retoma_flow::{PageAction, Program, StepId};
use retoma_machine::{Event, Evidence, Memory, Output, Probe, Response, SagaFrames, Status};
use retoma_model::{Effect, Millis};
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, HashSet};

/// After this many alerts about errors, only a step's first error at its limit sends one.
const ERROR_ALERTS: usize = 10;

/// Work that reached the outside.
#[derive(Clone, Debug)]
pub struct Call {
    pub step: StepId,
    /// The index of its item in each batch around it.
    pub items: Vec<u64>,
    pub config: Value,
    pub effect: Effect,
    /// The number of its write in the ledger.
    pub write: Option<u64>,
    pub key: Option<String>,
    /// From the start of the run.
    pub began: Millis,
    pub ended: Millis,
    /// Whether the other side did the work, whatever came back.
    pub took_effect: bool,
    /// Whether the run never learnt what came of it.
    pub unanswered: bool,
    pub saga_frames: SagaFrames,
    /// Known once the run has ended.
    pub undoing: Undoing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undoing {
    /// The call is in no saga, or its sagas have completed.
    NotOwed,
    Done,
    Missing,
}

#[derive(Debug, Default)]
pub struct Trace {
    pub starts: Vec<StepId>,
    pub calls: Vec<Call>,
    pub page_actions: Vec<PageAction>,
    pub events: Vec<Event>,
    pub evidence: Vec<Evidence>,
    pub response: Option<Response>,
    /// Each with `step`, `question` and `to`.
    pub questions: Vec<Value>,
    /// Why each alert went out.
    pub alerts: Vec<Occasion>,
    pub remembered: BTreeMap<String, Memory>,
    /// The size of each save, in bytes.
    pub saves: Vec<usize>,
    pub(super) end_count: u64,
    at_limit: HashSet<String>,
    uncommitted: Uncommitted,
}

/// What a crash would lose.
#[derive(Debug, Default)]
struct Uncommitted {
    starts: Vec<StepId>,
    events: Vec<Event>,
    evidence: Vec<Evidence>,
    remembered: BTreeMap<String, Memory>,
    response: Option<Response>,
    questions: Vec<Value>,
}

impl Trace {
    pub(super) fn new(remembered: Map<String, Value>) -> Self {
        let remembered =
            remembered.into_iter().map(|(key, value)| (key, Memory { value, ..Memory::default() })).collect();
        Self { remembered, ..Self::default() }
    }

    pub(super) fn add_uncommitted(&mut self, starts: Vec<StepId>, outputs: Vec<Output>) {
        self.uncommitted.starts.extend(starts);
        for output in outputs {
            match output {
                Output::Event(event) => self.uncommitted.events.push(event),
                Output::Evidence(evidence) => self.uncommitted.evidence.push(evidence),
                Output::Remember { key, memory } => _ = self.uncommitted.remembered.insert(key, memory),
                Output::Response(response) => self.uncommitted.response = Some(response),
                Output::Question { question, to, .. } => self
                    .uncommitted
                    .questions
                    .push(json!({"step": question.step, "question": question.question, "to": to})),
                Output::Consumed(_) => {}
            }
        }
    }

    pub(super) fn commit(&mut self, program: &Program) {
        let Uncommitted { starts, events, evidence, remembered, response, questions } =
            std::mem::take(&mut self.uncommitted);
        self.response = self.response.take().or(response);
        self.questions.extend(questions);
        self.starts.extend(starts);
        self.events.extend(events);
        self.remembered.extend(remembered);
        for record in evidence {
            let is_first_at_limit = record.at_limit && self.at_limit.insert(record.error.step.clone());
            if self.evidence.len() < ERROR_ALERTS || is_first_at_limit {
                self.alert(Occasion::StepError, program);
            }
            self.evidence.push(record);
        }
    }

    /// Calls under one idempotency key have one effect, so one compensation undoes them all.
    pub(super) fn classify_saga_calls(&mut self, probe: &Probe) {
        let is_compensated =
            |call: &Call| call.saga_frames.frames.iter().any(|frame| probe.compensated_frames.contains(frame));
        let undone_keys: HashSet<_> =
            self.calls.iter().filter(|call| is_compensated(call)).filter_map(|call| call.key.clone()).collect();
        for call in &mut self.calls {
            call.undoing = if call.saga_frames.sagas.iter().all(|saga| probe.completed_sagas.contains(saga)) {
                Undoing::NotOwed
            } else if is_compensated(call) || call.key.as_ref().is_some_and(|key| undone_keys.contains(key)) {
                Undoing::Done
            } else {
                Undoing::Missing
            };
        }
    }

    pub(super) fn roll_back(&mut self) {
        self.uncommitted = Uncommitted::default();
    }

    pub(super) fn recall(&self, key: &str) -> Option<Memory> {
        self.uncommitted.remembered.get(key).or(self.remembered.get(key)).cloned()
    }

    pub(super) fn end(&mut self, status: Status, program: &Program) {
        self.end_count += 1;
        status.to_occasion().into_iter().for_each(|occasion| self.alert(occasion, program));
    }

    fn alert(&mut self, occasion: Occasion, program: &Program) {
        if program.settings.alerts.as_ref().is_some_and(|alerts| alerts.when.contains(&occasion)) {
            self.alerts.push(occasion);
        }
    }

    pub fn calls_of(&self, step: StepId) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.step == step)
    }

    /// The calls of `mail` steps that went out.
    pub fn mails<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = &'a Call> {
        self.calls.iter().filter(|call| call.took_effect && &*program.steps[call.step].kind_name == "mail")
    }
}
