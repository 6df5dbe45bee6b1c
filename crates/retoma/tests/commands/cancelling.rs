//! `finally` after a cancel.

use crate::support::{Process, Sandbox};
use crate::{on_both_stores, paths, using, wait_for_calls};
use retoma_testkit::{Reply, Upstream};

const FLOW: &str = "steps:
  - block: [{http: {method: PUT, url: '{api}/work'}, timeout: 1h}]
    finally: [{http: {method: POST, url: '{api}/log'}}, {http: '{api}/unlock', timeout: 1h}]";

/// Returns once the block's step is in flight.
fn start(sandbox: &Sandbox, unlock_replies: impl IntoIterator<Item = Reply>) -> (Upstream, Process) {
    let api = Upstream::start();
    api.on("/work", [Reply::hang()]).on("/unlock", unlock_replies);
    let process = sandbox.start(&using(&api, FLOW));
    wait_for_calls(&api, 1);
    (api, process)
}

#[test]
fn a_cancel_runs_finally_unless_it_is_forced_whether_or_not_the_process_lives() {
    for sandbox in on_both_stores() {
        for (flags, expected) in [(&[][..], "/work /log /unlock"), (&["--force"], "/work")] {
            for is_killed in [false, true] {
                let (api, process) = start(&sandbox, [Reply::status(200)]);
                // Dropping the process kills it.
                let process = (!is_killed).then_some(process);
                sandbox.retoma(&[&["cancel", &sandbox.last_run()], flags].concat()).expect(0, &["CANCELLED"]);
                process.into_iter().for_each(|process| _ = process.wait().expect(130, &[]));
                assert_eq!(paths(&api), expected, "{flags:?}, killed: {is_killed}");
            }
        }
    }
}

#[test]
fn a_second_interrupt_stops_finally() {
    let sandbox = Sandbox::new();
    let (api, process) = start(&sandbox, [Reply::hang()]);
    process.signal(libc::SIGINT);
    wait_for_calls(&api, 3);
    process.signal(libc::SIGINT);
    assert_eq!(process.wait().expect(130, &[]).json()["status"], "CANCELLED");
}

#[test]
fn after_a_crash_in_finally_a_resume_completes_it_and_sends_no_write_again() {
    let sandbox = Sandbox::new();
    let (api, process) = start(&sandbox, [Reply::hang(), Reply::status(200)]);
    process.signal(libc::SIGINT);
    wait_for_calls(&api, 3);
    process.kill();
    assert_eq!(sandbox.resume(&[]).expect(130, &[]).json()["status"], "CANCELLED");
    assert_eq!(paths(&api), "/work /log /unlock /unlock");
}
