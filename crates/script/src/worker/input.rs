//! Well-formed JSON into JavaScript values. An integer that a double cannot hold becomes a BigInt.
//!
//! QuickJS's own parser would round such an integer, and it looks up each key of each row again.

use super::engine::without_collecting;
use crate::compile::owned;
use rquickjs::{Ctx, Error, Function, Result, Value, qjs};

const MAX_SAFE_INTEGER: &str = "9007199254740991";
/// How much larger than their JSON values usually are.
const EXPANSION: usize = 6;
const KEY_CACHE_LENGTH: usize = 64;

pub fn parse_json<'js>(ctx: &Ctx<'js>, json: &str) -> Result<Value<'js>> {
    let mut parser = Parser { ctx, json, index: 0, keys: [("", qjs::JS_ATOM_NULL); KEY_CACHE_LENGTH] };
    let value = without_collecting(ctx, json.len() * EXPANSION, || parser.parse_value())?;
    // SAFETY: the parser returns a new reference.
    unsafe { owned(ctx, value) }
}

/// Its functions return new references. What an error leaks is freed with the heap.
struct Parser<'a, 'js> {
    ctx: &'a Ctx<'js>,
    json: &'a str,
    index: usize,
    /// Recent keys as they are written, each with its atom.
    keys: [(&'a str, qjs::JSAtom); KEY_CACHE_LENGTH],
}

impl<'a> Parser<'a, '_> {
    /// The first byte of the next token. Separators carry no information in well-formed JSON.
    fn peek_token(&mut self) -> Result<u8> {
        let rest = &self.json.as_bytes()[self.index..];
        let offset = rest.iter().position(|byte| !matches!(byte, b',' | b':' | ..=b' ')).ok_or(Error::Unknown)?;
        self.index += offset;
        Ok(rest[offset])
    }

    /// With its quotes, if it is a string.
    fn take_scalar(&mut self) -> &'a str {
        let (rest, mut length) = (&self.json[self.index..], 1);
        if rest.starts_with('"') {
            while let Some(offset) = memchr::memchr2(b'"', b'\\', &rest.as_bytes()[length..]) {
                length += offset + 1;
                if rest.as_bytes()[length - 1] == b'"' {
                    break;
                }
                length += 1;
            }
        } else {
            length = rest.bytes().take_while(|byte| !matches!(byte, b',' | b']' | b'}' | ..=b' ')).count();
        }
        self.index += length;
        &rest[..length]
    }

    fn parse_value(&mut self) -> Result<qjs::JSValue> {
        if let opening @ (b'[' | b'{') = self.peek_token()? {
            self.index += 1;
            let container = if opening == b'[' { self.parse_list() } else { self.parse_map() };
            self.index += 1;
            return container;
        }
        match self.take_scalar() {
            "null" => Ok(qjs::JS_NULL),
            "true" => Ok(qjs::JS_TRUE),
            "false" => Ok(qjs::JS_FALSE),
            token if token.starts_with('"') => self.create_string(token),
            token => self.create_number(token),
        }
    }

    fn parse_list(&mut self) -> Result<qjs::JSValue> {
        let mut items = Vec::new();
        while self.peek_token()? != b']' {
            items.push(self.parse_value()?);
        }
        // SAFETY: the array takes over the items.
        Ok(unsafe { qjs::JS_NewArrayFrom(self.ctx.as_raw().as_ptr(), items.len() as _, items.as_ptr()) })
    }

    fn parse_map(&mut self) -> Result<qjs::JSValue> {
        let ctx = self.ctx.as_raw().as_ptr();
        // SAFETY: the context is alive.
        let map = unsafe { qjs::JS_NewObject(ctx) };
        while self.peek_token()? != b'}' {
            let (key, item) = (self.take_scalar(), self.parse_value()?);
            // SAFETY: the map and the cached atom are alive, and the map takes over the item.
            unsafe { qjs::JS_DefinePropertyValue(ctx, map, self.get_atom(key)?, item, qjs::JS_PROP_C_W_E as _) };
        }
        Ok(map)
    }

    /// It is valid until the next call.
    fn get_atom(&mut self, key: &'a str) -> Result<qjs::JSAtom> {
        let slot =
            key.bytes().fold(0, |hash: usize, byte| hash.wrapping_mul(31) ^ usize::from(byte)) % KEY_CACHE_LENGTH;
        if self.keys[slot].0 != key {
            let (ctx, string) = (self.ctx.as_raw().as_ptr(), self.create_string(key)?);
            // SAFETY: the parser owns the string and the atom that it replaces.
            unsafe {
                qjs::JS_FreeAtom(ctx, self.keys[slot].1);
                self.keys[slot] = (key, qjs::JS_ValueToAtom(ctx, string));
                qjs::JS_FreeValue(ctx, string);
            }
        }
        Ok(self.keys[slot].1)
    }

    fn create_string(&self, token: &str) -> Result<qjs::JSValue> {
        let unescaped: Option<String> =
            token.contains('\\').then(|| serde_json::from_str(token)).transpose().map_err(|_| Error::Unknown)?;
        let text = unescaped.as_deref().unwrap_or(&token[1..token.len() - 1]);
        // SAFETY: the text has that many bytes.
        unsafe {
            let string = qjs::JS_NewStringLen(self.ctx.as_raw().as_ptr(), text.as_ptr().cast(), text.len() as _);
            if qjs::JS_IsException(string) { Err(Error::Exception) } else { Ok(string) }
        }
    }

    fn create_number(&self, token: &str) -> Result<qjs::JSValue> {
        let digits = token.strip_prefix('-').unwrap_or(token);
        if let Some(integer) = token.parse().ok().filter(|_| token != "-0") {
            Ok(qjs::JS_MKVAL(qjs::JS_TAG_INT, integer))
        } else if (digits.len(), digits) > (MAX_SAFE_INTEGER.len(), MAX_SAFE_INTEGER)
            && digits.bytes().all(|byte| byte.is_ascii_digit())
        {
            let integer: Value = self.ctx.globals().get::<_, Function>("BigInt")?.call((token,))?;
            // SAFETY: the value is alive.
            Ok(unsafe { qjs::JS_DupValue(self.ctx.as_raw().as_ptr(), integer.as_raw()) })
        } else {
            token.parse().map(qjs::__JS_NewFloat64).map_err(|_| Error::Unknown)
        }
    }
}

impl Drop for Parser<'_, '_> {
    fn drop(&mut self) {
        for (_, atom) in self.keys.iter().filter(|(key, _)| !key.is_empty()) {
            // SAFETY: the parser owns its atoms.
            unsafe { qjs::JS_FreeAtom(self.ctx.as_raw().as_ptr(), *atom) };
        }
    }
}
