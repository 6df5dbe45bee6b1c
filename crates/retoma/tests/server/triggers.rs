use crate::harness::{Latch, Server, on_both_stores, on_sqlite};
use crate::support::Sandbox;
use jiff::{SignedDuration, Timestamp};
use retoma_testkit::wait_until;
use serde_json::json;

on_both_stores!(cron_skips_times_while_the_last_run_is_live, missed_times_fire_once_or_never);

#[test]
fn a_webhook_answers_with_the_output_or_the_id() {
    let sandbox = on_sqlite();
    sandbox.write(
        "flows/adds.yaml",
        "triggers: {webhook: {public: true}}\nsteps: [assert: input.n, message: '{{ input.n + 1 }}']",
    );
    sandbox.write("flows/later.yaml", "triggers: {webhook: {public: true, reply: accepted}}\nsteps: [wait: 1h]");
    let server = Server::start(&sandbox);
    let caller = server.anonymous();
    assert_eq!(caller.post("/hooks/adds", r#"{"n": 1}"#).json(200), 2);
    let failed = caller.post("/hooks/adds", "").problem(500, "FAILED");
    server.wait_for(failed["id"].as_str().unwrap(), "FAILED");
    caller.post("/hooks/echo", "").problem(404, "no webhook `echo`");

    let from_api = server.header("Idempotency-Key", "1").start("later");
    let [first, second] = [(); 2].map(|()| caller.header("Idempotency-Key", "1").post("/hooks/later", "").id(202));
    assert!(first == second && first != from_api);
    server.wait_for(&first, "WAITING");
}

#[test]
fn a_webhook_with_a_secret_takes_nothing_else() {
    let sandbox = on_sqlite().env("HOOK", "the hook's secret");
    for (flow, secret) in [("guarded", "HOOK"), ("unset", "MISSING")] {
        sandbox.write(
            &format!("flows/{flow}.yaml"),
            format!("triggers: {{webhook: {{secret: {secret}}}}}\nsteps: [message: in]"),
        );
    }
    let server = Server::start(&sandbox);
    for caller in [server.anonymous(), server.bearer("the hook's"), server.clone()] {
        caller.post("/hooks/guarded", "").problem(401, "secret");
    }
    assert!(!server.bearer("").post("/hooks/unset", "").problem(500, "log").to_string().contains("MISSING"));
    assert_eq!(server.logged("`MISSING` is not set")["flow"], "unset");
    assert!(server.runs("").is_empty());
    assert_eq!(server.bearer("the hook's secret").post("/hooks/guarded", "").json(200), "in");
}

fn cron_skips_times_while_the_last_run_is_live(sandbox: Sandbox) {
    let latch = Latch::with_flow(&sandbox);
    sandbox.write("flows/held.yaml", latch.flow() + "triggers: {cron: {at: '* * * * * *'}}");
    sandbox.write("flows/overlaps.yaml", "triggers: {cron: {at: '* * * * * *', overlap: allow}}\nsteps: [wait: 1h]");
    let server = Server::start(&sandbox);
    assert_eq!(server.logged("cron time skipped")["flow"], "held");
    wait_until("runs overlap", || server.runs("flow=overlaps").len() >= 3);
    assert_eq!(server.runs("flow=held").len(), 1);
    latch.open();
    wait_until("it fires again", || server.runs("flow=held").len() >= 2);
}

/// Writes flows that are due at two seconds in a row, soon, in a zone that is not UTC. Gives the first.
pub fn due_soon(sandbox: &Sandbox, lead: i64, flows: &[(&str, &str)]) -> Timestamp {
    let first = Timestamp::from_second((Timestamp::now().as_second() + lead + 1) / 2 * 2).unwrap();
    let local = first.in_tz("Asia/Kathmandu").unwrap();
    let at = format!("{},{} {} {} * * *", local.second(), local.second() + 1, local.minute(), local.hour());
    for (name, missed) in flows {
        let cron = json!({"at": at, "zone": "Asia/Kathmandu", "missed": missed, "overlap": "allow"});
        sandbox.write(
            &format!("flows/{name}.yaml"),
            json!({"triggers": {"cron": cron}, "steps": [{"log": "due"}]}).to_string(),
        );
    }
    first
}

/// Writes a flow that fires each second. Triggers are seen to in order of name, and this one is last.
pub fn ticking(sandbox: &Sandbox) -> &Sandbox {
    sandbox.write("flows/ticks.yaml", "triggers: {cron: {at: '* * * * * *'}}\nsteps: [log: tick]")
}

pub fn wait_for_ticks(server: &Server, more: usize) {
    let before = server.runs("flow=ticks").len();
    wait_until("cron has ticked", || server.runs("flow=ticks").len() >= before + more);
}

fn missed_times_fire_once_or_never(sandbox: Sandbox) {
    ticking(&sandbox);
    // On a slow machine the times can come before the server has stopped, and are then set further off.
    let mut leads = [5, 15, 40].into_iter();
    let flows = [("made_up", "once"), ("skipped", "skip"), ("put_back", "once")];
    let fired = |server: &Server| flows.map(|(name, _)| server.runs(&format!("flow={name}")).len());
    let (first, fired_before) = loop {
        let first = due_soon(&sandbox, leads.next().unwrap(), &flows);
        let scheduled = std::fs::read(sandbox.path("flows/put_back.yaml")).unwrap();
        let server = Server::start(&sandbox);
        wait_for_ticks(&server, 1);
        sandbox.write("flows/put_back.yaml", "steps: [log: unscheduled]");
        wait_until("it has reloaded", || server.get("/api/flows").json(200)["flows"][2]["cron"].is_null());
        wait_for_ticks(&server, 2);
        let fired = fired(&server);
        server.stop().expect(0, &[]);
        sandbox.write("flows/put_back.yaml", scheduled);
        if Timestamp::now() < first {
            break (first, fired);
        }
    };
    wait_until("both times have passed", || Timestamp::now() > first + SignedDuration::from_secs(2));
    for _restart in 0..2 {
        let server = Server::start(&sandbox);
        wait_for_ticks(&server, 1);
        assert_eq!(fired(&server), [fired_before[0] + 1, fired_before[1], fired_before[2]]);
    }
}

#[test]
fn a_cron_flow_that_has_not_succeeded_in_time_raises_one_alert_across_nodes() {
    let (sandbox, receiver) = (crate::harness::on_postgres(), retoma_testkit::Upstream::start());
    receiver.on("/", [retoma_testkit::Reply::status(200)]);
    for (name, deadline, step) in [("late", "1s", "throw: no"), ("prompt", "50s", "log: ok")] {
        let alerts = format!("alerts: {{webhook: '{}', when: [terminated]}}", receiver.url("/"));
        let trigger = format!("triggers: {{cron: {{at: '* * * * * *', deadline: {deadline}}}}}");
        sandbox.write(&format!("flows/{name}.yaml"), format!("{alerts}\n{trigger}\nsteps: [{step}]"));
    }
    let nodes = [(); 2].map(|()| Server::start(&sandbox));
    wait_until("the alert is sent", || !receiver.calls().is_empty());
    let run_count = nodes[0].runs("flow=late").len();
    wait_until("more deadlines have passed", || nodes[0].runs("flow=late").len() > run_count + 3);
    let alerts: Vec<_> = receiver.calls().iter().map(|call| call.json()).collect();
    assert!(matches!(&alerts[..], [alert] if alert["occasion"] == "overdue" && alert["flow"] == "late"), "{alerts:?}");
}
