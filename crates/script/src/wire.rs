//! What the engine and a worker say to each other. A frame is a length, then that many bytes of postcard.

use retoma_model::{Js, Simulation};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// The argument that makes the executable a worker.
pub const WORKER_FLAG: &str = "--retoma-script-worker";

pub type Header = [u8; size_of::<usize>()];
pub type Json = String;

/// The first frame. A worker has no environment to read its limits from.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub memory: Bound,
    pub nesting: Bound,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bound {
    pub most: usize,
    /// How a refusal names it.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    Scripts,
    Values,
    Conditions,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub mode: Mode,
    pub sources: Vec<(Js, Option<Duration>)>,
    pub time_left: Option<Duration>,
    /// No other request is in progress, so a core is free to wait actively for the next one.
    pub alone: bool,
    pub entries: Vec<Entry>,
    pub simulation: Option<Simulation>,
    /// False if the sources run only for `items`.
    pub runs_in_scope: bool,
    /// Each is, in turn, the `index` and the JSON of `message` and of `item_variable`.
    pub items: Vec<(u64, Json)>,
    pub item_variable: Arc<str>,
}

impl Request {
    pub fn new(mode: Mode, sources: Vec<(Js, Option<Duration>)>) -> Self {
        let (time_left, alone, entries, simulation, items, item_variable) = Default::default();
        Self { mode, sources, time_left, alone, entries, simulation, runs_in_scope: true, items, item_variable }
    }
}

/// A name or a variable in scope.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub is_var: bool,
    pub name: Arc<str>,
    pub part: Part,
}

/// A value, or something inside it.
#[derive(Clone, Serialize, Deserialize)]
pub enum Part {
    Missing,
    Json(Json),
    /// The worker asks for it when a script first reads it.
    Deferred,
    /// A large list or map, of which the worker asks for as much as a script reads.
    View {
        is_list: bool,
        length: usize,
    },
}

/// Asks for a [`Part`] of the entry at this index.
#[derive(Serialize, Deserialize)]
pub struct Fetch {
    pub entry: usize,
    pub path: Vec<String>,
    /// If set, the answer is its JSON however large that is, with null at these keys.
    pub omitted_keys: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Fetch(Fetch),
    /// What follows is for the next of the request's items.
    NextItem,
    Log(String),
    /// The source runs again from its start, so what it has logged does not count.
    Restart,
    /// One source has run.
    Ended(Result<Output, Fault>),
    /// The worker is ready for another request.
    Done,
    /// The worker has exited, because the source that it was running reached a limit.
    Aborted(Fault),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Output {
    pub returned: Option<Json>,
    pub label: Option<String>,
    pub vars: Vec<(String, Change)>,
    pub jump: Option<Jump>,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Set(Json),
    /// A list of the items to add.
    Grow(Json),
    /// A map of the entries to set.
    Merge(Json),
}

#[derive(Serialize, Deserialize)]
pub enum Jump {
    Goto(String),
    Terminate(Option<String>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Fault {
    Threw(Thrown),
    /// The source's own timeout ran out.
    TimedOut(Duration),
    PastDeadline,
    OutOfMemory,
    /// The worker could not be started, or died.
    Lost(String),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Thrown {
    pub text: String,
    pub line: Option<u32>,
    pub code: Option<Json>,
    pub body: Option<Json>,
}

pub fn append_frame(bytes: &mut Vec<u8>, content: &impl Serialize) {
    let header = bytes.len();
    bytes.extend(Header::default());
    let body = bytes.len();
    postcard::to_extend(content, bytes).expect("a vector takes any frame");
    let length = bytes.len() - body;
    bytes[header..body].copy_from_slice(&length.to_ne_bytes());
}
