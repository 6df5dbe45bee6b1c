//! Building sagas and parallel branches, and what an operator does about a saga that has not completed.

use crate::screen::Screen;
use retoma_testkit::{Reply, Upstream};

/// A saga of `reserve`, which `release` undoes, and `charge`, followed by `more_steps`.
fn open_saga(upstream: &Upstream, more_steps: &str) -> Screen {
    upstream.handle_others(|_| Reply::status(200));
    let base = upstream.url("");
    Screen::with_flow(&format!(
        "steps:
  - id: order
    saga:
      - id: reserve
        http: {{method: POST, url: '{base}/reserve'}}
        compensate: [{{id: release, http: {{method: POST, url: '{base}/release'}}}}]
      - {{id: charge, http: {{method: POST, url: '{base}/charge'}}}}
{more_steps}"
    ))
}

fn join_paths(upstream: &Upstream) -> String {
    upstream.calls().iter().map(|call| call.path()).collect::<Vec<_>>().join(" ")
}

#[test]
fn branches_are_added_renamed_and_deleted() {
    let screen = Screen::with_flow("steps:\n  - log: start\n");
    screen.add("/steps", "parallel").save().button("branch_1").fill("Name", "branch_2");
    screen.button("Review and save").sees("a name of its own").press("Escape").fill("Name", "credit/score").save();
    screen.add("/steps/1/parallel/credit~1score", "message").fill("Name", "score").save();
    screen.button("+ Add a branch").fill("Name", "freight").save();
    screen.button("branch_2").button("Delete").confirm();
    assert_eq!(screen.texts(".routes > .lane > .lane-name"), ["credit/score", "freight"]);
    screen
        .run()
        .reaches("SUCCEEDED")
        .has("xpath=//*[@class='lane'][*='credit/score']//*[@class='step good'][strong='score']");
}

#[test]
fn a_compensation_is_offered_only_in_a_saga_and_goes_with_its_last_step() {
    let screen = Screen::with_flow("steps:\n  - id: outside\n    log: a\n");
    assert!(screen.edit("outside").texts("#side .tools a").is_empty());
    screen.add("/steps", "saga").save().add("/steps/1/saga", "log").fill("log", "do").save();
    screen.sees("has the saga saga_1 compensate its passed steps");
    let without_compensation = screen.file();
    screen.button("Add a compensation").click("[data-kind=log]").fill("log", "undo").save();
    assert_eq!(
        screen.file(),
        format!("{without_compensation}        compensate:\n          - id: log_2\n            log: undo\n")
    );
    assert_eq!(screen.texts(".compensation strong"), ["log_2"]);
    screen.sees("leaves the compensation of log_1 unfinished").button("Delete").confirm();
    assert_eq!(screen.file(), without_compensation);
}

#[test]
fn a_compensated_saga_says_that_it_restarts() {
    let upstream = Upstream::start();
    upstream.on("/charge", [Reply::status(422), Reply::status(200)]);
    let screen = open_saga(&upstream, "");
    let path = screen.run().reaches("FAILED").sees("with new idempotency keys").eval("location.pathname");
    screen.has("xpath=//*[@class='step warn'][strong='reserve']//*[.='↶ 1']");
    screen.open(&format!("/language?language=pt&then={}", path.as_str().unwrap())).sees("A saga foi compensada.");
    screen.button("Recomeçar a saga").reaches("SUCCEEDED").sees("então recomeça da primeira etapa");
    assert_eq!(join_paths(&upstream), "/reserve /charge /release /reserve /charge");
}

#[test]
fn an_unfinished_compensation_goes_on() {
    let upstream = Upstream::start();
    upstream.on("/charge", [Reply::status(422)]).on("/release", [Reply::status(422), Reply::status(200)]);
    let screen = open_saga(&upstream, "");
    screen.run().reaches("FAILED").button("Go on compensating").sees("The saga is compensated.");
    assert_eq!(join_paths(&upstream), "/reserve /charge /release /release");
}

#[test]
fn a_held_saga_is_undone_with_the_answer_about_its_write() {
    let upstream = Upstream::start();
    upstream.on("/charge", [Reply::status(500)]);
    let screen = open_saga(&upstream, "");
    screen.run().reaches("FAILED").sees("until the write in doubt is answered").click("#undo-saga");
    screen.button("It did not: send again").reaches("CANCELLED");
    assert_eq!(join_paths(&upstream), "/reserve /charge /release");
}

#[test]
fn a_write_that_happened_takes_the_output_that_its_compensation_reads() {
    let upstream = Upstream::start();
    upstream.on("/charge", [Reply::status(500)]).handle_others(|_| Reply::status(200));
    let base = upstream.url("");
    let screen = Screen::with_flow(&format!(
        "steps:
  - saga:
      - http: {{method: POST, url: '{base}/charge'}}
        compensate: [http: {{method: POST, url: '{base}/refund/{{{{ message.body.id }}}}'}}]"
    ));
    screen.open("/language?language=pt&then=/flows/flow").run().reaches("FAILED").click("#undo-saga");
    screen.button("Aconteceu: pular").sees("A compensação da etapa lê a resposta").press("Escape");
    screen.button("Com a saída").fill("A saída da escrita, em JSON", "{oops");
    screen.button("Aconteceu: pular").sees("A saída não é JSON").press("Escape");
    screen.fill("A saída da escrita, em JSON", r#"{"body": {"id": 12345678901234567891}}"#);
    screen.button("Aconteceu: pular").reaches("CANCELLED");
    assert_eq!(join_paths(&upstream), "/charge /refund/12345678901234567891");
}

#[test]
fn a_cancel_compensates_and_a_forced_one_can_be_undone_later() {
    let upstream = Upstream::start();
    let screen = open_saga(&upstream, "      - wait: {signal: paid}\n");
    screen.run().sees("Waits for the signal").button("Cancel the run").sees("saga is compensated first");
    screen.button("Yes, cancel it").reaches("CANCELLED");
    assert_eq!(join_paths(&upstream), "/reserve /charge /release");

    screen.open("/flows/flow").run().sees("Waits for the signal").button("Cancel the run");
    screen.button("Cancel without cleanup").reaches("CANCELLED").open("/attention").sees("are standing");
    assert_eq!(upstream.calls_to("/release").len(), 1);
    screen.click("#attention td a").click_and_accept("#saga button").sees("the saga is compensated");
    assert_eq!(upstream.calls_to("/release").len(), 2);
}

#[test]
fn the_rehearsal_names_an_effect_that_is_left_standing() {
    let screen = open_saga(&Upstream::start(), "      - {id: approval, ask: 'Ship it?'}\n");
    screen.button("Rehearsal").sees("leaves an effect of a saga standing");
    screen.has("xpath=//tr[td='is rejected']//*[@class='badge bad'][.='leaves standing charge']");
    assert!(!screen.texts("#faults .badge").contains(&"leaves standing reserve".into()));
}
