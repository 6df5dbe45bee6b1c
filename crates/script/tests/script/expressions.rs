use crate::support::*;
use retoma_model::{ErrorKind, Failure, Js};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;

async fn evaluate(sources: &[&str], as_conditions: bool, deadline: Instant) -> Vec<Result<Option<Value>, Failure>> {
    let sources: Vec<Js> = sources.iter().map(|&source| source.into()).collect();
    SCRIPTS.evaluate("test", &sources, as_conditions, &message(json!({"list": [2, 1]})), deadline).await
}

trials![
    each_expression_sees_its_own_copy,
    conditions_go_by_javascript_truth,
    an_error_quotes_its_expression_and_spares_the_others,
    the_deadline_ends_every_expression_that_is_left,
];

async fn each_expression_sees_its_own_copy() {
    let results =
        evaluate(&["message.list.sort()", "{a: message.list} // note", "message.none", "null"], false, far()).await;
    assert_eq!(results, [Some(json!([1, 2])), Some(json!({"a": [2, 1]})), None, Some(json!(null))].map(Ok));
}

async fn conditions_go_by_javascript_truth() {
    let results = evaluate(&["[]", "'0'", "new Set()", "''", "0 / 0", "message.none", "0n"], true, far()).await;
    assert_eq!(results, [true, true, true, false, false, false, false].map(|truth| Some(json!(truth))).map(Ok));
}

async fn an_error_quotes_its_expression_and_spares_the_others() {
    let sources = ["message.a.b", "1 / 0", "1 +", "new Uint8Array(1e9)", "7"];
    let mut results = evaluate(&sources, false, far()).await;
    assert_eq!(results.pop(), Some(Ok(Some(json!(7)))));
    for (result, source) in results.into_iter().zip(sources) {
        let failure = result.unwrap_err();
        assert_eq!(failure.kind, ErrorKind::Expression);
        assert!(failure.text.starts_with(&format!("`{source}` ")), "{}", failure.text);
    }
}

async fn the_deadline_ends_every_expression_that_is_left() {
    let deadline = Instant::now() + Duration::from_millis(50);
    let results = evaluate(&["(() => { for (;;); })()", "1"], false, deadline).await;
    assert_eq!(results, ["`(() => { for (;;); })()` timed out", "`1` timed out"].map(Failure::expression).map(Err));
}
