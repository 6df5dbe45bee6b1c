//! Canaries: a marked value must be readable nowhere, whichever way it went through the engine.

use crate::support::{Process, Sandbox};
use crate::{evidence_text, using};
use retoma_testkit::{MailSecurity, MailServer, Reply, Upstream};
use serde_json::json;
use std::path::Path;

const SECRET: &str = "Canary/7 <ç>&\"+91";
/// Every encoding of the secret holds one of these: the word itself, or its base64 at each offset.
const TRACES: [&str; 4] = ["Canary", "Q2FuYXJ5", "NhbmFye", "DYW5hcn"];

fn bytes_under(directory: &Path) -> String {
    let read = |path: std::path::PathBuf| {
        if path.is_dir() { bytes_under(&path) } else { String::from_utf8_lossy(&std::fs::read(path).unwrap()).into() }
    };
    std::fs::read_dir(directory).unwrap().map(|entry| read(entry.unwrap().path())).collect()
}

/// An upstream whose `/echo` fails with all that it was sent, and whose `/login` hands out the secret.
fn echoing_upstream() -> Upstream {
    let api = Upstream::start();
    api.on("/login", [Reply::json(json!({"token": "Canary-token", "cpf": SECRET}))]);
    api.on("/hooks/Canary-url", [Reply::status(500)]);
    api.on(
        "/page",
        [Reply::status(200).body("text/html", "<input id=p type=password onchange='alert(this.value)'><input id=t>")],
    );
    api.handle("/echo", |request| {
        Reply::json(json!([request.target, request.headers, request.text()])).with_status(400)
    });
    api
}

/// Runs a flow, and looks for the secret in all that the run leaves behind.
fn assert_hidden(api: &Upstream, flow: &str) {
    let mail = MailServer::start(MailSecurity::Plain);
    let sandbox =
        Sandbox::new().env("KEY", SECRET).env("RETOMA_SMTP", mail.url()).env("RETOMA_MAIL_FROM", "robot@example.com");
    let settings = "alerts: {to: ops@example.com}\ndefaults: {on_error: {limit: 1, at_limit: next}}\n";
    sandbox.write("people.csv", "CPF,n\nCanary-row,1\n").write("flow.yaml", using(api, &format!("{settings}{flow}")));
    let ran = sandbox.retoma(&["run", "flow.yaml", "--json", "--input", &json!({"given": SECRET}).to_string()]);
    let run = ran.json()["id"].as_str().unwrap().to_owned();
    let shown =
        [sandbox.retoma(&["show", &run]), sandbox.retoma(&["show", &run, "--json"]), sandbox.retoma(&["runs"]), ran];
    let places = [
        ("the output", format!("{shown:?}")),
        ("the evidence", evidence_text(&sandbox, &run)),
        ("the mails", mail.mails().iter().map(|mail| format!("{} {}", mail.subject, mail.text)).collect()),
        ("the store", bytes_under(&sandbox.path("store"))),
    ];
    assert!(places[0].1.contains("•••") && !mail.mails().is_empty(), "{}", places[0].1);
    for (place, text) in places {
        let found = TRACES.iter().find_map(|trace| text.find(trace));
        assert!(
            found.is_none(),
            "{place} has {}",
            &text[text.floor_char_boundary(found.unwrap().saturating_sub(200))
                ..text.floor_char_boundary(found.unwrap() + 40)]
        );
    }
}

#[test]
fn a_secret_is_hidden_through_every_kind_of_step_and_error() {
    let api = echoing_upstream();
    assert_hidden(
        &api,
        r#"secrets: [KEY]
steps:
  - set: {key: "{{ secrets.KEY }}"}
  - append: {list: "copy {key}"}
  - log: "{{ [encodeURIComponent(vars.key), JSON.stringify(JSON.stringify(vars.key))] }}"
  - script: "console.log(vars.key); bm.done(vars.key, {[vars.key]: 1}); return {[vars.key]: vars.key};"
  - script: "throw Object.assign(new Error(vars.key), {code: vars.key, body: [vars.key]});"
  - http: {method: POST, url: "{api}/echo?k={key}", body: {k: "{key}"}, auth: {basic: {user: u, password: "{key}"}}}
    save: first
  - {http: {method: POST, url: "{api}/echo", form: {k: "{key}"}}, save: second}
  - http: "http://u:{key}@127.0.0.1:1/{key}"
  - http: "me@{key}"
  - script: "const line = '.'.repeat(8183) + vars.key; console.log(line); throw line;"
  - read: "{key}.csv"
  - sql: {url: "postgres://u:{key}@127.0.0.1:1/db", query: select 1}
  - sql: {url: "sqlite:absent/{key}.db", query: "select $1", params: ["{key}"]}
  - mail: {to: "{key}", subject: s, text: t}
  - {wait: "{key}", on_error: {limit: 1, at_limit: next}}
  - for_each: {items: ["{key}"], keep_going: true, steps: [{throw: {error: "bad {item}", body: "{item}"}}]}
  - script: "terminate(vars.key);"
"#,
    );
    assert_eq!(api.calls()[0].json()["k"], SECRET);
}

#[test]
fn marked_keys_and_steps_are_hidden_from_when_they_arrive() {
    assert_hidden(
        &echoing_upstream(),
        r#"sensitive: [cpf, given]
steps:
  - log: "{{ input.given }}"
  - {http: "{api}/login", sensitive: true}
  - log: "{{ message.body }}"
  - script: "console.log({cpf: 'Can' + 'ary-logged'});"
  - set: {cpf: "{api}/hooks/{{ 'Can' + 'ary-url' }}"}
  - http: "{cpf}"
  - for_each: {rows: people.csv, keep_going: true, steps: [{throw: "no {item.CPF}"}]}
"#,
    );
}

#[test]
fn a_token_is_hidden_even_in_the_reply_that_came_before_its_use() {
    let api = Upstream::start();
    api.on("/login", [Reply::json(json!({"token": "Canary-token"}))]);
    api.handle("/echo", |request| Reply::json(json!(request.headers)).with_status(401));
    let flow = "steps: [{http: '{api}/login', save: login}, {wait: 1ms}, {http: {url: '{api}/echo', auth: {bearer: '{login.body.token}'}}}]";
    assert_hidden(&api, flow);
}

#[test]
fn a_typed_password_is_hidden_although_nothing_declared_it() {
    let flow = r##"steps:
  - browser: {open: "{api}/page"}
  - browser: {fill: {"#p": "{{ input.given }}", "#t": ana}}
  - throw: "typed {{ input.given }} as ana"
"##;
    assert_hidden(&echoing_upstream(), flow);
}

#[test]
fn values_copied_out_of_finished_items_stay_hidden_in_a_long_batch() {
    let sandbox = Sandbox::new();
    let rows: String = (0..12_000).map(|n| format!("Canary{n:06},{n}\n")).collect();
    let flow = "sensitive: [cpf]
steps: [{for_each: {rows: rows.csv, steps: [{if: 'index % 1000 == 0', append: {kept: 'was {item.cpf}'}}]}}]";
    let output = sandbox.write("rows.csv", format!("cpf,n\n{rows}")).run(flow);
    assert_eq!(output.json()["vars"]["kept"], json!(vec!["was •••"; 12]));
}

#[test]
fn a_remembered_secret_is_still_masked_in_a_later_run() {
    let sandbox = Sandbox::new();
    sandbox
        .run("sensitive: [token]\nvars: {token: Canary-remembered}\nsteps: [{remember: {key: a, value: 'is {token}'}}]")
        .expect(0, &[]);
    let output = sandbox.run("steps: [{recall: {key: a}}, {log: '{{ message.value }}'}]");
    assert!(!format!("{:?}", output.expect(0, &["is •••"])).contains("Canary"), "{output:?}");
}

#[test]
fn a_stored_secret_is_used_and_never_readable() {
    let (sandbox, flow) = (Sandbox::new(), "secrets: [PIN]\nsteps: [{message: '{{ secrets.PIN.length }}'}]");
    sandbox.run(flow).expect(2, &["retoma secret set PIN"]);
    let mut set = sandbox.write("value", "Canary-pin\n").command(&["secret", "set", "PIN"]);
    set.stdin(std::fs::File::open(sandbox.path("value")).unwrap());
    Process::start(set).wait().expect(0, &[]);
    assert_eq!(sandbox.run(flow).json()["output"], 10);
    assert_eq!(sandbox.retoma(&["secret", "list"]).stdout, "PIN\n");
    assert!(!bytes_under(&sandbox.path("store")).contains("Canary"));
    sandbox.retoma(&["secret", "remove", "PIN"]).expect(0, &[]);
    sandbox.run(flow).expect(2, &[]);
}

#[test]
fn a_wrong_or_missing_key_is_refused_and_damages_nothing() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    sandbox.run("steps: [{assert: vars.fixed}]").expect(1, &[]);
    let (file, aside) = (sandbox.path("config/retoma/key"), sandbox.path("key"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::rename(&file, &aside).unwrap();
    sandbox.resume(&[]).expect(2, &["restore that file or set RETOMA_KEY"]);
    assert!(!file.exists());
    let sandbox = sandbox.env("RETOMA_KEY", "another");
    sandbox.resume(&[]).expect(2, &["not the key of this store"]);
    sandbox.env("RETOMA_KEY", std::fs::read_to_string(aside).unwrap()).resume(&["--var", "fixed=yes"]).expect(0, &[]);
}

#[test]
fn a_snippet_hides_the_credential_of_a_step_that_has_not_run() {
    let failed =
        Sandbox::new().run("steps: [{assert: input.a}, {http: {url: 'http://localhost/', auth: {bearer: Canary}}}]");
    assert!(failed.stderr.contains("bearer: ******") && !failed.stderr.contains("Canary"), "{}", failed.stderr);
}
