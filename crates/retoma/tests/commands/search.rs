//! Finding runs by label, item key and date.

use crate::on_both_stores;
use crate::support::Sandbox;
use serde_json::{Value, json};

const FLOW: &str = "sensitive: [pin]
labels: {order: '{{ input.number }}', customer: '{customer}', pin: '{{ input.pin }}', never: '{unset}'}
steps:
  - set: {customer: Açaí}
  - for_each: {items: ['NF-{{ input.number }}'], key: '{item}', steps: [log: a]}";

#[test]
fn runs_are_found_by_label_key_and_date() {
    for sandbox in on_both_stores() {
        sandbox.write("flow.yaml", FLOW);
        for input in [r#"{"number": 7, "pin": "open-sesame"}"#, r#"{"number": 8}"#] {
            sandbox.retoma(&["run", "flow.yaml", "--input", input]).expect(0, &[]);
        }
        let find = |filter: &[&str]| -> Vec<Value> {
            let runs = sandbox.retoma(&[&["runs", "--json"], filter].concat()).json();
            runs.as_array().unwrap().iter().map(|run| run["labels"].clone()).collect()
        };
        assert_eq!(find(&["--label", "7"]), [json!({"order": "7", "customer": "Açaí", "pin": "•••"})]);
        let cases: [(&[&str], &[&str]); 9] = [
            (&["--label", "AÇAÍ"], &["8", "7"]),
            (&["--label", "order=8"], &["8"]),
            (&["--label", "customer=8"], &[]),
            (&["--label", "open-sesame"], &[]),
            (&["--key", "NF-7"], &["7"]),
            (&["--key", "NF-8", "--label", "açaí", "--flow", "flow", "--status", "SUCCEEDED"], &["8"]),
            (&["--since", "2020-01-01", "--until", "2999-01-01T00:00:00Z"], &["8", "7"]),
            (&["--until", "2020-01-01"], &[]),
            (&["--since", "2999-01-01", "--label", "7"], &[]),
        ];
        for (filter, expected) in cases {
            assert_eq!(find(filter).iter().map(|labels| &labels["order"]).collect::<Vec<_>>(), expected, "{filter:?}");
        }
        sandbox.retoma(&["runs", "--since", "31/01/2027"]).expect(2, &["`since` must be a date"]);
    }
}

#[test]
fn a_label_that_needs_javascript_is_refused() {
    Sandbox::new().run("labels: {order: '{{ input.a + 1 }}'}\nsteps: []").expect(2, &["plain paths"]);
}

#[test]
fn a_corrected_flow_cannot_move_the_keys_to_another_name() {
    let sandbox = Sandbox::new();
    let flow = "steps: [for_each: {items: [a], key: '{item}', deduplicate: true, steps: [throw: no]}]";
    sandbox.write("fixed.yaml", flow).run(flow).expect(1, &[]);
    sandbox.resume(&["--flow", "fixed.yaml"]).expect(2, &["add `name: flow`"]);
}
