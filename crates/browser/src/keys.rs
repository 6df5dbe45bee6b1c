//! Turns key names into the events of a US keyboard. Characters that it lacks, such as `ã`, go as text alone.

use serde_json::{Value, json};

/// Each with its Windows virtual key code, which pages see as `keyCode`.
const NAMED: [(&str, u32); 15] = [
    ("Backspace", 8),
    ("Tab", 9),
    ("Enter", 13),
    ("Escape", 27),
    ("PageUp", 33),
    ("PageDown", 34),
    ("End", 35),
    ("Home", 36),
    ("ArrowLeft", 37),
    ("ArrowUp", 38),
    ("ArrowRight", 39),
    ("ArrowDown", 40),
    ("Insert", 45),
    ("Delete", 46),
    ("ContextMenu", 93),
];

/// Each with its key code and its bit in the protocol's `modifiers`.
const MODIFIERS: [(&str, u32, u8); 4] = [("Alt", 18, 1), ("Control", 17, 2), ("Meta", 91, 4), ("Shift", 16, SHIFT)];
const SHIFT: u8 = 8;

const ALIASES: [(&str, &str); 9] = [
    ("Ctrl", "Control"),
    ("Cmd", "Meta"),
    ("Esc", "Escape"),
    ("Del", "Delete"),
    ("Space", " "),
    ("Left", "ArrowLeft"),
    ("Up", "ArrowUp"),
    ("Right", "ArrowRight"),
    ("Down", "ArrowDown"),
];

const PUNCTUATION: [(char, &str, u32); 12] = [
    (' ', "Space", 32),
    (';', "Semicolon", 186),
    ('=', "Equal", 187),
    (',', "Comma", 188),
    ('-', "Minus", 189),
    ('.', "Period", 190),
    ('/', "Slash", 191),
    ('`', "Backquote", 192),
    ('[', "BracketLeft", 219),
    ('\\', "Backslash", 220),
    (']', "BracketRight", 221),
    ('\'', "Quote", 222),
];

#[derive(Default)]
struct Key {
    name: String,
    code: String,
    key_code: u32,
    text: String,
    modifier: u8,
}

impl Key {
    fn of_character(character: char) -> Self {
        let upper = character.to_ascii_uppercase();
        let (code, key_code) = match PUNCTUATION.iter().find(|(known, ..)| *known == character) {
            Some(&(_, code, key_code)) => (code.into(), key_code),
            None if upper.is_ascii_alphabetic() => (format!("Key{upper}"), upper.into()),
            None if upper.is_ascii_digit() => (format!("Digit{upper}"), upper.into()),
            None => (String::new(), 0),
        };
        Self { name: character.into(), code, key_code, text: character.into(), modifier: 0 }
    }

    fn named(name: &str) -> Option<Self> {
        let name = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |alias| alias.1);
        if let Ok(character) = name.parse() {
            return Some(Self::of_character(character));
        }
        if let Some(&(name, key_code, modifier)) = MODIFIERS.iter().find(|known| known.0.eq_ignore_ascii_case(name)) {
            return Some(Self {
                name: name.into(),
                code: format!("{name}Left"),
                key_code,
                modifier,
                ..Self::default()
            });
        }
        let function_keys = (1..=12).map(|number| (format!("F{number}"), 111 + number));
        let mut known = NAMED.into_iter().map(|(name, key_code)| (name.to_owned(), key_code)).chain(function_keys);
        let (name, key_code) = known.find(|known| known.0.eq_ignore_ascii_case(name))?;
        let text = if name == "Enter" { "\r" } else { "" }.into();
        Some(Self { code: name.clone(), name, key_code, text, modifier: 0 })
    }

    fn event(&self, kind: &str, modifiers: u8) -> Value {
        let text = match modifiers {
            0 => self.text.clone(),
            SHIFT => self.text.to_uppercase(),
            _ => String::new(),
        };
        json!({
            "type": kind,
            "key": self.name,
            "code": self.code,
            "windowsVirtualKeyCode": self.key_code,
            "modifiers": modifiers,
            "text": if kind == "keyDown" { &text } else { "" },
        })
    }
}

/// The events that type one character.
pub fn stroke(character: char) -> [Value; 2] {
    let key = Key::of_character(character);
    [key.event("keyDown", 0), key.event("keyUp", 0)]
}

/// The events before and after inserted text. The first is an input method's, so that no mask takes it for a character.
pub fn frame_insertion(text: &str) -> [Value; 2] {
    let composing = Key { name: "Unidentified".into(), key_code: 229, ..Key::default() };
    let last = text.chars().rfind(|character| !character.is_control()).map(Key::of_character);
    [composing.event("keyDown", 0), last.unwrap_or(composing).event("keyUp", 0)]
}

/// The events of `Enter`, `Control+Shift+a` and the like.
pub fn chord(chord: &str) -> Result<Vec<Value>, String> {
    // The last character is never a separator, so that `+` and `Control++` name the plus key.
    let last = chord.char_indices().next_back().map_or(0, |(at, _)| at);
    let keys: Option<Vec<_>> = chord.splitn(chord[..last].matches('+').count() + 1, '+').map(Key::named).collect();
    let keys =
        keys.ok_or("`press` takes one key, such as Enter, Tab, ArrowDown, F5 or Control+a; `fill` types text")?;
    let (mut events, mut modifiers) = (Vec::new(), 0);
    for key in &keys {
        modifiers |= key.modifier;
        events.push(key.event("keyDown", modifiers));
    }
    for key in keys.iter().rev() {
        modifiers &= !key.modifier;
        events.push(key.event("keyUp", modifiers));
    }
    Ok(events)
}
