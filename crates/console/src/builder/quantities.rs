//! Numbers and durations as people type them in either language.

use crate::lang::Lang;
use retoma_model::{Millis, duration};

const UNITS: [(Millis, &str); 5] = [
    (1, "ms milissegundo milissegundos millisecond milliseconds"),
    (1000, "s seg sec segundo segundos second seconds"),
    (60_000, "m min mins minuto minutos minute minutes"),
    (3_600_000, "h hora horas hour hours"),
    (86_400_000, "d dia dias day days"),
];

/// The language's thousands mark separates groups of three digits. Any other mark is a decimal one.
pub fn parse_number(text: &str, t: Lang) -> Option<f64> {
    let (text, thousands_mark) = (text.trim(), t.say(',', '.'));
    let whole = text.split(t.say('.', ',')).next()?;
    let is_grouped = !whole.starts_with('0') && whole.split(thousands_mark).skip(1).all(|group| group.len() == 3);
    let plain = if is_grouped { text.replace(thousands_mark, "") } else { text.into() };
    plain.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// Such as `30 min` or `1h30m`. A bare number is in `default_unit`, if there is one.
pub fn parse_duration(text: &str, default_unit: Option<Millis>, t: Lang) -> Option<Millis> {
    let (mut rest, mut total) = (text.trim(), 0.0);
    // No fraction of a millisecond is meant, so `30.000` is thirty thousand in both languages.
    let grouped = [Lang::English, Lang::Portuguese].into_iter().filter(|_| default_unit == Some(1));
    if let Some(number) = grouped.chain([t]).filter_map(|t| parse_number(rest, t)).reduce(f64::max) {
        (rest, total) = ("", number * default_unit.or((number == 0.0).then_some(0))? as f64);
    }
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, tail) = tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        let (size, _) = UNITS.iter().find(|(_, names)| names.split(' ').any(|name| name.eq_ignore_ascii_case(unit)))?;
        (rest, total) = (tail, total + parse_number(number, t)? * *size as f64);
    }
    (!text.trim().is_empty()).then_some((total.round() as Millis).min(duration::LONGEST))
}

/// The shortest spelling for a flow that loses nothing.
pub fn format_duration(millis: Millis) -> String {
    Some(duration::show(millis)).filter(|short| duration::parse(short) == Ok(millis)).unwrap_or(format!("{millis}ms"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Lang::{English, Portuguese};

    #[test]
    fn durations_are_read_as_they_are_meant() {
        for (text, default_unit, t, expected) in [
            ("30.000", Some(1), Portuguese, Some(30_000)),
            ("30.000", Some(1), English, Some(30_000)),
            ("30s", Some(1), Portuguese, Some(30_000)),
            ("30 min", None, Portuguese, Some(1_800_000)),
            ("1 hora 30 Minutos", None, Portuguese, Some(5_400_000)),
            ("1,5", Some(1000), Portuguese, Some(1500)),
            ("1.5", Some(1000), Portuguese, Some(1500)),
            ("0.250", Some(1000), Portuguese, Some(250)),
            ("1.500", Some(1000), Portuguese, Some(1_500_000)),
            ("1.500", Some(1000), English, Some(1500)),
            ("0", None, English, Some(0)),
            ("30", None, English, None),
            ("-1", Some(1000), English, None),
            ("", Some(1000), English, None),
        ] {
            assert_eq!(parse_duration(text, default_unit, t), expected, "{text} in {t:?}");
        }
    }
}
