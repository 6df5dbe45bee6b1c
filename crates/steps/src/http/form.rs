//! The fields of a form, which may be nested as Rails, PHP and Stripe read them.

use crate::config::text_of;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::borrow::Cow;

#[derive(Default, Deserialize)]
#[serde(from = "Option<Map<String, Value>>")]
pub struct FormFields(pub Vec<(String, String)>);

impl From<Option<Map<String, Value>>> for FormFields {
    fn from(map: Option<Map<String, Value>>) -> Self {
        let mut fields = Self::default();
        for (name, value) in map.unwrap_or_default() {
            match value.as_array().filter(|items| items.iter().all(|item| !item.is_array() && !item.is_object())) {
                Some(items) => items.iter().for_each(|item| fields.add(name.clone(), item)),
                None => fields.add(name, &value),
            }
        }
        fields
    }
}

impl FormFields {
    fn add(&mut self, name: String, value: &Value) {
        match value {
            Value::Object(map) => map.iter().for_each(|(key, inner)| self.add(format!("{name}[{key}]"), inner)),
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, inner)| self.add(format!("{name}[{index}]"), inner))
            }
            _ => self.0.extend(text_of(value).map(|text| (name, text.into()))),
        }
    }
}

impl JsonSchema for FormFields {
    fn schema_name() -> Cow<'static, str> {
        "FormFields".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object"})
    }
}
