//! Sagas through a failure, a crash and a cancel.

use crate::support::{Process, Sandbox};
use crate::{on_both_stores, paths, using, wait_for_calls};
use retoma_testkit::{Reply, Upstream, wait_until};
use serde_json::json;

const FLOW: &str = "steps:
  - saga:
      - http: {method: POST, url: '{api}/charge'}
        compensate: [{http: {method: POST, url: '{api}/refund/{{ message.body.id }}'}, timeout: 1h}]
      - {http: {method: POST, url: '{api}/invoice'}, timeout: 1h}
      - wait: {signal: confirmed}";

fn start_upstream(invoice: Reply, refunds: impl IntoIterator<Item = Reply>) -> Upstream {
    let api = Upstream::start();
    api.on("/charge", [Reply::json(json!({"id": "c1"}))]).on("/invoice", [invoice]).on("/refund/c1", refunds);
    api
}

fn start_until_waiting(sandbox: &Sandbox) -> (Upstream, Process) {
    let api = start_upstream(Reply::status(200), [Reply::status(200)]);
    let process = sandbox.start(&using(&api, FLOW));
    wait_for_calls(&api, 2);
    wait_until("the run waits", || sandbox.retoma(&["runs", "--json"]).json()[0]["status"] == "WAITING");
    (api, process)
}

#[test]
fn a_compensation_cut_short_by_a_kill_is_in_doubt_and_the_summary_says_how_the_saga_restarts() {
    for sandbox in on_both_stores() {
        let api = start_upstream(Reply::status(422), [Reply::hang()]);
        let process = sandbox.start(&using(&api, FLOW));
        wait_for_calls(&api, 3);
        process.kill();
        assert_eq!(sandbox.resume(&[]).expect(1, &["--skip"]).json()["saga"], "compensating");
        sandbox.resume(&["--skip"]).expect(1, &["from its first step", "Restart the saga"]);
        assert_eq!(paths(&api), "/charge /invoice /refund/c1");
    }
}

#[test]
fn a_cancel_compensates_whether_or_not_the_process_lives() {
    for sandbox in on_both_stores() {
        for is_killed in [false, true] {
            let (api, process) = start_until_waiting(&sandbox);
            let process = (!is_killed).then_some(process);
            sandbox.retoma(&["cancel", &sandbox.last_run()]).expect(0, &["CANCELLED"]);
            process.into_iter().for_each(|process| _ = process.wait().expect(130, &[]));
            assert_eq!(paths(&api), "/charge /invoice /refund/c1", "killed: {is_killed}");
        }
    }
}

#[test]
fn a_forced_cancel_leaves_the_saga_for_undo() {
    let sandbox = Sandbox::new();
    let (api, process) = start_until_waiting(&sandbox);
    sandbox.retoma(&["cancel", &sandbox.last_run(), "--force"]).expect(0, &["standing"]);
    process.wait().expect(130, &["--undo"]);
    assert_eq!(paths(&api), "/charge /invoice");
    assert_eq!(sandbox.resume(&["--undo"]).json()["status"], "CANCELLED");
    assert_eq!(paths(&api), "/charge /invoice /refund/c1");
}

#[test]
fn undo_needs_a_verdict_on_an_idempotent_step_with_an_unknown_outcome() {
    let flow = "steps:
      - saga:
          - http: {method: PUT, url: '{api}/book'}
            on_error: {limit: 1}
            compensate: [{http: {method: DELETE, url: '{api}/unbook'}}]";
    for (verdict, expected) in [("--skip", "/book /unbook"), ("--repeat", "/book")] {
        let (sandbox, api) = (Sandbox::new(), Upstream::start());
        api.on("/book", [Reply::drop_connection()]).on("/unbook", [Reply::status(200)]);
        sandbox.run(&using(&api, flow)).expect(1, &["nothing is compensated"]);
        sandbox.resume(&["--undo"]).expect(2, &["may have happened"]);
        sandbox.resume(&["--undo", verdict]).expect(130, &[]);
        assert_eq!(paths(&api), expected);
    }
}

#[test]
fn undo_takes_the_verdict_on_a_write_in_doubt() {
    let (sandbox, api) = (Sandbox::new(), start_upstream(Reply::drop_connection(), [Reply::status(200)]));
    assert_eq!(sandbox.run(&using(&api, FLOW)).expect(1, &[]).json()["saga"], "open");
    sandbox.resume(&["--undo"]).expect(2, &["may have happened"]);
    sandbox.resume(&["--undo", "--repeat"]);
    assert_eq!(paths(&api), "/charge /invoice /refund/c1");
}

#[test]
fn a_signal_from_before_a_restart_does_not_confirm_it_and_an_unconsumed_one_is_reported() {
    let (sandbox, api) = (Sandbox::new(), start_upstream(Reply::status(200), [Reply::status(200)]));
    let flow = FLOW.replace("- wait: {signal: confirmed}", "- {wait: {signal: confirmed}, timeout: 200ms}");
    sandbox.run(&using(&api, &flow)).expect(1, &[]);
    sandbox.retoma(&["signal", &sandbox.last_run(), "confirmed"]).expect(0, &[]);
    sandbox.retoma(&["signal", &sandbox.last_run(), "confirmed", "--item", "absent"]).expect(0, &[]);
    let output = sandbox.resume(&[]);
    assert_eq!(output.expect(1, &["is discarded", "`confirmed` (absent)"]).json()["error"]["kind"], "timeout");
}

#[test]
fn undo_never_skips_a_compensation_that_has_failed() {
    let (sandbox, api) = (Sandbox::new(), start_upstream(Reply::status(422), [Reply::status(422)]));
    sandbox.run(&using(&api, FLOW)).expect(1, &[]);
    sandbox.resume(&["--undo", "--skip"]).expect(2, &["would leave out the compensation"]);
    sandbox.resume(&["--skip"]).expect(1, &["an operator says", "is compensated"]);
}
