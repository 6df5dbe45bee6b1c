//! The editor of a field that takes any value: as text, as rows of names and values, or as YAML. It stores what is typed.

use super::fields::Posted;
use crate::lang::{Lang, say};
use crate::yaml::write;
use maud::{Markup, html};
use retoma_flow::{text_of, yaml};
use serde_json::{Map, Value};

/// YAML gives these a meaning, so inside a placeholder each is swapped for a private character while YAML reads it.
const SYNTAX: [char; 7] = ['#', '{', '}', '[', ']', ':', ','];
const FIRST_PRIVATE: u32 = 0xF8F0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Exactly the text.
    Text,
    /// In a row: a number, `true`, `false` or `null` if it is one, and else text.
    Auto,
    Rows,
    Yaml,
}

impl Mode {
    fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Auto => "auto",
            Self::Rows => "rows",
            Self::Yaml => "yaml",
        }
    }

    fn parse(text: &str) -> Option<Self> {
        [Self::Text, Self::Auto, Self::Rows, Self::Yaml].into_iter().find(|mode| mode.as_str() == text)
    }

    fn get_label(self, t: Lang) -> &'static str {
        match self {
            Self::Text => t.say("Text", "Texto"),
            Self::Auto => "Auto",
            Self::Rows => t.say("Names and values", "Nomes e valores"),
            Self::Yaml => "YAML / JSON",
        }
    }

    fn choose_for_row(value: &Value) -> Self {
        match value {
            Value::Array(_) | Value::Object(_) => Self::Yaml,
            _ if read_scalar(&text_of(value)) == *value => Self::Auto,
            _ => Self::Text,
        }
    }

    fn show(self, value: &Value) -> String {
        let is_text = self == Self::Auto || self == Self::Text && value.is_string();
        let text = if is_text { text_of(value).into() } else { write::document(value) };
        text.replace("\r\n", "\n").replace('\r', "\n")
    }

    /// What comes back as it was shown stays as it was.
    fn read(self, text: &str, old: Option<&Value>) -> Result<Value, String> {
        match (
            self,
            old.filter(|old| self.show(old) == text && (self != Self::Auto || Self::choose_for_row(old) == self)),
        ) {
            (_, Some(old)) => Ok(old.clone()),
            (Self::Text, _) => Ok(text.into()),
            (Self::Auto, _) => Ok(read_scalar(text)),
            _ => read_yaml(text),
        }
    }
}

fn read_scalar(text: &str) -> Value {
    let is_as_typed =
        |value: &Value| (value.is_number() || value.is_boolean() || value.is_null()) && text_of(value) == text;
    serde_json::from_str(text).ok().filter(is_as_typed).unwrap_or_else(|| text.into())
}

/// A placeholder needs no quotes, and `#` starts no comment.
pub fn read_yaml(text: &str) -> Result<Value, String> {
    let hide =
        |c| SYNTAX.iter().position(|known| *known == c).and_then(|index| char::from_u32(FIRST_PRIVATE + index as u32));
    let mut placeholder_end = 0;
    let hidden = text.char_indices().map(|(index, c)| {
        if c == '{' && index >= placeholder_end {
            placeholder_end = index + measure_placeholder(&text[index..]).unwrap_or(0);
        }
        hide(c).filter(|_| c == '#' || index < placeholder_end).unwrap_or(c)
    });
    let node = yaml::parse(&hidden.collect::<String>(), 0).map_err(|problem| problem.text)?;
    let reveal = |c: char| SYNTAX.get(u32::from(c).wrapping_sub(FIRST_PRIVATE) as usize).copied().unwrap_or(c);
    serde_json::from_str(&node.to_json().to_string().chars().map(reveal).collect::<String>())
        .map_err(|cause| cause.to_string())
}

/// The length of the placeholder that `text` starts with.
fn measure_placeholder(text: &str) -> Option<usize> {
    if text.starts_with("{{") {
        let end = text.find("}}")?;
        return Some(text.len() - text[end..].trim_start_matches('}').len());
    }
    let inside = &text[1..text.find('}')?];
    let is_path =
        inside.starts_with(|c: char| c.is_alphabetic() || c == '_') && !inside.contains(['{', ':', ',', '\n']);
    is_path.then_some(inside.len() + 2)
}

/// `None` if the editor is empty.
pub fn read_editor(form: &Posted, name: &str, old: Option<&Value>, t: Lang) -> Result<Option<Value>, String> {
    let text = form.text(name);
    match Mode::parse(&form.text(&format!("{name}#mode"))).unwrap_or(Mode::Yaml) {
        Mode::Rows => read_rows(form, name, old, t),
        _ if text.trim().is_empty() => Ok(old.filter(|old| text_of(old).trim().is_empty()).cloned()),
        mode => mode.read(&text, old).map(Some),
    }
}

fn read_rows(form: &Posted, name: &str, old: Option<&Value>, t: Lang) -> Result<Option<Value>, String> {
    let [keys, texts, modes] = ["key", "value", "type"].map(|part| form.get_all(&format!("{name}#{part}")));
    let mut map = Map::new();
    for ((key, text), mode) in
        keys.iter().zip(&texts).zip(&modes).filter(|((key, text), _)| !key.is_empty() || !text.is_empty())
    {
        let old = old.and_then(|old| old.get(key));
        let key = if old.is_some() { key } else { key.trim() };
        if key.is_empty() {
            return Err(say!(t, "the value `{text}` has no name", "o valor `{text}` está sem nome"));
        }
        let value =
            Mode::parse(mode).unwrap_or(Mode::Auto).read(text, old).map_err(|cause| format!("`{key}`: {cause}"))?;
        if map.insert(key.into(), value).is_some() {
            return Err(say!(t, "the name `{key}` is used twice", "o nome `{key}` aparece duas vezes"));
        }
    }
    let was_empty = old.and_then(Value::as_object).is_some_and(Map::is_empty);
    Ok((was_empty || !map.is_empty()).then_some(map.into()))
}

pub fn render_editor(name: &str, label: &str, value: Option<&Value>, default_mode: Mode, t: Lang) -> Markup {
    let mode = match value {
        Some(Value::String(_)) => Mode::Text,
        Some(Value::Object(map)) if !map.is_empty() || default_mode != Mode::Yaml => Mode::Rows,
        Some(_) => Mode::Yaml,
        None => default_mode,
    };
    let text = value
        .filter(|value| mode == Mode::Yaml || **value != Value::Object(Map::new()))
        .map(|value| mode.show(value))
        .unwrap_or_default();
    let entries = value.and_then(Value::as_object).into_iter().flatten();
    let render_modes = |part: &str, label: String, modes: [Mode; 3], chosen: Mode| {
        html! { select class=(part) name={ (name) "#" (part) } aria-label=(label) {
            @for mode in modes { option value=(mode.as_str()) selected[mode == chosen] { (mode.get_label(t)) } }
        } }
    };
    let render_row = |key: &str, value: &Value| {
        let (mode, [key_label, value_label]) =
            (Mode::choose_for_row(value), t.say(["name", "value"], ["nome", "valor"]));
        html! { .row {
            input name={ (name) "#key" } value=(key) placeholder=(key_label) aria-label={ (label) ": " (key_label) } spellcheck="false";
            // A text area drops its first line break, so it is given one to drop.
            textarea name={ (name) "#value" } rows="1" placeholder=(value_label) aria-label={ (label) ": " (value_label) }
                spellcheck="false" { "\n" (mode.show(value)) }
            (render_modes("type", say!(t, "{label}: type", "{label}: tipo"), [Mode::Auto, Mode::Text, Mode::Yaml], mode))
            button.quiet type="button" data-remove-row aria-label=(t.say("Remove this row", "Remover esta linha")) { "×" }
        } }
    };
    html! { .value-editor {
        (render_modes("mode", say!(t, "{label}: form", "{label}: formato"), [Mode::Text, Mode::Rows, Mode::Yaml], mode))
        textarea id=(name) name=(name) rows="1" spellcheck="false" { "\n" (text) }
        .rows { @for (key, value) in entries { (render_row(key, value)) } (render_row("", &"".into())) }
    } }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn yaml_keeps_placeholders_and_number_signs_as_typed() {
        for (text, expected) in [
            ("name: {item.name}", json!({"name": "{item.name}"})),
            ("Order #5 for {x}", json!("Order #5 for {x}")),
            ("[{a}, {{ f({b: [1, 2]}) }}, {c: 1}]", json!(["{a}", "{{ f({b: [1, 2]}) }}", {"c": 1}])),
            (r#"{"a":{"b":"{{ \"x\" }}"}}"#, json!({"a": {"b": "{{ \"x\" }}"}})),
            ("#cpf: {row.Razão Social}", json!({"#cpf": "{row.Razão Social}"})),
        ] {
            assert_eq!(read_yaml(text), Ok(expected));
        }
    }

    #[test]
    fn every_value_of_a_row_reads_back_as_it_is_shown() {
        for value in json!(["10", 10.5, "01310", "", null, "null", "a: b", " a\nb", [1, "{a}"], {"a": {"b": "#"}}])
            .as_array()
            .unwrap()
        {
            let mode = Mode::choose_for_row(value);
            assert_eq!(mode.read(&mode.show(value), None).as_ref(), Ok(value));
        }
    }
}
