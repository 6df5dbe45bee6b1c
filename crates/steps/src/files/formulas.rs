//! Keeps CSV text from becoming a formula in a spreadsheet, by an apostrophe that reading removes again.

use std::borrow::Cow;

/// A spreadsheet with another separator starts a cell after any of these, and ignores the quotes around them.
const DELIMITERS: [char; 5] = [',', ';', '\t', '\r', '\n'];
const MIN_PHONE_DIGITS: usize = 8;

pub fn defuse(text: &str, separator: u8) -> Cow<'_, str> {
    let (mut defused, mut done) = (String::new(), 0);
    for start in find_formulas(text, separator) {
        defused.extend([&text[done..start], "'"]);
        done = start;
    }
    if defused.is_empty() { text.into() } else { (defused + &text[done..]).into() }
}

pub fn restore(text: &str, separator: u8) -> Cow<'_, str> {
    if !text.contains('\'') {
        return text.into();
    }
    let (mut restored, mut done) = (String::new(), 0);
    for start in find_formulas(text, separator).filter(|start| text[*start..].starts_with('\'')) {
        restored.push_str(&text[done..start]);
        done = start + 1;
    }
    (restored + &text[done..]).into()
}

/// The indexes at which a formula starts, with any apostrophes that it already has.
fn find_formulas(text: &str, separator: u8) -> impl Iterator<Item = usize> {
    let delimiters = text.match_indices(DELIMITERS).filter(move |(_, delimiter)| delimiter.as_bytes() != [separator]);
    let inner = delimiters.filter(|(index, delimiter)| {
        let cell = text[index + 1..].trim_start_matches(['\'', '"']);
        cell.starts_with(['=', '@', '+', '-']) && is_formula(cell.split(*delimiter).next().unwrap_or_default())
    });
    let first = is_formula(text.trim_start_matches(|c: char| c == '\'' || c.is_whitespace())).then_some(0);
    first.into_iter().chain(inner.map(|(index, _)| index + 1))
}

/// A signed number is none, and neither is a telephone number. They have no letters, so they can call nothing.
fn is_formula(cell: &str) -> bool {
    let has_only = |text: &str, punctuation: &str| text.chars().all(|c| c.is_ascii_digit() || punctuation.contains(c));
    let is_phone =
        |digits: &str| has_only(digits, " ().-") && digits.matches(char::is_numeric).count() >= MIN_PHONE_DIGITS;
    match cell.split_at_checked(1) {
        Some(("=" | "@", _)) => true,
        Some(("+", rest)) => !has_only(rest, ".,%") && !is_phone(rest),
        Some(("-", rest)) => !has_only(rest, ".,%"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_gets_an_apostrophe_wherever_a_spreadsheet_could_start_a_cell() {
        let cases = [("=1+1", "'=1+1"), ("x;=1+1", "x;'=1+1"), ("a\n@b", "a\n'@b"), ("-2+3", "'-2+3"), ("'=1", "''=1")];
        cases.into_iter().for_each(|(text, expected)| assert_eq!(defuse(text, b','), expected));
        for text in ["+55 (11) 91234-5678", "-1.234,56", "a;-5;b", "a,=b", "d'Ávila", "a; - b"] {
            assert_eq!(defuse(text, b','), text);
        }
    }

    #[test]
    fn any_text_is_restored() {
        let (pieces, mut random) = ("',;\n\t\"=+-@ 1aé".chars().collect::<Vec<_>>(), fastrand::Rng::with_seed(1));
        for _ in 0..200_000 {
            let text: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let separator = b",;\t"[random.usize(..3)];
            assert_eq!(restore(&defuse(&text, separator), separator), text, "separator {separator}");
        }
    }
}
