//! The items and writes of a run, through the API.

use crate::harness::{Server, on_sqlite};
use retoma_testkit::{Reply, Upstream};
use serde_json::{Value, json};

#[test]
fn items_and_writes_are_paged_resolved_corrected_and_discarded() {
    let (sandbox, api) = (on_sqlite(), Upstream::start());
    api.handle_others(|request| Reply::status(request.json()["status"].as_u64().unwrap() as u16));
    let post = format!("http: {{method: POST, url: '{}', body: '{{item}}'}}", api.url("/{item.id}"));
    let batch = format!("items: '{{{{ input }}}}', key: '{{item.id}}', keep_going: true, steps: [{post}]");
    let server = Server::start(sandbox.write("flows/pay.yaml", format!("steps: [for_each: {{{batch}}}]")));
    let input =
        [("a", 201), ("b", 422), ("c", 422), ("d", 500)].map(|(id, status)| json!({"id": id, "status": status}));
    let run = server.post("/api/flows/pay/runs?wait=true", &json!(input).to_string()).json(200);
    let get_url = |path: &str| format!("/api/runs/{}/{path}", run["id"].as_str().unwrap());
    let get = |path: &str| server.get(&get_url(path)).json(200);
    let post = |path: &str, body: Value| server.post(&get_url(path), &body.to_string());

    let first_page = get("items?status=failed&limit=1");
    let second_page = get(&format!("items?status=failed&limit=1&cursor={}", first_page["next"].as_str().unwrap()));
    assert_eq!(
        json!([first_page["items"][0]["key"], second_page["items"][0]["key"], second_page["next"]]),
        json!(["b", "c", null])
    );
    assert_eq!(get("causes")["causes"][0]["count"], 2);
    assert!(server.get(&get_url("export/csv?status=in_doubt")).body.contains("d,500,in_doubt,"));

    let answer = json!({"skip": true, "writes": [get("writes?outcome=in_doubt")["writes"][0]["id"]]});
    post("resume?wait=true", answer.clone()).json(200);
    post("resume", answer).problem(409, "stale");
    post("resume", json!({"items": []})).problem(400, "empty");
    post("resume?wait=true", json!({"items": ["b"], "rows": [{"id": "b", "status": 201}]})).json(200);
    let result = post("discard", json!({"items": ["c"]})).json(200);
    assert_eq!(
        json!([result["status"], result["items"]["succeeded"], result["items"]["discarded"]]),
        json!(["SUCCEEDED", 3, 1])
    );
    assert_eq!(Vec::from_iter(api.calls().iter().map(|call| call.path().to_owned())), ["/a", "/b", "/c", "/d", "/b"]);
}
