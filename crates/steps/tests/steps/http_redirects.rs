use crate::harness::{Harness, assert_says};
use retoma_testkit::{Reply, Upstream};
use serde_json::json;

#[tokio::test]
async fn a_write_follows_a_redirect_only_if_it_cannot_be_lost() {
    // The method that reaches the new location, or else whether the failure is in doubt.
    let cases = [
        (301, json!({"method": "POST", "body": {}}), Err(false)),
        (301, json!({"method": "POST", "form": {"a": 1}, "follow_redirects": true}), Err(false)),
        (301, json!({"method": "PUT", "body": {}}), Ok("PUT")),
        (301, json!({}), Ok("GET")),
        (302, json!({"method": "POST", "body": {}}), Err(true)),
        (302, json!({"method": "DELETE"}), Err(true)),
        (302, json!({"method": "POST", "body": {}, "follow_redirects": true}), Ok("GET")),
        (302, json!({"method": "POST", "form": {"a": 1}}), Ok("GET")),
        (302, json!({"method": "POST", "multipart": {"fields": {"a": 1}}}), Ok("GET")),
        (303, json!({"method": "POST", "body": {}}), Ok("GET")),
        (307, json!({"method": "POST", "body": {}}), Ok("POST")),
    ];
    for (status, mut config, expected) in cases {
        let upstream = Upstream::start();
        upstream.on("/old", [Reply::status(status).header("Location", "/new")]);
        config["url"] = upstream.url("/old").into();
        let outcome = Harness::new().run("http", config.clone()).await;
        match &outcome {
            Ok(output) => assert_eq!(output["url"], upstream.url("/new")),
            Err(failure) => assert_says(failure, &upstream.url("/new")),
        }
        let methods: String = upstream.calls_to("/new").into_iter().map(|call| call.method).collect();
        assert_eq!(outcome.map(|_| &*methods).map_err(|failure| failure.maybe_done), expected, "{status} {config}");
    }
}

#[tokio::test]
async fn a_3xx_that_cannot_be_followed_fails_unless_it_was_asked_for() {
    let (harness, upstream) = (Harness::new(), Upstream::start());
    let replies = [Reply::status(302), Reply::status(301).header("Location", "ftp://a/b"), Reply::status(304)];
    upstream.on("/a", replies.clone());
    for _ in replies {
        assert_says(&harness.fail("http", json!({"url": upstream.url("/a")})).await, "no HTTP URL to follow");
    }
    let conditional = json!({"url": upstream.url("/a"), "headers": {"If-None-Match": "\"1\""}});
    assert_eq!(harness.pass("http", conditional).await["status"], 304);
}

#[tokio::test]
async fn a_cookie_set_by_a_redirect_reaches_the_next_request_and_the_output() {
    let (harness, upstream) = (Harness::new(), Upstream::start());
    upstream.on("/login", [Reply::status(302).header("Location", "/home").header("Set-Cookie", "id=new; Path=/")]);
    let config = json!({"url": upstream.url("/login"), "headers": {"Cookie": "id=old; language=pt"}});
    assert_eq!(harness.pass("http", config).await["headers"]["set-cookie"], "id=new; Path=/");
    assert_eq!(upstream.calls_to("/home")[0].header("cookie"), Some("language=pt; id=new"));
}
