//! What the prelude asks of Rust: reading the scope, and recording what a script asks for. See `js/host.d.ts`.

use super::input::parse_json;
use super::link;
use super::output::to_json;
use super::thrown;
use crate::compile::Bytecode;
use crate::library::{self, offer};
use crate::wire::{Change, Entry, Fault, Fetch, Json, Jump, Output, Part, Reply, Setup, Thrown};
use retoma_model::limits::parse_trusted;
use retoma_model::{Millis, json_text, truncate_text};
use rquickjs::{Ctx, Function, Object, Result, Value};
use std::cell::{Cell, OnceCell, RefCell};

const MOST_LOG_LINES: usize = 1000;
const LONGEST_LINE: usize = 8192;

/// No cell is borrowed while JavaScript runs, since that can call back in.
pub struct Host {
    pub setup: Setup,
    pub entries: RefCell<Vec<Entry>>,
    pub may_spin: Cell<bool>,
    /// The virtual time and the seeded generator, in a test or a rehearsal.
    pub simulation: RefCell<Option<(Millis, fastrand::Rng)>>,
    output: RefCell<Output>,
    rejection: RefCell<Option<Thrown>>,
    logged: Cell<usize>,
    library: [OnceCell<Bytecode>; library::MODULES.len()],
}

impl Host {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            entries: RefCell::default(),
            may_spin: Cell::default(),
            simulation: RefCell::default(),
            output: RefCell::default(),
            rejection: RefCell::default(),
            logged: Cell::default(),
            library: Default::default(),
        }
    }

    /// Ends a step, and gives what it asked for.
    pub fn take_output(&self) -> std::result::Result<Output, Thrown> {
        self.logged.set(0);
        let output = self.output.take();
        self.rejection.take().map_or(Ok(output), Err)
    }

    /// Fails the step. An error inside an async function would otherwise pass unseen.
    pub fn reject(&self, reason: &Value) {
        let thrown = thrown::describe(reason, &self.setup);
        self.rejection.borrow_mut().get_or_insert(thrown);
    }

    pub fn object<'js>(&'static self, ctx: &Ctx<'js>) -> Result<Object<'js>> {
        let host = Object::new(ctx.clone())?;
        offer! { host,
            "read" => |ctx: Ctx<'js>, is_var: bool, name: String, view: Function<'js>| self.read(&ctx, is_var, &name, view),
            "fetch" => |ctx: Ctx<'js>, entry: usize, path: Vec<String>, omitted_keys: Option<Vec<String>>, view: Function<'js>| {
                self.fetch(&ctx, Fetch { entry, path, omitted_keys }, view)
            },
            "varNames" => || self.var_names(),
            "set" => |name: String, value: Value<'js>| self.set(name, value),
            "add" => |name: String, additions: Value<'js>| self.add(name, additions),
            "label" => |label: String| self.output.borrow_mut().label = Some(one_line(label)),
            "goto" => |id: String| self.output.borrow_mut().jump = Some(Jump::Goto(id)),
            "terminate" => |why: Option<String>| self.output.borrow_mut().jump = Some(Jump::Terminate(why.map(one_line))),
            "log" => |line: String| self.log(line),
            "random" => || self.simulation.borrow_mut().as_mut().map_or_else(fastrand::f64, |(_, random)| random.f64()),
            "uuid" => || self.create_uuid().to_string(),
            "module" => |ctx: Ctx<'js>, name: String| self.module(&ctx, &name),
        }
        library::offer_all(&host)?;
        Ok(host)
    }

    /// The virtual time. Each reading takes a millisecond, so that a loop which waits for the clock ends.
    pub fn read_clock(&self) -> f64 {
        self.simulation.borrow_mut().as_mut().map_or(0, |(now, _)| std::mem::replace(now, *now + 1)) as f64
    }

    fn create_uuid(&self) -> uuid::Uuid {
        match &mut *self.simulation.borrow_mut() {
            Some((_, random)) => uuid::Builder::from_random_bytes(random.u128(..).to_le_bytes()).into_uuid(),
            None => uuid::Uuid::new_v4(),
        }
    }

    pub fn position(&self, is_var: bool, name: &str) -> Option<usize> {
        self.entries.borrow().iter().position(|entry| entry.is_var == is_var && *entry.name == *name)
    }

    pub fn set_entry(&self, is_var: bool, name: &str, json: Json) {
        let (position, mut entries) = (self.position(is_var, name), self.entries.borrow_mut());
        match position {
            Some(position) => entries[position].part = Part::Json(json),
            None => entries.push(Entry { is_var, name: name.into(), part: Part::Json(json) }),
        }
    }

    fn request_part(&self, fetch: Fetch) -> Part {
        link::send_now(&Reply::Fetch(fetch));
        link::receive(self.may_spin.get())
    }

    fn read<'js>(&self, ctx: &Ctx<'js>, is_var: bool, name: &str, create_view: Function<'js>) -> Result<Value<'js>> {
        let Some(entry) = self.position(is_var, name) else { return Ok(Value::new_undefined(ctx.clone())) };
        let part = match std::mem::replace(&mut self.entries.borrow_mut()[entry].part, Part::Deferred) {
            Part::Deferred => self.request_part(Fetch { entry, path: Vec::new(), omitted_keys: Some(Vec::new()) }),
            part => part,
        };
        let value = convert_part(ctx, &part, entry, create_view);
        self.entries.borrow_mut()[entry].part = part;
        value
    }

    fn fetch<'js>(&self, ctx: &Ctx<'js>, fetch: Fetch, create_view: Function<'js>) -> Result<Value<'js>> {
        let (entry, is_entry) = (fetch.entry, fetch.path.is_empty() && fetch.omitted_keys == Some(Vec::new()));
        let part = self.request_part(fetch);
        let value = convert_part(ctx, &part, entry, create_view);
        if is_entry {
            self.entries.borrow_mut()[entry].part = part;
        }
        value
    }

    fn var_names(&self) -> Vec<String> {
        self.entries.borrow().iter().filter(|entry| entry.is_var).map(|entry| entry.name.to_string()).collect()
    }

    fn set(&self, name: String, value: Value) -> Result<()> {
        let (ctx, json) = (value.ctx().clone(), self.var_json(&name, value)?);
        let old = self.position(true, &name).and_then(|index| match &self.entries.borrow()[index].part {
            Part::Json(old) if old.starts_with(['[', '{']) => Some(old.clone()),
            _ => None,
        });
        // JavaScript respells a number such as `10.20`, and may round it. What the script has not changed stays as it was.
        let respelled = match old.as_deref().filter(|old| old.contains('.')) {
            Some(old) => Some(self.var_json(&name, parse_json(&ctx, old)?)?).filter(|respelled| respelled != old),
            None => None,
        };
        let added = respelled.as_ref().or(old.as_ref()).and_then(|old| added_items(old, &json)).map(Change::Grow);
        let change = added.or_else(|| list_changed_entries(&respelled?, &json).map(Change::Merge));
        self.record(name, change.unwrap_or(Change::Set(json)));
        Ok(())
    }

    fn add(&self, name: String, additions: Value) -> Result<()> {
        let create_change = if additions.is_array() { Change::Grow } else { Change::Merge };
        let json = self.var_json(&name, additions)?;
        self.record(name, create_change(json));
        Ok(())
    }

    fn var_json(&self, name: &str, value: Value) -> Result<Json> {
        Ok(to_json(value, &format!("the variable `{name}`"), &self.setup)?.unwrap_or_else(|| "null".into()))
    }

    fn record(&self, name: String, change: Change) {
        let vars = &mut self.output.borrow_mut().vars;
        match vars.iter_mut().find(|(known, _)| *known == name) {
            Some((_, earlier)) => *earlier = change,
            None => vars.push((name, change)),
        }
        // These are outside the arena, which bounds everything else.
        let size: usize = vars
            .iter()
            .map(|(name, Change::Set(json) | Change::Grow(json) | Change::Merge(json))| name.len() + json.len())
            .sum();
        if size > self.setup.memory.most {
            link::abort(Fault::OutOfMemory);
        }
    }

    fn log(&self, line: String) {
        match self.logged.replace(self.logged.get() + 1) {
            ..MOST_LOG_LINES => link::send_later(&Reply::Log(truncate_text(&line, LONGEST_LINE))),
            MOST_LOG_LINES => {
                link::send_later(&Reply::Log(format!("(lines after the first {MOST_LOG_LINES} are dropped)")))
            }
            _ => {}
        }
    }

    /// A part of the library, compiled when a script first uses it.
    fn module<'js>(&self, ctx: &Ctx<'js>, name: &str) -> Result<Option<Function<'js>>> {
        let Some(((_, source), compiled)) =
            library::MODULES.iter().zip(&self.library).find(|((known, _), _)| *known == name)
        else {
            return Ok(None);
        };
        if compiled.get().is_none() {
            _ = compiled.set(Bytecode::of_builtin(ctx, source)?);
        }
        compiled.get().map(|bytecode| bytecode.load(ctx)).transpose()
    }
}

/// `create_view` gets the entry's index, whether it is a list, and its length.
fn convert_part<'js>(ctx: &Ctx<'js>, part: &Part, entry: usize, create_view: Function<'js>) -> Result<Value<'js>> {
    match *part {
        Part::Missing | Part::Deferred => Ok(Value::new_undefined(ctx.clone())),
        Part::Json(ref json) => parse_json(ctx, json),
        Part::View { is_list, length } => create_view.call((entry, is_list, length)),
    }
}

/// The items at the end of `new`, if it is the list `old` with nothing else changed.
fn added_items(old: &str, new: &str) -> Option<Json> {
    let rest = new.strip_prefix(old.strip_suffix(']')?)?;
    let items = if old == "[]" || rest == "]" { rest } else { rest.strip_prefix(',')? };
    Some(format!("[{items}"))
}

/// The entries in which the map `new` differs, if it starts with the keys of `old`.
fn list_changed_entries(old: &str, new: &str) -> Option<Json> {
    let [old, new] = [old, new].map(|json| parse_trusted::<serde_json::Map<_, _>>(json.as_bytes()).ok());
    let (old, mut new) = (old?, new?);
    let has_all_keys = old.keys().eq(new.keys().take(old.len()));
    new.retain(|key, value| old.get(key) != Some(value));
    has_all_keys.then(|| json_text(&new))
}

/// Line breaks are escaped as in JSON, a form in which a secret of several lines is still recognised and masked.
pub fn one_line(text: String) -> String {
    truncate_text(&text, LONGEST_LINE).replace('\r', r"\r").replace('\n', r"\n")
}
