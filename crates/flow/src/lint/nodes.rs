//! The YAML behind a step. A program keeps only values, and not whether or where they were written.

use crate::yaml::{self, Entry, Node, Shape};
use crate::{Program, Span, Step};
use std::collections::HashMap;

pub struct Files(Vec<Option<Node>>);

impl Files {
    pub fn new(program: &Program) -> Self {
        Self(program.sources.iter().enumerate().map(|(file, source)| yaml::parse(&source.text, file).ok()).collect())
    }
}

pub struct Nodes<'a> {
    files: &'a Files,
    maps: HashMap<Span, &'a Node>,
}

impl<'a> Nodes<'a> {
    pub fn new(files: &'a Files) -> Self {
        let (mut maps, mut pending) = (HashMap::new(), Vec::from_iter(files.0.iter().flatten()));
        while let Some(node) = pending.pop() {
            if matches!(node.shape, Shape::Map(_)) {
                maps.insert(node.span, node);
            }
            pending.extend(node.items().iter().chain(node.entries().iter().map(|entry| &entry.value)));
        }
        Self { files, maps }
    }

    pub fn step(&self, step: &Step) -> Option<&'a Node> {
        self.maps.get(&step.span).copied()
    }

    /// The step's own `on_error`, or that of `defaults`. The built-in policy has none.
    pub fn policy(&self, step: &Step) -> Option<&'a Node> {
        step.policy.as_ref().filter(|policy| !policy.stops_at_permanent)?;
        let default = || self.files.0[step.span.file].as_ref()?.get("defaults")?.get("on_error");
        self.step(step)?.get("on_error").or_else(default)
    }
}

/// A key of a map with its value, if it is written.
pub fn field(map: &Node, key: &str) -> Option<Span> {
    let Entry { key_span, value, .. } = map.entry(key)?;
    Some(Span { end: value.span.end.max(key_span.end), ..*key_span })
}
