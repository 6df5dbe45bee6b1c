//! What is typed is what is sent, and neither Back, a second tab nor a slow link loses or doubles it.

use crate::screen::Screen;
use retoma_testkit::{Reply, Upstream};
use serde_json::json;

const FLOW: &str = "steps:\n  - id: a\n    log: one\n  - id: b\n    log: two\n";

#[test]
fn rows_of_a_body_and_the_columns_of_an_uploaded_table_reach_the_receiver() {
    let upstream = Upstream::start();
    upstream.on("/", [Reply::status(200)]);
    let screen = Screen::with_flow(&format!(
        "steps: [{{id: each, for_each: {{rows: rows.csv, steps: [{{id: post, http: {{method: POST, url: '{}'}}}}]}}}}]",
        upstream.url("/")
    ));
    screen.sandbox.write("bad.csv", "name,city\n\"Ana,x").write("new.csv", "name;city\nAna;Natal\n");
    screen.edit("each").upload("#side [type=file]", "bad.csv").sees("quote that is not closed").press("Escape");
    assert!(!screen.sandbox.path("flows/rows.csv").exists());
    screen.upload("#side [type=file]", "new.csv").sees("Uploaded.").edit("post");

    let cell = |row: usize, part: &str| format!(".row:nth-child({row}) > [name='/http/body#{part}']");
    screen.type_into(&cell(1, "key"), "name").click(&cell(1, "value")).button("{item.name}");
    screen.type_into(&cell(2, "key"), "note").type_into(&cell(2, "value"), "Order #5 for {item.city}");
    screen.type_into(&cell(3, "key"), "total").type_into(&cell(3, "value"), "10.5").save().run().reaches("SUCCEEDED");
    assert_eq!(upstream.calls()[0].json(), json!({"name": "Ana", "note": "Order #5 for Natal", "total": 10.5}));
}

#[test]
fn back_shows_the_file_as_it_is_and_a_conflict_keeps_what_was_typed() {
    let screen = Screen::with_flow(FLOW);
    screen.edit("a").fill("log", "first").save().edit("b").eval("history.go(-2)");
    screen.has("xpath=//aside//h2[.='a']");
    assert_eq!(screen.value("log"), "first");

    let other_tab = FLOW.replace("one", "theirs");
    screen.fill("log", "mine").sandbox.write("flows/flow.yaml", &other_tab);
    screen.review().sees("Saving would undo their change").press("Escape");
    assert_eq!((screen.value("log"), screen.file()), (json!("mine"), other_tab));
    screen.click("[data-open=start]").sees("changes that are not saved");
}

#[test]
fn a_double_click_and_a_lost_reply_start_one_run() {
    let screen = Screen::with_flow(FLOW);
    screen.click("[data-open=start]").eval(
        "const send = fetch;
         let count = 0;
         window.fetch = async (...request) => {
           const reply = await send(...request);
           await new Promise((resolve) => setTimeout(resolve, 200));
           if (count++ == 0) throw new TypeError('lost');
           return reply;
         };
         const button = document.querySelector('#start .primary');
         button.click();
         button.click();
         return 0",
    );
    screen.sees("What you typed is still here").press("Escape").click("#start .primary").reaches("SUCCEEDED");
    assert_eq!(screen.server.runs("").len(), 1);
}

#[test]
fn an_ended_session_is_explained_and_the_form_is_kept() {
    let screen = Screen::with_flow(FLOW);
    screen.button("Português").edit("a").fill("Nome", "c").eval("await fetch('/sign-out', {method: 'POST'}); return 0");
    screen
        .button("Revisar e salvar")
        .has("#refusal[open]")
        .press("Escape")
        .fill("Nome", "cd")
        .sees("Sua sessão terminou");
    assert_eq!(screen.file(), FLOW);
}

#[test]
fn a_rehearsal_is_sound_only_once_it_has_passed_every_step() {
    let screen = Screen::with_flow("steps: [{id: get, if: input.go, http: 'http://localhost/'}]");
    screen.button("Rehearsal").sees("Incomplete").type_into("#rehearsal-input", r#"{"go": true}"#);
    screen.button("Rehearse").sees("Sound in the");
}
