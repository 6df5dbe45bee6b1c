//! Streams the rows of a fixed-width file, once all of it is known to be sound.

use super::layout::{Column, LAYOUT_KEY, Layouts, describe_range};
use crate::blocking::Stop;
use crate::files::table::{NumberedRow, Outline};
use crate::files::{Problem, Table, read::read_lines};
use encoding_rs::{Encoding, UTF_8};
use serde_json::{Map, Value};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Old Windows programs end a file with it.
const END_OF_FILE: char = '\u{1a}';

struct Line {
    number: u64,
    text: String,
    /// The offset of each character and of the end, unless positions are bytes.
    offsets: Option<Vec<usize>>,
}

impl Line {
    fn get_width(&self) -> usize {
        self.offsets.as_ref().map_or(self.text.len(), |offsets| offsets.len() - 1)
    }

    /// Editors drop the spaces at the end of a line, so what is past the end is empty.
    fn get_text(&self, range: &Range<usize>) -> Option<&str> {
        let get_offset = |position: usize| {
            let position = position.min(self.get_width());
            self.offsets.as_ref().map_or(position, |offsets| offsets[position])
        };
        self.text.get(get_offset(range.start)..get_offset(range.end))
    }

    fn has_mark(&self, (range, mark): &(Range<usize>, String)) -> bool {
        self.get_text(range).is_some_and(|text| text.trim_end() == mark.trim_end())
    }

    /// The trimmed text of a column, which fits its type.
    fn check_cell(&self, column: &Column) -> Result<&str, Problem> {
        let refuse = |cause: &str| {
            Err(format!("line {}, column `{}` ({}): {cause}", self.number, column.name, describe_range(&column.range))
                .into())
        };
        match self.get_text(&column.range).map(str::trim) {
            None => refuse("it starts or ends inside a character"),
            Some(text) if column.has_zeros && !text.is_empty() && self.get_width() < column.range.end => {
                refuse("the line ends inside it")
            }
            Some(text) if column.decimals.is_some() && !text.is_empty() && split_sign(text).is_none() => {
                refuse(&format!("`{text}` is not digits; check the positions"))
            }
            Some(text) => Ok(text),
        }
    }
}

/// The sign, which may stand at either end, and the digits.
fn split_sign(text: &str) -> Option<(&str, &str)> {
    let digits = text.strip_prefix(['-', '+']).or(text.strip_suffix(['-', '+'])).unwrap_or(text);
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| (if text.contains('-') { "-" } else { "" }, digits))
}

fn create_cell(text: &str, column: &Column) -> Value {
    let Some(decimals) = column.decimals else { return text.into() };
    let Some((sign, digits)) = split_sign(text) else { return Value::Null };
    let digits = format!("{:0>width$}", digits.trim_start_matches('0'), width = decimals + 1);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    format!("{sign}{whole}{}{fraction}", if decimals > 0 { "." } else { "" }).parse().map_or(Value::Null, Value::Number)
}

/// The lines of one row, each with the index of its layout.
type Record = Vec<(usize, Line)>;

struct FixedFile {
    layouts: Layouts,
    encoding: &'static Encoding,
    counts_bytes: bool,
    /// For each layout, whether a line has had it.
    seen: Vec<AtomicBool>,
}

pub fn open(path: &Path, encoding: &'static Encoding, layouts: Layouts, stop: &Stop) -> Result<Table, Problem> {
    let counts_bytes = encoding == UTF_8 && is_padded_by_bytes(path, layouts.width, stop)?;
    let seen = layouts.list.iter().map(|_| false.into()).collect();
    let (file, mut outline) = (Arc::new(FixedFile { layouts, encoding, counts_bytes, seen }), Outline::default());
    for record in file.clone().read_records(path, stop)? {
        let (mut text_bytes, mut cell_count) = (0, 1);
        file.visit_cells(&record?, |column, text| {
            (text_bytes, cell_count) = (text_bytes + column.name.len() + text.len(), cell_count + 1);
        })?;
        outline.add_row(text_bytes, cell_count);
    }
    let mut layouts = file.layouts.list.iter().zip(&file.seen);
    if let Some((missing, _)) =
        layouts.find(|(own, seen)| own.is_required && own.parent.is_none() && !seen.load(Relaxed))
    {
        return Err(format!(
            "it has no line of the required layout `{}`, so it may have been cut short",
            missing.get_name()
        )
        .into());
    }
    let records = file.clone().read_records(path, &Stop::default())?;
    Ok(Table::new(outline, records.map(move |record| file.create_row(&record?))))
}

/// Many programs write UTF-8, and pad each column to its length in bytes. All lines then have the same number of
/// bytes, and not of characters.
fn is_padded_by_bytes(path: &Path, width: Option<usize>, stop: &Stop) -> Result<bool, Problem> {
    let (mut byte_count, mut character_count, mut do_characters_differ) = (width, width, false);
    for line in read_lines(path, UTF_8, stop)? {
        let (_, line) = line?;
        let text = line.trim_end_matches(END_OF_FILE);
        if !text.is_empty() && *byte_count.get_or_insert(text.len()) != text.len() {
            return Ok(false);
        }
        let count = text.chars().count();
        do_characters_differ |= count > 0 && *character_count.get_or_insert(count) != count;
    }
    Ok(do_characters_differ)
}

impl FixedFile {
    fn read_records(
        self: Arc<Self>,
        path: &Path,
        stop: &Stop,
    ) -> Result<impl Iterator<Item = Result<Record, Problem>> + use<>, Problem> {
        let (file, lines) = (self.clone(), read_lines(path, self.encoding, stop)?);
        let mut lines = lines
            .filter_map(move |line| line.and_then(|(number, text)| file.classify_line(number, text)).transpose())
            .peekable();
        Ok(std::iter::from_fn(move || {
            let get_parent = |line: &Result<(usize, Line), _>| {
                line.as_ref().ok().and_then(|(index, _)| self.layouts.list[*index].parent)
            };
            let first = lines.next()?;
            let mut record = vec![first];
            record.extend(
                std::iter::from_fn(|| lines.next_if(|line| get_parent(line).is_some())).take(self.layouts.list.len()),
            );
            Some(
                record
                    .into_iter()
                    .collect::<Result<Record, _>>()
                    .and_then(|record| self.check_order(&record).map(|()| record)),
            )
        }))
    }

    /// `None` for a line that gives no cells.
    fn classify_line(&self, number: u64, mut text: String) -> Result<Option<(usize, Line)>, Problem> {
        text.truncate(text.trim_end_matches(END_OF_FILE).len());
        let offsets = (!self.counts_bytes && !text.is_ascii())
            .then(|| text.char_indices().map(|(offset, _)| offset).chain([text.len()]).collect());
        let line = Line { number, text, offsets };
        let is_too_wide =
            |width: &usize| line.get_text(&(*width..usize::MAX)).is_none_or(|rest| !rest.trim().is_empty());
        if line.text.trim().is_empty() {
            return Ok(None);
        } else if line.text.trim_end().contains('\r') {
            return Err(
                format!("line {number} holds a carriage return; save the file with LF or CRLF line ends").into()
            );
        } else if let Some(width) = self.layouts.width.filter(is_too_wide) {
            return Err(format!("line {number} has {} characters, but `width` is {width}", line.get_width()).into());
        }
        match self.layouts.list.iter().position(|layout| layout.marks.iter().all(|mark| line.has_mark(mark))) {
            Some(index) => {
                self.seen[index].store(true, Relaxed);
                Ok((!self.layouts.list[index].is_skipped).then_some((index, line)))
            }
            None => {
                let mut ranges: Vec<_> =
                    self.layouts.list.iter().flat_map(|layout| &layout.marks).map(|(range, _)| range).collect();
                ranges.sort_by_key(|range| (range.start, range.end));
                ranges.dedup();
                let describe =
                    |range| format!("`{}` at {}", line.get_text(range).unwrap_or_default(), describe_range(range));
                let found: Vec<_> = ranges.into_iter().map(describe).collect();
                Err(format!(
                    "line {number} has {}, which fits no layout; add one for it, with `skip: true` if it is not needed",
                    found.join(" and ")
                )
                .into())
            }
        }
    }

    fn check_order(&self, record: &Record) -> Result<(), Problem> {
        for (position, (index, line)) in record.iter().enumerate() {
            let layout = &self.layouts.list[*index];
            let is_repeated = record[..position].iter().any(|(earlier, _)| earlier == index);
            if let Some(parent) = layout.parent.filter(|parent| *parent != record[0].0 || is_repeated) {
                let (own, parent) = (layout.get_name(), self.layouts.list[parent].get_name());
                return Err(
                    format!("line {} is a `{own}` without a `{parent}` of its own before it", line.number).into()
                );
            }
        }
        let (first, line) = &record[0];
        let mut required =
            self.layouts.list.iter().enumerate().filter(|(_, own)| own.is_required && own.parent == Some(*first));
        match required.find(|(index, _)| record.iter().all(|(own, _)| own != index)) {
            Some((_, missing)) => {
                Err(format!("line {} has no `{}` after it, which is required", line.number, missing.get_name()).into())
            }
            None => Ok(()),
        }
    }

    fn visit_cells(&self, record: &Record, mut visit: impl FnMut(&Column, &str)) -> Result<(), Problem> {
        for (index, line) in record {
            for column in &self.layouts.list[*index].columns {
                visit(column, line.check_cell(column)?);
            }
        }
        Ok(())
    }

    fn create_row(&self, record: &Record) -> Result<NumberedRow, Problem> {
        let (layout, mut row) = (&self.layouts.list[record[0].0], Map::new());
        row.extend(layout.name.as_deref().map(|name| (LAYOUT_KEY.into(), name.into())));
        self.visit_cells(record, |column, text| _ = row.insert(column.name.clone(), create_cell(text, column)))?;
        Ok((Some(record[0].1.number), row.into()))
    }
}
