//! Streams the rows of a CSV file, once all of it is known to be sound.

use super::csv_layout::{Hints, Layout, parser};
use super::formulas::restore;
use super::header::{Line, is_blank};
use super::survey::Survey;
use super::table::describe_long_row;
use super::text::{self, LineCounter};
use super::{Problem, ROW_SIZE, Table};
use crate::blocking::Stop;
use csv::StringRecord;
use encoding_rs::Encoding;
use retoma_model::counted;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

struct CsvFile<'a> {
    path: &'a Path,
    encoding: &'static Encoding,
    layout: Layout,
}

pub fn open(path: &Path, encoding: &'static Encoding, hints: &Hints, stop: &Stop) -> Result<Table, Problem> {
    let mut layout = Layout::of(text::create_decoder(super::open(path)?, encoding), hints)?;
    let Some(mut header) = layout.header.take() else { return Ok(Table::from_rows(Vec::new())) };
    header.cells.iter_mut().for_each(|name| *name = restore(name, layout.separator).into());
    if !hints.columns.is_empty() {
        header.cells.clone_from(&hints.columns);
    }
    let file = CsvFile { path, encoding, layout };
    let mut row_numbers = file.scan_rows(stop)?;
    let mut survey = Survey::new(&header, &file.layout.below, hints)?;
    file.survey(&mut survey, &header, stop)?;
    let (outline, columns) = survey.finish(file.layout.has_title);

    let (is_spaced, separator) = (header.is_spaced(), file.layout.separator);
    let cell =
        move |text: &str| restore(text.strip_prefix(' ').filter(|_| is_spaced).unwrap_or(text), separator).into();
    let maker = columns.into_row_maker();
    let (mut parser, mut record) = (file.records(&Stop::default())?, StringRecord::new());
    let rows = std::iter::from_fn(move || match next_record(&mut parser, &mut record) {
        Ok(blank_count) => blank_count
            .map(|count| Ok((row_numbers.nth(count), maker.row(|column| cell(record.get(column).unwrap_or("")))))),
        Err(problem) => Some(Err(io::Error::from(problem).into())),
    });
    Ok(Table::new(outline, rows))
}

/// Reads the next record that is not blank, and returns how many blank ones came before it.
fn next_record(parser: &mut csv::Reader<impl Read>, record: &mut StringRecord) -> csv::Result<Option<usize>> {
    let mut blank_count = 0;
    while parser.read_record(record)? {
        if !is_blank(record.as_slice()) {
            return Ok(Some(blank_count));
        }
        blank_count += 1;
    }
    Ok(None)
}

impl CsvFile<'_> {
    fn text(&self, stop: &Stop) -> io::Result<impl BufRead + use<>> {
        let bytes = BufReader::with_capacity(64 << 10, stop.watch(super::open(self.path)?));
        Ok(BufReader::new(text::create_decoder(bytes, self.encoding)))
    }

    fn records(&self, stop: &Stop) -> io::Result<csv::Reader<impl Read + use<>>> {
        let mut text = self.text(stop)?;
        io::copy(&mut text.by_ref().take(self.layout.start), &mut io::sink())?;
        Ok(parser(text, self.layout.separator))
    }

    /// Passes each record to the survey, and refuses one that is wider than the header.
    fn survey(&self, survey: &mut Survey, header: &Line, stop: &Stop) -> Result<(), Problem> {
        let (min_count, max_count) = (header.extent(), header.cells.len());
        let (mut parser, mut record) = (self.records(stop)?, StringRecord::new());
        loop {
            match next_record(&mut parser, &mut record) {
                Ok(Some(_)) => {}
                Ok(None) => return Ok(()),
                Err(problem) if problem.is_io_error() => return Err(io::Error::from(problem).into()),
                Err(problem) => {
                    let line = self.line_of(problem.position(), stop)?;
                    return Err(format!("line {line} is not UTF-8; save the file again, or set `encoding`").into());
                }
            }
            let get_line = || Ok(self.line_of(record.position(), stop)?);
            if !(max_count..record.len()).all(|column| is_blank(&record[column])) {
                let (line, cells): (Result<_, Problem>, _) = (get_line(), counted(record.len() as u64, "cell"));
                return Err(format!(
                    "line {} has {cells}, but the header (line {}) has {min_count}; \
                     mend the line, or set `header` or `separator`",
                    line?, header.number
                )
                .into());
            }
            survey.add((0..record.len()).map(|column| &record[column]), record.len() < min_count, get_line)?;
        }
    }

    /// The parser's own count is off by blank lines and by CR line ends.
    fn line_of(&self, position: Option<&csv::Position>, stop: &Stop) -> io::Result<u64> {
        let offset = self.layout.start + position.map_or(0, csv::Position::byte);
        Ok(text::line_at(self.text(stop)?.bytes().map_while(Result::ok), offset))
    }

    /// Returns the number that a spreadsheet shows beside each record. The parser skips empty lines without counting
    /// them, and forgives a stray quote by joining the rows after it into one cell, which this refuses.
    fn scan_rows(&self, stop: &Stop) -> Result<impl Iterator<Item = u64> + use<>, Problem> {
        #[derive(Clone, Copy, PartialEq)]
        enum At {
            CellStart,
            Bare,
            Quoted,
            AfterQuote,
        }
        let (mut text, mut lines) = (self.text(stop)?, LineCounter::new());
        let (mut at, mut opened_on, mut record_start) = (At::CellStart, 0, (0, 1));
        let (mut offset, mut row, mut previous, mut ranges) = (0, 1, b'\n', Vec::<Range<u64>>::new());
        let unclosed = |line| format!("line {line} has a quote that is not closed at the end of its cell").into();
        loop {
            let chunk = text.fill_buf()?;
            if chunk.is_empty() {
                return if at == At::Quoted { Err(unclosed(opened_on)) } else { Ok(ranges.into_iter().flatten()) };
            }
            for &byte in chunk {
                if at != At::Quoted && matches!(byte, b'\r' | b'\n') {
                    row += u64::from((previous, byte) != (b'\r', b'\n'));
                    record_start.0 = offset;
                } else if at == At::CellStart && matches!(previous, b'\r' | b'\n') && offset >= self.layout.start {
                    record_start = (offset, lines.line);
                    match ranges.last_mut().filter(|range| range.end == row) {
                        Some(range) => range.end += 1,
                        None => ranges.push(row..row + 1),
                    }
                }
                (offset, previous) = (offset + 1, byte);
                at = match (at, byte) {
                    (At::Quoted, b'"') => At::AfterQuote,
                    (At::Quoted, _) | (At::AfterQuote, b'"') => At::Quoted,
                    (At::CellStart, b'"') => {
                        opened_on = lines.line;
                        At::Quoted
                    }
                    _ if byte == self.layout.separator || byte == b'\n' || byte == b'\r' => At::CellStart,
                    (At::AfterQuote, b' ') => At::AfterQuote,
                    (At::AfterQuote, _) => return Err(unclosed(opened_on)),
                    _ => At::Bare,
                };
                lines.pass(byte);
            }
            if offset - record_start.0 > ROW_SIZE.get() as u64 {
                return Err(if at == At::Quoted && lines.line > opened_on {
                    unclosed(opened_on)
                } else {
                    describe_long_row(record_start.1)
                });
            }
            let length = chunk.len();
            text.consume(length);
        }
    }
}
