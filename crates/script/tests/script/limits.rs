//! Time, memory, depth and volume.

use crate::support::*;
use retoma_model::{ErrorKind, Scope};
use serde_json::json;
use std::time::Duration;
use tokio::time::Instant;

trials![
    a_timeout_stops_any_loop_and_keeps_the_logs,
    the_deadline_bounds_a_script_without_a_timeout,
    running_out_of_memory_cannot_be_caught,
    garbage_does_not_count_against_memory,
    depth_and_size_are_bounded,
    a_flood_of_logs_is_cut,
    there_is_no_way_out,
];

async fn a_timeout_stops_any_loop_and_keeps_the_logs() {
    for stuck in [
        STUCK,
        "const s = 'a'.repeat(1e6); for (;;) s.toUpperCase();",
        "/(a+)+$/.test('a'.repeat(99) + 'b')",
        "return {toJSON() { for (;;); }}",
    ] {
        let jobs = [job("return 1"), job_within(&format!("console.log('before'); {stuck}"), 400), job("")];
        let ran = run_chain(&jobs, Scope::default()).await;
        assert_eq!((ran.len(), ran[0].result.is_ok()), (2, true));
        let failure = ran[1].result.clone().unwrap_err();
        assert_eq!((failure.kind, failure.text.as_str()), (ErrorKind::Timeout, "the script timed out after 400ms"));
        assert_eq!(ran[1].logs, ["before"]);
    }
}

async fn the_deadline_bounds_a_script_without_a_timeout() {
    for wait in [0, 50] {
        let deadline = Instant::now() + Duration::from_millis(wait);
        let mut ran = SCRIPTS.run("test", &[job(STUCK)], &Scope::default(), Some(deadline)).await;
        assert_eq!(ran.remove(0).result.unwrap_err().kind, ErrorKind::Timeout);
    }
}

async fn running_out_of_memory_cannot_be_caught() {
    let source = "console.log('before'); const all = []; for (;;) try { all.push(new Uint8Array(1e6)) } catch {}";
    let ran = run(source, &Scope::default()).await;
    assert_eq!(ran.logs, ["before"]);
    assert!(ran.result.unwrap_err().text.contains("128 MiB (RETOMA_MAX_SCRIPT_MIB raises it)"));
    assert_values(&[("new Uint8Array(100e6).length", "100000000"), ("new Uint8Array(100e6).at(-1)", "0")]).await;
}

async fn garbage_does_not_count_against_memory() {
    let source = "for (let i = 0; i < 1000; i++) { const a = {bytes: new Uint8Array(1e6)}; a.a = a } return 1";
    assert_eq!(returned(source, &Scope::default()).await, 1);
}

async fn depth_and_size_are_bounded() {
    let nest = |depth| format!("let a = 1; for (let i = 0; i < {depth}; i++) a = [a]; return a");
    assert!(returned(&nest(64), &Scope::default()).await.is_array());
    assert_refusals(&[
        (&nest(65), "RETOMA_MAX_NESTING"),
        (&nest(500_000), "RETOMA_MAX_NESTING"),
        ("(function f() { f() })()", "stack"),
        ("const a = {toJSON() { bm.done('', {a}) }}; return a", "stack"),
        ("JSON.parse('['.repeat(1e6))", "stack"),
        ("return Array(4e9)", "RETOMA_MAX_SCRIPT_MIB"),
        ("decimal('1e999999999')", "at most 10000 digits"),
    ])
    .await;
    assert_values(&[("(function f(n) { return n && 1 + f(n - 1) })(5000)", "5000")]).await;
}

async fn a_flood_of_logs_is_cut() {
    let ran =
        run("console.log('é'.repeat(1e6)); for (let i = 0; i < 5000; i++) console.log(i)", &Scope::default()).await;
    assert_eq!(ran.logs[0], "é".repeat(4096) + "…");
    assert_eq!(ran.logs[999..], ["998", "(lines after the first 1000 are dropped)"]);
}

async fn there_is_no_way_out() {
    let source =
        "return ['require', 'process', 'fetch', 'std', 'os', 'host', 'setTimeout'].filter(name => name in globalThis)";
    assert_eq!(returned(source, &Scope::default()).await, json!([]));
}
