//! OpenTelemetry traces, as a real decoder reads them.

use crate::harness::{Server, on_sqlite};
use crate::signals::{send_signal, wait_for_waits};
use retoma_testkit::{Collector, Reply, Upstream};
use serde_json::Value;

const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER_ID: &str = "00f067aa0ba902b7";

/// Each span as its name and its parent's, in order.
fn list_edges(spans: &[Value]) -> Vec<String> {
    let describe = |span: &Value| {
        let parent = spans.iter().find(|other| other["spanId"] == span["parentSpanId"]);
        let parent_name = parent.map_or(&span["parentSpanId"], |parent| &parent["name"]);
        format!("{} < {}", span["name"].as_str().unwrap(), parent_name.as_str().unwrap())
    };
    let mut edges: Vec<_> = spans.iter().map(describe).collect();
    edges.sort();
    edges
}

#[test]
fn a_run_is_one_masked_trace_across_a_restart() {
    let (collector, upstream) = (Collector::start(), Upstream::start());
    upstream.on("/pay", [Reply::text("bad token canary-token").with_status(503), Reply::status(200)]);
    let sandbox = on_sqlite().env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.get_endpoint()).env("ERP", "canary-token");
    let flow = format!(
        "secrets: [ERP]
steps:
  - {{id: pay, http: {{method: POST, url: '{}'}}, on_error: {{limit: 2, interval: 0}}}}
  - {{id: hold, wait: {{signal: go}}}}
  - {{id: stop, throw: 'bad {{{{ secrets.ERP }}}}'}}",
        upstream.url("/pay")
    );
    let server = Server::start(sandbox.write("flows/pay.yaml", flow));
    let id = server.header("traceparent", &format!("00-{TRACE_ID}-{CALLER_ID}-01")).start("pay");
    wait_for_waits(&server, &id, 1);
    server.stop();
    let server = Server::start(&sandbox);
    send_signal(&server, &id, "go", 1).json(200);
    server.wait_for(&id, "FAILED");
    server.stop();

    let spans = collector.list_spans();
    let expected = [
        "attempt pay < step pay",
        "attempt pay < step pay",
        &format!("run pay < {CALLER_ID}"),
        "step hold < run pay",
        "step pay < run pay",
        "step stop < run pay",
    ];
    assert_eq!(list_edges(&spans), expected);
    assert!(spans.iter().all(|span| span["traceId"] == TRACE_ID && !span.to_string().contains("canary")), "{spans:#?}");
    let attempts = spans.iter().filter(|span| span["name"] == "attempt pay");
    for ((attempt, call), has_failed) in attempts.zip(upstream.calls()).zip([true, false]) {
        let expected = format!("00-{TRACE_ID}-{}-01", attempt["spanId"].as_str().unwrap());
        assert_eq!(call.header("traceparent"), Some(&*expected));
        assert_eq!(attempt["status"]["code"] == "STATUS_CODE_ERROR", has_failed);
    }
}

#[test]
fn a_command_exports_its_spans_before_it_exits_and_nothing_is_sent_when_off() {
    let (collector, upstream) = (Collector::start(), Upstream::start());
    upstream.on("/", [Reply::status(200)]);
    let flow = format!(
        "steps: [{{id: each, for_each: {{items: [1, 2], steps: [{{id: get, http: '{}'}}]}}}}]",
        upstream.url("/")
    );
    on_sqlite().run(&flow).expect(0, &[]);
    assert!(upstream.calls().iter().all(|call| call.header("traceparent").is_none()));
    on_sqlite().env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.get_endpoint()).run(&flow).expect(0, &[]);
    let (attempt, step) = ("attempt get < step get", "step get < step each");
    assert_eq!(
        list_edges(&collector.list_spans()),
        [attempt, attempt, "run flow < ", "step each < run flow", step, step]
    );
}
