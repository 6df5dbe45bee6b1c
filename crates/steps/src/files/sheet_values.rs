//! Turns the cells of a sheet into values, as a person reads them.

use calamine::{DataRef, ExcelDateTime, Style};
use serde_json::Value;

pub fn value(cell: &DataRef, mask: Option<&str>) -> Value {
    match cell {
        DataRef::Int(whole) => number(*whole as f64, mask),
        DataRef::Float(float) => number(*float, mask),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.as_str().into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::Bool(truth) => (*truth).into(),
        DataRef::DateTime(moment) => date_or_time(moment).into(),
        DataRef::Error(error) => error.to_string().into(),
        DataRef::Empty => "".into(),
    }
}

/// A format such as `00000-000`, by which a sheet shows the leading zeros of a code that it holds as a number.
pub fn digit_mask(style: &Style) -> Option<String> {
    let code = style.number_format.as_ref()?.format_code.split(';').next()?;
    // A locale or a colour in brackets, and padding such as `_)`, show no digit.
    let code = code.rsplit(']').next()?.split('_').next()?;
    let mask = code.replace(['\\', '"'], "");
    let literal_dots = code.matches("\\.").count() + code.matches("\".\"").count() == mask.matches('.').count();
    (mask.trim_start_matches('(').starts_with("00") && literal_dots && mask.chars().all(|c| "0.-/ ()".contains(c)))
        .then_some(mask)
}

fn number(float: f64, mask: Option<&str>) -> Value {
    // Excel shows 15 digits. Those beyond are noise of binary arithmetic, as in 0.30000000000000004.
    let rounded = if float.fract() == 0.0 { float } else { format!("{float:.14e}").parse().unwrap_or(float) };
    let text = rounded.to_string();
    if let Some(mask) = mask.filter(|_| text.bytes().all(|byte| byte.is_ascii_digit())) {
        let places = mask.matches('0').count();
        let padded = format!("{text:0>places$}");
        let (overflow, digits) = padded.split_at(padded.len() - places);
        let mut digits = digits.chars();
        let shown = mask.chars().filter_map(|c| if c == '0' { digits.next() } else { Some(c) });
        return overflow.chars().chain(shown).collect::<String>().into();
    }
    text.parse().map_or_else(|_| text.into(), Value::Number)
}

/// ISO 8601, with no zone, since a sheet has none.
fn date_or_time(moment: &ExcelDateTime) -> String {
    let days = moment.as_f64();
    if moment.is_duration() || days < 1.0 {
        let (sign, seconds) = (if days < 0.0 { "-" } else { "" }, (days.abs() * 86_400.0).round() as u64);
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    const LAST_DAY: f64 = 2_958_466.0;
    if days.is_nan() || days >= LAST_DAY {
        return days.to_string();
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => date,
        (.., 0) => format!("{date}T{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}
