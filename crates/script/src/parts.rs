//! Gives a worker only as much of its scope as its scripts read.

use crate::wire::{Entry, Fetch, Part};
use retoma_model::{Data, Js, Scope, is_larger_than, json_text};
use serde_json::Value;
use std::sync::Arc;

/// Up to this many bytes, sending a value that may not be read is cheaper than being asked for it.
const SMALL_VALUE_BYTES: usize = 4096;
/// A longer list is worth adding to without reading it.
const SHORT_LIST_LENGTH: usize = 32;

/// The entries of a scope, and their values in the same order.
pub fn list_entries<'a>(scope: &'a Scope, sources: &[&Js]) -> (Vec<Entry>, Vec<&'a Data>) {
    let names = scope.names.iter().map(|(name, value)| (false, Arc::from(*name), value));
    let vars = scope.vars.iter().map(|(name, value)| (true, name.clone(), value));
    let create_entry = |(is_var, name, value): (bool, Arc<str>, &'a Data)| {
        let is_long_list = is_var && value.get_unparsed_json().is_none() && value.get(SHORT_LIST_LENGTH).is_some();
        let part = match is_long_list || value.is_larger_than(SMALL_VALUE_BYTES) {
            // A script usually reads all of what the last one has returned.
            true if !is_var && value.get_unparsed_json().is_some() => Part::Deferred,
            true => create_view(value).unwrap_or(Part::Deferred),
            false if sources.iter().any(|source| source.contains(&*name)) => Part::Json(value.to_json()),
            false => Part::Deferred,
        };
        (Entry { is_var, name, part }, value)
    };
    names.chain(vars).map(create_entry).unzip()
}

fn create_view(value: &Value) -> Option<Part> {
    match value {
        Value::Array(items) => Some(Part::View { is_list: true, length: items.len() }),
        Value::Object(map) => Some(Part::View { is_list: false, length: map.len() }),
        _ => None,
    }
}

pub fn answer_fetch(values: &[&Data], Fetch { entry, path, omitted_keys }: &Fetch) -> Option<Part> {
    let data = values.get(*entry)?;
    if path.is_empty() && omitted_keys.as_ref().is_some_and(Vec::is_empty) {
        return Some(Part::Json(data.to_json()));
    }
    let value = path.iter().try_fold(&***data, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.get(key),
    })?;
    Some(match (omitted_keys.as_deref(), value) {
        (None, _)
            if is_larger_than(value, SMALL_VALUE_BYTES)
                && let Some(view) = create_view(value) =>
        {
            view
        }
        (Some(omitted @ [_, ..]), Value::Object(map)) => {
            let mut json = Vec::new();
            let entries = map.iter().map(|(key, item)| (key, (!omitted.contains(key)).then_some(item)));
            serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut json), entries).ok()?;
            Part::Json(String::from_utf8(json).ok()?)
        }
        _ => Part::Json(json_text(value)),
    })
}
