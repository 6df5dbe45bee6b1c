//! Compares an expected value with the real one, and points at the smallest part that differs.

use retoma_flow::Diagnostic;
use retoma_flow::yaml::{Node, Shape};
use serde_json::Value;

const LONGEST_SHOWN: usize = 400;

/// Maps match on the keys given, lists item by item, and `{contains: text}` matches text that holds it.
pub fn compare(path: &str, expected: &Node, actual: &Value, differences: &mut Vec<Diagnostic>) {
    let wanted = match (&expected.shape, actual) {
        (Shape::Map(entries), Value::String(text))
            if let (1, Some(part)) = (entries.len(), expected.text_at("contains")) =>
        {
            (!text.contains(part)).then(|| format!("text that contains {}", Value::from(part)))
        }
        (Shape::Map(entries), Value::Object(_)) => {
            for entry in entries {
                compare(&format!("{path}.{}", entry.key), &entry.value, &actual[&entry.key], differences);
            }
            return;
        }
        (Shape::List(items), Value::Array(found)) if items.len() == found.len() && !items.iter().all(is_scalar) => {
            for (at, (item, found)) in items.iter().zip(found).enumerate() {
                compare(&format!("{path}[{at}]"), item, found, differences);
            }
            return;
        }
        _ => (!is_same(&expected.to_json(), actual)).then(|| shown(&expected.to_json())),
    };
    if let Some(wanted) = wanted {
        let text = format!("`{path}` is {}\nexpected: {wanted}", shown(actual));
        differences.push(Diagnostic::error(expected.span, text).help(where_lists_part(expected, actual)));
    }
}

fn is_scalar(node: &Node) -> bool {
    !matches!(node.shape, Shape::List(_) | Shape::Map(_))
}

/// `10.10` is `10.1`. Digits are compared as text, since a float would not tell long ids apart.
fn is_same(expected: &Value, actual: &Value) -> bool {
    fn digits(number: &str) -> &str {
        let is_decimal = number.contains('.') && !number.contains(['e', 'E']);
        if is_decimal { number.trim_end_matches('0').trim_end_matches('.') } else { number }
    }
    match (expected, actual) {
        (Value::Number(a), Value::Number(b)) => digits(a.as_str()) == digits(b.as_str()),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        _ => expected == actual,
    }
}

fn where_lists_part(expected: &Node, actual: &Value) -> Option<String> {
    let (Shape::List(items), Value::Array(found)) = (&expected.shape, actual) else { return None };
    if items.len() != found.len() {
        return Some(format!("its length is {}, not {}", found.len(), items.len()));
    }
    let at = items.iter().zip(found).position(|(item, found)| !is_same(&item.to_json(), found))?;
    Some(format!("entry {} is {}, not {}", at + 1, shown(&found[at]), shown(&items[at].to_json())))
}

pub fn shown(value: &Value) -> String {
    retoma_model::truncate_text(&value.to_string(), LONGEST_SHOWN)
}
