//! A page's writes leave at most once, and a form's failure is classified as a request's would be.

use crate::harness::{Run, assert_failure, eventually, visit};
use crate::site::{Fault, Reply, Site, html, status};
use retoma_model::ErrorKind::{Http, Network};
use serde_json::json;
use std::time::Duration;

const FORM: &str = "<form method=post action=/pay><button>Pay</button></form>";

fn drop_connection() -> Reply {
    Reply { fault: Some(Fault::Drop), ..Reply::default() }
}

#[test]
fn a_form_on_a_reused_connection_that_drops_is_sent_once() {
    let (run, site) = visit(vec![
        ("/", html(FORM).keep_alive()),
        ("/favicon.ico", status(404).keep_alive()),
        ("/pay", drop_connection()),
    ]);
    let failure =
        run.fails(json!({"click": "button"}), Network, "/pay: the server closed the connection without an answer");
    assert_eq!((failure.maybe_done, site.count("POST /pay")), (true, 1));
}

#[test]
fn a_write_by_a_script_or_a_worker_is_sent_once_and_a_read_is_retried() {
    let worker =
        Reply { status: 200, body: "onmessage = ({data}) => eval(data).then(postMessage)".into(), ..Reply::default() };
    let (run, site) = visit(vec![
        ("/", html("").keep_alive()),
        ("/favicon.ico", status(404).keep_alive()),
        ("/worker.js", worker.with("Content-Type: text/javascript").keep_alive()),
        ("/pay", drop_connection()),
    ]);
    let request = |method| {
        format!(
            "fetch('/').then(reply => reply.text()).then(() => fetch('/pay', {{method: '{method}'}})).catch(String)"
        )
    };
    // Chromium retries only on a reused connection, and sometimes opens a new one instead.
    let is_read_retried = || {
        let earlier_count = site.count("GET /pay");
        run.eval(&request("GET"));
        site.count("GET /pay") > earlier_count + 1
    };
    assert!((0..10).any(|_| is_read_retried()));
    for method in ["POST", "PUT", "DELETE"] {
        assert_eq!(run.eval(&request(method)), "TypeError: Failed to fetch");
        assert_eq!(site.count(&format!("{method} /pay")), 1);
    }
    let in_worker = "const worker = new Worker('/worker.js'); worker.postMessage(args);
        return new Promise(resolve => worker.onmessage = ({data}) => resolve(data))";
    assert_eq!(run.ok(json!({"eval": in_worker, "args": request("PATCH")})), "TypeError: Failed to fetch");
    assert_eq!(site.count("PATCH /pay"), 1);
}

#[test]
fn a_write_does_not_use_a_connection_that_has_been_idle() {
    let (run, site) = visit(vec![
        ("/", html(FORM).keep_alive()),
        ("/favicon.ico", status(404).keep_alive()),
        ("/pay", html("<h1>paid</h1>")),
    ]);
    std::thread::sleep(Duration::from_millis(1500));
    run.ok(json!({"click": "button"}));
    assert_eq!(run.read("h1"), "paid");
    let is_reused: Vec<_> = site.requests().iter().skip(1).map(|request| request.is_on_reused_connection).collect();
    assert_eq!(is_reused, [false]);
}

#[test]
fn a_5xx_to_a_form_is_in_doubt_unless_it_says_that_nothing_was_served() {
    let page = |status| Reply { status, ..html("<h1>sorry</h1>") };
    let with_script = FORM.replace("<button>", "<button onclick=\"fetch('/note', {method: 'POST'})\">");
    for (start, reply, code, maybe_done) in [
        (FORM, page(500), 500, true),
        (FORM, status(502), 502, true),
        (FORM, page(503).with("Retry-After: 7"), 503, false),
        (FORM, status(303).with("Location: /down"), 503, true),
        (&with_script, page(503), 503, true),
        ("<iframe src=/form></iframe>", page(500), 500, true),
        (
            "<form method=post action=/pay target=result><button>Pay</button></form><iframe name=result>",
            page(500),
            500,
            true,
        ),
    ] {
        let (run, _site) =
            visit(vec![("/", html(start)), ("/form", html(FORM)), ("/pay", reply), ("/down", page(503))]);
        let failure = run.fails(json!({"click": "button"}), Http, &format!("answered {code}"));
        assert_eq!((failure.maybe_done, failure.retry_after), (maybe_done, (!maybe_done).then_some(7000)), "{start}");
    }
}

#[test]
fn a_4xx_page_that_answers_a_form_is_left_for_later_steps() {
    let (run, _site) = visit(vec![("/", html(FORM)), ("/pay", Reply { status: 422, ..html("<h1>CPF inválido</h1>") })]);
    run.ok(json!({"click": "button"}));
    assert_eq!(run.read("h1"), "CPF inválido");
}

#[test]
fn a_form_that_could_not_connect_is_not_in_doubt() {
    let closed = retoma_testkit::RefusingPort::reserve();
    let form = FORM.replace("/pay", &format!("http://127.0.0.1:{}/pay", closed.port));
    let (run, _site) = visit(vec![("/", html(&format!("<link rel=icon href=data:,>{form}")))]);
    assert!(!run.fails(json!({"click": "button"}), Network, "Connection refused").maybe_done);
}

#[test]
fn a_websocket_passes_through_the_relay() {
    let (run, site) = visit(vec![("/", html(""))]);
    run.eval(&format!("void new WebSocket('ws://127.0.0.1:{}/socket')", site.port));
    eventually("the handshake arrives", || site.count("GET /socket") == 1);
}

#[test]
fn a_password_in_the_url_is_in_no_result() {
    let (run, site) = (Run::new(), Site::serve(vec![("/", html(""))]));
    let with_password = |path| site.url(path).replace("//", "//ana:Canary-1@");
    assert_eq!(run.ok(json!({"open": with_password("/")})), site.url("/"));
    let failure = run.within(crate::harness::AMPLE, json!({"open": with_password("/gone")})).unwrap_err();
    assert_failure(&failure, Http, &format!("{} answered 404", site.url("/gone")));
}
