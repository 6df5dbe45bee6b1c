//! `test` itself: which files it finds, and what it says when a test or its file is wrong.

use crate::support::{Directory, assert_says};
use retoma_rehearsal::test;
use retoma_script::Scripts;

trials!(
    tests_are_found_beside_flows_and_under_directories,
    every_expectation_can_fail,
    a_difference_points_at_its_line,
    mistakes_in_a_test_point_at_their_lines,
    a_run_that_cannot_end_fails_its_test,
    junit_counts_and_escapes,
);

const FLOW: &str = "
alerts: {to: ops@example.com}
steps:
  - {id: pay, http: {method: POST, url: 'https://bank.test'}}
  - {id: note, log: paid}
";

/// The text of a report with a failure in it.
async fn failure_of(tests: &str, scripts: &Scripts) -> String {
    let directory = Directory::new();
    directory.file("pay.yaml", FLOW);
    let report = test(&[directory.file("pay.test.yaml", tests)], scripts).await.unwrap();
    assert!(!report.passed(), "{tests}");
    report.render(false)
}

async fn tests_are_found_beside_flows_and_under_directories(scripts: &Scripts) {
    fn can_be_spawned<F: Send>(future: F) -> F {
        future
    }
    let directory = Directory::new();
    let flow = directory.file("pay.yaml", FLOW);
    directory.file("pay.test.yaml", "tests: [{name: beside, given: {pay: ok}}]");
    directory.file("more/other.test.yaml", "flow: ../pay.yaml\ntests: [{name: by path, given: {pay: ok}}]");
    directory.file(".hidden/broken.test.yaml", "[");
    let all = can_be_spawned(test(&[directory.path()], scripts)).await.unwrap();
    assert!(all.passed());
    assert_says(&all.render(false), &["ok    beside", "ok    by path", "2 passed, 0 failed"]);
    assert_says(&test(&[flow], scripts).await.unwrap().render(false), &["1 passed"]);
    assert_says(&test(&[directory.file("lone.yaml", FLOW)], scripts).await.unwrap_err(), &["has no tests"]);
    assert_says(&test(&[directory.path().join("absent")], scripts).await.unwrap_err(), &["cannot read"]);
}

async fn every_expectation_can_fail(scripts: &Scripts) {
    for wrong in [
        "status: FAILED",
        "reason: error",
        "output: {status: 201}",
        "output: {body: {id: 9007199254740992}}",
        "error: {}",
        "vars: {processName: {contains: other}}",
        "actions: 1",
        "exceptions: 1",
        "elapsed: 1ms",
        "path: [pay]",
        "calls: [note]",
        "runs: {pay: 2}",
        "writes: {pay: 0}",
        "sent: {pay: [{method: GET}]}",
        "keys: {pay: '-'}",
        "times: {pay: [1s]}",
        "mails: [{}]",
        "alerts: [failed]",
        "evidence: [{}]",
        "set_aside: [1]",
        "page_actions: [reload]",
        "remembered: {a: 1}",
        "logs: [paid, paid]",
        "masked: [paid]",
    ] {
        let tests =
            format!("tests: [{{name: a, given: {{pay: {{body: {{id: 9007199254740993}}}}}}, expect: {{{wrong}}}}}]");
        assert!(failure_of(&tests, scripts).await.contains("FAIL  a\n"), "{wrong}");
    }
    let resumed =
        failure_of("tests: [{name: a, given: {pay: lost}, expect: {status: FAILED}, resume: {}}]", scripts).await;
    assert_says(&resumed, &["the resume was refused"]);
}

async fn a_difference_points_at_its_line(scripts: &Scripts) {
    let tests = "tests:\n  - name: a\n    given: {pay: 404}\n    expect:\n      error:\n        code: 503\n";
    let parts =
        ["ended FAILED, not SUCCEEDED", "answered 404", "`error.code` is 404", "expected: 503", "pay.test.yaml:6:15"];
    assert_says(&failure_of(tests, scripts).await, &parts);
}

async fn mistakes_in_a_test_point_at_their_lines(scripts: &Scripts) {
    for (fields, words) in [
        ("expcet: {}", "did you mean `expect`?"),
        ("given: {pay: timout}", "did you mean `timeout`?"),
        ("given: {pay: []}", "at least one"),
        ("given: {pya: ok}", "no step `pya`"),
        ("given: {note: ok}", "takes no outcome"),
        ("expect: {runs: {payy: 0}}", "did you mean `pay`?"),
        ("closed_gates: {erp: 1s}", "no gate `erp`"),
        ("flow: absent.yaml", "cannot read"),
        ("flow: {steps: [{wait: 3}]}", "has no unit"),
    ] {
        assert_says(
            &failure_of(&format!("tests:\n  - name: é\n    {fields}\n"), scripts).await,
            &[words, "pay.test.yaml:3:"],
        );
    }
    assert_says(&failure_of("tests: []", scripts).await, &["`tests` is empty"]);
}

async fn a_run_that_cannot_end_fails_its_test(scripts: &Scripts) {
    assert_says(&failure_of("tests: [{name: a}]", scripts).await, &["step `pay` ran, and has no given outcome"]);
    let table = "tests: [{name: a, flow: {steps: [{for_each: {rows: a.csv, steps: []}}]}}]";
    assert_says(&failure_of(table, scripts).await, &["{rows: [{id: 1}]}"]);
    let patient =
        "tests: [{name: a, flow: {steps: [{id: get, http: 'https://a.test', timeout: 0}]}, given: {get: timeout}}]";
    assert_says(&failure_of(patient, scripts).await, &["step `get` waits for ever"]);
    let crashing = "tests: [{name: a, flow: {steps: [{id: get, http: 'https://a.test'}]}, given: {get: crash_after}}]";
    assert_says(&failure_of(crashing, scripts).await, &["crashes again and again"]);
}

async fn junit_counts_and_escapes(scripts: &Scripts) {
    let directory = Directory::new();
    directory.file("pay.yaml", FLOW);
    let tests = directory.file(
        "pay.test.yaml",
        r#"tests: [{name: good, given: {pay: ok}}, {name: "<a & \"b\"\a>", given: {pay: 404}}]"#,
    );
    let xml = test(&[tests], scripts).await.unwrap().junit();
    let name = "name=\"&lt;a &amp; &quot;b&quot;\u{fffd}&gt;\">";
    assert_says(
        &xml,
        &[
            "<testsuites tests=\"2\" failures=\"1\">",
            "name=\"good\"/>",
            name,
            "<failure message=\"the run ended FAILED",
        ],
    );
}
