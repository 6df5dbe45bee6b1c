//! Results, exit codes, messages and bad input.

use crate::support::Sandbox;
use crate::{on_both_stores, using};
use retoma_testkit::{Reply, Upstream};
use serde_json::json;

#[test]
fn each_ending_has_its_exit_code() {
    let sandbox = Sandbox::new();
    for (flow, code, status) in [
        ("steps: [{log: hello}]", 0, "SUCCEEDED"),
        ("steps: [{throw: no}]", 1, "FAILED"),
        ("limits: {timeout: 50ms}\nsteps: [{wait: 1h}]", 3, "TERMINATED"),
        ("steps: [{for_each: {items: [1], keep_going: true, steps: [{throw: no}]}}]", 4, "PARTIAL"),
    ] {
        assert_eq!(sandbox.run(flow).expect(code, &[status]).json()["status"], status);
    }
    sandbox.run("steps: [{lgo: hello}]").expect(2, &["flow.yaml:1:10", "did you mean `log`?"]);
}

#[test]
fn a_failure_is_shown_at_its_line_with_each_attempt_and_the_way_on() {
    let sandbox = Sandbox::new();
    let output = sandbox
        .run("steps:\n  - script: |\n      const a = null;\n      return a.b;\n    on_error: {interval: 10ms}\n");
    let resume = format!("retoma resume {}", sandbox.last_run());
    output.expect(1, &["(2 of 3, next in 10ms)", "flow.yaml:4:7", "return a.b;", "help:", &resume, "retoma evidence"]);
}

#[test]
fn show_has_every_attempt_wait_and_log_line() {
    for sandbox in on_both_stores() {
        let api = Upstream::start();
        api.on("/a", [Reply::status(503), Reply::json(json!(1))]);
        sandbox
            .run(&using(&api, "steps: [{id: get, http: '{api}/a', on_error: {interval: 1ms}}, {log: done}]"))
            .expect(0, &[]);
        let shown = sandbox.retoma(&["show", &sandbox.last_run(), "--json"]).json();
        let kinds: Vec<_> =
            shown["events"].as_array().unwrap().iter().map(|event| event["type"].as_str().unwrap()).collect();
        assert_eq!(kinds, ["started", "failed", "waiting", "started", "passed", "log", "passed", "ended"]);
        sandbox.retoma(&["show", &sandbox.last_run()]).expect(0, &["answered 503", "waits 1ms", "SUCCEEDED"]);
    }
}

#[test]
fn an_input_file_may_come_from_windows_and_a_bad_one_is_named() {
    let sandbox = Sandbox::new();
    let utf16: Vec<u8> = "\u{feff}{\"n\": 10.10, \"s\": \"ã\"}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox
        .write("flow.yaml", "steps: []")
        .write("good.json", utf16)
        .write("bad.json", "{\n\"a\": }")
        .write("latin.json", b"[\n\"\xe3\"]")
        .write("deep.json", "[".repeat(100_000));
    let run = |input| sandbox.retoma(&["run", "flow.yaml", "--json", "--input", input]);
    run("@good.json").expect(0, &[r#""output":{"n":10.10,"s":"ã"}"#]);
    run("@bad.json").expect(2, &["bad.json", "line 2"]);
    run("@latin.json").expect(2, &["latin.json", "line 2 is not UTF-8"]);
    run("@deep.json").expect(2, &["nested deeper", "RETOMA_MAX_NESTING"]);
    run("@absent.json").expect(2, &["cannot read absent.json"]);
}

#[test]
fn text_from_outside_cannot_drive_the_terminal() {
    let output = Sandbox::new().run(r#"steps: [{log: "\e[2Jgone"}]"#);
    assert!(!output.expect(0, &["gone"]).stderr.contains('\x1b'));
}

#[test]
fn check_exits_with_2_on_errors_and_on_denied_warnings() {
    let sandbox = Sandbox::new();
    sandbox
        .write("warns.yaml", "steps: [{log: '{nobody}'}]")
        .write("bad.yaml", "steps: [{script: 'return +;'}, {wait: 5}]");
    sandbox.write("warns.test.yaml", "tests: []");
    sandbox.retoma(&["check", "warns.yaml", "warns.test.yaml"]).expect(0, &["warning", "nobody", "1 flow checked"]);
    sandbox.retoma(&["check", "warns.yaml", "--deny-warnings"]).expect(2, &[]);
    assert_eq!(sandbox.retoma(&["check", "bad.yaml", "--json"]).expect(2, &[]).json().as_array().unwrap().len(), 2);
}

#[test]
fn schema_and_completions_print() {
    let sandbox = Sandbox::new();
    assert!(sandbox.retoma(&["schema"]).json()["$defs"]["step"]["properties"]["http"].is_object());
    sandbox.retoma(&["completions", "bash"]).expect(0, &["rehearse"]);
}

#[test]
fn prune_removes_only_old_ended_runs_with_their_directory() {
    for sandbox in on_both_stores() {
        let dir = sandbox
            .run("steps: [{write: {path: '{{ run.dir }}/a.txt', value: a}}, {message: '{{ run.dir }}'}]")
            .json()["output"]
            .clone();
        let dir = std::path::Path::new(dir.as_str().unwrap());
        sandbox.retoma(&["prune", "--older-than", "1h"]).expect(0, &["removed 0 runs"]);
        assert!(dir.exists());
        sandbox.retoma(&["prune", "--older-than", "0"]).expect(0, &["removed 1 run"]);
        assert_eq!((sandbox.retoma(&["runs", "--json"]).json(), dir.exists()), (json!([]), false));
    }
}

#[test]
fn what_a_flow_remembers_is_there_for_its_next_run() {
    for sandbox in on_both_stores() {
        let flow = "steps: [{recall: {key: n, default: 0}}, {remember: {key: n, value: '{{ message.value + 1 }}'}}, {recall: n}]";
        assert_eq!([(); 2].map(|()| sandbox.run(flow).json()["output"]["value"].clone()), [1, 2]);
    }
}

#[test]
fn prune_removes_expired_values_and_keeps_the_others() {
    let sandbox = Sandbox::new();
    sandbox.run("steps: [{remember: {key: a, ttl: 1ms}}, {remember: {key: b, ttl: 1h}}, {wait: 5ms}]").expect(0, &[]);
    sandbox.retoma(&["prune", "--older-than", "1h"]).expect(0, &["removed 0 runs, 1 expired value"]);
    let recall =
        "steps: [{recall: {key: a}, save: a}, {recall: {key: b}, save: b}, {message: ['{a.found}', '{b.found}']}]";
    assert_eq!(sandbox.run(recall).json()["output"], json!([false, true]));
}

#[test]
fn only_its_owner_can_read_a_store_in_a_directory_that_others_can() {
    use std::os::unix::fs::MetadataExt;
    let sandbox = Sandbox::new();
    sandbox
        .write("store/other.txt", "")
        .run("steps: [{write: {path: '{{ run.dir }}/a.txt', value: a}}]")
        .expect(0, &[]);
    let get_shared_bits = |name| sandbox.path("store").join(name).metadata().unwrap().mode() & 0o077;
    assert_eq!(["retoma.db", "runs"].map(get_shared_bits), [0, 0]);
}

#[test]
fn check_refuses_tags_and_impossible_schedules_and_quotes_no_credential() {
    let sandbox = Sandbox::new();
    for (flow, expected) in [
        ("steps: [{log: !secret TOKEN}]", "the YAML tag"),
        ("triggers: {cron: {at: '0 0 30 2 *'}}\nsteps: []", "never fires"),
        ("steps: [{http: {url: 'http://a:Canary-1@x/', auth: {bearer: Canary-2}, mehtod: GET}}]", "mehtod"),
    ] {
        let output = sandbox.write("flow.yaml", flow).retoma(&["check", "flow.yaml"]);
        assert!(!format!("{:?}", output.expect(2, &[expected])).contains("Canary"), "{output:?}");
    }
}

#[test]
fn a_long_log_line_is_cut() {
    let output = Sandbox::new().run("steps: [{log: \"{{ 'é'.repeat(1e6) }}\"}]");
    assert!((8000..10_000).contains(&output.expect(0, &[]).stderr.len()), "{}", output.stderr.len());
}

#[test]
fn several_processes_share_a_new_store() {
    let sandbox = Sandbox::new();
    sandbox.write("flow.yaml", "steps: [{for_each: {items: [1, 2, 3], steps: [{wait: 5ms}]}}]");
    for process in [(); 6].map(|()| sandbox.spawn(&["run", "flow.yaml"])) {
        process.wait().expect(0, &[]);
    }
    assert_eq!(sandbox.retoma(&["runs", "--json"]).json().as_array().unwrap().len(), 6);
}

#[test]
fn a_long_wait_is_announced() {
    let sandbox = Sandbox::new();
    let process = sandbox.start("steps: [{wait: 1ms}, {id: pause, wait: 1h}]");
    retoma_testkit::wait_until("the wait is named", || process.stderr().contains("pause: waits 1h"));
    assert_eq!(process.kill().stderr.matches("waits").count(), 1);
}
