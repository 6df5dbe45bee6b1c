//! What a spreadsheet makes of a cell when it opens and saves a file.

use DateParts::{YearFirst, YearLast};
use encoding_rs::WINDOWS_1252;

/// A spreadsheet keeps this many digits of a number.
const MAX_NUMBER_DIGITS: usize = 15;
const MAX_MARK_VOTES: usize = 100;

/// Whether `new` is `old` after a spreadsheet has saved it, with no edit.
pub fn is_spelling_of(old: &str, new: &str) -> bool {
    old == new
        || new.strip_prefix('\'') == Some(old)
        || matches!(old, "true" | "false") && old.eq_ignore_ascii_case(new)
        || is_same_number(old, new)
        || is_same_date(old, new)
        || is_transcoding_of(old, new)
}

/// UTF-8 that was read as Windows-1252, or saved in an encoding that lacks some of its characters.
fn is_transcoding_of(old: &str, new: &str) -> bool {
    let is_kept_or_lost = |(old, new): (char, char)| old == new || !old.is_ascii() && matches!(new, '?' | '\u{fffd}');
    !old.is_ascii()
        && (WINDOWS_1252.decode_without_bom_handling(old.as_bytes()).0 == new
            || old.chars().count() == new.chars().count() && old.chars().zip(new.chars()).all(is_kept_or_lost))
}

/// A change of the decimal mark alone is an edit, since no spreadsheet makes it without dropping anything else.
fn is_same_number(old: &str, new: &str) -> bool {
    shorten_number(old).is_some_and(|short| short == new.replace(',', ".") && short != old.replace(',', "."))
}

/// A number with a decimal point, and without its thousands separators and the zeros that a spreadsheet drops.
fn shorten_number(text: &str) -> Option<String> {
    let (sign, digits) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    let (whole, fraction) = digits.rsplit_once(['.', ',']).unwrap_or((digits, ""));
    let whole = whole.replace(if has_decimal_comma(text) { '.' } else { ',' }, "");
    let is_number = !whole.is_empty() && [&whole, fraction].concat().bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    is_number.then(|| format!("{sign}{whole:0>1}{}{fraction}", if fraction.is_empty() { "" } else { "." }))
}

fn has_decimal_comma(text: &str) -> bool {
    text.rfind(',') > text.rfind('.')
}

/// The decimal mark that an amount such as `R$ 1.204,50` proves. `1.500` proves none.
fn find_decimal_mark(text: &str) -> Option<char> {
    let digits = text.trim_matches(|c: char| !c.is_ascii_digit());
    let (whole, fraction) = digits.rsplit_once(['.', ','])?;
    let (mark, other) = if has_decimal_comma(digits) { (',', '.') } else { ('.', ',') };
    let is_number = [&whole.replace(other, ""), fraction].concat().bytes().all(|byte| byte.is_ascii_digit());
    let may_be_grouping = fraction.len() == 3 && whole.len() <= 3 && !whole.starts_with('0');
    (is_number && !may_be_grouping).then_some(mark)
}

/// The text of a workbook's number that replaces the cell `old`, with the decimal mark of its `column`.
///
/// The cells vote, since a wrong mark may be why an item failed. `old` breaks a tie.
pub fn respell_number(old: &str, column: &[&str], number: &str) -> Result<String, String> {
    let marks: Vec<_> = column.iter().filter_map(|cell| find_decimal_mark(cell)).take(MAX_MARK_VOTES).collect();
    let marks = [marks, Vec::from_iter(find_decimal_mark(old))].concat();
    let count_votes = |mark: &&char| marks.iter().filter(|other| other == mark).count();
    match marks.iter().max_by_key(count_votes) {
        Some(',') => Ok(number.replace('.', ",")),
        None if old.replace(',', ".") == number => Ok(old.into()),
        None if number.contains('.') && find_decimal_mark(number).is_none() => Err(format!(
            "the decimal separator of the source is unknown, so `{number}` could be read as thousands; \
             format the column as text, and type the number again"
        )),
        _ => Ok(number.into()),
    }
}

/// The numbers of a date, in their order in `text`.
#[derive(Clone, Copy)]
enum DateParts {
    YearFirst([u16; 3]),
    YearLast([u16; 3]),
}

fn parse_date(text: &str) -> Option<DateParts> {
    let parts = text.split(['-', '/', '.']).map(|part| part.parse().ok()).collect::<Option<Vec<_>>>()?;
    match parts[..] {
        [year @ 1000..=9999, month @ 1..=12, day @ 1..=31] => Some(YearFirst([year, month, day])),
        [first @ 1..=31, second @ 1..=31, year] if text.contains('/') || year >= 1000 => {
            Some(YearLast([first, second, year]))
        }
        _ => None,
    }
}

fn is_same_date(old: &str, new: &str) -> bool {
    let is_same_year = |old: u16, new: u16| old == new || old.min(new) == old.max(new) % 100;
    match (parse_date(old), parse_date(new)) {
        (Some(YearFirst(old)), Some(YearFirst(new))) => old == new,
        (Some(YearLast(old)), Some(YearLast(new))) => old[..2] == new[..2] && is_same_year(old[2], new[2]),
        (Some(YearFirst([year, month, day])), Some(YearLast([first, second, last])))
        | (Some(YearLast([first, second, last])), Some(YearFirst([year, month, day]))) => {
            is_same_year(year, last) && [[day, month], [month, day]].contains(&[first, second])
        }
        _ => false,
    }
}

/// An edited date in the order of the cell `old` that it replaces, or of its `column`. A workbook gives dates as `2027-03-31`.
pub fn respell_date(old: &str, column: &[&str], new: &str) -> Result<String, String> {
    let refuse =
        |cause| Err(format!("`{new}` replaces `{old}`, {cause}; format the column as text, and type the date again"));
    let cells = [old].into_iter().chain(column.iter().copied());
    let mut dates = cells.filter_map(|cell| Some((cell, parse_date(cell)?))).peekable();
    match (parse_date(new), dates.peek()) {
        (Some(YearFirst([year, month, day])), Some((_, YearLast(_)))) => {
            let respell = |(cell, date): (&str, DateParts)| {
                let (first, second) = match date {
                    YearLast([13..=31, ..=12, _]) => (day, month),
                    YearLast([..=12, 13..=31, _]) => (month, day),
                    _ => return None,
                };
                let separator = cell.chars().find(|c| !c.is_ascii_digit())?;
                Some(format!("{first:02}{separator}{second:02}{separator}{year}"))
            };
            dates.find_map(respell).map_or_else(|| refuse("and the source's order of day and month is unknown"), Ok)
        }
        (None, _) if parse_date(old).is_some() && new.parse::<u32>().is_ok() => {
            refuse("and is a number in place of a date")
        }
        _ => Ok(new.into()),
    }
}

/// The other texts that differ from a key of digits only by leading zeros.
pub fn get_zero_paddings(key: &str) -> Vec<String> {
    if key.len() > MAX_NUMBER_DIGITS || !key.bytes().all(|byte| byte.is_ascii_digit()) {
        return Vec::new();
    }
    let digits = key.trim_start_matches('0');
    let widths = (digits.len().max(1)..=MAX_NUMBER_DIGITS).filter(|width| *width != key.len());
    widths.map(|width| format!("{digits:0>width$}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_respelled_cell_is_told_from_an_edited_one() {
        let respelled = [
            ("1.204,50", "1204,5"),
            ("1,204.50", "1204.5"),
            ("05/03/2026", "5/3/2026"),
            ("08/03/2026", "08/03/26"),
            ("03/04/2026", "2026-04-03"),
            ("2027-03-31", "31.03.2027"),
            ("2027-03-31", "2027/03/31"),
            ("Açúcar", "AÃ§Ãºcar"),
            ("•••", "???"),
        ];
        let edited = [
            ("1.204,50", "1.204,05"),
            ("-1.202,50", "1202,5"),
            ("1.5", "1,5"),
            ("05/03/2026", "03/05/2026"),
            ("08/03/2026", "08/03/27"),
            ("08/03/1926", "08/03/2026"),
            ("Açucar", "Açúcar"),
            ("a", "?"),
        ];
        for (pairs, expected) in [(&respelled[..], true), (&edited[..], false)] {
            pairs.iter().for_each(|(old, new)| assert_eq!(is_spelling_of(old, new), expected, "{old} {new}"));
        }
    }

    #[test]
    fn an_edited_number_takes_the_decimal_mark_of_its_cell_or_column() {
        assert_eq!(respell_number("-1.202,50", &["1.5"], "1202.5").as_deref(), Ok("1202,5"));
        assert_eq!(respell_number("10.50", &["10.50", "1,5", "2,5", "3,5"], "12.345").as_deref(), Ok("12,345"));
        assert_eq!(respell_number("12,345", &[], "12.345").as_deref(), Ok("12,345"));
        for old in ["", "0", "-1.500", "1,500", "R$ abc", "1.000.000"] {
            assert_eq!(respell_number(old, &["2.000", "R$ 10,50"], "12.345").as_deref(), Ok("12,345"), "{old}");
            assert_eq!(respell_number(old, &["2,000", "0.125"], "12.345").as_deref(), Ok("12.345"), "{old}");
            assert!(respell_number(old, &["7"], "12.345").unwrap_err().contains("thousands"), "{old}");
            assert_eq!(respell_number(old, &["7"], "12.5").as_deref(), Ok("12.5"), "{old}");
        }
    }

    #[test]
    fn an_edited_date_takes_the_order_of_its_cell_or_column() {
        assert_eq!(respell_date("31/02/2026", &[], "2026-03-01").as_deref(), Ok("01/03/2026"));
        assert_eq!(respell_date("02/31/2026", &[], "2026-03-01").as_deref(), Ok("03/01/2026"));
        for old in ["", "02.03.2026", "31.13.2026"] {
            assert_eq!(respell_date(old, &["01.01.2026", "25.01.2026"], "2026-03-01").as_deref(), Ok("01.03.2026"));
        }
        assert_eq!(respell_date("", &["2026-01-25"], "2026-03-01").as_deref(), Ok("2026-03-01"));
        assert!(respell_date("02/03/2026", &[], "2026-03-01").unwrap_err().contains("order of day and month"));
        assert!(respell_date("2027-03-31", &[], "46477").unwrap_err().contains("a number"));
    }

    #[test]
    fn only_a_key_of_digits_has_paddings() {
        let paddings = get_zero_paddings("005");
        assert_eq!((&paddings[..3], paddings.len()), (&["5", "05", "0005"].map(String::from)[..], 14));
        assert!(get_zero_paddings("A5").is_empty() && get_zero_paddings(&"1".repeat(44)).is_empty());
    }
}
