//! A store in memory, which keeps exactly what the machine saves.

use retoma_machine::{Change, Machine, Record, StoredState};
use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;

#[derive(Default)]
pub struct MemoryStore {
    core: Vec<u8>,
    records: BTreeMap<String, BTreeMap<u64, Record>>,
    seen_states: HashSet<u64>,
}

impl MemoryStore {
    /// Returns the number of bytes written.
    pub fn save(&mut self, machine: &mut Machine) -> usize {
        let (core, changes) = machine.save();
        let mut byte_count = core.len();
        self.core = core;
        for change in changes {
            match change {
                Change::Delete(name) => _ = self.records.remove(&name),
                Change::Put(record) => {
                    byte_count += record.json.len();
                    self.records.entry(record.name.clone()).or_default().insert(record.part, record);
                }
            }
        }
        byte_count
    }

    /// Whether this is the first call since the saved state has become what it is.
    pub fn is_new_state(&mut self) -> bool {
        let records: Vec<_> = self.records.values().flat_map(BTreeMap::values).map(|record| &record.json).collect();
        self.seen_states.insert(self.seen_states.hasher().hash_one((&self.core, records)))
    }

    pub fn get_state(&self) -> StoredState<'_> {
        StoredState { core: &self.core, records: self.records.values().flat_map(BTreeMap::values).cloned().collect() }
    }
}
