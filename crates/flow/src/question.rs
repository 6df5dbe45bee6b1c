//! The question of an `ask`, and what counts as an answer to it.

use crate::{Template, text_of};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

const MAX_TEXT_BYTES: usize = 10_000;

#[derive(Debug)]
pub struct Ask {
    /// A map of `question`, `to` and `picture`.
    pub config: Template,
    pub fields: Vec<Field>,
    pub approvers: Approvers,
}

/// Who may answer. By default that is any operator, and whoever has a mailed link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Approvers {
    /// The least role.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<retoma_model::Role>,
    /// True if whoever started the run may not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclude_starter: bool,
}

impl Approvers {
    pub fn is_restricted(self) -> bool {
        self != Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Field {
    pub name: String,
    pub label: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    /// If it has any, the value must be one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    pub required: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    #[default]
    Text,
    Number,
    Boolean,
    Date,
}

impl Field {
    /// The typed value for what a person has entered. A field that is left empty is null.
    pub fn read_value(&self, given: &Value) -> Result<Value, String> {
        let (name, text) = (&self.name, if given.is_null() { "".into() } else { text_of(given) });
        let text = text.trim();
        let (value, expected) = match self.kind {
            _ if text.is_empty() && self.required => return Err(format!("the field `{name}` is required")),
            _ if text.is_empty() => return Ok(Value::Null),
            _ if !self.choices.is_empty() => {
                let choice = self.choices.iter().find(|choice| *choice == text);
                (choice.map(|choice| choice.as_str().into()), format!("one of {}", self.choices.join(", ")))
            }
            FieldType::Text => {
                let is_valid = text.len() <= MAX_TEXT_BYTES && !given.is_object() && !given.is_array();
                (is_valid.then(|| text.into()), format!("text of at most {MAX_TEXT_BYTES} bytes"))
            }
            FieldType::Number => {
                // In Brazil `1.500` is 1500.
                let is_ambiguous =
                    |(whole, fraction): (&str, &str)| whole != "0" && whole.len() <= 3 && fraction.len() == 3;
                let is_valid = given.is_number() || !text.split_once('.').is_some_and(is_ambiguous);
                let number = text.parse::<Number>().ok().filter(|_| is_valid);
                (number.map(Value::from), "a number without thousands separators, such as 1500 or 1.5".into())
            }
            FieldType::Boolean => (parse_yes_or_no(text).map(Value::from), "yes or no".into()),
            FieldType::Date => (
                text.parse::<jiff::civil::Date>().ok().map(|date| date.to_string().into()),
                "a date as YYYY-MM-DD".into(),
            ),
        };
        value.ok_or_else(|| format!("the field `{name}` must be {expected}"))
    }
}

fn parse_yes_or_no(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "y" | "sim" | "s" => Some(true),
        "false" | "no" | "n" | "não" | "nao" => Some(false),
        _ => None,
    }
}

pub fn read_answer(fields: &[Field], given: &Map<String, Value>) -> Result<Map<String, Value>, String> {
    if let Some(unknown) = given.keys().find(|name| fields.iter().all(|field| field.name != **name)) {
        return Err(format!("the question has no field `{unknown}`"));
    }
    let read =
        |field: &Field| Ok((field.name.clone(), field.read_value(given.get(&field.name).unwrap_or(&Value::Null))?));
    fields.iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn read(kind: FieldType, given: Value) -> Option<Value> {
        Field { name: "a".into(), label: "a".into(), kind, choices: Vec::new(), required: true }.read_value(&given).ok()
    }

    #[test]
    fn a_number_that_could_be_read_in_two_ways_is_refused() {
        assert_eq!(read(FieldType::Number, json!(" 1500.25 ")), Some(json!(1500.25)));
        assert_eq!(read(FieldType::Number, json!("0.125")), Some(json!(0.125)));
        assert_eq!(read(FieldType::Number, json!(1.125)), Some(json!(1.125)));
        for text in ["1.500", "1,5", "1.500,00", "ten", ""] {
            assert_eq!(read(FieldType::Number, json!(text)), None, "{text}");
        }
    }

    #[test]
    fn text_keeps_its_leading_zeros_and_a_date_must_exist() {
        assert_eq!(read(FieldType::Text, json!("0042")), Some(json!("0042")));
        assert_eq!(read(FieldType::Boolean, json!("Não")), Some(json!(false)));
        assert_eq!(read(FieldType::Date, json!("2027-02-28")), Some(json!("2027-02-28")));
        assert_eq!(read(FieldType::Date, json!("2027-02-30")), None);
    }
}
