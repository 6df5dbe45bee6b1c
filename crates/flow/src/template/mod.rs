//! Values with placeholders. Paths and simple expressions are resolved here; only others need JavaScript.

mod expression;
mod native;
mod ordering;
mod parse;
mod path;
mod selector;
mod text;
mod trust;

pub(crate) use parse::Builder;
pub use path::{Names, Root};
pub use text::text_of;

use crate::{Reads, Span};
use expression::Expression;
use path::Path;
use retoma_model::limits::{NESTING, SCRIPT_MEMORY};
use retoma_model::{Data, Failure, Format, Js};
use serde_json::Value;

/// What JavaScript made of an expression. `None` is `undefined`.
pub type Answer = Result<Option<Value>, Failure>;

/// A step's field or a condition.
#[derive(Clone, Debug)]
pub struct Template {
    tree: Tree,
    /// The expressions that JavaScript must answer, in this order, before it can be rendered.
    pub js: Vec<Js>,
    /// The same, where each is simple enough to be tried without JavaScript.
    expressions: Vec<Option<Expression>>,
    pub reads: Reads,
    /// Each `{name}` in it.
    pub shorts: Vec<(String, Span)>,
    /// As the file has it.
    pub written: Value,
    pub span: Span,
    /// True for a condition whose JavaScript is not as written.
    has_guards: bool,
    /// The placeholders that a step takes as they are: at the start of a URL, or as a whole body.
    trusted: Vec<(Format, Placeholder)>,
    /// Gives the format of a field that the others decide.
    get_content_format: fn(&Value) -> Format,
}

#[derive(Clone, Debug)]
enum Tree {
    Literal(Data),
    Lone(Placeholder),
    Text(Vec<Piece>, Format),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
    /// A map whose keys may hold placeholders.
    Pairs(Vec<(Tree, Tree)>),
}

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Placeholder(Placeholder, Encoding),
}

/// The escaping that a placeholder's own expression has done, and that is not done again.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Encoding {
    None,
    /// `raw(…)`, which is markup in any format.
    Raw,
    Url,
    Json,
    Xml,
}

#[derive(Clone, Debug)]
enum Placeholder {
    Path(Path),
    /// `{name…}`, which stays as typed when the run has no such variable.
    Short(Path),
    Js(usize),
}

struct Env<'a> {
    template: &'a Template,
    names: &'a dyn Names,
    answers: &'a [Answer],
}

impl Template {
    /// Its value, if it has no placeholders.
    pub fn literal(&self) -> Option<&Data> {
        if let Tree::Literal(data) = &self.tree { Some(data) } else { None }
    }

    /// The names that its simple expressions read, and that are none of the predefined ones.
    pub(crate) fn list_unknown_names(&self) -> impl Iterator<Item = &str> {
        let atoms = self.expressions.iter().flatten().flat_map(Expression::list_atoms);
        atoms.filter(|atom| *atom != "vars" && Root::ALL.iter().all(|(name, _)| name != atom))
    }

    /// What JavaScript would answer, if all the expressions are simple and nothing about their values is unusual.
    pub fn evaluate_natively(&self, names: &dyn Names, as_conditions: bool) -> Option<Vec<Answer>> {
        self.expressions.iter().map(|expression| expression.as_ref()?.evaluate(names, as_conditions).map(Ok)).collect()
    }

    pub fn render(&self, names: &dyn Names, answers: &[Answer]) -> Result<Data, Failure> {
        let env = Env { template: self, names, answers };
        match &self.tree {
            Tree::Literal(data) => Ok(data.clone()),
            Tree::Lone(Placeholder::Path(path) | Placeholder::Short(path)) if let Some(data) = path.whole(names) => {
                Ok(data)
            }
            Tree::Lone(_) => env.value(&self.tree).map(Data::from),
            tree => env.value(tree).and_then(bounded),
        }
    }

    /// Judges a condition by JavaScript truth. A path that leads nowhere is false.
    pub fn holds(&self, names: &dyn Names, answers: &[Answer]) -> Result<bool, Failure> {
        match &self.tree {
            Tree::Lone(Placeholder::Path(path) | Placeholder::Short(path)) => {
                Ok(path.visit(names, is_true).unwrap_or(false))
            }
            _ => self.render(names, answers).map(|value| is_true(&value)),
        }
    }
}

impl Env<'_> {
    fn value(&self, tree: &Tree) -> Result<Value, Failure> {
        match tree {
            Tree::Literal(data) => Ok(Value::clone(data)),
            Tree::Lone(placeholder) => Ok(self.fill(placeholder)?.unwrap_or_else(|| self.source(placeholder).into())),
            Tree::Text(pieces, format) => text::join(self, pieces, *format).map(Value::String),
            Tree::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Tree::Map(entries) => self.render_map(entries),
            Tree::Pairs(pairs) => pairs
                .iter()
                .map(|(key, item)| Ok((text_of(&self.value(key)?).into_owned(), self.value(item)?)))
                .collect(),
        }
    }

    fn render_map(&self, entries: &[(String, Tree)]) -> Result<Value, Failure> {
        let render = |item| if get_content_pieces(item).is_some() { Ok(Value::Null) } else { self.value(item) };
        let mut map =
            entries.iter().map(|(key, item)| Ok((key.clone(), render(item)?))).collect::<Result<Value, Failure>>()?;
        for (key, pieces) in entries.iter().filter_map(|(key, item)| Some((key, get_content_pieces(item)?))) {
            map[key] = text::join(self, pieces, (self.template.get_content_format)(&map))?.into();
        }
        Ok(map)
    }

    /// `None` for a `{name}` that stays as typed.
    fn fill(&self, placeholder: &Placeholder) -> Result<Option<Value>, Failure> {
        let found = match placeholder {
            Placeholder::Short(path) if !path.has_start(self.names) => return Ok(None),
            Placeholder::Path(path) | Placeholder::Short(path) => path.visit(self.names, Value::clone),
            Placeholder::Js(index) => self.answers[*index].clone().map_err(|failure| self.with_hint(failure))?,
        };
        let missing = || {
            let hint = match placeholder {
                Placeholder::Path(path) | Placeholder::Short(path) => path.hint(self.names),
                Placeholder::Js(_) => None,
            };
            let hint = hint.unwrap_or_else(|| "if that is allowed, add `?? null` or `?? ''`".into());
            Failure::expression(format!("`{}` has no value; {hint}", self.source(placeholder)))
        };
        found.map(Some).ok_or_else(missing)
    }

    /// `{item}` works, so people expect `{{ item }}` to work too.
    fn with_hint(&self, mut failure: Failure) -> Failure {
        let unknown = failure.text.strip_suffix(" is not defined").and_then(|text| text.rsplit(' ').next());
        let meant = unknown.and_then(|name| {
            let in_message = || self.names.root(Root::Message)?.get(name).map(|_| "message");
            let owner = self.names.var(name).map(|_| "vars").or_else(in_message)?;
            Some(format!("; did you mean `{owner}.{name}`?"))
        });
        failure.text.extend(meant);
        if let Some((_, cause)) = failure.text.split_once("` failed: ").filter(|_| self.template.has_guards) {
            failure.text = format!("`{}` failed: {cause}", text_of(&self.template.written));
        }
        failure
    }

    fn source<'a>(&'a self, placeholder: &'a Placeholder) -> &'a str {
        match placeholder {
            Placeholder::Path(path) | Placeholder::Short(path) => &path.source,
            Placeholder::Js(index) => &self.template.js[*index],
        }
    }
}

fn get_content_pieces(tree: &Tree) -> Option<&[Piece]> {
    if let Tree::Text(pieces, Format::Content) = tree { Some(pieces) } else { None }
}

/// A loop that wraps or doubles its message must meet a limit before it meets the end of the stack or of memory.
fn bounded(value: Value) -> Result<Data, Failure> {
    // Data at the limit may still go into a field that is at the limit itself.
    if is_deeper_than(&value, NESTING.get().saturating_mul(2)) {
        return Err(Failure::expression(format!("the value is nested deeper than {NESTING}")));
    }
    let data = Data::from(value);
    if data.is_larger_than(SCRIPT_MEMORY.get()) {
        return Err(Failure::expression(format!("the value is larger than {SCRIPT_MEMORY}")));
    }
    Ok(data)
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper_than(item, levels - 1)),
        Value::Object(map) => levels == 0 || map.values().any(|item| is_deeper_than(item, levels - 1)),
        _ => false,
    }
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(truth) => *truth,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(_) | Value::Object(_) => true,
    }
}
