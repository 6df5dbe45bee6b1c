//! The `read` step.

use super::csv_layout::{self, Hints};
use super::table::{Outline, describe_long_row};
use super::{
    FileFormat, Problem, ROW_SIZE, Replacement, TABLE_SIZE, Table, csv_reader, directory, fixed, ofx, pdf, read_whole,
    sheet_reader, text,
};
use crate::Call;
use crate::blocking::{self, Stop};
use crate::config::{self, AnyPath, Many, Pairs, Text, at_most_one_of, output};
use crate::storage::{self, Location, hide_password};
use crate::util::{before, timed_out};
use base64::prelude::*;
use encoding_rs::Encoding;
use retoma_model::describe_type;
use retoma_model::limits::parse_json;
use retoma_model::xml::{self, ParseOptions};
use retoma_model::{Data, Failure, WorkKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::io::{BufRead, BufReader, Read as _};
use std::path::{Path, PathBuf};

/// Reads a file, or lists a directory. The output is `{success, rows}` for a table or a directory, and `{success,
/// value}` otherwise.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// The file or directory: a local path, or an `sftp://` URL.
    pub path: AnyPath,
    /// Overrides the format that the extension selects. An unknown extension means `text`, or `csv` for `rows`.
    format: Option<FileFormat>,
    /// The character encoding, such as `windows-1252`. Detected by default.
    encoding: Option<Text>,
    /// The separator of a CSV file: one character, or `tab`. Detected by default.
    separator: Option<Text>,
    /// The line number of the table's header, from 1. By default, it is detected and any title above it is skipped.
    #[schemars(range(min = 1))]
    header: Option<u64>,
    /// The column names of a table that has no header. For a fixed-width file, names and positions: `{name: 5-14}`.
    #[serde(default)]
    columns: fixed::Columns,
    /// The line layouts of a fixed-width file, by name. Each line uses the first layout that matches it.
    #[serde(default)]
    layouts: Pairs<fixed::LayoutConfig>,
    /// The line length of a fixed-width file. A longer line is an error.
    width: Option<usize>,
    /// How to handle a CSV line with fewer cells than the header: raise an `error` (the default), `skip` it or `pad`
    /// it.
    #[serde(default)]
    short_rows: ShortRows,
    /// Whether to `skip` or `keep` a line that looks like a total. By default, it is skipped if its sums are correct,
    /// and is an error otherwise.
    totals: Option<Totals>,
    /// The name of the workbook sheet to read. Default: the first visible sheet.
    sheet: Option<Text>,
    /// The XML elements that are parsed as lists even if they occur only once.
    #[serde(default)]
    lists: Many<Text>,
    /// If true, XML namespace prefixes and declarations are kept.
    #[serde(default)]
    namespaces: bool,
    /// For a directory: a case-insensitive pattern of the file names to list, such as `*.xml`.
    pattern: Option<Text>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ShortRows {
    #[default]
    Error,
    Skip,
    Pad,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Totals {
    Skip,
    Keep,
}

pub fn kind() -> WorkKind {
    WorkKind {
        shorthand: Some("path"),
        check,
        credentials: |config| storage::find_passwords(&config["path"]),
        get_file: |config| config["path"].as_str(),
        get_pool: |config| storage::get_pool(&config["path"]),
        simulate: |_, reply| match reply.value {
            Value::Null => output([("rows", reply.rows.into())]),
            value => output([("value", value.clone())]),
        },
        portuguese_name: "ler",
        portuguese: include_str!("read.portuguese.txt"),
        ..config::kind::<Read>("read")
    }
}

pub fn check(config: &Value) -> Result<(), String> {
    super::check_text_options(config)?;
    at_most_one_of(config, &["header", "columns"])
}

/// What a path leads to.
pub enum Content {
    Listing(Vec<Value>),
    /// A local file, and what removes it if it is the copy of a remote one.
    File(PathBuf, Option<Replacement>),
}

pub async fn perform(config: Read, call: &Call<'_>) -> Result<Data, Failure> {
    let (file, copy) = match config.fetch(true, call).await? {
        Content::Listing(rows) => return Ok(output([("rows", rows.into())]).into()),
        Content::File(file, copy) => (file, copy),
    };
    let name = hide_password(&config.path);
    let read = move |stop: &_| config.whole(&file, stop).map_err(|problem| problem.reading(&config.path));
    let (result, notes) = blocking::run(&format!("reading {name}"), call.deadline, read).await?;
    drop(copy);
    for note in notes {
        (call.log)(format!("{name}: {note}"));
    }
    Ok(result)
}

impl Read {
    /// Lists a directory, or downloads a remote file. With `is_bounded`, the file is to be read whole.
    pub async fn fetch(&self, is_bounded: bool, call: &Call<'_>) -> Result<Content, Failure> {
        let fetching = async {
            let location = Location::resolve(&self.path, None, call).await?;
            let is_directory = match location.get_local() {
                Some(path) if location.is_listed() => {
                    return location.require_file().await.map(|_| Content::File(path.into(), None));
                }
                Some(path) if !path.is_dir() => return Ok(Content::File(path.into(), None)),
                _ => location.get_entry().await?.is_some_and(|entry| entry.is_directory),
            };
            if is_directory {
                return Ok(Content::Listing(self.create_listing(&location, location.list_entries().await?)));
            }
            let stamp = location.require_file().await?.stamp;
            if is_bounded {
                super::check_size(stamp.size)?;
            }
            let copy = location.download(stamp, call.run_dir).await?;
            Ok(Content::File(copy.get_path().into(), Some(copy)))
        };
        let result: Option<Result<_, Problem>> = before(call.deadline, fetching).await;
        let result = result.ok_or_else(|| timed_out(format_args!("reading {}", hide_password(&self.path)), false))?;
        result.map_err(|problem| problem.reading(&self.path))
    }

    fn whole(&self, file: &Path, stop: &Stop) -> Result<(Data, Vec<String>), Problem> {
        let value = match self.get_format().unwrap_or(FileFormat::Text) {
            FileFormat::Json => {
                let value = Data::parse(self.text(file)?).map_err(|why| format!("its JSON is bad: {why}"))?;
                return Ok((value.add_to(output([]), "value"), Vec::new()));
            }
            FileFormat::Xml => xml::parse(
                &self.text(file)?,
                &ParseOptions { lists: self.lists.strings(), keeps_namespaces: self.namespaces },
            )?,
            FileFormat::Text => self.text(file)?.into(),
            FileFormat::Base64 => BASE64_STANDARD.encode(read_whole(file)?).into(),
            _ => {
                super::check_size(file.metadata()?.len())?;
                let mut table = self.table(file, stop)?;
                if table.outline.total_bytes > TABLE_SIZE.get() {
                    return Err(
                        format!("its rows take more memory than {TABLE_SIZE}; `for_each.rows` streams them").into()
                    );
                }
                let rows = table.by_ref().map(|row| stop.check().map_err(Problem::from).and(row).map(|(_, row)| row));
                return Ok((output([("rows", rows.collect::<Result<_, _>>()?)]).into(), table.outline.notes));
            }
        };
        Ok((output([("value", value)]).into(), Vec::new()))
    }

    pub fn create_listing(&self, directory: &Location, entries: Vec<(String, storage::Entry)>) -> Vec<Value> {
        directory::create_rows(directory, entries, self.pattern.as_deref())
    }

    pub fn table(&self, file: &Path, stop: &Stop) -> Result<Table, Problem> {
        let separator = self.separator.as_deref().map(csv_layout::separator).transpose()?;
        let (short_rows, totals) = (self.short_rows, self.totals);
        let hints =
            Hints { separator, header_line: self.header, columns: self.columns.names.clone(), short_rows, totals };
        match self.get_format().unwrap_or(FileFormat::Csv) {
            FileFormat::Csv => {
                let encoding = self.encoding(file)?;
                let mut table = csv_reader::open(file, encoding, &hints, stop)?;
                if self.encoding.is_none() && encoding.is_single_byte() {
                    table.outline.notes.push(format!("took it for {}; `encoding` chooses another", encoding.name()));
                }
                Ok(table)
            }
            FileFormat::Xlsx | FileFormat::Xls | FileFormat::Ods => {
                sheet_reader::open(file, self.sheet.as_deref(), &hints, stop)
            }
            FileFormat::Fixed => {
                let layouts = fixed::Layouts::new(&self.columns, &self.layouts, self.width)?;
                fixed::reader::open(file, self.encoding(file)?, layouts, stop)
            }
            FileFormat::Ofx => Ok(Table::from_rows(ofx::parse(&self.text(file)?)?)),
            FileFormat::Pdf => super::check_size(file.metadata()?.len())
                .and_then(|()| pdf::read_pages(file, stop))
                .map(Table::from_rows),
            FileFormat::Jsonl => self.lines(file, stop, |line| parse_json(line.as_bytes())),
            FileFormat::Text => self.lines(file, stop, |line| Ok(line.into())),
            FileFormat::Json => match self.json(file)? {
                Value::Array(rows) => Ok(Table::from_rows(rows)),
                other => Err(format!("it holds {}, but rows need a list", describe_type(&other)).into()),
            },
            FileFormat::Xml | FileFormat::Base64 => {
                Err("it is not a table: `read` it, and give its list to `for_each.items`".into())
            }
        }
    }

    pub fn get_format(&self) -> Option<FileFormat> {
        let has_positions = !self.columns.positions.0.is_empty() || !self.layouts.0.is_empty();
        self.format.or(has_positions.then_some(FileFormat::Fixed)).or(FileFormat::of(&self.path))
    }

    fn encoding(&self, file: &Path) -> Result<&'static Encoding, Problem> {
        let mut source = BufReader::new(super::open(file)?);
        let head = source.fill_buf()?;
        let is_utf_16 = self
            .encoding
            .as_deref()
            .is_some_and(|label| text::Charset::parse(label).is_ok_and(text::Charset::is_utf_16));
        if let Some(format) = text::identify_binary(head).filter(|_| !is_utf_16) {
            return Err(format!(
                "it is {format}, not text; say `format: base64` for its bytes, `format: pdf`, or `format: xlsx` for a workbook"
            )
            .into());
        }
        let declared = xml::get_encoding(head);
        Ok(match &self.encoding {
            Some(label) => text::Charset::parse(label)?.encoding,
            None => text::detect(source, declared)?,
        })
    }

    fn text(&self, file: &Path) -> Result<String, Problem> {
        let text = text::decode_as(&read_whole(file)?, self.encoding(file)?);
        Ok(text.map_err(|cause| format!("{cause}; save the file again, or set `encoding`"))?)
    }

    fn json(&self, file: &Path) -> Result<Value, Problem> {
        Ok(parse_json(self.text(file)?.as_bytes()).map_err(|why| format!("its JSON is bad: {why}"))?)
    }

    /// A row for each line that is not blank.
    fn lines(&self, file: &Path, stop: &Stop, parse: fn(&str) -> Result<Value, String>) -> Result<Table, Problem> {
        let encoding = self.encoding(file)?;
        let to_row = move |(number, line): (u64, String)| match parse(&line) {
            Ok(row) => Ok((Some(number), row)),
            Err(why) => Err(Problem::from(format!("line {number}: {}", why.replace(" line 1 ", " ")))),
        };
        let mut outline = Outline::default();
        for line in read_lines(file, encoding, stop)? {
            let (number, line) = line?;
            outline.add_row(line.len(), 1 + line.matches([',', '[']).count());
            to_row((number, line))?;
        }
        Ok(Table::new(outline, read_lines(file, encoding, &Stop::default())?.map(move |line| line.and_then(to_row))))
    }
}

/// The lines that are not blank, each after its number.
pub fn read_lines(
    file: &Path,
    encoding: &'static Encoding,
    stop: &Stop,
) -> Result<impl Iterator<Item = Result<(u64, String), Problem>> + use<>, Problem> {
    let mut source = BufReader::new(text::create_decoder(stop.watch(super::open(file)?), encoding));
    let lines = (1..).map_while(move |number| {
        let mut line = String::new();
        Some(match source.by_ref().take(ROW_SIZE.get() as u64 + 1).read_line(&mut line) {
            Ok(0) => return None,
            Ok(length) if length > ROW_SIZE.get() => Err(describe_long_row(number)),
            Ok(_) => Ok((number, line.lines().next().unwrap_or_default().to_owned())),
            Err(error) => Err(format!("line {number}: {error}").into()),
        })
    });
    Ok(lines.filter(|line| !line.as_ref().is_ok_and(|(_, line)| line.trim().is_empty())))
}
