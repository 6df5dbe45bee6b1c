//! The `read` and `write` steps, and the formats that they know.

mod csv_layout;
mod csv_reader;
mod csv_writer;
pub mod directory;
mod fixed;
mod formulas;
mod header;
mod ofx;
pub mod pdf;
mod problem;
pub mod read;
mod replacement;
mod sheet_reader;
mod sheet_values;
mod sheet_writer;
mod survey;
mod table;
mod table_file;
pub mod text;
mod totals;
mod workbook;
mod workbook_limits;
pub mod write;

pub use header::Columns;
pub use problem::Problem;
pub use replacement::{Replacement, sync_directory_of};
pub use table::{NumberedRow, Table};
pub use table_file::TableFile;

use crate::config::{AnyPath, Text};
use retoma_model::limits::Limit;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Bounds a file that is read whole. Tables that `for_each` streams have no bound.
pub static FILE_SIZE: Limit = Limit::new("RETOMA_MAX_FILE_MIB", 64, 1 << 20);
/// Bounds one row of any table.
pub static ROW_SIZE: Limit = Limit::new("RETOMA_MAX_ROW_MIB", 16, 1 << 20);
/// Bounds the memory of a table that is read whole, and of the shared texts of any workbook.
pub static TABLE_SIZE: Limit = Limit::new("RETOMA_MAX_TABLE_MIB", 512, 1 << 20);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    Csv,
    Xlsx,
    Xls,
    Ods,
    Fixed,
    Ofx,
    Pdf,
    Json,
    Jsonl,
    Xml,
    Text,
    Base64,
}

impl FileFormat {
    pub(crate) fn of(path: &str) -> Option<Self> {
        Some(match extension(path).as_str() {
            "csv" | "tsv" => Self::Csv,
            "xlsx" | "xlsm" => Self::Xlsx,
            "xls" | "xlsb" => Self::Xls,
            "ods" => Self::Ods,
            "ofx" => Self::Ofx,
            "pdf" => Self::Pdf,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::Jsonl,
            "xml" => Self::Xml,
            _ => return None,
        })
    }

    /// Whether `read` gives `rows`, and not a `value`.
    pub(crate) fn is_table(self) -> bool {
        !matches!(self, Self::Json | Self::Xml | Self::Text | Self::Base64)
    }

    fn is_writable(self) -> bool {
        !matches!(self, Self::Xls | Self::Ods | Self::Ofx | Self::Pdf)
    }
}

fn extension(path: &str) -> String {
    Path::new(path).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Opens a plain file. A pipe or a device could block past any deadline, or never end.
pub fn open(path: &Path) -> io::Result<std::fs::File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a plain file"));
    }
    std::fs::File::open(path)
}

pub fn read_whole(path: &Path) -> Result<Vec<u8>, Problem> {
    check_size(path.metadata()?.len())?;
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn check_size(size: u64) -> Result<(), Problem> {
    if size > FILE_SIZE.get() as u64 {
        return Err(format!("it is over {FILE_SIZE}; `for_each.rows` streams a table of any size").into());
    }
    Ok(())
}

/// A path for an output: absolute, so that any later step or flow can use it.
pub fn shown(path: &Path) -> String {
    std::path::absolute(path).unwrap_or_else(|_| PathBuf::from(path)).to_string_lossy().into_owned()
}

/// Checks the `path`, `encoding` and `separator` of a config, unless they are placeholders.
fn check_text_options(config: &Value) -> Result<(), String> {
    let literal = |field: &str| config[field].as_str().filter(|text| !text.contains('{'));
    config["path"].as_str().map(|path| AnyPath::try_from(Text(path.into()))).transpose()?;
    fixed::check(config)?;
    literal("encoding").map(text::Charset::parse).transpose()?;
    literal("separator").map(csv_layout::separator).transpose().map(drop)
}
