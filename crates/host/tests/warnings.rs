//! The warnings of `check`. Each file in `warnings/` is named after a code, and lists flows that raise only that
//! code, each with small edits after which it raises nothing.

use retoma_flow::lint::CODES;
use retoma_flow::yaml::{self, Node};
use retoma_flow::{Compiled, Severity, Source};
use std::path::{Path, PathBuf};

fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/warnings")
}

fn compile(text: &str, given: &[&str]) -> Compiled {
    retoma_host::compile(Source { path: directory().join("flow.yaml"), text: text.into() }, given)
}

fn rendered(compiled: &Compiled) -> String {
    compiled.diagnostics.iter().map(|problem| problem.render(&compiled.program.sources, false) + "\n").collect()
}

#[track_caller]
fn assert_silent(flow: &str, given: &[&str]) {
    let compiled = compile(flow, given);
    assert!(compiled.diagnostics.is_empty(), "{flow}\n{}", rendered(&compiled));
}

fn check_case(code: &str, case: &Node) {
    let flow = case.text_at("flow").unwrap();
    let compiled = compile(flow, &[]);
    let shown = rendered(&compiled);
    let [warning] = &compiled.diagnostics[..] else { panic!("not one {code} in\n{flow}\n{shown}") };
    assert_eq!((warning.severity, warning.code.as_deref()), (Severity::Warning, Some(code)), "{flow}\n{shown}");
    assert!(warning.help.is_some() && shown.contains(case.text_at("says").unwrap()), "{shown}");
    let (span, text) = (warning.span, &compiled.program.sources[warning.span.file].text);
    assert!(text[span.start..span.end].starts_with(case.text_at("at").unwrap()), "{shown}");

    let edits = case.get("silent_after").unwrap().items();
    assert!(!edits.is_empty());
    for edit in edits {
        let [old, new] = [0, 1].map(|side| edit.items()[side].text().unwrap());
        assert_eq!(flow.matches(old).count(), 1, "`{old}` in\n{flow}");
        assert_silent(&flow.replace(old, new), &[]);
    }
}

#[test]
fn each_code_has_flows_that_raise_it_and_near_ones_that_do_not() {
    for code in CODES {
        let text = std::fs::read_to_string(directory().join(format!("{code}.yaml"))).unwrap();
        assert!(text.contains(&format!("allow: [{code}]")), "no case silences {code}");
        yaml::parse(&text, 0).unwrap().items().iter().for_each(|case| check_case(code, case));
    }
}

#[test]
fn the_docs_explain_exactly_these_codes() {
    let docs = include_str!("../../../docs/reference/warnings.md");
    let headings: Vec<_> = docs.lines().filter_map(|line| line.strip_prefix("## `")?.strip_suffix('`')).collect();
    assert_eq!(headings, CODES);
}

#[test]
fn an_unknown_code_in_allow_is_an_error_with_a_suggestion() {
    for allow in ["[unused_interval, endles_cycle]", "endles_cycle"] {
        let compiled = compile(&format!("steps: [{{log: hi, allow: {allow}}}]"), &[]);
        assert!(compiled.has_errors());
        assert_eq!(compiled.diagnostics.len(), 1);
        assert_eq!(compiled.diagnostics[0].help.as_deref(), Some("did you mean `endless_cycle`?"));
    }
}

#[test]
fn allow_covers_only_its_own_step_and_code() {
    for flow in [
        "steps: [{log: '{a}', allow: [unused_interval]}]",
        "steps: [{block: [{log: '{a}'}], allow: [unset_variable]}]",
        "steps: [{block: [{log: {a}}], allow: [unquoted_placeholder]}]",
        "steps: [{log: '{a}', allow: [unset_variable]}, {log: '{a}'}]",
    ] {
        assert_eq!(compile(flow, &[]).diagnostics.len(), 1, "{flow}");
    }
}

#[test]
fn a_flow_with_errors_gets_no_further_warnings() {
    let compiled = compile("steps: [{log: '{a}', then: {goto: nowhere}}]", &[]);
    assert_eq!(Vec::from_iter(compiled.diagnostics.iter().map(|problem| problem.severity)), [Severity::Error]);
}

#[test]
fn given_variables_are_set_only_in_the_first_flow() {
    assert_silent("steps: [{log: '{customer}'}]", &["customer"]);
    let compiled = compile("steps: [{call: called/greet.yaml}]", &["customer"]);
    assert!(rendered(&compiled).contains("a called flow has only its own variables"));
}

#[test]
fn every_step_of_a_long_flow_is_judged() {
    let step = |n| format!("- {{id: s{n}, http: 'http://x/{{v{n}}}', on_error: {{at_limit: {{goto: s0}}}}}}\n");
    let compiled = compile(&format!("steps:\n{}", String::from_iter((0..2000).map(step))), &[]);
    for code in ["endless_cycle", "unset_variable"] {
        assert_eq!(compiled.diagnostics.iter().filter(|problem| problem.code.as_deref() == Some(code)).count(), 2000);
    }
    let last_cycle = compiled.diagnostics.last().unwrap();
    assert!(last_cycle.text.ends_with("`s6` → … → `s1999`"), "{}", last_cycle.text);
}
