//! The marked values of one run, and the one door for its text.

use crate::patterns::Patterns;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::{BTreeSet, HashMap};
use std::ops::{Deref, Range};
use std::sync::Arc;

pub const MASK: &str = "•••";
/// A shorter one, such as `api/v1`, hides nothing.
const SHORTEST_PATH: usize = 8;

/// Something that holds no marked value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Masked<T>(T);

impl<T> Masked<T> {
    /// For what was masked before it was stored.
    pub fn from_store(stored: T) -> Self {
        Self(stored)
    }

    /// Derives something from masked data alone.
    pub fn derive<U>(&self, derive: impl FnOnce(&T) -> U) -> Masked<U> {
        Masked(derive(&self.0))
    }

    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Masked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> FromIterator<Masked<T>> for Masked<Vec<T>> {
    fn from_iter<I: IntoIterator<Item = Masked<T>>>(all: I) -> Self {
        Self(all.into_iter().map(Masked::into_inner).collect())
    }
}

/// A type that knows which of its parts can hold a run's data.
pub trait Redact {
    fn redact(&mut self, masker: &Masker);
}

/// Says whether all values under a key are sensitive.
type KeyRule = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub struct Masker {
    is_sensitive_key: KeyRule,
    marks: Vec<Mark>,
    numbers: HashMap<Arc<str>, usize>,
    patterns: Patterns,
}

#[derive(Clone)]
struct Mark {
    value: Arc<str>,
    lasting: bool,
    /// It has been marked since the last sweep.
    recent: bool,
}

impl Masker {
    pub fn new(is_sensitive_key: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self {
            is_sensitive_key: Box::new(is_sensitive_key),
            marks: Vec::new(),
            numbers: HashMap::new(),
            patterns: Patterns::default(),
        }
    }

    pub fn mask<T: Redact>(&self, mut value: T) -> Masked<T> {
        value.redact(self);
        Masked(value)
    }

    /// Marks every text and number in a value. Unless `lasting`, a sweep may drop them.
    pub fn mark(&mut self, value: &Value, lasting: bool) {
        match value {
            Value::String(text) => {
                self.mark_text(text.trim(), lasting);
                if let Some(path) = url_path(text.trim()) {
                    self.mark_text(path, lasting);
                }
            }
            Value::Number(number) => self.mark_text(number.as_str(), lasting),
            Value::Array(items) => items.iter().for_each(|item| self.mark(item, lasting)),
            Value::Object(map) => map.values().for_each(|item| self.mark(item, lasting)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub fn mark_text(&mut self, text: &str, lasting: bool) {
        match self.numbers.get(text).map(|number| &mut self.marks[*number]) {
            Some(known) => (known.recent, known.lasting) = (true, known.lasting || lasting),
            None if text.is_empty() => {}
            None => self.add(Mark { value: text.into(), lasting, recent: true }),
        }
    }

    fn add(&mut self, mark: Mark) {
        self.patterns.add(&mark.value, self.marks.len());
        self.numbers.insert(mark.value.clone(), self.marks.len());
        self.marks.push(mark);
    }

    /// The marks in the order made, each with whether it is lasting.
    pub fn marks(&self) -> impl ExactSizeIterator<Item = (&str, bool)> {
        self.marks.iter().map(|mark| (&*mark.value, mark.lasting))
    }

    /// Forgets the old marks that appear nowhere in `reachable`, such as those of items long finished.
    /// Gives how many are kept for any other reason than being recent.
    pub fn sweep(&mut self, reachable: &[u8]) -> usize {
        let mut in_use: Vec<_> = self.marks.iter().map(|mark| mark.lasting).collect();
        std::mem::take(&mut self.patterns).find(reachable, &mut |_, number| in_use[number] = true);
        self.numbers.clear();
        let kept =
            std::mem::take(&mut self.marks).into_iter().zip(&in_use).filter(|(mark, in_use)| mark.recent || **in_use);
        kept.for_each(|(mark, _)| self.add(Mark { recent: false, ..mark }));
        in_use.into_iter().filter(|in_use| *in_use).count()
    }

    /// The marks that appear in `text`, apart from the lasting ones.
    pub fn find_marks(&self, text: &[u8]) -> Vec<String> {
        self.find_all_marks(text).filter(|(_, is_lasting)| !is_lasting).map(|(value, _)| value.into()).collect()
    }

    /// The marks that appear in `text`, each with whether it is lasting.
    pub fn find_all_marks(&self, text: &[u8]) -> impl Iterator<Item = (&str, bool)> + use<'_> {
        let mut numbers = BTreeSet::new();
        self.patterns.find(text, &mut |_, number| _ = numbers.insert(number));
        numbers.into_iter().map(|number| (&*self.marks[number].value, self.marks[number].lasting))
    }

    pub fn has_marked_value(&self, text: &str) -> bool {
        self.masked(text).is_some()
    }

    /// Text with each marked value overwritten by as many bytes, so that positions in it stay true.
    pub fn blank_out(&self, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        self.patterns.find(text.as_bytes(), &mut |range, _| {
            let whole = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
            bytes[whole].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'*');
        });
        String::from_utf8_lossy(&bytes).into()
    }

    /// The values of sensitive keys in JSON that is part of a text, as when a script logs an object.
    fn under_sensitive_keys<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let mut done = 0;
        text.match_indices(':').filter_map(move |(colon, _)| {
            let key = text.get(done..colon)?.strip_suffix('"')?.rsplit_once('"')?.1;
            let rest = (self.is_sensitive_key)(key).then(|| text[colon + 1..].trim_start())?;
            let parsed = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest));
            let value = parsed.as_ref().map_or(rest.lines().next()?, |value| value.get());
            let (start, quote) = (text.len() - rest.len(), usize::from(parsed.is_ok() && value.starts_with('"')));
            done = start + value.len();
            (value != "null").then(|| start + quote..done - quote)
        })
    }

    /// `None` when there is nothing to mask.
    fn masked(&self, text: &str) -> Option<String> {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        self.patterns.find(text.as_bytes(), &mut |range, _| ranges.push(range));
        ranges.extend(self.under_sensitive_keys(text));
        ranges.first()?;
        ranges.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), None);
        for range in ranges {
            let (start, end) = (text.floor_char_boundary(range.start), text.ceil_char_boundary(range.end));
            if done.is_none_or(|done| start > done) {
                masked.extend([&text[done.unwrap_or(0)..start], MASK]);
            }
            done = done.max(Some(end));
        }
        Some(masked + &text[done?..])
    }
}

/// Errors name a request by its path alone, and the path of a webhook's URL is its password.
fn url_path(text: &str) -> Option<&str> {
    let address = text.strip_prefix("https://").or(text.strip_prefix("http://"))?.split(['?', '#']).next()?;
    Some(address.split_once('/')?.1).filter(|path| path.len() >= SHORTEST_PATH)
}

impl Redact for String {
    fn redact(&mut self, masker: &Masker) {
        if let Some(masked) = masker.masked(self) {
            *self = masked;
        }
    }
}

impl Redact for Value {
    fn redact(&mut self, masker: &Masker) {
        match self {
            Value::String(text) => text.redact(masker),
            Value::Number(number) => {
                if let Some(masked) = masker.masked(number.as_str()) {
                    *self = masked.into();
                }
            }
            Value::Array(items) => items.redact(masker),
            Value::Object(map) => {
                for (key, item) in map.iter_mut() {
                    if (masker.is_sensitive_key)(key) && !item.is_null() {
                        *item = MASK.into()
                    } else {
                        item.redact(masker)
                    }
                }
                if map.keys().any(|key| masker.masked(key).is_some()) {
                    *map = std::mem::take(map).into_iter().map(|(key, item)| (masker.mask(key).0, item)).collect();
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
}

impl<T: Redact> Redact for Option<T> {
    fn redact(&mut self, masker: &Masker) {
        self.iter_mut().for_each(|value| value.redact(masker));
    }
}

impl<T: Redact> Redact for Vec<T> {
    fn redact(&mut self, masker: &Masker) {
        self.iter_mut().for_each(|value| value.redact(masker));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn marking(values: Value) -> Masker {
        let mut masker = Masker::new(|key| key == "pin");
        masker.mark(&values, false);
        masker
    }

    fn masked(masker: &Masker, text: &str) -> String {
        masker.mask(text.to_owned()).into_inner()
    }

    #[test]
    fn a_value_is_masked_in_each_encoding() {
        let masker = marking(json!("s/é \"<&>\"+😀"));
        for form in [
            "s/é \"<&>\"+😀",
            "s%2F%C3%A9%20%22%3C%26%3E%22%2B%F0%9F%98%80",
            "s/%c3%a9+%22%3c%26%3e%22%2b%f0%9f%98%80",
            "s%252F%25C3%25A9%2520%2522%253C%2526%253E%2522%252B%25F0%259F%2598%2580",
            r#"s\/\u00e9 \"<&>\"+\ud83d\ude00"#,
            "s&#x2F;&eacute; &quot;&lt;&amp;&gt;&#34;+😀",
            "cy/DqSAiPCY+Iivwn5iA",
            "cy_DqSAiPCY-Iivwn5iA",
        ] {
            assert_eq!(masked(&masker, &format!("a={form};")), "a=•••;", "{form}");
        }
    }

    #[test]
    fn a_value_is_masked_in_a_latin_1_form() {
        assert_eq!(masked(&marking(json!("coração-9")), "a=cora%E7%E3o-9;"), "a=•••;");
    }

    #[test]
    fn a_value_is_masked_at_any_offset_in_base64() {
        use base64::Engine;
        let masker = marking(json!("correct horse"));
        for user in ["a:", "ab:", "abc:"] {
            let shown =
                masked(&masker, &base64::engine::general_purpose::STANDARD.encode(format!("{user}correct horse!")));
            assert!(shown.contains(MASK) && shown.chars().count() <= 13, "{shown}");
        }
    }

    #[test]
    fn short_values_count_as_whole_words_and_overlaps_merge() {
        let masker = marking(json!([12, "abcdefgh", "defghijk"]));
        assert_eq!(masked(&masker, "12 of 312, abcdefghijk"), "••• of 312, •••");
    }

    #[test]
    fn a_short_word_or_number_is_not_masked_inside_a_longer_one() {
        let masker = marking(json!(["prod", 1234]));
        assert_eq!(masked(&masker, "produto prodígio reprod 012345"), "produto prodígio reprod 012345");
        assert_eq!(masked(&masker, "“prod” db_prod2 prodDb a%2Fprod pin1234"), "“•••” db_•••2 •••Db a%2F••• pin•••");
    }

    #[test]
    fn no_text_around_a_value_hides_it_or_causes_a_panic() {
        let pieces =
            ["%", "%2", "\\", "\\u", "\\ud83d", "&", "&#", ";", "é", "😀", "…", "'", "\"pin\":", "\"", " ", "a", "1"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut create_text =
            |length| (0..random.usize(..length)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        for _ in 0..3000 {
            let value = format!("K{}zq7w9x2Z", create_text(4));
            let text = format!("{}{value}{}", create_text(6), create_text(6));
            let masker = marking(json!(value));
            assert!(!masked(&masker, &text).contains("zq7w"), "{value} in {text}");
            assert_eq!(masker.blank_out(&text).len(), text.len(), "{value} in {text}");
        }
    }

    #[test]
    fn numbers_keys_and_values_under_sensitive_keys_are_masked() {
        let masker = marking(json!(52998224725u64));
        let shown = masker.mask(json!({"n": 52998224725u64, "52998224725": 1, "deep": [{"pin": true}]}));
        assert_eq!(*shown, json!({"n": "•••", "•••": 1, "deep": [{"pin": "•••"}]}));
    }

    #[test]
    fn a_sensitive_key_is_masked_in_json_that_is_text() {
        let shown = masked(
            &marking(Value::Null),
            r#"got {"pin": "a\"b", "n": 1, "in": {"pin":[1, 2]}, "pin": null, "pin": "cut"#,
        );
        assert_eq!(shown, r#"got {"pin": "•••", "n": 1, "in": {"pin":•••}, "pin": null, "pin": •••"#);
    }

    #[test]
    fn the_path_of_a_marked_url_is_masked_on_its_own() {
        let masker = marking(json!(["https://chat.test/hooks/T01/xyz?a=1", "https://erp.test/v1"]));
        assert_eq!(masked(&masker, "POST /hooks/T01/xyz, GET /v1"), "POST /•••, GET /v1");
    }

    #[test]
    fn what_a_cut_has_left_of_a_value_is_masked() {
        let masker = marking(json!("correct horse/battery"));
        for (cut, shown) in
            [("a correct ho… b", "a •••… b"), ("correct%20horse%2…", "•••…"), ("correct me…", "correct me…")]
        {
            assert_eq!(masked(&masker, cut), shown);
        }
    }

    #[test]
    fn the_start_of_a_value_is_masked_where_an_error_quotes_it() {
        let masker = marking(json!("sklive123-456"));
        assert_eq!(masked(&masker, "unexpected token: 'sklive123', 'sklive9'"), "unexpected token: '•••', 'sklive9'");
    }

    #[test]
    fn a_sweep_keeps_what_is_recent_lasting_or_still_reachable() {
        let mut masker = marking(json!(["finished", "copied"]));
        masker.mark_text("password", true);
        masker.sweep(b"");
        masker.mark_text("current", false);
        masker.sweep(br#"{"list": ["was copied"]}"#);
        assert_eq!(masker.marks().map(|(value, _)| value).collect::<Vec<_>>(), ["copied", "password", "current"]);
    }
}
