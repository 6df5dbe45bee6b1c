//! What configs are made of, and how they are read and described.

pub use retoma_model::create_output as output;
use retoma_model::{Failure, SFTP_SCHEME, WorkKind, check_path, describe_type, duration};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use std::borrow::Cow;
use std::ops::Deref;
use std::time::Duration;

pub fn kind<Config: JsonSchema>(name: &'static str) -> WorkKind {
    let settings = SchemaSettings::default().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    WorkKind::new(name, settings.into_generator().into_root_schema_for::<Config>().to_value())
}

pub fn parse<Config: DeserializeOwned>(kind: &str, config: Value) -> Result<Config, Failure> {
    serde_path_to_error::deserialize(config).map_err(|problem| {
        Failure::expression(match problem.path().iter().next() {
            Some(_) => format!("`{kind}.{}`: {}", problem.path(), problem.inner()),
            None => format!("`{kind}`: {}", problem.inner()),
        })
    })
}

pub fn at_most_one_of(config: &Value, fields: &[&str]) -> Result<(), String> {
    let mut given = fields.iter().filter(|field| !config[**field].is_null());
    match (given.next(), given.next()) {
        (Some(first), Some(second)) => Err(format!("`{first}` and `{second}` cannot be used together")),
        _ => Ok(()),
    }
}

/// The text of a string, a number or a boolean.
pub fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.as_str().into()),
        Value::Bool(truth) => Some(truth.to_string().into()),
        _ => None,
    }
}

/// Keeps a `null` that was given apart from a field that was left out.
pub fn given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// Text. It takes numbers and booleans too, because a lone placeholder keeps its type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text(pub String);

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            other => text_of(&other)
                .map(|text| Self(text.into()))
                .ok_or_else(|| D::Error::custom(format!("expected text, found {}", describe_type(&other)))),
        }
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

/// A path, relative to the flow file.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Text")]
pub struct FilePath<const ALLOWS_REMOTE: bool = false>(Text);

/// A path that may also start with `sftp://`.
pub type AnyPath = FilePath<true>;

impl<const ALLOWS_REMOTE: bool> TryFrom<Text> for FilePath<ALLOWS_REMOTE> {
    type Error = String;

    fn try_from(path: Text) -> Result<Self, String> {
        if ALLOWS_REMOTE && path.starts_with(SFTP_SCHEME) { Ok(()) } else { check_path(&path) }.map(|()| Self(path))
    }
}

impl<const ALLOWS_REMOTE: bool> Deref for FilePath<ALLOWS_REMOTE> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const ALLOWS_REMOTE: bool> JsonSchema for FilePath<ALLOWS_REMOTE> {
    fn schema_name() -> Cow<'static, str> {
        "FilePath".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number"], "format": "path" })
    }
}

/// A list, where a lone value stands for a list of one and null for an empty one.
#[derive(Clone, Debug)]
pub struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl Many<Text> {
    pub fn strings(&self) -> Vec<String> {
        self.0.iter().map(|text| text.0.clone()).collect()
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = match Value::deserialize(deserializer)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            one => vec![one],
        };
        items.into_iter().map(T::deserialize).collect::<Result<_, _>>().map(Self).map_err(D::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for Many<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Many{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = T::json_schema(generator);
        let mut schema = item.clone();
        if let Some(Value::Array(types)) = schema.get_mut("type") {
            types.extend(["array".into(), "null".into()]);
        }
        schema.insert("items".into(), item.to_value());
        schema
    }
}

/// A map that keeps the order in which it was written.
#[derive(Clone, Debug)]
pub struct Pairs<T>(pub Vec<(String, T)>);

impl<T> Default for Pairs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl Pairs<Many<Text>> {
    /// Each name with each of its values.
    pub fn flat(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|(name, values)| values.0.iter().map(move |value| (name.as_str(), &**value)))
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Pairs<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pair = |(name, value)| match T::deserialize(value) {
            Ok(value) => Ok((name, value)),
            Err(problem) => Err(D::Error::custom(format!("`{name}`: {problem}"))),
        };
        let map = Option::<Map<String, Value>>::deserialize(deserializer)?.unwrap_or_default();
        map.into_iter().map(pair).collect::<Result<_, _>>().map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for Pairs<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Pairs{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object", "additionalProperties": generator.subschema_for::<T>() })
    }
}

/// An expression that the machine judges. A step only declares it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "serde::de::IgnoredAny")]
pub struct Condition;

impl From<serde::de::IgnoredAny> for Condition {
    fn from(_: serde::de::IgnoredAny) -> Self {
        Self
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"], "format": "condition" })
    }
}

/// Takes a duration out of a config, for a field that several kinds of source share.
pub fn take_duration(config: &mut Value, field: &str) -> Result<Option<Duration>, Failure> {
    let value = config.as_object_mut().and_then(|fields| fields.shift_remove(field)).filter(|value| !value.is_null());
    let millis = value.map(|value| duration::parse(&text_of(&value).unwrap_or_default())).transpose();
    Ok(millis.map_err(|cause| Failure::expression(format!("`{field}`: {cause}")))?.map(Duration::from_millis))
}

pub fn create_duration_schema(description: &str) -> Value {
    serde_json::json!({"description": description, "type": ["string", "number"], "format": "duration"})
}

/// The password in `scheme://user:password@host`, as written and decoded. It reads text, since the URL may not parse.
pub fn find_url_passwords(url: &str) -> Vec<String> {
    let login = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
    let password = login.map(|(_, password)| password).filter(|password| !password.is_empty());
    password.map(|password| vec![password.to_owned(), retoma_net::decode_percent(password)]).unwrap_or_default()
}
