//! What the place of a parameter in a statement says about its value.

use super::query::Query;
use super::tokens::{Token, TokenKind};
use serde_json::Value;

/// The column that a parameter is stored in or compared with.
#[derive(Debug, PartialEq)]
pub enum Target<'a> {
    Named(&'a str),
    /// In an `INSERT` into this table without a list of columns.
    Positional(&'a str, usize),
}

/// The index of the parenthesis around the token at `index`, and how many commas are between them.
fn find_enclosing(tokens: &[Token], index: usize) -> Option<(usize, usize)> {
    let (mut depth, mut comma_count) = (0, 0);
    let opening = tokens[..index].iter().rposition(|token| {
        comma_count += usize::from(depth == 0 && token.is(','));
        depth += i32::from(token.is(')')) - i32::from(token.is('('));
        depth < 0
    });
    Some((opening?, comma_count))
}

fn is_list_element(tokens: &[Token], index: usize) -> bool {
    let is_any = |token: Option<&Token>, symbols: [char; 2]| {
        token.is_some_and(|token| symbols.iter().any(|symbol| token.is(*symbol)))
    };
    is_any(tokens[..index].last(), ['(', ',']) && is_any(tokens.get(index + 1), [')', ','])
}

impl Query {
    pub fn get_tokens(&self) -> &[Token] {
        self.statements.first().map_or(&[], Vec::as_slice)
    }

    /// Rewrites each `IN ($1)` whose value is a list, since a database would compare with the list as one value.
    pub fn expand_lists(&self, params: &[Value], is_postgres: bool) -> Result<String, String> {
        let (tokens, mut expanded, mut done) = (self.get_tokens(), String::new(), 0);
        for (index, token) in tokens.iter().enumerate() {
            let is_list =
                matches!(token.kind, TokenKind::Parameter(number) if params.get(number).is_some_and(Value::is_array));
            let opening = (is_list && is_list_element(tokens, index)).then(|| find_enclosing(tokens, index)).flatten();
            let Some(before) = opening.map(|(opening, _)| &tokens[..opening]) else { continue };
            let (parameter, is_alone) =
                (&self.text[token.range.clone()], before.len() + 1 == index && tokens[index + 1].is(')'));
            let (start, operator) = match before {
                [.., not, last] if not.get_word() == "NOT" && last.get_word() == "IN" => (not.range.start, "<> ALL"),
                [.., last] if last.get_word() == "IN" => (last.range.start, "= ANY"),
                _ => continue,
            };
            match (is_alone, is_postgres) {
                (false, _) => return Err(format!("`{parameter}` is a list, so it must stand alone in `IN (…)`")),
                (_, true) => expanded.extend([&self.text[done..start], operator, " (", parameter]),
                _ => expanded.extend([
                    &self.text[done..token.range.start],
                    "SELECT value FROM json_each(",
                    parameter,
                    ")",
                ]),
            }
            done = token.range.end;
        }
        Ok(expanded + &self.text[done..])
    }

    /// Whether the token at `index` is an element of `IN (…)`.
    pub fn is_in_list(&self, index: usize) -> bool {
        let tokens = self.get_tokens();
        let opening = find_enclosing(tokens, index).filter(|_| is_list_element(tokens, index));
        opening.and_then(|(opening, _)| tokens[..opening].last()).is_some_and(|before| before.get_word() == "IN")
    }

    /// Whether the token at `index` is stored in a column, or compared with one.
    pub fn meets_column(&self, index: usize) -> bool {
        let tokens = self.get_tokens();
        find_compared_column(tokens, index).or_else(|| find_inserted_column(tokens, index)).is_some()
    }

    /// The target of each use of the parameter at this index of `params`.
    pub fn find_targets(&self, number: usize) -> Vec<Option<Target<'_>>> {
        let tokens = self.get_tokens();
        let uses = (0..tokens.len()).filter(|index| tokens[*index].kind == TokenKind::Parameter(number));
        uses.map(|index| find_compared_column(tokens, index).or_else(|| find_inserted_column(tokens, index))).collect()
    }

    /// The names in the statement. Its tables are among them.
    pub fn get_names(&self) -> Vec<&str> {
        self.statements.iter().flatten().filter_map(Token::get_name).collect()
    }
}

/// As in `set total = $1` and `where total <> $1`, but not `total = $1 * 2`.
fn find_compared_column(tokens: &[Token], index: usize) -> Option<Target<'_>> {
    let operator_length =
        tokens[..index].iter().rev().take_while(|token| "=<>!".chars().any(|symbol| token.is(symbol))).count();
    let [.., before, column] = &tokens[..index - operator_length] else { return None };
    let is_arithmetic = |token: &Token| "+-*/%|".chars().any(|symbol| token.is(symbol));
    let is_plain = operator_length > 0 && !is_arithmetic(before) && !tokens.get(index + 1).is_some_and(is_arithmetic);
    column.get_name().filter(|_| is_plain).map(Target::Named)
}

/// As in `insert into t (a, b) values ($1, $2)`.
fn find_inserted_column(tokens: &[Token], index: usize) -> Option<Target<'_>> {
    let (opening, position) = find_enclosing(tokens, index).filter(|_| is_list_element(tokens, index))?;
    let values = tokens[..opening].iter().rposition(|token| token.get_word() == "VALUES")?;
    if values + 1 != opening && !(tokens[opening - 1].is(',') && find_enclosing(tokens, opening).is_none()) {
        return None;
    }
    match &tokens[..values] {
        [.., last] if last.is(')') => {
            let (columns, _) = find_enclosing(tokens, values - 1)?;
            tokens[..values].get(columns + 1 + 2 * position)?.get_name().map(Target::Named)
        }
        before => Some(Target::Positional(before.last()?.get_name()?, position)),
    }
}
