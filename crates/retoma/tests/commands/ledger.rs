//! Items and writes: listing them, resolving them and correcting them, counted at the receiver.

use crate::support::Sandbox;
use crate::{on_both_stores, paths, using, wait_for_calls};
use retoma_testkit::{Reply, Upstream};
use serde_json::{Value, json};

const INVOICES: &str = "Invoices\n\nid;amount\nA;10\nB;-5\n\nC;30\n";

fn create_flow(api: &Upstream, options: &str) -> String {
    let post = "{id: pay, http: {method: POST, url: '{api}/{item.id}', body: '{item}'}}";
    using(api, &format!("steps: [for_each: {{rows: in.csv, keep_going: true, {options} steps: [{post}]}}]"))
}

/// Refuses a negative amount, and accepts any other.
fn start_receiver() -> Upstream {
    let api = Upstream::start();
    api.handle_others(|request| match request.text().contains('-') {
        true => Reply::json(json!({"detail": "amount must be positive"})).with_status(422),
        false => Reply::status(201),
    });
    api
}

fn list(sandbox: &Sandbox, command: &str, field: &str) -> Value {
    let records = sandbox.retoma(&[command, &sandbox.last_run(), "--json"]).expect(0, &[]).json();
    records.as_array().unwrap().iter().map(|record| record[field].clone()).collect()
}

#[test]
fn items_have_their_source_rows_and_the_reason_of_the_server() {
    for sandbox in on_both_stores() {
        sandbox
            .write("in.csv", INVOICES)
            .run(&create_flow(&start_receiver(), ""))
            .expect(4, &["row 5", "must be positive"]);
        assert_eq!(list(&sandbox, "items", "label"), json!(["row 4", "row 5", "row 7"]));
        let run = sandbox.last_run();
        sandbox.retoma(&["items", &run]).expect(0, &["2 succeeded, 1 failed", "answered 422: amount must be positive"]);
        sandbox.retoma(&["discard", &run, "--item", "row 5"]).expect(0, &["SUCCEEDED"]);
        assert_eq!(list(&sandbox, "items", "status"), json!(["succeeded", "discarded", "succeeded"]));
    }
}

#[test]
fn an_export_is_corrected_and_only_its_items_are_sent() {
    for sandbox in on_both_stores() {
        let api = start_receiver();
        sandbox
            .write("in.csv", INVOICES)
            .run(&create_flow(&api, "key: '{item.id}', report: report.csv,"))
            .expect(4, &[]);
        let (run, read) = (sandbox.last_run(), |name| std::fs::read_to_string(sandbox.path(name)).unwrap());
        for file in ["failed.xlsx", "failed.csv"] {
            sandbox.retoma(&["items", &run, "--status", "failed", "--out", file]).expect(0, &["wrote 1 item"]);
        }
        sandbox.resume(&["--items", "failed.xlsx"]).expect(4, &[]);
        sandbox.write("new.csv", "id,amount\nD,1\n").resume(&["--items", "new.csv"]).expect(2, &["row 2", "`D`"]);
        sandbox
            .write("failed.csv", read("failed.csv").replace("-5", "5"))
            .resume(&["--items", "failed.csv"])
            .expect(0, &[]);

        assert_eq!(
            (paths(&api).as_str(), api.calls()[4].json()),
            ("/A /B /C /B /B", json!({"id": "B", "amount": "5"}))
        );
        assert!(
            read("report.csv")
                .ends_with("id,amount,status,reason\r\nA,10,succeeded,\r\nB,5,succeeded,\r\nC,30,succeeded,\r\n")
        );
    }
}

#[test]
fn an_answer_names_its_write_and_a_stale_one_is_refused() {
    for sandbox in on_both_stores() {
        let (sandbox, api) = (sandbox.env("USER", "night-shift"), Upstream::start());
        api.handle_others(|_| Reply::status(500));
        sandbox.write("in.csv", INVOICES).run(&create_flow(&api, "key: '{item.id}',")).expect(4, &["rejected_if"]);
        sandbox.resume(&["--skip"]).expect(2, &["3 writes", "--all"]);
        sandbox.resume(&["--write", "2.1", "--repeat"]).expect(4, &[]);
        sandbox.resume(&["--write", "2.1", "--repeat"]).expect(2, &["stale"]);
        sandbox.resume(&["--item", "A", "--skip"]).expect(4, &[]);

        assert_eq!(paths(&api), "/A /B /C /B");
        assert_eq!(list(&sandbox, "writes", "outcome"), json!(["applied", "in_doubt", "in_doubt"]));
        assert_eq!(list(&sandbox, "writes", "resolved_by"), json!(["night-shift", "night-shift", null]));
        assert_eq!(list(&sandbox, "writes", "key")[1], api.calls()[3].header("idempotency-key").unwrap());
    }
}

#[test]
fn a_verify_that_is_added_afterwards_resolves_every_doubt() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/A", [Reply::status(500)])
        .on("/B", [Reply::status(500), Reply::status(201)])
        .on("/C", [Reply::status(201)]);
    api.on("/find/A", [Reply::json(true.into())]).on("/find/B", [Reply::json(false.into())]);
    let flow = create_flow(&api, "key: '{item.id}',");
    sandbox.write("in.csv", INVOICES).run(&flow).expect(4, &[]);
    let verify = "verify: {after: 0, steps: [http: '{api}/find/{item.id}'], found: message.body}, id: pay";
    sandbox.write("flow.yaml", flow.replace("id: pay", verify)).resume(&["--flow", "flow.yaml"]).expect(0, &[]);

    assert_eq!(paths(&api), "/A /B /C /find/A /find/B /B");
    assert_eq!(list(&sandbox, "writes", "resolved_by"), json!(["verify", "verify", null]));
}

#[test]
fn a_cancel_leaves_every_item_true_and_the_batch_can_be_resumed() {
    for sandbox in on_both_stores() {
        let api = start_receiver();
        api.on("/C", [Reply::hang()]);
        let process = sandbox.write("in.csv", format!("{INVOICES}D;40\n")).start(&create_flow(&api, ""));
        wait_for_calls(&api, 3);
        process.signal(libc::SIGINT);
        process.wait().expect(130, &[]);
        assert_eq!(list(&sandbox, "items", "status"), json!(["succeeded", "failed", "in_doubt", "pending"]));

        sandbox.resume(&["--item", "2", "--skip"]).expect(4, &[]);
        assert_eq!(list(&sandbox, "items", "status"), json!(["succeeded", "failed", "succeeded", "succeeded"]));
        assert_eq!(paths(&api), "/A /B /C /D");
    }
}

#[test]
fn an_old_run_cannot_send_what_a_later_one_has_delivered() {
    for sandbox in on_both_stores() {
        let api = start_receiver();
        let flow = create_flow(&api, "key: '{item.id}', deduplicate: true,");
        sandbox.write("in.csv", INVOICES).run(&flow).expect(4, &[]);
        let old_run = sandbox.last_run();
        sandbox.write("in.csv", INVOICES.replace("-5", "5") + "B;6\n").run(&flow).expect(4, &["repeats that of row 5"]);
        assert_eq!(list(&sandbox, "items", "status"), json!(["skipped", "succeeded", "skipped", "failed"]));

        sandbox.retoma(&["resume", &old_run, "--keep-items"]).expect(0, &["1 skipped"]);
        assert_eq!(paths(&api), "/A /B /C /B");
    }
}

#[test]
fn two_processes_with_one_file_send_each_key_once() {
    for sandbox in on_both_stores() {
        let api = start_receiver();
        let rows: String = (0..60).map(|id| format!("{id},1\n")).collect();
        let flow = create_flow(&api, "key: '{item.id}', deduplicate: true, concurrency: 4,");
        sandbox.write("in.csv", format!("id,amount\n{rows}")).write("flow.yaml", flow);
        for process in [(); 2].map(|()| sandbox.spawn(&["run", "flow.yaml"])) {
            let output = process.wait();
            assert!(matches!(output.code, Some(0 | 4)), "{output:?}");
        }
        assert_eq!(Vec::from_iter((0..60).map(|id| api.calls_to(&format!("/{id}")).len())), [1; 60]);
    }
}

#[test]
fn sensitive_cells_are_masked_in_every_listing_and_survive_a_correction() {
    let (sandbox, api) = (Sandbox::new(), start_receiver());
    let flow = format!("sensitive: [cpf]\n{}", create_flow(&api, "key: '{item.id}', report: report.csv,"));
    sandbox.write("in.csv", "id,amount,cpf\nA,-1,52998224725\n").run(&flow).expect(4, &[]);
    let report = std::fs::read_to_string(sandbox.path("report.csv")).unwrap();
    assert!(report.contains("A,-1,•••,failed"), "{report}");
    assert_eq!(list(&sandbox, "items", "item")[0]["cpf"], "•••");

    sandbox.write("fixed.csv", report.replace("-1", "1")).resume(&["--items", "fixed.csv"]).expect(0, &[]);
    assert_eq!(api.calls()[1].json(), json!({"id": "A", "amount": "1", "cpf": "52998224725"}));
    assert_eq!(list(&sandbox, "items", "item")[0]["cpf"], "•••");
}

#[test]
fn a_key_that_has_lost_its_zeros_is_matched_and_is_not_sent_as_new() {
    for sandbox in on_both_stores() {
        let api = start_receiver();
        let flow = create_flow(&api, "key: '{item.id}', deduplicate: true,");
        sandbox.write("in.csv", "id,amount\n001,1\n002,-2\n").run(&flow).expect(4, &[]);
        sandbox.write("saved.csv", "id,amount\n1,1\n2,2\n").resume(&["--items", "saved.csv"]).expect(0, &[]);
        sandbox.write("in.csv", "id,amount\n1,1\n3,3\n").run(&flow).expect(4, &["other leading zeros"]);
        assert_eq!(paths(&api), "/001 /002 /002 /3");
    }
}

#[test]
fn a_key_that_is_discarded_in_doubt_is_skipped_later_unless_it_is_released() {
    for sandbox in on_both_stores() {
        let api = start_receiver();
        api.on("/A", [Reply::status(500)]).on("/B", [Reply::status(500), Reply::status(201)]);
        let flow = create_flow(&api, "key: '{item.id}', deduplicate: true,");
        sandbox.write("in.csv", "id\nA\nB\n").run(&flow).expect(4, &[]);
        sandbox.retoma(&["discard", &sandbox.last_run(), "--item", "A"]).expect(0, &["--release"]);
        sandbox.retoma(&["discard", &sandbox.last_run(), "--item", "B", "--release"]).expect(0, &[]);

        sandbox.run(&flow).expect(0, &[]);
        assert_eq!(paths(&api), "/A /B /B");
        assert!(list(&sandbox, "items", "reason")[0].as_str().unwrap().starts_with("discarded in run"));
    }
}

#[test]
fn an_export_replaces_only_an_export_and_its_repeated_keys_are_ignored() {
    let (sandbox, api) = (Sandbox::new(), start_receiver());
    sandbox.write("in.csv", "id,amount\nA,-1\nA,2\n").run(&create_flow(&api, "key: '{item.id}',")).expect(4, &[]);
    let export = |file| sandbox.retoma(&["items", &sandbox.last_run(), "--out", file]);
    export("in.csv").expect(2, &["not an export"]);
    export("out.csv").expect(0, &[]);
    export("out.csv").expect(0, &[]);

    let corrected = std::fs::read_to_string(sandbox.path("out.csv")).unwrap().replace("-1", "1");
    sandbox.write("out.csv", corrected).resume(&["--items", "out.csv"]).expect(4, &[]);
    assert_eq!(list(&sandbox, "items", "status"), json!(["succeeded", "failed"]));
}

#[test]
fn a_correction_that_comes_after_a_write_is_named_in_the_reason() {
    let (sandbox, api) = (Sandbox::new(), start_receiver());
    api.on("/open", [Reply::status(500)]);
    let steps = "[{id: open, save: account, http: {method: POST, url: '{api}/open', body: '{item}'}},
        {http: {method: POST, url: '{api}/{account.body.id}', body: '{item}'}}]";
    let flow = format!("steps: [for_each: {{rows: in.csv, key: '{{item.id}}', keep_going: true, steps: {steps}}}]");
    sandbox.write("in.csv", "id,amount\nA,-1\n").run(&using(&api, &flow)).expect(4, &[]);
    sandbox.resume(&["--skip", "--output", r#"{"body": {"id": 7}}"#]).expect(4, &[]);
    sandbox.write("in.csv", "id,amount\nA,1\n").resume(&["--items", "in.csv"]).expect(0, &["not sent again"]);

    assert_eq!(paths(&api), "/open /7 /7");
    assert!(
        list(&sandbox, "items", "reason")[0].as_str().unwrap().contains("`open` had written before the correction")
    );
}

#[test]
fn a_number_from_a_workbook_takes_the_decimal_comma_of_its_column() {
    let (sandbox, api) = (Sandbox::new(), start_receiver());
    sandbox.run("steps: [write: {path: fixed.xlsx, rows: [{id: B, amount: 12.345}]}]").expect(0, &[]);
    sandbox.write("in.csv", "id;amount\nA;10,50\nB;-5\n").run(&create_flow(&api, "key: '{item.id}',")).expect(4, &[]);
    sandbox.resume(&["--items", "fixed.xlsx"]).expect(0, &[]);
    assert_eq!(api.calls()[2].json(), json!({"id": "B", "amount": "12,345"}));
}

#[test]
fn a_retry_warns_that_the_output_of_later_steps_is_stale() {
    let (sandbox, api) = (Sandbox::new(), start_receiver());
    let flow = create_flow(&api, "key: '{item.id}',");
    let flow = flow.replace("}]}]", "}]}, {id: totals, write: {path: totals.csv, rows: [{count: 1}]}}]");
    sandbox.write("in.csv", INVOICES).run(&flow).expect(4, &[]);
    sandbox
        .write("new.csv", "id,amount\nB,5\n")
        .resume(&["--items", "new.csv"])
        .expect(0, &["`totals` wrote or sent lacks"]);
}

#[test]
fn writes_that_a_kill_interrupts_do_not_count_as_an_outage() {
    let (sandbox, api) = (Sandbox::new(), Upstream::start());
    api.on("/A", [Reply::hang()]).on("/B", [Reply::hang()]).on("/C", [Reply::status(201)]);
    let process =
        sandbox.write("in.csv", INVOICES).start(&create_flow(&api, "concurrency: 2, max_failed_in_a_row: 2,"));
    wait_for_calls(&api, 2);
    process.kill();
    sandbox.resume(&[]).expect(4, &[]);
    assert_eq!(list(&sandbox, "items", "status"), json!(["in_doubt", "in_doubt", "succeeded"]));
}
