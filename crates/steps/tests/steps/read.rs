use crate::harness::{Harness, assert_says, exact, utf_16, windows_1252};
use retoma_model::ErrorKind;
use serde_json::{Value, json};

const CLEAN: &str = "nome;cep;valor\nJoão;01310100;1.234,56\nInês;04538133;7,00\n";

async fn rows_of(content: impl AsRef<[u8]>) -> Value {
    let harness = Harness::new();
    harness.put("A.CSV", content);
    harness.pass("read", json!({"path": "A.CSV"})).await["rows"].take()
}

#[tokio::test]
async fn a_csv_reads_the_same_however_it_was_saved() {
    let expected = json!([
        {"nome": "João", "cep": "01310100", "valor": "1.234,56"},
        {"nome": "Inês", "cep": "04538133", "valor": "7,00"},
    ]);
    let texts = [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}"),
        format!("sep=;\r\n{CLEAN}"),
        format!("Relatório, março\n{CLEAN}"),
        format!("Relatório;;\n;;\n{CLEAN};;\n\u{1a}"),
        format!("Relatório\nEmitido em;01/02/2024\n\n{CLEAN}"),
        format!("Relatório;;Página 1\n\n{CLEAN}"),
        format!("\n \n{}", CLEAN.trim_end()),
        CLEAN.replace(';', "\t"),
        CLEAN.replace(';', "|"),
        CLEAN.replace(';', "; "),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\r\n\r\n"),
        CLEAN.replace('\n', ";;\n"),
        CLEAN.replace("valor", " valor ;"),
        CLEAN.lines().map(|line| format!(";{line}\n")).collect(),
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(';', "\",\""))).collect(),
    ];
    for text in texts {
        assert_eq!(rows_of(&text).await, expected, "{text:?}");
    }
    assert_eq!(rows_of(windows_1252(CLEAN)).await, expected);
    assert_eq!(rows_of(utf_16(&CLEAN.replace(';', "\t"))).await, expected);
}

#[tokio::test]
async fn an_accent_far_down_still_decides_the_encoding() {
    let rows = rows_of(windows_1252(&format!("nome,n\n{}Conceição,2\n", "Ana,1\n".repeat(20_000)))).await;
    assert_eq!(rows[20_000]["nome"], "Conceição");
}

#[tokio::test]
async fn odd_tables_lose_nothing() {
    let cases = [
        (
            "cnpj\n12.ABC.345/01DE-35\n00000000000191\n",
            json!([{"cnpj": "12.ABC.345/01DE-35"}, {"cnpj": "00000000000191"}]),
        ),
        ("valor\n1,5\n2,5\n", json!([{"valor": "1,5"}, {"valor": "2,5"}])),
        ("nome\nSilva, Ana\nSouza, Bia\n", json!([{"nome": "Silva, Ana"}, {"nome": "Souza, Bia"}])),
        ("a,a,a_2\n1,2,3\n", json!([{"a": "1", "a_3": "2", "a_2": "3"}])),
        (",a\n0,x\n", json!([{"column_1": "0", "a": "x"}])),
        ("a,b\n\"x\n\"\"y\"\"\",5\" pipe\n", json!([{"a": "x\n\"y\"", "b": "5\" pipe"}])),
        (",a\n\nx,y\n", json!([{"column_1": "x", "a": "y"}])),
        ("a,b\n", json!([])),
        ("", json!([])),
    ];
    for (text, rows) in cases {
        assert_eq!(rows_of(text).await, rows, "{text:?}");
    }
}

#[tokio::test]
async fn options_overrule_detection_and_a_guessed_title_is_logged() {
    let harness = Harness::new();
    harness.put("a.dat", "x:y\n\na:b\n1:2\n");
    let read = async |config| harness.pass("read", config).await["rows"].take();
    assert_eq!(
        read(json!({"path": "a.dat", "format": "csv", "separator": ":", "header": 3})).await,
        json!([{"a": "1", "b": "2"}])
    );
    harness.put("b.csv", "1,2\n");
    assert_eq!(read(json!({"path": "b.csv", "columns": ["a", "b"]})).await, json!([{"a": "1", "b": "2"}]));
    assert!(harness.logged.lock().unwrap().is_empty());
    harness.put("c.csv", format!("Title\r\n\r\n{CLEAN}"));
    read(json!({"path": "c.csv"})).await;
    assert!(harness.logged.lock().unwrap()[0].starts_with("c.csv: took line 3 as the header"));
    harness.put("d.csv", windows_1252(CLEAN));
    read(json!({"path": "d.csv"})).await;
    assert!(harness.logged.lock().unwrap()[1].starts_with("d.csv: took it for windows-1252"));
}

#[tokio::test]
async fn a_damaged_file_is_refused_with_its_line_and_cause() {
    let mixed = ["a,b\n".as_bytes(), "é,1\n".repeat(10_000).as_bytes(), b"\xe9,2\n"].concat();
    let deep = "<a>".repeat(10_000);
    let cases: [(&str, &[u8], &str); 18] = [
        ("a.txt", b"%PDF-1.7", "it is a PDF, not text"),
        ("a.csv", b"PK\x03\x04", "ZIP file, not text"),
        ("a.txt", b"\x1f\x8b\x08", "it is a gzip file"),
        ("a.csv", b"a,b\r\n1,2\r\n\r\n3\r\n4,5\r\n", "line 4 has 1 cell, but the header (line 1) has 2"),
        ("a.csv", b"a,b\r1,2\rw,x,y,z\r", "line 3 has 4 cells"),
        ("a.csv", b"a,b\n1,2\n3,\"x\n4,y\n", "line 3 has a quote that is not closed"),
        ("a.csv", b"a,b\n1,\"x\n2,\"y\"\n", "line 2 has a quote that is not closed"),
        ("a.csv", &mixed, "line 10002 is not UTF-8"),
        ("a.txt", &mixed, "line 10002 is not UTF-8"),
        ("a.csv", b"a\0,\0b\0", "line 1 holds a NUL"),
        ("a.json", b"{\n\"a\": }", "line 2"),
        ("a.jsonl", b"1\n\n{\n", "line 3"),
        ("a.xml", b"<a>\n<b></a>", "line 2"),
        ("a.xml", b"<a><b/>", "`<a>` is never closed"),
        ("a.xml", b"<!DOCTYPE a [<!ENTITY e \"x\">]><a>&e;</a>", "`&e;`"),
        ("a.xml", deep.as_bytes(), "RETOMA_MAX_NESTING"),
        ("a.xlsx", b"a,b\n", "it is not a workbook"),
        ("a.xls", b"", "save it again as .xlsx"),
    ];
    for (name, content, words) in cases {
        let harness = Harness::new();
        harness.put(name, content);
        let failure = harness.fail("read", json!({"path": name})).await;
        assert_says(&failure, &format!("cannot read {name}: "));
        assert_says(&failure, words);
        assert_eq!((failure.kind, failure.permanent), (ErrorKind::File, true));
    }
}

#[tokio::test]
async fn json_and_text_are_decoded_too() {
    let harness = Harness::new();
    harness.put("a.json", utf_16(r#"{"preço": 10.10}"#));
    harness.put("a.txt", windows_1252("Não há ações"));
    assert_eq!(harness.pass("read", json!({"path": "a.json"})).await["value"], exact(r#"{"preço": 10.10}"#));
    assert_eq!(harness.pass("read", json!({"path": "a.txt"})).await["value"], "Não há ações");
}

#[tokio::test]
async fn xml_drops_prefixes_keeps_text_and_lists_what_can_repeat() {
    let harness = Harness::new();
    let invoice = r#"<?xml version="1.0" encoding="ISO-8859-1"?>
        <n:NFe xmlns:n="urn:nfe" xmlns="urn:other"><n:inf Id="NFe35AB01">
          <det nItem="1"><xProd>Pão &amp; caf&#233;<![CDATA[ <1>]]></xProd><v un="kg">10.10</v></det>
          <obs/><obs>b</obs>
        </n:inf></n:NFe>"#;
    harness.put("a.xml", windows_1252(invoice));
    let item = json!({"@nItem": "1", "xProd": "Pão & café <1>", "v": {"@un": "kg", "#text": "10.10"}});
    let output = harness.pass("read", json!({"path": "a.xml", "lists": ["det"]})).await;
    assert_eq!(output["value"], json!({"NFe": {"inf": {"@Id": "NFe35AB01", "det": [item], "obs": ["", "b"]}}}));
}

#[tokio::test]
async fn xml_keeps_colliding_attributes_apart_and_preserved_white_space() {
    let harness = Harness::new();
    harness.put("a.xml", r#"<a xmlns:xsi="u" type="1" xsi:type="2"><b xml:space="preserve"> x </b><c> x </c></a>"#);
    let value = harness.pass("read", json!({"path": "a.xml"})).await["value"]["a"].take();
    assert_eq!([&value["@type"], &value["@xsi:type"], &value["b"]["#text"], &value["c"]], ["1", "2", " x ", "x"]);
}

#[tokio::test]
async fn a_url_is_not_taken_for_a_path() {
    let harness = Harness::new();
    assert_says(&harness.fail("read", json!({"path": "s3://bucket/a.csv"})).await, "`s3://` URL");
    assert_says(&harness.fail("write", json!({"path": "s3://bucket/a.txt", "value": "a"})).await, "`s3://` URL");
    assert_eq!(harness.count_files(""), 0);
}

#[tokio::test]
async fn a_directory_lists_its_matching_files_by_name() {
    let harness = Harness::new();
    for name in ["b.xml", "a.XML", "c.xml.bak", ".d.xml", "~$e.xml", "f.xml/g.xml"] {
        harness.put(&format!("in/{name}"), "<a/>");
    }
    let rows = harness.pass("read", json!({"path": "in", "pattern": "*.x?l"})).await["rows"].take();
    assert_eq!(rows.as_array().unwrap().iter().map(|row| &row["name"]).collect::<Vec<_>>(), ["a.XML", "b.xml"]);
    assert_eq!((&rows[1]["path"], &rows[1]["size"]), (&json!(harness.path("in/b.xml")), &json!(4)));
}

#[tokio::test]
async fn no_small_file_of_csv_punctuation_panics() {
    const PIECES: [&str; 7] = ["a", ",", "\"", "\r", "\n", " ", "sep=;"];
    let harness = Harness::new();
    for code in 0..PIECES.len().pow(4) {
        let text: String = (0..4).map(|place| PIECES[code / PIECES.len().pow(place) % PIECES.len()]).collect();
        harness.put("a.csv", &text);
        if let Err(failure) = harness.run("read", json!({"path": "a.csv"})).await {
            assert!(failure.text.starts_with("cannot read a.csv: line "), "{text:?}: {}", failure.text);
        }
    }
}
