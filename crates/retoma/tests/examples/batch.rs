use crate::support::Sandbox;
use crate::{example, text_of};

#[test]
fn shows_a_retry_a_recovery_route_and_a_captured_failure() {
    let sandbox = Sandbox::new();
    let ran = sandbox.retoma(&["run", &example("batch/batch.yaml"), "--json"]);
    ran.expect(0, &["make_prices", "2 of 3", "no price for Doohickey"]);

    let output = &ran.json()["output"];
    assert_eq!(output["rejected"][0]["number"], "1005");
    let file = sandbox.path(output["file"].as_str().unwrap());
    assert!(file.starts_with(sandbox.path("store")), "{}", file.display());
    let posted = text_of(file);
    let totals = Vec::from_iter(posted.lines().map(|line| line.rsplit(',').next().unwrap()));
    assert_eq!(totals, ["total", "59.70", "104.35", "30.00", "238.80", "417.40"]);
}
