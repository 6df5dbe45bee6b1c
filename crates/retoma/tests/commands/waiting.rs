//! `retoma signal`, `retoma answer`, and questions at the terminal.

use crate::support::{Process, Sandbox};
use crate::{on_both_stores, paths, using};
use retoma_testkit::{Reply, Upstream, wait_until};
use serde_json::json;
use std::io::Write;
use std::os::fd::{FromRawFd, OwnedFd};

fn wait_for_text(process: &Process, text: &str) {
    wait_until(text, || process.stderr().contains(text));
}

#[test]
fn signals_reach_a_live_run_and_are_kept_for_a_killed_one() {
    let flow = "steps:
      - {wait: {signal: paid}, save: first}
      - {wait: {signal: paid}, save: second}
      - message: ['{{ vars.first.value }}', '{{ vars.second.value }}']";
    for sandbox in on_both_stores() {
        for is_killed in [false, true] {
            let process = sandbox.start(flow);
            wait_for_text(&process, "paid");
            let (run, process) = (sandbox.last_run(), (!is_killed).then_some(process));
            sandbox.retoma(&["signal", &run, "payd"]).expect(2, &["did you mean `paid`"]);
            sandbox.retoma(&["signal", &run, "paid", "1", "--key", "a"]).expect(0, &["has been sent"]);
            sandbox.retoma(&["signal", &run, "paid", "9", "--key", "a"]).expect(0, &["already"]);
            sandbox.retoma(&["signal", &run, "paid", "2"]).expect(0, &[]);
            let output = process.map_or_else(|| sandbox.resume(&[]), Process::wait);
            assert_eq!(output.expect(0, &[]).json()["output"], json!([1, 2]));
            sandbox.retoma(&["signal", &run, "paid"]).expect(2, &["already ended"]);
        }
    }
}

#[test]
fn a_signal_addressed_to_an_item_waits_for_that_item() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    let flow = "steps:
      - for_each:
          items: [a, b]
          key: '{{ vars.item }}'
          steps: [{wait: {signal: paid}}, {http: '{api}/{{ vars.item }}/{{ message.value }}'}]";
    api.handle_others(|_| Reply::status(200));
    let process = sandbox.start(&using(&api, flow));
    wait_for_text(&process, "paid");
    for (item, value) in [("b", "2"), ("a", "1")] {
        sandbox.retoma(&["signal", &sandbox.last_run(), "paid", value, "--item", item]).expect(0, &[]);
    }
    process.wait().expect(0, &[]);
    assert_eq!(paths(&api), "/a/1 /b/2");
}

const QUESTION: &str = "steps: [{ask: {question: How much?, fields: {amount: number}}}]";

#[test]
fn a_question_is_listed_and_its_answer_is_checked_and_recorded() {
    for sandbox in on_both_stores().map(|sandbox| sandbox.env("USER", "approver")) {
        let process = sandbox.start(QUESTION);
        wait_for_text(&process, "answer with: retoma answer");
        let run = sandbox.last_run();
        sandbox.retoma(&["answer"]).expect(0, &[&run, "How much?", "--field amount="]);
        sandbox.retoma(&["answer", &run, "--approve"]).expect(2, &["`amount` is required"]);
        sandbox.retoma(&["answer", &run, "--field", "amount=1.500"]).expect(2, &["thousands separators"]);
        sandbox.retoma(&["answer", &run, "--field", "amount=1500"]).expect(0, &["approved"]);
        assert_eq!(process.wait().expect(0, &[]).json()["output"]["value"], json!({"amount": 1500}));
        sandbox.retoma(&["show", &run]).expect(0, &["by approver"]);
        sandbox.retoma(&["answer", &run, "1", "--reject"]).expect(2, &["not open"]);
    }
}

#[test]
fn a_question_is_answered_at_the_terminal() {
    let (mut controller, mut terminal) = (0, 0);
    let (name, settings, size) = (std::ptr::null_mut(), std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: `openpty` accepts null for its last three parameters, and returns two descriptors that nothing else owns.
    let (mut keyboard, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut controller, &mut terminal, name, settings, size), 0);
        (std::fs::File::from_raw_fd(controller), OwnedFd::from_raw_fd(terminal))
    };
    let sandbox = Sandbox::new();
    let mut command = sandbox.write("flow.yaml", QUESTION).command(&["run", "flow.yaml", "--json"]);
    command.stdin(terminal);
    let process = Process::start(command);
    for (prompt, line) in [("Approve", "sim"), ("amount (number):", "many"), ("must be a number", "12.5")] {
        wait_for_text(&process, prompt);
        writeln!(keyboard, "{line}").unwrap();
    }
    assert_eq!(process.wait().expect(0, &[]).json()["output"]["value"], json!({"amount": 12.5}));
}

#[test]
fn a_question_shows_one_element_and_the_page_stays_open() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    let page = "<link rel=icon href=data:,><div style='height:2000px'></div><div id=c style='width:120px;height:40px'>x7</div><input>";
    api.on("/", [Reply::status(200).body("text/html", page)]);
    let flow = "steps:
      - browser: {open: '{api}/'}
      - ask: {question: Text?, picture: '#c', fields: {text: text}}
      - browser: {fill: {input: '{{ message.value.text }}'}}
      - browser: {eval: document.querySelector('input').value}";
    let process = sandbox.start(&using(&api, flow));
    wait_for_text(&process, "answer with");
    let stderr = process.stderr();
    let png = std::fs::read(stderr.lines().find_map(|line| line.strip_prefix("  picture: ")).unwrap()).unwrap();
    assert_eq!(png[16..24], [120u32, 40].map(u32::to_be_bytes).concat(), "the width and height in the PNG header");
    sandbox.retoma(&["answer", &sandbox.last_run(), "--field", "text=x7"]).expect(0, &[]);
    assert_eq!(process.wait().expect(0, &[]).json()["output"]["value"], "x7");
    assert_eq!(paths(&api), "/");
}
