use crate::harness::{Harness, assert_says, exact, kind, utf_16, windows_1252};
use serde_json::{Value, json};

const FILE: &str = "0BANCO      \r\n3T007João   \r\n3U000000125 \r\n3T008Ana    \r\n9           \r\n";

fn create_config(fields: Value) -> Value {
    let mut config = json!({"path": "a.ret", "width": 12, "layouts": {
        "header": {"when": {"1": 0}, "columns": {"bank": "2-6"}},
        "T": {"when": {"1-2": "3T"}, "columns": {"id": {"at": "3-5", "zeros": true}, "name": "6-11", "flag": 12}},
        "U": {"when": {"1": "3", "2": "U"}, "continues": "T", "columns": {"paid": {"at": "3-11", "decimals": 2}}},
        "trailer": {"when": {"1": "9"}, "skip": true},
    }});
    config.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    config
}

fn get_rows() -> Value {
    exact(
        r#"[{"layout": "header", "bank": "BANCO"}, {"layout": "T", "id": "007", "name": "João", "flag": "", "paid": 1.25},
        {"layout": "T", "id": "008", "name": "Ana", "flag": ""}]"#,
    )
}

#[tokio::test]
async fn reads_the_same_rows_however_the_file_was_saved() {
    let trimmed: String = FILE.lines().map(|line| format!("{}\n\n", line.trim_end())).collect();
    let variants = [
        FILE.into(),
        windows_1252(FILE),
        utf_16(FILE),
        format!("\u{feff}{FILE}\u{1a}").into(),
        trimmed.into(),
        FILE.replace("João   ", "João  ").into(),
    ];
    for bytes in variants {
        let h = Harness::new();
        h.put("a.ret", bytes);
        assert_eq!(h.pass("read", create_config(json!({}))).await["rows"], get_rows());
    }
}

#[tokio::test]
async fn positions_are_bytes_in_a_file_that_was_padded_by_bytes() {
    for text in ["Ação  12\nAna   34\n", "Ação12\nAna   34\n"] {
        let h = Harness::new();
        h.put("a.txt", text);
        let rows = h
            .rows(&json!({"path": "a.txt", "format": "fixed", "columns": {"name": "1-6", "n": "7-8"}}), None)
            .await
            .unwrap();
        assert_eq!(
            (&*rows.rows, rows.row_numbers),
            (&json!([{"name": "Ação", "n": "12"}, {"name": "Ana", "n": "34"}]), vec![1, 2])
        );
    }
}

#[tokio::test]
async fn a_bad_line_is_named_before_any_row_is_used() {
    let cases = [
        ("3U000000125 ", "3U0000001", "line 3, column `paid` (3-11): the line ends inside it"),
        ("000000125", "0000001,5", "`0000001,5` is not digits"),
        ("3T008", "3Y008", "line 4 has `3` at 1 and `3Y` at 1-2 and `Y` at 2, which fits no layout"),
        ("3T008Ana  ", "3U00000001", "line 4 is a `U` without a `T`"),
        ("3T007João   \r\n", "", "line 2 is a `U` without a `T`"),
        ("\r\n", "", "line 1 has 60 characters, but `width` is 12"),
        ("\n", "", "line 1 holds a carriage return"),
    ];
    for (old, new, cause) in cases {
        let h = Harness::new();
        h.put("a.ret", FILE.replace(old, new));
        assert_says(&h.rows(&create_config(json!({})), None).await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn writing_is_the_inverse_of_reading_and_cuts_nothing() {
    let (h, mut rows) = (Harness::new(), get_rows());
    rows.as_array_mut().unwrap().push(json!({"layout": "trailer"}));
    rows[1]["id"] = 7.into();
    h.pass("write", create_config(json!({"rows": rows}))).await;
    assert_eq!(h.bytes("a.ret"), windows_1252(FILE));
    let cases = [
        ("name", json!("Maximiliano"), "row 2: column `name` (6-11) has 11 characters, and room for 6"),
        ("name", json!("a\nb"), "line break"),
        ("paid", exact("1.255"), "more than 2 decimal places"),
        ("paid", json!("1.500"), "more than 2 decimal places"),
        ("paid", json!("1,25"), "not a number"),
        ("layout", json!("Z"), "must be one of"),
    ];
    for (key, value, cause) in cases {
        let mut rows = rows.clone();
        rows[1][key] = value;
        assert_says(&h.fail("write", create_config(json!({"rows": rows}))).await, cause);
    }
    assert_says(
        &h.fail("write", create_config(json!({"rows": {"layout": "header"}}))).await,
        "`bank` (2-6) is missing",
    );
    assert_says(
        &h.fail("write", json!({"path": "a", "columns": {"a": "1-2", "b": "2-3"}, "rows": []})).await,
        "both take position 2",
    );
}

#[test]
fn check_refuses_bad_positions() {
    let cases = [
        (json!({"columns": {"a": "0-4"}}), "column `a`: `0-4` is not a first and a last position"),
        (json!({"columns": {"a": "5-9"}, "width": 8}), "past the end"),
        (json!({"layouts": {"A": {"when": {"1-3": 1}}}}), "put it in quotes"),
        (json!({"layouts": {"A": {"continues": "B"}}}), "no layout with rows"),
        (json!({"format": "fixed", "columns": ["a"]}), "takes either `columns`"),
    ];
    for (config, cause) in cases {
        assert!((kind("read").check)(&config).is_err_and(|text| text.contains(cause)), "{config}");
    }
}

#[tokio::test]
async fn a_file_that_lacks_a_required_line_is_refused() {
    for (layout, text, cause) in [
        ("trailer", &FILE[..FILE.len() - 20], "no line of the required layout `trailer`"),
        ("trailer", "", "may have been cut short"),
        ("U", FILE, "line 4 has no `U` after it"),
    ] {
        let (h, mut config) = (Harness::new(), create_config(json!({})));
        config["layouts"][layout]["required"] = true.into();
        h.put("a.ret", text);
        assert_says(&h.rows(&config, None).await.unwrap_err(), cause);
    }
}
