//! JSON values to and from PostgreSQL's types, with no digit lost.

use super::number;
use crate::config::text_of;
use base64::prelude::*;
use bytes::BytesMut;
use jiff::civil::{DateTime, Time, date};
use jiff::{SignedDuration, Span};
use retoma_model::limits::parse_json;
use serde_json::Value;
use std::borrow::Cow;
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

type Decoded<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A parameter. It travels as text, which the server reads as whatever type the query needs.
#[derive(Debug)]
pub struct Param<'a>(pub &'a Value);

impl ToSql for Param<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Decoded<IsNull> {
        let Some(text) = encode(self.0, kind) else { return Ok(IsNull::Yes) };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

fn is_json(kind: &Type) -> bool {
    match kind.kind() {
        Kind::Domain(base) => is_json(base),
        _ => matches!(*kind, Type::JSON | Type::JSONB),
    }
}

/// A list as text would equal no value, so that `<>` would match every row.
pub fn check_param(value: &Value, kind: &Type) -> Result<(), String> {
    let is_text = matches!(*kind, Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME) || kind.name() == "citext";
    if value.is_array() && is_text {
        return Err("is a list, but the query takes text there; use `IN (…)`, `= ANY(…)` or JSON.stringify".into());
    }
    Ok(())
}

/// Whether `DateStyle` decides which of its numbers is the day, as in `05/01/2026`.
pub fn is_ambiguous_date(value: &Value, kind: &Type) -> bool {
    let text = value
        .as_str()
        .filter(|_| matches!(*kind, Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ))
        .unwrap_or_default();
    let mut numbers = text.trim().split(['/', '-', '.']).map(str::parse::<u16>);
    matches!((numbers.next(), numbers.next()), (Some(Ok(first @ 1..=12)), Some(Ok(second @ 1..=12))) if first != second)
}

/// `None` is NULL.
fn encode<'a>(value: &'a Value, kind: &Type) -> Option<Cow<'a, str>> {
    let is_document = |text: &str| text.trim_start().starts_with(['{', '[']) && parse_json(text.as_bytes()).is_ok();
    Some(match (value, kind.kind()) {
        (Value::Null, _) => return None,
        (Value::Array(items), Kind::Array(item_kind)) => encode_array(items, item_kind).into(),
        (Value::String(text), _) if is_json(kind) && !is_document(text) => value.to_string().into(),
        _ => text_of(value).unwrap_or_else(|| value.to_string().into()),
    })
}

fn encode_array(items: &[Value], item_kind: &Type) -> String {
    let encode_item = |item: &Value| match item {
        Value::Array(inner) if !is_json(item_kind) => encode_array(inner, item_kind),
        _ => encode(item, item_kind)
            .map_or("NULL".into(), |text| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))),
    };
    format!("{{{}}}", items.iter().map(encode_item).collect::<Vec<_>>().join(","))
}

/// A value of a row.
pub struct Cell(pub Value);

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Decoded<Self> {
        decoder(kind).ok_or("its type has no JSON form")?(kind, raw).map(Self)
    }

    fn from_sql_null(_: &Type) -> Decoded<Self> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub fn is_readable(kind: &Type) -> bool {
    decoder(kind).is_some()
}

type Decoder = fn(&Type, &[u8]) -> Decoded<Value>;

fn decoder(kind: &Type) -> Option<Decoder> {
    let text: Decoder = |_, raw| Ok(std::str::from_utf8(raw)?.into());
    Some(match (kind.name(), kind.kind()) {
        (_, Kind::Enum(_)) => text,
        (_, Kind::Domain(base)) => return decoder(base),
        (_, Kind::Array(item)) if is_readable(item) => {
            |kind, raw| Ok(Vec::<Cell>::from_sql(kind, raw)?.into_iter().map(|cell| cell.0).collect())
        }
        ("text" | "varchar" | "bpchar" | "char" | "name" | "citext" | "xml" | "unknown", _) => text,
        ("bool", _) => |kind, raw| Ok(bool::from_sql(kind, raw)?.into()),
        ("int2", _) => |kind, raw| Ok(i16::from_sql(kind, raw)?.into()),
        ("int4", _) => |kind, raw| Ok(i32::from_sql(kind, raw)?.into()),
        ("int8", _) => |kind, raw| Ok(i64::from_sql(kind, raw)?.into()),
        ("oid", _) => |kind, raw| Ok(u32::from_sql(kind, raw)?.into()),
        ("float4", _) => |kind, raw| Ok(number(f32::from_sql(kind, raw)?.to_string())),
        ("float8", _) => |kind, raw| Ok(number(f64::from_sql(kind, raw)?.to_string())),
        ("numeric", _) => |_, raw| numeric(raw).map(number),
        ("json", _) => |_, raw| Ok(parse_json(raw)?),
        ("jsonb", _) => |_, raw| Ok(parse_json(raw.get(1..).unwrap_or_default())?),
        ("bytea", _) => |_, raw| Ok(BASE64_STANDARD.encode(raw).into()),
        ("uuid", _) => |_, raw| {
            let bytes: [u8; 16] = raw.try_into()?;
            Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-").into())
        },
        ("date", _) => |kind, raw| {
            let micros = i64::from(i32::from_sql(kind, raw)?).saturating_mul(86_400_000_000);
            moment(micros, |moment| moment.date().to_string())
        },
        ("timestamp", _) => |kind, raw| moment(i64::from_sql(kind, raw)?, |moment| moment.to_string()),
        ("timestamptz", _) => |kind, raw| moment(i64::from_sql(kind, raw)?, |moment| format!("{moment}Z")),
        ("time", _) => |kind, raw| {
            Ok(Time::midnight().checked_add(SignedDuration::from_micros(i64::from_sql(kind, raw)?))?.to_string().into())
        },
        ("interval", _) => |_, raw| interval(raw.try_into()?),
        ("void", _) => |_, _| Ok(Value::Null),
        _ => return None,
    })
}

/// PostgreSQL counts from the start of 2000.
fn moment(micros: i64, show: fn(DateTime) -> String) -> Decoded<Value> {
    Ok(match micros {
        i64::MAX => "infinity".into(),
        i64::MIN => "-infinity".into(),
        _ => show(date(2000, 1, 1).at(0, 0, 0, 0).checked_add(SignedDuration::from_micros(micros))?).into(),
    })
}

/// ISO 8601, such as `P1M2DT3H`.
fn interval(raw: [u8; 16]) -> Decoded<Value> {
    let micros = i64::from_be_bytes(raw[..8].try_into()?);
    let (days, months) = (i32::from_be_bytes(raw[8..12].try_into()?), i32::from_be_bytes(raw[12..].try_into()?));
    let signs = [micros, days.into(), months.into()].map(i64::signum);
    if signs.contains(&1) && signs.contains(&-1) {
        return Err("its parts differ in sign".into());
    }
    let span = Span::new().try_months(months)?.try_days(days)?.try_hours(micros / 3_600_000_000)?;
    Ok(span.try_minutes(micros / 60_000_000 % 60)?.try_microseconds(micros % 60_000_000)?.to_string().into())
}

/// The wire form is 16-bit words: a count, the power of the first group, a sign, the scale, and groups of four digits.
fn numeric(raw: &[u8]) -> Decoded<String> {
    let words: Vec<u16> = raw.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair)).collect();
    let [_, weight, sign, scale, groups @ ..] = words.as_slice() else { return Err("the number is cut short".into()) };
    let sign = match sign {
        0x0000 => "",
        0x4000 => "-",
        0xD000 => return Ok("Infinity".into()),
        0xF000 => return Ok("-Infinity".into()),
        _ => return Ok("NaN".into()),
    };
    let weight = i32::from(weight.cast_signed());
    let group =
        |power: i32| format!("{:04}", usize::try_from(weight - power).ok().and_then(|at| groups.get(at)).unwrap_or(&0));
    let whole: String = (0..=weight).rev().map(group).collect();
    let fraction: String = (1..=i32::from(scale.div_ceil(4))).map(|place| group(-place)).collect();
    let point = if *scale > 0 { "." } else { "" };
    Ok(format!("{sign}{:0>1}{point}{}", whole.trim_start_matches('0'), &fraction[..usize::from(*scale)]))
}
