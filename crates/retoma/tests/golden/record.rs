//! Records the golden stores with a released binary.

use crate::scenario::{ERP, Session, load_scenarios};
use retoma_testkit::{Postgres, Reply, wait_until};
use serde_json::{Map, Value, json};
use std::path::Path;
use std::time::Duration;

const CALLED_FLOW: &str = r#"
steps:
  - set: {url: "{{ input.url }}/pay"}
  - {http: {method: POST, url: "{url}"}, effect: idempotent}
"#;
/// Steps without an outside effect are committed within 100 ms.
const COMMIT_DELAY: Duration = Duration::from_millis(500);

pub fn record_sqlite(binary: &Path, directory: &Path) {
    let store = tempfile::tempdir().unwrap();
    let save_store = || _ = std::fs::copy(store.path().join("retoma.db"), directory.join("retoma.db")).unwrap();
    record(binary, store.path().to_str().unwrap(), save_store, &directory.join("sqlite.json"));
}

pub fn record_postgres(binary: &Path, server: &Postgres, directory: &Path) {
    let url = server.new_database();
    let save_store = || std::fs::write(directory.join("postgres.sql"), server.dump(&url)).unwrap();
    record(binary, &url, save_store, &directory.join("postgres.json"));
}

fn record(binary: &Path, store: &str, save_store: impl Fn(), expected_file: &Path) {
    let (scenarios, new_session) = (load_scenarios(), || Session::new(binary.into(), store));
    let runs: Vec<_> =
        scenarios.iter().map(|(name, scenario)| run_until_stop(&new_session(), name, scenario)).collect();
    save_store();
    let resume = |((name, scenario), run): ((&String, _), &String)| (name.clone(), new_session().resume(run, scenario));
    let expected: Map<_, _> = scenarios.iter().zip(&runs).map(resume).collect();
    std::fs::write(expected_file, format!("{:#}\n", Value::Object(expected))).unwrap();
}

/// Returns the id of the run.
fn run_until_stop(session: &Session, name: &str, scenario: &Value) -> String {
    session.upstream.handle_others(|request| match request.path().split('/').nth(3) {
        Some("drop") => Reply::drop_connection(),
        Some("hang") => Reply::hang(),
        Some(status) if let Ok(status) = status.parse() => Reply::status(status),
        _ => Reply::json(json!({"found": false})),
    });
    let file = format!("{name}.json");
    session.sandbox.write(&file, scenario["flow"].to_string()).write("part.yaml", CALLED_FLOW);
    let get_run = || session.execute(&["runs", "--flow", name, "--json"]).json()[0].clone();
    let mut process = session.spawn(&["run", &file, "--var", &format!("erp={ERP}")]);
    let count_hanging = || session.upstream.calls().iter().filter(|call| call.path().contains("/hang/")).count();
    match &scenario["stop"] {
        Value::Null => wait_until("the run has ended", || process.has_ended()),
        Value::Number(count) => {
            wait_until("the requests hang", || count_hanging() as u64 == count.as_u64().unwrap());
            std::thread::sleep(COMMIT_DELAY);
        }
        _ => wait_until("the run waits", || get_run()["status"] == "WAITING"),
    }
    drop(process);
    let run = get_run()["id"].as_str().unwrap().to_owned();
    if scenario["interrupted_resume"] == true {
        session.upstream.handle_others(|request| match request.path().ends_with("/a") {
            true => Reply::json(json!({})),
            false => Reply::hang(),
        });
        let earlier_count = session.upstream.calls().len();
        let _process = session.spawn(&["resume", &run]);
        wait_until("item b hangs", || {
            session.upstream.calls()[earlier_count..].iter().any(|call| call.path().ends_with("/b"))
        });
    }
    // A clean exit also moves SQLite's log into its one file.
    get_run();
    run
}
