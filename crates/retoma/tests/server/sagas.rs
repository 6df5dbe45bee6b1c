//! Cancelling a served run in the middle of a saga.

use crate::client::{Answer, Client};
use crate::harness::{Latch, Server, on_both_stores, on_postgres, on_sqlite};
use crate::signals::wait_for_waits;
use crate::support::Sandbox;
use retoma_testkit::Reply;
use serde_json::{Value, json};

on_both_stores!(a_cancel_compensates_a_parked_run);

/// Writes the flow `order`: a saga of two writes and a wait. `paths` are those of the second write and its compensation.
fn write_saga(sandbox: &Sandbox, paths: [&str; 2]) -> Latch {
    let latch = Latch::with_flow(sandbox);
    let create_step = |[path, undo_path]: [&str; 2]| {
        let undo = json!({"http": {"method": "DELETE", "url": latch.upstream.url(undo_path)}, "timeout": "2m"});
        json!({"http": {"method": "POST", "url": latch.upstream.url(path)}, "timeout": "2m", "compensate": [undo]})
    };
    let saga = json!([create_step(["/reserve", "/release"]), create_step(paths), {"wait": {"signal": "shipped"}}]);
    sandbox.write("flows/order.json", json!({"steps": [{"saga": saga}]}).to_string());
    latch
}

fn start_and_park(client: &Client) -> String {
    let id = client.start("order");
    wait_for_waits(client, &id, 1);
    id
}

fn get_ending(answer: Answer) -> Value {
    let run = answer.json(200);
    json!([run["status"], run["saga"]])
}

fn a_cancel_compensates_a_parked_run(sandbox: Sandbox) {
    let latch = write_saga(&sandbox, ["/charge", "/refund"]);
    let server = Server::start(&sandbox);
    let id = start_and_park(&server);
    assert_eq!(server.post(&format!("/api/runs/{id}/cancel"), "").json(200)["status"], "CANCELLED");
    assert_eq!(latch.paths(), "/reserve /charge /refund /release");
}

#[test]
fn a_cancel_from_another_node_lets_the_write_in_flight_finish_and_compensates_it() {
    let sandbox = on_postgres();
    let latch = write_saga(&sandbox, ["/held", "/refund"]);
    let (owner, other) = (Server::start(&sandbox), Server::start(&sandbox));
    let id = owner.start("order");
    latch.wait_until_holding(1);
    assert_eq!(other.post(&format!("/api/runs/{id}/cancel"), "").json(202)["saga"], "compensating");
    assert_eq!(latch.paths(), "/reserve /held");
    latch.open();
    other.wait_for(&id, "CANCELLED");
    assert_eq!(latch.paths(), "/reserve /held /refund /release");
}

#[test]
fn the_compensation_of_a_cancel_survives_kill_9() {
    let sandbox = on_sqlite();
    let latch = write_saga(&sandbox, ["/charge", "/held"]);
    let server = Server::start(&sandbox);
    let id = start_and_park(&server);
    let _cancel = server.send("POST", &format!("/api/runs/{id}/cancel"), "").unwrap();
    latch.wait_until_holding(1);
    server.process.kill();
    latch.open();
    Server::start(&sandbox).wait_for(&id, "CANCELLED");
    assert_eq!(latch.paths(), "/reserve /charge /held /held /release");
}

#[test]
fn a_compensation_that_gives_up_fails_the_cancelled_run_and_a_resume_finishes_it() {
    let sandbox = on_sqlite();
    let latch = write_saga(&sandbox, ["/charge", "/refund"]);
    latch.upstream.on("/refund", [Reply::status(422), Reply::status(200)]);
    let server = Server::start(&sandbox);
    let id = start_and_park(&server);
    assert_eq!(get_ending(server.post(&format!("/api/runs/{id}/cancel"), "")), json!(["FAILED", "compensating"]));
    assert_eq!(latch.paths(), "/reserve /charge /refund");
    assert_eq!(server.post(&format!("/api/runs/{id}/resume?wait=true"), "").json(500)["status"], "CANCELLED");
    assert_eq!(latch.paths(), "/reserve /charge /refund /refund /release");
}

#[test]
fn a_forced_cancel_leaves_the_effects_until_an_undo() {
    let sandbox = on_sqlite();
    let latch = write_saga(&sandbox, ["/charge", "/refund"]);
    let server = Server::start(&sandbox);
    let id = start_and_park(&server);
    let cancelled = server.post(&format!("/api/runs/{id}/cancel"), r#"{"force": true}"#);
    assert_eq!(get_ending(cancelled), json!(["CANCELLED", "open"]));
    assert_eq!(latch.paths(), "/reserve /charge");
    let undone = server.post(&format!("/api/runs/{id}/resume?wait=true"), r#"{"undo": true}"#);
    assert_eq!(undone.json(500)["status"], "CANCELLED");
    assert_eq!(latch.paths(), "/reserve /charge /refund /release");
}
