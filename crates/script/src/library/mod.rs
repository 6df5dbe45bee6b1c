//! The helpers that scripts get beyond standard JavaScript. The files in `js/` give them their public form.

mod codes;
mod collation;
mod dates;
mod decimal;
mod months;
mod url;

use rquickjs::{Ctx, Exception, IntoJs, Object, Result, Value};

pub const MODULES: [(&str, &str); 6] = [
    ("codes", include_str!("../../js/codes.js")),
    ("decimal", include_str!("../../js/decimal.js")),
    ("formats", include_str!("../../js/formats.js")),
    ("locale", include_str!("../../js/locale.js")),
    ("url", include_str!("../../js/url.js")),
    ("views", include_str!("../../js/views.js")),
];

/// Sets functions on a JavaScript object, by name.
macro_rules! offer {
    ($host:ident, $($name:literal => $function:expr,)*) => {
        $($host.set($name, rquickjs::Function::new($host.ctx().clone(), $function)?)?;)*
    };
}
pub(crate) use offer;

pub fn offer_all(host: &Object) -> Result<()> {
    codes::offer_all(host)?;
    collation::offer_all(host)?;
    dates::offer_all(host)?;
    decimal::offer_all(host)?;
    url::offer_all(host)
}

/// A value, or the text of the `RangeError` to throw in its place.
struct OrThrow<T>(std::result::Result<T, String>);

impl<'js, T: IntoJs<'js>> IntoJs<'js> for OrThrow<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        self.0.map_err(|text| Exception::throw_range(ctx, &text))?.into_js(ctx)
    }
}
