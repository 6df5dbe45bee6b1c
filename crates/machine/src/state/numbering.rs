//! Stable step numbers.
//!
//! A `StepId` is an index into the program, and shifts when a corrected flow adds a `verify`. Stored state and
//! idempotency keys use a step's *ordinal*: its index in the run's first flow, with added steps numbered after those.
//! Serde gives a nested value no context, so the numbering in use is a thread-local.

use retoma_flow::{Jump, StepId, Target};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

thread_local! {
    static CURRENT: RefCell<Numbering> = RefCell::default();
}

#[derive(Clone, Debug, Default)]
pub struct Numbering {
    step_count: usize,
    /// The added steps, in the order of their ordinals.
    added: Option<Arc<[StepId]>>,
}

impl Numbering {
    pub fn new(step_count: usize, added: Vec<StepId>) -> Self {
        Self { step_count, added: (!added.is_empty()).then(|| added.into()) }
    }

    pub fn get_added_steps(&self) -> &[StepId] {
        self.added.as_deref().unwrap_or_default()
    }

    pub fn to_ordinal(&self, step: StepId) -> usize {
        let added = self.get_added_steps();
        match added.iter().position(|other| *other == step) {
            Some(index) => self.step_count - added.len() + index,
            None => step - added.iter().filter(|other| **other < step).count(),
        }
    }

    pub fn to_step(&self, ordinal: usize) -> Option<StepId> {
        let mut candidates = if self.added.is_some() { 0..self.step_count } else { ordinal..self.step_count };
        candidates.find(|step| self.to_ordinal(*step) == ordinal)
    }

    /// Runs `work` with this numbering applied to every step that is serialized or deserialized.
    pub fn apply<T>(&self, work: impl FnOnce() -> T) -> T {
        let previous = CURRENT.replace(self.clone());
        let result = work();
        CURRENT.set(previous);
        result
    }
}

fn encode(step: StepId) -> usize {
    CURRENT.with_borrow(|numbering| numbering.to_ordinal(step))
}

fn decode<E: Error>(ordinal: usize) -> Result<StepId, E> {
    let step = CURRENT.with_borrow(|numbering| numbering.to_step(ordinal));
    step.ok_or_else(|| E::custom(format!("the flow has no step number {ordinal}")))
}

/// For `#[serde(with)]` on a `StepId`.
pub mod step {
    use super::*;

    pub fn serialize<S: Serializer>(step: &StepId, serializer: S) -> Result<S::Ok, S::Error> {
        encode(*step).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<StepId, D::Error> {
        decode(usize::deserialize(deserializer)?)
    }
}

/// For `#[serde(with)]` on a map whose keys are steps.
pub mod step_map {
    use super::*;

    pub fn serialize<S: Serializer, V: Serialize>(map: &BTreeMap<StepId, V>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(map.iter().map(|(step, value)| (encode(*step), value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<StepId, V>, D::Error> {
        let by_ordinal = BTreeMap::<usize, V>::deserialize(deserializer)?;
        by_ordinal.into_iter().map(|(ordinal, value)| Ok((decode(ordinal)?, value))).collect()
    }
}

/// For `#[serde(with)]` on an `Option<Jump>`.
pub mod jump {
    use super::*;

    pub fn serialize<S: Serializer>(jump: &Option<Jump>, serializer: S) -> Result<S::Ok, S::Error> {
        match *jump {
            Some(Jump::Goto(Target::Step(step))) => Some(Jump::Goto(Target::Step(encode(step)))),
            other => other,
        }
        .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Jump>, D::Error> {
        Ok(match Option::deserialize(deserializer)? {
            Some(Jump::Goto(Target::Step(ordinal))) => Some(Jump::Goto(Target::Step(decode(ordinal)?))),
            other => other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn original_steps_keep_their_ordinals_when_steps_are_added() {
        let numbering = Numbering::new(6, vec![4, 1]);
        assert_eq!([0, 1, 2, 3, 4, 5].map(|step| numbering.to_ordinal(step)), [0, 5, 1, 2, 4, 3]);
        assert_eq!([3, 5, 6].map(|ordinal| numbering.to_step(ordinal)), [Some(5), Some(1), None]);
    }
}
