//! Random sagas against a receiver that sometimes commits and then fails. Given an operator's true answers, each effect
//! stands once if the saga completes, and not at all if it is undone.

use crate::receiver::pick;
use crate::support::{compile, get_seed_count};
use fastrand::Rng;
use retoma_machine::{EventKind, ResumeRequest, SagaStatus, Status, Verdict, WriteStatus};
use retoma_rehearsal::{Player, Saving, Scenario};
use retoma_script::Scripts;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

trials!(a_saga_ends_complete_or_fully_undone);

const MAX_RESUME_COUNT: usize = 100;

struct Generator {
    rng: Rng,
    given: Map<String, Value>,
    /// How many effects a complete run has.
    effect_count: usize,
}

impl Generator {
    fn create_list(&mut self, depth: u8, is_in_loop: bool) -> Value {
        (0..self.rng.usize(1..=3)).map(|_| self.create_step(depth, is_in_loop)).collect()
    }

    fn create_policy(&mut self) -> Value {
        pick(&mut self.rng, json!([{"limit": 1}, {"limit": 2, "interval": "1s"}]))
    }

    fn create_step(&mut self, depth: u8, is_in_loop: bool) -> Value {
        match if depth < 3 { self.rng.u8(..10) } else { u8::MAX } {
            0 => json!({"saga": self.create_list(depth + 1, is_in_loop), "on_error": self.create_policy()}),
            1 | 2 => {
                let branches =
                    json!({"a": self.create_list(depth + 1, is_in_loop), "b": self.create_list(3, is_in_loop)});
                json!({"parallel": branches, "on_error": self.create_policy()})
            }
            3 if !is_in_loop => {
                let (steps, concurrency) = (self.create_list(depth + 1, true), self.rng.u8(1..=2));
                json!({"for_each": {"items": ["x", "y"], "concurrency": concurrency, "steps": steps}})
            }
            4 => {
                let id = self.add_outcomes(json!(["timeout", {"takes": "2s"}]));
                json!({"id": id, "wait": {"signal": "go"}, "timeout": "3s", "on_error": self.create_policy()})
            }
            _ => {
                self.effect_count += 1 + usize::from(is_in_loop);
                let effect = format!("{}{}", self.effect_count, if is_in_loop { "-{item}" } else { "" });
                let mut step = self.create_write(&effect, 1);
                step["compensate"] = json!([self.create_write(&effect, -1)]);
                step
            }
        }
    }

    fn create_write(&mut self, effect: &str, change: i64) -> Value {
        let faults =
            json!(["ok", {"takes": "2s"}, 422, 503, "error_after", "lost", "timeout", "crash_before", "crash_after"]);
        let http = json!({"method": "POST", "url": "https://api.test", "body": {"effect": effect, "change": change}});
        let mut step = json!({"id": self.add_outcomes(faults), "http": http, "on_error": self.create_policy()});
        if self.rng.u8(..4) == 0 {
            step["verify"] = json!({"after": "1s", "steps": [{"log": "look up"}], "found": "message"});
        }
        step
    }

    /// Returns the id of a new step.
    fn add_outcomes(&mut self, faults: Value) -> String {
        let id = format!("s{}", self.given.len());
        let outcomes = (0..self.rng.usize(..3)).map(|_| pick(&mut self.rng, faults.clone())).chain([json!("ok")]);
        self.given.insert(id.clone(), outcomes.collect());
        id
    }
}

/// No effect is ever made twice, or undone when it does not stand.
fn count_standing_effects(player: &Player, description: &str) -> usize {
    let mut balances = BTreeMap::new();
    for call in player.trace.calls.iter().filter(|call| call.took_effect) {
        let balance = balances.entry(call.config["body"]["effect"].to_string()).or_insert(0);
        *balance += call.config["body"]["change"].as_i64().unwrap();
        assert!(matches!(balance, 0 | 1), "{call:?}\n{description}");
    }
    balances.values().filter(|balance| **balance == 1).count()
}

fn find_true_answers(player: &Player) -> Vec<(String, Verdict)> {
    let doubts = player.ledger.writes.values().filter(|write| write.get_status() == WriteStatus::InDoubt);
    let has_arrived = |number| player.trace.calls.iter().any(|call| call.write == Some(number) && call.took_effect);
    let get_verdict = |number| if has_arrived(number) { Verdict::Applied } else { Verdict::NotApplied };
    doubts.map(|write| (write.get_reference(), get_verdict(write.number))).collect()
}

async fn a_saga_ends_complete_or_fully_undone(scripts: &Scripts) {
    let (mut completed_count, mut undone_count) = (0, 0);
    for seed in 0..get_seed_count() {
        let mut generator = Generator { rng: Rng::with_seed(seed), given: Map::new(), effect_count: 0 };
        let flow = json!({"steps": [{"saga": generator.create_list(1, false)}]});
        let Generator { mut rng, given, effect_count } = generator;
        let cancel_after = (rng.u8(..4) == 0).then(|| format!("{}s", rng.u8(1..6)));
        let scenario = json!({"given": given, "honest_verify": true, "cancel_after": cancel_after});
        let mut description = format!("seed {seed}\nflow: {flow}\nscenario: {scenario}");
        let compiled = compile(&flow.to_string(), "");
        assert!(!compiled.has_errors(), "{:?}\n{description}", compiled.diagnostics);
        let scenario: Scenario = serde_json::from_value(scenario).unwrap();
        let mut player = Player::new(Arc::new(compiled.program), &scenario, scripts, Saving::AtCommits);
        let mut event_count = 0;
        for resume_count in 0.. {
            let result = player.play().await;
            let events = player.trace.events[event_count..].iter().filter(|event| event.kind != EventKind::Started);
            description
                .extend(events.map(|event| format!("\n  {} {}", event.step.as_deref().unwrap_or("run"), event.kind)));
            event_count = player.trace.events.len();
            assert_eq!(result, Ok(()), "{description}");
            let (status, saga) = (player.machine.outcome().unwrap().status, player.machine.get_saga_status());
            description += &format!("\nended {status:?} {saga:?}");
            let (standing_count, answers) = (count_standing_effects(&player, &description), find_true_answers(&player));
            if status == Status::Succeeded {
                assert_eq!((standing_count, answers.len()), (effect_count, 0), "{description}");
                completed_count += 1;
                break;
            } else if matches!(saga, None | Some(SagaStatus::Compensated)) {
                assert_eq!((standing_count, answers.len()), (0, 0), "{description}");
                undone_count += 1;
                if status == Status::Cancelled {
                    break;
                }
            }
            assert!(resume_count < MAX_RESUME_COUNT, "{description}");
            let undoes = saga == Some(SagaStatus::Open) && answers.len() < 2 && rng.u8(..4) == 0;
            let mut request = ResumeRequest { undoes, operator: "test".into(), ..ResumeRequest::default() };
            if let Some((write, verdict)) = rng.choice(answers) {
                (request.writes, request.verdict) = (vec![write], Some(verdict));
                request.output = (verdict == Verdict::Applied).then(|| json!({"success": true}).into());
            }
            description += &format!("\nresume: {:?} {:?}, undo: {undoes}", request.writes, request.verdict);
            assert_eq!(player.resume(request, 1000).await, Ok(Ok(())), "{description}");
        }
    }
    assert!(completed_count > 50 && undone_count > 50, "{completed_count} completed, and {undone_count} were undone");
}
