//! Flows that are deployed to the store.

use crate::harness::{SERVE_DEPLOYED, Server, on_both_stores, on_postgres, on_sqlite};
use crate::signals::{send_signal, wait_for_waits};
use crate::support::Sandbox;
use retoma_testkit::wait_until;
use serde_json::json;

on_both_stores!(a_deployment_and_a_rollback_reach_every_node);

fn wait_for_output(nodes: &[Server], flow: &str, expected: &str) {
    for node in nodes {
        wait_until(&format!("{flow} gives {expected}"), || node.run_to_end(flow, "").body.contains(expected));
    }
}

fn a_deployment_and_a_rollback_reach_every_node(sandbox: Sandbox) {
    let sandbox = sandbox.env("USER", "rui");
    let nodes = [(); 2].map(|()| Server::start_on_own_disk(sandbox.command(&SERVE_DEPLOYED)));
    nodes[0].run_to_end("greet", "").problem(404, "no flow");
    sandbox.write("flows/greet.yaml", "steps: [call: parts/read.yaml]").write("flows/.env", "hidden");
    sandbox.write("flows/parts/read.yaml", "steps: [read: text.txt]").write("flows/parts/text.txt", "first text");
    sandbox.retoma(&["deploy", "flows", "-m", "abc123"]).expect(0, &["added    parts/text.txt"]);
    wait_for_output(&nodes, "greet", "first text");
    sandbox.retoma(&["deploy", "flows"]).expect(0, &["nothing has changed"]);

    std::fs::remove_file(sandbox.path("flows/echo.yaml")).unwrap();
    sandbox.write("flows/parts/text.txt", "second text").retoma(&["deploy", "flows"]).expect(0, &[]);
    wait_for_output(&nodes, "greet", "second text");
    wait_for_output(&nodes, "echo", "no flow");

    let latest = nodes[1].get("/api/deployments").json(200)["deployments"][0].take();
    let changes = json!([{"path": "echo.yaml", "change": "removed"}, {"path": "parts/text.txt", "change": "changed"}]);
    assert_eq!([&latest["by"], &latest["changes"]], [&json!("rui"), &changes]);
    assert_eq!(nodes[0].post("/api/deployments/1/rollback", "").json(200)["number"], 3);
    wait_for_output(&nodes, "greet", "first text");
    nodes[0].post("/api/deployments/9/rollback", "").problem(404, "no deployment 9");

    let exported = sandbox.retoma(&["deployment", "export", "copy", "2"]);
    assert_eq!(exported.expect(0, &[]).stdout, "greet.yaml\nparts/read.yaml\nparts/text.txt\n");
    assert_eq!(std::fs::read_to_string(sandbox.path("copy/parts/text.txt")).unwrap(), "second text");
}

#[test]
fn a_run_keeps_its_version_and_finds_its_deployed_files_on_another_node() {
    let sandbox = on_postgres();
    let flow = |version| {
        format!("steps: [wait: {{signal: go}}, read: table.txt, message: '{version} {{{{ message.value }}}}']")
    };
    sandbox.write("flows/late.yaml", flow("old")).write("flows/table.txt", "table");
    sandbox.retoma(&["deploy", "flows"]).expect(0, &[]);
    let first = Server::start_on_own_disk(sandbox.command(&SERVE_DEPLOYED));
    let id = first.start("late");
    wait_for_waits(&first, &id, 1);
    first.stop();
    sandbox.write("flows/late.yaml", flow("new")).retoma(&["deploy", "flows"]).expect(0, &[]);
    let second = Server::start_on_own_disk(sandbox.command(&SERVE_DEPLOYED));
    send_signal(&second, &id, "go", 1).json(200);
    assert_eq!(second.wait_for(&id, "SUCCEEDED")["output"], "old table");
}

#[test]
fn a_directory_that_no_node_could_serve_is_refused() {
    let sandbox = on_sqlite().env("RETOMA_MAX_DEPLOYMENT_MIB", 1);
    sandbox.write("outside.yaml", "steps: []").write("empty/notes.txt", "");
    sandbox.retoma(&["deploy", "empty"]).expect(2, &["has no flow"]);
    for (path, content, cause) in [
        ("flows/bad.yaml", "steps: [oops: 1]".to_owned(), "oops"),
        ("flows/bad.yaml", "steps: [call: ../outside.yaml]".into(), "outside"),
        ("flows/bad.yaml", "name: echo\nsteps: []".into(), "the same name"),
        ("flows/large.csv", "x".repeat(1 << 20), "RETOMA_MAX_DEPLOYMENT_MIB"),
    ] {
        sandbox.write(path, content).retoma(&["deploy", "flows"]).expect(2, &[cause]);
        std::fs::remove_file(sandbox.path(path)).unwrap();
    }
    assert_eq!(sandbox.retoma(&["deployment", "list", "--json"]).json(), json!([]));
}
