//! `retoma backup` and `restore`.

use crate::support::Sandbox;
use crate::{on_both_stores, using, wait_for_calls};
use retoma_testkit::{Reply, Upstream};
use serde_json::{Value, json};

const KEY: &str = "key-of-the-tests";

fn create_stores() -> [Sandbox; 2] {
    on_both_stores().map(|sandbox| sandbox.env("RETOMA_KEY", KEY))
}

fn restore(source: &Sandbox, target: &Sandbox, flags: &[&str]) -> crate::support::Output {
    target.retoma(&[&["restore", source.path("backup.db").to_str().unwrap()], flags].concat())
}

#[test]
fn a_backup_of_either_store_restores_into_either() {
    let flow = "secrets: [ERP]
steps:
  - write: {path: '{{ run.dir }}/note.txt', value: kept}
  - for_each: {items: [1, 2], key: '{item}', keep_going: true, steps: [assert: vars.item == 1 || vars.fixed]}
  - assert: vars.fixed
  - {read: '{{ run.dir }}/note.txt', save: note}
  - message: '{{ vars.note.value }} {{ secrets.ERP.length }}'
vars: {fixed: false}";
    for source in create_stores() {
        source.retoma_with_input(&["secret", "set", "ERP"], "seven-7").expect(0, &[]);
        source.retoma(&["token", "create", "erp", "--role", "viewer"]).expect(0, &[]);
        let id = source.run(flow).expect(1, &[]).json()["id"].as_str().unwrap().to_owned();
        source.retoma(&["backup", "backup.db"]).expect(0, &[]);
        source.retoma(&["backup", "backup.db"]).expect(2, &["exists"]);
        let describe = |sandbox: &Sandbox| -> Vec<Value> {
            [&["show", &id][..], &["items", &id], &["token", "list"]]
                .map(|command| sandbox.retoma(&[command, &["--json"]].concat()).json())
                .into()
        };
        let expected = describe(&source);
        for directory in ["store/runs", "data"] {
            std::fs::remove_dir_all(source.path(directory)).ok();
        }
        for target in create_stores() {
            restore(&source, &target, &[]).expect(0, &[]);
            assert_eq!(describe(&target), expected);
            assert_eq!(target.resume(&["--var", "fixed:=true"]).json()["output"], "kept 7");
            restore(&source, &target, &[]).expect(2, &["not empty"]);
        }
    }
}

/// The backup is from before the four writes of a run, which then makes them.
fn back_up_before_writes(source: &Sandbox, api: &Upstream, verify: &str) {
    api.on("/start", [Reply::status(200)]).on("/pay", [Reply::status(200)]);
    let pay = format!("{{http: {{method: POST, url: '{{api}}/pay', body: '{{item}}'}}, {verify}}}");
    let steps = format!(
        "steps: [http: '{{api}}/start', wait: {{signal: go}}, for_each: {{items: [1, 2, 3, 4], steps: [{pay}]}}]"
    );
    let running = source.start(&using(api, &steps));
    wait_for_calls(api, 1);
    retoma_testkit::wait_until("the run waits", || source.retoma(&["runs", "--json"]).json()[0]["status"] == "WAITING");
    source.retoma(&["backup", "backup.db"]).expect(0, &[]);
    source.retoma(&["signal", &source.last_run(), "go"]).expect(0, &[]);
    running.wait().expect(0, &[]);
}

fn signal_and_resume(target: &Sandbox, flags: &[&str]) -> crate::support::Output {
    let resumed = target.spawn(&[&["resume", &target.last_run()], flags].concat());
    retoma_testkit::wait_until("the run takes its signal", || {
        target.retoma(&["signal", &target.last_run(), "go"]).code == Some(0)
    });
    resumed.wait()
}

#[test]
fn a_restored_run_is_held_and_makes_no_write_until_someone_answers_for_it() {
    let ([source, target], api) = (create_stores(), Upstream::start());
    back_up_before_writes(&source, &api, "");
    restore(&source, &target, &[]).expect(0, &["1 live run held"]);
    assert_eq!(target.get_last_status(), "FAILED");
    signal_and_resume(&target, &[]).expect(1, &["restored from a backup"]);
    target.resume(&[]).expect(2, &["may have happened"]);
    target.resume(&["--skip"]).expect(1, &["restored from a backup"]);
    assert_eq!(api.calls_to("/pay").len(), 4);
    // An answer about one write says nothing about the next.
    target.resume(&["--repeat", "--all"]).expect(1, &["restored from a backup"]);
    target.resume(&["--repeat", "--send-rest"]).expect(0, &[]);
    assert_eq!(api.calls_to("/pay")[4..].iter().map(|call| call.text()).collect::<Vec<_>>(), ["2", "3", "4"]);
}

#[test]
fn verify_settles_the_writes_of_a_restored_run_whatever_an_operator_says() {
    let ([target, source], api) = (create_stores(), Upstream::start());
    api.handle("/find", |request| Reply::json(json!({"found": !request.target.ends_with('3')})));
    back_up_before_writes(
        &source,
        &api,
        "verify: {after: 0, steps: [http: '{api}/find?n={item}'], found: message.body.found}",
    );
    restore(&source, &target, &[]).expect(0, &[]);
    signal_and_resume(&target, &["--send-rest"]).expect(0, &[]);
    assert_eq!(api.calls_to("/pay")[4..].iter().map(|call| call.text()).collect::<Vec<_>>(), ["3"]);
}

#[test]
fn the_runs_of_the_latest_backup_go_on_as_they_were() {
    let ([source, target], api) = (create_stores(), Upstream::start());
    back_up_before_writes(&source, &api, "");
    restore(&source, &target, &["--latest"]).expect(0, &[]);
    signal_and_resume(&target, &[]).expect(0, &[]);
    assert_eq!(api.calls_to("/pay").len(), 8);
}

#[test]
fn a_damaged_backup_and_a_wrong_key_leave_the_store_empty() {
    let [source, target] = create_stores();
    source.run("steps: []").expect(0, &[]);
    source.retoma(&["backup", "backup.db"]).expect(0, &[]);
    let target = target.env("RETOMA_KEY", "another");
    restore(&source, &target, &[]).expect(2, &["not the key of the backup"]);
    let (whole, target) = (std::fs::read(source.path("backup.db")).unwrap(), target.env("RETOMA_KEY", KEY));
    for damaged in [&whole[..whole.len() / 2], b"text", b""] {
        restore(source.write("backup.db", damaged), &target, &[]).expect(2, &["not a whole backup"]);
    }
    restore(source.write("backup.db", whole), &target, &[]).expect(0, &[]);
}

#[test]
fn a_node_s_newer_copy_of_a_run_s_files_does_not_outlive_a_restore() {
    let ([_, source], [_, target]) = (create_stores(), create_stores());
    let target = target.env("XDG_DATA_HOME", source.path("data").display());
    let flow = "vars: {text: early}
steps:
  - write: {path: '{{ run.dir }}/note.txt', value: early}
  - assert: vars.text != 'early'
  - {read: '{{ run.dir }}/note.txt', save: note}
  - write: {path: '{{ run.dir }}/note.txt', value: '{text}'}
  - message: '{note.value}'";
    source.run(flow).expect(1, &[]);
    source.retoma(&["backup", "backup.db"]).expect(0, &[]);
    source.resume(&["--var", "text=late"]).expect(0, &[]);
    restore(&source, &target, &[]).expect(0, &[]);
    assert_eq!(target.resume(&["--var", "text=other"]).json()["output"], "early");
}
