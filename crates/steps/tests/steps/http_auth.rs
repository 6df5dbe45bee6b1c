use crate::harness::{Harness, assert_says, eventually};
use futures_util::future::join_all;
use retoma_model::ErrorKind;
use retoma_testkit::{Authority, Identity, Reply, Upstream};
use serde_json::{Value, json};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex, mpsc};

/// Gives `access-1` with `refresh-1`, then `access-2` with `refresh-2`, and so on.
fn token_server(expires_in: Value) -> Upstream {
    let (upstream, issued) = (Upstream::start(), AtomicUsize::new(1));
    upstream.handle("/token", move |_| {
        let n = issued.fetch_add(1, SeqCst);
        let (access, refresh) = (format!("access-{n}"), format!("refresh-{n}"));
        Reply::json(json!({"access_token": access, "refresh_token": refresh, "expires_in": expires_in}))
    });
    upstream
}

fn oauth2(upstream: &Upstream, refresh_token: Option<&str>) -> Value {
    let grant = json!({
        "token_url": upstream.url("/token"),
        "client_id": "id",
        "client_secret": "secret",
        "refresh_token": refresh_token,
        "scope": ["a", "b"],
    });
    json!({"method": "POST", "url": upstream.url("/api"), "auth": {"oauth2": grant}})
}

#[tokio::test]
async fn twenty_401s_at_once_cause_one_refresh() {
    let (harness, upstream, together) = (Harness::new(), token_server(json!(3600)), Barrier::new(20));
    upstream.handle("/api", move |request| {
        together.wait();
        Reply::status(if request.header("authorization") == Some("Bearer access-1") { 401 } else { 200 })
    });
    let repeated = async || {
        let failure = harness.fail("http", oauth2(&upstream, None)).await;
        assert_eq!((failure.code, failure.permanent), (json!(401), false));
        harness.pass("http", oauth2(&upstream, None)).await
    };
    join_all((0..20).map(|_| repeated())).await;
    let asked = upstream.calls_to("/token");
    assert_eq!(asked.len(), 2);
    assert_eq!(asked[0].text(), "grant_type=client_credentials&scope=a+b");
    assert_eq!(asked[0].header("authorization"), Some("Basic aWQ6c2VjcmV0"));
    assert!(harness.marked.lock().unwrap().contains(&"access-2".into()));
}

#[tokio::test]
async fn a_401_on_a_token_that_replaced_a_refused_one_is_permanent() {
    let (harness, upstream) = (Harness::new(), token_server(Value::Null));
    upstream.on("/api", [401, 200, 401, 401].map(Reply::status));
    let mut verdicts = Vec::new();
    for _ in 0..4 {
        verdicts.push(harness.run("http", oauth2(&upstream, None)).await.err().map(|failure| failure.permanent));
    }
    assert_eq!(verdicts, [Some(false), None, Some(false), Some(true)]);
}

#[tokio::test]
async fn a_rotated_refresh_token_is_stored_before_anything_is_used() {
    let (mut harness, upstream) = (Harness::new(), token_server(json!("0")));
    let config = oauth2(&upstream, Some("refresh-0"));
    harness.vault.full.store(true, SeqCst);
    assert_says(&harness.fail("http", config.clone()).await, "the disk is full");
    assert!(upstream.calls_to("/api").is_empty());
    harness.vault.full.store(false, SeqCst);
    harness.pass("http", config.clone()).await;
    harness.restart();
    harness.pass("http", config.clone()).await;
    harness.pass("http", config).await;
    let sent: Vec<_> = upstream.calls_to("/token").iter().map(|call| call.text()).collect();
    assert_eq!(sent, [0, 1, 2, 3].map(|n| format!("grant_type=refresh_token&refresh_token=refresh-{n}&scope=a+b")));
}

#[tokio::test]
async fn two_scopes_never_spend_the_same_refresh_token() {
    let (harness, upstream) = (Harness::new(), token_server(json!(3600)));
    let configs = ["a", "b", "c"].map(|scope| {
        let mut config = oauth2(&upstream, Some("refresh-0"));
        config["auth"]["oauth2"]["scope"] = scope.into();
        config
    });
    join_all(configs.map(|config| harness.pass("http", config))).await;
    let spent: Vec<_> =
        upstream.calls_to("/token").iter().map(|call| call.text().split('&').nth(1).unwrap().to_owned()).collect();
    assert_eq!(spent, [0, 1, 2].map(|n| format!("refresh_token=refresh-{n}")));
}

#[tokio::test]
async fn a_refresh_outlives_a_cancelled_step() {
    let (harness, upstream, (release, released)) = (Harness::new(), Upstream::start(), mpsc::channel());
    let released = Mutex::new(released);
    upstream.handle("/token", move |_| {
        released.lock().unwrap().recv().unwrap_or(());
        Reply::json(json!({"access_token": "access", "refresh_token": "rotated"}))
    });
    tokio::select! {
        outcome = harness.run("http", oauth2(&upstream, Some("first"))) => panic!("{outcome:?}"),
        () = eventually("the token is asked for", || upstream.calls().len() == 1) => release.send(()).unwrap(),
    }
    eventually("it is stored", || harness.vault.values.lock().unwrap().values().any(|value| value == "rotated")).await;
}

#[tokio::test]
async fn a_failed_token_request_leaves_no_doubt() {
    let (harness, upstream) = (Harness::new(), Upstream::start());
    upstream.on("/token", [Reply::status(504), Reply::json(json!({"error": "invalid_client"})).with_status(400)]);
    for permanent in [false, true] {
        let failure = harness.fail("http", oauth2(&upstream, None)).await;
        assert_says(&failure, "cannot get an OAuth2 token: POST /token answered");
        assert_eq!((failure.permanent, failure.maybe_done), (permanent, false));
    }
}

#[tokio::test]
async fn basic_credentials_come_from_auth_or_the_url() {
    let (harness, upstream) = (Harness::new(), Upstream::start());
    harness.pass("http", json!({"url": upstream.url("/"), "auth": {"basic": {"user": "a", "password": "p@"}}})).await;
    harness.pass("http", json!({"url": upstream.url("/").replace("//", "//a:p%40@")})).await;
    let calls = upstream.calls();
    assert_eq!([0, 1].map(|at| calls[at].header("authorization")), [Some("Basic YTpwQA=="); 2]);
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let (harness, authority) = (Harness::new(), Authority::generate());
    let upstream = Upstream::start_tls(&authority);
    harness.pass("http", json!({"url": upstream.url("/"), "tls": {"ca": authority.path()}})).await;
    let failure = harness.fail("http", json!({"method": "POST", "url": upstream.url("/")})).await;
    assert_says(&failure, "certificate");
    assert_eq!((failure.kind, failure.maybe_done), (ErrorKind::Network, false));
}

#[tokio::test]
async fn private_certificates_that_curl_accepts_are_trusted_when_named() {
    let harness = Harness::new();
    let run_openssl = |arguments: &str| {
        let output = Command::new("openssl").args(arguments.split(' ')).current_dir(harness.path("")).output();
        assert!(output.expect("`openssl` is installed").status.success(), "{arguments}");
    };
    run_openssl("ecparam -name prime256v1 -genkey -noout -out key.pem");
    run_openssl("req -x509 -key key.pem -subj /CN=127.0.0.1 -out self-signed.pem");
    run_openssl("req -x509 -key key.pem -subj /CN=other.example -out other-name.pem");
    run_openssl("req -x509 -newkey rsa:2048 -nodes -keyout ca.key -subj /CN=Authority -out ca.pem");
    // OpenSSL 3.0 writes version 1 when there are no extensions; later ones write version 3 with only a common name.
    run_openssl("req -new -key key.pem -subj /CN=127.0.0.1 -out request.pem");
    run_openssl("x509 -req -in request.pem -CA ca.pem -CAkey ca.key -out v1.pem");
    for (certificate, ca, error) in [
        ("self-signed.pem", "self-signed.pem", ""),
        ("v1.pem", "ca.pem", ""),
        ("v1.pem", "self-signed.pem", "is not from a trusted authority"),
        ("self-signed.pem", "ca.pem", "is not from a trusted authority"),
        ("other-name.pem", "other-name.pem", "is not valid for the name `127.0.0.1`"),
    ] {
        let upstream =
            Upstream::start_tls_as(&Identity { cert: harness.text(certificate), key: harness.text("key.pem") });
        match harness.run("http", json!({"url": upstream.url("/"), "tls": {"ca": ca}})).await {
            Ok(_) => assert_eq!(error, "", "{certificate}"),
            Err(failure) => {
                assert!(!error.is_empty() && failure.text.contains(error), "{certificate}: {}", failure.text)
            }
        }
    }
}

#[tokio::test]
async fn a_client_certificate_works_as_pem_and_as_pfx_old_and_new() {
    let (harness, authority) = (Harness::new(), Authority::generate());
    let (upstream, identity) = (Upstream::start_mutual_tls(&authority), authority.issue());
    harness.put("cert.pem", &identity.cert);
    harness.put("key.pem", &identity.key);
    harness.put("both.pem", identity.key + &identity.cert);
    for options in ["-out new.pfx", "-out rc2.pfx -legacy -certpbe PBE-SHA1-RC2-40 -keypbe PBE-SHA1-3DES"] {
        let arguments = format!("pkcs12 -export -in cert.pem -inkey key.pem -passout pass:1234 {options}");
        let status = Command::new("openssl").args(arguments.split(' ')).current_dir(harness.path("")).status();
        assert!(status.expect("`openssl` is installed").success());
    }
    let post = |mut tls: Value| {
        tls["ca"] = json!(authority.path());
        json!({"method": "POST", "url": upstream.url("/"), "tls": tls})
    };
    harness.pass("http", post(json!({"cert": "cert.pem", "key": "key.pem"}))).await;
    harness.pass("http", post(json!({"cert": "both.pem"}))).await;
    harness.pass("http", post(json!({"cert": "new.pfx", "password": 1234}))).await;
    harness.pass("http", post(json!({"cert": "rc2.pfx", "password": "1234"}))).await;
    assert_says(&harness.fail("http", post(json!({"cert": "rc2.pfx", "password": "x"}))).await, "password is wrong");
    let without = harness.fail("http", post(json!({}))).await;
    assert_says(&without, "requires a client certificate");
    assert!(!without.maybe_done);
    assert_eq!(upstream.calls().len(), 4);
}
