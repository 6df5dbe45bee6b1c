//! The machine's script task. `flow` is the name under which a flow gets its share of the workers.

use retoma_machine::{Job, Outcome, ScriptResult};
use retoma_model::{Lookahead, Scope};
use retoma_script::{Ran, Scripts};
use std::time::Duration;
use tokio::time::Instant;

pub async fn run_scripts(
    scripts: &Scripts,
    flow: &str,
    jobs: Vec<Job>,
    scope: &Scope,
    lookahead: Lookahead,
    deadline: Option<Instant>,
) -> Outcome {
    let job = |job: Job| retoma_script::Job { source: job.source, timeout: job.timeout.map(Duration::from_millis) };
    let jobs: Vec<_> = jobs.into_iter().map(job).collect();
    let results = scripts.run_ahead(flow, &jobs, scope, lookahead, deadline).await;
    let convert = |all: Vec<Ran>| all.into_iter().map(|Ran { logs, result }| ScriptResult { logs, result }).collect();
    Outcome::Scripts(results.into_iter().map(convert).collect())
}
