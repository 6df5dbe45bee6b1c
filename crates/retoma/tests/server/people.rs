//! Users, tokens, sessions and who may approve.

use crate::client::{Answer, Client, TOKEN};
use crate::harness::{SERVE, Server, on_both_stores, on_postgres, on_sqlite};
use crate::signals::wait_for_waits;
use crate::support::Sandbox;
use retoma_testkit::wait_until;
use serde_json::json;

on_both_stores!(sign_in_attempts_are_limited_across_nodes);

pub const PASSWORD: &str = "correct-horse-battery";

pub fn add_user(sandbox: &Sandbox, name: &str, role: &str) {
    sandbox.retoma_with_input(&["user", "add", name, "--role", role], PASSWORD).expect(0, &["added"]);
}

fn try_sign_in(client: &Client, name: &str, password: &str) -> Answer {
    client.anonymous().post_form("/sign-in", &format!("name={name}&password={password}"))
}

fn wait_for_status(client: &Client, path: &str, status: u16) {
    wait_until(&format!("{path} answers {status}"), || client.get(path).status == status);
}

#[test]
fn a_change_of_role_a_sign_out_and_a_revocation_reach_every_node() {
    let sandbox = on_postgres();
    add_user(&sandbox, "Ana", "admin");
    let created = sandbox.retoma(&["token", "create", "erp", "--role", "operator", "--flow", "echo"]);
    let token = created.expect(0, &[]).stdout.trim().to_owned();
    let [one, other] = [(); 2].map(|()| sandbox.spawn(&SERVE)).map(Server::ready);

    let session = try_sign_in(&one, "ana", PASSWORD);
    assert_eq!(other.with_session(&session).get("/api/users").json(200)["users"][0]["name"], "ana");
    sandbox.retoma(&["user", "set", "ana", "--role", "viewer"]).expect(0, &[]);
    wait_for_status(&other.with_session(&session), "/api/users", 403);
    assert_eq!(one.with_session(&session).post("/sign-out", "").status, 303);
    wait_for_status(&other.with_session(&session), "/api/me", 401);

    let session = try_sign_in(&one, "ana", PASSWORD);
    other.with_session(&session).get("/api/me").json(200);
    sandbox.retoma_with_input(&["user", "password", "ana"], "another-long-password\n").expect(0, &[]);
    wait_for_status(&other.with_session(&session), "/api/me", 401);
    assert_eq!(try_sign_in(&other, "ana", "another-long-password").status, 303);

    let session = one.anonymous().get(&format!("/sign-in?token={token}"));
    let expected = json!({"name": "erp", "role": "operator", "flows": ["echo"]});
    for client in [other.bearer(&token), other.with_session(&session)] {
        assert_eq!(client.get("/api/me").json(200), expected);
    }
    assert!(!sandbox.retoma(&["token", "list", "--json"]).expect(0, &["erp"]).stdout.contains(&token));
    sandbox.retoma(&["token", "revoke", "erp"]).expect(0, &[]);
    wait_for_status(&other.bearer(&token), "/api/me", 401);
    wait_for_status(&other.with_session(&session), "/api/me", 401);
}

fn sign_in_attempts_are_limited_across_nodes(sandbox: Sandbox) {
    add_user(&sandbox, "ana", "viewer");
    add_user(&sandbox, "bia", "viewer");
    let nodes = [(); 2].map(|()| sandbox.spawn(&SERVE)).map(Server::ready);
    for name in ["ana", "nobody"] {
        let statuses: Vec<_> = (0..6).map(|index| try_sign_in(&nodes[index % 2], name, "wrong").status).collect();
        assert_eq!(statuses, [401, 401, 401, 401, 401, 429]);
    }
    assert_eq!(["ana", "bia"].map(|name| try_sign_in(&nodes[0], name, PASSWORD).status), [429, 303]);
}

#[test]
fn the_store_holds_no_password_token_or_session() {
    let sandbox = on_sqlite();
    add_user(&sandbox, "ana", "viewer");
    let token = sandbox.retoma(&["token", "create", "erp", "--role", "viewer"]).stdout;
    let server = Server::start(&sandbox);
    let session = try_sign_in(&server, "ana", PASSWORD);
    let secret = session.header("set-cookie").unwrap().split([';', '=']).nth(1).unwrap();
    server.stop();
    let files = sandbox.path("store").read_dir().unwrap().flatten().filter_map(|file| std::fs::read(file.path()).ok());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    assert!(stored.contains("$argon2id$v=19$m=19456,t=2,p=1$"));
    assert!([PASSWORD, token.trim(), secret].iter().all(|text| !stored.contains(text)));
}

#[test]
fn bad_accounts_are_refused() {
    let sandbox = on_sqlite();
    add_user(&sandbox, "ana", "viewer");
    sandbox.retoma_with_input(&["user", "add", "bia", "--role", "viewer"], "short").expect(2, &["from 12 to"]);
    for (arguments, cause) in [
        (&["token", "create", "ANA", "--role", "viewer"][..], "already has the name"),
        (&["token", "create", "a b", "--role", "viewer"], "letters, digits"),
        (&["token", "create", "erp", "--role", "boss"], "viewer, operator, editor, admin"),
        (&["token", "create", "erp", "--role", "admin", "--flow", "echo"], "cannot be limited"),
        (&["token", "revoke", "ana"], "no token `ana`"),
    ] {
        sandbox.retoma(arguments).expect(2, &[cause]);
    }
}

#[test]
fn servers_of_two_stores_do_not_share_a_cookie() {
    let sandboxes = [on_sqlite(), on_sqlite()];
    let [one, other] = sandboxes.each_ref().map(Server::start);
    let sessions = [&one, &other].map(|server| server.anonymous().get(&format!("/sign-in?token={TOKEN}")));
    let names = sessions.each_ref().map(|session| session.header("set-cookie").unwrap().split('=').next());
    assert_ne!(names[0], names[1]);
    other.with_session(&sessions[0]).get("/api/me").problem(401, "sign in");
}

#[test]
fn no_token_is_generated_once_a_user_is_an_admin() {
    let sandbox = on_sqlite().env("RETOMA_TOKEN", "");
    add_user(&sandbox, "ana", "admin");
    assert!(!Server::start(&sandbox).stop().stdout.contains("token="));
}

#[test]
fn an_approval_needs_its_role_and_someone_other_than_the_starter() {
    let sandbox = on_sqlite();
    let flow = "vars: {amount: 1}\nsteps: [ask: {question: 'Pay?', role: editor, exclude_starter: true}]";
    let server = Server::start(sandbox.write("flows/pay.yaml", flow));
    let [starter, operator, editor] = [("starter", "admin"), ("operator", "operator"), ("editor", "editor")]
        .map(|(name, role)| server.create_token(name, role, &[]));
    let answer = |client: &Client, id: &str, approve: bool| {
        client.post(&format!("/api/runs/{id}/questions/1"), &json!({"approve": approve}).to_string())
    };
    let [approved, rejected] = [(); 2].map(|()| starter.start("pay"));
    for id in [&approved, &rejected] {
        wait_for_waits(&server, id, 1);
    }
    answer(&starter, &approved, true).problem(403, "excludes whoever started");
    answer(&operator, &approved, true).problem(403, "needs the role editor");
    answer(&editor, &approved, true).json(200);
    assert_eq!(server.wait_for(&approved, "SUCCEEDED")["output"]["by"], "editor");

    answer(&editor, &rejected, false).json(200);
    server.wait_for(&rejected, "FAILED");
    let resume = format!("/api/runs/{rejected}/resume");
    starter.post(&resume, r#"{"vars": {"amount": 9}}"#).problem(403, "change the data");
    starter.post(&resume, r#"{"skip": true}"#).json(202);
    assert_eq!(wait_for_waits(&server, &rejected, 1)[0]["question"], 2);
}
