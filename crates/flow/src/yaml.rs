//! YAML as a tree that remembers where each node was written, and keeps the digits of numbers.

use crate::{Diagnostic, Span};
use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, StructureStyle};
use retoma_model::limits::{FLOW_NODES, NESTING};
use serde_json::{Number, Value};
use std::collections::{HashMap, HashSet};

/// A level of steps takes up to three levels of YAML, and the innermost step may hold nested data.
const YAML_LEVELS_PER_NESTING: usize = 4;
/// Long text that an alias repeats counts as many nodes.
const BYTES_PER_NODE: usize = 32;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub shape: Shape,
    /// Whether it is written in brackets, braces or on one line, and not as an indented block.
    pub inline: bool,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        if let Shape::Map(entries) = &self.shape { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Shape::List(items) = &self.shape { items } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// A scalar as text.
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Text(text) => Some(text),
            Shape::Number(number) => Some(number.as_str()),
            Shape::Bool(truth) => Some(if *truth { "true" } else { "false" }),
            _ => None,
        }
    }

    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    /// The text or the list of texts at a key.
    pub fn texts_at(&self, key: &str) -> Vec<String> {
        let Some(node) = self.get(key) else { return Vec::new() };
        node.text().into_iter().chain(node.items().iter().filter_map(Node::text)).map(String::from).collect()
    }

    pub fn flag_at(&self, key: &str) -> Option<bool> {
        self.text_at(key)?.parse().ok()
    }

    pub fn number_at<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.text_at(key)?.parse().ok()
    }

    pub fn duration_at(&self, key: &str) -> Option<retoma_model::Millis> {
        retoma_model::duration::parse(self.text_at(key)?).ok()
    }

    /// The name in an unquoted `{name}`, which YAML reads as a map.
    pub fn unquoted_placeholder(&self) -> Option<&str> {
        match self.entries() {
            [Entry { key, value: Node { shape: Shape::Null, span, .. }, key_span }]
                if self.inline
                    && span.start == span.end
                    && self.span.end - self.span.start == key_span.end - key_span.start + 2 =>
            {
                Some(key)
            }
            _ => None,
        }
    }

    pub fn depth(&self) -> usize {
        let children = self.items().iter().chain(self.entries().iter().map(|entry| &entry.value));
        usize::from(matches!(self.shape, Shape::List(_) | Shape::Map(_))) + children.map(Node::depth).max().unwrap_or(0)
    }

    pub fn to_json(&self) -> Value {
        match &self.shape {
            Shape::Null => Value::Null,
            Shape::Bool(truth) => Value::Bool(*truth),
            Shape::Number(number) => Value::Number(number.clone()),
            Shape::Text(text) => Value::String(text.clone()),
            Shape::List(items) => items.iter().map(Node::to_json).collect(),
            Shape::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }
}

type Parsed<T> = Result<T, Box<Diagnostic>>;

/// Parses one document. `file` goes into the spans.
pub fn parse(text: &str, file: usize) -> Parsed<Node> {
    let (root, mut tag_errors) = parse_with_tags(text, file)?;
    if tag_errors.is_empty() { Ok(root) } else { Err(tag_errors.swap_remove(0).into()) }
}

/// Also returns an error for each tag, which the tree leaves out.
pub fn parse_with_tags(text: &str, file: usize) -> Parsed<(Node, Vec<Diagnostic>)> {
    let mut options = Options::default();
    options.flow_nesting_limit = deepest() + 1;
    options.block_nesting_limit = deepest() + 1;
    let parser = Parser::new_from_str_with_options(text, options);
    let mut builder = Builder { file, open: Vec::new(), anchors: HashMap::new(), weight: 0, anchored: 0, root: None };
    let mut tag_errors = Vec::new();
    for event in parser {
        let (event, span) = event.map_err(|problem| {
            let start = problem.marker().byte_offset().unwrap_or(0);
            let span = Span { file, start, end: start + 1 };
            match problem.kind() {
                ErrorKind::RecursionLimitExceeded => too_deep(span),
                _ => {
                    Diagnostic::error(span, format!("invalid YAML: {}", problem.info())).help(syntax_help(text, start))
                }
            }
        })?;
        let range = span.byte_range().unwrap_or_default();
        let span = Span { file, start: range.start, end: range.end };
        tag_errors.extend(check_tag(&event, span));
        builder.take(event, span)?;
    }
    let empty = Node { span: Span { file, start: 0, end: 0 }, shape: Shape::Null, inline: true };
    Ok((builder.root.unwrap_or(empty), tag_errors))
}

fn check_tag(event: &Event, span: Span) -> Option<Diagnostic> {
    let (tag, meaningful) = match event {
        Event::Scalar { tag, .. } => (tag.as_ref()?, "str"),
        Event::SequenceStart { tag, .. } => (tag.as_ref()?, "seq"),
        Event::MappingStart { tag, .. } => (tag.as_ref()?, "map"),
        _ => return None,
    };
    // The error does not quote the tag, which may be a password that starts with `!`.
    let help = "a value that starts with `!`, such as a negated condition, needs quotes";
    let error = Diagnostic::error(span, "the YAML tag has no meaning here").help(help.to_owned());
    (!tag.is_yaml_core_schema_tag(meaningful)).then(|| error.for_new_runs())
}

fn deepest() -> usize {
    NESTING.get().saturating_mul(YAML_LEVELS_PER_NESTING).min(1 << 20)
}

fn syntax_help(text: &str, offset: usize) -> Option<String> {
    let line_start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |at| at + 1);
    let line = text[line_start..].lines().next()?;
    // The parser may only stumble some lines later.
    let is_pasted = |line: &str| line.trim_start_matches([' ', '-']).starts_with('\u{a0}') || line.contains(":\u{a0}");
    if let Some(at) = text[..line_start + line.len()].lines().position(is_pasted) {
        return Some(format!("line {} has a no-break space, as pasted text may; type a plain one", at + 1));
    }
    let help = match line.trim_start_matches(' ') {
        line if line.starts_with('\t') => "indent with spaces: YAML does not allow tabs",
        line if line.contains('"') && line.contains('\\') => "`\\` starts an escape in double quotes; use single ones",
        line if line.contains(": #") || line.contains("{#") => {
            "`#` starts a comment, so text such as \"#save\" needs quotes"
        }
        line if line.contains(['{', ':']) => "text that starts with `{` or holds `: ` needs quotes",
        _ => return None,
    };
    Some(help.into())
}

struct Builder {
    file: usize,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, usize)>,
    /// The size of the tree so far, with aliases expanded.
    weight: usize,
    /// The size of the copies kept for anchors.
    anchored: usize,
    root: Option<Node>,
}

/// A list or map whose end has not come yet. A map's children alternate between key and value.
struct Open {
    start: usize,
    inline: bool,
    anchor: usize,
    weight_before: usize,
    children: Vec<Node>,
}

impl Builder {
    fn take(&mut self, event: Event, span: Span) -> Parsed<()> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. })
                    && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let weight_before = self.weight;
                self.weigh(1 + value.len() / BYTES_PER_NODE, span)?;
                let shape = if plain { resolve(&value) } else { Shape::Text(value.into_owned()) };
                let inline = !matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
                self.add(Node { span, shape, inline }, anchor_id, weight_before)
            }
            Event::SequenceStart { style, anchor_id, .. } | Event::MappingStart { style, anchor_id, .. } => {
                self.check_depth(1, span)?;
                let inline = style == StructureStyle::Flow;
                self.open.push(Open {
                    start: span.start,
                    inline,
                    anchor: anchor_id,
                    weight_before: self.weight,
                    children: Vec::new(),
                });
                self.weigh(1, span)
            }
            Event::SequenceEnd { .. } => self.close(span, |items| Ok(Shape::List(items))),
            Event::MappingEnd { .. } => self.close(span, pair_up),
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id).cloned();
                let (node, weight) =
                    anchored.ok_or_else(|| Diagnostic::error(span, "this alias is inside its own anchor"))?;
                self.weigh(weight, span)?;
                self.check_depth(node.depth(), span)?;
                self.add(node, 0, 0)
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, end: Span, shape: impl FnOnce(Vec<Node>) -> Parsed<Shape>) -> Parsed<()> {
        let Some(Open { start, inline, anchor, weight_before, children }) = self.open.pop() else { return Ok(()) };
        let last = children.iter().map(|child| child.span.end).max().filter(|_| !inline);
        let span = Span { file: self.file, start, end: last.unwrap_or(end.end).max(start) };
        self.add(Node { span, shape: shape(children)?, inline }, anchor, weight_before)
    }

    fn add(&mut self, node: Node, anchor: usize, weight_before: usize) -> Parsed<()> {
        if anchor != 0 {
            self.anchored += self.weight - weight_before;
            self.weigh(0, node.span)?;
            self.anchors.insert(anchor, (node.clone(), self.weight - weight_before));
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if self.root.is_none() => self.root = Some(node),
            None if matches!(node.shape, Shape::Null) => {}
            None => return Err(Diagnostic::error(node.span, "the file holds a second YAML document").into()),
        }
        Ok(())
    }

    fn weigh(&mut self, weight: usize, span: Span) -> Parsed<()> {
        self.weight += weight;
        if self.weight.max(self.anchored) > FLOW_NODES.get() {
            return Err(Diagnostic::error(
                span,
                format!("with its aliases expanded, the file has more nodes than {FLOW_NODES}"),
            )
            .into());
        }
        Ok(())
    }

    fn check_depth(&self, more: usize, span: Span) -> Parsed<()> {
        if self.open.len() + more > deepest() { Err(too_deep(span).into()) } else { Ok(()) }
    }
}

pub(crate) fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::error(span, format!("this is nested deeper than {NESTING}"))
}

/// The meaning of an unquoted scalar. Only what JSON calls a number is one, so `01310` stays text.
fn resolve(text: &str) -> Shape {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Shape::Null,
        "true" | "True" | "TRUE" => Shape::Bool(true),
        "false" | "False" | "FALSE" => Shape::Bool(false),
        _ => text.parse().map_or_else(|_| Shape::Text(text.into()), Shape::Number),
    }
}

fn pair_up(children: Vec<Node>) -> Parsed<Shape> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let Some(text) = key.text() else {
            let help = "a value that starts with `{{` needs quotes: \"{{ … }}\"";
            return Err(Diagnostic::error(key.span, "a map's key must be text").help(help.to_owned()).into());
        };
        if text == "<<" {
            merged.extend(value.items().iter().chain([&value]).flat_map(Node::entries).cloned());
        } else if seen.insert(text.to_owned()) {
            entries.push(Entry { key: text.to_owned(), key_span: key.span, value });
        } else {
            return Err(Diagnostic::error(key.span, format!("the key `{text}` is written twice")).into());
        }
    }
    entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())));
    Ok(Shape::Map(entries))
}
