use crate::harness::{Server, on_both_stores, on_postgres, on_sqlite};
use crate::support::Sandbox;
use retoma_testkit::{Dovecot, OpenSsh, Reply, Upstream, wait_until};
use std::io::Write;

on_both_stores!(a_file_starts_one_run_across_restarts);

/// Writes the flow `watch`, which posts `field` of its input to the returned upstream.
fn write_flow(sandbox: &Sandbox, trigger: &str, field: &str) -> Upstream {
    let upstream = Upstream::start();
    let step = format!("http: {{method: POST, url: '{}', body: '{{{{ input.{field} }}}}'}}", upstream.url("/in"));
    sandbox.write("flows/watch.yaml", format!("triggers:\n  {trigger}\nsteps:\n- {step}"));
    upstream
}

fn wait_for_bodies(upstream: &Upstream, count: usize) -> Vec<String> {
    wait_until("the runs have posted", || upstream.calls().len() >= count);
    let mut bodies = Vec::from_iter(upstream.calls().iter().map(|call| call.text()));
    bodies.sort();
    bodies
}

fn wait_until_idle(server: &Server) {
    wait_until("the runs have ended", || server.runs("").iter().all(|run| run["status"] == "SUCCEEDED"));
}

fn a_file_starts_one_run_across_restarts(sandbox: Sandbox) {
    let upstream = write_flow(&sandbox, "file: {path: ../in, pattern: '*.ret', every: 100ms, stable_for: 0s}", "name");
    sandbox.write("in/a.RET", "1").write("in/other.txt", "1").write("in/b.ret.part", "1");
    let server = Server::start(&sandbox);
    assert_eq!(wait_for_bodies(&upstream, 1), ["a.RET"]);
    wait_until_idle(&server);
    server.process.kill();

    sandbox.write("in/z.ret", "1");
    let server = Server::start(&sandbox);
    assert_eq!(wait_for_bodies(&upstream, 2), ["a.RET", "z.ret"]);
    sandbox.write("in/a.RET", "the next day's");
    assert_eq!(wait_for_bodies(&upstream, 3), ["a.RET", "a.RET", "z.ret"]);
    assert_eq!(server.runs("").len(), 3);
}

#[test]
fn a_file_that_replaces_the_one_of_a_run_is_left_for_its_own_run() {
    let sandbox = on_sqlite();
    let steps = "[{read: '{{ input.path }}', save: file}, wait: {signal: go}, file: {delete: '{{ input.path }}'}, message: '{file.value}']";
    sandbox.write(
        "flows/watch.yaml",
        format!("triggers: {{file: {{path: ../in, every: 100ms, marker: .ok}}}}\nsteps: {steps}"),
    );
    let server = Server::start(sandbox.write("in/a.txt", "first").write("in/a.txt.ok", ""));
    let wait_for_run = |count| {
        wait_until("a run waits", || server.runs("status=WAITING").len() == 1 && server.runs("").len() == count);
        server.runs("")[0]["id"].as_str().unwrap().to_owned()
    };
    let first = wait_for_run(1);
    sandbox.write("in/a.txt", "the second");
    server.post(&format!("/api/runs/{first}/signals/go"), "").json(200);
    assert!(server.wait_for(&first, "FAILED").to_string().contains("it is a new file"));

    // The marker of the first file does not count for the second, which is not whole yet.
    sandbox.write("in/z.txt", "").write("in/z.txt.ok", "");
    let other = wait_for_run(2);
    server.post(&format!("/api/runs/{other}/cancel"), "").json(200);
    sandbox.write("in/a.txt", "the second, whole").write("in/a.txt.ok", "");
    let second = wait_for_run(3);
    server.post(&format!("/api/runs/{second}/signals/go"), "").json(200);
    assert_eq!(server.wait_for(&second, "SUCCEEDED")["output"], "the second, whole");
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_is_open_for_writing_starts_no_run() {
    let sandbox = on_sqlite();
    let upstream = write_flow(&sandbox, "file: {path: ../in, every: 100ms, stable_for: 0s}", "name + input.size");
    let mut file = std::fs::File::create(sandbox.write("in/z", "").path("in/a")).unwrap();
    file.write_all(b"half").unwrap();
    let _server = Server::start(&sandbox);
    assert_eq!(wait_for_bodies(&upstream, 1), ["z0"]);
    file.write_all(b"whole").unwrap();
    drop(file);
    assert_eq!(wait_for_bodies(&upstream, 2), ["a9", "z0"]);
}

#[test]
fn two_nodes_start_one_run_for_each_remote_file_that_has_its_marker() {
    let (sandbox, bank) = (on_postgres(), OpenSsh::start(""));
    let section =
        format!("bank: {{host: 127.0.0.1, port: {}, user: partner, password: '{}'}}", bank.port, OpenSsh::PASSWORD);
    let trigger = format!("file: {{path: sftp://bank/~/out, marker: .ok, every: 100ms}}\nsftp:\n  {section}");
    let upstream = write_flow(&sandbox, &trigger, "name");
    bank.put("out/a-unfinished", "1");
    let nodes = [Server::start(&sandbox), Server::start(&sandbox)];
    nodes[0].logged("is unknown; if its owner confirms");
    assert!(nodes[0].get("/api/flows").json(200).to_string().contains("add this line to"));

    sandbox.write("flows/known_hosts", bank.get_known_host(bank.port, "ed25519"));
    let names = Vec::from_iter((10..30).map(|number| format!("f{number}")));
    names
        .iter()
        .flat_map(|name| [name.clone(), format!("{name}.ok")])
        .for_each(|name| bank.put(&format!("out/{name}"), "1"));
    assert_eq!(wait_for_bodies(&upstream, names.len()), names);
    assert_eq!(nodes[1].runs("").len(), names.len());
}

#[test]
fn a_message_starts_one_run_and_moves_only_when_that_has_succeeded() {
    let (sandbox, mail) = (on_postgres(), Dovecot::start());
    let url = format!("imap://robot:{}@127.0.0.1:{}", Dovecot::PASSWORD, mail.port);
    let upstream = write_flow(&sandbox, &format!("mail: {{url: '{url}', move_to: Done, every: 100ms}}"), "subject");
    upstream.on("/in", [Reply::status(422), Reply::status(200)]);
    mail.deliver("robot", "Subject: first\r\n\r\nText");
    let nodes = [Server::start(&sandbox), Server::start(&sandbox)];
    wait_for_bodies(&upstream, 1);
    let failed = nodes[0].runs("")[0]["id"].as_str().unwrap().to_owned();
    nodes[0].wait_for(&failed, "FAILED");
    drop(nodes);

    let server = Server::start(&sandbox);
    mail.deliver("robot", "Subject: second\r\n\r\nText");
    wait_until("the second message has moved", || mail.count_messages("robot", "Done") == (1, 0));
    assert_eq!(mail.count_messages("robot", "INBOX").1, 1);
    server.post(&format!("/api/runs/{failed}/resume?wait=true"), "").json(200);
    wait_until("the first message has moved", || mail.count_messages("robot", "Done") == (2, 0));
    assert_eq!(
        (wait_for_bodies(&upstream, 3), server.runs("").len()),
        (["first", "first", "second"].map(String::from).into(), 2)
    );
}

#[test]
fn a_server_runs_only_the_programs_that_its_operator_has_allowed() {
    let sandbox = on_sqlite().env("RETOMA_EXEC_ALLOW", "echo, /usr/bin/missing");
    sandbox.write(
        "flows/run.yaml",
        "steps: [exec: {command: ['{{ input.program }}', hello], env: '{{ input.env ?? {} }}'}]",
    );
    std::fs::copy("/bin/echo", sandbox.path("flows/echo")).unwrap();
    let server = Server::start(&sandbox);
    assert_eq!(server.run_to_end("run", r#"{"program": "echo"}"#).json(200)["output"]["stdout"], "hello\n");
    for (input, cause) in [
        (r#"{"program": "printf"}"#, "RETOMA_EXEC_ALLOW"),
        (r#"{"program": "./echo"}"#, "RETOMA_EXEC_ALLOW"),
        (r#"{"program": "echo", "env": {"LD_PRELOAD": "a.so"}}"#, "LD_PRELOAD"),
    ] {
        assert!(server.run_to_end("run", input).json(500).to_string().contains(cause), "{input}");
    }
}
