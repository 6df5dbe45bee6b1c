//! JSON values to and from SQLite's types.

use super::parameters::Target;
use super::query::Query;
use crate::files::text;
use base64::prelude::*;
use rusqlite::Connection;
use rusqlite::types::{Value as Bound, ValueRef};
use serde_json::Value;

/// The declared types of the columns with a name, or at a position, in the tables that a JSON list names.
const COLUMN_TYPES: &str = "SELECT upper(c.type) FROM sqlite_schema t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND upper(t.name) IN (SELECT value FROM json_each(?1)) AND (upper(c.name) = ?2 OR c.cid = ?3)";

/// `index` is the value's in `params`.
pub fn to_bound(value: &Value, index: usize, query: &Query, connection: &Connection) -> Bound {
    match value {
        Value::Null => Bound::Null,
        Value::Bool(truth) => Bound::Integer((*truth).into()),
        Value::Number(number) if let Some(integer) = number.as_i64() => Bound::Integer(integer),
        Value::Number(number) => {
            let digits = number.as_str();
            // A text column would store a real as `10.1`, and elsewhere text would compare as greater than any number.
            let is_real = |real: &f64| {
                real.to_string() == digits || digits.len() <= 16 && !goes_into_text(index, query, connection)
            };
            number.as_f64().filter(is_real).map_or_else(|| Bound::Text(digits.into()), Bound::Real)
        }
        Value::String(text) => Bound::Text(text.clone()),
        _ => Bound::Text(value.to_string()),
    }
}

/// Whether each use of the parameter meets a column of a known type, and one of those has text affinity.
fn goes_into_text(index: usize, query: &Query, connection: &Connection) -> bool {
    let get_type = |target| {
        let (tables, name, position) = match target? {
            Target::Named(name) => (query.get_names(), name, -1),
            Target::Positional(table, position) => (vec![table], "", position as i64),
        };
        let mut statement = connection.prepare_cached(COLUMN_TYPES).ok()?;
        statement.query_row((Value::from(tables).to_string(), name, position), |row| row.get::<_, String>(0)).ok()
    };
    let is_text = |declared: &String| {
        !declared.contains("INT") && ["CHAR", "CLOB", "TEXT"].iter().any(|name| declared.contains(name))
    };
    let types: Option<Vec<_>> = query.find_targets(index).into_iter().map(get_type).collect();
    types.is_some_and(|types| types.iter().any(is_text) && !types.iter().any(String::is_empty))
}

pub fn to_value(cell: ValueRef) -> Result<Value, String> {
    Ok(match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(whole) => whole.into(),
        ValueRef::Real(float) => super::number(float.to_string()),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map(String::from).or_else(|_| text::decode(bytes, None))?.into(),
        ValueRef::Blob(bytes) => BASE64_STANDARD.encode(bytes).into(),
    })
}
