//! The questions of `ask`, through the API.

use crate::client::{Answer, Client};
use crate::harness::{SERVE, Server, on_both_stores, on_postgres, on_sqlite};
use crate::signals::wait_for_waits;
use crate::support::Sandbox;
use serde_json::{Value, json};

on_both_stores!(a_question_survives_kill_9_and_takes_one_valid_answer, open_questions_are_paged);

const APPROVE: &str = "steps: [ask: 'Approve {{ input }}?']";

fn send_answer(client: &Client, run: &str, number: u64, body: Value) -> Answer {
    client.post(&format!("/api/runs/{run}/questions/{number}"), &body.to_string())
}

fn list_questions(client: &Client) -> Vec<Value> {
    client.get("/api/questions").json(200)["questions"].as_array().unwrap().clone()
}

fn start_and_wait(client: &Client, flow: &str, input: &str) -> String {
    let id = client.post(&format!("/api/flows/{flow}/runs"), input).id(202);
    wait_for_waits(client, &id, 1);
    id
}

fn a_question_survives_kill_9_and_takes_one_valid_answer(sandbox: Sandbox) {
    let fields = "{limit: number, due: date, plan: [gold, basic], note: {required: false}}";
    sandbox.write(
        "flows/terms.yaml",
        format!("steps: [ask: {{question: 'Terms of {{{{ input }}}}?', fields: {fields}}}]"),
    );
    let server = Server::start(&sandbox);
    let id = start_and_wait(&server, "terms", "7");
    server.process.kill();

    let server = Server::start(&sandbox);
    let question = &list_questions(&server)[0];
    assert_eq!(
        json!([question["run"], question["number"], question["question"], question["fields"][2]["choices"]]),
        json!([id, 1, "Terms of 7?", ["gold", "basic"]])
    );
    let valid =
        json!({"by": "Ana", "comment": "fine", "fields": {"limit": "1500", "due": "2027-03-01", "plan": "gold"}});
    for (name, value) in [("limit", "1.500"), ("due", ""), ("plan", "silver"), ("unknown", "1")] {
        let mut invalid = valid.clone();
        invalid["fields"][name] = value.into();
        send_answer(&server, &id, 1, invalid).problem(422, &format!("`{name}`"));
    }
    send_answer(&server, &id, 1, json!({})).problem(400, "`approve`");
    send_answer(&server.anonymous(), &id, 1, valid.clone()).problem(401, "");
    send_answer(&server, &id, 2, valid.clone()).problem(409, "not open");
    send_answer(&server, &id, 1, valid.clone()).json(200);
    send_answer(&server, &id, 1, valid).problem(409, "not open");

    let value = json!({"limit": 1500, "due": "2027-03-01", "plan": "gold", "note": null});
    let expected = json!({"success": true, "value": value, "by": "Ana (RETOMA_TOKEN)", "comment": "fine"});
    assert_eq!(server.wait_for(&id, "SUCCEEDED")["output"], expected);
    assert!(server.get(&format!("/api/runs/{id}/events")).body.contains(r#""by":"Ana (RETOMA_TOKEN)""#));
    assert!(list_questions(&server).is_empty());
}

fn open_questions_are_paged(sandbox: Sandbox) {
    let server = Server::start(sandbox.write("flows/approve.yaml", APPROVE));
    let mut ids = ["1", "2", "3"].map(|input| start_and_wait(&server, "approve", input));
    ids.sort();
    let get_runs =
        |page: &Value| Value::from_iter(page["questions"].as_array().unwrap().iter().map(|q| q["run"].clone()));
    let first = server.get("/api/questions?limit=2").json(200);
    let second = server.get(&format!("/api/questions?limit=2&cursor={}", first["next"].as_str().unwrap())).json(200);
    assert_eq!(json!([get_runs(&first), get_runs(&second), second["next"]]), json!([ids[..2], ids[2..], null]));
    assert_eq!(get_runs(&server.get(&format!("/api/runs/{}/questions", ids[1])).json(200)), json!([ids[1]]));
    let foreign_cursor = format!("/api/runs/{}/questions?cursor={}.5", ids[1], ids[0]);
    assert!(!server.get(&foreign_cursor).body.contains(&ids[0]));
}

#[test]
fn a_rejection_fails_the_run_and_a_resume_asks_again() {
    let sandbox = on_sqlite();
    let server = Server::start(sandbox.write("flows/approve.yaml", APPROVE));
    let id = start_and_wait(&server, "approve", "1");
    send_answer(&server, &id, 1, json!({"approve": false, "comment": "too much"})).json(200);
    let error = &server.wait_for(&id, "FAILED")["error"];
    assert_eq!(json!([error["kind"], error["error"]]), json!(["rejected", "rejected by RETOMA_TOKEN: too much"]));

    server.post(&format!("/api/runs/{id}/resume"), "").json(202);
    assert_eq!(wait_for_waits(&server, &id, 1)[0]["question"], 2);
    send_answer(&server, &id, 1, json!({"approve": true})).problem(409, "not open");
    send_answer(&server, &id, 2, json!({"approve": true})).json(200);
    server.wait_for(&id, "SUCCEEDED");
}

#[test]
fn a_timeout_or_a_cancel_closes_the_question() {
    let sandbox = on_sqlite();
    let expiring = "{ask: 'Approve?', timeout: 100ms, on_error: {limit: 1, at_limit: next}}";
    sandbox.write("flows/expires.yaml", format!("steps: [{expiring}, wait: {{signal: end}}]"));
    let server = Server::start(sandbox.write("flows/approve.yaml", APPROVE));
    let (expired, cancelled) = (server.start("expires"), start_and_wait(&server, "approve", "1"));
    retoma_testkit::wait_until("the question expires", || wait_for_waits(&server, &expired, 1)[0]["signal"] == "end");
    server.post(&format!("/api/runs/{cancelled}/cancel"), "").json(200);
    assert!(list_questions(&server).is_empty());
    for id in [expired, cancelled] {
        send_answer(&server, &id, 1, json!({"approve": true})).problem(409, "not open");
    }
}

#[test]
fn of_two_answers_on_two_nodes_the_accepted_one_decides() {
    let sandbox = on_postgres();
    sandbox.write("flows/approve.yaml", APPROVE);
    let nodes = [(); 2].map(|()| sandbox.spawn(&SERVE)).map(Server::ready);
    for _ in 0..10 {
        let id = start_and_wait(&nodes[0], "approve", "1");
        let path = format!("/api/runs/{id}/questions/1");
        let streams = [0, 1].map(|index| nodes[index].send("POST", &path, &json!({"approve": index == 0}).to_string()));
        let expected = match streams.map(|stream| stream.and_then(Answer::read).unwrap().status) {
            [200, 409] => "SUCCEEDED",
            [409, 200] => "FAILED",
            other => panic!("the answers got {other:?}"),
        };
        nodes[1].wait_for(&id, expected);
    }
}
