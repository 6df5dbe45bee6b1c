//! The tree of steps, apart from what the steps say. Stored runs refer to positions in it.

use crate::{Lane, Place, Program, Step, StepId};
use std::collections::HashMap;

impl Program {
    /// Identifies a step by its position. Adding a `verify` elsewhere does not change it.
    pub fn get_step_path(&self, id: StepId) -> String {
        let step = &self.steps[id];
        let (list_path, list) = match step.place {
            Place::Top => (step.span.file.to_string(), &self.flows[step.span.file].steps[..]),
            Place::Detour(detour) => (format!("detour{detour}"), &self.detours[detour].steps[..]),
            Place::In(parent, lane) => {
                let path = format!("{}/{}", self.get_step_path(parent), serde_json::json!(lane));
                (path, self.steps[parent].lane(lane).unwrap_or_default())
            }
        };
        format!("{list_path}/{}", list.partition_point(|sibling| *sibling < id))
    }

    /// A hash of the position and kind of every step. It is part of the stored format.
    pub fn get_tree_digest(&self) -> u64 {
        *self.tree_digest.get_or_init(|| {
            let describe = |(id, step): (StepId, &Step)| format!("{} {}\n", self.get_step_path(id), step.kind_name);
            xxhash_rust::xxh3::xxh3_64(self.steps.iter().enumerate().map(describe).collect::<String>().as_bytes())
        })
    }

    /// Why a run of `self` could not go on in `other`, if it could not. `other` may have added `verify` to steps.
    pub fn tree_difference(&self, other: &Self) -> Option<String> {
        let by_path: HashMap<_, _> =
            other.steps.iter().enumerate().map(|(id, step)| (other.get_step_path(id), step)).collect();
        let is_alike = |old: &Step, new: &Step| {
            let get_lanes = |step: &Step| {
                let kept =
                    step.lanes.iter().filter(|(lane, _)| *lane != Lane::Verify || old.lane(Lane::Verify).is_some());
                kept.map(|(lane, steps)| (*lane, steps.len())).collect::<Vec<_>>()
            };
            (&old.kind_name, old.is_concurrent(), old.awaits_outside(), get_lanes(old))
                == (&new.kind_name, new.is_concurrent(), new.awaits_outside(), get_lanes(new))
        };
        let differs =
            |(id, old): &(StepId, &Step)| by_path.get(&self.get_step_path(*id)).is_none_or(|new| !is_alike(old, new));
        let has_same_lists = self.flows.iter().zip(&other.flows).all(|(old, new)| old.steps.len() == new.steps.len())
            && self.detours.iter().zip(&other.detours).all(|(old, new)| old.steps.len() == new.steps.len());
        match self.steps.iter().enumerate().find(differs) {
            Some((_, old)) => Some(format!("it differs at step `{}`", old.name)),
            None if !has_same_lists => Some(format!("it has {} steps, not {}", other.steps.len(), self.steps.len())),
            None => (self.detours.len() != other.detours.len()).then(|| "its detours differ".into()),
        }
    }
}
