//! Gates, on both stores.

use crate::support::Sandbox;
use crate::{on_both_stores, using, wait_for_calls};
use retoma_testkit::{Reply, Upstream};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

#[test]
fn an_outage_pauses_a_batch_and_costs_no_item_its_attempts() {
    for sandbox in on_both_stores() {
        let api = Upstream::start();
        api.on("/a", std::iter::repeat_n(503, 8).chain([200]).map(Reply::status));
        let flow = "gates: {erp: {open_after: 1, cooldown: 20ms}}
steps: [{for_each: {items: [1, 2, 3, 4], concurrency: 2, steps: [{http: '{api}/a', gate: erp, on_error: {limit: 1}}]}}]";
        assert_eq!(sandbox.run(&using(&api, flow)).expect(0, &["the gate is closed"]).json()["exceptions"], 0);
        assert_eq!(api.calls().len(), 12);
    }
}

#[test]
fn an_item_that_always_fails_does_not_hold_the_gate_closed() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/2", [Reply::status(500)]);
    let flow = "gates: {erp: {open_after: 1, cooldown: 10ms}}
steps: [{for_each: {items: [1, 2, 3], keep_going: true, steps: [{http: '{api}/{item}', gate: erp, on_error: {limit: 1}}]}}]";
    assert_eq!(sandbox.run(&using(&api, flow)).expect(4, &[]).json()["set_aside_count"], 1);
    assert_eq!([1, 2, 3].map(|item| api.calls_to(&format!("/{item}")).len()), [1, 6, 1]);
}

#[test]
fn a_replys_body_can_close_the_gate_or_mark_the_error_permanent() {
    for sandbox in on_both_stores() {
        let api = Upstream::start();
        api.on(
            "/a",
            [Reply::json(json!({"fault": "slow down", "wait": 0.3})), Reply::json(json!({"fault": "bad invoice"}))],
        );
        let flow = r#"gates: {erp: {open_after: 1}}
steps:
  - gate: erp
    http: {url: '{api}/a', fail_if: response.body.fault, retry_after: response.body.wait, permanent_if: "response.body.fault == 'bad invoice'"}"#;
        let result = sandbox.run(&using(&api, flow)).expect(1, &["the gate is closed"]).json();
        assert_eq!(
            (&result["exceptions"], &result["error"]["permanent"], api.calls().len()),
            (&json!(1), &json!(true), 2)
        );
    }
}

#[test]
fn concurrency_holds_across_processes() {
    for sandbox in on_both_stores() {
        let (api, inside, most) = (Upstream::start(), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        let seen = most.clone();
        api.handle("/a", move |_| {
            seen.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(Duration::from_millis(30));
            inside.fetch_sub(1, SeqCst);
            Reply::status(200)
        });
        let flow = "gates: {erp: {concurrency: 2}}
steps: [{for_each: {items: [1, 2, 3, 4, 5, 6], concurrency: 6, steps: [{http: '{api}/a', gate: erp}]}}]";
        sandbox.write("flow.yaml", using(&api, flow));
        for process in [(); 3].map(|()| sandbox.spawn(&["run", "flow.yaml"])) {
            process.wait().expect(0, &[]);
        }
        assert!(api.calls().len() == 18 && most.load(SeqCst) <= 2);
    }
}

#[test]
fn a_killed_process_gives_up_its_room_before_its_steps_timeout() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/a", [Reply::hang(), Reply::status(200)]);
    let flow = "gates: {erp: {concurrency: 1}}\nsteps: [{http: '{api}/a', gate: erp, timeout: 24h}]";
    let process = sandbox.start(&using(&api, flow));
    wait_for_calls(&api, 1);
    process.kill();
    sandbox.run(&using(&api, flow)).expect(0, &[]);
}
