use crate::client::Answer;
use crate::harness::{Latch, SERVE, Server, on_both_stores, on_sqlite};
use crate::support::{Process, Sandbox};
use retoma_testkit::{Reply, Upstream};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;

on_both_stores!(runs_queue_past_the_cap_and_are_refused_past_the_queue);

fn runs_queue_past_the_cap_and_are_refused_past_the_queue(sandbox: Sandbox) {
    let sandbox = sandbox.env("RETOMA_MAX_RUNS", 2).env("RETOMA_MAX_QUEUED", 2);
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(&sandbox);
    let keyed = server.header("Idempotency-Key", "first");
    let mut ids = vec![keyed.start("held")];
    // The queue's length is counted now and then, so a start that races with the count can slip in.
    let refused = loop {
        let answer = server.post("/api/flows/held/runs", "");
        if answer.status != 202 || ids.len() == 5 {
            break answer;
        }
        assert_eq!(answer.json(202)["status"], "QUEUED");
        ids.push(answer.id(202));
    };
    refused.problem(429, "RETOMA_MAX_QUEUED");
    assert!(refused.header("retry-after").is_some() && ids.len() >= 3);
    assert_eq!(keyed.start("held"), ids[0]);
    server.run_to_end("echo", "").json(200);
    latch.open();
    ids.iter().for_each(|id| drop(server.wait_for(id, "SUCCEEDED")));
    assert_eq!(latch.upstream.calls_to("/after").len(), ids.len());
}

#[test]
fn large_inputs_queue_past_the_memory_budget() {
    let sandbox = on_sqlite().env("RETOMA_MAX_MEMORY_MIB", 48);
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(&sandbox);
    let large = serde_json::json!({"text": "a".repeat(1 << 20)}).to_string();
    let answers = [(); 3].map(|()| server.post("/api/flows/held/runs", &large).json(202));
    assert_eq!(answers.each_ref().map(|run| &run["status"]), ["RUNNING", "RUNNING", "QUEUED"]);
    latch.open();
    answers.iter().for_each(|run| drop(server.wait_for(run["id"].as_str().unwrap(), "SUCCEEDED")));
    assert_eq!(latch.upstream.calls_to("/after").len(), answers.len());
}

#[test]
fn runs_that_wait_for_memory_leave_slots_to_small_runs_and_can_be_cancelled() {
    let sandbox = on_sqlite().env("RETOMA_MAX_MEMORY_MIB", 4).env("RETOMA_MAX_RUNS", 8);
    let latch = Latch::with_flow(&sandbox);
    let server = Server::start(&sandbox);
    let large = serde_json::json!({"text": "a".repeat(200_000)}).to_string();
    let ids = [(); 8].map(|()| server.post("/api/flows/held/runs", &large).id(202));
    server.start("held");
    latch.wait_until_holding(2);
    for id in &ids[1..] {
        server.post(&format!("/api/runs/{id}/cancel"), "");
        server.wait_for(id, "CANCELLED");
    }
    latch.open();
    server.wait_for(&ids[0], "SUCCEEDED");
}

#[test]
fn stuck_scripts_do_not_starve_another_flow() {
    let sandbox = on_sqlite();
    sandbox.write("flows/spins.yaml", "steps: [{script: 'for (;;) {}', timeout: 0}]");
    let server = Server::start(sandbox.write("flows/adds.yaml", "steps: [script: 'return 1 + 1']"));
    let stuck: Vec<_> = (0..16).map(|_| server.start("spins")).collect();
    assert_eq!(server.run_to_end("adds", "").json(200)["output"], 2);
    for id in stuck {
        assert_eq!(server.post(&format!("/api/runs/{id}/cancel"), "").json(200)["status"], "CANCELLED");
    }
}

#[test]
fn stuck_pages_do_not_starve_another_flow() {
    let sandbox = on_sqlite().env("RETOMA_MAX_PAGES", 2);
    let site = Upstream::start();
    site.on("/", [Reply::status(200).body("text/html", "<h1>here</h1>")]);
    let open = format!("browser: {{open: '{}'}}", site.url("/"));
    sandbox.write("flows/lingers.yaml", format!("steps: [{open}, wait: 1h]"));
    let server = Server::start(sandbox.write("flows/reads.yaml", format!("steps: [{open}, browser: {{read: h1}}]")));
    let stuck = [(); 3].map(|()| server.start("lingers"));
    server.wait_for(&stuck[0], "WAITING");
    assert_eq!(server.run_to_end("reads", "").json(200)["output"]["value"], "here");
    assert_eq!(server.runs("status=QUEUED").len(), 2);
    server.stop().expect(0, &[]);
}

#[test]
fn a_low_soft_limit_of_files_does_not_cap_connections() {
    let sandbox = on_sqlite().env("RETOMA_MAX_REQUEST_SECONDS", 600);
    let mut command = sandbox.command(&SERVE);
    // SAFETY: `setrlimit` may be called between fork and exec, and the limit outlives the call.
    unsafe {
        command.pre_exec(|| match libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 64, rlim_max: 256 }) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    };
    let server = Server::ready(Process::start(command));
    let _idle = [(); 64].map(|()| server.connect().unwrap());
    server.run_to_end("echo", "").json(200);
}

#[test]
fn slow_and_oversized_requests_are_cut_off() {
    let sandbox = on_sqlite().env("RETOMA_MAX_REQUEST_SECONDS", 2).env("RETOMA_MAX_BODY_MIB", 1);
    let server =
        Server::start(sandbox.write("flows/hook.yaml", "triggers: {webhook: {public: true}}\nsteps: [message: in]"));
    let send = |rest: &str| {
        let mut stream = server.connect().unwrap();
        write!(stream, "POST /hooks/hook HTTP/1.1\r\nConnection: close\r\n{rest}").unwrap();
        stream
    };
    let (mut half_a_head, half_a_body) = (send(""), send("Content-Length: 2\r\n\r\n{"));
    let chunk = format!("Transfer-Encoding: chunked\r\n\r\n100001\r\n{}", " ".repeat((1 << 20) + 1));
    for oversized in ["Content-Length: 1048577\r\n\r\n", &chunk] {
        Answer::read(send(oversized)).unwrap().problem(413, "RETOMA_MAX_BODY_MIB");
    }
    Answer::read(half_a_body).unwrap().problem(408, "RETOMA_MAX_REQUEST_SECONDS");
    half_a_head.read_to_end(&mut Vec::new()).expect("the server hangs up");
    assert_eq!(server.post("/hooks/hook", &format!("1{}", " ".repeat((1 << 20) - 1))).json(200), "in");
}
