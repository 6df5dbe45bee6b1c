//! Finds the placeholders in a field, and checks their JavaScript.

use super::expression::Expression;
use super::ordering::guard_orderings;
use super::path::Path;
use super::{Encoding, Piece, Placeholder, Template, Tree};
use crate::reads::is_word;
use crate::validate::quoting_help;
use crate::yaml::{Entry, Node, Shape, too_deep};
use crate::{Diagnostic, JsSyntax, Reads, Span};
use retoma_model::limits::NESTING;
use retoma_model::{Format, WorkKind};
use serde::Deserialize;
use serde_json::Value;

/// How many `}}` are tried as the end of one expression.
const MOST_ENDINGS: usize = 64;
const LONGEST_SHORT: usize = 256;

/// Builds one template.
pub(crate) struct Builder<'a> {
    syntax: &'a dyn JsSyntax,
    problems: &'a mut Vec<Diagnostic>,
    template: Template,
}

impl<'a> Builder<'a> {
    pub fn new(node: &Node, syntax: &'a dyn JsSyntax, problems: &'a mut Vec<Diagnostic>) -> Self {
        if node.depth() > NESTING.get() {
            problems.push(too_deep(node.span));
        }
        let tree = Tree::List(Vec::new());
        let template = Template {
            tree,
            js: Vec::new(),
            expressions: Vec::new(),
            reads: Reads::default(),
            shorts: Vec::new(),
            written: node.to_json(),
            span: node.span,
            has_guards: false,
            get_content_format: |_| Format::Text,
            trusted: Vec::new(),
        };
        Self { syntax, problems, template }
    }

    /// A field. Its schema, if it has one, gives the format of each string.
    pub fn field(mut self, node: &Node, schema: &Value) -> Template {
        self.template.tree = self.tree(node, schema, Format::Text);
        self.template
    }

    pub fn config(mut self, node: &Node, kind: &WorkKind) -> Template {
        self.template.get_content_format = kind.get_content_format;
        self.field(node, &kind.schema)
    }

    /// An expression, with or without its braces.
    pub fn expression(mut self, node: &Node) -> Template {
        let source = node.text().unwrap_or_default().trim();
        let bare = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).map(str::trim);
        let source = bare.filter(|bare| !bare.contains("{{") || self.syntax.expression(bare).is_ok()).unwrap_or(source);
        let assigns =
            |(left, right): (&str, &str)| Path::parse(left.trim()).is_some() && !right.starts_with(['=', '>']);
        if source.split_once('=').is_some_and(assigns) {
            let problem = Diagnostic::error(node.span, "this condition assigns a value");
            self.problems.push(problem.help("compare with `==`".to_owned()));
        }
        self.template.tree = if let Ok(truth) = source.parse::<bool>() {
            Tree::Literal(Value::Bool(truth).into())
        } else if let Some(short) = self.short(source, node.span) {
            Tree::Lone(short)
        } else {
            let source = self.with_placeholders_as_js(source, node.span);
            let placeholder = self.placeholder(&source, node.span);
            if let (Placeholder::Js(index), Some(guarded)) = (&placeholder, guard_orderings(&source)) {
                (self.template.js[*index], self.template.has_guards) = (guarded.into(), true);
            }
            Tree::Lone(placeholder)
        };
        self.template
    }

    /// Turns `{count} > 3` and `{{ a }} == 1` into JavaScript.
    fn with_placeholders_as_js(&mut self, source: &str, span: Span) -> String {
        if !source.contains('{') {
            return source.into();
        }
        let valid = self.syntax.expression(source).is_ok();
        let mut scratch = Vec::new();
        let mut inner = Builder { syntax: self.syntax, problems: &mut scratch, template: self.template.clone() };
        let pieces = inner.pieces(source, span);
        let expressions = inner.template.js;
        let quoted = pieces.windows(3).any(|three| match three {
            [Piece::Text(before), Piece::Placeholder(..), Piece::Text(after)] => {
                before.ends_with(['\'', '"']) && after.starts_with(['\'', '"']) && !before.contains("bm.get(")
            }
            _ => false,
        });
        if quoted {
            let help = "a condition is JavaScript: write `vars.status == 'paid'`, with no quotes around the name";
            self.problems.push(
                Diagnostic::error(span, "a placeholder in quotes is not expanded in a condition").help(help.to_owned()),
            );
        }
        let mut js = String::new();
        for piece in &pieces {
            js += &match piece {
                Piece::Text(text) => text.clone(),
                Piece::Placeholder(Placeholder::Short(path), _) if is_own_syntax(path, &js, &pieces) => {
                    path.source.clone()
                }
                Piece::Placeholder(Placeholder::Short(path), _) => {
                    self.template.shorts.extend(path.variable().map(|name| (name.to_owned(), span)));
                    path.to_js()
                }
                Piece::Placeholder(..) if valid => return source.into(),
                Piece::Placeholder(Placeholder::Path(path), _) => path.source.clone(),
                Piece::Placeholder(Placeholder::Js(index), _) => format!("({})", expressions[*index]),
            };
        }
        js
    }

    fn tree(&mut self, node: &Node, schema: &Value, outer: Format) -> Tree {
        // A map or a list is encoded as a whole, so the texts in it need no escaping.
        let outer = if matches!(outer, Format::Content | Format::Xml) { Format::Text } else { outer };
        let format = keyword(schema, "format").and_then(|format| Format::deserialize(format).ok()).unwrap_or(outer);
        if let Some(help) = quoting_help(node) {
            let warning = Diagnostic::warning("unquoted_placeholder", node.span, "this placeholder has no quotes");
            self.problems.push(warning.help(help));
        }
        let tree = match &node.shape {
            _ if format == Format::Literal => None,
            Shape::Text(text) => match self.pieces(text, node.span).as_slice() {
                [] | [Piece::Text(_)] => None,
                pieces @ [first, rest @ ..] => {
                    let lone =
                        if let Piece::Placeholder(lone, encoding) = first { Some((lone, encoding)) } else { None };
                    let is_trusted = format == Format::Url || format == Format::Content && rest.is_empty();
                    let trusted = lone.filter(|(_, encoding)| is_trusted && **encoding == Encoding::None);
                    self.template.trusted.extend(trusted.map(|(placeholder, _)| (format, placeholder.clone())));
                    Some(
                        match lone.filter(|_| {
                            rest.is_empty() && !matches!(format, Format::Html | Format::Url | Format::Argument)
                        }) {
                            Some((lone, _)) => Tree::Lone(lone.clone()),
                            None => Tree::Text(pieces.to_vec(), format),
                        },
                    )
                }
            },
            Shape::List(items) => {
                let schema = keyword(schema, "items").unwrap_or(&Value::Null);
                let items: Vec<_> = items.iter().map(|item| self.tree(item, schema, format)).collect();
                (!items.iter().all(is_literal)).then_some(Tree::List(items))
            }
            Shape::Map(entries) if let Some(key_schema) = keyword(schema, "propertyNames") => {
                let value_schema = keyword(schema, "additionalProperties").unwrap_or(&Value::Null);
                let build_pair = |entry: &Entry| {
                    let key = Node { shape: Shape::Text(entry.key.clone()), span: entry.key_span, ..*node };
                    (self.tree(&key, key_schema, format), self.tree(&entry.value, value_schema, format))
                };
                let pairs: Vec<_> = entries.iter().map(build_pair).collect();
                (!pairs.iter().all(|(key, item)| is_literal(key) && is_literal(item))).then_some(Tree::Pairs(pairs))
            }
            Shape::Map(entries) => {
                let field = |key: &str| {
                    keyword(schema, "properties")
                        .and_then(|fields| fields.get(key))
                        .or(keyword(schema, "additionalProperties"))
                };
                let mut tree_of = |key: &str, value| self.tree(value, field(key).unwrap_or(&Value::Null), format);
                let entries: Vec<_> =
                    entries.iter().map(|entry| (entry.key.clone(), tree_of(&entry.key, &entry.value))).collect();
                (!entries.iter().all(|(_, tree)| is_literal(tree))).then_some(Tree::Map(entries))
            }
            _ => None,
        };
        tree.unwrap_or_else(|| Tree::Literal(node.to_json().into()))
    }

    fn pieces(&mut self, text: &str, span: Span) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let (mut done, mut next) = (0, 0);
        while let Some(at) = text[next..].find('{').map(|offset| next + offset) {
            next = at + 1;
            let Some((piece, length)) = self.leading_placeholder(&text[at..], span) else { continue };
            if at > done {
                pieces.push(Piece::Text(text[done..at].into()));
            }
            pieces.push(piece);
            (done, next) = (at + length, at + length);
        }
        if done < text.len() {
            pieces.push(Piece::Text(text[done..].into()));
        }
        pieces
    }

    fn leading_placeholder(&mut self, text: &str, span: Span) -> Option<(Piece, usize)> {
        let Some(inside) = text.strip_prefix("{{") else {
            let length = text.bytes().take(LONGEST_SHORT).position(|byte| byte == b'}')? + 1;
            return Some((Piece::Placeholder(self.short(&text[..length], span)?, Encoding::None), length));
        };
        // Only a JavaScript parser knows which `}}` is the end, as in `{{ {a: {b: 1}} }}`.
        let endings = || inside.as_bytes().windows(2).enumerate().filter(|(_, two)| two == b"}}").map(|(at, _)| at);
        let parses = |end: &usize| {
            Path::parse(inside[..*end].trim()).is_some() || self.syntax.expression(&inside[..*end]).is_ok()
        };
        let Some(end) = endings().take(MOST_ENDINGS).find(parses).or_else(|| endings().next()) else {
            let help = "to write the braces themselves, use {{ '{{' }}";
            self.problems.push(Diagnostic::error(span, "this `{{` has no `}}`").help(help.to_owned()));
            return Some((Piece::Placeholder(self.placeholder("null", span), Encoding::None), text.len()));
        };
        let (source, encoding) = self.find_encoding(inside[..end].trim());
        Some((Piece::Placeholder(self.placeholder(source, span), encoding), end + 4))
    }

    /// Recognizes an expression that is one call of an encoder. `raw` is no function, so its argument replaces it.
    fn find_encoding<'s>(&self, source: &'s str) -> (&'s str, Encoding) {
        let call = source.strip_suffix(".toString()").filter(|call| call.starts_with("new ")).unwrap_or(source);
        let Some((name, arguments)) = call.strip_suffix(')').and_then(|call| call.split_once('(')) else {
            return (source, Encoding::None);
        };
        let found = match name {
            "raw" => (arguments.trim(), Encoding::Raw),
            "encodeURIComponent" | "new URLSearchParams" => (source, Encoding::Url),
            "JSON.stringify" => (source, Encoding::Json),
            "escapeXml" => (source, Encoding::Xml),
            _ => return (source, Encoding::None),
        };
        // In `f(a) + g(b)` the first and the last parenthesis are no pair.
        if self.syntax.expression(&format!("[{arguments}]")).is_ok() { found } else { (source, Encoding::None) }
    }

    fn short(&mut self, source: &str, span: Span) -> Option<Placeholder> {
        let path = Path::parse_short(source)?;
        self.template.shorts.extend(path.variable().map(|name| (name.to_owned(), span)));
        Some(Placeholder::Short(path))
    }

    fn placeholder(&mut self, source: &str, span: Span) -> Placeholder {
        if let Some(path) = Path::parse(source) {
            return Placeholder::Path(path);
        }
        if let Err((cause, _)) = self.syntax.expression(source) {
            let shown: String = source.chars().take(80).collect();
            self.problems.push(Diagnostic::error(span, format!("`{shown}` is not a JavaScript expression: {cause}")));
        }
        self.template.reads.add(&Reads::of(source));
        self.template.js.push(source.into());
        self.template.expressions.push(Expression::parse(source));
        Placeholder::Js(self.template.js.len() - 1)
    }
}

/// Whether a `{name}` in a condition is JavaScript's own: in a string or a pattern, or about a name that the code binds.
fn is_own_syntax(short: &Path, before: &str, all: &[Piece]) -> bool {
    let name = short.variable().unwrap_or_default();
    let open_quote = before.chars().fold(None, |open, c| match open {
        None => matches!(c, '\'' | '"' | '`').then_some(c),
        Some(quote) => (c != quote).then_some(quote),
    });
    let is_bare = |code: &str| {
        code.split(|c| !is_word(c) && !matches!(c, '.' | '\'' | '"')).any(|word| word.split('.').next() == Some(name))
    };
    open_quote.is_some()
        || before.ends_with(is_word)
        || all.iter().any(|piece| matches!(piece, Piece::Text(code) if is_bare(code)))
}

fn is_literal(tree: &Tree) -> bool {
    matches!(tree, Tree::Literal(_))
}

/// A keyword of a schema, or of the first of its choices that has it.
fn keyword<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let mut choices = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema.get(key)?.as_array()).flatten();
    schema.get(name).or_else(|| choices.find_map(|choice| keyword(choice, name)))
}
