use crate::harness::{Harness, assert_says, kind};
use retoma_model::{Effect, ErrorKind};
use serde_json::{Value, json};

fn assert_described(place: &str, schema: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        assert!(field["description"].is_string(), "{place}.{name} has no description");
        assert_described(&format!("{place}.{name}"), field);
    }
}

#[test]
fn every_schema_is_closed_inlined_and_described() {
    for kind in retoma_steps::catalog().iter().chain([&retoma_steps::rows_kind()]) {
        assert_eq!(kind.schema["additionalProperties"], false, "{}", kind.name);
        assert!(!kind.schema.to_string().contains("$ref"), "{}", kind.name);
        assert_described(kind.name, &kind.schema);
    }
}

#[test]
fn fields_say_how_placeholders_go_into_them() {
    let cases = [
        ("http", "url", "url"),
        ("http", "download", "path"),
        ("http", "fail_if", "condition"),
        ("http", "permanent_if", "condition"),
        ("http", "retry_after", "condition"),
        ("write", "path", "path"),
        ("mail", "html", "html"),
        ("mail", "attach", "path"),
        ("sql", "query", "literal"),
    ];
    for (name, field, format) in cases {
        assert_eq!(kind(name).schema["properties"][field]["format"], format, "{name}.{field}");
    }
}

#[test]
fn effects_follow_the_config() {
    use Effect::*;
    let query = |text: &str| json!({ "query": text });
    let cases = [
        ("http", json!({}), Read),
        ("http", json!({"method": "delete"}), Idempotent),
        ("http", json!({"method": "PATCH"}), Write),
        ("http", json!({"method": "{verb}"}), Write),
        ("write", json!({}), Idempotent),
        ("write", json!({"append": "{more}"}), Write),
        ("mail", json!({}), Write),
        ("sql", query("-- delete\n(select 'insert into; x', \"update\", $a$ delete $a$ from t) for update;"), Read),
        ("sql", query("select E'it\\'s; delete', replace(a, 'é', '') from t /* into */"), Read),
        ("sql", query("with gone as (delete from t returning *) select * from gone"), Write),
        ("sql", query("select 1; drop table t"), Write),
        ("sql", query("select * into copy from t"), Write),
        ("sql", query("select nextval('s')"), Write),
    ];
    for (name, config, effect) in cases {
        assert_eq!((kind(name).effect)(&config), effect, "{config}");
    }
}

#[test]
fn checks_refuse_what_a_schema_cannot() {
    let cases = [
        ("http", json!({"body": 1, "form": {}}), "`body` and `form`"),
        ("read", json!({"separator": ";;"}), "not a separator"),
        ("read", json!({"encoding": "ansi"}), "not an encoding"),
        ("write", json!({"path": "a.csv"}), "`rows` or `value`"),
        ("write", json!({"path": "a.xlsx", "rows": [], "append": true}), "write them once"),
        ("mail", json!({"to": ["{who}", "ana.example.com"]}), "ana.example.com"),
        ("sql", json!({"query": "select * from t where a = '{{ message.a }}'"}), "`params`"),
        ("sql", json!({"query": "begin; delete from t; commit"}), "transaction"),
    ];
    for (name, config, words) in cases {
        let refusal = (kind(name).check)(&config).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    let check_rows = retoma_steps::rows_kind().check;
    assert_eq!(check_rows(&json!({"sql": {"query": "select '{{1},{2}}'::int[]"}})), Ok(()));
    assert!(check_rows(&json!({"sql": {"query": "delete from t returning *"}})).is_err());
    assert!(check_rows(&json!({})).is_err());
}

#[test]
fn credentials_are_found_wherever_they_are_written() {
    let found = (kind("http").credentials)(&json!({
        "url": "https://ana:p%40ss@example.com/",
        "auth": {"basic": {"user": "bia", "password": 1234}},
        "headers": {"authorization": "Token abc", "Cookie": "lang=en; session=0123456789", "Accept": "text/csv"},
        "tls": {"password": "pfx-pin"},
    }));
    for secret in ["p%40ss", "p@ss", "1234", "YmlhOjEyMzQ=", "abc", "0123456789", "pfx-pin"] {
        assert!(found.contains(&secret.into()), "{secret} in {found:?}");
    }
    assert!(!found.iter().any(|value| ["bia", "en", "text/csv"].contains(&value.as_str())), "{found:?}");
    for url in ["postgres://a:p%40ss@db/x", "postgres://db/x?password=p%40ss", "host=db password='p@ss'"] {
        let found = (retoma_steps::rows_kind().credentials)(&json!({"sql": {"url": url}}));
        assert!(found.contains(&"p@ss".into()), "{url}");
    }
}

#[tokio::test]
async fn a_config_of_the_wrong_shape_names_its_field() {
    let failure = Harness::new().fail("http", json!({"url": "x", "headers": {"X-Id": {"a": 1}}})).await;
    assert_eq!(failure.kind, ErrorKind::Expression);
    assert_says(&failure, "`http.headers`: `X-Id`: expected text, found a map");
}
