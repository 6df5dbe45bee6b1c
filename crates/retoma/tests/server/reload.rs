use crate::harness::{Latch, Server, on_sqlite};
use retoma_testkit::wait_until;
use serde_json::Value;

fn wait_for_output(server: &Server, flow: &str, output: &str) {
    wait_until(&format!("`{flow}` gives `{output}`"), || {
        server.run_to_end(flow, "").body.contains(&format!(r#""output":"{output}""#))
    });
}

fn flows(server: &Server) -> Vec<Value> {
    server.get("/api/flows").json(200)["flows"].as_array().unwrap().clone()
}

#[test]
fn a_broken_file_is_reported_and_its_last_good_version_serves() {
    let sandbox = on_sqlite();
    let server = Server::start(&sandbox);
    sandbox.write("flows/says.yaml", "steps: [message: one]");
    wait_for_output(&server, "says", "one");
    sandbox.write("flows/says.yaml", "steps: [mesage: two]");
    assert!(server.logged("mesage")["message"].as_str().unwrap().contains("keeps serving"));
    wait_until("it is listed", || {
        flows(&server)[1]["problem"].as_str().is_some_and(|text| text.contains("says.yaml:1"))
    });
    assert_eq!(server.run_to_end("says", "").json(200)["output"], "one");
    sandbox.write("flows/says.yaml", "steps: [message: three]");
    wait_for_output(&server, "says", "three");
    assert_eq!(flows(&server)[1]["problem"], Value::Null);
    std::fs::remove_file(sandbox.path("flows/says.yaml")).unwrap();
    wait_until("it is gone", || server.run_to_end("says", "").status == 404);
}

#[test]
fn a_called_file_is_watched_even_before_it_exists() {
    let sandbox = on_sqlite();
    let server = Server::start(sandbox.write("flows/calls.yaml", "steps: [call: {flow: parts/inner.yaml}]"));
    server.run_to_end("calls", "").problem(409, "inner.yaml");
    for word in ["first", "second"] {
        sandbox.write("flows/parts/inner.yaml", format!("steps: [message: {word}]"));
        wait_for_output(&server, "calls", word);
    }
}

#[test]
fn a_run_keeps_its_version_across_a_reload_and_a_restart() {
    let sandbox = on_sqlite();
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(&sandbox);
    let (id, before) = (server.start("held"), flows(&server));
    latch.wait_until_holding(1);
    sandbox.write("flows/held.yaml", "steps: [message: changed]");
    wait_until("it has reloaded", || flows(&server) != before);
    wait_for_output(&server, "held", "changed");
    server.process.kill();
    latch.open();
    assert_eq!(Server::start(&sandbox).wait_for(&id, "SUCCEEDED")["output"], "done");
}

#[test]
fn only_flows_are_served_and_a_name_stays_with_its_first_file() {
    let sandbox = on_sqlite();
    sandbox.write("flows/echo.test.yaml", "tests: []").write("flows/.draft.yaml", "").write("flows/notes.txt", "");
    sandbox.write("flows/data.json", r#"[{"steps": 3}]"#).write("flows/plain.json", r#"{"steps": [{"log": "hi"}]}"#);
    let server = Server::start(&sandbox);
    assert_eq!(flows(&server).iter().map(|flow| flow["name"].clone()).collect::<Vec<_>>(), ["echo", "plain"]);
    sandbox.write("flows/another.yaml", "name: echo\nsteps: [message: another]");
    server.logged("the name `echo` is already that of");
    assert_eq!(server.run_to_end("echo", "1").json(200)["output"], 1);
    std::fs::remove_file(sandbox.path("flows/echo.yaml")).unwrap();
    wait_for_output(&server, "echo", "another");
}
