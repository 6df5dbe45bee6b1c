//! Items as the rows of a sheet, and the way back from a row that a person has corrected.

use crate::describe_type;
use crate::spelling::{is_spelling_of, respell_date, respell_number};
use serde_json::{Map, Value};

const RESULT_COLUMNS: [[&str; 2]; 2] = [["status", "reason"], ["retoma_status", "retoma_reason"]];
/// The column of an item that is not a map.
const ITEM_COLUMN: &str = "item";
const MASK: &str = "•••";
/// The mask after it was saved as Latin-1, or read as Windows-1252.
const DAMAGED_MASKS: [&str; 2] = ["???", "â€¢"];

/// The names of the status and reason columns, which must not collide with those of the source.
pub fn get_result_columns(source_columns: &[String]) -> [String; 2] {
    let collides = source_columns.iter().any(|name| RESULT_COLUMNS[0].contains(&name.as_str()));
    RESULT_COLUMNS[usize::from(collides)].map(String::from)
}

/// Whether a row has the status and reason columns of an export or a report.
pub fn is_result_row(row: &Value) -> bool {
    RESULT_COLUMNS.iter().any(|columns| columns.iter().all(|name| row.get(name).is_some()))
}

/// The reason in a row of an export or a report.
pub fn get_reason(row: &Value) -> Option<&str> {
    RESULT_COLUMNS.iter().rev().find_map(|[_, reason]| row.get(reason))?.as_str()
}

/// The first column of an exported row in which a mask stands for the real value.
pub fn find_masked_column(row: &Value) -> Option<&str> {
    let is_masked = |cell: &Value| {
        cell.as_str()
            .is_some_and(|text| text == DAMAGED_MASKS[0] || text.contains(MASK) || text.contains(DAMAGED_MASKS[1]))
    };
    let cells = row.as_object().filter(|_| is_result_row(row))?;
    let mut source_cells = cells.iter().filter(|(name, _)| !RESULT_COLUMNS.as_flattened().contains(&name.as_str()));
    source_cells.find(|(_, cell)| is_masked(cell)).map(|(name, _)| name.as_str())
}

pub fn get_source_cells(item: Value) -> Map<String, Value> {
    match item {
        Value::Object(cells) => cells,
        other => Map::from_iter([(ITEM_COLUMN.into(), other)]),
    }
}

/// The row with its columns named as in `item`, whatever their letter case. With `drops_unknown`, it loses the other
/// columns, and the names of those that held anything are returned.
pub fn align_columns(row: &Value, item: &Value, drops_unknown: bool) -> (Value, Vec<String>) {
    let (Value::Object(cells), Value::Object(known)) = (row, item) else { return (row.clone(), Vec::new()) };
    let (mut aligned, mut dropped) = (Map::new(), Vec::new());
    for (name, cell) in cells {
        let is_alias =
            |own: &&String| *own == name || !cells.contains_key(*own) && own.to_lowercase() == name.to_lowercase();
        match known.keys().find(is_alias) {
            None if drops_unknown && !RESULT_COLUMNS.as_flattened().contains(&name.as_str()) => {
                dropped.extend((!to_text(cell).is_empty()).then(|| name.clone()))
            }
            own => _ = aligned.insert(own.unwrap_or(name).clone(), cell.clone()),
        }
    }
    (aligned.into(), dropped)
}

/// The item with the cells that differ in `row`. What only masking or a spreadsheet has changed stays as it was.
///
/// `samples` are other items of the batch, which show how the source writes each column.
pub fn merge_corrected_row(item: &Value, masked_item: &Value, row: &Value, samples: &[Value]) -> Result<Value, String> {
    let Value::Object(cells) = item else {
        return merge_cell(item, masked_item, row.get(ITEM_COLUMN).unwrap_or(row), samples.iter());
    };
    let row = row.as_object().ok_or_else(|| format!("it is {}, and the item is a map", describe_type(row)))?;
    let mut merged = Map::new();
    for (name, old) in cells {
        let new = row.get(name).ok_or_else(|| format!("it lacks the column `{name}`"))?;
        let cell = merge_cell(old, &masked_item[name], new, samples.iter().map(|sample| &sample[name]));
        merged.insert(name.clone(), cell.map_err(|cause| format!("column `{name}`: {cause}"))?);
    }
    let is_added = |(name, cell): &(&String, &Value)| {
        !cells.contains_key(*name)
            && !RESULT_COLUMNS.as_flattened().contains(&name.as_str())
            && !to_text(cell).is_empty()
    };
    merged.extend(row.iter().filter(is_added).map(|(name, cell)| (name.clone(), cell.clone())));
    Ok(merged.into())
}

fn to_text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn merge_cell<'a>(
    old: &Value,
    masked: &Value,
    new: &Value,
    column: impl Iterator<Item = &'a Value> + Clone,
) -> Result<Value, String> {
    let text = to_text(new);
    if [old, masked].iter().any(|cell| is_spelling_of(&to_text(cell), &text)) {
        return Ok(old.clone());
    } else if to_text(masked).contains(MASK) && DAMAGED_MASKS.iter().any(|mask| text.contains(mask))
        || text.contains(MASK)
    {
        return Err("it has changed, and still holds a masked value; type the whole value".into());
    } else if text.contains("E+") && text.replace(',', ".").parse::<f64>().is_ok() {
        return Err(format!(
            "a spreadsheet has rounded it to `{text}`; format the column as text, and type the value again"
        ));
    }
    let has_same_type = |parsed: &Value| describe_type(parsed) == describe_type(old);
    let texts: Vec<_> = column.clone().filter_map(Value::as_str).collect();
    Ok(match (old, new) {
        (Value::String(_), Value::Number(_)) if column.clone().any(Value::is_number) => new.clone(),
        (Value::String(old), Value::Number(_) | Value::Bool(_)) => {
            respell_date(old, &texts, &respell_number(old, &texts, &text)?)?.into()
        }
        (Value::String(old), Value::String(_)) => respell_date(old, &texts, &text)?.into(),
        (Value::String(_) | Value::Null, _) => new.clone(),
        (_, Value::String(_)) => {
            crate::limits::parse_json(text.as_bytes()).ok().filter(has_same_type).unwrap_or_else(|| new.clone())
        }
        _ => new.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn what_a_spreadsheet_changes_by_itself_is_no_correction() {
        let item =
            json!({"zip": "01310", "total": "10.50", "due": "2027-03-31", "note": "=1", "cpf": "529", "count": 2});
        let masked = json!({"cpf": "•••"});
        let row = json!({"zip": 1310, "total": "10,5", "due": "31/03/2027", "note": "'=1", "cpf": "•••", "count": "2", "status": "failed"});
        assert_eq!(merge_corrected_row(&item, &masked, &row, &[]), Ok(item));
    }

    #[test]
    fn a_corrected_cell_keeps_the_type_of_its_column() {
        let item = json!({"zip": "1310", "total": "10.5", "count": -2, "tags": ["a"], "price": "1.5"});
        let row = json!({"zip": "01310", "total": 77, "count": "3", "tags": "[\"b\"]", "price": "1,5", "extra": "x", "blank": ""});
        let expected = json!({"zip": "01310", "total": "77", "count": 3, "tags": ["b"], "price": "1,5", "extra": "x"});
        assert_eq!(merge_corrected_row(&item, &item, &row, &[]), Ok(expected));
    }

    #[test]
    fn a_cell_that_was_empty_takes_the_type_and_the_spelling_of_its_column() {
        let (item, row) = (json!({"rate": "", "count": ""}), json!({"rate": 12.345, "count": 1.5}));
        let merged = merge_corrected_row(&item, &item, &row, &[Value::Null, json!({"rate": "0,5", "count": 2})]);
        assert_eq!(merged, Ok(json!({"rate": "12,345", "count": 1.5})));
    }

    #[test]
    fn columns_are_matched_in_any_case_and_added_ones_are_dropped() {
        let (item, row) =
            (json!({"id": "1", "razão": "a"}), json!({"ID": "1", "RAZÃO": "b", "notes": "x", "blank": ""}));
        assert_eq!(align_columns(&row, &item, true), (json!({"id": "1", "razão": "b"}), vec!["notes".into()]));
        assert_eq!(align_columns(&row, &item, false).0["notes"], "x");
    }

    #[test]
    fn a_missing_column_a_rounded_number_and_a_partly_masked_cell_are_refused() {
        let item = json!({"id": "12345678000199"});
        for (row, words) in
            [(json!({}), "lacks"), (json!({"id": "1,23457E+13"}), "rounded"), (json!({"id": "•••9"}), "masked")]
        {
            assert!(merge_corrected_row(&item, &item, &row, &[]).unwrap_err().contains(words), "{row}");
        }
    }
}
