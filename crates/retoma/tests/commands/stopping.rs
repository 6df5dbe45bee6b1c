//! Steps that would never end by themselves, of every kind.

use crate::support::Sandbox;
use crate::{using, wait_for_calls};
use retoma_testkit::{Reply, Upstream};
use std::net::TcpListener;

const ENDLESS: [&str; 10] = [
    "wait: 1h",
    "script: 'for (;;) {}'",
    "log: '{{ (() => { for (;;) {} })() }}'",
    "http: '{api}/hang'",
    "http: '{api}/busy', on_error: {interval: 1h}",
    "http: '{api}/busy', gate: erp",
    "sql: {url: 'sqlite:a.db', query: 'with recursive n(i) as (select 1 union all select i from n) select count(*) from n'}",
    "mail: {to: a@example.com, subject: s, text: t}",
    "write: {path: locked.txt, value: x, append: true}",
    "browser: {open: '{api}/hang'}",
];

/// Gives `check` a flow for each endless step, which follows a call to the upstream.
fn for_each_endless_step(check: impl Fn(&Sandbox, &Upstream, &str)) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for step in ENDLESS {
        let sandbox = Sandbox::new()
            .env("RETOMA_SMTP", format!("smtp://{}", silent.local_addr().unwrap()))
            .env("RETOMA_MAIL_FROM", "robot@example.com");
        let locked = std::fs::File::create(sandbox.write("a.db", "").path("locked.txt")).unwrap();
        locked.lock().unwrap();
        let api = Upstream::start();
        api.on("/go", [Reply::status(200)]).on("/hang", [Reply::hang()]).on("/busy", [Reply::status(503)]);
        let gates = "gates: {erp: {open_after: 1, cooldown: 1h}}";
        check(
            &sandbox,
            &api,
            &using(&api, &format!("{gates}\nsteps: [{{http: '{{api}}/go'}}, {{{step}, timeout: 0}}]")),
        );
    }
}

#[test]
fn a_cancel_stops_every_kind_of_step() {
    for_each_endless_step(|sandbox, api, flow| {
        let process = sandbox.start(flow);
        wait_for_calls(api, if flow.contains("/hang") || flow.contains("/busy") { 2 } else { 1 });
        sandbox.retoma(&["cancel", &sandbox.last_run()]).expect(0, &[]);
        process.wait().expect(130, &[]);
    });
}

#[test]
fn a_deadline_stops_every_kind_of_step() {
    for_each_endless_step(|sandbox, _, flow| {
        let output = sandbox.run(&format!("limits: {{timeout: 500ms}}\n{flow}"));
        assert_eq!(output.expect(3, &[]).json()["reason"], "timeout");
    });
}
