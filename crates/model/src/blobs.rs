//! Serializes state so that each large value is stored once, and a list or a map only by what it has gained.
//!
//! While a [`BlobStore`] is in use, a large [`Data`] serializes as a slot number and its content becomes a [`BlobPart`].
//! Serde gives a nested value no context, so the store in use is a thread-local.

use crate::limits::parse_trusted;
use crate::{Data, to_json};
use serde::de::{DeserializeOwned, Error};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::cell::RefCell;
use std::collections::HashMap;

const MAX_INLINE_BYTES: usize = 256;

thread_local! {
    static CURRENT: RefCell<Option<(BlobStore, Mode)>> = const { RefCell::new(None) };
}

/// A large value, the items that a list gained from `first_index` on, or the entries that were set in a map.
#[derive(Clone, Debug)]
pub struct BlobPart {
    pub slot: u64,
    pub first_index: u64,
    pub json: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct BlobChanges {
    pub parts: Vec<BlobPart>,
    pub deleted_slots: Vec<u64>,
    pub pinned_slots: Vec<u64>,
}

/// Knows which values are stored. A blob lives while an owner refers to it, or for good once it is pinned.
#[derive(Debug, Default)]
pub struct BlobStore {
    by_identity: HashMap<u64, Blob>,
    /// By owner, the identities that it refers to.
    references: HashMap<u64, Vec<u64>>,
    /// The identities that may have lost their last reference.
    released: Vec<u64>,
    /// By slot, the values that can be read.
    loaded: HashMap<u64, Data>,
    /// The large values that the current call has met.
    visited: Vec<Data>,
    next_slot: u64,
    changes: BlobChanges,
}

#[derive(Debug)]
struct Blob {
    slot: u64,
    /// How many of the value's changes are stored.
    change_count: usize,
    /// The `first_index` of the last part.
    last_index: u64,
    reference_count: usize,
    is_pinned: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Owned,
    Pinned,
    Detached,
}

impl BlobStore {
    /// Rebuilds the values from their parts, which come in order.
    pub fn load(parts: impl IntoIterator<Item = BlobPart>, pinned_slots: &[u64]) -> serde_json::Result<Self> {
        let (mut store, mut last_indexes) = (Self::default(), HashMap::new());
        for part in parts {
            last_indexes.insert(part.slot, part.first_index);
            match (store.loaded.get_mut(&part.slot), parse_trusted(&part.json)?) {
                (Some(list), Value::Array(items)) => list.extend(items),
                (Some(map), Value::Object(entries)) => map.merge_in_place(entries),
                (_, value) => _ = store.loaded.insert(part.slot, value.into()),
            }
        }
        for (&slot, data) in &store.loaded {
            let (change_count, last_index) = (data.count_changes(), last_indexes[&slot]);
            let blob = Blob { slot, change_count, last_index, reference_count: 0, is_pinned: false };
            store.by_identity.insert(data.identity(), blob);
            store.released.push(data.identity());
            store.next_slot = store.next_slot.max(slot + 1);
        }
        for data in pinned_slots.iter().filter_map(|slot| store.loaded.get(slot)) {
            data.pin();
            store.by_identity.entry(data.identity()).and_modify(|blob| blob.is_pinned = true);
        }
        Ok(store)
    }

    pub fn read<T: DeserializeOwned>(&mut self, owner: u64, json: &[u8]) -> serde_json::Result<T> {
        let (value, visited) = self.apply(Mode::Owned, || parse_trusted(json));
        self.set_references(owner, &visited);
        value
    }

    /// Reads what [`write_pinned`](Self::write_pinned) or [`write_detached`](Self::write_detached) gave.
    pub fn read_detached<T: DeserializeOwned>(&mut self, json: &[u8]) -> serde_json::Result<T> {
        self.apply(Mode::Detached, || parse_trusted(json)).0
    }

    /// Drops the loaded values that are not pinned, so that their lists can grow in place.
    pub fn finish_loading(&mut self) {
        self.loaded.retain(|_, data| self.by_identity.get(&data.identity()).is_some_and(|blob| blob.is_pinned));
    }

    /// Replaces what `owner` refers to.
    pub fn write(&mut self, owner: u64, value: &impl Serialize) -> Vec<u8> {
        let (json, visited) = self.apply(Mode::Owned, || to_json(value));
        self.set_references(owner, &visited);
        json
    }

    /// Also returns the values that this has pinned. With `keeps_loaded`, this store can read the JSON back.
    pub fn write_pinned(&mut self, value: &impl Serialize, keeps_loaded: bool) -> (Vec<u8>, Vec<Data>) {
        let (json, mut visited) = self.apply(Mode::Pinned, || to_json(value));
        visited.retain(|data| {
            let Some(blob) = self.by_identity.get_mut(&data.identity()) else { return false };
            data.pin();
            self.loaded.extend(keeps_loaded.then(|| (blob.slot, data.clone())));
            let is_new = !std::mem::replace(&mut blob.is_pinned, true);
            self.changes.pinned_slots.extend(is_new.then_some(blob.slot));
            is_new
        });
        (json, visited)
    }

    /// Refers to the values that are pinned, and includes all others.
    pub fn write_detached(&mut self, value: &impl Serialize) -> Vec<u8> {
        self.apply(Mode::Detached, || to_json(value)).0
    }

    pub fn release(&mut self, owner: u64) {
        self.set_references(owner, &[]);
    }

    pub fn take_changes(&mut self) -> BlobChanges {
        for identity in self.released.drain(..) {
            if self.by_identity.get(&identity).is_some_and(|blob| blob.reference_count == 0 && !blob.is_pinned) {
                self.changes.deleted_slots.extend(self.by_identity.remove(&identity).map(|blob| blob.slot));
            }
        }
        std::mem::take(&mut self.changes)
    }

    fn set_references(&mut self, owner: u64, values: &[Data]) {
        for identity in self.references.remove(&owner).unwrap_or_default() {
            self.by_identity.entry(identity).and_modify(|blob| blob.reference_count -= 1);
            self.released.push(identity);
        }
        for data in values {
            self.by_identity.entry(data.identity()).and_modify(|blob| blob.reference_count += 1);
            self.references.entry(owner).or_default().push(data.identity());
        }
    }

    fn apply<T>(&mut self, mode: Mode, work: impl FnOnce() -> T) -> (T, Vec<Data>) {
        CURRENT.set(Some((std::mem::take(self), mode)));
        let result = work();
        *self = CURRENT.take().map(|(store, _)| store).unwrap_or_default();
        (result, std::mem::take(&mut self.visited))
    }

    /// The slot of a large value, and its length if the stored list may outgrow this reference.
    fn put(&mut self, data: &Data, mode: Mode) -> Option<(u64, Option<usize>)> {
        if mode == Mode::Detached && !self.by_identity.get(&data.identity())?.is_pinned {
            return None;
        }
        let (items, parts) = (data.get_growable_items(), &mut self.changes.parts);
        let blob = self.by_identity.entry(data.identity()).or_insert_with(|| {
            let slot = self.next_slot;
            self.next_slot += 1;
            parts.push(BlobPart { slot, first_index: 0, json: data.to_json().into_bytes() });
            Blob { slot, change_count: data.count_changes(), last_index: 0, reference_count: 0, is_pinned: false }
        });
        let stored_count = std::mem::replace(&mut blob.change_count, data.count_changes());
        if stored_count < blob.change_count {
            let json;
            (blob.last_index, json) = match items {
                [] => {
                    let entries = data.list_merged_entries(stored_count).map(|(key, item)| (key.clone(), item.clone()));
                    (blob.last_index + 1, to_json(&Value::from_iter(entries)))
                }
                _ => (stored_count as u64, to_json(&items[stored_count..])),
            };
            parts.push(BlobPart { slot: blob.slot, first_index: blob.last_index, json });
        }
        self.visited.push(data.clone());
        Some((blob.slot, Some(items.len()).filter(|length| *length > 0 && mode != Mode::Owned)))
    }

    fn get(&mut self, slot: u64, length: Option<usize>, tag: Option<u64>) -> Option<Data> {
        let data = self.loaded.get_mut(&slot)?;
        // Only the references to a blob hold its tag.
        if let Some(tag) = tag.filter(|_| data.get_tag().is_none()) {
            let blob = self.by_identity.remove(&data.identity())?;
            *data = Data::with_tag(std::mem::take(data).into_value(), tag);
            self.by_identity.insert(data.identity(), blob);
            self.released.push(data.identity());
        }
        self.visited.push(data.clone());
        Some(match (length, data.get_growable_items()) {
            (Some(length), items) if length < items.len() => Value::from(&items[..length]).into(),
            _ => data.clone(),
        })
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let reference = CURRENT.with_borrow_mut(|current| {
            current
                .as_mut()
                .filter(|_| self.is_larger_than(MAX_INLINE_BYTES))
                .and_then(|(store, mode)| store.put(self, *mode))
        });
        let mut map = serializer.serialize_map(None)?;
        match reference {
            Some((slot, length)) => {
                map.serialize_entry("slot", &slot)?;
                length.map(|length| map.serialize_entry("length", &length)).transpose()?;
            }
            None => map.serialize_entry("v", &**self)?,
        }
        self.get_tag().map(|tag| map.serialize_entry("tag", &tag)).transpose()?;
        map.end()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredData {
    #[serde(default)]
    v: Value,
    slot: Option<u64>,
    length: Option<usize>,
    tag: Option<u64>,
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredData { v: value, slot, length, tag } = StoredData::deserialize(deserializer)?;
        Ok(match slot {
            Some(slot) => CURRENT
                .with_borrow_mut(|current| current.as_mut()?.0.get(slot, length, tag))
                .ok_or_else(|| D::Error::custom(format!("value {slot} is missing")))?,
            None if let Some(tag) = tag => Self::with_tag(value, tag),
            None => value.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn create_list() -> Data {
        json!(vec!["some text"; 100]).into()
    }

    #[test]
    fn a_list_that_grew_is_written_by_its_new_items_and_deleted_with_its_last_owner() {
        let (mut store, mut list) = (BlobStore::default(), create_list());
        store.write(1, &(&list, &list));
        let mut parts = store.take_changes().parts;
        list.extend([json!(7)]);
        let state = store.write(2, &list);
        parts.extend(store.take_changes().parts);

        assert_eq!((parts.len(), parts[1].json.as_slice()), (2, &b"[7]"[..]));
        assert_eq!(BlobStore::load(parts, &[]).unwrap().read::<Data>(2, &state).unwrap(), list);
        let deleted = [1, 2].map(|owner| {
            store.release(owner);
            store.take_changes().deleted_slots
        });
        assert_eq!(deleted, [vec![], vec![0]]);
    }

    #[test]
    fn a_pinned_list_is_read_back_as_it_was_when_it_was_pinned() {
        let (mut store, mut list) = (BlobStore::default(), create_list());
        let (record, _) = store.write_pinned(&list, false);
        list.extend([json!(7)]);
        store.write(1, &list);
        store.release(1);
        let changes = store.take_changes();

        assert!(changes.deleted_slots.is_empty());
        let mut loaded = BlobStore::load(changes.parts, &changes.pinned_slots).unwrap();
        loaded.finish_loading();
        assert_eq!(loaded.read_detached::<Data>(&record).unwrap(), create_list());
    }
}
