use crate::harness::{Harness, assert_says, utf_16, windows_1252};
use retoma_testkit::{Reply, Upstream};
use serde_json::json;

#[tokio::test]
async fn a_body_is_sent_in_its_declared_type_and_charset() {
    let cases = [
        ("application/x-www-form-urlencoded", json!({"a": "é&", "b": [1, 2]}), b"a=%C3%A9%26&b=1&b=2".to_vec()),
        ("application/x-www-form-urlencoded; charset=iso-8859-1", json!({"a": "é"}), b"a=%E9".into()),
        ("text/xml", json!({"a": {"@id": 1, "b": ["&", "<"]}}), br#"<a id="1"><b>&amp;</b><b>&lt;</b></a>"#.into()),
        ("application/x-ndjson", json!([{"a": 1}, 2]), b"{\"a\":1}\n2\n".into()),
        ("application/json; charset=ISO-8859-1", json!(["ação"]), windows_1252(r#"["ação"]"#)),
        ("text/plain; charset=utf-16", json!("é"), utf_16("é")),
        (
            "text/xml",
            json!("<?xml version='1.0' encoding='ISO-8859-1'?><a>é</a>"),
            windows_1252("<?xml version='1.0' encoding='ISO-8859-1'?><a>é</a>"),
        ),
    ];
    let (harness, upstream) = (Harness::new(), Upstream::start());
    let post = |media_type, body| json!({"method": "POST", "url": upstream.url("/"), "headers": {"Content-Type": media_type}, "body": body});
    for (media_type, body, expected) in cases {
        harness.pass("http", post(media_type, body)).await;
        assert_eq!(upstream.calls().pop().unwrap().body, expected, "{media_type}");
    }
    let failure = harness.fail("http", post("text/plain; charset=iso-8859-1", json!("5 €"))).await;
    assert_says(&failure, "has no `€`");
    assert!(!failure.maybe_done);
}

#[tokio::test]
async fn a_reply_is_decoded_whatever_its_label_says() {
    let in_xml = "<?xml version='1.0' encoding='ISO-8859-1'?><a>ação</a>";
    let cases = [
        ("application/json", windows_1252(r#"["São João"]"#), json!(["São João"])),
        ("application/json; charset=utf-8", windows_1252(r#"["São João"]"#), json!(["São João"])),
        ("text/plain; charset=iso-8859-1", "São João".into(), json!("São João")),
        ("application/json", utf_16("[\"é\"]"), json!(["é"])),
        ("application/xml", windows_1252(in_xml), json!({"a": "ação"})),
    ];
    let (harness, upstream) = (Harness::new(), Upstream::start());
    for (media_type, bytes, expected) in cases {
        upstream.on("/", [Reply::status(200).body(media_type, bytes)]);
        assert_eq!(harness.pass("http", json!({"url": upstream.url("/")})).await["body"], expected, "{media_type}");
    }
    assert_eq!(upstream.calls()[0].header("accept-encoding"), Some("gzip"));
}

#[tokio::test]
async fn a_reply_that_is_not_text_is_refused() {
    let cases = [
        (Reply::status(200).body("text/plain", b"%PDF-1.7\n\xe2\xe3".as_slice()), "it is a PDF"),
        (Reply::text("abc").header("Content-Encoding", "br"), "`Content-Encoding` is `br`"),
        (Reply::status(200).body("text/plain", b"a\xc3\xa9\n\xff".as_slice()), "line 2 is not UTF-8"),
    ];
    let (harness, upstream) = (Harness::new(), Upstream::start());
    for (reply, expected) in cases {
        upstream.on("/", [reply]);
        assert_says(&harness.fail("http", json!({"url": upstream.url("/")})).await, expected);
    }
}

#[tokio::test]
async fn a_folded_header_is_one_value() {
    let (harness, upstream) = (Harness::new(), Upstream::start());
    upstream.on("/", [Reply::text("ok").header("X-Note", "one\r\n two")]);
    let output = harness.pass("http", json!({"url": upstream.url("/")})).await;
    assert_eq!(output["headers"]["x-note"], "one two");
}
