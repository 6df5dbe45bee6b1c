//! `retoma key rotate`.

use crate::support::Sandbox;
use crate::{on_both_stores, using};
use retoma_testkit::{Reply, Upstream, wait_until};

const OLD_KEY: &str = "the-old-key";
const NEW_KEY: &str = "a-new-key-of-at-least-32-characters";
const BATCH: &str = "secrets: [ERP]
steps:
  - for_each:
      items: '{{ input.items }}'
      key: '{item}'
      deduplicate: true
      keep_going: true
      max_failed_in_a_row: 0
      steps: [assert: vars.item < 3 || secrets.ERP == 'fixed-value', http: {method: PUT, url: '{api}/pay'}]";

#[test]
fn a_rotation_survives_a_kill_and_keeps_runs_secrets_and_delivered_keys() {
    for sandbox in on_both_stores() {
        let (sandbox, api) = (sandbox.env("RETOMA_KEY", OLD_KEY), Upstream::start());
        api.on("/pay", [Reply::status(200)]);
        let input = serde_json::json!({"items": Vec::from_iter(0..1500)}).to_string();
        let run = |sandbox: &Sandbox, input: &str| sandbox.retoma(&["run", "batch.yaml", "--input", input]);
        sandbox.write("batch.yaml", using(&api, BATCH));
        sandbox.retoma_with_input(&["secret", "set", "ERP"], "first-value").expect(0, &[]);
        run(&sandbox, &input).expect(4, &[]);
        let id = sandbox.last_run();
        sandbox.retoma_with_input(&["secret", "set", "ERP"], "fixed-value").expect(0, &[]);

        let sandbox = sandbox.env("RETOMA_NEW_KEY", NEW_KEY);
        // Another process on the store would make it refuse, so it is killed by the clock, ever later.
        let mut delay = std::time::Duration::from_millis(20);
        wait_until("a rotation ends", || {
            let rotating = sandbox.spawn(&["key", "rotate"]);
            std::thread::sleep(delay);
            delay = delay.mul_f64(1.4);
            rotating.kill().code == Some(0)
        });
        sandbox.retoma(&["secret", "list"]).expect(2, &["last rotated to"]);

        let sandbox = sandbox.env("RETOMA_KEY", NEW_KEY);
        sandbox.retoma(&["resume", &id, "--item", "7"]).expect(4, &[]);
        run(&sandbox, r#"{"items": [0, 1, 7, 2000]}"#).expect(0, &[]);
        assert_eq!(api.calls().len(), 5);
        assert_eq!(sandbox.retoma(&["runs", "--key", "1499", "--json"]).json()[0]["id"], *id);
        assert_eq!(sandbox.retoma(&["audit", "--action", "key.rotate", "--json"]).json().as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_generated_key_is_added_to_the_key_file_and_a_store_in_use_is_refused() {
    let sandbox = Sandbox::new();
    let waiting = sandbox.start("steps: [wait: {signal: go}]");
    wait_until("the run waits", || sandbox.retoma(&["runs", "--json"]).json()[0]["status"] == "WAITING");
    sandbox.retoma(&["key", "rotate"]).expect(2, &["another process"]);
    waiting.kill();
    sandbox.retoma(&["key", "rotate"]).expect(0, &["last line of"]);
    let keys = std::fs::read_to_string(sandbox.path("config/retoma/key")).unwrap();
    sandbox.write("config/retoma/key", keys.lines().last().unwrap());
    sandbox.retoma(&["signal", &sandbox.last_run(), "go"]).expect(0, &[]);
    sandbox.resume(&[]).expect(0, &[]);
}
