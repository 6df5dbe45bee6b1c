//! The policy's page actions and the pictures of evidence, on real Chromium.

use crate::support::Sandbox;
use crate::{evidence_text, paths, using};
use retoma_testkit::{Reply, Upstream};
use serde_json::json;

pub fn html(page: &str) -> Reply {
    Reply::status(200).body("text/html", format!("<link rel=icon href=data:,>{page}"))
}

#[test]
fn each_of_the_six_page_actions_mends_the_page_from_any_kind_of_step() {
    let api = Upstream::start();
    let note = |event: &str| format!("{event}=\"document.title = '{event}'\"");
    let second = format!(
        "<body {}><p style='height: 200px'>2</p><p id=m {}>menu</p><input id=q {}>",
        note("onkeydown"),
        note("onmouseover"),
        note("onfocus")
    );
    api.on("/1", [html("<title>stale</title>"), html("<title>one</title>")])
        .on("/2", [html(&format!("<title>two</title>{second}"))]);
    let until_title = |title: &str, action: &str| {
        format!(
            "  - block: [{{browser: {{eval: document.title}}, effect: read}}, {{assert: \"message.value == '{title}'\"}}]\n    on_error: {{mode: total, limit: 2, interval: 0, each: {action}}}\n"
        )
    };
    let steps = [
        "steps:\n  - browser: {open: '{api}/1'}\n".into(),
        until_title("one", "reload"),
        "  - browser: {open: '{api}/2'}\n".into(),
        until_title("one", "back"),
        until_title("two", "forward"),
        until_title("onmouseover", "{hover: '#m'}"),
        until_title("onfocus", "{focus: '#q'}"),
        until_title("onkeydown", "{press: Escape}"),
    ];
    let result = Sandbox::new().run(&using(&api, &steps.concat())).expect(0, &[]).json();
    assert_eq!((&result["exceptions"], &result["evidence"][0]["image"]), (&json!(6), &json!(true)));
    assert!(paths(&api).starts_with("/1 /1 /2"));
}

#[test]
fn evidence_says_why_it_has_no_picture_after_a_password() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/login", [html("<input id=p type=password>")]);
    let flow = "steps: [{browser: {open: '{api}/login'}}, {browser: {fill: {'#p': hunter22}}}, {throw: stop}]";
    let output = sandbox.run(&using(&api, flow));
    assert_eq!(output.json()["evidence"][0]["image"], false);
    assert!(!output.stderr.contains("hunter22"), "the snippet of the flow shows the password: {}", output.stderr);
    assert!(evidence_text(&sandbox, &sandbox.last_run()).contains("A sensitive step has run"));
}

#[test]
fn a_missing_browser_is_named_before_the_run_starts() {
    Sandbox::new()
        .env("RETOMA_BROWSER", "/absent")
        .run("steps: [{browser: {open: 'http://127.0.0.1:1'}}]")
        .expect(2, &["RETOMA_BROWSER"]);
}
