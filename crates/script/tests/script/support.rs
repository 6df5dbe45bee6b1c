use retoma_model::{Failure, Scope, ScriptOutput};
use retoma_script::{Job, Ran, Scripts};
use serde_json::Value;
use std::sync::LazyLock;
use std::time::Duration;
use tokio::time::Instant;

pub const STUCK: &str = "for (;;) { try { for (;;) {} } catch (e) {} }";

pub static SCRIPTS: LazyLock<Scripts> = LazyLock::new(|| Scripts::new(std::env::current_exe().unwrap()));

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

pub fn job(source: &str) -> Job {
    Job { source: source.into(), timeout: None }
}

pub fn job_within(source: &str, millis: u64) -> Job {
    Job { timeout: Some(Duration::from_millis(millis)), ..job(source) }
}

/// A deadline that only a hung test reaches.
pub fn far() -> Instant {
    Instant::now() + Duration::from_secs(120)
}

pub fn message(value: Value) -> Scope {
    Scope { simulation: None, names: vec![("message", value.into())], vars: Vec::new() }
}

pub fn vars(map: Value) -> Scope {
    let vars = map.as_object().unwrap().iter().map(|(name, value)| (name.as_str().into(), value.clone().into()));
    Scope { simulation: None, names: Vec::new(), vars: vars.collect() }
}

pub async fn run(source: &str, scope: &Scope) -> Ran {
    SCRIPTS.run("test", &[job(source)], scope, Some(far())).await.remove(0)
}

/// Goes on after a chain that ran out of its time slice, as the engine does. Stops at a failure.
pub async fn run_chain(jobs: &[Job], mut scope: Scope) -> Vec<Ran> {
    let mut all: Vec<Ran> = Vec::new();
    while all.len() < jobs.len() && all.last().is_none_or(|ran| ran.result.is_ok()) {
        all.extend(SCRIPTS.run("test", &jobs[all.len()..], &scope, Some(far())).await);
        if let Some(last) = all.iter().rev().find_map(|ran| ran.result.as_ref().ok()?.returned.clone()) {
            scope.names = vec![("message", last)];
        }
    }
    all
}

pub async fn output(source: &str, scope: &Scope) -> ScriptOutput {
    run(source, scope).await.result.unwrap_or_else(|failure| panic!("{source}: {failure:?}"))
}

pub async fn returned(source: &str, scope: &Scope) -> Value {
    output(source, scope).await.returned.expect(source).into_value()
}

pub async fn failure(source: &str) -> Failure {
    run(source, &Scope::default()).await.result.expect_err(source)
}

/// Each expression gives exactly this JSON.
pub async fn assert_values(cases: &[(&str, &str)]) {
    for (expression, json) in cases {
        assert_eq!(
            returned(&format!("return {expression}"), &Scope::default()).await.to_string(),
            *json,
            "{expression}"
        );
    }
}

/// Each script fails with a text that holds these words.
pub async fn assert_refusals(cases: &[(&str, &str)]) {
    for (source, words) in cases {
        let text = failure(source).await.text;
        assert!(text.contains(words), "{source}: {text}");
    }
}
