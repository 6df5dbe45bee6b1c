//! Fixed-width files, whose lines may follow several layouts, as those of CNAB do.

mod layout;
pub mod reader;
pub mod writer;

pub use layout::{Columns, LayoutConfig, Layouts};

use crate::config::Pairs;
use serde::Deserialize;
use serde_json::Value;

/// Checks the layouts of a config, unless they hold placeholders.
pub fn check(config: &Value) -> Result<(), String> {
    fn has_placeholder(value: &Value) -> bool {
        match value {
            Value::Object(map) => map.values().any(has_placeholder),
            _ => value.as_str().is_some_and(|text| text.contains('{')),
        }
    }
    let has_layouts = config["columns"].is_object() || !config["layouts"].is_null();
    if ["columns", "layouts", "width", "format"].iter().any(|field| has_placeholder(&config[field])) {
        return Ok(());
    } else if has_layouts && !config["format"].is_null() && config["format"] != "fixed" {
        return Err("`layouts`, and `columns` with positions, are for `format: fixed`".into());
    } else if !has_layouts && config["format"] != "fixed" {
        return Ok(());
    }
    let columns = Columns::deserialize(&config["columns"]).map_err(|cause| format!("`columns`: {cause}"))?;
    let layouts =
        Pairs::<LayoutConfig>::deserialize(&config["layouts"]).map_err(|cause| format!("`layouts`: {cause}"))?;
    Layouts::new(&columns, &layouts, config["width"].as_u64().map(|width| width as usize)).map(drop)
}
