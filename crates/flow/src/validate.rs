//! Checks a YAML tree against a JSON Schema, in words for the person who wrote the file.

use crate::yaml::{Entry, Node, Shape};
use crate::{Diagnostic, suggest};
use retoma_model::duration;
use serde_json::Value;

/// All that is wrong with `node`. `name` is what messages call it, such as "the flow".
pub fn validate(node: &Node, schema: &Value, name: &str) -> Vec<Diagnostic> {
    Validator { root: schema }.check(node, schema, name)
}

struct Validator<'a> {
    root: &'a Value,
}

impl<'a> Validator<'a> {
    fn check(&self, node: &Node, schema: &'a Value, name: &str) -> Vec<Diagnostic> {
        let mut choices = Vec::new();
        self.gather_choices(schema, &mut choices);
        let fitting = choices.iter().filter(|choice| fits(node, choice));
        let mut problems = fitting
            .map(|choice| self.check_choice(node, choice, name))
            .min_by_key(Vec::len)
            .unwrap_or_else(|| vec![mismatch(node, &choices, name)]);
        let number = if let Shape::Number(number) = &node.shape { number.as_f64() } else { None };
        if let Some((_, most)) = number.zip(schema["maximum"].as_f64()).filter(|(number, most)| number > most) {
            problems.push(Diagnostic::error(node.span, format!("{name} must be at most {most}")));
        }
        problems
    }

    fn gather_choices(&self, schema: &'a Value, choices: &mut Vec<&'a Value>) {
        if let Some(target) = schema["$ref"].as_str().and_then(|path| self.root.pointer(&path[1..])) {
            self.gather_choices(target, choices);
        } else if let Some(inner) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            inner.iter().for_each(|choice| self.gather_choices(choice, choices));
        } else {
            choices.push(schema);
        }
    }

    fn check_choice(&self, node: &Node, schema: &'a Value, name: &str) -> Vec<Diagnostic> {
        let problem = match (&node.shape, node.text()) {
            (Shape::Map(_), _) => return self.check_map(node, schema, name),
            (Shape::List(items), _) if schema["items"].is_object() => {
                let name = if schema["items"]["$ref"] == "#/$defs/step" {
                    "a step".into()
                } else {
                    format!("an entry of {name}")
                };
                return items.iter().flat_map(|item| self.check(item, &schema["items"], &name)).collect();
            }
            (_, Some(text)) if schema["format"] == "duration" => {
                duration::parse(text).err().map(|cause| format!("{name}: {cause}"))
            }
            (Shape::Number(number), _) => {
                let least =
                    schema["minimum"].as_f64().filter(|least| number.as_f64().is_none_or(|number| number < *least));
                least.map(|least| format!("{name} must be at least {least}"))
            }
            _ => None,
        };
        problem.map(|text| Diagnostic::error(node.span, text)).into_iter().collect()
    }

    fn check_map(&self, node: &Node, schema: &'a Value, name: &str) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        for entry in node.entries() {
            let known =
                || schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
            match schema["properties"].get(&entry.key).unwrap_or(&schema["additionalProperties"]) {
                Value::Bool(false) => {
                    let list = || Some(format!("the keys are {}", listed(known(), "and")));
                    let help = quoting_help(node)
                        .or_else(|| self.indent_help(node, schema, &entry.key))
                        .or_else(|| suggest(&entry.key, known()))
                        .or_else(|| self.step_help(&entry.key))
                        .or_else(list);
                    problems.push(
                        Diagnostic::error(entry.key_span, format!("unknown key `{}` in {name}", entry.key)).help(help),
                    );
                }
                field @ Value::Object(_) => {
                    problems.extend(self.check(&entry.value, field, &format!("`{}`", entry.key)))
                }
                _ => {}
            }
        }
        // A mistyped key is also a missing one; saying so once is enough.
        let mistyped = |key: &str| {
            problems.iter().any(|problem| problem.help == suggest(key, [key]) || quoting_help(node).is_some())
        };
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let missing: Vec<_> = required.filter(|key| node.get(key).is_none() && !mistyped(key)).collect();
        if !missing.is_empty() {
            problems.push(Diagnostic::error(node.span, format!("{name} needs {}", listed(missing, "and"))));
        }
        if schema["maxProperties"] == 1 && node.entries().len() != 1 {
            problems.push(Diagnostic::error(node.span, format!("{name} takes exactly one key")));
        }
        problems
    }

    /// For a key that one of the map's own entries lacks.
    fn indent_help(&self, map: &Node, schema: &'a Value, key: &str) -> Option<String> {
        let takes_key = |entry: &&Entry| {
            let mut choices = Vec::new();
            self.gather_choices(&schema["properties"][&entry.key], &mut choices);
            entry.value.get(key).is_none() && choices.iter().any(|choice| choice["properties"].get(key).is_some())
        };
        let owner = &map.entries().iter().find(takes_key)?.key;
        Some(format!("`{key}` belongs to `{owner}`: indent it further than `{owner}`"))
    }

    /// For a key of a step that is out of place, or that other languages have.
    fn step_help(&self, key: &str) -> Option<String> {
        self.root["$defs"].get("step")?;
        match key {
            "save" | "timeout" | "on_error" | "effect" | "verify" | "finally" | "gate" => {
                Some(format!("`{key}` belongs to a step: write it beside the step's kind, at the same indent"))
            }
            "goto" => Some("a jump follows a step, as in `then: {goto: id}`".into()),
            "else" => Some("use a `decision`, whose last route has no `when`".into()),
            _ => None,
        }
    }
}

fn types(schema: &Value) -> Vec<&str> {
    let many = schema["type"].as_array().into_iter().flatten();
    many.chain([&schema["type"]]).filter_map(Value::as_str).collect()
}

fn words(schema: &Value) -> Vec<&str> {
    schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]).filter_map(Value::as_str).collect()
}

fn fits(node: &Node, schema: &Value) -> bool {
    if schema["format"] == "placeholder" {
        return node.text().is_some_and(|text| text.contains('{') && text.contains('}'));
    }
    let (types, words) = (types(schema), words(schema));
    if !words.is_empty() {
        return node.text().is_some_and(|text| words.contains(&text));
    }
    types.is_empty()
        || types.into_iter().any(|kind| match (kind, &node.shape) {
            ("integer", Shape::Number(number)) => number.is_i64() || number.is_u64(),
            ("string", _) => node.text().is_some(),
            ("null", Shape::Null) | ("boolean", Shape::Bool(_)) | ("number", Shape::Number(_)) => true,
            ("array", Shape::List(_)) | ("object", Shape::Map(_)) => true,
            _ => false,
        })
}

fn mismatch(node: &Node, choices: &[&Value], name: &str) -> Diagnostic {
    let all_words: Vec<_> = choices.iter().flat_map(|choice| words(choice)).collect();
    let mut wanted: Vec<_> = all_words.iter().map(|word| format!("`{word}`")).collect();
    for choice in choices.iter().filter(|choice| words(choice).is_empty() && choice["format"] != "placeholder") {
        wanted.extend(types(choice).into_iter().filter_map(|kind| describe(kind, choice)));
    }
    wanted.dedup();
    let found = match (&node.shape, node.text()) {
        (_, Some(text)) => format!("`{}`", text.chars().take(60).collect::<String>()),
        (Shape::List(_), _) => "a list".into(),
        (Shape::Map(_), _) => "a map".into(),
        _ => "empty".into(),
    };
    let help = quoting_help(node).or_else(|| shape_help(node, choices)).or_else(|| suggest(node.text()?, all_words));
    Diagnostic::error(node.span, format!("{name} must be {}, not {found}", joined(wanted, "or"))).help(help)
}

fn shape_help(node: &Node, choices: &[&Value]) -> Option<String> {
    let takes = |kind| choices.iter().any(|choice| types(choice).contains(&kind));
    let help = match &node.shape {
        Shape::List(_) if choices.iter().any(|choice| choice["properties"].get("steps").is_some()) => {
            "put the list under `steps:`"
        }
        Shape::Map(_) if takes("array") => "start each entry with `- `",
        Shape::Text(text) if takes("integer") && text.parse::<serde_json::Number>().is_ok() => "remove the quotes",
        _ => return None,
    };
    Some(help.into())
}

fn describe(kind: &str, schema: &Value) -> Option<String> {
    let words = match kind {
        _ if schema["format"] == "duration" => "a duration",
        _ if schema["format"] == "condition" => "a condition",
        "object" if schema["properties"].get("goto").is_some() => "`{goto: id}`",
        "object" => "a map",
        "array" => "a list",
        "string" => "text",
        "integer" => "a whole number",
        "number" => "a number",
        "boolean" => "true or false",
        _ => return None,
    };
    Some(words.into())
}

pub(crate) fn quoting_help(node: &Node) -> Option<String> {
    node.unquoted_placeholder().map(|name| format!("YAML reads this as a map; write \"{{{name}}}\" in quotes"))
}

pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>, last_word: &str) -> String {
    joined(names.into_iter().map(|name| format!("`{name}`")).collect(), last_word)
}

fn joined(mut parts: Vec<String>, last_word: &str) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} {last_word} {last}", parts.join(", ")) }
}
