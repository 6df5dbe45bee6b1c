//! What the language needs to know about a kind of work step.

use crate::{Data, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What repeating a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Idempotent,
    Write,
}

/// A kind of work step. Its functions take the step's config as a map, with the shorthand spelled out.
#[derive(Clone, Debug)]
pub struct WorkKind {
    pub name: &'static str,
    /// The JSON Schema of its config: an object, without `$ref`. Its strings may have a [`Format`].
    pub schema: Value,
    /// The field that a bare text stands for, as `url` in `http: https://…`.
    pub shorthand: Option<&'static str>,
    /// Rules that the schema cannot state. It sees the config as written, placeholders and all.
    pub check: fn(&Value) -> Result<(), String>,
    /// The effect when the flow states none. A field that is still a placeholder counts as the riskiest value.
    pub effect: fn(&Value) -> Effect,
    /// Whether an idempotent step gets an idempotency key, by which it finds out what an earlier attempt has done.
    pub is_journaled: fn(&Value) -> bool,
    /// The fields that make two writes the same. Empty means all of them.
    pub content: &'static [&'static str],
    /// More such fields. One that is absent does not change the digest, which stored runs hold.
    pub optional_content: &'static [&'static str],
    /// The credentials in an expanded config, which are always masked.
    pub credentials: fn(&Value) -> Vec<String>,
    /// The fields of a config that carry data, as against where it goes. A sensitive step masks them.
    pub select_input_data: fn(&Value) -> Vec<&Value>,
    /// The same for an output.
    pub select_output_data: fn(&Value) -> Vec<&Value>,
    /// Names the work of an expanded config in the ledger, as in `POST /invoices`.
    pub describe: fn(&Value) -> String,
    pub get_key_slot: fn(&mut Value) -> KeySlot<'_>,
    /// The format of the field that its schema marks as [`Format::Content`].
    pub get_content_format: fn(&Value) -> Format,
    /// The file that a table is read from.
    pub get_file: fn(&Value) -> Option<&str>,
    /// The file that an output names as written.
    pub get_output_file: fn(&Value) -> Option<&str>,
    /// The file that a step with this config only adds to.
    pub get_appended_file: fn(&Value) -> Option<&str>,
    /// Whether a source of rows is reached over the network, so that a failed fetch is repeated by default.
    pub is_remote: fn(&Value) -> bool,
    /// What a source of rows with this config must be told once the item of this row has succeeded.
    pub get_receipt: fn(&Value, &Value) -> Option<Value>,
    /// The output that a step with this config makes of a good reply, in a test or a rehearsal.
    pub simulate: fn(&Value, SimulatedReply) -> Value,
    /// Whether a simulated reply with this status fails a step with this config.
    pub is_error_status: fn(&Value, u16) -> bool,
    /// False if its output follows from its config, so that a rehearsal has nothing to guess.
    pub has_reply: bool,
    /// The optional fields that its form shows first.
    pub leading_fields: &'static [&'static str],
    pub portuguese_name: &'static str,
    /// Its form in Portuguese: lines of `/kind/field | label | help`.
    pub portuguese: &'static str,
    /// The name and size of the pool of connections that a step queues for, before its timeout starts.
    pub get_pool: fn(&Value) -> Option<(&str, usize)>,
    /// Whether it starts processes, which must be gone before a run goes on after a crash.
    pub starts_processes: bool,
    /// Added to an error in doubt that a reply has caused.
    pub rejection_advice: &'static str,
    /// The kind of its ordinary errors.
    pub error_kind: ErrorKind,
    /// Whether it acts on the run's browser page.
    pub uses_page: bool,
    /// A top-level section of a flow that this kind reads. Only its name, schema and `check` are used.
    pub section: Option<Box<WorkKind>>,
}

/// What the other side gives in a test or a rehearsal.
pub struct SimulatedReply<'a> {
    pub status: u16,
    pub headers: Value,
    pub body: &'a Value,
    pub value: &'a Value,
    pub rows: &'a [Value],
}

/// The output of a step that has passed.
pub fn create_output<const N: usize>(fields: [(&str, Value); N]) -> Value {
    [("success", true.into())].into_iter().chain(fields).collect()
}

/// Where the idempotency key of a write comes from.
pub enum KeySlot<'a> {
    None,
    Derived,
    /// The field of the config that holds the author's key.
    Author(&'a mut Value),
}

impl WorkKind {
    /// A kind with no shorthand, further rules, credentials or input data, whose effect is `read`.
    pub fn new(name: &'static str, schema: Value) -> Self {
        Self {
            name,
            schema,
            shorthand: None,
            check: |_| Ok(()),
            effect: |_| Effect::Read,
            is_journaled: |_| false,
            content: &[],
            optional_content: &[],
            credentials: |_| Vec::new(),
            select_input_data: |_| Vec::new(),
            select_output_data: |output| Self::select_fields(output, &["value", "rows"]),
            describe: |_| String::new(),
            get_key_slot: |_| KeySlot::None,
            get_content_format: |_| Format::Text,
            get_file: |_| None,
            get_output_file: |_| None,
            get_appended_file: |_| None,
            is_remote: |_| false,
            get_receipt: |_, _| None,
            simulate: |_, reply| create_output([("value", reply.value.clone())]),
            is_error_status: |_, status| status >= 400,
            has_reply: true,
            leading_fields: &[],
            portuguese_name: name,
            portuguese: "",
            get_pool: |_| None,
            starts_processes: false,
            rejection_advice: "",
            error_kind: ErrorKind::File,
            uses_page: false,
            section: None,
        }
    }

    pub fn select_fields<'a>(map: &'a Value, names: &[&str]) -> Vec<&'a Value> {
        names.iter().filter_map(|name| map.get(name)).collect()
    }
}

/// The `format` of a string in a schema, which says how placeholders go into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Text,
    /// A placeholder that starts it is taken as it is; later ones are percent-encoded.
    Url,
    /// A placeholder that starts it is taken as it is; later ones cannot leave their directory.
    Path,
    /// A placeholder that starts it is taken as it is; later ones stay text.
    Selector,
    /// An argument of a program. A placeholder that starts it cannot make it an option.
    Argument,
    /// Placeholders are escaped.
    Html,
    /// Placeholders in longer text are escaped, as in the next two.
    Xml,
    Json,
    Form,
    /// The other fields of the config decide, through [`WorkKind::get_content_format`].
    Content,
    /// Never expanded, as with SQL and page scripts.
    Literal,
    /// A duration such as `5s`.
    Duration,
    /// An expression that the machine judges. The step never sees it.
    Condition,
}

/// The next rows of a table that `for_each` streams.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    /// A list, which may be empty.
    pub rows: Data,
    /// Where to go on from, in this process or another. `None` after the last row.
    pub cursor: Option<Value>,
    /// How many rows there are in all, exactly or by estimate.
    pub total: Option<u64>,
    /// The number of each row in its file, from 1. Empty if the source has no such numbers.
    pub row_numbers: Vec<u64>,
}
