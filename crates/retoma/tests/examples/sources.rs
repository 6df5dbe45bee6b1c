//! Keeps the table in `docs/reference/sources.md` honest.

use crate::{checkout, text_of};

fn exists(file: &str, case: &str) -> bool {
    let (path, line) = match file.ends_with(".rs") {
        true => (format!("crates/retoma/tests/examples/{file}"), format!("fn {case}() {{\n")),
        false => (format!("crates/rehearsal/tests/rules/{file}.test.yaml"), format!("- name: {case}\n")),
    };
    text_of(checkout().join(path)).contains(&line)
}

#[test]
fn each_row_names_tests_that_exist() {
    let page = text_of(checkout().join("docs/reference/sources.md"));
    let rows = Vec::from_iter(page.lines().filter(|line| line.starts_with('|')).skip(2));
    assert!(!rows.is_empty());
    for row in rows {
        for citation in row.rsplit('|').nth(1).unwrap().trim().split("<br>") {
            let cited = citation.strip_prefix('`').and_then(|rest| rest.split_once("`: "));
            let (file, case) = cited.unwrap_or_else(|| panic!("no test is named in {row}"));
            assert!(exists(file, case), "`{file}` has no test named \"{case}\"");
        }
    }
}
