//! Running one script or expression.

use super::engine::Engine;
use super::frozen::{FrozenEngine, StrictSource};
use super::host::{Host, one_line};
use super::link;
use super::output::to_json;
use super::thrown;
use crate::compile::{Bytecode, Form};
use crate::wire::{Entry, Fault, Json, Mode, Output, Reply, Setup, Thrown};
use retoma_model::{Js, Simulation};
use rquickjs::{Coerced, Exception, Function, Value, qjs};
use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::time::{Duration, Instant};

const LARGEST_CACHE: usize = 16 << 20;
/// What an entry of the cache takes beside its source and bytecode.
const ENTRY_OVERHEAD: usize = 128;
/// After this many quick successes in a row, a source moves to the frozen heap. An error there makes it run twice.
const HOT_RUN_COUNT: u64 = 64;
const MAX_QUICK_DURATION: Duration = Duration::from_millis(5);

struct Compiled {
    bytecode: Bytecode,
    quick_run_count: u64,
    strict: Option<StrictSource>,
}

pub struct Runner {
    engine: Engine,
    frozen: Option<FrozenEngine>,
    host: &'static Host,
    /// By source, and by whether that is a script.
    compiled: HashMap<(Js, bool), Compiled>,
    compiled_size: usize,
    hot_source_count: u64,
}

impl Runner {
    pub fn new(setup: Setup) -> Self {
        let host: &Host = Box::leak(Box::new(Host::new(setup)));
        let engine = Engine::new(host).expect("QuickJS starts");
        Self { engine, frozen: None, host, compiled: HashMap::new(), compiled_size: 0, hot_source_count: 0 }
    }

    pub fn enter_scope(&mut self, entries: Vec<Entry>, may_spin: bool, simulation: Option<Simulation>) {
        self.engine.select_clock(self.host, simulation.is_some()).expect("the virtual clock loads");
        self.host.simulation.replace(simulation.map(|Simulation { now, seed }| (now, fastrand::Rng::with_seed(seed))));
        self.host.entries.replace(entries);
        self.host.may_spin.set(may_spin);
    }

    /// Tidies up while the engine reads the reply, which takes this work out of the next round trip.
    pub fn leave_scope(&mut self) {
        self.host.entries.take();
        self.engine.reset();
    }

    /// Makes this the `message` of the next script.
    pub fn pass_on(&self, message: &Json) {
        self.host.set_entry(false, "message", message.clone());
    }

    pub fn set_item(&self, variable: &str, index: u64, json: &Json) {
        self.pass_on(json);
        self.host.set_entry(true, variable, json.clone());
        self.host.set_entry(false, "index", index.to_string());
    }

    pub fn run(&mut self, mode: Mode, source: &Js) -> Result<Output, Fault> {
        let (host, form) = (self.host, if mode == Mode::Scripts { Form::Script } else { Form::Expression });
        if self.compiled_size > LARGEST_CACHE {
            self.compiled.clear();
            self.compiled_size = 0;
        }
        let compiled = match self.compiled.entry((source.clone(), mode == Mode::Scripts)) {
            Occupied(entry) => entry.into_mut(),
            Vacant(entry) => {
                let bytecode = compile(&mut self.engine, form, source)?;
                self.compiled_size += source.len() + 2 * bytecode.size() + ENTRY_OVERHEAD;
                entry.insert(Compiled { bytecode, quick_run_count: 0, strict: None })
            }
        };
        if let Some(strict) = compiled.strict.as_ref().filter(|_| host.simulation.borrow().is_none()) {
            let frozen = self.frozen.get_or_insert_with(|| FrozenEngine::new(host).expect("QuickJS starts"));
            let output = frozen.run(strict, |function| {
                let (returned, output) = (call(function, mode, &host.setup), host.take_output());
                Some(Output { returned: returned.ok()?, ..output.ok()? })
            });
            if let Some(output) = output {
                return Ok(output);
            }
            link::send_later(&Reply::Restart);
            (compiled.strict, compiled.quick_run_count) = (None, 0);
        }
        let started_at = Instant::now();
        let returned = self.engine.enter(|ctx| {
            let returned = compiled.bytecode.load(&ctx).and_then(|function| call(function, mode, &host.setup));
            returned.map_err(|error| thrown::caught(&ctx, error, &host.setup))
        });
        let (output, is_quick) = (host.take_output(), returned.is_ok() && started_at.elapsed() < MAX_QUICK_DURATION);
        compiled.quick_run_count = if is_quick { compiled.quick_run_count + 1 } else { 0 };
        if compiled.quick_run_count == HOT_RUN_COUNT {
            self.hot_source_count += 1;
            compiled.strict = FrozenEngine::compile(&mut self.engine, self.hot_source_count, form, source);
        }
        returned.and_then(|returned| Ok(Output { returned, ..output? })).map_err(Fault::Threw)
    }
}

fn compile(engine: &mut Engine, form: Form, source: &str) -> Result<Bytecode, Fault> {
    engine.enter(|ctx| Bytecode::of_source(&ctx, form, source)).map_err(|error| {
        let text = one_line(format!("SyntaxError: {}", error.text));
        Fault::Threw(Thrown { text, line: Some(error.line), ..Thrown::default() })
    })
}

fn call(function: Function, mode: Mode, setup: &Setup) -> rquickjs::Result<Option<Json>> {
    let (ctx, value): (_, Value) = (function.ctx(), function.call(())?);
    let json = match mode {
        Mode::Conditions if !value.is_promise() => Some(value.get::<Coerced<bool>>()?.to_string()),
        Mode::Scripts => to_json(value, "the returned value", setup)?,
        _ => to_json(value, "the value", setup)?,
    };
    // SAFETY: the context is alive, and so is its runtime.
    if unsafe { qjs::JS_IsJobPending(qjs::JS_GetRuntime(ctx.as_raw().as_ptr())) } {
        return Err(Exception::throw_type(
            ctx,
            "scripts cannot wait, so what follows `await` or `then` would never run",
        ));
    }
    Ok(json)
}
