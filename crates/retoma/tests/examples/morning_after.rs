//! Follows docs/recipes/morning-after.md, and counts at the receiver.

use crate::practice::Practice;
use crate::text_of;

#[test]
fn each_of_2000_invoices_arrives_once() {
    let (practice, flow) = (Practice::new(1), "morning-after/invoices.yaml");
    let sandbox = &practice.sandbox;
    practice.start(flow).wait().expect(4, &["1975 succeeded, 20 failed, 5 in doubt"]);
    let run = sandbox.last_run();
    let listing = sandbox.retoma(&["items", &run, "--status", "failed", "--out", "failed.csv"]);
    listing.expect(0, &["20 failed    key INV-37: POST /api/invoices answered 422: amount must be positive"]);

    sandbox.resume(&["--item", "INV-400", "INV-800", "INV-1200", "--skip"]).expect(4, &[]);
    sandbox.resume(&["--item", "INV-1600", "INV-2000", "--repeat"]).expect(4, &[]);
    sandbox.write("failed.csv", text_of(sandbox.path("failed.csv")).replace(",-", ","));
    sandbox.resume(&["--items", "failed.csv"]).expect(0, &[]);
    practice.start(flow).wait().expect(0, &["2000 skipped"]);

    let (mut booked, mut expected) =
        (practice.portal.get_invoices(), Vec::from_iter((1..=2000).map(|n| format!("INV-{n}"))));
    booked.sort();
    expected.sort();
    assert_eq!(booked, expected);
}
