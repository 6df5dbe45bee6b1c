//! Writes values as YAML that a person would have written.

use retoma_flow::yaml::parse;
use serde_json::{Value, json};

/// A value on its own, as a form's field shows it.
pub fn document(value: &Value) -> String {
    lines(value, 0, 2).map_or_else(|| one_line(value, false), |lines| lines.trim_start().into())
}

/// What follows the colon of a key that is at column `indent`. Each level goes `step` columns further in.
pub fn after_key(value: &Value, indent: usize, step: usize) -> String {
    let is_jump = value.as_object().is_some_and(|map| map.len() == 1 && map.contains_key("goto"));
    let block = if is_jump { None } else { lines(value, indent + step, step) };
    block.or_else(|| literal(value.as_str()?, indent + step)).unwrap_or_else(|| format!(" {}", one_line(value, false)))
}

/// A list's item, from its dash at column `indent`.
pub fn item(value: &Value, indent: usize, step: usize) -> String {
    format!("- {}", lines(value, indent + 2, step).unwrap_or_else(|| one_line(value, false)).trim_start())
}

/// A list or map that holds something, with a line break before each of its lines.
fn lines(value: &Value, indent: usize, step: usize) -> Option<String> {
    let parts: Vec<_> = match value {
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().map(|v| item(v, indent, step)).collect()
        }
        Value::Object(map) => {
            map.iter().map(|(key, v)| format!("{}:{}", text(key, false), after_key(v, indent, step))).collect()
        }
        _ => Vec::new(),
    };
    (!parts.is_empty()).then(|| parts.iter().map(|part| format!("\n{:indent$}{part}", "")).collect())
}

fn literal(text: &str, indent: usize) -> Option<String> {
    let is_simple = !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.chars().all(|c| c == '\n' || c == '\t' || !c.is_control());
    let line = |line: &str| if line.is_empty() { "\n".into() } else { format!("\n{:indent$}{line}", "") };
    let header = if text.ends_with('\n') { " |" } else { " |-" };
    (is_simple && text.contains('\n')).then(|| format!("{header}{}", text.lines().map(line).collect::<String>()))
}

/// Indented JSON that starts on a line with this `margin`.
pub fn json(value: &Value, margin: usize, step: usize) -> String {
    let indented = |line: &str| {
        let indent = margin + (line.len() - line.trim_start().len()) / 2 * step;
        format!("\n{:indent$}{}", "", line.trim_start())
    };
    format!("{value:#}").lines().map(indented).collect::<String>().trim_start().into()
}

/// `bracketed` says that it will stand inside brackets or braces, where more text needs quotes.
pub fn one_line(value: &Value, bracketed: bool) -> String {
    match value {
        Value::String(string) => text(string, bracketed),
        Value::Array(items) => format!("[{}]", items.iter().map(|v| one_line(v, true)).collect::<Vec<_>>().join(", ")),
        Value::Object(map) if !map.is_empty() => {
            let entries: Vec<_> =
                map.iter().map(|(key, v)| format!("{}: {}", text(key, true), one_line(v, true))).collect();
            format!("{{ {} }}", entries.join(", "))
        }
        other => other.to_string(),
    }
}

/// Text is left plain if it reads back as itself.
pub fn text(text: &str, bracketed: bool) -> String {
    let (written, meant) =
        if bracketed { (format!("[{text}]"), json!([text])) } else { (format!("a: {text}"), json!({"a": text})) };
    let is_plain = !text.contains(char::is_control) && parse(&written, 0).is_ok_and(|node| node.to_json() == meant);
    if is_plain { text.into() } else { json!(text).to_string() }
}
