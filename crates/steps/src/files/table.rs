//! Rows that have been checked as a whole, and are then read one by one.

use super::{Problem, ROW_SIZE};
use serde_json::Value;

/// About what a value takes in memory, beyond its text and its key's.
const VALUE_BYTES: usize = 128;

/// A row, after the number that a spreadsheet or an editor shows beside it.
pub type NumberedRow = (Option<u64>, Value);

/// What a first pass over a table has found. A record is any line below the header that is not blank.
#[derive(Default)]
pub struct Outline {
    pub record_count: u64,
    /// The indexes of the records that are not rows, in rising order.
    pub skipped: Vec<u64>,
    /// Estimates of memory.
    pub total_bytes: usize,
    pub max_row_bytes: usize,
    /// Guesses about the file that its user should know of.
    pub notes: Vec<String>,
}

impl Outline {
    /// `text_bytes` is the length of the row's keys and values.
    pub fn add_row(&mut self, text_bytes: usize, value_count: usize) {
        let bytes = text_bytes + VALUE_BYTES * value_count.max(1);
        self.record_count += 1;
        self.total_bytes = self.total_bytes.saturating_add(bytes);
        self.max_row_bytes = self.max_row_bytes.max(bytes);
    }

    pub fn skip_record(&mut self) {
        self.skipped.push(self.record_count);
        self.record_count += 1;
    }

    pub fn count_rows(&self) -> u64 {
        self.record_count - self.skipped.len() as u64
    }
}

pub fn describe_long_row(line: u64) -> Problem {
    format!("line {line} is longer than {ROW_SIZE}").into()
}

pub struct Table {
    pub outline: Outline,
    /// How many records have been read. A cursor holds this, so it stays true whichever of them are skipped.
    pub position: u64,
    records: Box<dyn Iterator<Item = Result<NumberedRow, Problem>> + Send>,
}

impl Table {
    pub fn new(outline: Outline, records: impl Iterator<Item = Result<NumberedRow, Problem>> + Send + 'static) -> Self {
        Self { outline, position: 0, records: Box::new(records) }
    }

    pub fn from_rows(rows: Vec<Value>) -> Self {
        let outline = Outline { record_count: rows.len() as u64, ..Outline::default() };
        Self::new(outline, rows.into_iter().map(|row| Ok((None, row))))
    }

    pub fn read_record(&mut self) -> Option<Result<NumberedRow, Problem>> {
        self.records.next().inspect(|_| self.position += 1)
    }
}

impl Iterator for Table {
    type Item = Result<NumberedRow, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let is_skipped = self.outline.skipped.binary_search(&self.position).is_ok();
            match self.read_record()? {
                Ok(_) if is_skipped => {}
                row => return Some(row),
            }
        }
    }
}
