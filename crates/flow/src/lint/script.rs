//! What the text of a script tells without a parser. `None` means that it does not tell.

use crate::reads::is_word;

/// A word of a script, with the text on both sides.
pub struct Use<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

pub fn uses<'a>(source: &'a str, word: &str) -> impl Iterator<Item = Use<'a>> {
    let found =
        source.match_indices(word).map(|(at, word)| Use { before: &source[..at], after: &source[at + word.len()..] });
    found.filter(|found| !found.before.ends_with(is_word) && !found.after.starts_with(is_word))
}

/// The name that `text` starts with, and the rest.
pub fn leading_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()))
}

pub fn may_use(source: &str, word: &str) -> bool {
    uses(source, word).next().is_some() || builds_code(source)
}

fn builds_code(source: &str) -> bool {
    ["eval", "Function", "globalThis"].iter().any(|word| uses(source, word).next().is_some())
}

/// The ids that the script can give to `goto`.
pub fn goto_targets(source: &str) -> Option<Vec<&str>> {
    if builds_code(source) {
        return None;
    }
    let target = |Use { after, .. }| {
        let (id, rest) = quoted(after.strip_prefix('(')?.trim_start())?;
        (rest.trim_start().starts_with(')') && !id.contains(['\\', '$'])).then_some(id)
    };
    uses(source, "goto").map(target).collect()
}

/// The variables that the script can set.
pub fn variables_set(source: &str) -> Option<Vec<&str>> {
    if builds_code(source) {
        return None;
    }
    let mut names = Vec::new();
    for Use { after, .. } in uses(source, "bm") {
        let ("done", call) = leading_word(after.strip_prefix('.')?) else { continue };
        if let Some(values) = parts(call.strip_prefix('(')?)?.0.get(1) {
            let (entries, _) = object(values).filter(|(_, rest)| rest.is_empty())?;
            names.extend(entries.into_iter().map(|(key, _)| key.trim_matches(['{', '}'])));
        }
    }
    Some(names)
}

/// Whether the script always returns an object, and none with `success: true`.
pub fn never_returns_success(source: &str) -> bool {
    let unsuccessful =
        |(key, value): &(&str, &str)| *key != "success" || ["false", "1", "'true'", "\"true\""].contains(value);
    let mut ends_by_returning = false;
    for Use { before, after } in uses(source, "return") {
        let Some((entries, rest)) = object(after.trim_start_matches(' ')) else { return false };
        if !entries.iter().all(unsuccessful) || !rest.trim_start().chars().next().is_none_or(|c| ";}".contains(c)) {
            return false;
        }
        let is_own_statement = before.trim_end().chars().next_back().is_none_or(|c| ";}".contains(c));
        ends_by_returning = is_own_statement && matches!(rest.trim(), "" | ";");
    }
    ends_by_returning
}

/// The keys and values of the object literal that starts `text`, and what follows it.
fn object(text: &str) -> Option<(Vec<(&str, &str)>, &str)> {
    let (parts, rest) = parts(text.strip_prefix('{')?)?;
    let entry = |part| {
        let (key, rest) = quoted(part).unwrap_or_else(|| leading_word(part));
        let value = if rest.is_empty() { key } else { rest.trim_start().strip_prefix(':')?.trim() };
        (!key.contains('\\')).then_some((key, value))
    };
    Some((parts.into_iter().map(entry).collect::<Option<_>>()?, rest))
}

/// Splits at commas up to the bracket that closes the list, and gives what follows that.
fn parts(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut parts, mut start, mut depth, mut rest) = (Vec::new(), 0, 0, text);
    loop {
        if rest.starts_with(QUOTES) {
            rest = quoted(rest)?.1;
            continue;
        }
        let (character, at) = (rest.chars().next()?, text.len() - rest.len());
        rest = &rest[character.len_utf8()..];
        match character {
            // A comment or a regular expression can hold anything.
            '/' => return None,
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' if depth > 0 => depth -= 1,
            ',' | ')' | ']' | '}' if depth == 0 => {
                parts.extend(Some(text[start..at].trim()).filter(|part| !part.is_empty()));
                if character != ',' {
                    return Some((parts, rest));
                }
                start = at + 1;
            }
            _ => {}
        }
    }
}

const QUOTES: [char; 3] = ['\'', '"', '`'];

/// The inside of the string that starts `text`, and what follows it.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|c| QUOTES.contains(c))?;
    let mut escaped = false;
    let (inside, rest) = text[1..].split_once(|c| {
        let closes = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    })?;
    let is_nested_template = quote == '`' && inside.matches('{').count() != inside.matches('}').count();
    (!is_nested_template).then_some((inside, rest))
}
