//! The state as records. A save gives only what has changed, so its cost grows neither with the run nor with `concurrency`.
//!
//! The core holds the run's state and its fibers without a parent. Beside it are the records `fiber/N` for each child
//! fiber, `value/N` for each large value, `pin/N` for each of those that a ledger record refers to, and `marks`.

use crate::context::RunContext;
use crate::ledger::identity::compute_digest;
use crate::machine::Machine;
use crate::state::numbering::Numbering;
use crate::state::{Digest, Fiber, FiberId, RunState};
use retoma_flow::{Program, StepId};
use retoma_model::blobs::{BlobPart, BlobStore};
use retoma_model::limits::parse_trusted;
use retoma_model::{Millis, to_json};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const STATE_FORMAT: u64 = 2;
const MARKS: &str = "marks";
/// The owner of the core's large values. A child fiber's are owned by its id.
pub(crate) const CORE: u64 = u64::MAX;

/// A growing value has several parts.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: String,
    pub part: u64,
    pub json: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Put(Record),
    /// Deletes all parts with this name.
    Delete(String),
}

pub struct StoredState<'a> {
    pub core: &'a [u8],
    /// The parts of one name come in order.
    pub records: Vec<Record>,
}

/// The first line of the core.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    format: u64,
    /// Of the tree of steps.
    fingerprint: Digest,
    /// The paths of the steps that corrected flows have added, in the order of their ordinals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    added_steps: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Core<State, F> {
    state: State,
    fibers: Vec<(FiberId, F)>,
}

/// The records, sorted by their use.
#[derive(Default)]
pub(crate) struct SortedRecords {
    pub blobs: BlobStore,
    pub marks: Vec<(String, bool)>,
    pub others: Vec<Record>,
}

impl SortedRecords {
    pub fn new(records: Vec<Record>) -> Result<Self, String> {
        let (mut sorted, mut parts, mut pinned_slots) = (Self::default(), Vec::new(), Vec::new());
        for record in records {
            match record.name.split_once('/').map(|(kind, slot)| (kind, slot.parse())) {
                Some(("value", Ok(slot))) => parts.push(BlobPart { slot, first_index: record.part, json: record.json }),
                Some(("pin", Ok(slot))) => pinned_slots.push(slot),
                None if record.name == MARKS => sorted.marks.extend(parse::<Vec<_>>(&record.json)?),
                _ => sorted.others.push(record),
            }
        }
        Ok(Self { blobs: BlobStore::load(parts, &pinned_slots).map_err(|cause| cause.to_string())?, ..sorted })
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    parse_trusted(json).map_err(|cause| cause.to_string())
}

fn compute_fingerprint(program: &Program) -> Digest {
    compute_digest(&program.get_tree_digest())
}

/// The numbering under `program`, which is `saved_program` or a correction of it.
pub(crate) fn create_numbering(
    program: &Program,
    saved_program: &Program,
    added_paths: &[String],
) -> Result<Numbering, String> {
    let get_paths =
        |program: &Program| -> Vec<_> { (0..program.steps.len()).map(|step| program.get_step_path(step)).collect() };
    let mut added = Vec::<StepId>::new();
    if !added_paths.is_empty() || program.steps.len() != saved_program.steps.len() {
        let (paths, saved_paths) = (get_paths(program), get_paths(saved_program));
        for path in added_paths.iter().chain(paths.iter().filter(|path| !saved_paths.contains(path))) {
            added.push(
                paths
                    .iter()
                    .position(|other| other == path)
                    .ok_or_else(|| format!("its flow has no step at {path}"))?,
            );
        }
    }
    Ok(Numbering::new(program.steps.len(), added))
}

impl Machine {
    /// The core, which replaces the last one, and the changes to the records.
    pub fn save(&mut self) -> (Vec<u8>, Vec<Change>) {
        self.shared.numbering.clone().apply(|| {
            let shared = &mut self.shared;
            shared.sensitive.sweep_if_due(|| to_json(&(&shared.state, shared.fibers.iter().collect::<Vec<_>>())));
            let added_steps =
                shared.numbering.get_added_steps().iter().map(|step| self.program.get_step_path(*step)).collect();
            let mut core =
                to_json(&Header { format: STATE_FORMAT, fingerprint: compute_fingerprint(&self.program), added_steps });
            let root_ids =
                [crate::state::MAIN_FIBER].into_iter().chain(shared.state.item_retry.as_ref().map(|retry| retry.fiber));
            let fibers = root_ids.filter_map(|id| Some((id, shared.fibers.get(id)?))).collect();
            core.push(b'\n');
            core.extend(shared.blobs.write(CORE, &Core { state: &shared.state, fibers }));
            let mut changes: Vec<_> = self.obsolete_records.drain(..).map(Change::Delete).collect();
            changes.extend(self.save_child_fibers());
            changes.extend(self.save_values());
            (core, changes)
        })
    }

    /// A new fiber takes the record of one that has ended, which makes one change out of two.
    fn save_child_fibers(&mut self) -> Vec<Change> {
        let (fibers, blobs) = (&mut self.shared.fibers, &mut self.shared.blobs);
        let (changed, mut freed_slots, mut changes) = (fibers.take_changed(), Vec::new(), Vec::new());
        for id in changed.iter().filter(|id| fibers.get(**id).is_none()) {
            blobs.release(*id);
            freed_slots.extend(self.fiber_slots.remove(id));
        }
        for (id, fiber) in changed.into_iter().filter_map(|id| Some((id, fibers.get(id)?))) {
            let new_slot = (self.fiber_slots.len() + self.free_slots.len()) as u64;
            let take_slot = || freed_slots.pop().or_else(|| self.free_slots.pop_first()).unwrap_or(new_slot);
            let slot = *self.fiber_slots.entry(id).or_insert_with(take_slot);
            changes.push(Change::Put(Record {
                name: format!("fiber/{slot}"),
                part: 0,
                json: blobs.write(id, &(id, fiber)),
            }));
        }
        changes.extend(freed_slots.iter().map(|slot| Change::Delete(format!("fiber/{slot}"))));
        self.free_slots.extend(freed_slots);
        changes
    }

    fn save_values(&mut self) -> Vec<Change> {
        let (blobs, marks) = (self.shared.blobs.take_changes(), self.shared.sensitive.take_changes());
        let put = |name, part, json| Change::Put(Record { name, part, json });
        let mut changes: Vec<_> =
            blobs.deleted_slots.iter().map(|slot| Change::Delete(format!("value/{slot}"))).collect();
        changes.extend(
            blobs.parts.into_iter().map(|part| put(format!("value/{}", part.slot), part.first_index, part.json)),
        );
        changes.extend(blobs.pinned_slots.iter().map(|slot| put(format!("pin/{slot}"), 0, Vec::new())));
        changes.extend(marks.replaces_all.then(|| Change::Delete(MARKS.into())));
        changes.extend(
            (!marks.marks.is_empty()).then(|| put(MARKS.into(), marks.first_index as u64, to_json(&marks.marks))),
        );
        changes
    }

    /// The machine that was saved with `saved_program`. It goes on with `program`, which may be a correction of that.
    pub fn load(
        program: Arc<Program>,
        saved_program: &Program,
        context: RunContext,
        stored: StoredState,
        now: Millis,
    ) -> Result<Self, String> {
        let (header, core) = stored.core.split_at(stored.core.iter().position(|byte| *byte == b'\n').unwrap_or(0));
        let header: Header = parse(header)?;
        if header.format != STATE_FORMAT {
            return Err(format!("it has format {}, and this release reads format {STATE_FORMAT}", header.format));
        } else if header.fingerprint != compute_fingerprint(saved_program) {
            return Err("its flow now compiles to another tree of steps".into());
        }
        let numbering = create_numbering(&program, saved_program, &header.added_steps)?;
        let SortedRecords { blobs, marks, others } = SortedRecords::new(stored.records)?;
        let mut machine = Self::new(program, context, blobs, marks, now);
        numbering.apply(|| machine.read_state(core, others))?;
        machine.shared.numbering = numbering;
        Ok(machine)
    }

    fn read_state(&mut self, core: &[u8], fiber_records: Vec<Record>) -> Result<(), String> {
        let shared = &mut self.shared;
        let core: Core<RunState, Box<Fiber>> = shared.blobs.read(CORE, core).map_err(|cause| cause.to_string())?;
        shared.state = core.state;
        core.fibers.into_iter().for_each(|(id, fiber)| shared.fibers.insert(id, fiber));
        for Record { name, json, .. } in fiber_records {
            let slot = name.strip_prefix("fiber/").and_then(|slot| slot.parse().ok());
            let slot = slot.ok_or_else(|| format!("it has an unknown record `{name}`"))?;
            let (id, serde::de::IgnoredAny) = parse(&json)?;
            let (_, fiber): (FiberId, _) = shared.blobs.read(id, &json).map_err(|cause| format!("{name}: {cause}"))?;
            shared.fibers.insert(id, fiber);
            self.fiber_slots.insert(id, slot);
        }
        self.free_slots = (0..self.fiber_slots.values().copied().max().unwrap_or(0)).collect();
        self.fiber_slots.values().for_each(|slot| _ = self.free_slots.remove(slot));
        shared.fibers.take_changed();
        shared.blobs.finish_loading();
        Ok(())
    }
}
