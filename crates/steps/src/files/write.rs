//! The `write` step.

use super::csv_writer::{self, CsvStyle};
use super::replacement::Addition;
use super::text::{self, Charset};
use super::{FileFormat, Problem, Replacement, csv_layout, extension, fixed, sheet_writer, shown};
use crate::Call;
use crate::blocking::{self, Stop};
use crate::config::{self, AnyPath, Pairs, Text, at_most_one_of, given, output, text_of};
use crate::storage::{self, Journal, Location, hide_password, refuse_existing};
use base64::prelude::*;
use encoding_rs::UTF_8;
use retoma_model::describe_type;
use retoma_model::{Effect, Failure, Format, KeySlot, WorkKind, xml};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::io::{Cursor, Write as _};
use std::path::Path;

/// How much of each end of a file is read to add to it in its own style.
const END_BYTES: u64 = text::SAMPLE_BYTES;

/// Writes a file, and creates its directory if necessary. The output is `{success, path}`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    /// The file to write: a local path, or an `sftp://` URL.
    path: AnyPath,
    /// The rows of a table: a list of maps, a list of lists, or one map.
    rows: Option<Value>,
    /// The content, if it is not a table. For an XML or HTML file, placeholders in a string are escaped.
    #[serde(default, deserialize_with = "given")]
    #[schemars(extend("format" = "content"))]
    value: Option<Value>,
    /// If true, appends to a CSV, JSON Lines or text file instead of replacing it.
    #[serde(default)]
    append: bool,
    /// Overrides the format that the extension selects. An unknown extension means `text`, or `csv` for `rows`.
    format: Option<FileFormat>,
    /// The columns to write, in order (default: all keys of the rows). For a fixed-width file, names and positions:
    /// `{name: 5-14}`.
    #[serde(default)]
    columns: fixed::Columns,
    /// The line layouts of a fixed-width file, by name. The `layout` field of each row selects one.
    #[serde(default)]
    layouts: Pairs<fixed::LayoutConfig>,
    /// The line length of a fixed-width file. Default: the length of the longest layout.
    width: Option<usize>,
    /// The separator of a new CSV file: one character, or `tab`. Default: a comma, or `;` if `decimal` is a comma.
    separator: Option<Text>,
    /// The decimal separator of numbers in a CSV file.
    decimal: Option<DecimalMark>,
    /// If true, a new file starts with a byte order mark, which Excel needs to recognize UTF-8.
    #[serde(default)]
    bom: bool,
    /// The character encoding of a new file. Default: UTF-8, or ISO-8859-1 for a fixed-width file.
    encoding: Option<Text>,
    /// The name of the workbook sheet to write.
    sheet: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

pub fn kind() -> WorkKind {
    let effect = |config: &Value| match config["append"] {
        Value::Null | Value::Bool(false) => Effect::Idempotent,
        _ => Effect::Write,
    };
    WorkKind {
        check,
        effect,
        get_content_format,
        select_input_data: |config| WorkKind::select_fields(config, &["value", "rows"]),
        describe: |config| format!("write {}", hide_password(&text_of(&config["path"]).unwrap_or_default())),
        is_journaled: |config| storage::is_remote(&config["path"]),
        get_key_slot: |config| if storage::is_remote(&config["path"]) { KeySlot::Derived } else { KeySlot::None },
        credentials: |config| storage::find_passwords(&config["path"]),
        get_pool: |config| storage::get_pool(&config["path"]),
        get_appended_file: |config| config["path"].as_str().filter(|_| config["append"] == true),
        get_output_file: |output| output["path"].as_str(),
        simulate: |config, _| output([("path", config["path"].clone())]),
        has_reply: false,
        leading_fields: &["rows"],
        portuguese_name: "gravar",
        portuguese: include_str!("write.portuguese.txt"),
        ..config::kind::<Write>("write")
    }
}

fn get_content_format(config: &Value) -> Format {
    match config["format"].as_str().unwrap_or(&extension(config["path"].as_str().unwrap_or_default())) {
        "xml" | "svg" => Format::Xml,
        "html" | "htm" => Format::Html,
        _ => Format::Text,
    }
}

const NO_CONTENT: &str = "give `rows` or `value`";
const NO_APPEND: &str = "only CSV, JSON Lines and text can be added to; collect the rows and write them once";

const NO_REMOTE_APPEND: &str = "a remote file is uploaded whole; add to a local file, and `copy` it at the end";
const NOT_WRITABLE: &str = "this format can only be read; write .xlsx or .csv";

fn check(config: &Value) -> Result<(), String> {
    super::check_text_options(config)?;
    at_most_one_of(config, &["rows", "value"])?;
    if config.get("rows").or(config.get("value")).is_none() {
        return Err(NO_CONTENT.into());
    }
    let implied = config["path"]
        .as_str()
        .and_then(FileFormat::of)
        .filter(|format| format.is_writable() && config["format"].is_null());
    let format = FileFormat::deserialize(&config["format"]).ok().or(implied);
    if config["append"] == true && format.is_some_and(|format| !can_append(format)) {
        return Err(NO_APPEND.into());
    }
    if config["append"] == true && storage::is_remote(&config["path"]) {
        return Err(NO_REMOTE_APPEND.into());
    }
    Ok(())
}

fn can_append(format: FileFormat) -> bool {
    matches!(format, FileFormat::Csv | FileFormat::Jsonl | FileFormat::Text)
}

pub async fn perform(config: Write, call: &Call<'_>) -> Result<Value, Failure> {
    if config.path.starts_with(retoma_model::SFTP_SCHEME) {
        return upload(config, call).await;
    }
    let file = call.directory.join(&*config.path);
    let (what, result) = (format!("writing {}", &*config.path), output([("path", shown(&file).into())]));
    let write = move |stop: &_| config.write(&file, stop).map_err(|problem| problem.writing(&config.path));
    blocking::run(&what, call.deadline, write).await.map(|()| result)
}

async fn upload(config: Write, call: &Call<'_>) -> Result<Value, Failure> {
    let path = config.path.clone();
    let journal = Journal::new(call);
    let work = async {
        if config.append {
            return Err(NO_REMOTE_APPEND.into());
        }
        let target = Location::resolve(&path, None, call).await?;
        if journal.resume_publishing(&target, true).await?.is_none() {
            let bytes = blocking::run_file_work(move |stop| config.encode(stop)).await?;
            refuse_existing(&target, true).await?;
            let written = journal.write_draft(&target, Box::new(Cursor::new(bytes)), None).await;
            journal.publish(&target, true, written, None).await?;
        }
        Ok(output([("path", target.to_text().into())]))
    };
    journal.run(&format!("write {}", hide_password(&path)), work).await
}

impl Write {
    fn get_content(&self) -> Result<(FileFormat, &Value), Problem> {
        let content = self.rows.as_ref().or(self.value.as_ref()).ok_or(NO_CONTENT)?;
        let otherwise = if self.rows.is_some() { FileFormat::Csv } else { FileFormat::Text };
        let is_text = self.value.as_ref().is_some_and(Value::is_string);
        let has_positions = !self.columns.positions.0.is_empty() || !self.layouts.0.is_empty();
        let implied = FileFormat::of(&self.path)
            .filter(|format| format.is_writable() && !(is_text && *format == FileFormat::Csv));
        let format = self.format.or(has_positions.then_some(FileFormat::Fixed)).or(implied).unwrap_or(otherwise);
        if format.is_writable() { Ok((format, content)) } else { Err(NOT_WRITABLE.into()) }
    }

    fn encode(&self, stop: &Stop) -> Result<Vec<u8>, Problem> {
        match self.get_content()? {
            (FileFormat::Xlsx, content) => sheet_writer::workbook(&self.grid(content)?, self.sheet.as_deref(), stop),
            (FileFormat::Base64, content) => {
                let text: String = content.as_str().ok_or("base64 must be text")?.split_whitespace().collect();
                Ok(BASE64_STANDARD.decode(text).map_err(|problem| format!("the value is not base64: {problem}"))?)
            }
            (format, content) => self.new_file(format, content),
        }
    }

    fn write(&self, file: &Path, stop: &Stop) -> Result<(), Problem> {
        if self.append {
            let (format, content) = self.get_content()?;
            return self.add(file, format, content, stop);
        }
        let bytes = self.encode(stop)?;
        let replacement = Replacement::start(file)?;
        replacement.file().write_all(&bytes)?;
        Ok(replacement.finish(stop)?)
    }

    fn add(&self, file: &Path, format: FileFormat, content: &Value, stop: &Stop) -> Result<(), Problem> {
        if !can_append(format) {
            return Err(NO_APPEND.into());
        }
        let addition = Addition::start(file, stop)?;
        if addition.length == 0 {
            return Ok(addition.finish(&self.new_file(format, content)?, stop)?);
        }
        let head = addition.read(0, END_BYTES)?;
        let tail = addition.read(addition.length.saturating_sub(END_BYTES), END_BYTES)?;
        let charset = self.detect_charset(&head, &tail)?;
        let (text, line_end) = match format {
            FileFormat::Csv => {
                let existing = text::create_decoder(addition.read_from_start()?, charset.encoding);
                csv_writer::more_rows(existing, &self.grid(content)?, self.csv_style()?)?
            }
            _ => (self.text(format, content)?, "\n"),
        };
        let ends_with = |end| charset.encode(end).is_ok_and(|end| tail.ends_with(&end));
        let ended = format == FileFormat::Text || ["\n", "\r", "\u{feff}"].into_iter().any(ends_with);
        let text = if ended || text.is_empty() { text } else { format!("{line_end}{text}") };
        Ok(addition.finish(&charset.encode(&text)?, stop)?)
    }

    /// The encoding of a file with these ends. If both are plain ASCII, it is the one given.
    fn detect_charset(&self, head: &[u8], tail: &[u8]) -> Result<Charset<'_>, Problem> {
        // The tail may start in the middle of a character, which would mislead the detector.
        let last_lines = tail.splitn(2, |byte| matches!(byte, b'\r' | b'\n')).last().unwrap_or(tail);
        match [head, last_lines].into_iter().find(|end| !end.is_ascii()) {
            Some(end) => Ok(text::detect(Cursor::new(end), None)?.into()),
            None => Ok(Charset::parse(self.encoding.as_deref().unwrap_or("utf-8"))?),
        }
    }

    fn new_file(&self, format: FileFormat, content: &Value) -> Result<Vec<u8>, Problem> {
        let mut text = self.text(format, content)?;
        // Readers of fixed-width files count bytes.
        let usual = if format == FileFormat::Fixed { "iso-8859-1" } else { "utf-8" };
        let declared = xml::find_declared_encoding(text.as_bytes());
        let charset = Charset::parse(self.encoding.as_deref().or(declared.as_deref()).unwrap_or(usual))?;
        if self.bom && charset.encoding == UTF_8 || charset.is_utf_16() {
            text.insert(0, '\u{feff}');
        }
        Ok(charset.encode(&text)?.into())
    }

    fn text(&self, format: FileFormat, content: &Value) -> Result<String, Problem> {
        Ok(match (format, content) {
            (FileFormat::Csv, _) => csv_writer::table(&self.grid(content)?, self.csv_style()?)?,
            (FileFormat::Fixed, _) => {
                let rows = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
                fixed::writer::write_rows(rows, &fixed::Layouts::new(&self.columns, &self.layouts, self.width)?)?
            }
            (FileFormat::Json, _) => format!("{content:#}\n"),
            (FileFormat::Jsonl, Value::Array(rows)) if self.rows.is_some() => {
                rows.iter().map(|row| format!("{row}\n")).collect()
            }
            (FileFormat::Jsonl, _) => format!("{content}\n"),
            (FileFormat::Xml, Value::String(text)) => text.clone(),
            (FileFormat::Xml, _) => {
                let label = self.encoding.as_deref().unwrap_or("UTF-8");
                format!("<?xml version=\"1.0\" encoding=\"{label}\"?>\n{}\n", xml::write(content)?)
            }
            _ => text_of(content).map_or_else(|| format!("{content:#}\n"), String::from),
        })
    }

    fn csv_style(&self) -> Result<CsvStyle, String> {
        let decimal_comma = self.decimal == Some(DecimalMark::Comma);
        let separator = match &self.separator {
            Some(text) => csv_layout::separator(text)?,
            None if extension(&self.path) == "tsv" => b'\t',
            None if decimal_comma => b';',
            None => b',',
        };
        Ok(CsvStyle { separator, decimal_comma, line_end: "\r\n" })
    }

    fn grid<'a>(&self, content: &'a Value) -> Result<Grid<'a>, String> {
        let rows = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        if let Some(at) = rows.iter().position(|row| !row.is_object() && !row.is_array()) {
            return Err(format!("row {} is {}, but a row is a map or a list", at + 1, describe_type(&rows[at])));
        }
        let mut columns = self.columns.names.clone();
        if columns.is_empty() {
            let mut keys = Map::new();
            for key in rows.iter().filter_map(Value::as_object).flat_map(Map::keys) {
                if !keys.contains_key(key) {
                    keys.insert(key.clone(), Value::Null);
                }
            }
            columns = keys.into_iter().map(|(key, _)| key).collect();
        }
        Ok(Grid { columns, rows })
    }
}

/// Rows, each a map or a list, and the names of their columns. Lists alone have no names.
pub struct Grid<'a> {
    pub columns: Vec<String>,
    pub rows: &'a [Value],
}

impl Grid<'_> {
    pub fn cells<'a>(&self, row: &'a Value) -> Vec<&'a Value> {
        match row {
            Value::Array(cells) => (0..cells.len().max(self.columns.len())).map(|at| &row[at]).collect(),
            _ => self.columns.iter().map(|name| &row[name]).collect(),
        }
    }
}
