//! The part of JavaScript that has only names, members, literals and operators.

use crate::reads::is_word;

pub const ORDERINGS: [&str; 4] = ["<=", ">=", "<", ">"];
/// From the loosest to the tightest. JavaScript does not let `??` mix with `||` or `&&`.
const OPERATORS: [&[&str]; 6] =
    [&["??", "||"], &["&&"], &["===", "!==", "==", "!="], &ORDERINGS, &["+", "-"], &["*", "/", "%"]];
const MAX_DEPTH: usize = 32;
/// A chain of operators is as deep as it is long.
const MAX_TOKEN_COUNT: usize = 1000;

#[derive(Clone, Debug)]
pub enum Expression {
    /// A name, a number or a string, as written.
    Atom(String),
    Group(Box<Self>),
    Unary(&'static str, Box<Self>),
    /// With the source of each operand.
    Binary(&'static str, Box<[(Self, String); 2]>),
    Conditional(Box<[Self; 3]>),
    Members(Box<Self>, Vec<Member>),
}

#[derive(Clone, Debug)]
pub struct Member {
    pub is_optional: bool,
    pub key: Key,
}

#[derive(Clone, Debug)]
pub enum Key {
    Name(String),
    Computed(Expression),
}

impl Expression {
    /// `None` for any other syntax, such as a call.
    pub fn parse(source: &str) -> Option<Self> {
        let mut parser = Parser { rest: source, token_count: 0 };
        parser.parse_conditional(0).filter(|_| parser.rest.trim().is_empty())
    }

    /// Its names and literals, without the names of members.
    pub fn list_atoms(&self) -> Vec<&str> {
        match self {
            Self::Atom(source) => vec![source],
            Self::Group(inner) | Self::Unary(_, inner) => inner.list_atoms(),
            Self::Binary(_, operands) => operands.iter().flat_map(|(operand, _)| operand.list_atoms()).collect(),
            Self::Conditional(parts) => parts.iter().flat_map(Self::list_atoms).collect(),
            Self::Members(base, members) => {
                let keys = members.iter().filter_map(|member| match &member.key {
                    Key::Computed(key) => Some(key),
                    Key::Name(_) => None,
                });
                keys.chain([&**base]).flat_map(Self::list_atoms).collect()
            }
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    token_count: usize,
}

impl<'a> Parser<'a> {
    fn take(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let rest = self.rest.trim_start();
        let is_unsupported = self.token_count >= MAX_TOKEN_COUNT || rest.starts_with("++") || rest.starts_with("--");
        let token = choices.iter().find(|choice| rest.starts_with(**choice)).filter(|_| !is_unsupported)?;
        (self.rest, self.token_count) = (&rest[token.len()..], self.token_count + 1);
        Some(token)
    }

    fn parse_conditional(&mut self, depth: usize) -> Option<Expression> {
        let condition = self.parse_binary(0, depth)?;
        if self.take(&["?"]).is_none() {
            return Some(condition);
        }
        let branches = [condition, self.parse_enclosed(depth, ":")?, self.parse_conditional(depth + 1)?];
        Some(Expression::Conditional(branches.into()))
    }

    fn parse_binary(&mut self, level: usize, depth: usize) -> Option<Expression> {
        let Some(&operators) = OPERATORS.get(level) else { return self.parse_operand(depth) };
        let get_source = |start: &str, rest: &str| start[..start.len() - rest.len()].trim().to_owned();
        let start = self.rest;
        let mut left = self.parse_binary(level + 1, depth)?;
        while let (end, Some(operator)) = (self.rest, self.take(operators)) {
            let middle = self.rest;
            let right = (self.parse_binary(level + 1, depth)?, get_source(middle, self.rest));
            left = Expression::Binary(operator, [(left, get_source(start, end)), right].into());
            // `a < b < c` does not mean what it seems to.
            if operators == ORDERINGS {
                break;
            }
        }
        Some(left)
    }

    fn parse_operand(&mut self, depth: usize) -> Option<Expression> {
        if depth >= MAX_DEPTH {
            return None;
        } else if let Some(operator) = self.take(&["!", "-", "+"]) {
            return Some(Expression::Unary(operator, self.parse_operand(depth + 1)?.into()));
        }
        let base = match self.take(&["("]) {
            Some(_) => Expression::Group(self.parse_enclosed(depth, ")")?.into()),
            None => Expression::Atom(self.parse_atom()?.into()),
        };
        let mut members = Vec::new();
        while let Some(opening) = self.take(&["?.[", "[", "?.", "."]) {
            let key = match opening.ends_with('[') {
                true => Key::Computed(self.parse_enclosed(depth, "]")?),
                false => Key::Name(self.parse_atom().filter(|name| !name.starts_with(char::is_numeric))?.into()),
            };
            members.push(Member { is_optional: opening.starts_with('?'), key });
        }
        Some(if members.is_empty() { base } else { Expression::Members(base.into(), members) })
    }

    fn parse_enclosed(&mut self, depth: usize, closing: &'static str) -> Option<Expression> {
        let inner = self.parse_conditional(depth + 1)?;
        self.take(&[closing]).map(|_| inner)
    }

    fn parse_atom(&mut self) -> Option<&'a str> {
        let rest = self.rest.trim_start();
        let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
        let length = match rest.chars().next()? {
            quote @ ('\'' | '"') => {
                let mut is_escaped = false;
                2 + rest[1..].find(|c| {
                    let closes = c == quote && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    closes
                })?
            }
            _ => rest.find(|c| !(is_word(c) || is_number && c == '.')).unwrap_or(rest.len()),
        };
        let atom;
        (atom, self.rest) = rest.split_at(length);
        // The sign in `1e-3` would be taken for an operator.
        (!atom.is_empty() && !(is_number && atom.ends_with(['e', 'E']))).then_some(atom)
    }
}
