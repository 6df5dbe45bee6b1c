//! A CSV or XLSX file that is written a page of rows at a time, and appears when it is whole.

use super::csv_writer::{self, CsvStyle};
use super::read::Read;
use super::{FileFormat, Problem, Replacement, extension, sheet_writer};
use crate::blocking::Stop;
use rust_xlsxwriter::{Workbook, XlsxError};
use serde::Deserialize;
use serde_json::{Value, json};
use std::io::Write;
use std::path::Path;

const COLUMN_WIDTH: f64 = 18.0;

pub struct TableFile {
    path: String,
    file: Replacement,
    encoder: Encoder,
}

enum Encoder {
    Csv(CsvStyle),
    Xlsx { workbook: Box<Workbook>, row_count: u32 },
}

impl TableFile {
    /// The extension of `path` gives the format.
    pub fn create(path: &Path, columns: &[String]) -> Result<Self, String> {
        let name = path.to_string_lossy().into_owned();
        let create = || -> Result<_, Problem> {
            let format = FileFormat::of(&name).filter(|format| matches!(format, FileFormat::Csv | FileFormat::Xlsx));
            let format = format.ok_or("its name must end in .xlsx, .csv or .tsv")?;
            let file = Replacement::start(path)?;
            if format == FileFormat::Xlsx {
                let workbook = create_workbook(columns).map_err(|cause| cause.to_string())?.into();
                return Ok((file, Encoder::Xlsx { workbook, row_count: 1 }));
            }
            let separator = if extension(&name) == "tsv" { b'\t' } else { b',' };
            let (style, header) =
                (CsvStyle { separator, decimal_comma: false, line_end: "\r\n" }, Value::from(columns));
            // Excel reads UTF-8 only after a byte order mark.
            write!(
                file.file(),
                "\u{feff}{}",
                csv_writer::lines(header.as_array().into_iter().map(Vec::from_iter), style)?
            )?;
            Ok((file, Encoder::Csv(style)))
        };
        let (file, encoder) = create().map_err(|problem| problem.writing(&name).text)?;
        Ok(Self { path: name, file, encoder })
    }

    /// The first row of the table at `path`. `None` if it has none.
    pub fn read_first_row(path: &Path) -> Result<Option<Value>, String> {
        let config = Read::deserialize(json!({"path": path})).map_err(|cause| cause.to_string())?;
        let first = config.table(path, &Stop::default()).and_then(|mut table| table.next().transpose());
        first.map(|row| row.map(|(_, row)| row)).map_err(|problem| problem.writing(&path.to_string_lossy()).text)
    }

    pub fn add_rows(&mut self, rows: &[Vec<Value>]) -> Result<(), String> {
        let mut add = || -> Result<(), Problem> {
            match &mut self.encoder {
                Encoder::Csv(style) => self
                    .file
                    .file()
                    .write_all(csv_writer::lines(rows.iter().map(Vec::from_iter), *style)?.as_bytes())?,
                Encoder::Xlsx { workbook, row_count } => {
                    for row in rows {
                        sheet_writer::write_row(&mut workbook.worksheets_mut()[0], *row_count, row)?;
                        *row_count += 1;
                    }
                }
            }
            Ok(())
        };
        add().map_err(|problem| problem.writing(&self.path).text)
    }

    pub fn finish(self) -> Result<(), String> {
        let Self { path, file, encoder } = self;
        let finish = || -> Result<(), Problem> {
            if let Encoder::Xlsx { mut workbook, .. } = encoder {
                workbook.save_to_writer(file.file()).map_err(|cause| cause.to_string())?;
            }
            Ok(file.finish(&Stop::default())?)
        };
        finish().map_err(|problem| problem.writing(&path).text)
    }
}

fn create_workbook(columns: &[String]) -> Result<Workbook, XlsxError> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet_with_constant_memory()?;
    sheet.set_column_range_width(0, u16::try_from(columns.len()).unwrap_or(u16::MAX), COLUMN_WIDTH)?;
    sheet_writer::write_header(sheet, columns)?;
    Ok(workbook)
}
