//! The signature schemes of webhooks.

use crate::client::Client;
use crate::harness::{Server, on_sqlite};
use crate::support::Sandbox;
use aws_lc_rs::hmac;
use base64::prelude::*;
use jiff::Timestamp;

const SECRET: &str = "secret-of-the-hook";
const BODY: &str = r#"{"id": 1}"#;

pub fn sign_hex(secret: &str, content: &str) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), content.as_bytes()))
}

/// Serves one flow for each name and the options of its `signature`.
fn start_server(secret: &str, hooks: &[(&str, &str)]) -> (Sandbox, Server) {
    let sandbox = on_sqlite().env("HOOK", secret);
    for (name, options) in hooks {
        let webhook = format!("{{methods: [GET, POST], signature: {{secret: HOOK, {options}}}}}");
        sandbox.write(&format!("flows/{name}.yaml"), format!("triggers: {{webhook: {webhook}}}\nsteps: [message: in]"));
    }
    let server = Server::start(&sandbox);
    (sandbox, server)
}

#[track_caller]
fn assert_accepted(caller: &Client, path: &str, body: &str) {
    assert_eq!(caller.post(path, body).json(200), "in");
}

#[test]
fn githubs_published_example_is_accepted_and_a_wrong_signature_stores_nothing() {
    let (_sandbox, server) = start_server("It's a Secret to Everybody", &[("push", "scheme: github")]);
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let sign = |signature: &str| server.anonymous().header("X-Hub-Signature-256", signature);
    for wrong in ["", "sha256=", &signature[7..], &signature[..39], &signature.replace("757", "758")] {
        sign(wrong).post("/hooks/push", "Hello, World!").problem(401, "does not match");
    }
    sign(signature).post("/hooks/push", "Hello, World!\n").problem(401, "does not match");
    // The server's token does not replace the signature, and the body is not parsed before the check.
    server.post("/hooks/push", "{").problem(401, "X-Hub-Signature-256");
    assert!(server.runs("").is_empty());
    assert_accepted(&sign(signature), "/hooks/push", "Hello, World!");
}

/// Test case 2 of RFC 2202 and of RFC 4231.
#[test]
fn each_algorithm_and_encoding_accepts_its_rfc_vector() {
    let sha256 = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    let sha512 = "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554\
                  9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737";
    let cases = [
        ("sha1", "header: X-Mac, algorithm: sha1", "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"),
        ("sha256", "header: X-Mac", &sha256.to_uppercase()),
        ("sha512", "header: X-Mac, algorithm: sha512", sha512),
        ("base64", "header: X-Mac, encoding: base64", &BASE64_STANDARD.encode(hex::decode(sha256).unwrap())),
    ];
    let (_sandbox, server) = start_server("Jefe", &cases.map(|(name, options, _)| (name, options)));
    for (name, _, signature) in cases {
        let (caller, path) = (server.anonymous().header("X-Mac", signature), format!("/hooks/{name}"));
        assert_accepted(&caller, &path, "what do ya want for nothing?");
        caller.post(&path, "what do ya want for nothing!").problem(401, "does not match");
    }
}

#[test]
fn the_published_example_of_standard_webhooks_is_accepted_only_without_a_replay_window() {
    let hooks = [("any_time", "scheme: standard_webhooks, tolerance: 0"), ("recent", "scheme: standard_webhooks")];
    let (_sandbox, server) = start_server(&["whsec_", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"].concat(), &hooks);
    let caller = server.anonymous().header("webhook-timestamp", "1614265330");
    let caller = caller.header("webhook-signature", "v1,b2xk v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    let (signed, body) = (caller.header("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"), r#"{"test": 2432232314}"#);
    assert_accepted(&signed, "/hooks/any_time", body);
    signed.post("/hooks/recent", body).problem(401, "more than 5m from now");
    caller.header("webhook-id", "msg_other").post("/hooks/any_time", body).problem(401, "does not match");
    assert_eq!(server.runs("").len(), 1);
}

#[test]
fn stripe_signs_its_timestamp_and_any_v1_signature_counts() {
    let (_sandbox, server) = start_server(SECRET, &[("stripe", "scheme: stripe")]);
    let now = Timestamp::now().as_second();
    let sign = |time: i64| sign_hex(SECRET, &format!("{time}.{BODY}"));
    let post = |header: String| server.anonymous().header("Stripe-Signature", &header).post("/hooks/stripe", BODY);
    for time in [now - 3600, now + 3600] {
        post(format!("t={time},v1={}", sign(time))).problem(401, "from now");
        post(format!("t={now},v1={}", sign(time))).problem(401, "does not match");
    }
    post(format!("t={now},v0={}", sign(now))).problem(401, "does not match");
    post(format!("v1={}", sign(now))).problem(401, "no `t`");
    assert!(server.runs("").is_empty());
    assert_eq!(post(format!("t={now},v1={},v1={},v0=00", sign_hex("old", BODY), sign(now))).json(200), "in");
}

#[test]
fn mercado_pago_signs_the_id_in_the_query_and_the_request_id() {
    let (_sandbox, server) = start_server(SECRET, &[("pay", "scheme: mercado_pago")]);
    let sign = |manifest: &str, time: i64| {
        let signature = sign_hex(SECRET, &format!("{manifest}ts:{time};"));
        server.anonymous().header("x-signature", &format!("ts={time},v1={signature}"))
    };
    let (now, path) = (Timestamp::now(), "/hooks/pay?data.id=AB12&type=payment");
    for time in [now.as_second(), now.as_millisecond()] {
        let caller = sign("id:ab12;request-id:r1;", time);
        assert_accepted(&caller.header("x-request-id", "r1"), path, BODY);
        caller.header("x-request-id", "r2").post(path, BODY).problem(401, "does not match");
        caller.header("x-request-id", "r1").post("/hooks/pay?data.id=AB13", BODY).problem(401, "does not match");
    }
    assert_accepted(&sign("id:ab12;", now.as_second()), path, "");
    sign("id:ab12;", now.as_millisecond() - 3_600_000).post(path, "").problem(401, "from now");
}

#[test]
fn a_custom_scheme_has_its_own_content_window_and_methods() {
    let options = "header: X-Mac, prefix: v0=, timestamp_header: X-Time, content: 'v0:{timestamp}:{body}', tolerance: 2h, methods: POST";
    let (_sandbox, server) = start_server(SECRET, &[("chat", options)]);
    let sign = |age: i64| {
        let time = (Timestamp::now().as_second() - age).to_string();
        let signature = format!("v0={}", sign_hex(SECRET, &format!("v0:{time}:{BODY}")));
        server.anonymous().header("X-Time", &time).header("X-Mac", &signature)
    };
    assert_accepted(&sign(3600), "/hooks/chat", BODY);
    sign(3 * 3600).post("/hooks/chat", BODY).problem(401, "more than 2h from now");
    server.anonymous().post("/hooks/chat", BODY).problem(401, "X-Time");
    assert_eq!(server.anonymous().get("/hooks/chat").json(200), "in");
}

#[test]
fn an_empty_secret_admits_nobody() {
    let (_sandbox, server) = start_server("", &[("push", "header: X-Mac")]);
    server.anonymous().header("X-Mac", &sign_hex("", BODY)).post("/hooks/push", BODY).problem(500, "log");
    assert!(server.runs("").is_empty());
}
