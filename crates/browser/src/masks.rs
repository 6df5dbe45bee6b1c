//! Judges whether a field holds the value given, once an input mask has dressed it up.

/// True for `12345678909` shown as `123.456.789-09`, and false for `100` shown as `1,00`.
pub fn is_same_value(given: &str, shown: &str) -> bool {
    if given == shown {
        return true;
    }
    if given.is_empty() {
        // An emptied mask shows its pattern, or a zero amount.
        return Amount::parse(shown).map_or(!shown.contains(char::is_alphanumeric), |amount| amount.is_zero());
    }
    if let (Some(given), Some(shown)) = (Amount::parse(given), Amount::parse(shown)) {
        return given == shown;
    }
    let significant = |text: &str| text.chars().filter(|character| character.is_alphanumeric()).collect::<String>();
    let only_gained_punctuation =
        is_subsequence(given, shown) && shown.matches('_').count() == given.matches('_').count();
    let is_bare_number = shown.chars().all(|character| character.is_ascii_digit());
    significant(given) == significant(shown) && (only_gained_punctuation || is_bare_number)
}

fn is_subsequence(part: &str, whole: &str) -> bool {
    let mut whole = whole.chars();
    part.chars().all(|wanted| whole.any(|character| character == wanted))
}

/// A number with either `.` or `,` as its decimal mark, and perhaps a currency sign.
#[derive(PartialEq)]
struct Amount {
    is_negative: bool,
    whole: String,
    fraction: String,
    /// `1.234` is a thousand or about one, depending on who reads it, so it equals only itself.
    doubtful_mark: Option<char>,
}

impl Amount {
    fn parse(text: &str) -> Option<Self> {
        let (prefix, number) = text.split_at(text.find(|character: char| character.is_ascii_digit())?);
        let number = number.trim_end_matches(|character: char| character.is_whitespace() || "%€".contains(character));
        let currency = prefix.trim_matches(|character: char| character.is_whitespace() || character == '-');
        if !matches!(currency, "" | "$" | "R$" | "US$" | "€" | "£")
            || !number.chars().all(|character| character.is_ascii_digit() || ".,".contains(character))
        {
            return None;
        }
        let last_mark = number.chars().rfind(|character| !character.is_ascii_digit());
        let decimal_mark = last_mark.filter(|mark| number.matches(*mark).count() == 1);
        let (whole, fraction) = decimal_mark.and_then(|mark| number.split_once(mark)).unwrap_or((number, ""));
        let doubtful_mark = decimal_mark.filter(|_| fraction.len() == 3 && !whole.contains(['.', ',']));
        Some(Self {
            is_negative: prefix.contains('-'),
            whole: whole.replace(['.', ','], ""),
            fraction: fraction.trim_end_matches('0').into(),
            doubtful_mark,
        })
    }

    fn is_zero(&self) -> bool {
        self.whole == "0" && self.fraction.is_empty()
    }
}
