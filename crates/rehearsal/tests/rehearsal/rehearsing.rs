//! What a rehearsal finds in a careless flow, and does not find in its careful twin.

use crate::support::{Directory, assert_says, program};
use retoma_rehearsal::{Fault, GoodPath, Player, Rehearsal, Row, Saving, Scenario, rehearse, test};
use retoma_script::Scripts;
use serde_json::json;
use std::sync::Arc;

trials!(
    each_fault_of_a_write_has_its_row,
    a_repeated_container_doubles_a_finished_write,
    verify_is_taken_to_tell_the_truth,
    a_notice_for_each_attempt_is_no_doubled_write,
    a_cycle_is_told_from_a_limiter_that_merely_comes_first,
    a_swallowed_failure_is_unnoticed_unless_somebody_is_told,
    worst_cases_go_through_nested_policies,
    a_history_gives_the_good_path,
    an_effect_that_a_saga_does_not_undo_is_reported,
    waits_questions_and_assertions_of_a_saga_are_failed,
    a_path_that_fails_is_refused,
    every_row_saves_as_a_test_that_passes,
);

const PAY: &str = "id: pay, http: {method: POST, url: 'https://bank.test'}";
const GET: &str = "id: get, http: 'https://bank.test'";

async fn rehearsed(flow: &str, scripts: &Scripts) -> Rehearsal {
    fn can_be_spawned<F: Send>(future: F) -> F {
        future
    }
    can_be_spawned(rehearse(program(flow), GoodPath::default(), scripts)).await.unwrap()
}

fn row<'a>(rehearsal: &'a Rehearsal, step: &str, fault: Fault) -> &'a Row {
    rehearsal.rows.iter().find(|row| row.step == step && row.fault == fault).unwrap()
}

async fn each_fault_of_a_write_has_its_row(scripts: &Scripts) {
    let rehearsal =
        rehearsed(&format!("alerts: {{to: ops@example.com, when: failed}}\nsteps: [{{{PAY}}}]"), scripts).await;
    let table = "\
#  step  fault                   run ends          calls  time  told             finding
1  pay   fails once              SUCCEEDED         2      5s    nobody
2  pay   always fails            FAILED            3      10s   ops@example.com
3  pay   times out               FAILED, in doubt  1      30s   ops@example.com
4  pay   loses its reply         FAILED, in doubt  1      0s    ops@example.com
5  pay   takes effect, then 500  FAILED, in doubt  1      0s    ops@example.com
6  pay   crash before            FAILED, in doubt  0      0s    ops@example.com
7  pay   crash after             FAILED, in doubt  1      0s    ops@example.com

worst case  calls  time
pay         3      1m40s
";
    assert_says(&rehearsal.render(), &[table, "Sound."]);
    assert_eq!(json!(rehearsal)["rows"][3]["fault"], "lost_reply");
}

async fn an_effect_that_a_saga_does_not_undo_is_reported(scripts: &Scripts) {
    let create_flow = |extra: &str| format!("steps: [{{saga: [{{{PAY}{extra}}}, {{{GET}}}]}}]");
    let careless = rehearsed(&create_flow(""), scripts).await;
    assert_eq!(row(&careless, "get", Fault::Always).standing, ["pay"]);
    assert!(row(&careless, "get", Fault::Once).is_sound());
    assert_says(&careless.render(), &["STANDING pay", "Not sound", "1 with an effect left standing"]);
    assert!(rehearsed(&create_flow(", allow: standing_effect"), scripts).await.is_sound());

    let careful =
        rehearsed(&create_flow(", compensate: [{http: {method: POST, url: 'https://bank.test/r'}}]"), scripts).await;
    assert!(careful.is_sound() && careful.is_complete && row(&careful, "get", Fault::Always).standing.is_empty());
    let in_doubt = row(&careful, "pay", Fault::LostReply);
    assert!(in_doubt.held && in_doubt.standing == ["pay"]);
}

async fn waits_questions_and_assertions_of_a_saga_are_failed(scripts: &Scripts) {
    let steps = "{id: paid, wait: {signal: paid}, timeout: 1h, on_error: {limit: 1}}, {id: approve, ask: Ok?}, {id: sure, assert: 'true'}";
    let rehearsal = rehearsed(&format!("steps: [{{saga: [{{{PAY}}}, {steps}]}}]"), scripts).await;
    for (step, fault) in [("paid", Fault::Timeout), ("approve", Fault::Rejected), ("sure", Fault::Always)] {
        assert_eq!(row(&rehearsal, step, fault).standing, ["pay"], "{step}");
    }
    assert_eq!(row(&rehearsal, "approve", Fault::Timeout).ending(), "never");
}

async fn a_repeated_container_doubles_a_finished_write(scripts: &Scripts) {
    let careless = rehearsed(&format!("steps: [{{retry: {{on_process: [{{{PAY}}}, {{{GET}}}]}}}}]"), scripts).await;
    assert!(!careless.is_sound());
    assert_eq!(row(&careless, "get", Fault::Once).doubled, ["pay"]);
    assert!(row(&careless, "pay", Fault::LostReply).is_sound());
    let in_batch =
        format!("steps: [{{for_each: {{items: [a, a], steps: [{{{PAY}}}, {{retry: {{on_process: [{{{GET}}}]}}}}]}}}}]");
    assert!(rehearsed(&in_batch, scripts).await.is_sound());
}

async fn verify_is_taken_to_tell_the_truth(scripts: &Scripts) {
    let flow = format!(
        "steps:
          - browser: {{open: 'https://bank.test'}}
          - block: [{{id: next, browser: {{click: '#next'}}}}, {{id: send, browser: {{click: '#send'}}}}]
            effect: write
            on_error: {{}}
            verify: {{steps: [{{id: look, http: 'https://bank.test'}}], found: message.body.orders > 0}}
          - {{{PAY}, verify: {{steps: [], found: false}}}}"
    );
    let rehearsal = rehearsed(&flow, scripts).await;
    assert!(rehearsal.is_sound() && rehearsal.not_reached == ["look"], "{}", rehearsal.render());
    let faults =
        [("send", Fault::Once), ("send", Fault::LostReply), ("pay", Fault::CrashBefore), ("pay", Fault::CrashAfter)];
    let rows = faults.map(|(step, fault)| row(&rehearsal, step, fault));
    assert_eq!(rows.map(|row| (row.calls, row.ending() == "SUCCEEDED")), [(7, true), (5, true), (4, true), (4, true)]);
}

async fn a_notice_for_each_attempt_is_no_doubled_write(scripts: &Scripts) {
    let flow = format!(
        "steps: [{{retry: {{on_process: [{{{GET}}}], on_exception: [{{mail: {{to: ana@example.com, text: x}}}}]}}}}]"
    );
    let rehearsal = rehearsed(&flow, scripts).await;
    assert!(rehearsal.is_sound());
    assert_eq!(row(&rehearsal, "get", Fault::Always).told, ["ana@example.com"]);
}

async fn a_cycle_is_told_from_a_limiter_that_merely_comes_first(scripts: &Scripts) {
    let limited = |policy: &str| format!("limits: {{exceptions: 2}}\nsteps: [{{{GET}, on_error: {policy}}}]");
    for (flow, is_cycle) in [
        (format!("steps: [{{{GET}, on_error: {{limit: 0}}}}]"), true),
        (limited("{at_limit: {goto: get}}"), true),
        (limited("{}"), false),
    ] {
        let rehearsal = rehearsed(&flow, scripts).await;
        let always = row(&rehearsal, "get", Fault::Always);
        assert!(always.ending().starts_with("TERMINATED"));
        assert_eq!([always.cycle, !rehearsal.is_sound(), rehearsal.worst_cases[0].unbounded], [is_cycle; 3], "{flow}");
    }
}

async fn a_swallowed_failure_is_unnoticed_unless_somebody_is_told(scripts: &Scripts) {
    let flow = format!(
        "steps: [{{retry: {{on_process: [{{{PAY}}}]}}}}, {{id: sum, script: 'return 1;', on_error: {{at_limit: next}}}}]"
    );
    let unnoticed = |rehearsal: Rehearsal| -> Vec<_> {
        rehearsal
            .rows
            .into_iter()
            .filter(|row| row.unnoticed)
            .map(|row| format!("{} {}", row.step, row.fault))
            .collect()
    };
    assert_eq!(
        unnoticed(rehearsed(&flow, scripts).await),
        ["pay always fails", "pay crash before", "sum always fails"]
    );
    let with_more = format!("steps: [{{retry: {{on_process: [{{{PAY}}}, {{{GET}}}]}}}}]");
    assert!(row(&rehearsed(&with_more, scripts).await, "pay", Fault::LostReply).unnoticed);
    let verified =
        format!("steps: [{{block: [{{{PAY}}}, {{{GET}}}], effect: write, verify: {{steps: [], found: true}}}}]");
    assert!(!row(&rehearsed(&verified, scripts).await, "get", Fault::Always).unnoticed);
    assert!(unnoticed(rehearsed(&format!("alerts: {{to: ops@example.com}}\n{flow}"), scripts).await).is_empty());
}

async fn worst_cases_go_through_nested_policies(scripts: &Scripts) {
    let flow = format!(
        "steps:
          - for_each:
              items: [a, b]
              keep_going: true
              steps:
                - retry: {{max_attempts: 4, timeout: 0, fail_on_error: true, on_process: [{{{GET}, timeout: 10s}}]}}
                  on_error: {{limit: 2, interval: 1m}}"
    );
    let worst = &rehearsed(&flow, scripts).await.worst_cases[0];
    assert_eq!((worst.calls, worst.millis), (8, 8 * 10_000 + 60_000));
}

async fn a_history_gives_the_good_path(scripts: &Scripts) {
    let flow = program(&format!(
        "steps:
          - {{{GET}, if: input.go}}
          - assert: message.body.open
          - {{id: sheet, for_each: {{rows: a.csv, steps: [{{{PAY}, if: message.due}}]}}}}"
    ));
    let rows = vec![json!({"due": true}); 50];
    let past = json!({"input": {"go": true}, "given": {"get": {"body": {"open": true}}, "sheet": {"rows": rows}, "pay": "ok"}});
    let past: Scenario = serde_json::from_value(past).unwrap();
    let mut player = Player::new(flow.clone(), &past, scripts, Saving::WhenNeeded);
    player.play().await.unwrap();
    let stored = player.trace.events.iter().map(|event| serde_json::from_str(&json!(event).to_string()).unwrap());

    let rehearsal = rehearse(flow, GoodPath::from_history(stored, past.input.clone()), scripts).await.unwrap();
    assert_eq!((row(&rehearsal, "pay", Fault::Once).calls, rehearsal.guessed.len()), (5, 0));
}

async fn a_path_that_fails_is_refused(scripts: &Scripts) {
    let flow = program(&format!("steps: [{{{GET}}}, {{id: use, log: '{{{{ message.body.name }}}}'}}]"));
    assert_says(
        &rehearse(flow, GoodPath::default(), scripts).await.unwrap_err(),
        &["ends FAILED", "use", "message.body.name"],
    );
}

async fn every_row_saves_as_a_test_that_passes(scripts: &Scripts) {
    let directory = Directory::new();
    let flow = format!(
        "steps: [{{block: [{{{PAY}, verify: {{steps: [], found: false}}}}, {{http: 'https://a.test/{{{{ input.id }}}}/{{{{ vars.v }}}}'}}], on_error: {{}}}}]"
    );
    let flow = Arc::new(retoma_host::load(&directory.file("pay.yaml", flow), &["v"]).unwrap().program);
    let tests = "tests: [{name: bad, expect: {status: FAILED}}, {name: good, input: {id: 7}, vars: {v: 'a: #b'}, given: {pay: {takes: 1s}}}]";
    let tests = directory.file("pay.test.yaml", tests);
    assert_says(&GoodPath::from_test_file(&tests, Some("goood")).unwrap_err(), &["did you mean `good`?"]);

    let rehearsal = rehearse(flow, GoodPath::from_test_file(&tests, None).unwrap(), scripts).await.unwrap();
    let saved: Vec<_> =
        (1..=14).map(|row| directory.file(&format!("{row}.test.yaml"), rehearsal.row_as_test(row).unwrap())).collect();
    assert_says(&test(&saved, scripts).await.unwrap().render(false), &["14 passed, 0 failed"]);
    assert_says(&rehearsal.row_as_test(8).unwrap(), &["writes: {\"pay\":2}"]);
    assert!(rehearsal.row_as_test(0).is_err() && rehearsal.row_as_test(15).is_err());
}
