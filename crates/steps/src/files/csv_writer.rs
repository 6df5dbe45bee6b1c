//! Writes rows as CSV that a spreadsheet opens without running any of it.

use super::Problem;
use super::csv_layout::{Hints, Layout, NO_SEPARATOR};
use super::formulas::{defuse, restore};
use super::header::Columns;
use super::write::Grid;
use crate::config::text_of;
use serde_json::Value;
use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Read};

#[derive(Clone, Copy)]
pub struct CsvStyle {
    pub separator: u8,
    pub decimal_comma: bool,
    pub line_end: &'static str,
}

pub fn table(grid: &Grid, style: CsvStyle) -> Result<String, Problem> {
    let header: Vec<Value> = grid.columns.iter().map(|name| name.as_str().into()).collect();
    let header = (!header.is_empty()).then(|| header.iter().collect());
    Ok(lines(header.into_iter().chain(grid.rows.iter().map(|row| grid.cells(row))), style)?)
}

/// The text that adds rows to a file that starts with `existing`, and that file's line end.
pub fn more_rows(existing: impl Read, grid: &Grid, style: CsvStyle) -> Result<(String, &'static str), Problem> {
    let layout = Layout::of(existing, &Hints::default())?;
    let Some(header) = layout.header else { return Ok((table(grid, style)?, style.line_end)) };
    let separator = if layout.separator == NO_SEPARATOR { style.separator } else { layout.separator };
    let style = CsvStyle { separator, line_end: layout.line_end, ..style };
    let keys =
        Columns::new(&header.cells.iter().map(|name| restore(name, separator).into()).collect::<Vec<_>>()).keys();
    let indexes: HashMap<_, _> = keys.iter().enumerate().map(|(index, key)| (key.as_str(), index)).collect();
    let place = |name: &String| {
        indexes.get(name.trim()).copied().ok_or_else(|| {
            format!("its header (line {}) has no column `{name}`; it has `{}`", header.number, keys.join("`, `"))
        })
    };
    let places = grid.columns.iter().map(place).collect::<Result<Vec<_>, _>>()?;
    let mut rows = Vec::new();
    for row in grid.rows {
        let mut cells = vec![&Value::Null; keys.len()];
        for (at, cell) in grid.cells(row).into_iter().enumerate() {
            let slot = cells.get_mut(places.get(at).copied().unwrap_or(at));
            *slot.ok_or_else(|| format!("a row has more cells than the {} of its header", keys.len()))? = cell;
        }
        rows.push(cells);
    }
    Ok((lines(rows.into_iter(), style)?, style.line_end))
}

pub fn lines<'a>(rows: impl Iterator<Item = Vec<&'a Value>>, style: CsvStyle) -> io::Result<String> {
    let terminator = match style.line_end.as_bytes() {
        [byte] => csv::Terminator::Any(*byte),
        _ => csv::Terminator::CRLF,
    };
    let mut writer = csv::WriterBuilder::new()
        .delimiter(style.separator)
        .terminator(terminator)
        .flexible(true)
        .from_writer(Vec::new());
    for row in rows {
        row.into_iter().try_for_each(|value| writer.write_field(cell(value, style).as_bytes()))?;
        writer.write_record(None::<&[u8]>)?;
    }
    String::from_utf8(writer.into_inner().map_err(|problem| problem.into_error())?).map_err(io::Error::other)
}

fn cell(value: &Value, style: CsvStyle) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => defuse(text, style.separator),
        Value::Number(number) if style.decimal_comma => number.as_str().replace('.', ",").into(),
        _ => text_of(value).unwrap_or_else(|| defuse(&value.to_string(), style.separator).into_owned().into()),
    }
}
