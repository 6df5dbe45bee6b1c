//! Puts values into longer text, so that data stays data.

use super::selector::escape_for_selector;
use super::{Encoding, Env, Piece};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use retoma_model::escape::{XmlContext, escape_html, escape_xml};
use retoma_model::{Failure, Format, SFTP_SCHEME, json_text};
use serde_json::{Number, Value};
use std::borrow::Cow;
use std::ops::Range;

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const CDATA_START: &str = "<![CDATA[";

/// Strings as they are, the rest as JSON.
pub fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

pub(super) fn join(env: &Env, pieces: &[Piece], format: Format) -> Result<String, Failure> {
    // The author's own text decides where a placeholder stands.
    let (mut text, mut authored, mut confined) = (String::new(), String::new(), Vec::new());
    for (index, piece) in pieces.iter().enumerate() {
        let (placeholder, encoding) = match piece {
            Piece::Placeholder(placeholder, encoding) => (placeholder, *encoding),
            Piece::Text(literal) => {
                text.push_str(literal);
                authored.push_str(literal);
                continue;
            }
        };
        let source = env.source(placeholder);
        let Some(value) = env.fill(placeholder)? else {
            text.push_str(source);
            continue;
        };
        let is_json_value = format == Format::Json && !is_in_json_string(&authored);
        if value.is_null() && !is_json_value {
            return Err(Failure::expression(format!(
                "`{source}` is null inside text; if that is allowed, add `?? ''`"
            )));
        }
        let (start, plain) = (text.len(), text_of(&value));
        match (format, encoding) {
            (_, Encoding::Raw)
            | (Format::Html | Format::Xml, Encoding::Xml)
            | (Format::Url | Format::Form, Encoding::Url) => text.push_str(&plain),
            // A table's cells are text, and `"total": {item.total}` asks for a number.
            _ if is_json_value && (encoding == Encoding::Json || plain.parse::<Number>().is_ok()) => {
                text.push_str(&plain)
            }
            _ if is_json_value => text.push_str(&json_text(&value)),
            (Format::Json, _) => {
                text.extend(json_text(&plain).strip_prefix('"').and_then(|rest| rest.strip_suffix('"')))
            }
            (Format::Html, _) => escape_html(&plain, &mut text),
            (Format::Xml, _) => escape_xml(&plain, find_xml_context(&authored), &mut text)
                .map_err(|cause| Failure::expression(format!("`{source}` {cause}")))?,
            (Format::Selector, _) if index > 0 => escape_for_selector(&plain, &authored, &mut text)
                .map_err(|cause| Failure::expression(format!("`{source}` {cause}")))?,
            (Format::Form, _) => encode_ascii(&plain, &mut text),
            (Format::Url, _) if index > 0 => text.extend(utf8_percent_encode(&plain, RESERVED_IN_URLS)),
            (Format::Path, Encoding::None) if is_in_authority(&text) => {
                text.extend(utf8_percent_encode(&plain, RESERVED_IN_URLS))
            }
            (Format::Argument, _) if start == 0 && plain.starts_with('-') && plain.parse::<Number>().is_err() => {
                return Err(Failure::expression(format!(
                    "`{source}` starts with `-`, so the program would take it for an option; \
                     put text before it, as in `./{{…}}` or `--name={{…}}`, or use `{{{{ raw(…) }}}}`"
                )));
            }
            _ => text.push_str(&plain),
        }
        if matches!(format, Format::Url | Format::Path) && encoding != Encoding::Raw {
            confined.push((index, start..text.len(), source));
        }
    }
    for (index, range, source) in confined {
        let scheme_length = "file:".len();
        if format == Format::Url
            && range.start < scheme_length
            && text.get(..scheme_length).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"))
        {
            let text =
                format!("`{source}` makes this a `file:` URL; write `file:` in the flow, or use `{{{{ raw(…) }}}}`");
            return Err(Failure::expression(text));
        }
        if index > 0 && leaves_its_segment(&text, &range, format) {
            let scope = if format == Format::Url { "its place in the URL" } else { "the directory" };
            return Err(Failure::expression(format!("`{source}` is `{}`, which would leave {scope}", &text[range])));
        }
    }
    Ok(text)
}

/// Whether the value at `range` makes a segment such as `..`, which no encoding protects, or an absolute path.
fn leaves_its_segment(text: &str, range: &Range<usize>, format: Format) -> bool {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let (separators, dots): (&[char], &[&str]) = match format {
        Format::Url if before.contains(['?', '#']) => return false,
        Format::Url => (&['/', '?', '#'], &[".", ".."]),
        _ if before.is_empty() && text.starts_with('/') => return true,
        _ => (&['/', '\\'], &[".."]),
    };
    let start = before.rfind(separators).map_or(0, |at| at + 1);
    let end = range.end + after.find(separators).unwrap_or(after.len());
    text[start..end].split(separators).any(|segment| dots.contains(&segment))
}

/// Whether what follows `before` is part of `user:password@host` in a remote path.
fn is_in_authority(before: &str) -> bool {
    before.strip_prefix(SFTP_SCHEME).is_some_and(|rest| !rest.contains('/'))
}

fn is_in_json_string(before: &str) -> bool {
    let (is_in_string, _) = before.bytes().fold((false, false), |(is_in_string, is_escaped), byte| {
        (is_in_string != (byte == b'"' && !is_escaped), byte == b'\\' && !is_escaped)
    });
    is_in_string
}

fn find_xml_context(before: &str) -> XmlContext {
    let open_section =
        before.rsplit_once(CDATA_START).map(|(_, section)| section).filter(|section| !section.contains("]]>"));
    match open_section {
        // SOAP services often take a whole document in a CDATA section, and then parse that too.
        Some(section) if !section.trim_start().starts_with('<') => XmlContext::Cdata,
        _ if before.rfind('<') > before.rfind('>') => XmlContext::Tag,
        _ => XmlContext::Text,
    }
}

/// The step encodes the other characters, since it knows their charset.
fn encode_ascii(text: &str, out: &mut String) {
    for c in text.chars() {
        if c.is_ascii() {
            out.extend(utf8_percent_encode(c.encode_utf8(&mut [0]), RESERVED_IN_URLS));
        } else {
            out.push(c);
        }
    }
}
