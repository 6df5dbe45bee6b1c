//! Random batches against a receiver that sometimes commits and then fails. The receiver is the oracle: once an
//! operator has given true answers, each item has arrived exactly once, and the ledger says so.

use crate::support::{compile, get_seed_count};
use fastrand::Rng;
use retoma_machine::{ItemStatus, ResumeRequest, Status, Verdict, WriteStatus};
use retoma_rehearsal::{Call, Player, Saving, Scenario};
use retoma_script::Scripts;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

trials!(true_answers_deliver_each_item_exactly_once);

const ITEM_COUNT: u64 = 5;
const MAX_RESUME_COUNT: usize = 60;

struct RandomBatch {
    flow: Value,
    called: Value,
    scenario: Value,
    write_count: usize,
}

pub fn pick(rng: &mut Rng, choices: Value) -> Value {
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

/// A POST with a volatile body, inside one of the ways to recover from its errors.
fn create_write(rng: &mut Rng, id: &str) -> Value {
    let volatile = pick(rng, json!(["{{ uuid() }}", "{{ Date.now() }}", "{{ Math.random() }}", "{count}", 1]));
    let body = json!({"item": "{item.id}", "tenant": "{tenant}", "volatile": volatile});
    let mut write = json!({"id": id, "http": {"method": "POST", "url": "https://api.test", "body": body}});
    if rng.u8(..4) == 0 {
        write["verify"] = json!({"after": "1s", "steps": [{"log": "look up"}], "found": "message"});
    }
    let total = |each: Value| json!({"mode": "total", "limit": 3, "each": each});
    let policy = pick(
        rng,
        json!([{"limit": 1}, {"limit": 3, "interval": "1s"}, total(json!({"goto": "log_in"})), total(json!({"goto": id}))]),
    );
    match rng.u8(..6) {
        0 => {
            json!({"retry": {"timeout": 0, "fail_on_error": true, "on_process": [write, {"message": {"success": true}}]}})
        }
        1 => json!({"block": [{"set": {"count": "{{ vars.count + 1 }}"}}, write], "on_error": {"interval": "1s"}}),
        2 if write["verify"].is_null() => json!({"block": [write], "effect": "write", "on_error": {"interval": "1s"}}),
        _ => {
            write["on_error"] = policy;
            write
        }
    }
}

impl RandomBatch {
    fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (write_count, nesting) = (rng.usize(1..=3), rng.u8(..3));
        let (mut steps, mut given) = (vec![json!({"set": {"count": "{{ vars.count + 1 }}"}})], Map::new());
        let faults = json!([
            "ok", "ok", {"takes": "2s"}, 422, 500, 503, "error_after", "refused", "lost", "timeout", "crash_before", "crash_after",
        ]);
        for id in (0..write_count).map(|number| format!("post{number}")) {
            steps.push(create_write(rng, &id));
            let outcomes = (0..rng.usize(..8)).map(|_| pick(rng, faults.clone())).chain([json!("ok")]);
            given.insert(if nesting == 0 { id } else { format!("called/{id}") }, outcomes.collect());
        }
        let items: Value = (0..ITEM_COUNT).map(|id| json!({"id": format!("k{id}")})).collect();
        let mut batch = json!({"items": items, "keep_going": rng.u8(..4) > 0, "max_failed_in_a_row": rng.u8(..5)});
        if rng.bool() {
            (batch["key"], batch["deduplicate"]) = ("{item.id}".into(), rng.bool().into());
        }
        if rng.bool() {
            batch["concurrency"] = rng.u8(1..4).into();
        }
        let create_flow = |steps: Value| {
            json!({"vars": {"count": 0}, "steps": [{"set": {"tenant": "acme"}}, {"block": steps}],
                   "detours": {"log_in": {"steps": [{"wait": "1s"}], "then": "retry"}}})
        };
        batch["steps"] =
            if nesting == 1 { json!([{"call": {"flow": "called.yaml", "input": "{item}"}}]) } else { json!(steps) };
        let (looping, unused) = (create_flow(json!([{"for_each": batch}])), json!({"steps": []}));
        let (flow, called) = match nesting {
            0 => (looping, unused),
            1 => (looping, create_flow([json!({"set": {"item": "{{ input }}"}})].into_iter().chain(steps).collect())),
            _ => (json!({"steps": [{"call": "called.yaml"}]}), looping),
        };
        let cancel_after = (rng.u8(..4) == 0).then(|| format!("{}s", rng.u8(1..20)));
        Self {
            flow,
            called,
            scenario: json!({"given": given, "honest_verify": true, "cancel_after": cancel_after}),
            write_count,
        }
    }
}

/// How often each step has written each item.
fn count_arrivals(calls: &[Call]) -> BTreeMap<(usize, u64), usize> {
    let mut counts = BTreeMap::new();
    for call in calls.iter().filter(|call| call.took_effect) {
        assert_eq!(
            (&call.config["body"]["item"], &call.config["body"]["tenant"]),
            (&json!(format!("k{}", call.items[0])), &json!("acme"))
        );
        *counts.entry((call.step, call.items[0])).or_default() += 1;
    }
    counts
}

/// Checks the ledger against the receiver, and returns a true answer for each write in doubt.
fn audit(player: &Player, write_count: usize, description: &str) -> Vec<(String, Verdict)> {
    let (calls, arrivals) = (&player.trace.calls, count_arrivals(&player.trace.calls));
    assert!(arrivals.values().all(|count| *count == 1), "{arrivals:?}\n{description}");
    let items = player.ledger.list_items();
    for record in &items {
        let arrival_count = arrivals.keys().filter(|(_, index)| *index == record.item.index).count();
        assert!(record.status != ItemStatus::Succeeded || arrival_count == write_count, "{record:?}\n{description}");
    }
    let (writes, mut answers) = (&player.ledger.writes, Vec::new());
    for write in writes.values() {
        let is_own = |call: &&Call| {
            call.write.is_some_and(|number| number == write.number || writes[&number].part_of == Some(write.number))
        };
        let has_arrived = calls.iter().filter(is_own).any(|call| call.took_effect);
        let item_status = items[write.items[0].index as usize].status;
        match write.get_status() {
            WriteStatus::InDoubt if write.part_of.is_some_and(|block| writes[&block].is_in_doubt()) => {}
            WriteStatus::InDoubt => {
                assert_eq!(item_status, ItemStatus::InDoubt, "{write:?}\n{description}");
                answers.push((write.get_reference(), if has_arrived { Verdict::Applied } else { Verdict::NotApplied }));
            }
            status => assert_eq!(
                status,
                if has_arrived { WriteStatus::Applied } else { WriteStatus::Rejected },
                "{write:?}\n{description}"
            ),
        }
    }
    answers
}

async fn true_answers_deliver_each_item_exactly_once(scripts: &Scripts) {
    let mut answer_count = 0;
    for seed in 0..get_seed_count() {
        let RandomBatch { flow, called, scenario, write_count } = RandomBatch::new(seed);
        let mut description = format!("seed {seed}\nflow: {flow}\ncalled: {called}\nscenario: {scenario}");
        let compiled = compile(&flow.to_string(), &called.to_string());
        if compiled.has_errors() {
            // A jump out of a concurrent item.
            assert!(description.contains("concurrency"), "{:?}\n{description}", compiled.diagnostics);
            continue;
        }
        let (scenario, mut rng): (Scenario, _) = (serde_json::from_value(scenario).unwrap(), Rng::with_seed(seed));
        let mut player = Player::new(Arc::new(compiled.program), &scenario, scripts, Saving::AtCommits);
        for resume_count in 0.. {
            assert_eq!(player.play().await, Ok(()), "{description}");
            let answers = audit(&player, write_count, &description);
            if player.machine.outcome().unwrap().status == Status::Succeeded {
                break;
            }
            assert!(resume_count < MAX_RESUME_COUNT, "{description}");
            let mut request = ResumeRequest { operator: "test".into(), ..ResumeRequest::default() };
            if let Some((write, verdict)) = rng.choice(answers) {
                (request.writes, request.verdict) = (vec![write], Some(verdict));
                answer_count += 1;
            }
            description += &format!("\nresume: {:?} {:?}", request.writes, request.verdict);
            assert_eq!(player.resume(request, 1000).await, Ok(Ok(())), "{description}");
        }
        assert_eq!(count_arrivals(&player.trace.calls).len(), write_count * ITEM_COUNT as usize, "{description}");
        let statuses: Vec<_> = player.ledger.list_items().iter().map(|record| record.status).collect();
        assert_eq!(statuses, [ItemStatus::Succeeded; ITEM_COUNT as usize], "{description}");
    }
    assert!(answer_count > 100, "only {answer_count} writes were in doubt");
}
