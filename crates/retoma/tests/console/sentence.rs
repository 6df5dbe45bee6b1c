//! The panel's sentence, against real runs of the same step in each position.

use crate::harness::{Server, on_sqlite};
use retoma_testkit::{Reply, Upstream};
use serde_json::Value;

/// What a sentence claims of a step that always fails: its number of calls, the later steps that run, and the run's status.
fn read_claims(sentence: &str, is_in_doubt: bool, is_permanent: bool) -> (usize, &'static str) {
    let stops_at_once = is_permanent && sentence.contains("On a permanent error")
        || is_in_doubt && (sentence.contains("not sent again") || sentence.contains("never sent again"));
    let count = sentence.split_once("up to ").and_then(|(_, rest)| rest[..1].parse().ok());
    let endings = [
        ("ends the process", "FAILED"),
        ("sets the item aside", "PARTIAL"),
        ("goes on to the next step", "next"),
        ("goes to rescue", "rescue"),
        ("ends this attempt of", "handler"),
        ("passes the error to", "after"),
    ];
    let ending =
        endings.into_iter().find(|(words, _)| sentence.contains(words)).unwrap_or_else(|| panic!("{sentence}"));
    (count.filter(|_| !stops_at_once).unwrap_or(1), ending.1)
}

#[test]
fn the_sentence_is_true_for_each_position_policy_and_error() {
    let positions = [
        "STEPS",
        "[for_each: {items: [1], steps: STEPS}]",
        "[for_each: {items: [1], keep_going: true, steps: STEPS}]",
        "[retry: {max_attempts: 1, on_process: STEPS, on_exception: [log: handler]}]",
        "[{block: STEPS, on_error: {limit: 1, at_limit: next}}, log: after]",
        "[{set: {a: 1}, then: {goto: inner}}]",
    ];
    let policies = [
        "{limit: 1}",
        "{limit: 3, interval: 0}",
        "{limit: 3, interval: 0, fatal_if: error.permanent, at_limit: next}",
        "{limit: 2, interval: 1ms, backoff: {factor: 2}, at_limit: terminate}",
        "{limit: 2, interval: 0, at_limit: {goto: rescue}}",
    ];
    let errors = [("GET", 503), ("GET", 404), ("POST", 500)];
    let (sandbox, upstream, mut cases) = (on_sqlite(), Upstream::start(), Vec::new());
    for position in positions {
        for (policy, (method, status)) in policies.iter().flat_map(|policy| errors.map(|error| (policy, error))) {
            let name = format!("case{}", cases.len());
            upstream.on(&format!("/{name}"), [Reply::status(status)]);
            let url = upstream.url(&format!("/{name}"));
            let steps =
                format!("[{{id: subject, http: {{method: {method}, url: '{url}'}}, on_error: {policy}}}, log: next]");
            let inner = if position.contains("STEPS") { "[]" } else { &steps };
            let detours =
                format!("{{rescue: {{steps: [log: rescue], then: finish}}, inner: {{steps: {inner}, then: finish}}}}");
            sandbox.write(
                &format!("flows/{name}.yaml"),
                format!("steps: {}\ndetours: {detours}", position.replace("STEPS", &steps)),
            );
            cases.push((name, status));
        }
    }
    let server = Server::start(&sandbox);
    for (name, status) in cases {
        let page = server.get(&format!("/flows/{name}")).body;
        let link = page[..page.find("<strong>subject<").unwrap()]
            .rsplit_once("href=\"")
            .unwrap()
            .1
            .split(['"', '#'])
            .next()
            .unwrap();
        let form = server.get(&format!("/flows/{name}?{}", link.split_once('?').unwrap().1)).body;
        let sentence = form.split_once("</output>").unwrap().0.rsplit_once('>').unwrap().1;

        let run: Value = serde_json::from_str(&server.run_to_end(&name, "").body).unwrap();
        let events = server.get(&format!("/api/runs/{}/events", run["id"].as_str().unwrap())).json(200);
        let first_log = events["events"].as_array().unwrap().iter().find(|event| event["type"] == "log");
        let ending = first_log.map_or(&run["status"], |event| &event["text"]).as_str().unwrap();
        let actual = (upstream.calls_to(&format!("/{name}")).len(), ending);
        assert_eq!(actual, read_claims(sentence, status == 500, status == 404), "{name}: {sentence}");
    }
}
