//! Where the columns of a fixed-width line are.

use crate::config::{Many, Pairs, Text};
use crate::files::ROW_SIZE;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::borrow::Cow;
use std::ops::Range;

/// The key of a row that names its layout.
pub const LAYOUT_KEY: &str = "layout";
const MAX_DECIMALS: usize = 30;

/// The `columns` of a file: a list of names, or a map of names to positions.
#[derive(Default)]
pub struct Columns {
    pub names: Vec<String>,
    pub positions: Pairs<ColumnConfig>,
}

impl<'de> Deserialize<'de> for Columns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let columns = match Value::deserialize(deserializer)? {
            map @ Value::Object(_) => Pairs::deserialize(map).map(|positions| Self { positions, ..Self::default() }),
            list => Many::<Text>::deserialize(list).map(|names| Self { names: names.strings(), ..Self::default() }),
        };
        columns.map_err(D::Error::custom)
    }
}

impl JsonSchema for Columns {
    fn schema_name() -> Cow<'static, str> {
        "Columns".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "number", "boolean", "array", "object", "null"],
            "items": Text::json_schema(generator),
            "additionalProperties": ColumnConfig::json_schema(generator),
        })
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(extend("type" = ["string", "number", "object"]))]
pub struct ColumnConfig {
    /// The column's character positions, from 1 and inclusive, such as `5-14` or `8`.
    at: Text,
    /// Treats the column as a number with this many implied decimal places.
    decimals: Option<usize>,
    /// If true, the value is written right-aligned and padded with zeros. It is read as a string, with its zeros.
    #[serde(default)]
    zeros: bool,
}

impl<'de> Deserialize<'de> for ColumnConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let column = match Value::deserialize(deserializer)? {
            map @ Value::Object(_) => ColumnConfig::deserialize(map),
            at => Text::deserialize(at).map(|at| Self { at, decimals: None, zeros: false }),
        };
        column.map_err(D::Error::custom)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LayoutConfig {
    /// The string that a line must have at each position, such as `{8: "3", 14: T}`. `write` outputs these strings.
    #[serde(default)]
    when: Pairs<Text>,
    /// The layout's columns, by name.
    #[serde(default)]
    columns: Pairs<ColumnConfig>,
    /// Adds this line's columns to the preceding row, which must have the named layout.
    continues: Option<Text>,
    /// If true, lines with this layout produce no rows.
    #[serde(default)]
    skip: bool,
    /// If true, the file must contain such a line. With `continues`, every row of the named layout must have one.
    #[serde(default)]
    required: bool,
}

pub struct Column {
    pub name: String,
    /// From 0.
    pub range: Range<usize>,
    pub decimals: Option<usize>,
    pub has_zeros: bool,
}

pub struct Layout {
    /// `None` for the only layout of a file.
    pub name: Option<String>,
    pub marks: Vec<(Range<usize>, String)>,
    pub columns: Vec<Column>,
    /// The index of the layout that it continues.
    pub parent: Option<usize>,
    pub is_skipped: bool,
    pub is_required: bool,
}

pub struct Layouts {
    pub list: Vec<Layout>,
    pub width: Option<usize>,
}

pub fn describe_range(range: &Range<usize>) -> String {
    if range.len() == 1 { range.end.to_string() } else { format!("{}-{}", range.start + 1, range.end) }
}

fn parse_range(text: &str, width: Option<usize>) -> Result<Range<usize>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse::<usize>(), last.trim().parse()) {
        (Ok(1..), Ok(last)) if last > width.unwrap_or(ROW_SIZE.get()) => {
            Err(format!("`{text}` is past the end of the line"))
        }
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first - 1..last),
        _ => Err(format!("`{text}` is not a first and a last position, from 1, such as `5-14`")),
    }
}

fn parse_columns(configs: &Pairs<ColumnConfig>, width: Option<usize>) -> Result<Vec<Column>, String> {
    let parse = |(name, ColumnConfig { at, decimals, zeros }): &(String, _)| {
        if *decimals > Some(MAX_DECIMALS) {
            return Err(format!("column `{name}`: `decimals` is above {MAX_DECIMALS}"));
        }
        let range = parse_range(at, width).map_err(|cause| format!("column `{name}`: {cause}"))?;
        Ok(Column { name: name.clone(), range, decimals: *decimals, has_zeros: *zeros || decimals.is_some() })
    };
    configs.0.iter().map(parse).collect()
}

impl Layout {
    fn new(name: &str, config: &LayoutConfig, all: &Pairs<LayoutConfig>, width: Option<usize>) -> Result<Self, String> {
        let parse_mark = |(at, text): &(String, Text)| match parse_range(at, width)? {
            range if range.len() == text.chars().count() => Ok((range, text.0.clone())),
            range => Err(format!(
                "`when` has `{}` for {} positions; put it in quotes, with its zeros or spaces",
                &**text,
                range.len()
            )),
        };
        let find_parent = |parent: &Text| {
            let index =
                all.0.iter().position(|(own, other)| *own == **parent && other.continues.is_none() && !other.skip);
            index.ok_or_else(|| format!("`continues` is `{}`, which is no layout with rows of its own", &**parent))
        };
        if config.columns.0.iter().any(|(column, _)| column == LAYOUT_KEY) {
            return Err(format!("no column can be named `{LAYOUT_KEY}`, which holds the name of the layout"));
        }
        Ok(Self {
            name: Some(name.into()),
            marks: config.when.0.iter().map(parse_mark).collect::<Result<_, String>>()?,
            columns: parse_columns(&config.columns, width)?,
            parent: config.continues.as_ref().map(find_parent).transpose()?,
            is_skipped: config.skip,
            is_required: config.required,
        })
    }

    pub fn get_name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }
}

impl Layouts {
    pub fn new(columns: &Columns, layouts: &Pairs<LayoutConfig>, width: Option<usize>) -> Result<Self, String> {
        if width > Some(ROW_SIZE.get()) {
            return Err(format!("`width` is over {ROW_SIZE}"));
        }
        let list = match (columns.positions.0.is_empty(), layouts.0.is_empty()) {
            (false, true) => {
                let columns = parse_columns(&columns.positions, width)?;
                vec![Layout {
                    name: None,
                    marks: Vec::new(),
                    columns,
                    parent: None,
                    is_skipped: false,
                    is_required: false,
                }]
            }
            (true, false) => {
                let create = |(name, config): &(String, _)| {
                    Layout::new(name, config, layouts, width).map_err(|cause| format!("layout `{name}`: {cause}"))
                };
                layouts.0.iter().map(create).collect::<Result<_, _>>()?
            }
            _ => return Err("`format: fixed` takes either `columns`, as in `{name: 5-14}`, or `layouts`".into()),
        };
        Ok(Self { list, width })
    }
}
