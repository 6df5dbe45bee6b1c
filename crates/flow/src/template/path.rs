//! Plain paths such as `message.body.items[0]`, which need no JavaScript.

use crate::reads::is_word;
use crate::{Name, suggest};
use retoma_model::Data;
use serde_json::Value;

/// The names that expressions see, apart from `vars`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Message,
    Input,
    Secrets,
    Error,
    Run,
    Index,
    Attempt,
    Response,
    Request,
    /// What `run.callback` builds its URLs from.
    Callback,
}

impl Root {
    pub const ALL: [(&'static str, Root); 10] = [
        ("message", Root::Message),
        ("input", Root::Input),
        ("secrets", Root::Secrets),
        ("error", Root::Error),
        ("run", Root::Run),
        ("index", Root::Index),
        ("attempt", Root::Attempt),
        ("response", Root::Response),
        ("request", Root::Request),
        ("__callback", Root::Callback),
    ];
}

/// The values that a step can see.
pub trait Names {
    fn root(&self, root: Root) -> Option<Data>;
    fn var(&self, name: &str) -> Option<Data>;
    fn var_names(&self) -> Vec<Name>;

    fn all_vars(&self) -> Data {
        let entries =
            self.var_names().into_iter().filter_map(|name| Some((name.to_string(), self.var(&name)?.into_value())));
        Value::Object(entries.collect()).into()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Path {
    pub source: String,
    start: Start,
    keys: Vec<String>,
}

#[derive(Clone, Debug)]
enum Start {
    Root(Root),
    Var(String),
    AllVars,
}

impl Path {
    pub fn parse(source: &str) -> Option<Self> {
        let mut keys = keys(source, false)?;
        let start = match keys.remove(0).as_str() {
            "vars" if keys.is_empty() => Start::AllVars,
            "vars" => Start::Var(keys.remove(0)),
            first => Start::Root(Root::ALL.iter().find(|(name, _)| *name == first)?.1),
        };
        Some(Self { source: source.into(), start, keys })
    }

    /// `{name}` or `{name.field}`, braces included.
    pub fn parse_short(source: &str) -> Option<Self> {
        let mut keys = keys(source.strip_prefix('{')?.strip_suffix('}')?, true)?;
        Some(Self { source: source.into(), start: Start::Var(keys.remove(0)), keys })
    }

    pub fn variable(&self) -> Option<&str> {
        if let Start::Var(name) = &self.start { Some(name) } else { None }
    }

    /// The same path as JavaScript that gives `undefined` where it leads nowhere.
    pub fn to_js(&self) -> String {
        let keys = self.variable().into_iter().chain(self.keys.iter().map(String::as_str));
        keys.fold("vars".into(), |js, key| format!("{js}?.[{}]", Value::from(key)))
    }

    fn start(&self, names: &dyn Names) -> Option<Data> {
        match &self.start {
            Start::Root(root) => names.root(*root),
            Start::Var(name) => names.var(name),
            Start::AllVars => Some(names.all_vars()),
        }
    }

    pub fn has_start(&self, names: &dyn Names) -> bool {
        self.start(names).is_some()
    }

    /// The value, if it can be had without copying a parsed one.
    pub fn whole(&self, names: &dyn Names) -> Option<Data> {
        let start = self.start(names)?;
        if self.keys.is_empty() { Some(start) } else { start.extract_unparsed(&self.keys) }
    }

    pub fn visit<T>(&self, names: &dyn Names, visit: impl FnOnce(&Value) -> T) -> Option<T> {
        let start = self.start(names)?;
        match self.walk(&start) {
            (found, []) => Some(visit(found)),
            (Value::Array(items), [key]) if key == "length" => Some(visit(&items.len().into())),
            (Value::String(text), [key]) if key == "length" => Some(visit(&text.encode_utf16().count().into())),
            (Value::String(text), [key]) => Some(visit(&text.chars().nth(key.parse().ok()?)?.to_string().into())),
            _ => None,
        }
    }

    /// A suggestion for the key at which the path leads nowhere.
    pub fn hint(&self, names: &dyn Names) -> Option<String> {
        let near = |key: &str, map: &Value| suggest(key, map.as_object()?.keys().map(String::as_str));
        let Some(start) = self.start(names) else { return near(self.variable()?, &names.all_vars()) };
        let (last, rest) = self.walk(&start);
        let undeclared =
            matches!(self.start, Start::Root(Root::Secrets)).then(|| "list it in the flow's `secrets`".into());
        near(rest.first()?, last).or(undeclared)
    }

    /// The last value on the path, and the keys that lead nowhere from it.
    fn walk<'a>(&'a self, mut value: &'a Value) -> (&'a Value, &'a [String]) {
        for (at, key) in self.keys.iter().enumerate() {
            let next = match value {
                Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
                _ => value.get(key),
            };
            match next {
                Some(next) => value = next,
                None => return (value, &self.keys[at..]),
            }
        }
        (value, &[])
    }
}

/// Splits `a.b[0]['c d']`. In a short placeholder a name may also hold `-`, and a field may be a number or,
/// like the heading of a column, several words.
fn keys(source: &str, short: bool) -> Option<Vec<String>> {
    let length =
        |text: &str, extra| text.find(|c| !(is_word(c) || short && str::contains(extra, c))).unwrap_or(text.len());
    let starts_well = |text: &str| text.starts_with(|c: char| is_word(c) && !c.is_numeric());
    let (first, mut rest) = source.split_at(length(source, "-"));
    let mut keys = vec![Some(first).filter(|first| starts_well(first))?.to_owned()];
    while !rest.is_empty() {
        let (key, tail) = if let Some(inside) = rest.strip_prefix('[') {
            let (key, tail) = inside.split_once(']')?;
            let quoted = ['\'', '"'].into_iter().find_map(|quote| key.strip_prefix(quote)?.strip_suffix(quote));
            let number = Some(key).filter(|key| key.parse::<usize>().is_ok());
            (quoted.filter(|key| !key.contains(['\'', '"', '\\'])).or(number)?, tail)
        } else {
            let field = rest.strip_prefix('.').filter(|field| starts_well(field) || short && length(field, "-") > 0)?;
            field.split_at(length(field, "- "))
        };
        keys.push(key.to_owned());
        rest = tail;
    }
    Some(keys)
}
