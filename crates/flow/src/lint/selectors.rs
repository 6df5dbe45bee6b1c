//! An unquoted `#id` among the fields of a `fill`, which YAML drops as a comment.

use super::nodes::Nodes;
use super::{Warnings, warning};
use crate::{Program, Span};

pub fn check(program: &Program, nodes: &Nodes, warnings: &mut Warnings) {
    for (id, step) in program.steps.iter().enumerate() {
        let Some(fill) = nodes.step(step).and_then(|node| node.get("browser")?.entry("fill")) else { continue };
        let Span { file, start, .. } = fill.key_span;
        let text = &program.sources[file].text;
        let column = start - text[..start].rfind('\n').map_or(0, |end| end + 1);
        let mut at = start;
        for (number, line) in text[start..].split_inclusive('\n').enumerate() {
            let content = line.trim_start();
            let indent = line.len() - content.len();
            if number > 0 && indent <= column && !content.is_empty() {
                break;
            }
            if let Some(selector) = selector(content) {
                let span = Span { file, start: at + indent, end: at + indent + selector.len() };
                let text = "YAML reads this field as a comment, so it is not filled";
                warnings.add(&[id], warning("selector_as_comment", span, text, format!("write `\"{selector}\"`")));
            }
            at += line.len();
        }
    }
}

fn selector(line: &str) -> Option<&str> {
    let (key, _) = line.split_once(": ")?;
    let id = key.strip_prefix('#').filter(|id| !id.is_empty())?;
    id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)).then_some(key)
}
