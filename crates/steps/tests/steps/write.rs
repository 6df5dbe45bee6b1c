use crate::harness::{Harness, assert_says, exact, utf_16, windows_1252};
use futures_util::future::join_all;
use retoma_model::ErrorKind;
use serde_json::json;
use std::time::Duration;

#[tokio::test]
async fn a_csv_for_brazilian_excel_has_no_formulas() {
    let harness = Harness::new();
    let rows = exact(r#"[{"nome": "=1+1", "valor": -1234.50}, {"nome": "a;b", "valor": "-7,00", "@x": " -A1"}]"#);
    let output = harness.pass("write", json!({"path": "out/a.csv", "rows": rows, "decimal": ",", "bom": true})).await;
    assert_eq!(output["path"], json!(harness.path("out/a.csv")));
    assert_eq!(harness.text("out/a.csv"), "\u{feff}nome;valor;'@x\r\n'=1+1;-1234,50;\r\n\"a;b\";-7,00;' -A1\r\n");
    assert_eq!(harness.count_files("out"), 1);
}

#[tokio::test]
async fn an_append_follows_the_file_that_is_there() {
    let long = format!("b;a\n{}José;Conceição\n", "x;y\n".repeat(20_000));
    let cases = [
        (b"b;a\n1;2".to_vec(), "b;a\n1;2\n3;ação\n".into()),
        ("\u{feff}Title\r\n\r\nb,c,a\r\n".into(), "\u{feff}Title\r\n\r\nb,c,a\r\n3,,ação\r\n".into()),
        (utf_16("a\tb\r\n"), utf_16("a\tb\r\nação\t3\r\n")),
        (windows_1252(&long), windows_1252(&format!("{long}3;ação\n"))),
    ];
    for (before, after) in cases {
        let harness = Harness::new();
        harness.put("a.csv", before);
        harness.pass("write", json!({"path": "a.csv", "rows": {"a": "ação", "b": 3}, "append": true})).await;
        assert!(harness.bytes("a.csv") == after, "{:.80}", String::from_utf8_lossy(&harness.bytes("a.csv")));
    }
}

#[tokio::test]
async fn a_refused_write_leaves_the_file_as_it_was() {
    let (harness, before) = (Harness::new(), windows_1252("nome,n\nJoão,1\n"));
    harness.put("a.csv", &before);
    let cases = [
        (json!({"other": 1}), true, "no column `other`"),
        (json!({"nome": "日"}), true, "has no `日`"),
        (json!([[1, 2, 3]]), true, "more cells"),
        (json!([{"a": 1}, 2]), false, "row 2 is a number"),
    ];
    for (rows, append, words) in cases {
        assert_says(&harness.fail("write", json!({"path": "a.csv", "rows": rows, "append": append})).await, words);
        assert_eq!(harness.bytes("a.csv"), before);
    }
}

#[tokio::test]
async fn appends_at_once_share_one_header() {
    let harness = Harness::new();
    let add = |n| harness.pass("write", json!({"path": "a.csv", "rows": [{"n": n, "m": 0}], "append": true}));
    join_all((10..30).map(add)).await;
    let text = harness.text("a.csv");
    let mut lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.remove(0), "n,m");
    lines.sort();
    assert_eq!(lines, (10..30).map(|n| format!("{n},0")).collect::<Vec<_>>());
}

#[tokio::test]
async fn an_append_that_timed_out_never_lands() {
    let mut harness = Harness::new();
    harness.put("a.txt", "");
    let holder = std::fs::File::open(harness.path("a.txt")).unwrap();
    holder.lock().unwrap();
    let patient = std::mem::replace(&mut harness.timeout, Duration::from_millis(50));
    let failure = harness.fail("write", json!({"path": "a.txt", "value": "late", "append": true})).await;
    assert_eq!((failure.kind, failure.maybe_done), (ErrorKind::Timeout, false));
    drop(holder);
    harness.timeout = patient;
    harness.pass("write", json!({"path": "a.txt", "value": "again", "append": true})).await;
    assert_eq!(harness.text("a.txt"), "again");
}

#[tokio::test]
async fn each_format_writes_its_content() {
    let cases = [
        (json!({"path": "a.json", "value": exact(r#"{"a": 10.10}"#)}), "{\n  \"a\": 10.10\n}\n"),
        (json!({"path": "a.json", "value": null}), "null\n"),
        (json!({"path": "a.jsonl", "rows": [{"a": 1}, 2]}), "{\"a\":1}\n2\n"),
        (json!({"path": "a.txt", "value": 7}), "7"),
        (json!({"path": "a.csv", "value": "a,b\n"}), "a,b\n"),
        (json!({"path": "a.csv", "rows": [], "columns": ["a", "b"]}), "a,b\r\n"),
        (json!({"path": "a.tsv", "rows": [{"a": 1, "b": [2], "c": 3}], "columns": ["b", "a"]}), "b\ta\r\n[2]\t1\r\n"),
        (json!({"path": "a.pdf", "format": "base64", "value": "JVBE\nRg=="}), "%PDF"),
    ];
    let harness = Harness::new();
    for (config, text) in cases {
        harness.pass("write", config.clone()).await;
        assert_eq!(harness.text(config["path"].as_str().unwrap()), text);
    }
}
