//! `docs/reference/steps/` is generated from the types of the steps. `UPDATE_DOCS=1 cargo test reference` writes it again.

use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;

const NOTICE: &str = "<!-- Generated from the step's type by `UPDATE_DOCS=1 cargo test reference`. -->";

/// A schema without its reference and its choices: all that a value can be.
fn choices<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    match (schema["$ref"].as_str(), schema["anyOf"].as_array().or(schema["oneOf"].as_array())) {
        (Some("#/$defs/placeholder"), _) => Vec::new(),
        (Some(path), _) => choices(root.pointer(&path[1..]).unwrap(), root),
        (_, Some(inner)) => inner.iter().flat_map(|choice| choices(choice, root)).collect(),
        _ => vec![schema],
    }
}

fn holds_steps(schema: &Value) -> bool {
    schema["items"]["$ref"] == "#/$defs/step"
}

fn takes(schema: &Value, root: &Value) -> String {
    let texts = |value: &Value| {
        value
            .as_array()
            .into_iter()
            .flatten()
            .chain([value])
            .filter_map(|text| Some(text.as_str()?.to_owned()))
            .collect::<Vec<_>>()
    };
    let mut all = Vec::new();
    for choice in choices(schema, root) {
        let words = [texts(&choice["enum"]), texts(&choice["const"])].concat();
        let format = choice["format"]
            .as_str()
            .filter(|format| ["duration", "condition", "url", "path", "html"].contains(format));
        let names = match format {
            _ if !words.is_empty() => words.iter().map(|word| format!("`{word}`")).collect(),
            _ if holds_steps(choice) => vec!["steps".into()],
            Some(format) => vec![format.into()],
            None => texts(&choice["type"])
                .iter()
                .map(|kind| kind.replace("object", "map").replace("array", "list"))
                .collect(),
        };
        all.extend(names.into_iter().filter(|name| name != "null" && !all.contains(name)).collect::<Vec<_>>());
    }
    if all.is_empty() { "any value".into() } else { all.join(", ") }
}

fn rows(schema: &Value, root: &Value, prefix: &str) -> String {
    let mut table = String::new();
    for choice in choices(schema, root).into_iter().filter(|choice| !holds_steps(choice)) {
        if choice["items"].is_object() {
            table += &rows(&choice["items"], root, prefix);
        }
        for (name, field) in choice["properties"].as_object().into_iter().flatten() {
            let required = choice["required"].as_array().is_some_and(|all| all.contains(&name.as_str().into()));
            let default = match &field["default"] {
                _ if required => "required".into(),
                Value::Null => String::new(),
                value => format!("`{}`", retoma_flow::text_of(value)),
            };
            let meaning = field["description"].as_str().unwrap_or("").replace('\n', " ").replace('|', "\\|");
            table += &format!("| `{prefix}{name}` | {} | {default} | {meaning} |\n", takes(field, root));
            table += &rows(field, root, &format!("{prefix}{name}."));
        }
    }
    table
}

fn fields(schema: &Value, root: &Value) -> String {
    let rows = rows(schema, root, "");
    if rows.is_empty() { rows } else { format!("\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n{rows}") }
}

fn pages() -> BTreeMap<String, String> {
    let language = retoma_host::language();
    let (root, mut common) = (&language.schema, language.schema["$defs"]["step"].clone());
    let (mut pages, mut index) = (BTreeMap::new(), String::new());
    for kind in &language.kinds {
        let schema = common["properties"].as_object_mut().unwrap().shift_remove(kind).unwrap();
        let description = schema["description"].as_str().unwrap_or_else(|| panic!("`{kind}` has no description"));
        let shorthand = language.work.iter().find(|work| work.name == kind).and_then(|work| work.shorthand);
        let shorthand = shorthand.map(|field| format!(" A plain string sets its `{field}`.")).unwrap_or_default();
        let page = format!(
            "{NOTICE}\n# `{kind}`\n\n{description}\n\nType: {}.{shorthand}\n{}",
            takes(&schema, root),
            fields(&schema, root)
        );
        pages.insert(format!("{kind}.md"), page);
        index += &format!(
            "| [`{kind}`]({kind}.md) | {} |\n",
            description.split("\n\n").next().unwrap_or("").replace('\n', " ")
        );
    }
    let index = format!(
        "{NOTICE}\n# Steps\n\n| Kind | Description |\n|---|---|\n{index}\n## Keys of every step\n{}",
        fields(&common, root)
    );
    pages.insert("README.md".into(), index);
    pages
}

#[test]
fn the_reference_pages_match_the_types() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/steps");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::create_dir_all(&directory).unwrap();
        pages().iter().for_each(|(name, text)| std::fs::write(directory.join(name), text).unwrap());
    }
    let files = std::fs::read_dir(&directory).unwrap().map(Result::unwrap);
    let written: BTreeMap<_, _> = files
        .map(|file| (file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap()))
        .collect();
    assert!(written == pages(), "docs/reference/steps is out of date; run `UPDATE_DOCS=1 cargo test reference`");
}
