//! Escapes text for XML and HTML.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XmlContext {
    Text,
    /// In an attribute, where a parser would turn a line break or a tab into a space.
    Tag,
    Cdata,
}

/// An error reads as the end of a sentence about the text.
pub fn escape_xml(text: &str, context: XmlContext, out: &mut String) -> Result<(), String> {
    let is_forbidden = |c: &char| *c < ' ' && !matches!(c, '\t' | '\n' | '\r') || matches!(c, '\u{fffe}' | '\u{ffff}');
    if let Some(forbidden) = text.chars().find(is_forbidden) {
        return Err(format!("holds the character U+{:04X}, which XML cannot hold", u32::from(forbidden)));
    }
    for c in text.chars() {
        match (c, context) {
            // Each `]` ends its section, so that no `]]>` can form with the text around the value.
            (']', XmlContext::Cdata) => out.push_str("]]]><![CDATA["),
            ('>', XmlContext::Cdata) if out.ends_with("]]") => out.push_str("]]><![CDATA[>"),
            (_, XmlContext::Cdata) => out.push(c),
            ('\r', _) | ('\n' | '\t', XmlContext::Tag) => out.push_str(&format!("&#{};", u32::from(c))),
            _ => push_html_character(c, out),
        }
    }
    Ok(())
}

pub fn escape_html(text: &str, out: &mut String) {
    text.chars().for_each(|c| push_html_character(c, out));
}

fn push_html_character(c: char, out: &mut String) {
    match c {
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        '"' => out.push_str("&quot;"),
        '\'' => out.push_str("&#39;"),
        _ => out.push(c),
    }
}
