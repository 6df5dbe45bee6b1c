//! The audit log, and secrets that cannot be read.

use crate::harness::{Server, on_both_stores};
use crate::signals::wait_for_waits;
use crate::support::Sandbox;
use retoma_testkit::{Reply, Upstream, wait_until};
use serde_json::{Value, json};

on_both_stores!(each_action_is_recorded_and_outlives_its_run, a_secret_can_be_set_and_never_read);

fn summarize(entries: &Value) -> Vec<String> {
    let get_line = |entry: &Value| ["actor", "via", "action"].map(|field| entry[field].as_str().unwrap()).join(" ");
    entries.as_array().unwrap().iter().rev().map(get_line).collect()
}

fn each_action_is_recorded_and_outlives_its_run(sandbox: Sandbox) {
    let upstream = Upstream::start();
    upstream.on("/pay", [Reply::status(504), Reply::status(200)]);
    let pay = format!("http: {{method: POST, url: '{}'}}", upstream.url("/pay"));
    let sandbox = sandbox.env("USER", "rui");
    sandbox.write("flows/pay.yaml", format!("steps: [{pay}, wait: {{signal: go}}, ask: 'Sure?', wait: 1h]"));
    let server = Server::start(&sandbox);
    let ana = server.create_token("ana", "operator", &[]);
    let id = ana.run_to_end("pay", "").id(500);
    let post = |action: &str, body: &str| ana.post(&format!("/api/runs/{id}/{action}"), body);
    post("resume", "").problem(409, "may have happened");
    post("resume", r#"{"repeat": true}"#).json(202);
    wait_for_waits(&server, &id, 1);
    post("signals/go", r#""private-value""#).json(200);
    wait_until("the question is open", || post("questions/1", r#"{"approve": true}"#).status == 200);
    sandbox.retoma(&["cancel", &id]);
    server.wait_for(&id, "CANCELLED");
    wait_until("the run is pruned", || {
        sandbox.retoma(&["prune", "--older-than", "1ms"]).expect(0, &[]);
        server.runs("").is_empty()
    });

    let entries = server.get(&format!("/api/audit?run={id}")).json(200)["entries"].take();
    let expected = [
        "ana api run.start",
        "ana api run.resume",
        "ana api run.signal",
        "ana api question.answer",
        "rui command run.cancel",
    ];
    assert_eq!(summarize(&entries), expected);
    assert_eq!(entries[3]["detail"], json!({"verdict": "repeat"}));
    assert!(!entries.to_string().contains("private-value"));
    assert_eq!(sandbox.retoma(&["audit", "--run", &id, "--json"]).json(), entries);
    assert_eq!(summarize(&sandbox.retoma(&["audit", "--json"]).json())[0], "RETOMA_TOKEN api token.create");
}

fn a_secret_can_be_set_and_never_read(sandbox: Sandbox) {
    let upstream = Upstream::start();
    upstream.on("/", [Reply::status(200)]);
    let step = format!("http: {{url: '{}', auth: {{bearer: '{{{{ secrets.ERP }}}}'}}}}", upstream.url("/"));
    let server = Server::start(sandbox.write("flows/call.yaml", format!("secrets: [ERP]\nsteps: [{step}]")));
    for value in ["first-canary", "second-canary"] {
        assert_eq!(server.request("PUT", "/api/secrets/ERP", &json!({"value": value}).to_string()).status, 204);
        server.run_to_end("call", "").json(200);
        assert_eq!(upstream.calls().pop().unwrap().header("authorization"), Some(&*format!("Bearer {value}")));
    }
    for path in ["/api/secrets", "/api/audit", "/secrets", "/audit"] {
        let page = server.get(path).body;
        assert!(page.contains("ERP") && !page.contains("canary"), "{page}");
    }
    assert_eq!(server.request("DELETE", "/api/secrets/ERP", "").status, 204);
    server.run_to_end("call", "").problem(500, "ERP");
}
