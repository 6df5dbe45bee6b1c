//! What goes to JavaScript, and what comes back.

use crate::{Data, Millis};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::sync::Arc;

/// The source of a script (a function body) or of an expression.
pub type Js = Arc<str>;

/// The values that a piece of JavaScript may read.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Some of the global names, such as `message` and `input`. The rest are undefined.
    pub names: Vec<(&'static str, Data)>,
    /// What `vars` and `bm.get` see.
    pub vars: Vec<(Arc<str>, Data)>,
    pub simulation: Option<Simulation>,
}

/// The next items of a loop, for which its first scripts may run ahead of their turn.
#[derive(Clone, Debug, Default)]
pub struct Lookahead {
    /// It holds the item, as `message` does.
    pub variable: Arc<str>,
    /// The index and the JSON of each.
    pub items: Vec<(u64, String)>,
}

/// The virtual clock and the random seed of a test or a rehearsal.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Simulation {
    pub now: Millis,
    pub seed: u64,
}

/// What a script that ended without an error asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptOutput {
    /// `None` when it returned nothing.
    pub returned: Option<Data>,
    /// The label given to `bm.done`.
    pub label: Option<String>,
    /// The variables given to `bm.done`, named without braces.
    pub vars: Vec<(String, VarChange)>,
    pub jump: Option<ScriptJump>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum VarChange {
    Set(Data),
    /// The variable's own list, with these items added at its end.
    Grow(Vec<Value>),
    /// The variable's own map, with these entries set.
    Merge(Map<String, Value>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ScriptJump {
    Goto(String),
    Terminate(Option<String>),
}

/// Whether every JavaScript object has this key from its prototype.
pub fn is_inherited_key(key: &str) -> bool {
    const METHODS: [&str; 7] = [
        "constructor",
        "hasOwnProperty",
        "isPrototypeOf",
        "propertyIsEnumerable",
        "toLocaleString",
        "toString",
        "valueOf",
    ];
    key.starts_with("__") || METHODS.contains(&key)
}
