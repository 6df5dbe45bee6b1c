//! Signals and callbacks.

use crate::client::{Answer, Client};
use crate::harness::{Latch, SERVE, Server, on_both_stores, on_postgres, on_sqlite};
use crate::support::Sandbox;
use retoma_testkit::{Upstream, wait_until};
use serde_json::{Value, json};
use std::thread::scope;

on_both_stores!(
    signals_that_come_before_their_waits_are_kept_in_order,
    a_parked_run_and_its_signals_survive_kill_9,
    no_signal_is_lost_in_a_race_with_parking,
    a_repeat_under_one_idempotency_key_counts_once,
    each_item_of_a_batch_waits_for_its_own_signal,
);

pub const PUBLIC_URL: &str = "http://retoma.test";
const WAIT_TWICE: &str = "steps:
  - {wait: {signal: paid}, save: first}
  - {wait: {signal: paid}, save: second}
  - message: ['{first.value}', '{second.value}']
";

pub fn send_signal(client: &Client, run: &str, name: &str, value: impl ToString) -> Answer {
    client.post(&format!("/api/runs/{run}/signals/{name}"), &value.to_string())
}

/// Waits until the run lists `count` waits, and returns them.
pub fn wait_for_waits(client: &Client, run: &str, count: usize) -> Value {
    let mut waits = Value::Null;
    wait_until(&format!("run {run} has {count} waits"), || {
        waits = client.wait_for(run, "WAITING")["waiting"].take();
        waits.as_array().is_some_and(|waits| waits.len() == count)
    });
    waits
}

fn signals_that_come_before_their_waits_are_kept_in_order(sandbox: Sandbox) {
    let latch = Latch::with_flow(&sandbox);
    let hold = format!("steps:\n  - {{http: '{}', timeout: 2m}}", latch.upstream.url("/held"));
    let server = Server::start(sandbox.write("flows/pay.yaml", WAIT_TWICE.replace("steps:", &hold)));
    let id = server.start("pay");
    latch.wait_until_holding(1);
    for value in 1..=3 {
        assert_eq!(send_signal(&server, &id, "paid", value).json(200), json!({"id": id, "duplicate": false}));
    }
    latch.open();
    assert_eq!(server.wait_for(&id, "SUCCEEDED")["output"], json!([1, 2]));
}

fn a_parked_run_and_its_signals_survive_kill_9(sandbox: Sandbox) {
    let flow = WAIT_TWICE.replace("steps:", "steps:\n  - wait: {signal: start}");
    let server = Server::start(sandbox.write("flows/pay.yaml", flow));
    let id = server.start("pay");
    assert_eq!(wait_for_waits(&server, &id, 1)[0]["signal"], "start");
    send_signal(&server, &id, "paid", 1).json(200);
    server.process.kill();

    let server = Server::start(&sandbox);
    send_signal(&server, &id, "start", "").json(200);
    server.process.kill();

    let server = Server::start(&sandbox);
    wait_until("the first signal is consumed", || wait_for_waits(&server, &id, 1)[0]["signal"] == "paid");
    send_signal(&server, &id, "paid", 2).json(200);
    assert_eq!(server.wait_for(&id, "SUCCEEDED")["output"], json!([1, 2]));
}

/// Each signal wakes its run, which is parking again when the next one arrives.
fn race_with_parking(sandbox: &Sandbox, node_count: usize) {
    const SIGNAL_COUNT: usize = 8;
    let waits = "  - wait: {signal: tick}\n  - append: {values: '{{ message.value }}'}\n".repeat(SIGNAL_COUNT);
    sandbox.write("flows/ticks.yaml", format!("vars: {{values: []}}\nsteps:\n{waits}  - message: '{{values}}'"));
    let nodes: Vec<_> = (0..node_count).map(|_| Server::start(sandbox)).collect();
    let send_all = |caller: usize| {
        let id = nodes[caller % node_count].start("ticks");
        for value in 0..SIGNAL_COUNT {
            send_signal(&nodes[(caller + value) % node_count], &id, "tick", value).json(200);
        }
        assert_eq!(nodes[0].wait_for(&id, "SUCCEEDED")["output"], json!(Vec::from_iter(0..SIGNAL_COUNT)));
    };
    scope(|scope| (0..6).for_each(|caller| _ = scope.spawn(move || (0..8).for_each(|_| send_all(caller)))));
}

fn no_signal_is_lost_in_a_race_with_parking(sandbox: Sandbox) {
    race_with_parking(&sandbox, 1);
}

#[test]
fn no_signal_is_lost_in_a_race_across_nodes() {
    race_with_parking(&on_postgres(), 2);
}

#[test]
fn concurrent_signals_from_two_nodes_are_each_consumed_once() {
    let sandbox = on_postgres();
    let steps = "[wait: {signal: tick}, append: {values: '{{ message.value }}'}]";
    let flow = format!(
        "vars: {{values: []}}\nsteps: [for_each: {{items: '{{{{ input }}}}', steps: {steps}}}, message: '{{values}}']"
    );
    sandbox.write("flows/ticks.yaml", flow);
    let nodes = [(); 2].map(|()| sandbox.spawn(&SERVE)).map(Server::ready);
    let expected = Vec::from_iter(0..40_u64);
    let id = nodes[0].post("/api/flows/ticks/runs", &json!(expected).to_string()).id(202);
    // Both nodes get each signal at once, under one key.
    let send = |value: &u64| {
        let (value, path) = (value.to_string(), format!("/api/runs/{id}/signals/tick"));
        nodes.each_ref().map(|node| node.header("Idempotency-Key", &value).send("POST", &path, &value))
    };
    let streams: Vec<_> = expected.iter().flat_map(send).collect();
    let receipts = streams.into_iter().map(|stream| stream.and_then(Answer::read).unwrap().json(200));
    assert_eq!(receipts.filter(|receipt| receipt["duplicate"] == false).count(), expected.len());
    let mut values: Vec<u64> = serde_json::from_value(nodes[1].wait_for(&id, "SUCCEEDED")["output"].take()).unwrap();
    values.sort();
    assert_eq!(values, expected);
}

#[test]
fn a_signal_reaches_a_run_that_another_node_is_driving() {
    let sandbox = on_postgres();
    let latch = Latch::with_flow(&sandbox);
    let busy = format!("[{{http: '{}', timeout: 2m}}]", latch.upstream.url("/held"));
    let waiting = format!("[wait: {{signal: paid}}, http: '{}']", latch.upstream.url("/paid"));
    sandbox.write("flows/pay.yaml", format!("steps: [parallel: {{busy: {busy}, waiting: {waiting}}}]"));
    let (owner, other) = (Server::start(&sandbox), Server::start(&sandbox));
    let id = owner.start("pay");
    latch.wait_until_holding(1);
    send_signal(&other, &id, "paid", "").json(200);
    wait_until("the waiting branch goes on", || latch.paths() == "/held /paid");
    latch.open();
    other.wait_for(&id, "SUCCEEDED");
}

fn a_repeat_under_one_idempotency_key_counts_once(sandbox: Sandbox) {
    let server = Server::start(sandbox.write("flows/pay.yaml", WAIT_TWICE));
    let id = server.start("pay");
    let is_duplicate = |key, value| {
        send_signal(&server.header("Idempotency-Key", key), &id, "paid", value).json(200)["duplicate"] == true
    };
    assert_eq!([is_duplicate("a", 1), is_duplicate("a", 2), is_duplicate("b", 3)], [false, true, false]);
    assert_eq!(server.wait_for(&id, "SUCCEEDED")["output"], json!([1, 3]));
    assert!(is_duplicate("b", 3));
    send_signal(&server, &id, "paid", 4).problem(409, "already ended SUCCEEDED");
}

fn each_item_of_a_batch_waits_for_its_own_signal(sandbox: Sandbox) {
    let api = Upstream::start();
    let steps = format!("[wait: {{signal: paid}}, http: '{}']", api.url("/{item}/{{ message.value }}"));
    let batch = format!("{{items: [a, b, c], key: '{{item}}', concurrency: 2, steps: {steps}}}");
    let server = Server::start(sandbox.write("flows/pay.yaml", format!("steps: [for_each: {batch}]")));
    let id = server.start("pay");
    let waits = wait_for_waits(&server, &id, 2);
    assert_eq!(json!([waits[0]["item"], waits[1]["item"]]), json!(["a", "b"]));
    send_signal(&server, &id, "paid?item=c", 3).json(200);
    send_signal(&server, &id, "paid?item=b", 2).json(200);
    wait_until("two items have passed", || api.calls().len() == 2);
    send_signal(&server, &id, "paid?item=a", 1).json(200);
    server.wait_for(&id, "SUCCEEDED");
    assert_eq!(Vec::from_iter(api.calls().into_iter().map(|call| call.target)), ["/b/2", "/c/3", "/a/1"]);
}

#[test]
fn a_timeout_is_routed_by_a_policy_or_fails_the_run_until_a_resume() {
    let sandbox = on_sqlite();
    // The timeout is long enough for the run to be parked.
    let create_flow = |at_limit| {
        format!("steps: [{{wait: {{signal: paid}}, timeout: 3s, on_error: {{limit: 1, at_limit: {at_limit}}}}}]")
    };
    sandbox.write("flows/routes.yaml", create_flow("next")).write("flows/fails.yaml", create_flow("fail"));
    let server = Server::start(&sandbox);
    let (routed, failed) = (server.start("routes"), server.start("fails"));
    assert_eq!(server.wait_for(&routed, "SUCCEEDED")["output"]["kind"], "timeout");
    assert_eq!(server.wait_for(&failed, "FAILED")["error"]["kind"], "timeout");
    send_signal(&server, &failed, "paid", 7).json(200);
    let resumed = server.post(&format!("/api/runs/{failed}/resume?wait=true"), "").json(200);
    assert_eq!(resumed["output"], json!({"success": true, "value": 7}));
}

#[test]
fn a_signal_that_cannot_be_delivered_is_refused() {
    let sandbox = on_sqlite().env("RETOMA_MAX_SIGNAL_MIB", 1);
    let flow = WAIT_TWICE.replace("steps:", "steps:\n  - wait: {signal: start}");
    let server = Server::start(sandbox.write("flows/pay.yaml", flow));
    let id = server.start("pay");
    send_signal(&server.anonymous(), &id, "paid", 1).problem(401, "");
    send_signal(&server, "unknown", "paid", 1).problem(404, "unknown");
    send_signal(&server, &id, "payd", 1).problem(404, "`paid`");
    send_signal(&server, &id, "paid", "{").problem(400, "JSON");
    let large = json!("x".repeat(600_000));
    send_signal(&server, &id, "paid", &large).json(200);
    send_signal(&server, &id, "paid", &large).problem(409, "RETOMA_MAX_SIGNAL_MIB");
    send_signal(&server, &id, "paid", 2).json(200);
    send_signal(&server, &id, "start", "").json(200);
    assert_eq!(server.wait_for(&id, "SUCCEEDED")["output"][1], 2);
}

/// The path of the callback that was posted to `target`.
fn wait_for_callback(api: &Upstream, target: &str) -> String {
    wait_until("the callback's URL is sent", || !api.calls_to(target).is_empty());
    api.calls_to(target)[0].json()["url"].as_str().unwrap().strip_prefix(PUBLIC_URL).unwrap().into()
}

fn create_callback_step(api: &Upstream, target: &str) -> Value {
    json!({"http": {"method": "POST", "url": api.url(target), "body": {"url": "{{ run.callback('done') }}"}}})
}

#[test]
fn a_callback_delivers_only_its_own_signal_on_any_node() {
    let (sandbox, api) = (on_postgres().env("RETOMA_URL", PUBLIC_URL), Upstream::start());
    let other_wait = json!({"if": "false", "wait": {"signal": "approved"}});
    let steps = json!([create_callback_step(&api, "/{{ run.id }}"), other_wait, {"wait": {"signal": "done"}}]);
    sandbox.write("flows/job.json", json!({"steps": steps}).to_string());
    let [first, second] = [(); 2].map(|()| sandbox.spawn(&SERVE)).map(Server::ready);
    let (id, other_id) = (first.start("job"), first.start("job"));
    let (path, caller) = (wait_for_callback(&api, &format!("/{id}")), second.anonymous());
    let signature = path.rsplit('/').nth(1).unwrap();
    let forgeries = [
        path.replace(&id, &other_id),
        path.replace("/done", "/approved"),
        path.replace("/top/", "/s0-1/"),
        path.replace(signature, &signature[..16]),
        path.replace(signature, &"0".repeat(signature.len())),
    ];
    for forged in forgeries {
        caller.post(&forged, "\"forged\"").problem(404, "no such callback");
    }
    assert_eq!(caller.get(&path).status, 405);
    caller.header("Content-Type", "application/x-www-form-urlencoded").post(&format!("{path}/pix"), "a=1").json(200);
    assert_eq!(first.wait_for(&id, "SUCCEEDED")["output"]["value"], json!({"a": "1"}));
    first.wait_for(&other_id, "WAITING");
}

#[test]
fn each_item_has_a_callback_of_its_own() {
    let (sandbox, api) = (on_sqlite().env("RETOMA_URL", PUBLIC_URL), Upstream::start());
    let report = json!({"http": api.url("/{item}/{{ message.value }}")});
    let steps = json!([create_callback_step(&api, "/{item}"), {"wait": {"signal": "done"}}, report]);
    let flow = json!({"steps": [{"for_each": {"items": ["a", "b"], "concurrency": 2, "steps": steps}}]});
    let server = Server::start(sandbox.write("flows/job.json", flow.to_string()));
    let id = server.start("job");
    wait_for_waits(&server, &id, 2);
    // The repeat of one item's callback must not wake the other item.
    for (target, value) in [("/b", "2"), ("/b", "2"), ("/a", "1")] {
        server.anonymous().post(&wait_for_callback(&api, target), value).json(200);
    }
    server.wait_for(&id, "SUCCEEDED");
    assert_eq!(["/a/1", "/b/2"].map(|path| api.calls_to(path).len()), [1, 1]);
}
