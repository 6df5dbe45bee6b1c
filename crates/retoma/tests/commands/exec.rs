use crate::support::{Process, Sandbox};
use retoma_testkit::wait_until;
use serde_json::{Value, json};

/// Starts a child, and a grandchild in a session of its own. Each process adds its id to the file `pids`.
const TREE: &str = "echo $$ >> pids; sleep 600 & echo $! >> pids
(setsid sh -c 'echo $$ >> pids; exec sleep 600' &); sleep 600";

fn run_step(sandbox: &Sandbox, config: Value, input: Value) -> Value {
    sandbox.write("flow.yaml", json!({"secrets": ["TOKEN"], "steps": [{"exec": config}]}).to_string());
    sandbox.retoma(&["run", "flow.yaml", "--json", "--input", &input.to_string()]).json()
}

fn create_sandbox() -> Sandbox {
    Sandbox::new().env("TOKEN", "the-secret-token")
}

fn list_tree(sandbox: &Sandbox) -> Vec<i32> {
    std::fs::read_to_string(sandbox.path("pids")).unwrap_or_default().lines().map(|id| id.parse().unwrap()).collect()
}

fn is_alive(id: &i32) -> bool {
    // SAFETY: signal 0 only asks whether the process exists.
    unsafe { libc::kill(*id, 0) == 0 }
}

fn start_tree(sandbox: &Sandbox, fields: &str) -> Process {
    let running =
        sandbox.write("tree.sh", TREE).start(&format!("steps:\n- exec: {{command: [sh, tree.sh]}}\n  {fields}"));
    wait_until("the tree has started", || list_tree(sandbox).len() == 3);
    running
}

#[test]
fn arguments_and_input_stay_text_and_the_environment_is_only_what_is_given() {
    let (sandbox, text) = (create_sandbox(), "a b; $(touch hacked) `id` *");
    let run = |config| run_step(&sandbox, config, json!({"text": text}))["output"].take();
    let expected = json!({"success": true, "code": 0, "stdout": format!("{text}\n"), "stderr": ""});
    assert_eq!(run(json!({"command": ["echo", "{{ input.text }}"]})), expected);
    assert_eq!(run(json!({"command": ["cat"], "stdin": {"n": 1}}))["stdout"], r#"{"n":1}"#);
    assert_eq!(run(json!({"command": ["printf", "\\377"], "output": "base64"}))["stdout"], "/w==");
    let environment = run(json!({"command": ["env"], "env": {"A": "{{ input.text }}"}}));
    assert_eq!(environment["stdout"], format!("A={text}\nPATH={}\n", std::env::var("PATH").unwrap()));
    sandbox.write("inner/name.txt", "inside");
    assert_eq!(run(json!({"command": ["cat", "name.txt"], "cwd": "inner"}))["stdout"], "inside");
    assert!(!sandbox.path("hacked").exists());
}

#[test]
fn data_cannot_become_an_option_or_a_script() {
    let sandbox = create_sandbox();
    let result = run_step(&sandbox, json!({"command": ["ls", "{{ input.name }}"]}), json!({"name": "--version"}));
    assert!(result["error"]["error"].as_str().unwrap().contains("option"), "{result}");
    sandbox.run("steps: [exec: {command: [bash, -ec, 'echo {item.name}']}]").expect(2, &["script of a shell"]);
}

#[test]
fn an_exit_code_leaves_a_doubt_unless_it_is_accepted_or_rejected() {
    let sandbox = create_sandbox();
    let run = |fields: &str| {
        let command = "[sh, -c, 'echo x >> count; echo no paper >&2; exit 3']";
        std::fs::remove_file(sandbox.path("count")).ok();
        let result =
            sandbox.run(&format!("steps:\n- exec: {{command: {command}, {fields}}}\n  on_error: {{interval: 0s}}"));
        (result.json(), std::fs::read_to_string(sandbox.path("count")).unwrap().lines().count())
    };
    let (result, run_count) = run("");
    let error = &result["error"];
    assert_eq!(
        (&error["kind"], &error["code"], &error["inDoubt"], run_count),
        (&json!("exec"), &json!(3), &json!(true), 1)
    );
    assert!(error["error"].as_str().unwrap().contains("`sh` exited with code 3: no paper"), "{error}");
    assert_eq!(run("rejected: [3]").1, 3);
    assert_eq!(run("accept: [3]").0["output"]["code"], 3);
    let missing = run_step(&sandbox, json!({"command": ["ls -l"]}), json!({}))["error"].take();
    assert_eq!((&missing["permanent"], &missing["inDoubt"]), (&json!(true), &json!(false)));
}

#[test]
fn output_is_bounded_and_masked() {
    let sandbox = create_sandbox().env("RETOMA_MAX_BODY_MIB", 1);
    let endless = run_step(&sandbox, json!({"command": ["yes"]}), json!({}));
    assert!(endless["error"]["error"].as_str().unwrap().contains("RETOMA_MAX_BODY_MIB"), "{endless}");
    let script = "seq 100000 >&2; echo $T; echo $T >&2; exit 1";
    let failed =
        run_step(&sandbox, json!({"command": ["sh", "-c", script], "env": {"T": "{{ secrets.TOKEN }}"}}), json!({}));
    assert!(failed["error"]["error"].as_str().unwrap().contains("code 1: •••"), "{}", failed["error"]["error"]);
    let history = sandbox.retoma(&["show", &sandbox.last_run(), "--json"]).stdout;
    assert!(!format!("{failed}{history}").contains("the-secret-token"));
}

#[test]
fn the_process_tree_is_gone_after_a_timeout_and_after_a_cancel() {
    let sandbox = create_sandbox();
    let error = start_tree(&sandbox, "timeout: 2s").wait().json()["error"].take();
    assert_eq!((&error["kind"], &error["inDoubt"]), (&json!("timeout"), &json!(true)));
    assert!(!list_tree(&sandbox).iter().any(is_alive));

    let sandbox = create_sandbox();
    let running = start_tree(&sandbox, "timeout: 10m");
    sandbox.retoma(&["cancel", &sandbox.last_run(), "--force"]).expect(0, &[]);
    running.wait().expect(130, &[]);
    wait_until("the tree is gone", || !list_tree(&sandbox).iter().any(is_alive));
}

#[test]
fn after_a_kill_of_the_engine_the_tree_is_gone_before_verify_looks() {
    let sandbox = create_sandbox();
    sandbox.write("count.sh", "for id in $(cat pids); do kill -0 $id 2> /dev/null && echo alive; done; echo end");
    let verify = "{after: 0s, steps: [{exec: {command: [sh, count.sh]}, effect: read}], found: 'message.stdout.trim() == \"end\"'}";
    start_tree(&sandbox, &format!("timeout: 10m\n  verify: {verify}")).kill();
    sandbox.resume(&[]).expect(0, &[]);
    assert_eq!(list_tree(&sandbox).len(), 3);
}
