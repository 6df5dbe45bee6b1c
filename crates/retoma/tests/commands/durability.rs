//! Kills, signals, cancels and resumes.

use crate::support::{Process, Sandbox};
use crate::{on_both_stores, paths, using, wait_for_calls};
use retoma_testkit::{Reply, Upstream, wait_until};
use serde_json::json;
use std::os::unix::process::CommandExt;
use std::time::Duration;

const PAY_EACH_ROW: &str = "steps:
  - for_each:
      rows: rows.csv
      steps: [{id: pay, http: {method: POST, url: '{api}/pay/{item.n}'}}]";

fn ok() -> Reply {
    Reply::json(json!({}))
}

fn wait_until_interrupted(sandbox: &Sandbox) {
    wait_until("the run has no process", || sandbox.retoma(&["runs", "--json"]).json()[0]["interrupted"] == true);
}

/// Kills a batch of three payments while the second is on its way.
fn kill_during_a_write(sandbox: &Sandbox) -> Upstream {
    let api = Upstream::start();
    api.on("/pay/1", [ok()]).on("/pay/2", [Reply::hang(), ok()]).on("/pay/3", [ok()]);
    let process = sandbox.write("rows.csv", "n\n1\n2\n3\n").start(&using(&api, PAY_EACH_ROW));
    wait_for_calls(&api, 2);
    process.kill();
    wait_until_interrupted(sandbox);
    api
}

#[test]
fn a_write_cut_by_a_kill_waits_for_a_persons_word() {
    for (sandbox, (flag, calls)) in
        on_both_stores().iter().zip([("--skip", "/pay/1 /pay/2 /pay/3"), ("--repeat", "/pay/1 /pay/2 /pay/2 /pay/3")])
    {
        let api = kill_during_a_write(sandbox);
        assert_eq!(sandbox.resume(&[]).expect(1, &["--skip", "--repeat"]).json()["error"]["kind"], "interrupted");
        sandbox.resume(&[]).expect(2, &["may have happened"]);
        sandbox.resume(&[flag]).expect(0, &[]);
        assert_eq!(paths(&api), calls);
        let keys: Vec<_> =
            api.calls_to("/pay/2").iter().map(|call| call.header("idempotency-key").unwrap().to_owned()).collect();
        assert_eq!(keys.first(), keys.last());
    }
}

#[test]
fn a_person_who_has_looked_the_write_up_can_say_so_in_the_first_resume() {
    for (flag, calls) in [("--skip", "/pay/1 /pay/2 /pay/3"), ("--repeat", "/pay/1 /pay/2 /pay/2 /pay/3")] {
        let sandbox = Sandbox::new();
        let api = kill_during_a_write(&sandbox);
        sandbox.resume(&[flag]).expect(0, &[]);
        assert_eq!(paths(&api), calls);
    }
}

#[test]
fn a_resume_refuses_a_table_that_has_changed_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let api = kill_during_a_write(&sandbox);
    sandbox.resume(&[]).expect(1, &[]);
    sandbox.write("rows.csv", "n\n3\n2\n1\n").resume(&["--skip"]).expect(2, &["rows.csv", "changed"]);
    sandbox.write("rows.csv", "n\n1\n2\n3\n").resume(&["--skip"]).expect(0, &[]);
    assert_eq!(paths(&api), "/pay/1 /pay/2 /pay/3");
}

#[test]
fn of_several_resumes_one_proceeds_in_the_version_that_the_run_started_with() {
    for sandbox in on_both_stores() {
        let api = Upstream::start();
        api.on("/a", [Reply::hang(), ok()]).on("/b", [ok()]);
        let process = sandbox.start(&using(&api, "steps: [{http: '{api}/a'}, {http: {method: POST, url: '{api}/b'}}]"));
        wait_for_calls(&api, 1);
        sandbox.resume(&[]).expect(2, &["another process"]);
        process.kill();
        wait_until_interrupted(&sandbox);
        let run = sandbox.write("flow.yaml", "steps: [{throw: changed}]").last_run();
        let mut codes = [(); 4].map(|()| sandbox.spawn(&["resume", &run])).map(|process| process.wait().code.unwrap());
        codes.sort();
        assert_eq!((codes, paths(&api).as_str()), ([0, 2, 2, 2], "/a /a /b"));
    }
}

#[test]
fn a_corrected_flow_must_have_the_same_tree() {
    let sandbox = Sandbox::new();
    sandbox.run("steps: [{set: {a: 1}}, {message: '{{ vars.typo }}'}]").expect(1, &[]);
    sandbox.write("other.yaml", "steps: [{message: 1}]").resume(&["--flow", "other.yaml"]).expect(2, &["same tree"]);
    sandbox.write("fixed.yaml", "steps: [{set: {a: 2}}, {message: '{a}{b}'}]");
    assert_eq!(sandbox.resume(&["--flow", "fixed.yaml", "--var", "b=x"]).json()["output"], "1x");
}

#[test]
fn a_corrected_flow_corrects_the_variables_that_the_run_has_not_changed() {
    let (sandbox, steps) =
        (Sandbox::new(), "steps: [{set: {count: 5}}, {assert: vars.added}, {message: '{host} {count} {given}'}]");
    sandbox.run(&format!("vars: {{host: wrong, count: 0, given: a}}\n{steps}")).expect(1, &[]);
    sandbox.write("fixed.yaml", format!("vars: {{host: right, count: 1, given: b, added: true}}\n{steps}"));
    assert_eq!(sandbox.resume(&["--flow", "fixed.yaml", "--var", "given=c"]).json()["output"], "right 5 c");
}

#[test]
fn verify_cannot_end_the_run_through_a_flow_that_it_calls() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/pay", [Reply::status(504)]);
    let verify = "{after: 0, steps: [{call: {flow: look.yaml}}], found: true}";
    let flow = using(&api, &format!("steps: [{{http: {{method: POST, url: '{{api}}/pay'}}, verify: {verify}}}]"));
    sandbox
        .write("look.yaml", "steps: [{log: x, then: terminate}]")
        .run(&flow)
        .expect(2, &["no jump may leave `verify`"]);
    let output = sandbox.write("look.yaml", "steps: [{script: 'terminate()'}]").run(&flow);
    let result = output.expect(1, &["no jump may leave `verify`"]).json();
    assert_eq!((result["reason"].as_str(), result["error"]["inDoubt"].as_bool()), (Some("error"), Some(true)));
}

#[test]
fn sigterm_lets_the_running_step_end_and_leaves_the_run_to_be_resumed() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/pay/1", [ok().delay(Duration::from_secs(2))]).on("/pay/2", [ok()]);
    let process = sandbox.write("rows.csv", "n\n1\n2\n").start(&using(&api, PAY_EACH_ROW));
    wait_for_calls(&api, 1);
    process.signal(libc::SIGTERM);
    process.wait().expect(75, &["retoma resume"]);
    assert_eq!(paths(&api), "/pay/1");
    assert_eq!(sandbox.resume(&[]).expect(0, &[]).json()["exceptions"], 0);
    assert_eq!(paths(&api), "/pay/1 /pay/2");
}

#[test]
fn cancel_and_ctrl_c_stop_a_run() {
    for sandbox in on_both_stores() {
        for by_signal in [false, true] {
            let api = Upstream::start();
            api.on("/go", [ok()]);
            let process = sandbox.start(&using(&api, "steps: [{http: '{api}/go'}, {wait: 1h}]"));
            wait_for_calls(&api, 1);
            if by_signal {
                process.signal(libc::SIGINT)
            } else {
                _ = sandbox.retoma(&["cancel", &sandbox.last_run()]).expect(0, &[])
            }
            assert_eq!(process.wait().expect(130, &[]).json()["status"], "CANCELLED");
        }
    }
}

#[test]
fn a_run_whose_process_died_can_be_cancelled() {
    for sandbox in on_both_stores() {
        let _api = kill_during_a_write(&sandbox);
        sandbox.retoma(&["cancel", &sandbox.last_run()]).expect(0, &["CANCELLED", "may or may not have happened"]);
        sandbox.resume(&[]).expect(1, &["may have happened", "1 pending, 1 succeeded, 1 in doubt"]);
    }
}

#[test]
fn a_full_disk_stops_the_run_with_a_clear_error_and_damages_nothing() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/put", [ok()]);
    let flow = "steps: [{for_each: {items: '{{ [...Array(200).keys()] }}', steps: [{http: {method: PUT, url: '{api}/put?n={item}'}}]}}]";
    let mut command = sandbox.write("flow.yaml", using(&api, flow)).command(&["run", "flow.yaml"]);
    let cap_files = || {
        let limit = libc::rlimit { rlim_cur: 600_000, rlim_max: 600_000 };
        // SAFETY: both calls are async-signal-safe, and `limit` outlives them.
        unsafe { (libc::signal(libc::SIGXFSZ, libc::SIG_IGN), libc::setrlimit(libc::RLIMIT_FSIZE, &limit)) };
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(cap_files) };
    Process::start(command).wait().expect(75, &["the store cannot be used", "retoma resume"]);
    assert_eq!(sandbox.resume(&[]).expect(0, &[]).json()["output"]["total"], 200);
    assert!((200..=201).contains(&api.calls().len()));
}

#[test]
fn a_run_whose_stored_flow_is_lost_ends_failed_or_cancelled() {
    for (command, expected_status) in [("resume", "FAILED"), ("cancel", "CANCELLED")] {
        let sandbox = Sandbox::new();
        let api = kill_during_a_write(&sandbox);
        let run = sandbox.last_run();
        sandbox.run("steps: [sql: {url: 'sqlite:store/retoma.db', query: delete from kept}]").expect(0, &[]);
        sandbox.retoma(&[command, &run]);
        assert_eq!(sandbox.retoma(&["show", &run, "--json"]).json()["status"], expected_status);
        assert_eq!(paths(&api), "/pay/1 /pay/2");
    }
}
