//! Turning source into bytecode, without running any of it.

use crate::SyntaxError;
use rquickjs::{Ctx, Exception, Function, Value, qjs};
use std::ffi::CStr;

/// The file that stack traces name for a user's source.
const USER_FILE: &CStr = c"script";

/// What goes before and after a source.
type Wrapper = (&'static str, &'static str);

#[derive(Clone, Copy)]
pub enum Form {
    Script,
    Expression,
}

/// A compiled program whose value is a function. It belongs to no heap.
pub struct Bytecode(Box<[u8]>);

impl Bytecode {
    /// Compiles a user's source into a function without parameters.
    pub fn of_source(ctx: &Ctx, form: Form, source: &str) -> Result<Self, SyntaxError> {
        // A source that closes its wrapper must go on in a way that suits that wrapper, and nothing suits them all.
        // Each opens on the source's first line, so lines keep their numbers.
        let (guards, wrapper): (&[_], _) = match form {
            Form::Script => (&[("({get f(){", "}})"), ("function f(){", "}")], ("(function(){", "})")),
            Form::Expression => (&[("(function(){return[", "]})")], ("(function(){return(", ")})")),
        };
        let wrapped = |wrapper| compile_within(ctx, wrapper, source).map_err(|_| syntax_error(ctx, wrapper, source));
        let program = wrapped(wrapper)?;
        guards.iter().try_for_each(|guard| wrapped(*guard).map(drop))?;
        Self::write(&program, qjs::JS_WRITE_OBJ_STRIP_SOURCE).map_err(|_| syntax_error(ctx, wrapper, source))
    }

    /// As [`of_source`](Self::of_source), which must have accepted the source, but in strict mode.
    pub fn of_strict_source(ctx: &Ctx, form: Form, source: &str) -> rquickjs::Result<Self> {
        let wrapper = match form {
            Form::Script => ("(function(){'use strict';", "})"),
            Form::Expression => ("(function(){'use strict';return(", ")})"),
        };
        Self::write(&compile_within(ctx, wrapper, source)?, qjs::JS_WRITE_OBJ_STRIP_SOURCE)
    }

    /// Compiles one of this crate's files, each of which is a function expression.
    pub fn of_builtin(ctx: &Ctx, source: &str) -> rquickjs::Result<Self> {
        let program = compile(ctx, c"retoma", source.into())?;
        Self::write(&program, qjs::JS_WRITE_OBJ_STRIP_SOURCE | qjs::JS_WRITE_OBJ_STRIP_DEBUG)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn load<'js>(&self, ctx: &Ctx<'js>) -> rquickjs::Result<Function<'js>> {
        let raw = ctx.as_raw().as_ptr();
        // SAFETY: the bytes come from `JS_WriteObject` in this process, and `JS_EvalFunction` takes over the program.
        let function = unsafe {
            let program = qjs::JS_ReadObject(raw, self.0.as_ptr(), self.0.len() as _, qjs::JS_READ_OBJ_BYTECODE as _);
            if qjs::JS_IsException(program) {
                return Err(rquickjs::Error::Exception);
            }
            owned(ctx, qjs::JS_EvalFunction(raw, program))?
        };
        function.get()
    }

    fn write(program: &Value, flags: u32) -> rquickjs::Result<Self> {
        let (raw, mut size) = (program.ctx().as_raw().as_ptr(), 0);
        // SAFETY: the program is alive in this context. A buffer that is not null holds `size` bytes and is ours to free.
        unsafe {
            let buffer =
                qjs::JS_WriteObject(raw, &mut size, program.as_raw(), (qjs::JS_WRITE_OBJ_BYTECODE | flags) as _);
            if buffer.is_null() {
                return Err(rquickjs::Error::Exception);
            }
            let bytes = std::slice::from_raw_parts(buffer, size as _).into();
            qjs::js_free(raw, buffer.cast());
            Ok(Self(bytes))
        }
    }
}

/// The innermost line of a user's source in a stack trace.
pub fn line_in(stack: &str) -> Option<u32> {
    let file = USER_FILE.to_str().ok()?;
    stack.lines().find_map(|frame| {
        let place = frame.trim_end_matches(')').rsplit([' ', '(']).next()?;
        place.strip_prefix(file)?.split(':').nth(1)?.parse().ok()
    })
}

fn compile_within<'js>(ctx: &Ctx<'js>, (open, close): Wrapper, source: &str) -> rquickjs::Result<Value<'js>> {
    compile(ctx, USER_FILE, format!("{open}{source}\n{close}"))
}

fn compile<'js>(ctx: &Ctx<'js>, file: &CStr, mut program: String) -> rquickjs::Result<Value<'js>> {
    let length = program.len();
    program.push('\0');
    let flags = (qjs::JS_EVAL_TYPE_GLOBAL | qjs::JS_EVAL_FLAG_COMPILE_ONLY) as _;
    // SAFETY: the program has `length` bytes and then the NUL that QuickJS requires. The result is a new reference.
    unsafe {
        owned(ctx, qjs::JS_Eval(ctx.as_raw().as_ptr(), program.as_ptr().cast(), length as _, file.as_ptr(), flags))
    }
}

/// # Safety
/// The caller must own a reference to the value, which must belong to this context.
pub unsafe fn owned<'js>(ctx: &Ctx<'js>, value: qjs::JSValue) -> rquickjs::Result<Value<'js>> {
    // SAFETY: the caller vouches for it.
    unsafe {
        if qjs::JS_IsException(value) {
            Err(rquickjs::Error::Exception)
        } else {
            Ok(Value::from_raw(ctx.clone(), value))
        }
    }
}

fn syntax_error(ctx: &Ctx, wrapper: Wrapper, source: &str) -> SyntaxError {
    let Some((text, line)) = caught(ctx) else {
        return SyntaxError { text: "the source is too large to compile".into(), line: 1 };
    };
    let line_ends: Vec<usize> = source.trim_end().match_indices('\n').map(|(end, _)| end).collect();
    let last_line = line_ends.len() as u32 + 1;
    // A bad regular expression comes without a line. It is on the first one that is enough to cause the same error.
    let line = line.unwrap_or_else(|| {
        let is_spared = |&end: &usize| {
            compile_within(ctx, wrapper, &source[..end]).is_ok() || caught(ctx).is_none_or(|(other, _)| other != text)
        };
        line_ends.partition_point(is_spared) as u32 + 1
    });
    let text = if text.contains("stack overflow") || text.contains("call stack") {
        "the source is nested too deeply".into()
    } else if line > last_line {
        // The parser's own words would be about the wrapper.
        "the source is incomplete, or a bracket has no partner".into()
    } else {
        text
    };
    SyntaxError { text, line: line.min(last_line) }
}

/// The text and line of the pending exception.
fn caught(ctx: &Ctx) -> Option<(String, Option<u32>)> {
    let exception = Exception::from_object(ctx.catch().into_object()?)?;
    Some((exception.message()?, exception.stack().and_then(|stack| line_in(&stack))))
}
