//! Sends a virtual run the signals and answers that its scenario gives.

use super::given::{Given, Is};
use super::{Player, Stuck};
use retoma_flow::{Field, FieldType, Kind, StepId, read_answer};
use retoma_machine::{Answer, Signal, Wait};
use retoma_model::Millis;
use serde_json::{Map, Value, json};

/// It is kept after its delivery, since a crash may reopen its wait.
pub struct ScheduledSignal {
    due: Millis,
    signal: Signal,
}

impl Player<'_> {
    /// Each new wait uses the next outcome of its step. Returns when the first signal is due, with the step that gets it.
    pub(super) fn schedule_signals(&mut self) -> Result<Option<(Millis, StepId)>, Stuck> {
        if !self.awaits_outside {
            return Ok(None);
        }
        let mut waits: Vec<_> = self.machine.list_waits().map(|open| (open.wait.clone(), open.step)).collect();
        waits.sort_by_key(|(wait, _)| wait.serial);
        if waits.iter().any(|(wait, _)| !self.signals.contains_key(&wait.serial)) {
            // A crash must not give the serial of a wait to another one.
            self.commit();
        }
        for (wait, step) in &waits {
            if !self.signals.contains_key(&wait.serial) {
                let given = self.next_given(*step).ok_or(Stuck::NoOutcome(*step))?;
                let scheduled = schedule_signal(wait, &self.program.steps[*step].kind, given, self.now);
                self.signals.insert(wait.serial, scheduled.map_err(|cause| Stuck::InvalidAnswer(*step, cause))?);
            }
        }
        Ok(waits.iter().map(|(wait, step)| (self.signals[&wait.serial].due, *step)).min())
    }

    pub(super) fn deliver_signals(&mut self) {
        let scheduled = self.machine.list_waits().filter_map(|open| self.signals.get(&open.wait.serial));
        let due = scheduled.filter(|scheduled| scheduled.due <= self.now).map(|scheduled| scheduled.signal.clone());
        self.machine.deliver(due.collect(), self.now);
    }
}

fn schedule_signal(wait: &Wait, kind: &Kind, given: &Given, now: Millis) -> Result<ScheduledSignal, String> {
    let (value, arrives) = match kind {
        Kind::Ask(ask) => {
            let samples = || ask.fields.iter().map(|field| (field.name.clone(), create_sample(field))).collect();
            let entered = given.get_value().as_object().cloned().unwrap_or_else(samples);
            let fields = if given.is_ok() { read_answer(&ask.fields, &entered)? } else { Map::new() };
            let answer = Answer { approved: given.is_ok(), by: "test".into(), fields, comment: given.comment.clone() };
            (json!(answer), given.is != Is::Timeout)
        }
        _ if given.get_value().is_null() => (json!({}), given.is_ok()),
        _ => (given.get_value().clone(), given.is_ok()),
    };
    let signal = Signal { position: wait.position.clone(), ..Signal::new(wait.topic.clone(), value) };
    Ok(ScheduledSignal { due: if arrives { now + given.takes.0 } else { Millis::MAX }, signal })
}

fn create_sample(field: &Field) -> Value {
    match (field.choices.first(), field.kind) {
        _ if !field.required => Value::Null,
        (Some(choice), _) => choice.as_str().into(),
        (None, FieldType::Text) => "test".into(),
        (None, FieldType::Number) => 1.into(),
        (None, FieldType::Boolean) => true.into(),
        (None, FieldType::Date) => "2030-01-01".into(),
    }
}
