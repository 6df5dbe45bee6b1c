//! Hides the credentials that are typed into a flow. It reads text, since a flow with errors has no steps to ask.

use std::ops::Range;

/// The endings of the keys and query parameters whose values are credentials, without `-` and `_`.
const NAMES: [&str; 12] = [
    "password",
    "pwd",
    "passphrase",
    "senha",
    "secret",
    "token",
    "bearer",
    "authorization",
    "cookie",
    "apikey",
    "accesskey",
    "privatekey",
];

/// Overwrites each credential with as many bytes, so that positions in the text stay true.
pub fn hide_credentials(text: &str) -> String {
    let (mut hidden, mut done) = (String::with_capacity(text.len()), 0);
    for (index, _) in text.match_indices([':', '=']) {
        let found =
            (index >= done).then(|| find_url_password(text, index).or_else(|| find_value(text, index))).flatten();
        if let Some(range) = found.filter(|range| !text[range.clone()].contains('{')) {
            hidden.extend([&text[done..range.start], &"*".repeat(range.len())]);
            done = range.end;
        }
    }
    hidden + &text[done..]
}

/// The password in `://user:password@host`, where `index` is that of the first colon.
fn find_url_password(text: &str, index: usize) -> Option<Range<usize>> {
    let rest = text[index..].strip_prefix("://")?;
    let authority = rest.split(|c: char| c.is_whitespace() || "/\"'".contains(c)).next()?;
    let (colon, at) = (authority.find(':')?, authority.rfind('@')?);
    (colon < at).then(|| index + 3 + colon + 1..index + 3 + at)
}

/// The value in `name: value` or `name=value`, where `index` is that of the sign.
fn find_value(text: &str, index: usize) -> Option<Range<usize>> {
    let letters = text[..index].trim_end_matches(['"', '\'']).chars().rev().take(20).filter(|c| !"-_".contains(*c));
    let reversed = letters.collect::<String>().to_lowercase();
    let name = NAMES.into_iter().find(|name| reversed.starts_with(&name.chars().rev().collect::<String>()))?;
    // A webhook's `secret` names a secret.
    let is_reference = |value: &str| name == "secret" && !value.contains(char::is_lowercase);
    let rest = text[index + 1..].trim_start_matches(' ');
    let (start, terminators) = match (&text[index..=index], rest.chars().next()?) {
        ("=", _) if rest.len() < text.len() - index - 1 || rest.starts_with('=') => return None,
        ("=", _) => (text.len() - rest.len(), "&\"' ,}\r\n"),
        (_, '"') => (text.len() - rest.len() + 1, "\"\r\n"),
        (_, '\'') => (text.len() - rest.len() + 1, "'\r\n"),
        _ => (text.len() - rest.len(), ",}\r\n"),
    };
    let value = text[start..].split(|c| terminators.contains(c)).next()?.trim_end();
    (!value.is_empty() && !is_reference(value)).then(|| start..start + value.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literal_credentials_are_overwritten_and_placeholders_stay() {
        for (text, expected) in [
            ("url: https://ana:p@ss@h/a?api_key=é&n=1", "url: https://ana:****@h/a?api_key=**&n=1"),
            ("{user: ana, password: 'a, b', n: 1}", "{user: ana, password: '****', n: 1}"),
            ("Authorization: Bearer abc\nX-Api-Key: \"k\"", "Authorization: **********\nX-Api-Key: \"*\""),
            ("{\"#senha\": abc}", "{\"#senha\": ***}"),
        ] {
            assert_eq!(hide_credentials(text), expected);
        }
        for text in ["bearer: \"{{ secrets.A }}\"", "secret: HOOK_SECRET", "http://h:80/a@b", "if: vars.token == 1"] {
            assert_eq!(hide_credentials(text), text);
        }
    }
}
