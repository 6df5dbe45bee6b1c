//! A run's files follow it between nodes that share no disk.

use crate::harness::{SERVE, Server, on_postgres, on_sqlite};
use crate::signals::{send_signal, wait_for_waits};
use crate::support::Sandbox;
use retoma_testkit::{Postgres, Reply, Upstream, wait_until};
use serde_json::json;
use std::time::Duration;

const ROW_COUNT: usize = 600;

fn start_node(sandbox: &Sandbox) -> Server {
    Server::start_on_own_disk(sandbox.command(&SERVE))
}

/// Returns the ids that the receiver got and those in the run's file, after `stop` has ended its owner twice.
fn run_batch_across_restarts(effect: &str, stop: fn(Server)) -> [Vec<usize>; 2] {
    let (database, upstream) = (Postgres::start(), Upstream::start());
    upstream.handle("/rows", |_| Reply::status(200).delay(Duration::from_millis(10)));
    let sandbox = on_sqlite().env("RETOMA_STORE", database.url());
    let query = format!("select generate_series(1, {ROW_COUNT}) as id");
    let steps = json!([
        {"http": {"method": "POST", "url": upstream.url("/rows"), "body": "{item.id}"}, "effect": effect},
        {"write": {"path": "{{ run.dir }}/done.csv", "rows": {"id": "{item.id}"}, "append": true}, "effect": effect},
    ]);
    let rows = json!({"sql": {"url": database.url(), "query": query}});
    let flow = json!({"steps": [{"for_each": {"rows": rows, "concurrency": 4, "steps": steps}}]});
    sandbox.write("flows/batch.json", flow.to_string());
    let mut nodes: Vec<_> = (0..3).map(|_| start_node(&sandbox)).collect();
    let id = nodes[0].start("batch");
    for round in 1..=2 {
        wait_until("the batch makes progress", || upstream.calls().len() >= round * ROW_COUNT / 4);
        let is_owner = |node: &Server| node.get("/metrics").body.contains("\nretoma_runs_in_progress 1\n");
        nodes.iter().position(is_owner).into_iter().for_each(|owner| stop(nodes.remove(owner)));
        nodes.push(start_node(&sandbox));
    }
    nodes[0].wait_for(&id, "SUCCEEDED");
    let files: Vec<_> = nodes.iter().map(|node| node.get(&format!("/runs/{id}/files/done.csv")).body).collect();
    assert!(files.iter().all(|file| *file == files[0]));
    let received = upstream.calls().iter().map(|call| call.text().parse().unwrap()).collect();
    [received, files[0].lines().skip(1).map(|line| line.parse().unwrap()).collect()].map(|mut ids: Vec<_>| {
        ids.sort();
        ids
    })
}

#[test]
fn a_rolling_restart_sends_every_row_once_and_leaves_the_file_whole() {
    let expected = Vec::from_iter(1..=ROW_COUNT);
    assert_eq!(run_batch_across_restarts("write", |node| _ = node.stop().expect(0, &[])), [expected.clone(), expected]);
}

#[test]
fn nodes_that_die_with_their_disks_leave_the_file_whole() {
    for mut ids in run_batch_across_restarts("idempotent", drop) {
        // The steps in flight are repeated.
        assert!(ids.len() <= ROW_COUNT + 2 * 4, "{}", ids.len());
        ids.dedup();
        assert_eq!(ids, Vec::from_iter(1..=ROW_COUNT));
    }
}

#[test]
fn an_upload_and_a_large_file_follow_their_run_encrypted() {
    let database = Postgres::start();
    let sandbox = on_sqlite().env("RETOMA_STORE", database.url());
    let flow = "triggers: {webhook: {public: true, reply: accepted}}
steps:
  - {script: return 'canary '.repeat(500000), save: text}
  - write: {path: '{{ run.dir }}/deep/large.txt', value: '{text}'}
  - wait: {signal: go}
  - {read: '{{ run.dir }}/deep/large.txt', save: large}
  - {read: '{{ input.sheet.path }}', save: sheet}
  - message: ['{{ vars.large.value == vars.text }}', '{sheet.value}']";
    let first = start_node(sandbox.write("flows/upload.yaml", flow));
    let body = "--b\r\nContent-Disposition: form-data; name=sheet; filename=a.txt\r\n\r\nuploaded\r\n--b--\r\n";
    let id = first.header("Content-Type", "multipart/form-data; boundary=b").post("/hooks/upload", body).id(202);
    wait_for_waits(&first, &id, 1);
    first.stop();
    let query = "SELECT sum(length(body)) > 3500000, sum(position('canary' IN body)) FROM retoma.file_changes";
    assert_eq!(database.psql(&database.url(), query), "t|0");

    let second = start_node(&sandbox);
    send_signal(&second, &id, "go", 1).json(200);
    assert_eq!(second.wait_for(&id, "SUCCEEDED")["output"], json!([true, "uploaded"]));
    sandbox.retoma(&["prune", "--older-than", "1ms"]).expect(0, &[]);
    assert_eq!(database.psql(&database.url(), "SELECT count(*) FROM retoma.file_changes"), "0");
}

#[test]
fn a_run_whose_files_cannot_follow_waits_for_its_node() {
    let sandbox = on_postgres().env("RETOMA_MAX_RUN_FILES_MIB", 1);
    let flow = "steps:
  - script: return 'x'.repeat(2000000)
  - write: {path: '{{ run.dir }}/large.txt', value: '{{ message }}'}
  - wait: {signal: go}
  - read: '{{ run.dir }}/large.txt'
  - script: return message.value.length";
    let owner = Server::start(sandbox.write("flows/large.yaml", flow));
    let id = owner.start("large");
    wait_for_waits(&owner, &id, 1);
    owner.stop();
    let other = start_node(&sandbox);
    send_signal(&other, &id, "go", 1).json(200);
    assert!(other.logged("waits").to_string().contains("RETOMA_MAX_RUN_FILES_MIB"));
    assert_eq!(Server::start(&sandbox).wait_for(&id, "SUCCEEDED")["output"], 2_000_000);
}
