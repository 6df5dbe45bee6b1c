//! A QuickJS context that is as new for every step.

use super::arena::{Arena, Image};
use super::host::Host;
use super::link;
use crate::compile::{Bytecode, owned};
use crate::wire::Fault;
use rquickjs::{Context, Ctx, Function, Runtime, qjs};
use std::mem::ManuallyDrop;

/// Enough for about as many nested calls as Node.js allows.
pub const STACK: usize = 8 << 20;
/// Most steps end before they have allocated this much, and so never collect.
const FIRST_COLLECTION: usize = 4 << 20;
const PRELUDE: &str = include_str!("../../js/prelude.js");
const CLOCK: &str = include_str!("../../js/clock.js");

pub struct Engine {
    arena: Arena,
    pristine: Image,
    /// The image with the other clock, once the virtual one has been used.
    alternate: Option<Image>,
    has_virtual_clock: bool,
    /// Never freed: it lasts as long as the process.
    context: ManuallyDrop<Context>,
    /// The prelude's function, which is alive in every image.
    pub clear_scope: qjs::JSValue,
    is_used: bool,
}

impl Engine {
    pub fn new(host: &'static Host) -> rquickjs::Result<Self> {
        let memory = host.setup.memory.most;
        let arena = Arena::new(memory, || link::abort(Fault::OutOfMemory))?;
        let runtime = Runtime::new_with_alloc(arena)?;
        runtime.set_max_stack_size(STACK);
        runtime.set_gc_threshold(FIRST_COLLECTION.min(memory / 4));
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|_, _, reason, _| host.reject(&reason))));
        let context = ManuallyDrop::new(Context::full(&runtime)?);
        let (pristine, clear_scope) = (arena.image(), qjs::JS_UNDEFINED);
        let mut engine =
            Self { arena, pristine, alternate: None, has_virtual_clock: false, context, clear_scope, is_used: false };
        // Compiled apart, so that the compiler's garbage is not in the image that every step copies.
        let prelude = engine.enter(|ctx| Bytecode::of_builtin(&ctx, PRELUDE))?;
        engine.clear_scope = engine.enter(|ctx| {
            let host = host.object(&ctx)?;
            let clear_scope = ManuallyDrop::new(prelude.load(&ctx)?.call::<_, Function>((host.clone(),))?);
            // Its functions own memory outside the arena. This reference keeps a script from freeing that.
            std::mem::forget(host);
            rquickjs::Result::Ok(clear_scope.as_raw())
        })?;
        engine.replace_image();
        Ok(engine)
    }

    /// Makes the heap as it is now the one that a reset restores.
    pub fn replace_image(&mut self) {
        (self.pristine, self.is_used) = (self.arena.image(), false);
    }

    pub fn measure_growth(&self) -> usize {
        self.arena.used() - self.pristine.0.len()
    }

    /// Sets whether `Date` shows the host's virtual time.
    pub fn select_clock(&mut self, host: &'static Host, is_virtual: bool) -> rquickjs::Result<()> {
        if is_virtual == self.has_virtual_clock {
            return Ok(());
        }
        let image = self.alternate.take().map_or_else(|| self.create_virtual_image(host), Ok)?;
        self.alternate = Some(std::mem::replace(&mut self.pristine, image));
        (self.has_virtual_clock, self.is_used) = (is_virtual, true);
        Ok(())
    }

    fn create_virtual_image(&mut self, host: &'static Host) -> rquickjs::Result<Image> {
        let clock = self.enter(|ctx| Bytecode::of_builtin(&ctx, CLOCK))?;
        self.enter(|ctx| {
            let read_clock = Function::new(ctx.clone(), || host.read_clock())?;
            // Leaked for the same reason as the host's other functions.
            std::mem::forget(read_clock.clone());
            clock.load(&ctx)?.call::<_, ()>((read_clock,))
        })?;
        Ok(self.arena.image())
    }

    /// Gives the work a context that no script has touched. The work must keep no `Persistent` value.
    pub fn enter<T>(&mut self, work: impl FnOnce(Ctx) -> T) -> T {
        self.reset();
        self.is_used = true;
        self.context.with(work)
    }

    /// As [`enter`](Self::enter), but with no reset. Only what the prelude holds of the last script is dropped.
    pub fn enter_with_empty_scope<T>(&mut self, work: impl FnOnce(Ctx) -> Option<T>) -> Option<T> {
        self.is_used = true;
        self.context.with(|ctx| {
            let (raw, undefined) = (ctx.as_raw().as_ptr(), qjs::JS_UNDEFINED);
            // SAFETY: the function is alive, and its result is a new reference.
            unsafe { owned(&ctx, qjs::JS_Call(raw, self.clear_scope, undefined, 0, std::ptr::null_mut())) }.ok()?;
            work(ctx)
        })
    }

    pub fn reset(&mut self) {
        if std::mem::take(&mut self.is_used) {
            // SAFETY: JavaScript values cannot outlive `enter`, and `&mut self` shows that it has returned.
            unsafe { self.arena.restore(&self.pristine) };
        }
    }
}

/// Holds the cycle collector back during work that makes no garbage, such as parsing JSON.
pub fn without_collecting<T>(ctx: &Ctx, expected_bytes: usize, work: impl FnOnce() -> T) -> T {
    // SAFETY: the context is alive, and so is its runtime.
    unsafe {
        let runtime = qjs::JS_GetRuntime(ctx.as_raw().as_ptr());
        let threshold = qjs::JS_GetGCThreshold(runtime);
        qjs::JS_SetGCThreshold(runtime, qjs::size_t::MAX);
        let result = work();
        qjs::JS_SetGCThreshold(runtime, threshold.saturating_add(expected_bytes as _));
        result
    }
}
