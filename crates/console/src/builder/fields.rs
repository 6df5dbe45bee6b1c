//! Form fields that derive from the flow's JSON Schema. A field that comes back as it was shown changes nothing.

use super::jumps::Jumps;
use super::policy::Action;
use super::portuguese::wording;
use super::quantities::{format_duration, parse_duration, parse_number};
use super::values::{Mode, read_editor, render_editor};
use crate::lang::{Lang, say};
use crate::layout::with_code;
use crate::yaml::split;
use maud::{Markup, html};
use retoma_flow::text_of;
use retoma_model::duration;
use serde::Deserialize;
use serde_json::{Value, json};

const GOTO: &str = "goto:";

/// A form as it was sent. Checkboxes repeat a name.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Posted(Vec<(String, String)>);

impl Posted {
    #[cfg(test)]
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        Self(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    pub fn get(&self, name: &str) -> Option<String> {
        Some(self.get_all(name)).filter(|values| !values.is_empty()).map(|values| values.join(" "))
    }

    pub fn get_all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(own, _)| own == name).map(|(_, value)| value.replace("\r\n", "\n")).collect()
    }

    pub fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }
}

#[derive(Debug, PartialEq)]
pub enum Control {
    Text,
    /// Text of many lines.
    Code,
    /// A number, a boolean or a condition, or else text.
    Scalar,
    Integer,
    Duration,
    /// Any value, with the editor's mode for when it has none.
    Any(Mode),
    /// A duration in milliseconds, as the Retry connector counts.
    Millis,
    Choice(Vec<String>),
    Checks(Vec<String>),
    Jump,
}

pub struct Field {
    /// From the form's subject, and the field's name in the form.
    pub pointer: String,
    pub label: String,
    pub control: Control,
    pub help: String,
    default: String,
    /// Shown beside a translated label, since the file and the docs go by it.
    key: Option<String>,
}

/// The plain schemas that one stands for, apart from the placeholder that any field may be.
pub fn choices(schema: &Value) -> Vec<&Value> {
    match (schema["$ref"].as_str(), schema["anyOf"].as_array().or(schema["oneOf"].as_array())) {
        (Some("#/$defs/placeholder"), _) => Vec::new(),
        (Some(path), _) => retoma_host::language().schema.pointer(&path[1..]).map(choices).unwrap_or_default(),
        (_, Some(inner)) => inner.iter().flat_map(choices).collect(),
        _ if schema["type"] == "null" => Vec::new(),
        _ => vec![schema],
    }
}

/// What a keyword holds, alone or in a list.
fn words(keyword: &Value) -> Vec<String> {
    let all = keyword.as_array().map_or(std::slice::from_ref(keyword), Vec::as_slice);
    all.iter().filter_map(Value::as_str).filter(|word| *word != "null").map(String::from).collect()
}

fn is_duration(schema: &Value) -> bool {
    schema["$ref"] == "#/$defs/duration" || schema["anyOf"].as_array().is_some_and(|all| all.iter().any(is_duration))
}

fn control(schema: &Value, key: &str) -> Control {
    let choices = choices(schema);
    let all = |keyword: &str| choices.iter().flat_map(|choice| words(&choice[keyword])).collect::<Vec<_>>();
    let has = |keyword: &str, among: &[&str]| all(keyword).iter().any(|word| among.contains(&word.as_str()));
    let options = [all("enum"), all("const")].concat();
    match () {
        () if schema["$ref"] == "#/$defs/jump" => Control::Jump,
        () if !options.is_empty() && has("type", &["array"]) => Control::Checks(options),
        () if !options.is_empty() => Control::Choice(options),
        () if all("type") == ["boolean"] => Control::Choice(vec!["true".into(), "false".into()]),
        () if key == "log" => Control::Text,
        () if is_duration(schema) => Control::Duration,
        () if all("type") == ["integer"] => Control::Integer,
        // Its empty map turns pictures on, and rows cannot show that.
        () if key == "pictures" => Control::Any(Mode::Yaml),
        () if all("type") == ["object"] || ["body", "message", "args"].contains(&key) => Control::Any(Mode::Rows),
        () if all("type").is_empty() && key != "rows" && key != "items" => Control::Any(Mode::Text),
        () if all("type").is_empty() || has("type", &["object", "array"]) => Control::Any(Mode::Yaml),
        () if has("format", &["javascript", "literal", "html"]) || key == "text" => Control::Code,
        () if all("type") == ["string"] => Control::Text,
        () => Control::Scalar,
    }
}

impl Field {
    pub fn new(pointer: &str, schema: &Value) -> Self {
        let key = split(pointer).map(|(_, key)| key).unwrap_or_default();
        let default = Some(&schema["default"])
            .filter(|default| !default.is_null() && !default.is_object() && !default.is_array());
        Self {
            pointer: pointer.into(),
            control: control(schema, &key),
            help: schema["description"].as_str().unwrap_or_default().into(),
            default: default.map(|default| text_of(default).to_string()).unwrap_or_default(),
            label: key,
            key: None,
        }
    }

    pub fn called(self, label: &str) -> Self {
        Self { label: label.into(), ..self }
    }

    pub fn explained(self, help: &str) -> Self {
        Self { help: help.into(), ..self }
    }

    /// `part` is what the form is about, or empty for a step.
    pub fn translated(self, part: &str, t: Lang) -> Self {
        let Some((label, help)) = wording(&format!("{part}{}", self.pointer), t) else { return self };
        Self { key: split(&self.pointer).map(|(_, key)| key), ..self.called(label).explained(help) }
    }

    pub fn in_millis(self) -> Self {
        Self { control: Control::Millis, default: duration::parse(&self.default).unwrap_or(0).to_string(), ..self }
    }

    fn shown(&self, subject: &Value) -> String {
        let Some(value) = subject.pointer(&self.pointer) else { return String::new() };
        let text = match &self.control {
            Control::Millis => duration::parse(&text_of(value)).unwrap_or(0).to_string(),
            Control::Checks(all) => {
                all.iter().filter(|o| words(value).contains(o)).cloned().collect::<Vec<_>>().join(" ")
            }
            // The map of a `wait` for a signal has its own field.
            Control::Duration if value.is_object() => String::new(),
            Control::Jump if value.is_object() => format!("{GOTO}{}", Action::of(value).argument),
            _ => text_of(value).to_string(),
        };
        text.replace("\r\n", "\n").replace('\r', "\n")
    }

    fn read(&self, text: &str, t: Lang) -> Result<Value, String> {
        let scalar = || serde_json::from_str(text).ok().filter(|value: &Value| value.is_number() || value.is_boolean());
        let read_duration = |default_unit| {
            let advice =
                t.say("give a duration such as `30 s` or `5 min`", "informe uma duração como `30 s` ou `5 min`");
            parse_duration(text, default_unit, t).map(format_duration).ok_or(advice)
        };
        Ok(match self.control {
            Control::Text | Control::Code | Control::Any(_) => text.into(),
            Control::Integer if let Some(number) = parse_number(text, t).filter(|number| number.fract() == 0.0) => {
                (number as u64).into()
            }
            Control::Duration if !text.contains('{') => read_duration(None)?.into(),
            Control::Millis => read_duration(Some(1))?.into(),
            Control::Checks(_) => text.split_whitespace().collect(),
            Control::Jump => text.strip_prefix(GOTO).map_or_else(|| text.into(), |target| json!({"goto": target})),
            _ => scalar().unwrap_or_else(|| text.into()),
        })
    }

    /// Puts what the form says into the subject. An emptied field is removed, with any map that this leaves empty.
    pub fn apply(&self, form: &Posted, subject: &mut Value, t: Lang) -> Result<(), String> {
        let is_checks = matches!(self.control, Control::Checks(_));
        let Some(text) = form.get(&self.pointer).map(|text| if is_checks { text.trim().into() } else { text }) else {
            return Ok(());
        };
        let value = match self.control {
            Control::Any(_) => read_editor(form, &self.pointer, subject.pointer(&self.pointer), t),
            _ if text == self.shown(subject) => return Ok(()),
            _ => (!text.trim().is_empty()).then(|| self.read(&text, t)).transpose(),
        };
        let (keys, value) =
            (self.pointer.split('/').skip(1), value.map_err(|cause| format!("{}: {cause}", self.label))?);
        if value.is_some() || subject.pointer(&self.pointer).is_some() {
            put(subject, &keys.collect::<Vec<_>>(), value);
        }
        Ok(())
    }

    pub fn render(&self, subject: &Value, jumps: &Jumps, t: Lang) -> Markup {
        let (name, text) = (&self.pointer, self.shown(subject));
        let option = |value: &str, label: &str| html! { option value=(value) selected[value == text] { (label) } };
        let is_code = self.control == Control::Code;
        let lines = text.lines().count().clamp(if is_code { 5 } else { 1 }, 20);
        let unset = match t.choice(&self.default) {
            "" => "—".into(),
            default => say!(t, "default ({default})", "padrão ({default})"),
        };
        html! {
            .field {
                @if let Some(key) = &self.key { code.key { (key) } }
                label for=(name) { (self.label) }
                @match &self.control {
                    Control::Choice(options) => select id=(name) name=(name) {
                        (option("", &unset))
                        @for value in options { (option(value, t.choice(value))) }
                        @if !text.is_empty() && !options.contains(&text) { (option(&text, &text)) }
                    },
                    Control::Checks(options) => .checks id=(name) role="group" aria-label=(self.label) {
                        input type="hidden" name=(name) value="";
                        @for value in options {
                            @let is_ticked = text.split(' ').any(|word| word == value);
                            label {
                                input type="checkbox" name=(name) value=(value) checked[is_ticked]; (t.choice(value))
                            }
                        }
                    },
                    Control::Jump => select id=(name) name=(name) {
                        (option("", "—"))
                        @for word in ["next", "next_item", "break", "retry", "finish", "terminate"] {
                            @if word == text || jumps.allows_word(word) { (option(word, t.jump(word))) }
                        }
                        @for to in jumps.targets() { (option(&format!("{GOTO}{to}"), &format!("→ {to}"))) }
                    },
                    Control::Any(mode) => (render_editor(name, &self.label, subject.pointer(name), *mode, t)),
                    // A text area drops its first line break, so it is given one to drop.
                    _ if is_code || text.contains('\n') => {
                        textarea.tall[is_code] id=(name) name=(name) rows=(lines) spellcheck="false"
                            placeholder=(self.default) { "\n" (text) }
                    }
                    _ => input id=(name) name=(name) value=(text) placeholder=(self.default)
                        autocomplete="off" spellcheck="false";,
                }
                @if !self.help.is_empty() { small { (with_code(&self.help)) } }
            }
        }
    }
}

fn put(map: &mut Value, keys: &[&str], value: Option<Value>) {
    let [key, inner @ ..] = keys else { return };
    let value = match inner {
        [] => value,
        _ => {
            let mut nested = map.get(key).filter(|nested| nested.is_object()).cloned().unwrap_or(json!({}));
            put(&mut nested, inner, value);
            Some(nested).filter(|nested| *nested != json!({}))
        }
    };
    if let Some(map) = map.as_object_mut() {
        match value {
            Some(value) => map.insert(key.to_string(), value),
            None => map.shift_remove(*key),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emptying_the_last_field_of_a_map_removes_the_map() {
        let (field, mut flow) = (Field::new("/limits/actions", &json!({"type": "integer"})), json!({"steps": []}));
        field.apply(&Posted::of(&[("/limits/actions", "50")]), &mut flow, Lang::English).unwrap();
        assert_eq!(flow, json!({"steps": [], "limits": {"actions": 50}}));
        field.apply(&Posted::of(&[("/limits/actions", "")]), &mut flow, Lang::English).unwrap();
        assert_eq!(flow, json!({"steps": []}));
    }
}
