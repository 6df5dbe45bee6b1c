//! Streams the rows of a sheet in a workbook.

use super::csv_layout::Hints;
use super::header::{self, Line, SAMPLE_ROWS, is_blank};
use super::sheet_values::value;
use super::survey::Survey;
use super::table::describe_long_row;
use super::workbook::{Detail, Workbook};
use super::{Problem, ROW_SIZE, Table, workbook_limits};
use crate::blocking::Stop;
use crate::config::text_of;
use calamine::{DataRef, SheetType, SheetVisible};
use rust_xlsxwriter::utility::column_number_to_name;
use serde_json::Value;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::sync_channel;

const MOST_COLUMNS: usize = 16_384;

struct Sheet {
    workbook: Workbook,
    name: String,
    /// For each cell that is merged over several rows, by its row and column: the last of those rows.
    tall: BTreeMap<(u64, usize), u64>,
}

pub fn open(path: &Path, name: Option<&str>, hints: &Hints, stop: &Stop) -> Result<Table, Problem> {
    workbook_limits::check(path, stop)?;
    let mut sheet = Sheet::open(path, name)?;
    let choice = sheet.choice_note().filter(|_| name.is_none());
    let mut sample = sheet.sample(hints.header_line.unwrap_or(0))?;
    if name.is_none() && !is_wide(&sample) {
        refuse_cover(path, &sheet)?;
    }
    let at = if hints.header_line.is_some() || !hints.columns.is_empty() { 0 } else { sheet.find_header(&sample) };
    if let Some(line) = hints.header_line.filter(|line| sample.first().is_none_or(|first| first.number != *line)) {
        return Err(format!("line {line} of the sheet `{}` holds no header", sheet.name).into());
    }
    if sample.is_empty() {
        let mut table = Table::from_rows(Vec::new());
        table.outline.notes.extend(choice);
        return Ok(table);
    }
    let first = if hints.columns.is_empty() { sample[at].number + 1 } else { 0 };
    if !hints.columns.is_empty() {
        sample[at].cells.clone_from(&hints.columns);
    }
    let mut survey = Survey::new(&sample[at], &sample[at + 1..], hints)?;
    sheet.survey(first, &mut survey, stop)?;
    let (mut outline, columns) = survey.finish(at > 0);
    outline.notes.splice(..0, choice);
    outline.notes.extend(sheet.merge_note(first));

    // The cell reader borrows its workbook, so the two live on a thread, which ends when the rows are dropped.
    let (sender, rows) = sync_channel((ROW_SIZE.get() / outline.max_row_bytes.max(1)).min(256));
    let maker = columns.into_row_maker();
    std::thread::Builder::new().name("sheet".into()).spawn(move || {
        let outcome = sheet.each_row(first, |number, mut cells| {
            let row = maker.row(|column| cells.get_mut(column).map_or_else(|| "".into(), Value::take));
            sender.send(Ok((Some(number), row))).is_ok()
        });
        outcome.or_else(|problem| sender.send(Err(problem)))
    })?;
    Ok(Table::new(outline, rows.into_iter()))
}

fn is_wide(sample: &[Line]) -> bool {
    sample.iter().any(|line| line.cells.iter().filter(|cell| !is_blank(cell)).count() > 1)
}

/// A first sheet of one column or none may be a page of notes before the real table.
fn refuse_cover(path: &Path, first: &Sheet) -> Result<(), Problem> {
    for other in first.names_on_show().into_iter().skip(1) {
        if is_wide(&Sheet::open(path, Some(other))?.sample(0)?) {
            let first = &first.name;
            return Err(
                format!("its first sheet, `{first}`, looks less like a table than `{other}`; set `sheet`").into()
            );
        }
    }
    Ok(())
}

fn is_filled(cell: &Value) -> bool {
    !cell.as_str().is_some_and(is_blank)
}

/// A cell's row, from 1, and its column, from 0.
fn place((row, column): (u32, u32)) -> (u64, usize) {
    (u64::from(row) + 1, column as usize)
}

fn cell_name((row, column): (u64, usize)) -> String {
    format!("{}{row}", column_number_to_name(column.min(MOST_COLUMNS - 1) as u16))
}

fn is_on_show(sheet: &calamine::Sheet) -> bool {
    sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet
}

impl Sheet {
    fn open(path: &Path, expected: Option<&str>) -> Result<Self, Problem> {
        let mut workbook = Workbook::open(path)?;
        let sheets = workbook.list_sheets();
        let loosely = |name: &str| name.trim().to_lowercase();
        let found = sheets.iter().find(|sheet| match expected {
            Some(expected) => loosely(&sheet.name) == loosely(expected),
            None => is_on_show(sheet),
        });
        let name = found.map(|sheet| sheet.name.clone()).ok_or_else(|| {
            let expected = expected.map_or("visible sheet".into(), |name| format!("sheet `{name}`"));
            let names: Vec<_> = sheets.iter().map(|sheet| &*sheet.name).collect();
            format!("it has no {expected}; its sheets are `{}`", names.join("`, `"))
        })?;
        let merged = workbook.list_merged_areas(&name)?;
        let tall = merged.iter().filter(|area| area.end.0 > area.start.0);
        Ok(Self { workbook, name, tall: tall.map(|area| (place(area.start), place(area.end).0)).collect() })
    }

    /// A heading that is merged downwards shows that the header has several lines. The last names the columns.
    fn find_header(&self, sample: &[Line]) -> usize {
        let at = header::find(sample);
        let top = sample.get(at).map_or(0, |line| line.number);
        let bottom = self.tall.range((top, 0)..(top + 1, 0)).map(|(_, last)| *last).min().unwrap_or(top);
        sample.iter().rposition(|line| line.number <= bottom).unwrap_or(at)
    }

    fn merge_note(&self, first: u64) -> Option<String> {
        let (cell, _) = self.tall.range((first, 0)..).next()?;
        Some(format!("a cell merged over several rows, such as {}, is repeated in each of them", cell_name(*cell)))
    }

    /// Passes the rows from `first` to the survey, and refuses a formula that would read as an empty cell.
    fn survey(&mut self, first: u64, survey: &mut Survey, stop: &Stop) -> Result<(), Problem> {
        let mut read_cell = self.workbook.read_cells(&self.name, Detail::Formula)?;
        // Shared texts are borrowed, so that a row costs nothing before its size is known.
        let (mut number, mut cells) = (0, Vec::<Cow<str>>::new());
        let mut carried = BTreeMap::<usize, (u64, Cow<str>)>::new();
        loop {
            stop.check()?;
            let next = read_cell()?;
            if next.as_ref().is_none_or(|cell| place(cell.position).0 != number) {
                if number >= first && !cells.iter().all(|cell| is_blank(cell)) {
                    carried.retain(|_, (last, _)| *last >= number);
                    carried.iter().for_each(|(column, (_, text))| put(&mut cells, *column, text.clone()));
                    if cells.iter().map(|cell| cell.len()).sum::<usize>() > ROW_SIZE.get() {
                        return Err(describe_long_row(number));
                    }
                    survey.add(cells.iter().map(|cell| &**cell), false, || Ok(number))?;
                }
                cells.clear();
            }
            let Some(cell) = next else { return Ok(()) };
            let (row, column) = place(cell.position);
            number = row;
            let text = match cell.value {
                _ if column >= MOST_COLUMNS => continue,
                DataRef::Empty if cell.is_formula && row >= first => {
                    return Err(format!(
                        "the formula in {} of the sheet `{}` was saved without its result; \
                         open the file in a spreadsheet program and save it again",
                        cell_name((row, column)),
                        self.name
                    )
                    .into());
                }
                DataRef::Empty => continue,
                DataRef::SharedString(text) => Cow::Borrowed(text),
                DataRef::Float(float) if float.fract() != 0.0 => format!("{float:.4}").into(),
                other => text_of(&value(&other, None)).unwrap_or_default().into_owned().into(),
            };
            carried.extend(self.tall.get(&(row, column)).map(|last| (column, (*last, text.clone()))));
            put(&mut cells, column, text);
        }
    }

    fn names_on_show(&self) -> Vec<&str> {
        self.workbook.list_sheets().iter().filter(|sheet| is_on_show(sheet)).map(|sheet| &*sheet.name).collect()
    }

    fn choice_note(&self) -> Option<String> {
        let names = self.names_on_show();
        (names.len() > 1)
            .then(|| format!("took the first of the sheets `{}`; `sheet` chooses another", names.join("`, `")))
    }

    fn sample(&mut self, first: u64) -> Result<Vec<Line>, Problem> {
        let (mut lines, mut sample_bytes) = (Vec::<Line>::new(), 0);
        self.each_row(first, |number, cells| {
            let cells: Vec<String> = cells.iter().map(|cell| text_of(cell).unwrap_or_default().into()).collect();
            sample_bytes += cells.iter().map(String::len).sum::<usize>();
            let after_blank = lines.last().is_some_and(|previous| previous.number + 1 < number);
            lines.push(Line { number, cells, after_blank });
            lines.len() < SAMPLE_ROWS && sample_bytes < ROW_SIZE.get()
        })?;
        let width = lines.iter().map(|line| line.cells.len()).max().unwrap_or(0);
        lines.iter_mut().for_each(|line| line.cells.resize(width, String::new()));
        Ok(lines)
    }

    /// Visits the rows that are not blank, from the row numbered `first`, until `visit` returns false.
    fn each_row(&mut self, first: u64, mut visit: impl FnMut(u64, Vec<Value>) -> bool) -> Result<(), Problem> {
        let mut read_cell = self.workbook.read_cells(&self.name, Detail::Style)?;
        let (mut number, mut cells, mut row_bytes) = (0, Vec::new(), 0);
        // By column: the last row and the value of a cell that is merged downwards.
        let mut carried = BTreeMap::<usize, (u64, Value)>::new();
        loop {
            let next = read_cell()?;
            let at = next.as_ref().map(|cell| place(cell.position));
            if at.is_none_or(|(row, _)| row != number) {
                let mut cells = std::mem::take(&mut cells);
                row_bytes = 0;
                if number >= first && cells.iter().any(is_filled) {
                    carried.retain(|_, (last, _)| *last >= number);
                    carried.iter().for_each(|(column, (_, value))| put(&mut cells, *column, value.clone()));
                    if !visit(number, cells) {
                        return Ok(());
                    }
                }
            }
            let (Some((row, column)), Some(cell)) = (at, next) else { return Ok(()) };
            number = row;
            if cell.value != DataRef::Empty && column < MOST_COLUMNS {
                let value = value(&cell.value, cell.digit_mask.as_deref());
                row_bytes += value.as_str().map_or(0, str::len);
                if row_bytes > ROW_SIZE.get() {
                    return Err(describe_long_row(row));
                }
                carried.extend(self.tall.get(&(row, column)).map(|last| (column, (*last, value.clone()))));
                put(&mut cells, column, value);
            }
        }
    }
}

fn put<'a, T: Clone + From<&'a str>>(cells: &mut Vec<T>, column: usize, value: T) {
    cells.resize(cells.len().max(column + 1), "".into());
    cells[column] = value;
}
