//! Finds a marked identifier whose punctuation has changed, such as `12345678909` shown as `123.456.789-09`.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

const LENGTHS: RangeInclusive<usize> = 8..=32;
/// With fewer, it is a word and not an identifier.
const MIN_DIGIT_COUNT: usize = 6;
/// As in `(11) 9…`.
pub const MAX_SEPARATOR_LENGTH: usize = 2;

/// The letters and digits of each identifier in upper case, with the number of its mark.
#[derive(Default)]
pub struct Identifiers(HashMap<Vec<u8>, usize>);

pub fn is_separator(byte: &u8) -> bool {
    b" .-/()".contains(byte)
}

impl Identifiers {
    pub fn add(&mut self, value: &str, number: usize) {
        let compact: Vec<_> =
            value.bytes().filter(|byte| !is_separator(byte)).map(|byte| byte.to_ascii_uppercase()).collect();
        let digit_count = compact.iter().filter(|byte| byte.is_ascii_digit()).count();
        if LENGTHS.contains(&compact.len())
            && digit_count >= MIN_DIGIT_COUNT
            && compact.iter().all(u8::is_ascii_alphanumeric)
        {
            self.0.insert(compact, number);
        }
    }

    pub fn find(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, usize)) {
        let is_word = |index: usize| text.get(index).is_some_and(u8::is_ascii_alphanumeric);
        let mut compact = Vec::new();
        for start in (0..text.len())
            .take_while(|_| !self.0.is_empty())
            .filter(|index| is_word(*index) && !is_word(index.wrapping_sub(1)))
        {
            let (mut separator_length, mut digit_count) = (0, 0);
            compact.clear();
            for (index, byte) in text.iter().enumerate().skip(start) {
                if byte.is_ascii_alphanumeric() && compact.len() < *LENGTHS.end() {
                    (separator_length, digit_count) = (0, digit_count + usize::from(byte.is_ascii_digit()));
                    compact.push(byte.to_ascii_uppercase());
                    if digit_count >= MIN_DIGIT_COUNT
                        && !is_word(index + 1)
                        && let Some(number) = self.0.get(&compact)
                    {
                        found(start..index + 1, *number);
                    }
                } else if is_separator(byte) && separator_length < MAX_SEPARATOR_LENGTH {
                    separator_length += 1;
                } else {
                    break;
                }
            }
        }
    }
}
