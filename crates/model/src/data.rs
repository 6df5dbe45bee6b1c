//! JSON values that are cheap to share.

use crate::json_text;
use crate::limits::{check_nesting, parse_json, parse_trusted};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

/// How the keys start that serde_json keeps for itself. They alone can make well-formed JSON fail to parse.
const RESERVED_KEY: &str = "$serde_json::private";

/// Smaller JSON is parsed at once.
const MIN_UNPARSED_BYTES: usize = 64 << 10;

/// A shared JSON value. It has an identity, so that a large one is stored once however many places hold it.
#[derive(Clone, Debug)]
pub struct Data(Arc<Node>);

#[derive(Debug)]
struct Node {
    /// Parsed from `json` when it is first read.
    value: OnceLock<Value>,
    json: Option<Box<RawValue>>,
    identity: u64,
    tag: Option<u64>,
    /// The keys that `merge` has set, in order.
    merged_keys: Vec<String>,
    /// Set once a stored record refers to the value as it is now.
    is_pinned: AtomicBool,
    has_been_scanned: AtomicBool,
}

impl Data {
    fn new(value: OnceLock<Value>, json: Option<Box<RawValue>>, tag: Option<u64>) -> Self {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(0);
        let identity = NEXT_IDENTITY.fetch_add(1, Ordering::Relaxed);
        Self(Arc::new(Node {
            value,
            json,
            identity,
            tag,
            merged_keys: Vec::new(),
            is_pinned: false.into(),
            has_been_scanned: false.into(),
        }))
    }

    /// Keeps JSON of a bounded depth as text, so that what only passes from script to script is never parsed.
    pub fn from_json(json: String) -> serde_json::Result<Self> {
        Self::from_raw_value(RawValue::from_string(json)?)
    }

    /// As [`from_json`](Self::from_json), with no pass over the syntax.
    ///
    /// # Safety
    /// `json` must be one well-formed value, with no space around it.
    pub unsafe fn from_valid_json(json: String) -> serde_json::Result<Self> {
        // SAFETY: the caller vouches for it.
        Self::from_raw_value(unsafe { RawValue::from_string_unchecked(json) })
    }

    fn from_raw_value(json: Box<RawValue>) -> serde_json::Result<Self> {
        if json.get().contains(RESERVED_KEY) {
            return parse_trusted::<Value>(json.get().as_bytes()).map(Self::from);
        }
        Ok(Self::new(OnceLock::new(), Some(json), None))
    }

    /// Checks JSON from outside. A large value stays text, which takes a twentieth of the memory, until something reads it.
    pub fn parse(json: String) -> Result<Self, String> {
        // Only a full parse finds half of a surrogate pair, or a reserved key that is spelled with escapes.
        let needs_parse = |(index, _)| {
            matches!(json.as_bytes()[index..], [_, _, b'd' | b'D', ..] | [_, _, b'0', b'0', b'2'..=b'7', ..])
        };
        if json.len() < MIN_UNPARSED_BYTES || json.match_indices("\\u").any(needs_parse) {
            return parse_json(json.as_bytes()).map(Self::from);
        }
        check_nesting(json.as_bytes())?;
        Self::from_json(json).map_err(|cause| cause.to_string())
    }

    /// `map`, which must have entries, with this value as one more. It stays unparsed if it is.
    pub fn add_to(self, mut map: Value, key: &str) -> Self {
        let Some(json) = self.get_unparsed_json() else {
            map[key] = self.into_value();
            return map.into();
        };
        let text = format!("{},{}:{json}}}", json_text(&map).strip_suffix('}').unwrap_or_default(), json_text(key));
        // SAFETY: a map with one more entry is well-formed.
        unsafe { Self::from_valid_json(text) }.expect("its parts are JSON")
    }

    /// The value at `keys` in large unparsed maps, which stay so. It works once, since many lookups are worth a parse.
    pub fn extract_unparsed(&self, keys: &[String]) -> Option<Self> {
        let is_first = || !self.0.has_been_scanned.swap(true, Ordering::Relaxed);
        let whole = self
            .0
            .json
            .as_deref()
            .filter(|json| json.get().len() >= MIN_UNPARSED_BYTES && self.0.value.get().is_none() && is_first())?;
        let part = keys.iter().try_fold(whole, |json, key| {
            serde_json::from_str::<HashMap<String, &RawValue>>(json.get()).ok()?.remove(key)
        })?;
        Some(Self::new(OnceLock::new(), Some(part.to_owned()), None))
    }

    /// About the length of its JSON.
    pub fn measure_size(&self) -> usize {
        self.0
            .json
            .as_ref()
            .map_or_else(|| usize::MAX - subtract_size(self, usize::MAX).unwrap_or(0), |json| json.get().len())
    }

    pub fn to_json(&self) -> String {
        self.0.json.as_ref().map_or_else(|| json_text(&**self), |json| json.get().into())
    }

    /// Its text, until something reads it.
    pub fn get_unparsed_json(&self) -> Option<&str> {
        self.0.json.as_ref().filter(|_| self.0.value.get().is_none()).map(|json| json.get())
    }

    /// Stays the same while the value does, and through `extend` and `merge` in place.
    pub fn identity(&self) -> u64 {
        self.0.identity
    }

    /// How many items or entries it has been given in place, counting those that a list started with.
    pub fn count_changes(&self) -> usize {
        self.get_growable_items().len() + self.0.merged_keys.len()
    }

    /// The entries that were merged after the first `change_count`.
    pub(crate) fn list_merged_entries(&self, change_count: usize) -> impl Iterator<Item = (&String, &Value)> {
        self.0.merged_keys[change_count..].iter().map(|key| (key, &self[key]))
    }

    pub(crate) fn pin(&self) {
        self.0.is_pinned.store(true, Ordering::Relaxed);
    }

    /// Sets entries of a map, in place unless it is shared. Any other value is left as it is.
    pub fn merge(&mut self, entries: Map<String, Value>) {
        // A map that is mostly overwritten is stored anew, so that its history stays in proportion to it.
        let is_worn = self.0.merged_keys.len() > 2 * self.as_object().map_or(0, Map::len);
        let is_shared = Arc::strong_count(&self.0) > 1 || self.0.is_pinned.load(Ordering::Relaxed);
        if is_worn || is_shared || self.0.json.is_some() || self.0.tag.is_some() {
            *self = std::mem::take(self).into_value().into();
        }
        self.merge_in_place(entries);
    }

    pub(crate) fn merge_in_place(&mut self, entries: Map<String, Value>) {
        if let Some(Node { value, merged_keys, .. }) = Arc::get_mut(&mut self.0)
            && let Some(Value::Object(map)) = value.get_mut()
        {
            merged_keys.extend(entries.keys().cloned());
            map.extend(entries);
        }
    }

    /// A value that its maker can recognize wherever it has been moved whole. Any value derived from it has no tag.
    pub fn with_tag(value: Value, tag: u64) -> Self {
        Self::new(value.into(), None, Some(tag))
    }

    pub fn get_tag(&self) -> Option<u64> {
        self.0.tag
    }

    /// The items of a list that can grow and keep its identity. Any other value has none.
    pub(crate) fn get_growable_items(&self) -> &[Value] {
        self.0.value.get().filter(|_| self.0.json.is_none()).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// Adds to a list, in place unless it is shared. Any other value is left as it is.
    pub fn extend(&mut self, items: impl IntoIterator<Item = Value>) {
        if Arc::get_mut(&mut self.0).is_none_or(|node| node.json.is_some()) {
            *self = Value::clone(self).into();
        }
        if let Some(Node { value, .. }) = Arc::get_mut(&mut self.0)
            && let Some(Value::Array(list)) = value.get_mut()
        {
            list.extend(items);
        }
    }

    pub fn into_value(self) -> Value {
        match Arc::try_unwrap(self.0) {
            Ok(mut node) => node.value.take().unwrap_or_else(|| node.parse()),
            Err(shared) => shared.value.get().cloned().unwrap_or_else(|| shared.parse()),
        }
    }

    /// Whether its JSON takes more than about `bytes`. Costs no more than reading that many.
    pub fn is_larger_than(&self, bytes: usize) -> bool {
        self.0.json.as_ref().map_or_else(|| is_larger_than(self, bytes), |json| json.get().len() > bytes)
    }
}

impl Node {
    fn parse(&self) -> Value {
        let json = self.json.as_ref().expect("a node without a value has its JSON");
        parse_trusted(json.get().as_bytes()).expect("the JSON has been checked")
    }
}

/// As [`Data::is_larger_than`].
pub fn is_larger_than(value: &Value, bytes: usize) -> bool {
    subtract_size(value, bytes).is_none()
}

fn subtract_size(value: &Value, budget: usize) -> Option<usize> {
    let budget = budget.checked_sub(4)?;
    match value {
        Value::String(text) => budget.checked_sub(text.len()),
        Value::Array(items) => items.iter().try_fold(budget, |budget, item| subtract_size(item, budget)),
        Value::Object(map) => {
            map.iter().try_fold(budget, |budget, (key, item)| subtract_size(item, budget.checked_sub(key.len())?))
        }
        _ => Some(budget),
    }
}

impl From<Value> for Data {
    fn from(value: Value) -> Self {
        Self::new(value.into(), None, None)
    }
}

impl Default for Data {
    fn default() -> Self {
        Value::Null.into()
    }
}

impl Deref for Data {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.0.value.get_or_init(|| self.0.parse())
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn data_kept_as_text_reads_and_grows_like_any_other() {
        let mut list = Data::from_json("[1.10]".into()).unwrap();
        let identity = list.identity();
        assert_eq!(list[0].to_string(), "1.10");
        list.extend([json!(2)]);
        assert_eq!(list.to_json(), "[1.10,2]");
        assert_ne!(list.identity(), identity);
        assert!(Data::from_json(r#"{"$serde_json::private::Number":"x"}"#.into()).is_err());
    }

    #[test]
    fn large_json_that_would_fail_to_parse_later_is_an_error_at_once() {
        let parse = |value: &str| Data::parse(format!("[{value}, \"{}\"]", "a".repeat(MIN_UNPARSED_BYTES)));
        assert!(parse(r#""\u00e3""#).unwrap().get_unparsed_json().is_some());
        for value in [r#""\ud800""#, r#"{"\u0024serde_json::private::Number": "x"}"#, "01"] {
            assert!(parse(value).is_err(), "{value}");
        }
    }
}
