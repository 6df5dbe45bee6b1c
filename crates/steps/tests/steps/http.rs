use crate::harness::{Harness, assert_says, eventually, exact, windows_1252};
use retoma_model::ErrorKind;
use retoma_testkit::{Authority, Http2Refusal, Http2Server, RefusingPort, Reply, Upstream};
use serde_json::{Value, json};
use std::io::Write;
use std::time::Duration;

fn start(replies: impl IntoIterator<Item = Reply>) -> (Harness, Upstream) {
    let upstream = Upstream::start();
    upstream.on("/a", replies);
    (Harness::new(), upstream)
}

fn post(upstream: &Upstream) -> Value {
    json!({"method": "POST", "url": upstream.url("/a")})
}

fn gzipped(content_type: &str, bytes: &[u8]) -> Reply {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    Reply::status(200).header("Content-Encoding", "gzip").body(content_type, encoder.finish().unwrap())
}

#[tokio::test]
async fn numbers_keep_their_digits_both_ways() {
    let data = exact(r#"{"id":7615917337495251231,"price":10.10,"big":123456789012345678901234567890123456789012345}"#);
    let (harness, upstream) = start([Reply::json(data.clone())]);
    let query = json!({"price": data["price"], "tag": ["a b", true], "none": null});
    let headers = json!({"X-Id": data["id"]});
    let config =
        json!({"method": "post", "url": upstream.url("/a?x=1"), "query": query, "headers": headers, "body": data});
    let output = harness.pass("http", config).await;
    assert_eq!((&output["status"], &output["body"]), (&json!(200), &data));
    assert_eq!(output["headers"]["content-type"], "application/json");
    let call = &upstream.calls()[0];
    assert_eq!((call.target.as_str(), call.text()), ("/a?x=1&price=10.10&tag=a+b&tag=true", data.to_string()));
    assert_eq!(
        (call.header("x-id"), call.header("content-type")),
        (Some("7615917337495251231"), Some("application/json"))
    );
    assert_eq!(call.header("transfer-encoding"), None);
}

#[tokio::test]
async fn only_post_and_patch_carry_the_key_and_the_authors_own_wins() {
    let (harness, upstream) = start([Reply::status(204)]);
    for method in ["GET", "PUT", "POST", "PATCH"] {
        harness.pass("http", json!({"method": method, "url": upstream.url("/a")})).await;
    }
    harness.pass("http", json!({"method": "POST", "url": upstream.url("/a"), "headers": {"idempotency-key": 7}})).await;
    let calls = upstream.calls();
    let keys: Vec<_> = calls.iter().map(|call| call.header("idempotency-key")).collect();
    assert_eq!(keys, [None, None, Some("key-1"), Some("key-1"), Some("7")]);
    assert_eq!([0, 2].map(|at| calls[at].header("content-length")), [None, Some("0")]);
    assert_eq!(calls[0].header("transfer-encoding"), None);
}

#[tokio::test]
async fn a_200_with_an_error_key_is_a_success_sent_once() {
    let (harness, upstream) = start([Reply::json(json!({"error": "none"}))]);
    assert_eq!(harness.pass("http", post(&upstream)).await["body"], json!({"error": "none"}));
    assert_eq!(upstream.calls().len(), 1);
}

#[tokio::test]
async fn statuses_are_classified_and_never_retried() {
    let cases = [
        (400, true, false),
        (408, false, false),
        (429, false, false),
        (500, false, true),
        (502, false, true),
        (503, false, false),
        (504, false, true),
    ];
    let (harness, upstream) = start(cases.map(|(status, ..)| Reply::json(json!({"why": 1})).with_status(status)));
    for (status, permanent, maybe_done) in cases {
        let failure = harness.fail("http", post(&upstream)).await;
        assert_eq!(failure.text, format!("POST /a answered {status}"));
        assert_eq!((failure.kind, failure.permanent, failure.maybe_done), (ErrorKind::Http, permanent, maybe_done));
        assert_eq!((failure.code, failure.body), (json!(status), json!({"why": 1})));
    }
    assert_eq!(upstream.calls().len(), cases.len());
    assert_eq!(harness.pass("http", json!({"url": upstream.url("/a"), "accept": [504]})).await["status"], 504);
}

#[tokio::test]
async fn retry_after_is_read_as_seconds_and_as_a_date() {
    let busy = |value| Reply::status(429).header("Date", "Wed, 21 Oct 2015 07:28:00 GMT").header("Retry-After", value);
    let cases = [
        ("7", Some(7000)),
        ("Wed, 21 Oct 2015 07:30:00 GMT", Some(120_000)),
        ("Tue, 20 Oct 2015 07:30:00 GMT", Some(0)),
        ("Wednesday, 21-Oct-15 07:29:00 GMT", Some(60_000)),
        ("Wed Oct 21 07:29:00 2015", Some(60_000)),
        ("soon", None),
    ];
    let (harness, upstream) = start(cases.map(|(value, _)| busy(value)));
    for (value, wait) in cases {
        assert_eq!(harness.fail("http", post(&upstream)).await.retry_after, wait, "{value}");
    }
}

#[tokio::test]
async fn a_lost_answer_is_in_doubt_even_on_a_pooled_connection() {
    let (harness, upstream) = start([Reply::status(200), Reply::drop_connection(), Reply::text("receipt").cut_short()]);
    harness.pass("http", post(&upstream)).await;
    for words in ["got no answer", "broke off"] {
        let failure = harness.fail("http", post(&upstream)).await;
        assert_eq!((failure.kind, failure.maybe_done), (ErrorKind::Network, true));
        assert_says(&failure, words);
    }
    assert_eq!(upstream.calls().len(), 3);
}

#[tokio::test]
async fn a_refused_connection_is_not_in_doubt_and_shows_no_credentials() {
    let closed = RefusingPort::reserve();
    let url = format!("http://ana:hunter2@127.0.0.1:{}/a?key=hunter2", closed.port);
    let failure = Harness::new().fail("http", json!({"method": "POST", "url": url})).await;
    assert_eq!((failure.kind, failure.maybe_done, failure.permanent), (ErrorKind::Network, false, false));
    assert_says(&failure, "refused");
    assert!(!failure.text.contains("hunter2"), "{}", failure.text);
}

#[tokio::test]
async fn a_timeout_hangs_up_and_is_in_doubt_only_once_the_request_has_left() {
    let (mut harness, upstream) = start([Reply::hang()]);
    harness.timeout = Duration::from_secs(2);
    let failure = harness.fail("http", post(&upstream)).await;
    assert_eq!((failure.kind, failure.maybe_done), (ErrorKind::Timeout, true));
    eventually("the client hangs up", || upstream.hang_ups() == 1).await;

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/a", silent.local_addr().unwrap());
    let failure = harness.fail("http", json!({"method": "POST", "url": url, "body": {}})).await;
    assert_eq!((failure.kind, failure.maybe_done), (ErrorKind::Timeout, false));
}

#[tokio::test]
async fn dropping_the_step_hangs_up() {
    let (harness, upstream) = start([Reply::hang()]);
    tokio::select! {
        outcome = harness.run("http", post(&upstream)) => panic!("{outcome:?}"),
        () = eventually("the request arrives", || upstream.calls().len() == 1) => {}
    }
    eventually("the client hangs up", || upstream.hang_ups() == 1).await;
}

#[tokio::test]
async fn redirects_lose_every_authored_header_at_another_origin() {
    let (harness, upstream) = start([Reply::status(307).header("Location", "/b")]);
    let other = Upstream::start();
    upstream.on("/b", [Reply::status(308).header("Location", &other.url("/c"))]);
    other.on("/c", [Reply::status(303).header("Location", &upstream.url("/d"))]);
    let (auth, headers) = (json!({"bearer": "t"}), json!({"X-Api-Key": "k"}));
    let config =
        json!({"method": "POST", "url": upstream.url("/a"), "form": {"a": "é&"}, "auth": auth, "headers": headers});
    harness.pass("http", config).await;
    let calls = [&upstream.calls_to("/b")[0], &other.calls()[0], &upstream.calls_to("/d")[0]].map(|call| {
        format!("{} {:?} {:?} {}", call.method, call.header("authorization"), call.header("x-api-key"), call.text())
    });
    assert_eq!(
        calls,
        [r#"POST Some("Bearer t") Some("k") a=%C3%A9%26"#, "POST None None a=%C3%A9%26", "GET None None "]
    );
}

#[tokio::test]
async fn a_post_that_was_redirected_to_its_result_stays_done() {
    let redirect = Reply::status(303).header("Location", "/b").header("Set-Cookie", "session=0123456789; Path=/");
    let (harness, upstream) = start([redirect]);
    upstream.on("/b", [Reply::status(500), Reply::status(302).header("Location", "/b")]);
    assert!(harness.fail("http", post(&upstream)).await.maybe_done);
    assert_eq!(*harness.marked.lock().unwrap(), ["0123456789", "session=0123456789"]);
    assert_says(&harness.fail("http", json!({"url": upstream.url("/b")})).await, "more than 10 redirects");
    let output = harness.pass("http", json!({"url": upstream.url("/a"), "follow_redirects": false})).await;
    assert_eq!(output["status"], 303);
}

#[tokio::test]
async fn bodies_are_read_by_their_type_and_charset() {
    let typed = |content_type, body: &str| Reply::status(200).body(content_type, windows_1252(body));
    let cases = [
        (typed("text/plain; charset=ISO-8859-1", "ação"), json!("ação")),
        (typed("application/problem+json; charset=\"latin1\"", r#"["é"]"#), json!(["é"])),
        (typed("text/html", r#"{"a": 1}"#), json!({"a": 1})),
        (typed("text/plain", "[x] 007"), json!("[x] 007")),
        (typed("text/xml", r#"<s:E xmlns:s="u"><item>01</item></s:E>"#), json!({"E": {"item": ["01"]}})),
        (gzipped("application/json", b"\xef\xbb\xbf[1]"), json!([1])),
        (Reply::json(json!(vec![7; 200_000])), json!(vec![7; 200_000])),
        (typed("application/json", ""), Value::Null),
    ];
    let (harness, upstream) = start(cases.iter().map(|(reply, _)| reply.clone()));
    for (_, body) in cases {
        assert_eq!(harness.pass("http", json!({"url": upstream.url("/a"), "lists": "item"})).await["body"], body);
    }
}

#[tokio::test]
async fn a_huge_deep_or_malformed_reply_is_a_clear_error_in_doubt() {
    let json = |body: String| Reply::status(200).body("application/json", body);
    let huge = gzipped("text/plain", &vec![b' '; (32 << 20) + 1]);
    let (harness, upstream) = start([huge, json("[".repeat(100_000)), json("{\"a\":".into())]);
    for words in ["RETOMA_MAX_BODY_MIB", "RETOMA_MAX_NESTING", "its JSON is bad"] {
        let failure = harness.fail("http", post(&upstream)).await;
        assert_says(&failure, words);
        assert!(failure.maybe_done);
    }
}

#[tokio::test]
async fn a_download_of_any_size_is_whole_or_absent() {
    let file = Reply::status(200).body("application/pdf", vec![7; 33 << 20]);
    let (harness, upstream) = start([Reply::text("partial").cut_short(), file]);
    let config = json!({"url": upstream.url("/a"), "download": "out/a.pdf"});
    assert_says(&harness.fail("http", config.clone()).await, "broke off");
    assert_eq!(harness.count_files("out"), 0);
    let output = harness.pass("http", config).await;
    assert_eq!(output["body"], json!({"path": harness.path("out/a.pdf"), "size": 33 << 20}));
    assert!(harness.bytes("out/a.pdf") == vec![7; 33 << 20]);
}

#[tokio::test]
async fn multipart_sends_fields_and_files_with_a_length() {
    let (harness, upstream) = start([Reply::status(201)]);
    harness.put("nota fiscal.xml", "<a/>");
    let multipart = json!({"fields": {"items[0]": 7}, "files": {"file": "nota fiscal.xml"}});
    harness.pass("http", json!({"method": "POST", "url": upstream.url("/a"), "multipart": multipart})).await;
    let call = &upstream.calls()[0];
    assert!(call.header("content-type").unwrap().starts_with("multipart/form-data; boundary="));
    assert_eq!(call.header("content-length"), Some(call.body.len().to_string().as_str()));
    assert!(call.text().contains("name=\"items[0]\"\r\n\r\n7\r\n"), "{}", call.text());
    assert!(call.text().contains("filename=\"nota fiscal.xml\"\r\nContent-Type: text/xml\r\n\r\n<a/>\r\n"));
}

#[tokio::test]
async fn a_bad_request_is_refused_before_it_is_sent() {
    let (harness, upstream) = start([Reply::status(200)]);
    let cases = [
        (json!({"url": upstream.url("/a"), "headers": {"X-Name": "a\r\nb"}}), "line break"),
        (json!({"url": upstream.url("/a"), "method": "GE T"}), "not an HTTP method"),
        (json!({"url": "orders/7"}), "must start with http://"),
        (json!({"url": upstream.url("/a"), "multipart": {"files": {"a": "gone.pdf"}}}), "cannot read gone.pdf"),
    ];
    for (config, words) in cases {
        let failure = harness.fail("http", config).await;
        assert_says(&failure, words);
        assert!(failure.permanent && !failure.maybe_done);
    }
    assert!(upstream.calls().is_empty());
}

#[tokio::test]
async fn a_stream_that_an_http2_server_has_not_processed_leaves_no_doubt() {
    let (refused_stream, internal_error) = (7, 2);
    let cases = [
        (Http2Refusal::GoAway { last_stream: 0 }, false),
        (Http2Refusal::GoAway { last_stream: 1 }, true),
        (Http2Refusal::Reset { code: refused_stream }, false),
        (Http2Refusal::Reset { code: internal_error }, true),
    ];
    for (refusal, is_in_doubt) in cases {
        let authority = Authority::generate();
        let server = Http2Server::start(&authority, refusal);
        let config = json!({"method": "POST", "url": server.get_url(), "tls": {"ca": authority.path()}});
        let failure = Harness::new().fail("http", config).await;
        assert_eq!(failure.maybe_done, is_in_doubt, "{refusal:?}: {}", failure.text);
    }
}
