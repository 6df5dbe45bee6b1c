//! Finds the header of a table, and turns cells into rows. CSV files and sheets share these rules.

use super::totals::parse_amount;
use serde_json::{Map, Value};
use std::collections::{HashMap, HashSet};

/// How many rows are looked at to find the header.
pub const SAMPLE_ROWS: usize = 50;
pub const LONGEST_TITLE: usize = 12;

/// One of the first rows of a table that are not blank.
pub struct Line {
    pub number: u64,
    pub cells: Vec<String>,
    pub after_blank: bool,
}

/// Old Windows programs end a file with Ctrl-Z.
pub fn is_blank(cell: &str) -> bool {
    cell.chars().all(|c| c.is_whitespace() || c == '\u{1a}')
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !is_blank(cell)).count()
    }

    /// Whether a space follows each separator, as in `a, b, c`.
    pub fn is_spaced(&self) -> bool {
        self.cells.len() > 1 && self.cells[1..].iter().all(|cell| cell.starts_with(' '))
    }

    fn has_gap(&self) -> bool {
        self.cells[..self.extent()].iter().skip_while(|cell| is_blank(cell)).any(|cell| is_blank(cell))
    }

    /// The number of cells up to the last filled one.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
    }
}

/// The index of the header: the first line, unless what stands above a later one is plainly a title.
pub fn find(sample: &[Line]) -> usize {
    let most_filled = sample.iter().map(Line::filled).max().unwrap_or(0);
    let mut candidates = (1..sample.len().min(LONGEST_TITLE)).filter(|&at| sample[at].filled() * 2 > most_filled);
    candidates.rfind(|&at| is_title(&sample[..at], &sample[at], &sample[at + 1..])).unwrap_or(0)
}

fn is_title(above: &[Line], header: &Line, below: &[Line]) -> bool {
    let title_extent = above.iter().map(Line::extent).max().unwrap_or(0);
    let title_cells = above.iter().map(Line::filled).max().unwrap_or(0);
    // A title may reach across the table, as with a page number at the right, if it has gaps and stands apart.
    let is_narrow = |line: &Line| line.extent() < header.extent() || line.has_gap() && header.after_blank;
    let narrower = above.iter().all(is_narrow) && title_cells < header.filled();
    let wider_rows = below.iter().filter(|line| line.extent() > title_extent || line.filled() > title_cells).count();

    // Lines of several cells might be a header themselves, so it takes a plainer one to overrule them.
    let mut names = header.cells.iter().filter(|cell| !is_blank(cell));
    let is_digit = |c: char| c.is_ascii_digit();
    let has_names = match title_cells {
        1 => names.any(|name| !name.contains(is_digit)),
        _ => names.all(|name| !name.trim_start().starts_with(is_digit)),
    };

    let padded = title_cells * 2 <= header.filled() && above.iter().all(|line| line.cells.len() >= header.extent());
    // With nothing to set it apart, a title and its header look like one column of `Silva, Ana`.
    let lone_cells = title_cells == 1 && !header.is_spaced() && (!below.is_empty() || header.filled() > 2);
    narrower && has_names && wider_rows * 2 >= below.len() && (header.after_blank || padded || lone_cells)
}

#[derive(Clone, Copy, PartialEq)]
enum CellKind {
    Text,
    Year,
    Amount,
    /// Digits and punctuation, as in a date or a taxpayer's number.
    Code,
    Email,
}

fn classify_cell(cell: &str) -> Option<CellKind> {
    Some(match cell.trim() {
        "" => return None,
        cell if cell.len() == 4 && cell.parse().is_ok_and(|year: u16| (1900..2100).contains(&year)) => CellKind::Year,
        cell if parse_amount(cell).is_some() => CellKind::Amount,
        cell if cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic) => CellKind::Code,
        cell if cell.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.')) => {
            CellKind::Email
        }
        _ => CellKind::Text,
    })
}

/// Whether each cell is of a kind that its column has below, and one of them is no plain text.
pub fn looks_like_data(header: &Line, below: &[Line]) -> bool {
    let kinds = header.cells.iter().enumerate().filter_map(|(column, cell)| Some((column, classify_cell(cell)?)));
    let is_like_column = |(column, kind): (usize, CellKind)| {
        let mut others = below.iter().filter_map(|line| classify_cell(line.cells.get(column)?)).peekable();
        others.peek().is_none() || others.any(|other| other == kind)
    };
    kinds.clone().any(|(_, kind)| kind != CellKind::Text) && kinds.clone().all(is_like_column)
}

/// The columns of a table. One without a name is kept only if it holds a value.
pub struct Columns {
    names: Vec<String>,
    kept: Vec<bool>,
}

impl Columns {
    pub fn new(header: &[String]) -> Self {
        let names: Vec<_> = header.iter().map(|name| name.trim().to_owned()).collect();
        Self { kept: names.iter().map(|name| !name.is_empty()).collect(), names }
    }

    pub fn saw_value_in(&mut self, column: usize) {
        if column >= self.kept.len() {
            self.kept.resize(column + 1, false);
            self.names.resize(column + 1, String::new());
        }
        self.kept[column] = true;
    }

    pub fn count(&self) -> usize {
        self.kept.len()
    }

    /// A key for each column: `column_3` where there is no name, and `name_2` where it is taken.
    pub fn keys(&self) -> Vec<String> {
        let named: HashSet<_> = self.names.iter().collect();
        let mut next_suffix = HashMap::new();
        let key = |(at, name): (usize, &String)| {
            let name = if name.is_empty() { format!("column_{}", at + 1) } else { name.clone() };
            let suffix = next_suffix.entry(name.clone()).or_insert(0);
            loop {
                *suffix += 1;
                let key = if *suffix == 1 { name.clone() } else { format!("{name}_{suffix}") };
                if *suffix == 1 || !named.contains(&key) {
                    return key;
                }
            }
        };
        self.names.iter().enumerate().map(key).collect()
    }

    /// What was guessed about the header on this line.
    pub fn notes(&self, line: u64, below_title: bool) -> Vec<String> {
        let title = below_title.then(|| format!("took line {line} as the header and what is above it as a title"));
        let unnamed = (0..self.names.len()).find(|at| self.kept[*at] && self.names[*at].is_empty()).map(|at| at + 1);
        let unnamed = unnamed.map(|n| format!("line {line} has no name for column {n}, so it is `column_{n}`"));
        title.into_iter().chain(unnamed).map(|note| note + "; `header` chooses another line").collect()
    }

    pub fn into_row_maker(self) -> RowMaker {
        let kept = self.keys().into_iter().enumerate().filter(|(at, _)| self.kept[*at]);
        let (columns, template) = kept.map(|(at, key)| (at, (key, Value::Null))).unzip();
        RowMaker { columns, template }
    }
}

pub struct RowMaker {
    columns: Vec<usize>,
    /// Cloned for each row, which spares hashing its keys.
    template: Map<String, Value>,
}

impl RowMaker {
    pub fn row(&self, mut cell: impl FnMut(usize) -> Value) -> Value {
        let mut row = self.template.clone();
        row.values_mut().zip(&self.columns).for_each(|(value, column)| *value = cell(*column));
        row.into()
    }
}
