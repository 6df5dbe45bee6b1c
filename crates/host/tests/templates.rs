//! Seeded random templates and values.

use retoma_flow::{Compiled, Kind, Name, Names, Root, Source};
use retoma_model::Data;
use serde_json::{Value, json};

/// One value, as the variable `v`.
struct Variable(Value);

impl Names for Variable {
    fn root(&self, _: Root) -> Option<Data> {
        None
    }

    fn var(&self, name: &str) -> Option<Data> {
        (name == "v").then(|| self.0.clone().into())
    }

    fn var_names(&self) -> Vec<Name> {
        vec!["v".into()]
    }
}

fn create_text(random: &mut fastrand::Rng, pieces: &[&str], max_count: usize) -> String {
    (0..random.usize(..max_count)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn compile(step: &Value) -> Compiled {
    let text = json!({"vars": {"v": 1}, "steps": [step]}).to_string();
    retoma_host::compile(Source { path: "flow.json".into(), text }, &[])
}

#[test]
fn no_template_or_condition_causes_a_panic() {
    let pieces: Vec<_> =
        "{ } {{ }} {v} v vars . ?. [ ] ( ) raw( ' \" \\ > <= && ! - 1e é 😀 :// @ = token: /".split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text = create_text(&mut random, &pieces, 9);
        let compiled =
            compile(&json!({"if": text, "http": {"url": text, "body": text, "headers": {"Content-Type": "text/xml"}}}));
        for problem in &compiled.diagnostics {
            assert!(problem.render(&compiled.program.sources, false).contains("flow.json"), "{text}");
        }
    }
}

#[test]
fn any_text_in_a_json_body_is_read_back_as_itself() {
    let body = r#"{"a": "\"{v}\\", "b": ["{v}{v}"]}"#;
    let compiled =
        compile(&json!({"http": {"url": "http://x", "body": body, "headers": {"Content-Type": "application/json"}}}));
    let Kind::Work(work) = &compiled.program.steps[0].kind else { panic!("`http` is a work step") };
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text = create_text(&mut random, &["\"", "\\", "\n", "\0", "{v}", ",", "}", "é", "\u{2028}", "1"], 8);
        let config = work.config.render(&Variable(json!(text)), &[]).unwrap();
        let sent: Value = serde_json::from_str(config["body"].as_str().unwrap()).unwrap();
        assert_eq!(sent, json!({"a": format!("\"{text}\\"), "b": [text.repeat(2)]}));
    }
}
