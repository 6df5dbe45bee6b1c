//! Writes JSON as XML: the inverse of [`parse`](super::parse).

use crate::describe_type;
use crate::escape::{XmlContext, escape_xml};
use serde_json::{Map, Value};

/// `document` is a map with one key, which names the root element.
pub fn write(document: &Value) -> Result<String, String> {
    let root = document.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
    let (name, value) = root.filter(|(_, value)| !value.is_array()).ok_or_else(|| {
        format!("XML needs text, or a map whose one key is the root element, but this is {}", describe_type(document))
    })?;
    let mut xml = String::new();
    write_element(name, value, &[], &mut xml).map(|()| xml)
}

/// The elements of a map, for a parent that declares `prefixes`.
pub fn write_content(elements: &Map<String, Value>, prefixes: &[&str]) -> Result<String, String> {
    let mut xml = String::new();
    elements.iter().try_for_each(|(name, value)| write_element(name, value, prefixes, &mut xml)).map(|()| xml)
}

/// A list repeats the element, and null leaves it out. `outer_prefixes` are those that its ancestors declare.
fn write_element(name: &str, value: &Value, outer_prefixes: &[&str], xml: &mut String) -> Result<(), String> {
    let fields = || value.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null());
    let own_prefixes = fields().filter_map(|(key, _)| key.strip_prefix("@xmlns:"));
    let prefixes: Vec<_> = outer_prefixes.iter().copied().chain(own_prefixes).collect();
    match value {
        Value::Null => return Ok(()),
        Value::Array(items) => return items.iter().try_for_each(|item| write_element(name, item, &prefixes, xml)),
        _ => xml.extend(["<", check_name(name, &prefixes)?]),
    }
    for (attribute, field) in fields().filter_map(|(key, field)| Some((key.strip_prefix('@')?, field))) {
        xml.extend([" ", check_name(attribute, &prefixes)?, "=\""]);
        write_text(attribute, field, XmlContext::Tag, xml)?;
        xml.push('"');
    }
    xml.push('>');
    if !value.is_object() {
        write_text(name, value, XmlContext::Text, xml)?;
    }
    for (key, field) in fields().filter(|(key, _)| !key.starts_with('@')) {
        if key == "#text" {
            write_text(name, field, XmlContext::Text, xml)
        } else {
            write_element(key, field, &prefixes, xml)
        }?;
    }
    xml.extend(["</", name, ">"]);
    Ok(())
}

fn write_text(name: &str, value: &Value, context: XmlContext, xml: &mut String) -> Result<(), String> {
    let escaped = match value {
        Value::String(text) => escape_xml(text, context, xml),
        Value::Number(_) | Value::Bool(_) => escape_xml(&value.to_string(), context, xml),
        _ => Err(format!("must be text, not {}", describe_type(value))),
    };
    escaped.map_err(|cause| format!("`{name}` {cause}"))
}

fn check_name<'a>(name: &'a str, prefixes: &[&str]) -> Result<&'a str, String> {
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c));
    match name.split_once(':') {
        _ if !is_name => Err(format!("the key `{name}` is not an XML name")),
        Some((prefix, _)) if !matches!(prefix, "xml" | "xmlns") && !prefixes.contains(&prefix) => {
            Err(format!("the prefix of `{name}` is not declared; add the key `@xmlns:{prefix}` with its URI"))
        }
        _ => Ok(name),
    }
}
