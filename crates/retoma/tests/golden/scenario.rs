//! The scenarios, and a binary that runs them against a store.

use crate::support::{Output, Process, Sandbox};
use retoma_testkit::Upstream;
use serde_json::{Map, Value, json};
use std::path::PathBuf;

/// Keys derive from the URL, so flows name a fixed host and reach the test's server as their proxy.
pub const ERP: &str = "http://erp.test";
const ROWS: &str = "id,reply\n1,ok\n2,422\n3,hang\n4,ok\n";

pub fn load_scenarios() -> Map<String, Value> {
    let scenarios = retoma_flow::yaml::parse(include_str!("scenarios.yaml"), 0).unwrap().to_json();
    scenarios.as_object().unwrap().clone()
}

pub struct Session {
    pub sandbox: Sandbox,
    pub upstream: Upstream,
    binary: PathBuf,
}

impl Session {
    pub fn new(binary: PathBuf, store: &str) -> Self {
        let upstream = Upstream::start();
        upstream.handle_others(|_| retoma_testkit::Reply::json(json!({"found": false})));
        let sandbox = Sandbox::new().env("RETOMA_STORE", store).env("RETOMA_KEY", "the key of the golden stores");
        let sandbox = sandbox.env("HTTP_PROXY", upstream.url("")).env("http_proxy", upstream.url(""));
        sandbox.write("rows.csv", ROWS);
        Self { sandbox, upstream, binary }
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::start(self.sandbox.command_of(&self.binary, args))
    }

    pub fn execute(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// Performs the scenario's resumes. Returns the history before them, and the requests and result of each.
    pub fn resume(&self, run: &str, scenario: &Value) -> Value {
        let stored = self.execute(&["show", run, "--json"]).json();
        let has_all_flag = self.execute(&["resume", "--help"]).stdout.contains("--all");
        let resume_with = |flags: &Value| {
            let flags = flags.as_array().unwrap().iter().map(|flag| flag.as_str().unwrap());
            let flags = flags.filter(|flag| has_all_flag || *flag != "--all");
            let earlier_count = self.upstream.calls().len();
            let output = self.execute(&["resume", run, "--json"].into_iter().chain(flags).collect::<Vec<_>>());
            let calls = self.upstream.calls();
            let describe = |call: &retoma_testkit::Request| {
                let key = call.header("idempotency-key").unwrap_or("-");
                format!("{} {} {key} {}", call.method, call.target, call.text())
            };
            let mut requests: Vec<_> = calls[earlier_count..].iter().map(describe).collect();
            if scenario["flow"].to_string().contains("concurrency") {
                requests.sort();
            }
            let result: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
            let summary =
                if result["vars"]["summary"].is_null() { &result["output"] } else { &result["vars"]["summary"] };
            json!({"exit_code": output.code, "requests": requests, "set_aside_count": result["set_aside_count"],
                   "failed": summary["failed"], "total": summary["total"], "done": result["vars"]["done"],
                   "last_result": summary["results"].as_array().and_then(|all| all.last())})
        };
        let resumes = scenario.get("resumes").cloned().unwrap_or(json!([[]]));
        let resumes: Vec<_> = resumes.as_array().unwrap().iter().map(resume_with).collect();
        json!({"run": run, "status": stored["status"], "event_count": stored["events"].as_array().unwrap().len(),
               "evidence": stored["evidence"], "resumes": resumes})
    }
}
