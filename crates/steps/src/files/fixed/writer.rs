//! Writes rows as fixed-width lines. No value is cut or rounded to fit.

use super::layout::{Column, LAYOUT_KEY, Layout, Layouts, describe_range};
use crate::config::text_of;
use retoma_model::describe_type;
use serde_json::Value;
use std::ops::Range;

pub fn write_rows(rows: &[Value], layouts: &Layouts) -> Result<String, String> {
    let ends = layouts.list.iter().flat_map(|layout| list_ranges(layout).map(|(_, range)| range.end));
    let (width, mut text) = (layouts.width.or(ends.max()).unwrap_or(0), String::new());
    layouts.list.iter().try_for_each(refuse_overlap)?;
    for (number, row) in (1..).zip(rows) {
        write_row(row, layouts, width, &mut text).map_err(|cause| format!("row {number}: {cause}"))?;
    }
    Ok(text)
}

fn list_ranges(layout: &Layout) -> impl Iterator<Item = (&str, &Range<usize>)> {
    let marks = layout.marks.iter().map(|(range, _)| ("when", range));
    marks.chain(layout.columns.iter().map(|column| (&*column.name, &column.range)))
}

fn refuse_overlap(layout: &Layout) -> Result<(), String> {
    let mut ranges: Vec<_> = list_ranges(layout).collect();
    ranges.sort_by_key(|(_, range)| range.start);
    match ranges.array_windows().find(|[(_, first), (_, second)]| first.end > second.start) {
        Some([(first, _), (second, range)]) => {
            Err(format!("`{first}` and `{second}` both take position {}", range.start + 1))
        }
        None => Ok(()),
    }
}

fn write_row(row: &Value, layouts: &Layouts, width: usize, text: &mut String) -> Result<(), String> {
    if !row.is_object() {
        return Err(format!("it is {}, but a row is a map", describe_type(row)));
    }
    let name = text_of(&row[LAYOUT_KEY]);
    let index = layouts
        .list
        .iter()
        .position(|layout| layout.name.is_none() || layout.name.as_deref() == name.as_deref())
        .ok_or_else(|| {
            let names: Vec<_> = layouts.list.iter().map(Layout::get_name).collect();
            format!("its `{LAYOUT_KEY}` must be one of `{}`", names.join("`, `"))
        })?;
    let main = &layouts.list[index];
    let is_given =
        |column: &Column| row.get(&column.name).is_some() && !main.columns.iter().any(|own| own.name == column.name);
    let continuations =
        layouts.list.iter().filter(|layout| layout.parent == Some(index) && layout.columns.iter().any(is_given));
    for layout in [main].into_iter().chain(continuations) {
        let mut line = vec![' '; width];
        let mut put = |range: &Range<usize>, cell: &str| {
            line[range.clone()].iter_mut().zip(cell.chars()).for_each(|(slot, c)| *slot = c)
        };
        layout.marks.iter().for_each(|(range, mark)| put(range, mark));
        for column in &layout.columns {
            let describe = |cause| format!("column `{}` ({}) {cause}", column.name, describe_range(&column.range));
            put(&column.range, &format_cell(row.get(&column.name), column).map_err(describe)?);
        }
        text.extend(line);
        text.push_str("\r\n");
    }
    Ok(())
}

fn format_cell(value: Option<&Value>, column: &Column) -> Result<String, String> {
    let (value, width) = (value.ok_or("is missing; give null to leave it empty")?, column.range.len());
    let text = if value.is_null() {
        "".into()
    } else {
        text_of(value).ok_or_else(|| format!("is {}", describe_type(value)))?
    };
    let cell = match column.decimals {
        Some(decimals) if !value.is_null() => {
            let (sign, digits) = scale_number(&text, decimals)?;
            format!("{sign}{digits:0>width$}", width = width - sign.len())
        }
        _ if column.has_zeros => format!("{text:0>width$}"),
        _ => text.trim_end().into(),
    };
    match cell.chars().count() {
        _ if cell.contains(char::is_control) => Err("holds a line break or another control character".into()),
        count if count > width => Err(format!("has {count} characters, and room for {width}")),
        _ => Ok(cell),
    }
}

/// The sign, and the digits without their decimal point.
fn scale_number(text: &str, decimals: usize) -> Result<(&str, String), String> {
    let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return Err(format!("is `{text}`, which is not a number such as 1234.56"));
    }
    // Text such as `1.500` may mean fifteen hundred, so extra zeros count as places.
    if fraction.len() > decimals && (fraction.len() == 3 || fraction.trim_end_matches('0').len() > decimals) {
        return Err(format!("is `{text}`, with more than {decimals} decimal places; round it first"));
    }
    let fraction = &fraction[..fraction.len().min(decimals)];
    Ok((sign, format!("{whole}{fraction:0<decimals$}").trim_start_matches('0').into()))
}
