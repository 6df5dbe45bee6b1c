//! Parses a selector into the parts that `js/selectors.js` evaluates in order. The forms are Playwright's.

use retoma_model::TEXT_ENGINES;
use serde::Serialize;
use std::collections::BTreeMap;

const MAX_SELECTOR_BYTES: usize = 4096;
const MAX_NESTING: usize = 16;
const STATES: [&str; 6] = ["checked", "disabled", "expanded", "level", "pressed", "selected"];
const FORMS: &str =
    "text=, label=, role=, placeholder=, alt=, title=, id=, data-testid=, xpath=, css=, nth= and visible=";

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Part {
    Css {
        css: String,
    },
    /// The rest of a CSS selector, after a pseudo-class that the browser does not know.
    Rest {
        css: String,
    },
    Any {
        choices: Vec<Vec<Part>>,
    },
    Has {
        parts: Vec<Part>,
    },
    Not {
        parts: Vec<Part>,
    },
    HasText {
        text: TextQuery,
    },
    /// Keeps the innermost of the elements.
    Innermost,
    Text {
        text: TextQuery,
    },
    Label {
        text: TextQuery,
    },
    Attribute {
        attribute: String,
        text: TextQuery,
    },
    Role {
        role: String,
        text: Option<TextQuery>,
        states: BTreeMap<String, String>,
    },
    Xpath {
        path: String,
    },
    Nth {
        index: i64,
    },
    Visible {
        visible: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub enum TextQuery {
    /// Whole texts, or if there is none, those that contain it in any case.
    Loose {
        value: String,
    },
    Exact {
        value: String,
    },
    Contained {
        value: String,
    },
    Pattern {
        value: String,
        flags: String,
    },
}

type Result<T> = std::result::Result<T, String>;

pub fn parse_selector(selector: &str) -> Result<Vec<Part>> {
    if selector.len() > MAX_SELECTOR_BYTES {
        return Err(format!("it is longer than {MAX_SELECTOR_BYTES} bytes"));
    }
    let (mut parts, mut rest) = (Vec::new(), Some(selector));
    while let Some(source) = rest {
        rest = parse_link(source.trim_start(), &mut parts)?;
    }
    match parts.first() {
        Some(Part::Nth { .. } | Part::Visible { .. } | Part::HasText { .. }) | None => {
            Err("it starts with a filter, which must follow `>>`".into())
        }
        _ => Ok(parts),
    }
}

/// Parses one link of a chain. Returns what follows its `>>`.
fn parse_link<'a>(source: &'a str, parts: &mut Vec<Part>) -> Result<Option<&'a str>> {
    let is_engine = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    let named = source.strip_prefix("internal:").unwrap_or(source).split_once('=').filter(|(name, _)| is_engine(name));
    let (engine, body) = match named {
        Some(named) => named,
        None if source.starts_with(['"', '\'']) => ("text", source),
        None if ["//", "(//", ".."].iter().any(|start| source.starts_with(start)) => ("xpath", source),
        None => ("css", source),
    };
    if TEXT_ENGINES.contains(&engine) {
        let (text, rest) = parse_text(body)?;
        parts.push(match (engine, text) {
            ("text", text) => Part::Text { text },
            ("label", text) => Part::Label { text },
            ("has-text", text) => Part::HasText { text },
            ("id" | "data-testid", TextQuery::Loose { value }) => {
                Part::Attribute { attribute: engine.into(), text: TextQuery::Exact { value } }
            }
            (_, text) => Part::Attribute { attribute: engine.into(), text },
        });
        return Ok(rest);
    }
    let end = scan_top_level(body).find(|item| item.as_ref().map_or(true, |index| body[*index..].starts_with(">>")));
    let (body, rest) = end.transpose()?.map_or((body, None), |index| (&body[..index], Some(&body[index + 2..])));
    match (engine, body.trim()) {
        (_, "") => return Err("a part of it is empty".into()),
        ("css", css) => parts.extend(parse_css_list(css, 0)?),
        ("xpath", path) => parts.push(Part::Xpath { path: rewrite_xpath_literals(path) }),
        ("role", role) => parts.push(parse_role(role)?),
        ("nth", index) => parts.push(Part::Nth { index: index.parse().map_err(|_| "`nth=` takes a whole number")? }),
        ("visible", flag) => {
            parts.push(Part::Visible { visible: flag.parse().map_err(|_| "`visible=` takes true or false")? })
        }
        ("attr" | "testid", attribute) => {
            let (attribute, text) = parse_attributes(attribute)?.pop().ok_or("it names no attribute")?;
            parts.push(Part::Attribute { attribute: attribute.into(), text: parse_text(text)?.0 });
        }
        // Chains enter frames by themselves.
        ("control", "enter-frame") => {}
        _ => return Err(format!("`{engine}=` is unknown; the forms are CSS, {FORMS}")),
    }
    Ok(rest)
}

/// The indexes of the characters that are outside quotes, brackets and escapes, and of the outermost brackets.
fn scan_top_level(source: &str) -> impl Iterator<Item = Result<usize>> {
    let (mut characters, mut closers) = (source.char_indices(), Vec::new());
    std::iter::from_fn(move || {
        loop {
            let Some((index, character)) = characters.next() else {
                return std::mem::take(&mut closers).pop().map(|closer| Err(format!("it lacks a closing `{closer}`")));
            };
            let was_top_level = closers.is_empty();
            match (character, closers.last()) {
                ('\\', _) => {
                    characters.next();
                    continue;
                }
                (_, Some(closer)) if *closer == character => _ = closers.pop(),
                (_, Some('"' | '\'')) => {}
                ('"' | '\'', _) => closers.push(character),
                ('(', _) => closers.push(')'),
                ('[', _) => closers.push(']'),
                (')' | ']', _) => return Some(Err(format!("its `{character}` closes nothing"))),
                _ => {}
            }
            if was_top_level || closers.is_empty() {
                return Some(Ok(index));
            }
        }
    })
}

/// A backslash before a letter or a digit stays, as in `C:\temp`.
fn unescape(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        plain += before;
        let (character, length) = match after.chars().next() {
            Some('a') if after.starts_with("a ") => ('\n', 2),
            Some(character) if character.is_ascii_punctuation() || character == ' ' => (character, 1),
            _ => ('\\', 0),
        };
        plain.push(character);
        rest = &after[length..];
    }
    plain + rest
}

/// Quotes a text for a selector.
pub fn quote_text(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\a "))
}

fn find_unescaped(text: &str, character: char) -> impl Iterator<Item = usize> {
    let is_unescaped = |index: &usize| text[..*index].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 0;
    text.match_indices(character).map(|(index, _)| index).filter(is_unescaped)
}

/// Also returns what follows the next `>>`.
fn parse_text(source: &str) -> Result<(TextQuery, Option<&str>)> {
    let source = source.trim_start();
    let (query, rest) = parse_delimited_text(source).unwrap_or_else(|| {
        // Without quotes, `Next >>` is a text.
        let link = source.split_once(" >> ").filter(|(_, rest)| !rest.trim().is_empty());
        (TextQuery::Loose { value: unescape(link.map_or(source, |link| link.0)) }, link.map(|link| link.1))
    });
    let (TextQuery::Loose { value }
    | TextQuery::Exact { value }
    | TextQuery::Contained { value }
    | TextQuery::Pattern { value, .. }) = &query;
    if value.trim().is_empty() { Err("its text is empty".into()) } else { Ok((query, rest)) }
}

fn parse_delimited_text(source: &str) -> Option<(TextQuery, Option<&str>)> {
    let delimiter = source.chars().next().filter(|first| matches!(first, '"' | '\'' | '/'))?;
    find_unescaped(source, delimiter).skip(1).find_map(|end| {
        let (value, after) = (&source[1..end], &source[end + 1..]);
        let (flags, rest) = after.split_once(">>").map_or((after, None), |(flags, rest)| (flags, Some(rest)));
        let query = match (delimiter, flags.trim()) {
            ('/', flags) if flags.chars().all(|flag| "imsu".contains(flag)) => {
                TextQuery::Pattern { value: value.into(), flags: flags.into() }
            }
            ('"' | '\'', "" | "s") => TextQuery::Exact { value: unescape(value) },
            ('"' | '\'', "i") => TextQuery::Loose { value: unescape(value) },
            _ => return None,
        };
        Some((query, rest))
    })
}

/// Splits `[name="Save"][checked]`. A name alone has the value `true`.
fn parse_attributes(source: &str) -> Result<Vec<(&str, &str)>> {
    let mut edges = scan_top_level(source).collect::<Result<Vec<_>>>()?;
    edges.retain(|index| !source[*index..].starts_with(' '));
    let parse = |edges: &[usize]| match *edges {
        [open, close] if source[open..].starts_with('[') => {
            let inside = &source[open + 1..close];
            Ok(inside.split_once('=').map_or((inside.trim(), "true"), |(name, value)| (name.trim(), value.trim())))
        }
        _ => Err("write its options in brackets, as in `role=button[name=\"Save\"]`".into()),
    };
    edges.chunks(2).map(parse).collect()
}

fn parse_role(source: &str) -> Result<Part> {
    let (role, attributes) = source.split_at(source.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(source.len()));
    let (mut text, mut states) = (None, BTreeMap::new());
    for (name, value) in parse_attributes(attributes)? {
        match name {
            "name" => text = Some(parse_text(value)?.0),
            _ if STATES.contains(&name) => _ = states.insert(name.into(), value.trim_matches(['"', '\'']).into()),
            _ => return Err(format!("a role has no option `{name}`; it takes name, {}", STATES.join(", "))),
        }
    }
    if role.is_empty() {
        Err("it names no role".into())
    } else {
        Ok(Part::Role { role: role.to_lowercase(), text, states })
    }
}

fn parse_css_list(css: &str, depth: usize) -> Result<Vec<Part>> {
    if depth > MAX_NESTING {
        return Err(format!("it is nested deeper than {MAX_NESTING} levels"));
    }
    let (mut choices, mut start) = (Vec::new(), 0);
    let commas =
        scan_top_level(css).collect::<Result<Vec<_>>>()?.into_iter().filter(|index| css[*index..].starts_with(','));
    for end in commas.chain([css.len()]) {
        choices.push(parse_css(css[start..end].trim(), depth)?);
        start = end + 1;
    }
    Ok(if choices.len() == 1 { choices.remove(0) } else { vec![Part::Any { choices }] })
}

fn parse_css(css: &str, depth: usize) -> Result<Vec<Part>> {
    let indexes = scan_top_level(css).collect::<Result<Vec<_>>>()?;
    check_css(css, &indexes)?;
    let (mut parts, mut start) = (Vec::new(), 0);
    let push_css = |parts: &mut Vec<Part>, css: &str| {
        let needs_element = css.ends_with([' ', '>', '+', '~']) || css.is_empty() && parts.is_empty();
        match (format!("{css}{}", if needs_element { "*" } else { "" }), parts.is_empty()) {
            (css, true) if css.starts_with(['>', '+', '~']) => {
                parts.extend([Part::Css { css: ":scope".into() }, Part::Rest { css }])
            }
            (css, true) => parts.push(Part::Css { css }),
            (css, false) => parts.extend((!css.is_empty()).then_some(Part::Rest { css })),
        }
    };
    for &colon in indexes.iter().filter(|index| css[**index..].starts_with(':')) {
        let name = css[colon + 1..].split(|c: char| !c.is_ascii_alphabetic() && c != '-').next().unwrap_or_default();
        let open = colon + 1 + name.len();
        let close = indexes.iter().find(|index| **index > open).filter(|_| css[open..].starts_with('('));
        let (argument, end) = close.map_or(("", open), |close| (&css[open + 1..*close], close + 1));
        if let Some(filters) = parse_pseudo_class(name, argument.trim(), depth)? {
            push_css(&mut parts, &css[start..colon]);
            parts.extend(filters);
            start = end;
        }
    }
    push_css(&mut parts, &css[start..]);
    Ok(parts)
}

/// Finds the common mistakes. The browser has the last word.
fn check_css(css: &str, indexes: &[usize]) -> Result<()> {
    let starts_with_digit = |index: &usize| matches!(css.as_bytes()[*index..], [b'#' | b'.', b'0'..=b'9', ..]);
    if indexes.last().is_some_and(|last| matches!(&css[*last..], ">" | "+" | "~" | "#" | "." | ":")) || css.is_empty() {
        Err("it is incomplete".into())
    } else if indexes.iter().any(starts_with_digit) {
        Err("in CSS an id or a class cannot start with a digit; write `id=123`".into())
    } else if indexes.iter().any(|index| css[*index..].starts_with(['=', '"', '\'', '/', '!', '?', '@'])) {
        Err(format!("it is not CSS; the other forms are {FORMS}"))
    } else {
        Ok(())
    }
}

/// `None` for a pseudo-class that the browser evaluates.
fn parse_pseudo_class(name: &str, argument: &str, depth: usize) -> Result<Option<Vec<Part>>> {
    let parse_contained = || match parse_text(argument)?.0 {
        TextQuery::Exact { value } | TextQuery::Loose { value } => Ok::<_, String>(TextQuery::Contained { value }),
        other => Ok(other),
    };
    Ok(Some(match name {
        "has-text" => vec![Part::HasText { text: parse_contained()? }],
        "text" => vec![Part::HasText { text: parse_contained()? }, Part::Innermost],
        "text-is" => vec![Part::HasText { text: parse_text(argument)?.0 }, Part::Innermost],
        "visible" => vec![Part::Visible { visible: true }],
        "contains" => return Err("`:contains` is jQuery's; write `:has-text(\"…\")`".into()),
        "eq" => return Err("`:eq` is jQuery's; write `>> nth=0`".into()),
        "has" | "not" if [":has-text", ":text", ":visible"].iter().any(|own| argument.contains(own)) => {
            let parts = parse_css_list(argument, depth + 1)?;
            vec![if name == "has" { Part::Has { parts } } else { Part::Not { parts } }]
        }
        _ => return Ok(None),
    }))
}

/// XPath has no escapes, so a literal with one becomes a `concat`.
fn rewrite_xpath_literals(path: &str) -> String {
    let (mut rewritten, mut rest) = (String::new(), path);
    while let Some(open) = rest.find(['"', '\''])
        && let Some(close) = find_unescaped(rest, rest.as_bytes()[open].into()).find(|close| *close > open)
    {
        rewritten += &match &rest[open + 1..close] {
            text if text.contains('\\') => {
                format!("{}concat('{}', '')", &rest[..open], unescape(text).replace('\'', "', \"'\", '"))
            }
            _ => rest[..=close].into(),
        };
        rest = &rest[close + 1..];
    }
    rewritten + rest
}
