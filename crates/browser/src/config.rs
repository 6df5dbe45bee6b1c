//! The fields of a `browser` step.

use crate::navigate::redact_url;
use crate::selector::parse_selector;
use indexmap::IndexMap;
use retoma_model::{Effect, WorkKind};
use retoma_net::http::get_url_credentials;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::Value;

/// Performs one action on the run's browser page. A selector is CSS, or a Playwright form such as `text=` or `role=`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Loads this URL, and starts the browser if necessary.
    #[schemars(extend("format" = "url"))]
    pub open: Option<String>,
    /// Clicks the element that matches this selector.
    pub click: Option<String>,
    /// Double-clicks the element that matches this selector.
    pub double_click: Option<String>,
    /// Moves the mouse over the element that matches this selector.
    pub hover: Option<String>,
    /// Moves the keyboard focus to the element that matches this selector.
    pub focus: Option<String>,
    /// Checks the checkbox or radio button that matches this selector.
    pub check: Option<String>,
    /// Unchecks the checkbox that matches this selector.
    pub uncheck: Option<String>,
    /// Waits until an element that matches this selector is visible.
    pub wait_for: Option<String>,
    /// The state that `wait_for` waits for. Default: `visible`.
    pub state: Option<ElementState>,
    /// Outputs whether an element that matches this selector is visible. It does not wait for one to appear.
    pub exists: Option<String>,
    /// Reads the text of the element that matches this selector, or its value if it is a form field.
    pub read: Option<String>,
    /// Reads the rows of the table that matches this selector, keyed by column heading.
    pub table: Option<String>,
    /// Outputs one record of `fields` for each element that matches this selector.
    pub extract: Option<String>,
    /// For `extract`: the fields to read, by name. Each is a selector inside the element, or `{selector, attribute}`.
    pub fields: Option<IndexMap<String, ExtractedField>>,
    /// Replaces the content of text fields, in order: `{selector: value}`.
    pub fill: Option<IndexMap<String, Text>>,
    /// Like `fill`, but types one key at a time, for a field that reacts to each keystroke.
    #[serde(rename = "type")]
    pub typed: Option<IndexMap<String, Text>>,
    /// Selects dropdown options by their text or value: `{selector: option}`. The option can also be a list.
    pub select: Option<IndexMap<String, Choices>>,
    /// Sets files on a file input, or in the file chooser that a button opens: `{selector: path}`. The path can also be
    /// a list.
    pub upload: Option<IndexMap<String, Paths>>,
    /// Presses a key on the focused element, such as `Enter` or `Control+a`.
    pub press: Option<Text>,
    /// Clicks the element that matches this selector, and saves the downloaded file.
    pub download: Option<String>,
    /// The destination of `download`: a file, or a directory if it ends in `/`. Default: the run's directory.
    #[schemars(extend("format" = "path"))]
    pub to: Option<String>,
    /// Saves a screenshot of the full page to this PNG or JPEG file.
    #[schemars(extend("format" = "path"))]
    pub screenshot: Option<String>,
    /// Saves the page to this PDF file.
    #[schemars(extend("format" = "path"))]
    pub pdf: Option<String>,
    /// Runs a JavaScript expression or function body in the page. Use `args` to pass data to it.
    #[schemars(extend("format" = "literal"))]
    pub eval: Option<String>,
    /// The value that the `eval` code receives as `args`.
    pub args: Option<Value>,
    /// `true` reloads the page without resubmitting a form.
    pub reload: Option<bool>,
    /// `true` closes the frontmost pop-up, or the page if there is no pop-up.
    pub close: Option<bool>,
    /// How to answer a confirmation or prompt dialog that this step opens. Default: `decline`.
    pub dialog: Option<Dialog>,
    /// The text to enter in a prompt dialog that this step opens. The prompt is then accepted.
    pub answer: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ElementState {
    Visible,
    Hidden,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum ExtractedField {
    Selector(String),
    Attribute {
        /// A selector inside the element. Default: the element itself.
        selector: Option<String>,
        attribute: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dialog {
    Accept,
    Decline,
}

/// Text, a number or a boolean.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("type" = ["string", "number", "boolean"]))]
pub struct Text(pub String);

/// One option, or a list of them.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("type" = ["string", "number", "boolean", "array"]))]
#[schemars(extend("items" = {"type": ["string", "number", "boolean"]}))]
pub struct Choices(pub Vec<String>);

/// One path, or a list of them.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("type" = ["string", "array"], "format" = "path", "items" = {"type": "string", "format": "path"}))]
pub struct Paths(pub Vec<String>);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text, a number or a boolean"),
        }
    }
}

impl TryFrom<Value> for Choices {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        one_or_many(value).map(Self)
    }
}

impl TryFrom<Value> for Paths {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        one_or_many(value).map(Self)
    }
}

fn one_or_many(value: Value) -> Result<Vec<String>, &'static str> {
    let values = if let Value::Array(values) = value { values } else { vec![value] };
    values.into_iter().map(|value| Text::try_from(value).map(|text| text.0)).collect()
}

const ACTIONS: [(&str, Effect); 23] = [
    ("open", Effect::Idempotent),
    ("click", Effect::Write),
    ("double_click", Effect::Write),
    ("hover", Effect::Idempotent),
    ("focus", Effect::Idempotent),
    ("check", Effect::Idempotent),
    ("uncheck", Effect::Idempotent),
    ("wait_for", Effect::Read),
    ("exists", Effect::Read),
    ("read", Effect::Read),
    ("table", Effect::Read),
    ("extract", Effect::Read),
    ("fill", Effect::Idempotent),
    ("type", Effect::Idempotent),
    ("select", Effect::Idempotent),
    ("upload", Effect::Idempotent),
    ("press", Effect::Write),
    ("download", Effect::Write),
    ("screenshot", Effect::Idempotent),
    ("pdf", Effect::Idempotent),
    ("eval", Effect::Write),
    ("reload", Effect::Idempotent),
    ("close", Effect::Idempotent),
];

/// The actions whose value is a selector.
const ON_ELEMENT: [&str; 12] = [
    "click",
    "double_click",
    "hover",
    "focus",
    "check",
    "uncheck",
    "wait_for",
    "exists",
    "read",
    "table",
    "extract",
    "download",
];
/// The actions whose keys are selectors.
const ON_FIELDS: [&str; 4] = ["fill", "type", "select", "upload"];

pub fn create_schema<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// What the flow language needs to know about the `browser` step.
pub fn kind() -> WorkKind {
    let mut schema = create_schema::<Config>();
    let properties = &mut schema["properties"];
    ON_ELEMENT.iter().chain(&["fields"]).for_each(|field| properties[field]["format"] = "selector".into());
    ON_FIELDS.iter().for_each(|field| properties[field]["propertyNames"] = serde_json::json!({"format": "selector"}));
    WorkKind {
        check,
        effect: |config| actions_in(config).next().map_or(Effect::Write, |(_, effect)| effect),
        credentials: |config| config["open"].as_str().map(get_url_credentials).unwrap_or_default(),
        select_input_data: |config| {
            WorkKind::select_fields(config, &["fill", "type", "select", "press", "answer", "args"])
        },
        describe: describe_action,
        section: Some(Box::new(crate::options::get_section())),
        error_kind: retoma_model::ErrorKind::Element,
        uses_page: true,
        portuguese_name: "navegador",
        portuguese: include_str!("portuguese.txt"),
        ..WorkKind::new("browser", schema)
    }
}

fn actions_in(config: &Value) -> impl Iterator<Item = (&'static str, Effect)> {
    ACTIONS.into_iter().filter(|(name, _)| !config[name].is_null())
}

fn list_selectors<'a>(config: &'a Value, action: &str) -> Vec<&'a str> {
    match &config[action] {
        Value::String(selector) if ON_ELEMENT.contains(&action) => vec![selector],
        Value::Object(fields) if ON_FIELDS.contains(&action) => fields.keys().map(String::as_str).collect(),
        _ => Vec::new(),
    }
}

/// The action with its selectors or its address, and never with a value.
pub fn describe_action(config: &Value) -> String {
    let action = actions_in(config).next().map_or("browser", |(name, _)| name);
    let selectors: Vec<_> = list_selectors(config, action).iter().map(|selector| format!(" `{selector}`")).collect();
    match config[action].as_str() {
        Some(url) if action == "open" => format!("open {}", redact_url(url)),
        Some(key) if action == "press" && key.chars().count() > 1 => format!("press {key}"),
        _ => format!("{action}{}", selectors.join(",")),
    }
}

/// A placeholder may stand for a word or for a number, and one at the start for any selector.
pub fn check_selector(written: &str) -> Result<(), String> {
    let fill_in = |sample: &str| {
        let mut depth = 0usize;
        let replace = |character: char| {
            let was_outside = depth == 0;
            depth = (depth + usize::from(character == '{')).saturating_sub(usize::from(character == '}'));
            if !was_outside {
                String::new()
            } else if depth == 0 {
                character.into()
            } else {
                sample.into()
            }
        };
        written.chars().map(replace).collect::<String>()
    };
    match parse_selector(&fill_in("x")).or_else(|_| parse_selector(&fill_in("1"))) {
        Err(cause) if !written.starts_with('{') && !written.contains("raw(") => {
            Err(format!("`{written}` is not a valid selector: {cause}"))
        }
        _ => Ok(()),
    }
}

fn check(config: &Value) -> Result<(), String> {
    let named: Vec<_> = actions_in(config).map(|(name, _)| name).collect();
    let action = match named[..] {
        [action] => action,
        [] if ACTIONS.iter().any(|(name, _)| config.get(name).is_some()) => {
            return Err(
                "the action is empty; `#` starts a comment, so a selector such as \"#save\" needs quotes".into()
            );
        }
        [] => return Err(format!("a browser step needs one of: {}", ACTIONS.map(|(name, _)| name).join(", "))),
        _ => return Err(format!("a browser step does one thing: give `{}` a step each", named.join("` and `"))),
    };
    for (field, owner) in [("to", "download"), ("args", "eval"), ("state", "wait_for"), ("fields", "extract")] {
        if !config[field].is_null() && action != owner {
            return Err(format!("`{field}` belongs to `{owner}`, not to `{action}`"));
        }
    }
    let fields = config["fields"].as_object().into_iter().flatten();
    let of_fields = fields.filter_map(|(_, field)| field.as_str().or(field["selector"].as_str()));
    list_selectors(config, action).into_iter().chain(of_fields).try_for_each(check_selector)?;
    match &config[action] {
        Value::Bool(false) => Err(format!("`{action}` must be true; use `if` to skip the step")),
        _ if action == "extract" && config["fields"].is_null() => Err("`extract` needs `fields`".into()),
        _ if !config["answer"].is_null() && config["dialog"] == "decline" => {
            Err("`answer` accepts the prompt, so it cannot have `dialog: decline`".into())
        }
        Value::Object(fields) if fields.is_empty() => Err(format!("`{action}` needs a selector and its value")),
        _ => Ok(()),
    }
}
