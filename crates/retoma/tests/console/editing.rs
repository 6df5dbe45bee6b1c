//! What a save does to the file, and the views beside the builder.

use crate::harness::on_sqlite;
use crate::screen::Screen;
use serde_json::json;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;

const FLOW: &str = "\
# Greets people.
steps:
  # The first one.
  - id: hello   # keep me
    log:   'hello'
    then: { goto: bye }

  - id: bye
    log: bye
";

#[test]
fn a_save_touches_only_the_lines_that_change() {
    let screen = Screen::with_flow(FLOW);
    screen.edit("bye").fill("Name", "farewell").review();
    assert_eq!(screen.texts("#review ins code"), ["then: { goto: farewell }", "- id: farewell"]);
    screen.confirm();
    let renamed = FLOW.replace("goto: bye", "goto: farewell").replace("id: bye", "id: farewell");
    assert_eq!(screen.file(), renamed);

    screen.open("/flows/flow").fill("Exception limiter", "50").save();
    assert_eq!(screen.file(), renamed + "limits:\n  exceptions: 50\n");
}

#[test]
fn a_save_replaces_the_file_whole_and_keeps_its_mode_and_encoding() {
    let text = format!("\u{feff}{}", FLOW.replace('\n', "\r\n"));
    let screen = Screen::with_flow(&text);
    let (path, names) = (screen.sandbox.path("flows/flow.yaml"), || screen.sandbox.path("flows").read_dir().unwrap());
    std::fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    let (reader, files) = (File::open(&path).unwrap(), names().count());
    screen.edit("bye").fill("log", "até já").save();
    assert_eq!(screen.file(), text.replace("log: bye", "log: até já"));
    assert_eq!(std::io::read_to_string(reader).unwrap(), text, "whoever was reading still has all of the old file");
    assert_eq!((path.metadata().unwrap().permissions().mode() & 0o777, names().count()), (0o640, files));
}

#[test]
fn a_detour_is_renamed_with_the_jumps_to_it() {
    let text = "steps:
  - {script: '', on_error: {at_limit: {goto: mend}}}
detours:
  mend:  # first
    steps: []
    then: finish
  other: {steps: [], then: {goto: mend}}
";
    let screen = Screen::with_flow(text);
    screen.edit("mend").fill("Name", "other").button("Review and save").sees("a name of its own").press("Escape");
    screen.fill("Name", "repair").save().has("xpath=//aside//h2[.='repair']");
    assert_eq!(screen.file(), text.replace("mend", "repair"));
}

#[test]
fn a_block_is_given_a_finally() {
    let text = "steps:\n  - block:\n      - log: a\n";
    let screen = Screen::with_flow(text);
    screen.button("+ Add a step that always runs").click("[data-kind=log]").fill("log", "b").save();
    assert_eq!(screen.file(), format!("{text}    finally:\n      - id: log_1\n        log: b\n"));
    assert_eq!(screen.texts(".group :is(.lane-name, .add-part)"), ["Finally"]);
}

#[test]
fn alerts_are_edited_with_the_flow() {
    let screen = Screen::with_flow(FLOW);
    screen.fill("Send mail to", "ops@example.com").review().sees("This cannot be saved").sees("RETOMA_SMTP");

    let sandbox = on_sqlite().env("RETOMA_SMTP", "smtp://127.0.0.1:25").env("RETOMA_MAIL_FROM", "robot@example.com");
    sandbox.write("flows/flow.yaml", FLOW);
    let screen = Screen::on(sandbox);
    screen
        .open("/flows/flow")
        .fill("Send mail to", "ops@example.com")
        .click("[value=failed]")
        .click("[value=partial]")
        .save();
    assert_eq!(screen.file(), format!("{FLOW}alerts:\n  to: ops@example.com\n  when: [failed, partial]\n"));
}

#[test]
fn steps_are_moved_and_deleted() {
    let screen = Screen::with_flow("steps:\n  - {id: a, log: a}\n  - {id: b, log: b}\n  - id: box\n    block: []\n");
    screen.edit("a").click("label=Move down").confirm();
    assert_eq!(screen.texts(".step strong"), ["b", "a", "box"]);
    screen.choose("To the end of…", "box").button("Move").confirm().edit("b").button("Delete").confirm();
    assert_eq!(screen.file(), "steps:\n  - id: box\n    block:\n      - {id: a, log: a}\n");
}

#[test]
fn a_write_is_given_a_verify() {
    let screen = Screen::with_flow("steps:\n  - id: pay\n    http: { method: POST, url: '{{ input.url }}' }\n");
    screen.edit("pay");
    screen
        .choose("If it is unknown whether the write happened", "Look it up first, and repeat only if it is not there");
    screen.type_into("[name='/verify/found']", "message.paid").save();
    screen.add("/steps/0/verify/steps", "message").fill("message: name", "paid").save();
    assert_eq!(screen.texts(".lane :is(.lane-name, .summary)"), ["Verify", "paid"]);
}

#[test]
fn a_save_that_would_break_the_flow_is_refused() {
    let screen = Screen::with_flow(FLOW);
    screen.edit("bye").button("Delete").sees("This cannot be saved");
    assert_eq!(screen.texts("#review button"), ["Close"]);

    screen.press("Escape").fill("log", "other").review();
    let revision = screen.eval("document.querySelector('[data-confirm]').dataset.confirm");
    let form = format!("confirmed={}&operation=delete&at=/steps/1", revision.as_str().unwrap());
    let client = screen.server.header("Content-Type", "application/x-www-form-urlencoded");
    assert_eq!(client.post("/flows/flow/change", &form).status, 422);
    assert_eq!(screen.file(), FLOW);
}

#[test]
fn a_change_by_someone_else_is_noticed_and_kept() {
    let (screen, theirs) = (Screen::with_flow(FLOW), FLOW.replace("Greets", "Waves at"));
    screen.edit("bye").fill("log", "mine").review().sandbox.write("flows/flow.yaml", &theirs);
    screen.click("[data-confirm]").sees("Someone else has changed this file");
    assert_eq!(screen.file(), theirs);
    screen.confirm();
    assert_eq!(screen.file(), theirs.replace("log: bye", "log: mine"));
}

#[test]
fn the_text_view_shows_findings_at_their_lines() {
    let screen = Screen::with_flow(FLOW);
    screen.button("Text").fill("YAML", "steps:\n  - log: a\n  - htp: b\n").has("#lines > .bad:nth-child(3)");
    screen
        .sees("did you mean http?")
        .fill("YAML", "steps:\n  - log: b # mended\n")
        .sees("No errors or warnings.")
        .save();
    assert_eq!(screen.file(), "steps:\n  - log: b # mended\n");
}

#[test]
fn warnings_and_the_rehearsal_are_beside_the_flow() {
    let screen = Screen::with_flow("steps: [{id: work, script: '', on_error: {at_limit: {goto: work}}}]");
    screen.has(".step.warn");
    assert!(screen.texts(".findings .chip").contains(&"endless_cycle".into()));
    screen.button("Rehearsal").sees("Not sound").has(".step.bad");
    assert!(screen.texts("#faults .badge").contains(&"cycle".into()));
}

#[test]
fn routes_stand_side_by_side_and_error_jumps_have_their_own_colour() {
    let screen = Screen::with_flow(
        "steps:
  - decision:
      - {when: input.a, steps: [{script: '', on_error: {at_limit: {goto: last}}}]}
      - {steps: [{log: b, then: {goto: last}}]}
  - {id: last, log: c}",
    );
    screen.has("path.error");
    let boxes =
        "const [a, b] = [...document.querySelectorAll('.lane .step')].map(step => step.getBoundingClientRect());";
    assert_eq!(screen.eval(&format!("{boxes} return [a.top == b.top, a.right < b.left]")), json!([true, true]));
    let colours = screen.eval("[...document.querySelectorAll('path')].map(path => getComputedStyle(path).stroke)");
    assert!(colours[1].is_string() && colours[0] != colours[1], "{colours}");
}

#[test]
fn a_step_is_edited_by_keyboard_alone() {
    let screen = Screen::with_flow(FLOW);
    screen.press("Escape").press("End").press("ArrowUp").press("ArrowUp").press("Enter").has("#side:focus");
    let is_in_field = || screen.eval("document.activeElement.name") == "/log";
    assert!((0..12).any(|_| (screen.press("Tab"), is_in_field()).1));
    screen.press("x").press("Enter").has("[data-confirm]:focus").press("Enter").has("body:not(:has(#review[open]))");
    assert_eq!(screen.file(), FLOW.replace("log: bye", "log: x"));
}
