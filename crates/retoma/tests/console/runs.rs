//! Watching runs, and what an operator does about them.

use crate::harness::{Latch, on_sqlite};
use crate::screen::Screen;
use retoma_testkit::{Reply, Upstream};

#[test]
fn a_run_is_followed_live_and_can_be_cancelled() {
    let sandbox = on_sqlite();
    let latch = Latch::with_flow(&sandbox);
    let screen = Screen::on(sandbox);
    screen.open("/flows/held").run().has("#step-0.good").has("#step-1.busy").has("#step-2.unreached");
    screen.has("xpath=//*[@id='variables']//dd[.='held']");
    screen.button("Cancel the run").button("Yes, cancel it").reaches("CANCELLED");

    screen.open("/flows/held").run().has("#step-1.busy");
    latch.open();
    screen.reaches("SUCCEEDED").has("#step-3.good");
}

#[test]
fn a_flow_runs_with_an_input_and_sensitive_values_are_masked() {
    let screen = Screen::with_flow("sensitive: [pin]\nsteps: [set: {pin: '{{ input.pin }}'}, log: 'got {pin}']");
    screen.button("Run…").fill("Input, as JSON", "{oops").button("Run").has("#refusal[open]").press("Escape");
    screen.fill("Input, as JSON", r#"{"pin": "open-sesame"}"#).button("Run").reaches("SUCCEEDED").sees("got •••");
    screen.has("xpath=//dd[.='•••']");
    assert_eq!(screen.eval("document.documentElement.outerHTML.includes('open-sesame')"), false);
}

#[test]
fn a_failed_run_is_resumed() {
    let upstream = Upstream::start();
    upstream.on("/a", [Reply::status(404), Reply::status(200)]);
    let screen = Screen::with_flow(&format!("steps: [http: '{}']", upstream.url("/a")));
    screen.run().reaches("FAILED").has(".step.bad").button("Resume").reaches("SUCCEEDED");
    assert_eq!(upstream.calls().len(), 2);
}

#[test]
fn a_run_is_resumed_with_a_corrected_flow_only_if_that_is_asked_for() {
    let screen = Screen::with_flow("steps: [{id: guard, assert: input.missing}]");
    let run = screen.run().reaches("FAILED").eval("location.pathname");
    screen.open("/flows/flow").edit("guard").fill("that", "true").save().open(run.as_str().unwrap());
    screen.button("Resume").has("xpath=//*[@class='mark'][contains(., '✕ 2')]").reaches("FAILED");
    screen.click("#current-flow").button("Resume").reaches("SUCCEEDED");
}

#[test]
fn items_set_aside_are_listed_and_run_again() {
    let upstream = Upstream::start();
    upstream.on("/a", [Reply::status(200)]).on("/b", [Reply::status(422), Reply::status(200)]);
    let url = upstream.url("/{item}");
    let screen =
        Screen::with_flow(&format!("steps: [for_each: {{items: [a, b], keep_going: true, steps: [http: '{url}']}}]"));
    screen.run().reaches("PARTIAL").has("#step-0.warn").has("#items td");
    assert_eq!(screen.texts("#items td[data-label]"), ["b"]);
    screen.button("Run the failed items again").reaches("SUCCEEDED");
    assert_eq!(["/a", "/b"].map(|path| upstream.calls_to(path).len()), [1, 2]);
}

#[test]
fn items_set_aside_are_paged_while_the_run_is_live_and_are_masked() {
    let screen = Screen::with_flow(&format!(
        "sensitive: [pin]
vars: {{pin: open-sesame}}
steps:
  - for_each: {{items: {:?}, keep_going: true, max_failed_in_a_row: 0, steps: [throw: 'no {{pin}}']}}
  - wait: 1h",
        Vec::from_iter(0..102)
    ));
    screen.run().reaches("WAITING").button("Next").sees("item 101");
    assert_eq!(screen.texts("#items td[data-label]"), ["100", "101"]);
    assert!(screen.texts("#items td:last-child").iter().all(|error| error.ends_with("no •••")));
    screen.button("Cancel the run").button("Yes, cancel it").reaches("CANCELLED").counts("failed", 102);
}

#[test]
fn an_item_in_doubt_is_asked_about_however_many_failed_before_it() {
    let upstream = Upstream::start();
    upstream.on("/bad", [Reply::status(422)]).on("/lost", [Reply::drop_connection()]);
    let (items, url) = ([vec!["bad"; 100], vec!["lost"]].concat(), upstream.url("/{item}"));
    let screen = Screen::with_flow(&format!(
        "steps:
  - for_each:
      {{items: {items:?}, keep_going: true, max_failed_in_a_row: 0, steps: [http: {{method: POST, url: '{url}'}}]}}"
    ));
    screen.run().reaches("PARTIAL").sees("It did happen: skip").counts("in_doubt", 1);
    assert_eq!(screen.texts("#items td[data-label]"), ["lost"]);
    screen.button("It did happen: skip").counts("succeeded", 1);
    screen.click("label=\"item 0\"").click_and_accept("#selection .danger").counts("discarded", 1);
    assert_eq!(upstream.calls().len(), 101);
}

#[test]
fn the_words_of_the_engine_are_in_portuguese_too() {
    let screen = Screen::with_flow(
        "steps: [{id: regra, script: 'throw 1', on_error: {mode: total, each: reload, limit: 2, interval: 0}}]",
    );
    screen.open("/language?language=pt&then=/flows/flow").edit("regra").button("Mais campos").fill("Guardar em", "x");
    assert!(screen.save().file().contains("save: x"));
    screen.run().reaches("FAILED").sees("não há página aberta");
    assert_eq!(screen.texts(".step .kind"), ["regra"]);
}

#[test]
fn a_write_in_doubt_asks_whether_it_happened() {
    for (answer, sent) in [("It did happen: skip", 1), ("It did not: send again", 2)] {
        let upstream = Upstream::start();
        upstream.on("/pay", [Reply::drop_connection(), Reply::status(200)]);
        let screen = Screen::with_flow(&format!("steps: [http: {{method: POST, url: '{}'}}]", upstream.url("/pay")));
        screen.run().reaches("FAILED");
        assert_eq!(screen.texts("main button"), ["It did happen: skip", "It did not: send again"]);
        screen.button(answer).reaches("SUCCEEDED");
        assert_eq!(upstream.calls().len(), sent);
    }
}

#[test]
fn evidence_has_its_picture() {
    let upstream = Upstream::start();
    upstream.on("/", [Reply::status(200).body("text/html", "<h1>Portal</h1>")]);
    let screen = Screen::with_flow(&format!("steps: [browser: {{open: '{}'}}, throw: stuck]", upstream.url("/")));
    screen.run().reaches("FAILED").has(".evidence img");
    let width =
        "const image = document.querySelector('.evidence img'); await image.decode(); return image.naturalWidth";
    assert!(screen.eval(width).as_u64().unwrap() > 0);
    let pdf = screen.eval("document.querySelector('.evidence small a').pathname");
    assert!(screen.server.get(pdf.as_str().unwrap()).body.starts_with("%PDF"));
}

#[test]
fn a_closed_gate_shows_with_its_next_probe_and_the_batch_with_its_progress() {
    let upstream = Upstream::start();
    upstream.on("/a", [Reply::status(200), Reply::status(503)]);
    let screen = Screen::with_flow(&format!(
        "gates: {{erp: {{open_after: 1, cooldown: 1h}}}}
steps: [for_each: {{items: [1, 2, 3], steps: [{{http: '{}', gate: erp}}]}}]",
        upstream.url("/a")
    ));
    screen.sees("Gate erp is open").run().sees("Gate erp is closed").has("progress[value='1'][max='3']");
    for page in ["/", "/flows/flow"] {
        screen.open(page).sees("Gate erp is closed").sees("next probe").has(".gate time");
    }
}

#[test]
fn flows_show_their_health_and_runs_are_filtered_and_paged() {
    let screen = Screen::with_flow("triggers: {cron: {at: '0 0 1 1 *'}}\nsteps: [throw: no]");
    screen.server.run_to_end("flow", "");
    (0..52).for_each(|_| drop(screen.server.run_to_end("echo", "").json(200)));
    screen.open("/").has("time[datetime$='-01-01T00:00:00Z']");
    assert_eq!(screen.texts("#flows .badge"), ["Succeeded", "Failed"]);
    assert_eq!([".chart .good", ".chart .bad"].map(|bars| screen.texts(bars).len()), [20, 1]);

    screen.button("Runs").choose("Flow", "echo").button("Filter");
    assert_eq!(screen.texts("#runs .badge").len(), 50);
    assert_eq!(screen.button("Older").texts("#runs strong"), ["echo", "echo"]);
    screen.choose("Flow", "All flows").choose("Status", "Failed").button("Filter");
    assert_eq!(screen.texts("#runs strong"), ["flow"]);
}
