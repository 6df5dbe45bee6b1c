//! Durations as flows write them: `250ms`, `5s`, `2m`, `1h30m`, `7d`.

use crate::Millis;

const UNITS: [(&str, Millis); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// A century. Longer durations are cut to it, so that adding one to a date cannot overflow.
pub const LONGEST: Millis = 36_500 * 86_400_000;

pub fn parse(text: &str) -> Result<Millis, String> {
    let text = text.trim();
    match text.parse::<f64>() {
        Ok(0.0) => return Ok(0),
        Ok(number) if number > 0.0 && number.is_finite() => {
            return Err(format!("`{text}` has no unit: write `{text}ms` or `{text}s`"));
        }
        _ => {}
    }
    let refusal = || format!("`{text}` is not a duration such as `250ms`, `5s`, `2m` or `1h`");
    let (mut rest, mut total) = (text, 0.0);
    loop {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic).ok_or_else(refusal)?);
        let (unit, tail) = tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).ok_or_else(refusal)?;
        let (_, size) = UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(refusal)?;
        total += number * *size as f64;
        rest = tail;
        if rest.is_empty() {
            return Ok((total.ceil() as Millis).min(LONGEST));
        }
    }
}

/// The two largest units of a duration, for people to read.
pub fn show(millis: Millis) -> String {
    match millis {
        0 => "0s".into(),
        1..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{}s", (millis / 100) as f64 / 10.0),
        _ => {
            let largest = UNITS.iter().position(|(_, size)| millis >= *size).unwrap_or(2);
            let [(unit, size), (next_unit, next_size)] = [UNITS[largest], UNITS[largest + 1]];
            match millis % size / next_size {
                0 => format!("{}{unit}", millis / size),
                rest => format!("{}{unit}{rest}{next_unit}", millis / size),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_back_as_shown() {
        for (text, millis) in [("250ms", 250), ("1.5s", 1500), ("2m", 120_000), ("1h30m", 5_400_000), ("0s", 0)] {
            assert_eq!((parse(text), show(millis).as_str()), (Ok(millis), text));
        }
    }

    #[test]
    fn only_zero_needs_no_unit() {
        assert_eq!(parse("0"), Ok(0));
        for text in ["30000", "", "-1s", "5x", "s", "1s2", "NaN"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
