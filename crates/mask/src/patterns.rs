//! Finds marked values in text. Adding a value, and searching, cost the same however many there are.

use crate::escapes::{LONGEST_ENTITY, readings};
use crate::identifiers::Identifiers;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

const PREFIX: usize = 4;
/// What ends a text that was shortened.
const CUT: &[u8] = "…".as_bytes();
/// Shorter pieces of base64 turn up by chance.
const SHORTEST_BASE64: usize = 6;
/// A shorter value, such as `prod`, turns up inside other words and numbers by chance.
const SHORTEST_EMBEDDED: usize = 8;
/// As in a URL inside JSON that is itself a string in JSON.
const DEEPEST_ESCAPING: usize = 4;

#[derive(Default)]
pub struct Patterns {
    /// Each form of each value, with that value's number.
    forms: HashMap<Vec<u8>, usize>,
    lengths_by_prefix: HashMap<[u8; PREFIX], BTreeSet<usize>>,
    /// A bit for each pair of bytes that starts a form, which rules most positions out at once.
    starts: Vec<u64>,
    has_short: bool,
    /// The forms that count only where they do not continue a word or a number.
    words: HashSet<Vec<u8>>,
    identifiers: Identifiers,
}

/// Folds together what URL forms and the two base64 alphabets write differently.
fn fold(byte: u8) -> u8 {
    match byte {
        b'+' | b'-' => b' ',
        b'_' => b'/',
        other => other,
    }
}

/// Whether `index` is between two letters or two digits. A change to upper case starts a new word.
fn is_joint(text: &[u8], index: usize) -> bool {
    let before = String::from_utf8_lossy(&text[index.saturating_sub(4)..index]).chars().next_back();
    let after = String::from_utf8_lossy(&text[index..text.len().min(index + 4)]).chars().next();
    before.zip(after).is_some_and(|(before, after)| {
        let starts_word = before.is_lowercase() && after.is_uppercase();
        before.is_numeric() && after.is_numeric() || before.is_alphabetic() && after.is_alphabetic() && !starts_word
    })
}

fn start_bit(bytes: &[u8]) -> (usize, u64) {
    let pair = usize::from(bytes[0]) << 8 | usize::from(bytes[1]);
    (pair / 64, 1 << (pair % 64))
}

impl Patterns {
    pub fn add(&mut self, value: &str, number: usize) {
        self.add_form(value.as_bytes(), number);
        if value.len() < SHORTEST_EMBEDDED && value.chars().all(char::is_alphanumeric) {
            self.words.insert(value.into());
        }
        self.identifiers.add(value, number);
        // Portals show names in capitals.
        if value.len() >= SHORTEST_EMBEDDED && value.contains(' ') {
            self.add_form(value.to_uppercase().as_bytes(), number);
        }
        self.add_form(STANDARD.encode(value).as_bytes(), number);
        // Inside longer base64 a value can start at three offsets. Only the characters that it alone decides are stable.
        for offset in 0..3 {
            let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
            let stable = encoded.as_bytes().get((offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6);
            if let Some(stable) = stable.filter(|stable| stable.len() >= SHORTEST_BASE64) {
                self.add_form(stable, number);
            }
        }
    }

    fn add_form(&mut self, form: &[u8], number: usize) {
        let form: Vec<u8> = form.iter().copied().map(fold).collect();
        match form.first_chunk() {
            Some(prefix) => {
                self.lengths_by_prefix.entry(*prefix).or_default().insert(form.len());
                self.starts.resize(1 << 10, 0);
                let (word, bit) = start_bit(prefix);
                self.starts[word] |= bit;
            }
            None => self.has_short = true,
        }
        self.forms.insert(form, number);
    }

    /// Calls `found` with the place and the number of each occurrence.
    pub fn find(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, usize)) {
        if !self.forms.is_empty() {
            self.find_within(text, DEEPEST_ESCAPING, found);
        }
    }

    fn find_within(&self, text: &[u8], depth: usize, found: &mut dyn FnMut(Range<usize>, usize)) {
        let folded: Vec<_> = text.iter().copied().map(fold).collect();
        self.find_plain(&folded, found);
        self.identifiers.find(text, found);
        self.find_cut(&folded, found);
        self.find_quoted(&folded, found);
        for reading in (depth > 0).then(|| readings(text)).into_iter().flatten() {
            self.find_within(&reading.bytes, depth - 1, &mut |range, number| {
                found(reading.origins[range.start]..reading.origins[range.end], number)
            });
        }
    }

    /// A text that was shortened before it came here may stop in the middle of a value, and of an escape in it.
    fn find_cut(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, usize)) {
        let Some(cut) = text.windows(CUT.len()).rposition(|sign| sign == CUT) else { return };
        for (at, prefix) in text[..cut].windows(PREFIX).enumerate() {
            let longest = self.lengths_by_prefix.get(prefix).and_then(BTreeSet::last);
            if longest.is_some_and(|longest| at + longest + LONGEST_ENTITY > cut) {
                let piece = &text[at..cut];
                let escape = piece.iter().rev().take(LONGEST_ENTITY).position(|byte| b"%\\&".contains(byte));
                let whole = &piece[..escape.map_or(piece.len(), |back| piece.len() - back - 1).max(PREFIX)];
                if let Some(number) = self.begun_by(whole) {
                    found(at..cut, number);
                }
            }
        }
    }

    /// JavaScript's own errors quote just the start of a value, as in `unexpected token: 'abc'`.
    fn find_quoted(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, usize)) {
        let mut at = 0;
        for piece in text.split(|byte| *byte == b'\'') {
            if at > 0
                && at + piece.len() < text.len()
                && !self.forms.contains_key(piece)
                && let Some(number) = self.begun_by(piece)
            {
                found(at..at + piece.len(), number);
            }
            at += piece.len() + 1;
        }
    }

    /// The number of a value that starts with this piece.
    fn begun_by(&self, piece: &[u8]) -> Option<usize> {
        self.lengths_by_prefix
            .get(piece.first_chunk::<PREFIX>()?)?
            .last()
            .filter(|longest| **longest >= piece.len())?;
        self.forms.iter().find(|(form, _)| form.starts_with(piece)).map(|(_, number)| *number)
    }

    fn find_plain(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, usize)) {
        let mut try_range = |range: Range<usize>| {
            if let Some((form, number)) = text.get(range.clone()).and_then(|piece| self.forms.get_key_value(piece))
                && !(self.words.contains(form) && (is_joint(text, range.start) || is_joint(text, range.end)))
            {
                found(range, *number);
            }
        };
        for (at, prefix) in text.windows(PREFIX).enumerate() {
            let (word, bit) = start_bit(prefix);
            if self.starts.get(word).is_some_and(|word| word & bit != 0) {
                self.lengths_by_prefix.get(prefix).into_iter().flatten().for_each(|length| try_range(at..at + length));
            }
        }
        // A value of under four bytes counts only as a whole word, or a PIN of 1 would eat every number.
        let is_edge = |at: usize| text.get(at).is_none_or(|byte| !byte.is_ascii_alphanumeric());
        for at in (0..text.len()).filter(|at| self.has_short && is_edge(at.wrapping_sub(1))) {
            (at + 1..at + PREFIX).filter(|end| is_edge(*end)).for_each(|end| try_range(at..end));
        }
    }
}
