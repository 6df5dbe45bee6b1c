//! Describing what a script threw.

use super::host::one_line;
use super::output::to_json;
use crate::compile::line_in;
use crate::wire::{Setup, Thrown};
use rquickjs::{Coerced, Ctx, Value, qjs};

pub fn caught(ctx: &Ctx, error: rquickjs::Error, setup: &Setup) -> Thrown {
    if !error.is_exception() {
        return Thrown { text: one_line(error.to_string()), ..Thrown::default() };
    }
    describe(&ctx.catch(), setup)
}

/// Looking at the value can run more JavaScript, which may throw too.
pub fn describe(value: &Value, setup: &Setup) -> Thrown {
    let trace = last_trace(value.ctx());
    let field = |name| value.as_object()?.get::<_, Value>(name).ok().filter(|field| !field.is_undefined());
    let json = |value| to_json(value, "it", setup).ok().flatten();
    let text = |value: &Value| value.get::<Coerced<rquickjs::String>>().and_then(|text| text.to_string_lossy()).ok();
    let described = match field("message") {
        _ if value.is_error() || !value.is_object() => text(value),
        Some(message) => text(&message),
        None => json(value.clone()),
    };
    Thrown {
        text: one_line(described.filter(|text| !text.is_empty()).unwrap_or_else(|| "an error without a text".into())),
        line: field("stack").into_iter().chain([trace]).find_map(|stack| line_in(&text(&stack)?)),
        code: field("code").and_then(json),
        body: field("body").and_then(json),
    }
}

/// The stack at the last `throw`. It is the only record of the line when what was thrown is not an `Error`.
fn last_trace<'js>(ctx: &Ctx<'js>) -> Value<'js> {
    const TAKE_ERROR_BACKTRACE: i32 = 2;
    let mut trace = qjs::JS_UNDEFINED;
    // SAFETY: this command takes a context and a place for a value, and moves its reference there.
    unsafe {
        qjs::js_std_cmd(TAKE_ERROR_BACKTRACE, ctx.as_raw().as_ptr(), &raw mut trace);
        Value::from_raw(ctx.clone(), trace)
    }
}
