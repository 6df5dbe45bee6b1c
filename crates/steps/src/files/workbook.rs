//! The cells of a workbook in any format. XLSX is streamed; the others are held in memory.

use super::Problem;
use super::sheet_values::digit_mask;
use calamine::{Data, DataRef, Dimensions, Ods, Range, Reader, Sheets, Xls, Xlsb, Xlsx, XlsxError};
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::rc::Rc;

const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0";
const ODS_MEDIA_TYPE: &[u8] = b"opendocument.spreadsheet";

pub struct Workbook {
    sheets: Sheets<BufReader<File>>,
    /// The cells of the sheet in use, unless they are streamed.
    loaded: Option<Range<Data>>,
}

pub struct Cell<'a> {
    /// Its row and column, from 0.
    pub position: (u32, u32),
    pub value: DataRef<'a>,
    pub is_formula: bool,
    pub digit_mask: Option<Rc<str>>,
}

/// What is read besides the value of a cell.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Formula,
    Style,
}

pub type CellReader<'a> = Box<dyn FnMut() -> Result<Option<Cell<'a>>, Problem> + 'a>;

fn describe_damage(error: impl Display) -> Problem {
    format!("it is not a sound workbook ({error}); save it again as .xlsx").into()
}

impl Workbook {
    /// The content decides the format, since programs often give the wrong extension.
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let open = || super::open(path).map(BufReader::new);
        let head = open()?.fill_buf()?.to_vec();
        let sheets = match Xlsx::new(open()?) {
            Ok(workbook) => Sheets::Xlsx(workbook),
            Err(XlsxError::Password) => return Err("it is protected by a password; save it without one".into()),
            Err(_) if head.starts_with(COMPOUND_FILE_SIGNATURE) => {
                Sheets::Xls(Xls::new(open()?).map_err(describe_damage)?)
            }
            Err(_) if head.windows(ODS_MEDIA_TYPE.len()).any(|part| part == ODS_MEDIA_TYPE) => {
                Sheets::Ods(Ods::new(open()?).map_err(describe_damage)?)
            }
            Err(error) if head.starts_with(b"PK") => {
                Sheets::Xlsb(Xlsb::new(open()?).map_err(|_| describe_damage(error))?)
            }
            Err(_) => {
                return Err("it is not a workbook; say `format: csv` if it is text, or save it again as .xlsx".into());
            }
        };
        Ok(Self { sheets, loaded: None })
    }

    pub fn list_sheets(&self) -> &[calamine::Sheet] {
        self.sheets.sheets_metadata()
    }

    pub fn list_merged_areas(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Problem> {
        match &mut self.sheets {
            Sheets::Xlsx(workbook) => workbook.merge_cells_by_sheet_name(sheet).map_err(describe_damage),
            Sheets::Xls(workbook) => workbook.merge_cells_by_sheet_name(sheet).map_err(describe_damage),
            _ => Ok(Vec::new()),
        }
    }

    /// The cells come row by row. Every call must name the same sheet.
    pub fn read_cells(&mut self, sheet: &str, detail: Detail) -> Result<CellReader<'_>, Problem> {
        let workbook = match &mut self.sheets {
            Sheets::Xlsx(workbook) => workbook,
            other => {
                let range = self.loaded.take().map_or_else(|| other.worksheet_range(sheet), Ok);
                return Ok(read_loaded_cells(self.loaded.insert(range.map_err(describe_damage)?)));
            }
        };
        let mut reader = workbook.worksheet_cells_reader(sheet).map_err(describe_damage)?;
        if detail == Detail::Formula {
            return Ok(Box::new(move || {
                let cell = reader.next_cell_with_formula_metadata().map_err(describe_damage)?;
                Ok(cell.map(|cell| Cell {
                    position: cell.pos,
                    is_formula: cell.formula.is_some(),
                    value: cell.value,
                    digit_mask: None,
                }))
            }));
        }
        let masks: Vec<_> = reader.styles().iter().map(|style| digit_mask(style).map(Rc::from)).collect();
        Ok(Box::new(move || {
            Ok(reader.next_cell_with_style_id().map_err(describe_damage)?.map(|(cell, style)| Cell {
                position: cell.get_position(),
                value: cell.get_value().clone(),
                is_formula: false,
                digit_mask: masks.get(style).cloned().flatten(),
            }))
        }))
    }
}

fn read_loaded_cells(range: &Range<Data>) -> CellReader<'_> {
    let ((top, left), mut cells) = (range.start().unwrap_or_default(), range.used_cells());
    Box::new(move || {
        Ok(cells.next().map(|(row, column, data)| Cell {
            position: (top + row as u32, left + column as u32),
            value: borrow_value(data),
            is_formula: false,
            digit_mask: None,
        }))
    })
}

/// ODS spells dates and times in other forms than those that rows have.
fn borrow_value(data: &Data) -> DataRef<'_> {
    match data {
        Data::Int(whole) => DataRef::Int(*whole),
        Data::Float(float) => DataRef::Float(*float),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(truth) => DataRef::Bool(*truth),
        Data::DateTime(moment) => DataRef::DateTime(*moment),
        Data::DateTimeIso(text) => DataRef::SharedString(text.trim_end_matches("T00:00:00")),
        Data::DurationIso(text) => match text.parse::<jiff::SignedDuration>() {
            Ok(duration) => {
                let days = duration.as_secs_f64() / 86_400.0;
                DataRef::DateTime(calamine::ExcelDateTime::new(days, calamine::ExcelDateTimeType::TimeDelta, false))
            }
            Err(_) => DataRef::SharedString(text),
        },
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}
