//! What can be told about SQL from its tokens alone.

use super::tokens::{Dialect, Token, TokenKind, tokenize};

pub struct Query {
    pub text: String,
    /// None of them is empty.
    pub statements: Vec<Vec<Token>>,
}

fn get_words(statement: &[Token]) -> impl Iterator<Item = &str> + Clone {
    statement.iter().map(Token::get_word).filter(|word| !word.is_empty())
}

fn get_verb(statement: &[Token]) -> &str {
    get_words(statement).next().unwrap_or_default()
}

/// Whether a `;` after these tokens is inside the `BEGIN … END` of a trigger or a function.
fn is_in_body(statement: &[Token]) -> bool {
    let is_routine = |word| ["TRIGGER", "FUNCTION", "PROCEDURE"].contains(&word);
    let has_ended = matches!(statement, [.., before, last] if last.get_word() == "END" && (before.is(';') || before.get_word() == "ATOMIC"));
    get_verb(statement) == "CREATE"
        && get_words(statement).take(5).any(is_routine)
        && get_words(statement).any(|word| word == "BEGIN")
        && !has_ended
}

fn is_pragma(statement: &[Token], name: &str) -> bool {
    get_verb(statement) == "PRAGMA" && statement.iter().take(4).any(|token| token.get_name() == Some(name))
}

fn sets_foreign_keys(statement: &[Token]) -> bool {
    is_pragma(statement, "FOREIGN_KEYS") && statement.iter().any(|token| token.is('=') || token.is('('))
}

impl Query {
    pub fn scan(text: &str, dialect: Dialect) -> Self {
        let mut statements = vec![Vec::new()];
        for token in tokenize(text, dialect) {
            match statements.last_mut() {
                Some(statement) if !token.is(';') || is_in_body(statement) => statement.push(token),
                _ => statements.push(Vec::new()),
            }
        }
        statements.retain(|statement| !statement.is_empty());
        Self { text: text.into(), statements }
    }

    pub fn check(&self) -> Result<(), String> {
        // `'{{1,2},{3,4}}'` is an array, and `'{a}'` may be one.
        let is_placeholder = |token: &Token| {
            let text = &self.text[token.range.clone()];
            token.is('{') || token.kind == TokenKind::Literal && text.starts_with('\'') && text.contains("{{ ")
        };
        let is_prepared_commit = |statement: &Vec<Token>| get_words(statement).take(2).eq(["PREPARE", "TRANSACTION"]);
        let error = if self.statements.is_empty() {
            "`query` is empty"
        } else if self.statements.iter().flatten().any(is_placeholder) {
            "placeholders are not expanded in `query`: write `$1` there, and give the value in `params`"
        } else if self.has_verb(&["BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT"])
            || self.statements.iter().any(is_prepared_commit)
        {
            "each `sql` step is a transaction by itself: leave out BEGIN, COMMIT, END and ROLLBACK"
        } else if self.has_ineffective_pragma() {
            "`PRAGMA foreign_keys` must come first, in the same `query` as the statements that it is for"
        } else {
            return Ok(());
        };
        Err(error.into())
    }

    /// SQLite ignores it inside a transaction, and the next step has another connection.
    fn has_ineffective_pragma(&self) -> bool {
        let is_work = |statement: &Vec<Token>| get_verb(statement) != "PRAGMA";
        match (self.statements.iter().position(is_work), self.statements.iter().rposition(is_work)) {
            (Some(first), Some(last)) => {
                self.statements[first..last].iter().any(|statement| sets_foreign_keys(statement))
            }
            _ => self.statements.iter().any(|statement| sets_foreign_keys(statement)),
        }
    }

    /// Splits the text after the `PRAGMA` statements at its start, which must run before the transaction.
    pub fn split_pragmas(&self) -> (&str, &str) {
        let first = self.statements.iter().find(|statement| get_verb(statement) != "PRAGMA");
        self.text.split_at(first.map_or(0, |statement| statement[0].range.start))
    }

    pub fn checks_foreign_keys(&self) -> bool {
        self.statements.iter().any(|statement| is_pragma(statement, "FOREIGN_KEY_CHECK"))
    }

    pub fn changes(&self) -> bool {
        self.statements.iter().any(|statement| {
            let reads = ["SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN"].contains(&get_verb(statement));
            let writes = |(previous, word)| match word {
                "INTO" | "DELETE" | "NEXTVAL" | "SETVAL" => true,
                "UPDATE" => previous != "FOR" && previous != "KEY",
                _ => false,
            };
            !reads || get_words(statement).zip(get_words(statement).skip(1)).any(writes)
        })
    }

    /// The names that stand before a parenthesis, as PostgreSQL stores them.
    pub fn list_called_names(&self) -> Vec<String> {
        let pairs = self.statements.iter().flat_map(|statement| statement.windows(2));
        let names = pairs
            .filter(|pair| pair[0].get_name().is_some() && pair[1].is('('))
            .map(|pair| &self.text[pair[0].range.clone()]);
        names
            .map(|name| if name.starts_with('"') { name.trim_matches('"').into() } else { name.to_ascii_lowercase() })
            .collect()
    }

    /// The tables that it drops to rename others into their places, without saying whether foreign keys apply.
    pub fn list_rebuilt_tables(&self) -> Vec<&str> {
        let renames = self.statements.iter().any(|statement| get_words(statement).any(|word| word == "RENAME"));
        let applies = renames && !self.statements.iter().any(|statement| sets_foreign_keys(statement));
        let drops =
            self.statements.iter().filter(|statement| applies && get_words(statement).take(2).eq(["DROP", "TABLE"]));
        drops.filter_map(|statement| statement.last()?.get_name()).collect()
    }

    pub fn is_script(&self) -> bool {
        self.statements.len() > 1
    }

    pub fn is_plain(&self) -> bool {
        !self.is_script() && !self.changes()
    }

    pub fn is_call(&self) -> bool {
        !self.is_script() && self.has_verb(&["CALL"])
    }

    /// Whether databases refuse it inside a transaction, or it may commit by itself.
    pub fn stands_alone(&self) -> bool {
        let is_special = |word| ["CONCURRENTLY", "DATABASE", "SYSTEM", "TABLESPACE"].contains(&word);
        let alters_server = self.has_verb(&["CREATE", "DROP", "ALTER", "REINDEX"])
            && self.statements.iter().any(|statement| get_words(statement).take(4).any(is_special));
        !self.is_script() && (alters_server || self.has_verb(&["VACUUM", "CALL", "PRAGMA"]))
    }

    /// Whether it leaves state on a SQLite connection, which the next step must not inherit.
    pub fn leaves_state(&self) -> bool {
        let is_temporary = |token: &Token| matches!(token.get_name(), Some("TEMP" | "TEMPORARY"));
        self.has_verb(&["PRAGMA", "ATTACH"])
            || self.has_verb(&["CREATE"]) && self.statements.iter().flatten().any(is_temporary)
    }

    /// Whether MySQL undoes all of it on a rollback. Most other statements commit by themselves.
    pub fn is_transactional_in_mysql(&self) -> bool {
        let verbs = [
            "SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN", "INSERT", "UPDATE", "DELETE", "REPLACE", "DO",
            "SET",
        ];
        let sets_autocommit = self
            .statements
            .iter()
            .any(|statement| get_verb(statement) == "SET" && get_words(statement).any(|word| word == "AUTOCOMMIT"));
        !sets_autocommit && self.statements.iter().all(|statement| verbs.contains(&get_verb(statement)))
    }

    fn has_verb(&self, verbs: &[&str]) -> bool {
        self.statements.iter().any(|statement| verbs.contains(&get_verb(statement)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_commit_gets_through() {
        for query in [
            "insert into t values (1); END",
            "select 1; abort",
            "select 1; prepare transaction 'a'",
            "select E'a''\\''; commit",
            "select 1 as a$b$; commit; select $b$",
            "select $a1$'$a1$; commit",
            "/* /* */ ' */ commit",
            "create trigger a after insert on t begin select 1; end; end",
        ] {
            assert!(
                Query::scan(query, Dialect::Standard).check().is_err_and(|text| text.contains("transaction by itself")),
                "{query}"
            );
        }
    }

    #[test]
    fn the_body_of_a_trigger_or_a_function_is_part_of_its_statement() {
        for query in [
            "create trigger a after insert on t begin update t set n = case when 1 then 2 end; delete from u; end;",
            "create or replace function f() returns int begin atomic select 1; end",
            "create function f() returns int as $$ begin commit; end $$ language plpgsql",
        ] {
            let query = Query::scan(query, Dialect::Standard);
            assert_eq!((query.check(), query.is_script()), (Ok(()), false), "{}", query.text);
        }
    }

    #[test]
    fn no_sequence_of_fragments_causes_a_panic() {
        let fragments: Vec<_> =
            "' \" ` $ $1 $a$ ? ?99999999999999999999 E' \\ /* */ -- \n ; ( ) [ ] , = é in not end begin \
                                 create trigger pragma insert into values t"
                .split(' ')
                .collect();
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..50_000 {
            let parts = (0..random.usize(..10))
                .flat_map(|_| [fragments[random.usize(..fragments.len())], &" "[random.usize(..2)..]]);
            let query = Query::scan(&parts.collect::<String>(), [Dialect::Standard, Dialect::MySql][round % 2]);
            let (before, after) = query.split_pragmas();
            assert_eq!([before, after].concat(), query.text);
            assert!(query.check().is_err() || !query.statements.is_empty());
            _ = (query.changes(), query.expand_lists(&[serde_json::json!([1])], true), query.find_targets(0));
            _ = super::super::mysql_values::bind_params(&query, &[serde_json::json!([1])]);
        }
    }
}
