//! Random flows with every control step, policy and jump, and random outcomes for their work.

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub struct RandomFlow {
    pub flow: Value,
    pub called: Value,
    pub given: Map<String, Value>,
}

/// Where a step is, which says what jumps are worth trying. The compiler has the last word on them.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: u8,
    in_loop: bool,
    /// No jump may leave.
    sealed: bool,
    in_detour: bool,
    in_called: bool,
    in_saga: bool,
}

struct Generator {
    rng: Rng,
    steps: usize,
    has_call: bool,
    given: Map<String, Value>,
}

impl RandomFlow {
    pub fn new(seed: u64) -> Self {
        let mut maker = Generator { rng: Rng::with_seed(seed), steps: 0, has_call: false, given: Map::new() };
        let mut steps = vec![json!({"id": "start", "log": "start"})];
        steps.extend(maker.list(Place::default()));
        steps.extend(maker.list(Place::default()));
        steps.push(json!({"id": "end", "log": "end"}));
        let in_detour = Place { depth: 1, in_detour: true, ..Place::default() };
        let mut detour = |then: &[Value]| json!({"steps": maker.list(in_detour), "then": maker.pick(then)});
        let detours = json!({
            "one": detour(&[json!("retry"), json!("retry"), json!("next"), json!({"goto": "two"}), json!({"goto": "start"})]),
            "two": detour(&[json!("retry"), json!("next"), json!("terminate"), json!("next_item")]),
        });
        let called = json!({"steps": maker.list(Place { depth: 1, in_called: true, ..Place::default() })});
        let flow = json!({"vars": {"n": 0}, "limits": {"actions": 60}, "steps": steps, "detours": detours});
        Self { flow, called, given: maker.given }
    }
}

impl Generator {
    fn pick(&mut self, choices: &[Value]) -> Value {
        self.rng.choice(choices).unwrap().clone()
    }

    fn one_in(&mut self, n: u8) -> bool {
        self.rng.u8(..n) == 0
    }

    fn list(&mut self, place: Place) -> Vec<Value> {
        (0..self.rng.usize(1..=3)).map(|_| self.step(place)).collect()
    }

    fn condition(&mut self) -> Value {
        self.pick(&[json!(true), json!("error"), json!("message.success"), json!("index"), json!("vars.n % 2")])
    }

    fn jump(&mut self, place: Place) -> Value {
        let mut jumps = vec![json!("next")];
        if place.in_loop {
            jumps.extend([json!("next_item"), json!("next_item")]);
        }
        if !place.sealed {
            jumps.push(json!("terminate"));
            jumps.extend(place.in_loop.then(|| json!("break")));
        }
        if !place.sealed && !place.in_called {
            let near = format!("s{}", self.rng.usize(1..=self.steps));
            jumps.extend(["start", "end", &near].map(|target| json!({"goto": target})));
            jumps.extend(
                ["one", "one", "two"].iter().filter(|_| !place.in_detour).map(|detour| json!({"goto": detour})),
            );
        }
        self.pick(&jumps)
    }

    fn policy(&mut self, place: Place) -> Value {
        let mut policy = json!({"limit": self.rng.u8(1..4), "interval": "1s", "reset_on_success": self.rng.bool()});
        if self.rng.bool() {
            (policy["mode"], policy["each"]) =
                ("total".into(), if self.one_in(6) { "reload".into() } else { self.jump(place) });
        }
        if self.rng.bool() {
            policy["at_limit"] = self.jump(place);
        }
        policy
    }

    fn verify(&mut self, place: Place) -> Value {
        let found = self.pick(&[json!(true), json!(false), json!("message.body")]);
        let inner = Place { depth: place.depth + 2, sealed: true, in_loop: false, in_saga: false, ..place };
        json!({"after": "1s", "steps": self.list(inner), "found": found})
    }

    fn step(&mut self, place: Place) -> Value {
        self.steps += 1;
        let id = format!("s{}", self.steps);
        let mut step = match self.rng.u8(..10) {
            0..4 if place.depth < 3 => self.container(place),
            4 if self.one_in(3) => self.create_wait(&id, place),
            4 | 5 => self.control(place),
            _ => self.work(&id, place),
        };
        step["id"] = id.into();
        if self.rng.bool() {
            step["on_error"] = self.policy(place);
        }
        if place.in_saga && place.depth < 4 && self.rng.bool() {
            let inner = Place { depth: place.depth + 2, sealed: true, in_loop: false, in_saga: false, ..place };
            step["compensate"] = self.list(inner).into();
        }
        if self.one_in(10) {
            step["then"] = self.jump(place);
        }
        for (key, value) in [("if", self.condition()), ("save", "saved".into()), ("timeout", "3s".into())] {
            if self.one_in(8) {
                step[key] = value;
            }
        }
        step
    }

    fn create_wait(&mut self, id: &str, place: Place) -> Value {
        let outcomes = [json!({"value": {}}), json!({"takes": "2s"}), json!("rejected"), json!("timeout")];
        let outcomes = (0..3).map(|_| self.pick(&outcomes)).collect();
        self.given.insert(if place.in_called { format!("called/{id}") } else { id.into() }, outcomes);
        self.pick(&[json!({"wait": {"signal": "go"}, "timeout": "4s"}), json!({"ask": "Go?", "timeout": "4s"})])
    }

    fn work(&mut self, id: &str, place: Place) -> Value {
        let outcomes = [
            json!({"body": true}),
            json!({"body": false, "takes": "2s"}),
            json!({"body": "x".repeat(260)}),
            json!(503),
            json!(404),
            json!("lost"),
            json!("error_after"),
            json!("timeout"),
        ];
        let outcomes = (0..4).map(|_| self.pick(&outcomes)).collect();
        self.given.insert(if place.in_called { format!("called/{id}") } else { id.into() }, outcomes);
        let method = self.pick(&[json!("GET"), json!("PUT"), json!("POST"), json!("POST")]);
        let volatile = self.pick(&[json!(1), json!("{{ Date.now() }}"), json!("{{ uuid() }}")]);
        let body = json!({"n": "{{ vars.n ?? 0 }}", "volatile": volatile});
        let mut step = json!({"http": {"method": method, "url": "https://api.test", "body": body}});
        if method == "POST" && place.depth < 3 && self.one_in(3) {
            step["verify"] = self.verify(place);
        }
        step
    }

    fn control(&mut self, place: Place) -> Value {
        if !place.in_called && !self.has_call && self.one_in(3) {
            self.has_call = true;
            return json!({"call": "called.yaml"});
        }
        self.pick(&[
            json!({"set": {"n": "{{ (vars.n ?? 0) + 1 }}"}}),
            json!({"append": {"list": "{{ message }}"}}),
            json!({"message": {"success": true}}),
            json!({"wait": "2s"}),
            json!({"throw": "nope"}),
            json!({"assert": "error"}),
            json!({"remember": {"key": "k", "value": "{{ message }}"}}),
            json!({"recall": "k"}),
            json!({"script": "bm.done('', {list: [...bm.get('list', []), 1]}); return {success: true};"}),
        ])
    }

    fn container(&mut self, place: Place) -> Value {
        let inner = Place { depth: place.depth + 1, ..place };
        let lap = Place { in_loop: true, ..inner };
        match self.rng.u8(..11) {
            8 | 9 => json!({"saga": self.list(Place { in_saga: true, ..inner })}),
            10 => {
                let branch = Place { sealed: true, in_loop: false, ..inner };
                json!({"parallel": {"a": self.list(branch), "b": self.list(branch)}})
            }
            0 => {
                json!({"decision": [{"when": self.condition(), "steps": self.list(inner), "then": self.jump(place)}, {"steps": self.list(inner)}]})
            }
            1 => {
                json!({"block": self.list(inner), "finally": self.list(Place { sealed: true, in_loop: false, ..inner })})
            }
            2 => json!({"block": self.list(inner), "effect": "write"}),
            3 => json!({"block": self.list(inner), "effect": "write", "verify": self.verify(place)}),
            4 => json!({"retry": {
                "max_attempts": 2, "timeout": "5s", "fail_on_error": self.rng.bool(), "on_process": self.list(inner),
                "on_exception": if self.rng.bool() { self.list(inner) } else { Vec::new() },
            }}),
            5 => json!({"while": {"when": "index < 2", "steps": self.list(lap)}}),
            6 => {
                json!({"for_each": {"items": ["a", "b"], "collect": true, "keep_going": self.rng.bool(), "steps": self.list(lap)}})
            }
            _ => json!({"for_each": {
                "items": ["a", "b", "c"], "concurrency": 2, "key": "{item}", "keep_going": self.rng.bool(),
                "steps": self.list(Place { sealed: true, ..lap }),
            }}),
        }
    }
}
