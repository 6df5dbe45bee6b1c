//! The top-level `browser` section.

use crate::harness::{RUNTIME, Run};
use crate::site::{Site, html};
use retoma_model::ErrorKind;
use retoma_testkit::{Authority, Reply, Upstream};
use serde_json::{Value, json};

fn create_run(options: Value) -> Run {
    Run { options: serde_json::from_value(options).unwrap(), ..Run::new() }
}

fn create_page(body: &str) -> Reply {
    Reply::status(200).body("text/html", format!("<link rel=icon href=data:,>{body}"))
}

#[test]
fn locale_time_zone_viewport_and_user_agent_reach_the_page_and_its_pop_ups() {
    let server = Upstream::start();
    server.on("/", [create_page("<a href=/ target=_blank>more</a>")]);
    let run = create_run(
        json!({"locale": "pt-BR", "time_zone": "America/Manaus", "viewport": {"width": 700, "height": 500}, "user_agent": "Robot"}),
    );
    for step in [json!({"open": server.url("/")}), json!({"click": "a"})] {
        run.ok(step);
        let facts = run.eval("[(1234.5).toLocaleString(), new Date(0).getHours(), innerWidth, navigator.userAgent]");
        assert_eq!(facts, json!(["1.234,5", 20, 700, "Robot"]));
    }
    assert!(server.calls()[0].header("accept-language").unwrap().starts_with("pt-BR"));
    create_run(json!({"time_zone": "Mars/Olympus"})).fails(
        json!({"open": server.url("/")}),
        ErrorKind::Browser,
        "section is not valid",
    );
}

#[test]
fn a_handler_clears_what_blocks_an_action_and_is_no_write() {
    let banner = "<div id=banner style='position: fixed; inset: 0'><button onclick='banner.remove()'>OK</button></div>";
    let site = Site::serve(vec![("/", html(&format!("<input id=a><br><br><input id=b>{banner}")))]);
    let run =
        create_run(json!({"handlers": [{"when": "#absent", "click": "#a"}, {"when": "#banner", "click": "text=OK"}]}));
    run.ok(json!({"open": site.url("/")}));
    run.ok(json!({"fill": {"#b": "2", "#a": "1"}}));
    assert_eq!(*run.logged.lock().unwrap(), ["cleared `#banner` with a click on `text=OK`"]);
    run.ok(json!({"reload": true}));
    assert!(!run.times_out(json!({"click": "#absent"}), ErrorKind::Element, "nothing matched").maybe_done);
}

#[test]
fn a_login_answers_only_the_hosts_that_it_is_for() {
    let server = Upstream::start();
    let other = server.url("/").replace("127.0.0.1", "localhost");
    server.handle("/", move |request| match request.header("authorization") {
        Some("Basic YW5hOnB3") => create_page(&format!("<a href={other}>other</a>")),
        _ => Reply::text("who?").with_status(401).header("WWW-Authenticate", "Basic realm=x"),
    });
    let run = create_run(json!({"auth": {"user": "ana", "password": "pw"}}));
    run.ok(json!({"open": server.url("/")}));
    run.fails(json!({"click": "a"}), ErrorKind::Http, "401");
    let calls = server.calls_to("/");
    let to_other: Vec<_> = calls.iter().filter(|call| call.header("host").unwrap().starts_with("localhost")).collect();
    assert!(!to_other.is_empty() && to_other.iter().all(|call| call.header("authorization").is_none()));
    create_run(json!({"auth": {"user": "ana", "password": "wrong"}})).fails(
        json!({"open": server.url("/")}),
        ErrorKind::Http,
        "401",
    );
}

#[test]
fn a_site_that_demands_a_client_certificate_opens_with_a_pfx() {
    let authority = Authority::generate();
    let (server, identity, files) =
        (Upstream::start_mutual_tls(&authority), authority.issue(), tempfile::tempdir().unwrap());
    server.on("/", [create_page("<form method=post action=/order><button>Send</button></form>")]);
    server.on("/order", [create_page("<p>done"), Reply::drop_connection()]);
    std::fs::write(files.path().join("both.pem"), identity.key + &identity.cert).unwrap();
    let arguments = "pkcs12 -export -in both.pem -passout pass:1234 -out company.pfx".split(' ');
    assert!(std::process::Command::new("openssl").args(arguments).current_dir(&files).status().unwrap().success());
    let (cert, open) = (files.path().join("company.pfx"), json!({"open": server.url("/")}));

    let run = create_run(json!({"tls": {"cert": cert, "password": 1234, "ca": authority.path()}}));
    run.ok(open.clone());
    run.ok(json!({"click": "button"}));
    assert_eq!(run.read("p"), "done");
    run.ok(open.clone());
    assert!(run.fails(json!({"click": "button"}), ErrorKind::Network, "/order").maybe_done);
    assert_eq!(server.calls_to("/order").len(), 2, "the dropped form is not sent again");

    let call_count = server.calls().len();
    for (options, kind, cause) in [
        (json!({"tls": {"cert": cert, "password": 1234}}), ErrorKind::Network, "certificate"),
        (json!({"tls": {"ca": authority.path()}}), ErrorKind::Network, "requires a client certificate"),
        (
            json!({"tls": {"cert": cert, "password": 1234, "ca": authority.path()}, "hosts": ["*.test"]}),
            ErrorKind::Network,
            "ERR_",
        ),
        (json!({"tls": {"cert": cert, "password": "x"}}), ErrorKind::File, "password is wrong"),
    ] {
        create_run(options).fails(open.clone(), kind, cause);
    }
    assert_eq!(server.calls().len(), call_count);
}

#[test]
fn pages_go_through_the_flows_proxy() {
    let proxy = Upstream::start();
    proxy.handle_others(|_| create_page("<p>proxied"));
    let run = create_run(json!({"proxy": proxy.url("").replace("//", "//ana:pw@")}));
    run.ok(json!({"open": "http://portal.test/a"}));
    assert_eq!(
        (run.read("p"), proxy.calls()[0].header("proxy-authorization")),
        (json!("proxied"), Some("Basic YW5hOnB3"))
    );
}

#[test]
fn cookies_and_storage_carry_over_to_a_new_window_once() {
    let site = Site::serve(vec![
        ("/login", html("").with("Set-Cookie: id=7; HttpOnly")),
        ("/", html("<script>document.title = localStorage.token</script>")),
    ]);
    let (first, second) = (Run::new(), Run::new());
    first.ok(json!({"open": site.url("/login")}));
    first.eval("localStorage.token = 'a'");
    RUNTIME
        .block_on(async { second.session.restore_site_data(first.session.read_site_data().await.unwrap()).await })
        .unwrap();
    second.ok(json!({"open": site.url("/")}));
    assert_eq!((second.eval("document.title"), site.requests().pop().unwrap().cookie), (json!("a"), "id=7".into()));
    RUNTIME.block_on(second.session.read_site_data()).unwrap();
    second.eval("localStorage.clear()");
    second.ok(json!({"reload": true}));
    assert_eq!(second.eval("document.title"), "undefined");
}
