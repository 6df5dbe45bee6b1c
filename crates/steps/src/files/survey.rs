//! Decides which records below a header are rows. CSV files and sheets share these rules.

use super::Problem;
use super::csv_layout::Hints;
use super::header::{Columns, Line, is_blank, looks_like_data};
use super::read::{ShortRows, Totals};
use super::table::Outline;
use super::totals::{Sums, Verdict};
use retoma_model::counted;

pub struct Survey<'a> {
    hints: &'a Hints,
    header: &'a Line,
    pub columns: Columns,
    key_bytes: usize,
    sums: Sums,
    outline: Outline,
    /// For each kind of record that was skipped: its name, its first line, and their number.
    skipped_kinds: Vec<(&'static str, u64, u64)>,
}

impl<'a> Survey<'a> {
    /// `below` are the first lines under the header.
    pub fn new(header: &'a Line, below: &[Line], hints: &'a Hints) -> Result<Self, Problem> {
        if hints.header_line.is_none() && hints.columns.is_empty() && looks_like_data(header, below) {
            let line = header.number;
            return Err(format!(
                "line {line} looks like data, not a header; name the columns with `columns`, or say `header: {line}`"
            )
            .into());
        }
        let (columns, key_bytes) = (Columns::new(&header.cells), header.cells.iter().map(String::len).sum());
        let (sums, outline, skipped_kinds) = Default::default();
        Ok(Self { hints, header, columns, key_bytes, sums, outline, skipped_kinds })
    }

    /// Takes the next record that is not blank. `get_line` may be slow.
    pub fn add<'c>(
        &mut self,
        cells: impl ExactSizeIterator<Item = &'c str> + Clone,
        is_short: bool,
        get_line: impl FnOnce() -> Result<u64, Problem>,
    ) -> Result<(), Problem> {
        let verdict =
            if self.hints.totals == Some(Totals::Keep) { Verdict::Row } else { self.sums.judge(cells.clone()) };
        let skipped_kind = match (verdict, self.hints.short_rows) {
            _ if self.is_header(cells.clone()) => "repeat of the header",
            (Verdict::Totals, _) => "line of totals",
            (Verdict::MaybeTotals, _) if self.hints.totals == Some(Totals::Skip) => "line of totals",
            (_, ShortRows::Skip) if is_short => "short row",
            (Verdict::MaybeTotals, _) => {
                let line = get_line()?;
                return Err(
                    format!("line {line} looks like a line of totals; say `totals: skip` or `totals: keep`").into()
                );
            }
            (_, ShortRows::Error) if is_short => {
                let (line, count) = (get_line()?, counted(cells.len() as u64, "cell"));
                return Err(format!(
                    "line {line} has {count}, but the header (line {}) has {}; mend the line, say `short_rows: skip` or \
                     `short_rows: pad`, or set `header` or `separator`",
                    self.header.number,
                    self.header.extent()
                )
                .into());
            }
            (Verdict::Row, _) => {
                self.add_row(cells);
                return Ok(());
            }
        };
        if verdict != Verdict::Row {
            self.sums.end_section();
        }
        self.outline.skip_record();
        match self.skipped_kinds.iter_mut().find(|(kind, ..)| *kind == skipped_kind) {
            Some((.., count)) => *count += 1,
            None => self.skipped_kinds.push((skipped_kind, get_line()?, 1)),
        }
        Ok(())
    }

    /// A file that was joined from several has the byte order mark of each.
    fn is_header<'c>(&self, cells: impl Iterator<Item = &'c str>) -> bool {
        let mut cells = cells.map(|cell| cell.trim_start_matches('\u{feff}').trim());
        let mut names = self.header.cells[..self.header.extent()].iter();
        names.all(|name| cells.next().is_some_and(|cell| cell.eq_ignore_ascii_case(name.trim()))) && cells.all(is_blank)
    }

    fn add_row<'c>(&mut self, cells: impl Iterator<Item = &'c str> + Clone) {
        self.sums.add_row(cells.clone());
        let mut text_bytes = self.key_bytes;
        for (column, cell) in cells.enumerate() {
            text_bytes += cell.len();
            if !is_blank(cell) {
                self.columns.saw_value_in(column);
            }
        }
        self.outline.add_row(text_bytes, self.columns.count());
    }

    pub fn finish(mut self, has_title: bool) -> (Outline, Columns) {
        self.outline.notes = self.columns.notes(self.header.number, has_title);
        self.outline.notes.extend(self.skipped_kinds.into_iter().map(|(kind, line, count)| match count {
            1 => format!("skipped line {line}, a {kind}"),
            _ => format!("skipped line {line}, a {kind}, and {} more like it", count - 1),
        }));
        (self.outline, self.columns)
    }
}
