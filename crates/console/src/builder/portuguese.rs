//! The schema's fields and kinds of step, in Portuguese. One that the table lacks keeps the schema's English.

use crate::lang::Lang;

/// Each line is `field | label | help`.
const TABLE: &str = include_str!("portuguese.txt");

/// Each work step brings its own lines.
fn list_lines() -> impl Iterator<Item = &'static str> {
    TABLE.lines().chain(retoma_host::language().work.iter().flat_map(|kind| kind.portuguese.lines()))
}

/// A field's label and help, if the reader wants them. `field` is a pointer into a step, or into the part it names.
pub fn wording(field: &str, t: Lang) -> Option<(&'static str, &'static str)> {
    list_lines().filter(|_| t == Lang::Portuguese).find_map(|line| {
        let rest = line.strip_prefix(field)?.strip_prefix(" | ")?;
        rest.split_once(" | ")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builder::forms::step_schema;

    #[test]
    fn the_table_names_real_fields_and_every_kind() {
        for field in list_lines().filter_map(|line| line.split(" | ").next()?.strip_prefix('/')) {
            let schema = field.split('/').fold(step_schema(), |schema, key| &schema["properties"][key]);
            assert!(!schema.is_null(), "{field}");
        }
        for kind in &retoma_host::language().kinds {
            assert!(wording(&format!("/{kind}"), Lang::Portuguese).is_some(), "{kind}");
        }
    }

    #[test]
    fn every_field_of_a_work_step_and_of_the_browser_section_is_translated() {
        let language = retoma_host::language();
        let steps = language.work.iter().map(|kind| (format!("/{}", kind.name), &kind.schema));
        for (prefix, schema) in steps.chain([("flow/browser".into(), &language.schema["properties"]["browser"])]) {
            for key in schema["properties"].as_object().unwrap().keys() {
                assert!(wording(&format!("{prefix}/{key}"), Lang::Portuguese).is_some(), "{prefix}/{key}");
            }
        }
    }
}
