//! The language as one binary speaks it: the control steps, plus the work steps that it was given.

use crate::yaml;
use retoma_model::WorkKind;
use serde_json::{Value, json};
use std::sync::Arc;

/// Compiles JavaScript without running it. An error is its text and its line, from 1.
pub trait JsSyntax {
    fn script(&self, source: &str) -> Result<(), (String, u32)>;
    fn expression(&self, source: &str) -> Result<(), (String, u32)>;
}

pub struct Language {
    pub work: Vec<Arc<WorkKind>>,
    /// What `for_each.rows` takes.
    pub rows: Arc<WorkKind>,
    /// The triggers that poll a source.
    pub watches: Vec<Arc<WorkKind>>,
    /// The keys that give a step its kind.
    pub kinds: Vec<String>,
    /// The JSON Schema of a flow file. Checks, editors and forms all work from it.
    pub schema: Value,
}

impl Language {
    pub fn new(work: &[WorkKind], rows: WorkKind, watches: Vec<WorkKind>) -> Self {
        let mut schema = yaml::parse(include_str!("language.yaml"), 0).expect("the built-in schema parses").to_json();
        let definitions = schema["$defs"].as_object_mut().expect("the built-in schema has definitions");
        let mut kinds = definitions.shift_remove("kinds").unwrap_or_default()["properties"].take();
        kinds["for_each"]["properties"]["rows"] = as_written(&rows);
        kinds["for_each"]["properties"]["rows"]["properties"]["on_error"] =
            definitions.shift_remove("fetch_policy").unwrap_or_default();
        for kind in work {
            kinds[kind.name] = as_written(kind);
        }
        let mut names = Vec::new();
        for (name, kind) in kinds.as_object_mut().into_iter().flatten() {
            definitions["step"]["properties"][name] = kind.take();
            names.push(name.clone());
        }
        for section in work.iter().filter_map(|kind| kind.section.as_deref()) {
            schema["properties"][section.name] = as_written(section);
        }
        for watch in &watches {
            schema["properties"]["triggers"]["properties"][watch.name] = as_written(watch);
        }
        let (work, watches) =
            (work.iter().cloned().map(Arc::new).collect(), watches.into_iter().map(Arc::new).collect());
        Self { work, rows: Arc::new(rows), watches, kinds: names, schema }
    }
}

/// A config's schema as flows write it: with its shorthand, and with a placeholder allowed for any value.
fn as_written(kind: &WorkKind) -> Value {
    let mut schema = kind.schema.clone();
    allow_placeholders(&mut schema);
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|key, _| key != "$schema" && key != "title");
    }
    if kind.shorthand.is_some() {
        schema["type"] = json!(["string", "object"]);
    }
    schema
}

fn allow_placeholders(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(or_placeholder),
            ("items" | "additionalProperties", value) => or_placeholder(value),
            ("anyOf" | "oneOf", Value::Array(choices)) => choices.iter_mut().for_each(allow_placeholders),
            _ => {}
        }
    }
}

fn or_placeholder(schema: &mut Value) {
    allow_placeholders(schema);
    let Some(keywords) = schema.as_object_mut() else { return };
    let mut loose = json!({});
    for annotation in ["description", "default"] {
        if let Some(value) = keywords.shift_remove(annotation) {
            loose[annotation] = value;
        }
    }
    loose["anyOf"] = json!([schema.take(), {"$ref": "#/$defs/placeholder"}]);
    *schema = loose;
}
