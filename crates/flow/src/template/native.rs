//! Evaluates an [`Expression`] as JavaScript would, without a round trip to it.
//!
//! Every function gives `None` for what is unusual or an error. JavaScript then evaluates the whole expression.

use super::expression::{Expression, Key, Member};
use super::path::{Names, Root};
use retoma_model::{Data, is_inherited_key};
use serde_json::{Number, Value};
use std::cmp::Ordering;

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// A longer string is built in JavaScript, whose memory is bounded.
const MAX_TEXT_BYTES: usize = 64 << 10;

enum Operand {
    Undefined,
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    /// A list or a map, as a value and the keys that lead to it there.
    Container(Data, Vec<String>),
    /// `vars` itself.
    Variables,
}

use Operand::{Bool, Container, Null, Text, Undefined, Variables};

impl Expression {
    /// The inner `None` is `undefined`.
    pub fn evaluate(&self, names: &dyn Names, as_condition: bool) -> Option<Option<Value>> {
        Some(Some(match self.compute(names)? {
            operand if as_condition => operand.is_true().into(),
            Undefined => return Some(None),
            Null => Value::Null,
            Bool(truth) => truth.into(),
            Operand::Number(number) => write_number(number)?,
            Text(text) => text.into(),
            Container(data, keys) => copy_through_javascript(find_value(&data, &keys)?)?,
            Variables => return None,
        }))
    }

    fn compute(&self, names: &dyn Names) -> Option<Operand> {
        match self {
            Self::Atom(source) => read_atom(source, names),
            Self::Group(inner) => inner.compute(names),
            Self::Unary("!", operand) => Some(Bool(!operand.compute(names)?.is_true())),
            Self::Unary(sign, operand) => operand
                .compute(names)?
                .to_number()
                .map(|number| Operand::Number(if *sign == "-" { -number } else { number })),
            Self::Binary(operator, operands) => {
                let (left, right) = (operands[0].0.compute(names)?, || operands[1].0.compute(names));
                match *operator {
                    "&&" if left.is_true() => right(),
                    "||" if !left.is_true() => right(),
                    "??" if left.is_nullish() => right(),
                    "&&" | "||" | "??" => Some(left),
                    _ => apply_operator(operator, &left, &right()?),
                }
            }
            Self::Conditional(parts) => parts[if parts[0].compute(names)?.is_true() { 1 } else { 2 }].compute(names),
            Self::Members(base, members) => {
                let mut operand = base.compute(names)?;
                for Member { is_optional, key } in members {
                    let key = match key {
                        _ if *is_optional && operand.is_nullish() => return Some(Undefined),
                        Key::Name(name) => name.clone(),
                        Key::Computed(key) => key.compute(names)?.to_text()?,
                    };
                    operand = operand.get_member(key, names)?;
                }
                Some(operand)
            }
        }
    }
}

fn read_atom(source: &str, names: &dyn Names) -> Option<Operand> {
    match source {
        "undefined" => Some(Undefined),
        "null" => Some(Null),
        "true" | "false" => Some(Bool(source == "true")),
        "vars" => Some(Variables),
        _ if source.starts_with(['\'', '"']) => {
            (!source.contains('\\')).then(|| Text(source[1..source.len() - 1].into()))
        }
        // JSON's grammar leaves out JavaScript's other numbers, such as the octal `010`.
        _ if source.starts_with(char::is_numeric) => source.parse::<Number>().ok()?.as_f64().map(Operand::Number),
        _ => {
            let (_, root) = Root::ALL.iter().find(|(name, root)| *name == source && *root != Root::Callback)?;
            Operand::new(names.root(*root)?, Vec::new())
        }
    }
}

fn find_value<'a>(value: &'a Value, keys: &[String]) -> Option<&'a Value> {
    keys.iter().try_fold(value, |value, key| match value {
        Value::Array(items) => items.get(parse_index(key)?),
        _ => value.get(key),
    })
}

fn parse_index(key: &str) -> Option<usize> {
    key.parse().ok().filter(|_| key == "0" || !key.starts_with(['0', '+']))
}

/// A larger integer is a BigInt.
fn read_number(number: &Number) -> Option<f64> {
    number.as_f64().filter(|number| number.abs() <= MAX_SAFE_INTEGER)
}

fn write_number(number: f64) -> Option<Value> {
    ryu_js::Buffer::new().format(number).parse().ok().map(Value::Number)
}

/// JavaScript spells numbers in its own way, and moves integer keys to the front.
fn copy_through_javascript(value: &Value) -> Option<Value> {
    let copy_entry =
        |(key, item): (&String, _)| parse_index(key).is_none().then_some((key.clone(), copy_through_javascript(item)?));
    match value {
        Value::Number(number) => write_number(read_number(number)?),
        Value::Array(items) => items.iter().map(copy_through_javascript).collect(),
        Value::Object(map) => map.iter().map(copy_entry).collect(),
        other => Some(other.clone()),
    }
}

fn apply_operator(operator: &str, left: &Operand, right: &Operand) -> Option<Operand> {
    let compare = |holds: fn(Ordering) -> bool| match (left, right) {
        (Text(left), Text(right)) => Some(Bool(holds(left.encode_utf16().cmp(right.encode_utf16())))),
        _ => Some(Bool(holds(left.to_number()?.partial_cmp(&right.to_number()?)?))),
    };
    let calculate = |operation: fn(f64, f64) -> f64| {
        Some(operation(left.to_number()?, right.to_number()?)).filter(|result| result.is_finite()).map(Operand::Number)
    };
    match operator {
        "==" | "===" | "!=" | "!==" => {
            Some(Bool(left.equals(right, operator.len() == 3)? != operator.starts_with('!')))
        }
        "<" => compare(Ordering::is_lt),
        "<=" => compare(Ordering::is_le),
        ">" => compare(Ordering::is_gt),
        ">=" => compare(Ordering::is_ge),
        "+" if matches!((left, right), (Text(_), _) | (_, Text(_))) => {
            Some(left.to_text()? + &right.to_text()?).filter(|text| text.len() <= MAX_TEXT_BYTES).map(Text)
        }
        "+" => calculate(|left, right| left + right),
        "-" => calculate(|left, right| left - right),
        "*" => calculate(|left, right| left * right),
        "/" => calculate(|left, right| left / right),
        _ => calculate(|left, right| left % right),
    }
}

impl Operand {
    /// The value that `keys` lead to, if they lead to one.
    fn new(data: Data, keys: Vec<String>) -> Option<Self> {
        Some(match find_value(&data, &keys)? {
            Value::Null => Null,
            Value::Bool(truth) => Bool(*truth),
            Value::Number(number) => Self::Number(read_number(number)?),
            Value::String(text) => Text(text.clone()),
            Value::Array(_) | Value::Object(_) => Container(data, keys),
        })
    }

    fn get_member(self, key: String, names: &dyn Names) -> Option<Self> {
        match self {
            // `run` has the method `callback`.
            _ if is_inherited_key(&key) || key == "callback" => None,
            Variables => names.var(&key).map_or(Some(Undefined), |data| Self::new(data, Vec::new())),
            Text(text) if key == "length" => Some(Self::Number(text.encode_utf16().count() as f64)),
            Container(data, mut keys) => match find_value(&data, &keys)? {
                Value::Array(items) if key == "length" => Some(Self::Number(items.len() as f64)),
                Value::Array(items) if parse_index(&key)? >= items.len() => Some(Undefined),
                Value::Object(map) if !map.contains_key(&key) => Some(Undefined),
                _ => {
                    keys.push(key);
                    Self::new(data, keys)
                }
            },
            _ => None,
        }
    }

    fn is_nullish(&self) -> bool {
        matches!(self, Undefined | Null)
    }

    fn is_true(&self) -> bool {
        match self {
            Undefined | Null => false,
            Bool(truth) => *truth,
            Self::Number(number) => *number != 0.0,
            Text(text) => !text.is_empty(),
            Container(..) | Variables => true,
        }
    }

    fn to_number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        }
    }

    fn to_text(&self) -> Option<String> {
        match self {
            Self::Number(number) => Some(ryu_js::Buffer::new().format(*number).into()),
            Text(text) => Some(text.clone()),
            _ => None,
        }
    }

    fn equals(&self, other: &Self, is_strict: bool) -> Option<bool> {
        Some(match (self, other) {
            (Undefined, Undefined) | (Null, Null) => true,
            _ if self.is_nullish() || other.is_nullish() => !is_strict && self.is_nullish() && other.is_nullish(),
            (Bool(left), Bool(right)) => left == right,
            (Text(left), Text(right)) => left == right,
            (Self::Number(_), Text(_)) | (Text(_), Self::Number(_)) if is_strict => false,
            _ => self.to_number()? == other.to_number()?,
        })
    }
}
