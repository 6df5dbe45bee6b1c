//! Escapes a value for its position in a selector, so that it stays text.

use retoma_model::TEXT_ENGINES;

/// `before` is the author's text before the value. An error reads as the end of a sentence about the value.
pub fn escape_for_selector(value: &str, before: &str, out: &mut String) -> Result<(), &'static str> {
    let link = before.rsplit(">>").next().unwrap_or(before).trim_start().trim_start_matches("internal:");
    let text =
        link.split_once('=').filter(|(engine, _)| TEXT_ENGINES.contains(engine)).map(|(_, text)| text.trim_start());
    let is_xpath = ["xpath=", "//", "(//", ".."].iter().any(|start| link.starts_with(start));
    let is_plain_text = text.is_some_and(|text| !text.starts_with(['"', '\'', '/']));
    let quote = find_open_quote(link).filter(|_| !is_plain_text && text.is_none_or(|text| !text.starts_with('/')));
    if is_xpath && quote.is_none() && !value.chars().all(|character| character.is_ascii_digit()) {
        return Err("is not a whole number, so in an XPath it must be inside quotes");
    }
    for (index, character) in value.chars().enumerate() {
        let is_special = match character {
            '\\' => true,
            _ if is_plain_text => {
                character == '>'
                    || text == Some("")
                        && matches!(character, '"' | '\'' | '/')
                        && value.trim_start().starts_with(character)
            }
            _ if quote.is_some() => quote == Some(character),
            _ => character == ' ' || character.is_ascii_punctuation() && !matches!(character, '-' | '_'),
        };
        match character {
            '\n' | '\r' | '\x0c' if !is_plain_text => out.push_str("\\a "),
            // A CSS name cannot start with a digit.
            '0'..='9' if index == 0 && text.is_none() && quote.is_none() && !is_xpath && out.ends_with(['#', '.']) => {
                out.extend(['\\', '3', character, ' '])
            }
            _ => out.extend(is_special.then_some('\\').into_iter().chain([character])),
        }
    }
    Ok(())
}

fn find_open_quote(text: &str) -> Option<char> {
    let (quote, _) = text.chars().fold((None, false), |(quote, is_escaped), character| match (quote, character) {
        _ if is_escaped => (quote, false),
        (_, '\\') => (quote, true),
        (None, '"' | '\'') => (Some(character), false),
        _ => (quote.filter(|quote| *quote != character), false),
    });
    quote
}
