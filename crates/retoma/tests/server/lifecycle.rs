use crate::client::Answer;
use crate::harness::{Latch, SERVE, Server, on_both_stores, on_sqlite};
use crate::support::Sandbox;
use retoma_testkit::wait_until;

on_both_stores!(
    sigterm_lets_the_step_end_and_the_next_server_goes_on,
    commands_work_on_a_store_in_use,
    only_old_ended_runs_are_removed,
    the_wrong_key_is_refused,
);

#[test]
fn runs_go_on_after_a_kill_and_waiting_ones_stay_on_disk() {
    let sandbox = on_sqlite();
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(sandbox.write("flows/sleeps.yaml", "steps: [wait: 1h]"));
    let (working, sleeping) = (server.start("held"), server.start("sleeps"));
    latch.wait_until_holding(1);
    let asleep = server.wait_for(&sleeping, "WAITING");
    server.process.kill();
    let server = Server::start(&sandbox);
    latch.wait_until_holding(2);
    assert!(server.get("/metrics").body.contains("\nretoma_runs_in_progress 1\n"));
    latch.open();
    server.wait_for(&working, "SUCCEEDED");
    assert_eq!(latch.paths(), "/before /held /held /after");
    assert_eq!(server.wait_for(&sleeping, "WAITING"), asleep);
}

fn sigterm_lets_the_step_end_and_the_next_server_goes_on(sandbox: Sandbox) {
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(&sandbox);
    let waiting = server.send("POST", "/api/flows/held/runs?wait=true", "").unwrap();
    latch.wait_until_holding(1);
    server.process.signal(libc::SIGTERM);
    server.logged("draining");
    latch.open();
    let problem = Answer::read(waiting).unwrap().problem(503, "shutting down");
    server.process.wait().expect(0, &["stopped"]);
    assert_eq!(latch.paths(), "/before /held");
    Server::start(&sandbox).wait_for(problem["id"].as_str().unwrap(), "SUCCEEDED");
    assert_eq!(latch.paths(), "/before /held /after");
}

#[test]
fn a_drain_does_not_wait_for_ever() {
    let sandbox = on_sqlite().env("RETOMA_MAX_DRAIN_SECONDS", 1);
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(&sandbox);
    server.start("held");
    latch.wait_until_holding(1);
    server.stop().expect(2, &["RETOMA_MAX_DRAIN_SECONDS"]);
}

fn commands_work_on_a_store_in_use(sandbox: Sandbox) {
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(sandbox.write("flows/checks.yaml", "steps: [assert: vars.ok]"));
    let held = server.start("held");
    latch.wait_until_holding(1);
    assert_eq!(sandbox.last_run(), held);
    sandbox.retoma(&["show", &held]).expect(0, &["RUNNING"]);
    sandbox.retoma(&["resume", &held]).expect(2, &["another process"]);
    sandbox.retoma(&["cancel", &held]).expect(0, &[]);
    server.wait_for(&held, "CANCELLED");
    let failed = server.run_to_end("checks", "").id(500);
    let resumed = sandbox.retoma(&["resume", &failed, "--var", "ok=yes", "--json"]).json();
    assert_eq!(server.wait_for(&failed, "SUCCEEDED"), resumed);
}

fn only_old_ended_runs_are_removed(sandbox: Sandbox) {
    let server = Server::start(sandbox.write("flows/sleeps.yaml", "steps: [wait: 1h]"));
    let sleeping = server.start("sleeps");
    server.run_to_end("echo", "").json(200);
    sandbox.retoma(&["prune", "--older-than", "1h"]).expect(0, &[]);
    assert_eq!(server.runs("").len(), 2);
    server.stop();
    let sandbox = sandbox.env("RETOMA_RETAIN", "100ms");
    let server = Server::start(&sandbox);
    wait_until("the ended run is removed", || server.runs("").len() == 1);
    server.wait_for(&sleeping, "WAITING");
}

fn the_wrong_key_is_refused(sandbox: Sandbox) {
    Server::start(&sandbox).stop();
    let refused = sandbox.env("RETOMA_KEY", "another").retoma(&SERVE);
    assert_eq!(refused.expect(2, &["RETOMA_KEY is not the key of this store"]).stdout, "");
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let sandbox = on_sqlite();
    sandbox.retoma(&["serve", "nowhere"]).expect(2, &["cannot read the directory nowhere"]);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox
        .retoma(&["serve", "flows", "--listen", &taken.local_addr().unwrap().to_string()])
        .expect(2, &["cannot listen on"]);
    sandbox.env("RETOMA_LOG", "loud").retoma(&SERVE).expect(2, &["RETOMA_LOG must be"]);
}
