//! Exact decimal arithmetic. Numbers cross as text, and keep the places that they were written with.

use super::{OrThrow, offer};
use bigdecimal::{BigDecimal, RoundingMode, Zero};
use rquickjs::{Ctx, FromJs, IntoJs, Object, Value};

/// These numbers live outside the arena, so they need a bound of their own.
const MOST_DIGITS: u64 = 10_000;
const QUOTIENT_PLACES: i64 = 20;

struct Decimal(BigDecimal);

pub fn offer_all(host: &Object) -> rquickjs::Result<()> {
    offer! { host,
        "decimal" => |number: Decimal| number,
        "plus" => |a: Decimal, b: Decimal| Decimal((&a.0 + &b.0).with_scale(a.places().max(b.places()))),
        "minus" => |a: Decimal, b: Decimal| Decimal((&a.0 - &b.0).with_scale(a.places().max(b.places()))),
        "times" => |a: Decimal, b: Decimal| Decimal((&a.0 * &b.0).with_scale(a.places() + b.places())),
        "div" => |a, b| OrThrow(divide(a, b)),
        "round" => |number, places, mode: String| OrThrow(round(number, places, &mode)),
        "cmp" => |a: Decimal, b: Decimal| a.0.cmp(&b.0) as i32,
    }
    Ok(())
}

fn divide(dividend: Decimal, divisor: Decimal) -> Result<Decimal, String> {
    if divisor.0.is_zero() {
        return Err("division by zero".into());
    }
    // Whole numbers, since the crate's own division stops at 100 digits. One more place decides the rounding.
    let places = QUOTIENT_PLACES + 1;
    let (divisor, divisor_places) = divisor.0.into_bigint_and_scale();
    let (dividend, _) = dividend.0.with_scale(divisor_places + places).into_bigint_and_scale();
    let quotient = BigDecimal::new(dividend / divisor, places);
    Ok(Decimal(quotient.with_scale_round(QUOTIENT_PLACES, RoundingMode::HalfUp).normalized()))
}

fn round(number: Decimal, places: f64, mode: &str) -> Result<Decimal, String> {
    if places.fract() != 0.0 || !(0.0..=100.0).contains(&places) {
        return Err("the number of places must be a whole number from 0 to 100".into());
    }
    let mode = match mode {
        "half-up" => RoundingMode::HalfUp,
        "half-even" => RoundingMode::HalfEven,
        "up" => RoundingMode::Up,
        "down" => RoundingMode::Down,
        "ceil" => RoundingMode::Ceiling,
        "floor" => RoundingMode::Floor,
        _ => return Err(format!("`{mode}` is not a rounding: use half-up, half-even, up, down, ceil or floor")),
    };
    Ok(Decimal(number.0.with_scale_round(places as i64, mode)))
}

impl Decimal {
    fn parse(text: &str) -> Result<Self, String> {
        let too_long = || format!("a decimal has at most {MOST_DIGITS} digits: round it on the way");
        if text.len() as u64 > MOST_DIGITS {
            return Err(too_long());
        }
        // The crate also takes underscores, and a sign after the point.
        let is_plain = !text.contains('_') && !text.contains(".-") && !text.contains(".+");
        let number = text.parse::<BigDecimal>().ok().filter(|_| is_plain);
        let number = number.ok_or_else(|| format!("`{text}` is not a decimal such as 1234.56"))?;
        if number.fractional_digit_count().unsigned_abs() > MOST_DIGITS {
            return Err(too_long());
        }
        Ok(Self(number))
    }

    fn places(&self) -> i64 {
        self.0.fractional_digit_count().max(0)
    }
}

impl<'js> FromJs<'js> for Decimal {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        Self::parse(&value.get::<String>()?).map_err(|text| rquickjs::Exception::throw_range(ctx, &text))
    }
}

impl<'js> IntoJs<'js> for Decimal {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        self.0.with_scale(self.places()).to_plain_string().into_js(ctx)
    }
}
