use crate::client::Answer;
use crate::harness::{Latch, Server, on_both_stores, on_sqlite};
use crate::support::Sandbox;
use retoma_server::PERMISSIONS;
use retoma_testkit::{Reply, Upstream};
use serde_json::{Value, json};

on_both_stores!(
    a_run_is_started_and_shown,
    a_key_starts_one_run,
    runs_and_events_come_in_pages,
    live_events_go_on_after_the_last_one_seen,
    a_failed_run_is_resumed,
    a_run_is_cancelled_wherever_it_is,
    bad_requests_are_problems,
);

fn a_run_is_started_and_shown(sandbox: Sandbox) {
    let server = Server::start(sandbox.write("flows/fails.yaml", "steps: [{id: boom, throw: no good}]"));
    let input = r#"{"big":7615917337495251231,"price":10.10}"#;
    let started = server.post("/api/flows/echo/runs", input);
    let id = started.id(202);
    assert_eq!(started.header("location"), Some(&*format!("/api/runs/{id}")));
    let run = server.wait_for(&id, "SUCCEEDED");
    assert_eq!(run["output"].to_string(), input);
    assert_eq!(server.run_to_end("echo", "").json(200)["output"], json!({}));

    let failed = server.run_to_end("fails", "").json(500);
    assert_eq!((&failed["status"], &failed["evidence"][0]["step"]), (&json!("FAILED"), &json!("boom")));
    let evidence = format!("/api/runs/{}/evidence", failed["id"].as_str().unwrap());
    let pdf = server.get(&format!("{evidence}/1"));
    assert!(pdf.header("content-type") == Some("application/pdf") && pdf.body.starts_with("%PDF"));
    server.get(&format!("{evidence}/9")).problem(404, "no evidence record 9");
}

fn a_key_starts_one_run(sandbox: Sandbox) {
    let server = Server::start(&sandbox);
    let keyed = server.header("Idempotency-Key", "order 7");
    let racing: Vec<_> = (0..8).map(|_| keyed.send("POST", "/api/flows/echo/runs", "1").unwrap()).collect();
    let ids: Vec<_> = racing.into_iter().map(|stream| Answer::read(stream).unwrap().id(202)).collect();
    let again = keyed.run_to_end("echo", "2").json(200);
    assert!(ids.iter().all(|id| again["id"] == **id) && again["output"] == 1, "{ids:?} {again}");
    assert_eq!(server.runs("").len(), 1);
    assert_ne!(server.header("Idempotency-Key", "order 8").start("echo"), ids[0]);
}

fn all_pages(server: &Server, path: &str, list: &str) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), json!(""));
    while let Some(next) = cursor.as_str() {
        let page = server.get(&format!("{path}?limit=2&cursor={next}")).json(200);
        assert!(matches!(page[list].as_array().unwrap().len(), 1 | 2), "{page}");
        all.extend_from_slice(page[list].as_array().unwrap());
        cursor = page["next"].clone();
    }
    all
}

fn runs_and_events_come_in_pages(sandbox: Sandbox) {
    let server = Server::start(sandbox.write("flows/talks.yaml", "steps: [log: a, log: b, log: c, throw: d]"));
    (0..3).for_each(|_| drop(server.run_to_end("echo", "").json(200)));
    let id = server.run_to_end("talks", "").id(500);
    let runs = all_pages(&server, "/api/runs", "runs");
    assert!(runs.len() == 4 && runs == server.runs("") && runs[0]["id"] == *id, "{runs:#?}");
    let counts = ["flow=echo", "status=FAILED", "flow=echo&status=FAILED", "flow=&status="]
        .map(|query| server.runs(query).len());
    assert_eq!(counts, [3, 1, 0, 4]);
    let events = all_pages(&server, &format!("/api/runs/{id}/events"), "events");
    assert_eq!(events.iter().filter_map(|event| event["text"].as_str()).collect::<String>(), "abc");
    assert_eq!(events.last().unwrap()["type"], "ended");
}

fn live_events_go_on_after_the_last_one_seen(sandbox: Sandbox) {
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(&sandbox);
    let (path, live) =
        (format!("/api/runs/{}/events", server.start("held")), server.header("Accept", "text/event-stream"));
    let stream = live.send("GET", &path, "").unwrap();
    stream.peek(&mut [0]).unwrap();
    latch.open();
    let whole = Answer::read(stream).unwrap().body;
    let stored = server.get(&path).json(200)["events"].as_array().unwrap().clone();
    let messages: Vec<_> = whole.split_terminator("\n\n").filter(|message| !message.starts_with(':')).collect();
    let (end, events) = messages.split_last().unwrap();
    assert_eq!(
        events,
        stored.iter().zip(0..).map(|(event, id)| format!("id: {id}\ndata: {event}")).collect::<Vec<_>>()
    );
    assert!(end.starts_with("event: end\n") && end.contains(r#""output":"done""#), "{end}");
    assert_eq!(live.header("Last-Event-ID", "2").get(&path).body.trim_end(), messages[3..].join("\n\n"));
}

fn a_failed_run_is_resumed(sandbox: Sandbox) {
    let upstream = Upstream::start();
    upstream.on("/pay", [Reply::status(504)]);
    let flow = |last| {
        format!(
            "vars: {{n: 1}}\nsteps: [http: {{method: POST, url: '{}'}}, message: '{last} {{n}}']",
            upstream.url("/pay")
        )
    };
    let server = Server::start(sandbox.write("flows/pays.yaml", flow("old")));
    let path = format!("/api/runs/{}/resume?wait=true", server.run_to_end("pays", "").id(500));
    server.post(&path, "").problem(409, "may have happened");
    assert_eq!(server.post(&path, r#"{"repeat": true}"#).json(500)["status"], "FAILED");
    let corrected = r#"{"skip": true, "vars": {"n": 2}, "current_flow": true}"#;
    sandbox.write("flows/pays.yaml", "steps: [oops: 1]");
    server.post(&path, corrected).problem(409, "oops");
    sandbox.write("flows/pays.yaml", flow("newer"));
    assert_eq!(server.post(&path, corrected).json(200)["output"], "newer 2");
    server.post(&path, "").problem(409, "SUCCEEDED");
    assert_eq!(upstream.calls().len(), 2);
}

fn a_run_is_cancelled_wherever_it_is(sandbox: Sandbox) {
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(sandbox.write("flows/sleeps.yaml", "steps: [wait: 1h]"));
    let (working, sleeping) = (server.start("held"), server.start("sleeps"));
    latch.wait_until_holding(1);
    server.wait_for(&sleeping, "WAITING");
    for id in [working, sleeping] {
        assert_eq!(server.post(&format!("/api/runs/{id}/cancel"), "").json(200)["status"], "CANCELLED");
    }
    server
        .post(&format!("/api/runs/{}/cancel", server.run_to_end("echo", "").id(200)), "")
        .problem(409, "already ended");
}

fn bad_requests_are_problems(sandbox: Sandbox) {
    let server = Server::start(&sandbox);
    for (path, status, says) in [
        ("/api/nothing", 404, "nothing at this path"),
        ("/api/runs/none", 404, "no run `none`"),
        ("/api/runs/none/events", 404, "no run `none`"),
        ("/api/runs/none/events?cursor=-1", 400, "event's number"),
        ("/api/runs/none/evidence/99999999999", 400, "99999999999"),
        ("/api/runs/a%00", 400, "NUL"),
        ("/api/runs/%ff", 400, "UTF-8"),
        ("/api/runs?flow=%00", 400, "NUL"),
        ("/api/runs?status=DONE", 400, "SUCCEEDED"),
        ("/api/runs?limit=0", 400, "from 1 to 1000"),
        ("/api/flows/echo/runs", 405, "Allow"),
    ] {
        server.get(path).problem(status, says);
    }
    for (path, body, status, says) in [
        ("/api/flows/none/runs", "", 404, "no flow `none`"),
        ("/api/flows/echo/runs", "{", 400, "JSON"),
        ("/api/flows/echo/runs", &"[".repeat(100), 400, "RETOMA_MAX_NESTING"),
        ("/api/flows/echo/runs?wait=perhaps", "", 400, "wait"),
        ("/api/runs/none/resume", r#"{"skip": true, "repeat": true}"#, 400, "not both"),
        ("/api/runs/none/resume", r#"{"skp": true}"#, 400, "skp"),
    ] {
        server.post(path, body).problem(status, says);
    }
    server.header("Last-Event-ID", "é").get("/api/runs/none/events").problem(400, "event's number");
    assert!(server.runs("").is_empty());
}

#[test]
fn the_openapi_document_has_every_route_of_the_api_and_describes_its_replies() {
    let sandbox = on_sqlite();
    let server = Server::start(&sandbox);
    let document = server.get("/api/openapi.json").json(200);
    for (route, permission) in PERMISSIONS.iter().filter(|(route, _)| route.contains(" /api/")) {
        let (method, path) = route.split_once(' ').unwrap();
        assert_eq!(document["paths"][path][method.to_lowercase()]["x-role"], json!(permission.get_role()), "{route}");
    }
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
    let (run, schema) = (server.run_to_end("echo", "").json(200), &document["components"]["schemas"]["RunResult"]);
    assert!(run.as_object().unwrap().keys().all(|field| schema["properties"].get(field).is_some()), "{run} {schema}");
    assert!(schema["required"].as_array().unwrap().iter().all(|field| run.get(field.as_str().unwrap()).is_some()));
    assert_eq!(server.anonymous().get("/api/nothing").header("www-authenticate"), Some("Bearer"));
}

#[test]
fn a_generated_token_is_shown_once_and_never_logged() {
    let sandbox = on_sqlite().env("RETOMA_TOKEN", "").env("RETOMA_LOG", "debug");
    let server = Server::start(&sandbox);
    let token = server.process.stdout().split_once("/sign-in?token=").unwrap().1.trim().to_owned();
    server.bearer("").get("/api/runs").problem(401, "token");
    server.bearer(&token).run_to_end("echo", "").json(200);
    let output = server.stop();
    assert_eq!([output.stdout, output.stderr].map(|text| text.matches(&token).count()), [1, 0]);
}

#[test]
fn logs_and_metrics_tell_of_runs_and_hold_no_secret() {
    let sandbox = on_sqlite().env("PASSWORD", "hunter2hunter2");
    sandbox.write("flows/leaks.yaml", "secrets: [PASSWORD]\nsteps: [throw: 'bad {{ secrets.PASSWORD }}']");
    let server = Server::start(&sandbox);
    let (passed, failed) = (server.run_to_end("echo", "").id(200), server.run_to_end("leaks", ""));
    let line = server.logged("run ended");
    assert!(line["run"] == *failed.id(500) && line["level"] == "warn" && line["flow"] == "leaks", "{line}");
    let metrics = server.get("/metrics").body;
    for line in [
        r#"retoma_runs_ended_total{flow="echo",status="SUCCEEDED"} 1"#,
        r#"retoma_runs_ended_total{flow="leaks",status="FAILED"} 1"#,
        r#"retoma_run_duration_seconds_bucket{flow="echo",le="+Inf"} 1"#,
        r#"retoma_step_errors_total{flow="leaks"} 1"#,
        "retoma_store_up 1",
    ] {
        assert!(metrics.lines().any(|known| known == line), "`{line}` is not in {metrics}");
    }
    assert!(metrics.contains("\nretoma_commit_duration_seconds_count 2\n"), "{metrics}");
    let log = server.stop().stderr;
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()) && !log.contains(&passed), "{log}");
    assert!(!log.contains("hunter2") && !failed.body.contains("hunter2"));
}

#[test]
fn a_script_leaves_nothing_for_another_run() {
    let sandbox = on_sqlite();
    let flow = "steps:
  - script: |
      const found = [globalThis.left, ({}).left, [].left, JSON.left, Error.prepareStackTrace, Math.max.left];
      const seen = found.filter(value => value !== undefined).length + ([1].includes(1) ? 0 : 1);
      globalThis.left = Object.prototype.left = Array.prototype.left = JSON.left = Math.max.left = 1;
      Error.prepareStackTrace = () => 'left';
      Array.prototype.includes = () => false;
      return seen;";
    let server = Server::start(sandbox.write("flows/litters.yaml", flow));
    // More runs than there are workers, so that each worker serves several.
    for _ in 0..4 * std::thread::available_parallelism().unwrap().get() {
        assert_eq!(server.run_to_end("litters", "").json(200)["output"], 0);
    }
}
