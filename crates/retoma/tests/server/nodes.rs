//! Several nodes on one PostgreSQL.

use crate::client::Answer;
use crate::harness::{Latch, SERVE, Server, on_postgres, on_sqlite};
use crate::triggers::{due_soon, ticking, wait_for_ticks};
use jiff::Timestamp;
use retoma_testkit::{Authority, Postgres, wait_until};

#[test]
fn nodes_that_start_together_share_one_store() {
    let sandbox = on_postgres();
    let nodes = [(); 4].map(|()| sandbox.spawn(&SERVE)).map(Server::ready);
    let racing = nodes
        .each_ref()
        .map(|node| node.header("Idempotency-Key", "one").send("POST", "/api/flows/echo/runs?wait=true", ""));
    let ids = racing.map(|stream| stream.and_then(Answer::read).unwrap().id(200));
    assert!(ids.iter().all(|id| *id == ids[0]) && nodes[3].runs("").len() == 1, "{ids:?}");
}

#[test]
fn wait_events_and_cancel_work_from_a_node_that_does_not_own_the_run() {
    let sandbox = on_postgres();
    let latch = Latch::with_flow(&sandbox);
    let (owner, other) = (Server::start(&sandbox), Server::start(&sandbox));
    let (passing, cancelled) = (owner.header("Idempotency-Key", "one").start("held"), owner.start("held"));
    latch.wait_until_holding(2);
    let waiting = other.header("Idempotency-Key", "one").send("POST", "/api/flows/held/runs?wait=true", "").unwrap();
    let live =
        other.header("Accept", "text/event-stream").send("GET", &format!("/api/runs/{passing}/events"), "").unwrap();
    assert_eq!(other.post(&format!("/api/runs/{cancelled}/cancel"), "").json(200)["status"], "CANCELLED");
    latch.open();
    assert_eq!(Answer::read(waiting).unwrap().id(200), passing);
    assert!(Answer::read(live).unwrap().body.contains(r#""type":"ended","status":"SUCCEEDED""#));
    assert_eq!(latch.upstream.calls_to("/after").len(), 1);
}

#[test]
fn a_run_that_one_node_has_queued_is_taken_up_by_another() {
    let sandbox = on_postgres().env("RETOMA_MAX_RUNS", 1);
    let latch = Latch::with_flow(&sandbox);
    let full = Server::start(&sandbox);
    full.start("held");
    let queued = full.post("/api/flows/echo/runs", "7").json(202);
    assert_eq!(queued["status"], "QUEUED");
    let _other = Server::start(&sandbox);
    assert_eq!(full.wait_for(queued["id"].as_str().unwrap(), "SUCCEEDED")["output"], 7);
    assert!(latch.upstream.calls_to("/after").is_empty());
}

#[test]
fn a_database_that_cannot_prove_its_name_is_refused() {
    let database = Postgres::start_tls(&Authority::generate());
    let sandbox = on_sqlite().env("RETOMA_STORE", format!("{}?sslmode=verify-full", database.url()));
    assert!(!sandbox.retoma(&SERVE).expect(2, &["certificate"]).stderr.contains("test-password"));
}

#[test]
fn the_runs_of_a_dead_node_and_a_frozen_one_are_taken_over_and_the_frozen_one_does_no_more() {
    let sandbox = on_postgres();
    let latch = Latch::with_flow(&sandbox);
    let [dead, frozen, heir] = [(); 3].map(|()| sandbox.spawn(&SERVE)).map(Server::ready);
    let ids = [dead.start("held"), frozen.start("held")];
    latch.wait_until_holding(2);
    dead.process.kill();
    frozen.process.signal(libc::SIGSTOP);
    latch.wait_until_holding(4);
    latch.open();
    let ended = ids.each_ref().map(|id| heir.wait_for(id, "SUCCEEDED"));
    frozen.process.signal(libc::SIGCONT);
    frozen.logged("taken over by another process");
    assert_eq!(ids.each_ref().map(|id| frozen.wait_for(id, "SUCCEEDED")), ended);
    assert_eq!(["/before", "/held", "/after"].map(|path| latch.upstream.calls_to(path).len()), [2, 4, 2]);
    frozen.run_to_end("echo", "").json(200);
}

#[test]
fn runs_that_keep_dying_come_back_apart_and_at_last_fail() {
    let database = Postgres::start();
    let sql = |text: &str| database.psql(&database.url(), text);
    let sandbox = on_sqlite().env("RETOMA_STORE", database.url());
    let server = Server::start(sandbox.write("flows/sleeps.yaml", "steps: [wait: 1h]"));
    let ids = [(); 8].map(|()| server.start("sleeps"));
    ids.iter().for_each(|id| drop(server.wait_for(id, "WAITING")));
    // Real deaths would take minutes, so the store is told of them.
    sql("UPDATE retoma.runs SET owner = 'dead', wake_at = NULL, crashes = 20");
    wait_until("they are released", || sql("SELECT count(owner) FROM retoma.runs") == "0");
    assert_eq!(sql("SELECT max(wake_at) - min(wake_at) > 3600000 FROM retoma.runs"), "t");
    sql("UPDATE retoma.runs SET wake_at = 0");
    assert_eq!(server.wait_for(&ids[0], "FAILED")["error"]["kind"], "interrupted");
    server.post(&format!("/api/runs/{}/resume", ids[0]), "").json(202);
    server.wait_for(&ids[0], "WAITING");
}

#[test]
fn a_restart_of_the_database_pauses_a_node_and_loses_nothing() {
    let authority = Authority::generate();
    let mut database = Postgres::start_tls(&authority);
    let url = format!("{}?sslmode=verify-full&sslrootcert={}", database.url(), authority.path().display());
    let sandbox = on_sqlite().env("RETOMA_STORE", url);
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(&sandbox);
    let waiting = server.send("POST", "/api/flows/held/runs?wait=true", "").unwrap();
    latch.wait_until_holding(1);
    database.stop();
    latch.open();
    server.logged("progress waits");
    server.post("/api/flows/echo/runs", "").problem(503, "the store cannot be used");
    server.get("/healthz").json(200);
    server.get("/readyz").problem(503, "the store cannot be used");
    assert!(server.get("/metrics").body.contains("\nretoma_store_up 0\n"));
    assert_eq!(latch.paths(), "/before /held");
    database.resume();
    assert_eq!(Answer::read(waiting).unwrap().json(200)["output"], "done");
    assert_eq!(latch.paths(), "/before /held /after");
    server.anonymous().get("/readyz").json(200);
}

#[test]
fn a_cron_time_fires_once_across_nodes() {
    let sandbox = on_postgres();
    let nodes = [(); 3].map(|()| ticking(&sandbox).spawn(&SERVE)).map(Server::ready);
    let first = due_soon(&sandbox, 6, &[("due", "once")]);
    wait_until("both times have passed", || Timestamp::now().as_second() > first.as_second() + 1);
    wait_for_ticks(&nodes[0], 2);
    let seconds: Vec<_> =
        nodes[0].runs("flow=due").iter().map(|run| run["started_at"].as_i64().unwrap() / 1000).collect();
    // Nodes that come to the first time only after the second fire once for both.
    let came_late = matches!(seconds[..], [only] if only > first.as_second());
    assert!(seconds.len() == 2 || came_late, "{seconds:?} for {first}");
}
