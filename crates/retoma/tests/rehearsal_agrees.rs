//! On seeded random flows, a rehearsal predicts the calls and the ending of real runs with the same faults.

mod support;

use retoma_rehearsal::{Fault, GoodPath, Row, rehearse, test};
use retoma_script::Scripts;
use retoma_testkit::{Reply, Upstream, wait_until};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use support::Sandbox;

const FLOWS: u64 = 20;
const FAULTS_PER_FLOW: usize = 4;

/// Makes flows that never wait. Each request goes to the path of its step's id.
struct Generator {
    seed: u64,
    steps: usize,
}

impl Generator {
    fn flow(&mut self) -> Value {
        let steps = [vec![json!({"id": "start", "log": "start"})], self.list(0, false), self.list(0, false)].concat();
        let then = self.pick(&[json!("retry"), json!("next"), json!("terminate"), json!({"goto": "start"})]);
        json!({
            "vars": {"base": "http://upstream.test"}, "limits": {"actions": 150}, "defaults": {"on_error": {"interval": 0}},
            "steps": steps, "detours": {"mend": {"steps": [{"id": "mending", "http": "{base}/mending"}], "then": then}},
        })
    }

    fn below(&mut self, bound: usize) -> usize {
        self.seed = self.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.seed >> 33) as usize % bound
    }

    fn toss(&mut self) -> bool {
        self.below(2) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn list(&mut self, depth: u8, in_loop: bool) -> Vec<Value> {
        (0..=self.below(2)).map(|_| self.step(depth, in_loop)).collect()
    }

    fn step(&mut self, depth: u8, in_loop: bool) -> Value {
        self.steps += 1;
        let kinds = ["GET", "PUT", "POST", "verified", "block", "while", "for_each", "retry"];
        let kind = self.pick(if depth < 2 { &kinds[..] } else { &kinds[..4] });
        let (id, inner) = (format!("{kind}{}", self.steps), depth + 1);
        let request = |method: &str| json!({"method": method, "url": format!("{{base}}/{id}")});
        let look_up = json!([{"id": format!("find_{id}"), "http": format!("{{base}}/find_{id}")}]);
        let mut step = match kind {
            "GET" | "PUT" | "POST" => json!({"http": request(kind)}),
            "verified" => {
                json!({"http": request("POST"), "verify": {"after": 0, "steps": look_up, "found": "message.body === true"}})
            }
            "block" => json!({"block": self.list(inner, in_loop)}),
            "while" => json!({"while": {"when": "index < 2", "steps": self.list(inner, true)}}),
            "for_each" => {
                json!({"for_each": {"items": ["a", "b"], "keep_going": self.below(4) > 0, "steps": self.list(inner, true)}})
            }
            _ => json!({"retry": {
                "timeout": 0, "fail_on_error": self.toss(),
                "on_process": self.list(inner, in_loop), "on_exception": self.list(2, in_loop),
            }}),
        };
        if self.toss() {
            let mut jumps = vec![json!("next"), json!("terminate"), json!({"goto": "mend"}), json!({"goto": "start"})];
            jumps.extend(in_loop.then(|| json!("next_item")));
            step["on_error"] = match self.below(3) {
                0 => json!({"interval": 0}),
                1 => json!({"interval": 0, "limit": 2, "at_limit": self.pick(&jumps)}),
                _ => json!({"mode": "total", "each": self.pick(&jumps)}),
            };
        }
        step["id"] = id.into();
        step
    }
}

/// A server on which the row's step has the row's fault, and which tells the truth about it when asked.
fn faulty_upstream(row: &Row) -> Upstream {
    let (upstream, fault, calls) = (Upstream::start(), row.fault, AtomicUsize::new(0));
    let took_effect = Arc::new(AtomicBool::new(false));
    let found = took_effect.clone();
    upstream.handle(&format!("/find_{}", row.step), move |_| Reply::json(found.load(SeqCst).into()));
    upstream.handle(&format!("/{}", row.step), move |_| {
        let is_first = calls.fetch_add(1, SeqCst) == 0;
        let is_turned_away = fault == Fault::Always || fault == Fault::Once && is_first;
        took_effect.store(!is_turned_away, SeqCst);
        match fault {
            _ if is_turned_away => Reply::status(503),
            Fault::LostReply if is_first => Reply::drop_connection(),
            Fault::ErrorAfter if is_first => Reply::status(500),
            Fault::CrashAfter if is_first => Reply::hang(),
            _ => Reply::status(200),
        }
    });
    upstream
}

/// Whether a real run can have the fault at once and exactly. A crash may also undo reads that were not yet committed.
fn can_be_staged(row: &Row) -> bool {
    match row.fault {
        Fault::Once | Fault::Always | Fault::LostReply | Fault::ErrorAfter => true,
        Fault::CrashAfter => !row.step.starts_with("GET"),
        Fault::Timeout | Fault::CrashBefore | Fault::Rejected => false,
    }
}

fn real_run(sandbox: &Sandbox, row: &Row, upstream: &Upstream) -> Value {
    let process = sandbox.spawn(&["run", "flow.json", "--json", "--var", &format!("base={}", upstream.url(""))]);
    if row.fault != Fault::CrashAfter {
        return process.wait().json();
    }
    wait_until("the step is in flight", || !upstream.calls_to(&format!("/{}", row.step)).is_empty());
    process.kill();
    sandbox.resume(&[]).json()
}

#[tokio::test]
async fn rehearsal_agrees_with_real_runs() {
    let (scripts, sandbox) = (Scripts::new(env!("CARGO_BIN_EXE_retoma").into()), Sandbox::new());
    let (flow_file, test_file) = (sandbox.path("flow.json"), sandbox.path("flow.test.yaml"));
    let mut endings = Vec::new();
    for seed in 0..FLOWS {
        let mut generator = Generator { seed, steps: 0 };
        let flow = generator.flow();
        std::fs::write(&flow_file, flow.to_string()).unwrap();
        let compiled = retoma_host::load(&flow_file, &[]).unwrap();
        assert!(!compiled.has_errors(), "{flow}");
        let rehearsal = rehearse(Arc::new(compiled.program), GoodPath::default(), &scripts).await.unwrap();

        let rows: Vec<_> = rehearsal.rows.iter().zip(1..).filter(|(row, _)| can_be_staged(row)).collect();
        for _ in 0..FAULTS_PER_FLOW {
            let (row, number) = generator.pick(&rows);
            let upstream = faulty_upstream(row);
            let run = real_run(&sandbox, row, &upstream);
            let calls: Vec<_> = upstream.calls().iter().map(|call| call.path()[1..].to_owned()).collect();
            let about = format!("seed {seed}, {} {}\n{flow}", row.step, row.fault);
            assert_eq!(
                json!([run["status"], run["reason"], calls.len()]),
                json!([row.status, row.reason, row.calls]),
                "{about}"
            );

            // The row as a test also has to agree on the order of the calls, and on the run's counts.
            let facts = [("calls", &json!(calls)), ("actions", &run["actions"]), ("exceptions", &run["exceptions"])];
            let more: String = facts.map(|(name, value)| format!("      {name}: {value}\n")).concat();
            std::fs::write(&test_file, rehearsal.row_as_test(number).unwrap() + &more).unwrap();
            let report = test(std::slice::from_ref(&test_file), &scripts).await.unwrap();
            assert!(report.passed(), "{about}\n{}", report.render(false));
            endings.push(run["status"].clone());
        }
    }
    for status in ["SUCCEEDED", "FAILED", "PARTIAL", "TERMINATED"] {
        assert!(endings.contains(&json!(status)), "no run ended {status}");
    }
}
