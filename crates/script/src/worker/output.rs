//! JavaScript values into JSON. Unlike `JSON.stringify`, it is bounded, and refuses what it would have to change.

use crate::compile::owned;
use crate::wire::{Json, Setup};
use rquickjs::atom::PredefinedAtom;
use rquickjs::function::This;
use rquickjs::{Coerced, Ctx, Exception, Object, Type, Value, qjs};

/// What a value takes in memory beyond its text. Counting it bounds a list that holds one large object many times.
const VALUE_OVERHEAD: usize = 32;
const LONGEST_PATH: usize = 8;
const KEY_CACHE_LENGTH: usize = 64;

/// Gives `None` for `undefined`. A refusal is thrown as a `TypeError` about `subject`.
pub fn to_json(value: Value, subject: &str, setup: &Setup) -> rquickjs::Result<Option<Json>> {
    if value.is_undefined() {
        return Ok(None);
    }
    let ctx = value.ctx().clone();
    let keys = std::array::from_fn(|_| (qjs::JS_ATOM_NULL, 0..0));
    let mut writer = Writer { ctx: &ctx, json: Vec::with_capacity(128), values: 0, ancestors: Vec::new(), keys, setup };
    let text = match writer.value(value) {
        Ok(()) => {
            return Ok(Some(String::from_utf8(std::mem::take(&mut writer.json)).map_err(|error| error.utf8_error())?));
        }
        Err(Stop::Threw(error)) => return Err(error),
        Err(Stop::TooLarge) => format!("{subject} is larger than {}", setup.memory.text),
        Err(Stop::TooDeep) => format!("{subject} is nested deeper than {}", setup.nesting.text),
        Err(Stop::Unfit { what, path }) if path.is_empty() => format!("{subject} is {what}"),
        Err(Stop::Unfit { what, path }) => {
            let path: String = path.into_iter().rev().take(LONGEST_PATH).collect();
            format!("`{}` in {subject} is {what}", path.trim_start_matches('.'))
        }
    };
    Err(Exception::throw_type(&ctx, &text))
}

enum Stop {
    Threw(rquickjs::Error),
    TooLarge,
    TooDeep,
    /// The path runs from the value outwards.
    Unfit {
        what: String,
        path: Vec<String>,
    },
}

impl Stop {
    fn unfit(what: impl Into<String>) -> Self {
        Self::Unfit { what: what.into(), path: Vec::new() }
    }

    fn within(mut self, step: String) -> Self {
        if let Self::Unfit { path, .. } = &mut self {
            path.push(step);
        }
        self
    }
}

impl From<rquickjs::Error> for Stop {
    fn from(error: rquickjs::Error) -> Self {
        match error {
            rquickjs::Error::Utf8(_) => {
                Self::unfit("text with half a character (a lone surrogate): use toWellFormed()")
            }
            error => Self::Threw(error),
        }
    }
}

struct Writer<'a, 'js> {
    ctx: &'a Ctx<'js>,
    json: Vec<u8>,
    values: usize,
    ancestors: Vec<Object<'js>>,
    /// Recent keys, each with where it is in `json`.
    keys: [(qjs::JSAtom, std::ops::Range<usize>); KEY_CACHE_LENGTH],
    setup: &'a Setup,
}

impl Drop for Writer<'_, '_> {
    fn drop(&mut self) {
        for (atom, _) in self.keys.iter().filter(|(_, range)| !range.is_empty()) {
            // SAFETY: the writer owns these atoms.
            unsafe { qjs::JS_FreeAtom(self.ctx.as_raw().as_ptr(), *atom) };
        }
    }
}

impl<'js> Writer<'_, 'js> {
    fn value(&mut self, mut value: Value<'js>) -> Result<(), Stop> {
        if let Some(object) = value.as_object()
            && let Some(to_json) = object.get::<_, Value>(PredefinedAtom::ToJSON)?.as_function()
        {
            value = to_json.call((This(object.clone()),))?;
        }
        if let Some(integer) = value.as_int() {
            self.raw(itoa::Buffer::new().format(integer));
        } else if let Some(text) = value.as_string() {
            self.text(text.clone())?;
        } else if let Some(object) = value.as_object() {
            self.object(object)?;
        } else {
            self.scalar(&value)?;
        }
        self.values += 1;
        if self.json.len() + self.values * VALUE_OVERHEAD > self.setup.memory.most {
            Err(Stop::TooLarge)
        } else {
            Ok(())
        }
    }

    fn scalar(&mut self, value: &Value<'js>) -> Result<(), Stop> {
        match (value.type_of(), value.as_float()) {
            (_, Some(number)) if number.is_finite() => self.raw(ryu_js::Buffer::new().format_finite(number)),
            (_, Some(number)) => {
                return Err(Stop::unfit(format!("{}, which JSON cannot hold", ryu_js::Buffer::new().format(number))));
            }
            (Type::Bool, _) => self.raw(if value.as_bool() == Some(true) { "true" } else { "false" }),
            (Type::BigInt, _) => self.raw(&value.get::<Coerced<String>>()?),
            (Type::Symbol, _) => return Err(Stop::unfit("a symbol, which JSON cannot hold")),
            _ => self.raw("null"),
        }
        Ok(())
    }

    fn object(&mut self, object: &Object<'js>) -> Result<(), Stop> {
        if self.ancestors.contains(object) {
            return Err(Stop::unfit("a circular reference"));
        }
        let write = match Shape::of(object)? {
            Shape::Digits(digits) => {
                self.raw(&digits);
                return Ok(());
            }
            _ if self.ancestors.len() >= self.setup.nesting.most => return Err(Stop::TooDeep),
            Shape::List => Self::list,
            Shape::Map => Self::map,
            Shape::Error => Self::error,
        };
        self.ancestors.push(object.clone());
        write(self, object)?;
        self.ancestors.pop();
        Ok(())
    }

    fn list(&mut self, list: &Object<'js>) -> Result<(), Stop> {
        self.raw("[");
        for index in 0..list.get::<_, u32>(PredefinedAtom::Length)? {
            if index > 0 {
                self.raw(",");
            }
            self.value(list.get(index)?).map_err(|stop| stop.within(format!("[{index}]")))?;
        }
        self.raw("]");
        Ok(())
    }

    fn map(&mut self, map: &Object<'js>) -> Result<(), Stop> {
        let (ctx, mut properties, mut count) = (self.ctx.as_raw().as_ptr(), std::ptr::null_mut(), 0);
        let flags = (qjs::JS_GPN_STRING_MASK | qjs::JS_GPN_ENUM_ONLY) as _;
        // SAFETY: on success, `properties` holds `count` atoms until it is freed.
        unsafe {
            if qjs::JS_GetOwnPropertyNames(ctx, &mut properties, &mut count, map.as_raw(), flags) < 0 {
                return Err(rquickjs::Error::Exception.into());
            }
            self.raw("{");
            let result = (0..count as usize).try_for_each(|index| self.entry(map, (*properties.add(index)).atom));
            qjs::JS_FreePropertyEnum(ctx, properties, count);
            self.raw("}");
            result
        }
    }

    /// # Safety
    /// `key` must be a live atom.
    unsafe fn entry(&mut self, map: &Object<'js>, key: qjs::JSAtom) -> Result<(), Stop> {
        let (ctx, slot) = (self.ctx.as_raw().as_ptr(), key as usize % KEY_CACHE_LENGTH);
        // SAFETY: the map and the atom are alive, and the result is a new reference.
        let item = unsafe { owned(self.ctx, qjs::JS_GetProperty(ctx, map.as_raw(), key)) }?;
        if item.is_undefined() || item.is_object() && item.is_function() {
            return Ok(());
        } else if !self.json.ends_with(b"{") {
            self.raw(",");
        }
        let start = self.json.len();
        if self.keys[slot].0 == key {
            self.json.extend_from_within(self.keys[slot].1.clone());
        } else {
            // SAFETY: the atom is alive, and the writer owns the one that it replaces.
            unsafe {
                self.text(owned(self.ctx, qjs::JS_AtomToString(ctx, key))?.get()?)?;
                qjs::JS_FreeAtom(ctx, self.keys[slot].0);
                self.keys[slot] = (qjs::JS_DupAtom(ctx, key), start..self.json.len());
            }
        }
        let name = start..self.json.len();
        self.raw(":");
        self.value(item).map_err(|stop| {
            stop.within(format!(".{}", serde_json::from_slice::<String>(&self.json[name]).unwrap_or_default()))
        })
    }

    /// An error's name and message are not enumerable, so as a plain map it would come out empty.
    fn error(&mut self, error: &Object<'js>) -> Result<(), Stop> {
        let fields = Object::new(error.ctx().clone())?;
        for key in ["name", "message"] {
            fields.set(key, error.get::<_, Value>(key)?)?;
        }
        for property in error.props::<rquickjs::Atom, Value>() {
            let (key, item) = property?;
            fields.set(key, item)?;
        }
        self.map(&fields)
    }

    fn text(&mut self, text: rquickjs::String<'js>) -> Result<(), Stop> {
        serde_json::to_writer(&mut self.json, text.to_cstring()?.validate()?.as_str())
            .expect("a vector takes any text");
        Ok(())
    }

    fn raw(&mut self, json: &str) {
        self.json.extend_from_slice(json.as_bytes());
    }
}

enum Shape {
    List,
    Map,
    Error,
    /// From `JSON.rawJSON`, which is how a decimal keeps its digits.
    Digits(String),
}

thread_local! {
    static PLAIN_CLASS: std::cell::OnceCell<qjs::JSClassID> = const { std::cell::OnceCell::new() };
}

impl Shape {
    fn of(object: &Object) -> Result<Self, Stop> {
        let ctx = object.ctx();
        let plain =
            PLAIN_CLASS.with(|plain| *plain.get_or_init(|| Object::new(ctx.clone()).map_or(0, |new| class(&new))));
        if class(object) == plain {
            Ok(Self::Map)
        } else if object.is_array() {
            Ok(Self::List)
        } else if object.is_error() {
            Ok(Self::Error)
        } else if let Some(proxy) = object.as_proxy() {
            let mut target = proxy.target()?;
            while let Some(inner) = target.as_proxy() {
                target = inner.target()?;
            }
            Ok(if target.is_array() { Self::List } else { Self::Map })
        } else if object.is_promise() {
            Err(Stop::unfit("a Promise, and scripts cannot wait"))
        } else if let Some(digits) = object.get::<_, Option<String>>("rawJSON")? {
            match serde_json::from_str::<serde_json::Number>(&digits) {
                Ok(_) => Ok(Self::Digits(digits.trim().into())),
                Err(_) => Err(Stop::unfit("raw JSON that is not a number")),
            }
        } else {
            let name = object.get::<_, Option<Object>>("constructor")?.map(|class| class.get::<_, String>("name"));
            Err(Stop::unfit(format!("a {}, which JSON cannot hold", name.transpose()?.as_deref().unwrap_or("value"))))
        }
    }
}

fn class(object: &Object) -> qjs::JSClassID {
    // SAFETY: the object is alive.
    unsafe { qjs::JS_GetClassID(object.as_raw()) }
}
