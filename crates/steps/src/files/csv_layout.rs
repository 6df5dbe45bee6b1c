//! Works out from the start of a CSV file how it was saved.

use super::header::{self, LONGEST_TITLE, Line, SAMPLE_ROWS, is_blank};
use super::read::{ShortRows, Totals};
use super::table::describe_long_row;
use super::text::{identify_binary, line_at};
use super::{Problem, ROW_SIZE};
use std::io::Read;

const HEAD_BYTES: usize = 64 << 10;
/// In rising order of preference. Commas are the likeliest to be part of a value.
const SEPARATORS: [u8; 4] = *b",|;\t";
/// For a file of one column, whose commas and semicolons belong to its values.
pub const NO_SEPARATOR: u8 = 0x1f;

/// What the flow says about the file.
#[derive(Clone, Default)]
pub struct Hints {
    pub separator: Option<u8>,
    pub header_line: Option<u64>,
    /// The names for a file that has no header.
    pub columns: Vec<String>,
    pub short_rows: ShortRows,
    pub totals: Option<Totals>,
}

pub struct Layout {
    pub separator: u8,
    /// `None` when the file has only blank lines.
    pub header: Option<Line>,
    /// The first lines under it.
    pub below: Vec<Line>,
    pub has_title: bool,
    /// Where the rows start, in the decoded text.
    pub start: u64,
    pub line_end: &'static str,
}

pub fn separator(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err(format!("`{text}` is not a separator: give one character, such as `;`, or `tab`")),
    }
}

pub fn parser<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

impl Layout {
    pub fn of(text: impl Read, hints: &Hints) -> Result<Self, Problem> {
        let head = read_head(text, hints.header_line.unwrap_or(0) + LONGEST_TITLE as u64)?;
        if let Some(format) = identify_binary(&head) {
            return Err(format!("it is {format}, not CSV; say `format: xlsx` for a workbook").into());
        }
        if let Some(at) = head.iter().position(|byte| *byte == 0) {
            let line = line_at(head, at as u64);
            return Err(
                format!("line {line} holds a NUL byte; remove it, or for UTF-16 say `encoding: utf-16le`").into()
            );
        }
        let (declared, from) = separator_line(&head).map_or((None, 0), |(byte, length)| (Some(byte), length));
        let layout = |separator| Self::assuming(separator, &head, from, hints);
        let (layout, _) = match hints.separator.or(declared) {
            Some(separator) => layout(separator),
            None => {
                let split = SEPARATORS.map(layout).into_iter().filter(|(layout, _)| layout.width() > 1);
                split.max_by_key(|(layout, fit)| (*fit, layout.width())).unwrap_or_else(|| layout(NO_SEPARATOR))
            }
        };
        match hints.header_line {
            Some(line) if layout.header.as_ref().is_none_or(|header| header.number != line) => {
                Err(format!("line {line} holds no header").into())
            }
            _ => Ok(layout),
        }
    }

    fn width(&self) -> usize {
        self.header.as_ref().map_or(0, |header| header.cells.len())
    }

    /// The layout with this separator, and by how many the rows that fit it outnumber those that do not.
    fn assuming(separator: u8, head: &[u8], from: usize, hints: &Hints) -> (Self, i64) {
        let (mut lines, ends) = sample(head, from, separator, hints.header_line.unwrap_or(0));
        let stated = hints.header_line.is_some() || !hints.columns.is_empty();
        let at = if stated { 0 } else { header::find(&lines) };
        let fits = |line: &Line| line.cells.len() >= lines[at].extent() && line.extent() <= lines[at].cells.len();
        let fit = lines.iter().skip(at).map(|line| if fits(line) { 1 } else { -1 }).sum();
        let (header, start) = match ends.get(at) {
            Some(end) if hints.columns.is_empty() => (Some(lines.remove(at)), *end),
            Some(_) => (Some(lines.remove(at)), from as u64),
            None => (None, from as u64),
        };
        let line_end = match head[(start as usize).saturating_sub(1)..] {
            [b'\n', ..] => "\n",
            [b'\r', next, ..] if next != b'\n' => "\r",
            _ => "\r\n",
        };
        (
            Self { separator, header, below: lines.split_off(at.min(lines.len())), has_title: at > 0, start, line_end },
            fit,
        )
    }
}

/// The start of the text, with at least `line_count` lines unless that would take more than one row may.
fn read_head(mut text: impl Read, line_count: u64) -> Result<Vec<u8>, Problem> {
    let mut head = Vec::new();
    loop {
        let length = head.len().max(HEAD_BYTES);
        let has_ended = text.by_ref().take(length as u64).read_to_end(&mut head)? < length;
        match line_at(head.iter().copied(), u64::MAX) {
            1 if head.len() > ROW_SIZE.get() => return Err(describe_long_row(1)),
            line if has_ended || line > line_count || line > 1 && head.len() >= ROW_SIZE.get() => return Ok(head),
            _ => {}
        }
    }
}

/// Excel's `sep=;` line: its separator, and its length.
fn separator_line(head: &[u8]) -> Option<(u8, usize)> {
    let line = head.split(|byte| matches!(byte, b'\r' | b'\n')).next()?;
    let unquoted = line.strip_prefix(b"\"").and_then(|line| line.strip_suffix(b"\"")).unwrap_or(line);
    let (name, [separator, rest @ ..]) = unquoted.split_at_checked(4)? else { return None };
    (name.eq_ignore_ascii_case(b"sep=") && rest.iter().all(|byte| byte == separator))
        .then_some((*separator, line.len()))
}

/// The first lines that are not blank, and the offset at which each ends.
fn sample(head: &[u8], from: usize, separator: u8, first_line: u64) -> (Vec<Line>, Vec<u64>) {
    let (mut lines, mut ends) = (Vec::new(), Vec::new());
    let mut parser = parser(&head[from..], separator);
    let mut record = csv::ByteRecord::new();
    // The line of the next record, and the offset that has been counted up to.
    let (mut number, mut counted) = (line_at(head.iter().copied(), from as u64), from);
    let mut after_blank = false;
    while lines.len() < SAMPLE_ROWS && parser.read_byte_record(&mut record).unwrap_or(false) {
        let end = from + parser.position().byte() as usize;
        let cells: Vec<String> = record.iter().map(|cell| String::from_utf8_lossy(cell).into()).collect();
        let cut_short = end == head.len() && head.len() >= HEAD_BYTES && !lines.is_empty();
        let skipped = number < first_line || cut_short || cells.iter().all(|cell| is_blank(cell));
        if !skipped {
            lines.push(Line { number, cells, after_blank });
            ends.push(end as u64);
        }
        counted += head[counted..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let passed = line_at(head[counted..].iter().copied(), end.saturating_sub(counted) as u64) - 1;
        let own = line_at(record.as_slice().iter().copied(), u64::MAX);
        (number, counted, after_blank) = (number + passed, end, skipped || passed > own);
    }
    (lines, ends)
}
