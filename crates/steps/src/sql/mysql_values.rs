//! JSON values to and from MySQL's types, with no digit lost.

use super::query::Query;
use super::tokens::TokenKind;
use super::{create_count_failure, create_params_failure, number};
use base64::prelude::*;
use mysql_async::consts::ColumnType::*;
use mysql_async::{Column, Value as Bound};
use retoma_model::Failure;
use retoma_model::limits::parse_json;
use serde_json::Value;

const BINARY_CHARSET: u16 = 63;
const MAX_PRECISION: usize = 65;
const MAX_SCALE: usize = 30;

/// The statement with a `?` for each value, and those values in order.
pub fn bind_params(query: &Query, params: &[Value]) -> Result<(String, Vec<Bound>), Failure> {
    let (mut text, mut values, mut done, mut expected_count) = (String::new(), Vec::new(), 0, 0);
    for (index, token) in query.get_tokens().iter().enumerate() {
        let TokenKind::Parameter(number) = token.kind else { continue };
        let (value, is_in_list) = (params.get(number).unwrap_or(&Value::Null), query.is_in_list(index));
        let mut bind = |value| bind_value(value, is_in_list || query.meets_column(index), &mut values);
        let markers = match value.as_array().filter(|_| is_in_list) {
            Some(_) if !query.get_tokens()[index - 1].is('(') || !query.get_tokens()[index + 1].is(')') => {
                return Err(create_params_failure(format!(
                    "`${}` is a list, so it must stand alone in `IN (…)`",
                    number + 1
                )));
            }
            Some(items) if items.is_empty() => "SELECT NULL FROM DUAL WHERE FALSE".into(),
            Some(items) => items.iter().map(bind).collect::<Vec<_>>().join(", "),
            None => bind(value),
        };
        text.extend([&query.text[done..token.range.start], &markers]);
        (done, expected_count) = (token.range.end, expected_count.max(number + 1));
    }
    if expected_count != params.len() {
        return Err(create_count_failure(expected_count, params.len()));
    }
    Ok((text + &query.text[done..], values))
}

/// Returns the marker that stands for the value.
fn bind_value(value: &Value, meets_column: bool, values: &mut Vec<Bound>) -> String {
    let (bound, scale) = match value {
        Value::Null => (Bound::NULL, None),
        Value::Bool(truth) => (Bound::Int((*truth).into()), None),
        Value::String(text) => (text.as_str().into(), None),
        // As text it takes the type of the column. As a number it would equal `7abc` and `007` in a text column.
        Value::Number(number) if meets_column && !number.as_str().contains(['.', 'e', 'E']) => {
            (number.as_str().into(), None)
        }
        Value::Number(number) if let Some(integer) = number.as_i64() => (Bound::Int(integer), None),
        // The protocol's numbers are floats, and so is text in arithmetic.
        Value::Number(number) => {
            let (digits, scale) =
                (number.as_str(), number.as_str().split_once('.').map_or(0, |(_, fraction)| fraction.len()));
            let fits = scale <= MAX_SCALE && digits.len() <= MAX_PRECISION && !digits.contains(['e', 'E']);
            (digits.into(), fits.then_some(scale))
        }
        _ => (value.to_string().into(), None),
    };
    values.push(bound);
    scale.map_or_else(|| "?".into(), |scale| format!("CAST(? AS DECIMAL({MAX_PRECISION}, {scale}))"))
}

pub fn decode_cell(cell: Bound, column: &Column) -> Result<Value, String> {
    let format_fraction = |micros: u32| format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned();
    Ok(match (cell, column.column_type()) {
        (Bound::NULL, _) | (Bound::Date(0, 0, 0, ..), _) => Value::Null,
        (Bound::Int(integer), _) => integer.into(),
        (Bound::UInt(integer), _) => integer.into(),
        (Bound::Float(float), _) => number(float.to_string()),
        (Bound::Double(float), _) => number(float.to_string()),
        (Bound::Date(year, month, day, ..), MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE) => {
            format!("{year:04}-{month:02}-{day:02}").into()
        }
        (Bound::Date(year, month, day, hour, minute, second, micros), _) => {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{}", format_fraction(micros)).into()
        }
        (Bound::Time(is_negative, days, hours, minute, second, micros), _) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", format_fraction(micros)).into()
        }
        (Bound::Bytes(digits), MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_DECIMAL) => {
            number(String::from_utf8_lossy(&digits).into())
        }
        (Bound::Bytes(json), MYSQL_TYPE_JSON) => parse_json(&json)?,
        (Bound::Bytes(bits), MYSQL_TYPE_BIT) => bits.iter().fold(0u64, |all, byte| all << 8 | u64::from(*byte)).into(),
        (Bound::Bytes(bytes), _) if column.character_set() == BINARY_CHARSET => BASE64_STANDARD.encode(bytes).into(),
        (Bound::Bytes(bytes), _) => String::from_utf8(bytes).map_err(|_| "it is not UTF-8")?.into(),
    })
}
