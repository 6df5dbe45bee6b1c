use crate::harness::{BRIEF, RUNTIME, Run, assert_failure, eventually, visit};
use crate::site::{Reply, Site, hang, html, status};
use retoma_model::ErrorKind::{Browser, Element, Http, Network, NoPage, Timeout};
use retoma_model::PageAction;
use serde_json::json;
use std::sync::Arc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ServerConfig, crypto::aws_lc_rs};

#[test]
fn a_read_after_a_click_never_sees_the_old_page() {
    let start = r#"<h1>old</h1><a id=link href=/new>a</a><a id=away href={other}/new>b</a><a id=hop href=/hop>c</a>
        <form method=post action=/new><button id=form>d</button></form>
        <button id=timer onclick="setTimeout(() => location = '/new')">e</button>"#;
    let (run, site) = visit(vec![
        ("/", html(start)),
        ("/hop", html("<h1>hop</h1><script>location.replace('/moved')</script>")),
        ("/moved", status(302).with("Location: /new")),
        ("/new", html("<h1>new</h1>").slow()),
    ]);
    for way in ["#link", "#away", "#hop", "#form", "#timer"] {
        run.ok(json!({"open": site.url("/")}));
        run.ok(json!({"click": way}));
        assert_eq!(run.read("h1"), "new", "{way}");
    }
    run.ok(json!({"open": site.url("/")}));
    run.eval("document.forms[0].submit()");
    assert_eq!(run.read("h1"), "new");
    assert_eq!(run.ok(json!({"open": site.url("/hop")})), site.url("/new"));
}

#[test]
fn a_click_that_leads_nowhere_does_not_wait_for_a_page() {
    let start = r##"<h1>here</h1><a id=empty href=/empty>a</a><a id=hash href=#x>b</a><a id=js href="javascript:void 0">c</a>
        <a id=push href=/x onclick="history.pushState(0, '', '/x'); return false">d</a>"##;
    let (run, site) = visit(vec![("/", html(start)), ("/empty", status(204))]);
    assert_eq!(run.ok(json!({"open": site.url("/#y")})), site.url("/#y"));
    for way in ["#empty", "#hash", "#js", "#push"] {
        run.ok(json!({"click": way}));
        assert_eq!(run.read("h1"), "here");
    }
}

#[test]
fn opening_a_url_with_a_fragment_loads_it_again() {
    let (run, site) = visit(vec![("/", html("<h1>start</h1>")), ("/app", html("<input>"))]);
    run.ok(json!({"open": site.url("/app#/new")}));
    run.recover(PageAction::Back).unwrap();
    assert_eq!(run.read("h1"), "start");
    for path in ["/app#/new", "/app#/new", "/app#/other"] {
        assert_eq!(run.ok(json!({"open": site.url(path)})), site.url(path));
        assert_eq!(run.read("input"), "");
        run.ok(json!({"fill": {"input": "previous item"}}));
    }
}

#[test]
fn an_error_status_is_an_http_failure_with_the_page_left_open() {
    let (run, site) = visit(vec![
        ("/", html("")),
        ("/gone", Reply { status: 404, ..html("<h1>gone</h1>") }),
        ("/bare", status(403)),
        ("/locked", status(401).with("WWW-Authenticate: Basic realm=x")),
        ("/busy", status(429).with("Retry-After: 7")),
        ("/down", Reply { status: 503, ..html("<h1>down</h1>") }),
    ]);
    for (path, code, permanent) in [
        ("/gone", 404, true),
        ("/bare", 403, true),
        ("/locked", 401, true),
        ("/busy", 429, false),
        ("/down", 503, false),
    ] {
        let failure = run.fails(json!({"open": site.url(path)}), Http, &format!("{path} answered {code}"));
        assert_eq!((failure.code, failure.permanent), (json!(code), permanent));
        assert_eq!(failure.retry_after, (code == 429).then_some(7000));
    }
    assert_eq!(run.read("h1"), "down");
}

#[test]
fn an_untrusted_certificate_and_a_bad_address_are_errors() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.into()], made.signing_key.into()).unwrap();
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    RUNTIME.spawn(async move {
        let acceptor = TlsAcceptor::from(Arc::new(config));
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(acceptor.accept(stream));
        }
    });
    let run = Run::new();
    run.fails(json!({"open": url}), Network, "ERR_CERT_AUTHORITY_INVALID");
    assert!(run.fails(json!({"open": "javascript:alert(1)"}), Browser, "must start with http").permanent);
}

#[test]
fn a_hanging_navigation_is_stopped_at_the_deadline() {
    let start = "<form method=post action=/order><button>Send</button></form>";
    let (run, site) = visit(vec![("/", html(start)), ("/slow", hang()), ("/order", hang())]);
    eventually("the request is made", || {
        assert!(!run.times_out(json!({"open": site.url("/slow")}), Timeout, "/slow to load").maybe_done);
        site.count("GET /slow") > 0
    });
    eventually("the request is dropped", || site.count("DROPPED /slow") == site.count("GET /slow"));
    eventually("the form is sent", || {
        assert!(run.times_out(json!({"click": "button"}), Timeout, "after the attempt to click").maybe_done);
        site.count("POST /order") > 0
    });
    eventually("the form is dropped", || site.count("DROPPED /order") == site.count("POST /order"));
    assert_eq!(run.read("button"), "Send");
}

#[test]
fn an_image_that_never_comes_does_not_fail_the_page() {
    let (run, site) =
        visit(vec![("/", html("")), ("/page", html("<h1>here</h1><img src=/never>")), ("/never", hang())]);
    eventually("the page opens", || run.within(BRIEF * 4, json!({"open": site.url("/page")})).is_ok());
    assert_eq!(run.read("h1"), "here");
}

#[test]
fn a_page_caught_in_a_script_can_be_left() {
    let (run, site) = visit(vec![("/", html("<button onclick='for (;;);'>spin</button>"))]);
    assert!(run.times_out(json!({"click": "button"}), Timeout, "after the attempt to click").maybe_done);
    run.times_out(json!({"read": "button"}), Element, "did not answer");
    run.ok(json!({"open": site.url("/")}));
    assert_eq!(run.read("button"), "spin");
}

#[test]
fn reload_back_and_forward_move_through_the_history() {
    let (run, site) = visit(vec![("/", html("<h1>one</h1>")), ("/two", html("<h1>two</h1>"))]);
    assert_failure(&run.recover(PageAction::Back).unwrap_err(), Browser, "no page to go back to");
    run.ok(json!({"open": site.url("/two")}));
    for (action, heading) in [(PageAction::Back, "one"), (PageAction::Reload, "one"), (PageAction::Forward, "two")] {
        run.recover(action).unwrap();
        assert_eq!(run.read("h1"), heading);
    }
    assert_eq!(site.count("GET /"), 3);
    assert_failure(&run.recover(PageAction::Forward).unwrap_err(), Browser, "no page to go forward to");
}

#[test]
fn reload_back_and_forward_never_submit_a_form_again() {
    let (run, site) = visit(vec![
        ("/", html("<form method=post action=/order#receipt><button>Send</button></form>")),
        ("/order", html("<h1>busy</h1>")),
    ]);
    run.ok(json!({"click": "button"}));
    run.recover(PageAction::Reload).unwrap();
    assert_eq!([site.count("POST /order"), site.count("GET /order")], [1, 1]);

    run.ok(json!({"open": site.url("/")}));
    run.ok(json!({"click": "button"}));
    run.recover(PageAction::Back).unwrap();
    assert_failure(&run.recover(PageAction::Forward).unwrap_err(), Network, "ERR_CACHE_MISS");
    run.recover(PageAction::Reload).unwrap();
    assert_eq!([site.count("POST /order"), site.count("GET /order")], [2, 2]);
}

#[test]
fn without_a_page_only_open_works() {
    let (run, site) = (Run::new(), Site::serve(vec![("/", html("<h1>hi</h1>"))]));
    for _ in 0..2 {
        assert!(!run.session.has_page());
        assert!(!run.fails(json!({"read": "h1"}), NoPage, "no page is open").permanent);
        assert_eq!(run.recover(PageAction::Reload).unwrap_err().kind, NoPage);
        assert_eq!(RUNTIME.block_on(run.session.picture()), None);
        run.ok(json!({"open": site.url("/")}));
        assert!(run.session.has_page());
        run.ok(json!({"close": true}));
    }
}

#[test]
fn a_navigation_that_overtakes_a_script_loads_its_page_whole() {
    let (run, _site) = visit(vec![
        ("/", html("<h1>old</h1>")),
        ("/new", html("<script src=/late.js></script><h1>new</h1>")),
        ("/late.js", status(404).slow()),
    ]);
    run.fails(json!({"eval": "await new Promise(() => { location = '/new'; })"}), Browser, "could not do that");
    assert_eq!(run.read("h1"), "new");
}
