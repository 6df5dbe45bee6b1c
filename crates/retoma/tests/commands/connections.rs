//! What a process shares with others, and how it reaches servers.

use crate::support::Sandbox;
use crate::{on_both_stores, using};
use retoma_testkit::{Authority, Listener, Postgres, Reply, Upstream, Wire};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

#[test]
fn processes_that_share_a_store_refresh_a_token_once() {
    for sandbox in on_both_stores() {
        let api = Upstream::start();
        let token = json!({"access_token": "access-1", "refresh_token": "refresh-1", "expires_in": 3600});
        api.on("/token", [Reply::json(token).delay(Duration::from_millis(300))]);
        let grant = "{token_url: '{api}/token', client_id: id, client_secret: secret, refresh_token: refresh-0}";
        sandbox.write(
            "flow.yaml",
            using(&api, &format!("steps: [{{http: {{url: '{{api}}/a', auth: {{oauth2: {grant}}}}}}}]")),
        );
        for process in [(); 3].map(|()| sandbox.spawn(&["run", "flow.yaml"])) {
            process.wait().expect(0, &[]);
        }
        assert_eq!((api.calls_to("/token").len(), api.calls_to("/a").len()), (1, 3));
    }
}

#[test]
fn a_form_is_sent_once_when_a_tls_connection_closes_in_place_of_a_reply() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start_tls(&Authority::generate()));
    api.on("/", [Reply::status(200).body("text/html", "<form method=post action=/pay><button>Pay")]);
    api.on("/pay", [Reply::drop_connection()]);
    let chromium = retoma_browser::Browser::locate().unwrap();
    let wrapper = sandbox.path("browser");
    sandbox.write("browser", format!("#!/bin/sh\nexec '{}' --ignore-certificate-errors \"$@\"", chromium.display()));
    std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    let flow = using(&api, "steps: [{browser: {open: '{api}/'}}, {browser: {click: button}}]");
    let result = sandbox.env("RETOMA_BROWSER", wrapper.display()).run(&flow).expect(1, &["without an answer"]).json();
    assert_eq!((&result["error"]["inDoubt"], api.calls_to("/pay").len()), (&json!(true), 1));
}

/// Accepts a SOCKS5 connection to `portal.test`, and answers its request itself.
fn start_socks_proxy() -> Listener {
    Listener::start(|stream| {
        let mut wire = Wire::new(stream, None);
        let method_count = wire.bytes(2)?[1];
        wire.bytes(method_count.into())?;
        wire.send([5, 0])?;
        assert_eq!(wire.bytes(18)?, b"\x05\x01\x00\x03\x0bportal.test\x00\x50");
        wire.send([5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        while !wire.line()?.is_empty() {}
        wire.send(
            "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 8\r\nConnection: close\r\n\r\n<p>hello",
        )
    })
}

#[test]
fn requests_and_pages_go_through_the_proxy_that_the_environment_names() {
    let (socks_proxy, http_proxy) = (start_socks_proxy(), Upstream::start());
    http_proxy.handle_others(|_| Reply::status(200).body("text/html", "<p>hello"));
    for url in [format!("socks5h://127.0.0.1:{}", socks_proxy.port), http_proxy.url("").replace("//", "//ana:pw@")] {
        let sandbox = ["ALL_PROXY", "HTTP_PROXY", "http_proxy"]
            .iter()
            .fold(Sandbox::new(), |sandbox, name| sandbox.env(name, &url));
        let flow = "steps:
  - {http: 'http://portal.test/a', save: reply}
  - browser: {open: 'http://portal.test/b'}
  - {browser: {read: p}, save: text}
  - message: ['{reply.body}', '{text.value}']";
        assert_eq!(sandbox.run(flow).expect(0, &[]).json()["output"], json!(["<p>hello", "hello"]), "{url}");
    }
    let calls = http_proxy.calls();
    assert!(calls[0].target == "http://portal.test/a" && calls[1].target == "http://portal.test/b", "{calls:?}");
    assert!(calls.iter().all(|call| call.header("proxy-authorization") == Some("Basic YW5hOnB3")), "{calls:?}");
}

#[test]
fn a_select_that_writes_is_a_write_and_the_pools_queue_costs_no_timeout() {
    let server = Postgres::start();
    let url = server.url();
    let schema = "create table t (n int); create function pay() returns int as 'insert into t values (1) returning n' language sql";
    server.psql(&url, schema);
    let sandbox = Sandbox::new();
    sandbox.run(&format!("steps: [{{id: pay, sql: {{url: '{url}', query: select pay()}}}}]")).expect(0, &[]);
    assert_eq!(server.psql(&url, "select count(*) from t"), "1");
    sandbox.retoma(&["writes", &sandbox.last_run()]).expect(0, &["pay"]);

    // 160 queries take ten turns at 16 connections, which is longer than the timeout of each.
    let step =
        format!("{{sql: {{url: '{url}', query: 'select pg_sleep(0.5)::text'}}, timeout: 4s, on_error: {{limit: 1}}}}");
    sandbox
        .run(&format!("steps: [{{for_each: {{items: {}, concurrency: 160, steps: [{step}]}}}}]", json!(vec![0; 160])))
        .expect(0, &[]);
}
