//! Statements and rows, the same for both databases.

use retoma_mask::{Masked, Sealed};

/// A statement with `$1`-style parameters. It may use `{for_update}` and `{skip_locked}`, which only PostgreSQL needs,
/// and `{random}`, a natural number.
///
/// Only SQLite runs what is between `/*+` and `+*/`. Having no statistics, it would often read all the rows of a run through
/// the primary key, so such a hint names the index.
#[derive(Debug)]
pub struct Statement {
    pub text: &'static str,
    pub params: Vec<Cell>,
}

macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::sql::Statement { text: $text, params: vec![$($param.into()),*] }
    };
}
pub(crate) use sql;

#[derive(Clone, Debug, Default)]
pub enum Cell {
    #[default]
    Null,
    Number(i64),
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Debug, Default)]
pub struct Reply {
    pub rows: Vec<Row>,
    /// Rows changed or returned.
    pub count: u64,
}

/// Its cells are taken in order.
#[derive(Debug)]
pub struct Row(pub std::vec::IntoIter<Cell>);

impl Row {
    pub fn maybe_number(&mut self) -> Option<u64> {
        if let Cell::Number(number) = self.0.next()? { Some(number as u64) } else { None }
    }

    pub fn maybe_text(&mut self) -> Option<String> {
        if let Cell::Text(text) = self.0.next()? { Some(text) } else { None }
    }

    pub fn maybe_bytes(&mut self) -> Option<Vec<u8>> {
        if let Cell::Bytes(bytes) = self.0.next()? { Some(bytes) } else { None }
    }

    pub fn number(&mut self) -> u64 {
        self.maybe_number().unwrap_or_default()
    }

    pub fn text(&mut self) -> String {
        self.maybe_text().unwrap_or_default()
    }

    pub fn masked(&mut self) -> Masked<String> {
        Masked::from_store(self.text())
    }

    pub fn sealed(&mut self) -> Option<Sealed> {
        self.maybe_bytes().map(Sealed::from_store)
    }
}

impl From<u64> for Cell {
    fn from(number: u64) -> Self {
        Self::Number(i64::try_from(number).unwrap_or(i64::MAX))
    }
}

impl From<bool> for Cell {
    fn from(truth: bool) -> Self {
        Self::Number(truth.into())
    }
}

/// PostgreSQL's text cannot hold a NUL, and one bad name must not fail the runs that share its transaction.
impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        if text.contains('\0') { text.as_str().into() } else { Self::Text(text) }
    }
}

impl From<Masked<String>> for Cell {
    fn from(text: Masked<String>) -> Self {
        text.into_inner().into()
    }
}

impl From<Sealed> for Cell {
    fn from(sealed: Sealed) -> Self {
        Self::Bytes(sealed.into_bytes())
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
