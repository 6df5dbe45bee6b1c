//! The signals that no step has taken yet, and which wait each is for.

use crate::ledger::identity::compute_digest;
use crate::state::numbering::Numbering;
use crate::state::{Construct, Frame, Signal, SignalPosition, Topic, Wait};
use std::collections::{BTreeMap, HashMap, VecDeque};

/// It is not saved: a signal stays in the store until a commit says that it was consumed.
#[derive(Default)]
pub struct Mailbox {
    /// By topic and level, and then by the value at that level, so that a wait does not scan other items' signals.
    queues: HashMap<Topic, HashMap<String, HashMap<String, Queue>>>,
    pushed_count: u64,
}

/// Each signal is after its number in the order of arrival.
type Queue = VecDeque<(u64, Signal)>;

/// The level of a signal that names an item at any depth. With an empty value, it is that of a signal for anyone.
const ANY_LEVEL: &str = "";

impl Mailbox {
    pub fn push(&mut self, signal: Signal, run: &str) {
        let item = signal.item.as_ref().map(|item| (ANY_LEVEL, hash_item(run, item)));
        let innermost = signal.position.get_levels().filter(|(level, _)| level.starts_with('i')).last();
        let (level, value) = item.or(innermost.map(|(level, value)| (level, value.into()))).unwrap_or_default();
        let queues = self.queues.entry(signal.topic.clone()).or_default().entry(level.into()).or_default();
        queues.entry(value).or_default().push_back((self.pushed_count, signal));
        self.pushed_count += 1;
    }

    /// In the order of arrival.
    pub fn iter(&self) -> impl Iterator<Item = &Signal> {
        let queues = self.queues.values().flat_map(HashMap::values).flat_map(HashMap::values);
        BTreeMap::from_iter(queues.flatten().map(|(number, signal)| (number, signal))).into_values()
    }

    pub fn extract(&mut self, is_selected: impl Fn(&Signal) -> bool) -> Vec<Signal> {
        let selected = self.iter().filter(|signal| is_selected(signal)).cloned().collect();
        let queues = self.queues.values_mut().flat_map(HashMap::values_mut).flat_map(HashMap::values_mut);
        queues.for_each(|queue| queue.retain(|(_, signal)| !is_selected(signal)));
        selected
    }

    /// The oldest signal for a wait.
    pub fn take(&mut self, wait: &Wait, run: &str) -> Option<Signal> {
        let (levels, mut candidates) = (self.queues.get_mut(&wait.topic)?, Vec::new());
        for (level, queues) in &*levels {
            let own = wait.position.get_levels().filter(|(own, _)| level == ANY_LEVEL || own == level);
            let mut values: Vec<_> = own.map(|(_, value)| value).chain((level == ANY_LEVEL).then_some("")).collect();
            if values.is_empty() {
                values.extend(queues.keys().map(String::as_str));
            }
            for (value, queue) in values.into_iter().filter_map(|value| queues.get_key_value(value)) {
                let index = queue.iter().position(|(_, signal)| wait.accepts(signal, run));
                candidates.extend(index.map(|index| (queue[index].0, level, value, index)));
            }
        }
        let (_, level, value, index) = candidates.into_iter().min()?;
        let (level, value) = (level.clone(), value.clone());
        let queues = levels.get_mut(&level)?;
        let (_, signal) = queues.get_mut(&value)?.remove(index)?;
        if queues[&value].is_empty() {
            queues.remove(&value);
        }
        Some(signal)
    }
}

/// A key may be personal data, so a URL holds only its hash.
fn hash_item(run: &str, item: &str) -> String {
    format!("{:016x}", compute_digest(&(run, item)).0 as u64)
}

impl SignalPosition {
    pub(crate) fn new(stack: &[Frame], numbering: &Numbering, run: &str) -> Self {
        let items = stack.iter().filter_map(Frame::get_item).enumerate().map(|(depth, active)| {
            let item = active.item.key.as_deref().map_or_else(|| active.item.index.to_string(), String::from);
            format!("i{depth}-{}", hash_item(run, &item))
        });
        let sagas = stack.iter().filter_map(|frame| match frame.construct {
            Construct::Saga { generation, .. } => Some(format!("s{}-{generation}", numbering.to_ordinal(frame.step))),
            _ => None,
        });
        Self(items.chain(sagas).collect::<Vec<_>>().join("."))
    }

    fn get_levels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split('.').filter_map(|level| level.split_once('-'))
    }
}

impl Wait {
    /// A signal is not for another item, nor for another execution of a saga.
    pub(crate) fn accepts(&self, signal: &Signal, run: &str) -> bool {
        let own = || self.position.get_levels();
        let is_compatible = |(name, value)| own().all(|level| level.0 != name || level.1 == value);
        let is_own_item = |item: &String| own().any(|(_, value)| value == hash_item(run, item));
        signal.topic == self.topic
            && signal.position.get_levels().all(is_compatible)
            && signal.item.as_ref().is_none_or(is_own_item)
    }
}
