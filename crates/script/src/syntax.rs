//! Checking source in this process.

use crate::compile::{Bytecode, Form};
use retoma_model::limits::{Limit, SCRIPT_MEMORY};
use rquickjs::context::intrinsic::{Eval, RegExpCompiler};
use rquickjs::{Context, Runtime, qjs};
use std::cell::RefCell;

/// Some source takes quadratic time to compile, and here nothing can interrupt that.
pub static SOURCE_SIZE: Limit = Limit::new("RETOMA_MAX_SCRIPT_SOURCE_BYTES", 128 << 10, 1);

/// A quarter of the stack of a thread that Rust starts.
const PARSER_STACK: usize = 512 << 10;

thread_local! {
    static PARSER: RefCell<Option<Context>> = const { RefCell::new(None) };
}

/// Compiles JavaScript without running any of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Syntax;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub text: String,
    /// From 1, in the source as it was given.
    pub line: u32,
}

impl Syntax {
    pub fn new() -> Self {
        Self
    }

    pub fn check_script(&self, source: &str) -> Result<(), SyntaxError> {
        check(Form::Script, source)
    }

    pub fn check_expression(&self, source: &str) -> Result<(), SyntaxError> {
        check(Form::Expression, source)
    }
}

fn check(form: Form, source: &str) -> Result<(), SyntaxError> {
    if source.len() > SOURCE_SIZE.get() {
        return Err(SyntaxError { text: format!("the source has more bytes than {SOURCE_SIZE}"), line: 1 });
    }
    let parser =
        PARSER.take().map_or_else(new_parser, Ok).map_err(|error| SyntaxError { text: error.to_string(), line: 1 })?;
    // SAFETY: the runtime is alive, and only this thread uses it.
    unsafe { qjs::JS_UpdateStackTop(parser.get_runtime_ptr()) };
    parser.with(|ctx| Bytecode::of_source(&ctx, form, source))?;
    // Only kept after a success, since one that ran out of memory is not to be trusted.
    PARSER.set(Some(parser));
    Ok(())
}

fn new_parser() -> rquickjs::Result<Context> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(SCRIPT_MEMORY.get());
    runtime.set_max_stack_size(PARSER_STACK);
    Context::custom::<(Eval, RegExpCompiler)>(&runtime)
}
