//! Writes rows as an XLSX workbook of one sheet.

use super::Problem;
use super::write::Grid;
use crate::blocking::Stop;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet, XlsxError};
use serde_json::Value;

/// Excel would round a number with more.
const MOST_DIGITS: usize = 15;

pub fn workbook(grid: &Grid, name: Option<&str>, stop: &Stop) -> Result<Vec<u8>, Problem> {
    let refusal = |problem: XlsxError| problem.to_string();
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    if let Some(name) = name {
        sheet.set_name(name).map_err(refusal)?;
    }
    let has_header = !grid.columns.is_empty();
    if has_header {
        write_header(sheet, &grid.columns).map_err(refusal)?;
    }
    for (row, values) in (u32::from(has_header)..).zip(grid.rows) {
        stop.check()?;
        write_row(sheet, row, grid.cells(values))?;
    }
    sheet.set_autofit_max_width(400).autofit();
    Ok(workbook.save_to_buffer().map_err(refusal)?)
}

pub fn write_header(sheet: &mut Worksheet, columns: &[String]) -> Result<(), XlsxError> {
    sheet.write_row_with_format(0, 0, columns, &Format::new().set_bold())?.set_freeze_panes(1, 0).map(drop)
}

pub fn write_row<'a>(
    sheet: &mut Worksheet,
    row: u32,
    cells: impl IntoIterator<Item = &'a Value>,
) -> Result<(), String> {
    let written = (0..=u16::MAX).zip(cells).try_for_each(|(column, value)| write_cell(sheet, row, column, value));
    written.map_err(|problem| format!("row {}: {problem}", row + 1))
}

/// Text is stored as text, so it never becomes a formula.
fn write_cell(sheet: &mut Worksheet, row: u32, column: u16, value: &Value) -> Result<(), XlsxError> {
    match value {
        Value::Null => return Ok(()),
        Value::Bool(truth) => sheet.write_boolean(row, column, *truth),
        Value::Number(number) => match number.as_f64().filter(|_| whole_digits(number.as_str()) <= MOST_DIGITS) {
            // Excel's general format shows long whole numbers, such as phones, as 5.51E+12.
            Some(float) if float.abs() >= 1e11 && float.fract() == 0.0 => {
                sheet.write_number_with_format(row, column, float, &Format::new().set_num_format("0"))
            }
            Some(float) => sheet.write_number(row, column, float),
            None => sheet.write_string(row, column, number.as_str()),
        },
        Value::String(text) => match date(text) {
            Some(date) => sheet.write_datetime_with_format(row, column, date, &Format::new().set_num_format_index(14)),
            None => sheet.write_string(row, column, text),
        },
        _ => sheet.write_string(row, column, value.to_string()),
    }
    .map(drop)
}

/// A long fraction may be rounded, but a long whole part is an identifier.
fn whole_digits(number: &str) -> usize {
    number.trim_start_matches('-').bytes().take_while(u8::is_ascii_digit).count()
}

/// Exactly `2024-03-31`, which is how date cells are read.
fn date(text: &str) -> Option<ExcelDateTime> {
    let date =
        Some(text).filter(|text| text.len() == 10 && text.as_bytes()[4] == b'-')?.parse::<jiff::civil::Date>().ok()?;
    ExcelDateTime::from_ymd(date.year().try_into().ok()?, date.month().unsigned_abs(), date.day().unsigned_abs()).ok()
}
