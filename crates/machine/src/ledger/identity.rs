//! What identifies a write, and what its idempotency key derives from.
//!
//! The inputs of these hashes are part of the stored format: a run in flight must derive the same values in every release.

use crate::state::numbering::Numbering;
use crate::state::{Construct, Digest, Fiber, Frame, Item};
use retoma_flow::Lane;
use retoma_model::to_json;
use serde::Serialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

pub fn compute_digest(value: &impl Serialize) -> Digest {
    Digest(xxh3_128(&to_json(value)))
}

/// The position of the step on top of a fiber's stack.
pub struct Position<'a> {
    pub fiber: &'a Fiber,
    pub numbering: &'a Numbering,
}

/// An enclosing step that tells occurrences apart: its ordinal, how often it was completed before, the serial of its
/// detour or handler, and its item.
type Level<T> = (usize, Option<u64>, Option<u64>, Option<T>);

#[derive(Serialize)]
#[serde(untagged)]
enum ItemIdentity<'a> {
    Key(&'a str),
    Value(&'a Value),
}

/// An item without a key is identified by its value, since a list that is fetched again may have it at another index.
fn identify_item(item: &Item) -> ItemIdentity<'_> {
    item.key.as_deref().map_or(ItemIdentity::Value(&item.value), ItemIdentity::Key)
}

impl<'a> Position<'a> {
    fn get_levels<T>(&self, describe_item: impl Fn(&'a Item) -> T) -> Vec<Level<T>> {
        let get_level = |[frame, inner]: &'a [Frame; 2]| {
            // Each execution of a handler, a detour, a compensation or a restarted saga is an occasion of its own.
            let occasion = match frame.construct {
                _ if frame.detour.is_some() || frame.lane == Some(Lane::Handler) => Some(frame.lane_serial),
                Construct::Compensation { .. } => Some(frame.lane_serial),
                Construct::Saga { generation, .. } => Some(generation),
                _ => None,
            };
            let completed = match frame.construct {
                Construct::ForEach { .. } | Construct::Call | Construct::Saga { .. } => {
                    Some(frame.occurrences.get_completed(frame.step))
                }
                Construct::While { .. } => Some(inner.occurrences.get_completed(frame.step)),
                _ => None,
            };
            let item = frame.get_item().map(|active| describe_item(&active.item));
            (completed.is_some() || occasion.is_some())
                .then(|| (self.numbering.to_ordinal(frame.step), completed, occasion, item))
        };
        self.fiber.stack.array_windows().filter_map(get_level).collect()
    }

    /// The ordinal of the step, and how often it was completed and abandoned.
    fn get_own_counts(&self) -> (usize, u64, u64) {
        let (step, counts) = (self.fiber.stack.last().map_or(0, |frame| frame.step), &self.fiber.occurrences);
        (self.numbering.to_ordinal(step), counts.get_completed(step), counts.get_abandoned(step))
    }

    fn get_items(&self) -> impl Iterator<Item = &'a Item> + use<'a> {
        self.fiber.stack.iter().filter_map(|frame| Some(&frame.get_item()?.item))
    }

    /// In a `while` the counts are those of the iteration, so what becomes of one iteration's write renames no other.
    pub fn compute_occurrence(&self) -> Digest {
        let (ordinal, mut completed, mut abandoned) = self.get_own_counts();
        let is_level = |frame: &&Frame| frame.is_in_iteration() || frame.is_in_call();
        if let [outer @ .., top] = &self.fiber.stack[..]
            && let Some(Frame { construct: Construct::While { occurrences, .. }, .. }) = outer.iter().rfind(is_level)
        {
            completed = completed.saturating_sub(occurrences.get_completed(top.step));
            abandoned = abandoned.saturating_sub(occurrences.get_abandoned(top.step));
        }
        compute_digest(&(self.get_levels(identify_item), (ordinal, completed, abandoned)))
    }

    pub fn compute_id(&self, occurrence: Digest) -> Digest {
        let indexes: Vec<_> = self.get_items().filter(|item| item.key.is_none()).map(|item| item.index).collect();
        if indexes.is_empty() { occurrence } else { compute_digest(&(occurrence, indexes)) }
    }

    /// The same for all occurrences of a step that send `content` for the same items.
    pub fn compute_content(&self, content: &[&Value]) -> Digest {
        let calls = self.fiber.stack.iter().filter(|frame| frame.is_in_call());
        let calls: Vec<_> = calls.map(|frame| self.numbering.to_ordinal(frame.step)).collect();
        let items: Vec<_> = self.get_items().map(identify_item).collect();
        compute_digest(&(self.get_own_counts().0, calls, items, content))
    }

    pub fn derive_idempotency_key(&self, run_id: &str, content: &[&Value]) -> String {
        let (levels, (ordinal, completed, _)) =
            (self.get_levels(|item| (item.index, &*item.value)), self.get_own_counts());
        format_as_uuid(compute_digest(&(run_id, levels, (ordinal, completed), content)))
    }

    /// In a restarted saga the author's key is replaced, since the receiver would answer it with the write that was undone.
    pub fn renew_author_key(&self, key: String) -> String {
        let get_generation = |frame: &Frame| {
            if let Construct::Saga { generation, .. } = frame.construct { Some(generation) } else { None }
        };
        let generations: Vec<_> = self.fiber.stack.iter().filter_map(get_generation).collect();
        if generations.iter().all(|generation| *generation == 0) {
            key
        } else {
            format_as_uuid(compute_digest(&(key, generations)))
        }
    }
}

/// As version 4, which some APIs require.
fn format_as_uuid(Digest(hash): Digest) -> String {
    let hex = Digest(hash & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62).to_string();
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
