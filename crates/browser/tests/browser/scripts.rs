use crate::harness::{eventually, page, visit};
use crate::site::html;
use retoma_model::ErrorKind::{Script, Timeout};
use serde_json::json;

#[test]
fn eval_takes_an_expression_or_a_body_and_keeps_data_as_data() {
    let (run, _site) = visit(vec![("/", html("<title>T</title>").with("Content-Security-Policy: script-src 'none'"))]);
    assert_eq!(run.eval("document.title; "), "T");
    assert_eq!(
        run.eval("const day = await new Date(0); return {day} // done"),
        json!({"day": "1970-01-01T00:00:00.000Z"})
    );
    let args = json!({"text": "'); alert(1); ('", "list": [1, null]});
    assert_eq!(run.ok(json!({"eval": "args", "args": args})), args);
}

#[test]
fn a_script_that_throws_or_does_not_parse_is_a_script_failure() {
    let run = page("");
    assert!(!run.fails(json!({"eval": "throw new RangeError('no')"}), Script, "RangeError: no").permanent);
    let invalid = run.fails(json!({"eval": "if ("}), Script, "SyntaxError");
    assert!(invalid.permanent && !invalid.maybe_done);
    run.fails(json!({"eval": "let a = []; for (let n = 0; n < 500; n++) a = [a]; return a"}), Script, "nested deeper");
}

#[test]
fn a_script_that_runs_out_of_time_is_stopped() {
    let run = page("<h1>alive</h1>");
    for endless in ["window.ran = true; for (;;);", "for (;;) await new Promise(go => setTimeout(go, window.ran = 5))"]
    {
        assert!(run.times_out(json!({"eval": endless}), Timeout, "the script to finish").maybe_done);
        assert_eq!([run.eval("window.ran"), run.read("h1")], [json!(null), json!("alive")]);
    }
}

#[test]
fn workers_of_the_page_run() {
    let run = page(
        "<script>new Worker(URL.createObjectURL(new Blob(['postMessage(7)']))).onmessage = e => got = e.data</script>",
    );
    eventually("the worker answers", || run.eval("window.got") == 7);
}
