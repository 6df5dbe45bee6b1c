//! Splits SQL of any database into tokens.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub enum TokenKind {
    /// A keyword, a name or a number, in upper case.
    Word(String),
    /// A name in quotes or brackets, in upper case.
    QuotedName(String),
    Literal,
    /// `$2`, `?2` or `?`, with its index in `params`.
    Parameter(usize),
    Symbol(char),
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub range: Range<usize>,
}

impl Token {
    /// Empty unless it is a word.
    pub fn get_word(&self) -> &str {
        if let TokenKind::Word(word) = &self.kind { word } else { "" }
    }

    pub fn get_name(&self) -> Option<&str> {
        if let TokenKind::Word(name) | TokenKind::QuotedName(name) = &self.kind { Some(name) } else { None }
    }

    pub fn is(&self, symbol: char) -> bool {
        self.kind == TokenKind::Symbol(symbol)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// PostgreSQL and SQLite.
    Standard,
    MySql,
}

/// Leaves out comments and white space.
pub fn tokenize(sql: &str, dialect: Dialect) -> Vec<Token> {
    let (mut tokens, mut start, mut parameter_count) = (Vec::new(), 0, 0);
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let get_quoted = |length: usize| {
            let name = rest[1..length].strip_suffix(['"', '`', ']']).unwrap_or_default();
            (length, Some(TokenKind::QuotedName(name.to_uppercase())))
        };
        let is_mysql = dialect == Dialect::MySql;
        let (length, kind) = match first {
            '#' if is_mysql => (measure_through(rest, 1, "\n"), None),
            '-' if is_mysql && !rest.get(2..).is_some_and(|after| after.starts_with(char::is_whitespace)) => {
                (1, Some(TokenKind::Symbol('-')))
            }
            '/' if is_mysql && rest.starts_with("/*") => (measure_through(rest, 2, "*/"), None),
            '\'' | '"' if is_mysql => (measure_escaped_text(rest, 1, first), Some(TokenKind::Literal)),
            '-' if rest.starts_with("--") => (measure_through(rest, 2, "\n"), None),
            '/' if rest.starts_with("/*") => (measure_comment(rest), None),
            'E' | 'e' if rest[1..].starts_with('\'') => (measure_escaped_text(rest, 2, '\''), Some(TokenKind::Literal)),
            '\'' => (measure_through(rest, 1, "'"), Some(TokenKind::Literal)),
            '"' | '`' => get_quoted(measure_through(rest, 1, &rest[..1])),
            // In PostgreSQL a bracket starts a subscript or an array, which a plain name cannot be told from.
            '[' if let Some(length) = measure_bracketed_name(rest) => get_quoted(length),
            '$' if let Some(tag) = find_dollar_tag(rest) => {
                (measure_through(rest, tag.len(), tag), Some(TokenKind::Literal))
            }
            '$' | '?' => {
                let length = rest[1..].find(|c: char| !c.is_ascii_digit()).map_or(rest.len(), |count| count + 1);
                let number = rest[1..length].parse().unwrap_or(parameter_count + 1).min(usize::from(u16::MAX));
                parameter_count = parameter_count.max(number);
                (length, Some(TokenKind::Parameter(number.saturating_sub(1))))
            }
            _ if is_word(first) => {
                let length = rest.find(|c| !is_word(c) && c != '$').unwrap_or(rest.len());
                (length, Some(TokenKind::Word(rest[..length].to_uppercase())))
            }
            _ => (first.len_utf8(), (!first.is_whitespace()).then_some(TokenKind::Symbol(first))),
        };
        tokens.extend(kind.map(|kind| Token { kind, range: start..start + length }));
        start += length;
    }
    tokens
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of `text` through the first `end` at or after `from`.
fn measure_through(text: &str, from: usize, end: &str) -> usize {
    text[from..].find(end).map_or(text.len(), |index| from + index + end.len())
}

/// PostgreSQL's comments nest. One that would then never close is SQLite's.
fn measure_comment(text: &str) -> usize {
    let (mut depth, mut index) = (0, 0);
    while let Some(pair) = text.as_bytes().get(index..index + 2) {
        let change = i32::from(pair == b"/*") - i32::from(pair == b"*/");
        (depth, index) = (depth + change, index + if change == 0 { 1 } else { 2 });
        if depth == 0 {
            return index;
        }
    }
    measure_through(text, 2, "*/")
}

/// The length of MySQL's `'it\'s'`, or of PostgreSQL's `E'it\'s'`, whose content starts at `from`.
fn measure_escaped_text(text: &str, from: usize, quote: char) -> usize {
    let (mut characters, length) = (text.char_indices().skip(from).peekable(), text.len());
    while let Some((index, c)) = characters.next() {
        match c {
            '\\' => _ = characters.next(),
            _ if c == quote && characters.next_if(|(_, next)| *next == quote).is_none() => return index + 1,
            _ => {}
        }
    }
    length
}

fn measure_bracketed_name(text: &str) -> Option<usize> {
    let end = 1 + text[1..].find(|c| !is_word(c) && c != ' ')?;
    text[end..].starts_with(']').then_some(end + 1)
}

/// The `$$` or `$body1$` that `text` starts with.
fn find_dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + text[1..].find(|c| !is_word(c))?;
    (text[end..].starts_with('$') && !text[1..].starts_with(|c: char| c.is_ascii_digit())).then(|| &text[..=end])
}
