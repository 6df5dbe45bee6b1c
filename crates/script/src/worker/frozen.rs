//! A second heap, in which all built-ins are frozen, for the sources that run often.
//!
//! A script cannot leave a trace there, so the heap need not be restored after it. Scripts run there in strict mode, in
//! which a write to a built-in throws. After any error, the caller runs the script in the ordinary heap instead.

use super::engine::Engine;
use super::host::Host;
use crate::compile::{Bytecode, Form};
use retoma_model::Js;
use rquickjs::{Array, Ctx, Function, Value, qjs};
use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

const FREEZE: &str = include_str!("../../js/freeze.js");
/// Past this much garbage, the heap is restored.
const MAX_GROWTH_BYTES: usize = 1 << 20;
/// QuickJS has fewer classes than this.
const MAX_CLASS_ID: qjs::JSClassID = 256;
/// With one of these, strict mode could change a result without an error, or the error could go unseen.
const MODE_DEPENDENT_WORDS: &str = "this arguments function eval Function constructor catch finally async Promise Reflect \
    isFrozen isSealed isExtensible getOwnPropertyDescriptor getOwnPropertyDescriptors";

pub struct FrozenEngine {
    engine: Engine,
    /// By the id of their `Source`. They live until the heap is restored.
    functions: HashMap<u64, qjs::JSValue>,
}

pub struct StrictSource {
    id: u64,
    bytecode: Bytecode,
}

impl FrozenEngine {
    pub fn new(host: &'static Host) -> rquickjs::Result<Self> {
        let mut engine = Engine::new(host)?;
        let freeze = engine.enter(|ctx| Bytecode::of_builtin(&ctx, FREEZE))?;
        let prelude = engine.clear_scope;
        engine.enter(|ctx| {
            // SAFETY: that function is alive in every image.
            let prelude = unsafe { Value::from_raw(ctx.clone(), qjs::JS_DupValue(ctx.as_raw().as_ptr(), prelude)) };
            freeze.load(&ctx)?.call::<_, ()>((list_prototypes(&ctx)?, prelude))
        })?;
        engine.replace_image();
        Ok(Self { engine, functions: HashMap::new() })
    }

    /// `None` if the source cannot run here. No other source may have its `id`.
    pub fn compile(engine: &mut Engine, id: u64, form: Form, source: &Js) -> Option<StrictSource> {
        let mut words = source.split(|c: char| !c.is_ascii_alphabetic());
        if words.any(|word| MODE_DEPENDENT_WORDS.split(' ').any(|known| known == word)) {
            return None;
        }
        let bytecode = engine.enter(|ctx| Bytecode::of_strict_source(&ctx, form, source).ok())?;
        Some(StrictSource { id, bytecode })
    }

    /// `None` after any error.
    pub fn run<T>(&mut self, source: &StrictSource, call: impl FnOnce(Function) -> Option<T>) -> Option<T> {
        let result = self.engine.enter_with_empty_scope(|ctx| {
            let raw = ctx.as_raw().as_ptr();
            // SAFETY: each of `functions` is a reference into this heap, which has not been restored since.
            unsafe {
                let function = match self.functions.entry(source.id) {
                    Occupied(entry) => *entry.get(),
                    Vacant(entry) => *entry.insert(qjs::JS_DupValue(raw, source.bytecode.load(&ctx).ok()?.as_raw())),
                };
                call(Value::from_raw(ctx, qjs::JS_DupValue(raw, function)).into_function()?)
            }
        });
        if result.is_none() || self.engine.measure_growth() > MAX_GROWTH_BYTES {
            self.functions.clear();
            self.engine.reset();
        }
        result
    }
}

/// Some, such as those of iterators, have no name in the global object.
fn list_prototypes<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<Array<'js>> {
    let (prototypes, raw) = (Array::new(ctx.clone())?, ctx.as_raw().as_ptr());
    // SAFETY: only a registered class is asked for its prototype, which is a new reference.
    unsafe {
        for id in (1..MAX_CLASS_ID).filter(|id| qjs::JS_IsRegisteredClass(qjs::JS_GetRuntime(raw), *id)) {
            prototypes.set(prototypes.len(), Value::from_raw(ctx.clone(), qjs::JS_GetClassProto(raw, id)))?;
        }
    }
    Ok(prototypes)
}
