//! Reads XML as JSON: elements are keys without their prefixes, attributes start with `@`, and values stay text.

use crate::limits::NESTING;
use encoding_rs::Encoding;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use serde_json::{Map, Value};
use std::collections::HashMap;

#[derive(Default)]
struct Element {
    name: String,
    fields: Map<String, Value>,
    text: String,
    /// True within `xml:space="preserve"`.
    preserves_space: bool,
}

#[derive(Clone, Default)]
pub struct ParseOptions {
    /// The elements that are lists even when there is only one.
    pub lists: Vec<String>,
    /// Keeps prefixes and `@xmlns` attributes, so that writing the value gives the same names.
    pub keeps_namespaces: bool,
}

/// The elements that are open, innermost last, and the document that they are in.
struct Builder<'a> {
    options: &'a ParseOptions,
    open: Vec<Element>,
    document: Element,
}

pub fn parse(text: &str, options: &ParseOptions) -> Result<Value, String> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut builder = Builder { options, open: Vec::new(), document: Element::default() };
    loop {
        let offset = reader.buffer_position();
        let outcome = match reader.read_event() {
            Ok(Event::Eof) => match builder.open.last() {
                Some(element) => Err(format!("`<{}>` is never closed", element.name)),
                None if builder.document.fields.is_empty() => Err("there is no element".into()),
                None => return Ok(builder.document.fields.into()),
            },
            Ok(event) => builder.take(event),
            Err(problem) => Err(problem.to_string()),
        };
        outcome.map_err(|why| format!("line {}: {why}", find_line(text, offset as usize)))?;
    }
}

/// The line of the first character at or after `offset` that is no line break.
fn find_line(text: &str, offset: usize) -> usize {
    let rest = text[text.floor_char_boundary(offset)..].trim_start_matches(['\r', '\n']);
    1 + text[..text.len() - rest.len()].replace("\r\n", "\n").matches(['\r', '\n']).count()
}

/// The label in `<?xml version="1.0" encoding="…"?>`.
pub fn find_declared_encoding(bytes: &[u8]) -> Option<String> {
    let head = bytes.trim_ascii_start().strip_prefix(b"<?xml ").map(|_| bytes.trim_ascii_start())?;
    let end = head.iter().take(200).position(|byte| *byte == b'>')?;
    let Ok(Event::Decl(declaration)) = Reader::from_str(str::from_utf8(&head[..=end]).ok()?).read_event() else {
        return None;
    };
    Some(declaration.encoding()?.ok()?.into())
}

/// A declaration that can be read as ASCII is not in UTF-16, whatever it says.
pub fn get_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_label(find_declared_encoding(bytes)?.as_bytes()).filter(|encoding| encoding.is_ascii_compatible())
}

impl Builder<'_> {
    fn take(&mut self, event: Event) -> Result<(), String> {
        let text = match event {
            Event::Start(tag) => return self.open(&tag),
            Event::End(_) => return self.close(),
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(reference) => resolve(&reference)?.into(),
            _ => return Ok(()),
        };
        match self.open.last_mut() {
            Some(element) => element.text.push_str(&text),
            None if text.trim().is_empty() => {}
            None => return Err("there is text outside the root element".into()),
        }
        Ok(())
    }

    fn open(&mut self, tag: &BytesStart) -> Result<(), String> {
        if self.open.len() >= NESTING.get() {
            return Err(format!("it is nested deeper than {NESTING}"));
        }
        let preserves_space = self.open.last().is_some_and(|parent| parent.preserves_space);
        let keeps_namespaces = self.options.keeps_namespaces;
        let name = if keeps_namespaces { tag.name().into_inner() } else { tag.local_name().into_inner() };
        let mut element = Element { name: name.into(), preserves_space, ..Element::default() };
        let mut attributes = tag.attributes().collect::<Result<Vec<_>, _>>().map_err(|problem| problem.to_string())?;
        attributes.retain(|attribute| keeps_namespaces || attribute.key.as_namespace_binding().is_none());
        let mut counts = HashMap::new();
        attributes.iter().for_each(|attribute| *counts.entry(attribute.key.local_name()).or_insert(0) += 1);
        for attribute in &attributes {
            let value = attribute.normalized_value(XmlVersion::default()).map_err(|problem| problem.to_string())?;
            let (local_name, full_name) = (attribute.key.local_name(), attribute.key.into_inner());
            if full_name == "xml:space" {
                element.preserves_space = value == "preserve";
            }
            let name = if keeps_namespaces || counts[&local_name] > 1 { full_name } else { local_name.into_inner() };
            element.fields.insert(format!("@{name}"), value.into());
        }
        self.open.push(element);
        Ok(())
    }

    fn close(&mut self) -> Result<(), String> {
        let Element { name, mut fields, text, preserves_space } =
            self.open.pop().ok_or("an element is closed twice")?;
        let text = if preserves_space { &text } else { text.trim_ascii() };
        if !fields.is_empty() && !text.is_empty() {
            fields.insert("#text".into(), text.into());
        }
        let value = if fields.is_empty() { text.into() } else { Value::from(fields) };
        let parent = self.open.last_mut().unwrap_or(&mut self.document);
        match parent.fields.get_mut(&name) {
            Some(Value::Array(earlier)) => earlier.push(value),
            Some(first) => *first = vec![first.take(), value].into(),
            None if self.options.lists.iter().any(|list| *list == name || Some(&**list) == name.rsplit(':').next()) => {
                drop(parent.fields.insert(name, vec![value].into()))
            }
            None => drop(parent.fields.insert(name, value)),
        }
        Ok(())
    }
}

/// Entities that a DTD declares are refused: they can grow without bound, or name other files.
fn resolve(reference: &BytesRef) -> Result<String, String> {
    let character = reference.resolve_char_ref().map_err(|problem| problem.to_string())?;
    let known = character.map(String::from).or_else(|| resolve_predefined_entity(reference).map(String::from));
    known.ok_or_else(|| format!("`&{};` is not one of XML's own entities", &**reference))
}
