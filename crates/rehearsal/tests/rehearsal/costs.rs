//! A step costs the same late in a run as early in it. Cost is counted in bytes, allocated and saved, not in time.

use crate::support::program;
use retoma_rehearsal::{Player, Saving, Scenario};
use retoma_script::Scripts;
use serde_json::json;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

trials!(
    appending_and_collecting,
    a_list_that_a_script_makes_longer,
    items_set_aside_in_doubt,
    items_set_aside_from_a_detour,
    results_behind_a_slow_item,
    inner_batches_that_start_over,
);

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: each call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `System` allocated it.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs a batch over `input`, and one four times as long.
async fn assert_linear(flow: &str, outcome: &str, scripts: &Scripts) {
    let mut costs = Vec::new();
    for items in [150, 600] {
        let scenario = json!({"input": (0..items).collect::<Vec<_>>(), "given": {"*": outcome}});
        let (program, scenario): (_, Scenario) = (program(flow), serde_json::from_value(scenario).unwrap());
        let before = ALLOCATED.get();
        let mut player = Player::new(program, &scenario, scripts, Saving::AtCommits);
        player.play().await.unwrap();
        assert!(player.trace.calls.len() >= items && player.machine.outcome().unwrap().output.is_some());
        costs.push([ALLOCATED.get() - before, player.trace.saves.iter().sum()].map(|bytes| bytes / items));
    }
    let stays_level = |at: usize| costs[1][at] < costs[0][at] * 5 / 4;
    assert!(stays_level(0) && stays_level(1), "bytes allocated and saved for each item: {costs:?}");
}

async fn appending_and_collecting(scripts: &Scripts) {
    let flow = r#"
        steps:
          - for_each:
              items: "{{ input }}"
              collect: true
              steps:
                - {http: {method: PUT, url: "https://api.test"}, on_error: {limit: 2, at_limit: next}}
                - append: {all: "{{ message }}"}
    "#;
    assert_linear(flow, "ok", scripts).await;
    assert_linear(flow, "error", scripts).await;
}

async fn a_list_that_a_script_makes_longer(scripts: &Scripts) {
    let flow = r#"
        steps:
          - for_each:
              items: "{{ input }}"
              steps: [{http: {method: POST, url: "https://api.test"}, on_error: {mode: total, limit: 0, each: {goto: note}}}]
        detours:
          note:
            steps: [{script: "const all = bm.get('{all}', []); all.push(message); bm.done('', {'{all}': all});"}]
            then: next_item
    "#;
    assert_linear(flow, "error", scripts).await;
}

async fn items_set_aside_in_doubt(scripts: &Scripts) {
    let flow = r#"
        steps:
          - for_each:
              items: "{{ input }}"
              collect: true
              keep_going: true
              max_failed_in_a_row: 0
              steps: [{append: {all: "{item}"}}, {block: [{http: {method: POST, url: "https://api.test"}}], on_error: {}}]
    "#;
    assert_linear(flow, "lost", scripts).await;
}

async fn items_set_aside_from_a_detour(scripts: &Scripts) {
    let flow = r#"
        steps:
          - for_each:
              items: "{{ input }}"
              keep_going: true
              max_failed_in_a_row: 0
              steps: [{throw: nope, on_error: {limit: 1, at_limit: {goto: mend}}}]
        detours:
          mend: {steps: [{http: {method: PUT, url: "https://api.test"}, on_error: {limit: 1}}], then: next}
    "#;
    assert_linear(flow, "error", scripts).await;
}

async fn results_behind_a_slow_item(scripts: &Scripts) {
    let flow = r#"
        steps:
          - for_each:
              items: "{{ input }}"
              collect: true
              concurrency: 2
              steps: [{decision: [{when: index}, {steps: [{wait: 1h}]}]}, {http: {method: PUT, url: "https://api.test"}}]
    "#;
    assert_linear(flow, "ok", scripts).await;
}

async fn inner_batches_that_start_over(scripts: &Scripts) {
    let flow = r#"
        steps:
          - for_each:
              items: "{{ input }}"
              collect: true
              steps:
                - retry:
                    max_attempts: 2
                    on_process: [{for_each: {items: [a], keep_going: true, steps: [{http: {method: PUT, url: "https://api.test"}}]}}]
    "#;
    assert_linear(flow, "error", scripts).await;
}
