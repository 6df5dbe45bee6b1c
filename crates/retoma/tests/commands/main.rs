//! The commands, as a user runs them: the real binary against real servers.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod backups;
mod basics;
mod cancelling;
mod connections;
mod debugging;
mod django;
mod durability;
mod environments;
mod exec;
mod expressions;
mod gates;
mod keys;
mod ledger;
#[cfg(target_os = "linux")]
mod long_runs;
mod pages;
mod pdf;
mod reference;
mod robots;
mod sagas;
mod search;
mod sensitive;
mod stopping;
mod uploads;
mod waiting;

use retoma_testkit::{Postgres, Upstream, wait_until};
use std::sync::LazyLock;
use support::Sandbox;

/// One sandbox on each kind of store.
fn on_both_stores() -> [Sandbox; 2] {
    static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);
    [Sandbox::new(), Sandbox::new().env("RETOMA_STORE", POSTGRES.new_database())]
}

/// A flow with the variable `api` set to the upstream's URL.
fn using(api: &Upstream, flow: &str) -> String {
    format!("vars: {{api: '{}'}}\n{flow}", api.url(""))
}

fn paths(api: &Upstream) -> String {
    api.calls().iter().map(|call| call.path()).collect::<Vec<_>>().join(" ")
}

fn wait_for_calls(api: &Upstream, count: usize) {
    wait_until("the upstream has been called", || api.calls().len() >= count);
}

/// The text of all the evidence PDFs of a run.
fn evidence_text(sandbox: &Sandbox, run: &str) -> String {
    let listing = sandbox.retoma(&["evidence", run, "--out", "pdfs"]);
    let read = |path: &str| {
        let output = std::process::Command::new("pdftotext").arg(sandbox.path(path)).arg("-").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    listing.expect(0, &[]).stdout.lines().map(read).collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
}
