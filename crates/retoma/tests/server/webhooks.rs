//! The bodies, methods, keys and replies of webhooks.

use crate::client::{Answer, Client};
use crate::harness::{SERVE, Server, on_both_stores, on_postgres, on_sqlite};
use crate::support::Sandbox;
use serde_json::json;

on_both_stores!(a_response_is_stored_before_it_is_sent_and_a_repeat_gets_it_again);

fn start_with_hook(webhook: &str, steps: &str) -> (Sandbox, Server) {
    let sandbox = on_sqlite();
    let server = Server::start(write_hook(&sandbox, webhook, steps));
    (sandbox, server)
}

fn write_hook<'a>(sandbox: &'a Sandbox, webhook: &str, steps: &str) -> &'a Sandbox {
    sandbox.write("flows/hook.yaml", format!("triggers: {{webhook: {{public: true, {webhook}}}}}\nsteps: [{steps}]"))
}

fn post_content(client: &Client, content_type: &str, body: &[u8]) -> Answer {
    let caller = client.anonymous().header("Content-Type", content_type);
    caller.send_bytes("POST", "/hooks/hook", body).and_then(Answer::read).unwrap()
}

#[test]
fn each_content_type_becomes_the_input() {
    let (_sandbox, server) = start_with_hook("", "message: '{{ input }}'");
    let (form, city) = ("application/x-www-form-urlencoded", json!({"city": "São Paulo"}));
    let cases: [(&str, &[u8], _); _] = [
        ("application/json", "\u{feff}{\"city\": \"São Paulo\"}".as_bytes(), city.clone()),
        ("application/json; charset=ISO-8859-1", b"{\"city\": \"S\xe3o Paulo\"}", city.clone()),
        ("application/cloudevents+json", b"[1]", json!([1])),
        (form, b"city=S%C3%A3o+Paulo", city.clone()),
        (form, b"city=S%E3o+Paulo", city.clone()),
        (form, b"tag=a&tag=b&code=007&empty=", json!({"tag": ["a", "b"], "code": "007", "empty": ""})),
        (form, br#"{"sum": "a=b"}"#, json!({"sum": "a=b"})),
        ("application/xml", "<order><city>São Paulo</city></order>".as_bytes(), json!({"order": city})),
        ("text/xml", b"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><city>S\xe3o Paulo</city>", city.clone()),
        ("text/plain", "[olá] a=b".as_bytes(), json!("[olá] a=b")),
    ];
    for (content_type, body, expected) in cases {
        assert_eq!(post_content(&server, content_type, body).json(200), expected, "{content_type}");
    }
}

#[test]
fn a_malformed_body_is_refused_and_starts_no_run() {
    let (_sandbox, server) = start_with_hook("", "message: '{{ input }}'");
    let cases = [
        ("application/json", r#"{"id": "#),
        ("application/xml", "<order><id></order>"),
        ("multipart/form-data", "no boundary"),
        ("multipart/form-data; boundary=B", "--B\r\nContent-Disposition: form-data; name=a\r\n\r\ntruncated"),
    ];
    for (content_type, body) in cases {
        post_content(&server, content_type, body.as_bytes()).problem(400, "the body cannot be read");
    }
    server.header("Content-Encoding", "gzip").post("/hooks/hook", "{}").problem(415, "Content-Encoding");
    assert!(server.runs("").is_empty());
}

#[test]
fn an_upload_is_saved_once_in_the_directory_of_its_run() {
    let steps = "message: {input: '{{ input }}', directory: '{{ run.dir }}'}";
    let (_sandbox, server) = start_with_hook("key: '{{ input.id }}'", steps);
    let body = b"--B\r\nContent-Disposition: form-data; name=\"id\"\r\n\r\n7\r\n\
        --B\r\nContent-Disposition: form-data; name=\"scan\"; filename=\"../../scan.png\"\r\n\
        Content-Type: image/png\r\n\r\n\x89PNG\x00\xff\r\n--B--\r\n";
    let [output, repeat] = [(); 2].map(|()| post_content(&server, "multipart/form-data; boundary=B", body).json(200));
    assert_eq!(output, repeat);
    let (scan, directory) = (&output["input"]["scan"], std::path::Path::new(output["directory"].as_str().unwrap()));
    assert_eq!(json!([output["input"]["id"], scan["type"], scan["size"]]), json!(["7", "image/png", 6]));
    let path = std::path::Path::new(scan["path"].as_str().unwrap());
    assert_eq!(path.parent(), Some(directory));
    assert_eq!(std::fs::read(path).unwrap(), b"\x89PNG\x00\xff");
    assert_eq!(directory.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn request_has_the_method_path_query_headers_and_raw_body() {
    let (_sandbox, server) = start_with_hook("methods: [POST, PUT]", "message: ['{{ input }}', '{{ request }}']");
    let caller = server.anonymous().header("X-Event", "paid").header("Cookie", "session=1");
    let output = caller.send("PUT", "/hooks/hook/pix/2?a=1", "{ \"n\": 1 }").and_then(Answer::read).unwrap().json(200);
    let headers = json!({"x-event": "paid", "content-length": "10"});
    let request =
        json!({"method": "PUT", "path": "/pix/2", "query": {"a": "1"}, "headers": headers, "raw_body": "{ \"n\": 1 }"});
    assert_eq!(output, json!([{"n": 1}, request]));

    let output = caller.post("/hooks/hook?topic=payment&data.id=12", "").json(200);
    assert_eq!(json!([output[0], output[1]["path"]]), json!([{"topic": "payment", "data.id": "12"}, ""]));
    caller.post("/hooks/hooked", "").problem(404, "no webhook `hooked`");
}

#[test]
fn methods_admit_a_challenge_and_refuse_the_rest() {
    let webhook = "methods: [GET, POST], key: '{{ input.id }}', respond: {body: '{{ input.challenge ?? null }}'}";
    let (_sandbox, server) = start_with_hook(webhook, "log: called");
    let caller = server.anonymous();
    let refused = caller.send("DELETE", "/hooks/hook", "").and_then(Answer::read).unwrap();
    assert_eq!((refused.status, refused.header("allow")), (405, Some("GET, POST")));
    caller.post("/hooks/hook", "{}").problem(400, "`key`");
    assert!(server.runs("").is_empty());

    let answer = caller.get("/hooks/hook?challenge=0042");
    assert_eq!((answer.status, &*answer.body), (200, "0042"));
    assert_eq!(answer.header("content-type"), Some("text/plain; charset=utf-8"));
    assert_eq!(answer.header("content-security-policy"), Some("sandbox"));
}

#[test]
fn deliveries_with_one_key_are_one_run_on_any_node() {
    let sandbox = on_postgres();
    write_hook(&sandbox, "key: '{{ input.id }}', respond: {status: 202, body: {id: '{{ run.id }}'}}", "wait: 1h");
    let nodes = [(); 2].map(|()| sandbox.spawn(&SERVE)).map(Server::ready);
    for order in 0..10 {
        let send = |index: usize| {
            nodes[index % 2].anonymous().send("POST", "/hooks/hook", &json!({"id": order, "try": index}).to_string())
        };
        let ids = [0, 1, 2, 3].map(send).map(|stream| stream.and_then(Answer::read).unwrap().id(202));
        assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    }
    assert_eq!(nodes[0].runs("").len(), 10);
}

fn a_response_is_stored_before_it_is_sent_and_a_repeat_gets_it_again(sandbox: Sandbox) {
    let respond = "respond: {status: 201, headers: {X-Run: '{{ run.id }}'}, body: {id: '{{ input.id }}'}}";
    write_hook(&sandbox, "key: '{{ input.id }}'", &format!("{{{respond}}}, wait: {{signal: go}}"));
    let deliver = |server: &Server| {
        let answer = server.anonymous().post("/hooks/hook", r#"{"id": "A1"}"#);
        assert_eq!(answer.id(201), "A1");
        answer.header("x-run").unwrap().to_owned()
    };
    let server = Server::start(&sandbox);
    let id = deliver(&server);
    server.process.kill();

    let server = Server::start(&sandbox);
    assert_eq!(deliver(&server), id);
    server.post(&format!("/api/runs/{id}/signals/go"), "").json(200);
    server.wait_for(&id, "SUCCEEDED");
    assert_eq!(deliver(&server), id);
}

#[test]
fn only_respond_returns_sensitive_data() {
    let sandbox = on_sqlite();
    let flow =
        "sensitive: [card]\ntriggers: {webhook: {public: true}}\nsteps:\n  - message: {card: '{{ input.card }}'}\n";
    sandbox.write("flows/masks.yaml", flow);
    sandbox.write("flows/reveals.yaml", format!("{flow}  - respond: {{body: '{{{{ message }}}}'}}"));
    let (server, card) = (Server::start(&sandbox), "4111111111111111");
    let body = json!({"card": card});
    assert_ne!(server.post("/hooks/masks", &body.to_string()).json(200), body);
    assert_eq!(server.post("/hooks/reveals", &body.to_string()).json(200), body);
    let id = server.runs("flow=reveals")[0]["id"].as_str().unwrap().to_owned();
    let (run, events) = (server.wait_for(&id, "SUCCEEDED"), server.get(&format!("/api/runs/{id}/events")).json(200));
    assert!(!format!("{run}{events}{}", server.process.stderr()).contains(card));
}

#[test]
fn a_run_that_fails_before_respond_answers_500() {
    let (_sandbox, server) = start_with_hook("", "assert: input.ok, respond: {status: 204}");
    server.post("/hooks/hook", "{}").problem(500, "FAILED");
    assert_eq!(server.post("/hooks/hook", r#"{"ok": true}"#).status, 204);
}

#[test]
fn a_broken_file_answers_503_until_it_is_fixed() {
    let sandbox = on_sqlite();
    let flow = "name: payments\ntriggers: {webhook: {public: true}}\nsteps: [message: paid";
    let server = Server::start(sandbox.write("flows/file.yaml", flow));
    assert!(!server.anonymous().post("/hooks/payments", "{}").problem(503, "log").to_string().contains("file.yaml"));
    sandbox.write("flows/file.yaml", format!("{flow}]"));
    retoma_testkit::wait_until("the file is reloaded", || server.post("/hooks/payments", "{}").status == 200);
    assert_eq!(server.runs("").len(), 1);
}
